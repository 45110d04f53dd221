import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from assaykit import InputError
from assaykit.compute.threads import use_threads
from assaykit.validation import LogisticPathCV, columns, fit_logistic, row_space, solver


def problem(n_rows=240, n_columns=12, n_classes=2, strength=1.0, seed=0):
    """Correlated columns of unequal scale and offset, with unequal classes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    utility = (
        strength * X[:, :n_classes] + np.arange(n_classes) + rng.gumbel(size=(n_rows, n_classes))
    )
    return X * rng.lognormal(size=n_columns) + 50 * rng.normal(size=n_columns), utility.argmax(
        axis=1
    )


def oracle(X, y, *, C, weights=None, class_weight=None, standardize=True):
    """scikit-learn's tightly converged fit, as coefficients and intercepts on the input's scale."""
    scaler = StandardScaler(with_std=standardize).fit(X, sample_weight=weights)
    model = LogisticRegression(C=C, class_weight=class_weight, solver="newton-cholesky", tol=1e-12)
    model.fit(scaler.transform(X), y, sample_weight=weights)
    coef = model.coef_ / (scaler.scale_ if standardize else 1)
    return coef, model.intercept_ - coef @ scaler.mean_


def objective(X, y, coef, intercept, C):
    loss = np.logaddexp(0, -(2 * y - 1) * (X @ coef + intercept)).sum()
    return loss + (X.var(axis=0) * coef**2).sum() / (2 * C)


@pytest.mark.parametrize(
    ("shape", "strength", "limits"),
    [
        ((240, 12), 1, {}),
        ((150, 60), 30, {}),
        ((60, 150), 1, {}),
        ((3000, 20), 30, {(columns, "FLOAT64_VALUES"): 0, (solver, "TILE_VALUES"): 2**12}),
        ((150, 60), 30, {(columns, "FLOAT64_VALUES"): 0}),
        ((60, 150), 1, {(row_space, "MAX_ROWS"): 0, (solver, "HESSIAN_COLUMNS"): 0}),
    ],
    ids=["tall", "separable", "wide", "float32", "float32 separable", "no Hessian"],
)
def test_every_fit_equals_a_separate_fit_to_its_own_rows(shape, strength, limits, monkeypatch):
    for (module, name), value in limits.items():
        monkeypatch.setattr(module, name, value)
    X, y = problem(*shape, strength=strength)
    X[:, -1] = X[:, 0]
    X[:, -2] = np.arange(len(X)) == 0
    training = np.arange(len(X)) % 3 != np.arange(3)[:, None]
    Cs = [0.001, 0.1, 1, 100]
    found = fit_logistic(X, y, training, Cs=Cs)
    assert found.converged.all()
    assert not found.coef[:, 0, -2].any()
    np.testing.assert_allclose(
        found.logits, found.coef @ X.T + found.intercept[..., None], atol=1e-3
    )
    for at, C in enumerate(Cs):
        for fit, rows in enumerate(training):
            coef, intercept = oracle(X[rows], y[rows], C=C)
            best = objective(X[rows], y[rows], coef[0], intercept, C)
            ours = objective(X[rows], y[rows], found.coef[at, fit], found.intercept[at, fit], C)
            assert ours == pytest.approx(best, rel=1e-6)
            assert found.traces[at][fit][-1] == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize(("shape", "form"), [((300, 130), sparse.csr_array), ((40, 90), np.array)])
def test_many_classes_reach_scikit_learn_s_minimum(shape, form):
    X, y = problem(*shape, n_classes=3)
    X -= np.median(X, axis=0)
    coef, intercept = oracle(X, y, C=0.1)
    model = LogisticPathCV(0.1, cv=None).fit(form(X), y)
    assert model.converged_
    np.testing.assert_allclose(model.decision_function(X), X @ coef.T + intercept, atol=2e-3)


@pytest.mark.parametrize("sizes", [(6, 60, 20_000), range(1_000, 20_000, 1_000)])
def test_fits_to_very_unequal_numbers_of_rows_all_converge(sizes):
    X, y = problem(20_000, 3)
    y[:6] = np.arange(6) % 2
    found = fit_logistic(X, y, np.arange(len(X)) < np.array(sizes)[:, None], Cs=[0.9, 1])
    for fit, size in list(enumerate(sizes))[:3]:
        coef, _ = oracle(X[:size], y[:size], C=1)
        np.testing.assert_allclose(found.coef[1, fit], coef[0], atol=1e-4)


def test_the_stored_reference_is_met(shared):
    folder = shared / "metadata"
    with gzip.open(folder / "reference_embeddings_mpnet.npy.gz") as file:
        X = np.load(file).astype(np.float64)
    table = pd.read_csv(folder / "reference_oof_scores.tsv.gz", sep="\t")
    X, y = X[table["fold"] != 0], (table["label"][table["fold"] != 0] > 0).to_numpy()
    for case in json.loads(gzip.decompress((folder / "reference_logistic.json.gz").read_bytes())):
        model = LogisticPathCV(case["C"], cv=None).fit(X, y)
        found = objective(X, y, model.coef_[0], model.intercept_[0], case["C"])
        assert found == pytest.approx(case["objective"], rel=1e-6)
        np.testing.assert_allclose(model.coef_[0] * X.std(axis=0), case["coef"], atol=2e-3)
        assert len(model.dead_columns_) == 4


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("n_classes", "form"), [(2, np.asarray), (3, np.asarray), (2, sparse.csr_array)]
)
def test_weights_and_balancing_match_scikit_learn(n_classes, form, standardize):
    X, y = problem(n_classes=n_classes)
    X -= np.median(X, axis=0)
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    model = LogisticPathCV(0.3, class_weights=["balanced"], cv=None, standardize=standardize)
    model.fit(form(X), y, sample_weight=weights)
    coef, intercept = oracle(
        X, y, C=0.3, weights=weights, class_weight="balanced", standardize=standardize
    )
    np.testing.assert_allclose(model.coef_, coef, atol=2e-3)
    np.testing.assert_allclose(model.intercept_, intercept, atol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_grid_matches_a_loop_over_pipelines(n_classes):
    X, y = problem(n_classes=n_classes)
    groups, Cs = np.arange(len(y)) // 3, [1, 0.001, 0.03]
    model = LogisticPathCV(Cs, class_weights=[None, "balanced"], cv=3).fit(X, y, groups=groups)
    assert pd.Series(model.folds_).groupby(groups).nunique().max() == 1
    for row in model.results_.itertuples():
        plain = LogisticRegression(C=row.C, class_weight=row.class_weight, tol=1e-9)
        pipeline, losses = make_pipeline(StandardScaler(), plain), []
        for held in model.folds_ == np.arange(3)[:, None]:
            probability = pipeline.fit(X[~held], y[~held]).predict_proba(X[held])
            losses.append(log_loss(y[held], probability))
            if row.chosen:
                np.testing.assert_allclose(model.oof_probability_[held], probability, atol=1e-3)
        assert row.log_loss == pytest.approx(np.mean(losses), abs=1e-4)
        if row.chosen:
            expected = pipeline.fit(X, y).predict_proba(X)
            np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-3)


def test_the_choice_is_the_strongest_penalty_that_does_as_well():
    X, y = problem()
    model = LogisticPathCV().fit(X, y)
    grid = model.results_
    best = grid.loc[grid["log_loss"].idxmin()]
    assert grid["C"][grid["log_loss"] <= best["log_loss"] + best["log_loss_se"]].min() == model.C_
    by_f1 = LogisticPathCV(scoring="f1").fit(X, y)
    assert grid["C"][grid["f1"].idxmax()] == by_f1.C_


def test_held_out_rows_do_not_reach_their_own_fit():
    X, y = problem()
    folds = np.arange(len(y)) % 4
    before = LogisticPathCV(1, cv=folds).fit(X, y).oof_decision_
    altered = (folds == 0) & (np.arange(len(y)) > 0)
    X[altered], y[altered] = X[altered] * 7, 1 - y[altered]
    assert LogisticPathCV(1, cv=folds).fit(X, y).oof_decision_[0] == pytest.approx(
        before[0], abs=1e-4
    )


def test_fits_may_have_their_own_labels_and_a_warm_start():
    X, y = problem(n_classes=3)
    each = y == np.arange(3)[:, None]
    found = fit_logistic(X, each)
    for fit, labels in enumerate(each):
        coef, intercept = oracle(X, labels, C=1)
        np.testing.assert_allclose(
            expit(found.logits[0, fit]), expit(X @ coef[0] + intercept), atol=1e-4
        )
    assert max(map(len, fit_logistic(X, each, start=found).traces[0])) <= 2


def test_rounding_noise_is_not_standardised_into_a_feature():
    X, y = problem()
    X[:, 3], X[:, 4] = 1e-9 * y, 0.1
    model = LogisticPathCV().fit(X, y)
    assert model.dead_columns_.tolist() == [3, 4]
    assert not model.coef_[0, 3:5].any()


def test_a_fraction_beside_large_counts_stays_a_feature():
    X, y = problem(n_columns=3)
    plain, mixed = (LogisticPathCV(1, cv=None).fit(X * by, y) for by in (1, [1e7, 0.01, 1e7]))
    np.testing.assert_allclose(mixed.coef_ * [1e7, 0.01, 1e7], plain.coef_, rtol=1e-4)


def test_a_class_missing_from_a_training_fold_is_never_called():
    X, y = problem()
    y[0] = 2
    model = LogisticPathCV(1).fit(X, y)
    assert model.oof_probability_[model.folds_ == model.folds_[0], 2].max() < 1e-9


def test_threads_do_not_change_the_answer(monkeypatch):
    monkeypatch.setattr(solver, "TILE_VALUES", 2**10)
    monkeypatch.setattr(solver, "TASK_VALUES", 2**10)
    X, y = problem()
    answers = []
    for count in (1, 2):
        with use_threads(count):
            answers.append(fit_logistic(X, y).coef)
    np.testing.assert_allclose(*answers, rtol=1e-10)


def test_labels_are_joined_by_identifier_and_bad_input_is_named():
    X, y = problem()
    X, y = pd.DataFrame(X).add_prefix("s", axis=0), pd.Series(y).add_prefix("s")
    model = LogisticPathCV(1, cv=None)
    np.testing.assert_array_equal(model.fit(X, y).coef_, model.fit(X, y[::-1]).coef_)
    X.iloc[5, 2] = np.nan
    with pytest.raises(InputError, match="Column 3"):
        model.fit(X, y)
    with pytest.raises(InputError, match="cv=None"):
        LogisticPathCV(cv=None).fit(X, y)


def test_it_is_a_scikit_learn_estimator():
    iterative = {
        "check_sample_weight_equivalence_on_sparse_data": "L-BFGS agrees to 1e-6, not 1e-7"
    }
    check_estimator(LogisticPathCV(1, cv=None), expected_failed_checks=iterative, on_skip=None)


@pytest.mark.parametrize("float64_values", [0, 10**9])
def test_outliers_and_a_weak_penalty_still_converge(float64_values, monkeypatch):
    monkeypatch.setattr(columns, "FLOAT64_VALUES", float64_values)
    normal = np.random.default_rng(0).normal(size=(300, 60))
    X, y = np.exp(3 * normal), normal[:, :5].sum(axis=1) > 0
    found = fit_logistic(X, y, Cs=1e5)
    assert found.converged.all()
    # At the minimum no small step along any coefficient lowers the objective.
    coef, intercept = found.coef[0, 0], found.intercept[0, 0]
    steps = np.vstack([np.diag(coef), -np.diag(coef)]) * 1e-3
    nearby = min(objective(X, y, coef + step, intercept, 1e5) for step in steps)
    assert nearby > objective(X, y, coef, intercept, 1e5) * (1 - 1e-7)
