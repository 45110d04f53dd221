"""Matrices saved as tables: names down the side, names across the top, numbers between."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.columns import parse_numbers
from assaykit.io.files import PathLike, suffix
from assaykit.io.grid import ROW, Grid, clean_text
from assaykit.io.layout import name_key
from assaykit.io.matrix import FileLayout, Matrix, names_frame
from assaykit.io.preambles import gct_counts, take_notes
from assaykit.io.provenance import read_provenance
from assaykit.io.quantifiers import (
    COUNTERS,
    STRANDS,
    one_measure,
    sample_of,
    strand_of,
    with_header,
)
from assaykit.io.roles import ROW_NAMES, column_roles
from assaykit.io.tables import TOTAL_ROW, distinct_names, without_blank_rows, write_frame

_SUMMARIES: dict[str, Any] = {
    **dict.fromkeys(("total", "sum"), np.nansum),
    **dict.fromkeys(("mean", "average", "avg"), np.nanmean),
    **dict.fromkeys(("sd", "std", "stdev"), partial(np.nanstd, ddof=1)),
    "median": np.nanmedian,
}


def read_matrix_table(path: PathLike, *, genes_in_rows: bool = True, dtype: Any = None) -> Matrix:
    """Read a table as it stands: its rows become ``obs``, its columns of numbers ``var``.

    Columns of text go into ``obs``, and so, if ``genes_in_rows``, do gene annotations such as
    featureCounts' ``Length``. What the file says about its columns goes into ``var``.
    """
    grid = with_header(Grid(path)) if genes_in_rows else Grid(path)
    notes = take_notes(grid)
    label, annotations, numeric = column_roles(grid, genes_in_rows, gct_counts(grid)[0])
    samples, holds_counts = {at: grid.names[at] for at in numeric}, False
    if genes_in_rows:
        samples, holds_counts = one_measure(grid, samples)
    numeric = list(samples)
    text, values = _read_cells(grid, [label, *annotations], numeric, dtype)
    if extra := _rows_that_are_no_data(text[str(label)], values, path):
        kept = np.delete(np.arange(len(text)), extra)
        if not len(kept):
            raise InputError(f"{path} has a header but no rows of data.")
        text, values = text[kept], values[kept]
    if extra := _summary_columns([grid.names[at] for at in numeric], values):
        summaries = listing(grid.names[numeric[at]] for at in extra)
        notices.dropped("columns of totals or means", len(extra), f"{summaries} in {path}")
        values, numeric = np.delete(values, extra, axis=1), np.delete(numeric, extra).tolist()
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"{path}, row {text[ROW][int(row)]}, column {grid.names[numeric[column]]!r} is "
            "infinite, as the log of zero is. Replace it with a finite value."
        )
    rows, headers = names_frame(text[str(label)]), distinct_names(grid.names)
    for at in annotations:
        rows[headers[at]] = text[str(at)].to_list()
    kind = ".xlsx" if grid.is_spreadsheet else suffix(path)
    kind = kind if kind in (".csv", ".tsv", ".txt", ".xlsx", ".parquet") else ".tsv"
    zipped = str(path).lower().endswith(".gz") and kind not in (".xlsx", ".parquet")
    layout = FileLayout(kind + ".gz" * zipped, False, grid.separator, grid.names[label])
    columns = names_frame(samples[at] for at in numeric)
    for name, cells in notes.items():
        columns[name] = [cells[at] for at in numeric]
    if list(columns.index) == STRANDS:
        strand = strand_of(values)
        columns = names_frame([sample_of(grid.path.absolute())])
        values, columns["star_column"] = values[:, [strand]], STRANDS[strand]
    return Matrix(values, rows, columns, {}, str(path), read_provenance(path), layout, holds_counts)


def _rows_that_are_no_data(names: pl.Series, values: np.ndarray, path: PathLike) -> list[int]:
    """Aligners' counters, a last row of totals, footnotes, and pandas' row for the index name."""
    counters = names.str.contains(COUNTERS).arg_true().to_list()
    notices.dropped("rows of unassigned reads", len(counters), listing(names[r] for r in counters))
    notes = [0] if name_key(names[0]) in ROW_NAMES and np.isnan(values[0]).all() else []
    last = len(names) - 1
    while last > 1 and " " in names[last] and np.isnan(values[last]).all():
        notes.append(last)
        last -= 1
    notices.dropped("rows of text without values", len(notes), listing(names[r] for r in notes))
    is_total = last > 1 and _is_total(names[last], values[last], values[:last])
    notices.dropped("rows of totals", int(is_total), f"the last row of {path}")
    return counters + notes + [last] * is_total


def _is_total(name: str, row: np.ndarray, above: np.ndarray) -> bool:
    """A sample can be called Total too. A named total may cover rows that were since removed."""
    if name and not TOTAL_ROW.fullmatch(name):
        return False
    is_sum = np.allclose(np.nansum(above, axis=0), row, rtol=1e-3)
    return bool(is_sum or (name and not (row < np.fmax.reduce(above)).any()))


def _summary_columns(names: list[str], values: np.ndarray) -> list[int]:
    """The columns that are, by name and by value, a total, mean or spread of the others."""
    keys = (name.casefold().removeprefix("row").strip(" _.") for name in names)
    named = {at: _SUMMARIES[key] for at, key in enumerate(keys) if key in _SUMMARIES}
    if not named:
        return []
    others = np.delete(values[:1000], list(named), axis=1)
    rows = np.flatnonzero(np.isfinite(others).sum(axis=1) > 1)
    return [
        at
        for at, summary in named.items()
        if len(rows)
        and np.allclose(summary(others[rows], axis=1), values[rows, at], rtol=1e-2, atol=0.01)
    ]


def _read_cells(
    grid: Grid, worded: list[int], numeric: list[int], dtype: Any
) -> tuple[pl.DataFrame, np.ndarray]:
    """The columns of text, and those of numbers in one array, with no value held twice for long."""
    texts = []

    def blocks() -> Iterator[np.ndarray]:
        for block in map(without_blank_rows, grid.blocks(numeric)):
            texts.append(pl.DataFrame([block[ROW], *(clean_text(block[str(at)]) for at in worded)]))
            values = matrix_values(block, numeric, grid)
            yield values.astype(dtype or values.dtype, copy=False)

    parts, room = blocks(), grid.count_lines()
    if room is None:
        waiting = list(parts)[::-1]
        if len(waiting) == 1 and len(waiting[0]):
            return texts[0], waiting[0]
        room, dtype = sum(map(len, waiting)), waiting[0].dtype if waiting else float
        parts = (waiting.pop() for _ in range(len(waiting)))
    whole, end = np.empty((room, len(numeric)), dtype, order="F"), 0
    for part in parts:
        whole[end : (end := end + len(part))] = part
    if not end:
        raise InputError(f"{grid.path} has a header but no rows of data.")
    return pl.concat(texts), np.asfortranarray(whole[:end])


def matrix_values(block: pl.DataFrame, numeric: list[int], grid: Grid) -> np.ndarray:
    """Some columns of one of a grid's blocks as floats, with NaN where missing."""
    columns = block.get_columns()
    cells = [columns[at + 1] for at in numeric]
    if all(column.dtype.is_float() for column in cells):
        return pl.DataFrame(cells).to_numpy(writable=True)
    if all(column.dtype.is_numeric() for column in cells):
        values = np.empty((block.height, len(cells)), order="F")
        for at, column in enumerate(cells):
            values[:, at] = column.to_numpy()
        return values

    def name_cell(position: int) -> str:
        column, row = divmod(position, block.height)
        return f"{grid.path}, row {block[ROW][row]}, column {grid.names[numeric[column]]!r}"

    text = pl.concat([column.cast(pl.String).alias("") for column in cells], rechunk=True)
    return parse_numbers(text, name_cell, grid.separator).reshape(len(cells), -1).T


def write_matrix_table(matrix: Matrix, path: Path) -> None:
    """Write a matrix as a table, with the orientation and separator of its ``layout``."""
    layout = matrix.layout
    if layout.features_in_rows:
        rows, columns, values = matrix.var, matrix.obs, matrix.dense().T
    else:
        rows, columns, values = matrix.obs, matrix.var, matrix.dense()
    annotations = rows if layout.features_in_rows else pd.DataFrame(index=rows.index)
    text = [rows.index, *(annotations[name] for name in annotations)]
    frame = pl.DataFrame(
        [pl.Series(f"text{at}", list(map(str, cells))) for at, cells in enumerate(text)]
        + [
            pl.Series(str(at), column, nan_to_null=True)
            for at, column in enumerate(np.ascontiguousarray(values.T))
        ]
    )
    names = [layout.corner, *map(str, annotations.columns), *map(str, columns.index)]
    write_frame(frame, names, path, layout.separator)
