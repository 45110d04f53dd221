"""Block coordinate descent with momentum and a line search, stopped by the KKT residual."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from assaykit.epistasis import kernels
from assaykit.epistasis.problem import (
    LINKS,
    Parameters,
    Problem,
    Settings,
    apply_link,
    link_slope,
    objective,
    penalty,
    ridge_centres,
)

TOLERANCE = 1e-7
MAX_SWEEPS = 10_000
LARGEST_CURVE_STEP = 0.3
LARGEST_LATENT = 300.0
ROUNDING = 1e-13
LAGGARD_SHARE = 0.02
REVISITS = 15
PATIENCE = 5


@dataclass(frozen=True)
class Solution:
    parameters: Parameters
    objective: float
    kkt_residual: float
    converged: bool
    sweeps: int


@dataclass(frozen=True)
class _CurveSystem:
    """Derivatives in each wildtype latent, log alpha, and each offset (or one shared level).

    ``value`` is the loss plus the intercepts' ridge, and ``free`` marks what may move.
    """

    loss: float
    value: float
    gradient: np.ndarray
    curvature: np.ndarray
    free: np.ndarray

    @property
    def residual(self) -> float:
        return np.abs(self.gradient[self.free]).max(initial=0)

    def newton_step(self, moving: np.ndarray) -> np.ndarray:
        curvature, step = self.curvature[moving][:, moving], np.zeros(len(moving))
        damping = np.diag(1e-9 * curvature.diagonal() + 1e-12)
        step[moving] = -np.linalg.solve(curvature + damping, self.gradient[moving])
        return step


def _state(problem: Problem, settings: Settings, parameters: Parameters) -> np.ndarray:
    latent = problem.design.matrix @ parameters.effects.ravel()
    for start, stop, wildtype in zip(
        problem.starts, problem.starts[1:], parameters.wildtype_latent, strict=False
    ):
        latent[start:stop] += wildtype
    if settings.link == "identity":
        return latent
    return np.exp(latent.clip(-LARGEST_LATENT, LARGEST_LATENT, out=latent), out=latent)


def _curve(settings: Settings, parameters: Parameters) -> np.ndarray:
    columns = parameters.alpha, parameters.level(settings.link), np.exp(-parameters.logtheta)
    return np.array(columns).T.copy()


def _family(problem: Problem, settings: Settings) -> kernels.Family:
    return kernels.Family(
        LINKS.index(settings.link),
        settings.floor is not None,
        problem.exposure is not None,
        float(settings.floor or 0),
        float(settings.huber_delta),
    )


def _observed(problem: Problem, rows: np.ndarray | slice) -> kernels.Observed:
    value = problem.value[rows]
    exposure = value if problem.exposure is None else problem.exposure[rows]
    return kernels.Observed(value, problem.weight[rows], exposure)


def row_terms(problem: Problem, settings: Settings, parameters: Parameters) -> np.ndarray:
    """Per variant: loss, its slope and curvature in the prediction, prediction, and its slope."""
    return kernels.row_terms(
        _state(problem, settings, parameters),
        problem.starts,
        _observed(problem, slice(None)),
        _curve(settings, parameters),
        _family(problem, settings),
    )


class Solver:
    """Fits one problem, under any number of settings."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        columns = problem.design.matrix.tocsc()
        # Unsigned indices spare the kernels a check for negative ones.
        self.starts, self.rows = columns.indptr.astype(np.uint32), columns.indices.astype(np.uint32)
        self.by_row, self.by_column = _observed(problem, slice(None)), _observed(problem, self.rows)
        self.spans = [
            slice(*ends) for ends in zip(problem.starts, problem.starts[1:], strict=False)
        ]
        # What a visit to each mutation costs, in variants.
        self.costs = problem.design.times_seen.sum(axis=1) + 10 * problem.design.n_conditions
        self.dispersions = []
        if problem.exposure is not None:
            from assaykit.epistasis.counts import Dispersion

            self.dispersions = [Dispersion(problem.value[s], problem.weight[s]) for s in self.spans]

    def solve(
        self,
        settings: Settings,
        start: Parameters,
        *,
        tolerance: float = TOLERANCE,
        max_sweeps: int = MAX_SWEEPS,
        least_gain: float = -np.inf,
    ) -> Solution:
        """Stop at a KKT residual of ``tolerance``, or once a few sweeps gain too little."""
        tolerance *= self.problem.loss_scale
        point = previous = _feasible(settings, start)
        if not point.effects.any():
            # The curve has nothing to fit while every variant is predicted as the wildtype.
            for _ in range(2):
                point = self._sweep(settings, point, step=1.0)[0]
        value, step, streak, sweeps = np.inf, 1.0, 0, 0
        recent, has_settled = deque([np.inf], PATIENCE + 1), False
        while sweeps < max_sweeps and step > 1e-6 and not has_settled:
            sweeps += 1
            guess = _extrapolated(settings, point, previous, streak / (streak + 3))
            trial, trial_value, met = self._descend(settings, guess, step)
            if not trial_value <= value + ROUNDING * abs(value):
                # Drop the momentum; if there was none, the step itself was too long.
                step, streak = step if streak else step / 2, 0
                continue
            previous, point, value = point, trial, trial_value
            step, streak = min(step * 1.2, 1.0), streak + 1
            recent.append(value)
            has_settled = recent[0] - value < least_gain
            if met <= 2 * tolerance and self.kkt_residual(settings, point) <= tolerance:
                break
        residual = self.kkt_residual(settings, point)
        value = objective(self.problem, settings, point)
        return Solution(point, value, residual, bool(has_settled or residual <= tolerance), sweeps)

    def kkt_residual(self, settings: Settings, point: Parameters) -> float:
        """The largest violation of the conditions that hold at an optimum."""
        _, state, residual = self._sweep(settings, point, step=0.0)
        curve = self._curve_system(settings, point, state, np.zeros(len(point.alpha)))
        dispersion = self._dispersion_step(settings, point, state)[1]
        return float(max(residual, curve.residual, dispersion))

    def _descend(
        self, settings: Settings, point: Parameters, step: float
    ) -> tuple[Parameters, float, float]:
        """Update every block once. Returns the point, its objective and the worst residual met."""
        point, state, residual = self._sweep(settings, point, step=step)
        point, dispersion = self._dispersion_step(settings, point, state)
        point, loss, slope = self._curve_step(settings, point, state)
        loss += sum(
            part.own_part(t) for part, t in zip(self.dispersions, point.logtheta, strict=False)
        )
        return (
            point,
            loss + penalty(self.problem, settings, point),
            max(residual, slope, dispersion),
        )

    def _sweep(
        self, settings: Settings, point: Parameters, *, step: float
    ) -> tuple[Parameters, np.ndarray, float]:
        effects, state = point.effects.copy(), _state(self.problem, settings, point)
        intercepts = point.intercepts(self.problem.bundles)
        arguments = (
            effects,
            state,
            intercepts - intercepts[0],
            self.starts,
            self.rows,
            self.problem.bundles,
            self.by_column,
            _curve(settings, point),
            _family(self.problem, settings),
            settings.ridges(effects.shape[1]),
            ridge_centres(self.problem, settings, effects),
            float(settings.lasso),
            float(settings.intercept_ridge),
            step,
        )
        residuals = kernels.sweep(np.arange(len(effects)), *arguments)
        if step:
            kernels.sweep(np.tile(self._laggards(residuals), REVISITS), *arguments)
        return replace(point, effects=effects), state, residuals.max()

    def _laggards(self, residuals: np.ndarray) -> np.ndarray:
        """The few mutations furthest from their optimum, which decide how long a fit takes.

        They are those that variants hardly tell apart: rare ones seen together, and the letters
        of a site where wildtypes differ. Revisiting them cuts the sweeps up to tenfold.
        """
        worst = np.argsort(-residuals)
        return np.sort(worst[np.cumsum(self.costs[worst]) <= LAGGARD_SHARE * self.costs.sum()])

    def _dispersion_step(
        self, settings: Settings, point: Parameters, state: np.ndarray
    ) -> tuple[Parameters, float]:
        if not self.dispersions:
            return point, 0.0
        model = _curve(settings, point), _family(self.problem, settings)
        score = kernels.row_terms(state, self.problem.starts, self.by_row, *model)[3]
        mean = self.by_row.exposure * np.exp2(score)
        parts = zip(self.dispersions, point.logtheta, self.spans, strict=True)
        logtheta, residuals = np.array([part.improved(t, mean[s]) for part, t, s in parts]).T
        return replace(point, logtheta=logtheta), residuals.max()

    def _curve_system(
        self, settings: Settings, point: Parameters, state: np.ndarray, moved: np.ndarray
    ) -> _CurveSystem:
        """The objective near a point whose latents are ``moved`` from those in ``state``."""
        n, link = len(point.alpha), settings.link
        model = _curve(settings, point), _family(self.problem, settings)
        terms = kernels.curve_terms(state, np.exp(moved), self.problem.starts, self.by_row, *model)
        each = np.arange(n)
        chain = np.zeros((n, 3, 2 * n + 1))
        chain[each, 0, each] = chain[:, 1, n] = 1
        free = np.zeros(2 * n + 1, bool)
        free[:n] = link != "identity"
        if settings.offsets == "shared":
            chain[:, 2, n + 1] = free[n + 1] = 1
        else:
            chain[each, 2, each] = -point.alpha * link_slope(link, point.wildtype_latent)
            chain[:, 2, n] = -point.alpha * apply_link(link, point.wildtype_latent)
            chain[each, 2, n + 1 + each] = 1
            free[n + 1 :] = settings.offsets == "free"
        flat = chain.reshape(3 * n, -1)
        gradient = terms[:, 1:4].ravel() @ flat
        curvature = flat.T @ (terms[:, 4:].reshape(n, 3, 3) @ chain).reshape(3 * n, -1)
        contrasts = np.eye(n)
        contrasts[:, 0] -= 1
        gaps = contrasts @ point.intercepts(self.problem.bundles)
        gradient[:n] += 2 * settings.intercept_ridge * gaps @ contrasts
        curvature[:n, :n] += 2 * settings.intercept_ridge * contrasts.T @ contrasts
        if settings.alpha_bound is not None:
            free[n] = point.alpha[0] < settings.alpha_bound or gradient[n] > 0
        loss = terms[:, 0].sum()
        value = loss + settings.intercept_ridge * gaps @ gaps
        return _CurveSystem(loss, value, gradient, curvature, free)

    def _curve_step(
        self, settings: Settings, point: Parameters, state: np.ndarray
    ) -> tuple[Parameters, float, float]:
        """A Gauss-Newton step, halved until the objective falls enough (Armijo)."""
        n = len(point.alpha)
        here = self._curve_system(settings, point, state, np.zeros(n))
        if not here.residual:
            return point, here.loss, 0.0
        direction = here.newton_step(here.free)
        if direction[n] > 0 and point.alpha[0] == settings.alpha_bound:
            direction = here.newton_step(here.free & (np.arange(len(direction)) != n))
        direction /= max(np.abs(direction).max() / LARGEST_CURVE_STEP, 1)
        for _ in range(20):
            trial = move_curve(settings, point, direction)
            there = self._curve_system(settings, trial, state, direction[:n])
            gain, slope = here.value - there.value, here.gradient @ direction
            # Near the optimum rounding hides the gain, but the slope still shows an overshoot.
            if abs(gain) <= ROUNDING * abs(here.value):
                is_accepted = there.gradient @ direction <= -0.5 * slope
            else:
                is_accepted = gain >= -0.1 * slope
            if is_accepted:
                return trial, there.loss, here.residual
            direction /= 2
        return point, here.loss, here.residual


def move_curve(settings: Settings, point: Parameters, change: np.ndarray) -> Parameters:
    """The point after a change in wildtype latents, log alpha and offsets (or the level)."""
    n = len(point.alpha)
    latent = point.wildtype_latent + change[:n]
    alpha = np.minimum(point.alpha * np.exp(change[n]), settings.alpha_bound or np.inf)
    offset = point.offset + change[n + 1 :]
    if settings.offsets == "shared":
        level = point.level(settings.link)[0] + change[n + 1]
        offset = level + alpha * apply_link(settings.link, latent)
    return Parameters(point.effects, latent, alpha, offset, point.logtheta)


def _feasible(settings: Settings, point: Parameters) -> Parameters:
    return move_curve(settings, point, np.zeros(2 * len(point.alpha) + 1))


def _extrapolated(
    settings: Settings, point: Parameters, previous: Parameters, momentum: float
) -> Parameters:
    """Carry on along the last step, leaving zero shifts at zero."""
    if not momentum:
        return point
    effects = kernels.extrapolated(point.effects, previous.effects, momentum)
    if settings.offsets == "shared":
        offset = point.level(settings.link) - previous.level(settings.link)
    else:
        offset = point.offset - previous.offset
    latent = point.wildtype_latent - previous.wildtype_latent
    change = np.concatenate([latent, np.log(point.alpha[:1] / previous.alpha[:1]), offset])
    return move_curve(settings, replace(point, effects=effects), momentum * change)
