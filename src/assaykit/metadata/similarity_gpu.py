"""The near-duplicate search on a GPU, where multiplying every pair is quicker than choosing."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from assaykit.compute.backend import Backend
from assaykit.compute.blocks import spans
from assaykit.compute.progress import progress
from assaykit.errors import InputError

# Two panels of vectors and one tile of cosines are on the device at a time.
PANEL_VALUES = 2**26
TILE_VALUES = 2**28
MOST_PAIRS = 2**24
# Rounding both unit vectors and their product to float16 moves it by at most 3 × 2⁻¹¹.
SLACK = 2e-3


class Panel(NamedTuple):
    vectors: Any
    scale: Any
    halves: Any


def check_lengths(lengths: np.ndarray, first_row: int = 0) -> None:
    if not np.isfinite(lengths).all():
        row = first_row + np.flatnonzero(~np.isfinite(lengths))[0]
        raise InputError(f"Vector {row} holds a missing or infinite value; remove it first.")


def pairs_on_gpu(
    vectors: np.ndarray, threshold: float, backend: Backend, label: str
) -> Iterator[np.ndarray]:
    """Yield each pair once. Cosines are float16, and float64 where that could decide wrongly."""
    xp, (count, width) = backend.xp, vectors.shape
    height = max(PANEL_VALUES // max(width, 1), 1)
    panels = spans(count, height)

    @functools.lru_cache(maxsize=2)
    def panel(start: int) -> Panel:
        given = backend.to_device(vectors[start : start + height])
        unit = given.astype(np.float64, order="C")
        lengths = xp.sqrt((unit * unit).sum(axis=1))
        check_lengths(backend.to_host(lengths), start)
        scale = 1 / xp.where(lengths > 0, lengths, np.inf)
        unit *= scale[:, None]
        return Panel(given, scale, unit.astype(np.float16))

    def search(first: int, second: int, rows: slice) -> np.ndarray | None:
        own, other = panel(first), panel(second)
        skipped = rows.start if first == second else 0
        cosines = other.halves[skipped:] @ own.halves[rows].T
        possible = cosines >= threshold - SLACK
        if len(cosines.T) > 1 and int(xp.count_nonzero(possible)) > MOST_PAIRS:
            return None
        right, left = xp.divmod(xp.flatnonzero(possible), cosines.shape[1])
        close = cosines[right, left].astype(np.float32) >= threshold + SLACK
        left, right = left + rows.start, right + skipped
        is_later = first + left < second + right
        unsure = xp.flatnonzero(is_later & ~close)
        for part in spans(len(unsure), height // 4):
            at, to = left[unsure[part]], right[unsure[part]]
            dots = (own.vectors[at].astype(np.float64) * other.vectors[to]).sum(axis=1)
            close[unsure[part]] = dots * own.scale[at] * other.scale[to] >= threshold
        return backend.to_host(xp.stack([first + left, second + right])[:, close & is_later])

    def in_parts(first: int, second: int, rows: slice) -> Iterator[np.ndarray]:
        if (pairs := backend.call(search, first, second, rows)) is not None:
            yield pairs
        else:
            middle = (rows.start + rows.stop) // 2
            yield from in_parts(first, second, slice(rows.start, middle))
            yield from in_parts(first, second, slice(middle, rows.stop))

    tiles = [
        (own.start, other.start, rows)
        for number, own in enumerate(panels)
        for other in panels[number:]
        for rows in spans(own.stop - own.start, TILE_VALUES // min(height, count) // 8 * 8)
    ]
    with progress(label, len(tiles)) as advance:
        for tile in tiles:
            yield from in_parts(*tile)
            advance(1)
