"""``assaykit evaluate``: how well any feature table predicts a label."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from assaykit.cli.options import LayerOption, SchedulerOption, command, with_options

app = typer.Typer()


def _options(
    features: Annotated[
        list[Path], Argument(help="Tables, h5ad files or Zarr stores; several are compared.")
    ],
    label: Annotated[str, Option(metavar="COL", help="The column of classes to predict.")],
    samples: Annotated[
        Path | None,
        Option(metavar="SHEET", help="The sample sheet. [default: the features' own columns]"),
    ] = None,
    group_by: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Keep these groups within one fold, or none. [default: patient, donor or the "
            "like, if values repeat]",
        ),
    ] = None,
    batch: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Compare samples only within these batches, or none. [default: those of an "
            "earlier correction, batch, or the TCGA site]",
        ),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that precision and recall describe.")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Also score this column alone, such as age. Repeatable."),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="logistic, linear_svm, rbf_svm_0.5, rbf_svm_1, rbf_svm_2 or forest. Repeatable. "
            "[default: all]",
        ),
    ] = None,
    folds: Annotated[int, Option(help="Cross-validation folds.")] = 5,
    repeats: Annotated[int, Option(help="Shuffles of the folds to average over.")] = 1,
    class_weight: Annotated[
        Literal["balanced"] | None, Option(help="Give each class the same weight in training.")
    ] = None,
    scaling: Annotated[
        Literal["columns", "block", "none"],
        Option(help="Standardise each feature, or scale each table by one number, or only centre."),
    ] = "columns",
    components: Annotated[
        int | None, Option(help="Reduce each table to this many principal components per fold.")
    ] = None,
    select_by: Annotated[
        str | None,
        Option(
            metavar="METRIC",
            help="What each fold chooses its model by. [default: auc; balanced_accuracy for many "
            "classes without batches]",
        ),
    ] = None,
    view: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Draw tsne, umap or phate beside PCA. Repeatable."),
    ] = None,
    layer: LayerOption = None,
    obsm: Annotated[
        str | None, Option(metavar="KEY", help="Take the features from this obsm entry.")
    ] = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Declares the options, under the workflow's names."""


@command(
    app,
    "evaluate",
    example="""assaykit evaluate activity/zscore.tsv --samples samples.csv --label response \\
        --group-by patient --batch site --out scores""",
)
@with_options(_options)
def evaluate(**options: Any) -> Any:
    """Score how well any feature table predicts a label, without leakage."""
    from assaykit.validation import workflow

    views = list(dict.fromkeys(["pca", *(options.pop("view") or ())]))
    baselines, models = options.pop("baseline") or (), options.pop("model") or None
    return workflow.evaluate(views=views, baselines=baselines, models=models, **options)
