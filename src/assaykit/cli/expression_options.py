"""The arguments that the ``assaykit expression`` commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option


def column(help: str) -> Any:
    return Option(metavar="COL", help=help)


MatrixArgument = Annotated[
    Path, Argument(help="Expression: a table with genes in rows, an h5ad file or a Zarr store.")
]
SamplesOption = Annotated[
    Path | None,
    Option(metavar="SHEET", help="A table with a row per sample. [default: obs, TCGA barcodes]"),
]
BatchOption = Annotated[str | None, column("Each sample's batch.")]
LabelOption = Annotated[str | None, column("Each sample's class.")]
GroupByOption = Annotated[str | None, column("Each sample's patient.")]
CovariateOption = Annotated[
    list[str] | None, column("An effect for ComBat to keep, such as age. Repeatable.")
]
CategoricalOption = Annotated[
    list[str] | None, column("A covariate whose numbers are codes, such as stage. Repeatable.")
]
WithinOption = Annotated[str | None, column("Correct each of these cohorts on its own.")]
ContrastOption = Annotated[
    tuple[str, str] | None, Option(metavar="CASE CONTROL", help="The two classes to compare.")
]
SubsetOption = Annotated[
    list[str] | None,
    Option(metavar="COL=A,B", help="Use only these samples; COL!=A leaves some out. Repeatable."),
]
LogBaseOption = Annotated[
    Literal["2", "e", "10"] | None,
    Option(help="The base to take logs in, or that logged input is in."),
]
