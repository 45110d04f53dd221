"""``assaykit activity``: scoring, and the cache of signatures."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from assaykit.cli.console import say, terminal
from assaykit.cli.options import (
    BackendOption,
    LayerOption,
    ScaleOption,
    SchedulerOption,
    command,
    example_text,
    with_options,
)
from assaykit.errors import UsageError

app = typer.Typer()

Columns = list[str] | None
ControlOption = Annotated[
    str | None,
    Option(metavar="COL=VALUE", help="Compare with these cells or spots. [default: all of them]"),
]
MinGenesOption = Annotated[int, Option(help="Leave out cells or spots with fewer detected genes.")]
ScaleFactorOption = Annotated[
    float | None,
    Option(help="Total that counts are scaled to. [default: 1e5; pseudobulk 1e6; CosMx 1,000]"),
]


def _scoring_options(
    signature: Annotated[
        str, Option(metavar="NAME|FILE", help="secact, cytosig, or a genes × signatures table.")
    ] = "secact",
    samples: Annotated[
        Path | None, Option(metavar="SHEET", help="Annotations of samples, cells or input files.")
    ] = None,
    color_by: Annotated[
        str | None, Option(metavar="COL", help="Column that the report averages z over.")
    ] = None,
    layer: LayerOption = None,
    gene_map: Annotated[
        Path | None, Option(metavar="FILE", help="Two columns: your gene names, and human symbols.")
    ] = None,
    gene_names: Annotated[
        Literal["match", "secactpy"],
        Option(help="match: exactly, then ignoring case. secactpy: upper-case, cut at a dot."),
    ] = "match",
    lambda_: Annotated[
        float | None, Option("--lambda", help="Ridge penalty. [default: 5e5; CytoSig 1e4]")
    ] = None,
    n_rand: Annotated[
        int | None, Option(help="Sample this many permutations; 0 is the t-test. [default: exact]")
    ] = None,
    rng_method: Annotated[
        Literal["srand", "mt19937"],
        Option(help="For --n-rand: SecActPy's or R SecAct's generator."),
    ] = "srand",
    group: Annotated[
        bool | None,
        Option("--group/--no-group", help="Merge signatures with r > 0.9. [default: not CytoSig]"),
    ] = None,
    measured_only: Annotated[
        bool | None,
        Option(
            "--measured-only/--no-measured-only",
            help="Score only proteins whose own gene is measured. [default: for CosMx]",
        ),
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="Samples scored at once. [default: auto]")
    ] = None,
    backend: BackendOption = "auto",
    scheduler: SchedulerOption = None,
) -> None:
    """The options of all three scoring commands."""


def _selection(text: str | None) -> dict[str, str] | None:
    if text is None:
        return None
    column, _, value = text.partition("=")
    if not value:
        raise UsageError(f"--control {text!r} is not COL=VALUE, such as condition=untreated.")
    return {column.strip(): value.strip()}


@command(app, "bulk", example="assaykit activity bulk counts.tsv --signature cytosig --out results")
@with_options(_scoring_options)
def bulk(
    inputs: Annotated[list[Path], Argument(help="Matrices; in a table, genes are rows.")],
    scale: ScaleOption = None,
    differential: Annotated[
        bool, Option("--differential", help="The values are log fold changes.")
    ] = False,
    control: Annotated[
        str | None,
        Option(
            metavar="FILE|COL=VALUE", help="Control samples. [default: the mean of all samples]"
        ),
    ] = None,
    paired: Annotated[
        bool, Option("--paired", help="Subtract from each sample the control of the same name.")
    ] = False,
    per_sample: Annotated[
        bool, Option("--per-sample", help="With controls, score each sample and not their mean.")
    ] = False,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Leave out genes that have missing values.")
    ] = False,
    **keywords: Any,
) -> Any:
    """Score bulk samples, or log fold changes."""
    from assaykit.activity.workflow import run_bulk

    is_file = control is not None and ("=" not in control or Path(control).exists())
    return run_bulk(
        inputs,
        scale=scale,
        differential=differential,
        control=control if is_file else _selection(control),
        paired=paired,
        per_sample=per_sample,
        drop_missing=drop_missing,
        **keywords,
    )


@command(
    app,
    "cells",
    example="assaykit activity cells pbmc.h5ad --pseudobulk-by patient --out results",
)
@with_options(_scoring_options)
def cells(
    inputs: Annotated[list[Path], Argument(help="h5ad, Zarr, 10x folders or .h5, or tables.")],
    pseudobulk_by: Annotated[
        Columns, Option(metavar="COL", help="Sum counts by this column; repeat for several.")
    ] = None,
    center_within: Annotated[
        str | None, Option(metavar="COL", help="Compare pseudobulk samples within this column.")
    ] = None,
    control: ControlOption = None,
    min_genes: MinGenesOption = 0,
    scale_factor: ScaleFactorOption = None,
    **keywords: Any,
) -> Any:
    """Score single cells, or pseudobulk samples. Several inputs are centred jointly."""
    from assaykit.activity.workflow import run_cells

    return run_cells(
        inputs,
        pseudobulk_by=pseudobulk_by,
        center_within=center_within,
        control=_selection(control),
        min_genes=min_genes,
        scale_factor=scale_factor,
        **keywords,
    )


@command(app, "spots", example="assaykit activity spots slide1/outs slide2/outs --out results")
@with_options(_scoring_options)
def spots(
    inputs: Annotated[list[Path], Argument(help="Space Ranger or CosMx folders, h5ad or Zarr.")],
    platform: Annotated[
        Literal["auto", "visium", "cosmx"], Option(help="cosmx suits any targeted panel.")
    ] = "auto",
    average_by: Annotated[
        Columns, Option(metavar="COL", help="Average spots by this column; repeat for several.")
    ] = None,
    control: ControlOption = None,
    min_genes: MinGenesOption = 0,
    scale_factor: ScaleFactorOption = None,
    **keywords: Any,
) -> Any:
    """Score the spots or cells of tissue sections. Several slides are centred jointly."""
    from assaykit.activity.workflow import run_spots

    return run_spots(
        inputs,
        platform=platform,
        average_by=average_by,
        control=_selection(control),
        min_genes=min_genes,
        scale_factor=scale_factor,
        **keywords,
    )


@app.command(epilog=example_text("assaykit activity signatures --import secactpy-0.3.1-*.whl"))
def signatures(
    source: Annotated[
        Path | None,
        Option("--import", metavar="FILE", help="Cache the secactpy wheel, or one of its tables."),
    ] = None,
    download: Annotated[bool, Option("--download", help="Fetch them now.")] = False,
    debug: Annotated[bool, Option("--debug", help="Show a traceback on errors.")] = False,
) -> None:
    """List the published signatures, or import them on a machine without a network."""
    from assaykit.activity import signature_cache

    with terminal(quiet=False):
        if source:
            is_wheel = source.suffix.lower() == ".whl"
            (signature_cache.import_wheel if is_wheel else signature_cache.import_table)(source)
        for name in signature_cache.PUBLISHED:
            if download:
                signature_cache.fetch(name)
            say(signature_cache.status(name))
