"""One regression for each protein, beside shared covariates, by one batched Newton solver."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from assaykit.compute.blocks import map_blocks, spans
from assaykit.stats.groups import t_pvalue
from assaykit.stats.moments import TILE_VALUES

MAX_STEPS = 100
_DECREMENT = 1e-16
# At a finite optimum the last step is near 1e-8; towards an infinite one it stays near 1.
_STILL_MOVING = 1e-4
_JITTER = 1e-13

# Designs (models, terms, samples) and coefficients (models, terms) give each model's
# log-likelihood, gradient and information matrix.
Likelihood = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Fits:
    """Per protein: its coefficient, standard error, test statistic and two-sided p-value.

    Where the coefficient is infinite (``separated``), it and its error are NaN, and the test is
    the score test. A protein that is constant, given the covariates, is NaN throughout.
    """

    coef: np.ndarray
    se: np.ndarray
    statistic: np.ndarray
    pvalue: np.ndarray
    separated: np.ndarray

    @property
    def ratio(self) -> np.ndarray:
        """The odds or hazard ratio for one unit of the score."""
        with np.errstate(over="ignore"):
            return np.exp(self.coef)


def linear(scores: np.ndarray, term: np.ndarray, covariates: np.ndarray) -> Fits:
    """The t-test of ``term`` in the least-squares model of each column of ``scores``."""
    residuals, term = _residuals(scores, covariates), _residuals(term[:, None], covariates)[:, 0]
    coef, df = term @ residuals / (term @ term), len(term) - covariates.shape[1] - 1
    squares = _squares(residuals - np.outer(term, coef))
    se = np.sqrt(np.where(_varies(squares, scores), squares, np.nan) / df / (term @ term))
    return Fits(coef, se, coef / se, t_pvalue(coef / se, df), np.zeros(len(coef), bool))


def logistic(scores: np.ndarray, outcome: np.ndarray, covariates: np.ndarray) -> Fits:
    """Wald tests of P(outcome) = expit(b × score + covariates). No intercept is added."""

    def likelihood(designs: np.ndarray, coefs: np.ndarray) -> tuple:
        logits = (coefs[:, None] @ designs)[:, 0] * signs
        odds = np.exp(-np.maximum(logits, -700))
        right = 1 / (1 + odds)
        missed = odds * right
        weighted = designs * (missed * right)[:, None]
        gradient = (designs @ (missed * signs)[..., None])[..., 0]
        return np.log(right).sum(axis=1), gradient, weighted @ designs.mT

    signs = np.where(outcome, 1.0, -1.0)
    return _each_protein(likelihood, scores, covariates, covariates)


def cox(scores: np.ndarray, time: np.ndarray, event: np.ndarray, covariates: np.ndarray) -> Fits:
    """Wald tests of proportional hazards, with Efron's ties (JASA 72:557, 1977)."""
    # Latest first, and the censored before the deaths that they tie with: every risk set, with
    # or without its tied deaths, is then a prefix.
    order = np.lexsort((event, -time))
    time, deaths = time[order], np.flatnonzero(event[order])
    _, first, which, tied = np.unique(
        -time[deaths], return_index=True, return_inverse=True, return_counts=True
    )
    start, stop = deaths[first][which], deaths[first][which] + tied[which]
    share = (np.arange(len(deaths)) - first[which]) / tied[which]
    positions = np.arange(len(time))
    from_start, from_stop = (np.searchsorted(edge, positions, "right") for edge in (start, stop))

    def at_risk(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((*values.shape[:-1], len(time) + 1))
        np.cumsum(values, axis=-1, out=sums[..., 1:])
        return sums[..., start] * share + sums[..., stop] * (1 - share)

    def onwards(values: np.ndarray) -> np.ndarray:
        return np.cumsum(np.pad(values, ((0, 0), (0, 1)))[:, ::-1], axis=1)[:, ::-1]

    def likelihood(designs: np.ndarray, coefs: np.ndarray) -> tuple:
        logs = (coefs[:, None] @ designs)[:, 0]
        logs -= logs.max(axis=1, keepdims=True)
        hazards = np.exp(logs)
        totals, weighted = at_risk(hazards), designs * hazards[:, None]
        means = at_risk(weighted) / totals[:, None]
        # Each sample's exposure replaces a running sum of matrices by one matrix product.
        exposure = onwards(share / totals)[:, from_start]
        exposure += onwards((1 - share) / totals)[:, from_stop]
        information = (weighted * exposure[:, None]) @ designs.mT - means @ means.mT
        gradient = (designs[..., deaths] - means).sum(axis=2)
        return (logs[:, deaths] - np.log(totals)).sum(axis=1), gradient, information

    covariates = covariates[order] - covariates.mean(axis=0)
    with_level = np.column_stack([np.ones(len(time)), covariates])
    return _each_protein(likelihood, scores[order], covariates, with_level)


def _residuals(values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    basis = np.linalg.qr(covariates)[0]
    return values - basis @ (basis.T @ values)


def _varies(squares: np.ndarray, values: np.ndarray) -> np.ndarray:
    return squares > 1e-20 * _squares(values)


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", values, values)


def _each_protein(
    likelihood: Likelihood, scores: np.ndarray, covariates: np.ndarray, absorbed: np.ndarray
) -> Fits:
    """Fit on orthonormal terms, which leaves each protein's coefficient as it is, but for scale."""
    count, terms = len(scores), covariates.shape[1] + 1
    residuals = _residuals(scores, absorbed)
    squares = _squares(residuals)
    usable, spread = np.flatnonzero(_varies(squares, scores)), np.sqrt(squares / count)
    shared = np.linalg.qr(covariates)[0].T * np.sqrt(count)
    without = newton(likelihood, shared[None], np.zeros((1, terms - 1)))[0][0]

    def fit(span: slice) -> np.ndarray:
        chosen = usable[span]
        designs = np.empty((len(chosen), terms, count))
        designs[:, 0], designs[:, 1:] = (residuals[:, chosen] / spread[chosen]).T, shared
        start = np.tile([0, *without], (len(chosen), 1)).astype(float)
        coefs, first, last = newton(likelihood, designs, start)
        return np.array([coefs[:, 0], *first[:, :, 0], *last[:, :, 0]])

    found = np.full((5, scores.shape[1]), np.nan)
    blocks = spans(len(usable), 2 * TILE_VALUES // (terms * count))
    for span, part in zip(blocks, map_blocks(fit, blocks), strict=True):
        found[:, usable[span]] = part
    coef, first_step, first_se, last_step, se = found
    separated = ~np.isnan(coef) & ~((abs(last_step) < _STILL_MOVING) & (se < 1 / _STILL_MOVING))
    statistic = np.where(separated, first_step / first_se, coef / se)
    coef, se = (np.where(separated, np.nan, values / spread) for values in (coef, se))
    return Fits(coef, se, statistic, 2 * special.ndtr(-abs(statistic)), separated)


def newton(
    likelihood: Likelihood, designs: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Maximise many concave likelihoods at once, halving any step that does not climb.

    Returns the coefficients, and the Newton step with the standard errors, (2, models, terms),
    at the start and at the end.
    """
    coefs, tried = start.copy(), start.copy()
    best, local = np.full(len(start), -np.inf), np.zeros((2, *start.shape))
    first, active = local, np.arange(len(start))
    jitter = _JITTER * designs.shape[2] * np.eye(start.shape[1])
    for number in range(MAX_STEPS):
        with np.errstate(all="ignore"):
            open_designs = designs if len(active) == len(designs) else designs[active]
            value, gradient, information = likelihood(open_designs, tried[active])
            climbs = (value >= best[active] - 1e-9) & np.isfinite(information).all(axis=(1, 2))
            inverse = np.linalg.inv(information[climbs] + jitter)
            step = (inverse @ gradient[climbs, :, None])[..., 0]
            moved, stayed = active[climbs], active[~climbs]
            local[:, moved] = step, np.sqrt(inverse.diagonal(axis1=1, axis2=2))
        coefs[moved], best[moved] = tried[moved], value[climbs]
        first = first if number else local.copy()
        tried[moved] += step
        tried[stayed] = (tried[stayed] + coefs[stayed]) / 2
        active = np.union1d(stayed, moved[(step * gradient[climbs]).sum(axis=1) > _DECREMENT])
        if not len(active):
            break
    return coefs, first, local
