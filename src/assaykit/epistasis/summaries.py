"""From solutions to a model: tables of mutations and conditions, calls, and agreement."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from assaykit.epistasis.model import CALL_LEVEL, Model, Replicate, mean_of_known
from assaykit.epistasis.problem import Settings, row_losses
from assaykit.epistasis.shift_errors import ShiftErrors, shift_errors
from assaykit.epistasis.solver import Solution
from assaykit.epistasis.study import Study
from assaykit.epistasis.tables import Columns, curve_table, mutation_table, pearson
from assaykit.epistasis.uncertainty import Estimates
from assaykit.stats.groups import fdr


def _single_mutant_scores(model: Model, replicate: Replicate) -> np.ndarray:
    """The score of putting each mutant letter into each condition's own wildtype."""
    encoding, point = model.encoding, replicate.parameters
    own = np.full((len(encoding.sites), len(encoding.conditions)), len(encoding.site))
    bundle, condition = np.nonzero(encoding.bundles)
    own[encoding.site[bundle], condition] = bundle
    lost, each = own[encoding.site], np.arange(len(encoding.conditions))
    effects = np.vstack([point.effects, np.zeros(len(each))])
    latent = point.wildtype_latent + point.effects - effects[lost, each]
    known = (replicate.linked[:-1, None] == replicate.linked[lost]) & replicate.has_condition
    return np.where(known, model.curve(replicate, latent, each), np.nan)


def _tests(estimates: Estimates | None, shape: tuple[int, ...]) -> Columns:
    if estimates is None:
        return dict.fromkeys(("debiased_shift", "se", "p", "q"), np.full(shape, np.nan))
    pvalues = estimates.pvalues()
    pvalues[:, 0] = np.nan
    tests = {"p": pvalues, "q": fdr(pvalues, axis=None)}
    return {"debiased_shift": estimates.value, "se": estimates.se, **tests}


def _agreement(tables: Mapping[str, pd.DataFrame], conditions: Sequence[str]) -> pd.DataFrame:
    rows = []
    for (first, a), (second, b) in combinations(tables.items(), 2):
        for name in conditions:
            key = "beta" if name == conditions[0] else f"shift_{name}"
            row = {"condition": name, "first": first, "second": second}
            row["quantity"] = key.partition("_")[0]
            row["mutations"] = (a[key].notna() & b[key].notna()).sum()
            row["pearson_r"] = pearson(a[key].to_numpy(), b[key].to_numpy())  # type: ignore[assignment]
            if name != conditions[0]:
                product = a[f"debiased_shift_{name}"] * b[f"debiased_shift_{name}"]
                called = [(t[f"q_{name}"] < CALL_LEVEL) & product.notna() for t in (a, b)]
                row["called_in_either"] = (called[0] | called[1]).sum()
                row["called_in_both"] = (called[0] & called[1]).sum()
                row["same_sign"] = (product[called[0] | called[1]] > 0).mean()
            rows.append(row)
    return pd.DataFrame(rows)


def _fit_tables(model: Model, study: Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of variants and of conditions."""
    scan, conditions = study.scan, []
    latent, predicted = np.empty((2, len(scan.table)))
    for number, (name, replicate) in enumerate(model.replicates.items()):
        point, problem, own = replicate.parameters, study.problems[number], scan.replicate == number
        latent[own] = point.latent(scan.design)[own]
        predicted[own] = model.curve(replicate, latent[own], scan.design.condition[own])
        rows, sizes = study.rows[number], np.diff(problem.starts)
        pairs = predicted[rows], scan.table["func_score"].to_numpy()[rows]
        table = curve_table(scan.encoding, point, model.unit).assign(
            variants=sizes,
            loss=problem.by_condition(problem.weight * row_losses(problem, model.settings, point)),
            pearson_r=[
                pearson(*part) for part in np.split(np.array(pairs), problem.starts[1:-1], 1)
            ],
        )
        if problem.exposure is not None:
            table["logtheta"] = point.logtheta
        table.insert(0, "replicate", name)
        conditions.append(table[sizes > 0])
    variants = scan.table.assign(latent=latent, predicted_score=predicted)
    return variants, pd.concat(conditions, ignore_index=True)


def build_model(study: Study, settings: Settings, solutions: Sequence[Solution]) -> Model:
    encoding, names = study.scan.encoding, study.scan.replicates
    scale = study.effect_unit
    errors = shift_errors(study, settings, [solution.parameters for solution in solutions])
    replicates = {}
    for number, (problem, solution) in enumerate(zip(study.problems, solutions, strict=True)):
        design, point = problem.design, solution.parameters
        point = point.borrowed(design.times_seen)
        point = replace(point, effects=point.effects * scale, alpha=point.alpha / scale)
        replicates[names[number]] = Replicate(point, design.linked(), np.diff(problem.starts) > 0)
    model = Model(
        encoding,
        replicates,
        settings,
        pd.DataFrame(),
        pd.DataFrame(),
        unit=study.unit,
        loss="huber" if study.problems[0].exposure is None else "counts",
        objective=sum(solution.objective for solution in solutions),
        kkt_residual=max(solution.kkt_residual for solution in solutions),
        converged=all(solution.converged for solution in solutions),
        sweeps=max(solution.sweeps for solution in solutions),
        withheld=errors.withheld,
    )
    variants, conditions = _fit_tables(model, study)
    return replace(_with_mutations(model, study, errors), variants=variants, conditions=conditions)


def _with_mutations(model: Model, study: Study, errors: ShiftErrors) -> Model:
    encoding, parts = model.encoding, []
    for problem, replicate in zip(study.problems, model.replicates.values(), strict=True):
        point = replicate.parameters
        beta = np.where(replicate.linked[:-1] == replicate.linked[-1], point.effects[:, 0], np.nan)
        shifts = np.where(problem.design.shows_shift(encoding), point.shifts, np.nan)
        scores = _single_mutant_scores(model, replicate)
        parts.append((beta, shifts, scores, problem.design.times_seen))

    def table(values: Sequence[np.ndarray], estimates: Estimates | None) -> pd.DataFrame:
        beta, shifts, scores, seen = values
        columns = {"shift": shifts, **_tests(estimates, shifts.shape), "predicted_score": scores}
        return mutation_table(encoding, beta, columns | {"times_seen": seen})

    *averaged, seen = zip(*parts, strict=True)
    mutations = table([*map(mean_of_known, averaged), np.sum(seen, axis=0)], errors.combined)
    if len(parts) == 1:
        return replace(model, mutations=mutations)
    tables = {
        name: table(parts[number], errors.by_replicate.get(number))
        for number, name in enumerate(model.replicates)
    }
    return replace(
        model,
        mutations=mutations,
        replicate_mutations=pd.concat(tables, names=["replicate"]).reset_index("replicate"),
        agreement=_agreement(tables, encoding.conditions),
    )
