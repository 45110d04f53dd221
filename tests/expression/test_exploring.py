import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from assaykit.expression import correct, explore
from assaykit.expression.simulate import simulate_study


@pytest.fixture(scope="module")
def study():
    return simulate_study(120, 200, imbalance=0.2, batch_shift=0.2, dtype="float64")


@pytest.fixture
def files(study, tmp_path):
    (2**study.expression - 1).T.to_csv(tmp_path / "tpm.tsv", sep="\t")
    study.samples[::-1].to_csv(tmp_path / "sheet.csv")
    return ["expression", "explore", tmp_path / "tpm.tsv", "--samples", tmp_path / "sheet.csv"]


def read(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def test_planted_genes_are_found_on_log2_values(cli, study, files, tmp_path):
    planted = study.effects.index[study.effects != 0]
    (tmp_path / "list.txt").write_text("\n".join(["symbol", *planted.str.lower(), "ABSENT"]))
    printed = cli(*files, "--gene-list", tmp_path / "list.txt", "--out", tmp_path / "out")
    genes, tests = read(tmp_path / "out/genes.tsv"), read(tmp_path / "out/tests.tsv")
    means = study.expression.groupby(study.samples["label"]).mean()
    np.testing.assert_allclose(genes["log2_fold_change"], means.diff().iloc[1], atol=1e-9)
    called = genes["call"].dropna()
    assert set(planted[study.effects[planted].abs() > 1.3]) <= set(called.index) <= set(planted)
    assert ((called == "up") == (study.effects[called.index] > 0)).all()

    strength = genes["point_biserial_r"].abs()
    expected = stats.mannwhitneyu(strength[planted], strength.drop(planted)).pvalue
    assert tests.loc["gene_list_mann_whitney", "pvalue"] == pytest.approx(expected)
    table = pd.crosstab(study.samples["batch"], study.samples["label"])
    assert tests.loc["chi_square", "cramers_v"] == pytest.approx(
        stats.contingency.association(table)
    )
    assert "listed genes that the matrix lacks: 1 ('ABSENT')" in printed
    assert "Volcano plot" in (tmp_path / "out/report.html").read_text("utf-8")


def test_contrast_subset_pairs_and_preset(cli, study, files, tmp_path):
    flags = [
        "--contrast",
        "normal",
        "tumour",
        "--paired",
        "--subset",
        "sex=F",
        "--preset",
        "classic",
    ]
    printed = cli(*files, *flags, "--fold-change", "0", "--no-report", "--out", tmp_path / "out")
    sheet = study.samples.query("sex == 'F'")
    rows = study.expression.loc[sheet.index].groupby([sheet["label"], sheet["patient"]]).mean()
    expected = stats.ttest_rel(*rows.loc["normal"].align(rows.loc["tumour"], join="inner"))
    genes = read(tmp_path / "out/genes.tsv")
    np.testing.assert_allclose(genes["t"], expected.statistic)
    assert genes["call"].notna().tolist() == list(expected.pvalue < 0.05)
    assert "within pairs" in printed


def test_a_corrected_matrix_keeps_its_fold_changes_and_gets_a_warning(study, files, tmp_path):
    corrected = correct(files[2], files[4], covariates=["label"], out=tmp_path / "a", report=False)
    outcome = explore(corrected.result, files[4], out=tmp_path / "b", report=False)
    slope = outcome.result["log2_fold_change"] @ study.effects / (study.effects**2).sum()
    assert slope == pytest.approx(1, abs=0.05)
    assert any("batch-corrected" in warning for warning in outcome.warnings)


def test_tcga_needs_no_sheet(cli, shared, tmp_path):
    printed = cli(
        "expression", "explore", shared / "expression/tcga_brca_rsem.tsv.gz", "--out", tmp_path
    )
    assert "tumour (1,104 samples) and normal (114)" in printed and "40 batches" in printed
    assert json.loads((tmp_path / "run.json").read_text())["scale"] == "linear"


def test_usage_errors(cli, files, tmp_path):
    assert "--samples" in cli(*files[:3], "--out", tmp_path / "out", status=2)
    assert "did you mean 'label'" in cli(
        *files, "--label", "lable", "--out", tmp_path / "out", status=1
    )
    (tmp_path / "list.txt").write_text("ENSG01\nENSG02\n")
    printed = cli(*files, "--gene-list", tmp_path / "list.txt", "--out", tmp_path / "out", status=1)
    assert "names none of the matrix's genes" in printed


def test_batch_shifts_alone_get_no_call(tmp_path):
    mix = {"case_share": 0.5, "imbalance": 0.4, "batch_shift": 2, "affected": 0.05}
    study = simulate_study(200, 400, n_factors=0, label_effect=3, **mix)
    genes = explore(study.expression, study.samples, out=tmp_path, report=False).result
    passes_alone = (genes["padj"] < 0.05) & (genes["log2_fold_change"].abs() > 1)
    null, called = study.effects == 0, genes["call"] != ""
    assert (passes_alone & null).sum() > 50
    assert (called & null).sum() <= 1 and called[~null].mean() > 0.7


def test_a_batch_cannot_make_a_call_even_if_its_column_has_a_blank(cli, tmp_path):
    rng, batch = np.random.default_rng(0), np.arange(100) // 50
    label = ((np.arange(100) % 5 == 0) != batch) * 1
    effects = np.repeat([3, 0.5, 0], 50)
    values = rng.normal(8 + np.outer(label, effects) + 2 * batch[:, None], 0.5)
    names = [f"s{row}" for row in range(100)]
    pd.DataFrame(values, names).add_prefix("g").T.to_csv(tmp_path / "genes.csv")
    sheet = pd.DataFrame({"label": label, "batch": ["", *np.array(["a", "b"])[batch[1:]]]}, names)
    sheet.to_csv(tmp_path / "sheet.csv")
    files = [tmp_path / "genes.csv", "--samples", tmp_path / "sheet.csv", "--scale", "log"]
    printed = cli("expression", "explore", *files, "--no-report", "--out", tmp_path / "out")
    assert read(tmp_path / "out/genes.tsv")["call"].notna().tolist() == list(effects > 1)
    assert "50 of 150 genes" in printed and "taken to be one batch: 1" in printed
