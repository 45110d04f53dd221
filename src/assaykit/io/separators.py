"""Find what parts the cells of a text table, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection

from assaykit.io.layout import NUMBER, name_key

SEPARATORS = "\t;,|"

_QUOTED = re.compile(r'"[^"]*"')
_NOT_SEPARATOR = re.compile(f"[^{SEPARATORS}]+")
# Stands for a quoted cell, whatever that holds.
_CELL = "\0"


def _outline(head: str) -> list[str]:
    lines = [line for line in _QUOTED.sub(_CELL, head).split("\n") if line.strip()]
    return [line for line in lines if not line.startswith("#")] or lines


def find_separator(head: str, expect: Collection[str] = ()) -> str:
    """The separator of a table that starts with ``head``; a tab if it has one column."""
    lines = _outline(head)
    candidates = [
        mark
        for mark in SEPARATORS + " "
        if 2 * sum(mark in line for line in lines) >= len(lines) > 0
        and not _is_punctuation(mark, lines)
    ]
    is_one_column = any(name_key(line) in map(name_key, expect) for line in lines[:1])
    if " " in candidates[1:] and "\t" not in candidates and _is_numbers_between_spaces(lines):
        return " "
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


def _is_numbers_between_spaces(lines: list[str]) -> bool:
    """Under a header with no other mark, bars and commas lie in names and numbers: TP53|7157."""
    header, *rows = (line.split() for line in lines)
    return (
        len(header) > 1
        and not any(mark in lines[0] for mark in SEPARATORS)
        and {len(row) for row in rows} in ({len(header)}, {len(header) + 1})
        and all(NUMBER.fullmatch(row[-1]) for row in rows)
    )


def _is_punctuation(mark: str, lines: list[str]) -> bool:
    """Whether a mark lies inside the entries of one column, as in a list of phrases."""
    if mark == "\t":
        return False
    first, *rows = (line.strip(" ").split(mark) for line in lines)
    split = [row for row in rows if len(row) > 1]
    reads_as_prose = mark == " " or all(row[1].startswith(" ") for row in split)
    if len(first) > 1 and not reads_as_prose:
        return False
    # Titles and footnotes are words too, but the rows of a table all have its separator.
    has_mark = "".join("01"[len(row) > 1] for row in (first, *rows))
    if re.search("110+1|10+1.*0|10+1$", has_mark[max(len(has_mark) // 2 - 3, 0) :]) or (
        len(first) == 1 and 0 < len(split) < len(rows) < 5 and len(rows[-1]) == 1
    ):
        return True
    if len(first) > 1 or len(split) < len(rows) or len(split) < 2:
        return False
    # One word on top is the header of a list, a title, or R's header for row names and one column.
    is_value = all(
        NUMBER.fullmatch(cell := row[-1].strip()) or cell in (_CELL, "NA", "") for row in split[1:]
    )
    is_wide = min(map(len, split)) > 2 and len(set(map(len, split))) == 1
    has_names = split[0][0] == _CELL or len({row[0] for row in split}) > 1
    return reads_as_prose and not is_wide and not (is_value and has_names)


def find_gap(head: str) -> str | None:
    """For a table parted by spaces: the pattern of its gaps if it is aligned, or else None."""
    lines = _outline(head)

    def agreement(gap: str | None) -> int:
        rows = (re.split(gap, line.strip(" ")) if gap else line.split(" ") for line in lines)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    # Between single spaces, two in a row mean a blank cell; but a header has no blank cells.
    gaps = [" +", "  +", None] if "  " in lines[0] else [None, " +", "  +"]
    return max(gaps, key=agreement)


def with_tabs(chunk: bytes, gap: str) -> bytes:
    """Aligned rows as tab-separated ones."""
    chunk = b"\n".join(line.strip(b" ") for line in chunk.split(b"\n"))
    if b'"' not in chunk:
        return re.sub(gap.encode(), b"\t", chunk)
    return re.sub(rb'("[^"\n]*")|' + gap.encode(), lambda found: found[1] or b"\t", chunk)
