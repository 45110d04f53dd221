"""The columns of a table of variants in memory, and options by condition, checked as taken."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.epistasis.notation import Where, row_number
from assaykit.errors import InputError, UsageError, suggestion
from assaykit.stats.design import as_text

ONLY_CONDITION = "all"
COUNTS = ("pre_count", "post_count")
# Columns that tell where each row of several merged files came from.
FILE, FILE_ROW = "file", "file_row"

ByCondition = float | Mapping[str, float]


def locator(variants: pd.DataFrame) -> Where:
    """A function that names a row for a message."""
    if FILE in variants and FILE_ROW in variants:
        return lambda row: f"{variants[FILE].iloc[row]}, row {variants[FILE_ROW].iloc[row]}"
    return lambda row: f"{row_number(row)} (index {variants.index[row]})"


def column(variants: pd.DataFrame, name: str) -> pd.Series:
    if not isinstance(variants, pd.DataFrame):
        raise UsageError(
            f"The variants must be a DataFrame, not {type(variants).__name__}; "
            "read a file with read_variants."
        )
    found = list(variants.columns).count(name)
    if found > 1:
        raise InputError(f"The variants have {found} columns called {name!r}; keep one.")
    if not found:
        raise InputError(
            f"The variants have no column {name!r}; {suggestion(name, variants.columns)}"
        )
    return variants[name]


def measured_rows(variants: pd.DataFrame, needed: Sequence[str]) -> pd.DataFrame:
    """The rows that have a score, or both counts. The others are counted as left out."""
    missing = np.any([column(variants, name).isna() for name in needed], axis=0)
    if not missing.any():
        return variants
    if FILE not in variants or FILE_ROW not in variants:  # Later messages count all the rows.
        variants = variants.assign(**{FILE: "The variants", FILE_ROW: range(1, len(variants) + 1)})
    what = "a score" if len(needed) == 1 else "counts"
    if missing.all():
        raise InputError(f"{variants[FILE].iloc[0]}: no row has {what}. Check the column.")
    first = locator(variants)(int(missing.argmax()))
    notices.dropped(f"rows without {what}", missing.sum(), f"the first: {first}")
    return variants[~missing]


def label(value: object) -> str:
    """A condition given as an option, spelled as :func:`labels` spells it."""
    return as_text(pd.Series([value], dtype=object)).iloc[0] or ""


def per_condition(option: str, value: ByCondition, conditions: Sequence[str]) -> np.ndarray:
    """An option that is one number, or one number by condition."""
    if not isinstance(value, Mapping):
        value = dict.fromkeys(conditions, value)
    value = {label(name): number for name, number in value.items()}
    for name in conditions:
        if name not in value:
            raise UsageError(f"{option} has no value for {name!r}; {suggestion(name, value)}")
    values = np.array([value[name] for name in conditions], float)
    if not np.isfinite(values).all():
        raise UsageError(f"{option} must be finite, not {values[~np.isfinite(values)][0]}.")
    return values


def labels(variants: pd.DataFrame, name: str, *, default: str) -> tuple[np.ndarray, list[str]]:
    """A number per row, and the sorted names that the numbers stand for."""
    if name not in variants:
        return np.zeros(len(variants), np.int64), [default]
    codes, values = pd.factorize(column(variants, name))
    texts = [text or "" for text in as_text(pd.Series(np.asarray(values)))]
    if len(blank := np.flatnonzero(np.array([*(not text for text in texts), True])[codes])):
        raise InputError(
            f"{locator(variants)(blank[0])}: the {name} is empty. Fill it in or remove the row."
        )
    names, spellings = sorted(set(texts)), dict[str, str]()
    for text in names:
        if (other := spellings.setdefault(text.casefold(), text)) != text:
            raise InputError(
                f"The {name} is written both {other!r} and {text!r}. Use one spelling, or names "
                "that differ by more than letter case."
            )
    return pd.Index(names).get_indexer(texts)[codes], names


def numbers(variants: pd.DataFrame, name: str, *, lowest: float = -np.inf) -> np.ndarray:
    """A column of finite numbers."""
    given = column(variants, name)
    values = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(~((np.abs(values) < 1e100) & (values >= lowest)))):
        wanted = "a finite number" + (f" of at least {lowest:g}" if lowest > -np.inf else "")
        raise InputError(
            f"{locator(variants)(bad[0])}: {name} is {str(given.iloc[bad[0]])[:40]!r}, "
            f"not {wanted}. Correct or remove the row."
        )
    return values
