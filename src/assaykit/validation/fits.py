"""Logistic fits that differ in their rows, weights or labels, along a path of C values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack

from assaykit.compute.blocks import map_blocks, run_blocks, spans
from assaykit.compute.progress import progress
from assaykit.errors import InputError, UsageError
from assaykit.notices import warn
from assaykit.validation.solver import Solver

DEAD_SHARE = 1e-4
FLOAT64_VALUES = 2**21
FLOAT32_TOLERANCE = 1e-6
ROW_SPACE_ROWS = 3000
BLOCK_VALUES = 2**19


@dataclass(frozen=True)
class LogisticFits:
    """Every fit at every C, on the input's scale.

    Attributes
    ----------
    coef, intercept
        Shapes (Cs, fits, features) and (Cs, fits).
    logits
        Shape (Cs, fits, samples), for held-out samples too.
    converged
        Shape (Cs, fits).
    traces
        For each C and fit, the objective at each step, from its warm start.
    live
        Shape (fits, features): False where a column was too nearly constant to use.
    """

    coef: np.ndarray
    intercept: np.ndarray
    logits: np.ndarray
    converged: np.ndarray
    traces: list[list[np.ndarray]]
    live: np.ndarray


def fit_logistic(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    Cs: float | Sequence[float] | np.ndarray = 1.0,
    standardize: bool = True,
    scaling_weights: Any = None,
    start: LogisticFits | None = None,
    tolerance: float | None = None,
) -> LogisticFits:
    """Fit many two-class logistic regressions on one dense matrix at once.

    Each fit minimises Σᵢ sᵢ log(1 + exp(−yᵢ (xᵢ·w + b))) + Σⱼ vⱼ wⱼ² / (2C), with y = ±1 and s
    its row weights. vⱼ is the variance of column j in that fit's own rows, which is the same as
    standardising them, or 1 without ``standardize``.

    Parameters
    ----------
    X
        Samples × features.
    y
        Whether each sample is positive: shape (samples,), or (fits, samples).
    weights
        Shape (fits, samples). A sample of weight 0 is held out and has no effect on that fit.
    Cs
        Inverse penalties. Each starts from the one before, so ascending order is fastest.
    standardize
        Columns whose deviation is below both 1e-4 and 1e-4 of the median then get coefficient 0.
    scaling_weights
        The weights for the variances, if not ``weights``.
    start
        Earlier fits, one or as many, whose last C gives the starting point.
    tolerance
        A fit stops when its estimated excess over the minimum is this share of its objective:
        by default 1e-8 for more than two million values, which are held in float32, else 1e-11.

    Examples
    --------
    >>> X, y = np.arange(6.0)[:, None], [0, 0, 1, 0, 1, 1]
    >>> fits = fit_logistic(X, y, [[1, 1, 1, 1, 1, 1], [1, 1, 0, 0, 1, 1]], Cs=[0.1, 1])
    >>> fits.coef[..., 0].round(2)
    array([[0.1 , 0.09],
           [0.51, 0.49]])
    """
    X, path = np.asarray(X), checked_path(Cs)
    positive = np.atleast_2d(np.asarray(y) > 0)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, dtype=np.float64)
    if X.ndim != 2 or {positive.shape[-1], weights.shape[-1]} != {len(X)}:
        raise InputError("X must be samples × features, and y and weights fits × samples.")
    positive, weights = np.broadcast_arrays(positive, weights)
    if not all(((weights * side).sum(axis=1) > 0).all() for side in (positive, ~positive)):
        raise InputError("Each logistic fit needs samples of both classes with weight above 0.")
    scaling = (
        weights if scaling_weights is None else np.broadcast_to(scaling_weights, weights.shape)
    )

    mean, variance = column_moments(X, scaling)
    live = live_columns(variance) if standardize else variance > 0
    penalty = np.where(live, variance if standardize else 1.0, 0.0)
    if X.shape[1] > len(X) and (weights > 0).sum(axis=1).max() <= ROW_SPACE_ROWS:
        return _fit_wide(
            X, positive, weights, path=path, mean=mean, penalty=penalty, tolerance=tolerance
        )

    centre, spread = mean.mean(axis=0), np.sqrt(variance.mean(axis=0))
    spread[~live.any(axis=0)] = np.inf
    ones = np.ones((len(weights), 1))
    single = X.size > FLOAT64_VALUES or (tolerance or 0) >= FLOAT32_TOLERANCE
    solver = Solver(
        _design(X, centre, spread, np.float32 if single else np.float64),
        2.0 * positive - 1,
        weights,
        np.hstack([live, ones]),
        tolerance=tolerance,
    )
    scaled_penalty = np.hstack([np.where(live, penalty / spread**2, 1.0), 0 * ones])
    guess = np.zeros(scaled_penalty.shape)
    if start is None:
        guess[:, -1] = np.log((weights * positive).sum(axis=1) / (weights * ~positive).sum(axis=1))
    else:
        guess[:, :-1] = start.coef[-1] * np.where(np.isinf(spread), 0, spread)
        guess[:, -1] = start.intercept[-1] + start.coef[-1] @ centre

    solved: list[np.ndarray] = []
    logits, converged, traces = [], [], []
    with progress("Fitting logistic models", len(path)) as advance:
        for C in path:
            point, done, trace = solver.solve(scaled_penalty / C, _next_start(solved, path, guess))
            solved.append(point.coef)
            logits.append(point.logits)
            converged.append(done)
            traces.append([steps[np.append(True, np.diff(steps) != 0)] for steps in trace.T])
            if not done.all():
                warn(f"A logistic fit at C = {C:g} did not converge; try a smaller C.")
            advance(1)
    coef = np.array(solved)[..., :-1] / spread
    intercept = np.array(solved)[..., -1] - coef @ centre
    return LogisticFits(coef, intercept, np.array(logits), np.array(converged), traces, live)


def checked_path(Cs: Any) -> np.ndarray:
    """C values as an array."""
    path = np.atleast_1d(np.asarray(Cs, dtype=np.float64))
    if path.ndim != 1 or not len(path) or not (np.isfinite(path) & (path > 0)).all():
        raise UsageError(f"Cs must be positive, finite numbers, not {Cs!r}.")
    return path


def _next_start(solved: list[np.ndarray], path: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Continue the last two solutions in a straight line against log C."""
    if len(solved) < 2:
        return solved[-1] if solved else first
    before, ahead = np.diff(np.log(path[len(solved) - 2 : len(solved) + 1]))
    reach = np.clip(ahead / before, 0, 1) if before else 0
    return solved[-1] + reach * (solved[-1] - solved[-2])


def column_moments(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, fits × columns, under each fit's row weights; constants get 0."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    shift = np.median(X[:: max(len(X) // 31, 1)], axis=0).astype(np.float64)

    def sums(rows: slice) -> np.ndarray:
        block = X[rows] - shift
        return np.array([shares[:, rows] @ block, shares[:, rows] @ np.square(block, out=block)])

    with np.errstate(invalid="ignore"):
        offset, square = reduce(
            np.add, map_blocks(sums, spans(len(X), max(BLOCK_VALUES // X.shape[1], 256)))
        )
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


def _design(X: np.ndarray, centre: np.ndarray, spread: np.ndarray, dtype: type) -> np.ndarray:
    """One standardised copy for all fits, with a column of ones."""
    design: np.ndarray = np.empty((len(X), X.shape[1] + 1), dtype)
    inverse = 1 / spread

    def fill(rows: slice) -> None:
        np.multiply(X[rows] - centre, inverse, out=design[rows, :-1], casting="same_kind")
        design[rows, -1] = 1

    run_blocks(fill, spans(len(X), BLOCK_VALUES // X.shape[1]))
    return design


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


def _fit_wide(
    X: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
    *,
    path: np.ndarray,
    mean: np.ndarray,
    penalty: np.ndarray,
    tolerance: float | None,
) -> LogisticFits:
    """With more columns than rows, solve in the span of each fit's rows, where its minimum is."""
    blocks = spans(X.shape[1], 8 * BLOCK_VALUES // len(X))
    scales = np.divide(1, np.sqrt(penalty), out=np.zeros(penalty.shape), where=penalty > 0)
    alike: dict[bytes, list[int]] = {}
    for fit in range(len(weights)):
        alike.setdefault((weights[fit] > 0).tobytes() + scales[fit].tobytes(), []).append(fit)

    def solve(fits: list[int]) -> tuple[np.ndarray, np.ndarray, LogisticFits]:
        rows, centre, scale = weights[fits[0]] > 0, mean[fits[0]], scales[fits[0]]

        def scaled(columns: slice) -> np.ndarray:
            return (X[rows, columns] - centre[columns]) * scale[columns]

        coordinates, basis = row_space(
            reduce(np.add, (part @ part.T for part in map(scaled, blocks)))
        )
        narrow = fit_logistic(
            coordinates,
            positive[fits][:, rows],
            weights[fits][:, rows],
            Cs=path,
            standardize=False,
            tolerance=tolerance,
        )
        dual = (narrow.coef @ basis.T).reshape(-1, len(basis))
        coef = np.hstack([dual @ scaled(columns) for columns in blocks]) * scale
        logits = sum(coef[:, columns] @ (X[:, columns] - centre[columns]).T for columns in blocks)
        logits = np.reshape(logits, (len(path), len(fits), -1)) + narrow.intercept[..., None]
        return coef.reshape(len(path), len(fits), -1), logits, narrow

    coefs, logits, narrow = zip(
        *run_blocks(solve, list(alike.values()), label="Fitting logistic models"), strict=True
    )
    order = np.argsort(np.concatenate(list(alike.values())))
    anchors = [fits[0] for fits in alike.values() for _ in fits]

    def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(parts, axis=1)[:, order]

    coef = joined(coefs)
    intercept = joined([part.intercept for part in narrow]) - (coef * mean[anchors][order]).sum(
        axis=2
    )
    traces = [
        [trace for part in narrow for trace in part.traces[index]] for index in range(len(path))
    ]
    return LogisticFits(
        coef,
        intercept,
        joined(logits),
        joined([part.converged for part in narrow]),
        [[at_C[fit] for fit in order] for at_C in traces],
        penalty > 0,
    )
