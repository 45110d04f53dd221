"""Distances between samples over all their genes: what an embedding is trained and judged on."""

import numpy as np
from numpy.typing import NDArray

_TILE = 1024


def sample_distances(
    X: NDArray, metric: str = "euclidean", *, rows: NDArray | None = None
) -> NDArray:
    """All distances between the given rows of a samples × genes matrix.

    The cosine distance is half the squared Euclidean distance between rows of length 1, and the
    Pearson distance is the same after centring each row. So one Gram matrix serves all three. It
    is summed in float64 over tiles of genes that are centred first, so that nothing cancels.
    """
    chosen = slice(None) if rows is None else rows
    count = len(X) if rows is None else len(rows)
    tiles = [slice(start, start + _TILE) for start in range(0, X.shape[1], _TILE)]
    offset, length = np.zeros((count, 1)), np.zeros((count, 1))
    if metric == "pearson":
        for genes in tiles:
            offset += X[chosen, genes].sum(axis=1, dtype=np.float64, keepdims=True) / X.shape[1]
    if metric != "euclidean":
        for genes in tiles:
            length += np.square(X[chosen, genes] - offset).sum(axis=1, keepdims=True)
        length = np.sqrt(np.where(length > 0, length, 1.0))

    gram = np.zeros((count, count))
    for genes in tiles:
        tile = X[chosen, genes]
        if metric != "euclidean":
            tile = (tile - offset) / length
        tile = (tile - tile.mean(axis=0)).astype(np.float32, copy=False)
        gram += tile @ tile.T
    norms = gram.diagonal().copy()
    gram *= -2
    gram += norms
    gram += norms[:, None]
    squared = np.maximum(gram, 0, out=gram).astype(np.float32)
    return np.sqrt(squared) if metric == "euclidean" else squared / np.float32(2)
