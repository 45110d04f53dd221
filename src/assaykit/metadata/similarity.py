"""Exact search for vectors that point the same way."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from assaykit.compute.backend import Backend, get_backend
from assaykit.compute.blocks import map_blocks, run_blocks, spans
from assaykit.compute.threads import library_threads
from assaykit.errors import InputError, UsageError
from assaykit.metadata.similarity_gpu import check_lengths, pairs_on_gpu

# A short bound is tried on every pair within reach, and a long one on those that pass.
N_AXES = (15, 47)
AXES_SAMPLE = 1000
# Above float32's rounding error in a product of unit vectors.
SLACK = 1e-4
ROUNDING = 1e-14
TILE = 768
BOX_AXES = 10
SLABS = 16
# Past this share of candidates, multiplying a whole tile is faster than picking pairs out.
DENSE_SHARE = 0.015
PAIRS_PER_MERGE = 1 << 20
SECONDS_PER_PAIR = 1e-10


def _lengths(vectors: np.ndarray) -> np.ndarray:
    parts = run_blocks(
        lambda rows: np.vecdot(vectors[rows], vectors[rows]), spans(len(vectors), 8192)
    )
    lengths = np.sqrt(np.concatenate(parts))
    check_lengths(lengths)
    return lengths


def _rough_axes(vectors: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Orthonormal columns along which a sample of the unit vectors is longest, uncentred."""
    step = max(len(vectors) // AXES_SAMPLE, 1)
    sample = (vectors[::step] * scale[::step, None]).astype(np.float32)
    axes = np.random.default_rng(0).standard_normal((vectors.shape[1], N_AXES[1]), np.float32)
    # Any orthonormal axes give the exact answer, so two power steps are plenty.
    for _ in range(2):
        axes = np.linalg.qr((sample.T @ (sample @ axes)).astype(np.float64))[0].astype(np.float32)
    along = (sample @ axes).astype(np.float64)
    return (axes @ np.linalg.eigh(along.T @ along)[1][:, ::-1]).astype(np.float32)


def _summaries(vectors: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
    """Short and long vectors (p, r) whose dot products are upper bounds on the cosines."""
    # Threads of the linear algebra library would spin on afterwards, beside ours.
    with library_threads(1):
        axes = _rough_axes(vectors, scale)
    summaries = [np.empty((len(vectors), min(n, axes.shape[1]) + 1), np.float32) for n in N_AXES]

    def summarise(rows: slice) -> None:
        along = (vectors[rows] @ axes) * scale[rows, None]
        for summary in summaries:
            kept = summary[rows, :-1] = along[:, : summary.shape[1] - 1]
            # The margin keeps rounding from shrinking a remainder that is nearly zero.
            summary[rows, -1] = np.sqrt(np.maximum(1 - np.vecdot(kept, kept), 0) + 1e-5)
            summary[rows][scale[rows] == 0] = 0

    run_blocks(summarise, spans(len(vectors), 4096))
    return summaries


def _leaves(points: np.ndarray, rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Halve the rows along their widest direction until each part has at most ``size``."""
    if len(rows) <= size:
        return [rows]
    sample = points[rows[:: len(rows) // 128 + 1]]
    half = size * (-(-len(rows) // size) // 2)
    rows = rows[np.argpartition(points[rows, sample.var(axis=0).argmax()], half)]
    return _leaves(points, rows[:half], size) + _leaves(points, rows[half:], size)


class _Search:
    """Vectors in tiles of near neighbours, with what is needed to rule most pairs out."""

    def __init__(self, vectors: np.ndarray, threshold: float) -> None:
        self.vectors, self.threshold = vectors, threshold
        lengths = _lengths(vectors)
        self.scale = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        short, self.long = _summaries(vectors, self.scale)
        self.order = np.concatenate(_leaves(short, np.arange(len(vectors)), TILE))
        self.short = short.take(self.order, axis=0)
        self.leading = np.ascontiguousarray(self.short[:, :BOX_AXES].T)

    def _within_reach(self, tile: slice) -> np.ndarray:
        """The later rows that are close enough to the box around a tile."""
        box, later = self.leading[:, tile], self.leading[:, tile.stop :]
        gaps = later.clip(box.min(axis=1, keepdims=True), box.max(axis=1, keepdims=True))
        gaps -= later
        distances = np.einsum("ar,ar->r", gaps, gaps)
        return tile.stop + np.flatnonzero(distances <= 2 * (1 - self.threshold + SLACK))

    def _verified(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The pairs at or above the threshold among these places in the search order."""
        in_tile = columns[columns <= rows[-1]]
        is_later = rows.astype(np.int32)[:, None] < in_tile.astype(np.int32)
        rows, columns = self.order[rows], self.order[columns]
        own, others = (self.long.take(side, axis=0) for side in (rows, columns))
        possible = own @ others.T >= self.threshold - SLACK
        possible[:, : len(in_tile)] &= is_later
        if np.count_nonzero(possible) > DENSE_SHARE * possible.size:
            own, others = (np.asarray(self.vectors[side], np.float32) for side in (rows, columns))
            cosines = own @ others.T
            cosines *= self.scale[rows, None]
            cosines *= self.scale[columns]
            found = np.flatnonzero(possible & (cosines >= self.threshold - SLACK))
            cosines = cosines.ravel()[found]
            left, right = np.divmod(found, len(columns))
            pairs = np.stack([rows[left], columns[right]])
        else:
            left, right = np.divmod(np.flatnonzero(possible), len(columns))
            pairs = np.stack([rows[left], columns[right]])
            cosines = self._cosines(pairs, np.float32)
        close = cosines >= self.threshold + SLACK
        unsure = np.flatnonzero(~close & (cosines >= self.threshold - SLACK))
        close[unsure] = self._cosines(pairs[:, unsure], np.float64) >= self.threshold - ROUNDING
        return pairs[:, close]

    def _cosines(self, pairs: np.ndarray, precision: type) -> np.ndarray:
        cosines: np.ndarray = np.empty(pairs.shape[1], precision)
        for part in spans(len(cosines), 128):
            left, right = self.vectors[pairs[:, part]].astype(precision, copy=False)
            cosines[part] = np.vecdot(left, right)
            if precision is np.float64:
                cosines[part] /= np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))
        return cosines if precision is np.float64 else cosines * self.scale[pairs].prod(axis=0)

    def pairs(self, tile: slice) -> np.ndarray:
        """The pairs, shaped (2, pairs), between a tile and itself or later tiles."""
        rows = columns = np.arange(tile.start, tile.stop)
        if tile.stop < len(self.order):
            columns = np.concatenate([rows, self._candidates(tile)])
        parts = spans(len(columns), 2048)
        found = [self._verified(rows, columns[part]) for part in parts]
        return np.concatenate(found, axis=1)

    def _candidates(self, tile: slice) -> np.ndarray:
        """The later rows that the short bound cannot part from every row of a tile."""
        columns = self._within_reach(tile)
        if not len(columns):
            return np.empty(0, np.int64)
        own, others = self.short[tile], self.short.take(columns, axis=0)
        # BLAS multiplies small slabs without packing them, and a maximum over slabs has long loops.
        slabs = own.reshape(math.gcd(len(own), SLABS), -1, own.shape[1])
        best = [
            (slabs @ others[part].T.copy()).max(axis=0).max(axis=0)
            for part in spans(len(columns), TILE)
        ]
        return columns[np.concatenate(best) >= self.threshold - SLACK]


def search_backend(name: str, rows: int) -> Backend:
    """The backend for a search among this many vectors."""
    return get_backend(name, core_seconds=rows**2 * SECONDS_PER_PAIR)


def similar_pairs(
    vectors: np.ndarray, threshold: float, backend: str = "auto"
) -> Iterator[np.ndarray]:
    """Yield every pair of rows with a cosine of at least ``threshold`` once, as (2, k) arrays."""
    if not 0 < threshold <= 1:
        raise UsageError(
            f"The similarity threshold must be above 0 and at most 1, not {threshold}."
        )
    if len(vectors) < 2:
        return
    arrays, label = search_backend(backend, len(vectors)), "Finding near-duplicates"
    if arrays.is_gpu:
        yield from pairs_on_gpu(vectors, threshold - ROUNDING, arrays, label)
    else:
        search = _Search(vectors, threshold)
        yield from map_blocks(search.pairs, spans(len(vectors), TILE), label=label)


class Components:
    """Connected components of pairs that arrive in batches and are not kept."""

    def __init__(self, size: int) -> None:
        self._labels = np.arange(size)
        self._waiting: list[np.ndarray] = []
        self._count = 0

    def join(self, pairs: np.ndarray) -> None:
        pairs = self._labels[pairs]
        self._waiting.append(pairs[:, pairs[0] != pairs[1]])
        self._count += self._waiting[-1].shape[1]
        if self._count > PAIRS_PER_MERGE:
            self.labels()

    def labels(self) -> np.ndarray:
        """A number per row, counted in order of first appearance."""
        if self._count:
            left, right = np.concatenate(self._waiting, axis=1)
            shape = (len(self._labels),) * 2
            graph = sparse.coo_array((np.ones(len(left), bool), (left, right)), shape=shape)
            self._labels = connected_components(graph, directed=False)[1][self._labels]
        self._waiting, self._count = [], 0
        return self._labels.astype(np.int64)


def near_duplicates(vectors: Any, *, threshold: float = 0.98, backend: str = "auto") -> np.ndarray:
    """Number the components that join rows whose cosine is at least ``threshold``.

    The search is exact. With orthonormal axes Q, let p = Qᵀx and r = |x − Qp| for a unit vector
    x. Then x·y ≤ p_x·p_y + r_x r_y, a short dot product that rules out nearly every pair. The
    others are multiplied in full, and in float64 where they are close to the threshold.

    Parameters
    ----------
    vectors
        Shape (rows, dimensions); of any length. A row of zeros stays alone.
    threshold
        The default suits sentence embeddings; a good value depends on the model.
    backend
        ``auto``, ``numpy`` or ``cupy``.

    Returns
    -------
    A component number per row, counted from 0 in order of first appearance.

    Examples
    --------
    >>> near_duplicates([[1, 0], [0, 1], [2, 0.1]])
    array([0, 1, 0])
    """
    vectors = np.asarray(vectors)
    if vectors.ndim != 2 or vectors.dtype.kind not in "fiub":
        raise InputError(
            f"vectors must be numbers shaped (rows, dimensions), not {vectors.dtype} shaped "
            f"{vectors.shape}. For texts, call embed first."
        )
    if vectors.dtype not in (np.float32, np.float64):
        vectors = vectors.astype(np.float32)
    components = Components(len(vectors))
    for pairs in similar_pairs(vectors, threshold, backend):
        components.join(pairs)
    return components.labels()


def nearest_similarity(vectors: np.ndarray, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For some rows of unit vectors, the highest cosine to any of the rows ``among``."""
    queries = [vectors[rows[part]] for part in spans(len(rows), 1024)]

    def best(part: slice) -> np.ndarray:
        reference = vectors[among[part]].T
        return np.concatenate([np.empty(0), *((each @ reference).max(axis=1) for each in queries)])

    return np.max(run_blocks(best, spans(len(among), 2048)), axis=0)
