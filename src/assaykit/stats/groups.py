"""Two-group tests on every feature at once, and the false discovery rate.

Inputs are (samples, features), or one feature as a vector. NaN is missing. A feature that cannot
be tested, because it is constant or has too few values, gets NaN.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from assaykit.stats.moments import ROUNDING, Moments, moments
from assaykit.stats.ranks import exact_lower_tail, rank_sums

EXACT_GROUP_SIZE = 8


@dataclass(frozen=True)
class GroupTest:
    """Per feature: the statistic, its two-sided p-value, the effect size and degrees of freedom."""

    statistic: Any
    pvalue: Any
    effect: Any
    df: Any = None


def t_pvalue(t: ArrayLike, df: ArrayLike) -> Any:
    """The two-sided p-value of Student's t."""
    return 2 * special.stdtr(df, -np.abs(t))


def _summary(group: ArrayLike | Moments) -> Moments:
    return group if isinstance(group, Moments) else moments(group)


def _positive(values: Any) -> Any:
    return np.where(values > 0, values, np.nan)


def welch(case: ArrayLike | Moments, control: ArrayLike | Moments) -> GroupTest:
    """Welch's t-test: t = (m₁ − m₀) / √(s₁²/n₁ + s₀²/n₀). The effect is m₁ − m₀.

    Degrees of freedom are Welch and Satterthwaite's (Biometrika 34:28, 1947).

    >>> round(float(welch([5.0, 6.0, 7.0], [1.0, 2.0, 4.0]).pvalue), 3)
    0.032
    """
    case, control = _summary(case), _summary(control)
    first, second = case.variance / case.count, control.variance / control.count
    total = _positive(first + second)
    df = total**2 / (first**2 / (case.count - 1) + second**2 / (control.count - 1))
    effect = case.observed_mean - control.observed_mean
    t = effect / np.sqrt(total)
    return GroupTest(t, t_pvalue(t, df), effect, df)


def paired_t(case: ArrayLike, control: ArrayLike) -> GroupTest:
    """The t-test on the differences of paired rows. The effect is their mean.

    >>> float(paired_t([2.0, 4.0, 6.0], [1.0, 2.0, 3.0]).effect)
    2.0
    """
    gaps = moments(np.subtract(case, control, dtype=np.float64))
    effect = gaps.observed_mean
    t = effect / np.sqrt(_positive(gaps.variance) / gaps.count)
    return GroupTest(t, t_pvalue(t, gaps.count - 1), effect, gaps.count - 1)


def adjusted_paired_t(case: ArrayLike, control: ArrayLike, covariates: NDArray[Any]) -> GroupTest:
    """The t-test of the intercept when paired differences are regressed on ``covariates``.

    Those are (pairs, terms), and say what else differs within each pair, such as its batches.
    """
    if not covariates.any():
        return paired_t(case, control)
    gaps = np.subtract(case, control, dtype=np.float64)
    effect, t, df = np.full((3, gaps.shape[1]), np.nan)
    alike = defaultdict(list)
    for feature, present in enumerate(~np.isnan(gaps.T)):
        alike[present.tobytes()].append(feature)
    for present, features in alike.items():
        rows = np.frombuffer(present, bool)
        basis, lengths, _ = np.linalg.svd(covariates[rows], full_matrices=False)
        basis, values = basis[:, lengths > 1e-9], gaps[:, features][rows]
        ones = 1 - basis @ basis.sum(axis=0)
        if (weight := ones @ ones) > 1e-9 and (free := len(ones) - basis.shape[1] - 1):
            effect[features], df[features] = ones @ values / weight, free
            residual = values - basis @ (basis.T @ values) - np.outer(ones, effect[features])
            error = np.sqrt(_positive((residual**2).sum(axis=0)) / free / weight)
            t[features] = effect[features] / error
    return GroupTest(t, t_pvalue(t, df), effect, df)


def stratified_t(case: Moments, control: Moments) -> GroupTest:
    """The t-test of the group in a linear model that gives each stratum a mean of its own.

    Takes moments of (strata, features). The effect is the mean of the strata's differences,
    weighted by n₁n₀ / (n₁ + n₀).
    """
    sizes = case.count + control.count
    weights, gaps = case.count * control.count / np.maximum(sizes, 1), case.mean - control.mean
    weight = _positive(weights.sum(axis=0))
    effect = (weights * gaps).sum(axis=0) / weight
    residual = (case.squares + control.squares + weights * (gaps - effect) ** 2).sum(axis=0)
    rounding = (sizes * (ROUNDING * (abs(case.mean) + abs(control.mean))) ** 2).sum(axis=0)
    df = _positive(sizes.sum(axis=0) - (sizes > 0).sum(axis=0) - 1)
    t = effect / np.sqrt(np.where(residual > rounding, residual, np.nan) / df / weight)
    return GroupTest(t, t_pvalue(t, df), effect, df)


def point_biserial(case: ArrayLike | Moments, control: ArrayLike | Moments) -> GroupTest:
    """Correlation with membership of the case group: r = (m₁ − m₀) √(n₁n₀) / (n s).

    s is the standard deviation of all n values with divisor n, so r is Pearson's correlation.
    The effect is r, and the statistic is Student's pooled t.

    >>> round(float(point_biserial([3.0, 4.0], [1.0, 2.0]).effect), 3)
    0.894
    """
    case, control = _summary(case), _summary(control)
    both = case.merge(control)
    between = (case.observed_mean - control.observed_mean) * np.sqrt(
        case.count * control.count / _positive(both.count)
    )
    between = np.where(both.is_constant, np.nan, between)
    df = _positive(both.count - 2)[()]
    with np.errstate(divide="ignore"):
        t = between / np.sqrt((case.squares + control.squares) / df)
    return GroupTest(t, t_pvalue(t, df), np.clip(between / np.sqrt(both.squares), -1, 1), df)


def mann_whitney(case: ArrayLike, control: ArrayLike) -> GroupTest:
    """The Mann-Whitney U test. The effect is U / (n₁n₀), the area under the ROC curve.

    The p-value is exact for a feature without ties when a group has at most 8 values. Otherwise
    it is the normal approximation, corrected for ties and continuity.

    >>> round(float(mann_whitney([4.0, 5.0, 6.0], [1.0, 2.0, 3.0]).pvalue), 3)
    0.1
    """
    case, control = np.asarray(case), np.asarray(control)
    shape, width = case.shape[1:], int(np.prod(case.shape[1:]))
    n_case, n_control, ranks, ties = rank_sums(
        case.reshape(len(case), width), control.reshape(len(control), width)
    )
    n, pairs = n_case + n_control, _positive(n_case * n_control)
    u = np.where(pairs > 0, ranks - n_case * (n_case + 1) / 2, np.nan)
    variance = _positive(pairs / 12 * (n + 1 - ties / _positive(n * (n - 1))))
    pvalue = 2 * special.ndtr((0.5 - np.abs(u - pairs / 2)) / np.sqrt(variance))
    exact = (np.minimum(n_case, n_control) <= EXACT_GROUP_SIZE) & (ties == 0) & (pairs > 0)
    for sizes in set(zip(n_case[exact], n_control[exact], strict=True)):
        chosen = exact & (n_case == sizes[0]) & (n_control == sizes[1])
        smaller = np.minimum(u[chosen], pairs[chosen] - u[chosen]).astype(np.intp)
        pvalue[chosen] = 2 * exact_lower_tail(int(min(sizes)), int(max(sizes)))[smaller]
    return GroupTest(*(x.reshape(shape)[()] for x in (u, np.minimum(pvalue, 1), u / pairs)))


def fdr(pvalues: ArrayLike, *, axis: int | None = 0) -> NDArray[np.float64]:
    """Benjamini-Hochberg q-values along an axis, or over everything if it is None.

    NaN stays NaN and does not count as a test, which SciPy's routine refuses.

    >>> fdr([0.01, np.nan, 0.04])
    array([0.02,  nan, 0.04])
    """
    values = np.asarray(pvalues, dtype=np.float64)
    if axis is None:
        return fdr(values.ravel()).reshape(values.shape)
    values = np.moveaxis(values, axis, -1)
    order = np.argsort(values, axis=-1)
    tests = np.sum(~np.isnan(values), axis=-1, keepdims=True)
    scaled = np.take_along_axis(values, order, -1) * tests / np.arange(1, values.shape[-1] + 1)
    adjusted = np.empty_like(values)
    np.put_along_axis(adjusted, order, np.fmin.accumulate(scaled[..., ::-1], -1)[..., ::-1], -1)
    return np.moveaxis(adjusted, -1, axis)
