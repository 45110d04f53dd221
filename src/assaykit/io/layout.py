"""Find the header in the first lines of a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

HEAD_ROWS = 120
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_SPACING = re.compile(r"[\s_-]+")
_GCT_VERSIONS = ("#1.2", "#1.3")

Row = list[str]


@dataclass(frozen=True)
class Header:
    """Column names, and the number of rows above the data."""

    names: list[str]
    rows_above_data: int


def name_key(name: object) -> str:
    """A column name without its case, spaces, underscores, dashes and leading ``#``.

    >>> name_key("#Bio Sample") == name_key("bio_sample")
    True
    """
    return _SPACING.sub("", unicodedata.normalize("NFKC", str(name)).casefold()).lstrip("#")


def find_header(rows: list[Row], expect: Collection[str] = ()) -> Header | None:
    """Find the header under any title rows. It is the first row that names an expected column,
    or else the first that spans the table. A header one cell short, as R writes, gains a name.
    """
    filled = [number for number, row in enumerate(rows) if any(row)]
    if not filled:
        return None
    if len(filled) > 2 and rows[filled[0]][0] in _GCT_VERSIONS:
        return Header(rows[filled[2]], filled[2] + 1)
    body = [rows[number] for number in filled[len(filled) // 2 :]]
    width = max(Counter(map(len, body)).items(), key=lambda item: item[::-1])[0]
    used = sum(any(row[at] for row in body if at < len(row)) for at in range(width))

    def spans_table(row: Row) -> bool:
        names = sum(map(bool, row))
        first_unnamed = len(row) == width - 1 or not row[0]
        return names > 0.75 * used or (first_unnamed and names >= used - 1)

    spanning = [number for number in filled if spans_table(rows[number])] or filled
    found = _expected_row(rows, spanning, expect)
    if found is None:
        found = _first_header(rows, spanning, width)
    names = rows[found]
    data = [row for row in rows[found + 1 :] if any(row)]
    # The last row may have been cut short.
    if len(names) == width - 1 and data and all(len(row) >= width for row in data[:-1] or data):
        ends_empty = all(not row[-1] for row in body if len(row) == width)
        names = [*names, ""] if ends_empty else ["", *names]
    elif len(names) == width - 1 and not any(any(row[width - 1 :]) for row in data):
        names = [*names, ""]
    return Header(names, found + 1)


def _expected_row(rows: list[Row], spanning: list[int], expect: Collection[str]) -> int | None:
    """The row with the most expected names. One such word alone may be a title or a value."""
    wanted = {name_key(name) for name in expect}
    filled = [number for number, row in enumerate(rows) if any(row) and wanted][:30]
    hits = {number: len(wanted.intersection(map(name_key, rows[number]))) for number in filled}
    most = max(hits.values(), default=0)
    best = [number for number in filled if hits[number] == most > 0]
    if most == 1:
        best = [n for n in best if not (_is_value(rows, n, spanning) or _is_title(rows, n))]
    return next((number for number in best if number in spanning), best[0] if best else None)


def _is_value(rows: list[Row], number: int, spanning: list[int]) -> bool:
    """Whether a row continues a table that has begun above it."""
    above = [n for n in spanning if n <= number]
    return any(_reads_as_data(rows, n) for n in above[1:][-2:] if n >= number - 1)


def _is_title(rows: list[Row], number: int) -> bool:
    """Whether a blank row parts a row from a fuller one that reads as a header."""
    for later in range(number + 2, min(number + 8, len(rows))):
        if any(rows[later]) and not any(rows[later - 1]):
            is_fuller = sum(map(bool, rows[later])) > sum(map(bool, rows[number]))
            return is_fuller and _reads_as_header(rows, later, labels_count=True)
    return False


def _first_header(rows: list[Row], spanning: list[int], width: int) -> int:
    found = spanning[0]
    for number in spanning[1:12]:
        doubtful = len(rows[found]) < width or rows[found][0].startswith("#")
        # Details of an export can fill a narrow table; a blank row parts them from the header.
        is_parted = not any(rows[number - 1])
        has_begun = width > 2 and any(_reads_as_data(rows, n) for n in range(found + 1, number))
        if (doubtful or is_parted) and not has_begun and _reads_as_header(rows, number, doubtful):
            found = number
    # A header that leaves several columns unnamed spans too little, but it sits right on the data.
    above = rows[found - 1] if found else []
    is_words = sum(map(bool, above)) > 1 and not any(map(NUMBER.fullmatch, above))
    return found - (is_words and len(above) == width and _reads_as_data(rows, found))


def _with_columns(rows: list[Row], number: int) -> list[tuple[str, list[str]]]:
    """Each of a row's first cells, with the filled cells under it."""
    row = rows[number]
    below = [other for other in rows[number + 1 :] if other != row]
    pairs = (
        (cell, [other[at] for other in below if at < len(other) and other[at]])
        for at, cell in enumerate(row[:50])
    )
    return [(cell, column) for cell, column in pairs if cell and column]


def _shape(cell: str) -> str:
    """A cell with each number as 0, so that S1 and S22 are alike."""
    return "0" if NUMBER.fullmatch(cell) else re.sub(r"\d+", "0", cell)


def _reads_as_data(rows: list[Row], number: int) -> bool:
    """Whether a cell of the row is like those under it: the same label, or the same numbering."""
    return any(
        cell in column or 2 * list(map(_shape, column)).count(_shape(cell)) > len(column)
        for cell, column in _with_columns(rows, number)
    )


def _reads_as_header(rows: list[Row], number: int, labels_count: bool) -> bool:
    """Whether a row is all words, and unlike the numbering (or repeated labels) under it."""
    if any(NUMBER.fullmatch(cell) or cell.upper() in ("NA", "NAN") for cell in rows[number]):
        return False
    columns = [column for _, column in _with_columns(rows, number)]
    return not _reads_as_data(rows, number) and any(
        all(map(NUMBER.fullmatch, column))
        or (len(set(column)) > 2 and len(set(map(_shape, column))) == 1)
        or (labels_count and 2 * len(set(column)) <= len(column))
        for column in columns
    )
