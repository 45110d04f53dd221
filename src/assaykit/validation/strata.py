"""Scoring within batches, so that a model earns nothing by recognising the batch.

A stratum is the samples of one batch that one fold holds out. One model scores them all, so if
the features hold only batch effects, any order of their labels is as likely as any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError

# A class is seldom compared within batches if less of it than this shares one with another class.
SELDOM = 0.25
# With fewer batches a class, holding them out whole would often sort them perfectly by luck.
FEWEST_BATCHES = 5


def combined(*columns: np.ndarray) -> np.ndarray:
    """Number the combinations of values that occur, from 0."""
    codes = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        numbers, distinct = pd.factorize(column)
        codes = pd.factorize(codes * len(distinct) + numbers)[0]
    return codes


def joint_names(columns: Sequence[Any]) -> np.ndarray | None:
    """One name for each row's batch, where several columns divide the rows; None without any."""
    names = None
    for column in columns:
        text = pd.Series(np.asarray(column, object)).fillna("").astype(str).to_numpy(object)
        if names is None or combined(names, text).max() > combined(names).max():
            names = text if names is None else names + " / " + text
    return names


def class_totals(
    codes: np.ndarray, units: np.ndarray, weights: Any = None, *, n_classes: int = 0
) -> np.ndarray:
    """Units (groups, folds or strata) × classes."""
    shape = (units.max() + 1, max(codes.max() + 1, n_classes))
    return np.bincount(units * shape[1] + codes, weights, shape[0] * shape[1]).reshape(shape)


def are_comparable(labels: Any, strata: Any) -> bool:
    """Whether any stratum or batch holds two classes."""
    strata = np.asarray(strata)
    return bool(combined(strata, np.asarray(labels)).max() > combined(strata).max())


def confounded(remedy: str) -> InputError:
    return InputError(
        "No batch has samples of two classes to compare, so these data cannot tell the classes "
        f"from the batches. To score them anyway, batch effects and all, {remedy}."
    )


def scored_batches(labels: Any, batches: Any, groups: Any, *, remedy: str) -> Any:
    """The batches to score within, or None where pooling them credits no batch."""
    if batches is None or (codes := combined(np.asarray(batches))).max() == 0:
        return None
    if are_comparable(labels, codes):
        return batches
    members = np.arange(len(codes)) if groups is None else np.asarray(groups)
    if are_comparable(members, codes):
        raise confounded(remedy)
    # Each batch is held out whole, so no model can recognise it.
    return None


def batches_and_groups(
    labels: Any, batches: Any, groups: Any, *, remedy: str, regroup: bool = True
) -> tuple[Any, Any]:
    """As ``scored_batches``, with the groups, which may grow to hold each batch out whole."""
    whole = _whole_batches(labels, batches, groups) if regroup and batches is not None else None
    if whole is not None:
        members = np.arange(len(whole)) if groups is None else combined(np.asarray(groups))
        if whole.max() == members.max():
            return None, groups
        notices.warn(
            "The classes seldom share a batch, so each batch is held out whole and all samples are "
            "scored together. Whatever the batches of one class have in common counts as biology."
        )
        return None, whole
    return scored_batches(labels, batches, groups, remedy=remedy), groups


def _whole_batches(labels: Any, batches: Any, groups: Any) -> np.ndarray | None:
    """Groups that keep each batch in one fold, if that can score classes which seldom share one.

    A model cannot recognise a batch that it never saw, so all samples can then be pooled.
    """
    codes, batch = combined(np.asarray(labels)), combined(names := np.asarray(batches, object))
    totals = class_totals(codes, batch)
    shared = totals[np.count_nonzero(totals, axis=1) > 1].sum(axis=0) / totals.sum(axis=0)
    if shared.all() and (shared < SELDOM).sum() < 2:
        return None
    members = np.arange(len(codes)) if groups is None else combined(np.asarray(groups))
    holders = np.count_nonzero(class_totals(codes, _linked(members, batch)), axis=0)
    if (holders >= FEWEST_BATCHES).mean() <= 0.5:
        return None
    # Samples without a batch have nothing in common that is known.
    return _linked(members, np.where(names == "", batch.max() + 1 + members, batch))


def _linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the sets of rows that are joined by sharing either code."""
    from scipy.sparse import coo_array, csgraph

    second = second + first.max() + 1
    links = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return combined(csgraph.connected_components(links, directed=False)[1][first])


def matched_groups(
    codes: np.ndarray, members: np.ndarray, batches: np.ndarray, *, seed: int
) -> np.ndarray:
    """Join groups of one batch and different classes, so that folds hold them out together."""
    _, first, members = np.unique(members, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first))
    mixed = np.count_nonzero(class_totals(codes, members), axis=1) > 1
    # A group with several classes is matched already.
    kind, batch = np.where(mixed, -1, codes[first])[order], batches[first[order]]
    turn = pd.Series(kind).groupby(combined(batch, kind)).cumcount().to_numpy()
    return combined(batch, turn, kind < 0)[np.argsort(order)][members]


def batch_shares(
    codes: np.ndarray, batches: np.ndarray, training: np.ndarray, *, n_classes: int
) -> np.ndarray:
    """Batches × classes: the mix among training rows, plus one row of the overall mix."""
    counts = class_totals(codes, batches, training * 1.0, n_classes=n_classes)
    counts += counts.sum(axis=0) / counts.sum()
    return counts / counts.sum(axis=1, keepdims=True)


def even_weights(
    codes: np.ndarray, strata: np.ndarray, weights: np.ndarray, *, lone: float = 0
) -> np.ndarray:
    """Reweight rows so that the classes in each stratum have their overall proportions.

    A stratum counts as the harmonic mean of its classes' sizes, or as ``lone`` if it has one class.
    """
    totals = class_totals(codes, strata, weights)
    inverse = np.divide(1, totals, out=np.zeros(totals.shape), where=totals > 0)
    present = np.count_nonzero(totals, axis=1)
    size = np.where(present > 1, present / inverse.sum(axis=1).clip(1e-300), lone)
    even = weights * (size[:, None] * inverse * totals.sum(axis=0))[strata, codes]
    return (even * (weights.sum() / (even.sum() or 1))).round(12)


@dataclass(frozen=True)
class Strata:
    """Each row's stratum, and its weight before the strata were evened."""

    codes: np.ndarray
    weights: np.ndarray

    def placements(
        self, scores: np.ndarray, positive: np.ndarray, *, for_draws: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Per row, its pairs that are in the right order and all its pairs; their ratio is AUC.

        A pair is a positive and a negative of one stratum, and counts 1 / the stratum's size
        (after van Elteren 1960). With ``for_draws``, the rows are spread so that redrawing them
        gives AUC its own variance (DeLong et al. 1988); the totals stay the same.
        """
        ranks = np.unique(scores, return_inverse=True)[1]
        levels = np.unique(self.codes * len(ranks) + ranks, return_inverse=True)[1]
        side = positive.astype(np.intp)
        at_level, totals = (
            class_totals(side, units, self.weights, n_classes=2) for units in (levels, self.codes)
        )
        others = totals[self.codes, 1 - side]
        below = (at_level.cumsum(axis=0) - at_level / 2)[levels, 1 - side]
        below -= (totals.cumsum(axis=0) - totals)[self.codes, 1 - side]
        share = self.weights / totals.sum(axis=1).clip(1e-300)[self.codes]
        right, pairs = share * np.where(positive, below, others - below), share * others
        if for_draws and pairs.any():
            # Each pair is shared by two rows, and small strata would count their luck twice.
            size = np.bincount(self.codes)[self.codes]
            auc = right.sum() / pairs.sum()
            luck = 2 * np.sqrt((size + 1) / (size + 4)) * (right - auc * pairs)
            right = luck + (auc - luck.sum() / pairs.sum()) * pairs
        return right, pairs
