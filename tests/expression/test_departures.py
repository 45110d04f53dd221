"""Each way in which the default differs from sva, judged on planted batch effects."""

import numpy as np
import pytest

from assaykit import AssaykitWarning
from assaykit.expression import ComBat, combat
from assaykit.expression.simulate import simulate_study


def error(corrected, study):
    """The root mean square distance from the clean values, apart from each gene's level."""
    return np.sqrt((corrected - study.clean()[corrected.columns]).var().mean())


def both(values, batch, **options):
    return [combat(values, batch, match_sva=match, **options) for match in (False, True)]


def test_mean_only_uses_the_size_of_the_batch():
    study = simulate_study(240, 500, batch_scale=0, affected=0)
    ours, sva = both(study.expression, study.samples["batch"], mean_only=True)
    assert error(ours, study) < 0.1 < 0.3 < error(sva, study)


def test_a_one_sample_batch_does_not_switch_off_the_other_batches():
    study = simulate_study(600, 400, n_batches=30, uneven=True, affected=0)
    batch = study.samples["batch"]
    assert batch.value_counts().min() == 1
    with pytest.warns(AssaykitWarning) as raised:
        ours, sva = both(study.expression, batch)
    assert ["too small" in str(each.message) for each in raised] == [True, False]
    assert error(ours, study) < 0.6 * error(sva, study)


def test_small_batches_follow_their_formula():
    study = simulate_study(100, 300, n_batches=3, dtype="float64")
    values, batch = study.expression, study.samples["batch"].copy()
    batch.iloc[0], batch.iloc[1:5] = "one", "four"
    means, sizes = values.groupby(batch).mean(), batch.value_counts()
    deviation = (values - means.loc[batch].to_numpy()).std(ddof=0)
    shifts = (means - values.mean()) / deviation
    spread = (shifts.var(axis=1) - 1 / sizes)[sizes >= 10].mean()
    corrected = combat(values, batch)
    for name in ("one", "four"):
        share = sizes[name] * spread / (sizes[name] * spread + 1)
        expected = values[batch == name] - share * shifts.loc[name] * deviation
        np.testing.assert_allclose(corrected[batch == name], expected)


def test_a_lone_normal_sample_keeps_its_gap_to_tumours():
    study = simulate_study(300, 400, batch_shift=0.1, case_share=1, dtype="float64")
    values, batch = study.expression.copy(), study.samples["batch"].copy()
    batch.iloc[0] = "alone"
    values.iloc[0] -= study.effects

    def gap(table):
        return (table.iloc[1:].mean() - table.iloc[0]) @ study.effects

    ours, sva = both(values, batch)
    assert gap(ours) / gap(values) > 0.95 > 0.5 > gap(sva) / gap(values)


@pytest.mark.parametrize(
    ("sizes", "borrowing"),
    [
        ([100, 8], []),
        ([11, 18, 19, 4, 5], []),
        ([11, 18, 19, 4, 1], [1, 4]),
        ([10, 10, 10, 10, 10, 4], [4]),
        ([100, 8, 1], [1]),
        ([3, 3, 1], [1]),
    ],
)
def test_a_prior_is_borrowed_only_from_enough_large_batches(sizes, borrowing):
    batch = np.repeat(np.arange(len(sizes)), sizes)
    values = np.random.default_rng(0).normal(size=(len(batch), 50))
    table = ComBat().fit(values, batch=batch).batches_
    assert sorted(table.query("estimate == 'borrowed prior'")["samples"]) == borrowing


def test_a_small_batch_beside_one_large_batch_is_corrected():
    values = np.random.default_rng(0).normal(size=(108, 200))
    values[100:] += 3
    batch = [0] * 100 + [1] * 8
    assert abs(combat(values, batch)[100:].mean() - values.mean()) < 0.05
    assert combat(values, batch, min_batch_size=10)[100:].mean() > 2


def test_genes_constant_in_a_small_batch_are_still_adjusted():
    study = simulate_study(200, 300, n_batches=4, affected=0)
    values, batch = study.expression.copy(), study.samples["batch"].copy()
    pair = batch.index[batch == "site1"][:2]
    batch[pair] = "pair"
    values.loc[pair[1], values.columns[:100]] = values.loc[pair[0]].iloc[:100]
    ours, sva = (each.iloc[:, :100] for each in both(values, batch))
    assert sva.equals(values.iloc[:, :100])
    assert error(ours, study) < 0.3 * error(sva, study)


@pytest.mark.parametrize("parametric", [True, False])
def test_constant_and_absent_genes_are_left_and_low_genes_are_not(parametric):
    study = simulate_study(90, 60, n_batches=3, dtype="float64")
    values, batch = study.expression.copy(), study.samples["batch"]
    values["G01"] = 0.1
    values.loc[batch == "site1", "G02"] = 0
    values["G03"] = (np.arange(90) % 7 == 0) * (batch != "site1") * 0.5
    model = ComBat(parametric=parametric)
    corrected = model.fit_transform(values, batch=batch)
    assert dict(model.unadjusted_.to_numpy()) == {
        "G01": "no variance",
        "G02": "absent from a batch",
    }
    assert list(values.columns[(corrected == values).all()]) == ["G01", "G02"]
    assert np.isfinite(corrected).all().all()


@pytest.mark.parametrize("parametric", [True, False])
def test_a_gene_with_no_or_one_value_in_a_batch_is_left_there_alone(parametric):
    study = simulate_study(150, 100, n_batches=3, batch_shift=2, dtype="float64")
    values, sheet = study.expression.copy(), study.samples
    site = sheet.index[sheet["batch"] == "site1"]
    values.loc[site, "G001"] = values.loc[site[1:], "G002"] = values["G003"] = np.nan
    values.loc[sheet["sex"] == "M", "G004"] = np.nan
    with pytest.warns(AssaykitWarning) as raised:
        corrected = combat(values, sheet["batch"], covariates=sheet["sex"], parametric=parametric)
    assert "only value in a batch: 1." in str(raised[-1].message)
    assert corrected.isna().equals(values.isna())
    assert corrected.loc[site[0], "G002"] == values.loc[site[0], "G002"]
    means = corrected.drop(site).groupby(sheet["batch"]).mean()
    assert not parametric or means.diff().abs().max().max() < 0.5


def test_nonparametric_priors_survive_large_batches():
    """Likelihoods of 700 values underflow, which leaves sva with NaN."""
    study = simulate_study(1400, 1000, n_batches=2, affected=0)
    corrected = combat(study.expression, study.samples["batch"], parametric=False)
    assert error(corrected, study) < 0.3 * error(study.expression, study)
