"""Many L2 logistic fits on one matrix, advanced together by preconditioned L-BFGS.

Fit f minimises its loss + Σⱼ λ_fj w_fj² / 2. Reading the matrix is what costs, so each pass over it
gives the loss and gradient of every fit. A fit's coefficients are one row, output after output.
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from assaykit.compute.blocks import run_blocks, spans
from assaykit.compute.threads import library_threads
from assaykit.errors import InputError
from assaykit.validation.hessians import Hessians, Preconditioner
from assaykit.validation.losses import Loss
from assaykit.validation.spectral import LeadingAxes

# A fit stops when its estimated excess over the minimum is this share of its objective.
TOLERANCE = {np.dtype(np.float32): 1e-8, np.dtype(np.float64): 1e-11}
# Sparse and many-class fits have no Hessian, which makes the last digits dear.
LOOSER = 100
ROUGH = 1e-5
# The share of an objective by which rounding can move it.
ROUNDING = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-7}
BOUND_SLACK = 50
MEMORY = 10
BISECTIONS = 12
# Steps before each kind of preconditioner is made afresh, and before float32 is given up.
COLD_STEPS = 4
SHARED_STEPS = 24
OWN_STEPS = 10
AXES_STEPS = 8
FLOAT32_STEPS = 100
MAX_STEPS = 1000
# Rough and tight fits start with Hessians up to these widths, and none gets one beyond the third.
ROUGH_COLUMNS = 300
NARROW_COLUMNS = 1100
HESSIAN_COLUMNS = 3000
COLUMNS_PER_STEP = 25
HESSIAN_ROWS_PER_COLUMN = 20
# How a pass over the design is cut up for the cache, the threads and BLAS.
TILE_VALUES = 2**20
TASK_VALUES = 2**21
MAX_TASKS = 16
STRIP = 64
TALL_TILE = 512
THIN = 32


@dataclass
class Solution:
    """Fits at one point: every array has one row per fit."""

    coef: np.ndarray
    objective: np.ndarray
    gradient: np.ndarray
    logits: np.ndarray


class Solver:
    """Solves a sequence of penalties for the same rows, labels and weights.

    Parameters
    ----------
    design
        Rows × columns, dense or CSR, scaled so that their penalties are alike; the last all ones.
    loss
        Holds each fit's labels, and weights that are 0 on held-out rows.
    live
        Fits × columns; a coefficient that is not live stays 0.
    """

    def __init__(
        self, design: Any, loss: Loss, live: np.ndarray, *, tolerance: float | None
    ) -> None:
        self.design, self.loss, self.n_outputs = design, loss, loss.seen.shape[1]
        self.live = (loss.seen[:, :, None] & live[:, None]).reshape(len(live), -1)
        self.penalty = np.zeros(self.live.shape)
        self.hessians = Hessians(loss.weights > 0, design.shape[1])
        # Near separation each fit rests on its own few rows, and shared Hessians no longer serve.
        self.share_hessian = len(live) > 1
        width, is_plain = design.shape[1], self.n_outputs == 1 and not sparse.issparse(design)
        self.tolerance = tolerance or TOLERANCE[design.dtype] * (1 if is_plain else LOOSER)
        # The leading axes serve until a penalty has taken as many steps as its Hessians would cost.
        self.axes_steps = MAX_STEPS
        if is_plain and width <= HESSIAN_COLUMNS:
            is_narrow = width <= (ROUGH_COLUMNS if self.tolerance >= ROUGH else NARROW_COLUMNS)
            self.axes_steps = 0 if is_narrow else width // COLUMNS_PER_STEP

    @cached_property
    def axes(self) -> LeadingAxes:
        return LeadingAxes(self.design)

    @cached_property
    def tiles(self) -> list[tuple[slice, Any]]:
        """Blocks of rows that stay in the cache between their two products."""
        n_rows = self.design.shape[0]
        width = max(self.design.size // n_rows, 16 * len(self.live))
        height = STRIP * max(TILE_VALUES // STRIP // width, 1)
        # With many outputs the products are bound by arithmetic, and taller tiles suit BLAS.
        height = max(height, TALL_TILE) if self.n_outputs > 1 else height
        return [(rows, self.design[rows]) for rows in spans(n_rows, height)]

    def solve(
        self, penalty: np.ndarray, start: np.ndarray
    ) -> tuple[Solution, np.ndarray, np.ndarray]:
        """Return the solution, which fits converged, and the objectives, steps × fits."""
        self.penalty = np.tile(penalty, self.n_outputs)
        fits, sampled = np.arange(len(start)), HESSIAN_ROWS_PER_COLUMN * self.design.shape[1]
        # NumPy and SciPy each bring a BLAS, whose waiting threads starve each other when calls
        # alternate. Blocks on our own threads use the cores instead.
        with library_threads(1):
            point = self._evaluate(start * self.live, fits)
            trace = [point.objective.copy()]
            if not np.isfinite(point.objective).all():
                raise InputError("The logistic loss is not finite; check the values and weights.")
            if not self.axes_steps and not start[:, :-1].any():
                # Curvature changes fast at first, so the Hessian at zero is rough and short-lived.
                rough = self._hessian(point, fits, sampled // 2)
                self._descend(point, fits, rough, n_steps=COLD_STEPS, trace=trace)
            while len(fits) and len(trace) < MAX_STEPS:
                if len(trace) > FLOAT32_STEPS and self.design.dtype == np.float32:
                    self._double_precision()
                    point = self._evaluate(point.coef, np.arange(len(start)))
                if len(trace) <= self.axes_steps:
                    curvatures = self.loss.curvatures(point.logits[fits], fits)
                    typical = np.median(penalty[fits, :-1], axis=1)
                    likely, bound = self.axes.preconditioners(fits, curvatures, typical)
                    n_steps = max(AXES_STEPS, len(trace))
                    fits = self._descend(
                        point, fits, likely, n_steps=n_steps, trace=trace, bound=bound
                    )
                    continue
                self.axes_steps = 0
                precondition = self._hessian(point, fits, sampled, reuse=len(trace) == 1)
                n_steps = SHARED_STEPS if self.share_hessian else OWN_STEPS
                fits = self._descend(point, fits, precondition, n_steps=n_steps, trace=trace)
                if len(fits) and len(self.design) < sampled:
                    self.share_hessian = False
                sampled = min(2 * sampled, 2**40)
        return point, ~np.isin(np.arange(len(start)), fits), np.array(trace)

    def _double_precision(self) -> None:
        """Rounding can stall a tight fit. A rough one is only slow, and would get slower."""
        if self.tolerance < 1e-6:
            self.design = self.design.astype(np.float64)
            del self.tiles

    def _evaluate(self, coef: np.ndarray, fits: np.ndarray) -> Solution:
        (n_rows, n_columns), dtype = self.design.shape, self.design.dtype
        columns = np.ascontiguousarray(coef.reshape(-1, n_columns).T, dtype)
        logits = np.empty((len(fits), self.n_outputs, n_rows), dtype)

        def sums(task: slice) -> tuple[np.ndarray, np.ndarray]:
            loss, gradient = np.zeros(len(fits)), np.zeros(columns.shape[::-1])
            for rows, tile in tiles[task]:
                logits[..., rows] = _by_strips(tile, columns).T.reshape(*logits.shape[:2], -1)
                losses, slopes = self.loss(logits[..., rows], fits, rows)
                loss += losses
                gradient += _summed_strips(slopes.reshape(len(gradient), -1), tile)
            return loss, gradient.reshape(coef.shape)

        tiles = self.tiles
        tasks = spans(len(tiles), max(TASK_VALUES // TILE_VALUES, len(tiles) // MAX_TASKS))
        losses, gradients = zip(*run_blocks(sums, tasks), strict=True)
        shrinkage = self.penalty[fits] * coef
        objective = sum(losses) + _dots(shrinkage, coef) / 2
        return Solution(coef, objective, (sum(gradients) + shrinkage) * self.live[fits], logits)

    def _descend(
        self,
        point: Solution,
        fits: np.ndarray,
        precondition: Preconditioner,
        *,
        n_steps: int,
        trace: list[np.ndarray],
        bound: Preconditioner | None = None,
    ) -> np.ndarray:
        """Take L-BFGS steps on ``point`` in place, and return the fits that need more."""
        history: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)
        length = np.ones(len(fits))
        for step in range(n_steps + 1):
            direction = self._direction(
                point.gradient[fits], fits, history, precondition, rescale=bound is not None
            )
            slope = _dots(direction, point.gradient[fits])
            excess = -slope / 2
            if bound is not None and (excess <= self.tolerance * point.objective[fits]).any():
                # Without a Hessian, that estimate can run low.
                gradient = point.gradient[fits]
                excess = np.maximum(
                    excess, _dots(gradient, bound(gradient, fits)) / 2 / BOUND_SLACK
                )
            going = excess > self.tolerance * point.objective[fits]
            if not going.all():
                fits, direction, slope, length = (
                    a[going] for a in (fits, direction, slope, length)
                )
                history = deque(((s[going], y[going], r[going]) for s, y, r in history), MEMORY)
            if step == n_steps or not len(fits):
                break
            move = direction * length[:, None]
            trial = self._evaluate(point.coef[fits] + move, fits)
            turn = trial.gradient - point.gradient[fits]
            curvature = _dots(move, turn)
            # Near the minimum a decrease is lost in rounding, but the slope still shows it.
            better = trial.objective <= point.objective[fits] + 1e-4 * length * slope
            level = trial.objective <= point.objective[fits] * (1 + ROUNDING[self.design.dtype])
            better |= level & (curvature < -1.8 * length * slope)
            learned = better & (curvature > 0)
            if learned.any():
                history.append((move, turn, learned / np.where(learned, curvature, 1)))
            length[better] = 1
            for at in np.flatnonzero(~better):
                length[at] *= self._best_share(point, fits[at], move[at], trial.logits[at])
            for name, values in vars(trial).items():
                getattr(point, name)[fits[better]] = values[better]
            trace.append(point.objective.copy())
        return fits

    def _best_share(
        self, point: Solution, fit: int, move: np.ndarray, reached: np.ndarray
    ) -> float:
        """How much of an overlong step to take. Logits are linear, so its two ends tell."""
        logits, shrinkage = point.logits[[fit]], self.penalty[fit] * move
        gains, at_start, growth = reached - logits, shrinkage @ point.coef[fit], shrinkage @ move
        low, high = -40.0, 0.0
        for _ in range(BISECTIONS):
            share = 2 ** ((low + high) / 2)
            slopes = self.loss(logits + share * gains, np.array([fit]), slice(None))[1]
            slope = at_start + share * growth + np.vdot(slopes, gains)
            low, high = ((low + high) / 2, high) if slope < 0 else (low, (low + high) / 2)
        return 2**low

    def _direction(
        self,
        gradient: np.ndarray,
        fits: np.ndarray,
        history: deque,
        precondition: Preconditioner,
        *,
        rescale: bool,
    ) -> np.ndarray:
        """The two-loop recursion of Nocedal and Wright's algorithm 7.4, for every fit."""
        direction, shares = -gradient, []
        for move, turn, inverse in reversed(history):
            shares.append(inverse * _dots(move, direction))
            direction -= shares[-1][:, None] * turn
        direction = precondition(direction, fits) * self.live[fits]
        if self.n_outputs > 1:
            # Adding the same to every class changes no probability, so it is never worth a step.
            by_class, seen = direction.reshape(len(fits), self.n_outputs, -1), self.loss.seen[fits]
            by_class -= (
                seen[..., None] * (by_class.sum(axis=1) / seen.sum(axis=1)[:, None])[:, None]
            )
        if history and rescale:
            _, turn, inverse = history[-1]
            scale = inverse * _dots(turn, precondition(turn, fits))
            direction /= np.where(scale > 0, scale, 1)[:, None]
        for (move, turn, inverse), share in zip(history, reversed(shares), strict=True):
            direction += (share - inverse * _dots(turn, direction))[:, None] * move
        return direction

    def _hessian(
        self, point: Solution, fits: np.ndarray, sampled: int, *, reuse: bool = False
    ) -> Preconditioner:
        curvatures = self.loss.curvatures(point.logits[fits], fits)[:, 0]
        build = self.hessians.own
        if self.share_hessian:
            build = partial(self.hessians.shared, reuse=reuse)
        return build(
            self.design, fits, curvatures=curvatures, penalty=self.penalty, sampled=sampled
        )


def _has_strips(tile: Any, n_vectors: int) -> bool:
    return not (sparse.issparse(tile) or len(tile) % STRIP or n_vectors > THIN)


def _by_strips(tile: Any, thin: np.ndarray) -> np.ndarray:
    """``tile @ thin``. BLAS multiplies small matrices without repacking them, twice as fast."""
    if not _has_strips(tile, thin.shape[1]):
        return tile @ thin
    return (tile.reshape(-1, STRIP, tile.shape[1]) @ thin).reshape(len(tile), -1)


def _summed_strips(thin: np.ndarray, tile: Any) -> np.ndarray:
    """``thin @ tile``, by the same means."""
    if not _has_strips(tile, len(thin)):
        return thin @ tile
    strips = tile.reshape(-1, STRIP, tile.shape[1])
    return (thin.reshape(len(thin), -1, STRIP).swapaxes(0, 1) @ strips).sum(axis=0)


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("fc,fc->f", first, second)
