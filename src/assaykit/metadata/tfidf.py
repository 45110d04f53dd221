"""TF-IDF weighting and logistic regression on it.

Minimises C Σ sᵢ log(1 + exp(−yᵢ zᵢ)) + (|w|² + b²)/2 by dual coordinate descent (Yu, Huang and
Lin, 2011, doi:10.1007/s10994-010-5221-8). Unlike liblinear it shares one matrix between fits, and
can start from an earlier solution.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from assaykit import notices
from assaykit.metadata import word_kernels
from assaykit.metadata.ngrams import Ngrams

GAP_TOLERANCE = 1e-4
MAX_SWEEPS = 1000


def _arrays(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Unsigned columns spare the kernels a test for negative indices."""
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int64), columns


def inverse_frequency(ngrams: Ngrams, rows: np.ndarray) -> np.ndarray:
    """ln((1 + n)/(1 + df)) + 1 over these rows, and 0 for a column that none of them has."""
    counts = np.zeros(len(ngrams.keys), np.int32)
    word_kernels.count_documents(*_arrays(ngrams.frequency), rows, counts)
    return np.where(counts > 0, np.log((1 + len(rows)) / (1 + counts)) + 1, 0).astype(np.float32)


def weighted(ngrams: Ngrams, idf: np.ndarray) -> sparse.csr_array:
    """The TF-IDF matrix, with its word and character blocks each of unit length."""
    matrix = ngrams.frequency
    values = np.empty_like(matrix.data)
    signed = np.where(ngrams.is_character, -idf, idf)
    word_kernels.scale_rows(*_arrays(matrix), matrix.data, signed, values)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


@dataclass(frozen=True)
class SparseFit:
    """Coefficients with the intercept last, the dual solution, and the objective by sweep."""

    weights: np.ndarray
    shares: np.ndarray
    trace: list[float]

    def logits(self, matrix: sparse.csr_array) -> np.ndarray:
        return matrix @ self.weights[:-1] + self.weights[-1]


def fit_sparse(
    matrix: sparse.csr_array,
    costs: np.ndarray,
    start: np.ndarray | None = None,
    *,
    tolerance: float = GAP_TOLERANCE,
) -> SparseFit:
    """Fit one model. ``costs`` is C × weight × label (±1) per row, 0 where a row is left out."""
    rows = np.flatnonzero(costs)
    costs = costs.astype(np.float64)
    shares = np.zeros(len(costs)) if start is None else np.where(costs != 0, start, 0)
    weights = np.zeros(matrix.shape[1] + 1, np.float32)
    if start is not None:
        dual = (costs * shares).astype(np.float32)
        weights[:-1], weights[-1] = dual @ matrix, dual.sum(dtype=np.float64)
    arrays, rng = (*_arrays(matrix), matrix.data), np.random.default_rng(0)
    trace, negligible = [], 0.0
    for _ in range(MAX_SWEEPS):
        order = rng.permutation(rows)
        loss, gap = word_kernels.sweep(*arrays, order, costs, shares, weights, negligible)
        trace.append(loss + float(weights @ weights) / 2)
        if gap <= tolerance * trace[-1]:
            break
        # Rows that are nearly right already are not worth a pass over their weights.
        negligible = 0.2 * gap / len(rows)
    else:
        notices.warn(f"A TF-IDF fit had not converged after {MAX_SWEEPS} sweeps.")
    return SparseFit(weights, shares, trace)
