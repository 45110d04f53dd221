"""Debiased entropic transport between many pairs of distributions that share one cost matrix."""

from functools import partial

import torch
from torch import Tensor

from assaykit.expression.autoencoder.replay import steered

# exp(-cost / eps) and the scalings that undo it must both fit in float64.
_LARGEST_EXPONENT = 200.0
_SMALLEST_WEIGHT = 1e-30
_ROUNDS_PER_CHECK = 4


def sinkhorn_divergence(
    a: Tensor, b: Tensor, cost: Tensor, *, eps: float, tolerance: float, max_rounds: int
) -> Tensor:
    """Mean over rows i of ``OT(a_i, b_i) - OT(a_i, a_i) / 2 - OT(b_i, b_i) / 2``.

    ``OT(a, b)`` is the least ``<T, cost> + eps KL(T | a ⊗ b)`` over plans T, and ``cost`` is
    symmetric. At the optimum it equals ``<a, f> + <b, g>``, and by the envelope theorem the
    potentials f and g are also its gradient, so no round is kept for backpropagation.
    """
    a, b = a.double(), b.double()
    with torch.no_grad():
        weights = torch.cat([a, b]).clamp_min_(_SMALLEST_WEIGHT)
        weights /= weights.sum(dim=1, keepdim=True)
        solve = partial(_debiased_potentials, tolerance=tolerance, max_rounds=max_rounds)
        potential_a, potential_b = (eps * steered(solve, weights, cost.double() / eps)).chunk(2)
    return (a * potential_a + b * potential_b).sum() / len(a)


def _debiased_potentials(
    weights: Tensor, exponent: Tensor, tolerance: float, max_rounds: int
) -> Tensor:
    solve = _by_scaling if exponent.max() <= _LARGEST_EXPONENT else _in_log_space
    cross, own = solve(weights, exponent, tolerance, max_rounds)
    return cross - own


def _by_scaling(
    weights: Tensor, exponent: Tensor, tolerance: float, max_rounds: int
) -> tuple[Tensor, Tensor]:
    """Potentials over eps, from a to b and from each to itself, by one matrix product a step."""
    kernel = torch.exp(-exponent)
    a, b = weights.chunk(2)

    scaling = weights
    for _ in range(0, max_rounds, _ROUNDS_PER_CHECK):
        # A full step leaves λ of an error along an eigenvector of the plan, and a half step
        # (1 - λ) / 2. In turn they leave at most 1/8, where two half steps leave 1/4.
        for _ in range(_ROUNDS_PER_CHECK // 2):
            scaling = weights / (scaling @ kernel)
            scaling = (scaling * weights).div_(scaling @ kernel).sqrt_()
        reach = scaling @ kernel
        if _misplaced_mass(scaling * reach, weights) < tolerance:
            break

    # A distribution's scaling to itself is close to its scaling to a similar one.
    u = scaling[: len(a)]
    reach_u = reach[: len(a)]
    for _ in range(0, max_rounds, _ROUNDS_PER_CHECK):
        for _ in range(_ROUNDS_PER_CHECK):
            v = b / reach_u
            reach_v = v @ kernel
            u = a / reach_v
            reach_u = u @ kernel
        if _misplaced_mass(v * reach_u, b) < tolerance:
            break
    return -torch.cat([reach_v, reach_u]).log_(), -reach.log_()


def _in_log_space(
    weights: Tensor, exponent: Tensor, tolerance: float, max_rounds: int
) -> tuple[Tensor, Tensor]:
    """The same where the kernel underflows, from a larger eps that is halved to the one asked."""
    log_weights = weights.log()
    log_a, log_b = log_weights.chunk(2)

    def soft_minimum(log_scaling: Tensor) -> Tensor:
        return -torch.logsumexp(log_scaling[:, None, :] - exponent, dim=2)

    solve = _by_scaling if exponent.max() <= 2 * _LARGEST_EXPONENT else _in_log_space
    cross, own = (2 * start for start in solve(weights, exponent / 2, tolerance, max_rounds))
    for _ in range(max_rounds):
        update = soft_minimum(log_weights + own)
        error = _misplaced_mass(torch.exp(log_weights + own - update), weights)
        own = (own + update) / 2
        if error < tolerance:
            break

    f, g = cross.chunk(2)
    for _ in range(max_rounds):
        f = soft_minimum(log_b + g)
        previous, g = g, soft_minimum(log_a + f)
        if _misplaced_mass(torch.exp(log_b + previous - g), log_b.exp()) < tolerance:
            break
    return torch.cat([f, g]), own


def _misplaced_mass(marginal: Tensor, wanted: Tensor) -> float:
    """How far the plans are from moving the mass that they should, as a mean over rows."""
    return float(torch.dist(marginal, wanted, p=1)) / len(wanted)
