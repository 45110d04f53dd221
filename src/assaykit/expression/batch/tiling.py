"""How a matrix is cut up for ComBat's passes: blocks for threads or workers, tiles for caches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from assaykit.compute.backend import CPU, Backend
from assaykit.compute.blocks import map_blocks, spans
from assaykit.expression.values import block_rows, dense_rows
from assaykit.stats.moments import TILE_VALUES

GPU_TILE_VALUES = 1 << 24
# The shape of a block of an array in memory. Tall blocks leave few summaries to merge.
MEMORY_BLOCK = (2048, 1024)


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

    def blocks(self, *, min_rows: int = 1) -> list[Block]:
        """Cut an array both ways. Stored values are cut by rows, in whole readings."""
        n_samples, n_genes = self.shape
        if self.is_array:
            height = max(MEMORY_BLOCK[0], min_rows)
            width = MEMORY_BLOCK[1] * max(MEMORY_BLOCK[0] // max(n_samples, 1), 1)
            width *= 8 if self.backend.is_gpu else 1
        else:
            step = block_rows(self.values)
            height, width = step * -(-min_rows // step), n_genes
        return [Block(r, g) for r in spans(n_samples, height) for g in spans(n_genes, width)]

    def read(self, block: Block) -> Iterator[tuple[slice, NDArray[Any]]]:
        """A block's values, as many rows at a time as are worth holding."""
        step = MEMORY_BLOCK[0] if self.is_array else block_rows(self.values)
        for start in range(block.rows.start, block.rows.stop, step):
            rows = slice(start, min(start + step, block.rows.stop))
            yield rows, dense_rows(self.values, rows)[:, block.genes]

    def map(self, function: Callable[[Block], Any], blocks: list[Block], label: str) -> Any:
        """Run the blocks. An array in memory is finished here sooner than it could be sent."""
        scheduler = None if self.is_array else self.scheduler
        serial = self.backend.is_gpu
        return map_blocks(function, blocks, label=label, scheduler=scheduler, serial=serial)


def tile_length(other_side: int, backend: Backend) -> int:
    """How long one side of a tile may be, given the other."""
    return max((GPU_TILE_VALUES if backend.is_gpu else 2 * TILE_VALUES) // max(other_side, 1), 1)
