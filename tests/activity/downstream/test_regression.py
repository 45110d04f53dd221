import numpy as np
import pytest
from scipy import stats

from assaykit.activity.downstream import regression
from assaykit.activity.downstream.moderated import moderated_pvalues
from tests.activity.downstream.tissues import at_most_chance

sm = pytest.importorskip("statsmodels.api")
# lifelines 0.30.0 on `patients(0, ties=True)`: coef, se(coef) and p of the first three scores.
LIFELINES = [
    [0.4774174997, 0.1594311454, 0.002748897722],
    [0.02895733411, 0.02864456619, 0.3120552344],
    [-1.228029046, 1.656645768, 0.4585270994],
]


def patients(seed, *, ties, count=80):
    rng = np.random.RandomState(seed)
    scores = rng.normal(size=(count, 6)) * [1, 5, 0.1, 1, 1, 1] + [0, 100, 0, 0, 0, 0]
    covariates = np.column_stack([rng.normal(60, 10, count), rng.randint(2, size=count)])
    time = rng.exponential(np.exp(-0.8 * scores[:, 0] - 0.02 * covariates[:, 0])) * 20
    return scores, np.floor(time) if ties else time, rng.random(count) < 0.7, covariates


def test_cox_matches_lifelines():
    fits = regression.cox(*patients(0, ties=True))
    found = np.column_stack([fits.coef, fits.se, fits.pvalue])[:3]
    np.testing.assert_allclose(found, LIFELINES, rtol=1e-6)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("terms", [0, 2])
def test_cox_matches_statsmodels(ties, terms):
    scores, time, event, covariates = patients(1, ties=ties)
    fits = regression.cox(scores, time, event, covariates[:, :terms])
    for at, values in enumerate(scores.T):
        design = np.column_stack([values, covariates[:, :terms]])
        fit = sm.PHReg(time, design, event, ties="efron").fit()
        np.testing.assert_allclose([fits.coef[at], fits.se[at]], [fit.params[0], fit.bse[0]], 1e-7)


def test_logistic_and_linear_match_statsmodels():
    scores, _, outcome, covariates = patients(2, ties=False)
    covariates = sm.add_constant(covariates)
    logistic = regression.logistic(scores, outcome, covariates)
    linear = regression.linear(scores, outcome * 1.0, covariates)
    for at, values in enumerate(scores.T):
        expected = (
            sm.Logit(outcome, np.column_stack([values, covariates])).fit(disp=0),
            sm.OLS(values, np.column_stack([outcome, covariates])).fit(),
        )
        for ours, fit in zip((logistic, linear), expected, strict=True):
            found = ours.coef[at], ours.se[at], ours.pvalue[at]
            np.testing.assert_allclose(found, [fit.params[0], fit.bse[0], fit.pvalues[0]], 1e-7)


def test_perfect_prediction_gets_the_score_test():
    scores, time, event, _ = patients(3, ties=False)
    scores[:, 1], scores[:, 2] = event + scores[:, 3] / 100, -np.log(time)
    logistic = regression.logistic(scores, event, np.ones((len(time), 1)))
    assert logistic.separated.tolist() == [False, True, False, False, False, False]
    assert np.isnan(logistic.coef[1])
    # Without covariates, the score statistic is √n times the correlation.
    expected = np.sqrt(len(time)) * np.corrcoef(scores[:, 1], event)[0, 1]
    assert logistic.statistic[1] == pytest.approx(expected)
    cox = regression.cox(scores, time, event, np.empty((len(time), 0)))
    assert np.flatnonzero(cox.separated).tolist() == [2]
    assert cox.pvalue[2] < 1e-10


def test_a_category_without_events_leaves_the_proteins_fitted():
    scores, time, event, covariates = patients(4, ties=True)
    is_safe = covariates[:, 1] > 0
    fits = regression.cox(scores, time, event & ~is_safe, covariates)
    rest = regression.cox(
        scores[~is_safe], time[~is_safe], event[~is_safe], covariates[~is_safe, :1]
    )
    assert not fits.separated.any()
    np.testing.assert_allclose([fits.coef, fits.se], [rest.coef, rest.se], rtol=1e-6)


def test_constant_and_redundant_scores_are_not_tested():
    scores, time, event, covariates = patients(5, ties=True)
    scores[:, 0], scores[:, 1] = 3.3, 2 * covariates[:, 0] + 1
    fits = regression.cox(scores, time, event, covariates)
    assert np.flatnonzero(np.isnan(fits.pvalue)).tolist() == [0, 1]
    assert not fits.separated.any()


@pytest.mark.parametrize("paired", [False, True])
def test_moderated_test_is_calibrated_and_beats_welch(paired):
    rng = np.random.default_rng(0)
    case, control = rng.normal(size=(2, 3, 4000)) * rng.lognormal(0, 0.4, 4000)
    assert at_most_chance(moderated_pvalues(case, control, paired=paired))
    plain = stats.ttest_rel if paired else stats.ttest_ind
    found = moderated_pvalues(case + 4, control, paired=paired) < 0.001
    assert found.mean() > 1.2 * np.mean(plain(case + 4, control).pvalue / 2 < 0.001)
