"""One analysis's output is the next one's input, with no conversion."""

import json

import numpy as np
import pandas as pd
import pytest

from assaykit import activity
from assaykit.activity import simulate
from assaykit.demo import write_inputs
from assaykit.io.provenance import history

SIGNATURE = ("--signature", "signatures.tsv", "--no-report")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs("activity", folder)
    return folder


@pytest.fixture
def folder(inputs, tmp_path, monkeypatch):
    for file in inputs.iterdir():
        (tmp_path / file.name).symlink_to(file)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def correct_score_evaluate(cli, label, *covariates, scores="activity.h5ad", status=0):
    sheet = ("--samples", "trial.csv")
    correct = ("expression", "correct", "trial.tsv", *sheet, "--batch", "batch", *covariates)
    cli(*correct, "--no-report", "--out", "corrected")
    cli("activity", "bulk", "corrected/corrected.tsv", *SIGNATURE, "--out", "scores")
    options = ("--label", label, "--group-by", "patient", "--model", "logistic", "--no-report")
    return cli("evaluate", f"scores/{scores}", *sheet, *options, "--out", "scored", status=status)


def area_under_curve():
    metrics = pd.read_csv("scored/metrics.tsv", sep="\t")
    return metrics[(metrics["metric"] == "auc") & (metrics["model"] != "baseline")].iloc[0]


def test_correct_then_score_then_evaluate_by_patient(cli, folder):
    correct_score_evaluate(cli, "response")
    assert area_under_curve()["low"] > 0.7
    folds = pd.read_csv("scored/predictions.tsv", sep="\t").merge(
        pd.read_csv("trial.csv"), on="sample"
    )
    assert (folds.groupby("patient")["fold"].nunique() == 1).all()
    steps = [
        step["command"] for step in history(json.loads((folder / "scored/run.json").read_text()))
    ]
    assert steps == ["evaluate", "activity bulk", "expression correct"]


def test_a_label_that_is_noise_scores_at_chance(cli, folder):
    correct_score_evaluate(cli, "sex")
    assert area_under_curve()["low"] < 0.5


@pytest.mark.parametrize("scores", ["activity.h5ad", "zscore.tsv"])
def test_scores_corrected_with_the_label_are_refused(cli, folder, scores):
    printed = correct_score_evaluate(
        cli, "response", "--covariate", "response", scores=scores, status=1
    )
    assert "`expression correct` with the covariate 'response', which is the label" in printed
    assert not (folder / "scored").exists()
    words = ("--samples", "trial.csv", "--label", "response", "--no-report", "--out", "compared")
    assert "too small" in cli("activity", "compare", "scores", *words)


def test_spots_then_spatial_features(cli, folder):
    cli("activity", "spots", "tissue.h5ad", *SIGNATURE, "--out", "scores")
    measured = {}
    # The first is active in one niche. The second passes its threshold only by chance.
    for protein, threshold in (("PROTEIN1", 2), ("PROTEIN20", 1)):
        words = ("--value", protein, "--threshold", threshold, "--no-report", "--out", protein)
        cli("spatial", "features", "scores/activity.h5ad", *words)
        measured[protein] = pd.read_csv(f"{protein}/features.tsv", sep="\t").iloc[0]
    zscores = pd.read_csv("scores/zscore.tsv", sep="\t", index_col=0)
    niche, chance = measured.values()
    assert niche["composition.count.high"] == (zscores.loc["PROTEIN1"] > 2).sum()
    assert niche["mixup.a.h0.ratio"] < 0.2 < 0.8 < chance["mixup.a.h0.ratio"]


def test_scores_land_in_anndata_and_plot_with_scanpy():
    scanpy = pytest.importorskip("scanpy")
    pytest.importorskip("matplotlib").use("agg")
    study = simulate.cell_study(cells=240)
    adata = study.data
    from_counts = activity.cells(adata, signature=study.signatures)
    assert not adata.obsm
    scanpy.pp.normalize_total(adata, target_sum=1e4)
    scanpy.pp.log1p(adata)
    scanpy.pp.pca(adata, n_comps=2)
    scores = activity.cells(adata, signature=study.signatures, key_added="activity")
    np.testing.assert_allclose(adata.obsm["activity"], from_counts.X, atol=1e-3)

    adata.obs["PROTEIN1 activity"] = adata.obsm["activity"]["PROTEIN1"]
    for data, name in ((scores, "PROTEIN1"), (adata, "PROTEIN1 activity")):
        drawn = scanpy.pl.pca(data, color=name, show=False).collections[0].get_array()
        np.testing.assert_allclose(np.sort(drawn), np.sort(scores.X[:, 0]))
    means = scanpy.pl.matrixplot(scores, ["PROTEIN1"], ["cell_type", "condition"], return_fig=True)
    assert means.values_df["PROTEIN1"].idxmax() == "T cell_treated"
    pytest.importorskip("matplotlib.pyplot").close("all")
