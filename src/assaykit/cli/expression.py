"""``assaykit expression explore`` and ``correct``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from assaykit.cli import expression_options as shared
from assaykit.cli.options import BackendOption, SchedulerOption, command, with_options

app = typer.Typer()


def _explore_options(
    contrast: shared.ContrastOption = None,
    group_by: shared.GroupByOption = None,
    paired: Annotated[bool, Option("--paired", help="Compare within patients.")] = False,
    gene_list: Annotated[
        Path | None, Option(metavar="FILE", help="Genes to compare with the rest, one a line.")
    ] = None,
    fold_change: Annotated[float, Option(help="The |log2 fold change| to call a gene.")] = 1.0,
    alpha: Annotated[float, Option(help="The q-value to call a gene.")] = 0.05,
    preset: Annotated[
        Literal["classic"] | None, Option(help="classic calls genes by raw p-value.")
    ] = None,
) -> None:
    """Declares the options of ``explore`` alone."""


@command(
    app,
    "explore",
    example="assaykit expression explore expression.tsv --samples samples.tsv --label label "
    "--out explored",
)
@with_options(_explore_options)
@with_options(shared.study)
def explore(**options: Any) -> Any:
    """Find the genes that differ between two classes, and check the batches.

    Without --label, --batch or --group-by, the sheet's columns label, batch and patient are used,
    or else the class, site and patient of TCGA barcodes.
    """
    from assaykit.expression.workflow import exploring

    return exploring.explore(**shared.given(options))


def _correct_options(
    reference: Annotated[
        str | None, Option(metavar="BATCH", help="Leave this batch as it is; move the rest to it.")
    ] = None,
    mean_only: Annotated[bool, Option("--mean-only", help="Leave variances as they are.")] = False,
    non_parametric: Annotated[
        bool, Option("--non-parametric", help="Assume no shape for the priors. Slower.")
    ] = False,
    match_sva: Annotated[
        bool, Option("--match-sva", help="Reproduce R's sva::ComBat in every case.")
    ] = False,
    min_batch_size: Annotated[
        int | None, Option(metavar="N", help="Only shift smaller batches, under a shared prior.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Apply the model of an earlier run; fit nothing.")
    ] = None,
    unseen: Annotated[
        Literal["keep", "estimate", "error"], Option(help="For batches that --model lacks.")
    ] = "keep",
    preset: Annotated[
        Literal["classic"] | None, Option(help="classic is log1p and ComBat as sva has it.")
    ] = None,
    backend: BackendOption = "auto",
    scheduler: SchedulerOption = None,
) -> None:
    """Declares the options of ``correct`` alone."""


@command(
    app,
    "correct",
    example="assaykit expression correct expression.tsv --samples samples.tsv --batch batch "
    "--out corrected",
)
@with_options(_correct_options)
@with_options(shared.design)
@with_options(shared.study)
def correct(**options: Any) -> Any:
    """Remove batch effects with ComBat, and save a model for new samples.

    The result is on the log scale, in the input's format. Only --covariate enters the model;
    --label serves the checks and figures.
    """
    from assaykit.expression.workflow import correcting

    return correcting.correct(parametric=not options.pop("non_parametric"), **shared.given(options))
