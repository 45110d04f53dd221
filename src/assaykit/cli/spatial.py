"""``assaykit spatial``: features, classification and simulation of cell patterns."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from assaykit.cli.options import SchedulerOption, command, with_options
from assaykit.errors import UsageError

app = typer.Typer()


def _text(metavar: str, help: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=help)


Cells = Annotated[
    list[Path],
    Argument(metavar="CELLS...", help="Cell tables, h5ad or Zarr, Pos_*.dat files, or folders."),
]
Adhesion = Annotated[list[str] | None, _text("J[,J...]", "Adhesion between these two types.")]


def _cohort_options(
    samples: Annotated[Path | None, _text("SHEET", "A table with a row for each sample.")] = None,
    group_by: Annotated[
        str | None,
        _text(
            "COL", "The patient of each sample, or none. [default: patient, donor or parameter_set]"
        ),
    ] = None,
    a: Annotated[
        list[str] | None, _text("TYPE", "A type in the first set; repeat for more.", "--a")
    ] = None,
    b: Annotated[
        list[str] | None, _text("TYPE", "The second set. [default: all other cells]", "--b")
    ] = None,
    pairs: Annotated[Literal["all"] | None, Option(help="Measure every pair of types.")] = None,
    value: Annotated[
        str | None, _text("NAME", "Make the sets from this column, gene or protein.")
    ] = None,
    threshold: Annotated[float | None, Option(help="The first set has --value above this.")] = None,
    x_column: Annotated[str | None, _text("COL", "[default: x, centroid_x and the like]")] = None,
    y_column: Annotated[str | None, _text("COL", "[default: y, centroid_y and the like]")] = None,
    type_column: Annotated[
        str | None, _text("COL", "[default: type, cell_type and the like]")
    ] = None,
    sample_column: Annotated[
        list[str] | None,
        _text(
            "COL",
            "Repeat to join several, or none for one sample a file. [default: sample, image...]",
        ),
    ] = None,
    families: Annotated[
        list[str] | None,
        _text(
            "NAME",
            "mixup, scalars, rips, chromatic, rips_sixpack, radial, pair_correlation, angular or "
            "all; in classify also rips_images, mixup_images, chromatic_images. Repeat for more.",
            "--family",
        ),
    ] = None,
    preset: Annotated[
        Literal["classic"] | None,
        Option(help="Rips images to H2 and order parameters, in fixed units."),
    ] = None,
    spacing: Annotated[
        float | None, Option(help="Unit of length. [default: median cell spacing]")
    ] = None,
    radius: Annotated[
        float | None, Option(help="Of a cell's territory. [default: 1.5 spacings]")
    ] = None,
    window: Annotated[
        tuple[float, float, float, float] | None,
        _text("X0 Y0 X1 Y1", "The imaged area. [default: each sample's bounding box]"),
    ] = None,
    box: Annotated[
        tuple[float, float] | None, _text("LX LY", "Side lengths of a periodic box.")
    ] = None,
    max_dim: Annotated[
        int | None, Option(help="Highest degree of Rips diagrams, to 2. [default: 1]")
    ] = None,
    n_shuffles: Annotated[
        int | None,
        Option("--shuffles", help="Per sample. [default: 99; 19 in classify or with --pairs all]"),
    ] = None,
    min_cells: Annotated[int, Option(help="A set with fewer cells gives missing features.")] = 5,
    show: Annotated[
        list[str] | None, _text("SAMPLE", "Draw this sample in the report. [default: typical ones]")
    ] = None,
    scheduler: SchedulerOption = None,
) -> None:
    """The options that ``features`` and ``classify`` share."""


def _classifier_options(
    batch: Annotated[
        str | None, _text("COL", "Compare samples only within these, or none. [default: batch]")
    ] = None,
    adjacency: Annotated[
        Path | None, _text("FILE", "Pairs of classes that soft accuracy accepts for one another.")
    ] = None,
    positive: Annotated[str | None, _text("CLASS", "The class that F1 describes, of two.")] = None,
    models: Annotated[
        list[str] | None,
        _text(
            "NAME",
            "logistic, linear_svm, forest, rbf_svm_0.5, rbf_svm_1 or rbf_svm_2. "
            "[default: the first three; no logistic with many classes]",
            "--model",
        ),
    ] = None,
    folds: Annotated[int, Option(help="Folds of the cross-validation.")] = 5,
    repeats: Annotated[int, Option(help="Shuffles of the folds to average over.")] = 1,
    views: Annotated[
        list[str] | None, _text("NAME", "pca (the default), tsne, phate or umap.", "--view")
    ] = None,
    components: Annotated[
        int | None, Option(help="Compress each family to this many principal components.")
    ] = None,
    resolution: Annotated[int, Option(help="Pixels along each axis of an image.")] = 50,
    sigma: Annotated[
        float | None, Option(help="Blur of images, in spacings. [default: one pixel]")
    ] = None,
    weight: Annotated[
        Literal["persistence", "uniform"], Option(help="Weight of a bar in an image.")
    ] = "persistence",
    per_cell: Annotated[
        bool, Option("--per-cell", help="Divide images by the number of cells.")
    ] = False,
) -> None:
    """The options of ``classify`` alone."""


@command(
    app,
    "features",
    example="assaykit spatial features cells.csv --a Tumor --b CD8T,CD4T --out features\n"
    "assaykit spatial features activity.h5ad --value TGFB1 --threshold 2 --out tgfb1",
)
@with_options(_cohort_options)
def features(
    cells: Cells,
    label: Annotated[str | None, _text("COL", "Test each feature between these groups.")] = None,
    all_diagrams: Annotated[
        bool, Option("--all-diagrams", help="Write every sample's bars to diagrams.tsv.")
    ] = False,
    **run: Any,
) -> Any:
    """Measure how two sets of cells are arranged in each sample."""
    from assaykit.spatial.workflow import run_features

    return run_features(cells, label=label, all_diagrams=all_diagrams, **run)


@command(
    app,
    "classify",
    example="assaykit spatial classify cells.csv --samples images.csv --label pattern "
    "--group-by patient --a tumour --b immune --out scores",
)
@with_options(_classifier_options)
@with_options(_cohort_options)
def classify(
    cells: Cells,
    label: Annotated[str, _text("COL", "The class to predict, in the sheet or the cell table.")],
    **run: Any,
) -> Any:
    """Compare feature families, and composition alone, by how well they predict a label."""
    from assaykit.spatial.workflow import run_classify

    return run_classify(cells, label=label, **run)


@command(
    app,
    "simulate",
    example="assaykit spatial simulate --j11 0.25 --j12 0.01,0.09,0.25 --j22 0.25 --out sorted",
)
def simulate(
    j11: Adhesion = None,
    j12: Adhesion = None,
    j22: Adhesion = None,
    sweep: Annotated[
        bool, Option("--sweep", help="Let an adhesion that is left out take eight levels to 0.25.")
    ] = False,
    steps: Annotated[int, Option(help="Patterns take about 1,500,000 to form.")] = 5_000_000,
    n_cells: Annotated[int, Option("--cells", help="Cells at the start.")] = 200,
    division: Annotated[bool, Option("--division", help="Let uncrowded cells divide.")] = False,
    replicates: Annotated[int, Option(help="Runs of each combination of adhesions.")] = 1,
    scheduler: SchedulerOption = None,
    **run: Any,
) -> Any:
    """Simulate two cell types that sort by adhesion, for every combination of the values given."""
    from assaykit.spatial.sweeps import run_simulate

    given = {"j11": j11, "j12": j12, "j22": j22}
    run |= {name: _numbers(name, values) for name, values in given.items()}
    run |= {"steps": steps, "n_cells": n_cells, "division": division, "replicates": replicates}
    return run_simulate(sweep=sweep, scheduler=scheduler, **run)


def _numbers(flag: str, given: list[str] | None) -> list[float] | None:
    try:
        return [float(part) for part in ",".join(given).split(",")] if given else None
    except ValueError:
        raise UsageError(f"--{flag} takes numbers such as 0.05,0.25, not {given}.") from None
