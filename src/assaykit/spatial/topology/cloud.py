"""Points for the planar routes: checked, on an integer grid, distinct and in curve order."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from assaykit.compute.kernel import kernel
from assaykit.errors import InputError

# Differences of grid coordinates are exact in float64, also with the frame around the cloud.
GRID_BITS = 50
CURVE_BITS = 31
# As a share of the extent. A triangle near a right angle makes an alpha bar that is real, yet only
# as long as the square of the angle's error.
SHORTEST_BAR = {"rips": 1e-9, "alpha": 1e-10}


def as_points(points: ArrayLike, name: str, dimensions: tuple[int, ...] = (2,)) -> np.ndarray:
    """Return finite float64 coordinates with one row per point, or say what is wrong."""
    columns = " or ".join(map(str, dimensions))
    try:
        given = np.asarray(points)
        if given.dtype.kind == "c":
            raise TypeError("put real and imaginary parts in separate columns")
        array = given.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only real coordinates: {error}.") from None
    if array.shape == (0,):
        return np.empty((0, dimensions[0]))
    if array.ndim != 2 or array.shape[1] not in dimensions:
        raise InputError(
            f"{name} has shape {array.shape}; give one row per point and {columns} columns."
        )
    if not np.isfinite(array).all():
        row = int(np.isfinite(array).all(axis=1).argmin())
        raise InputError(
            f"{name} has the coordinates {array[row].tolist()} in row {row} (counting from 0). "
            "Remove that point or give it finite coordinates."
        )
    return np.ascontiguousarray(array)


def shortest_bar(extent: float, magnitude: float, filtration: str = "rips") -> float:
    """The length up to which a bar is rounding, which is coarser far from the origin."""
    return max(SHORTEST_BAR[filtration] * extent, min(3 * math.ulp(magnitude), 1e-6 * extent))


def tidy_bars(bars: np.ndarray, tolerance: float, unit: float = 1.0) -> np.ndarray:
    """Sort the bars that outlast the tolerance, in the caller's units. Death is the last column."""
    lasting = bars[bars[:, 0] + tolerance < bars[:, -1]]
    return lasting.take(np.lexsort(lasting.T[::-1]), axis=0) * unit


class Cloud(NamedTuple):
    """Distinct grid points, ordered so that neighbours in the array are close in the plane."""

    xy: np.ndarray
    vertex_of_row: np.ndarray
    unit: float
    """One grid step in the caller's units; a power of two, so scaling rounds nothing."""
    tolerance: float
    """The shortest bar worth reporting, in grid steps."""


def snap(points: np.ndarray, filtration: str = "rips") -> Cloud:
    """Move points to the grid, by at most 1e-15 of their extent, and merge those that coincide."""
    xy, keys, unit, extent, magnitude = _to_grid(points)
    if not math.isfinite(extent):
        raise InputError("The coordinates span more than float64 can hold; use a larger unit.")
    order = keys.argsort()
    in_order = keys[order]
    if (in_order[1:] == in_order[:-1]).any():
        order = np.lexsort((xy[:, 1], xy[:, 0], keys))
    return Cloud(*_distinct(xy, order), unit, shortest_bar(extent, magnitude, filtration) / unit)


@kernel
def _to_grid(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float, float]:
    left, bottom, right, top = np.inf, np.inf, -np.inf, -np.inf
    for row in range(len(points)):
        left, right = min(left, points[row, 0]), max(right, points[row, 0])
        bottom, top = min(bottom, points[row, 1]), max(top, points[row, 1])
    extent = max(right - left, top - bottom, 1e-290)
    unit = math.ldexp(1.0, math.frexp(extent)[1] - GRID_BITS)
    xy = np.empty((len(points), 2))
    keys = np.empty(len(points), np.int64)
    for row in range(len(points)):
        xy[row, 0] = np.rint((points[row, 0] - left) / unit)
        xy[row, 1] = np.rint((points[row, 1] - bottom) / unit)
        keys[row] = _hilbert_key(int(xy[row, 0]), int(xy[row, 1]))
    return xy, keys, unit, extent, max(-left, -bottom, right, top, 0.0)


@kernel
def _hilbert_key(x: int, y: int) -> int:
    """Position along a Hilbert curve through the grid, from the leading bits."""
    key = 0
    for level in range(CURVE_BITS):
        bit = GRID_BITS - level
        east, north = (x >> bit) & 1, (y >> bit) & 1
        key = (key << 2) | ((3 * east) ^ north)
        # Southern quadrants are transposed, and the south-east one is mirrored too.
        south = north - 1
        change = ((x ^ y) & south) ^ (-east & south)
        x, y = x ^ change, y ^ change
    return key


@kernel
def _distinct(xy: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct = np.empty((len(xy), 2))
    vertex_of_row = np.empty(len(xy), np.int32)
    last = -1
    for row in order:
        if last < 0 or xy[row, 0] != distinct[last, 0] or xy[row, 1] != distinct[last, 1]:
            last += 1
            distinct[last, 0], distinct[last, 1] = xy[row, 0], xy[row, 1]
        vertex_of_row[row] = last
    return distinct[: last + 1], vertex_of_row
