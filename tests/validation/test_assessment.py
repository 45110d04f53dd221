import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, f1_score, roc_curve

from assaykit.io.runs import open_run
from assaykit.report.page import Page, write_report
from assaykit.validation import (
    Prediction,
    assess,
    bootstrap,
    curves,
    score_methods,
    score_sections,
    write_scores,
)
from tests.validation.test_metrics import predictions

MINE = ("genes", "mine")


def test_scores_and_spread_match_direct_computation():
    truth, probability = predictions(3)
    groups, folds = np.arange(200) // 4, np.arange(200) // 40
    result = assess(truth, {MINE: probability}, groups=groups, folds=folds)
    expected = bootstrap(truth, probability, groups, level=math.erf(1.96))
    pd.testing.assert_frame_equal(result.scores()[["value", "low", "high"]], expected)
    called = probability.argmax(axis=1)
    by_fold = [
        f1_score(truth[folds == k], called[folds == k], average="weighted") for k in range(5)
    ]
    spread = result.scores().loc["weighted_f1", ["fold_mean", "fold_sd"]].tolist()
    assert spread == pytest.approx([np.mean(by_fold), np.std(by_fold, ddof=1)])
    np.testing.assert_array_equal(result.confusion(), confusion_matrix(truth, called))
    np.testing.assert_array_equal(result.predictions["probability"], probability.max(axis=1))


def test_trivial_baselines():
    rare = assess(
        ["normal"] * 30 + ["cancer"] * 10,
        {MINE: np.linspace(0, 1, 40)},
        classes=["normal", "cancer"],
    )
    majority = rare.scores(("majority class", "baseline"))["value"]
    assert majority[["accuracy", "balanced_accuracy", "auc", "f1"]].tolist() == [0.75, 0.5, 0.5, 0]
    assert rare.value("f1", ("all positive", "baseline")) == pytest.approx(0.4)
    phases = assess(
        [0] * 20 + [1] * 5 + [2] * 15, {MINE: np.full((40, 3), 1 / 3)}, adjacent=[(0, 1), (1, 2)]
    )
    assert phases.value("soft_accuracy", ("best soft guess", "baseline")) == 1


def test_curves_match_scikit_learn_and_stay_small(monkeypatch):
    truth, probability = predictions(2)
    result = assess(truth, {MINE: probability}, n_draws=10)
    false_positive_rate, recall, _ = roc_curve(truth, probability[:, 1], drop_intermediate=False)
    found = result.curves()
    np.testing.assert_allclose(found["roc"]["recall"], recall)
    np.testing.assert_allclose(found["roc"]["false_positive_rate"], false_positive_rate)
    observed, _ = calibration_curve(truth, probability[:, 1], n_bins=10)
    np.testing.assert_allclose(found["calibration"]["observed"], observed)
    monkeypatch.setattr(curves, "MAX_POINTS", 8)
    thinned = result.curves()["roc"]
    assert len(thinned) <= 8 and thinned["recall"].iloc[[0, -1]].tolist() == [0, 1]


def test_the_headline_is_set_against_your_baseline():
    truth, probability = predictions(2)
    batch = ("batch alone", "baseline")
    result = assess(truth, {MINE: probability, batch: np.random.default_rng(0).random(200)})
    gain = result.difference(MINE, batch).loc["auc"]
    assert gain.value == pytest.approx(result.value("auc") - result.value("auc", batch))
    assert f"gain over it is {gain.value:+.3f}" in result.findings()[-1]
    assert "chance" not in repr(result) and "may explain" not in repr(result)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_tables_and_report_are_written_and_names_stay_text(n_classes, tmp_path):
    truth, probability = predictions(n_classes)
    names = np.array(["<b>a</b>", "=b", "c"])[truth]
    result = assess(names, {MINE: Prediction(probability, threshold=0.4)}, n_draws=20)
    with open_run("test", parameters={}, out=tmp_path) as run:
        write_scores(run, result)
        write_report(run, lambda: Page("Scores", score_sections(result), score_methods(result)))
    written = pd.read_csv(tmp_path / "predictions.tsv", sep="\t")
    assert written.columns[:4].tolist() == ["sample", "fold", "truth", "probability"]
    metrics = pd.read_csv(tmp_path / "metrics.tsv", sep="\t")
    assert metrics.columns[:6].tolist() == ["features", "model", "metric", "value", "low", "high"]
    assert metrics["value"][0] == pytest.approx((written["truth"] == written["predicted"]).mean())
    assert "<b>a</b>" not in (tmp_path / "report.html").read_text()
    assert "<b>" not in json.dumps([figure.to_dict() for figure in result.figures()])
