import numpy as np
import pandas as pd
import pytest

from assaykit import AssaykitWarning, InputError
from assaykit.compute.threads import use_threads
from assaykit.epistasis import fit, fit_path, read_variants, simulate_scan
from assaykit.epistasis.problem import Settings
from assaykit.epistasis.scan import prepare
from assaykit.epistasis.selection import PARTS, Fold
from assaykit.epistasis.study import set_up
from assaykit.errors import UsageError


@pytest.fixture(scope="module")
def chosen(scan):
    return fit(scan.variants, reference="ref", folds=2)


def test_the_default_fit_recovers_the_truth(scan, chosen):
    assert chosen.converged and chosen.kkt_residual <= 1e-7
    # Below -3 every variant is dead, so the data cannot rank those effects.
    assert chosen.mutations["beta"].clip(-3).corr(scan.truth["beta"].clip(-3)) > 0.97
    assert chosen.alpha <= chosen.alpha_bound
    error = chosen.predict(scan.variants) - scan.variants["true_score"]
    assert error.std() < 0.25


def test_settings_follow_the_one_standard_error_rules(chosen):
    for setting, pick, value in (
        ("lasso", max, chosen.lasso),
        ("alpha_bound", min, chosen.alpha_bound),
    ):
        path = chosen.selection[chosen.selection["setting"] == setting]
        best = path.loc[path["held_out_loss"].idxmin()]
        close = path["held_out_loss"] <= best["held_out_loss"] + best["held_out_se"]
        assert value == pytest.approx(pick(path.loc[close, "value"]))
    assert chosen.ridge == 1e-7


def test_a_variant_is_held_out_in_every_condition_at_once(scan):
    study = set_up(prepare(scan.variants, reference="ref"), Settings())
    names = study.scan.table["aa_substitutions"].to_numpy()[study.rows[0]]
    splits = [Fold(0, part, seed=0).rows(study.problems[0]) for part in range(PARTS)]
    for training, held_out in splits:
        assert not set(names[training]) & set(names[held_out])
    assert sum(len(held_out) for _, held_out in splits) > 0.99 * len(names)


def test_pure_noise_predicts_nothing_and_calls_nothing(scan):
    rng = np.random.default_rng(0)
    variants = scan.variants.drop_duplicates(["condition", "aa_substitutions"])
    variants = variants.assign(func_score=rng.normal(size=len(variants)))
    test = rng.random(len(variants)) < 0.3
    model = fit(variants[~test], reference="ref", folds=1, wildtype_score=0)
    r = np.corrcoef(model.predict(variants[test]), variants["func_score"][test])[0, 1]
    assert abs(r) < 0.06
    assert model.calls().empty


def test_row_order_index_and_wildtype_rows_do_not_matter(scan, given, model):
    wildtypes = scan.variants[scan.variants["aa_substitutions"] == ""]
    messy = pd.concat([scan.variants, *[wildtypes.assign(aa_substitutions=np.nan)] * 50])
    messy = messy.sample(frac=1, random_state=0).set_axis(np.zeros(len(messy), int))
    before = messy.copy()
    pd.testing.assert_frame_equal(fit(messy, **given).mutations, model.mutations, atol=1e-6)
    without = fit(scan.variants.drop(wildtypes.index), **given)
    assert np.std(without.predict(messy) - model.predict(messy)) < 0.03
    pd.testing.assert_frame_equal(messy, before)


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (0.01, 0), (0.25, 3.7)])
def test_scores_in_other_units_give_the_same_answer(scan, chosen, factor, offset):
    variants = scan.variants.assign(func_score=scan.variants["func_score"] * factor + offset)
    model = fit(variants, reference="ref", folds=1)
    predicted = (model.predict(variants) - offset) / factor
    assert np.std(predicted - chosen.predict(variants)) < 0.12
    calls = [
        set(zip(m.calls().index, m.calls()["condition"], strict=True)) for m in (model, chosen)
    ]
    assert len(calls[0] & calls[1]) >= 0.85 * len(calls[0] | calls[1])


def test_a_condition_with_another_baseline_gains_no_shifts():
    variants = simulate_scan(n_sites=12, n_variants=3000, shifted_share=0).variants
    variants["func_score"] += 0.7 * (variants["condition"] == "homolog")
    model = fit(variants, reference="reference", folds=1)
    np.testing.assert_allclose(model.conditions["wildtype_score"], [0, 0.7], atol=0.15)
    assert model.calls().empty


def test_one_condition_is_an_ordinary_global_epistasis_fit(scan):
    variants = scan.variants.query("condition == 'ref'").drop(columns="condition")
    model = fit(variants, folds=1)
    assert not [name for name in model.mutations if "shift" in name]
    assert model.mutations["beta"].corr(scan.truth["beta"]) > 0.93
    assert model.predict([""]) == pytest.approx(0)


def test_rows_without_a_score_are_left_out_and_later_rows_keep_their_numbers(scan, given, model):
    blank = scan.variants.head(3).assign(func_score=np.nan)
    variants = pd.concat([blank, scan.variants], ignore_index=True)
    with pytest.warns(AssaykitWarning, match=r"without a score: 3 \(.*row 1\)"):
        pd.testing.assert_frame_equal(fit(variants, **given).mutations, model.mutations)
    variants.loc[9, "func_score"] = np.inf
    with pytest.warns(AssaykitWarning), pytest.raises(InputError, match=r"row 10\b"):
        fit(variants, **given)


def test_single_mutants_get_the_identity_link_in_their_own_units():
    variants = pd.DataFrame(
        {"aa_substitutions": ["", "A1C", "A1D", "G2T"], "func_score": [100, 40, 90, 10]}
    )
    with pytest.warns(AssaykitWarning, match="identity link"):
        model = fit(variants)
    assert model.mutations["beta"].to_dict() == pytest.approx(
        {"A1C": -60, "A1D": -10, "G2T": -90}, abs=1e-3
    )
    assert model.predict(["A1D G2T"]) == pytest.approx(0, abs=1e-3)


def test_sparse_data_get_a_ridge_and_no_calls():
    scan = simulate_scan(n_sites=60, n_variants=800, seed=3)
    test = scan.variants.index % 5 == 1
    with pytest.warns(AssaykitWarning, match="parameters per variant"):
        model = fit(scan.variants[~test], reference="reference", folds=2)
    assert model.converged and model.ridge > 1e-6 and "too few" in model.withheld
    assert model.mutations[["se_homolog", "q_homolog"]].isna().all(axis=None)
    assert (
        scan.variants["true_score"][test]
        .reset_index(drop=True)
        .corr(pd.Series(model.predict(scan.variants[test])))
        > 0.5
    )


def test_a_fit_that_stops_early_says_so(scan, given):
    with pytest.warns(AssaykitWarning, match="did not converge"):
        assert not fit(scan.variants, **given, max_sweeps=2).converged


def test_a_fit_from_its_own_solution_stops_at_once(scan, given, model):
    again = fit(scan.variants, **given, init=model)
    assert again.sweeps <= 2 < model.sweeps
    assert again.objective == pytest.approx(model.objective, abs=1e-9)
    with pytest.raises(InputError, match="same reference"):
        fit(scan.variants, **given | {"reference": "b"}, init=model)


def test_a_path_matches_single_fits_and_grows_denser(scan, given, model):
    options = {key: value for key, value in given.items() if key != "lasso"}
    path = fit_path(scan.variants, lassos=[1e-3, 1, 1e-4], folds=1, **options)
    assert [one.lasso for one in path] == [1, 1e-3, 1e-4]
    assert path[1].objective == pytest.approx(model.objective, rel=1e-7)
    shares = path.summary["nonzero_missense_shifts"]
    assert shares.iloc[0] == 0 and shares.is_monotonic_increasing
    assert path.summary["held_out_loss"].idxmin() == 1e-3


@pytest.mark.parametrize(
    "option",
    [
        {"lasso": -1},
        {"ridge": np.nan},
        {"alpha": 0},
        {"alpha": {"ref": 6}},
        {"link": "probit"},
        {"folds": 9},
        {"reference": "x"},
    ],
)
def test_bad_options_are_refused(scan, given, option):
    with pytest.raises(UsageError):
        fit(scan.variants, **given | option)


def test_threads_and_a_cluster_give_the_same_result(cluster):
    variants = simulate_scan(n_sites=6, n_variants=900, n_replicates=2).variants
    with use_threads(1):
        alone = fit(variants, reference="reference", folds=2)
    for scheduler in (None, cluster):
        with use_threads(2):
            other = fit(variants, reference="reference", folds=2, scheduler=scheduler)
        pd.testing.assert_frame_equal(other.mutations, alone.mutations, rtol=1e-9)
        pd.testing.assert_frame_equal(other.selection, alone.selection, rtol=1e-9)


def test_held_out_accuracy_on_avgfp(data):
    variants = read_variants(data / "avgfp_sarkisyan.tsv.gz")
    test = variants.index % 5 == 4
    error = fit(variants[~test]).predict(variants[test]) - variants["func_score"][test]
    assert 1 - (error**2).mean() / variants["func_score"][test].var() >= 0.94


def test_conditions_in_different_units_are_pointed_out(scan, given):
    scores = scan.variants["func_score"] * np.where(scan.variants["condition"] == "b", 0.3, 1)
    with pytest.warns(AssaykitWarning, match="on one scale"):
        fit(scan.variants.assign(func_score=scores), **given)


def test_a_replicate_may_lack_a_condition_but_not_the_reference(scan, given):
    variants = scan.variants.assign(replicate=scan.variants.index % 2)
    lacking = variants.query("condition != 'c' or replicate == 0")
    model = fit(lacking, **given)
    each = model.replicate_mutations.pivot(columns="replicate", values="shift_c")
    assert model.converged and each["1"].isna().all()
    np.testing.assert_array_equal(each["0"][model.mutations.index], model.mutations["shift_c"])
    with pytest.raises(InputError, match="Replicate '1' has no variants of the reference"):
        fit(lacking, **given | {"reference": "c"})


@pytest.mark.parametrize("code", [-999, 9999])
def test_a_code_for_missing_scores_is_refused_unless_too_rare_to_matter(scan, given, code):
    variants, rows = scan.variants, scan.variants.index
    with pytest.raises(InputError, match=f"row 8 .*the score {code}, which 75 rows"):
        fit(variants.assign(func_score=variants["func_score"].mask(rows % 100 == 7, code)), **given)
    model = fit(variants.assign(func_score=variants["func_score"].mask(rows == 7, code)), **given)
    assert model.mutations["beta"].corr(scan.truth["beta"]) > 0.9


def test_conditions_that_differ_only_in_case_are_refused(scan, given):
    with pytest.raises(InputError, match="both 'B' and 'b'"):
        fit(scan.variants.replace({"condition": {"c": "B"}}), **given)


def test_numbered_conditions_can_be_named_by_number(scan, given, model):
    numbers = scan.variants["condition"].map({"ref": 0.0, "b": 1.0, "c": 2.0})
    options = given | {"reference": 0.0, "alpha": {0: 6, 1: 6, 2.0: 6}}
    numbered = fit(scan.variants.assign(condition=numbers), **options)
    assert numbered.objective == pytest.approx(model.objective)
