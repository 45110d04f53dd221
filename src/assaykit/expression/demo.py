"""The demo: find planted genes, remove planted batch effects, and tell tumours from normals."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import MissingExtraError
from assaykit.expression.simulate import Simulated, simulate_study
from assaykit.expression.workflow.correcting import correct
from assaykit.expression.workflow.exploring import explore
from assaykit.expression.workflow.prediction import run as run_prediction
from assaykit.io.reading import read_matrix
from assaykit.io.runs import Outcome, RunOptions, open_run
from assaykit.io.tables import write_table
from assaykit.report.page import Link, Page, Section, write_report

MATRIX, SHEET = "expression.tsv", "samples.tsv"
_STEPS: dict[str, tuple[str, Callable[..., Outcome]]] = {
    "explore": ("Explore", explore),
    "correct": ("Correct", correct),
    "run": ("Embed and classify", run_prediction),
}


def _study(seed: int) -> Simulated:
    return simulate_study(240, 1000, imbalance=0.1, affected=0.06, seed=seed)


def write_inputs(folder: Path, *, seed: int = 0) -> None:
    """Write a matrix of linear values with genes in rows, and its sample sheet."""
    study = _study(seed)
    linear = np.expm1(study.expression.astype(float)).clip(lower=0)
    write_table(linear.T.round(2), folder / MATRIX)
    write_table(study.samples, folder / SHEET)


def run_demo(inputs: Path, **options: Unpack[RunOptions]) -> Outcome:
    """Run each step into a folder of its own, and compare the results with the planted truth."""
    files = inputs / MATRIX, inputs / SHEET
    with open_run("demo expression", inputs=files, parameters={}, **options) as run:
        steps: dict[str, Outcome] = {}
        for name, (_, step) in _STEPS.items():
            inner: Any = {**options, "out": run.path(name), "overwrite": True}
            try:
                with notices.collect(privately=True):
                    steps[name] = step(*files, batch="batch", label="label", **inner)
            except MissingExtraError as error:
                notices.warn(f"The autoencoder and its classifier were left out. {error}")
        run.found(_recovery(_study(run.seed), steps))
        sections = []
        for name, outcome in steps.items():
            link = Link(f"Open the report of `expression {name}`", f"{name}/report.html")
            sections.append(Section(_STEPS[name][0], [*outcome.findings, link]))
        methods = (
            "The study is simulated: 240 samples from six sites, each of which shifts and scales "
            "every gene, with a tumour effect planted in 6% of 1,000 genes."
        )
        write_report(run, lambda: Page("Expression demo", sections, methods))
    return run.outcome


def _recovery(study: Simulated, steps: dict[str, Outcome]) -> str:
    planted = study.effects != 0
    found = steps["explore"].result["with_batch_padj"].reindex(planted.index) < 0.05
    corrected = read_matrix(steps["correct"].result).dense()

    def batch_error(values: Any) -> float:
        """The variance between batch means of what differs from the clean data."""
        error = pd.DataFrame(values - study.clean().to_numpy(), study.samples.index)
        return float(error.groupby(study.samples["batch"]).mean().var().mean())

    removed = 1 - batch_error(corrected) / batch_error(study.expression.to_numpy())
    text = (
        f"Found {(found & planted).sum()} of {planted.sum()} planted genes and "
        f"{(found & ~planted).sum()} others, and removed {removed:.0%} of the planted batch shifts"
    )
    if "run" in steps:
        text += f"; held-out AUC {steps['run'].result.assessment.value('auc'):.2f}"
    return f"{text}."
