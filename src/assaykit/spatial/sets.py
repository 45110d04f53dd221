"""Choose the two sets of cell types, a and b, whose arrangement is measured."""

import itertools
from dataclasses import dataclass
from typing import Any

import pandas as pd

from assaykit.errors import InputError, UsageError, check_choice, listing
from assaykit.io.columns import find_label
from assaykit.spatial.cell_tables import HIGH, LOW, Columns
from assaykit.spatial.cells import as_tuple

MAX_PAIRED_TYPES = 60


@dataclass(frozen=True)
class Pair:
    """Two disjoint sets of cell types, and what to call each."""

    a: tuple[str, ...]
    b: tuple[str, ...]
    a_name: str
    b_name: str

    @property
    def name(self) -> str:
        return f"{self.a_name}~{self.b_name}"

    @property
    def directions(self) -> list[tuple[str, str]]:
        """The names of a set and of the set that is added to it, for a and then for b."""
        return [(self.a_name, self.b_name), (self.b_name, self.a_name)]


def choose_pairs(
    totals: pd.Series, columns: Columns, *, a: Any = None, b: Any = None, pairs: str | None = None
) -> list[Pair]:
    """The pairs that the options ask for, given the cohort's count of each type."""
    types = list(totals.index)
    a, b = _types(as_tuple(a), types), _types(as_tuple(b), types)
    if pairs is not None:
        check_choice("pairs", pairs, ["all"])
        if a or b:
            raise UsageError("Pass either --pairs all, or --a and --b.")
    if len(types) < 2:
        raise InputError(_one_type(types[0], columns))
    if a or b:
        rest = tuple(name for name in types if name not in a + b)
        if shared := set(a) & set(b):
            raise UsageError(f"{listing(sorted(shared))} cannot be in both --a and --b.")
        if not ((a and b) or rest):
            raise UsageError("That set holds every type, and leaves none for the other.")
        names = ("+".join(chosen) or (rest[0] if len(rest) == 1 else "others") for chosen in (a, b))
        return [Pair(a or rest, b or rest, *names)]
    if columns.value is not None:
        return [Pair((HIGH,), (LOW,), f"{columns.value} {HIGH}", f"{columns.value} {LOW}")]
    if len(types) > 2 and pairs is None:
        common = totals.sort_values(ascending=False, kind="stable")
        shown = ", ".join(f"{name!r} ({count:,})" for name, count in common.iloc[:40].items())
        raise InputError(
            f"There are {len(types):,} cell types: {shown}{', ...' * (len(types) > 40)}. Name the "
            "two sets with --a and --b, each one or more types, or pass --pairs all."
        )
    if len(types) > MAX_PAIRED_TYPES:
        raise InputError(
            f"There are {len(types):,} cell types, and the limit for all pairs is "
            f"{MAX_PAIRED_TYPES}. Check the type column, or name two sets with --a and --b."
        )
    return [Pair((one,), (other,), one, other) for one, other in itertools.combinations(types, 2)]


def _types(given: tuple[str, ...], types: list[str]) -> tuple[str, ...]:
    """Names as the data spells them. Commas separate names, unless a type's name has them."""
    names = [part for name in given for part in ([name] if name in types else name.split(","))]
    return tuple(dict.fromkeys(find_label(types, name.strip(), "cell type") for name in names))


def _one_type(name: str, columns: Columns) -> str:
    if columns.value is not None:
        return (
            f"{'Every' if name == HIGH else 'No'} cell has {columns.value} above "
            f"{columns.threshold:g}, so one set is empty. Choose a "
            f"{'higher' if name == HIGH else 'lower'} threshold."
        )
    return (
        f"Every cell has the type {name!r}, and two sets are needed. Name another column with "
        "--type-column, or make them with --value and --threshold."
    )
