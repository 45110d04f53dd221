import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from assaykit import AssaykitWarning, InputError
from assaykit.expression import ComBat, combat
from assaykit.expression.simulate import simulate_study
from assaykit.validation import assess, compare, evaluate, make_folds, score_cautions

KEY = ("x", "model")
QUICK = {"n_draws": 20, "views": (), "concatenate": False}


def uneven(seed, effect=0.0):
    """Ten shifted batches with 80% or 20% tumours."""
    options = {"case_share": 0.5, "imbalance": 0.3, "n_factors": 0, "affected": 0.1}
    study = simulate_study(200, 400, n_batches=10, label_effect=effect, seed=seed, **options)
    return study.expression, study.samples


@pytest.mark.parametrize("n_classes", [2, 4])
def test_auc_equals_a_count_of_pairs(n_classes):
    rng = np.random.default_rng(0)
    truth, batches, folds = (rng.integers(size, size=90) for size in (n_classes, 7, 2))
    weights, scores = rng.integers(1, 4, 90), rng.dirichlet(np.ones(n_classes), 90).round(1)
    result = assess(truth, {KEY: scores}, batches=batches, folds=folds, weights=weights)
    together = (batches == batches[:, None]) & (folds == folds[:, None])
    aucs = []
    for code in range(n_classes == 2, n_classes):
        pairs = together * np.outer(weights * (truth == code), weights * (truth != code))
        right = (1 + np.sign(scores[:, None, code] - scores[:, code])) / 2
        aucs.append(np.average(right, weights=pairs / (together @ weights)))
    assert result.value("auc") == pytest.approx(np.mean(aucs))
    table = result.predictions
    assert result.value("balanced_accuracy") == pytest.approx(
        balanced_accuracy_score(table["truth"], table["predicted"], sample_weight=table["weight"])
    )


@pytest.mark.parametrize("n_classes", [2, 5])
def test_knowing_the_batch_never_beats_guessing(n_classes):
    rng = np.random.default_rng(0)
    batches, mixes = np.arange(400) % 20, rng.dirichlet(np.full(n_classes, 0.5), 20)
    truth = np.array([rng.choice(n_classes, p=mixes[batch]) for batch in batches])
    result = assess(truth, {KEY: mixes[batches]}, batches=batches, n_draws=20)
    assert result.value("pooled_auc") > 0.75
    assert result.value("auc") == pytest.approx(0.5)
    assert result.value("accuracy") <= result.value("accuracy", result.baselines[0]) + 1e-9


@pytest.mark.parametrize("size", [2, 8, 200])
def test_the_interval_matches_the_spread_under_noise(size):
    truth, batches = np.arange(400) % 2, np.arange(400) // size
    noise = {KEY: np.random.default_rng(0).random(400)}
    low, high = assess(truth, noise, batches=batches).scores().loc["auc", ["low", "high"]]
    mann_whitney = np.sqrt((size + 1) / (3 * size**2) / (400 / size))
    assert (high - low) / 3.92 == pytest.approx(mann_whitney, rel=0.12)


def test_folds_hold_out_a_small_batch_s_classes_together():
    labels, batches = np.arange(36) % 2, np.arange(36) // 6
    folds = make_folds(labels, batches=batches)
    assert (pd.Series(labels).groupby([batches, folds]).mean() == 0.5).all()
    assert np.ptp(np.bincount(folds)) <= 2


def routes(seed, effect):
    X, sheet = uneven(seed, effect)
    zeros = X.where(np.random.default_rng(seed).random(X.shape) > 0.6 * (effect == 0), 0)
    for model, data in (
        ("forest", combat(zeros, sheet["batch"])),
        ("linear_svm", combat(anndata.AnnData(X, sheet), "batch")),
        ("logistic", (X.join(sheet["batch"]), ComBat(batch_key="batch"))),
    ):
        yield compare({"x": data}, sheet["label"], models=[model], **QUICK)


def test_noise_scores_at_chance_around_a_correction_and_a_signal_is_found():
    results = [list(routes(seed, 0)) for seed in range(3)]
    for metric in ("auc", "balanced_accuracy"):
        means = np.mean([[each.value(metric) for each in row] for row in results], axis=0)
        np.testing.assert_allclose(means, 0.5, atol=0.08)
    assert all(each.value("auc") > 0.9 for each in routes(0, 0.7))


def test_evaluate_finds_the_batch_and_none_pools(tmp_path):
    X, sheet = uneven(0)
    options = {"label": "label", "models": ["logistic"], "report": False, "overwrite": True}
    within = evaluate(X, sheet, out=tmp_path, **options).result
    assert within.value("auc") == pytest.approx(0.5, abs=0.12)
    assert "from chance" in repr(within) and "the batch alone scores 0.7" in repr(within)
    pooled = evaluate(X, sheet, batch="none", out=tmp_path, **options).result
    assert pooled.value("auc") == pytest.approx(
        roc_auc_score(sheet["label"], pooled.predictions["probability"])
    )
    assert pooled.value("auc") > 0.7

    renamed = sheet.rename(columns={"batch": "plate"})
    corrected = combat(X, renamed["plate"])
    assert evaluate(corrected, renamed, out=tmp_path, **options).result.batches is not None
    with pytest.raises(InputError, match=r"No batch has samples of two classes.*--batch none"):
        evaluate(X, sheet.assign(batch=sheet["label"] + " site"), out=tmp_path, **options)


def test_one_class_batches_are_pooled_if_each_is_held_out_whole():
    X, sites = np.random.default_rng(0).normal(size=(80, 3)), np.arange(80) // 8
    options = {"batches": sites, "models": ["logistic"], **QUICK}
    assert compare({"x": X}, sites % 2, groups=sites, **options).batches is None
    with pytest.raises(InputError, match="pass batches=None"):
        compare({"x": X[:64]}, sites[:64] % 2, **options | {"batches": sites[:64]})


@pytest.mark.parametrize("n_strays", [0, 3])
def test_batches_that_seldom_hold_two_classes_are_held_out_whole(n_strays, tmp_path):
    rng, sites = np.random.default_rng(0), np.arange(400) // 5
    labels = sites % 2
    labels[:n_strays] = 1
    sheet = pd.DataFrame({"label": labels, "batch": sites, "patient": (np.arange(400) + 4) % 399})
    sheet.index = [f"s{row}" for row in range(400)]
    noise = pd.DataFrame(rng.normal(size=(400, 100)) + 3 * rng.normal(size=(80, 100))[sites])
    options = {"label": "label", "group_by": "patient", "models": ["logistic"], "report": False}
    for effect, expected in ((0, 0.5), (3, 1)):
        X = noise.add(effect * labels, axis=0).set_axis(sheet.index).add_prefix("g")
        with pytest.warns(AssaykitWarning, match="held out whole"):
            result = evaluate(X, sheet, out=tmp_path / str(effect), **options).result
        assert result.value("auc") == pytest.approx(expected, abs=0.15)
    for column in ("batch", "patient"):
        assert pd.Series(result.folds[0], sheet.index).groupby(sheet[column]).nunique().max() == 1
    assert "on 400 held-out samples from 79 groups" in repr(result)


def test_a_batch_for_each_sample_changes_nothing():
    X, labels = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 2
    for batches in (np.arange(60), [*range(54), *[""] * 6]):
        result = compare({"x": X}, labels, batches=batches, models=["logistic"], **QUICK)
        assert result.batches is None and result.groups is None


def test_a_class_alone_in_its_batch_is_said_to_be_unscored():
    truth, even = np.arange(60) % 3, np.full((60, 3), 1 / 3)
    result = assess(truth, {KEY: even}, batches=truth == 2, n_draws=20)
    assert "For 2 of the 3 classes" in repr(result) and "40 of the 60" in repr(result)
    assert "That leaves '2' unscored" in " ".join(score_cautions(result))
    assert len(result.figures()) == 5
