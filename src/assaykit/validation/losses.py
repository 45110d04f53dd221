"""The logistic loss of two classes or of many. Logits are fits × outputs × rows."""

from typing import Any

import numpy as np
from scipy.special import softmax

from assaykit.errors import InputError

# The logit of a class that a fit never saw, so that it is never called.
UNSEEN_LOGIT = -30.0


class TwoClasses:
    """Σᵢ sᵢ log(1 + exp(−yᵢ zᵢ)), with one output. ``codes`` and ``weights`` are fits × rows."""

    def __init__(self, codes: np.ndarray, weights: np.ndarray, dtype: Any) -> None:
        self.signs, self.weights = (2.0 * codes - 1).astype(dtype), weights.astype(dtype)
        totals = np.array([(weights * (codes == code)).sum(axis=1) for code in (0, 1)])
        if not totals.all():
            raise InputError("Each logistic fit needs samples of both classes with weight above 0.")
        self.prior = np.log(totals[1] / totals[0])[:, None]
        self.seen = np.ones(self.prior.shape, bool)

    def __call__(
        self, logits: np.ndarray, fits: np.ndarray, rows: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each fit's loss, and its derivative by the logits."""
        signs, weights = self.signs[fits, rows], self.weights[fits, rows]
        margins = logits[:, 0] * signs
        odds = np.exp(-np.minimum(np.abs(margins), 60))
        losses = weights * (np.log1p(odds) - np.minimum(margins, 0))
        wrong = np.maximum(odds, margins < 0) / (-1 - odds)
        return losses.sum(axis=1, dtype=np.float64), (wrong * weights * signs)[:, None]

    def curvatures(self, logits: np.ndarray, fits: np.ndarray) -> np.ndarray:
        odds = np.exp(-np.abs(logits).clip(max=40))
        return self.weights[fits, None] * odds / (1 + odds) ** 2


class ManyClasses:
    """The softmax cross-entropy, with an output for each class. All fits have the same labels."""

    def __init__(self, codes: np.ndarray, weights: np.ndarray, dtype: Any, n_classes: int) -> None:
        self.is_true, self.weights = codes == np.arange(n_classes)[:, None], weights.astype(dtype)
        totals = weights @ self.is_true.T
        self.seen = totals > 0
        logs = np.log(np.where(self.seen, totals, 1))
        self.prior = (logs - logs.mean(axis=1, where=self.seen, keepdims=True)) * self.seen

    def __call__(
        self, logits: np.ndarray, fits: np.ndarray, rows: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        is_true, weights = self.is_true[:, rows], self.weights[fits, rows]
        logits = self._of_seen(logits, fits)
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits.clip(-60))
        # Summing the wrong classes apart keeps a tiny loss from being lost beside 1.
        right, wrong = (odds * is_true).sum(axis=1), (odds * ~is_true).sum(axis=1)
        losses = weights * (np.log1p(wrong + (right - 1)) - (logits * is_true).sum(axis=1))
        slopes = np.where(is_true, -wrong[:, None], odds) * (weights / (right + wrong))[:, None]
        return losses.sum(axis=1, dtype=np.float64), slopes

    def curvatures(self, logits: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Each class's own; how the classes pull on each other is left to L-BFGS."""
        shares = softmax(self._of_seen(logits, fits), axis=1).clip(1e-7, 1 - 1e-7)
        return self.weights[fits, None] * shares * (1 - shares)

    def _of_seen(self, logits: np.ndarray, fits: np.ndarray) -> np.ndarray:
        return np.where(self.seen[fits, :, None], logits, logits.dtype.type(-1e4))


Loss = TwoClasses | ManyClasses
