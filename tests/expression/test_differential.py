import importlib

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from assaykit import AssaykitWarning, InputError
from assaykit.compute.threads import use_threads
from assaykit.expression import bands, compare_groups, values
from assaykit.expression.simulate import simulate_noise, simulate_study
from tests.expression.stores import write_h5ad


@pytest.fixture(scope="module")
def study():
    return simulate_study(80, 40, n_batches=4, imbalance=0.2, affected=0.3, dtype="float64")


def test_equals_scipy_with_the_sheet_in_another_order(study):
    X, is_case = study.expression, study.samples["label"] == "tumour"
    table = compare_groups(X, study.samples["label"][::-1])
    assert table.attrs["contrast"] == ("tumour", "normal")
    t, u = (
        stats.ttest_ind(X[is_case], X[~is_case], equal_var=False),
        stats.mannwhitneyu(X[is_case], X[~is_case]),
    )
    expected = {
        "log2_fold_change": X[is_case].mean() - X[~is_case].mean(),
        "t": t.statistic,
        "df": t.df,
        "padj": stats.false_discovery_control(t.pvalue),
        "point_biserial_r": X.corrwith(is_case),
        "mann_whitney_u": u.statistic,
        "mann_whitney_pvalue": u.pvalue,
    }
    for name, column in expected.items():
        np.testing.assert_allclose(table[name], column, rtol=1e-9, err_msg=name)
    natural = compare_groups(X * np.log(2), is_case, log_base=np.e, contrast=(False, True))
    np.testing.assert_allclose(natural["log2_fold_change"], -table["log2_fold_change"])


def test_the_test_with_batch_is_the_linear_models(study):
    ols = pytest.importorskip("statsmodels.formula.api").ols
    X, sheet = study.expression.iloc[:, :3].copy(), study.samples
    X.iloc[::7, 1] = X.loc[sheet["batch"] == "site2", "G03"] = np.nan
    table = compare_groups(X, sheet["label"], batch=sheet["batch"]).filter(like="with_batch")
    for gene in X:
        fit = ols(f"{gene} ~ label + batch", X.join(sheet).dropna(subset=gene)).fit()
        expected = [each["label[T.tumour]"] for each in (fit.params, fit.tvalues, fit.pvalues)]
        np.testing.assert_allclose(table.loc[gene].iloc[:3], expected, rtol=1e-8)


def test_the_paired_test_with_batch_is_the_linear_model_of_pair_and_batch():
    ols = pytest.importorskip("statsmodels.formula.api").ols
    rng, pair, label = np.random.default_rng(0), np.arange(40) // 2, np.arange(40) % 2
    X = pd.DataFrame(rng.normal(size=(40, 3)) + 5 * rng.normal(size=(20, 3))[pair], None, [*"abc"])
    X.iloc[::7, 1] = X.iloc[1:, 2] = np.nan
    batch = rng.integers(4, size=40)
    table = compare_groups(X, label, pairs=pair, batch=batch).filter(like="with_batch")
    for gene in "ab":
        data = X.assign(label=label, pair=pair, batch=batch).dropna(subset=gene)
        fit = ols(f"{gene} ~ label + C(pair) + C(batch)", data).fit()
        expected = [each["label"] for each in (fit.params, fit.tvalues, fit.pvalues)]
        np.testing.assert_allclose(table.loc[gene].iloc[:3], expected, rtol=1e-8)
    assert table.loc["c"].isna().all()
    nested = compare_groups(X, label, pairs=pair, batch=pair // 5)
    np.testing.assert_array_equal(nested["with_batch_t"], nested["t"])


def test_only_the_test_with_batch_is_calibrated_under_batch_effects():
    noise = simulate_noise(200, 2000)
    table = compare_groups(noise.expression, noise.samples["label"], batch=noise.samples["batch"])
    assert (table["pvalue"] < 0.05).mean() > 0.15
    assert 0.03 < (table["with_batch_pvalue"] < 0.05).mean() < 0.07


def test_pairs_are_matched_by_patient_and_repeats_are_averaged(study):
    X, sheet = study.expression, study.samples.copy()
    sheet["patient"] = sheet["patient"].replace({"P02": "P01"})
    with pytest.warns(AssaykitWarning, match="without a partner|averaged"):
        table = compare_groups(X, sheet["label"], pairs=sheet["patient"])
    means = X.groupby([sheet["label"], sheet["patient"]]).mean()
    expected = stats.ttest_rel(*means.loc["tumour"].align(means.loc["normal"], join="inner"))
    np.testing.assert_allclose([table["t"], table["pvalue"]], expected, rtol=1e-9)


def test_genes_without_a_test_get_a_reason():
    X = pd.DataFrame(
        {"flat": 0.1, "step": [1, 1, 1, 2, 2, 2], "rare": [1] + [np.nan] * 2 + [1, 2, 3]}
    )
    table = compare_groups(X.assign(fine=range(6)), list("aaabbb"))
    assert table["note"].tolist() == ["constant", "constant in each group", "too few values", ""]
    assert table["padj"].dropna().tolist() == table["pvalue"].dropna().tolist()


def test_storage_changes_nothing(study, tmp_path, monkeypatch):
    X, sheet = study.expression.where(study.expression > 7, 0), study.samples
    expected = compare_groups(X, sheet["label"], batch=sheet["batch"])
    monkeypatch.setattr(values, "BLOCK_VALUES", 500)
    monkeypatch.setattr(bands, "MEMORY_VALUES", 500)
    adata = anndata.AnnData(sparse.csr_matrix(X), obs=sheet, var=X.T[[]])
    write_h5ad(adata, tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    for data in (adata, backed):
        pd.testing.assert_frame_equal(compare_groups(data, "label", batch="batch"), expected)
    backed.file.close()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("aabbcc", {}, r"3 classes \('a', 'b', 'c'\). Name two with --contrast"),
        ("aaaaab", {}, "'b' has one sample"),
        ("aaabbb", {"contrast": ("a", "x")}, "no class 'x'"),
        ("aaabbb", {"pairs": range(6)}, "two or more pairs"),
    ],
)
def test_bad_designs_are_named(labels, options, message):
    with pytest.raises(InputError, match=message):
        compare_groups(np.eye(6), list(labels), **options)


@pytest.mark.parametrize("step", ["bands.dense_rows", "differential._test_band"])
def test_an_interrupted_comparison_resumes_from_its_blocks(tmp_path, monkeypatch, step):
    monkeypatch.setattr("assaykit.expression.bands.MEMORY_VALUES", 0)
    monkeypatch.setattr("assaykit.expression.bands.block_rows", lambda values: 5)
    values = sparse.csr_matrix(np.random.default_rng(0).normal(size=(40, 64)))
    classes = ["tumour", "normal"] * 20
    expected = compare_groups(values, classes)
    module, name = step.split(".")
    real, calls = getattr(importlib.import_module(f"assaykit.expression.{module}"), name), []

    def stopping_once(*arguments):
        calls.append(arguments[-1].start)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(f"assaykit.expression.{step}", stopping_once)
    with use_threads(1):
        with pytest.raises(KeyboardInterrupt):
            compare_groups(values, classes, scratch=tmp_path, resume=True)
        resumed = compare_groups(values, classes, scratch=tmp_path, resume=True)
    pd.testing.assert_frame_equal(resumed, expected, check_exact=True)
    assert len(calls) == len(set(calls)) + 1 == 9
