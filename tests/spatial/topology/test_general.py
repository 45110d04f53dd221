import numpy as np
import pytest
from hypothesis import given, settings
from ripser import ripser

from assaykit import InputError
from assaykit.spatial.topology import GENERAL_ROUTE_LIMIT, general, rips
from tests.spatial.topology import brute_force
from tests.spatial.topology.clouds import SEEDS, SHAPES, assert_same_bars


@pytest.mark.parametrize("max_dim", [0, 1, 2])
@pytest.mark.parametrize("box", [None, 4.0])
@settings(max_examples=25)
@given(seed=SEEDS)
def test_equals_brute_force_with_ties_in_two_and_three_dimensions(max_dim, box, seed):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 15), rng.integers(2, 4))
    points = rng.uniform(-1, 4, shape).round(rng.choice([0, 9]))
    found = rips(points, max_dim=max_dim, box=box)
    for bars, expected in zip(found, brute_force.rips(points, max_dim, box), strict=True):
        assert_same_bars(bars, expected)


@pytest.mark.parametrize(
    ("shape", "box"), [("uniform", (1, 1.4)), ("ring", None), ("lattice", (9, 9)), ("ring", (2, 3))]
)
@pytest.mark.parametrize("max_dim", [1, 2])
def test_collapse_keeps_what_ripser_finds_without_it(shape, box, max_dim):
    points = SHAPES[shape](np.random.default_rng(0), 90)
    between = brute_force.distances(points, box and np.array(box))
    expected = ripser(between, maxdim=max_dim, distance_matrix=True)["dgms"]
    for found, bars in zip(rips(points, max_dim=max_dim, box=box), expected, strict=True):
        assert_same_bars(found, bars, tolerance=1e-6)


def test_a_hexagon_has_h2_in_float64():
    angle = np.arange(6) * np.pi / 3
    diagrams = rips(np.column_stack((np.cos(angle), np.sin(angle))), max_dim=2)
    np.testing.assert_allclose(diagrams[2], [[3**0.5, 2]], rtol=1e-14)


@pytest.mark.parametrize("options", [{"max_dim": 2}, {"box": 1}])
def test_too_many_points_are_refused_with_the_limit(options):
    with pytest.raises(InputError, match="10,001 points; the limit is 10,000"):
        rips(np.zeros((GENERAL_ROUTE_LIMIT + 1, 2)), **options)


def test_too_many_edges_are_refused_until_a_threshold_removes_them():
    points = np.random.default_rng(0).random((7000, 2))
    with pytest.raises(InputError, match=r"limit of 12,500,000 edges.*lower threshold"):
        rips(points, max_dim=2)
    found = rips(points, max_dim=2, threshold=0.012)
    np.testing.assert_allclose(found[1], rips(points, threshold=0.012)[1], atol=1e-14)


def test_edges_that_do_not_collapse_are_refused(monkeypatch):
    monkeypatch.setattr(general, "KEPT_EDGE_LIMITS", (1000,) * 3)
    points = np.random.default_rng(0).random((100, 2))
    assert len(rips(points, max_dim=2)) == 3
    with pytest.raises(InputError, match="1,000 edges that cannot be collapsed"):
        rips(points, max_dim=2, box=1)


def test_a_large_periodic_cloud_is_refused_from_small_samples(monkeypatch):
    collapse = general.collapse

    def of_samples_only(ends, size, room):
        assert size <= general.SAMPLE_SIZE
        return collapse(ends, size, room)

    monkeypatch.setattr(general, "collapse", of_samples_only)
    with pytest.raises(InputError, match="200,000 edges that cannot be collapsed"):
        rips(np.random.default_rng(0).random((4000, 2)), max_dim=2, box=1)
