"""Principal axes of a matrix, found without a centred copy of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from assaykit.errors import InputError, UsageError

BLOCK_LINES = 4096
BLOCK_VALUES = 2**22
CACHED_VALUES = 2**17
# The Gram matrix is as quick up to this many times the vectors that the search would try.
EXACT_FACTOR = 3
# Centring after a product then costs at most two digits.
MEAN_TO_SPREAD = 100


@dataclass(frozen=True)
class Axes:
    """Orthonormal directions in order of decreasing variance.

    Attributes
    ----------
    mean
        Shape (features,); zeros if the matrix was not centred.
    components
        Shape (axes, features). Each row's largest entry is positive.
    variance
        Variance along each axis, with divisor n − 1.
    total_variance
        The sum of the variances of all features.
    """

    mean: np.ndarray
    components: np.ndarray
    variance: np.ndarray
    total_variance: float

    @property
    def explained(self) -> np.ndarray:
        """Each axis's share of the total variance."""
        return self.variance / (self.total_variance or 1.0)

    def project(self, X: Any) -> np.ndarray:
        """Coordinates of rows on the axes, shape (rows, axes)."""
        return _Centred(X, self.mean).times(self.components.T)


class _Centred:
    """``X − mean``: centred one block at a time, or after each product where that cannot cancel."""

    def __init__(self, X: Any, mean: np.ndarray) -> None:
        self.sparse = hasattr(X, "tocsr")
        self.X: Any = X.tocsr().astype(np.float64, copy=False) if self.sparse else np.asarray(X)
        self.dtype = np.float32 if self.X.dtype in (np.float16, np.float32) else np.float64
        self.mean = mean
        self.after_products = self.sparse

    def allow_late_centring(self, sum_of_squares: float) -> None:
        small_mean = self.X.shape[0] * self.mean @ self.mean < MEAN_TO_SPREAD**2 * sum_of_squares
        self.after_products |= bool(small_mean) and self.X.dtype == self.dtype

    def blocks(self, axis: int) -> Iterator[tuple[slice, np.ndarray]]:
        X = self.X.tocsc() if self.sparse and axis else self.X
        mean = self.mean.astype(self.dtype)
        step = min(max(BLOCK_VALUES // X.shape[1 - axis], 256), BLOCK_LINES)
        for start in range(0, X.shape[axis], step):
            span = slice(start, start + step)
            block = X[:, span] if axis else X[span]
            block = block.toarray() if self.sparse else block
            yield span, np.subtract(block, mean[span] if axis else mean, dtype=self.dtype)

    def times(self, right: np.ndarray) -> np.ndarray:
        right = right.astype(self.dtype)
        if self.after_products:
            return self.X @ right - self.mean @ right
        product = np.empty((len(self.X), right.shape[1]), self.dtype)
        for span, block in self.blocks(0):
            product[span] = block @ right
        return product

    def transposed_times(self, right: np.ndarray) -> np.ndarray:
        right = right.astype(self.dtype)
        if self.after_products:
            return (right.T @ self.X - np.outer(right.sum(axis=0, dtype=np.float64), self.mean)).T
        product = np.zeros((right.shape[1], self.X.shape[1]))
        for span, block in self.blocks(0):
            product += right[span].T @ block
        return product.T

    def centre(self) -> float:
        """Take the column means as ``mean``, and return the sum of squares about them."""
        X, n_rows, shift = self.X, self.X.shape[0], self.mean.astype(self.dtype)
        if self.sparse:
            sums, squares = np.asarray(X.sum(axis=0)).ravel(), X.power(2).sum()
        else:
            # Shift first: raw sums of squares cancel in float32.
            shift = X[:: max(n_rows // 31, 1)].mean(axis=0, dtype=np.float64).astype(self.dtype)
            sums, squares, step = np.zeros(X.shape[1]), 0.0, max(CACHED_VALUES // X.shape[1], 16)
            for start in range(0, n_rows, step):
                block = np.subtract(X[start : start + step], shift, dtype=self.dtype)
                sums += np.ones(len(block), self.dtype) @ block
                squares += float(block.ravel("K") @ block.ravel("K"))
        self.mean = shift + sums / n_rows
        return max(float(squares - sums @ sums / n_rows), 0)


def principal_axes(X: Any, n_axes: int, *, center: bool = True, seed: int = 0) -> Axes:
    """Find the directions along which the rows of a matrix vary most.

    The answer is exact, from the smaller Gram matrix, when the rows or the columns number at most
    240, or about nine for each axis. Otherwise it comes from a randomised block Krylov search.

    Parameters
    ----------
    X
        Samples × features, dense or sparse, finite. Products of float32 input stay in float32.
    n_axes
        Fewer are returned if the matrix has lower rank, but never none. In float32, an axis with
        under 1e-5 of the first one's variance is lost in rounding.
    center
        Whether to subtract the column means.
    seed
        For the randomised search.

    References
    ----------
    Musco and Musco (2015), arXiv:1504.05477.

    Examples
    --------
    >>> axes = principal_axes(np.array([[0.0, 0], [3, 4], [6, 8]]), 2)
    >>> axes.components.round(2), axes.explained.round(2)
    (array([[0.6, 0.8]]), array([1.]))
    """
    if n_axes < 1:
        raise UsageError(f"n_axes must be at least 1, not {n_axes}.")
    if len(np.shape(X)) != 2 or 0 in np.shape(X):
        raise InputError(f"Principal axes need rows and columns; the shape is {np.shape(X)}.")
    n_rows, n_columns = np.shape(X)
    centred = _Centred(X, np.zeros(n_columns))
    with np.errstate(invalid="ignore"):
        total = centred.centre()
    if not np.isfinite(centred.mean).all():
        column = int(np.argmin(np.isfinite(centred.mean))) + 1
        raise InputError(f"Column {column} has missing or infinite values; fill or drop them.")
    if not center:
        total += n_rows * float(centred.mean @ centred.mean)
        centred.mean = np.zeros(n_columns)
    centred.allow_late_centring(total)

    n_axes = min(n_axes, n_rows, n_columns)
    is_small = min(n_rows, n_columns) <= EXACT_FACTOR * math.prod(_rounds_and_width(n_axes))
    search = _exact if is_small else _krylov
    squares, directions = search(centred, n_axes, seed)
    rank = max(int((squares > squares[0] * 64 * np.finfo(centred.dtype).eps).sum()), 1)
    components = np.ascontiguousarray(orthonormal(directions[:, :rank]).T)
    components *= np.sign(components[np.arange(rank), np.abs(components).argmax(axis=1)])[:, None]
    divisor = max(n_rows - 1, 1)
    return Axes(centred.mean, components, squares[:rank].clip(0) / divisor, total / divisor)


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Q of a QR factorisation: by Cholesky, which is far faster, unless that loses accuracy."""
    columns = columns.astype(np.float64, copy=False)
    gram = columns.T @ columns
    lengths = np.sqrt(gram.diagonal())
    if lengths.all():
        cosines = gram / np.outer(lengths, lengths)
        if np.linalg.eigvalsh(cosines)[0] > 1e-8:
            return columns @ (np.linalg.inv(np.linalg.cholesky(cosines)) / lengths).T
    return np.linalg.qr(columns)[0]


def _leading(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of a symmetric matrix and their vectors, in decreasing order."""
    if len(gram) <= 500:  # Quicker than importing SciPy's partial solver.
        values, vectors = np.linalg.eigh(gram)
    else:
        from scipy.linalg import eigh

        values, vectors = eigh(gram, subset_by_index=(len(gram) - count, len(gram) - 1))
        if len(values) < count:  # LAPACK's partial solver can miss tied eigenvalues.
            values, vectors = np.linalg.eigh(gram)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _exact(centred: _Centred, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    wide = centred.X.shape[1] > centred.X.shape[0]
    gram = np.zeros((min(centred.X.shape),) * 2)
    for _, block in centred.blocks(int(wide)):
        gram += block @ block.T if wide else block.T @ block
    squares, vectors = _leading(gram.astype(centred.dtype), count)
    return squares.astype(np.float64), centred.transposed_times(vectors) if wide else vectors


def _krylov(centred: _Centred, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The best axes within the span of all power iterations, which beat the last one's alone."""
    (rounds, width), dtype = _rounds_and_width(count), centred.dtype
    basis: Any = np.empty((rounds * width, centred.X.shape[0]), dtype)
    images: Any = np.empty((rounds * width, centred.X.shape[1]), dtype)
    directions = np.random.default_rng(seed).standard_normal((images.shape[1], width))
    for done in range(0, len(basis), width):
        block = centred.times(directions)
        block = orthonormal(block - basis[:done].T @ (basis[:done] @ block)).astype(dtype)
        directions = centred.transposed_times(block)
        basis[done : done + width], images[done : done + width] = block.T, directions.T
    # Rounding leaves the blocks not quite orthogonal, and in a matrix of low rank they repeat.
    lengths, turn = np.linalg.eigh((basis @ basis.T).astype(np.float64))
    whitening = turn[:, lengths > 0.01] / np.sqrt(lengths[lengths > 0.01])
    squares, rotation = _leading(whitening.T @ (images @ images.T) @ whitening, count)
    return squares, images.T @ (whitening @ rotation).astype(dtype)


def _rounds_and_width(count: int) -> tuple[int, int]:
    return (5, 16) if count <= 16 else (6, max(count // 2, 16))
