"""Logistic fits that differ in their rows, weights or labels, along a path of C values."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from assaykit.compute.blocks import run_blocks, spans
from assaykit.compute.progress import progress
from assaykit.notices import warn
from assaykit.validation import columns
from assaykit.validation.losses import UNSEEN_LOGIT, Loss, ManyClasses, TwoClasses
from assaykit.validation.row_space import is_wide, row_space
from assaykit.validation.solver import ROUGH, Solver

WIDE_BLOCK_VALUES = 2**22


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


def logistic_path(
    X: Any,
    codes: np.ndarray,
    weights: np.ndarray,
    *,
    Cs: np.ndarray,
    standardize: bool,
    scaling_weights: np.ndarray,
    n_classes: int | None = None,
    start: LogisticFits | None = None,
    tolerance: float | None = None,
) -> LogisticFits:
    """Like :func:`fit_logistic`, for sparse input and many classes too, and without its checks.

    Results have an axis of outputs, one for two classes and else one each: ``coef`` is Cs × fits ×
    outputs × features, and ``logits`` Cs × fits × samples × outputs.
    """
    n_classes = n_classes or int(codes.max()) + 1
    mean, variance = columns.moments(X, scaling_weights)
    live = columns.live_columns(variance) if standardize else variance > 0
    penalty = np.where(live, variance if standardize else 1.0, 0.0)
    if not sparse.issparse(X) and is_wide(int(weights.any(axis=0).sum()), X.shape[1]):
        options = {"Cs": Cs, "n_classes": n_classes, "tolerance": tolerance}
        return _fit_wide(X, codes, weights, mean=mean, penalty=penalty, options=options)

    centre = mean.mean(axis=0) * (not sparse.issparse(X))
    centre = centre.astype(np.float32) if X.dtype == np.float32 else centre
    spread = np.sqrt(
        variance.mean(axis=0) if standardize else np.full(len(centre), variance.mean())
    )
    spread[~live.any(axis=0)] = np.inf
    is_single = X.size > columns.FLOAT64_VALUES or (tolerance or 0) >= ROUGH
    dtype = np.float32 if is_single else np.float64
    loss: Loss
    if n_classes == 2:
        loss = TwoClasses(np.broadcast_to(codes, weights.shape), weights, dtype)
    else:
        loss = ManyClasses(codes, weights, dtype, n_classes)
    ones = np.ones((len(weights), 1), bool)
    design = columns.design_matrix(X, centre, spread, dtype)
    solver = Solver(design, loss, np.hstack([live, ones]), tolerance=tolerance)
    typical = 1.0 if standardize else 1 / (variance.mean() or 1)
    scaled_penalty = np.hstack([np.where(live, penalty / spread**2, typical), 0 * ones])
    guess = np.zeros((*loss.prior.shape, design.shape[1]))
    guess[..., -1] = loss.prior
    if start is not None:
        coef = start.coef[-1].reshape(-1, guess.shape[1], len(centre))
        guess[..., :-1] = coef * np.where(np.isinf(spread), 0, spread)
        guess[..., -1] = start.intercept[-1].reshape(coef.shape[:2]) + coef @ centre

    solved: list[np.ndarray] = []
    logits, converged, traces = [], [], []
    with progress("Fitting logistic models", len(Cs)) as advance:
        for C in Cs:
            ahead = _next_start(solved, Cs, guess.reshape(len(guess), -1))
            point, done, trace = solver.solve(scaled_penalty / C, ahead)
            solved.append(point.coef)
            logits.append(point.logits.swapaxes(1, 2))
            converged.append(done)
            traces.append([steps[np.append(True, np.diff(steps) != 0)] for steps in trace.T])
            if not done.all():
                warn(f"A logistic fit at C = {C:g} did not converge; try a smaller C.")
            advance(1)
    points = np.reshape(solved, (len(Cs), *guess.shape))
    coef, unseen = points[..., :-1] / spread, (UNSEEN_LOGIT * ~loss.seen).astype(dtype)
    intercept = points[..., -1] - coef @ centre + unseen
    all_logits = np.array(logits)
    all_logits += unseen[:, None]
    return LogisticFits(coef, intercept, all_logits, np.array(converged), traces, live)


def _next_start(solved: list[np.ndarray], path: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Continue the last two solutions in a straight line against log C."""
    if len(solved) < 2:
        return solved[-1] if solved else first
    before, ahead = np.diff(np.log(path[len(solved) - 2 : len(solved) + 1]))
    reach = np.clip(ahead / before, 0, 1) if before else 0
    return solved[-1] + reach * (solved[-1] - solved[-2])


def _fit_wide(
    X: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    *,
    mean: np.ndarray,
    penalty: np.ndarray,
    options: dict[str, Any],
) -> LogisticFits:
    """Solve in the span of each fit's rows. Fits with the same rows and scaling share theirs."""
    blocks = spans(X.shape[1], WIDE_BLOCK_VALUES // len(X))
    scales = np.divide(1, np.sqrt(penalty), out=np.zeros(penalty.shape), where=penalty > 0)
    alike: dict[bytes, list[int]] = {}
    for fit in range(len(weights)):
        alike.setdefault((weights[fit] > 0).tobytes() + scales[fit].tobytes(), []).append(fit)

    def solve(fits: list[int]) -> LogisticFits:
        rows, centre, scale = weights[fits[0]] > 0, mean[fits[0]], scales[fits[0]]

        def scaled(span: slice) -> np.ndarray:
            return (X[rows, span] - centre[span]) * scale[span]

        gram = reduce(np.add, (part @ part.T for part in map(scaled, blocks)))
        coordinates, basis = row_space(gram)
        own, labels = weights[fits][:, rows], (codes[fits] if codes.ndim == 2 else codes)[..., rows]
        narrow = logistic_path(
            coordinates, labels, own, standardize=False, scaling_weights=own, **options
        )
        shape, dual = narrow.intercept.shape, (narrow.coef @ basis.T).reshape(-1, len(basis))
        coef = np.hstack([dual @ scaled(span) for span in blocks]) * scale
        products = sum(coef[:, span] @ (X[:, span] - centre[span]).T for span in blocks)
        logits = np.reshape(products, (*shape, -1)).swapaxes(2, 3) + narrow.intercept[:, :, None]
        coef = coef.reshape(*shape, -1)
        return replace(narrow, coef=coef, intercept=narrow.intercept - coef @ centre, logits=logits)

    parts = run_blocks(solve, list(alike.values()), label="Fitting logistic models")
    order = np.argsort(np.concatenate(list(alike.values())))
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts], axis=1)[:, order]
        for name in ("coef", "intercept", "logits", "converged")
    }
    traces = [list(chain(*at_C)) for at_C in zip(*(part.traces for part in parts), strict=True)]
    return LogisticFits(
        **arrays, traces=[[at_C[fit] for fit in order] for at_C in traces], live=penalty > 0
    )


def class_weighted(weights: np.ndarray, codes: np.ndarray, class_weight: str | None) -> np.ndarray:
    """Row weights, fits × samples; ``"balanced"`` gives each fit's classes equal totals."""
    if class_weight is None:
        return weights
    totals = np.array([np.bincount(codes, row) for row in weights])
    even = totals.sum(axis=1, keepdims=True) / np.count_nonzero(totals, axis=1, keepdims=True)
    return weights * (even / np.where(totals > 0, totals, 1))[:, codes]


def probabilities(logits: np.ndarray) -> np.ndarray:
    """Samples × classes, from one logit per sample (two classes) or one per class."""
    logits = np.asarray(logits, dtype=np.float64).reshape(len(logits), -1)
    return expit(logits * [-1, 1]) if logits.shape[1] == 1 else softmax(logits, axis=1)


def within_one_se(losses: Any) -> np.ndarray:
    """Mark the settings whose mean loss is within one standard error of the lowest.

    Parameters
    ----------
    losses
        Settings × folds. With the strongest penalty first, ``argmax`` of the result picks it.

    Examples
    --------
    >>> within_one_se([[0.9, 0.8], [0.5, 0.5], [0.3, 0.6]])
    array([False,  True,  True])
    """
    losses = np.asarray(losses, dtype=np.float64)
    losses = losses[:, ~np.isnan(losses).any(axis=0)]
    means = losses.mean(axis=1)
    best = losses[means.argmin()]
    return means <= means.min() + (best.std(ddof=1) / np.sqrt(len(best)) if len(best) > 1 else 0)
