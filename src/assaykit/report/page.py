"""The report: one HTML file that works offline and stays under 15 MB."""

import importlib.util
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from assaykit.io.provenance import Record, history
from assaykit.io.runs import Run
from assaykit.report.figure import CONFIG, Figure

REPORT_FILE = "report.html"
FDR_CITATION = (
    "Benjamini and Hochberg (1995). Controlling the false discovery rate. Journal of the Royal "
    "Statistical Society B 57:289."
)
MAX_TABLE_ROWS = 2_000
MAX_CELL_CHARACTERS = 300
MAX_NOTICES = 50
# Plotly's script takes 5 MB of the page's 15.
CONTENT_BYTES = 9_000_000


@dataclass
class Table:
    """A searchable, sortable table. It shows the first 2,000 rows, so sort it first."""

    title: str
    rows: pd.DataFrame
    caption: str = ""
    file: str | None = None
    half_width: bool = False


@dataclass
class Link:
    """A link to another file of ours, by relative path."""

    title: str
    target: str
    caption: str = ""


@dataclass
class Section:
    """A heading over paragraphs (plain text), figures and tables."""

    title: str
    items: Sequence[str | Figure | Table | Link]


@dataclass
class Page:
    """What an analysis says. The run adds its findings before, and its warnings to ``cautions``."""

    title: str
    sections: Sequence[Section]
    methods: str
    cautions: Sequence[str] = ()
    citations: Sequence[str] = field(default_factory=tuple)


def write_report(run: Run, build: Callable[[], Page], name: str = REPORT_FILE) -> None:
    """Build the page and add it to a run's files, unless the run wants no report."""
    if run.wants_report:
        page = build()
        run.write_text(name, render(page, run.outcome.findings, run.notices.warnings, run.record))
        run.outcome.report = run.outcome.folder / name


def render(page: Page, findings: Sequence[str], warnings: Sequence[str], record: Record) -> str:
    """The page as HTML."""
    from jinja2 import Environment, PackageLoader

    drawn = [i for s in page.sections for i in s.items if isinstance(i, Figure | Table)]
    data = _within_budget([_item_json(item) for item in drawn])
    environment = Environment(loader=PackageLoader("assaykit.report"), autoescape=True)
    shown = list(warnings[:MAX_NOTICES])
    if len(warnings) > MAX_NOTICES:
        shown.append(f"There are {len(warnings) - MAX_NOTICES:,} more warnings in run.json.")
    return environment.get_template("page.html").render(
        page=page,
        findings=findings,
        warnings=shown,
        record=record,
        earlier=[step["command"] for step in history(record)][1:],
        data=data,
        kind=lambda item: type(item).__name__,
        config=json.dumps(CONFIG),
        plotly=_plotly_script() if any(isinstance(item, Figure) for item in drawn) else "",
    )


def _plotly_script() -> str:
    # Found without importing plotly, which a command has no other use for.
    package = importlib.util.find_spec("plotly")
    assert package is not None and package.origin is not None
    return (Path(package.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8")


def _item_json(item: Figure | Table) -> str:
    content = item.to_dict() if isinstance(item, Figure) else _table_content(item)
    # With every "<" escaped, no text can close the script element that holds it.
    return json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _table_content(table: Table) -> dict[str, Any]:
    rows = table.rows.head(MAX_TABLE_ROWS)
    if any(name is not None for name in rows.index.names):
        rows = rows.reset_index(allow_duplicates=True)

    def cell(value: Any) -> Any:
        if isinstance(value, float) and abs(value) < float("inf"):
            return value if value.is_integer() else float(f"{value:.4g}")
        if isinstance(value, int) and not isinstance(value, bool):
            return value
        return None if pd.isna(value) is True else str(value)[:MAX_CELL_CHARACTERS]

    return {
        "names": [str(name) for name in rows.columns],
        "columns": [[cell(value) for value in column.tolist()] for _, column in rows.items()],
        "total": len(table.rows),
        "file": table.file,
    }


def _within_budget(data: list[str]) -> list[str]:
    """Give up the largest items until the rest fit."""
    while sum(map(len, data)) > CONTENT_BYTES:
        data[max(range(len(data)), key=lambda at: len(data[at]))] = "null"
    return data
