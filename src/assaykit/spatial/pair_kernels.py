"""Compiled loops over pairs of cells, by distance and by direction."""

import numpy as np

from assaykit.compute.kernel import kernel

# On a lattice, distances and directions fall exactly on bin edges. This settles such ties the
# same way in every unit and at every offset.
TIE = 1e-7


@kernel
def count_by_distance(
    x: np.ndarray,
    y: np.ndarray,
    kind: np.ndarray,
    strip: np.ndarray,
    step: float,
    sides: np.ndarray,
    counts: np.ndarray,
    weighted: np.ndarray,
) -> None:
    """Add each unordered pair to bin ceil(distance / step) of row kind[i] + kind[j].

    Cells come sorted by strip, then x, and a strip is as tall as the last bin's radius.
    ``weighted`` may have fewer bins, and gets 1 / ((Lx − |Δx|)(Ly − |Δy|)) for each pair.
    """
    n, last = len(x), counts.shape[1] - 1
    reach = (last + TIE) * step
    above = 0
    for i in range(n):
        while above < n and (
            strip[above] <= strip[i] or (strip[above] == strip[i] + 1 and x[above] < x[i] - reach)
        ):
            above += 1
        for rise in range(2):
            j = above if rise else i + 1
            while j < n and strip[j] == strip[i] + rise and x[j] <= x[i] + reach:
                dx, dy = abs(x[j] - x[i]), abs(y[j] - y[i])
                squared = dx * dx + dy * dy
                if squared <= reach * reach:
                    ring = min(int(np.sqrt(squared) / step + (1 - TIE)), last)
                    counts[kind[i] + kind[j], ring] += 1
                    if ring < weighted.shape[1]:
                        weighted[kind[i] + kind[j], ring] += 1 / ((sides[0] - dx) * (sides[1] - dy))
                j += 1


@kernel
def count_by_direction(
    x: np.ndarray,
    y: np.ndarray,
    kind: np.ndarray,
    box: np.ndarray,
    edges: np.ndarray,
    edges_below: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each unordered pair to counts[kind of the lower cell, kind of the upper, direction].

    The upward direction θ in [0, π] is binned through 1 − Δx / (|Δx| + |Δy|), which rises with θ
    and needs no arctangent. ``edges`` are bin edges on that scale, and ``edges_below`` counts the
    edges below each of many equal steps of it. ``box`` is zero where space is not periodic.
    """
    n = len(x)
    steps = (len(edges_below) - 1) / 2
    slopes, rises = np.empty(n), np.empty(n)
    turns_x = 1 / box[0] if box[0] else 0.0
    turns_y = 1 / box[1] if box[1] else 0.0
    for i in range(1, n):
        for j in range(i):
            dx, dy = x[i] - x[j], y[i] - y[j]
            dx -= box[0] * np.rint(dx * turns_x)
            dy -= box[1] * np.rint(dy * turns_y)
            slopes[j] = 1 - (dx if dy >= 0 else -dx) / (abs(dx) + abs(dy))
            rises[j] = dy
        for j in range(i):
            if slopes[j] >= 0:  # Coincident cells give NaN.
                sector = edges_below[int(slopes[j] * steps)]
                sector += slopes[j] >= edges[sector]
                if rises[j] >= 0:
                    counts[kind[j], kind[i], sector] += 1
                else:
                    counts[kind[i], kind[j], sector] += 1
