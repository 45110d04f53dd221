"""Read any table as text, and write result tables that spreadsheets cannot mistake for formulas."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np
import pandas as pd
import polars as pl

from assaykit import notices
from assaykit.errors import InputError
from assaykit.io.columns import MISSING
from assaykit.io.files import PathLike, atomic, suffix
from assaykit.io.grid import FORMULA_START, PARQUET_SUFFIXES, ROW, Grid, clean_text
from assaykit.io.layout import NUMBER, Row

BLOCK_ROWS = 200_000
TOTAL_ROW = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_UNIT = re.compile(r"-?|\(\D{1,20}\)|\[\D{1,20}\]")


def read_table(
    path: PathLike,
    *,
    expect: Collection[str] = (),
    header: bool = True,
    keep: Callable[[str], bool] | None = None,
) -> pd.DataFrame:
    """Read CSV, TSV, any other delimited text (gzipped or not), a spreadsheet or Parquet.

    Parameters
    ----------
    expect
        Names that the header may hold; they help to find it under title rows.
    header
        False for a list without one; columns are then ``column_1``, ``column_2``, ...
    keep
        Given a column's name, says whether to read it.

    Returns
    -------
    Every cell as trimmed text, with "" for blanks, so ``NA`` and ``007`` survive; only Parquet's
    float columns stay numbers. The index is the row's number in the file and ``attrs["source"]``
    the file's name, for messages. Repeated names get ``.1``, ``.2``. Convert columns with
    :mod:`assaykit.io.columns`.
    """
    blocks = list(iter_table(path, expect=expect, header=header, keep=keep))
    return pd.concat(blocks) if len(blocks) > 1 else blocks[0]


def iter_table(
    path: PathLike,
    *,
    expect: Collection[str] = (),
    header: bool = True,
    keep: Callable[[str], bool] | None = None,
) -> Iterator[pd.DataFrame]:
    """Like :func:`read_table`, a block of rows at a time."""
    grid = Grid(path, expect, header)
    names = distinct_names(grid.names)
    wanted = {
        str(at): name
        for at, name in enumerate(names)
        if (keep is None or keep(name)) and not (header and _is_padding(grid, at))
    }
    for block in _data_blocks(grid, header):
        cells = pl.DataFrame(
            {
                name: block[at] if block[at].dtype.is_float() else clean_text(block[at])
                for at, name in wanted.items()
            }
        )
        index = pd.Index(block[ROW].to_numpy().astype("int64"))
        table = cells.to_pandas().set_axis(index) if wanted else pd.DataFrame(index=index)
        table.attrs.update(source=str(path), separator=grid.separator)
        yield table


def _starts_with_units(rows: list[Row]) -> bool:
    """Whether the first row has only bracketed units, dashes, and words above numbers."""

    def is_unit(at: int, cell: str) -> bool:
        if _UNIT.fullmatch(cell):
            return True
        if len(rows[0]) == 1 or re.match(r"\W*\d", cell) or cell.lower() in MISSING:
            return False
        below = [row[at] for row in rows[1:] if at < len(row) and row[at].lower() not in MISSING]
        return bool(below) and all(map(NUMBER.fullmatch, below))

    return len(rows) > 1 and all(is_unit(at, cell) for at, cell in enumerate(rows[0]))


def _data_blocks(grid: Grid, header: bool) -> Iterator[pl.DataFrame]:
    """Blocks without blank rows, a first row of units, or a last row of totals."""
    if header and _starts_with_units(grid.first_rows):
        notices.dropped("rows of units", len(grid.take_rows(1)), f"the first row of {grid.path}")
    held, rows = None, 0
    for part in (part for whole in grid.blocks() for part in whole.iter_slices(BLOCK_ROWS)):
        if (block := without_blank_rows(part)).height:
            if held is not None:
                yield held
            held, rows = block, rows + block.height
    if held is None:
        raise InputError(f"{grid.path} has a header but no rows of data.")
    row, first, *others = ("" if cell is None else str(cell).strip() for cell in held.row(-1))
    if rows > 2 and TOTAL_ROW.fullmatch(first) and not re.search(r"[^\W\de]", "".join(others)):
        notices.dropped("rows of totals", 1, f"{grid.path}, row {row}")
        held = held.head(-1)
    if held.height:
        yield held


def distinct_names(names: list[str]) -> list[str]:
    """Name blank columns by position, and number repeats."""
    seen: Counter[str] = Counter()
    distinct = []
    for position, name in enumerate(names, 1):
        stem = name = name or f"column_{position}"
        while seen[name]:
            name = f"{stem}.{seen[stem]}"
            seen[stem] += 1
        seen[name] += 1
        distinct.append(name)
    return distinct


def _is_padding(grid: Grid, at: int) -> bool:
    return not grid.names[at] and not any(row[at] for row in grid.first_rows if at < len(row))


def without_blank_rows(block: pl.DataFrame) -> pl.DataFrame:
    """Drop rows in which every cell is blank."""

    def blank(name: str) -> pl.Expr:
        is_text = block.schema[name] == pl.String
        return (
            pl.col(name).fill_null("").str.strip_chars() == ""
            if is_text
            else pl.col(name).is_null()
        )

    # Testing the first column alone spares wide tables a pass over all the others.
    if not block.select(blank("0").any()).item():
        return block
    return block.filter(~pl.all_horizontal(blank(name) for name in block.columns[1:]))


def as_spreadsheet_text(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return cells.cast(pl.String).str.replace(rf"^(\s*{FORMULA_START})", "'$1")


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write TSV, CSV or Parquet, by the extension. A named index becomes the first column."""
    write_frame(*_as_frame(table), path)


def write_table_blocks(tables: Iterable[pd.DataFrame], path: PathLike) -> None:
    """Like :func:`write_table` for text, holding one block of rows at a time."""
    _write_text(map(_as_frame, tables), path, None)


def _as_frame(table: pd.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    if any(name is not None for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    columns = []
    for at, (_, column) in enumerate(table.items()):
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
            columns.append(pl.Series(str(at), column.to_numpy(), nan_to_null=True))
        else:
            is_number = pd.api.types.is_numeric_dtype(column.infer_objects())
            typed = column.infer_objects() if is_number else column.astype("string")
            columns.append(pl.Series(pl.from_pandas(typed)).alias(str(at)))
    return pl.DataFrame(columns), [str(name) for name in table.columns]


def write_frame(
    frame: pl.DataFrame, names: list[str], path: PathLike, separator: str | None = None
) -> None:
    """Write a polars frame under the given column names, atomically."""
    if suffix(path) not in (*PARQUET_SUFFIXES, ".xlsx"):
        _write_text([(frame, names)], path, separator)
        return
    frame = frame.rename(dict(zip(frame.columns, distinct_names(names), strict=True)))
    with atomic(path) as draft:
        if suffix(path) == ".xlsx":
            frame.write_excel(draft, dtype_formats={pl.Float32: "General", pl.Float64: "General"})
        else:
            frame.write_parquet(draft)


def _write_text(
    blocks: Iterable[tuple[pl.DataFrame, list[str]]], path: PathLike, separator: str | None
) -> None:
    separator = separator or ("," if suffix(path) == ".csv" else "\t")
    is_zipped = str(path).lower().endswith(".gz")
    with atomic(path) as draft, draft.open("wb") as file:

        def append(frame: pl.DataFrame) -> None:
            text = [column for column in frame.get_columns() if column.dtype == pl.String]
            frame = frame.with_columns(as_spreadsheet_text(c).replace("", None) for c in text)
            for part in frame.iter_slices(max(2**23 // max(frame.width, 1), 1)):
                buffer = io.BytesIO()
                file.flush()
                part.write_csv(
                    buffer if is_zipped else file, separator=separator, include_header=False
                )
                if is_zipped:
                    file.write(gzip.compress(buffer.getbuffer(), 1, mtime=0))

        for number, (frame, names) in enumerate(blocks):
            if number == 0:
                header = io.StringIO()
                cells = as_spreadsheet_text(pl.Series(names, dtype=pl.String))
                csv.writer(header, delimiter=separator, lineterminator="\n").writerow(cells)
                line = header.getvalue().encode()
                file.write(gzip.compress(line, 1, mtime=0) if is_zipped else line)
            append(frame)
