"""Edge collapse: a far smaller graph whose flag filtration has the same persistence.

After Glisse and Pritam (2022), Swap, shift and trim to edge collapse a filtration. Sets of
vertices are rows of 64-bit words.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from assaykit.compute.kernel import kernel

NEVER = np.iinfo(np.int32).max
# Keeping an edge is always right, so the search gives up where it seldom pays, as on a torus.
MOST_DOMINATORS = 16
MOST_CANDIDATES = 24


@kernel
def distances_from(points: np.ndarray, box: np.ndarray, i: int, out: np.ndarray) -> None:
    """Distances from point ``i`` to all. ``points`` is axes × points; an open side is infinite."""
    for j in range(len(out)):
        out[j] = 0.0
    for axis in range(len(points)):
        here, side = points[axis, i], box[axis]
        for j in range(len(out)):
            step = abs(points[axis, j] - here)
            out[j] += min(step, side - step) ** 2
    for j in range(len(out)):
        out[j] = math.sqrt(out[j])


@kernel
def enclosing_radius(points: np.ndarray, box: np.ndarray) -> float:
    """The scale at which one point is joined to all, so that every later complex is a cone."""
    row, radius = np.empty(points.shape[1]), np.inf
    for i in range(len(row)):
        distances_from(points, box, i, row)
        farthest = 0.0
        for distance in row:
            farthest = max(farthest, distance)
        radius = min(radius, farthest)
    return radius


@kernel
def last_birth(points: np.ndarray, box: np.ndarray) -> float:
    """A scale past which no edge joins components or makes a hole.

    An edge does neither if a third point is nearer to both its ends than they are to each other.
    """
    size, last = points.shape[1], 0.0
    row, other, undecided = np.empty(size), np.empty(size), np.empty(size)
    for i in range(size):
        distances_from(points, box, i, row)
        for j in range(size):
            undecided[j] = row[j] if row[j] > last and j < i else np.inf
        while True:
            far, distance = -1, np.inf
            for j in range(i):
                if undecided[j] < distance:
                    far, distance = j, undecided[j]
            if far < 0:
                break
            distances_from(points, box, far, other)
            has_third = False
            for j in range(size):
                has_third |= max(row[j], other[j]) < distance
                undecided[j] = np.inf if max(distance, other[j]) < row[j] else undecided[j]
            undecided[far] = np.inf
            if not has_third:
                last = max(last, distance)
    return last


@kernel
def edges_within(
    points: np.ndarray, box: np.ndarray, longest: float, room: int
) -> tuple[np.ndarray, np.ndarray]:
    """Ends and lengths of the edges up to ``longest``; it stops after ``room`` of them."""
    ends, length = np.empty((room, 2), np.int32), np.empty(room)
    row, count = np.empty(points.shape[1]), 0
    for j in range(len(row)):
        distances_from(points, box, j, row[:j])
        for i in range(j):
            if count < room:
                ends[count, 0], ends[count, 1], length[count] = i, j, row[i]
                count += row[i] <= longest
    return ends[:count], length[:count]


@kernel
def _bit(vertex: int) -> int:
    return 1 << (vertex & 63)


@kernel
def collapse(ends: np.ndarray, size: int, room: int) -> np.ndarray:
    """Delay or delete dominated edges, last first. Times are positions in ``ends``.

    An edge is dominated while one common neighbour of its ends is adjacent to all the others.
    Returns the time at which each edge now enters, or ``NEVER``; or nothing, as soon as more than
    ``room`` edges have been kept.
    """
    words = (size + 63) >> 6
    # Neighbours through edges not yet visited, each vertex included; and through kept edges.
    early, late = np.zeros((size, words), np.int64), np.zeros((size, words), np.int64)
    enters = np.zeros((size, size), np.int32)
    for vertex in range(size):
        early[vertex, vertex >> 6] = _bit(vertex)
    for edge in range(len(ends)):
        u, v = ends[edge, 0], ends[edge, 1]
        early[u, v >> 6] |= _bit(v)
        early[v, u >> 6] |= _bit(u)
    common, candidates = np.empty(words, np.int64), np.empty(words, np.int64)
    newcomers, arrivals = np.empty(size, np.int32), np.empty(size, np.int32)
    times = np.empty(len(ends), np.int32)

    for edge in range(len(ends) - 1, -1, -1):
        u, v = ends[edge, 0], ends[edge, 1]
        early[u, v >> 6] ^= _bit(v)
        early[v, u >> 6] ^= _bit(u)
        for word in range(words):
            common[word] = early[u, word] & early[v, word]
        now, pending = edge, -1
        for _ in range(MOST_DOMINATORS):
            dominator = _dominator(common, candidates, early, late, enters, now, now > edge)
            if dominator < 0:
                break
            if pending < 0:
                pending = 0
                for word in range(words):
                    bits = (early[u, word] | late[u, word]) & (early[v, word] | late[v, word])
                    bits &= ~common[word]
                    while bits:
                        w = 64 * word + trailing_zeros(bits)
                        bits &= bits - 1
                        newcomers[pending], arrivals[pending] = w, max(enters[u, w], enters[v, w])
                        pending += 1
            # The first newcomer that arrives before its edge to the dominator ends domination.
            now = NEVER
            for slot in range(pending):
                w = newcomers[slot]
                if arrivals[slot] < now and not early[dominator, w >> 6] & _bit(w):
                    kept = late[dominator, w >> 6] & _bit(w)
                    if not kept or enters[dominator, w] > arrivals[slot]:
                        now = arrivals[slot]
            if now == NEVER:
                break
            remaining = 0
            for slot in range(pending):
                w = newcomers[slot]
                if arrivals[slot] <= now:
                    common[w >> 6] |= _bit(w)
                else:
                    newcomers[remaining], arrivals[remaining] = w, arrivals[slot]
                    remaining += 1
            pending = remaining
        times[edge] = now
        if now != NEVER:
            room -= 1
            if room < 0:
                return times[:0]
            late[u, v >> 6] |= _bit(v)
            late[v, u >> 6] |= _bit(u)
            enters[u, v] = enters[v, u] = now
    return times


@kernel(inline="always")
def _dominator(
    common: np.ndarray,
    candidates: np.ndarray,
    early: np.ndarray,
    late: np.ndarray,
    enters: np.ndarray,
    now: int,
    delayed: bool,
) -> int:
    """A member of ``common`` adjacent to all the others at time ``now``, or -1."""
    words, tries = len(common), 0
    for word in range(words):
        candidates[word] = common[word]
    for first in range(words):
        while candidates[first]:
            candidate, witness = 64 * first + trailing_zeros(candidates[first]), -1
            for word in range(words):
                missing = common[word] & ~early[candidate, word]
                while missing and witness < 0:
                    w = 64 * word + trailing_zeros(missing)
                    missing &= missing - 1
                    kept = delayed and late[candidate, word] & _bit(w) != 0
                    if not kept or enters[candidate, w] > now:
                        witness = w
                if witness >= 0:
                    break
            if witness < 0:
                return candidate
            tries += 1
            if tries == MOST_CANDIDATES:
                return -1
            # Any dominator is adjacent to the witness.
            candidates[first] ^= _bit(candidate)
            if delayed:
                for word in range(words):
                    candidates[word] &= early[witness, word] | late[witness, word]
            else:
                for word in range(words):
                    candidates[word] &= early[witness, word]
    return -1
