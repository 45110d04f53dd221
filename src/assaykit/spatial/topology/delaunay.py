"""The Delaunay triangulation of grid points, and every other kernel that needs exact predicates.

Triangle ``t`` has the half-edges ``3t``, ``3t + 1`` and ``3t + 2``, anticlockwise. Half-edge ``h``
starts at vertex ``origin[h]``, and ``twin[h]`` runs the other way. Three far vertices, numbered
last, frame the cloud. They change no bar, and make empty and collinear clouds ordinary cases.
"""

from typing import NamedTuple

import numpy as np

from assaykit.compute.kernel import kernel
from assaykit.spatial.topology.cloud import GRID_BITS

FRAME = np.array([[-2.0, -1.0], [3.0, -1.0], [0.5, 4.0]]) * 2.0**GRID_BITS
LIMB_BITS = 26
LIMB_MASK = (1 << LIMB_BITS) - 1
# Above the rounding error of the float64 determinant, 10 * 2**-53 of its terms.
CIRCLE_ERROR = 1.2e-15
ROUND_GROWTH = 8


class Mesh(NamedTuple):
    """A framed triangulation; ``spoke[v]`` is one half-edge that starts at vertex ``v``."""

    xy: np.ndarray
    origin: np.ndarray
    twin: np.ndarray
    spoke: np.ndarray


def triangulate(xy: np.ndarray) -> Mesh:
    """Triangulate distinct grid points, quickly if they are in curve order."""
    framed = np.concatenate((xy, FRAME))
    return Mesh(framed, *_insert_all(framed))


@kernel
def _limbs(a: float, b: float, c: float, d: float) -> tuple[int, int, int, int]:
    """The integer ``ab + cd`` in base 2**26, lowest digit first; only the last has a sign."""
    a0, b0, c0, d0 = int(a) & LIMB_MASK, int(b) & LIMB_MASK, int(c) & LIMB_MASK, int(d) & LIMB_MASK
    a1, b1 = int(a) >> LIMB_BITS, int(b) >> LIMB_BITS
    c1, d1 = int(c) >> LIMB_BITS, int(d) >> LIMB_BITS
    low = a0 * b0 + c0 * d0
    middle = a0 * b1 + a1 * b0 + c0 * d1 + c1 * d0 + (low >> LIMB_BITS)
    high = a1 * b1 + c1 * d1 + (middle >> LIMB_BITS)
    return low & LIMB_MASK, middle & LIMB_MASK, high & LIMB_MASK, high >> LIMB_BITS


@kernel
def _dot(ax: float, ay: float, bx: float, by: float) -> float:
    """The dot product of integer vectors, with the exact sign and 14 digits despite cancelling."""
    value = ax * bx + ay * by
    if 32 * abs(value) >= abs(ax * bx):
        return value
    digits = _limbs(ax, bx, ay, by)
    base = LIMB_MASK + 1.0
    return ((digits[3] * base + digits[2]) * base + digits[1]) * base + digits[0]


@kernel
def _in_circle_exactly(ax: float, ay: float, bx: float, by: float, cx: float, cy: float) -> bool:
    aa, bb, cc = _limbs(ax, ax, ay, ay), _limbs(bx, bx, by, by), _limbs(cx, cx, cy, cy)
    bc, ca, ab = _limbs(bx, cy, -by, cx), _limbs(cx, ay, -cy, ax), _limbs(ax, by, -ay, bx)
    carry, lower_digits = 0, 0
    for power in range(7):
        for i in range(max(power - 3, 0), min(power, 3) + 1):
            carry += aa[i] * bc[power - i] + bb[i] * ca[power - i] + cc[i] * ab[power - i]
        lower_digits |= carry & LIMB_MASK
        carry >>= LIMB_BITS
    return carry > 0 or (carry == 0 and lower_digits > 0)


@kernel
def _in_circle(ax: float, ay: float, bx: float, by: float, cx: float, cy: float) -> bool:
    """Whether (0, 0) is strictly inside the circle through the anticlockwise a, b and c."""
    aa, bb, cc = ax * ax + ay * ay, bx * bx + by * by, cx * cx + cy * cy
    value = aa * (bx * cy - by * cx) + bb * (cx * ay - cy * ax) + cc * (ax * by - ay * bx)
    if abs(value) > CIRCLE_ERROR * (aa * bb + bb * cc + cc * aa):
        return value > 0
    return _in_circle_exactly(ax, ay, bx, by, cx, cy)


@kernel
def _next(h: int) -> int:
    return h - 2 if h % 3 == 2 else h + 1


@kernel
def _previous(h: int) -> int:
    return h + 2 if h % 3 == 0 else h - 1


@kernel(inline="always")
def _walk(xy: np.ndarray, origin: np.ndarray, twin: np.ndarray, t: int, x: float, y: float) -> int:
    """Walk from triangle ``t`` to one that holds the grid point (x, y)."""
    while True:
        a, b, c = origin[3 * t], origin[3 * t + 1], origin[3 * t + 2]
        ax, ay, bx, by = xy[a, 0] - x, xy[a, 1] - y, xy[b, 0] - x, xy[b, 1] - y
        cx, cy = xy[c, 0] - x, xy[c, 1] - y
        if _dot(ax, ay, by, -bx) < 0:
            t = twin[3 * t] // 3
        elif _dot(bx, by, cy, -cx) < 0:
            t = twin[3 * t + 1] // 3
        elif _dot(cx, cy, ay, -ax) < 0:
            t = twin[3 * t + 2] // 3
        else:
            return t


@kernel
def _insert_all(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Insert points in ever denser rounds, each along the curve, and flip edges after each."""
    count = len(xy) - 3
    size = 6 * count + 3
    origin = np.empty(size, np.int32)
    # The frame's twins are -1, and the spare last entry takes what is written there.
    twin = np.empty(size + 1, np.int32)
    suspects = np.empty(len(xy), np.int32)
    for h in range(3):
        origin[h], twin[h] = count + h, -1
    stride = 1
    while stride * ROUND_GROWTH <= count:
        stride *= ROUND_GROWTH
    used, t = 3, 0
    while stride:
        for number in range(1, count // stride + 1):
            if number % ROUND_GROWTH == 0:
                continue
            p = number * stride - 1
            x, y = xy[p, 0], xy[p, 1]
            t = _walk(xy, origin, twin, t, x, y)

            # Split into three, each starting with the half-edge opposite p. If p is on an edge,
            # one of them is flat, and the first flip removes it.
            first, second, third = 3 * t, used, used + 3
            used += 6
            a, b, c = origin[first], origin[first + 1], origin[first + 2]
            beyond_bc, beyond_ca = twin[first + 1], twin[first + 2]
            origin[first + 2] = p
            origin[second], origin[second + 1], origin[second + 2] = b, c, p
            origin[third], origin[third + 1], origin[third + 2] = c, a, p
            twin[second], twin[beyond_bc] = beyond_bc, second
            twin[third], twin[beyond_ca] = beyond_ca, third
            twin[first + 1], twin[second + 2] = second + 2, first + 1
            twin[second + 1], twin[third + 2] = third + 2, second + 1
            twin[third + 1], twin[first + 2] = first + 2, third + 1

            suspects[0], suspects[1], suspects[2] = first, second, third
            waiting = 3
            while waiting:
                waiting -= 1
                ab = suspects[waiting]
                ba = twin[ab]
                if ba < 0:
                    continue
                ac, cb = _next(ba), _previous(ba)
                a, b, c = origin[ab], origin[ab + 1], origin[cb]
                ax, ay, bx, by = xy[a, 0] - x, xy[a, 1] - y, xy[b, 0] - x, xy[b, 1] - y
                if not _in_circle(ax, ay, xy[c, 0] - x, xy[c, 1] - y, bx, by):
                    continue
                # Flip: abp and bac become acp and cbp.
                other = ba - ba % 3
                beyond_ac, beyond_cb, beyond_bp = twin[ac], twin[cb], twin[ab + 1]
                origin[ab + 1] = c
                origin[other], origin[other + 1], origin[other + 2] = c, b, p
                twin[ab], twin[beyond_ac] = beyond_ac, ab
                twin[other], twin[beyond_cb] = beyond_cb, other
                twin[other + 1], twin[beyond_bp] = beyond_bp, other + 1
                twin[ab + 1], twin[other + 2] = other + 2, ab + 1
                suspects[waiting + 1] = other
                waiting += 2
        stride //= ROUND_GROWTH
    spoke = np.empty(len(xy), np.int32)
    for h in range(size):
        spoke[origin[h]] = h
    return origin, twin[:size], spoke


@kernel
def locate(xy: np.ndarray, origin: np.ndarray, twin: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The triangle that holds each grid point; quick if consecutive points are close."""
    found = np.empty(len(points), np.int32)
    t = 0
    for row in range(len(points)):
        t = _walk(xy, origin, twin, t, points[row, 0], points[row, 1])
        found[row] = t
    return found


@kernel
def longest_sides(
    xy: np.ndarray, origin: np.ndarray, twin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each triangle's longest half-edge (-1 at the frame), and the cotangent of the angle opposite.

    Lengths are compared exactly, and ties by edge number, so stepping across longest sides never
    goes round in a circle.
    """
    longest = np.empty(len(origin) // 3, np.int32)
    cotangent = np.empty(len(longest))
    for t in range(len(longest)):
        ab, bc, ca = 3 * t, 3 * t + 1, 3 * t + 2
        if max(origin[ab], origin[bc], origin[ca]) >= len(xy) - 3:
            longest[t], cotangent[t] = -1, 0.0
            continue
        for rival in (bc, ca):
            shared = origin[rival] if rival == _next(ab) else origin[ab]
            u = origin[ab] + origin[_next(ab)] - shared
            v = origin[rival] + origin[_next(rival)] - shared
            ux, uy = xy[u, 0] - xy[shared, 0], xy[u, 1] - xy[shared, 1]
            vx, vy = xy[v, 0] - xy[shared, 0], xy[v, 1] - xy[shared, 1]
            excess = _dot(vx - ux, vy - uy, vx + ux, vy + uy)
            if excess > 0 or (excess == 0 and min(rival, twin[rival]) > min(ab, twin[ab])):
                ab = rival
        a, b, c = origin[ab], origin[_next(ab)], origin[_previous(ab)]
        ax, ay = xy[a, 0] - xy[c, 0], xy[a, 1] - xy[c, 1]
        bx, by = xy[b, 0] - xy[c, 0], xy[b, 1] - xy[c, 1]
        longest[t], cotangent[t] = ab, _dot(ax, ay, bx, by) / _dot(ax, ay, by, -bx)
    return longest, cotangent


@kernel
def route(
    xy: np.ndarray,
    origin: np.ndarray,
    twin: np.ndarray,
    spoke: np.ndarray,
    removed: np.ndarray,
    edge_of: np.ndarray,
    pairs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Replace each pair of vertices by a path of kept edges, homotopic to it once it is born.

    ``removed[t]`` is the side that triangle ``t`` gives up, and ``edge_of[h]`` numbers the kept
    edges (others are -1). Path ``i`` is ``steps[starts[i]:starts[i + 1]]``; steps may repeat.
    """
    starts = np.zeros(len(pairs) + 1, np.int64)
    steps = [np.int32(0)][:0]
    for row in range(len(pairs)):
        a, goals = pairs[row, 0], [pairs[row, 1]]
        while goals:
            b = goals[-1]
            h, via, lowest = spoke[a], b, np.inf
            while True:
                c = origin[twin[h]]
                if c == b:
                    break
                # The neighbour deepest inside the disc on ab.
                x, y = xy[c, 0], xy[c, 1]
                power = _dot(xy[a, 0] - x, xy[a, 1] - y, xy[b, 0] - x, xy[b, 1] - y)
                if power < lowest:
                    via, lowest = c, power
                h = _next(twin[h])
                if h == spoke[a]:
                    break
            if c != b:
                goals.append(via)
            elif edge_of[h] < 0:
                goals.append(origin[_previous(h if removed[h // 3] == h else twin[h])])
            else:
                steps.append(edge_of[h])
                a = goals.pop()
        starts[row + 1] = len(steps)
    return starts, np.array(steps)
