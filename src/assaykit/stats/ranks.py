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
    result[2] = is_case @ np.arange(1.0, n + 1)

    # Only the runs of ties are visited, to replace their positions by their mid-rank.
    tied_to_next = np.zeros(tile.shape, bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=tied_to_next[:, :-1])
    edges = np.flatnonzero(np.diff(tied_to_next.ravel(), prepend=False))
    if len(edges):
        first, last = edges[::2], edges[1::2]
        lengths = last - first + 1
        starts = np.cumsum(lengths) - lengths
        offset = np.arange(lengths.sum()) - np.repeat(starts, lengths)
        cases = is_case.ravel()[np.repeat(first, lengths) + offset]
        gain = np.add.reduceat(cases * (np.repeat((lengths - 1) / 2, lengths) - offset), starts)
        result[2] += np.bincount(first // n, gain, features)
        result[3] = np.bincount(first // n, lengths.astype(np.float64) ** 3 - lengths, features)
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
