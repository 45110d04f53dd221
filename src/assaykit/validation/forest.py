"""A random forest on features cut into 256 quantile bins, so that no node has to sort its rows.

The trees are Breiman's: a bootstrap sample, the best Gini split among √features at each node, and
pure leaves. None is stored, as the rows to be predicted go down each tree while it grows.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy import sparse

from assaykit.compute.blocks import run_blocks, spans
from assaykit.compute.kernel import kernel

BINS = 256
QUANTILE_ROWS = 1024
BLOCK_COLUMNS = 128
BLOCK_TREES = 10


def binned(X: Any, train: np.ndarray) -> np.ndarray:
    """Features × samples: each value's bin among the training rows' quantiles."""
    X = X.tocsc() if sparse.issparse(X) else X
    sample = train[np.linspace(0, len(train) - 1, min(len(train), QUANTILE_ROWS)).astype(int)]
    cuts = np.linspace(1, len(sample) - 1, BINS - 1).round().astype(int)
    bins = np.empty(X.shape[::-1], np.uint8)

    def fill(columns: slice) -> None:
        block = X[:, columns].toarray() if sparse.issparse(X) else X[:, columns]
        block = np.ascontiguousarray(block.T, np.float32)
        ordered = np.sort(block.take(sample, axis=1), axis=1)
        edges = ordered.take(cuts - 1, axis=1) / 2 + ordered.take(cuts, axis=1) / 2
        # Otherwise a rare low value would share its bin with a common one.
        edges[:, 0] = np.nextafter(edges[:, 0], -np.inf)
        _count_edges_below(block, edges, bins[columns])

    run_blocks(fill, spans(len(bins), BLOCK_COLUMNS))
    return bins


def forest_votes(
    bins: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    *,
    asked: np.ndarray,
    n_classes: int,
    n_trees: int,
    seed: int,
) -> np.ndarray:
    """Class probabilities of the ``asked`` rows. Trees draw their rows by ``weights``."""
    train = np.flatnonzero(weights)
    chances = weights[train] / weights.sum()

    def grow(trees: slice) -> np.ndarray:
        rng, votes = np.random.default_rng([seed, trees.start]), np.zeros((len(codes), n_classes))
        for counts in rng.multinomial(len(train), chances, trees.stop - trees.start):
            drawn = np.column_stack([train, codes[train], counts])[counts > 0].astype(np.uint32)
            _grow(bins, drawn, asked.astype(np.uint32)[:, None], votes, int(rng.integers(2**32)))
        return votes[asked]

    return np.sum(run_blocks(grow, spans(n_trees, BLOCK_TREES)), axis=0) / n_trees


@kernel
def _count_edges_below(values: np.ndarray, edges: np.ndarray, counts: np.ndarray) -> None:
    """A binary search in each row, a level at a time, so that no step waits for another."""
    for feature in range(len(values)):
        row, edge, count = values[feature], edges[feature], counts[feature]
        for at in range(len(row)):
            count[at] = 0
        for level in range(8):
            step = np.uint8(128 >> level)
            for at in range(len(row)):
                count[at] += step * (edge[np.uint8(count[at] + step - 1)] < row[at])


@kernel
def _grow(
    bins: np.ndarray, drawn: np.ndarray, asked: np.ndarray, votes: np.ndarray, seed: int
) -> None:
    """Add one tree's votes. A row of ``drawn`` is a sample, its class and its count."""
    np.random.seed(seed)  # noqa: NPY002 - Numba's generator belongs to this thread.
    n_features, n_classes = len(bins), votes.shape[1]
    features = np.arange(n_features)
    totals, left = np.zeros(n_classes, np.int64), np.zeros(n_classes, np.int64)
    histogram, occupied = np.zeros((BINS, n_classes), np.int64), np.zeros(BINS // 64, np.uint64)
    pending = [(0, len(drawn), 0, len(asked))]
    while pending:
        start, stop, asked_start, asked_stop = pending.pop()
        node, size, n_present = drawn[start:stop], 0, 0
        for code in range(n_classes):
            totals[code] = 0
        for at in range(len(node)):
            n_present += totals[node[at, 1]] == 0
            totals[node[at, 1]] += node[at, 2]
            size += node[at, 2]
        best, chosen, cut = 0.0, -1, 0
        for tried in range(n_features if n_present > 1 else 0):
            if chosen >= 0 and (tried + 1) ** 2 > n_features:
                break
            pick = tried + int(np.random.random() * (n_features - tried))  # noqa: NPY002
            features[tried], features[pick] = features[pick], features[tried]
            purity, edge = _best_cut(
                bins[features[tried]], node, totals, size, left, histogram, occupied
            )
            if purity > best:
                best, chosen, cut = purity, features[tried], edge
        if chosen < 0:
            for at in range(asked_start, asked_stop):
                for code in range(n_classes):
                    votes[asked[at, 0], code] += totals[code] / size
            continue
        middle = _partition(drawn, start, stop, bins[chosen], cut)
        asked_middle = _partition(asked, asked_start, asked_stop, bins[chosen], cut)
        pending.append((start, middle, asked_start, asked_middle))
        pending.append((middle, stop, asked_middle, asked_stop))


@kernel(inline="always")
def _best_cut(
    column: np.ndarray,
    node: np.ndarray,
    totals: np.ndarray,
    size: int,
    left: np.ndarray,
    histogram: np.ndarray,
    occupied: np.ndarray,
) -> tuple[float, int]:
    """The largest Σ count² / size over both sides, and its last bin on the left; 0 if constant.

    The last three arguments are scratch space, which is left as zeros.
    """
    for at in range(len(node)):
        cell = column[node[at, 0]]
        histogram[cell, node[at, 1]] += node[at, 2]
        occupied[cell >> 6] |= np.uint64(1) << np.uint64(cell & 63)
    best, cut, previous = 0.0, 0, 0
    n_left = left_squares = right_squares = 0
    for word in range(len(occupied)):
        bits, occupied[word] = occupied[word], 0
        while bits:
            current = 64 * word + int(np.int64(trailing_zeros(bits)))
            bits &= bits - np.uint64(1)
            if n_left:
                purity = left_squares / n_left + right_squares / (size - n_left)
                if purity > best:
                    best, cut = purity, (previous + current - 1) // 2
            n_left = left_squares = right_squares = 0
            for code in range(len(totals)):
                count = left[code] + histogram[np.uint64(current), code]
                left[code], histogram[np.uint64(current), code] = count, 0
                n_left += count
                left_squares += count * count
                right_squares += (totals[code] - count) ** 2
            previous = current
    for code in range(len(totals)):
        left[code] = 0
    return best, cut


@kernel
def _partition(rows: np.ndarray, start: int, stop: int, column: np.ndarray, cut: int) -> int:
    """Move the rows whose bin is at most ``cut`` to the front, and return where the rest start."""
    for at in range(start, stop):
        goes_left = column[rows[at, 0]] <= cut
        for field in range(rows.shape[1]):
            rows[start, field], rows[at, field] = rows[at, field], rows[start, field]
        start += goes_left
    return start
