import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import assaykit
from assaykit import AssaykitWarning, InputError
from assaykit.expression import ComBat, combat
from assaykit.expression.simulate import simulate_noise, simulate_study


@pytest.fixture(scope="module")
def study():
    return simulate_study(160, 120, n_batches=4, dtype="float64")


@pytest.fixture(scope="module")
def table(study):
    return study.expression.join(study.samples[["batch", "age", "sex"]])


def keyed(**options):
    return ComBat(batch_key="batch", covariate_keys=["age", "sex"], **options)


def test_new_samples_are_corrected_one_by_one_and_by_gene_name(study, table):
    model = keyed().fit(table[:120])
    expected = combat(table[:120], "batch", covariates=["age", "sex"])
    pd.testing.assert_frame_equal(model.transform(table[:120]), expected)
    new = model.transform(table[120:])
    error = (new - study.clean()[120:]).std().mean()
    assert error < 0.4 * (study.expression - study.clean()).std().mean()
    one = model.transform(table.iloc[[130]][["G007", "sex", "G002", "batch", "age"]])
    pd.testing.assert_frame_equal(one, new.iloc[[10]][["G007", "G002"]])
    with pytest.raises(InputError, match="lacks 1 of these 121 genes: 'NEW'"):
        model.transform(table.assign(NEW=1.0))


def test_saving_keeps_everything(table, tmp_path):
    cohorts = table.assign(cohort=table["batch"] > "site2")
    model = keyed(within_key="cohort", mean_only=True, unseen="estimate").fit(cohorts)
    model.save(tmp_path / "model")
    loaded = assaykit.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params() == clone(model).get_params()
    renamed = cohorts.replace({"batch": {"site1": "new"}})
    pd.testing.assert_frame_equal(loaded.transform(renamed), model.transform(renamed))
    pd.testing.assert_frame_equal(loaded.batches_, model.batches_)
    with pytest.raises(InputError, match="was fitted within cohorts"):
        loaded.set_params(within_key=None).transform(table)


def test_unseen_batches_are_kept_estimated_or_refused(study, table):
    is_new = table["batch"] == "site4"
    model = keyed().fit(table[~is_new])
    with pytest.warns(
        AssaykitWarning, match=r"40 samples .* \('site4'\), and are left uncorrected"
    ):
        kept = model.transform(table)
    pd.testing.assert_frame_equal(kept[is_new], study.expression[is_new], check_names=False)
    pd.testing.assert_frame_equal(kept[~is_new], model.transform(table[~is_new]))

    estimated = model.set_params(unseen="estimate").transform(table)
    gaps = [(each[is_new].mean() - each[~is_new].mean()).std() for each in (estimated, kept)]
    assert gaps[0] < 0.1 * gaps[1]
    # A known batch under a new name gets the estimates that it had.
    renamed = table[~is_new].replace({"batch": {"site1": "other"}})
    pd.testing.assert_frame_equal(model.transform(renamed), kept[~is_new])
    with pytest.raises(InputError, match="site4"):
        model.set_params(unseen="error").transform(table)


@pytest.mark.parametrize("order", ["C", "F"])
def test_out_works_in_place(study, order):
    values, batch = np.array(study.expression, np.float32, order=order), study.samples["batch"]
    expected = combat(values, batch, covariates=study.samples["age"])
    model = ComBat().fit(values, batch=batch, covariates=study.samples["age"])
    result = model.transform(values, batch=batch, covariates=study.samples["age"], out=values)
    assert result is values
    np.testing.assert_array_equal(values, expected)


def test_a_pipeline_scores_noise_at_chance_where_correcting_first_does_not():
    noise = simulate_noise(200, 3000)
    labels, batch = noise.samples["label"], noise.samples["batch"]
    scoring = {"cv": KFold(4, shuffle=True, random_state=0), "scoring": "roc_auc"}
    leaky = combat(noise.expression, batch, covariates=labels)
    assert cross_val_score(RidgeClassifier(), leaky, labels, **scoring).mean() > 0.9
    pipeline = make_pipeline(ComBat(batch_key="batch"), RidgeClassifier())
    honest = cross_val_score(pipeline, noise.expression.join(batch), labels, **scoring)
    assert 0.38 < honest.mean() < 0.62


def test_the_outcome_is_refused_as_a_covariate_under_any_name(study, table):
    labels = study.samples["label"]
    for leak in ("covariate_keys", "within_key"):
        with pytest.raises(InputError, match="'status' gives the label 'label' away"):
            ComBat(batch_key="batch", **{leak: "status"}).fit(
                table.drop(columns=["age", "sex"]).assign(status=1 * (labels == "normal")), labels
            )
    keyed().fit(table, labels)


def test_covariates_that_give_the_outcome_away_only_together_are_refused(study):
    labels, subtype = study.samples["label"], np.arange(160) % 3
    marks = pd.DataFrame({f"type{k}": (labels == "tumour") & (subtype == k) for k in range(3)})
    for y in (labels, list(labels), labels.to_frame()):
        with pytest.raises(InputError, match="'type0', 'type1', 'type2' give the label"):
            ComBat().fit(study.expression, y, batch=study.samples["batch"], covariates=marks)


def test_a_covariate_tied_to_the_outcome_does_not_make_noise_predict_it():
    noise = simulate_noise(200, 3000)
    labels = noise.samples["label"]
    smoker = (labels == "tumour") ^ (np.random.default_rng(0).random(200) < 0.2)
    table = noise.expression.join(noise.samples["batch"]).assign(smoker=smoker)

    def auc(**options):
        step = ComBat(batch_key="batch", covariate_keys=["smoker"], **options)
        scoring = {"cv": KFold(4, shuffle=True, random_state=0), "scoring": "roc_auc"}
        pipeline = make_pipeline(step, RidgeClassifier())
        return cross_val_score(pipeline, table, labels, **scoring).mean()

    assert auc() < 0.58 < 0.62 < auc(screen_covariates=False)


def test_screening_keeps_a_real_effect_of_a_covariate():
    random = np.random.default_rng(0)
    batch = np.arange(200) // 100
    male = random.random(200) < np.where(batch, 0.8, 0.2)
    values = random.normal(size=(200, 300)) + random.normal(size=(2, 300))[batch]
    values[:, 0] += 5 * male
    values[::9, 1] = np.nan
    model = ComBat(screen_covariates=True)
    corrected = model.fit_transform(values, batch=batch, covariates=male)
    assert corrected[male, 0].mean() - corrected[~male, 0].mean() == pytest.approx(5, abs=0.5)
    assert np.count_nonzero(model.model_.lines.effects) <= 2


def test_a_pipeline_takes_an_anndata(study, tmp_path):
    adata = anndata.AnnData(study.expression, obs=study.samples)
    pipeline = make_pipeline(ComBat(batch_key="batch"), RidgeClassifier())
    labels, table = study.samples["label"], study.expression.join(study.samples["batch"])
    scores = [cross_val_score(pipeline, X, labels, cv=2) for X in (adata, table)]
    np.testing.assert_array_equal(*scores)
    corrected = ComBat(batch_key="batch").fit_transform(adata)
    np.testing.assert_array_equal(corrected.X, combat(adata, "batch").X)
    assert isinstance(corrected, anndata.AnnData) and "assaykit" in corrected.uns


def test_numbered_rows_are_joined_if_one_side_is_shuffled(study):
    X, batch = (each.reset_index(drop=True) for each in (study.expression, study.samples["batch"]))
    expected, shuffled = combat(X, batch), X.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(combat(shuffled, batch).sort_index(), expected)
    pd.testing.assert_frame_equal(combat(X, batch[shuffled.index]), expected)
    in_order = list(batch[shuffled.index])
    pd.testing.assert_frame_equal(combat(shuffled, in_order).sort_index(), expected)
