"""A table file as column names and blocks of cells: the one place that parses delimited text."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from assaykit.errors import InputError
from assaykit.io.files import (
    MAX_LINE_BYTES,
    PathLike,
    is_large_and_plain,
    seekable,
    suffix,
    text_chunks,
)
from assaykit.io.layout import HEAD_ROWS, Row, find_header
from assaykit.io.separators import SEPARATORS, find_gap, find_separator, with_tabs
from assaykit.io.workbooks import is_workbook, sheet_as_text

ROW = "row"
MAX_COLUMNS = 500_000
PARQUET_BLOCK_ROWS = 2**18
PARQUET_SUFFIXES = (".parquet", ".pq")
FORMULA_START = r"[=+\-@]"
_FENCE = re.compile(rb"^```\w*$", re.MULTILINE)
_GEO_BEGIN, _GEO_END = b"!series_matrix_table_begin\n", b"!series_matrix_table_end\n"
_UNREADABLE = dict.fromkeys(
    (".rds", ".rdata", ".rda", ".robj", ".qs", ".h5seurat"),
    "In R, save a table with write.csv, or single cells with DropletUtils::write10xCounts.",
) | {
    ".loom": "Convert it to .h5ad with anndata.",
    ".gctx": "Convert it to .gct with cmapPy.",
    ".feather": "Save it as Parquet.",
    ".tar": "Unpack it, and give the folder.",
}

csv.field_size_limit(MAX_LINE_BYTES)


def clean_text(cells: pl.Series) -> pl.Series:
    """Trim cells, compose accents, and undo the apostrophe that keeps text from being a formula."""
    text = cells.cast(pl.String).fill_null("")
    rows = text.str.contains(r"^[' ]| $|[^ -~]").arg_true()
    if not len(rows):
        return text
    odd = text.gather(rows).str.replace_all("\u00a0", " ", literal=True)
    odd = odd.str.strip_chars(" \t\n\0\ufeff").str.normalize("NFC")
    return text.clone().scatter(rows, odd.str.replace(f"^'({FORMULA_START})", "$1"))


def _clean_row(row: Row) -> Row:
    return list(map(_clean_name, row)) if re.search(r"[^!-&(-~]", "".join(row)) else row


def _clean_name(cell: str) -> str:
    name = unicodedata.normalize("NFC", cell.replace("\u00a0", " ").replace("\0", "").strip())
    return name[1:] if name[:1] == "'" and re.match(FORMULA_START, name[1:]) else name


class Grid:
    """An open table: ``names``, a few ``first_rows``, and one pass over its :meth:`blocks`.

    Blocks name their columns by position ("0", "1", ...), as headers may repeat or be blank, and
    hold in ``ROW`` the row number that a spreadsheet would show. ``titles`` are the rows above the
    header, and ``geo_lines`` those that describe the samples of a GEO series matrix.
    """

    def __init__(self, path: PathLike, expect: Collection[str] = (), header: bool = True) -> None:
        self.path = Path(path)
        self.separator = "\t"
        self.titles: list[Row] = []
        self.geo_lines: list[str] = []
        self.is_spreadsheet = False
        self._gap: str | None = None
        self._typed: pl.LazyFrame | None = None
        if remedy := _UNREADABLE.get(suffix(path)):
            raise InputError(f"{path} is in a format that assaykit does not read. {remedy}")
        if suffix(path) in PARQUET_SUFFIXES:
            with _damage_named(path):
                self._open_parquet()
        else:
            self._open_text(expect, header)

    def _open_parquet(self) -> None:
        typed = pl.scan_parquet(seekable(self.path), glob=False)
        schema = typed.collect_schema()
        # pandas stores its index last.
        flat = [name for name, kind in schema.items() if not kind.is_nested()]
        index = [name for name in flat if name.startswith("__index_level_")]
        order = index + [name for name in flat if name not in index]
        self.names = ["" if name in index else name for name in order]
        position = {name: at for at, name in enumerate(schema)}
        self._typed = typed.select(
            pl.nth(position[name]).alias(str(at)) for at, name in enumerate(order)
        )
        self.first_rows = [
            ["" if cell is None else str(cell) for cell in row]
            for row in self._typed.head(20).collect().rows()
        ]

    def _open_text(self, expect: Collection[str], has_header: bool) -> None:
        is_spreadsheet = self.is_spreadsheet = is_workbook(self.path)
        chunks = iter([sheet_as_text(self.path)]) if is_spreadsheet else text_chunks(self.path)
        first = next(chunks, b"")
        # A last line without its line end comes as a chunk of its own.
        first += (
            next(chunks, b"") if len(first) < 2**20 or first.count(b"\n", 0, 2**24) < 16 else b""
        )
        self._rows_above = 0
        if first.startswith(b"!Series_") and _GEO_BEGIN in first:
            preamble, _, first = first.partition(_GEO_BEGIN)
            described = preamble.decode().split("\n")
            self.geo_lines = [line for line in described if line.startswith("!Sample_")]
            self._rows_above = len(described)
            first = first.replace(_GEO_END, b"")
            chunks = (chunk.replace(_GEO_END, b"") for chunk in chunks)
        if first.startswith(b"```"):
            first = _FENCE.sub(b"", first)
        head = _head(first)
        if sum(line.count("\0") for line in head[:3]) > 3:
            raise InputError(f"{self.path} is not a text table. Save it as CSV or TSV in UTF-8.")
        if any(line.count(mark) >= MAX_COLUMNS for line in head for mark in SEPARATORS + " "):
            raise InputError(
                f"{self.path} has more columns than the limit of {MAX_COLUMNS:,}. Save a matrix "
                "this wide as h5ad or Matrix Market."
            )
        if not is_spreadsheet:
            self.separator = find_separator("".join(head), expect)
        if self.separator == " " and (gap := find_gap("".join(head))):
            self.separator, self._gap, first = "\t", gap, with_tabs(first, gap)
            chunks = (with_tabs(chunk, gap) for chunk in chunks)
            head = _head(first)
        rows = self._cleaned(head)
        found = find_header(rows, expect)
        if found is None:
            raise InputError(f"{self.path} is empty.")
        above = found.rows_above_data if has_header else 0
        self.names = found.names if has_header else [""] * max(map(len, rows))
        self.titles = [row for row in rows[: max(above - 1, 0)] if any(row)]
        self.first_rows = [row for row in rows[above:] if any(row)]
        self._first, self._start, self._later = first, 0, chunks
        for _ in itertools.islice(self._passed_rows(), above):
            pass

    def _cleaned(self, lines: list[str]) -> list[Row]:
        return list(map(_clean_row, self._reader(lines)))

    def _passed_rows(self) -> Iterator[Row]:
        """Rows from the top, each of which is no longer data once it has been yielded."""
        stream = io.BytesIO(self._first)
        stream.seek(self._start)
        for row in self._reader(map(bytes.decode, stream)):
            self._start, self._rows_above = stream.tell(), self._rows_above + 1
            yield _clean_row(row)

    def take_rows(self, count: int) -> list[Row]:
        """Remove the first rows from the data of a text table, and return them."""
        if not count or self._typed is not None:
            return []
        taken = list(itertools.islice(filter(any, self._passed_rows()), count))
        self.first_rows = list(filter(any, self._cleaned(_head(self._first[self._start :]))))
        return taken

    def count_lines(self) -> int | None:
        """The lines of data in a large plain file; None for any other."""
        if self._typed is not None or self.is_spreadsheet or not is_large_and_plain(self.path):
            return None
        chunks = (np.frombuffer(chunk, np.uint8) for chunk in text_chunks(self.path))
        return sum(int(np.count_nonzero(chunk == ord("\n"))) for chunk in chunks) - self._rows_above

    def _reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        padded = self.separator != " "
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=padded, strict=strict)

    def blocks(self, numeric: Collection[int] = ()) -> Iterator[pl.DataFrame]:
        """Yield the data. Columns in ``numeric`` come as floats where a block's cells all parse."""
        if self._typed is not None:
            with _damage_named(self.path):
                for start in itertools.count(0, PARQUET_BLOCK_ROWS):
                    block = self._typed.slice(start, PARQUET_BLOCK_ROWS).collect()
                    yield block.with_row_index(ROW, start + 1)
                    if block.height < PARQUET_BLOCK_ROWS:
                        break
            return
        row = self._rows_above + 1
        for chunk, quoted in self._well_quoted():
            block = self._parse(chunk, quoted, set(numeric), row)
            yield block.with_row_index(ROW, row)
            row += block.height

    def _well_quoted(self) -> Iterator[tuple[bytes, bool]]:
        """Chunks in which a quote either always delimits a cell, or never does."""
        mark = re.escape(self.separator).encode()
        quoted_cell = re.compile(rb'"(?<![^\n%b]")[^"]*+(?:""[^"]*+)*+"(?=[\n%b])' % (mark, mark))
        carried = b""
        first, self._first = self._first[self._start :], b""
        chunks = itertools.chain([first], self._later)
        del first
        for chunk in chunks:
            chunk, carried = carried + chunk, b""
            if not chunk:
                continue
            if b'"' not in chunk or b'"' not in quoted_cell.sub(b"", chunk):
                yield chunk, True
                continue
            # polars would run on from a stray quote, such as an inch mark, into later rows.
            text = re.sub(f'" +(?=[\n{self.separator.strip(" ")}])', '"', chunk.decode())
            reader, rewritten = self._reader(io.StringIO(text), strict=True), io.StringIO()
            try:
                writer = csv.writer(rewritten, delimiter=self.separator, lineterminator="\n")
                writer.writerows(reader)
                yield rewritten.getvalue().encode(), True
            except csv.Error as error:
                if "end of data" in str(error) and len(chunk) < 2 * MAX_LINE_BYTES:
                    carried = chunk
                else:
                    yield self._without_quoting(chunk, reader.line_num)
        if carried:
            yield self._without_quoting(carried, None)

    def _without_quoting(self, chunk: bytes, line: int | None) -> tuple[bytes, bool]:
        """Tab-separated files often leave quotes unescaped; elsewhere that is damage."""
        if self.separator != "\t":
            lines = chunk.decode().split("\n")
            odd = (text for text in lines if text.count('"') % 2)
            culprit = lines[line - 1] if line else next(odd, "")
            raise InputError(
                f"{self.path} has a misplaced or unclosed quote in the row {culprit[:80]!r}. "
                'Put quotes around the whole cell, and double those inside it ("").'
            )
        return chunk, False

    def _parse(self, chunk: bytes, quoted: bool, numeric: set[int], row: int) -> pl.DataFrame:
        width, mark = len(self.names), self.separator.encode()
        # polars takes the width from the first row, so a blank one goes before any other width.
        first_row = chunk[: chunk.find(b"\n")]
        is_padded = first_row.count(mark) != width - 1 or b'"' in first_row or not first_row
        source = mark * (width - 1) + b"\n" + chunk if is_padded else chunk

        def parse(floats: set[int], cut_long_rows: bool = False) -> pl.DataFrame:
            schema = {str(at): pl.Float64 if at in floats else pl.String for at in range(width)}
            return pl.read_csv(
                source,
                has_header=False,
                separator=self.separator,
                quote_char='"' if quoted else None,
                schema=schema,
                truncate_ragged_lines=cut_long_rows,
            ).slice(int(is_padded))

        # In an aligned table, a blank cell would shift those after it.
        needed = width if self._gap else max(numeric, default=-1) + 1
        try:
            block = parse(numeric)
            if not needed or not block[str(needed - 1)].has_nulls():
                return block
        except pl.exceptions.ComputeError:
            block = None
        self._check_widths(chunk, quoted, row, shortest=needed)
        return parse(set(), cut_long_rows=True) if block is None else block

    def _check_widths(self, chunk: bytes, quoted: bool, first_row: int, shortest: int) -> None:
        width, lines = len(self.names), io.StringIO(chunk.decode())
        if chunk.count(self.separator.encode()) == chunk.count(b"\n") * (width - 1) and (
            b'"' not in chunk
        ):
            if all(line.count(self.separator) == width - 1 for line in lines):
                return
            lines.seek(0)
        rows = self._reader(lines) if quoted else (line.split(self.separator) for line in lines)
        for number, cells in enumerate(rows, first_row):
            too_long = any(cell.strip() for cell in cells[width:])
            too_short = len(cells) < shortest and any(cell.strip() for cell in cells)
            if too_long or too_short:
                remedy = (
                    "Quote cells that contain the separator, such as numbers with commas."
                    if too_long
                    else "Write NA in blank cells, which spaces cannot mark."
                    if self._gap
                    else "Complete or remove that row; the file may have been cut short."
                )
                raise InputError(
                    f"{self.path}, row {number} (starting {cells[0][:40]!r}) has {len(cells)} "
                    f"cells, but the header has {width}. {remedy}"
                )


@contextmanager
def _damage_named(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def _head(text: bytes) -> list[str]:
    """The first lines. Of a very wide table, a few say enough."""
    stream = io.BytesIO(text)
    lines = [*itertools.islice(stream, 16), *stream.readlines(2**18)][:HEAD_ROWS]
    return [line.decode() for line in lines]
