import numpy as np
import pytest
from hypothesis import given, settings

from assaykit import InputError
from assaykit.spatial.topology import mixup, mixup_totals, rips
from tests.spatial.topology import brute_force
from tests.spatial.topology.clouds import SEEDS, SHAPES, assert_same_bars, two_sets


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=25)
@given(seed=SEEDS)
def test_equals_brute_force(shape, seed):
    a, b = two_sets(shape, seed)
    (components, holes), expected = mixup(a, b, keep_order=True), brute_force.mixup(a, b)
    assert_same_bars(components, expected[0])
    # Where births tie, which image death goes with which death is a convention.
    assert_same_bars(holes[:, [0, 2]], expected[1][:, [0, 2]])
    assert_same_bars(holes[:, :2], expected[1][:, :2])
    if shape in ("uniform", "ring", "clusters", "jittered"):
        assert_same_bars(holes, expected[1])
    assert (np.diff(holes, axis=1) >= 0).all()


def test_a_centre_fills_a_square_at_birth():
    holes = mixup([[0, 0], [1, 0], [1, 1], [0, 1]], [[0.5, 0.5]])[1]
    np.testing.assert_allclose(holes, [[1, 1, 2**0.5]])


@pytest.mark.parametrize(("other", "image_death"), [([[0, 0]], 1), ([[5, 5]], 3**0.5)])
def test_a_ring_is_filled_early_only_by_what_it_surrounds(other, image_death):
    ring = SHAPES["wheel"](None, 3001)[1:]
    np.testing.assert_allclose(mixup(ring, other)[1][:, 1:], [[image_death, 3**0.5]])


def test_births_and_deaths_are_those_of_rips():
    a, b = np.random.default_rng(0).random((2, 2000, 2))
    for triples, bars in zip(mixup(a, b), rips(a), strict=True):
        assert_same_bars(triples[:, [0, 2]], bars[np.isfinite(bars[:, 1])])


@pytest.mark.parametrize("shape", ["uniform", "lattice", "hexagonal"])
def test_totals_ignore_order_and_offset_and_scale_with_the_unit(shape):
    rng = np.random.default_rng(0)
    a, b = np.split(SHAPES[shape](rng, 400), [250])
    moved = (rng.permutation(points) * 0.39 + 1e5 for points in (a, b))
    for found, expected in zip(mixup(*moved, keep_order=True), mixup(a, b), strict=True):
        assert mixup_totals(found).total == pytest.approx(0.39 * mixup_totals(expected).total)
        assert mixup_totals(found).share == pytest.approx(mixup_totals(expected).share)


def test_by_default_even_the_triples_ignore_row_order():
    rng = np.random.default_rng(0)
    a, b = np.split(SHAPES["lattice"](rng, 400), [250])
    shuffled = mixup(rng.permutation(a), rng.permutation(b))
    for found, expected in zip(shuffled, mixup(a, b), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_totals_and_percentages():
    assert mixup_totals([[1, 1, 3], [0, 3, 4], [0, 2, 2]]) == (3, 8, 3 / 8, 1.25, 1.25 / 3)
    np.testing.assert_array_equal(mixup_totals(mixup([], [])[1]), [0, 0, np.nan, 0, np.nan])
    with pytest.raises(InputError, match="birth ≤ image death ≤ death"):
        mixup_totals([[0, 2, 1]])


def test_errors_name_the_set():
    with pytest.raises(InputError, match=r"b has the coordinates .* in row 1"):
        mixup([[0, 0]], [[0, 0], [np.nan, 1]])
    with pytest.raises(InputError, match=r"a has shape \(1, 3\)"):
        mixup([[0, 0, 0]], [])
