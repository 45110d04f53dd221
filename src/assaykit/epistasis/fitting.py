"""Fit the joint model: ``fit`` for one lasso weight, ``fit_path`` for many."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.compute.blocks import run_blocks
from assaykit.compute.cluster import connect
from assaykit.epistasis.encoding import Wildtypes
from assaykit.epistasis.model import Model, mean_of_known
from assaykit.epistasis.problem import LINKS, Parameters, Problem, Settings
from assaykit.epistasis.scan import prepare
from assaykit.epistasis.selection import LASSO_LEGS, PARTS, Search
from assaykit.epistasis.solver import MAX_SWEEPS, TOLERANCE, Solution, Solver
from assaykit.epistasis.study import Study, pilot_lasso, set_up
from assaykit.epistasis.summaries import build_model
from assaykit.epistasis.variant_table import ByCondition
from assaykit.errors import InputError, UsageError, check_choice, check_keywords

TRACED_SHIFTS = 100


@dataclass(frozen=True)
class Options:
    """Every option of :func:`fit`, which describes them."""

    reference: str | None = None
    lasso: float | None = None
    ridge: float | None = None
    alpha: ByCondition | None = None
    link: str = "sigmoid"
    loss: str = "huber"
    form: str = "current"
    floor: float | None = None
    huber_delta: float = 1.0
    intercept_ridge: float | None = None
    wildtypes: Wildtypes | None = None
    wildtype_score: ByCondition | str | None = None
    unit: float | None = None
    multidms_sites: bool = False
    init: Model | None = None
    folds: int | None = None
    seed: int = 0
    tolerance: float = TOLERANCE
    max_sweeps: int = MAX_SWEEPS
    scheduler: Any = None

    @classmethod
    def of(cls, **given: Any) -> "Options":
        check_keywords(given, [option.name for option in fields(cls)])
        return cls(**given)

    def __post_init__(self) -> None:
        check_choice("link", self.link, LINKS)
        check_choice("loss", self.loss, ("huber", "counts"))
        check_choice("form", self.form, ("current", "0.4.0"))
        if self.folds is not None:
            check_choice("folds", self.folds, range(1, PARTS + 1))
        if isinstance(self.wildtype_score, str) and self.wildtype_score != "fit":
            raise UsageError(f"wildtype_score is a number or 'fit', not {self.wildtype_score!r}.")
        for name in ("lasso", "ridge", "intercept_ridge", "max_sweeps", "seed"):
            if not 0 <= (getattr(self, name) or 0) < np.inf:
                raise UsageError(f"{name} must be 0 or more, not {getattr(self, name)}.")
        for name in ("huber_delta", "unit", "tolerance"):
            if getattr(self, name) is not None and not 0 < getattr(self, name) < np.inf:
                raise UsageError(f"{name} must be above 0, not {getattr(self, name)}.")
        if not np.isfinite(self.floor or 0):
            raise UsageError(f"floor must be finite, not {self.floor}.")
        if self.loss == "counts" and self.unit not in (None, 1):
            raise UsageError("The count loss always works in log2 units; leave unit out.")


def fit(
    variants: pd.DataFrame,
    *,
    reference: str | None = None,
    lasso: float | None = None,
    ridge: float | None = None,
    alpha: ByCondition | None = None,
    **options: Any,
) -> Model:
    """Fit shared mutation effects, and sparse shifts of them in each other condition.

    A variant of condition d with encoding z has the latent φ = w_d + z·(β + Δ_d) and the score
    α(σ(φ) − σ(w_d)). The fit minimises Σ_d mean Huber loss + λΣ|Δ| + ρΣ(β + Δ_d)² + κΣ(β0_d −
    β0_ref)² (Haddox et al. 2023, doi:10.1101/2023.07.31.551037). Replicates are fitted apart,
    with the same settings and α, and then combined.

    Parameters
    ----------
    variants
        Columns ``aa_substitutions`` (against the condition's own wildtype) and ``func_score``;
        optionally ``condition``, ``replicate`` and ``weight``. Identical variants are averaged,
        and rows without a score are left out and counted.
    reference
        The condition that shifts are measured from; needed when there are several.
    lasso, ridge, alpha
        λ, ρ and α (one number, or one by condition). Each that is None is chosen on held-out
        variants; α is then fitted under a chosen bound.
    link : {"sigmoid", "softplus", "identity"}
    loss : {"huber", "counts"}
        "counts" fits ``pre_count`` and ``post_count`` by a negative binomial likelihood.
    floor : float, optional
        A soft lower limit on predictions, for scores that were clipped there.
    huber_delta, intercept_ridge : float
        δ (1) and κ (1e-3).
    wildtypes : mapping, optional
        By condition, a sequence from site 1 or letters by site. By default they are inferred.
    wildtype_score : float, mapping or "fit", optional
        By default 0 where the data agree with that, and otherwise fitted.
    unit : float, optional
        What scores are divided by, as λ, ρ and δ assume log2 scores. By default 1 if the scores
        span 3 to 12, and otherwise a sixth of their span.
    form, multidms_sites
        ``form="0.4.0"`` minimises the objective of multidms 0.4.0, and ``multidms_sites=True``
        leaves out the variants that multidms does.
    init : Model, optional
        Where the final fit starts.
    folds : int, optional
        How many fifths of the variants are held out in turn; by default, more for small scans.
    seed, tolerance, max_sweeps
        The split's seed; the KKT residual at which to stop (1e-7); the most sweeps (10,000).
    scheduler : str or distributed.Client, optional
        Fit replicates and folds on a Dask cluster.

    Examples
    --------
    >>> from assaykit.epistasis import simulate_scan
    >>> scan = simulate_scan(n_sites=10, n_variants=2000)
    >>> model = fit(scan.variants, reference="reference", lasso=1e-3, ridge=1e-7, alpha=6)
    >>> model.converged, bool(model.mutations["beta"].corr(scan.truth["beta"]) > 0.9)
    (True, True)
    """
    asked = Options.of(reference=reference, lasso=lasso, ridge=ridge, alpha=alpha, **options)
    with connect(asked.scheduler) as scheduler:
        search = _search(variants, replace(asked, scheduler=scheduler))
        model = _model(search, search.settings, _starts(search, asked.init), asked)[0]
    return replace(model, selection=search.record(), traces=_traces(model, search))


@dataclass(frozen=True)
class LassoPath(Sequence[Model]):
    """Models by descending lasso weight. ``summary`` has a row for each."""

    models: Sequence[Model]
    summary: pd.DataFrame

    def __getitem__(self, index: Any) -> Any:
        return self.models[index]

    def __len__(self) -> int:
        return len(self.models)


def fit_path(
    variants: pd.DataFrame, *, lassos: Sequence[float] | None = None, **options: Any
) -> LassoPath:
    """Fit at each of several lasso weights, each fit starting from the last.

    By default there are eight weights, halving through the range that suits the scan's size, and
    then 0. Other options are those of :func:`fit`. The summary gives the held-out loss, the share
    of non-zero shifts among missense and stop mutations, the calls, and the replicates' mean
    Pearson r of shifts.

    Examples
    --------
    >>> from assaykit.epistasis import simulate_scan
    >>> variants = simulate_scan(n_sites=10, n_variants=2000).variants
    >>> path = fit_path(variants, reference="reference", lassos=[1e-3, 1.0], alpha=6, folds=1)
    >>> path.summary["nonzero_missense_shifts"].gt(0).tolist()
    [False, True]
    """
    asked = Options.of(**options)
    if asked.lasso is not None or (lassos is not None and not len(lassos)):
        raise UsageError("fit_path takes its weights as lassos=[...], with at least one.")
    for lasso in [] if lassos is None else lassos:
        replace(asked, lasso=lasso)
    with connect(asked.scheduler) as scheduler:
        search = _search(variants, replace(asked, scheduler=scheduler), choose_lasso=False)
        usual = [*(search.settings.lasso * LASSO_LEGS[0]), 0.0]
        weights = sorted({float(w) for w in (usual if lassos is None else lassos)}, reverse=True)
        summary = search.walk("lasso", weights)[0].drop(columns=["setting", "value"])
        starts, models = _starts(search, asked.init), []
        for lasso in weights:
            model, starts = _model(search, replace(search.settings, lasso=lasso), starts, asked)
            models.append(model)
    summary = summary.set_axis(pd.Index(weights, name="lasso")).assign(
        objective=[model.objective for model in models],
        converged=[model.converged for model in models],
        calls=[len(model.calls()) for model in models],
    )
    if not search.has_held_out():
        summary[["held_out_loss", "held_out_se"]] = np.nan
    if len(models[0].agreement):
        pairs = (model.agreement.query("quantity == 'shift'") for model in models)
        summary["replicate_r"] = [table["pearson_r"].mean() for table in pairs]
    return LassoPath(models, summary)


def _search(variants: pd.DataFrame, asked: Options, *, choose_lasso: bool = True) -> Search:
    """Encode the variants, and settle every setting."""
    counts = asked.loss == "counts"
    scan = prepare(
        variants,
        reference=asked.reference,
        wildtypes=asked.wildtypes,
        multidms_sites=asked.multidms_sites,
        counts=counts,
    )
    offsets = "shared" if asked.form == "0.4.0" else "fixed"
    shape = Settings(asked.link, asked.floor, asked.huber_delta, offsets=offsets)
    study = set_up(
        scan,
        shape,
        counts=counts,
        alpha=asked.alpha,
        wildtype_score=asked.wildtype_score,
        unit=asked.unit,
    )
    scale, several = study.problems[0].loss_scale, len(scan.encoding.conditions) > 1
    penalties: dict[str, Any] = {
        "lasso": pilot_lasso(study.problems) * several,
        "ridge": study.settings.ridge * scale,
        "intercept_ridge": study.settings.intercept_ridge * scale,
    }
    penalties |= {k: getattr(asked, k) for k in penalties if getattr(asked, k) is not None}
    if study.settings.link == "identity":  # The wildtypes' latents then cancel.
        penalties["intercept_ridge"] = 0.0
    study = replace(study, settings=replace(study.settings, **penalties))
    search = Search(study, folds=asked.folds, seed=asked.seed, scheduler=asked.scheduler)
    lasso, ridge = asked.lasso is None and several and choose_lasso, asked.ridge is None
    if lasso or ridge or study.settings.alpha_bound:
        if search.has_held_out():
            search.run(lasso=lasso, ridge=ridge)
        elif lasso or study.settings.alpha_bound or scan.design.sizes.max() > 1:
            if lasso:  # The pilot's weight is more than one variant's pull can ever overcome.
                search.settings = replace(search.settings, lasso=search.settings.lasso / 4)
            notices.warn(
                "Too few variants share their mutations with others to hold any out, so settings "
                "that were not given follow a rule of thumb."
            )
    return search


def _starts(search: Search, init: Model | None) -> list[Parameters]:
    study = search.study
    starts = search.points[: len(study.problems)]
    if init is None:
        return starts
    encoding = study.scan.encoding
    mutations = init.encoding.mutations.index.get_indexer(encoding.mutations.index)
    conditions = pd.Index(init.encoding.conditions).get_indexer(list(encoding.conditions))
    if len(encoding.conditions) > 1 and init.reference != encoding.conditions[0]:
        raise InputError(
            f"The starting model's reference is {init.reference!r}, not "
            f"{encoding.conditions[0]!r}. Fit with the same reference."
        )
    if (mutations < 0).all():
        raise InputError(
            "The starting model shares no mutation with the variants. Check the site numbering."
        )
    conditions = conditions.clip(0)  # A new condition starts as the reference.
    for number, (name, start) in enumerate(zip(study.scan.replicates, starts, strict=True)):
        given = init.replicates.get(name, next(iter(init.replicates.values()))).parameters
        effects = given.effects[mutations][:, conditions] / study.effect_unit
        start = replace(
            start,
            effects=np.where(mutations[:, None] < 0, start.effects, effects),
            wildtype_latent=given.wildtype_latent[conditions],
            logtheta=given.logtheta[conditions],
        )
        if search.settings.alpha_bound is not None:
            start = replace(start, alpha=np.full(len(conditions), init.alpha / study.unit))
        if search.settings.offsets != "fixed":
            start = replace(start, offset=given.offset[conditions] * init.unit / study.unit)
        starts[number] = start
    return starts


def _solve(
    problems: Sequence[Problem], settings: Settings, block: tuple[int, Parameters], **stop: Any
) -> Solution:
    return Solver(problems[block[0]]).solve(settings, block[1], **stop)


def _model(
    search: Search, settings: Settings, starts: Sequence[Parameters], asked: Options
) -> tuple[Model, list[Parameters]]:
    """Fit every replicate to convergence, with one alpha."""
    study: Study = search.study

    def solve_all(settings: Settings, starts: Sequence[Parameters]) -> list[Solution]:
        stop: dict[str, Any] = {"tolerance": asked.tolerance, "max_sweeps": asked.max_sweeps}
        solve = partial(_solve, study.problems, settings, **stop)
        return run_blocks(
            solve, list(enumerate(starts)), label="Fitting", scheduler=search.scheduler
        )

    solutions = solve_all(settings, starts)
    alphas = np.array([solution.parameters.alpha for solution in solutions])
    if np.ptp(alphas, axis=0).any():
        starts = [replace(one.parameters, alpha=alphas.mean(axis=0)) for one in solutions]
        solutions = solve_all(replace(settings, alpha_bound=None), starts)
    model = build_model(study, settings, solutions)
    if not model.converged:
        notices.warn(
            f"The fit with lasso {settings.lasso:g} did not converge: its KKT residual is "
            f"{model.kkt_residual:.1e} after {model.sweeps:,} sweeps. Allow more sweeps, or raise "
            "the ridge."
        )
    return model, [solution.parameters for solution in solutions]


def _traces(model: Model, search: Search) -> pd.DataFrame:
    """The leading shifts along the lasso's path, from the fits that chose it."""
    if not search.lasso_path:
        return pd.DataFrame()
    leading = model.shifts().head(TRACED_SHIFTS)
    rows = model.mutations.index.get_indexer(leading.index)
    columns = pd.Index(model.encoding.conditions).get_indexer(leading["condition"])
    scale = search.study.effect_unit
    traces = []
    for lasso, points in search.lasso_path.items():
        pairs = zip(points, search.shown, strict=True)
        shifts = mean_of_known(
            [np.where(shown, p.shifts, np.nan)[rows, columns] for p, shown in pairs]
        )
        traces.append(leading[["condition"]].assign(lasso=lasso, shift=shifts * scale))
    return pd.concat(traces)
