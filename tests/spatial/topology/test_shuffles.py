import numpy as np
import pytest

from assaykit import InputError
from assaykit.compute.threads import use_threads
from assaykit.spatial.topology import mixup, mixup_against_shuffles, mixup_totals


def test_observed_values_are_those_of_mixup_in_each_direction():
    a, b = np.split(np.random.default_rng(0).random((200, 2)).round(1), [70])
    for test, sets in zip(
        mixup_against_shuffles(a, b, n_shuffles=3), ((a, b), (b, a)), strict=True
    ):
        for degree, bars in enumerate(mixup(*sets)):
            np.testing.assert_array_equal(test.barcodes[degree], bars)
            assert test.total[degree] == pytest.approx(mixup_totals(bars).total)
            assert test.share[degree] == pytest.approx(mixup_totals(bars).share)


def test_shuffles_are_the_labellings_with_the_same_counts():
    points = np.random.default_rng(0).random((6, 2))
    expected = [
        mixup_totals(mixup(np.delete(points, [i, j], axis=0), points[[i, j]])[0]).total
        for i in range(6)
        for j in range(i)
    ]
    test, _ = mixup_against_shuffles(points[:4], points[4:], n_shuffles=200)
    assert set(test.shuffled_total[:, 0].round(9)) == set(np.round(expected, 9))


@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.8])
def test_the_ratio_follows_arrangement_and_not_abundance(fraction):
    points = np.random.default_rng(0).random((1000, 2))
    mixed, _ = mixup_against_shuffles(*np.split(points, [int(1000 * fraction)]), n_shuffles=19)
    left = points[:, 0] < fraction
    apart, _ = mixup_against_shuffles(points[left], points[~left], n_shuffles=19)
    np.testing.assert_allclose(mixed.ratio, 1, atol=0.25)
    assert (apart.ratio < 0.25).all()
    assert (apart.z < -4).all()
    assert apart.pvalue.tolist() == [0.05, 0.05]


def test_p_values_are_uniform_under_random_labels():
    clouds = np.random.default_rng(0).random((200, 2, 30, 2))
    pvalues = np.array([mixup_against_shuffles(*ab, n_shuffles=9)[0].pvalue[0] for ab in clouds])
    assert 0.13 < (pvalues <= 0.2).mean() < 0.27
    assert pvalues.mean() == pytest.approx(0.55, abs=0.06)


def test_depends_on_the_seed_and_not_on_order_offset_unit_or_threads():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 1100, 2))
    with use_threads(2):
        test, _ = mixup_against_shuffles(a, b, n_shuffles=5)
    with use_threads(1):
        moved = (rng.permutation(points) * 0.39 + 1e3 for points in (a, b))
        np.testing.assert_allclose(mixup_against_shuffles(*moved, n_shuffles=5)[0].z, test.z)
    assert (mixup_against_shuffles(a, b, n_shuffles=5, seed=1)[0].z != test.z).all()


@pytest.mark.parametrize(
    ("sizes", "n_shuffles"), [((0, 0), 5), ((1, 0), 5), ((30, 0), 5), ((30, 30), 0)]
)
def test_without_a_comparison_there_is_no_ratio(sizes, n_shuffles):
    sets = (np.random.default_rng(size).random((size, 2)) for size in sizes)
    for test in mixup_against_shuffles(*sets, n_shuffles=n_shuffles):
        assert np.isnan([test.ratio, test.total_ratio, test.z]).all()
        assert not (test.pvalue < 1).any()
        assert test.shuffled_share.shape == (n_shuffles, 2)


def test_a_negative_number_of_shuffles_is_refused():
    with pytest.raises(InputError, match="n_shuffles"):
        mixup_against_shuffles([], [], n_shuffles=-1)
