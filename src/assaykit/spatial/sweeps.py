"""``spatial simulate``: a sweep of the adhesion model, written as position files."""

from collections.abc import Sequence
from typing import Any, Unpack

import pandas as pd

from assaykit.errors import UsageError
from assaykit.io.runs import Outcome, RunOptions, open_run
from assaykit.report.figures import thinned
from assaykit.report.page import Page, Section, Table, write_report
from assaykit.spatial import figures
from assaykit.spatial.adhesion import N_CELLS, STEPS, box_side
from assaykit.spatial.positions import read_positions, write_positions
from assaykit.spatial.simulate import ADHESIONS, LEVELS, run_sweep, sweep_sheet
from assaykit.spatial.wording import MODEL_CITATION

MAX_DRAWN = 24
STEPS_TO_SETTLE = 1_500_000

Levels = float | Sequence[float] | None


def run_simulate(
    *,
    j11: Levels = None,
    j12: Levels = None,
    j22: Levels = None,
    sweep: bool = False,
    steps: int = STEPS,
    n_cells: int = N_CELLS,
    division: bool = False,
    replicates: int = 1,
    scheduler: Any = None,
    **options: Unpack[RunOptions],
) -> Outcome:
    """Run ``assaykit spatial simulate``; the outcome's ``result`` is the sheet of samples.

    Options are as in :func:`assaykit.spatial.simulate.adhesion`. With ``sweep``, an adhesion
    that is left out takes the eight published levels. A killed sweep keeps its finished runs.
    """
    if not sweep and any(levels is None for levels in (j11, j12, j22)):
        raise UsageError(
            "Give --j11, --j12 and --j22, or pass --sweep to let those that you leave out take "
            f"the levels {', '.join(f'{level:g}' for level in LEVELS)}."
        )
    levels = [LEVELS if given is None else given for given in (j11, j12, j22)]
    settings = {"steps": steps, "n_cells": n_cells, "division": division}
    parameters = dict(zip(ADHESIONS, levels, strict=True)) | settings | {"replicates": replicates}
    sheet = sweep_sheet(levels, replicates)
    with open_run("spatial simulate", parameters=parameters, **options) as run:
        tags = sheet["parameter_set"]
        paths = {k: run.path(f"ParamSweep_{k}_Output/Pos_{tag}.dat") for k, tag in tags.items()}
        to_do = sheet[[not path.exists() for path in paths.values()]]
        finals = run_sweep(to_do, seed=run.seed, scheduler=scheduler, **settings)
        for name, final in zip(to_do.index, finals, strict=True):
            write_positions(paths[name].parent, tags[name], *final)
        types = [read_positions(path)[1] for path in paths.values()]
        sheet = sheet.assign(n_cells=list(map(len, types)), n_type1=[t.count("1") for t in types])
        run.outcome.result = sheet
        run.write_table("samples.tsv", sheet)
        side = box_side(n_cells)
        run.note(box=[side, side])
        run.found(
            f"Simulated {len(sheet):,} pattern{'s' * (len(sheet) > 1)} for {steps:,} steps, in a "
            f"periodic box of side {side:.4g}.",
            "The folder is an input to the commands 'spatial features' and 'spatial classify'.",
        )
        write_report(run, lambda: _page(sheet, paths, side, steps=steps, division=division))
    return run.outcome


def _page(
    sheet: pd.DataFrame, paths: dict[str, Any], side: float, *, steps: int, division: bool
) -> Page:
    drawn = []
    for name, row in sheet.iloc[thinned(len(sheet), MAX_DRAWN)].iterrows():
        points, types = read_positions(paths[name])
        sets = {f"type {kind}": points[[one == kind for one in types]] for kind in "12"}
        adhesions = ", ".join(f"{column} = {row[column]:g}" for column in ADHESIONS)
        drawn.append(figures.cells(f"Sample {name}: {adhesions}", sets))
        box = {"range": [-side / 2, side / 2], "constrain": "domain", "mirror": True}
        for axis in "xaxis", "yaxis":
            drawn[-1].layout[axis] |= box | {"showline": True, "linecolor": "lightgrey"}
    note = (
        "J11 is the adhesion between cells of type 1, J22 between those of type 2, and J12 across "
        "the types. A cell that leaves the box comes back on the other side."
    ) + f" A random {MAX_DRAWN} of {len(sheet):,} are drawn." * (len(sheet) > MAX_DRAWN)
    methods = (
        f"Two types of motile cells were simulated for {steps:,} Euler steps of 0.02 in a periodic "
        f"box, {'with' if division else 'without'} cell division (Bhaskar et al. 2023). Cells "
        "within 1.5 of each other attract and repel in proportion to the adhesion J of their "
        "types, so cells that hardly adhere can also overlap."
    )
    cautions = ["Cells are points in a toy model; their patterns illustrate sorting, not a tissue."]
    if steps < STEPS_TO_SETTLE:
        cautions.append(f"Patterns are still forming before about {STEPS_TO_SETTLE:,} steps.")
    table = Table("Simulations", sheet, file="samples.tsv")
    sections = [Section("Final patterns", [note, *drawn]), Section("Parameters", [table])]
    return Page("Simulated cell sorting", sections, methods, cautions, [MODEL_CITATION])
