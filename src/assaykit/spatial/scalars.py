"""Six scalars that describe the region held by a set of active cells."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assaykit.compute.blocks import spans
from assaykit.spatial import geometry, pairs
from assaykit.spatial.territory_kernels import flatten, measure_territories
from assaykit.spatial.topology.cloud import as_points

SCALARS = ("void_fraction", "n_clusters", "interface_length", "nnd_mean", "nnd_var", "g_integral")
RADIUS_IN_SPACINGS = 1.5
N_RINGS = 50
NEIGHBOURS_AT_ONCE = 2_000_000
# Pairs are counted up to this many for each pixel of the grid that would stand in for them. A
# cohort's range of 24 spacings stays below it, so all its samples are measured alike.
PAIRS_PER_PIXEL = 18


def pattern_scalars(
    active: ArrayLike,
    passive: ArrayLike,
    *,
    radius: float | None = None,
    r_max: float | None = None,
    window: ArrayLike | None = None,
) -> pd.Series:
    """Describe the region T that the active cells hold, within a window W.

    Each active cell holds its Voronoi cell (among all cells), cut to a disc around it and to W.
    Areas and lengths are exact. Where cells coincide, the active one wins.

    Parameters
    ----------
    active, passive
        Coordinates of the active cells and of all the others, shape (n, 2).
    radius
        Of the discs; by default 1.5 times the median distance to the nearest cell.
    r_max
        The range of g(r); by default a quarter of the window's shorter side. Where it holds
        millions of pairs, cells are rounded to a grid of ``r_max`` / 200.
    window
        (x_min, y_min, x_max, y_max); by default the bounding box of all cells.

    Returns
    -------
    pandas.Series
        ``void_fraction``, 1 − area(T) / area(W); ``n_clusters``, the components of T;
        ``interface_length``, T's boundary without W's; ``nnd_mean`` and ``nnd_var``, the mean and
        population variance of the distance from a cluster's centroid to the nearest other; and
        ``g_integral``, ∫ g(r) dr over active pairs, about ``r_max`` for random cells.
        What the pattern does not define, such as ``nnd_mean`` of one cluster, is NaN.

    Examples
    --------
    >>> scalars = pattern_scalars([[2, 2], [7, 2]], [[9, 9]], radius=1, window=(0, 0, 10, 10))
    >>> scalars[["n_clusters", "interface_length", "nnd_mean"]].round(3).tolist()
    [2.0, 12.566, 5.0]
    """
    active, passive = as_points(active, "active"), as_points(passive, "passive")
    values = scalar_values(active, passive, radius=radius, r_max=r_max, window=window)
    return pd.Series(values, SCALARS)


def scalar_values(
    active: np.ndarray,
    passive: np.ndarray,
    *,
    radius: float | None,
    r_max: float | None,
    window: ArrayLike | None,
) -> np.ndarray:
    """:func:`pattern_scalars` of checked coordinates, as an array."""
    cells = np.concatenate([active, passive])
    corner, sides = geometry.window_of(cells, window)
    if radius is None:
        radius = RADIUS_IN_SPACINGS * np.nan_to_num(
            geometry.median_spacing([cells]), nan=sides.max()
        )
    if not sides.all():
        return np.full(len(SCALARS), np.nan)
    radius = geometry.positive("radius", radius)
    r_max = sides.min() / 4 if r_max is None else geometry.positive("r_max", r_max)
    area, interface, cluster = _territories((cells - corner) / radius, len(active), sides / radius)
    sizes = np.bincount(cluster)
    centroids = np.column_stack(
        [np.bincount(cluster, axis) / sizes for axis in (active - corner).T]
    )
    gaps = geometry.nearest_distances(centroids)
    return np.array(
        [
            1 - area * radius**2 / sides.prod(),
            len(sizes),
            interface * radius,
            *((gaps.mean(), gaps.var()) if len(gaps) else (np.nan, np.nan)),
            _correlation_integral(active, r_max, sides),
        ]
    )


def _territories(
    cells: np.ndarray, n_active: int, sides: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """Area, interface and each active cell's cluster, for discs of radius 1."""
    points, position_of = geometry.distinct(cells)
    is_active = np.zeros(len(points), dtype=bool)
    is_active[position_of[:n_active]] = True
    measures = np.zeros((len(points), 2))
    measures[is_active] = np.nan
    parent = np.arange(len(points))
    tree, unsettled, n_neighbours = geometry.search_tree(points), np.flatnonzero(is_active), 16
    while len(unsettled):
        for span in spans(len(unsettled), NEIGHBOURS_AT_ONCE // n_neighbours):
            some = unsettled[span]
            neighbours = tree.query(points[some], k=n_neighbours, distance_upper_bound=2.0)[1]
            measure_territories(points, is_active, sides, some, neighbours, parent, measures)
        unsettled, n_neighbours = unsettled[np.isnan(measures[unsettled, 0])], 4 * n_neighbours
    flatten(parent)
    area, interface = measures.sum(axis=0)
    return area, interface, np.unique(parent[position_of[:n_active]], return_inverse=True)[1]


def _correlation_integral(points: np.ndarray, r_max: float, sides: np.ndarray) -> float:
    if r_max > sides.min() / 2 * (1 + 1e-9):  # The edge weights are unstable there.
        return np.nan
    step, n_pairs, area = r_max / N_RINGS, len(points) * (len(points) - 1) / 2, sides.prod()
    rings: dict[str, Any] = {"step": step, "n_rings": N_RINGS, "sides": sides}
    if n_pairs * np.pi * r_max**2 / area > PAIRS_PER_PIXEL * pairs.grid_shape(**rings).prod():
        density = pairs.density_on_grid(points, **rings)
    else:
        density = pairs.pairs_by_distance(points, points[:0], periodic=False, **rings)[1][0]
    return step * pairs.pair_correlation(density, n_pairs, step=step, area=area).sum()
