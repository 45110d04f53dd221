"""Empirical Bayes estimates of one batch's effects, from all of its genes.

Everything is on the standardised scale: γ is a batch's shift in a gene and δ is its variance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assaykit.compute.backend import Backend
from assaykit.compute.blocks import spans
from assaykit.expression.batch.tiling import tile_length

TOLERANCE = 1e-4
MAX_ROUNDS = 1000
# Smaller weights change nothing, and their exponentials are slow subnormal numbers.
LOG_WEIGHT_FLOOR = -600.0

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Observed:
    """A batch's own estimates, per gene: n values with mean γ̂ and centred sum of squares."""

    n: Any
    shift: Vector
    squares: Vector

    @property
    def variance(self) -> Vector:
        return self.squares / (self.n - 1)


def parametric(batch: Observed) -> tuple[Vector, Vector]:
    """Posterior γ and δ under normal and inverse-gamma priors, fitted by moments across genes."""
    n, own_shift, variance = batch.n, batch.shift, batch.variance
    centre, weight = own_shift.mean(), n * own_shift.var(ddof=1)
    typical, spread = variance.mean(), variance.var(ddof=1)
    if spread == 0:
        typical = typical or 1.0
        shift = (weight * own_shift + typical * centre) / (weight + typical)
        return shift, np.full_like(shift, typical)
    shape = 2 + typical**2 / spread
    divisor = n / 2 + shape - 1
    floor = (typical * (shape - 1) + batch.squares / 2) / divisor
    gap, shift = own_shift - centre, own_shift
    for _ in range(MAX_ROUNDS):
        pull = gap * variance / np.maximum(weight + variance, np.finfo(float).tiny)
        new_shift, new_variance = own_shift - pull, floor + pull**2 * (n / 2 / divisor)
        # As in sva, the change in γ is relative to its signed value, so negative γ do not count.
        moving = np.any(np.abs(new_variance - variance) > TOLERANCE * variance) or np.any(
            (np.abs(new_shift - shift) > TOLERANCE * shift) & (shift >= 0)
        )
        shift, variance = new_shift, new_variance
        if not moving:
            break
    return shift, variance


def shift_only(own_shift: Vector, n: Any) -> Vector:
    """Posterior γ when δ is 1."""
    weight = n * own_shift.var(ddof=1)
    return (weight * own_shift + own_shift.mean()) / (weight + 1)


def borrowed(own_shift: Vector, n: Any, spread: float) -> Vector:
    """Posterior γ under a prior N(0, spread) that was learned from other batches."""
    return own_shift * (n * spread / (n * spread + 1))


def nonparametric(batch: Observed, variance: Vector, backend: Backend) -> tuple[Vector, Vector]:
    """Average the other genes' γ̂ and δ̂, weighted by the likelihood of this gene's values.

    The log likelihood of gene j under gene k is a product of three terms from each.
    """
    xp, n, shift = backend.xp, np.broadcast_to(batch.n, len(variance)), batch.shift
    is_donor = variance > 0
    if is_donor.sum() < 2:
        return shift_only(shift, n), np.ones_like(shift)
    g, d = shift[is_donor], variance[is_donor]
    of_donor = xp.asarray(np.stack([-(np.log(d) + g * g / d) / 2, -0.5 / d, g / d]))
    of_gene = xp.asarray(np.stack([n, batch.squares + n * shift**2, n * shift], axis=1))
    averaged = xp.asarray(np.stack([g, d, np.ones_like(g)]))
    own_column = np.cumsum(is_donor) - 1
    sums = xp.empty((len(shift), 3))
    for genes in spans(len(shift), tile_length(len(g), backend)):
        weights = of_gene[genes] @ of_donor
        donors = np.flatnonzero(is_donor[genes])
        weights[xp.asarray(donors), xp.asarray(own_column[genes][donors])] = -np.inf
        weights -= weights.max(axis=1, keepdims=True)
        xp.maximum(weights, LOG_WEIGHT_FLOOR, out=weights)
        sums[genes] = xp.exp(weights, out=weights) @ averaged.T
    total_shift, total_variance, total = backend.to_host(sums).T
    return total_shift / total, total_variance / total
