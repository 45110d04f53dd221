"""Debiased shifts and their errors.

Within a condition, each letter at a site has its own variants, so the effects of going from the
condition's wildtype letter to each other letter are estimated apart. A shift is a sum of up to
three of them, which gives the joint covariance at sites where wildtypes differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import erf, stdtr

from assaykit.epistasis.curve_bias import debias_curve
from assaykit.epistasis.encoding import Encoding
from assaykit.epistasis.problem import Parameters, Problem, Settings
from assaykit.epistasis.solver import row_terms

ROWS_PER_BIN = 400
MAX_BINS = 12
MESSAGE_ROUNDS = 6
LARGEST_KURTOSIS = 20.0
BULK = 3.0
SCATTER_ALLOWANCE = 1.06  # Weak true shifts add about this much.
# The mean square, within ±BULK, of normal distributions of these scales.
_SCALES = np.linspace(1, 1.5, 26)
_EDGES = BULK / _SCALES
_BULK_SQUARES = _SCALES**2 * (
    1 - np.sqrt(2 / np.pi) * _EDGES * np.exp(-(_EDGES**2) / 2) / erf(_EDGES / np.sqrt(2))
)


@dataclass(frozen=True)
class Estimates:
    """Mutations × conditions, missing where the data show nothing.

    The fourth cumulant measures how much an estimate rests on a few heavy-tailed scores.
    ``scale_error`` is relative, and common to all. It widens intervals but not tests, since a zero
    shift is zero on any scale.
    """

    value: np.ndarray
    variance: np.ndarray
    fourth_cumulant: np.ndarray
    scale_error: float = 0.0

    @property
    def se(self) -> np.ndarray:
        return np.sqrt(self.variance + (self.scale_error * self.value) ** 2)

    def widened(self, factor: np.ndarray | float) -> "Estimates":
        variance, fourth = self.variance * factor**2, self.fourth_cumulant * factor**4
        return replace(self, variance=variance, fourth_cumulant=fourth)

    def times(self, factor: float) -> "Estimates":
        return replace(self, value=self.value * factor).widened(factor)

    def excess_scatter(self) -> np.ndarray:
        """By condition, how much wider than their errors the unremarkable estimates scatter."""
        squares = self.value**2 / self.variance
        bulk = squares < BULK**2
        mean = np.where(bulk, squares, 0).sum(axis=0) / np.maximum(bulk.sum(axis=0), 1)
        return np.maximum(np.interp(mean, _BULK_SQUARES, _SCALES) / SCATTER_ALLOWANCE, 1)

    def pvalues(self) -> np.ndarray:
        """Two-sided, from the Student's t whose variance and kurtosis are the estimate's."""
        df = 4 + 6 / np.maximum(self.fourth_cumulant / self.variance**2, 1e-6)
        # The wider tails of t come with a narrower centre, which is not to be trusted.
        statistic = np.abs(self.value) / np.sqrt(self.variance)
        return 2 * np.maximum(
            stdtr(df, -statistic * np.sqrt(df / (df - 2))), stdtr(1e6, -statistic)
        )


@dataclass(frozen=True)
class Inference:
    """One replicate's shifts, each variant's push on them, and the noise of its scores."""

    shifts: Estimates
    influence: np.ndarray
    noise: float


def score_bins(condition: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Group rows, in order of condition, by score: dead and live variants differ in noise."""
    bins, starts = condition * MAX_BINS, np.searchsorted(condition, np.arange(condition[-1] + 2))
    for start, stop in pairwise(starts):
        if (count := min((stop - start) // ROWS_PER_BIN, MAX_BINS)) > 1:
            edges = np.quantile(score[start:stop], np.arange(1, count) / count)
            bins[start:stop] += np.searchsorted(edges, score[start:stop])
    return bins


def ratio_by(bins: np.ndarray, above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Each row's bin's sum of ``above`` over its sum of ``below``."""
    return (np.bincount(bins, above) / np.maximum(np.bincount(bins, below), 1e-300))[bins]


def _interference(
    problem: Problem,
    settings: Settings,
    point: Parameters,
    information: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How the other mutations of a variant blur what it says about each one.

    This is Gaussian belief propagation. Returns, per substitution, the share of the variant's
    information that is left to it; per variant, one less its leverage; and per substitution, the
    squared bias that penalties on the other mutations put into the variant's latent.
    """
    design = problem.design
    condition, mutation = design.condition[design.row], design.measured
    own = np.where(point.shifts[mutation, condition] != 0, condition, 0)
    parameter = mutation * design.n_conditions + own
    prior = 2 * settings.ridges(design.n_conditions).max() + 1e-12
    left, full = np.ones(len(parameter)), information[design.row]
    for _ in range(MESSAGE_ROUNDS):
        given = full * left
        elsewhere = np.maximum(np.bincount(parameter, given)[parameter] - given, 0)
        blur = full / (elsewhere + prior)
        total = np.bincount(design.row, blur, len(design))
        left = 1 / (1 + total[design.row] - blur)
    leak = (np.bincount(parameter, gradient[design.row])[parameter] / (elsewhere + prior)) ** 2
    return left, 1 / (1 + total), np.maximum(np.bincount(design.row, leak)[design.row] - leak, 0)


def _expected_terms(
    problem: Problem, settings: Settings, point: Parameters
) -> tuple[np.ndarray, ...]:
    """Per variant: its bin, the loss's slope and expected curvature in the prediction, the
    prediction's slope in the latent, and the standardised residual."""
    _, pull, stiffness, prediction, slope = row_terms(problem, settings, point)
    condition, precision = problem.design.condition, problem.precision
    bins = score_bins(condition, prediction)
    if problem.exposure is None:
        stiffness = ratio_by(bins, precision * (stiffness > 1 - 1e-12), precision) + 1e-3
        return bins, pull, stiffness, slope, (prediction - problem.value) * np.sqrt(precision)
    mean = problem.exposure * 2**prediction
    stiffness = np.log(2) ** 2 * mean / (1 + np.exp(point.logtheta)[condition] * mean)
    return bins, pull, stiffness, slope, pull / np.sqrt(stiffness)


def infer(
    problem: Problem, settings: Settings, point: Parameters, *, encoding: Encoding
) -> Inference:
    """One Newton step from the fit for the curve, and then one for each effect alone."""
    design, weight, precision = problem.design, problem.weight, problem.precision
    scale_error = 0.0
    if settings.link != "identity":
        _, pull, stiffness, slope, _ = _expected_terms(problem, settings, point)
        point, scale_error = debias_curve(
            problem, settings, point, pull=pull, stiffness=stiffness, slope=slope
        )
    bins, pull, stiffness, slope, standard = _expected_terms(problem, settings, point)
    information = weight * stiffness * slope**2
    gradient = weight * pull * slope
    left, unexplained, leak = _interference(problem, settings, point, information, gradient)
    dispersion = ratio_by(bins, weight * pull**2, stiffness * unexplained)
    variance = ratio_by(bins, standard**2, unexplained)
    kurtosis = ratio_by(design.condition, (standard**2 / (variance + 1e-300)) ** 2, unexplained**2)
    kurtosis = np.clip(kurtosis - 3, 0, LARGEST_KURTOSIS)

    cell = design.measured * design.n_conditions + design.condition[design.row]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values, point.effects.size).reshape(point.effects.shape)

    usable = information[design.row] * left
    spread = usable * dispersion[design.row]
    known = total(usable)
    known[known < 1e-60] = np.nan
    step = -total(gradient[design.row]) / known
    parts = (
        step,
        total(spread + usable**2 * leak) / known**2,
        total(spread**2 * kurtosis[design.row]) / known**4,
    )
    steps = from_reference(parts, encoding)
    shifts = replace(steps, value=point.shifts + steps.value, scale_error=scale_error)
    shifts = shifts.widened(shifts.excess_scatter())
    noise = np.sqrt(variance.sum() / precision.sum())
    return Inference(shifts, gradient * np.sqrt(design.sizes), float(noise))


def from_reference(parts: Sequence[np.ndarray], encoding: Encoding) -> Estimates:
    """Shifts, from the values and cumulants of effects that start at each condition's wildtype."""
    bundle, condition = np.nonzero(encoding.bundles)
    summed = []
    for power, part in zip((1, 2, 4), parts, strict=True):
        reversion = np.zeros((len(encoding.sites), len(encoding.conditions)))
        reversion[encoding.site[bundle], condition] = part[bundle, condition]
        sign = (-1) ** power
        effect = np.where(encoding.bundles, 0, part) + sign * reversion[encoding.site]
        summed.append(effect + sign * effect[:, :1])
    return Estimates(summed[0], summed[1] + 1e-30, summed[2])


def combine(replicates: Sequence[Estimates], correlation: np.ndarray) -> Estimates:
    """Inverse-variance means, allowing for errors that replicates share."""
    value, variance, fourth = (
        np.array([getattr(one, name) for one in replicates])
        for name in ("value", "variance", "fourth_cumulant")
    )
    weight = np.nan_to_num(1 / variance)
    weight /= np.where(weight.any(axis=0), weight.sum(axis=0), np.nan)
    errors = weight * np.sqrt(np.nan_to_num(variance))
    return Estimates(
        (weight * np.nan_to_num(value)).sum(axis=0),
        np.einsum("amd,ab,bmd->md", errors, correlation, errors),
        (weight**4 * np.nan_to_num(fourth)).sum(axis=0),
        float(np.mean([one.scale_error for one in replicates])),
    )
