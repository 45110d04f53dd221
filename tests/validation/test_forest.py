import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from assaykit.compute.threads import use_threads
from assaykit.validation import compare, forest, models


def votes(X, codes, n_train, n_trees=100):
    weights, asked = (np.arange(len(codes)) < n_train) * 1.0, np.arange(n_train, len(codes))
    bins = forest.binned(X, np.arange(n_train))
    options = {"n_classes": codes.max() + 1, "n_trees": n_trees, "seed": 0}
    return forest.forest_votes(bins, codes, weights, asked=asked, **options)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_votes_agree_with_scikit_learn(n_classes):
    X = np.random.default_rng(0).lognormal(0, 3, (900, 9))
    codes = ((X[:, :3] > 1) @ [1, 1, n_classes - 2]) % n_classes
    peer = RandomForestClassifier(150, random_state=0).fit(X[:600], codes[:600])
    ours, theirs = votes(X, codes, 600, 150), peer.predict_proba(X[600:])
    # Two of scikit-learn's own forests differ by about 0.04.
    assert np.abs(ours - theirs).mean() < 0.055
    aucs = [roc_auc_score(codes[600:] == 0, each[:, 0]) for each in (ours, theirs)]
    assert aucs[0] > aucs[1] - 0.02 > 0.8


def test_bins_keep_order_and_rare_values_apart():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    X[:, 1:] = 0
    X[1, 1:] = -1, 1
    bins = forest.binned(X, np.arange(3000)).astype(int)
    assert (np.diff(bins[0, X[:, 0].argsort()]) >= 0).all() and len(set(bins[0])) > 250
    assert bins[1, 1] < bins[1, 0] and bins[2, 1] > bins[2, 0]


def test_storage_and_threads_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.5, (120, 300)).astype(float)
    codes = (X[:, 0] > 0).astype(int)
    with use_threads(1):
        expected = votes(X, codes, 90)
    np.testing.assert_array_equal(votes(sparse.csr_array(X), codes, 90), expected)
    monkeypatch.setattr(models, "BINNED_VALUES", 0)
    monkeypatch.setattr(models, "TREES", 10)
    assert compare({"x": X[:, :4]}, codes, models=["forest"], n_draws=9).value("auc") > 0.99
