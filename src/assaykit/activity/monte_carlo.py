"""The sampled null: tallies of T · y over shared rounds of shuffled genes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from assaykit.activity.kernels import CELLS_AT_ONCE, ROUNDS_AT_ONCE, STRIP, tally_sparse
from assaykit.activity.projection import Projection
from assaykit.compute.backend import Backend
from assaykit.compute.blocks import run_blocks, spans

_GATHERED_VALUES = 2**22
_GPU_VALUES = 2**27


@dataclass(frozen=True)
class MonteCarlo:
    """Tallies are 3 × samples × signatures: the sum of the centred null values, the sum of their
    squares, and the count of rounds in which ``|null + centre| ≥ reach``.
    """

    projection: Projection
    rounds: np.ndarray
    gene_means: Any
    backend: Backend

    def tally_dense(self, samples: Any, centre: Any, reach: Any) -> Any:
        """Tally centred samples × genes, permuting whichever of T and the samples is smaller."""
        xp, weights = self.backend.xp, self.projection.centred
        count, genes = weights.shape
        tally = xp.zeros((3, len(samples), count))

        at_once = _GPU_VALUES if self.backend.is_gpu else _GATHERED_VALUES

        def add(rows: slice, nulls: Any) -> None:
            tally[0, rows] += nulls.sum(axis=1)
            tally[1, rows] += (nulls * nulls).sum(axis=1)
            tally[2, rows] += (xp.abs(nulls + centre[rows, None]) >= reach[rows, None]).sum(axis=1)

        if len(samples) > count:
            for part in spans(len(self.rounds), at_once // (max(genes, len(samples)) * count)):
                moved = self.projection.by_gene[self._places[part].T].reshape(genes, -1)
                add(slice(None), (samples @ moved).reshape(len(samples), -1, count))
            return tally
        for part in spans(len(self.rounds), at_once // genes):
            orders = xp.asarray(self.rounds[part]).astype(xp.int64)

            def add_sample(row: int, orders: Any = orders) -> None:
                add(slice(row, row + 1), (samples[row].take(orders) @ weights.T)[None])

            run_blocks(add_sample, range(len(samples)), serial=self.backend.is_gpu)
        return tally

    def tally_sparse(self, samples: Any, centre: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Tally a CSR matrix less the gene means, at the cost of its non-zeros alone."""
        strips, places, offsets = self._sparse_tables
        bundles, count = _bundled(samples), samples.shape[0]
        lows, highs = _in_strips(-reach - centre), _in_strips(reach - centre)

        def tally_strip(at: int) -> np.ndarray:
            tally = np.zeros((len(bundles[0]) - 1, CELLS_AT_ONCE, 5, STRIP))
            by_cell = tally.reshape(-1, 5, STRIP)[:count]
            by_cell[:, 3], by_cell[:, 4] = lows[at], highs[at]
            tally_sparse(strips[at], places, offsets[at], *bundles, tally)
            return by_cell[:, :3].transpose(1, 0, 2)

        tallies = run_blocks(tally_strip, range(len(strips)))
        return np.concatenate(tallies, axis=2)[:, :, : centre.shape[1]]

    @cached_property
    def _places(self) -> Any:
        return self.backend.to_device(_inverted(self.rounds))

    @cached_property
    def _sparse_tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rounds, genes = self.rounds.shape
        places = np.zeros((-(-rounds // ROUNDS_AT_ONCE), genes, ROUNDS_AT_ONCE), self.rounds.dtype)
        for group, part in enumerate(spans(rounds, ROUNDS_AT_ONCE)):
            places[group, :, : part.stop - part.start] = _inverted(self.rounds[part]).T
        offsets = [
            self.gene_means[self.rounds[part]] @ self.projection.centred.T
            for part in spans(rounds, _GATHERED_VALUES // genes)
        ]
        return _in_strips(self.projection.centred.T), places, _in_strips(np.concatenate(offsets))


def _bundled(samples: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """CSR arrays with one row for each few cells, and a value for each of them at every gene."""
    (count, genes), entries = samples.shape, samples.tocoo()
    bundle, member = np.divmod(entries.row.astype(np.int64), CELLS_AT_ONCE)
    keys, slots = np.unique(bundle * genes + entries.col, return_inverse=True)
    values = np.zeros((len(keys), CELLS_AT_ONCE))
    values[slots, member] = entries.data
    starts = np.searchsorted(keys, genes * np.arange(-(-count // CELLS_AT_ONCE) + 1))
    return starts, (keys % genes).astype(np.int32), values


def _inverted(orders: np.ndarray) -> np.ndarray:
    places = np.empty_like(orders)
    np.put_along_axis(places, orders, np.arange(orders.shape[1], dtype=orders.dtype)[None], axis=1)
    return places


def _in_strips(table: np.ndarray) -> np.ndarray:
    """Cut a table's columns into zero-padded strips whose rows start on cache lines."""
    parts = spans(table.shape[1], STRIP)
    memory = np.zeros((len(parts) * len(table) + 1) * STRIP)
    skipped = -memory.ctypes.data % 64 // 8
    strips = memory[skipped : skipped - STRIP].reshape(len(parts), len(table), STRIP)
    for strip, part in zip(strips, parts, strict=True):
        strip[:, : part.stop - part.start] = table[:, part]
    return strips
