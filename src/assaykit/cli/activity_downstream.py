"""``assaykit activity``: what follows from the scores."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from assaykit.cli.options import LayerOption, command, with_options

app = typer.Typer()


def _column(help_text: str, *flags: str) -> Any:
    return Option(*flags, metavar="COL", help=help_text)


Runs = Annotated[
    list[Path], Argument(help="Output folders of bulk, cells or spots, or their files.")
]
Spots = Annotated[Path, Argument(help="The output folder of `activity spots`.")]
Sheet = Annotated[Path | None, Option(metavar="SHEET", help="Annotations that the input lacks.")]
Case = Annotated[str | None, Option(metavar="VALUE", help="The condition of interest.")]
Control = Annotated[
    str | None, Option(metavar="VALUE", help="The reference condition. [default: by its name]")
]
GroupBy = Annotated[
    str | None, _column("The patients, or none. [default: a column named patient or donor]")
]
By = Annotated[str | None, _column("Test apart within each value, such as the cell type.")]
Covariates = Annotated[
    list[str] | None, _column("Adjust for it; repeat for several.", "--covariate")
]
Categorical = Annotated[list[str] | None, _column("A covariate whose numbers are categories.")]
Fdr = Annotated[float, Option(help="False discovery rate.")]


def _tissue(
    radius: Annotated[
        float | None,
        Option(
            metavar="MICRONS", help="Reach of a neighbour. [default: 200 for spots, 20 for cells]"
        ),
    ] = None,
    microns_per_pixel: Annotated[
        float | None, Option(help="The coordinates' unit; 1 for microns. [default: from the files]")
    ] = None,
    spot_pitch: Annotated[
        float | None,
        Option(metavar="MICRONS", help="Take the unit from this distance between spots."),
    ] = None,
    slide: Annotated[str | None, _column("Slides, if one input holds several.")] = None,
    expression: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="The counts that were scored. [default: those that the run read]"
        ),
    ] = None,
    samples: Sheet = None,
    layer: LayerOption = None,
    gene_map: Annotated[
        Path | None, Option(metavar="FILE", help="Two columns: your gene names, and human symbols.")
    ] = None,
) -> None:
    """The options of every command that works over tissue."""


@command(
    app,
    "compare",
    example="assaykit activity compare scores --samples samples.csv --label condition --out diff",
)
def compare(
    scores: Runs,
    label: Annotated[str, _column("The conditions, or the binary outcome.")],
    samples: Sheet = None,
    case: Case = None,
    control: Control = None,
    group_by: GroupBy = None,
    paired: Annotated[
        bool | None,
        Option("--paired/--unpaired", help="[default: paired if patients have both conditions]"),
    ] = None,
    by: By = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    test: Annotated[
        Literal["t", "wilcoxon", "logistic"],
        Option(help="logistic: a Wald test of activity as a predictor of the outcome."),
    ] = "t",
    **run: Any,
) -> Any:
    """Test which proteins differ between conditions, across samples or patients."""
    given = _given(locals())
    from assaykit.activity.downstream.workflow import run_compare

    return run_compare(**given)


@command(
    app,
    "survival",
    example="assaykit activity survival scores --samples clinical.csv --covariate age --out cox",
)
def survival(
    scores: Runs,
    samples: Sheet = None,
    time: Annotated[str | None, _column("Follow-up time. [default: time]")] = None,
    event: Annotated[str | None, _column("1 for an event, 0 if censored. [default: event]")] = None,
    event_value: Annotated[
        str | None, Option(metavar="VALUE", help="Marks an event; all other values are censored.")
    ] = None,
    covariates: Covariates = None,
    categorical: Categorical = None,
    group_by: GroupBy = None,
    by: By = None,
    average: Annotated[
        bool, Option("--average", help="Average each patient's samples, if they are replicates.")
    ] = False,
    proteins: Annotated[
        list[str] | None,
        Option("--protein", metavar="NAME", help="Draw its curves. [default: the best four]"),
    ] = None,
    **run: Any,
) -> Any:
    """Fit a Cox model for each protein, and draw Kaplan-Meier curves."""
    given = _given(locals())
    from assaykit.activity.downstream.workflow import run_survival

    return run_survival(**given)


@command(app, "patterns", example="assaykit activity patterns scores --out patterns")
@with_options(_tissue)
def patterns(
    scores: Spots,
    k: Annotated[int | None, Option(help="Number of patterns. [default: chosen]")] = None,
    fdr: Fdr = 0.01,
    **run: Any,
) -> Any:
    """Find regions of tissue where the same proteins are secreted and felt."""
    given = _given(locals())
    from assaykit.activity.downstream.workflow import run_patterns

    return run_patterns(**given)


@command(app, "velocity", example="assaykit activity velocity scores --protein TGFB1 --out arrows")
@with_options(_tissue)
def velocity(
    scores: Spots,
    proteins: Annotated[
        list[str] | None,
        Option("--protein", metavar="NAME", help="Repeat for several. [default: the best three]"),
    ] = None,
    **run: Any,
) -> Any:
    """Draw arrows from the spots that express a protein to those that respond."""
    given = _given(locals())
    from assaykit.activity.downstream.workflow import run_velocity

    return run_velocity(**given)


@command(
    app,
    "communication",
    example="""assaykit activity communication spot_scores --cell-type type --out links
    assaykit activity communication pbmc.h5ad --cell-type type --label condition --out links""",
)
@with_options(_tissue)
def communication(
    data: Annotated[
        list[Path], Argument(help="The output folder of `activity spots`, or single-cell counts.")
    ],
    cell_type: Annotated[str, _column("The cell types.")],
    fdr: Fdr = 0.01,
    label: Annotated[
        str | None, _column("Single cells: the conditions. [default: each type against the rest]")
    ] = None,
    case: Case = None,
    control: Control = None,
    group_by: GroupBy = None,
    signature: Annotated[
        str | None, Option(metavar="NAME|FILE", help="Single cells: signatures. [default: secact]")
    ] = None,
    lambda_: Annotated[
        float | None, Option("--lambda", help="Single cells: ridge penalty.")
    ] = None,
    **run: Any,
) -> Any:
    """Find which cell types signal to which: between neighbours, or in single-cell data."""
    given = _given(locals())
    from assaykit.activity.downstream.workflow import run_communication

    return run_communication(**given)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments, which have the names of its workflow's keywords."""
    return {name: value for name, value in arguments.items() if name != "run"} | arguments["run"]
