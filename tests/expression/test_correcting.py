import json

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import assaykit
from assaykit.expression import combat, correct
from assaykit.expression.simulate import simulate_study
from assaykit.io.provenance import read_provenance
from assaykit.io.reading import read_matrix


@pytest.fixture(scope="module")
def study():
    return simulate_study(90, 120, n_batches=3, dtype="float64")


@pytest.fixture
def run(cli, study, tmp_path, monkeypatch):
    """Write a matrix with genes in rows and a sheet, and correct them."""
    monkeypatch.chdir(tmp_path)

    def call(*flags, values=study.expression, sheet=study.samples, out="out", status=0):
        values.T.to_csv("matrix.tsv", sep="\t")
        sheet.to_csv("sheet.csv")
        words = ["matrix.tsv", "--samples", "sheet.csv", *flags, "--out", out]
        return cli("expression", "correct", *words, status=status)

    return call


def read(path="out/corrected.tsv"):
    return pd.read_csv(path, sep="\t", index_col=0)


def test_linear_values_with_a_shuffled_longer_sheet(run, study, tmp_path):
    extra = study.samples[:1].rename(index={"S01": "spare"})
    sheet = pd.concat([study.samples, extra]).sample(frac=1, random_state=0)
    flags = ["--batch", "Batch", "--covariate", "AGE", "--label", "label"]
    printed = run(*flags, values=np.expm1(study.expression), sheet=sheet)
    expected = combat(study.expression, sheet["batch"], covariates=sheet["age"])
    pd.testing.assert_frame_equal(read(), expected.T, atol=1e-9, rtol=0, check_names=False)
    assert read_provenance("out/corrected.tsv")["parameters"]["covariates"] == ["age"]
    assert "ln(x + 1)" in printed and "'spare'" in printed

    centred = study.expression - study.expression.mean()
    between = centred.groupby(sheet["batch"]).transform("mean")
    variance = read("out/variance.tsv")
    assert variance.loc["batch", "before"] == pytest.approx(
        (between**2).sum().sum() / (centred**2).sum().sum()
    )
    assert variance.loc["batch", "after"] < variance.loc["batch", "chance"] == pytest.approx(2 / 89)
    assert list(read("out/pca.tsv").index) == list(study.samples.index)
    assert "After, by label" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--reference", "site2", "--non-parametric"], {"reference": "site2", "parametric": False}),
        (["--mean-only", "--preset", "classic"], {"mean_only": True, "match_sva": True}),
        (["--within", "sex", "--min-batch-size", "14"], {"within": "sex", "min_batch_size": 14}),
    ],
)
def test_flags_reach_the_method(run, study, flags, options):
    run(*flags)
    table = study.expression.join(study.samples[["batch", *(["sex"] * ("within" in options))]])
    np.testing.assert_allclose(read().T, combat(table, "batch", **options), atol=1e-9, rtol=0)


def test_the_format_and_orientation_are_kept(cli, study, tmp_path):
    study.expression.to_csv(tmp_path / "rows.csv.gz", sep=";")
    study.samples.to_csv(tmp_path / "sheet.csv")
    words = [tmp_path / "rows.csv.gz", "--samples", tmp_path / "sheet.csv", "--no-report"]
    cli("expression", "correct", *words, "--out", tmp_path / "out")
    written = pd.read_csv(tmp_path / "out/corrected.csv.gz", sep=";", index_col=0)
    expected = combat(study.expression, study.samples["batch"])
    pd.testing.assert_frame_equal(written, expected, check_names=False)


def test_a_saved_model_corrects_new_samples_on_its_own_scale(run, study):
    linear, sheet = np.expm1(study.expression), study.samples
    run("--covariate", "sex", "--log-base", "2", "--no-report", values=linear[:70])
    model = assaykit.load("out/model")
    logs = (study.expression / np.log(2)).join(sheet[["batch", "sex"]])
    np.testing.assert_allclose(read().T, model.transform(logs[:70]), atol=1e-8)
    run("--model", "out/model", values=linear.iloc[70:, ::-1], out="new")
    expected = model.transform(logs[70:]).iloc[:, ::-1]
    np.testing.assert_allclose(read("new/corrected.tsv").T, expected, atol=1e-8)
    assert read_provenance("new")["parameters"]["covariates"] == ["sex"]
    assert "fixes the method" in run("--model", "out/model", "--mean-only", out="bad", status=2)


def test_a_model_of_unknown_logs_refuses_linear_values(run, study):
    run("--no-report")
    printed = run("--model", "out/model", values=np.expm1(study.expression), out="new", status=1)
    assert "logs of unknown base" in printed


def test_a_design_that_erases_the_label_is_stopped(run, study, tmp_path):
    sheet = study.samples.assign(tissue=np.where(study.samples["batch"] == "site1", "lung", "skin"))
    assert "would erase 100%" in run("--label", "tissue", sheet=sheet, status=1)
    assert "'tissue=skin' is confounded" in run("--covariate", "tissue", sheet=sheet, status=1)
    assert not (tmp_path / "out").exists()
    run("--label", "tissue", "--allow-confounding", "--no-report", sheet=sheet)
    assert "100%" in json.loads((tmp_path / "out/run.json").read_text())["warnings"][0]


def test_unmatched_samples_and_blank_batches_are_named(run, study):
    sheet = study.samples
    assert "'S05'" in run(sheet=sheet.drop("S05"), status=1)
    blank = sheet.assign(batch=sheet["batch"].mask(sheet.index == "S09"))
    assert "'batch' is blank for 1 of 90 samples: 'S09'" in run(sheet=blank, status=1)


def test_one_sample_batches_constant_genes_and_gaps_get_a_report(run, study, tmp_path):
    values = study.expression.assign(G001=0.0, G002=np.nan)
    values.iloc[::9, 5] = np.nan
    sheet = study.samples.assign(batch=["alone", *study.samples["batch"][1:]])
    sheet["label"] = sheet["label"].mask(sheet.index == "S02")
    printed = run(values=values, sheet=sheet)
    assert "'alone'" in printed and (tmp_path / "out/report.html").exists()
    assert read().T.isna().equals(values.isna())
    assert list(read("out/unadjusted_genes.tsv").index) == ["G001", "G002"]


def test_a_spreadsheet_comes_back_as_one(tmp_path):
    study = simulate_study(30, 20, n_batches=2, dtype="float64")
    study.expression.T.to_excel(tmp_path / "in.xlsx", engine="xlsxwriter")
    path = correct(tmp_path / "in.xlsx", study.samples, out=tmp_path / "out", report=False).result
    expected = combat(study.expression, study.samples["batch"])
    assert path.name == "corrected.xlsx"
    np.testing.assert_allclose(read_matrix(path).values, expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
@pytest.mark.parametrize("form", ["h5ad", "zarr", "memory"])
@pytest.mark.parametrize("subset", [(), ["sex=F"]])
def test_a_corrected_store_keeps_everything_else(form, subset, tmp_path, monkeypatch):
    monkeypatch.setattr("assaykit.expression.values.BLOCK_VALUES", 500)
    study = simulate_study(40, 50, n_batches=2)
    counts = np.random.default_rng(0).poisson(1, (40, 50))
    data = anndata.AnnData(study.expression, study.samples, uns={"colours": ["red"]})
    data.layers["dense"], data.layers["counts"] = counts, sparse.csc_matrix(counts)
    data.raw = anndata.AnnData(sparse.csr_matrix(np.tile(counts, 2)), study.samples[[]])
    data.obsp["graph"], data.varm["axes"] = sparse.csr_matrix(counts @ counts.T), counts.T
    source = data if form == "memory" else tmp_path / f"in.{form}"
    if form != "memory":
        getattr(data, f"write_{form}")(source)
    path = correct(source, subset=subset, out=tmp_path / "out", report=False).result
    found = (anndata.read_zarr if form == "zarr" else anndata.read_h5ad)(path)
    data = data[found.obs_names]
    assert len(found) == (40 if not subset else (study.samples["sex"] == "F").sum())
    assert list(found.uns["colours"]) == ["red"] and "assaykit" in found.uns
    for get in (
        lambda each: each.layers["dense"],
        lambda each: each.layers["counts"].toarray(),
        lambda each: each.raw.X.toarray(),
        lambda each: each.obsp["graph"].toarray(),
        lambda each: each.varm["axes"],
    ):
        np.testing.assert_array_equal(get(found), get(data))


def test_embeddings_of_the_uncorrected_values_are_set_aside(tmp_path):
    study = simulate_study(40, 50, n_batches=2)
    data = anndata.AnnData(study.expression, study.samples, uns={"neighbors": {"k": 5}})
    data.obsm["X_pca"] = data.obsm["spatial"] = np.ones((40, 2))
    data.obsp["connectivities"], data.varm["PCs"] = sparse.eye(40).tocsr(), np.ones((50, 2))
    stored = anndata.read_h5ad(correct(data, out=tmp_path, report=False).result)
    for found in (stored, combat(data, "batch")):
        assert {*found.obsm, *found.obsp, *found.varm, *found.uns} == {"spatial", "assaykit"} | {
            f"{name}_uncorrected" for name in ("X_pca", "connectivities", "PCs", "neighbors")
        }
