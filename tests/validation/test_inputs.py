"""Inputs that could be matched or read wrongly without any error."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest

from assaykit import InputError
from assaykit.io.columns import names_individuals
from assaykit.io.provenance import UNS_KEY, new_record
from assaykit.validation import (
    LogisticPathCV,
    assess,
    compare,
    mcnemar,
    score,
    score_cautions,
    sign_flip,
    tables,
)

QUICK = {"models": ["logistic"], "views": (), "n_draws": 20}
LABELS = pd.Series(np.arange(80) // 2 % 2)
GROUPS = pd.Series(np.arange(80) // 2)
FEATURES = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3))).add(2 * LABELS, axis=0)


def shuffled(table, seed=1):
    return table.sample(frac=1, random_state=seed)


@pytest.mark.parametrize("moved", ["features", "labels", "groups"])
def test_compare_joins_a_shuffled_default_index(moved):
    given = {"features": FEATURES, "labels": LABELS, "groups": GROUPS}
    given[moved] = shuffled(given[moved])
    with pytest.warns(match="matched by index"):
        result = compare({"x": given["features"]}, given["labels"], groups=given["groups"], **QUICK)
    expected = compare({"x": FEATURES}, LABELS, groups=GROUPS, **QUICK).predictions
    pd.testing.assert_frame_equal(
        result.predictions.sort_values("sample", ignore_index=True), expected, atol=1e-4
    )


def test_fits_and_scores_join_a_shuffled_default_index():
    with pytest.warns(match="matched by index"):
        model = LogisticPathCV(1, cv=None).fit(FEATURES, shuffled(LABELS))
        assert score(LABELS, shuffled(LABELS / 2))["auc"] == 1
    np.testing.assert_allclose(model.coef_, LogisticPathCV(1, cv=None).fit(FEATURES, LABELS).coef_)


def test_arrays_and_subsets_of_rows_go_by_position():
    labels = shuffled(LABELS)
    features = FEATURES.loc[labels.index].reset_index(drop=True)
    for X, y in ((features[:60], labels[:60]), (features, labels.to_numpy())):
        assert compare({"x": X}, y, **QUICK).value("auc") > 0.9
    result = compare(
        {"x": features.to_numpy()}, labels.to_numpy(), groups=shuffled(GROUPS), **QUICK
    )
    assert result.groups.tolist() == shuffled(GROUPS).tolist()


def test_one_column_is_a_feature_set():
    assert compare({"x": FEATURES[0]}, LABELS, **QUICK).value("auc") > 0.8


def test_columns_of_probabilities_are_matched_by_class():
    truth = LABELS.map({0: "no", 1: "yes"})
    assert score(truth, pd.DataFrame({"yes": LABELS, "no": 1 - LABELS}))["auc"] == 1
    with pytest.raises(InputError, match="predicted="):
        score(truth, truth)


@pytest.mark.parametrize("test", [sign_flip, mcnemar])
@pytest.mark.parametrize("calls", [["no", "yes"], [0.2, 0.9]])
def test_paired_tests_refuse_classes_and_probabilities(test, calls):
    with pytest.raises(InputError, match="True or False"):
        test([True, False], calls)


def test_compare_refuses_an_anndata_corrected_with_the_label():
    obs = pd.DataFrame({"arm": LABELS + 1, "sex": np.arange(80) % 2}).rename(index=str)

    def corrected_with(covariate):
        record = new_record("expression correct", {"covariates": [covariate]})
        return anndata.AnnData(FEATURES.to_numpy(), obs, uns={UNS_KEY: json.dumps(record)})

    labels = shuffled(LABELS.rename(index=str))
    with pytest.raises(InputError, match="'arm', which gives away the label"):
        compare({"x": corrected_with("arm")}, labels, **QUICK)
    assert compare({"x": corrected_with("sex")}, labels, **QUICK).value("auc") > 0.9


def test_compare_refuses_a_table_corrected_with_the_label():
    table = FEATURES.copy()
    table.attrs[UNS_KEY] = json.dumps(new_record("expression correct", {"covariates": ["Arm"]}))
    with pytest.raises(InputError, match="'arm', which is the label"):
        compare({"x": table}, LABELS.rename("arm"), **QUICK)


def test_columns_of_individuals_are_known_by_their_usual_names():
    usual = ["Patient.ID", "Donor #", "case_id", "bcr_patient_barcode", "SUBJID", "patient id:ch1"]
    assert all(map(names_individuals, usual))
    assert not any(map(names_individuals, ["case", "patient_age", "donor type", "sample"]))
    assert tables.group_column(pd.DataFrame({"donor": list("aabb")}), None, "donor") is None


def test_a_score_far_below_chance_is_explained():
    for probability, explained in ((1 - LABELS, True), (LABELS, False)):
        result = assess(LABELS, {("x", "model"): probability}, n_draws=20)
        assert ("below 0.5" in " ".join(score_cautions(result))) == explained
