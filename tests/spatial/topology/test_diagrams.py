import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

from assaykit import InputError
from assaykit.spatial.topology import rips
from tests.spatial.topology import brute_force
from tests.spatial.topology.clouds import SEEDS, SHAPES, assert_same_bars, two_sets


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=25)
@given(seed=SEEDS)
def test_equals_brute_force(shape, seed):
    points = np.concatenate(two_sets(shape, seed, most=22))
    for found, expected in zip(rips(points), brute_force.rips(points), strict=True):
        assert_same_bars(found, expected)


def with_a_hole(rng, size):
    points = rng.random((size * 3 // 2, 2))
    return points[abs(points - 0.5).max(axis=1) > 0.3]


@pytest.mark.parametrize("make", [*SHAPES.values(), with_a_hole], ids=[*SHAPES, "hole"])
def test_large_faces_equal_the_general_route(make):
    """At this size rings, lines and holes reach every way of finding a face's death."""
    points = make(np.random.default_rng(1), 500)
    flat_in_space = np.column_stack((points, np.zeros(len(points))))
    for found, expected in zip(rips(points), rips(flat_in_space), strict=True):
        assert_same_bars(found, expected, negligible=1e-7)


def test_a_regular_polygon_is_filled_at_a_third_of_a_turn():
    angle = np.arange(30_000) * 2 * np.pi / 30_000
    holes = rips(np.column_stack((np.cos(angle), np.sin(angle))))[1]
    np.testing.assert_allclose(holes, [[2 * np.sin(np.pi / 30_000), 3**0.5]], rtol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_full_lattice_has_one_hole_per_square_wherever_it_is(offset):
    components, holes = rips(np.indices((60, 50)).reshape(2, -1).T * 0.1 + offset)
    assert len(components) == 3000
    np.testing.assert_allclose(holes, np.tile([0.1, 0.02**0.5], (59 * 49, 1)), atol=1e-6)


def test_row_order_changes_no_bit():
    rng = np.random.default_rng(0)
    points = np.concatenate([make(rng, 40) for make in SHAPES.values()])
    for found, expected in zip(rips(rng.permutation(points)), rips(points), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("unit", [1e-200, 0.39, 1e200])
def test_scales_with_the_unit(unit):
    points = np.random.default_rng(0).random((200, 2))
    for found, expected in zip(rips((points + 7) * unit), rips(points), strict=True):
        np.testing.assert_allclose(found / unit, expected, atol=1e-13)


@pytest.mark.parametrize("options", [{}, {"max_dim": 0}, {"max_dim": 2}, {"box": (50, 50)}])
@pytest.mark.parametrize(
    ("points", "deaths"),
    [([], []), ([[1, 1]], [np.inf]), ([[1, 1]] * 3, [np.inf]), ([[0, 0], [3, 4]], [5, np.inf])],
)
def test_the_smallest_clouds(points, deaths, options):
    components, *others = rips(points, **options)
    assert components.shape == (len(deaths), 2)
    assert components[:, 1].tolist() == deaths
    assert [bars.shape for bars in others] == [(0, 2)] * options.get("max_dim", 1)


@pytest.mark.parametrize("options", [{}, {"max_dim": 2}, {"box": 100}])
@pytest.mark.parametrize(
    ("threshold", "infinite", "holes"),
    [(0, 4, []), (3, 2, []), (4, 1, [[4, np.inf]]), (5, 1, [[4, 5]])],
)
def test_bars_alive_at_the_threshold_never_die(threshold, infinite, holes, options):
    diagrams = rips([[0, 0], [3, 0], [3, 4], [0, 4]], threshold=threshold, **options)
    assert np.isinf(diagrams[0]).sum() == infinite
    assert diagrams[1].tolist() == holes


def test_takes_a_table_and_leaves_arrays_unchanged():
    points = np.random.default_rng(0).random((30, 2))
    table = pd.DataFrame(points.copy(), columns=["x", "y"])
    np.testing.assert_array_equal(rips(table)[1], rips(points)[1])
    np.testing.assert_array_equal(points, table)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[0, 0], [1, np.nan]], {}, r"\[1.0, nan\] in row 1"),
        ([[np.inf, 0]], {}, "row 0"),
        ([1, 2, 3], {}, "one row per point"),
        (np.zeros((2, 9)), {}, "2 or 3 columns"),
        ([["a", "b"]], {}, "real coordinates"),
        ([1 + 2j], {}, "separate columns"),
        ([[-1e308, 0], [1e308, 0]], {}, "larger unit"),
        ([[0, 0, 0], [1e200, 0, 0]], {}, "change their unit"),
        ([[0, 0]], {"max_dim": 3}, "max_dim"),
        ([[0, 0]], {"threshold": np.nan}, "threshold"),
        ([[0, 0]], {"box": (1, 0)}, "positive side lengths"),
        ([[0, 0]], {"box": (1, 1, 1)}, "2 positive side lengths"),
    ],
)
def test_bad_input_is_named(points, options, message):
    with pytest.raises(InputError, match=message):
        rips(points, **options)
