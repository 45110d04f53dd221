"""The solver's loops over variants.

A variant's ``state`` is exp(latent), so that a step costs one exponential per mutation and none
per variant. Under the identity link it is the latent itself. ``curve`` is conditions × (alpha,
level, negative binomial size): the prediction is alpha·link(latent) + level.
"""

import math
from typing import NamedTuple

import numpy as np

from assaykit.compute.kernel import kernel
from assaykit.epistasis.problem import FLOOR_WIDTH

SIGMOID, SOFTPLUS, IDENTITY = range(3)

LN2 = math.log(2)
FAST = {"reassoc", "contract", "arcp", "nsz"}


class Family(NamedTuple):
    """The link, the output floor and the loss."""

    link: int
    floored: bool
    counts: bool
    floor: float
    delta: float


class Observed(NamedTuple):
    """Scores or post-selection counts, their weights, and the counts expected of a wildtype."""

    value: np.ndarray
    weight: np.ndarray
    exposure: np.ndarray


@kernel(inline="always")
def _terms(
    state: float, value: float, exposure: float, curve: tuple, family: Family
) -> tuple[float, float, float, float, float, float, float, float]:
    """One variant's loss, its two derivatives in the prediction, and the prediction's own."""
    alpha, level, size = curve
    if family.link == IDENTITY:
        height, slope, bend = state, 1.0, 0.0
    else:
        rest = 1.0 / (1.0 + state)
        if family.link == SIGMOID:
            height, slope = 1.0 - rest, rest * (1.0 - rest)
            bend = slope * (2.0 * rest - 1.0)
        else:
            height, slope, bend = -math.log1p(1.0 / state), rest, -rest * (1.0 - rest)
    height, slope, bend = alpha * height, alpha * slope, alpha * bend
    prediction, gate = height + level, 1.0
    if family.floored:
        above = (prediction - family.floor) / FLOOR_WIDTH
        small = math.exp(-abs(above))
        gate = (1.0 if above > 0 else small) / (1.0 + small)
        prediction = family.floor + FLOOR_WIDTH * (max(above, 0.0) + math.log1p(small))
        bend = gate * (bend + (1.0 - gate) * slope * slope / FLOOR_WIDTH)
    if family.counts:
        mean = exposure * math.exp(LN2 * min(prediction, 200.0))
        inverse = 1.0 / (size + mean)
        share = size * inverse
        # Unlike log1p, log is quick, and is compiled away where the loss is not used.
        loss = -(value + size) * math.log(share) - value * LN2 * prediction
        pull = LN2 * share * (mean - value)
        stiffness = LN2 * LN2 * share * mean * (size + value) * inverse
    else:
        residual = prediction - value
        pull = min(max(residual, -family.delta), family.delta)
        loss = pull * (residual - 0.5 * pull)
        stiffness = family.delta / max(abs(residual), family.delta)
    return loss, pull, stiffness, prediction, gate * slope, bend, gate * height, gate


@kernel(inline="always")
def _is_usual(family: Family) -> bool:
    """Loops given the usual family as constants lose their branches, and run twice as fast."""
    return family.link == SIGMOID and not family.floored and not family.counts


@kernel(fastmath=FAST)
def row_terms(
    state: np.ndarray, starts: np.ndarray, observed: Observed, curve: np.ndarray, family: Family
) -> np.ndarray:
    """Per variant: loss, its slope and curvature in the prediction, prediction, and its slope."""
    out = np.empty((5, len(state)))
    for condition in range(len(curve)):
        own = curve[condition, 0], curve[condition, 1], curve[condition, 2]
        for row in range(starts[condition], starts[condition + 1]):
            terms = _terms(state[row], observed.value[row], observed.exposure[row], own, family)
            out[0, row], out[1, row], out[2, row], out[3, row], out[4, row] = terms[:5]
    return out


@kernel(inline="always")
def _sum_rows(
    first: int,
    last: int,
    state: np.ndarray,
    factor: float,
    observed: Observed,
    curve: tuple,
    family: Family,
) -> tuple:
    total = gw = ga = gc = hww = hwa = hwc = haa = hac = hcc = 0.0
    for row in range(np.uint64(first), np.uint64(last)):
        loss, pull, stiffness, _, w, _, a, c = _terms(
            state[row] * factor, observed.value[row], observed.exposure[row], curve, family
        )
        weight = observed.weight[row]
        pull, stiffness = pull * weight, stiffness * weight
        total += weight * loss
        gw, ga, gc = gw + pull * w, ga + pull * a, gc + pull * c
        hww, hwa, hwc = hww + stiffness * w * w, hwa + stiffness * w * a, hwc + stiffness * w * c
        haa, hac, hcc = haa + stiffness * a * a, hac + stiffness * a * c, hcc + stiffness * c * c
    return total, gw, ga, gc, hww, hwa, hwc, hwa, haa, hac, hwc, hac, hcc


@kernel(fastmath=FAST)
def curve_terms(
    state: np.ndarray,
    factors: np.ndarray,
    starts: np.ndarray,
    observed: Observed,
    curve: np.ndarray,
    family: Family,
) -> np.ndarray:
    """Per condition, at ``state × factors``: the loss, and in (latent, log alpha, level) its
    gradient (3) and Gauss-Newton matrix (9)."""
    out = np.empty((len(curve), 13))
    for condition in range(len(curve)):
        own = curve[condition, 0], curve[condition, 1], curve[condition, 2]
        first, last, factor = starts[condition], starts[condition + 1], factors[condition]
        if _is_usual(family):
            usual = Family(SIGMOID, False, False, 0.0, family.delta)
            sums = _sum_rows(first, last, state, factor, observed, own, usual)
        else:
            sums = _sum_rows(first, last, state, factor, observed, own, family)
        for index in range(13):
            out[condition, index] = sums[index]
    return out


@kernel(inline="always")
def _sum_column(
    first: int,
    last: int,
    rows: np.ndarray,
    state: np.ndarray,
    observed: Observed,
    curve: tuple,
    family: Family,
) -> tuple[float, float]:
    """The loss's slope in one effect, and a curvature that keeps the step within 1."""
    gradient = gauss_newton = second_order = 0.0
    for entry in range(np.uint64(first), np.uint64(last)):
        _, pull, stiffness, _, slope, bend, _, _ = _terms(
            state[rows[entry]], observed.value[entry], observed.exposure[entry], curve, family
        )
        weight = observed.weight[entry]
        gradient += weight * pull * slope
        gauss_newton += weight * stiffness * slope * slope
        second_order += weight * pull * bend
    return gradient, max(gauss_newton + max(second_order, 0.0), abs(gradient))


@kernel(fastmath=FAST)
def _imbalance(shared: float, targets: np.ndarray, curvatures: np.ndarray, lasso: float) -> float:
    total = curvatures[0] * (shared - targets[0])
    for condition in range(1, len(targets)):
        total += min(max(curvatures[condition] * (shared - targets[condition]), -lasso), lasso)
    return total


@kernel
def shared_effect(targets: np.ndarray, curvatures: np.ndarray, lasso: float) -> float:
    """The b_0 that minimises Σ H_d (b_d - t_d)²/2 + lasso Σ |b_d - b_0|.

    It is the root of an increasing piecewise-linear function, which lies between the smallest and
    largest targets. Each knot inside that bracket narrows it, until one line is left.
    """
    low = high = targets[0]
    for target in targets:
        low, high = min(low, target), max(high, target)
    for condition in range(1, len(targets)):
        for side in (-1.0, 1.0):
            knot = targets[condition] + side * lasso / curvatures[condition]
            if low < knot < high:
                if _imbalance(knot, targets, curvatures, lasso) < 0:
                    low = knot
                else:
                    high = knot
    middle, total, weighted = 0.5 * (low + high), curvatures[0], curvatures[0] * targets[0]
    for condition in range(1, len(targets)):
        force = curvatures[condition] * (middle - targets[condition])
        if abs(force) < lasso:
            total += curvatures[condition]
            weighted += curvatures[condition] * targets[condition]
        else:
            weighted -= math.copysign(lasso, force)
    return min(max(weighted / total, low), high)


@kernel(fastmath=FAST)
def sweep(
    mutations: np.ndarray,
    effects: np.ndarray,
    state: np.ndarray,
    gaps: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    bundles: np.ndarray,
    observed: Observed,
    curve: np.ndarray,
    family: Family,
    ridges: np.ndarray,
    centres: np.ndarray,
    lasso: float,
    intercept_ridge: float,
    step: float,
) -> np.ndarray:
    """Update the listed mutations' effects in turn, with ``state`` and the intercepts' ``gaps``.

    ``starts``, ``rows`` and ``observed`` are by (mutation, condition) column. Returns each one's
    KKT residual before its update; with a ``step`` of 0 nothing moves, so those are exact.
    """
    n_conditions = effects.shape[1]
    targets, curvatures = np.empty(n_conditions), np.empty(n_conditions)
    usual = Family(SIGMOID, False, False, 0.0, family.delta)
    residuals = np.empty(len(mutations))
    for turn, mutation in enumerate(mutations):
        total = worst = 0.0
        for condition in range(n_conditions):
            column = mutation * n_conditions + condition
            first, last = starts[column], starts[column + 1]
            own = curve[condition, 0], curve[condition, 1], curve[condition, 2]
            if _is_usual(family):
                gradient, curvature = _sum_column(first, last, rows, state, observed, own, usual)
            else:
                gradient, curvature = _sum_column(first, last, rows, state, observed, own, family)
            if bundles[mutation, condition]:
                gradient = -gradient - 2.0 * intercept_ridge * gaps[condition]
                curvature += 2.0 * intercept_ridge
            effect = effects[mutation, condition]
            gradient += 2.0 * ridges[condition] * (effect - centres[mutation])
            total += gradient
            if condition:
                shift = effect - effects[mutation, 0]
                free = abs(gradient + math.copysign(lasso, shift))
                worst = max(worst, free if shift != 0 else abs(gradient) - lasso)
            curvatures[condition] = (curvature + 2.0 * ridges[condition] + 1e-14) / step
            targets[condition] = effect - gradient / curvatures[condition]
        residuals[turn] = max(worst, abs(total))
        if step == 0:
            continue
        shared = shared_effect(targets, curvatures, lasso)
        for condition in range(n_conditions):
            effect, away = shared, targets[condition] - shared
            if condition and curvatures[condition] * abs(away) > lasso:
                effect = targets[condition] - math.copysign(lasso / curvatures[condition], away)
            change = effect - effects[mutation, condition]
            effects[mutation, condition] = effect
            if bundles[mutation, condition]:
                change = -change
                gaps[condition] += change
            column = mutation * n_conditions + condition
            if family.link == IDENTITY:
                for entry in range(starts[column], starts[column + 1]):
                    state[rows[entry]] += change
            else:
                factor = math.exp(change)
                for entry in range(starts[column], starts[column + 1]):
                    state[rows[entry]] *= factor
    return residuals


@kernel
def extrapolated(effects: np.ndarray, previous: np.ndarray, momentum: float) -> np.ndarray:
    """Effects carried on along their last step, with zero shifts left at zero."""
    ahead = np.empty_like(effects)
    for mutation in range(effects.shape[0]):
        for condition in range(effects.shape[1]):
            source = 0 if effects[mutation, condition] == effects[mutation, 0] else condition
            last_step = effects[mutation, source] - previous[mutation, source]
            ahead[mutation, condition] = effects[mutation, source] + momentum * last_step
    return ahead
