"""``assaykit expression explore`` and ``correct``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from assaykit.cli import expression_options as shared
from assaykit.cli.options import BackendOption, LayerOption, ScaleOption, SchedulerOption, command

app = typer.Typer()


@command(
    app,
    "explore",
    example="assaykit expression explore expression.tsv --samples samples.tsv --label label "
    "--out explored",
)
def explore(
    matrix: shared.MatrixArgument,
    samples: shared.SamplesOption = None,
    label: shared.LabelOption = None,
    contrast: shared.ContrastOption = None,
    batch: shared.BatchOption = None,
    group_by: shared.GroupByOption = None,
    paired: Annotated[bool, Option("--paired", help="Compare within patients.")] = False,
    subset: shared.SubsetOption = None,
    gene_list: Annotated[
        Path | None, Option(metavar="FILE", help="Genes to compare with the rest, one a line.")
    ] = None,
    fold_change: Annotated[float, Option(help="The |log2 fold change| to call a gene.")] = 1.0,
    alpha: Annotated[float, Option(help="The q-value to call a gene.")] = 0.05,
    scale: ScaleOption = None,
    log_base: shared.LogBaseOption = None,
    layer: LayerOption = None,
    preset: Annotated[
        Literal["classic"] | None, Option(help="classic calls genes by raw p-value.")
    ] = None,
    **run: Any,
) -> Any:
    """Find the genes that differ between two classes, and check the batches.

    Without --label, --batch or --group-by, the sheet's columns label, batch and patient are used,
    or else the class, site and patient of TCGA barcodes.
    """
    from assaykit.expression.workflow import exploring

    return exploring.explore(
        matrix,
        samples,
        label=label,
        contrast=contrast,
        batch=batch,
        group_by=group_by,
        paired=paired,
        subset=subset or (),
        gene_list=gene_list,
        fold_change=fold_change,
        alpha=alpha,
        scale=scale,
        log_base=log_base,
        layer=layer,
        preset=preset,
        **run,
    )


@command(
    app,
    "correct",
    example="assaykit expression correct expression.tsv --samples samples.tsv --batch batch "
    "--out corrected",
)
def correct(
    matrix: shared.MatrixArgument,
    samples: shared.SamplesOption = None,
    batch: shared.BatchOption = None,
    covariate: shared.CovariateOption = None,
    categorical: shared.CategoricalOption = None,
    within: shared.WithinOption = None,
    label: shared.LabelOption = None,
    allow_confounding: Annotated[
        bool, Option("--allow-confounding", help="Go on even if correction erases the label.")
    ] = False,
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
    subset: shared.SubsetOption = None,
    scale: ScaleOption = None,
    log_base: shared.LogBaseOption = None,
    layer: LayerOption = None,
    preset: Annotated[
        Literal["classic"] | None, Option(help="classic is log1p and ComBat as sva has it.")
    ] = None,
    backend: BackendOption = "auto",
    scheduler: SchedulerOption = None,
    **run: Any,
) -> Any:
    """Remove batch effects with ComBat, and save a model for new samples.

    The result is on the log scale, in the input's format. Only --covariate enters the model;
    --label serves the checks and figures.
    """
    from assaykit.expression.workflow import correcting

    return correcting.correct(
        matrix,
        samples,
        batch=batch,
        covariates=covariate or (),
        categorical=categorical or (),
        within=within,
        label=label,
        allow_confounding=allow_confounding,
        reference=reference,
        mean_only=mean_only,
        parametric=not non_parametric,
        match_sva=match_sva,
        min_batch_size=min_batch_size,
        model=model,
        unseen=unseen,
        subset=subset or (),
        scale=scale,
        log_base=log_base,
        layer=layer,
        preset=preset,
        backend=backend,
        scheduler=scheduler,
        **run,
    )
