"""The arguments that the ``assaykit expression`` commands share, under the workflows' names."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from assaykit.cli.options import LayerOption, ScaleOption


def column(help: str, *flag: str) -> Any:
    return Option(*flag, metavar="COL", help=help)


GroupByOption = Annotated[str | None, column("Each sample's patient.")]
ContrastOption = Annotated[
    tuple[str, str] | None, Option(metavar="CASE CONTROL", help="The two classes to compare.")
]


def study(
    matrix: Annotated[
        Path,
        Argument(help="A table with genes in rows, h5ad, Zarr or a folder of count files."),
    ],
    samples: Annotated[
        Path | None,
        Option(
            metavar="SHEET", help="A table with a row per sample. [default: obs, TCGA barcodes]"
        ),
    ] = None,
    batch: Annotated[str | None, column("Each sample's batch.")] = None,
    label: Annotated[str | None, column("Each sample's class.")] = None,
    subset: Annotated[
        list[str] | None,
        Option(
            metavar="COL=A,B", help="Use only these samples; COL!=A leaves some out. Repeatable."
        ),
    ] = None,
    scale: ScaleOption = None,
    log_base: Annotated[
        Literal["2", "e", "10"] | None,
        Option(help="The base to take logs in, or that logged input is in."),
    ] = None,
    layer: LayerOption = None,
) -> None:
    """Declares what every command reads."""


def design(
    covariates: Annotated[
        list[str] | None,
        column("An effect for ComBat to keep, such as age. Repeatable.", "--covariate"),
    ] = None,
    categorical: Annotated[
        list[str] | None, column("A covariate whose numbers are codes, such as stage. Repeatable.")
    ] = None,
    within: Annotated[str | None, column("Correct each of these cohorts on its own.")] = None,
    allow_confounding: Annotated[
        bool, Option("--allow-confounding", help="Go on even if the batch determines the label.")
    ] = False,
) -> None:
    """Declares what ComBat is told besides the batch."""


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were set, so that the rest keep the workflow's defaults."""
    return {name: value for name, value in options.items() if value is not None}
