"""From a scan to the problems that the solver takes: units, baselines and starting points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from assaykit import notices
from assaykit.epistasis.problem import Parameters, Problem, Settings
from assaykit.epistasis.scan import Scan
from assaykit.epistasis.solver import Solver
from assaykit.errors import InputError, UsageError, suggestion

LOG2_RANGES = (3.0, 12.0)
USUAL_RANGE = 6.0
BASELINE_TOLERANCE = 0.05
SMALLEST_LASSO = 5e-6


@dataclass(frozen=True)
class Study:
    """One problem and one starting point per replicate, with scores divided by ``unit``.

    ``rows`` are each problem's rows of the scan, and ``score_range`` is in the problems' units.
    """

    scan: Scan
    problems: Sequence[Problem]
    rows: Sequence[np.ndarray]
    starts: Sequence[Parameters]
    settings: Settings
    unit: float
    score_range: float


def pilot_lasso(problems: Sequence[Problem]) -> float:
    """The size of the gradient that noise gives a typical shift, rounded to 5e-6 × 2^k."""
    sizes = []
    for problem in problems:
        seen = problem.design.times_seen
        per_condition = len(problem.design) / seen.any(axis=0).sum()
        sizes.append(np.sqrt(seen[seen > 0].mean()) / per_condition * problem.loss_scale)
    return float(SMALLEST_LASSO * 2 ** np.round(np.log2(np.mean(sizes) / SMALLEST_LASSO)))


def per_condition(
    option: str, value: float | Mapping[str, float], conditions: Sequence[str]
) -> np.ndarray:
    """An option that is one number, or one number by condition."""
    if not isinstance(value, Mapping):
        value = dict.fromkeys(conditions, value)
    for name in conditions:
        if name not in value:
            raise UsageError(f"{option} has no value for {name!r}; {suggestion(name, value)}")
    values = np.array([value[name] for name in conditions], float)
    if not np.isfinite(values).all():
        raise UsageError(f"{option} must be finite, not {values[~np.isfinite(values)][0]}.")
    return values


def _wildtype_scores(problem: Problem) -> np.ndarray:
    scores = np.full(problem.design.n_conditions, np.nan)
    wildtype = problem.design.sizes == 0
    scores[problem.design.condition[wildtype]] = problem.value[wildtype]
    return scores


def _start(problem: Problem, alpha: np.ndarray, offset: np.ndarray) -> Parameters:
    zeros = np.zeros(len(alpha))
    return Parameters(np.zeros(problem.bundles.shape), zeros, alpha, offset, zeros - 2)


def _baselines(problem: Problem, settings: Settings, alpha: np.ndarray) -> np.ndarray:
    """Each wildtype's score: measured, or else extrapolated from variants by a first fit."""
    measured, present = _wildtype_scores(problem), np.diff(problem.starts) > 0
    if np.isnan(measured[present]).any() and problem.design.sizes.max() > 1:
        guess = np.where(np.isnan(measured), np.quantile(problem.value, 0.8), measured)
        free = replace(settings, offsets="free", lasso=pilot_lasso([problem]))
        first = Solver(problem).solve(free, _start(problem, alpha, guess), max_sweeps=100)
        measured = np.where(np.isnan(measured) & present, first.parameters.offset, measured)
    return np.nan_to_num(measured)


def set_up(
    scan: Scan,
    settings: Settings,
    *,
    counts: bool = False,
    alpha: float | Mapping[str, float] | None = None,
    wildtype_score: float | Mapping[str, float] | str | None = None,
    unit: float | None = None,
) -> Study:
    """Decide the units and the wildtypes' scores, and split the scan by replicate."""
    conditions, table = scan.encoding.conditions, scan.table
    exposure = table["wildtype_count"].to_numpy() if counts else None
    scores = table["func_score"].to_numpy()
    span = float(np.ptp(np.quantile(scores, [0.005, 0.995])) or np.ptp(scores))
    if span < 1e-100:
        raise InputError(f"Every variant has the score {scores[0]:g}; check the score column.")
    if unit is None:
        unit = 1.0 if counts or LOG2_RANGES[0] <= span <= LOG2_RANGES[1] else span / USUAL_RANGE
    singles = scan.design.sizes.max() == 1
    if singles and settings.link != "identity":
        notices.warn(
            "No variant has more than one substitution, so the data cannot show the shape of "
            "global epistasis. The identity link is used: effects are differences in score."
        )
        settings = replace(settings, link="identity")
    if settings.link == "identity":
        settings, alphas = replace(settings, intercept_ridge=0.0), np.ones(len(conditions))
    elif alpha is None:
        settings = replace(settings, alpha_bound=1.5 * span / unit)
        alphas = np.full(len(conditions), span / unit / (1 if settings.link == "sigmoid" else 4))
    else:
        alphas = per_condition("alpha", alpha, conditions) / unit
        if alphas.min() <= 0:
            raise UsageError(f"alpha must be above 0, not {alphas.min() * unit:g}.")
    if settings.floor is not None:
        settings = replace(settings, floor=settings.floor / unit)
    value = table["post_count"].to_numpy() if counts else scores / unit
    measured = value, table["weight"].to_numpy(), exposure
    whole = Problem(scan.design, scan.encoding.bundles, scan.encoding.kinds, *measured)
    rows = [np.flatnonzero(scan.replicate == number) for number in range(len(scan.replicates))]
    for name, own in zip(scan.replicates, rows, strict=True):
        if not scan.design.sizes[own[scan.design.condition[own] == 0]].any():
            raise InputError(
                f"Replicate {name!r} has no variants of the reference {conditions[0]!r}. Each "
                "replicate is fitted alone, so give the same replicate names to every condition."
            )
    offsets = np.zeros((len(rows), len(conditions)))
    if wildtype_score not in (None, "fit"):
        offsets += per_condition("wildtype_score", wildtype_score, conditions) / unit  # type: ignore[arg-type]
    elif not counts:
        found = np.array([_baselines(whole.take(own), settings, alphas) for own in rows])
        spread = max(np.abs(found).max(), 2 * np.ptp(found, axis=1).max())
        if spread > BASELINE_TOLERANCE * span / unit or singles or wildtype_score == "fit":
            offsets = found
            if settings.offsets == "fixed" and not singles:
                settings = replace(settings, offsets="free")
    elif wildtype_score == "fit":
        settings = replace(settings, offsets="free")
    if settings.offsets == "fixed":  # The wildtype's prediction is then a constant.
        rows = [own[scan.design.sizes[own] > 0] for own in rows]
    problems = [whole.take(own) for own in rows]
    starts = [_start(whole, alphas, offset) for offset in offsets]
    return Study(scan, problems, rows, starts, settings, unit, span / unit)
