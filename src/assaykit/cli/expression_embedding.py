"""``assaykit expression embed`` and ``run``."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from assaykit.cli import expression_options as shared
from assaykit.cli.options import DeviceOption, command, with_options

app = typer.Typer()


def _recipe(
    group_by: shared.GroupByOption = None,
    contrast: shared.ContrastOption = None,
    preset: Annotated[
        Literal["default", "classic"] | None,
        Option(help="classic: ComBat, the full network, COAST, Kendall weights, SMOTE, UMAP."),
    ] = None,
    view: Annotated[
        Literal["pca", "umap", "tsne"] | None,
        Option(help="The 2-D view of the latent space. [default: pca]"),
    ] = None,
) -> None:
    """Declares the arguments that both commands pass on by name."""


def _network(
    latent_dim: Annotated[int | None, Option(help="Latent dimensions. [default: 16]")] = None,
    architecture: Annotated[
        Literal["fast", "full"] | None,
        Option(help="fast corrects a PCA; full passes all genes through. [default: fast]"),
    ] = None,
    loss: Annotated[
        Literal["neighbors", "distance", "topoae", "coast", "none"] | None,
        Option(
            metavar="NAME", help="neighbors, distance, topoae, coast or none. [default: neighbors]"
        ),
    ] = None,
    distance_metric: Annotated[
        Literal["euclidean", "cosine", "pearson"] | None,
        Option(
            metavar="NAME", help="euclidean, cosine or pearson. [default: euclidean; coast: cosine]"
        ),
    ] = None,
    topo_weight: Annotated[
        float | None, Option(help="A fixed weight for the structure loss. [default: 1]")
    ] = None,
    adaptive: Annotated[
        bool | None,
        Option("--adaptive/--no-adaptive", help="Learn Kendall weights. [default: with coast]"),
    ] = None,
    topo_multiplier: Annotated[
        float | None, Option(help="The factor on the COAST loss. [default: 1000]")
    ] = None,
    eps: Annotated[float | None, Option(help="COAST's entropic blur. [default: 0.1]")] = None,
    relu_output: Annotated[
        bool, Option("--relu-output", help="Keep the full network's output at 0 or above.")
    ] = False,
    epochs: Annotated[
        int | None, Option(help="At most this many. [default: 50; full: 100]")
    ] = None,
    patience: Annotated[
        int | None, Option(help="Stop after this many epochs without gain. [default: 20]")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Samples in a minibatch. [default: 64]")] = None,
    learning_rate: Annotated[
        float | None, Option(help="Adam's peak rate. [default: 0.002; full: 0.0001]")
    ] = None,
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"] | None,
        Option(
            metavar="NAME", help="auto, float32 or bfloat16, for the full network. [default: auto]"
        ),
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Declares the arguments that become parameters of the autoencoder."""


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    """The command's arguments under the names that the workflows use."""
    network = {name: given.pop(name) for name in inspect.signature(_network).parameters}
    network["metric"] = network.pop("distance_metric")
    network["relu_output"] = network["relu_output"] or None
    return {"autoencoder": network, **given}


@command(
    app,
    "embed",
    example="assaykit expression embed expression.tsv --samples samples.tsv --out embedding",
)
@with_options(_network)
@with_options(_recipe)
@with_options(shared.design)
@with_options(shared.study)
def embed(
    test_fraction: Annotated[float, Option(help="The share of samples to hold out.")] = 0.2,
    model: Annotated[
        Path | None, Option(metavar="DIR", help="Apply the models in an earlier output folder.")
    ] = None,
    **given: Any,
) -> Any:
    """Embed samples with a topological autoencoder, and compare it with PCA.

    With --batch, ComBat is fitted on the training samples first.
    """
    from assaykit.expression.workflow.embedding import embed

    return embed(test_fraction=test_fraction, model=model, **_keywords(given))


@command(
    app,
    "run",
    example="""assaykit expression run expression.tsv --samples samples.tsv \\
    --batch batch --label label --group-by patient --out results""",
)
@with_options(_network)
@with_options(_recipe)
@with_options(shared.design)
@with_options(shared.study)
def run(
    balance: Annotated[
        Literal["weights", "smote", "none"] | None,
        Option(help="Class weights, or Borderline-SMOTE. [default: weights]"),
    ] = None,
    folds: Annotated[int, Option(help="Folds, which keep each patient whole.")] = 5,
    no_correct: Annotated[
        bool, Option("--no-correct", help="Skip ComBat; the batch is still a baseline.")
    ] = False,
    **given: Any,
) -> Any:
    """Score how well the classes separate, with no leak.

    Splits by patient, then corrects, embeds, balances and classifies inside each fold.
    """
    from assaykit.expression.workflow.prediction import run

    return run(balance=balance, folds=folds, correct=not no_correct, **_keywords(given))
