"""Tables of adjacent classes, which soft accuracy accepts for one another."""

from collections.abc import Collection

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.columns import MISSING
from assaykit.io.files import PathLike
from assaykit.io.tables import TOTAL_ROW, read_table

_FLAGS = dict.fromkeys(("1", "true", "yes", "x"), True)
_FLAGS |= dict.fromkeys(("0", "false", "no", "-", *MISSING), False)


def read_adjacent(path: PathLike, classes: Collection[str]) -> list[tuple[str, str]]:
    """Read pairs of classes, one to a row, or a square table of 0 and 1 labelled by class.

    In a list of pairs, a further column of 0 and 1 says which rows count.
    """
    spelling = {_key(name): name for name in classes}
    # Headers are optional, so the table starts at the first row that names two classes.
    columns = read_table(path, header=False).astype(str).to_numpy().T.tolist()
    rows = [list(row) for row in zip(*filter(any, columns), strict=True) if any(row)]
    n_named = [sum(_key(cell) in spelling for cell in row) for row in rows]
    start = next((at for at, count in enumerate(n_named) if count > 1), None)
    if start is None:
        raise InputError(f"No row of {path} names two of the classes {listing(classes, 12)}.")
    if (named := _marked(rows[start:], path)) is None:
        while start and n_named[start - 1]:  # A pair with an absent class is no header.
            start -= 1
        # Row names, as R and pandas write them, have no heading.
        skip = int(start > 0 and not rows[start - 1][0] and len(rows[0]) > 2)
        named = _counted([row[skip:] for row in rows[start:]], path)
    found = [(spelling.get(_key(one)), spelling.get(_key(other))) for one, other in named]
    pairs = [(one, other) for one, other in found if one and other]
    if not pairs:
        raise InputError(f"{path} needs pairs of {listing(classes, 12)} in its first two columns.")
    unknown = sorted({cell for pair in named for cell in pair if _key(cell) not in spelling})
    notices.dropped("adjacent pairs of absent classes", len(named) - len(pairs), listing(unknown))
    return pairs


def _key(cell: str) -> str:
    """One spelling for a name in any letter case, or for a number in any notation."""
    try:
        return f"{float(cell):.15g}"
    except ValueError:
        return cell.casefold()


def _marked(rows: list[list[str]], path: PathLike) -> list[tuple[str, str]] | None:
    """The marked pairs of a table that is labelled on both sides; None for a list of pairs."""
    (_, *across), *body = rows
    body = [row for row in body if not TOTAL_ROW.fullmatch(row[0])]
    tops, sides = set(map(_key, across)), {_key(row[0]) for row in body}
    if len(tops) < len(across) or len(sides) < len(body) or len(tops & sides) < 2:
        return None
    cells = [(row[0], *pair) for row in body for pair in zip(across, row[1:], strict=True)]
    for one, other, cell in cells:
        if _key(cell) in _FLAGS:
            continue
        if len(across) < max(len(body), 3):
            return None
        raise InputError(f"{path} holds {cell!r} for {one!r} and {other!r}. Write 0 or 1 there.")
    return [(one, other) for one, other, cell in cells if _FLAGS[_key(cell)]]


def _counted(rows: list[list[str]], path: PathLike) -> list[tuple[str, str]]:
    """The pairs in the first two columns, less those with a 0 in a further column of 0 and 1."""
    for at in range(2, len(rows[0])):
        flags = [_FLAGS.get(_key(row[at])) for row in rows]
        if None not in flags and any(flags):
            notices.dropped("adjacent pairs", flags.count(False), f"they are marked 0 in {path}")
            rows = [row for row, counts in zip(rows, flags, strict=True) if counts]
    return [(row[0], row[1]) for row in rows]
