"""Tables of adjacent classes, which soft accuracy accepts for one another."""

from collections.abc import Collection

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io import columns
from assaykit.io.files import PathLike
from assaykit.io.tables import read_table

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


def read_adjacent(path: PathLike, classes: Collection[str]) -> list[tuple[str, str]]:
    """Read pairs of classes, one to a row, or a square table of 0 and 1 labelled by class.

    In a list of pairs, a further column of 0 and 1 says which rows count.
    """
    table = read_table(path).astype(str)
    spelling = {name.casefold(): name for name in classes}

    def as_class(cell: str) -> str | None:
        return spelling.get(cell.casefold()) or spelling.get(cell.removesuffix(".0"))

    flags = table.map(lambda cell: _FLAGS.get(cell.casefold().removesuffix(".0")))
    is_flag = [name for name in table.columns if flags[name].notna().all()]
    across = [name for name in table.columns[1:] if as_class(name)]
    if len(across) >= 2 and set(across) <= set(is_flag):
        down = table.iloc[:, 0]
        rows = [(one, name) for name in across for one in down[flags[name].astype(bool)]]
    else:
        named = [name for name in table.columns if name != "column_1"][:2]
        if len(named) < 2:
            raise InputError(f"{path} needs two columns, with a pair of adjacent classes a row.")
        for name in (name for name in is_flag if name not in named and flags[name].any()):
            skipped = ~flags[name].astype(bool)[table.index]
            notices.dropped("adjacent pairs", int(skipped.sum()), f"{name!r} is not 1 in {path}")
            table = table[~skipped]
        # A table without a header has a pair in its place.
        header = [(named[0], named[1])] if all(map(as_class, named)) else []
        rows = [*header, *zip(*(columns.labels(table, name) for name in named), strict=True)]
    unknown = sorted({cell for row in rows for cell in row if not as_class(cell)})
    pairs = [(a, b) for one, other in rows if (a := as_class(one)) and (b := as_class(other))]
    if not pairs:
        raise InputError(f"No row of {path} names two of the classes {listing(classes, 12)}.")
    notices.dropped("adjacent pairs of absent classes", len(rows) - len(pairs), listing(unknown))
    return pairs
