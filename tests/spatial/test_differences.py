import numpy as np
import pandas as pd
import pytest
from scipy import stats

from assaykit import InputError
from assaykit.spatial import compare_features

SAMPLES = [f"s{number}" for number in range(36)]


def series(values):
    return pd.Series(values, SAMPLES)


@pytest.fixture
def table():
    values = np.random.default_rng(0).normal(size=(36, 3)).round(1)
    return pd.DataFrame(values, SAMPLES, ["f", "g", "h"]).assign(constant=1.0)


def test_images_of_a_patient_count_once(table):
    labels, patients = series(np.repeat(["x", "y"], 18)), series(np.arange(36) // 2)
    found = compare_features(table, labels[::-1], groups=patients.sample(frac=1, random_state=0))
    means = table.groupby(patients).mean()
    expected = stats.mannwhitneyu(means[9:], means[:9], method="asymptotic").pvalue[:3]
    np.testing.assert_allclose(found["pvalue"][["f", "g", "h"]], expected)
    np.testing.assert_allclose(
        found["padj"][["f", "g", "h"]], stats.false_discovery_control(expected)
    )
    assert (found["n"] == 18).all()
    assert np.isnan(found.loc["constant", "pvalue"])


def test_three_labels_with_missing_values_match_kruskal_wallis(table):
    labels = series(np.arange(36) % 3)
    table.iloc[:5, 0] = np.nan
    table.loc[labels == 2, "g"] = np.nan
    found = compare_features(table, labels)
    for name in "fgh":
        parts = [part for _, part in table[name].dropna().groupby(labels)]
        assert found.loc[name, "pvalue"] == pytest.approx(stats.kruskal(*parts).pvalue)


def test_patients_under_both_labels_are_paired(table):
    labels, patients = series(np.tile(["before", "later"], 18)), series(np.arange(36) // 2)
    found = compare_features(table, labels, groups=patients)
    expected = stats.ttest_rel(table["f"][1::2], table["f"][::2])
    assert found.attrs["test"] == "paired t-test"
    assert found.loc["f", "pvalue"] == pytest.approx(expected.pvalue)


def test_patient_effects_alone_are_not_found():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(12, 2000)), 3, axis=0) + rng.normal(0, 0.1, (36, 2000))
    labels, patients = series(np.arange(36) // 18), series(np.arange(36) // 3)
    found = compare_features(pd.DataFrame(values, SAMPLES), labels, groups=patients)
    assert 0.02 < (found["pvalue"] < 0.05).mean() < 0.06


def test_labels_are_joined_by_name_or_refused(table):
    with pytest.raises(InputError, match="'s0' have no label"):
        compare_features(table, series(np.arange(36) % 2)[1:])
    with pytest.raises(InputError, match="Series indexed by sample"):
        compare_features(table, np.arange(36) % 2)


def test_patients_under_three_labels_match_friedman(table):
    table.iloc[0, 0] = np.nan
    found = compare_features(table, series(np.arange(36) % 3), groups=series(np.arange(36) // 3))
    expected = stats.friedmanchisquare(*table["f"].to_numpy()[3:].reshape(-1, 3).T)
    assert found.loc["f", "pvalue"] == pytest.approx(expected.pvalue)


def test_missing_groups_and_text_features_are_refused():
    table, labels = pd.DataFrame({"ratio": [1.0, 2, 3, 4]}), pd.Series(list("aabb"))
    with pytest.raises(InputError, match="have no group"):
        compare_features(table, labels, groups=pd.Series(["p", None, "q", None]))
    with pytest.raises(InputError, match="'note' are not numbers"):
        compare_features(table.assign(note="x"), labels)
