"""Vietoris–Rips persistence diagrams."""

import math

import numpy as np
from numpy.typing import ArrayLike

from assaykit.errors import UsageError, check_choice
from assaykit.spatial.topology.cloud import as_points, snap, tidy_bars
from assaykit.spatial.topology.planar import PlanarComplex


def rips(
    points: ArrayLike,
    *,
    max_dim: int = 1,
    threshold: float = math.inf,
    box: ArrayLike | None = None,
) -> list[np.ndarray]:
    """Exact Vietoris–Rips persistence of a point cloud, with coefficients in Z/2.

    A simplex enters at the length of its longest edge. H0 and H1 in the plane come from a Delaunay
    triangulation, at any size. H2, 3-D points and periodic boxes take the general route, edge
    collapse followed by ripser, which refuses more than ``GENERAL_ROUTE_LIMIT`` points.

    Parameters
    ----------
    points
        Shape (n, 2) or (n, 3). May be empty, collinear or hold duplicates.
    max_dim
        The highest degree: 0 (components), 1 (holes) or 2.
    threshold
        The longest edge. Bars alive there die at infinity.
    box
        Side lengths of a periodic box, or one for all sides. Distances are then minimum-image.

    Returns
    -------
    list of numpy.ndarray
        By degree, sorted (birth, death) rows in the points' units. H0 holds the infinite bar.
        Bars shorter than 1e-9 of the cloud's extent, or than the coordinates' rounding, are
        left out.

    References
    ----------
    Chambers, de Silva, Erickson and Ghrist (2010), Vietoris–Rips complexes of planar point sets,
    Discrete & Computational Geometry 44:75. Bauer (2021), Ripser, Journal of Applied and
    Computational Topology 5:391.

    Examples
    --------
    >>> components, holes = rips([[0, 0], [3, 0], [3, 4], [0, 4]])
    >>> components[:, 1].tolist(), holes.tolist()
    ([3.0, 3.0, 4.0, inf], [[4.0, 5.0]])
    """
    check_choice("max_dim", max_dim, (0, 1, 2))
    if not threshold >= 0:
        raise UsageError(f"threshold must be a length of 0 or more, not {threshold}.")
    array = as_points(points, "points", (2, 3))
    if max_dim == 2 or box is not None or array.shape[1] == 3:
        from assaykit.spatial.topology.general import general_rips

        return general_rips(array, max_dim, threshold, box)

    cloud = snap(array)
    graph = PlanarComplex(cloud.xy)
    components = np.zeros((graph.size, 2))
    components[:-1, 1], components[-1:, 1] = graph.tree.length, np.inf
    holes = np.column_stack((graph.cuts.length, graph.hole_deaths(graph.death)))
    # The tree is sorted already, and as long as the cloud.
    shortest = graph.tree.length.searchsorted(cloud.tolerance, side="right")
    diagrams = [components[shortest:] * cloud.unit, tidy_bars(holes, cloud.tolerance, cloud.unit)]
    if threshold < math.inf:
        diagrams = [_cut_at(bars, threshold, cloud.unit) for bars in diagrams]
    return diagrams[: max_dim + 1]


def _cut_at(bars: np.ndarray, threshold: float, unit: float) -> np.ndarray:
    """The diagram of a filtration that stops at the threshold."""
    # An edge exactly as long as the threshold must stay in, though the grid moved its ends.
    last = threshold + 2 * unit
    born = bars[bars[:, 0] <= last]
    born[born[:, 1] > last, 1] = np.inf
    return born
