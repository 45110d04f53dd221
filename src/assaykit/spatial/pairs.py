"""Counts of pairs of cells by distance and direction, for two sets a and b."""

import numpy as np
from scipy.spatial import KDTree

from assaykit.spatial.pair_kernels import TIE, count_by_direction, count_by_distance

# Statistics of all pairs are exact up to this many cells, and estimated from as many above it.
ALL_PAIRS_LIMIT = 20_000
PIXELS_PER_RING = 4


def thinned(points: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A random share of the points, the same whatever their order."""
    if fraction >= 1:
        return points
    ordered = points[np.lexsort(points.T[::-1])]
    n_kept = int(np.ceil(len(points) * fraction))
    return ordered[np.random.default_rng(seed).choice(len(points), n_kept, replace=False)]


def _stacked(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x, y = np.concatenate([a, b]).T.copy()
    return x, y, np.repeat(np.arange(2), [len(a), len(b)])


def pairs_by_distance(
    a: np.ndarray, b: np.ndarray, *, step: float, n_rings: int, sides: np.ndarray, periodic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Unordered pairs (rows aa, ab, bb) in the rings ((k − 1)·step, k·step], k = 0..n_rings.

    Returns their counts, and their counts per unit area with translation edge weights, which
    are NaN for rings wider than half of the window's shorter side.
    """
    trusted = min(int(sides.min() / 2 / step + TIE), n_rings) + 1 if sides.min() > 0 else 0
    density = np.full((3, n_rings + 1), np.nan)
    if periodic:
        counts = _periodic_counts(a, b, (np.arange(n_rings + 1) + TIE) * step, sides)
        density[:, :trusted] = counts[:, :trusted] / sides.prod()
        return counts, density
    x, y, kind = _stacked(a, b)
    strip = ((y - y.min(initial=np.inf)) / ((n_rings + 2 * TIE) * step)).astype(np.int64)
    order = np.lexsort((x, strip))
    counts, weighted = np.zeros((3, n_rings + 1), np.int64), np.zeros((3, trusted))
    count_by_distance(x[order], y[order], kind[order], strip[order], step, sides, counts, weighted)
    density[:, :trusted] = weighted
    return counts, density


def grid_shape(*, step: float, n_rings: int, sides: np.ndarray) -> np.ndarray:
    """The pixels that :func:`density_on_grid` needs: the window's, and a margin."""
    return np.floor(PIXELS_PER_RING * (sides / step + n_rings)) + 2


def density_on_grid(
    points: np.ndarray, *, step: float, n_rings: int, sides: np.ndarray
) -> np.ndarray:
    """One set's densities as in :func:`pairs_by_distance`, with cells rounded to pixels.

    The autocorrelation of the pixels' counts holds every pair, however many there are.
    """
    from scipy import fft

    pixel, reach = step / PIXELS_PER_RING, n_rings * PIXELS_PER_RING
    shape = grid_shape(step=step, n_rings=n_rings, sides=sides)
    counts = np.zeros([fft.next_fast_len(int(size), real=True) for size in shape], np.float32)
    np.add.at(counts, tuple(((points - points.min(axis=0)) / pixel + TIE).astype(int).T), 1)
    by_lag = fft.irfft2(np.abs(fft.rfft2(counts)) ** 2, counts.shape, overwrite_x=True)
    by_lag[0, 0] -= len(points)  # No cell is its own pair.
    across, up = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    overlap = (sides[0] - pixel * np.abs(across)) * (sides[1] - pixel * np.abs(up))
    ring = np.maximum(np.ceil(np.hypot(across, up) / PIXELS_PER_RING), 1).astype(int)
    mean = np.bincount(ring, by_lag[across, up] / 2 / overlap)[1:] / np.bincount(ring)[1:]
    return np.append(0, mean[:n_rings] * _ring_areas(n_rings, step) / pixel**2)


def _ring_areas(n_rings: int, step: float) -> np.ndarray:
    return np.pi * step**2 * (2 * np.arange(n_rings) + 1)


def _periodic_counts(
    a: np.ndarray, b: np.ndarray, radii: np.ndarray, box: np.ndarray
) -> np.ndarray:
    # The second remainder turns a tiny negative, which the first rounds up to the side, into zero.
    first, second = (KDTree(points % box % box, boxsize=box) for points in (a, b))
    within = [
        (first.count_neighbors(first, radii) - len(a)) // 2,
        first.count_neighbors(second, radii),
        (second.count_neighbors(second, radii) - len(b)) // 2,
    ]
    return np.diff(within, axis=1, prepend=0)


def pair_correlation(
    density: np.ndarray, n_pairs: np.ndarray | float, *, step: float, area: float
) -> np.ndarray:
    """g(r) in rings 1..n from the densities of pairs; coincident cells count in ring 1."""
    in_rings = density[..., 1:].copy()
    in_rings[..., 0] += density[..., 0]
    ring_areas = _ring_areas(in_rings.shape[-1], step)
    return area**2 * in_rings / ring_areas / np.where(n_pairs, n_pairs, np.nan)


def pairs_by_direction(
    a: np.ndarray, b: np.ndarray, *, n_angles: int, box: np.ndarray | None
) -> np.ndarray:
    """Ordered pairs i → j by the set of j (rows a, b) and by direction, from 0 to 2π."""
    half = n_angles // 2
    angles = np.arange(1, half + 1) * np.pi / half - TIE
    edges = np.append(1 - np.cos(angles) / (np.abs(np.cos(angles)) + np.sin(angles)), np.inf)
    # With this many steps, no step holds two edges.
    edges_below = np.searchsorted(edges, np.linspace(0, 2, 8 * half + 1))
    upward = np.zeros((2, 2, half + 1), np.int64)
    sides = np.zeros(2) if box is None else box
    count_by_direction(*_stacked(a, b), sides, edges, edges_below, upward)
    to_upper, to_lower = np.zeros((2, 2, n_angles))
    to_upper[:, : half + 1] = upward.sum(axis=0)
    to_lower[:, : half + 1] = upward.sum(axis=1)
    return to_upper + np.roll(to_lower, half, axis=1)
