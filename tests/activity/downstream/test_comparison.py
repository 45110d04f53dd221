import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from assaykit import InputError
from assaykit.activity import bulk, cells, compare, simulate
from assaykit.notices import AssaykitWarning
from tests.activity.downstream.tissues import at_most_chance


@pytest.fixture(scope="module")
def study():
    return simulate.bulk_study()


@pytest.fixture(scope="module")
def scores(study):
    return bulk(study.data, signature=study.signatures)


def by_protein(result, column="pvalue"):
    return result.table.set_index("protein")[column][result.replicates.columns]


def noise(count, proteins=2000, **columns):
    names = pd.Index([f"S{number}" for number in range(count)], name="sample")
    values = np.random.default_rng(0).normal(size=(count, proteins))
    return pd.DataFrame(values, names).add_prefix("P"), pd.DataFrame(columns, names)


@pytest.mark.parametrize(
    ("test", "paired", "oracle"),
    [
        ("t", None, stats.ttest_rel),
        ("t", False, lambda *groups: stats.ttest_ind(*groups, equal_var=False)),
        ("wilcoxon", None, stats.wilcoxon),
        ("wilcoxon", False, stats.mannwhitneyu),
    ],
)
def test_matches_scipy_whatever_the_order_of_rows(study, scores, test, paired, oracle):
    shuffled = scores[np.random.default_rng(0).permutation(len(scores))].copy()
    result = compare(shuffled, "condition", test=test, paired=paired)
    expected = oracle(scores.X[1::2], scores.X[::2]).pvalue
    np.testing.assert_allclose(by_protein(result), expected, rtol=1e-9)
    np.testing.assert_allclose(by_protein(result, "padj"), stats.false_discovery_control(expected))
    assert result.table.nlargest(3, "difference")["protein"].tolist() == study.active


def test_logistic_finds_the_planted_predictor(cohort):
    best = compare(cohort.scores, "response", test="logistic", covariates=["age", "sex"]).table
    assert (best["protein"][0], best["case"][0]) == ("PROTEIN3", "yes")
    assert best["odds_ratio"][0] > 1 and best["padj"][0] < 0.01


def test_paired_logistic_is_conditional_on_the_patient():
    models = pytest.importorskip("statsmodels.discrete.conditional_models")
    values, sheet = noise(60, 3, patient=np.arange(60) // 2, arm=["a", "b"] * 30)
    found = compare(values, "arm", samples=sheet, test="logistic").table.set_index("protein")
    model = models.ConditionalLogit(sheet["arm"] == "b", values[["P0"]], groups=sheet["patient"])
    fit = model.fit(method="newton")
    np.testing.assert_allclose(list(found.loc["P0", ["coef", "se"]]), [*fit.params, *fit.bse], 1e-5)


@pytest.mark.parametrize("test", ["t", "wilcoxon", "logistic"])
def test_shuffled_labels_are_calibrated(test):
    values, sheet = noise(40, arm=["a"] * 15 + ["b"] * 25)
    assert at_most_chance(compare(values, "arm", samples=sheet, test=test).table["pvalue"])


@pytest.mark.parametrize("paired", [False, True])
def test_a_covariate_removes_its_confounding(paired):
    purity = np.random.default_rng(1).normal(size=60) + [0, 1.5] * 30
    patient = np.arange(60) // (1 + paired)
    values, sheet = noise(60, arm=["a", "b"] * 30, purity=purity, patient=patient, age=patient * 2)
    values += purity[:, None]
    assert not at_most_chance(compare(values, "arm", samples=sheet).table["pvalue"])
    adjusted = compare(values, "arm", samples=sheet, covariates=["purity", "age"])
    assert at_most_chance(adjusted.table["pvalue"])


def test_cells_are_averaged_for_each_patient(crosstalk):
    result = compare(crosstalk.scores, "condition", by="cell_type")
    best = result.table.iloc[0]
    assert (best["protein"], best["stratum"], best["n_case"]) == ("PROTEIN1", "T cell", 4)
    assert (result.table["padj"] < 0.05).sum() == 1
    t_cells = crosstalk.scores[crosstalk.scores.obs["cell_type"] == "T cell"]
    means = t_cells.to_df()["PROTEIN1"].groupby(t_cells.obs["patient"]).mean()
    assert best["pvalue"] == pytest.approx(
        stats.ttest_ind(means[4:], means[:4], equal_var=False)[1]
    )


def test_cells_are_never_replicates(crosstalk):
    scores = crosstalk.scores.copy()
    scores.obs = scores.obs.drop(columns="patient").assign(barcode=scores.obs_names)
    with pytest.raises(InputError, match="--group-by"):
        compare(scores, "condition")
    with pytest.raises(InputError, match="'barcode' names single cells"):
        compare(scores, "condition", group_by="barcode")
    with pytest.raises(InputError, match="'treated' has a single sample or patient"):
        compare(scores, "condition", group_by="condition")


def test_runs_centred_separately_are_refused(study, crosstalk):
    runs = [bulk(study.data[at::2], signature=study.signatures) for at in (0, 1)]
    with pytest.raises(InputError, match="centred separately"):
        compare(runs, "condition")
    pooling = {"pseudobulk_by": ["patient", "condition"], "center_within": "condition"}
    with pytest.raises(InputError, match="centred separately within each condition"):
        compare(cells(crosstalk.counts, signature=crosstalk.signatures, **pooling), "condition")


@pytest.mark.parametrize("kind", ["few samples", "many samples", "cells"])
def test_separate_runs_that_the_user_joined_are_refused(kind, study, cohort, crosstalk, tmp_path):
    score, data, signatures, label = {
        "few samples": (bulk, study.data[:6], study.signatures, "condition"),
        "many samples": (bulk, cohort.counts, cohort.signatures, "response"),
        "cells": (cells, crosstalk.counts, crosstalk.signatures, "condition"),
    }[kind]
    parts = (data[data.obs[label] == name].copy() for name in set(data.obs[label]))
    joined = anndata.concat([score(part, signature=signatures) for part in parts])
    joined.to_df().T.round(4).to_csv(tmp_path / "pasted.csv")
    for table in (joined, joined.to_df(), tmp_path / "pasted.csv"):
        with pytest.raises(InputError, match="centred separately"):
            compare(table, label, samples=data.obs)
    assert len(compare(score(data, signature=signatures).to_df(), label, samples=data.obs).table)


def test_joined_runs_that_each_had_controls_are_refused(study):
    obs = study.data.obs.assign(site=np.repeat(["north", "south"], len(study.data) // 2))
    options = {"signature": study.signatures, "samples": obs, "per_sample": True}
    control = {"condition": "control"}
    runs = [
        bulk(study.data[obs["site"] == s], control=control, **options) for s in set(obs["site"])
    ]
    joined = anndata.concat(runs)
    for table in (joined, joined.to_df().round(4)):
        with pytest.raises(InputError, match="centred separately"):
            compare(table, "site", samples=obs, group_by="none")
    assert len(compare(joined, "condition", categorical="activity_baseline").table)
    assert len(compare(joined.to_df(), "condition", samples=obs, by="site").table)
    together = bulk(study.data, control=control, **options)
    assert len(compare(together.to_df(), "site", samples=obs, group_by="none").table)
    # Controls in a file of their own are not among the scores.
    controls, treated = study.data[::2], study.data[1::2]
    halves = slice(6), slice(6, None)
    with pytest.raises(InputError, match="centred separately"):
        compare(
            anndata.concat([bulk(treated[h], control=controls[h], **options) for h in halves]),
            "site",
        )
    shared = anndata.concat([bulk(treated[half], control=controls, **options) for half in halves])
    assert len(compare(shared, "site").table)


def test_alike_groups_of_one_run_are_not_taken_for_separate_runs():
    values, sheet = noise(40, 60, arm=["a", "b"] * 20, patient=np.arange(40) // 2)
    # Proteins that move together, and patients who differ far more than their conditions do.
    values += 10 * np.random.default_rng(1).normal(size=(20, 61)).repeat(2, axis=0)[:, 1:]
    values += 30 * np.tile([1, 1, -1, -1], 10)[:, None]
    assert at_most_chance(compare(values - values.mean(), "arm", samples=sheet).table["pvalue"])


@pytest.mark.parametrize("labels", [[0, 1], [False, True]])
def test_a_case_may_be_zero_or_false(labels):
    values, sheet = noise(8, 3, arm=labels * 4)
    usual, turned = (
        by_protein(compare(values, "arm", samples=sheet, case=case), "difference")
        for case in labels[::-1]
    )
    pd.testing.assert_series_equal(turned, -usual)


def test_cells_in_a_plain_table_are_not_replicates(crosstalk):
    values, obs = crosstalk.scores.to_df(), crosstalk.counts.obs
    with pytest.raises(InputError, match="--group-by"):
        compare(values, "condition", samples=obs.drop(columns="patient"))
    values, sheet = noise(8, 3, arm=list("ab") * 4)
    values, sheet = (t.rename(index=lambda name: f"{name}_AAACCTGAGCGT-1") for t in (values, sheet))
    with pytest.raises(InputError, match="--group-by"):
        compare(values, "arm", samples=sheet)
    assert len(compare(values, "arm", samples=sheet, group_by="none").table) == 3


def test_repeated_proteins_are_named():
    values, sheet = noise(8, 3, arm=list("ab") * 4)
    with pytest.raises(InputError, match="repeats the proteins 'P0'"):
        compare(values.rename(columns={"P2": "P0"}), "arm", samples=sheet)


def test_runs_of_fold_changes_are_joined(study):
    changes, sheet = noise(8, len(study.signatures), arm=list("aaaabbbb"))
    changes.columns = study.signatures.index
    parts = changes, changes[:4], changes[4:]
    whole, *halves = (bulk(part, signature=study.signatures, differential=True) for part in parts)
    tables = (compare(runs, "arm", samples=sheet).table for runs in (whole, halves))
    pd.testing.assert_frame_equal(*tables)


def test_several_groups_need_a_reference_and_replicates():
    values, sheet = noise(7, 5, dose=["none", "low", "high"] * 2 + ["huge"])
    with pytest.raises(InputError, match="--control"):
        compare(values, "dose", samples=sheet)
    with pytest.raises(InputError, match=r"'huge' has a single sample or patient \('S6'\)"):
        compare(values, "dose", samples=sheet, control="none")
    table = compare(values[:6], "dose", samples=sheet, control="NONE").table
    assert table["case"].value_counts().to_dict() == {"low": 5, "high": 5}


def test_before_is_the_reference_and_lone_patients_are_counted():
    values, sheet = noise(9, 5, visit=["pre", "post"] * 4 + ["pre"], donor=np.arange(9) // 2)
    with pytest.warns(AssaykitWarning, match="patients without a pair: 1"):
        best = compare(values, "visit", samples=sheet).table.iloc[0]
    assert (best["case"], best["paired"], best["n_case"]) == ("post", True, 4)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"arm": ["a", "b", "NA", "a", "b", "a"]}, "S2, column 'arm' is missing"),
        ({"age": ["50", "6l", "70", "55", "66", "77"]}, "S1, column 'age' holds '6l'"),
        ({"age": [1, 2, 1, 2, 1, 2]}, "confounded"),
        ({"age": list("uvwxyz")}, "too many"),
    ],
)
def test_bad_sheets_are_named(columns, message):
    values, sheet = noise(6, 5, **{"arm": list("ababab"), "age": [5, 3, 8, 1, 2, 9]} | columns)
    with pytest.raises(InputError, match=message):
        compare(values, "arm", samples=sheet, covariates="age")
