"""Matrices saved as tables: names down the side, names across the top, numbers between."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.columns import MISSING, parse_numbers
from assaykit.io.files import PathLike, suffix
from assaykit.io.grid import ROW, SPREADSHEET_SUFFIXES, Grid, clean_text
from assaykit.io.layout import NUMBER, name_key
from assaykit.io.matrix import FileLayout, Matrix, names_frame
from assaykit.io.provenance import read_provenance
from assaykit.io.tables import TOTAL_ROW, distinct_names, without_blank_rows, write_frame

# Columns that describe a gene in numbers, and so would pass for samples.
_NUMERIC_ANNOTATION = re.compile(
    r"(entrez|ncbi|hgnc)(gene)?(id)?|geneid|chr(om(osome)?)?|start|end|stop|strand|width|gweight"
    r"|(gene|effective|transcript|exon)?length|gc(content)?|description"
)
_ROW_NAMES = ("geneid", "gene", "genes", "hugosymbol", "symbol", "genesymbol", "genename", "name")
_ROW_NAMES += ("idref", "probe", "probeid", "feature", "signature", "sample", "sampleid", "id")


def read_matrix_table(path: PathLike) -> Matrix:
    """Read a table as it stands: its rows become ``obs``, its columns of numbers ``var``.

    Columns of text, and gene annotations such as featureCounts' ``Length``, go into ``obs``.
    """
    grid = Grid(path)
    label, annotations, numeric = _column_roles(grid)
    texts, numbers = [], []
    for block in grid.blocks(numeric):
        block = without_blank_rows(block)
        texts.append(
            block.select(ROW, *(clean_text(pl.col(str(at))) for at in (label, *annotations)))
        )
        numbers.append(_numbers(block, numeric, grid))
    if not sum(map(len, numbers)):
        raise InputError(f"{path} has a header but no rows of data.")
    text, values = pl.concat(texts), np.concatenate(numbers) if len(numbers) > 1 else numbers[0]
    names = text[str(label)].to_list()
    if len(names) > 2 and TOTAL_ROW.fullmatch(names[-1]):
        notices.dropped("rows of totals", 1, f"{path}, row {text[ROW][-1]}")
        text, values, names = text[:-1], values[:-1], names[:-1]
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"{path}, row {text[ROW][int(row)]}, column {grid.names[numeric[column]]!r} is "
            "infinite, as the log of zero is. Replace it with a finite value."
        )
    rows, headers = names_frame(names), distinct_names(grid.names)
    for at in annotations:
        rows[headers[at]] = text[str(at)].to_list()
    kind = ".xlsx" if suffix(path) in SPREADSHEET_SUFFIXES else suffix(path)
    kind = kind if kind in (".csv", ".tsv", ".txt", ".xlsx", ".parquet") else ".tsv"
    zipped = str(path).lower().endswith(".gz") and kind not in (".xlsx", ".parquet")
    layout = FileLayout(kind + ".gz" * zipped, False, grid.separator, grid.names[label])
    columns = names_frame(grid.names[at] for at in numeric)
    return Matrix(values, rows, columns, {}, str(path), read_provenance(path), layout)


def _column_roles(grid: Grid) -> tuple[int, list[int], list[int]]:
    """Which column names the rows, which annotate them, and which hold the values."""
    if not grid.first_rows:
        raise InputError(f"{grid.path} has a header but no rows of data.")
    keys = [name_key(name) for name in grid.names]
    sample = grid.first_rows[: max(10, 20_000 // len(keys))]
    words, described, numeric = [], [], []
    for at, key in enumerate(keys):
        cells = [row[at] for row in sample if at < len(row) and row[at].casefold() not in MISSING]
        if 2 * sum(bool(re.search(r"^[-+−(]?[\d.,\s]+([eE].*)?[-)]?$", c)) for c in cells) < len(
            cells
        ):
            words.append(at)
        elif _NUMERIC_ANNOTATION.fullmatch(key) and not numeric:
            described.append(at)
        elif key or cells:
            numeric.append(at)
    named = [at for at in words if keys[at] in _ROW_NAMES or not keys[at]]
    if 0 in words or not words or (not named and keys[0] in ("", *_ROW_NAMES)):
        label = 0
    else:
        label = (named or words)[0]
    if label in numeric and keys[label] not in ("", *_ROW_NAMES):
        if not all(row[label].isdigit() for row in sample):
            raise InputError(f"{grid.path} has no column of names. Put them in the first column.")
    # A first column of row numbers, before the names, is not a sample.
    numeric = [at for at in numeric if at != label and (at > 0 or keys[0] not in ("", *_ROW_NAMES))]
    if not numeric:
        raise InputError(
            f"{grid.path} has no columns of numbers; its header reads {listing(grid.names)}."
        )
    headers = [grid.names[at] for at in numeric]
    if "" in headers:
        raise InputError(
            f"{grid.path} has no name for column {numeric[headers.index('')] + 1}. Name every "
            "column in one header row."
        )
    if all(map(NUMBER.fullmatch, headers)) and keys[label] not in ("", *_ROW_NAMES):
        if len(set(headers)) < len(headers) or not all(name.isdigit() for name in headers):
            raise InputError(
                f"{grid.path} seems to have no header: its first row reads {listing(grid.names)}. "
                "Add a row of names."
            )
    return label, [at for at in sorted(words + described) if at != label], numeric


def _numbers(block: pl.DataFrame, numeric: list[int], grid: Grid) -> np.ndarray:
    columns = block.get_columns()
    cells = [columns[at + 1] for at in numeric]
    if all(column.dtype.is_numeric() for column in cells):
        values = pl.DataFrame(cells).to_numpy(writable=True)
        return values if values.dtype.kind == "f" else values.astype(float)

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
