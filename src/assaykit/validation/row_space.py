"""With far more columns than rows, a linear fit is made in the span of the rows, where it lies."""

import numpy as np
from scipy.linalg import lapack

MAX_ROWS = 3000


def is_wide(n_rows: int, n_columns: int) -> bool:
    """Whether the rows' inner products are the quicker way."""
    return n_rows <= MAX_ROWS and n_columns > max(n_rows, n_rows**2 / 500)


def row_space(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates of rows that keep their inner products, by pivoted Cholesky, and their map.

    With ``gram = A Aᵀ``, the coordinates of any rows B are ``B Aᵀ @ map``.
    """
    floor = 16 * np.finfo(gram.dtype).eps * gram.diagonal().max()
    factor, pivots, rank, _ = lapack.dpstrf(gram, tol=floor, lower=True)
    coordinates, basis = np.zeros((2, len(gram), max(rank, 1)))
    if rank:
        factor = np.tril(factor[:, :rank])
        coordinates[pivots - 1] = factor
        basis[pivots[:rank] - 1] = lapack.dtrtri(factor[:rank], lower=True)[0].T
    return coordinates, basis
