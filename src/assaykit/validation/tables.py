"""Feature tables and their sample sheet, read and joined for ``evaluate``."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing, suggestion
from assaykit.io import columns
from assaykit.io.layout import name_key
from assaykit.io.matrix import Matrix, as_matrix
from assaykit.io.reading import read_matrix
from assaykit.validation.labels import row_positions
from assaykit.validation.lineage import batch_columns, corrected_for, is_measurement

MAX_VALUES = 500_000_000
MAX_CLASSES = 100
UNGROUPED = "none"
# A sheet's usual name for the batch, and the site in a TCGA barcode.
BATCH_COLUMNS = ("batch", "tss")
NO_VALUE = set(columns.MISSING) - {"none"}


def set_names(sources: Sequence[Any]) -> list[str]:
    """Name each feature set by its file, with its folder or number where that is not enough."""
    paths = [Path(each if isinstance(each, str | os.PathLike) else "features") for each in sources]
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    for names in (
        stems,
        [f"{path.parent.name}/{stem}" for path, stem in zip(paths, stems, strict=True)],
    ):
        if len(set(names)) == len(names) and "combined" not in names:
            return names
    return [f"{stem} {number}" for number, stem in enumerate(stems, 1)]


def read_features(
    source: Any,
    sheet: pd.DataFrame | None,
    *,
    roles: Sequence[str],
    layer: str | None,
    obsm: str | None,
) -> Matrix:
    """Samples × features in memory. Columns named in ``roles`` move from the values to ``obs``."""
    matrix = read_matrix(
        source, layer=layer, sheet=sheet, features_in_rows=sheet is not None, holds_genes=False
    )
    if obsm is not None:
        if obsm not in matrix.obsm:
            raise InputError(
                f"{matrix.source} has no obsm {obsm!r}; {suggestion(obsm, matrix.obsm)}"
            )
        stored = as_matrix(matrix.obsm[obsm])
        matrix = replace(matrix, values=stored.values, var=stored.var)
    if matrix.obs.index.has_duplicates:
        repeated = matrix.obs.index[matrix.obs.index.duplicated()].unique()
        raise InputError(
            f"{matrix.source} names {listing(repeated)} twice. Give each sample its own name."
        )
    first = matrix.rows(slice(0, 100))
    if first.size / max(first.shape[0], 1) * matrix.shape[0] > MAX_VALUES:
        raise InputError(
            f"{matrix.source} has {matrix.shape[0]:,} × {matrix.shape[1]:,} values; the limit is "
            f"{MAX_VALUES:,}. Evaluate an embedding (--obsm), activity scores or fewer samples."
        )
    matrix = replace(matrix, values=matrix.rows())

    def column(position: int) -> np.ndarray:
        return replace(matrix, values=matrix.values[:, [position]]).dense()[:, 0]

    def annotates(position: int, name: str) -> bool:
        if name_key(name) not in keys and not columns.names_individuals(name):
            return False
        # A label such as TP53 may share its name with a gene, whose values are not a few codes.
        if sheet is None or (listed := columns.optional_column(sheet, name)) is None:
            return True
        return len(np.unique(column(position))) <= sheet[listed].nunique() + 1

    keys = {name_key(role) for role in roles}
    moved = np.array([annotates(*each) for each in enumerate(matrix.var.index)], bool)
    if not moved.any():
        return matrix
    names = matrix.var.index[moved]
    notices.dropped("features that are the label, group or a baseline", len(names), listing(names))
    cells = np.column_stack([column(position) for position in np.flatnonzero(moved).tolist()])
    obs = matrix.obs.copy()
    obs[list(names)] = pd.DataFrame(cells, obs.index).convert_dtypes()
    return replace(matrix, values=matrix.values[:, ~moved], obs=obs, var=matrix.var[~moved])


def labelled_rows(table: pd.DataFrame, label: str) -> pd.DataFrame:
    """The rows that have a label, with one spelling of each class."""
    if table.columns.empty:
        raise InputError(f"There is no sample sheet to hold {label!r}. Pass one with --samples.")
    column = columns.find_column(table, label)
    table = table.assign(**{column: columns.labels(table, column, allow_missing=True)})
    blank = table[column].str.casefold().isin(NO_VALUE)
    if blank.all():
        raise InputError(
            f"{columns.source_of(table)} has no values in the column {column!r}. Fill it in."
        )
    notices.dropped("samples without a label", int(blank.sum()), listing(table.index[blank], 3))
    n_classes = table[column][~blank].nunique()
    if n_classes > min(MAX_CLASSES, max((~blank).sum() / 2, 2)):
        raise InputError(
            f"The label {column!r} has {n_classes:,} different values in {(~blank).sum():,} "
            f"samples ({listing(table[column].unique(), 3)}). Choose a column of at most "
            f"{MAX_CLASSES} classes, each with several samples, or cut this one into classes."
        )
    return table[~blank]


def in_order(matrix: Matrix, table: pd.DataFrame, everyone: pd.DataFrame) -> Any:
    """The features of the labelled samples in ``table``, out of ``everyone`` in the first file."""
    rows = row_positions(matrix.obs.index, table.index, f"features in {matrix.source}")
    extra = matrix.obs.index.difference(everyone.index)
    notices.dropped("samples that the first feature table lacks", len(extra), listing(extra, 3))
    values = matrix.values if rows is None else matrix.values[rows]
    dense = isinstance(values, np.ndarray)
    return pd.DataFrame(values, table.index, matrix.var.index, copy=False) if dense else values


def group_column(table: pd.DataFrame, group_by: str | None, label: str | None = None) -> str | None:
    """The column to keep together: the one named, or else one of individuals sampled repeatedly."""
    if group_by is not None:
        return None if group_by.casefold() == UNGROUPED else columns.find_column(table, group_by)
    column = repeated_individuals(table, besides=label)
    if column is not None:
        notices.warn(
            f"Some samples share a value of {column!r}, so folds keep each together. Use "
            f"--group-by to name another column, or {UNGROUPED!r}."
        )
    return column


def repeated_individuals(table: pd.DataFrame, *, besides: str | None = None) -> str | None:
    """The first column of patients, donors or the like in which someone has several samples."""
    for column in filter(columns.names_individuals, table.columns):
        people = columns.labels(table, column, allow_missing=True)
        if column != besides and pd.Index(people[people != ""]).has_duplicates:
            return column
    return None


def group_names(table: pd.DataFrame, column: str, *, chosen_by_user: bool) -> np.ndarray:
    """Each sample's group. In a column that the user did not ask for, a blank stands alone."""
    names = columns.labels(table, column, allow_missing=not chosen_by_user)
    return np.where(names == "", table.index, names)


def batches_of(
    table: pd.DataFrame, batch: str | None, matrices: Iterable[Matrix], *, label: str
) -> list[str]:
    """The columns to score within: the one named, or an earlier correction's, or the usual one."""
    if batch is not None:
        return [] if batch.casefold() == UNGROUPED else [columns.find_column(table, batch)]
    found = [
        column
        for matrix in matrices
        for column in batch_columns(
            corrected_for(matrix.provenance)[0], table, source=matrix.source
        )
    ]
    usual = columns.optional_column(table, *BATCH_COLUMNS)
    return [name for name in dict.fromkeys(found or [usual or ""]) if name and name != label]


def baseline_features(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """A sheet column as features: a quantity as it is, and categories as indicators."""
    column = columns.find_column(table, name)
    indicators = pd.get_dummies(columns.labels(table, column, allow_missing=True), dtype=float)
    if is_measurement(table, column):
        values = pd.DataFrame({column: columns.numbers(table, column, allow_missing=True)})
        # Whole numbers that each recur may be batch numbers, whose order means nothing.
        numbered = (values[column].dropna() % 1 == 0).all() and indicators.shape[1] * 5 <= len(
            table
        )
        indicators = pd.concat([values, indicators], axis=1) if numbered else values
    return indicators.set_axis(table.index)
