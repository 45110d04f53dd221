"""What the steps that made a feature table knew about its labels."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io import columns
from assaykit.io.layout import name_key
from assaykit.io.provenance import Record, history, read_provenance
from assaykit.stats.predictability import MAX_NUMBERED_LEVELS, predictability

# Limits on how well columns predict the label, from 0 to 1. A covariate is written into the
# values, whereas cohorts that are corrected apart only keep the differences that they had.
COVARIATE_LIMIT = 0.4
WITHIN_LIMIT = 0.9
# Where a corrected DataFrame, which has no obs, keeps each sample's batch as JSON.
BATCHES_KEY = "assaykit_batches"
_GIVEN = "labels given"
_WITHIN = "--within"
_WHY = (
    "That writes each sample's label into its values, so even pure noise would score well. "
    "Correct again without it, or use `assaykit expression run`, which corrects within folds."
)


def refuse_leaked_labels(
    record: Record | None, sheet: pd.DataFrame, label: str, *, source: str
) -> None:
    """Stop if any step in the features' history was given the label, under whatever name."""
    labels, covariates = pd.Series(columns.labels(sheet, label, allow_missing=True)), []
    labels = labels.mask(labels == "")

    def strength(names: list[str]) -> float:
        table = pd.DataFrame({name: _values(sheet, name) for name in names})
        return predictability(table, labels)

    for step in history(record):
        parameters = step.get("parameters", {})
        given = [("the covariate", name) for name in parameters.get("covariates") or ()]
        given += [(_WITHIN, parameters["within"])] if parameters.get("within") else []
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
            alone = strength([column])
            if alone >= (WITHIN_LIMIT if role == _WITHIN else COVARIATE_LIMIT):
                raise InputError(
                    f"{made}, which gives away the label (predictability {alone:.2f} of 1). {_WHY}"
                )
            covariates += [column] * (role != _WITHIN)
    if len(covariates) > 1 and (together := strength(covariates)) >= COVARIATE_LIMIT:
        raise InputError(
            f"{source} was corrected with the covariates {listing(covariates)}, which together "
            f"give away the label (predictability {together:.2f} of 1). {_WHY}"
        )


def refuse_leaked_set(data: Any, labels: pd.Series, *, source: str) -> None:
    """The same check for a table in memory, with its rows in the order of ``labels``."""
    if hasattr(data, "obs") and (record := read_provenance(data)):
        sheet = data.obs.assign(**{_GIVEN: labels.to_numpy()})
        sheet.attrs = {"source": "its obs"}
        refuse_leaked_labels(record, sheet, _GIVEN, source=source)
    elif isinstance(data, pd.DataFrame):
        # Without obs, the covariates' values are unknown, and only their names can be checked.
        for step in history(read_provenance(data)):
            parameters = step.get("parameters", {})
            names = [*(parameters.get("covariates") or ()), parameters.get("within")]
            if labels.name is not None and name_key(labels.name) in map(
                name_key, filter(None, names)
            ):
                raise InputError(
                    f"{source} was corrected with {labels.name!r}, which is the label. {_WHY}"
                )


def corrected_for(record: Record | None) -> tuple[list[str], list[str]]:
    """The batches and cohorts, and the covariates, that earlier steps were told about."""
    batches = []
    covariates: list[str] = []
    for step in history(record):
        parameters = step.get("parameters", {})
        batches += [step.get("columns", {}).get("batch") or parameters.get("batch")]
        batches += [parameters.get("within")]
        covariates += parameters.get("covariates") or ()
    return [name for name in dict.fromkeys(batches) if isinstance(name, str)], covariates


def batch_columns(names: Iterable[str], sheet: pd.DataFrame, *, source: str) -> list[str]:
    """The sheet's columns for the batches that ``source`` was corrected for."""
    found = {name: columns.optional_column(sheet, name) for name in names}
    if absent := [name for name, column in found.items() if column is None]:
        notices.warn(
            f"{source} was corrected for {listing(absent)}, which {columns.source_of(sheet)} "
            "lacks. Without that column, the scores may owe something to the batches."
        )
    return [column for column in found.values() if column]


def known_batches(data: Any, transformer: Any, name: str) -> list[Any]:
    """The columns of batches that a table in memory was, or is about to be, corrected for."""
    if isinstance(data, pd.DataFrame) and BATCHES_KEY in data.attrs:
        noted = json.loads(data.attrs[BATCHES_KEY])
        if (batches := data.index.astype(str).map(noted.get)).notna().all():
            return [batches]
    sheet = getattr(data, "obs", data if isinstance(data, pd.DataFrame) else None)
    if sheet is None:
        return []
    settings = {} if transformer is None else transformer.get_params()
    names = [
        key for at, key in settings.items() if at.endswith(("batch_key", "within_key")) and key
    ]
    names += corrected_for(read_provenance(data))[0]
    return [sheet[each] for each in batch_columns(names, sheet, source=f"The feature set {name!r}")]


def is_measurement(sheet: pd.DataFrame, column: str) -> bool:
    """Whether a column holds a quantity, as opposed to categories that may be numbered."""
    return columns.is_numeric(sheet, column) and sheet[column].nunique() > MAX_NUMBERED_LEVELS


def _values(sheet: pd.DataFrame, column: str) -> Any:
    read = columns.numbers if is_measurement(sheet, column) else columns.labels
    return read(sheet, column, allow_missing=True)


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
