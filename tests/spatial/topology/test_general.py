import subprocess
import sys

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


def test_a_large_ring_in_space_has_the_holes_of_the_same_ring_in_the_plane():
    points = SHAPES["ring"](np.random.default_rng(0), general.FORECAST_FROM)
    found = rips(np.column_stack([points, np.zeros(len(points))]))
    assert_same_bars(found[1], rips(points)[1], tolerance=1e-9)


UNDER_CAPS = """
import resource, time
import numpy as np
from assaykit import InputError
from assaykit.spatial.topology import rips

rng = np.random.default_rng(0)
cube, normal = rng.random((10_000, 3)), rng.normal(size=(10_000, 3))
sphere = normal / np.linalg.norm(normal, axis=1, keepdims=True)
ring = normal / np.linalg.norm(normal[:, :2], axis=1, keepdims=True) * [1, 1, 0] + cube / 10
rips(cube[:9])  # Compiling does not count.
with open("/proc/self/status") as status:
    used = next(int(line.split()[1]) for line in status if line.startswith("VmData")) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 200 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 8,) * 2)
for points, options in [
    (np.tile(cube, (100, 1)), {}),
    (cube, {"max_dim": 2}),
    (sphere[:4000], {"max_dim": 2}),
    (ring, {}),
    (cube[:, :2], {"box": 1}),
    (cube[:4000], {"box": 1, "max_dim": 2}),
]:
    try:
        rips(points, **options)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_large_clouds_are_refused_under_caps_on_memory_and_time():
    done = subprocess.run([sys.executable, "-c", UNDER_CAPS], capture_output=True, text=True)
    assert done.stdout.count("This cloud is too large") == 6, done.stderr
