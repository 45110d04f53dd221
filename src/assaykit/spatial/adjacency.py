"""Tables of adjacent classes, which soft accuracy accepts for one another."""

from collections.abc import Collection

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.files import PathLike
from assaykit.io.tables import read_table

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


def read_adjacent(path: PathLike, classes: Collection[str]) -> list[tuple[str, str]]:
    """Read pairs of classes, one to a row, or a square table of 0 and 1 labelled by class.

    In a list of pairs, a further column of 0 and 1 says which rows count.
    """
    spelling = {name.casefold(): name for name in classes}

    def as_class(cell: str) -> str | None:
        return spelling.get(cell.casefold()) or spelling.get(cell.removesuffix(".0"))

    # The header is optional, so the table starts at the first row that names two classes.
    rows = read_table(path, header=False).astype(str).to_numpy().tolist()
    start = next(
        (at for at, row in enumerate(rows) if sum(map(bool, map(as_class, row))) > 1), None
    )
    if start is None:
        raise InputError(f"No row of {path} names two of the classes {listing(classes, 12)}.")
    across, down = rows[start][1:], [row[0] for row in rows[start + 1 :]]
    flagged = all(_flag(cell) is not None for row in rows[start + 1 :] for cell in row[1:])
    if len(across) > 1 and sorted(across) == sorted(down) and flagged:
        named = [
            (row[0], other)
            for row in rows[start + 1 :]
            for other, cell in zip(across, row[1:], strict=True)
            if _flag(cell)
        ]
    else:
        # Row names, as R and pandas write them, have no heading.
        skip = int(start > 0 and not rows[start - 1][0] and len(across) > 1)
        named = _counted([row[skip:] for row in rows[start:]], path)
    unknown = sorted({cell for pair in named for cell in pair if not as_class(cell)})
    pairs = [(a, b) for one, other in named if (a := as_class(one)) and (b := as_class(other))]
    if not pairs:
        raise InputError(f"{path} needs pairs of {listing(classes, 12)} in its first two columns.")
    notices.dropped("adjacent pairs of absent classes", len(named) - len(pairs), listing(unknown))
    return pairs


def _flag(cell: str) -> bool | None:
    return _FLAGS.get(cell.casefold().removesuffix(".0"))


def _counted(rows: list[list[str]], path: PathLike) -> list[tuple[str, str]]:
    """The pairs in the first two columns, less those with a 0 in a further column of 0 and 1."""
    for at in range(2, len(rows[0])):
        flags = [_flag(row[at]) for row in rows]
        if None not in flags and any(flags):
            notices.dropped("adjacent pairs", flags.count(False), f"they are marked 0 in {path}")
            rows = [row for row, counts in zip(rows, flags, strict=True) if counts]
    return [(row[0], row[1]) for row in rows]
