import numpy as np
import pytest
from hypothesis import given, settings

from assaykit import InputError
from assaykit.spatial.topology import SIXPACK_NAMES, sixpack
from tests.spatial.topology import brute_force
from tests.spatial.topology.clouds import SEEDS, SHAPES, assert_same_bars, two_sets

FILTRATIONS = pytest.mark.parametrize("filtration", ["rips", "alpha"])


@FILTRATIONS
@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=20)
@given(seed=SEEDS)
def test_equals_brute_force(filtration, shape, seed):
    a, b = two_sets(shape, seed)
    pack = sixpack(a, b, filtration=filtration)
    assert tuple(pack) == SIXPACK_NAMES
    for name, diagrams in brute_force.sixpack(a, b, filtration).items():
        for degree, expected in enumerate(diagrams):
            assert_same_bars(pack[name][degree], expected)


@FILTRATIONS
@pytest.mark.parametrize("shape", SHAPES)
def test_ranks_fit_the_long_exact_sequence_on_large_clouds(filtration, shape):
    rng = np.random.default_rng(0)
    pack = sixpack(*np.split(SHAPES[shape](rng, 1500), [600]), filtration=filtration)
    values = np.unique(np.concatenate([bars for diagrams in pack.values() for bars in diagrams]))
    scales = values[:-1][np.diff(values) > 1e-6] + 5e-7

    def rank(name, degree):
        births, deaths = np.sort(pack[name][degree], axis=0).T
        return births.searchsorted(scales) - deaths.searchsorted(scales)

    for degree in (0, 1):
        image = rank("image", degree)
        np.testing.assert_array_equal(rank("domain", degree), rank("kernel", degree) + image)
        np.testing.assert_array_equal(rank("codomain", degree), rank("cokernel", degree) + image)
    np.testing.assert_array_equal(rank("relative", 1), rank("cokernel", 1) + rank("kernel", 0))


@FILTRATIONS
def test_ignores_order_and_offset_and_scales_with_the_unit(filtration):
    rng = np.random.default_rng(0)
    a, b = np.split(SHAPES["hexagonal"](rng, 300), [150])
    moved = sixpack(*(rng.permutation(x) * 0.39 + 1e7 for x in (a, b)), filtration=filtration)
    for name, diagrams in sixpack(a, b, filtration=filtration).items():
        for found, expected in zip(moved[name], diagrams, strict=True):
            assert_same_bars(found, expected * 0.39, tolerance=1e-7, negligible=0)


def test_a_filled_hole_is_in_the_kernel_and_in_relative_degree_two():
    pack = sixpack(SHAPES["wheel"](None, 13)[1:], [[0, 0]])
    np.testing.assert_allclose(pack["kernel"][1], [[0.5 / np.cos(np.pi / 12), 1]])
    np.testing.assert_array_equal(pack["relative"][2], pack["kernel"][1])


def test_an_unknown_filtration_gets_the_choices():
    with pytest.raises(InputError, match="'alpha', 'rips'"):
        sixpack([], [], filtration="cech")
