"""Rips persistence for H2, 3-D points and periodic boxes: edge collapse, then ripser."""

import numpy as np
from numpy.typing import ArrayLike

from assaykit.errors import InputError, UsageError
from assaykit.spatial.topology.cloud import shortest_bar, tidy_bars
from assaykit.spatial.topology.collapse import (
    NEVER,
    collapse,
    distances_from,
    edges_within,
    enclosing_radius,
    last_birth,
)

GENERAL_ROUTE_LIMIT = 10_000
EDGE_LIMIT = 12_500_000
# By highest degree: what ripser reduces in about a minute and 2 GB.
KEPT_EDGE_LIMITS = (EDGE_LIMIT, 500_000, 200_000)
# A loop around a periodic box is filled just past a third of the side, and edges stop collapsing
# there, so it pays to try scales that are only just long enough. The excess, times the points:
TORUS_EXCESS = np.array([1.5, 4, 12, 36])
# Collapse can take seconds to reach a limit, so a large cloud is first judged by random samples.
# They resemble it only at scales where each of their points has many neighbours.
FORECAST_FROM, FORECAST_MARGIN, MANY_NEIGHBOURS = 1_500, 1.5, 40
# Points that leave no wider gap along a periodic side, as a share of it, have a loop around it.
NARROW_GAP = 0.02
LANDMARKS = 200


def general_rips(
    points: np.ndarray, max_dim: int, threshold: float, box: ArrayLike | None
) -> list[np.ndarray]:
    """Diagrams by degree, in float64."""
    sides = _box_sides(box, points.shape[1])
    if len(points) > GENERAL_ROUTE_LIMIT:
        raise _too_large(f"{len(points):,} points; the limit is {GENERAL_ROUTE_LIMIT:,}")
    if not len(points):
        return [np.empty((0, 2)) for _ in range(max_dim + 1)]
    magnitude = abs(points).max()
    points = np.unique(points if box is None else points % sides, axis=0)
    extent = np.ptp(points, axis=0).max()
    if extent and not 1e-140 < extent < 1e140:
        raise InputError("Squares of these coordinates do not fit in float64; change their unit.")
    # In a random order, the first candidate for a dominator is seldom a poor one.
    by_axis = np.ascontiguousarray(np.random.default_rng(0).permutation(points).T)

    longest = min(threshold, enclosing_radius(by_axis, sides))
    # The loop around the longest side that the points span is the last to be filled.
    gaps = np.diff(np.sort(by_axis), append=(by_axis.min(axis=1) + sides)[:, None]).max(axis=1)
    filled = 0.0
    if max_dim == 1 and len(points) >= FORECAST_FROM:
        spanned = sides[gaps < NARROW_GAP * sides].max(initial=0)
        filled = _widest_hole(by_axis, sides) if box is None else spanned / 3
        _refuse_by_samples(by_axis, sides, min(filled, longest), max_dim)
    # H0 and H1 are complete once nothing more can be born and every hole is filled, which is
    # usually far below the enclosing radius. H2 has no such test.
    scale = longest if max_dim == 2 else last_birth(by_axis, sides)
    last_sides = sides[sides >= sides[gaps <= scale].max(initial=0)]
    loops_filled = np.outer(last_sides, 1 / 3 + TORUS_EXCESS / len(points))
    scale = max(scale, filled / 2)
    while True:
        if max_dim == 1:
            scale = loops_filled[loops_filled > scale].min(initial=2 * scale)
        diagrams = _diagrams_up_to(by_axis, sides, min(scale, longest), max_dim)
        if scale >= longest or max_dim == 0 or np.isfinite(diagrams[1]).all():
            return [tidy_bars(bars, shortest_bar(extent, magnitude)) for bars in diagrams]


def _widest_hole(by_axis: np.ndarray, sides: np.ndarray) -> float:
    """When the last hole among evenly spread landmarks is filled, if it is too wide to be only a
    gap between them; else 0."""
    row, nearest, chosen = np.empty(by_axis.shape[1]), np.full(by_axis.shape[1], np.inf), [0]
    for _ in range(LANDMARKS):
        distances_from(by_axis, sides, chosen[-1], row)
        chosen.append(int(np.minimum(nearest, row, out=nearest).argmax()))
    death = general_rips(by_axis[:, chosen].T, 1, np.inf, None)[1][:, 1].max(initial=0)
    return death if death > 4 * nearest.max() else 0.0


def _diagrams_up_to(
    by_axis: np.ndarray, sides: np.ndarray, scale: float, max_dim: int
) -> list[np.ndarray]:
    _refuse_by_samples(by_axis, sides, scale, max_dim)
    kept = _collapsed(by_axis, sides, scale, KEPT_EDGE_LIMITS[max_dim])
    return _reduce(*kept, by_axis.shape[1], max_dim)


def _refuse_by_samples(by_axis: np.ndarray, sides: np.ndarray, scale: float, max_dim: int) -> None:
    """Forecast the edges, and those that collapse leaves, from an eighth and a quarter of the
    points, which are in random order."""
    size, room = by_axis.shape[1], KEPT_EDGE_LIMITS[max_dim]
    if size < FORECAST_FROM or not max_dim or not scale:
        return
    eighth, quarter = (by_axis[:, : size // part].copy() for part in (8, 4))
    edges = len(edges_within(quarter, sides, scale, size**2 // 32)[1])
    if 16 * edges > 1.1 * EDGE_LIMIT:
        raise _too_many_edges()
    if 4 * edges / size >= MANY_NEIGHBOURS:
        few, more = (len(_collapsed(part, sides, scale, room)[1]) for part in (eighth, quarter))
        if more * min(more / max(few, 1), 4) ** 2 > FORECAST_MARGIN * room:
            raise _not_collapsed(room)


def _collapsed(
    by_axis: np.ndarray, sides: np.ndarray, scale: float, room: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the edges up to a scale that collapse leaves, and the lengths they enter at."""
    size = by_axis.shape[1]
    ends, length = edges_within(by_axis, sides, scale, min(size**2 // 2, EDGE_LIMIT) + 1)
    if len(length) > EDGE_LIMIT:
        raise _too_many_edges()
    order = length.argsort()
    ends = ends.take(order, axis=0)
    times = collapse(ends, size, room)
    if len(times) < len(ends):
        raise _not_collapsed(room)
    kept = times != NEVER
    return ends[kept], length[order[times[kept]]]


def _too_many_edges() -> InputError:
    return _too_large(f"more than the limit of {EDGE_LIMIT:,} edges")


def _not_collapsed(room: int) -> InputError:
    return _too_large(f"more than the limit of {room:,} edges that cannot be collapsed")


def _box_sides(box: ArrayLike | None, dimensions: int) -> np.ndarray:
    if box is None:
        return np.full(dimensions, np.inf)
    try:
        sides = np.broadcast_to(np.asarray(box, np.float64), dimensions).copy()
    except (TypeError, ValueError):
        sides = np.zeros(1)
    if not (np.isfinite(sides) & (sides > 0)).all():
        raise UsageError(f"box must be {dimensions} positive side lengths, or one, not {box!r}.")
    return sides


def _too_large(what: str) -> InputError:
    return InputError(
        f"This cloud is too large for H2, 3-D points or a periodic box: it has {what}. "
        "Use fewer points or, in rips(), a lower threshold. H0 and H1 in the plane have no limit "
        "(--max-dim 1, and no --box)."
    )


def _reduce(ends: np.ndarray, length: np.ndarray, size: int, max_dim: int) -> list[np.ndarray]:
    """Run ripser on the ranks of the lengths, which its float32 holds exactly."""
    from ripser import ripser
    from scipy.sparse import coo_matrix

    values, rank = np.unique(length, return_inverse=True)
    # Given a lower triangle instead, ripser silently finds no H1 or H2.
    upper = coo_matrix((rank + 1.0, (ends[:, 0], ends[:, 1])), shape=(size, size))
    diagrams = ripser(upper, maxdim=max_dim, distance_matrix=True)["dgms"]
    by_rank = np.concatenate(([0.0], values, [np.inf]))
    return [by_rank[np.minimum(bars, len(values) + 1).astype(int)] for bars in diagrams]
