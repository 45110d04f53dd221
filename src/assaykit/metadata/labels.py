"""Labels from hosts or from any column, with a table of the decisions that users can override."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io import columns
from assaykit.io.files import PathLike
from assaykit.io.layout import name_key
from assaykit.io.tables import read_table
from assaykit.metadata.hosts import host_decisions
from assaykit.metadata.records import SOURCES
from assaykit.metadata.text import is_placeholder
from assaykit.validation.labels import class_order

HOST_CLASSES = {"human": "human", "other_host": "not_human", "not_a_host": "not_human"}
SIGNED_CLASSES = {"1": "positive", "-1": "negative", "0": "missing"}
MAX_CLASSES = 500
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


def read_decisions(path: PathLike | None) -> dict[tuple[str, str | None], str]:
    """Decisions by value and taxon; the taxon is None if the table has no such column."""
    if path is None:
        return {}
    table = read_table(path, expect=["value", "decision"])
    values, decided = (table[columns.find_column(table, name)] for name in ("value", "decision"))
    taxon = columns.optional_column(table, "taxon")
    keys = zip(values, table[taxon] if taxon else [None] * len(table), strict=True)
    return {key: decision for key, decision in zip(keys, decided, strict=True) if decision}


def host_labels(
    hosts: pd.Series, taxa: pd.Series | None, overrides: Mapping[tuple[str, str | None], str]
) -> Labels:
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


def column_labels(
    cells: pd.Series, overrides: Mapping[tuple[str, str | None], str], source: str
) -> Labels:
    """One class per value, in any letter case. 1, -1, 0 are positive, negative, unlabelled."""
    rows, values = pd.factorize(cells)
    table = pd.DataFrame({"value": values, "count": np.bincount(rows), "rule": "as written"})
    plain = [re.sub(r"^\+|[.,]0+$", "", value.replace("−", "-")) for value in values]
    absent = np.array([is_placeholder(value) for value in values])
    given = set(np.array(plain, object)[~absent])
    if "-1" in given and given <= set(SIGNED_CLASSES):
        table["decision"] = [SIGNED_CLASSES.get(value, "") for value in plain]
        table["rule"] = "1, -1, 0"
    else:
        absent &= ~_classes_after_all(values)
        filled = pd.DataFrame({"label": cells.where(~absent[rows], "")})
        filled.attrs["source"] = source
        spelled = columns.labels(filled, "label", allow_missing=True)
        table["decision"] = spelled[np.unique(rows, return_index=True)[1]]
    table.loc[absent, ["decision", "rule"]] = "missing", "placeholder"
    wanted = table["value"].map({value: name for (value, _), name in overrides.items()})
    changed = wanted.notna() & (wanted != table["decision"])
    table["decision"] = table["decision"].where(~changed, wanted)
    table.loc[changed, "rule"] = "your decision"
    classes = table["decision"].where(table["decision"] != "missing", "").to_numpy(object)
    return Labels(classes[rows], table[["value", "count", "decision", "rule"]])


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
