import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import PredefinedSplit, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from assaykit import AssaykitWarning, InputError
from assaykit.compute.threads import use_threads
from assaykit.validation import arguments, compare, models, project
from assaykit.validation.features import FeatureSet, concatenated

QUICK = {"models": ["logistic"], "n_draws": 50, "views": ()}


def cohort(n_rows=90, n_classes=2, effect=1.5, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, 8)) + effect * np.eye(8)[labels]
    return X * rng.lognormal(size=8) + 20, labels


def held_out(result, key=None):
    return result.calls[key or result.headline][0].probability


def test_models_equal_scikit_learn_pipelines():
    X, labels = cohort(n_classes=3)
    X[::7, 1] = np.nan
    splitter = StratifiedKFold(3, shuffle=True, random_state=42)
    result = compare({"x": X}, labels, folds=splitter, n_draws=50, seed=42)
    peers = {
        "linear_svm": SVC(kernel="linear", break_ties=True),
    } | {f"rbf_svm_{C:g}": SVC(C=C, break_ties=True) for C in (0.5, 1, 2)}
    for name, peer in peers.items():
        pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), peer)
        expected = cross_val_predict(pipeline, X, labels, cv=splitter)
        np.testing.assert_array_equal(result.predictions_of(("x", name))["predicted"], expected)
    assert result.value("accuracy", ("x", "logistic")) > 0.65


def test_the_headline_stays_at_chance_where_the_best_in_hindsight_does_not():
    headlines, bests = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        sets = {f"noise {number}": rng.normal(size=(48, 2)) for number in range(15)}
        result = compare(sets, np.arange(48) % 2, folds=3, concatenate=False, **QUICK)
        headlines.append(result.value("auc"))
        bests.append(max(result.value("auc", (name, "logistic")) for name in sets))
    assert np.mean(headlines) == pytest.approx(0.5, abs=0.08)
    assert np.mean(bests) > 0.62


def test_groups_stop_a_patient_being_recognised():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 3)
    X = rng.normal(size=(60, 200))[patients] + 0.1 * rng.normal(size=(180, 200))
    options = QUICK | {"models": ["logistic", "rbf_svm_1"]}
    assert compare({"x": X}, patients % 2, **options).value("auc") > 0.9
    grouped = compare({"x": X}, patients % 2, groups=patients, **options)
    assert grouped.value("auc") == pytest.approx(0.5, abs=0.17)
    assert "cannot be told from chance" in repr(grouped)


def test_a_supervised_transformer_is_fitted_per_fold_and_not_drawn():
    X, labels = np.random.default_rng(0).normal(size=(100, 2000)), np.arange(100) % 2
    leaked = SelectKBest(k=20).fit_transform(X, labels)
    with pytest.warns(AssaykitWarning, match="'inside' is not drawn"):
        result = compare(
            {"inside": (X, SelectKBest(k=20)), "before": leaked}, labels, **QUICK | {"views": "pca"}
        )
    assert result.value("auc", ("before", "logistic")) > 0.9
    assert result.value("auc", ("inside", "logistic")) == pytest.approx(0.5, abs=0.15)
    assert set(result.projections["features"]) == {"before"}


@pytest.mark.parametrize("width", [8, 120])
def test_nothing_about_other_held_out_rows_reaches_a_prediction(width, monkeypatch):
    monkeypatch.setattr(models, "TREES", 30)
    X, labels = cohort(60)
    X, folds = (
        np.tile(X, 15)[:, :width] + np.sin(np.arange(60 * width)).reshape(60, -1),
        np.arange(60) % 3,
    )
    X[0, 2] = np.nan
    options = {
        "folds": folds,
        "n_draws": 10,
        "views": (),
        "scale": {"b": "block"},
        "components": None if width > 8 else 5,
    }
    before = compare({"a": X, "b": X[:, :3]}, labels, **options)
    others = (folds == 0) & (np.arange(60) > 0)
    X[others], labels[others] = X[others] * 3, 1 - labels[others]
    after = compare({"a": X, "b": X[:, :3]}, labels, **options)
    for key in before.fitted:
        np.testing.assert_allclose(held_out(after, key)[0], held_out(before, key)[0], atol=1e-4)


def test_the_informative_set_is_chosen_and_baselines_never_are():
    X, labels = cohort(effect=2.5)
    sets = {"noise": cohort(effect=0, seed=1)[0], "signal": X, "batch": labels[:, None]}
    result = compare(sets, labels, baselines=["batch"], repeats=2, **QUICK)
    assert set(result.selection["features"]) <= {"signal", "combined"}
    assert result.value("auc", ("combined", "logistic")) < result.value(
        "auc", ("batch", "logistic")
    )
    assert "may explain the whole result" in " ".join(result.findings())
    table = result.predictions
    assert len(table) == 180 and not np.array_equal(*result.folds)
    assert result.value("accuracy") == pytest.approx((table["truth"] == table["predicted"]).mean())


def test_every_kind_of_table_gives_the_same_answer():
    X, labels = cohort()
    names = [f"s{row}" for row in range(len(X))]
    table = pd.DataFrame(X, names)
    sheet = pd.Series([*labels, 0], [*names, "no data"])
    sets = {
        "frame": table[::-1],
        "anndata": anndata.AnnData(X[::-1], obs=pd.DataFrame(index=names[::-1])),
        "sparse": anndata.AnnData(sparse.csr_matrix(X), obs=pd.DataFrame(index=names)),
        "list": (
            pd.Series(list(X), names),
            FunctionTransformer(lambda rows: np.vstack(list(rows))),
        ),
    }
    options = QUICK | {"models": ["rbf_svm_1"]}
    expected = held_out(compare({"x": X}, labels, **options))
    result = compare(sets, sheet, **options)
    assert result.samples.tolist() == names
    for name in sets:
        np.testing.assert_allclose(held_out(result, (name, "rbf_svm_1")), expected, atol=1e-3)


def test_your_own_models_and_a_fixed_headline():
    X, labels = cohort()
    own = {"neighbours": KNeighborsClassifier(), "margin": SVC()}
    result = compare({"x": X}, labels, **QUICK | {"models": own}, headline=("x", "neighbours"))
    pipeline = make_pipeline(StandardScaler(), own["neighbours"])
    expected = cross_val_predict(
        pipeline, X, labels, cv=PredefinedSplit(result.folds[0]), method="predict_proba"
    )
    np.testing.assert_allclose(held_out(result), expected)
    assert result.selection is None and result.value("auc", ("x", "margin")) > 0.8


def test_components_are_fitted_after_scaling():
    X, labels = cohort(n_classes=3)
    result = compare({"x": X}, labels, components=3, **QUICK | {"models": ["linear_svm"]})
    pipeline = make_pipeline(StandardScaler(), PCA(3), SVC(kernel="linear", break_ties=True))
    expected = cross_val_predict(pipeline, X, labels, cv=PredefinedSplit(result.folds[0]))
    np.testing.assert_array_equal(result.predictions["predicted"], expected)


def test_the_gaps_of_mostly_empty_columns_do_not_carry_the_label():
    X, labels = cohort(effect=0)
    X[labels == 1, :3] = np.nan
    with pytest.warns(AssaykitWarning, match="under 80% of their values: 3"):
        result = compare({"x": X}, labels, **QUICK | {"models": ["forest"]})
    assert result.value("auc") == pytest.approx(0.5, abs=0.15)


def test_blocks_and_sets_get_equal_variance():
    X = cohort()[0]
    table = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["h0", "h1"], range(4)]))
    everyone = np.ones(len(X), bool)
    blocks = FeatureSet("images", table, None, "block").prepare(everyone, None)
    variance = blocks.values.var(axis=0).reshape(2, 4)
    np.testing.assert_allclose(variance.sum(axis=1), 4)
    np.testing.assert_allclose(variance[0] / variance[0, 0], X[:, :4].var(axis=0) / X[:, 0].var())
    single = FeatureSet("one", X[:, :1], None, "columns").prepare(everyone, None)
    assert concatenated([blocks, single]).values[:, -1].var() == pytest.approx(4.5)


@pytest.mark.parametrize("labels", ["aabb", "aaaaabb", "aaabbbc"])
def test_tiny_and_constant_data_are_scored(labels, monkeypatch):
    monkeypatch.setattr(models, "TREES", 30)
    sets = {"constant": np.ones((len(labels), 9)), "empty": np.full((len(labels), 1), np.nan)}
    result = compare(sets, list(labels), n_draws=20)
    assert np.isfinite(result.predictions["probability"]).all()
    assert result.value("balanced_accuracy") <= 0.5


def test_balancing_finds_more_of_a_rare_class():
    X, labels = cohort(400, 8, effect=1)
    recalls = [
        compare({"x": X}, labels == 0, class_weight=weight, **QUICK).value("recall")
        for weight in (None, "balanced")
    ]
    assert recalls[1] > recalls[0] + 0.3


def test_threads_and_a_cluster_agree(cluster):
    X, labels = cohort()
    options = QUICK | {"models": ["logistic", "linear_svm"]}
    with use_threads(1):
        expected = compare({"x": X}, labels, **options).metrics
    for scheduler in (None, cluster):
        found = compare({"x": X}, labels, scheduler=scheduler, **options).metrics
        pd.testing.assert_frame_equal(found, expected)


def test_kernels_have_a_limit(monkeypatch):
    for module, name in (
        (arguments, "KERNEL_ROWS"),
        (models, "LINEAR_KERNEL_ROWS"),
    ):
        monkeypatch.setattr(module, name, 9)
    X, labels = cohort()
    with pytest.raises(InputError, match="at most 9 training samples"):
        compare({"x": X}, labels, models=["rbf_svm_1"])
    with pytest.warns(AssaykitWarning, match="Left out RBF SVMs: 3"):
        assert compare({"x": X}, labels, n_draws=9).value("auc", ("x", "linear_svm")) > 0.8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"feature_sets": {"x": np.ones((8, 90))}}, "8 rows for 90 labels"),
        (
            {"feature_sets": {"x": pd.DataFrame({"age": [np.inf] * 90})}},
            "'age' of 'x' has infinite",
        ),
        ({"labels": ["a"] * 90}, "only one class"),
        ({"labels": [None, *"ab" * 44, "a"]}, "missing for 'row 1'"),
        ({"models": ["svm"]}, "choose from 'logistic'"),
        ({"positive": "2"}, "No sample is labelled '2'"),
        ({"groups": np.arange(90) // 2, "folds": np.arange(90) % 3}, "more than one fold"),
    ],
)
def test_bad_input_is_named(change, message):
    X, labels = cohort()
    with pytest.raises(InputError, match=message):
        compare(**{"feature_sets": {"x": X}, "labels": labels} | change)


@pytest.mark.parametrize("method", ["pca", "tsne", "phate"])
def test_views_keep_clusters_apart(method):
    labels = np.arange(45) % 3
    xy = project(np.random.default_rng(0).normal(size=(45, 6)) + 7 * np.eye(6)[labels], method)
    assert cross_val_predict(KNeighborsClassifier(1), xy, labels).tolist() == labels.tolist()
