import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from assaykit.stats.groups import fdr, mann_whitney, paired_t, point_biserial, welch
from assaykit.stats.moments import moments


def groups(n_case, n_control, *, ties=False, missing=False, features=12, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_case + n_control, features))
    values[:n_case] += np.linspace(-1, 1, features)
    if ties:
        values = np.maximum(values.round(1), 0)
    if missing:
        values[rng.random(values.shape) < 0.1] = np.nan
    return values[:n_case], values[n_case:]


def by_feature(test, case, control):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = [test(a[a == a], b[b == b]) for a, b in zip(case.T, control.T, strict=True)]
    return np.array([(result.statistic, result.pvalue) for result in results]).T


@pytest.mark.parametrize("missing", [False, True])
def test_welch_and_point_biserial_equal_scipy(missing):
    case, control = groups(15, 40, missing=missing)
    ours = welch(case, control)
    expected = by_feature(lambda a, b: stats.ttest_ind(a, b, equal_var=False), case, control)
    np.testing.assert_allclose([ours.statistic, ours.pvalue], expected, rtol=1e-10)

    def pearson(a, b):
        return stats.pointbiserialr(np.arange(len(a) + len(b)) < len(a), np.r_[a, b])

    ours = point_biserial(case, control)
    np.testing.assert_allclose([ours.effect, ours.pvalue], by_feature(pearson, case, control))


def test_paired_t_skips_incomplete_pairs():
    case, control = groups(20, 20, missing=True)
    ours, expected = paired_t(case, control), stats.ttest_rel(case, control, nan_policy="omit")
    np.testing.assert_allclose([ours.statistic, ours.pvalue], expected, rtol=1e-10)


@given(st.integers(5, 30), st.integers(5, 30), st.booleans(), st.booleans(), st.integers(0, 99))
def test_mann_whitney_equals_scipy(n_case, n_control, ties, missing, seed):
    case, control = groups(n_case, n_control, ties=ties, missing=missing, features=6, seed=seed)
    ours = mann_whitney(case, control)
    u, pvalue = by_feature(stats.mannwhitneyu, case, control)
    pvalue[np.nanstd(np.r_[case, control], axis=0) == 0] = np.nan
    np.testing.assert_allclose([ours.statistic, ours.pvalue], [u, pvalue], rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_mann_whitney_across_tiles_and_types(dtype):
    case, control = ((10 * part - 3).astype(dtype) for part in groups(300, 500, features=200))
    ours = mann_whitney(case, control)
    expected = stats.mannwhitneyu(case.astype(float), control.astype(float))
    np.testing.assert_allclose([ours.statistic, ours.pvalue], expected, rtol=1e-9)


def test_exact_mann_whitney_with_one_large_group():
    case, control = groups(7, 400)
    expected = stats.mannwhitneyu(case, control, method="exact").pvalue
    np.testing.assert_allclose(mann_whitney(case, control).pvalue, expected, rtol=1e-9)


@pytest.mark.parametrize("test", [welch, paired_t, point_biserial, mann_whitney])
def test_untestable_features_give_nan_without_warnings(test):
    case, control = groups(11, 11, features=3)
    case[:, 0] = control[:, 0] = 0.1
    case[:, 1] = np.nan
    assert np.isnan(test(case, control).pvalue).tolist() == [True, True, False]
    assert test(case[:, 2], control[:, 2]).pvalue == pytest.approx(test(case, control).pvalue[2])
    assert np.isnan(test([], []).pvalue)


def test_moments_merge_and_survive_a_large_offset():
    values = np.random.default_rng(0).normal(1e8, 1, (50, 4))
    values[:20, 0] = np.nan
    merged = moments(values[:20]).merge(moments(values[20:]))
    np.testing.assert_allclose(merged.mean, np.nanmean(values, axis=0), rtol=1e-14)
    np.testing.assert_allclose(merged.variance, np.nanvar(values, axis=0, ddof=1), rtol=1e-7)


def test_fdr_equals_scipy_on_the_observed_values():
    pvalues = np.random.default_rng(0).random((40, 3)) ** 3
    pvalues[::7, 1] = np.nan
    for ours, column in zip(fdr(pvalues).T, pvalues.T, strict=True):
        seen = ~np.isnan(column)
        np.testing.assert_allclose(ours[seen], stats.false_discovery_control(column[seen]))
        assert np.isnan(ours[~seen]).all()
    np.testing.assert_array_equal(fdr(pvalues.T, axis=1), fdr(pvalues).T)
    np.testing.assert_array_equal(fdr(pvalues, axis=None).ravel(), fdr(pvalues.ravel()))
