"""Exact areas and borders of cells' territories: Voronoi cell ∩ disc ∩ window."""

import math

import numpy as np

from assaykit.compute.kernel import kernel

WINDOW = -1
# Lengths are in units of the disc's radius; a shared border shorter than this is a touch.
TOUCH = 1e-7


@kernel
def _clip(source: np.ndarray, n: int, target: np.ndarray, dx: float, dy: float, label: int) -> int:
    """Keep the part of a convex polygon nearer to the origin than to (dx, dy); return its size.

    A row is a vertex and the label of the side that starts there.
    """
    bound = (dx * dx + dy * dy) / 2
    kept = 0
    for start in range(n):
        end = start + 1 if start + 1 < n else 0
        from_side = source[start, 0] * dx + source[start, 1] * dy - bound
        to_side = source[end, 0] * dx + source[end, 1] * dy - bound
        if from_side <= 0:
            for column in range(3):
                target[kept, column] = source[start, column]
            kept += 1
        if (from_side <= 0) != (to_side <= 0):
            along = from_side / (from_side - to_side)
            for axis in range(2):
                target[kept, axis] = (1 - along) * source[start, axis] + along * source[end, axis]
            target[kept, 2] = label if from_side <= 0 else source[start, 2]
            kept += 1
    return kept


@kernel
def _side_in_disc(ax: float, ay: float, bx: float, by: float) -> tuple[float, float, float]:
    """For the triangle (origin, a, b) cut by the unit disc: area, length of ab, length of arc."""
    ex, ey = bx - ax, by - ay
    length = math.sqrt(ex * ex + ey * ey)
    if length == 0:
        return 0.0, 0.0, 0.0
    height = abs(ax * ey - ay * ex) / length
    start = (ax * ex + ay * ey) / length
    end = start + length
    half_chord = math.sqrt(max(1 - height * height, 0.0))
    if half_chord * half_chord < TOUCH:  # A tangent, up to rounding.
        half_chord = 0.0
    enter, leave = min(max(-half_chord, start), end), max(min(half_chord, end), start)
    arc = 0.0
    if enter > start:
        arc += math.atan2(enter, height) - math.atan2(start, height)
    if leave < end:
        arc += math.atan2(end, height) - math.atan2(leave, height)
    return (height * (leave - enter) + arc) / 2, leave - enter, arc


@kernel
def _root(parent: np.ndarray, cell: int) -> int:
    while parent[cell] != cell:
        parent[cell] = parent[parent[cell]]
        cell = parent[cell]
    return cell


@kernel
def measure_territories(
    points: np.ndarray,
    active: np.ndarray,
    sides: np.ndarray,
    cells: np.ndarray,
    neighbours: np.ndarray,
    parent: np.ndarray,
    measures: np.ndarray,
) -> None:
    """Write each cell's (area, interface) into ``measures`` and join touching active cells.

    The disc has radius 1 and the window is [0, sides]. ``neighbours`` lists each cell's nearest,
    in order, padded with len(points). A cell whose list is too short to settle it is left as it is.
    """
    polygon = np.empty((2 * neighbours.shape[1] + 8, 3))
    spare = np.empty((2 * neighbours.shape[1] + 8, 3))
    for row in range(len(cells)):
        cell = cells[row]
        x, y = points[cell, 0], points[cell, 1]
        for corner in range(4):
            polygon[corner, 0] = min(sides[0] - x, 1.5) if 0 < corner < 3 else max(-x, -1.5)
            polygon[corner, 1] = min(sides[1] - y, 1.5) if corner > 1 else max(-y, -1.5)
            polygon[corner, 2] = WINDOW
        n, reach, settled = 4, 1.0, False
        for column in range(neighbours.shape[1]):
            other = neighbours[row, column]
            if other == cell:
                continue
            if other < len(points):
                dx, dy = points[other, 0] - x, points[other, 1] - y
            if other == len(points) or dx * dx + dy * dy > 4 * reach:
                settled = True
                break
            n = _clip(polygon, n, spare, dx, dy, other)
            polygon, spare = spare, polygon
            reach = 0.0
            for corner in range(n):
                reach = max(reach, min(polygon[corner, 0] ** 2 + polygon[corner, 1] ** 2, 1.0))
        if not settled:
            continue
        measures[cell, 0] = measures[cell, 1] = 0.0
        for start in range(n):
            end = start + 1 if start + 1 < n else 0
            area, border, arc = _side_in_disc(
                polygon[start, 0], polygon[start, 1], polygon[end, 0], polygon[end, 1]
            )
            measures[cell, 0] += area
            measures[cell, 1] += arc
            other = int(polygon[start, 2])
            if other != WINDOW and not active[other]:
                measures[cell, 1] += border
            elif other != WINDOW and border > TOUCH:
                parent[_root(parent, other)] = _root(parent, cell)


@kernel
def flatten(parent: np.ndarray) -> None:
    """Point every cell straight at the root of its cluster."""
    for cell in range(len(parent)):
        parent[cell] = _root(parent, cell)
