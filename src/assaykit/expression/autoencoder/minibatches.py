"""Minibatches of samples, each with the distances between its samples over all genes."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from assaykit.expression.autoencoder.distances import sample_distances

POOL_SIZE = 2048


class Minibatches:
    """Draws minibatches from within random pools of rows, whose distances are computed once.

    A sample meets about as many others in a whole training as one pool holds, and with pools the
    time and memory grow with the number of samples, not with its square.
    """

    def __init__(
        self,
        X: NDArray,
        rows: NDArray,
        *,
        metric: str | None,
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self.rows = rows
        self.batch_size = batch_size
        pools = _even_parts(rng.permutation(rows), max(POOL_SIZE, batch_size))
        self._pools = [np.sort(pool) for pool in pools]
        self._distances = [sample_distances(X, metric, rows=p) for p in self._pools if metric]

    def __len__(self) -> int:
        return sum(math.ceil(len(pool) / self.batch_size) for pool in self._pools)

    def draw(self, rng: np.random.Generator) -> Iterator[tuple[NDArray, NDArray]]:
        """One epoch of (rows, their distances). Without a metric the distances are empty."""
        batches = [
            (number, members)
            for number, pool in enumerate(self._pools)
            for members in _even_parts(rng.permutation(len(pool)), self.batch_size)
        ]
        for position in rng.permutation(len(batches)):
            number, members = batches[position]
            if self._distances:
                distances = self._distances[number][members[:, None], members]
            else:
                distances = np.empty((0, 0), np.float32)
            yield self._pools[number][members], distances


def _even_parts(values: NDArray, largest: int) -> list[NDArray]:
    """Parts of nearly one size: a last part of one or two samples has no distances to learn."""
    return np.array_split(values, math.ceil(len(values) / largest))
