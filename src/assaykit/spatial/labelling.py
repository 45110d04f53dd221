"""Each sample's label, patient and batch, from a sample sheet or from the cell table itself."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, UsageError, listing
from assaykit.io import columns
from assaykit.io.sheets import match_samples, read_sheet
from assaykit.spatial.cell_tables import BLANKS, Finder, batch_columns, group_columns, usual_columns
from assaykit.spatial.cohort import Plan, make_plan
from assaykit.spatial.options import Options

NO_GROUPS = "none"
MAX_CLASSES = 50


@dataclass(frozen=True)
class Labelling:
    """The labelled samples' ``labels``, ``groups`` and ``batches``, each named after its column."""

    labels: pd.Series
    groups: pd.Series | None
    batches: pd.Series | None


def labelled_plan(
    cells: Any,
    options: Options,
    *,
    samples: Any,
    label: str | None,
    group_by: str | None,
    fitted: bool,
    batch: str | None = NO_GROUPS,
    scheduler: Any,
) -> tuple[Plan, Labelling | None]:
    """Read a cohort and its labels. Columns that the sheet lacks are sought beside the cells."""
    if label is None and (samples is not None or group_by is not None):
        raise UsageError("Name the column to compare samples by, with --label.")
    named = [name for name in (label, group_by, batch) if name not in (None, NO_GROUPS)]
    sheet = None if samples is None else read_sheet(samples, expect=named)
    if sheet is not None and label is not None:
        columns.find_column(sheet, label)
    keep = [name for name in named if sheet is None or not columns.optional_column(sheet, name)]
    plan = make_plan(
        cells,
        options,
        keep=keep,
        keep_usual=usual_columns(groups=bool(label) and group_by is None, batch=batch is None),
        ignore=[samples],
        fitted=fitted,
        scheduler=scheduler,
    )
    if label is None:
        return plan, None
    tables = [plan.survey.facts.fillna("")]
    tables[0].attrs["source"] = "The cell table"
    if sheet is not None:
        tables.insert(0, match_samples(sheet, plan.samples))
    labels = _labels(tables, label)
    return plan, Labelling(
        labels, groups_of(labels, tables, group_by), batches_of(labels, tables, batch)
    )


def _column(tables: list[pd.DataFrame], *names: str) -> pd.Series | None:
    for table in tables:
        if found := columns.optional_column(table, *names):
            values = columns.labels(table, found, allow_missing=True)
            return pd.Series(values, table.index, name=found).rename_axis("sample")
    return None


def _labels(tables: list[pd.DataFrame], label: str) -> pd.Series:
    labels = _column(tables, label)
    assert labels is not None
    known = ~labels.isin(BLANKS)
    notices.dropped(
        f"samples without {label!r}", int((~known).sum()), listing(labels.index[~known])
    )
    labels = labels[known]
    if not 2 <= labels.nunique() <= min(MAX_CLASSES, max(len(labels) - 1, 2)):
        raise InputError(
            f"The label {label!r} has {labels.nunique():,} values ({listing(labels.unique())}) in "
            f"{len(labels):,} samples. Name a column with 2 to {MAX_CLASSES} classes."
        )
    return labels


def groups_of(
    labels: pd.Series, tables: list[pd.DataFrame], group_by: str | None
) -> pd.Series | None:
    """The labelled samples' groups, from the named or a usual column; None if no two share one."""
    remedy = f"--group-by {NO_GROUPS} if all samples are independent"
    groups = _filled(labels, tables, group_by, find=group_columns, remedy=remedy)
    return groups if groups is not None and groups.duplicated().any() else None


def batches_of(
    labels: pd.Series, tables: list[pd.DataFrame], batch: str | None
) -> pd.Series | None:
    """Likewise their batches."""
    return _filled(labels, tables, batch, find=batch_columns, remedy=f"--batch {NO_GROUPS}")


def _filled(
    labels: pd.Series, tables: list[pd.DataFrame], given: str | None, *, find: Finder, remedy: str
) -> pd.Series | None:
    usual = [name for table in tables for name in find(table) if name != labels.name]
    values = _column(tables, *(() if given == NO_GROUPS else [given] if given else usual))
    if values is None:
        return None
    values = values[labels.index]
    if (blank := values.isin(BLANKS)).any():
        raise InputError(
            f"The samples {listing(values.index[blank])} have no {values.name!r}. Fill it in, or "
            f"pass {remedy}."
        )
    return values
