"""From a scan to the problems that the solver takes: units, baselines and starting points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from assaykit import notices
from assaykit.epistasis.problem import Parameters, Problem, Settings
from assaykit.epistasis.scan import TAIL, Scan
from assaykit.epistasis.solver import Solver
from assaykit.epistasis.variant_table import ByCondition, per_condition
from assaykit.errors import InputError, UsageError

LOG2_RANGES = (3.0, 12.0)
USUAL_RANGE = 6.0
BASELINE_TOLERANCE = 0.05
UNLIKE_RANGES = 2.0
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

    @property
    def effect_unit(self) -> float:
        """What turns fitted effects into reported ones: without a curve, they are scores."""
        return self.unit if self.settings.link == "identity" else 1.0


def pilot_lasso(problems: Sequence[Problem]) -> float:
    """The size of the gradient that noise gives a typical shift, rounded to 5e-6 × 2^k."""
    sizes = []
    for problem in problems:
        seen = problem.design.times_seen
        per_condition = len(problem.design) / seen.any(axis=0).sum()
        sizes.append(np.sqrt(seen[seen > 0].mean()) / per_condition * problem.loss_scale)
    return float(SMALLEST_LASSO * 2 ** np.round(np.log2(np.mean(sizes) / SMALLEST_LASSO)))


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
    measured = _wildtype_scores(problem)
    missing = np.isnan(measured) & (np.diff(problem.starts) > 0)
    if missing.any() and problem.design.sizes.max() > 1:
        guess = np.where(np.isnan(measured), np.quantile(problem.value, 0.8), measured)
        free = replace(settings, offsets="free", lasso=pilot_lasso([problem]))
        first = Solver(problem).solve(free, _start(problem, alpha, guess), max_sweeps=100)
        measured[missing] = first.parameters.offset[missing]
    elif missing.any():
        notices.warn(
            "There is no wildtype row, and single mutants cannot show the wildtype's score, so "
            "it is taken as 0. If it is not, add the row or give --wildtype-score."
        )
    return np.nan_to_num(measured)


def _score_span(scores: np.ndarray) -> float:
    return float(np.ptp(np.quantile(scores, [TAIL, 1 - TAIL])) or np.ptp(scores))


def _check_comparable(scan: Scan) -> None:
    """Refuse a replicate that lacks the reference, and point out conditions in other units."""
    conditions, mutated = scan.encoding.conditions, scan.design.sizes > 0
    anchored = set(scan.replicate[mutated & (scan.design.condition == 0)].tolist())
    for number, name in enumerate(scan.replicates):
        if number not in anchored:
            raise InputError(
                f"Replicate {name!r} has no variants of the reference {conditions[0]!r}. Each "
                "replicate is fitted alone, so give the same replicate names to every condition."
            )
    groups = scan.table.groupby("condition", observed=True)["func_score"]
    spans = groups.agg(_score_span)[groups.size() >= 100]
    if spans.max() > UNLIKE_RANGES * spans.min():
        notices.warn(
            f"Scores span {spans.max():.3g} in {spans.idxmax()!r} but {spans.min():.3g} in "
            f"{spans.idxmin()!r}. Conditions share one curve, so a difference in units or in the "
            "strength of selection will look like shifts. Put the scores on one scale."
        )


def _curve_settings(
    scan: Scan, settings: Settings, alpha: ByCondition | None, *, span: float, unit: float
) -> tuple[Settings, np.ndarray]:
    """The link, floor and bound in the problems' units, and each condition's starting alpha."""
    conditions = scan.encoding.conditions
    if settings.floor is not None:
        settings = replace(settings, floor=settings.floor / unit)
    if scan.design.sizes.max() == 1 and settings.link != "identity":
        notices.warn(
            "No variant has more than one substitution, so the data cannot show the shape of "
            "global epistasis. The identity link is used: effects are differences in score."
        )
        settings = replace(settings, link="identity")
    if settings.link == "identity":
        return replace(settings, intercept_ridge=0.0), np.ones(len(conditions))
    if alpha is None:
        start = span / unit / (1 if settings.link == "sigmoid" else 4)
        return replace(settings, alpha_bound=1.5 * span / unit), np.full(len(conditions), start)
    alphas = per_condition("alpha", alpha, conditions)
    if alphas.min() <= 0:
        raise UsageError(f"alpha must be above 0, not {alphas.min():g}.")
    return settings, alphas / unit


def set_up(
    scan: Scan,
    settings: Settings,
    *,
    counts: bool = False,
    alpha: ByCondition | None = None,
    wildtype_score: ByCondition | str | None = None,
    unit: float | None = None,
) -> Study:
    """Decide the units and the wildtypes' scores, and split the scan by replicate."""
    conditions, table = scan.encoding.conditions, scan.table
    scores = table["func_score"].to_numpy()
    if (span := _score_span(scores)) < 1e-100:
        raise InputError(f"Every variant has the score {scores[0]:g}; check the score column.")
    _check_comparable(scan)
    if unit is None:
        unit = 1.0 if counts or LOG2_RANGES[0] <= span <= LOG2_RANGES[1] else span / USUAL_RANGE
    settings, alphas = _curve_settings(scan, settings, alpha, span=span, unit=unit)
    whole = Problem(
        scan.design,
        scan.encoding.bundles,
        scan.encoding.kinds,
        table["post_count"].to_numpy() if counts else scores / unit,
        table["weight"].to_numpy(),
        table["wildtype_count"].to_numpy() if counts else None,
    )
    rows = [np.flatnonzero(scan.replicate == number) for number in range(len(scan.replicates))]
    offsets, is_fitted = np.zeros((len(rows), len(conditions))), wildtype_score == "fit"
    singles = scan.design.sizes.max() == 1
    if not isinstance(wildtype_score, str | None):
        offsets += per_condition("wildtype_score", wildtype_score, conditions) / unit
    elif not counts:
        found = np.array([_baselines(whole.take(own), settings, alphas) for own in rows])
        spread = max(np.abs(found).max(), 2 * np.ptp(found, axis=1).max())
        is_fitted |= spread > BASELINE_TOLERANCE * span / unit
        offsets = found if is_fitted or singles else offsets
    if is_fitted and settings.offsets == "fixed" and not singles:
        settings = replace(settings, offsets="free")
    if settings.offsets == "fixed":  # The wildtype's prediction is then a constant.
        rows = [own[scan.design.sizes[own] > 0] for own in rows]
    problems = [whole.take(own) for own in rows]
    starts = [_start(whole, alphas, offset) for offset in offsets]
    return Study(scan, problems, rows, starts, settings, unit, span / unit)
