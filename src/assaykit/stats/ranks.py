"""Rank sums with ties, and their exact null distribution."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from assaykit.stats.moments import TILE_VALUES


def rank_sums(case: NDArray, control: NDArray) -> NDArray[np.float64]:
    """Four rows, per column: both groups' sizes, the cases' sum of mid-ranks, and Σ(t³ − t).

    t is the length of each run of tied values. NaN is skipped.
    """
    n = len(case) + len(control)
    result = np.zeros((4, case.shape[1]))
    width = max(TILE_VALUES // max(n, 1), 16)
    for start in range(0, case.shape[1] if n else 0, width):
        columns = slice(start, start + width)
        # Features become contiguous rows, which NumPy sorts with vector instructions.
        tile = np.empty((case[:, columns].shape[1], n), np.result_type(case, control, np.float32))
        tile[:, : len(case)], tile[:, len(case) :] = case[:, columns].T, control[:, columns].T
        result[:, columns] = _tile_rank_sums(tile, len(case))
    return result


def _tile_rank_sums(tile: NDArray, n_case: int) -> NDArray[np.float64]:
    features, n = tile.shape
    result = np.zeros((4, features))
    result[0], result[1] = n_case, n - n_case
    ordered = np.sort(tile, axis=1)
    if incomplete := np.isnan(ordered[:, -1]).any():
        missing = np.isnan(tile)
        result[0] -= missing[:, :n_case].sum(axis=1)
        result[1] -= missing[:, n_case:].sum(axis=1)
    is_case = np.argsort(tile, axis=1) < n_case
    if incomplete:
        is_case &= ~np.isnan(ordered)
    # Positions count from 1. The spare column 0 keeps each feature's runs from the one before.
    positions, tied = np.zeros((features, n + 1), np.int32), np.zeros((features, n + 1), bool)
    np.multiply(is_case, np.arange(1, n + 1, dtype=np.int32), out=positions[:, 1:])
    result[2] = positions.sum(axis=1, dtype=np.int64)

    # Only the runs of ties are visited, to replace their positions by their mid-rank.
    np.equal(ordered[:, 1:], ordered[:, :-1], out=tied[:, 2:])
    edges = np.flatnonzero(np.diff(tied.ravel(), append=False))
    if len(edges):
        before, last = edges[::2] - 1, edges[1::2]
        feature, lengths = last // (n + 1), (last - before).astype(np.float64)
        mid_rank = last - feature * (n + 1) - (lengths - 1) / 2
        cases = np.cumsum(positions > 0, dtype=np.int32)
        summed = np.cumsum(positions, dtype=np.int64)
        gain = (cases[last] - cases[before]) * mid_rank - (summed[last] - summed[before])
        result[2] += np.bincount(feature, gain, features)
        result[3] = np.bincount(feature, lengths * (lengths * lengths - 1), features)
    return result


@functools.lru_cache(maxsize=128)
def exact_lower_tail(small: int, large: int) -> NDArray[np.float64]:
    """P(U ≤ u) without ties, for u up to half of its maximum.

    The counts are the coefficients of Π (1 − q^(large + i)) / (1 − q^i) over i = 1 … small.
    """
    counts = np.zeros(small * large // 2 + 1)
    counts[0] = 1
    for i in range(1, small + 1):
        counts[large + i :] -= counts[: -(large + i)].copy()
        for residue in range(i):
            counts[residue::i] = np.cumsum(counts[residue::i])
    return np.cumsum(counts) / float(math.comb(small + large, small))
