"""The demo: each analysis simulates a study with a planted truth, and then recovers it."""

import importlib
from pathlib import Path
from typing import Unpack

from assaykit import notices
from assaykit.errors import MissingExtraError, check_choice
from assaykit.io.runs import Outcome, RunOptions, open_run
from assaykit.report.page import Link, Page, Section, write_report

ANALYSES = ("activity", "expression", "epistasis", "spatial", "metadata")
INPUTS = "inputs"


def write_inputs(analysis: str, folder: Path, *, seed: int = 0) -> None:
    """Write the simulated files that an analysis's demo and guide start from."""
    folder.mkdir(parents=True, exist_ok=True)
    importlib.import_module(f"assaykit.{analysis}.demo").write_inputs(folder, seed=seed)


def run_demo(analysis: str | None = None, **options: Unpack[RunOptions]) -> Outcome:
    """Write an output folder for one analysis or all five, their inputs, and ``index.html``."""
    if analysis is not None:
        check_choice("analysis", analysis, ANALYSES)
    with open_run("demo", parameters={"analysis": analysis}, **options) as run:
        sections = []
        for name in [analysis] if analysis else ANALYSES:
            inputs = run.path(INPUTS) / name
            write_inputs(name, inputs, seed=run.seed)
            demo = importlib.import_module(f"assaykit.{name}.demo")
            try:
                # Each analysis has its own record of warnings.
                with notices.collect(privately=True):
                    inner = {**options, "out": run.path(name), "overwrite": True}
                    outcome = demo.run_demo(inputs, **inner)
            except MissingExtraError as error:
                notices.warn(f"The {name} demo was left out. {error}")
                continue
            left_out = [warning for warning in outcome.warnings if "pip install" in warning]
            for warning in left_out:
                notices.warn(warning)
            run.found(f"{name}: {outcome.findings[0]}")
            report = outcome.report and outcome.report.relative_to(run.path(name).parent)
            links = [Link(f"Open the {name} report", report.as_posix())] if report else []
            sections.append(Section(name.capitalize(), [*outcome.findings, *links]))
        methods = (
            f"Every study is simulated, so the truth is known. The files are in {INPUTS}/: they "
            "show each format, and the examples in the manual run on them."
        )
        write_report(run, lambda: Page("assaykit demo", sections, methods), "index.html")
    return run.outcome
