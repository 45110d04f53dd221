"""Column means and variances under many row weightings, and the scaled copy that fits share."""

from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from assaykit.compute.blocks import map_blocks, run_blocks, spans
from assaykit.errors import InputError

DEAD_SHARE = 1e-4
# More values than this are held in float32.
FLOAT64_VALUES = 2**21
BLOCK_VALUES = 2**19


def moments(X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, fits × columns, under each fit's row weights; constants get 0."""
    shares = weights / weights.sum(axis=1, keepdims=True)

    shift = np.zeros(X.shape[1])

    def sums(rows: slice) -> np.ndarray:
        block = X[rows] - shift
        return np.array([shares[:, rows] @ block, shares[:, rows] @ np.square(block, out=block)])

    with np.errstate(invalid="ignore"):
        if sparse.issparse(X):
            offset, square = shares @ X, shares @ X.astype(np.float64).power(2)
        else:
            shift = np.median(X[:: max(len(X) // 31, 1)], axis=0).astype(np.float64)
            blocks = spans(len(X), max(BLOCK_VALUES // X.shape[1], 64))
            offset, square = reduce(np.add, map_blocks(sums, blocks))
    if not np.isfinite(square).all():
        column = int(np.argmin(np.isfinite(square).all(axis=0))) + 1
        raise InputError(f"Column {column} has NaN or infinite values; fill them in or drop them.")
    variance = square - offset**2
    return shift + offset, np.where(variance > 1e-12 * square, variance, 0)


def live_columns(variance: np.ndarray) -> np.ndarray:
    """Which columns vary enough that standardising them would not blow up rounding noise."""
    typical = [np.median(row[row > 0]) if row.any() else 0 for row in variance]
    # Without the cap, a fraction beside counts in the millions would pass for rounding noise.
    return variance > DEAD_SHARE**2 * np.minimum(typical, 1)[:, None]


def design_matrix(X: Any, centre: np.ndarray, spread: np.ndarray, dtype: type) -> Any:
    """(X − centre) / spread, with a column of ones. A sparse matrix must have a centre of 0."""
    inverse = 1 / spread
    if sparse.issparse(X):
        scaled = sparse.csr_array(X) @ sparse.diags_array(inverse)
        return sparse.hstack([scaled, sparse.csr_array(np.ones((X.shape[0], 1)))], "csr", dtype)
    design: np.ndarray = np.empty((len(X), X.shape[1] + 1), dtype)
    inverse = inverse.astype(dtype)

    def fill(rows: slice) -> None:
        np.multiply(X[rows] - centre, inverse, out=design[rows, :-1], casting="same_kind")
        design[rows, -1] = 1

    run_blocks(fill, spans(len(X), BLOCK_VALUES // X.shape[1]))
    return design
