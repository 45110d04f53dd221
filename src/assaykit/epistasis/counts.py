"""The negative binomial loss, with variance μ + θμ², and the step that fits log θ."""

import numpy as np
from scipy.special import digamma, gammaln, polygamma, xlogy

LOGTHETA_RANGE = (-12.0, 5.0)


def count_losses(count: np.ndarray, mean: np.ndarray, logtheta: np.ndarray) -> np.ndarray:
    """Negative log-likelihoods."""
    size = np.exp(-logtheta)
    choices = gammaln(count + size) - gammaln(size) - gammaln(count + 1)
    return (count + size) * np.log1p(mean / size) - xlogy(count, mean / size) - choices


class Dispersion:
    """One condition's loss as a function of log θ. Gamma functions see only distinct counts."""

    def __init__(self, count: np.ndarray, weight: np.ndarray) -> None:
        self.count, self.weight = count, weight
        self.distinct, inverse = np.unique(count, return_inverse=True)
        self.totals = np.bincount(inverse, weight, len(self.distinct))

    def own_part(self, logtheta: float) -> float:
        """The terms of the loss that hold θ but not the mean."""
        size = np.exp(-logtheta)
        choices = gammaln(self.distinct + size) - gammaln(size)
        return float(-self.totals @ (self.distinct * logtheta + choices))

    def _loss(self, logtheta: float, mean: np.ndarray) -> float:
        size = np.exp(-logtheta)
        return self.own_part(logtheta) + self.weight @ ((self.count + size) * np.log1p(mean / size))

    def improved(self, logtheta: float, mean: np.ndarray) -> tuple[float, float]:
        """Log θ after a safeguarded Newton step, and the KKT residual before it."""
        size = np.exp(-logtheta)
        total = size + mean
        first = self.weight @ (np.log1p(mean / size) + (self.count - mean) / total)
        first -= self.totals @ (digamma(self.distinct + size) - digamma(size))
        second = self.weight @ (-mean / (size * total) - (self.count - mean) / total**2)
        second -= self.totals @ (polygamma(1, self.distinct + size) - polygamma(1, size))
        gradient = -size * first
        curvature = max(size**2 * second - gradient, abs(gradient), 1e-300)
        step = np.clip(logtheta - gradient / curvature, *LOGTHETA_RANGE) - logtheta
        # Close to the optimum, rounding hides the gain of a step that is certain to have one.
        before = self._loss(logtheta, mean) if abs(step) > 0.01 else np.inf
        while abs(step) > 0.01 and self._loss(logtheta + step, mean) > before:
            step /= 2
        return float(logtheta + step), abs(float(gradient)) if step else 0.0
