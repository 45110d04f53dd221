import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from assaykit import InputError
from assaykit.spatial import pattern_scalars, scalars


def polygon_twin(active, passive, radius, window):
    """Void fraction, clusters and interface from Shapely's polygons."""
    frame = shapely.box(*window)
    held = {tuple(point) for point in active}
    points = np.unique(np.vstack([active, passive]), axis=0)
    regions = []
    for point in (p for p in points if tuple(p) in held):
        region = shapely.Point(point).buffer(radius, quad_segs=256) & frame
        for other in points[(points != point).any(axis=1)]:
            middle, away = (point + other) / 2, 1e3 * (point - other) / np.hypot(*(point - other))
            along = np.array([-away[1], away[0]])
            side = [middle + along, middle + along + away, middle - along + away, middle - along]
            region &= shapely.Polygon(side)
        regions.append(region)
    grown = shapely.buffer(regions, 1e-8, join_style="mitre")
    shared_border = shapely.length(shapely.intersection(grown[:, None], grown[None, :]))
    union = shapely.union_all(grown)
    interface = (union.boundary - frame.boundary.buffer(1e-6)).length
    return 1 - union.area / frame.area, connected_components(shared_border > 5e-3)[0], interface


def test_matches_the_reference_values(shared, adhesion):
    reference = pd.read_csv(shared / "spatial" / "ref_six_scalars_adhesion.csv.gz", index_col=0)
    for sample, expected in reference.iterrows():
        found = pattern_scalars(*adhesion(sample), radius=0.75, r_max=5, window=(-10, -10, 10, 10))
        np.testing.assert_allclose(found[expected.index], expected, rtol=1e-4)


lattice_points = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=8)


@given(lattice_points, lattice_points, st.sampled_from([0.6, 0.9, 1.7, 9.0]))
def test_matches_polygons_on_lattices_with_duplicates(active, passive, radius):
    active, passive, window = np.array(active, float), np.array(passive, float), (0, -1, 4, 4.5)
    found = pattern_scalars(active, passive, radius=radius, window=window)
    np.testing.assert_allclose(
        found.iloc[:3], polygon_twin(active, passive, radius, window), rtol=1e-4, atol=1e-4
    )


def test_a_crowded_clump_needs_more_than_the_first_neighbours():
    rng = np.random.default_rng(0)
    active = np.vstack([rng.normal(0, 0.02, (20, 2)), [[0.9, 0.0]]])
    passive = np.vstack([rng.normal(0, 0.02, (20, 2)), [[0.0, 1.2]]])
    found = pattern_scalars(active, passive, radius=1, window=(-3, -3, 3, 3))
    void, _, interface = polygon_twin(active, passive, 1, (-3, -3, 3, 3))
    np.testing.assert_allclose(
        found[["void_fraction", "interface_length"]], [void, interface], 1e-4
    )


def test_a_checkerboard_touches_only_at_corners():
    grid = np.indices((6, 6)).reshape(2, -1).T
    black = grid.sum(axis=1) % 2 == 0
    found = pattern_scalars(0.1 * grid[black] + 1e5, 0.1 * grid[~black] + 1e5)
    np.testing.assert_allclose(found.iloc[:4], [0.5, 18, 5.0, 0.1 * np.sqrt(2)], rtol=1e-6)


@pytest.mark.parametrize("n_clumps", [4000, 100])
def test_the_integral_on_a_grid_is_that_of_counted_pairs(monkeypatch, n_clumps):
    rng = np.random.default_rng(0)
    points = np.resize(rng.uniform(0, (40, 50), (n_clumps, 2)), (4000, 2))
    points = (points + rng.normal(0, 0.5, points.shape)) % (40, 50)
    exact = pattern_scalars(points, [], r_max=8)["g_integral"]
    assert exact == pytest.approx(8, rel=0.02) if n_clumps == 4000 else exact > 10
    monkeypatch.setattr(scalars, "PAIRS_PER_PIXEL", 0)
    on_grid = pattern_scalars(points, [], r_max=8)["g_integral"]
    assert exact != on_grid == pytest.approx(exact, rel=0.005)
    moved = pattern_scalars(3 * points[::-1] + 100, [], r_max=24)["g_integral"]
    assert moved == pytest.approx(3 * on_grid)
    assert np.isnan(pattern_scalars(points, [], r_max=30)["g_integral"])


def test_what_a_tiny_pattern_does_not_define_is_missing():
    none_active = pattern_scalars([], [[0, 0], [1, 1]])
    assert none_active.iloc[:3].tolist() == [1, 0, 0]
    assert none_active.iloc[3:].isna().all()
    assert pattern_scalars([[0, 0]], [[1, 1]])["void_fraction"] == pytest.approx(0.5)
    for flat in ([], [[1, 1]], [[0, 0], [1, 0]]):
        assert pattern_scalars(flat, []).isna().all()


@pytest.mark.parametrize(
    ("active", "options", "message"),
    [
        ([[0, 0], [np.nan, 1]], {}, "active has .* in row 1"),
        ([[0, 0, 0]], {}, "2 columns"),
        ([[0, 0], [3, 3]], {"window": (0, 0, 2, 2)}, "outside the window"),
        ([[0, 0], [3, 3]], {"window": (0, 0, 2)}, "x_min"),
        ([[0, 0], [3, 3]], {"radius": 0}, "radius must be"),
    ],
)
def test_bad_input_is_named(active, options, message):
    with pytest.raises(InputError, match=message):
        pattern_scalars(active, [], **options)
