"""When the Rips complex fills a face: the smallest triangle of points around the face's centre.

A triangle's size is its longest side. The centre is a circumcentre with no point nearer than its
radius R, so the size lies between √3 R and the longest side of its own Delaunay triangle.
"""

import math

import numpy as np

from assaykit.compute.kernel import kernel
from assaykit.spatial.topology.faces import OUTER

# Past this many steps of gathering neighbours, or this many corners, the next method is quicker.
GATHER_STEPS = 1500
ENCLOSURE_CORNERS = 250
# Sizes that differ by less than this share differ by rounding alone.
ROUNDING = 1e-14
# In grid steps: covers the rounding of centres and radii.
MARGIN = 4.0
SEARCH_DEPTH = 128


@kernel
def rips_deaths(
    xy: np.ndarray,
    origin: np.ndarray,
    twin: np.ndarray,
    spoke: np.ndarray,
    centre: np.ndarray,
    radius: np.ndarray,
    span: np.ndarray,
    peak: np.ndarray,
    merges: np.ndarray,
    ends: np.ndarray,
    length: np.ndarray,
) -> np.ndarray:
    """The death of each face. ``merges`` is the elder rule on ``span``, by descending ``length``.

    Two faces joined by edges longer than t are filled at t either both or neither, so a face
    often takes its death from its elder with no search.
    """
    death = span.copy()
    seen_by = np.zeros(len(xy), np.int32)
    found = np.empty(GATHER_STEPS + 1, np.int32)
    near = np.empty((GATHER_STEPS + 1, 2))
    boxes = np.empty((0, 4))
    elder, joined_by, order = _elders_first(merges, len(span))
    for face in order:
        edge = joined_by[face]
        if death[elder[face]] < length[edge]:
            death[face] = death[elder[face]]
            continue
        if span[face] <= length[edge] * (1 + ROUNDING):
            continue
        x, y, size = centre[face, 0], centre[face, 1], span[face]
        reach = _reach(radius[face], size)

        # The points inside a disc are connected in the Delaunay graph.
        found[0] = origin[peak[face]]
        seen_by[found[0]] = face
        count, done, steps = 1, 0, 0
        while done < count and steps < GATHER_STEPS:
            a = found[done]
            near[done, 0], near[done, 1] = xy[a, 0] - x, xy[a, 1] - y
            done += 1
            h = spoke[a]
            while steps < GATHER_STEPS:
                steps += 1
                back = twin[h]
                b = origin[back]
                dx, dy = xy[b, 0] - x, xy[b, 1] - y
                found[count] = b
                count += (seen_by[b] != face) & (dx * dx + dy * dy <= reach * reach)
                seen_by[b] = face
                h = back - 2 if back % 3 == 2 else back + 1
                if h == spoke[a]:
                    break

        if steps == GATHER_STEPS:
            if not len(boxes):
                boxes = _bounding_boxes(xy)
            # An edge with a shortcut makes no hole, so one side is filled as the edge appears.
            elder_lives = death[elder[face]] > length[edge] * (1 + ROUNDING)
            if elder_lives and _has_shortcut(xy, boxes, ends[edge, 0], ends[edge, 1]):
                death[face] = length[edge]
                continue
            count = _enclosure(xy, origin, twin, boxes, peak[face], found)
            for i in range(count):
                near[i, 0], near[i, 1] = xy[found[i], 0] - x, xy[found[i], 1] - y
        if count:
            death[face] = _smallest_among(near, count, size)
        else:
            death[face] = _smallest_in_boxes(boxes, x, y, radius[face], size)
    return death


@kernel
def _elders_first(merges: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each face's elder, the edge that joins them, and the faces with each after its elder.

    Otherwise faces stay in their own order, which keeps a large slide's searches in the cache.
    """
    elder, joined_by = np.zeros(count, np.int32), np.zeros(count, np.int32)
    for edge in range(len(merges)):
        if merges[edge, 0] >= 0:
            elder[merges[edge, 0]], joined_by[merges[edge, 0]] = merges[edge, 1], edge
    order, placed, size = np.empty(count - 1, np.int32), np.zeros(count, np.int32), 0
    placed[OUTER] = 1
    for face in range(count):
        ancestor = face
        while not placed[ancestor]:
            ancestor, size = elder[ancestor], size + 1
        ancestor, slot = face, size
        while not placed[ancestor]:
            slot -= 1
            order[slot], placed[ancestor] = ancestor, 1
            ancestor = elder[ancestor]
    return elder, joined_by, order


@kernel
def _reach(radius: float, size: float) -> float:
    """How far from the centre a corner can be: the apex of an equilateral triangle on a chord."""
    to_chord = math.sqrt(max((radius - MARGIN) ** 2 - size * size / 4, 0.0))
    return math.sqrt(0.75) * size - to_chord + MARGIN


@kernel
def _smallest_among(near: np.ndarray, count: int, size: float) -> float:
    """Try each pair of points more than a right angle apart with each third point."""
    best = size * size * (1 - ROUNDING)
    for i in range(count):
        ax, ay = near[i, 0], near[i, 1]
        for j in range(i):
            bx, by = near[j, 0], near[j, 1]
            ab = (ax - bx) ** 2 + (ay - by) ** 2
            if (ab >= best) | (ax * bx + ay * by >= 0):
                continue
            turn = ax * by - ay * bx
            for k in range(count):
                cx, cy = near[k, 0], near[k, 1]
                longest = max(ab, (ax - cx) ** 2 + (ay - cy) ** 2, (bx - cx) ** 2 + (by - cy) ** 2)
                around = (turn * (bx * cy - by * cx) > 0) & (turn * (cx * ay - cy * ax) > 0)
                if around & (longest < best):
                    best, size = longest, math.sqrt(longest)
    return size


@kernel
def _bounding_boxes(xy: np.ndarray) -> np.ndarray:
    """Left, bottom, right and top of runs of points, as a heap: box i holds 2i and 2i + 1."""
    count, leaves = len(xy) - 3, 1
    while leaves < count:
        leaves *= 2
    boxes = np.empty((2 * leaves, 4))
    for box in range(2 * leaves - 1, 0, -1):
        for axis in range(2):
            if box < leaves:
                low = min(boxes[2 * box, axis], boxes[2 * box + 1, axis])
                high = max(boxes[2 * box, axis + 2], boxes[2 * box + 1, axis + 2])
            elif box - leaves < count:
                low = high = xy[box - leaves, axis]
            else:
                low, high = np.inf, -np.inf
            boxes[box, axis], boxes[box, axis + 2] = low, high
    return boxes


Box = tuple[float, float, float, float]


@kernel
def _box(boxes: np.ndarray, box: int, x: float, y: float) -> Box:
    return boxes[box, 0] - x, boxes[box, 1] - y, boxes[box, 2] - x, boxes[box, 3] - y


@kernel
def _squared_gap(a: Box, b: Box) -> float:
    return max(a[0] - b[2], b[0] - a[2], 0.0) ** 2 + max(a[1] - b[3], b[1] - a[3], 0.0) ** 2


@kernel
def _has_shortcut(xy: np.ndarray, boxes: np.ndarray, a: int, b: int) -> bool:
    """Whether some point is nearer to both a and b than they are to each other."""
    at_a = xy[a, 0], xy[a, 1], xy[a, 0], xy[a, 1]
    at_b = xy[b, 0], xy[b, 1], xy[b, 0], xy[b, 1]
    limit = _squared_gap(at_a, at_b) * (1 - ROUNDING)
    box = 1
    while box:
        bounds = _box(boxes, box, 0.0, 0.0)
        if max(_squared_gap(bounds, at_a), _squared_gap(bounds, at_b)) < limit:
            if 2 * box >= len(boxes):
                return True
            box *= 2
            continue
        while box & 1:
            box >>= 1
        box += box > 0
    return False


@kernel
def _enclosure(
    xy: np.ndarray,
    origin: np.ndarray,
    twin: np.ndarray,
    boxes: np.ndarray,
    start: int,
    corners: np.ndarray,
) -> int:
    """List the corners of the relative neighbourhood graph's face at a half-edge; 0 if many.

    That graph is the edges without a shortcut, and the smallest triangle need never cross one
    (Edelsbrunner and Tan, 1993).
    """
    exits = np.empty(ENCLOSURE_CORNERS + 1, np.int64)
    for side in range(3):
        exits[side] = start - start % 3 + side
    count, waiting = 0, 3
    while waiting:
        if count + waiting > ENCLOSURE_CORNERS:
            return 0
        waiting -= 1
        back = twin[exits[waiting]]
        a, b = origin[exits[waiting]], origin[back]
        if max(a, b) >= len(xy) - 3:
            return 0
        if _has_shortcut(xy, boxes, a, b):
            for side in range(1, 3):
                exits[waiting] = back - back % 3 + (back + side) % 3
                waiting += 1
        else:
            corners[count] = a
            count += 1
    return count


@kernel
def _most_cross(a: Box, b: Box) -> float:
    """The largest cross product of a point of one box with a point of another."""
    most = max(a[0] * b[1], a[0] * b[3], a[2] * b[1], a[2] * b[3])
    return most - min(a[1] * b[0], a[1] * b[2], a[3] * b[0], a[3] * b[2])


@kernel
def _least_size(a: Box, b: Box, c: Box, best: float) -> float:
    """A lower bound on the squared size of triangles abc around (0, 0), exact for single points.

    Corners run anticlockwise, and a is a right angle or more from both others, as one always is.
    """
    bound = max(_squared_gap(a, b), _squared_gap(b, c), _squared_gap(c, a))
    if bound >= best or min(_most_cross(a, b), _most_cross(b, c), _most_cross(c, a)) <= 0:
        return np.inf
    turned = (-a[3], a[0], -a[1], a[2])
    return bound if min(_most_cross(turned, b), _most_cross(turned, c)) >= 0 else np.inf


@kernel
def _smallest_in_boxes(boxes: np.ndarray, x: float, y: float, radius: float, size: float) -> float:
    """Branch and bound over triples of boxes, always halving the widest."""
    best, reach = size * size * (1 - ROUNDING), _reach(radius, size)
    triples = np.empty((SEARCH_DEPTH, 3), np.int64)
    bounds = np.empty(SEARCH_DEPTH)
    triples[0, 0] = triples[0, 1] = triples[0, 2] = 1
    bounds[0] = 0.0
    waiting = 1
    while waiting:
        waiting -= 1
        if bounds[waiting] >= best:
            continue
        i, j, k = triples[waiting, 0], triples[waiting, 1], triples[waiting, 2]
        corner, widest = 0, 0.0
        for candidate in range(3):
            box = triples[waiting, candidate]
            width = boxes[box, 2] - boxes[box, 0] + boxes[box, 3] - boxes[box, 1]
            if width > widest:
                corner, widest = candidate, width
        if widest == 0:
            size = math.sqrt(bounds[waiting])
            best, reach = bounds[waiting] * (1 - ROUNDING), _reach(radius, size)
            continue
        first_half, bottom = 2 * triples[waiting, corner], waiting
        for half in range(first_half, first_half + 2):
            if _squared_gap(_box(boxes, half, x, y), (0.0, 0.0, 0.0, 0.0)) > reach * reach:
                continue
            i, j, k = (half, j, k) if corner == 0 else (i, half, k) if corner == 1 else (i, j, half)
            a, b, c = _box(boxes, i, x, y), _box(boxes, j, x, y), _box(boxes, k, x, y)
            bound = _least_size(a, b, c, best)
            if bound >= best:
                continue
            slot = waiting
            if waiting > bottom and bound > bounds[bottom]:  # The more promising half goes on top.
                triples[waiting, 0], triples[waiting, 1], triples[waiting, 2] = i, j, k
                triples[waiting, corner], bounds[waiting] = first_half, bounds[bottom]
                slot = bottom
            triples[slot, 0], triples[slot, 1], triples[slot, 2] = i, j, k
            bounds[slot] = bound
            waiting += 1
    return size
