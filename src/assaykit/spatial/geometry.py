"""Observation windows and the spacing of cells."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from assaykit.errors import InputError, UsageError


def positive(name: str, value: float) -> float:
    """Refuse an option that is not a finite number above zero."""
    if not 0 < value < np.inf:
        raise UsageError(f"{name} must be a number above 0, not {value}.")
    return float(value)


def window_of(points: np.ndarray, window: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The lower corner and the side lengths of a declared window, or else of the bounding box."""
    if window is None:
        return (points.min(axis=0), np.ptp(points, axis=0)) if len(points) else (np.zeros(2),) * 2
    bounds = np.ravel(np.asarray(window, dtype=np.float64))
    if bounds.size != 4 or not np.isfinite(bounds).all() or (bounds[2:] <= bounds[:2]).any():
        raise UsageError(f"window must be (x_min, y_min, x_max, y_max), not {bounds.tolist()}.")
    outside = ((points < bounds[:2]) | (points > bounds[2:])).any(axis=1)
    if outside.any():
        raise InputError(
            f"{outside.sum():,} cells, such as the one at {points[outside][0].tolist()}, lie "
            f"outside the window {bounds.tolist()}. Widen it, or leave it out."
        )
    return bounds[:2], bounds[2:] - bounds[:2]


def box_sides(box: ArrayLike) -> np.ndarray:
    """The two side lengths of a periodic box."""
    sides = np.ravel(np.asarray(box, dtype=np.float64))
    if sides.size != 2:
        raise UsageError(f"box must be two side lengths, not {sides.tolist()}.")
    return np.array([positive("Each side of the box", side) for side in sides])


def distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions, sorted by x and then y, and each row's index among them."""
    positions, index = np.unique(points[:, 0] + 1j * points[:, 1], return_inverse=True)
    return np.column_stack([positions.real, positions.imag]), index


def search_tree(points: np.ndarray) -> KDTree:
    """A k-d tree that is quick to build."""
    return KDTree(points, balanced_tree=False, compact_nodes=False)


def nearest_distances(points: np.ndarray) -> np.ndarray:
    """The distance from each point to the nearest other one."""
    if len(points) < 2:
        return np.empty(0)
    return search_tree(points).query(points, k=[2])[0][:, 0]


def median_spacing(clouds: Iterable[np.ndarray]) -> float:
    """The median distance from a cell to the nearest other position in its own cloud, or NaN."""
    distances = np.concatenate([[], *(nearest_distances(distinct(cloud)[0]) for cloud in clouds)])
    return float(np.median(distances)) if len(distances) else np.nan
