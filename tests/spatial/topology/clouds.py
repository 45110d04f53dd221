"""Awkward point clouds, and a comparison of diagrams that tolerates rounding."""

import numpy as np
from hypothesis import strategies
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching


def _polar(radius, angle):
    return np.column_stack((radius * np.cos(angle), radius * np.sin(angle)))


def _turned(points, rng):
    angle = rng.uniform(0, np.pi)
    return points @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _lattice(rng, size):
    return rng.integers(0, int(size**0.5) + 2, (size, 2)).astype(float)


def _near_duplicates(rng, size):
    base = SHAPES[rng.choice(["uniform", "lattice", "circle"])](rng, size // 2 + 1)
    noise = rng.normal(size=(size, 2)) * 10.0 ** rng.integers(-16, -5, (size, 1))
    return base[rng.integers(0, len(base), size)] + noise


def _wheel(rng, size):
    return _polar(np.arange(size) > 0, np.arange(size) * 2 * np.pi / max(size - 1, 1))


SHAPES = {
    "uniform": lambda rng, size: rng.random((size, 2)),
    "lattice": _lattice,
    "turned lattice": lambda rng, size: _turned(_lattice(rng, size) * 0.1, rng),
    "hexagonal": lambda rng, size: _lattice(rng, size) @ np.array([[1, 0], [0.5, 0.75**0.5]]),
    "jittered": lambda rng, size: _lattice(rng, size) + rng.normal(0, 0.05, (size, 2)),
    "circle": lambda rng, size: _polar(1, rng.uniform(0, 2 * np.pi, size)),
    "ring": lambda rng, size: _polar(rng.uniform(0.85, 1, size), rng.uniform(0, 2 * np.pi, size)),
    "two rings": lambda rng, size: _polar(rng.choice([0.5, 1], size), rng.uniform(0, 7, size)),
    "wheel": _wheel,
    "collinear": lambda rng, size: rng.integers(0, 40, (size, 1)) * np.array([[2.0, -1.0]]),
    "nearly collinear": lambda rng, size: _turned(rng.random((size, 2)) * [1, 0], rng),
    "two lines": lambda rng, size: np.column_stack((rng.random(size) * 4, np.arange(size) % 2)),
    "clusters": lambda rng, size: (
        rng.random((7, 2))[rng.integers(0, 7, size)] + rng.normal(0, 0.03, (size, 2))
    ),
    "near duplicates": _near_duplicates,
}
SEEDS = strategies.integers(0, 2**32)


def two_sets(shape, seed, most=20):
    """A cloud split at random or by a line, often with one side empty or tiny, or far away."""
    rng = np.random.default_rng(seed)
    size = int(rng.choice([rng.integers(0, 6), rng.integers(most // 2, most + 1)], p=[0.1, 0.9]))
    points = SHAPES[shape](rng, size) + rng.choice([0, 0, 1e3, -1e9])
    if rng.random() < 0.25:
        points = points[points[:, 0].argsort()]
    split = rng.choice([0, 1, 2, size // 2, 2 * size // 3, 3 * size // 4, max(size - 1, 0), size])
    return points[:split], points[split:]


def assert_same_bars(found, expected, tolerance=1e-11, negligible=1e-6):
    """Every bar that lasts longer than ``negligible`` has its own partner in the other diagram."""
    assert found.shape[1:] == expected.shape[1:]
    found, expected = np.minimum(found, 1e300), np.minimum(expected, 1e300)
    for these, those in ((found, expected), (expected, found)):
        these = these[these[:, -1] - these[:, 0] > negligible]
        close = np.abs(these[:, None] - those[None]).max(axis=-1) <= tolerance
        partner = maximum_bipartite_matching(csr_array(close), perm_type="column")
        assert (partner >= 0).all(), f"no partner for {these[partner < 0]} in {those}"
