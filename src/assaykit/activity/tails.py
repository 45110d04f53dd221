"""Two-sided p-values from a Johnson SU law that has the null's first four moments."""

from typing import Any

from assaykit.compute.backend import CPU, Backend

SMALLEST_PVALUE = 1e-300
# Beyond this excess kurtosis four moments describe the tail poorly.
HEAVY_KURTOSIS = 2.0
_NORMAL_KURTOSIS = 1e-4


def johnson_pvalue(z: Any, skewness: Any, kurtosis: Any, *, backend: Backend = CPU) -> Any:
    """P(|Z| ≥ |z|) for a standardised Z with the given skewness and excess kurtosis.

    Z = (sinh((U − γ)/δ) + h√w)/L for a standard normal U, with w = exp(1/δ²).

    >>> import numpy as np
    >>> johnson_pvalue(np.array([3.0]), np.array([0.5]), np.array([1.0])).round(6)
    array([0.007345])
    """
    xp = backend.xp
    size = xp.abs(z)
    w, m = _fit(skewness * skewness, xp.maximum(kurtosis, _NORMAL_KURTOSIS), xp)
    # The two tails swap with the sign of the skewness, so their sum needs only the size of h.
    h2 = xp.maximum((w + 1) / (2 * w) * ((w - 1) / m - 1), 0)
    h = xp.sqrt(h2)
    stretched = size * xp.sqrt((w - 1) * (w * (h2 + 0.5) + 0.5))
    delta, offset, centre = 1 / xp.sqrt(xp.log(w)), xp.arcsinh(h), h * xp.sqrt(w)
    upper = delta * (xp.arcsinh(centre - stretched) - offset)
    lower = delta * (offset - xp.arcsinh(centre + stretched))
    is_normal = kurtosis < _NORMAL_KURTOSIS
    pvalue = backend.special.ndtr(xp.where(is_normal, -size, upper))
    pvalue += backend.special.ndtr(xp.where(is_normal, -size, lower))
    return xp.clip(pvalue, SMALLEST_PVALUE, 1.0)


def _fit(squared_skewness: Any, kurtosis: Any, xp: Any) -> tuple[Any, Any]:
    """Solve for w, between its log-normal and its symmetric value, and return it with M(w)."""
    total = kurtosis + 6
    high = xp.sqrt(xp.sqrt(2 * kurtosis + 4) - 1)
    low = xp.minimum(1 + kurtosis / 16, high)
    for _ in range(5):
        low -= (((low + 2) * low + 3) * low * low - total) / (((4 * low + 6) * low + 6) * low)
    most = (low - 1) * (low + 2) ** 2
    target = xp.minimum(squared_skewness, 0.99 * most)

    def m_of(w: Any) -> Any:
        return xp.sqrt(4 + 2 * (w * w - total / ((w + 2) * w + 3))) - 2

    earlier, earlier_gap, w, gap = low, most - target, high, -target
    noise = 1e-13 * (most + 1)
    for _ in range(4):
        # Once converged, the gaps are rounding noise and their ratio means nothing.
        change = gap - earlier_gap
        change = xp.where(xp.abs(change) > noise, change, 1e300)
        earlier, earlier_gap, w = w, gap, w - gap * (w - earlier) / change
        m = m_of(w)
        gap = (w - 1 - m) * (w + 2 + m / 2) ** 2 - target
    return w, m
