"""The demo: each analysis simulates a study with a planted truth, and then recovers it."""

import importlib
from pathlib import Path
from typing import Any, Unpack

from assaykit import notices
from assaykit.errors import MissingExtraError, check_choice
from assaykit.io.runs import Outcome, RunOptions, open_run
from assaykit.report.page import Link, Page, Section, write_report

ANALYSES = ("activity", "expression", "epistasis", "spatial", "metadata")
INPUTS = "inputs"
_INDEX_RECORD = "index.json"


def write_inputs(analysis: str, folder: Path, *, seed: int = 0) -> None:
    """Write the simulated files that an analysis's demo and guide start from."""
    folder.mkdir(parents=True, exist_ok=True)
    importlib.import_module(f"assaykit.{analysis}.demo").write_inputs(folder, seed=seed)


def run_demo(analysis: str | None = None, **options: Unpack[RunOptions]) -> Outcome:
    """Write an output folder for one analysis or all five, their inputs, and ``index.html``."""
    if analysis is not None:
        check_choice("analysis", analysis, ANALYSES)
    names, folder = [analysis] if analysis else ANALYSES, Path(options["out"])
    settings: dict[str, Any] = {"parameters": {"analysis": analysis}, **options}
    # The inputs are published first, so that each analysis records where they really are.
    with open_run("demo", repeatable=not (folder / _INDEX_RECORD).exists(), **settings) as run:
        for name in names:
            write_inputs(name, run.path(INPUTS) / name, seed=run.seed)
    with open_run("demo", manifest=_INDEX_RECORD, **settings) as run:
        sections = []
        for name in names:
            if outcome := _run_one(name, folder, options):
                run.found(f"{name}: {outcome.findings[0]}")
                target = outcome.report and outcome.report.relative_to(folder).as_posix()
                links = [Link(f"Open the {name} report", target)] if target else []
                sections.append(Section(name.capitalize(), [*outcome.findings[1:4], *links]))
        methods = (
            f"Every study is simulated, so the truth is known. The files are in {INPUTS}/: they "
            "show each format, and the examples in the manual run on them."
        )
        write_report(run, lambda: Page("Five simulated studies", sections, methods), "index.html")
    return run.outcome


def _run_one(name: str, folder: Path, options: RunOptions) -> Outcome | None:
    """Run one demo, passing on only its warnings about what is not installed."""
    demo = importlib.import_module(f"assaykit.{name}.demo")
    try:
        with notices.collect(privately=True):
            inner = {**options, "out": folder / name, "overwrite": True}
            outcome = demo.run_demo(folder / INPUTS / name, **inner)
    except MissingExtraError as error:
        notices.warn(f"The {name} demo was left out. {error}")
        return None
    for warning in outcome.warnings:
        if "pip install" in warning:
            notices.warn(f"{name}: {warning}")
    return outcome
