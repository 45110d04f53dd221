import numpy as np
import pandas as pd
import pytest
from scipy import stats

from assaykit import AssaykitWarning
from assaykit.epistasis import fit, read_variants, simulate_scan


def against_truth(model, truth):
    shifts = model.shifts()
    cells = list(zip(shifts.index, "shift_" + shifts["condition"], strict=True))
    shifts["true"] = truth.filter(like="shift_").stack().reindex(cells).to_numpy()
    return shifts.assign(z=(shifts["debiased_shift"] - shifts["true"]) / shifts["se"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise": 0.1},
        {"n_variants": 3000, "noise": 0.2},
        {"wildtype_latents": (0.5, 1.5, -0.5)},
    ],
    ids=["usual", "quiet", "few", "latents"],
)
def test_calls_find_planted_shifts_and_few_others(options):
    scan = simulate_scan(**{"n_sites": 50, "conditions": "abc", "shifted_share": 0.15} | options)
    shifts = against_truth(fit(scan.variants, reference="a", folds=1), scan.truth)
    called = shifts[shifts["q"] < 0.05]
    assert len(called) > 0.4 * (shifts["true"] != 0).sum()
    # One simulation can only show that the count of false calls is plausible at 5%.
    assert (called["true"] == 0).sum() <= stats.binom.ppf(0.95, len(called), 0.05)


@pytest.mark.parametrize("options", [{"noise": 0.05}, {"n_variants": 2000, "noise": 0.15}])
def test_intervals_cover_real_shifts_though_the_penalties_stretch_the_curve(options):
    scan = simulate_scan(**{"n_sites": 40, "conditions": "abc", "shifted_share": 0.15} | options)
    model = fit(scan.variants, reference="a", folds=1)
    real = against_truth(model, scan.truth).query("true != 0")
    assert abs(model.alpha - 6) > 0.15 and (real["z"].abs() < 1.96).mean() > 0.88


def test_replicated_single_mutants_are_called_from_their_scatter():
    shape = {"mean_substitutions": 1, "n_replicates": 2, "noise": 0.15, "shifted_share": 0.15}
    scan = simulate_scan(n_sites=60, n_variants=3000, n_differences=0, **shape)
    variants = scan.variants.drop_duplicates(["condition", "replicate", "aa_substitutions"])
    scores = variants.groupby(["aa_substitutions", "condition"])["true_score"].mean().unstack()
    truth = 100 * scores.diff(-1, axis=1).add_prefix("shift_")
    misread = (variants["aa_substitutions"] == "") & (variants["condition"] == "homolog")
    variants = variants.assign(func_score=100 * variants["func_score"] + 7 + 25 * misread)
    with pytest.warns(AssaykitWarning, match="identity link"):
        shifts = against_truth(fit(variants, reference="reference"), truth)
    called = shifts[shifts["q"] < 0.05]
    assert len(called) > 30 and 0.93 < (shifts["z"].abs() < 1.96).mean() < 0.98
    assert (called["true"] == 0).sum() <= stats.binom.ppf(0.95, len(called), 0.05)
    one = variants.query("replicate == '1'")
    for table, reason in (
        (one, "several replicates"),
        (pd.concat([one, one.assign(replicate="2")]), "nearly identical"),
    ):
        with pytest.warns(AssaykitWarning):
            assert reason in fit(table, reference="reference").withheld


def test_errors_hold_at_sites_where_wildtypes_differ():
    scan = simulate_scan(n_sites=30, n_variants=6000, n_differences=24, shifted_share=0)
    model = fit(scan.variants, reference="reference", folds=1)
    z = against_truth(model, scan.truth)["z"]
    assert 0.93 < (z.abs() < 1.96).mean() < 0.99
    assert model.calls().empty


def test_errors_match_least_squares_on_a_linear_problem():
    scan = simulate_scan(n_sites=5, n_variants=1500, n_differences=2, alpha=0.1)
    variants = scan.variants.drop_duplicates(["condition", "aa_substitutions"])
    variants = variants.assign(func_score=np.random.default_rng(0).normal(size=len(variants)))
    linear = {"link": "identity", "huber_delta": 100, "wildtype_score": 0}
    model = fit(variants, reference="reference", lasso=0, ridge=0, **linear)
    z = model.encode(variants).matrix.toarray()
    variance = np.diag(np.linalg.inv(z.T @ z)).reshape(-1, 2).sum(axis=1)
    effects = np.linalg.lstsq(z, variants["func_score"])[0].reshape(-1, 2)
    np.testing.assert_allclose(
        model.mutations["debiased_shift_homolog"], np.diff(effects)[:, 0], atol=1e-3
    )
    ratio = model.mutations["se_homolog"] / np.sqrt(variance)
    assert ratio.between(0.85, 1.2).all()


def test_noiseless_scores_get_no_calls():
    variants = simulate_scan(n_sites=8, n_variants=2000, noise=0).variants
    with pytest.warns(AssaykitWarning, match="nearly noiseless"):
        model = fit(variants, reference="reference", folds=1)
    assert model.calls().empty and model.mutations["shift_homolog"].abs().max() > 0.4


def test_replicates_share_alpha_and_narrow_the_errors():
    scan = simulate_scan(n_sites=15, n_variants=2500, n_replicates=2, wildtype_latents=0)
    model = fit(scan.variants, reference="reference", folds=1)
    assert model.converged and model.conditions["alpha"].nunique() == 1
    each = model.replicate_mutations.pivot(columns="replicate", values="se_homolog")
    assert 0.65 < (model.mutations["se_homolog"] / each.mean(axis=1)).median() < 0.8
    agreement = model.agreement.set_index("quantity")
    betas = model.replicate_mutations.pivot(columns="replicate", values="beta")
    assert agreement.loc["beta", "pearson_r"] == pytest.approx(betas["1"].corr(betas["2"]))
    assert agreement.loc["shift", "same_sign"] > 0.9
    assert (against_truth(model, scan.truth)["z"].abs() < 1.96).mean() > 0.92


def test_a_copied_replicate_adds_no_confidence(scan, given, model):
    twice = pd.concat([scan.variants.assign(replicate=name) for name in "12"])
    np.testing.assert_allclose(
        fit(twice, **given).mutations["se_b"], model.mutations["se_b"], rtol=1e-6
    )


def test_calls_on_sim3_are_calibrated(data):
    model = fit(read_variants(data / "sim3_scores.csv.gz"), reference="Omicron_BA1")
    shifts = against_truth(model, pd.read_csv(data / "sim3_truth.csv.gz", index_col=0))
    called = shifts[shifts["q"] < 0.05]
    assert model.lasso == pytest.approx(8e-5)
    assert len(called) > 650 and (called["true"] == 0).mean() <= 0.05
    assert 0.93 <= (shifts["z"].abs() < 1.96).mean() <= 0.97


def test_libraries_of_one_protein_have_few_calls(data):
    variants = read_variants(data / "spike_delta_4libs_scores.csv.gz").query("condition != 'Lib-1'")
    model = fit(variants, reference="Lib-2", lasso=8e-5, ridge=1e-7, alpha=6, multidms_sites=True)
    assert model.converged and 0.8893 < model.objective <= 0.88938
    assert len(model.calls()) <= 30
