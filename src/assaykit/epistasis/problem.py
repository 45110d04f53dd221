"""The model's parameters, its predictions, and the objective that a fit minimises."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from assaykit.epistasis.encoding import Design

LINKS = ("sigmoid", "softplus", "identity")
FLOOR_WIDTH = 0.1


def apply_link(link: str, latent: np.ndarray) -> np.ndarray:
    if link == "identity":
        return latent
    log_sigmoid = -np.logaddexp(0, -latent)
    return np.exp(log_sigmoid) if link == "sigmoid" else log_sigmoid


def link_slope(link: str, latent: np.ndarray) -> np.ndarray:
    if link == "identity":
        return np.ones_like(latent)
    rest = apply_link("sigmoid", -latent)
    return rest * (1 - rest) if link == "sigmoid" else rest


@dataclass(frozen=True)
class Parameters:
    """A point in parameter space. All but ``effects`` hold one number per condition.

    The score is ``alpha·(link(wildtype_latent + z·effects) - link(wildtype_latent)) + offset``.
    ``effects`` is mutations × conditions, with the reference first.
    """

    effects: np.ndarray
    wildtype_latent: np.ndarray
    alpha: np.ndarray
    offset: np.ndarray
    logtheta: np.ndarray

    @property
    def shifts(self) -> np.ndarray:
        return self.effects - self.effects[:, :1]

    def intercepts(self, bundles: np.ndarray) -> np.ndarray:
        """β0: the latent that the reference's sequence would have in each condition."""
        return self.wildtype_latent - np.einsum("md,md->d", self.effects, bundles)

    def level(self, link: str) -> np.ndarray:
        """The score at which the link is 0; θ_bias in multidms 0.4.0."""
        return self.offset - self.alpha * apply_link(link, self.wildtype_latent)

    def latent(self, design: Design) -> np.ndarray:
        return design.matrix @ self.effects.ravel() + self.wildtype_latent[design.condition]

    def score(
        self, latent: np.ndarray, condition: np.ndarray, *, link: str, floor: float | None
    ) -> np.ndarray:
        score = self.alpha[condition] * apply_link(link, latent) + self.level(link)[condition]
        if floor is None:
            return score
        return floor + FLOOR_WIDTH * np.logaddexp(0, (score - floor) / FLOOR_WIDTH)

    def borrowed(self, times_seen: np.ndarray) -> "Parameters":
        """Give a condition the shared effect of a mutation that it has not seen.

        The ridge alone would pull that effect to 0, and predict the mutation as neutral.
        """
        mean = (self.effects * times_seen).sum(axis=1) / np.maximum(times_seen.sum(axis=1), 1)
        shared = np.where(times_seen[:, 0] > 0, self.effects[:, 0], mean)
        return replace(self, effects=np.where(times_seen > 0, self.effects, shared[:, None]))


@dataclass(frozen=True)
class Settings:
    """What defines the objective, besides the data.

    ``offsets`` is ``fixed``, ``free`` (one per condition) or ``shared`` (multidms 0.4.0: one
    θ_bias, and a ridge on the reference's effects alone). ``alpha_bound`` of None fixes alpha.
    A ``centred`` ridge pulls each effect towards the mean of its kind, rather than 0.
    """

    link: str = "sigmoid"
    floor: float | None = None
    huber_delta: float = 1.0
    lasso: float = 0.0
    ridge: float = 1e-7
    intercept_ridge: float = 1e-3
    alpha_bound: float | None = None
    offsets: str = "fixed"
    centred: bool = False

    def ridges(self, n_conditions: int) -> np.ndarray:
        ridges = np.full(n_conditions, float(self.ridge))
        if self.offsets == "shared":
            ridges[1:] = 0
        return ridges


@dataclass(frozen=True)
class Problem:
    """Encoded variants, in order of condition, with what was measured.

    With ``exposure`` (pre·post_wt/pre_wt), ``value`` is a count and the loss is the summed
    negative binomial one. Otherwise it is a score, and each condition adds its mean Huber loss.
    """

    design: Design
    bundles: np.ndarray
    kinds: np.ndarray
    value: np.ndarray
    precision: np.ndarray
    exposure: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Problem":
        exposure = None if self.exposure is None else self.exposure[rows]
        measured = self.value[rows], self.precision[rows], exposure
        return Problem(self.design.take(rows), self.bundles, self.kinds, *measured)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each condition's rows start, and where the last one's end."""
        return np.searchsorted(self.design.condition, np.arange(self.design.n_conditions + 1))

    @cached_property
    def weight(self) -> np.ndarray:
        if self.exposure is not None:
            return self.precision
        return self.precision / self.by_condition(self.precision)[self.design.condition]

    @property
    def loss_scale(self) -> float:
        """The total weight of an average condition, which default penalties follow."""
        return 1.0 if self.exposure is None else self.precision.sum() / self.design.n_conditions

    def by_condition(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.design.condition, values, self.design.n_conditions)


def huber(residual: np.ndarray, delta: float) -> np.ndarray:
    clipped = np.clip(residual, -delta, delta)
    return clipped * (residual - clipped / 2)


def row_losses(problem: Problem, settings: Settings, parameters: Parameters) -> np.ndarray:
    """Each variant's loss, before weighting."""
    condition = problem.design.condition
    latent = parameters.latent(problem.design)
    score = parameters.score(latent, condition, link=settings.link, floor=settings.floor)
    if problem.exposure is None:
        return huber(score - problem.value, settings.huber_delta)
    from assaykit.epistasis.counts import count_losses

    return count_losses(problem.value, problem.exposure * 2**score, parameters.logtheta[condition])


def ridge_centres(problem: Problem, settings: Settings, effects: np.ndarray) -> np.ndarray:
    """What the ridge pulls each mutation's effects towards."""
    if not settings.centred:
        return np.zeros(len(effects))
    totals = np.bincount(problem.kinds, effects @ np.ones(effects.shape[1])) / effects.shape[1]
    return (totals / np.maximum(np.bincount(problem.kinds), 1))[problem.kinds]


def penalty(problem: Problem, settings: Settings, parameters: Parameters) -> float:
    effects, intercepts = parameters.effects, parameters.intercepts(problem.bundles)
    if settings.centred:
        effects = effects - ridge_centres(problem, settings, effects)[:, None]
    return float(
        settings.lasso * np.abs(parameters.shifts).sum()
        + np.einsum("md,md->d", effects, effects) @ settings.ridges(effects.shape[1])
        + settings.intercept_ridge * ((intercepts - intercepts[0]) ** 2).sum()
    )


def objective(problem: Problem, settings: Settings, parameters: Parameters) -> float:
    loss = problem.weight @ row_losses(problem, settings, parameters)
    return float(loss) + penalty(problem, settings, parameters)
