"""Holdouts and folds that keep groups whole and classes in proportion."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import InputError, UsageError, listing
from assaykit.notices import warn
from assaykit.validation.labels import class_codes, class_order, encode, group_codes, per_row
from assaykit.validation.strata import class_totals, matched_groups

PART_NAMES = {2: ("train", "test"), 3: ("train", "validation", "test")}
# Classes are balanced first; the total size only settles what they leave open.
SIZE_WEIGHT = 0.01
# Exceeds any change in imbalance, so that filling an absent class always wins.
ABSENCE_COST = 1e9
MAX_SWAPS = 200
SWAP_VALUES = 50_000


def split(
    labels: Any,
    groups: Any = None,
    *,
    fractions: Sequence[float] | Mapping[str, float] = (0.7, 0.15, 0.15),
    fixed: Any = None,
    seed: int = 0,
) -> pd.Series:
    """Divide samples into parts that share no group and hold every class.

    Parameters
    ----------
    labels, groups
        One value per sample. Without groups, each sample is its own.
    fractions
        Shares of train, validation and test; of train and test; or of parts that you name.
    fixed
        For each sample, the part that it already belongs to, or None. Its group follows it.
    seed
        Another seed gives another split.

    Returns
    -------
    The name of each sample's part, indexed like ``labels``.

    Raises
    ------
    InputError
        If a class cannot be put in every part.

    Examples
    --------
    >>> split([0, 1] * 20, np.arange(40) // 2).value_counts().sort_index().to_dict()
    {'test': 6, 'train': 28, 'validation': 6}
    """
    names, shares = _named_shares(fractions)
    classes = class_order(labels)
    members = group_codes(groups, labels)
    counts = _class_counts(class_codes(labels, classes), members)
    start = None if fixed is None else _fixed_parts(fixed, labels, members, names)
    parts = _assign(counts, shares, start, seed)
    for part, name in enumerate(names):
        for code in np.flatnonzero(counts[parts == part].sum(axis=0) == 0):
            unit = "sample" if groups is None else "group"
            held = int(np.count_nonzero(counts[:, code]))
            raise InputError(
                f"The {name} set would have no sample of class {str(classes[code])!r}, which is "
                f"in {held} {unit}{'s' * (held != 1)}. Each class needs a {unit} for each of the "
                f"{len(names)} sets: add {unit}s, or merge or leave out that class."
            )
    index = labels.index if isinstance(labels, pd.Series) else None
    return pd.Series(np.array(names, dtype=object)[parts[members]], index=index, name="split")


def make_folds(
    labels: Any, groups: Any = None, *, n_folds: int = 5, batches: Any = None, seed: int = 0
) -> np.ndarray:
    """Number each sample's cross-validation fold, keeping groups whole and classes in proportion.

    No fold is empty. A warning says when there are fewer groups than folds, which lowers the
    number of folds, and when a class is absent from a fold.

    Parameters
    ----------
    labels, groups
        One value per sample. Without groups, each sample is its own.
    n_folds
        At least 2.
    batches
        One value per sample. A batch's samples of different classes are then held out together,
        so that they can be compared.
    seed
        Another seed gives other folds.

    Examples
    --------
    >>> np.bincount(make_folds([0, 1] * 20, np.arange(40) // 2))
    array([8, 8, 8, 8, 8])
    """
    if n_folds < 2:
        raise UsageError(f"Cross-validation needs at least 2 folds, not {n_folds}.")
    classes, codes = encode(labels)
    members = group_codes(groups, labels)
    unit = "sample" if groups is None else "group"
    holders = np.count_nonzero(_class_counts(codes, members), axis=0)
    if (holders > 1).sum() < 2:
        raise InputError(
            f"Class {listing(np.array(classes, dtype=object)[holders < 2])} is in only one {unit}, "
            f"so it cannot be both learned and tested. Add {unit}s of that class"
            + ("." if groups is None else ", or group by something finer.")
        )
    if members.max() + 1 < n_folds:
        warn(f"There are only {members.max() + 1} {unit}s, so there are as many folds.")
    batches = None if batches is None else group_codes(batches, labels, "batches")
    folds = balanced_folds(codes, members, n_folds=n_folds, seed=seed, batches=batches)
    _check_folds(folds, codes, classes)
    return folds


def balanced_folds(
    codes: np.ndarray, members: np.ndarray, *, n_folds: int, seed: int, batches: Any = None
) -> np.ndarray:
    """Folds from class and group codes, without checks or warnings."""
    if batches is not None:
        matched = matched_groups(codes, members, batches, seed=seed)
        members = matched if matched.max() + 1 >= n_folds else members
    members = np.unique(members, return_inverse=True)[1]
    counts = _class_counts(np.unique(codes, return_inverse=True)[1], members)
    n_folds = min(n_folds, len(counts))
    parts = _assign(counts, np.full(n_folds, 1 / n_folds), None, seed)
    return np.unique(parts, return_inverse=True)[1][members]


def given_folds(folds: Any, labels: Any, groups: Any = None, *, like: Any = None) -> np.ndarray:
    """Check folds that the caller made, and number them from 0.

    They are a fold per row of ``like``, a scikit-learn splitter, or its (train, test) pairs.
    """
    if hasattr(folds, "get_n_splits"):
        folds = list(folds.split(np.zeros(len(labels)), encode(labels)[1], groups))
    if isinstance(folds, list) and folds and isinstance(folds[0], tuple):
        tested = np.concatenate([test for _, test in folds])
        if not np.array_equal(np.sort(tested), np.arange(len(labels))):
            raise UsageError("The splits must test each sample exactly once.")
        folds = np.repeat(range(len(folds)), [len(test) for _, test in folds])[tested.argsort()]
    numbers = pd.factorize(per_row(folds, labels if like is None else like, "folds"), sort=True)[0]
    if numbers.max() < 1:
        raise InputError("All samples are in one fold; cross-validation needs at least 2.")
    if groups is not None:
        spread = pd.Series(numbers).groupby(per_row(groups, labels, "groups")).nunique()
        if spread.max() > 1:
            raise InputError(
                f"Group {listing(spread.index[spread > 1])} is in more than one fold, which would "
                "test on relatives of the training samples. Keep each group in one fold."
            )
    classes, codes = encode(labels)
    _check_folds(numbers, codes, classes)
    return numbers


def _check_folds(folds: np.ndarray, codes: np.ndarray, classes: list[Any]) -> None:
    present = _class_counts(codes, folds) > 0
    names = np.array(classes, dtype=object)
    spread = present.sum(axis=0)
    if ((spread - present > 0).sum(axis=1) < 2).any():
        raise InputError(
            f"Class {listing(names[spread == 1])} is all in one fold, which leaves one class to "
            "train on. Spread each class over two folds or more."
        )
    if (spread == 1).any():
        warn(
            f"Class {listing(names[spread == 1])} is all in one fold, so it is never learned when "
            "it is tested and always counts as an error."
        )
    if (sparse := (spread > 1) & (spread < len(present))).any():
        warn(
            f"Some of the {len(present)} folds have no sample of {listing(names[sparse])}, "
            "whose scores rest on few samples or groups."
        )


def _named_shares(fractions: Sequence[float] | Mapping[str, float]) -> tuple[list[str], np.ndarray]:
    if not isinstance(fractions, Mapping):
        if len(fractions) not in PART_NAMES:
            raise UsageError("fractions must be two or three numbers, or {name: fraction}.")
        fractions = dict(zip(PART_NAMES[len(fractions)], fractions, strict=True))
    shares = np.array(list(fractions.values()), dtype=float)
    if not (shares > 0).all() or abs(shares.sum() - 1) > 1e-6:
        raise UsageError(f"fractions must be positive and add up to 1, not {shares.tolist()}.")
    return list(fractions), shares


def _fixed_parts(fixed: Any, labels: Any, members: np.ndarray, names: list[str]) -> np.ndarray:
    """Each group's part, or -1 where it is free."""
    given = pd.Series(per_row(fixed, labels, "fixed parts", allow_missing=True)).dropna()
    given = given[given != ""]
    rows = given.index.to_numpy()
    wanted = class_codes(given.to_numpy(), names, "fixed parts")
    parts = np.full(members.max() + 1, -1)
    parts[members[rows]] = wanted
    if (torn := parts[members[rows]] != wanted).any():
        raise InputError(
            f"Row {rows[torn][0] + 1} is fixed in another part than others of its group. "
            "Leave out the rows that join the two parts."
        )
    return parts


def _class_counts(codes: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Groups × classes."""
    if not len(codes):
        raise InputError("There are no samples to split.")
    return class_totals(codes, members)


def _assign(
    counts: np.ndarray, shares: np.ndarray, start: np.ndarray | None, seed: int
) -> np.ndarray:
    """Give each group a part, minimising Σ (held − share)² / share over parts and classes.

    ``held`` is the fraction of a class that a part holds. Dividing by the share makes parts grow
    in proportion, so the small ones do not end up with only the small groups.
    """
    rng = np.random.default_rng(seed)
    sizes = counts.sum(axis=1)
    loads = np.column_stack([counts / counts.sum(axis=0), SIZE_WEIGHT * sizes / sizes.sum()])
    parts = np.full(len(counts), -1) if start is None else start.copy()
    held = np.array([loads[parts == part].sum(axis=0) for part in range(len(shares))])

    # Groups with the same counts are interchangeable, so each kind is placed in one step.
    free = rng.permutation(np.flatnonzero(parts < 0))
    kinds = np.full(len(counts), -1)
    kinds[free] = pd.factorize(counts[free] @ rng.integers(1, 2**40, counts.shape[1]))[0]
    by_kind = free[np.argsort(kinds[free], kind="stable")]
    alike = np.split(by_kind, np.flatnonzero(np.diff(kinds[by_kind])) + 1) if len(free) else []
    # Without the jitter, groups of distinct sizes would fall the same way under every seed.
    alike.sort(key=lambda same: -np.linalg.norm(loads[same[0]]) * rng.uniform(0.8, 1.25))
    for same in alike:
        load = loads[same[0]]
        order = rng.permutation(len(shares))
        steps = (np.arange(len(same)) + 0.5) * (load @ load)
        costs = ((held[order] @ load)[:, None] + steps) / shares[order, None]
        parts[same] = order[np.argsort(costs, axis=None, kind="stable")[: len(same)] // len(same)]
        held += np.outer(np.bincount(parts[same], minlength=len(shares)), load)

    for _ in range(MAX_SWAPS):
        if not _improve(parts, held, shares, loads=loads, free=free, kinds=kinds, rng=rng):
            break
    return parts


def _improve(
    parts: np.ndarray,
    held: np.ndarray,
    shares: np.ndarray,
    *,
    loads: np.ndarray,
    free: np.ndarray,
    kinds: np.ndarray,
    rng: np.random.Generator,
) -> bool:
    """Make the best move or swap among a sample of groups, in place; False if none helps."""
    distinct = free[~pd.Index(kinds[free] * len(shares) + parts[free]).duplicated()]
    lacking = (held < 1e-12).any(axis=0)
    priority = rng.random(len(distinct)) + (loads[distinct][:, lacking] > 0).any(axis=1)
    limit = max(int((SWAP_VALUES / loads.shape[1]) ** 0.5), 16)
    tried = distinct[np.argsort(-priority)[:limit]]
    # A swap with a part's empty stand-in is a move.
    homes = np.concatenate([parts[tried], np.arange(len(shares))])
    offered = np.vstack([loads[tried], np.zeros_like(held)])

    share = shares[homes, None]
    target = share * loads.sum(axis=0)
    gained = offered[None] - offered[:, None]
    change = (gained * (gained + 2 * (held[homes] - target)[:, None])).sum(axis=2) / share
    absent = (held[homes][:, None] + gained < 1e-12).astype(np.int8) - (held[homes] < 1e-12)[
        :, None
    ]
    change += ABSENCE_COST * (absent.sum(axis=2) + loads.shape[1] * absent[..., -1].astype(int))
    change = np.where(homes[:, None] == homes, 0, change + change.T)
    first, second = np.unravel_index(change.argmin(), change.shape)
    # A gain this small is a hundredth of a percent of a class.
    if change[first, second] > -1e-8:
        return False
    for leaver, other in ((first, second), (second, first)):
        held[homes[leaver]] += gained[leaver, other]
        if leaver < len(tried):
            parts[tried[leaver]] = homes[other]
    return True
