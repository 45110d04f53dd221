import numpy as np
import pytest
from scipy.spatial.distance import pdist

from assaykit import InputError
from assaykit.spatial.adhesion import Run, evolve
from assaykit.spatial.adhesion_kernels import advance


def test_steps_match_the_equation_of_motion():
    rng = np.random.default_rng(0)
    n, side, adhesion = 30, 7.0, np.array([[0.25, 0.05], [0.05, 0.9]])
    positions, kinds = rng.uniform(-3.5, 3.5, (n, 2)), rng.integers(2, size=n)
    first, second = rng.normal(0, 0.05, (2, n, 2))
    turns = rng.integers(500, size=n)
    expected = positions.copy()
    for step in range(400):
        delta = expected[None] - expected[:, None]
        delta -= side * np.rint(delta / side)
        r = np.linalg.norm(delta, axis=2) + np.diag(np.full(n, np.inf))
        pull = adhesion[kinds][:, kinds] * (np.exp(-r / 14) / 14 - 0.5 * np.exp(-2 * r)) * (r < 1.5)
        polarity = np.where((turns <= step)[:, None], second, first)
        expected += 0.02 * (polarity + ((pull / r)[..., None] * delta).sum(axis=1))
    advance(positions, kinds, adhesion, side, first.copy(), second, turns, 400)
    np.testing.assert_allclose(positions, expected, atol=1e-11)


def test_cells_start_apart_and_clear_of_the_border():
    positions, types = evolve(Run((0, 0, 0), steps=0))
    assert positions.shape == (200, 2)
    assert pdist(positions).min() >= 1
    assert np.abs(positions).max() <= 8.4
    assert set(types) == {1, 2}
    assert 0.3 < (types == 1).mean() < 0.5


def test_free_cells_walk_with_the_stated_speed_and_persistence():
    start, soon, late = (evolve(Run((0, 0, 0), steps=steps))[0] for steps in (0, 400, 50_000))
    np.testing.assert_allclose(np.hypot(*(soon - start).T), 0.005 * 0.02 * 400)
    moved = (late - start + 10) % 20 - 10
    assert (moved**2).sum(axis=1).mean() == pytest.approx(20 * (0.005 * 0.02 * 2500) ** 2, rel=0.25)


def test_only_uncrowded_cells_divide():
    positions, types = evolve(Run((0.05, 0.05, 0.05), steps=90_000, n_cells=60, division=True))
    assert 60 < len(positions) == len(types) < 110
    assert len(evolve(Run((0.05, 0.05, 0.05), steps=15_000, n_cells=60, division=True))[1]) == 60


@pytest.mark.parametrize("options", [{"adhesion": (0, -1, 0)}, {"n_cells": 10**6}, {"steps": -1}])
def test_impossible_runs_are_refused(options):
    with pytest.raises(InputError):
        Run(**{"adhesion": (0, 0, 0), **options})
