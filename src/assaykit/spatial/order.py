"""Radial and angular order parameters of two sets of cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assaykit.errors import UsageError
from assaykit.spatial import geometry, pairs
from assaykit.spatial.topology.cloud import as_points

DEFAULT_REACH = 24  # In cell spacings.
RADIAL_CURVES = ("all", "a", "b", "unlike", "a_to_b", "b_to_a")
CORRELATION_CURVES = ("all", "aa", "bb", "ab")
ANGULAR_CURVES = ("all", "a", "b")


@dataclass(frozen=True)
class OrderParameters:
    """Curves that describe the pairs i → j (i ≠ j) among N cells, N_a of them in set a.

    Attributes
    ----------
    radial
        Pairs no further apart than r, over N²: ``all``; those with j in ``a`` or in ``b``; and
        ``unlike`` pairs. ``a_to_b`` is over N·N_a, and ``b_to_a`` over N·N_b.
    pair_correlation
        g(r) in the ring that ends at r, for ``all``, ``aa``, ``bb`` and ``ab`` pairs. It is 1 for
        cells placed at random, and NaN beyond half of the window's shorter side.
    angular
        Pairs by direction, over N²: ``all``, and those with j in ``a`` or in ``b``. The index is
        the start of each bin, in degrees anticlockwise from the x axis.
    """

    radial: pd.DataFrame
    pair_correlation: pd.DataFrame
    angular: pd.DataFrame


def order_parameters(
    a: ArrayLike,
    b: ArrayLike,
    *,
    r_max: float | None = None,
    n_radii: int = 100,
    n_angles: int = 100,
    window: ArrayLike | None = None,
    box: ArrayLike | None = None,
    seed: int = 0,
) -> OrderParameters:
    """Count pairs of cells by distance and by direction, overall, per set and across sets.

    Parameters
    ----------
    a, b
        Coordinates of the two sets, shape (n, 2).
    r_max, n_radii
        The radii are ``linspace(0, r_max, n_radii)``. By default ``r_max`` is 24 times the median
        distance to the nearest cell. Time grows with the number of pairs within it.
    n_angles
        An even number of equal bins of direction.
    window
        (x_min, y_min, x_max, y_max), for the edge correction of g(r); by default the bounding box.
    box
        Side lengths of a periodic box; pairs then take their shortest way round it.
    seed
        Above 20,000 cells, directions are estimated from a random 20,000 of them.

    References
    ----------
    Bhaskar, Zhang, Volkening, Sandstede and Wong, npj Syst Biol Appl 9:43 (2023).

    Examples
    --------
    >>> order = order_parameters([[0, 0], [1, 0]], [[0, 2], [1, 2]], r_max=2, n_radii=3)
    >>> (order.radial["all"] * 4**2).tolist()
    [0.0, 4.0, 8.0]
    """
    a, b = as_points(a, "a"), as_points(b, "b")
    if n_radii < 2 or n_angles < 2 or n_angles % 2:
        raise UsageError("n_radii must be at least 2, and n_angles even and at least 2.")
    if r_max is None:
        spacing = geometry.median_spacing([np.concatenate([a, b])])
        r_max = DEFAULT_REACH * np.nan_to_num(spacing, nan=1.0)
    radii = pd.Index(np.linspace(0, geometry.positive("r_max", r_max), n_radii), name="r")
    angles = pd.Index(np.arange(n_angles) * 360 / n_angles, name="angle")
    cumulative, correlation = radial_curves(
        a, b, r_max=r_max, n_radii=n_radii, window=window, box=box
    )
    directions = angular_curves(a, b, n_angles=n_angles, box=box, seed=seed)
    return OrderParameters(
        pd.DataFrame(cumulative.T, radii, RADIAL_CURVES),
        pd.DataFrame(correlation.T, radii[1:], CORRELATION_CURVES),
        pd.DataFrame(directions.T, angles, ANGULAR_CURVES),
    )


def radial_curves(
    a: np.ndarray,
    b: np.ndarray,
    *,
    r_max: float,
    n_radii: int,
    window: ArrayLike | None,
    box: ArrayLike | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Cumulative counts (a row per ``RADIAL_CURVES``) and g(r) (per ``CORRELATION_CURVES``)."""
    n_a, n_b, n = len(a), len(b), len(a) + len(b)
    if box is None:
        sides = geometry.window_of(np.concatenate([a, b]), window)[1]
    else:
        sides = geometry.box_sides(box)
    step = r_max / (n_radii - 1)
    counts, density = pairs.pairs_by_distance(
        a, b, step=step, n_rings=n_radii - 1, sides=sides, periodic=box is not None
    )
    aa, ab, bb = counts.cumsum(axis=1)
    ordered = np.array([2 * (aa + ab + bb), 2 * aa + ab, 2 * bb + ab, 2 * ab, ab, ab])
    divisors = n * np.array([n, n, n, n, n_a, n_b], dtype=np.float64)[:, None]
    n_pairs = np.array([n * (n - 1) / 2, n_a * (n_a - 1) / 2, n_b * (n_b - 1) / 2, n_a * n_b])
    by_curve = np.array([density.sum(axis=0), density[0], density[2], density[1]])
    correlation = pairs.pair_correlation(by_curve, n_pairs[:, None], step=step, area=sides.prod())
    return ordered / np.where(divisors, divisors, np.nan), correlation


def angular_curves(
    a: np.ndarray, b: np.ndarray, *, n_angles: int, box: ArrayLike | None, seed: int
) -> np.ndarray:
    """Histograms of direction, a row per ``ANGULAR_CURVES``."""
    fraction = pairs.ALL_PAIRS_LIMIT / max(len(a) + len(b), 1)
    a, b = pairs.thinned(a, fraction, seed), pairs.thinned(b, fraction, seed + 1)
    sides = None if box is None else geometry.box_sides(box)
    to_a, to_b = pairs.pairs_by_direction(a, b, n_angles=n_angles, box=sides)
    return np.array([to_a + to_b, to_a, to_b]) / ((len(a) + len(b)) ** 2 or np.nan)
