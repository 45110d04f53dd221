import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from assaykit.epistasis import fit, read_variants, simulate_counts, simulate_scan
from assaykit.epistasis.kernels import shared_effect
from assaykit.epistasis.problem import Parameters, Settings, objective, row_losses
from assaykit.epistasis.scan import prepare
from assaykit.epistasis.solver import Solver, row_terms
from assaykit.epistasis.study import set_up


@given(
    st.lists(st.tuples(st.floats(-5, 5), st.floats(0.01, 10)), min_size=1, max_size=7),
    st.floats(0, 4),
)
def test_the_fused_step_is_the_exact_minimum(pairs, lasso):
    targets, curvatures = np.array(pairs).T.copy()

    def cost(shared):
        others = special.huber(lasso / curvatures[1:], targets[1:] - shared) @ curvatures[1:]
        return curvatures[0] * (shared - targets[0]) ** 2 / 2 + others

    best = optimize.minimize_scalar(cost, bounds=(-6, 6), options={"xatol": 1e-10})
    assert cost(shared_effect(targets, curvatures, lasso)) <= best.fun + 1e-10


def tiny_study(settings, *, counts=False, **options):
    variants = simulate_scan(n_sites=4, n_variants=500, n_differences=1, seed=2).variants
    variants = simulate_counts(variants) if counts else variants
    weight = np.random.default_rng(0).uniform(0.5, 2, len(variants))
    scan = prepare(variants.assign(weight=weight), reference="reference", counts=counts)
    return set_up(scan, settings, counts=counts, **options)


BASE = Settings(lasso=2e-3, ridge=1e-4, intercept_ridge=0.01)
CASES = {
    "sigmoid": (BASE, {}),
    "softplus": (replace(BASE, link="softplus"), {}),
    "identity": (replace(BASE, link="identity"), {}),
    "floor": (replace(BASE, floor=-3.0), {}),
    "narrow huber": (replace(BASE, huber_delta=0.2), {}),
    "centred ridge": (replace(BASE, ridge=1e-3, centred=True), {}),
    "free offsets": (BASE, {"wildtype_score": "fit"}),
    "0.4.0": (replace(BASE, offsets="shared"), {}),
    "counts": (replace(BASE, lasso=2.0, ridge=0.05), {"counts": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_no_small_move_lowers_the_objective_at_the_solution(case):
    study = tiny_study(CASES[case][0], **CASES[case][1])
    problem, settings = study.problems[0], study.settings
    solution = Solver(problem).solve(settings, study.starts[0])
    point, step = solution.parameters, 1e-4
    assert solution.converged
    assert 0 < (point.shifts[:, 1] == 0).mean() < 1
    assert point.alpha[0] <= (settings.alpha_bound or 1)

    def moves(size):
        for mutation in range(len(point.effects)):
            for direction in ([1, 0], [0, 1], [1, 1]):
                effects = point.effects.copy()
                effects[mutation] += size * np.array(direction)
                yield replace(point, effects=effects)
        if settings.offsets == "shared":
            yield replace(point, offset=point.offset + size)
            return
        if point.alpha[0] + size < (settings.alpha_bound or 0):
            yield replace(point, alpha=point.alpha + size)
        for unit in size * np.eye(2):
            yield replace(point, wildtype_latent=point.wildtype_latent + unit)
            yield replace(point, logtheta=point.logtheta + unit)
            if settings.offsets == "free":
                yield replace(point, offset=point.offset + unit)

    nearby = [objective(problem, settings, m) for size in (step, -step) for m in moves(size)]
    assert min(nearby) >= solution.objective - 2e-7 * step * problem.loss_scale


def test_losses_equal_scipys():
    for counts in (False, True):
        study = tiny_study(BASE, counts=counts)
        problem, start = study.problems[0], study.starts[0]
        point = replace(start, effects=np.random.default_rng(0).normal(size=start.effects.shape))
        predicted = row_terms(problem, BASE, point)[3]
        if counts:
            size, mean = np.exp(-point.logtheta[0]), problem.exposure * 2**predicted
            expected = -stats.nbinom.logpmf(problem.value, size, size / (size + mean))
        else:
            expected = special.huber(1, predicted - problem.value)
        np.testing.assert_allclose(row_losses(problem, BASE, point), expected, rtol=1e-9)


def test_the_objective_never_rises_with_more_sweeps():
    study = tiny_study(replace(BASE, ridge=1e-7))
    solver = Solver(study.problems[0])
    path = [solver.solve(study.settings, study.starts[0], max_sweeps=n) for n in range(1, 16)]
    assert (np.diff([solution.objective for solution in path]) <= 1e-12).all()
    assert not path[0].converged


def test_a_fit_that_has_settled_stops_early_and_close_to_the_optimum():
    study = tiny_study(replace(BASE, lasso=2.0, ridge=1e-4), counts=True)
    solver, start = Solver(study.problems[0]), study.starts[0]
    full, quick = (solver.solve(study.settings, start, least_gain=g) for g in (-np.inf, 0.5))
    assert quick.sweeps < full.sweeps
    assert quick.objective == pytest.approx(full.objective, abs=2)


def test_the_count_loss_recovers_effects_and_dispersion(scan):
    counts = simulate_counts(scan.variants, dispersion=0.05)
    model = fit(counts, reference="ref", loss="counts", lasso=5, ridge=1e-3, alpha=6)
    assert model.converged
    assert model.mutations["beta"].corr(scan.truth["beta"]) > 0.98
    np.testing.assert_allclose(np.exp(model.conditions["logtheta"]), 0.05, rtol=0.3)


FILES = {
    "10k": ("spike_delta_ba1_10k.csv.gz", "Omicron_BA1-2"),
    "sim3": ("sim3_scores.csv.gz", "Omicron_BA1"),
}


@pytest.mark.parametrize("name", FILES)
def test_multidms_objectives_are_reproduced_and_then_beaten(data, name):
    variants = read_variants(data / FILES[name][0])
    scan = prepare(variants, reference=FILES[name][1], multidms_sites=True)
    conditions, names = scan.encoding.conditions, scan.encoding.mutations.index
    fits = json.loads((data / "reference/multidms_fits.json").read_text())
    for version in ("040", "120"):
        theirs, zeros = fits[f"multidms{version}_{name}"], np.zeros(len(conditions))
        table = pd.read_csv(data / f"reference/multidms{version}_{name}_params.csv.gz", index_col=0)
        assert set(table.index) == set(names)
        table = table.loc[names]
        if version == "040":
            effects = np.column_stack(
                [table["beta"] + table.get(f"shift_{c}", 0) for c in conditions]
            )
            beta0 = [theirs["beta_naught"] + theirs["alpha_d"][c] for c in conditions]
            alpha = zeros + theirs["theta"]["ge_scale"]
        else:
            effects = table[[f"beta_{c}" for c in conditions]].to_numpy()
            beta0, alpha = (
                np.array([theirs[k][c] for c in conditions]) for k in ("beta0", "alpha")
            )
        latent = beta0 + (effects * scan.encoding.bundles).sum(axis=0)
        offset = (
            theirs["theta"]["ge_bias"] + alpha * special.expit(latent)
            if version == "040"
            else zeros
        )
        point = Parameters(effects, latent, alpha, offset, zeros)
        penalties = {key: theirs[key] for key in ("lasso", "ridge", "intercept_ridge")}
        settings = Settings(**penalties, offsets="shared" if version == "040" else "fixed")
        study = set_up(scan, settings, alpha=dict(zip(conditions, alpha, strict=True)))
        problem = study.problems[0]
        assert objective(problem, settings, point) == pytest.approx(theirs["objective"], abs=1e-8)
        predicted = row_terms(problem, settings, point)[3]
        for number, condition in enumerate(conditions):
            own = problem.design.condition == number
            pair = predicted[own], problem.value[own]
            assert np.corrcoef(pair)[0, 1] == pytest.approx(
                theirs["pearson_r"][condition], abs=1e-8
            )
            loss = special.huber(1, pair[0] - pair[1]).mean()
            assert loss == pytest.approx(theirs["mean_huber"][condition], abs=1e-8)
        ours = Solver(problem).solve(settings, study.starts[0])
        assert ours.converged
        assert ours.objective < theirs["objective"] - 0.01


def test_the_objective_on_sim3_reaches_the_best_known(data):
    variants = read_variants(data / "sim3_scores.csv.gz")
    model = fit(
        variants, reference="Omicron_BA1", lasso=8e-5, ridge=1e-7, alpha=6, multidms_sites=True
    )
    assert model.converged
    assert 0.5812 < model.objective <= 0.58131
