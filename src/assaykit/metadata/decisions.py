"""A user's own decisions on how label values are read."""

from collections.abc import Collection, Mapping

import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.columns import find_column, optional_column, place
from assaykit.io.files import PathLike
from assaykit.io.tables import read_table
from assaykit.metadata.text import value_key

# A decision by value and taxon; the taxon is "" where none is given.
Overrides = Mapping[tuple[str, str], str]


def read_decisions(path: PathLike | None) -> Overrides:
    """Read a ``decisions.tsv``, or a table typed with only ``value`` and ``decision``."""
    if path is None:
        return {}
    table = read_table(path, expect=["value", "decision"]).astype(str)
    values, decided = (table[find_column(table, name)] for name in ("value", "decision"))
    taxon = optional_column(table, "taxon")
    overrides: dict[tuple[str, str], str] = {}
    for row, key in enumerate(
        zip(values, table[taxon] if taxon else [""] * len(table), strict=True)
    ):
        decision = decided.iat[row]
        if decision and value_key(overrides.setdefault(key, decision)) != value_key(decision):
            raise InputError(
                f"{place(table, row)} gives {key[0]!r} the decision {decision!r}, and an earlier "
                f"row gives it {overrides[key]!r}. Keep one of them."
            )
    return overrides


def overridden(
    table: pd.DataFrame, overrides: Overrides, edits: Collection[tuple[str, str]]
) -> pd.DataFrame:
    """Apply overrides to a table of ``value``, ``decision``, ``rule`` and maybe ``taxon``.

    A value's own row holds first. Without one, it takes any of the ``edits`` that is spelled
    alike, and has its taxon or none.
    """
    if not overrides:
        return table
    exact = {(value, value_key(taxon)): decision for (value, taxon), decision in overrides.items()}
    alike = {
        (value_key(value), value_key(taxon)): overrides[value, taxon] for value, taxon in edits
    }
    keys, taxa = table["value"].map(value_key), table.get("taxon", [""] * len(table))
    wanted = [
        exact.get((value, taxon)) or alike.get((key, taxon)) or alike.get((key, ""), decision)
        for value, key, taxon, decision in zip(
            table["value"], keys, map(value_key, taxa), table["decision"], strict=True
        )
    ]
    present = set(keys)
    if unused := [value for value, _ in edits if value_key(value) not in present]:
        notices.warn(f"No record has the value of your decision on {listing(unused)}.")
    rules = table["rule"].where(table["decision"] == wanted, "your decision")
    return table.assign(decision=wanted, rule=rules)
