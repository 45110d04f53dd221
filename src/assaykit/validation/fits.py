"""Many two-class logistic regressions on one matrix, as one call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from assaykit.errors import InputError, UsageError
from assaykit.validation.paths import LogisticFits, logistic_path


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
    scaling = (
        weights if scaling_weights is None else np.broadcast_to(scaling_weights, weights.shape)
    )
    fits = logistic_path(
        X,
        positive.astype(np.int8),
        weights,
        Cs=path,
        standardize=standardize,
        scaling_weights=scaling,
        n_classes=2,
        start=start,
        tolerance=tolerance,
    )
    single: dict[str, Any] = {"intercept": fits.intercept[..., 0], "logits": fits.logits[..., 0]}
    return replace(fits, coef=fits.coef[:, :, 0], **single)


def checked_path(Cs: Any) -> np.ndarray:
    """C values as an array."""
    path = np.atleast_1d(np.asarray(Cs, dtype=np.float64))
    if path.ndim != 1 or not len(path) or not (np.isfinite(path) & (path > 0)).all():
        raise UsageError(f"Cs must be positive, finite numbers, not {Cs!r}.")
    return path
