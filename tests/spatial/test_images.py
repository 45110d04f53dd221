import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy, norm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from assaykit import AssaykitWarning, InputError
from assaykit.spatial import PersistenceImage, diagram_statistics


def random_diagrams(n, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    return [np.cumsum(rng.gamma(3, [1, scale], (30, 2)), axis=1) for _ in range(n)]


def test_matches_persim(shared):
    bars = pd.read_parquet(shared / "spatial" / "ref_ripser_adhesion.parquet").query("not periodic")
    diagrams = bars.groupby(["sample", "subset", "dim"])[["birth", "death"]]
    for row in pd.read_parquet(shared / "spatial" / "ref_persim_adhesion.parquet").itertuples():
        key = row.sample, row.subset, row.dim
        imager = PersistenceImage(
            pixel_size=0.1,
            sigma=np.sqrt(row.variance),
            birth_range=(0, row.n_birth / 10),
            persistence_range=(0, row.n_pers / 10),
        )
        found = imager.fit_transform([diagrams.get_group(key) if key in diagrams.groups else []])
        np.testing.assert_allclose(found[0], row.pixels, rtol=1e-6, atol=1e-9)


def test_integrates_any_weight_over_any_grid():
    (bars,) = random_diagrams(1)
    birth, persistence = bars[:, 0], bars[:, 1] - bars[:, 0]
    imager = PersistenceImage(
        resolution=(7, 30),
        sigma=0.4,
        weight=lambda b, p: p**2 / (1 + b),
        birth_range=(1, 8),
        persistence_range=(0, 12),
    )
    across = np.diff(norm.cdf(np.linspace(1, 8, 8)[:, None], birth, 0.4), axis=0)
    up = np.diff(norm.cdf(np.linspace(0, 12, 31)[:, None], persistence, 0.4), axis=0)
    expected = (across * persistence**2 / (1 + birth)) @ up.T
    np.testing.assert_allclose(imager.fit_transform([bars])[0], expected.ravel(), atol=1e-12)


def test_zero_births_give_a_vector_with_all_the_mass_and_no_infinite_bar():
    imager = PersistenceImage()
    pixels = imager.fit_transform([[[0, 1], [0, 2], [0, np.inf]]], n_cells=[3])
    assert pixels.shape == (1, 50)
    assert pixels.sum() == pytest.approx(1, abs=2e-3)
    assert imager.n_infinite_ == 1


def test_a_mixup_bar_weighs_its_mixup():
    imager = PersistenceImage().fit([[[1, 3], [2, 6]]])
    np.testing.assert_allclose(imager.transform([[[1, 2.5, 3]]]), imager.transform([[[1, 3]]]) / 4)


def test_ranges_come_from_training_data_and_lost_mass_is_reported():
    train = random_diagrams(20)
    imager = PersistenceImage().fit(train)
    assert imager.retained_mass(train)[0] > 0.98
    assert imager.grids_[0].birth.sigma == pytest.approx(imager.grids_[0].birth.pixel)
    with pytest.warns(AssaykitWarning, match="holds only"):
        assert imager.transform(random_diagrams(2, scale=10)).shape == (2, 2500)


def test_images_scale_with_the_unit():
    diagrams = random_diagrams(5)
    in_microns = PersistenceImage().fit_transform([0.39 * bars for bars in diagrams])
    np.testing.assert_allclose(
        in_microns, 0.39 * PersistenceImage().fit_transform(diagrams), atol=1e-12
    )


def test_lists_by_degree_missing_samples_and_empty_diagrams():
    h0, empty = np.array([[0, 1], [0, np.inf]]), np.empty((0, 2))
    samples = [[h0, np.array([[1.0, 2.0]])], None, [h0[1:], empty]]
    imager = PersistenceImage(resolution=12)
    pixels = imager.fit_transform(samples)
    assert pixels.shape == (3, 12 + 144)
    np.testing.assert_allclose(pixels.sum(axis=1), [2, np.nan, 0], atol=0.01)
    assert np.isnan(imager.transform([None])).all()
    assert not PersistenceImage().fit_transform([empty, []]).any()


def test_works_in_a_pipeline():
    diagrams = random_diagrams(15) + random_diagrams(15, seed=1, scale=1.6)
    pipeline = make_pipeline(PersistenceImage(resolution=12), LogisticRegression())
    assert cross_val_score(pipeline, diagrams, np.repeat([0, 1], 15), cv=3).mean() > 0.9


@pytest.mark.parametrize(
    ("diagrams", "options", "message"),
    [
        ([[[2, 1]]], {}, "death at or after"),
        ([[[0, np.nan]]], {}, "death at or after"),
        (np.ones((4, 2)), {}, "one diagram for each sample"),
        ([], {}, "no diagrams"),
        ([[[1, 2]]], {"weight": "linear"}, "choose from"),
        ([[[1, 2]]], {"pixel_size": 1e-9}, "limit"),
        ([[[1, 2]]], {"birth_range": (3, 1)}, "width"),
    ],
)
def test_bad_input_is_named(diagrams, options, message):
    with pytest.raises(InputError, match=message):
        PersistenceImage(**options).fit(diagrams)


def test_statistics_match_numpy():
    (bars,) = random_diagrams(1)
    lengths = bars[:, 1] - bars[:, 0]
    expected = [30, *(f(lengths) for f in (np.mean, np.std, max, min, sum, np.median, entropy))]
    expected += [f(ends) for ends in bars.T for f in (np.mean, np.std)]
    np.testing.assert_allclose(diagram_statistics(np.vstack([bars, [0, np.inf]])), expected)
    for nothing in ([], [[0, np.inf]]):
        assert diagram_statistics(nothing).tolist() == [0] * 12


def test_a_pipeline_can_return_named_pixels_and_a_six_pack_is_refused():
    imager = PersistenceImage(resolution=3).set_output(transform="pandas")
    table = imager.fit_transform([[[[0, 1], [0, 2]], [[1, 2]]]])
    assert table.columns[[0, -1]].tolist() == ["diagram0.pixel0", "diagram1.pixel8"]
    with pytest.raises(InputError, match="Choose one"):
        imager.fit([{"kernel": []}])
