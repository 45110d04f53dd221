"""Choosing the ridge, the bound on alpha and the lasso on held-out variants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from assaykit.compute.blocks import run_blocks
from assaykit.epistasis.notation import LETTERS
from assaykit.epistasis.problem import Parameters, Problem, Settings, row_losses
from assaykit.epistasis.solver import Solver
from assaykit.epistasis.study import Study, pilot_lasso

PARTS = 5
ENOUGH_HELD_OUT = 15_000
FEWEST_HELD_OUT = 30
SPARSE = 0.2
# Paths go on to their next leg only while the last value tried is the best.
ALPHA_LEGS = ((1.0, 1.5), (2.25,))
RIDGE_LEGS = ((1e-3, 3e-4, 1e-4), (3e-5, 1e-5), (1e-6, 1e-7))
_HALVINGS = 2.0 ** np.arange(3, -11, -1)
LASSO_LEGS = np.split(_HALVINGS, [8, 11])
# Weights weaker than the best take most of the time, which tells with counts or many variants.
SHORT_LASSO_LEGS = np.split(_HALVINGS, [4, 6, 8, 10, 12])
MANY_VARIANTS = 300_000
PATH_SWEEPS = 500
# Gains in log-likelihood this small change no choice, but can go on for hundreds of sweeps.
LEAST_LIKELIHOOD_GAIN = 0.5


def parameter_share(problem: Problem, parameters: Parameters) -> float:
    """p: mutations and non-zero shifts per variant."""
    seen = problem.design.times_seen > 0
    shifts = (parameters.shifts != 0) & seen & (seen.sum(axis=1, keepdims=True) > 1)
    return float((seen.any(axis=1).sum() + shifts.sum()) / len(problem.design))


@dataclass(frozen=True)
class Fold:
    """One replicate less one fifth of its distinct variants."""

    replicate: int
    part: int
    seed: int

    def rows(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """Training rows, and the held-out rows whose mutations they show."""
        design = problem.design
        held = (design.fingerprints(self.seed) % PARTS == self.part) & (design.sizes > 0)
        training = np.flatnonzero(~held)
        taught = design.take(training)
        is_taught = np.isin(design.condition, taught.condition)
        known = design.explained_by(taught.linked()) & is_taught
        return training, np.flatnonzero(held & known)


@dataclass(frozen=True)
class Trial:
    """A fit to one fold, with its loss on the held-out variants and that loss's variance."""

    parameters: Parameters
    converged: bool
    share: float
    training_loss: float
    loss: float
    variance: float


def _mean_loss(problem: Problem, settings: Settings, point: Parameters) -> tuple[float, float]:
    """The sum over conditions of the mean loss, and its variance."""
    condition, losses = problem.design.condition, row_losses(problem, settings, point)
    weight = problem.precision / problem.by_condition(problem.precision)[condition]
    means = problem.by_condition(weight * losses)
    return float(means.sum()), float(((weight * (losses - means[condition])) ** 2).sum())


def _walk(
    problems: Sequence[Problem], block: tuple[Fold, Parameters, Sequence[Settings]]
) -> list[Trial]:
    """Fit one fold along a path of settings, each fit starting from the last."""
    fold, point, path = block
    problem = problems[fold.replicate]
    training, held_out = map(problem.take, fold.rows(problem))
    solver, trials = Solver(training), []
    tolerance = min(pilot_lasso([problem]) / problem.loss_scale / 80, 1e-5)
    least_gain = -np.inf if problem.exposure is None else LEAST_LIKELIHOOD_GAIN
    for settings in path:
        solution = solver.solve(
            settings, point, tolerance=tolerance, max_sweeps=PATH_SWEEPS, least_gain=least_gain
        )
        point = solution.parameters
        usable = point.borrowed(training.design.times_seen)
        share, fitted = parameter_share(training, point), _mean_loss(training, settings, point)[0]
        tested = _mean_loss(held_out, settings, usable)
        trials.append(Trial(point, solution.converged, share, fitted, *tested))
    return trials


class Search:
    """Walks paths of settings on every fold, and keeps the choice and the record."""

    def __init__(self, study: Study, *, folds: int | None, seed: int, scheduler: Any) -> None:
        size = sum(len(problem.design) for problem in study.problems)
        parts = folds or min(-(-ENOUGH_HELD_OUT * PARTS // size), PARTS)
        replicates = range(len(study.problems))
        self.folds = [Fold(number, part, seed) for part in range(parts) for number in replicates]
        self.study, self.scheduler, self.settings = study, scheduler, study.settings
        self.points = [study.starts[fold.replicate] for fold in self.folds]
        self.records: dict[str, pd.DataFrame] = {}
        self.lasso_path: dict[float, list[Parameters]] = {}
        self.share = 0.0
        self.shown = [p.design.shows_shift(study.scan.encoding) for p in study.problems]

    def has_held_out(self) -> bool:
        """Whether enough held-out variants consist of mutations that other variants show."""
        first = zip(self.folds, self.study.problems, strict=False)
        held_out = sum(len(fold.rows(problem)[1]) for fold, problem in first)
        return held_out * len(self.folds) / len(self.study.problems) >= FEWEST_HELD_OUT

    def walk(
        self, name: str, values: Sequence[float]
    ) -> tuple[pd.DataFrame, list[Sequence[Trial]]]:
        """A row of results per value of one setting, and that value's trial on each fold."""
        path = [replace(self.settings, **{name: float(value)}) for value in values]  # type: ignore[arg-type]
        blocks = [(*start, path) for start in zip(self.folds, self.points, strict=True)]
        walks = run_blocks(
            partial(_walk, self.study.problems),
            blocks,
            label=f"Choosing the {name.replace('_', ' ')}",
            scheduler=self.scheduler,
        )
        steps: list[Sequence[Trial]] = list(zip(*walks, strict=True))
        rows = [self._summary(trials) for trials in steps]
        return pd.DataFrame(rows).assign(setting=name, value=values), steps

    def _summary(self, trials: Sequence[Trial]) -> dict[str, Any]:
        is_stop = self.study.scan.encoding.mutant == LETTERS.index("*")
        nonzero, shown = np.zeros((2, len(is_stop)))
        for fold, trial in zip(self.folds, trials, strict=True):
            both = self.shown[fold.replicate][:, 1:]
            nonzero += (both & (trial.parameters.shifts[:, 1:] != 0)).sum(axis=1)
            shown += both.sum(axis=1)
        shares = {
            f"nonzero_{kind}_shifts": nonzero[which].sum() / (shown[which].sum() or np.nan)
            for kind, which in (("missense", ~is_stop), ("stop", is_stop))
        }
        return {
            "training_loss": np.mean([trial.training_loss for trial in trials]),
            "held_out_loss": np.mean([trial.loss for trial in trials]),
            "held_out_se": np.sqrt(sum(trial.variance for trial in trials)) / len(trials),
            **shares,
            "converged": all(trial.converged for trial in trials),
        }

    def choose(self, name: str, legs: Sequence[Any], *, scale: float, errors: float) -> None:
        """Take the first value whose loss is within ``errors`` standard errors of the best."""
        table, steps = self.walk(name, np.multiply(legs[0], scale).tolist())
        for leg in legs[1:]:
            if table["held_out_loss"].idxmin() < len(table) - 1:
                break
            self.points = [trial.parameters for trial in steps[-1]]
            more, further = self.walk(name, np.multiply(leg, scale).tolist())
            table, steps = pd.concat([table, more], ignore_index=True), steps + further
        best = table.loc[table["held_out_loss"].idxmin()]
        chosen = np.argmax(
            table["held_out_loss"] <= best["held_out_loss"] + errors * best["held_out_se"]
        )
        self.records[name] = table.assign(chosen=table.index == chosen)
        self.settings = replace(self.settings, **{name: float(table["value"][chosen])})  # type: ignore[arg-type]
        self.points = [trial.parameters for trial in steps[chosen]]
        self.share = max(trial.share for trial in steps[chosen])
        if name == "lasso":
            self.lasso_path.clear()
            for value, trials in zip(table["value"], steps, strict=True):
                self.lasso_path[value] = [t.parameters for t in trials[: len(self.study.problems)]]

    def _choose_ridge(self) -> None:
        """A ridge strong enough for sparse data would otherwise pull most effects to neutral."""
        self.settings = replace(self.settings, centred=self.settings.offsets != "shared")
        self.choose("ridge", RIDGE_LEGS, scale=self.study.problems[0].loss_scale, errors=0)

    def run(self, *, lasso: bool, ridge: bool) -> None:
        """Choose the settings that were left open."""
        study, pilot = self.study, self.settings.lasso
        if ridge and max(map(parameter_share, study.problems, study.starts)) > SPARSE:
            self._choose_ridge()
        bounded = self.settings.alpha_bound is not None
        is_slow = study.problems[0].exposure is not None or len(study.scan.table) > MANY_VARIANTS
        lassos = SHORT_LASSO_LEGS if is_slow else LASSO_LEGS
        for _ in range(2):
            before = self.settings
            if bounded:
                self.choose("alpha_bound", ALPHA_LEGS, scale=study.score_range, errors=1)
            if lasso and not (self.lasso_path and self.settings == before):
                self.choose("lasso", lassos, scale=pilot, errors=1)
            # Under too strong a lasso a large alpha wins only because it shrinks the shifts' scale.
            if self.settings.lasso >= before.lasso:
                break
        if ridge and (self.share > SPARSE or self.settings.centred):
            self._choose_ridge()

    def record(self) -> pd.DataFrame:
        if not self.records:
            return pd.DataFrame(columns=["setting", "value", "held_out_loss", "chosen"])
        table = pd.concat(self.records.values(), ignore_index=True)
        table.loc[table["setting"] == "alpha_bound", "value"] *= self.study.unit
        first = ["setting", "value", "chosen"]
        return table[[*first, *table.columns.drop(first)]]
