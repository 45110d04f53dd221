import numpy as np
import pytest
from scipy import stats

from assaykit.stats.contingency import chi_square


@pytest.mark.parametrize("levels", [2, 7])
def test_equals_scipy_without_yates(levels):
    rng = np.random.default_rng(0)
    batch, label = rng.integers(levels, size=60), rng.choice(["a", "b"], 60)
    ours, table = chi_square(batch, label), stats.contingency.crosstab(batch, label).count
    expected = stats.chi2_contingency(table, correction=False)
    assert (ours.statistic, ours.pvalue, ours.df) == pytest.approx(expected[:3])
    assert ours.cramers_v == pytest.approx(stats.contingency.association(table))
    assert ours.sparse_share == np.mean(expected.expected_freq < 5)
    np.testing.assert_array_equal(ours.table, table)


def test_one_level_has_no_association():
    assert np.isnan(chi_square(list("aaaa"), list("xyxy")).cramers_v)
