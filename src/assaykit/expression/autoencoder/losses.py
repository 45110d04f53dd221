"""How badly the latent distances E of a minibatch keep its gene-space distances D."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from assaykit.expression.autoencoder.replay import steered
from assaykit.expression.autoencoder.settings import DEFAULT_TOPO_MULTIPLIER, Settings
from assaykit.expression.autoencoder.transport import sinkhorn_divergence

_TINY = 1e-8
_NEIGHBOR_RANK = 5
_FIRST_BANDWIDTH = math.log(2) + 1e-6
# Finite, so that a sample's zero weight on itself times its logarithm is zero.
_EXCLUDED = -1e30


def pair_distances(points: Tensor, metric: str) -> Tensor:
    """Differentiable distances between all rows."""
    if metric == "euclidean":
        centred = points - points.detach().mean(dim=0)
        norms = centred.square().sum(dim=1)
        squared = torch.addmm(norms + norms[:, None], centred, centred.T, alpha=-2)
        return squared.fill_diagonal_(0).clamp_min(_TINY).sqrt()
    if metric == "pearson":
        points = points - points.mean(dim=1, keepdim=True)
    directions = functional.normalize(points, dim=1)
    return 1 - directions @ directions.T


def _neighbor_logits(distances: Tensor, width: Tensor | float) -> Tensor:
    return (distances.square() / -width).fill_diagonal_(_EXCLUDED)


def distance_mse(D: Tensor, E: Tensor) -> Tensor:
    """Mean of ``(D / max D - E / max E)²``."""
    return functional.mse_loss(E / E.max().clamp_min(_TINY), D / D.max().clamp_min(_TINY))


def neighbor_divergence(D: Tensor, E: Tensor) -> Tensor:
    """Mean KL divergence from each sample's soft neighbourhood in D to that in E.

    Both use the sample's own width, half the distance to its fifth neighbour in D. E is first
    rescaled so that its squares spread within rows as much as D's. Matching the means would be
    wrong: noise adds a constant to every D², which the network would learn to imitate.
    """
    typical = D.mean().clamp_min(_TINY)
    reach = D.topk(min(_NEIGHBOR_RANK + 1, len(D)), dim=1, largest=False).values[:, -1:]
    # Replicates would otherwise get a width of zero, and gradients that swamp the rest.
    width = (torch.maximum(reach, typical / 100) / 2).square()
    log_p = _neighbor_logits(D, width).log_softmax(dim=1)
    log_q = _neighbor_logits(E, width * (_spread(E) / _spread(D))).log_softmax(dim=1)
    return functional.kl_div(log_q, log_p, reduction="batchmean", log_target=True)


def _spread(distances: Tensor) -> Tensor:
    squares = distances.square()
    deviations = squares - squares.sum(dim=1, keepdim=True) / (len(squares) - 1)
    return deviations.fill_diagonal_(0).norm().clamp_min(_TINY**2)


def spanning_tree_loss(D: Tensor, E: Tensor) -> Tensor:
    """Squared differences along the minimum spanning trees of D and of E (Moor et al. 2020)."""
    return (steered(_times_in_trees, D, E) * (D - E).square()).sum() / len(D)


def _times_in_trees(*matrices: Tensor) -> Tensor:
    """For each pair of samples, how many of the matrices' minimum spanning trees join it."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    times = np.zeros(matrices[0].shape, np.float32)
    for matrix in matrices:
        # SciPy reads 0 as no edge; adding 1 to every edge leaves the tree as it is.
        times[minimum_spanning_tree(np.triu(matrix.cpu().double().numpy() + 1, 1)).nonzero()] += 1
    return torch.from_numpy(times).to(matrices[0])


def coast_divergence(
    D: Tensor,
    E: Tensor,
    bandwidth: Tensor | float = _FIRST_BANDWIDTH,
    *,
    eps: float = 0.1,
    relative_cost: bool = False,
    tolerance: float = 1e-5,
    max_rounds: int = 1000,
) -> Tensor:
    """The COAST loss: how far each sample's neighbours must move to become its latent neighbours.

    Sample i weighs the others by ``a_i = softmax(-D_i² / 2σ²)`` in gene space, where σ is the
    median of D, and by ``b_i = softmax(-E_i² / 2 bandwidth²)`` in latent space. The loss is the
    mean debiased Sinkhorn divergence (Feydy et al. 2019) from ``a_i`` to ``b_i``, with D as the
    cost of moving weight between samples, and at least 0.

    Parameters
    ----------
    D, E
        Distances between the same n samples, n × n, in gene space and in latent space.
    bandwidth
        The width of the latent kernel. Gradients reach it and E.
    eps
        The entropic blur, in the units of the cost.
    relative_cost
        Use D / σ as the cost.
    tolerance, max_rounds
        Iteration stops when the plans misplace less than this share of the mass.

    Examples
    --------
    >>> points = torch.tensor([[0.0], [0.1], [0.5], [0.6]])
    >>> D = torch.cdist(points, points)
    >>> round(float(coast_divergence(D, D, D.median())), 6)
    0.0
    >>> swapped = points[[0, 2, 1, 3]]
    >>> float(coast_divergence(D, torch.cdist(swapped, swapped), D.median())) > 0.01
    True
    """
    sigma = D.median().clamp_min(1e-6)
    a = _neighbor_logits(D, 2 * sigma**2).softmax(dim=1)
    b = _neighbor_logits(E, 2 * bandwidth**2).softmax(dim=1)
    cost = D / sigma if relative_cost else D
    divergence = sinkhorn_divergence(
        a, b, cost, eps=eps, tolerance=tolerance, max_rounds=max_rounds
    )
    return divergence.clamp_min(0).to(E.dtype)


class Objective(nn.Module):
    """The structure loss and its balance with reconstruction, with the parameters they learn."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.raw_scale = nn.Parameter(torch.zeros(()))
        self.log_variances = nn.Parameter(torch.zeros(2))

    @property
    def scale(self) -> Tensor:
        """COAST's latent bandwidth, or the factor on TopoAE's latent distances."""
        return functional.softplus(self.raw_scale) + 1e-6

    def structure(self, D: Tensor, latent: Tensor) -> Tensor:
        """The structure loss of a minibatch."""
        settings = self.settings
        if settings.loss == "none":
            return latent.new_zeros(())
        E = pair_distances(latent, settings.metric)
        if settings.loss == "neighbors":
            return neighbor_divergence(D, E)
        if settings.loss == "distance":
            return distance_mse(D, E)
        if settings.loss == "topoae":
            D, E = (M / M.max().clamp_min(_TINY) for M in (D, E))
            return spanning_tree_loss(D, E * (self.scale / _FIRST_BANDWIDTH))
        # Euclidean distances have no natural unit, which eps and the bandwidth need.
        unitless = settings.metric == "euclidean"
        E = E / E.mean() if unitless else E
        return settings.topo_multiplier * coast_divergence(
            D, E, self.scale, eps=settings.eps, relative_cost=unitless, max_rounds=200
        )

    @torch.no_grad()
    def start_from(self, reconstruction: Tensor, structure: Tensor) -> None:
        """Put the Kendall weights at their optimum for the first losses.

        Adam moves them by about one learning rate a step, so from 0 they would never get there.
        COAST's is set for the default multiplier, or it would cancel any other exactly.
        """
        if self.settings.loss == "coast":
            structure = structure * DEFAULT_TOPO_MULTIPLIER / self.settings.topo_multiplier
        self.log_variances.copy_(torch.stack([reconstruction, structure]).clamp_min(1e-4).log())

    def weights(self) -> Tensor:
        """What the reconstruction and structure losses are multiplied by."""
        if self.settings.adaptive:
            return torch.exp(-self.log_variances) / 2
        return self.log_variances.new_tensor([1.0, self.settings.topo_weight])

    def forward(self, reconstruction: Tensor, structure: Tensor) -> Tensor:
        if not self.settings.adaptive:
            return reconstruction + self.settings.topo_weight * structure
        losses = torch.stack([reconstruction, structure])
        return self.weights() @ losses + self.log_variances.sum() / 2
