"""What a matrix table says about its samples above its values: GEO's lines, GCT's and any rows."""

import csv
import itertools

from assaykit.errors import InputError
from assaykit.io.grid import Grid
from assaykit.io.roles import is_text
from assaykit.io.tables import distinct_names

# An annotation's name, and its cell for each column of the table.
Notes = dict[str, list[str]]

_GEO_FIELDS = ("title", "source_name_ch1", "description", "platform_id")
_SAMPLE_TRAITS = ("batch", "group", "condition", "class", "label", "replicate", "sex", "age")


def take_notes(grid: Grid) -> Notes:
    """The samples' annotations. Rows that hold them are taken out of the grid's data."""
    if grid.geo_lines:
        return geo_notes(grid)
    rows = grid.take_rows(gct_counts(grid)[1] or _rows_of_words(grid))
    width = len(grid.names)
    rows = [(row + [""] * width)[:width] for row in rows]
    # Of two header rows, groups may stand above the samples' names.
    if rows and len(set(grid.names)) < width and len(set(rows[0])) == width:
        grid.names, rows[0] = rows[0], grid.names
    return dict(zip(distinct_names([row[0] for row in rows]), rows, strict=True))


def gct_counts(grid: Grid) -> tuple[int, int]:
    """How many columns of GCT 1.3 describe its genes, and how many rows its samples."""
    if len(grid.titles) != 2 or grid.titles[0][0] != "#1.3":
        return 0, 0
    sizes = " ".join(grid.titles[1]).split()
    if len(sizes) != 4 or not all(size.isascii() and size.isdigit() for size in sizes):
        raise InputError(f"{grid.path} is marked as GCT 1.3, so its second row needs four numbers.")
    return int(sizes[2]), int(sizes[3])


def _rows_of_words(grid: Grid) -> int:
    """How many first rows name a trait of samples, or hold words wherever numbers follow."""
    rows = grid.first_rows[:12]
    if len(rows) < 3:
        return 0
    columns = [at for at, cell in enumerate(rows[-1]) if at and not is_text([cell])][-50:]
    worded = itertools.takewhile(
        lambda row: (
            row[0].casefold() in _SAMPLE_TRAITS
            or all(at < len(row) and is_text([row[at]]) for at in columns)
        ),
        rows[:-2],
    )
    return len(list(worded)) if len(columns) > 1 else 0


def geo_notes(grid: Grid) -> Notes:
    """A series matrix's titles and sources, and each characteristic, written ``name: value``."""
    width = len(grid.names)
    notes: Notes = {}
    for row in csv.reader(grid.geo_lines, delimiter="\t"):
        field = row[0].removeprefix("!Sample_")
        if len(row) != width:
            continue
        if field in _GEO_FIELDS:
            notes.setdefault(field.removesuffix("_ch1"), row)
        # GEO closes up a sample's missing characteristics, so one row can hold several kinds.
        for at, cell in enumerate(row if field == "characteristics_ch1" else ()):
            name, colon, value = cell.partition(":")
            if colon:
                notes.setdefault(name.strip(), [""] * width)[at] = value.strip()
    return notes
