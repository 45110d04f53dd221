"""Find the separator and the header in the first lines of a table."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

SEPARATORS = "\t;,|"
HEAD_ROWS = 120
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

_QUOTED = re.compile(r'"[^"]*"')
_NOT_SEPARATOR = re.compile(f"[^{SEPARATORS}]+")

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
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name)).casefold()).lstrip("#")


def find_separator(head: str, expect: Collection[str] = ()) -> str:
    """The separator of a table that starts with ``head``; a tab if it has one column."""
    lines = [line for line in _QUOTED.sub("q", head).split("\n") if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    candidates = [
        mark for mark in SEPARATORS + " " if 2 * sum(mark in line for line in lines) >= len(lines)
    ]
    is_one_column = any(name_key(line) in map(name_key, expect) for line in lines[:1])
    if " " in candidates and (len(candidates) > 1 or is_one_column):
        candidates.remove(" ")
    if len(candidates) > 1:
        sniffer = csv.Sniffer()
        sniffer.preferred = candidates
        marks = [_NOT_SEPARATOR.sub("x", line)[:20_000] for line in lines]
        # Title rows hide the pattern, so slide down until rows agree.
        for start in range(min(len(marks) - 1, 40)):
            sample = "\n".join(marks[start : start + 6] + marks[-2:])
            try:
                return sniffer.sniff(sample, "".join(candidates)).delimiter
            except csv.Error:
                continue
    return candidates[0] if candidates else "\t"


def find_header(rows: list[Row], expect: Collection[str] = ()) -> Header | None:
    """Find the header under any title rows. It is the first row that names an expected column,
    or else the first that spans the table. A header one cell short, as R writes, gains a name.
    """
    filled = [number for number, row in enumerate(rows) if any(row)]
    if not filled:
        return None
    body = [rows[number] for number in filled[len(filled) // 2 :]]
    width = max(Counter(map(len, body)).items(), key=lambda item: item[::-1])[0]
    used = sum(any(row[at] for row in body if at < len(row)) for at in range(width))

    def spans_table(row: Row) -> bool:
        names = sum(map(bool, row))
        first_unnamed = len(row) == width - 1 or not row[0]
        return names > 0.75 * used or (first_unnamed and names >= used - 1)

    spanning = [number for number in filled if spans_table(rows[number])] or filled
    wanted = {name_key(name) for name in expect}
    hits = [len(wanted.intersection(map(name_key, rows[n]))) for n in filled[:30] if wanted]
    if any(hits):
        best = [number for number, count in zip(filled, hits, strict=False) if count == max(hits)]
        found = next((number for number in best if number in spanning), best[0])
    else:
        found = spanning[0]
        for number in spanning[1:12]:
            doubtful = len(rows[found]) < width or rows[found][0].startswith("#")
            below = [rows[later] for later in filled if later > number]
            # Details of an export can fill a narrow table; a blank row parts them from the header.
            is_parted = not any(rows[number - 1])
            if (doubtful or is_parted) and _reads_as_header(rows[number], below, doubtful):
                found = number
    names = rows[found]
    first_row = next((rows[number] for number in filled if number > found), names)
    if len(names) == width - 1 and len(first_row) == width:
        ends_empty = all(not row[-1] for row in body if len(row) == width)
        names = [*names, ""] if ends_empty else ["", *names]
    return Header(names, found + 1)


def _reads_as_header(row: Row, below: list[Row], labels_count: bool) -> bool:
    """Whether a row is all words, and unlike the numbers (or repeated labels) under it."""
    if any(NUMBER.fullmatch(cell) or cell.upper() in ("NA", "NAN") for cell in row):
        return False
    columns = [[other[at] for other in below if at < len(other)] for at in range(min(len(row), 50))]
    pairs = [(name, column) for name, column in zip(row, columns, strict=False) if name and column]
    if any(name in column for name, column in pairs):
        return False
    return any(
        all(map(NUMBER.fullmatch, column)) or (labels_count and 2 * len(set(column)) <= len(column))
        for _, column in pairs
    )
