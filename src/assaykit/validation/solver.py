"""Many L2 logistic fits on one matrix, advanced together by preconditioned L-BFGS.

Fit f minimises Σᵢ s_fi log(1 + exp(−y_fi xᵢ·w_f)) + Σⱼ λ_fj w_fj² / 2. Reading the matrix is
what costs, so each pass over it gives the loss and gradient of every fit.
"""

from collections import deque
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from assaykit.compute.blocks import run_blocks, spans
from assaykit.compute.threads import library_threads
from assaykit.errors import InputError
from assaykit.validation.hessians import Hessians, Preconditioner

# A fit stops when its estimated excess over the minimum is this share of its objective.
TOLERANCE = {np.dtype(np.float32): 1e-8, np.dtype(np.float64): 1e-11}
# The share of an objective by which rounding can move it.
ROUNDING = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-7}
BOUND_SLACK = 50
MEMORY = 10
BISECTIONS = 12
COLD_STEPS = 4
SHARED_STEPS = 24
OWN_STEPS = 10
FLOAT32_STEPS = 100
MAX_STEPS = 1000
HESSIAN_COLUMNS = 3000
HESSIAN_ROWS_PER_COLUMN = 20
TILE_VALUES = 2**20
TASK_VALUES = 2**21
STRIP = 64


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
        Rows × columns on similar scales, the last all ones.
    signs, weights
        Fits × rows: labels as ±1, and weights that are 0 on held-out rows.
    live
        Fits × columns; a coefficient that is not live stays 0.
    """

    def __init__(
        self,
        design: np.ndarray,
        signs: np.ndarray,
        weights: np.ndarray,
        live: np.ndarray,
        *,
        tolerance: float | None,
    ) -> None:
        self.design, self.live = design, live
        self.signs, self.weights = signs.astype(design.dtype), weights.astype(design.dtype)
        self.penalty, self.tolerance = np.zeros(live.shape), tolerance or TOLERANCE[design.dtype]
        self.hessians = Hessians(self.weights > 0, design.shape[1])
        # Near separation each fit rests on its own few rows, and shared Hessians no longer serve.
        self.share_hessian = len(live) > 1
        self.with_hessian = design.shape[1] <= HESSIAN_COLUMNS

    def solve(
        self, penalty: np.ndarray, start: np.ndarray
    ) -> tuple[Solution, np.ndarray, np.ndarray]:
        """Return the solution, which fits converged, and the objectives, steps × fits."""
        self.penalty = penalty
        fits, sampled = np.arange(len(start)), HESSIAN_ROWS_PER_COLUMN * self.design.shape[1]
        # NumPy and SciPy each bring a BLAS, whose waiting threads starve each other when calls
        # alternate. Blocks on our own threads use the cores instead.
        with library_threads(1):
            point = self._evaluate(start * self.live, fits)
            trace = [point.objective.copy()]
            if not np.isfinite(point.objective).all():
                raise InputError("The logistic loss is not finite; check the values and weights.")
            if self.with_hessian and not start[:, :-1].any():
                # Curvature changes fast at first, so the Hessian at zero is rough and short-lived.
                rough = self._hessian(point, fits, sampled // 2)
                self._descend(point, fits, rough, COLD_STEPS, trace)
            while len(fits) and len(trace) < MAX_STEPS:
                if len(trace) > FLOAT32_STEPS and self.design.dtype == np.float32:
                    self.design = self.design.astype(np.float64)
                    point = self._evaluate(point.coef, np.arange(len(start)))
                if not self.with_hessian:
                    precondition, n_steps = self._diagonal(), MAX_STEPS // 2
                else:
                    precondition = self._hessian(point, fits, sampled, reuse=len(trace) == 1)
                    n_steps = SHARED_STEPS if self.share_hessian else OWN_STEPS
                fits = self._descend(point, fits, precondition, n_steps, trace)
                if len(fits) and len(self.design) < sampled:
                    self.share_hessian = False
                sampled = min(2 * sampled, 2**40)
        return point, ~np.isin(np.arange(len(start)), fits), np.array(trace)

    def _evaluate(self, coef: np.ndarray, fits: np.ndarray) -> Solution:
        n_rows, n_columns = self.design.shape
        columns = np.ascontiguousarray(coef.T, self.design.dtype)
        logits = np.empty((len(fits), n_rows), self.design.dtype)
        tiles = spans(
            n_rows, STRIP * max(TILE_VALUES // STRIP // max(n_columns, 16 * len(fits)), 1)
        )

        def sums(task: slice) -> tuple[np.ndarray, np.ndarray]:
            loss, gradient = np.zeros(len(fits)), np.zeros(coef.shape)
            for rows in tiles[task]:
                tile = self.design[rows]
                signs, weights = self.signs[fits, rows], self.weights[fits, rows]
                logits[:, rows] = _by_strips(tile, columns).T
                margins = logits[:, rows] * signs
                odds = np.exp(-np.minimum(np.abs(margins), 60))
                losses = weights * (np.log1p(odds) - np.minimum(margins, 0))
                loss += losses.sum(axis=1, dtype=np.float64)
                wrong = np.maximum(odds, margins < 0) / (1 + odds)
                gradient -= _summed_strips(wrong * weights * signs, tile)
            return loss, gradient

        tasks = spans(len(tiles), TASK_VALUES // TILE_VALUES)
        losses, gradients = zip(*run_blocks(sums, tasks), strict=True)
        shrinkage = self.penalty[fits] * coef
        objective = sum(losses) + _dots(shrinkage, coef) / 2
        return Solution(coef, objective, (sum(gradients) + shrinkage) * self.live[fits], logits)

    def _descend(
        self,
        point: Solution,
        fits: np.ndarray,
        precondition: Preconditioner,
        n_steps: int,
        trace: list[np.ndarray],
    ) -> np.ndarray:
        """Take L-BFGS steps on ``point`` in place, and return the fits that need more."""
        history: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)
        length = np.ones(len(fits))
        for step in range(n_steps + 1):
            direction = self._direction(point.gradient[fits], fits, history, precondition)
            slope = _dots(direction, point.gradient[fits])
            excess = -slope / 2
            if not self.with_hessian:
                # That estimate now runs low. The penalty's curvature alone gives an upper bound.
                gradient = point.gradient[fits]
                excess = _dots(gradient, precondition(gradient, fits)) / 2 / BOUND_SLACK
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
        margins = point.logits[fit] * self.signs[fit]
        gains = reached * self.signs[fit] - margins
        pull, shrinkage = self.weights[fit] * gains, self.penalty[fit] * move
        low, high = -40.0, 0.0
        for _ in range(BISECTIONS):
            share = 2 ** ((low + high) / 2)
            slope = shrinkage @ (point.coef[fit] + share * move) - pull @ expit(
                -margins - share * gains
            )
            low, high = ((low + high) / 2, high) if slope < 0 else (low, (low + high) / 2)
        return 2**low

    def _direction(
        self, gradient: np.ndarray, fits: np.ndarray, history: deque, precondition: Preconditioner
    ) -> np.ndarray:
        """The two-loop recursion of Nocedal and Wright's algorithm 7.4, for every fit."""
        direction, shares = -gradient, []
        for move, turn, inverse in reversed(history):
            shares.append(inverse * _dots(move, direction))
            direction -= shares[-1][:, None] * turn
        direction = precondition(direction, fits) * self.live[fits]
        if history and not self.with_hessian:
            _, turn, inverse = history[-1]
            scale = inverse * _dots(turn, precondition(turn, fits))
            direction /= np.where(scale > 0, scale, 1)[:, None]
        for (move, turn, inverse), share in zip(history, reversed(shares), strict=True):
            direction += (share - inverse * _dots(turn, direction))[:, None] * move
        return direction

    def _hessian(
        self, point: Solution, fits: np.ndarray, sampled: int, *, reuse: bool = False
    ) -> Preconditioner:
        odds = np.exp(-np.abs(point.logits[fits]).clip(max=40))
        curvatures = self.weights[fits] * odds / (1 + odds) ** 2
        build = self.hessians.own
        if self.share_hessian:
            build = partial(self.hessians.shared, reuse=reuse)
        return build(
            self.design, fits, curvatures=curvatures, penalty=self.penalty, sampled=sampled
        )

    def _diagonal(self) -> Preconditioner:
        """Scaling by the penalty keeps each fit in the span of its rows, where the minimum is."""
        typical = np.median(self.penalty, axis=1, keepdims=True)
        scale = np.where(self.penalty > 0, self.penalty, typical)
        return lambda vectors, fits: vectors / scale[fits]


def _by_strips(tile: np.ndarray, thin: np.ndarray) -> np.ndarray:
    """``tile @ thin``. BLAS multiplies small matrices without repacking them, twice as fast."""
    strips = tile if len(tile) % STRIP else tile.reshape(-1, STRIP, tile.shape[1])
    return (strips @ thin).reshape(len(tile), -1)


def _summed_strips(thin: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """``thin @ tile``, by the same means."""
    if len(tile) % STRIP:
        return thin @ tile
    strips = tile.reshape(-1, STRIP, tile.shape[1])
    return (thin.reshape(len(thin), -1, STRIP).swapaxes(0, 1) @ strips).sum(axis=0)


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("fc,fc->f", first, second)
