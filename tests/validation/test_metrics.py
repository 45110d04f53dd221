import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference

from assaykit import AssaykitWarning, InputError
from assaykit.validation import Prediction, bootstrap, mcnemar, score, sign_flip
from assaykit.validation.metrics import Scorer, Truth


def predictions(n_classes, n_rows=200, seed=0):
    """Informative probabilities with many ties."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_classes, size=n_rows)
    votes = rng.integers(1, 6, (n_rows, n_classes)) + 2.1 * np.eye(n_classes)[truth]
    return truth, votes / votes.sum(axis=1, keepdims=True)


def by_scikit_learn(truth, probability, weights):
    two = probability.shape[1] == 2
    called, weighted = probability.argmax(axis=1), {"sample_weight": weights}
    ranks = (
        (truth, probability[:, 1]) if two else (np.eye(probability.shape[1])[truth], probability)
    )
    expected = {
        "accuracy": reference.accuracy_score(truth, called, **weighted),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, called, **weighted),
        "auc": reference.roc_auc_score(*ranks, **weighted),
        "average_precision": reference.average_precision_score(*ranks, **weighted),
        "brier": reference.brier_score_loss(truth, probability, **weighted),
        "log_loss": reference.log_loss(truth, probability, **weighted),
    }
    for average, name in [
        ("binary" if two else "macro", "{}"),
        ("macro", "macro_{}"),
        ("weighted", "weighted_{}"),
        (None, "{}:{}"),
    ]:
        rates = reference.precision_recall_fscore_support(
            truth, called, average=average, **weighted
        )
        for rate, values in zip(("precision", "recall", "f1"), rates[:3], strict=True):
            expected |= {name.format(rate, k): v for k, v in enumerate(np.atleast_1d(values))}
    return expected


@pytest.mark.parametrize("n_classes", [2, 4])
def test_every_metric_matches_scikit_learn(n_classes):
    truth, probability = predictions(n_classes)
    weights = np.random.default_rng(1).random(len(truth))
    ours = score(truth, probability, weights=weights)
    assert ours == pytest.approx(by_scikit_learn(truth, probability, weights), abs=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_counting_a_group_twice_equals_repeating_its_rows(n_classes):
    truth, probability = predictions(n_classes)
    groups = np.arange(len(truth)) % 40
    counts = np.random.default_rng(2).poisson(1, (40, 3))
    target = Truth.of(truth)
    names = target.metric_names()
    drawn = Scorer(target, target.calls(probability), groups, names)(counts.astype(float))
    for values, count in zip(drawn.T, counts.T, strict=True):
        rows = np.repeat(np.arange(len(truth)), count[groups])
        expected = by_scikit_learn(truth[rows], probability[rows], None)
        assert dict(zip(names, values, strict=True)) == pytest.approx(expected, abs=1e-12)


def test_soft_accuracy_accepts_neighbours_both_ways():
    calls = np.eye(3)[[1, 0, 0, 2]]
    scores = score(list("abcc"), calls, adjacent=[("a", "b"), ("c", "absent")])
    assert (scores["accuracy"], scores["soft_accuracy"]) == (0.25, 0.75)


def test_calls_follow_the_threshold_or_are_given():
    truth, probability = ["no", "yes", "yes"], [0.1, 0.3, 0.8]
    assert score(truth, probability)["recall"] == 0.5
    assert score(truth, probability, threshold=0.3)["recall"] == 1
    assert score(truth, Prediction(probability, ["yes", "no", "no"]))["accuracy"] == 0


def test_columns_are_in_scikit_learns_order_by_default():
    assert score(["case", "control"], [[0.9, 0.1], [0.2, 0.8]])["auc"] == 1


def test_predictions_are_joined_by_identifier():
    truth = pd.Series([0, 1, 1], index=list("abc"))
    assert score(truth, truth[::-1] * 0.9)["accuracy"] == 1


def test_undefined_metrics_are_nan_and_bad_input_is_refused():
    assert np.isnan(score([1, 1], [0.2, 0.9], classes=[0, 1])["auc"])
    with pytest.raises(InputError, match="logits"):
        score([0, 1], [-2.0, 3.0])
    with pytest.raises(InputError, match="did you mean 'accuracy'"):
        score([0, 1], [0.0, 1.0], metrics=["acuracy"])


@pytest.mark.parametrize("metrics", [["accuracy"], None], ids=["pooled", "every group"])
def test_interval_width_follows_the_groups_and_not_the_copies(metrics):
    truth = np.arange(400) % 2
    probability = np.where(np.arange(400) < 300, truth, 1 - truth)
    copies = np.repeat(np.arange(400), 5)
    found = bootstrap(truth[copies], probability[copies], copies, metrics=metrics).loc["accuracy"]
    exact = stats.binom.ppf([0.025, 0.975], 400, 0.75) / 400
    assert found.tolist() == pytest.approx([0.75, *exact], abs=0.006)


def test_paired_draws_cancel_what_the_models_share():
    truth, probability = predictions(2)
    assert not bootstrap(truth, probability, versus=probability).to_numpy().any()
    better = np.where(np.arange(200) < 50, truth, probability[:, 1])
    gain = bootstrap(truth, better, versus=probability).loc["accuracy"]
    assert 0 < gain.low < gain.value < gain.high


def test_few_groups_are_warned_about():
    truth, probability = predictions(2)
    with pytest.warns(AssaykitWarning, match="only 4 independent"):
        bootstrap(truth, probability, np.arange(200) % 4, n_draws=10)


def test_sign_flip_matches_enumeration():
    gains = np.array([3, 1, 1, -2, 4, 0, 2])
    groups = np.repeat(np.arange(7), 4)
    ahead = np.tile(np.arange(4), 7) < np.abs(gains)[groups]
    signs = 1 - 2 * (np.arange(128)[:, None] >> np.arange(7) & 1)
    exact = np.mean(np.abs(signs @ gains) >= gains.sum())
    found = sign_flip(ahead & (gains[groups] > 0), ahead & (gains[groups] < 0), groups)
    assert found == pytest.approx(exact, abs=0.012)
    assert sign_flip(ahead, ahead, groups) == 1


def test_mcnemar_is_the_exact_binomial_test():
    first, second = np.random.default_rng(0).random((2, 90)) < [[0.8], [0.6]]
    only_a, only_b, pvalue = mcnemar(first, second)
    assert only_a - only_b == first.sum() - second.sum()
    assert pvalue == pytest.approx(stats.binomtest(only_a, only_a + only_b).pvalue)
    assert mcnemar(first, first).pvalue == 1
