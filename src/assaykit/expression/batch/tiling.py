"""How a matrix is cut up for ComBat's passes: blocks for threads or workers, tiles for caches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from assaykit.compute.backend import CPU, Backend, get_backend
from assaykit.compute.blocks import map_blocks, spans
from assaykit.expression.values import block_bytes, block_rows, dense_rows
from assaykit.stats.moments import TILE_VALUES

GPU_TILE_VALUES = 1 << 24
GPU_BLOCKS = 16
# The first pass cuts an array into tall blocks, which leave few sums to merge.
TALL_BLOCK_GENES = 5120
TILE_GENES = 2048
STRIP_GENES = 512
# The non-parametric prior compares all pairs of genes in each batch; this is for a few batches.
SECONDS_PER_GENE_PAIR = 2e-8


class Block(NamedTuple):
    rows: slice
    genes: slice


@dataclass(frozen=True)
class Job:
    """Values of samples × genes, in memory or read by rows, and where to compute on them.

    Sums over stored values are kept in the folder ``checkpoints``, to resume from after a kill.
    """

    values: Any
    backend: Backend = CPU
    scheduler: Any = None
    checkpoints: Path | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def is_array(self) -> bool:
        return isinstance(self.values, np.ndarray)

    def local(self) -> "Job":
        """The job as a worker needs it: a connection to the scheduler cannot be sent."""
        return replace(self, scheduler=None)

    def blocks(self, *, min_rows: int = 1, tall: bool = False) -> list[Block]:
        """Cut the values by rows, in whole readings. Only an array can also be cut by genes."""
        n_samples, n_genes = self.shape
        is_cut = tall and self.is_array and not self.backend.is_gpu
        width = min(TALL_BLOCK_GENES, n_genes) if is_cut else n_genes
        step = self._rows_at_once(width)
        height = step * -(-min_rows // step)
        return [Block(r, g) for r in spans(n_samples, height) for g in spans(n_genes, width)]

    def read(self, block: Block) -> Iterator[tuple[slice, NDArray[Any]]]:
        """A block's values, as many rows at a time as are worth holding."""
        step = self._rows_at_once(block.genes.stop - block.genes.start)
        for start in range(block.rows.start, block.rows.stop, step):
            rows = slice(start, min(start + step, block.rows.stop))
            yield rows, dense_rows(self.values, rows)[:, block.genes]

    def _rows_at_once(self, width: int) -> int:
        if self.is_array and self.backend.is_gpu:
            # Each batch in a reading costs a GPU the same launches, however few its rows.
            return GPU_BLOCKS * block_rows(self.values)
        if self.is_array and width < self.shape[1]:
            return 2 * block_rows(self.values[:, :width])
        return block_rows(self.values)

    def map(
        self, function: Callable[[Block], Any], blocks: list[Block], label: str, *, held: int = 0
    ) -> Iterator[Any]:
        """Run the blocks, each of which holds ``held`` bytes besides its values.

        An array in memory is finished here sooner than it could be sent to a cluster.
        """
        return map_blocks(
            function,
            blocks,
            label=label,
            scheduler=None if self.is_array else self.scheduler,
            block_bytes=block_bytes(self.values) + held,
        )


def combat_backend(name: str, n_genes: int, *, parametric: bool) -> Backend:
    """Parametric ComBat is done on the CPU by the time that its values have reached a GPU."""
    return get_backend(name, core_seconds=0 if parametric else n_genes**2 * SECONDS_PER_GENE_PAIR)


def by_sample(values: NDArray[Any], spare: NDArray[Any] | None = None) -> NDArray[Any]:
    """The values with each sample's lying together, which in a DataFrame they may not.

    If they must be copied, ``spare`` is used for the copy where it can be.
    """
    if values.strides[0] >= values.strides[1]:
        return values
    if spare is None or not spare.flags.c_contiguous:
        spare = np.empty(values.shape, values.dtype)
    for genes in spans(values.shape[1], STRIP_GENES):
        spare[:, genes] = values[:, genes]
    return spare


def batch_tiles(
    codes: NDArray[np.intp], n_genes: int, backend: Backend
) -> Iterator[tuple[int, NDArray[np.intp], list[slice]]]:
    """Yield a batch, some of its rows, and the spans of genes that cut those rows into tiles."""
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        width = min(max(tile_length(len(rows), backend), TILE_GENES), n_genes)
        for part in spans(len(rows), tile_length(width, backend)):
            yield int(codes[rows[0]]), rows[part], spans(n_genes, width)


def tile_length(other_side: int, backend: Backend) -> int:
    """How long one side of a tile may be, given the other."""
    return max((GPU_TILE_VALUES if backend.is_gpu else 8 * TILE_VALUES) // max(other_side, 1), 1)
