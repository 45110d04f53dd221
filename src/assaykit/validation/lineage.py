"""What the steps that made a feature table knew about its labels."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import InputError, listing
from assaykit.io import columns
from assaykit.io.layout import name_key
from assaykit.io.provenance import Record, history, read_provenance
from assaykit.notices import warn
from assaykit.validation.metrics import score

# Association of a covariate with the label, from 0 to 1.
SAME_AS_LABEL = 0.9
TIED_TO_LABEL = 0.5
MAX_NUMBERED_LEVELS = 10
_GIVEN = "labels given"
_WHY = (
    "That writes each sample's label into its values, so even pure noise would score well. "
    "Correct again without it, or use `assaykit expression run`, which corrects within folds."
)


def refuse_leaked_labels(
    record: Record | None, sheet: pd.DataFrame, label: str, *, source: str
) -> None:
    """Stop if any step in the features' history was given the label, under whatever name."""
    for step in history(record):
        parameters = step.get("parameters", {})
        given = [("the covariate", name) for name in parameters.get("covariates") or ()]
        given += [("--within", parameters["within"])] if parameters.get("within") else []
        for role, name in given:
            made = f"{source} comes from `{step['command']}` with {role} {name!r}"
            if name_key(name) == name_key(label):
                raise InputError(f"{made}, which is the label. {_WHY}")
            column = columns.optional_column(sheet, name)
            if column is None:
                raise InputError(
                    f"{made}, which could be the label under another name. Add that column to "
                    f"{columns.source_of(sheet)}, so that the two can be compared."
                )
            strength = association(sheet, column, columns.labels(sheet, label))
            if strength >= SAME_AS_LABEL:
                raise InputError(
                    f"{made}, which gives away the label (association {strength:.2f} of 1). {_WHY}"
                )
            if strength >= TIED_TO_LABEL:
                warn(
                    f"{made}, which is tied to the label (association {strength:.2f} of 1) and is "
                    f"now part of the values. Compare with it alone: --baseline {column!r}."
                )


def refuse_leaked_anndata(data: Any, labels: pd.Series, *, source: str) -> None:
    """The same check for an AnnData, with its rows in the order of ``labels``."""
    if hasattr(data, "uns") and (record := read_provenance(data)):
        sheet = data.obs.assign(**{_GIVEN: labels.to_numpy()})
        sheet.attrs = {"source": "its obs"}
        refuse_leaked_labels(record, sheet, _GIVEN, source=source)


def is_measurement(sheet: pd.DataFrame, column: str) -> bool:
    """Whether a column holds a quantity, as opposed to categories that may be numbered."""
    return columns.is_numeric(sheet, column) and sheet[column].nunique() > MAX_NUMBERED_LEVELS


def association(sheet: pd.DataFrame, column: str, labels: np.ndarray) -> float:
    """How well a column tells some class from the rest, from 0 to 1.

    For categories it is the first canonical correlation, which is Cramér's V with two classes and
    reaches 1 when any levels mark any classes. For a quantity it is the largest |2 AUC − 1|.
    """
    if is_measurement(sheet, column):
        values = pd.Series(columns.numbers(sheet, column, allow_missing=True))
        ranks = values.rank(pct=True).fillna(0.5).to_numpy()
        areas = [score(labels == name, ranks, metrics="auc")["auc"] for name in pd.unique(labels)]
        return float(np.abs(2 * np.array(areas) - 1).max())
    counts = pd.crosstab(columns.labels(sheet, column, allow_missing=True), labels).to_numpy()
    rows, classes = counts.sum(axis=1, keepdims=True), counts.sum(axis=0)
    residuals = (counts - rows * classes / len(labels)) / np.sqrt(rows * classes)
    return float(np.linalg.norm(residuals, 2))


def earlier_steps(record: Record | None, *, source: str) -> str:
    """A caution about what was done to all rows before they were split."""
    steps = list(dict.fromkeys(step["command"] for step in history(record)))[::-1]
    if not steps:
        return (
            f"{source} carries no record of how it was made. If its features were selected, "
            "corrected or embedded using the labels, the scores are too high."
        )
    return (
        f"{source} was made by earlier steps ({listing(steps)}) that saw all rows, the held-out "
        "ones too, but did not fit to the labels. That is allowed; samples processed later, on "
        "their own, may score somewhat lower."
    )
