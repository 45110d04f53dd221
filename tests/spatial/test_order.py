import numpy as np
import pandas as pd
import pytest

from assaykit import InputError
from assaykit.spatial import order_parameters, pairs


def all_pairs(a, b, box=None):
    """Separations of every ordered pair i → j, and the sets of i and of j."""
    points, kind = np.vstack([a, b]), np.repeat([0, 1], [len(a), len(b)])
    i, j = np.nonzero(~np.eye(len(points), dtype=bool))
    delta = points[j] - points[i]
    return (delta if box is None else delta - box * np.rint(delta / box)), kind[i], kind[j]


@pytest.fixture
def sets():
    rng = np.random.default_rng(0)
    return rng.uniform(-5, 5, (60, 2)) * [1, 1.2], rng.uniform(-5, 5, (90, 2)) * [1, 1.2]


@pytest.mark.parametrize("box", [None, np.array([10.0, 12.0])])
@pytest.mark.parametrize("r_max", [1.5, 20])
def test_matches_a_count_of_all_pairs(sets, box, r_max):
    found = order_parameters(*sets, r_max=r_max, box=box)
    delta, source, target = all_pairs(*sets, box)
    within = np.hypot(*delta.T)[:, None] <= np.linspace(0, r_max, 100)
    for name, chosen, divisor in [
        ("all", source >= 0, 150),
        ("a", target == 0, 150),
        ("b", target == 1, 150),
        ("unlike", source != target, 150),
        ("a_to_b", source < target, 60),
        ("b_to_a", source > target, 90),
    ]:
        np.testing.assert_allclose(found.radial[name], within[chosen].sum(axis=0) / 150 / divisor)
    angles = np.arctan2(delta[:, 1], delta[:, 0]) % (2 * np.pi)
    for name, chosen in [("all", target >= 0), ("a", target == 0), ("b", target == 1)]:
        counts = np.histogram(angles[chosen], bins=100, range=(0, 2 * np.pi))[0]
        np.testing.assert_allclose(found.angular[name], counts / 150**2)


def test_pair_correlation_matches_its_formula_and_stops_at_half_the_window(sets):
    found = order_parameters(*sets, r_max=8, n_radii=9, window=(-5, -6, 5, 6)).pair_correlation
    delta, source, target = all_pairs(*sets)
    weights = 120 / np.prod([10, 12] - np.abs(delta), axis=1)
    for name, chosen in [
        ("all", source >= 0),
        ("aa", source + target == 0),
        ("ab", source < target),
        ("bb", source + target == 2),
    ]:
        summed = np.histogram(np.hypot(*delta[chosen].T), range(6), weights=weights[chosen])[0]
        expected = 120 * summed / chosen.sum() / (np.pi * np.diff(np.arange(6) ** 2))
        np.testing.assert_allclose(found[name].iloc[:5], expected)
    assert found.iloc[5:].isna().all().all()


@pytest.mark.parametrize("box", [None, (1, 1)])
def test_random_cells_have_a_flat_pair_correlation(box):
    a, b = np.random.default_rng(0).random((2, 1500, 2))
    found = order_parameters(a, b, r_max=0.3, n_radii=7, box=box).pair_correlation
    np.testing.assert_allclose(found, 1, atol=0.04)


def test_ties_on_a_lattice_fall_the_same_way_in_any_unit_order_and_offset():
    grid = np.random.default_rng(0).permutation(np.indices((9, 9)).reshape(2, -1).T)
    a, b = grid[:30], grid[30:]
    plain = order_parameters(a, b, n_radii=25)
    moved = order_parameters(a[::-1] * 0.39 + 1e4 / 3, b * 0.39 + 1e4 / 3, n_radii=25)
    for curves in ("radial", "pair_correlation", "angular"):
        np.testing.assert_allclose(getattr(moved, curves), getattr(plain, curves), rtol=1e-9)
    assert plain.radial["all"].iloc[1] * 81**2 == pytest.approx(4 * 9 * 8)


def test_directions_of_a_large_slide_are_estimated(sets, monkeypatch):
    a, b = (np.repeat(points, 10, axis=0) * [4, 1] for points in sets)
    exact = order_parameters(a, b, n_angles=8).angular
    monkeypatch.setattr(pairs, "ALL_PAIRS_LIMIT", 700)
    estimate = order_parameters(a, b, n_angles=8).angular
    assert not estimate.equals(exact)
    np.testing.assert_allclose(estimate, exact, atol=0.01)
    pd.testing.assert_frame_equal(estimate, order_parameters(a[::-1], b, n_angles=8).angular)


def test_empty_and_coincident_sets_are_valid():
    assert order_parameters([], []).radial.isna().all().all()
    found = order_parameters([[1, 1], [1, 1]], [])
    assert (found.radial["all"] == 0.5).all()
    assert found.radial["b_to_a"].isna().all()
    assert not found.angular.any().any()
    with pytest.raises(InputError, match="even"):
        order_parameters([], [], n_angles=7)
