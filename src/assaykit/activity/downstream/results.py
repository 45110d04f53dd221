"""What every downstream result has."""

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import pandas as pd

from assaykit.report.figure import Figure
from assaykit.report.page import Page


@dataclass(frozen=True, repr=False)
class Result:
    """A main ``table``, with the findings and figures of its report."""

    table: pd.DataFrame
    # The file that a command writes each table to.
    files: ClassVar[dict[str, str]]

    @property
    def _report(self) -> ModuleType:
        """Each analysis has a module of its own name in ``reports``."""
        package, _, name = type(self).__module__.rpartition(".")
        return importlib.import_module(f"{package}.reports.{name}")

    def findings(self) -> list[str]:
        """The result in a few sentences."""
        return self._report.findings(self)

    def page(self) -> Page:
        """The contents of the report."""
        return self._report.page(self)

    def figures(self) -> dict[str, Figure]:
        """The report's figures, by title."""
        items = [item for section in self.page().sections for item in section.items]
        return {item.title: item for item in items if isinstance(item, Figure)}

    def __repr__(self) -> str:
        return "\n".join([f"{type(self).__name__}:", *self.findings()])
