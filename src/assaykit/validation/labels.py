"""Labels, groups and weights: joined to the rows by identifier, checked, and turned into codes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import InputError, listing, suggestion
from assaykit.notices import warn

# Of two classes, one with such a name is the reference; precision and recall describe the other.
REFERENCE_NAMES = frozenset(
    {"benign", "control", "ctrl", "false", "healthy", "negative", "no", "none", "normal", "other"}
    | {"placebo", "untreated", "vehicle", "wild type", "wildtype", "wt"}
)
NEGATIONS = ("non ", "not ", "no ")


def identifiers(values: Any) -> pd.Index | None:
    """The row names of a table, Series or AnnData; None if its rows have only positions."""
    index = getattr(values, "obs_names", getattr(values, "index", None))
    if not isinstance(index, pd.Index) or index.equals(pd.RangeIndex(len(index))):
        return None
    return index


def realigned(values: Any, like: Any) -> Any:
    """Put ``values`` in the order of ``like`` if one is indexed 0, 1, 2… and the other shuffles it.

    Anything else comes back as it is.
    """
    if not all(isinstance(each, pd.Series | pd.DataFrame) for each in (values, like)):
        return values
    named = [index for index in map(identifiers, (values, like)) if index is not None]
    if len(named) != 1 or len(values) != len(like) or named[0].dtype.kind not in "iu":
        return values
    if not named[0].sort_values().equals(pd.RangeIndex(len(like))):
        return values
    warn(
        "One input is indexed 0, 1, 2… and another has those numbers in another order, so rows "
        "are matched by index. To match them by position, pass arrays."
    )
    return values.loc[like.index]


def row_count(table: Any) -> int:
    """The number of samples in a table, sparse matrix or list."""
    return table.shape[0] if hasattr(table, "shape") else len(table)


def row_positions(names: pd.Index | None, wanted: pd.Index | None, what: str) -> np.ndarray | None:
    """Where each wanted sample is among ``names``; None if the rows already correspond."""
    if names is None or wanted is None or names.equals(wanted):
        return None
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise InputError(f"The {what} name {listing(repeated)} twice; give each sample one row.")
    positions = names.get_indexer(wanted)
    if (positions < 0).any():
        raise InputError(
            f"The {what} have no row for {listing(wanted[positions < 0])}. "
            "Add those samples, or leave them out of the other inputs."
        )
    return positions


def per_row(values: Any, like: Any, what: str, *, allow_missing: bool = False) -> np.ndarray:
    """One value for each row of ``like``, by identifier if both have them and else by position."""
    values, names = realigned(values, like), identifiers(like)
    positions = row_positions(identifiers(values), names, what)
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim != 1:
        raise InputError(f"The {what} must be one value per sample, not of shape {array.shape}.")
    array = array if positions is None else array[positions]
    n_rows = row_count(like)
    if len(array) != n_rows:
        raise InputError(f"There are {len(array):,} {what} for {n_rows:,} samples; give one each.")
    missing = pd.isna(array)
    if missing.any() and not allow_missing:
        where = (
            names[missing] if names is not None else [f"row {i + 1}" for i in np.where(missing)[0]]
        )
        raise InputError(
            f"The {what} are missing for {listing(where)}. Fill them in or leave those samples out."
        )
    return array


def sorted_classes(labels: Any) -> list[Any]:
    """The classes in scikit-learn's order, which is that of ``predict_proba``'s columns."""
    found = pd.Series(pd.unique(per_row(labels, labels, "labels"))).tolist()
    return sorted(found, key=lambda name: (isinstance(name, str), name))


def class_order(labels: Any, *, positive: Any = None) -> list[Any]:
    """List the classes in the order that :func:`compare` and the reports use.

    Classes are sorted, with 2 before 10. Of two, the positive one comes last: ``positive`` if
    given, or else the one that is not called control, normal, healthy, no or the like.

    >>> class_order(["control", "case", "case"])
    ['control', 'case']
    >>> class_order(["Primary Tumor", "Solid Tissue Normal"])
    ['Solid Tissue Normal', 'Primary Tumor']
    """
    classes = sorted_classes(labels)
    if all(isinstance(name, str) for name in classes):
        classes.sort(key=lambda name: re.sub(r"(?<![\d.])\d+", lambda run: run[0].zfill(20), name))
    if positive is not None:
        if len(classes) > 2:
            raise InputError(f"A positive class needs two classes, and there are {len(classes)}.")
        if str(positive) not in map(str, classes) and positive not in classes:
            raise InputError(f"No sample is labelled {positive!r}; {suggestion(positive, classes)}")
        return sorted(classes, key=lambda name: name == positive or str(name) == str(positive))
    return (
        sorted(classes, key=lambda name: not _is_reference(name)) if len(classes) == 2 else classes
    )


def _is_reference(name: Any) -> bool:
    words = str(name).casefold().replace("_", " ").replace("-", " ")
    has_word = any(word in words.split() for word in ("normal", "healthy", "control"))
    return has_word or words in REFERENCE_NAMES or words.startswith(NEGATIONS)


def class_codes(labels: Any, classes: Sequence[Any], what: str = "labels") -> np.ndarray:
    """Each label's position among the classes."""
    codes, found = pd.factorize(per_row(labels, labels, what))
    position = {name: code for code, name in enumerate(classes)}
    unknown = [name for name in found if name not in position]
    if unknown:
        raise InputError(
            f"The {what} include {listing(unknown)}; the classes are {listing(classes)}."
        )
    return np.array([position[name] for name in found], dtype=np.intp)[codes]


def encode(labels: Any, *, positive: Any = None) -> tuple[list[Any], np.ndarray]:
    """The classes, of which there must be two or more, and each row's position among them."""
    classes = class_order(labels, positive=positive)
    if len(classes) < 2:
        found = f"only one class, {listing(classes)}" if classes else "no samples"
        raise InputError(f"The labels have {found}; classifying needs two classes or more.")
    return classes, class_codes(labels, classes)


def group_codes(groups: Any, like: Any, what: str = "groups") -> np.ndarray:
    """Number the groups from 0 in sorted order. Without groups, each row is its own."""
    if groups is None:
        return np.arange(row_count(like))
    return pd.factorize(per_row(groups, like, what), sort=True)[0]


def row_weights(weights: Any, like: Any) -> np.ndarray:
    """Check the weights of rows; without any, each is 1."""
    if weights is None:
        return np.ones(row_count(like))
    values = per_row(weights, like, "weights").astype(np.float64)
    if not np.isfinite(values).all() or (values < 0).any() or not values.any():
        raise InputError("Each weight must be finite and not negative, and not all may be zero.")
    return values
