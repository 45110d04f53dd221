"""Checked persistence diagrams, and twelve statistics of one."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assaykit.errors import InputError

STATISTICS = (
    "count",
    *(f"length_{name}" for name in ("mean", "sd", "max", "min", "sum", "median", "entropy")),
    *(f"{end}_{name}" for end in ("birth", "death") for name in ("mean", "sd")),
)


def as_bars(diagram: ArrayLike) -> np.ndarray:
    """A diagram as float64 (birth, death) or (birth, image death, death) rows."""
    try:
        bars = np.asarray(diagram, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"A diagram is an array of bars, not this {type(diagram).__name__}. Choose one, such "
            "as rips(points)[1] or sixpack(a, b)['kernel'][1]."
        ) from None
    if bars.ndim == 2 and bars.shape[1] in (2, 3):
        return bars
    if bars.size == 0:
        return np.empty((0, 2))
    raise InputError(
        "A diagram needs (birth, death) or (birth, image death, death) rows, but this one has "
        f"shape {bars.shape}. Pass a list with one diagram for each sample."
    )


def finite_mask(bars: np.ndarray) -> np.ndarray:
    """Which bars die, having checked that all are born, and none dies before its birth."""
    valid = np.isfinite(bars[:, 0]) & (bars[:, -1] >= bars[:, 0])
    if not valid.all():
        raise InputError(
            f"The bar {bars[~valid][0].tolist()} needs a finite birth and a death at or after it."
        )
    return bars[:, -1] < np.inf


def diagram_statistics(diagram: ArrayLike) -> pd.Series:
    """Twelve statistics of a diagram's finite bars; all are 0 for an empty diagram.

    They are the count; the mean, sd, max, min, sum, median and entropy of the lengths; and the
    mean and sd of the births and of the deaths. Standard deviations divide by the count. The
    entropy is −Σ q ln q, where q is a bar's share of the summed length.

    Examples
    --------
    >>> statistics = diagram_statistics([[0, 1], [0, 3], [0, float("inf")]])
    >>> statistics[["count", "length_mean", "length_max"]].tolist()
    [2.0, 2.0, 3.0]
    """
    bars = as_bars(diagram)
    return pd.Series(statistic_values(bars[finite_mask(bars)]), STATISTICS)


def statistic_values(bars: np.ndarray) -> np.ndarray:
    """:func:`diagram_statistics` of a checked diagram, as an array."""
    bars = bars[bars[:, -1] < np.inf]
    n = len(bars)
    if not n:
        return np.zeros(len(STATISTICS))
    lengths = np.sort(bars[:, -1] - bars[:, 0])
    columns = np.array([lengths, bars[:, 0], bars[:, -1]])
    sums = columns.sum(axis=1)
    means = sums / n
    sds = np.sqrt(np.square(columns - means[:, None]).sum(axis=1) / n)
    shares = lengths[lengths > 0] / (sums[0] or 1)
    median = (lengths[(n - 1) // 2] + lengths[n // 2]) / 2
    entropy = abs(shares @ np.log(shares))
    of_lengths = means[0], sds[0], lengths[-1], lengths[0], sums[0], median, entropy
    return np.array([n, *of_lengths, means[1], sds[1], means[2], sds[2]])
