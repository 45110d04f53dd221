"""Logistic paths for any input: our solver where it applies, and scikit-learn's elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax, softmax

from assaykit.compute.blocks import run_blocks
from assaykit.errors import InputError
from assaykit.notices import warn
from assaykit.validation.fits import LogisticFits, column_moments, fit_logistic, live_columns

MAX_ITERATIONS = 5000
# Where scikit-learn's solver stops, and where each solver may stop when fits are only ranked.
GRADIENT = 1e-5
ROUGH_GRADIENT = 1e-3
ROUGH_EXCESS = 1e-4
# The intercept of a class that a fit never saw, so that it is never called.
UNSEEN_LOGIT = -30.0


def logistic_path(
    X: Any,
    codes: np.ndarray,
    weights: np.ndarray,
    *,
    Cs: np.ndarray,
    standardize: bool,
    scaling_weights: np.ndarray,
    n_classes: int | None = None,
    rough: bool = False,
) -> LogisticFits:
    """Like :func:`fit_logistic`, with an axis of outputs: one for two classes, else one each.

    ``coef`` is Cs × fits × outputs × features, and ``logits`` Cs × fits × samples × outputs.
    """
    n_classes = n_classes or int(codes.max()) + 1
    if n_classes == 2 and not sparse.issparse(X):
        fits = fit_logistic(
            X,
            codes,
            weights,
            Cs=Cs,
            standardize=standardize,
            scaling_weights=scaling_weights,
            tolerance=ROUGH_EXCESS if rough else None,
        )
        return replace(
            fits,
            coef=fits.coef[:, :, None],
            intercept=fits.intercept[..., None],
            logits=fits.logits[..., None],
        )

    mean, variance = moments(X, scaling_weights)
    live = live_columns(variance) if standardize else variance > 0
    spread = np.where(live, np.sqrt(variance) if standardize else 1.0, np.inf)

    def solve(fit: int) -> list[tuple[np.ndarray, ...]]:
        if sparse.issparse(X):
            centre, scaled = (
                0 * mean[fit],
                sparse.csr_array(X) @ sparse.diags_array(1 / spread[fit]),
            )
        else:
            centre, scaled = mean[fit], (X - mean[fit]) / spread[fit]
        steps = _warm_started(
            scaled,
            codes,
            weights[fit],
            Cs=Cs,
            n_classes=n_classes,
            tolerance=ROUGH_GRADIENT if rough else GRADIENT,
        )
        return [(w / spread[fit], b - w / spread[fit] @ centre, *rest) for w, b, *rest in steps]

    solved = run_blocks(solve, range(len(weights)), label="Fitting logistic models")
    coef, intercept, logits, converged, objective = (
        np.array([[steps[at][field] for steps in solved] for at in range(len(Cs))])
        for field in range(5)
    )
    if not converged.all():
        warn("A logistic fit did not converge; standardise the features or try a smaller C.")
    traces = [list(at_C[:, None]) for at_C in objective]
    return LogisticFits(coef, intercept, logits, converged, traces, live)


def moments(X: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """:func:`column_moments` for dense or sparse input."""
    if not sparse.issparse(X):
        return column_moments(X, weights)
    if not np.isfinite(X.data).all():
        raise InputError("The sparse matrix has NaN or infinite values; fill them in or drop them.")
    shares = weights / weights.sum(axis=1, keepdims=True)
    mean, square = shares @ X, shares @ X.astype(np.float64).power(2)
    return mean, np.where(square - mean**2 > 1e-12 * square, square - mean**2, 0)


def _warm_started(
    X: Any,
    codes: np.ndarray,
    weights: np.ndarray,
    *,
    Cs: np.ndarray,
    n_classes: int,
    tolerance: float,
) -> list[tuple[Any, ...]]:
    """For each C: coefficients, intercepts, logits, whether it converged, and the objective."""
    from sklearn.linear_model import LogisticRegression

    rows = np.flatnonzero(weights)
    training, model = (
        X[rows],
        LogisticRegression(warm_start=True, max_iter=MAX_ITERATIONS, tol=tolerance),
    )
    steps = []
    for C in Cs:
        model.set_params(C=C).fit(training, codes[rows], sample_weight=weights[rows])
        coef, intercept = model.coef_.astype(np.float64), model.intercept_.astype(np.float64)
        if n_classes > 2:
            seen = model.classes_[-len(coef) :]
            coef, intercept = np.zeros((n_classes, X.shape[1])), np.full(n_classes, UNSEEN_LOGIT)
            intercept[model.classes_] = 0
            coef[seen], intercept[seen] = model.coef_, model.intercept_
        logits = X @ coef.T + intercept
        every = logits if n_classes > 2 else np.column_stack([0 * logits, logits])
        loss = -weights[rows] @ log_softmax(every, axis=1)[rows, codes[rows]]
        done = model.n_iter_.max() < MAX_ITERATIONS
        steps.append((coef, intercept, logits, done, loss + (coef**2).sum() / (2 * C)))
    return steps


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
