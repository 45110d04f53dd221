"""The demo: tell mixed from compartmentalised tissue, where composition cannot."""

from pathlib import Path
from typing import Any

from assaykit.io.runs import Outcome
from assaykit.io.tables import write_table
from assaykit.spatial.simulate import planted_tissues


def write_inputs(folder: Path, *, seed: int = 0) -> None:
    """Write ``cells.csv``, with two images of each of 32 patients, and ``images.csv``."""
    cells, sheet = planted_tissues(n_patients=32, n_cells=400, seed=seed)
    write_table(cells[["sample", "x", "y", "type"]], folder / "cells.csv")
    write_table(sheet, folder / "images.csv")


def run_demo(inputs: Path, **options: Any) -> Outcome:
    """Classify the planted patterns."""
    from assaykit.spatial.workflow import run_classify

    outcome = run_classify(
        inputs / "cells.csv",
        samples=inputs / "images.csv",
        label="pattern",
        group_by="patient",
        a="tumour",
        b="immune",
        models=["logistic"],
        **options,
    )
    scores = outcome.result
    outcome.findings.insert(
        0,
        f"The planted mixed and compartmentalised tissues are told apart with AUC "
        f"{scores.value('auc'):.2f} in unseen patients; cell counts alone give "
        f"{scores.value('auc', ('composition', 'logistic')):.2f}.",
    )
    return outcome
