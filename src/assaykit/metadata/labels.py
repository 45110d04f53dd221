"""Labels from hosts or from any column, with a table of the decisions that users can override."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io import columns
from assaykit.io.layout import name_key
from assaykit.metadata.decisions import Overrides, overridden
from assaykit.metadata.hosts import host_decisions
from assaykit.metadata.records import SOURCES
from assaykit.metadata.text import is_placeholder, value_key, whole_number
from assaykit.validation.labels import class_order

HOST_CLASSES = {"human": "human", "other_host": "not_human", "not_a_host": "not_human"}
SIGNED_CLASSES = {"1": "positive", "-1": "negative", "0": "missing"}
MAX_CLASSES = 500
# Other values this rare in a column of 1, -1 and 0 are slips, not classes.
STRAY_SHARE = 0.02
_HOST_KEYS = {*map(name_key, SOURCES["host"]), "ishuman", "hostgroup"}
_HOST_PATTERN = re.compile("^host(health|disease)|hosttax")


@dataclass(frozen=True)
class Labels:
    """Each record's class ("" if unlabelled), and how each distinct value was read."""

    values: np.ndarray
    decisions: pd.DataFrame


def is_host_column(name: str) -> bool:
    return name_key(name) in map(name_key, SOURCES["host"])


def refuse_label_sources(text_columns: Sequence[str], label: str) -> None:
    """Stop if a text column is the label, or gives a host label away."""
    about_hosts = is_host_column(label) or "human" in label
    for column in text_columns:
        key = name_key(column)
        if key == name_key(label) or (
            about_hosts and (key in _HOST_KEYS or _HOST_PATTERN.search(key))
        ):
            raise InputError(
                f"The column {column!r} is the label or gives it away, so it cannot also be text: "
                "the score would be near perfect, and the model useless where the label is "
                "missing. Leave it out of --text."
            )


def refuse_label_copies(records: pd.DataFrame, text_columns: Sequence[str], label: str) -> None:
    """Stop if a text column repeats the label column under another name."""
    filled = records[records[label] != ""] if label in records else records[:0]
    for column in text_columns:
        if column in filled and len(filled) and (filled[column] == filled[label]).mean() > 0.99:
            raise InputError(
                f"The text column {column!r} is a copy of the label column {label!r}, so there "
                "would be nothing to learn. Name other columns with --text."
            )


def host_labels(hosts: pd.Series, taxa: pd.Series | None, overrides: Overrides) -> Labels:
    """Human against everything else; missing and unresolved hosts are unlabelled."""
    rows, table = host_decisions(hosts, taxa, overrides)
    doubtful = table[table["rule"].str.endswith("disagrees")]
    if len(doubtful):
        notices.warn(
            f"The host's name and taxon number disagree in {doubtful['count'].sum():,} records "
            f"({listing(doubtful['value'].unique(), 3)}). See decisions.tsv."
        )
    classes = np.array([HOST_CLASSES.get(name, "") for name in table["decision"]], object)
    return Labels(classes[rows], table)


def _classes_after_all(values: Sequence[str]) -> np.ndarray:
    """Placeholders that are answers in a label: no treatment, or the opposite of "+"."""
    folded = pd.Index([value.strip().casefold() for value in values])
    if "none" in folded:
        notices.warn(
            "The label 'none' is read as a class. If it means unknown, give it the decision "
            "'missing' in decisions.tsv and train with --decisions."
        )
    return folded.isin(["none", "-"] if "+" in folded else ["none"])


def _signed(table: pd.DataFrame, absent: np.ndarray, overrides: Overrides, source: str) -> Any:
    """The classes of a column of 1, -1 and 0, or None if it is not one."""
    plain = table["value"].map(whole_number)
    is_signed, counts = plain.isin(SIGNED_CLASSES), table["count"]
    strays = ~absent & ~is_signed
    if "-1" not in set(plain) or counts[strays].sum() > STRAY_SHARE * counts[is_signed].sum():
        return None
    decided = {value_key(value) for value, _ in overrides}
    if unknown := [value for value in table["value"][strays] if value_key(value) not in decided]:
        raise InputError(
            f"{source} holds 1, -1 and 0, but also {listing(unknown, 3)}. Correct that, or say "
            "what each value means with --decisions."
        )
    return plain.map(lambda number: SIGNED_CLASSES.get(number, "missing"))


def _one_spelling(names: pd.Series, rows: np.ndarray, source: str) -> np.ndarray:
    """Each name in the spelling that most rows give it."""
    cells = pd.DataFrame({"label": names.to_numpy(object)[rows]}, dtype=object)
    cells.attrs["source"] = source
    return columns.labels(cells, "label", allow_missing=True)[np.unique(rows, return_index=True)[1]]


def column_labels(cells: pd.Series, overrides: Overrides, source: str) -> Labels:
    """One class per value, in any letter case. 1, -1, 0 are positive, negative, unlabelled."""
    rows, values = pd.factorize(cells)
    table = pd.DataFrame({"value": values, "count": np.bincount(rows)})
    absent = np.array([is_placeholder(value) for value in values])
    if (signed := _signed(table, absent, overrides, source)) is not None:
        table = table.assign(decision=signed, rule="1, -1, 0")
    else:
        absent &= ~_classes_after_all(values)
        spelled = _one_spelling(table["value"].where(~absent, ""), rows, source)
        table = table.assign(decision=spelled, rule="as written")
    table.loc[absent, ["decision", "rule"]] = "missing", "placeholder"
    if overrides:
        # A class typed in another letter case is the same class.
        usual = {value_key(name): name for name in (*table["decision"], "missing")}
        typed = {key: usual.setdefault(value_key(name), name) for key, name in overrides.items()}
        table = overridden(table, typed, typed)
    classes = table["decision"].where(table["decision"] != "missing", "").to_numpy(object)
    return Labels(classes[rows], table)


def ordered_classes(labels: pd.Series, column: str, positive: str | None) -> list[str]:
    """The classes of the labelled records; of two, the positive one comes last."""
    found = labels[labels != ""].unique()
    if len(found) < 2:
        held = f"only the class {found[0]!r}" if len(found) else "no label"
        raise InputError(
            f"Among records with text, the column {column!r} gives {held}; training needs two "
            "classes or more. Add records of another class, or name another column with --label."
        )
    if len(found) > MAX_CLASSES:
        raise InputError(
            f"The column {column!r} has {len(found):,} classes, and the limit is {MAX_CLASSES}. "
            "Merge classes with --decisions, or name another column with --label."
        )
    positive = positive and columns.find_label(found, positive, "class")
    return class_order(found, positive=positive)
