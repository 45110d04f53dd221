"""Dense, log-scale blocks of a matrix, wherever and however it is stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from assaykit.compute.blocks import run_blocks, spans
from assaykit.errors import InputError
from assaykit.io.matrix import read_rows
from assaykit.io.scale import to_log

BLOCK_VALUES = 1 << 23
# A store's tall chunks may stretch a block this many times, to be unpacked less often.
LARGEST_BLOCK = 4


def float_type(dtype: DTypeLike) -> np.dtype:
    """Single precision stays so; whole numbers become double."""
    return np.dtype(np.float32 if dtype in (np.float16, np.float32) else np.float64)


def block_rows(values: Any) -> int:
    """How many samples to read at a time: whole chunks of the store, if those fit in memory."""
    rows = max(BLOCK_VALUES // max(values.shape[1], 1), 1)
    stored = getattr(values, "stored", values)
    chunk = (
        stored.chunksize[0] if hasattr(stored, "chunksize") else getattr(stored, "chunk_rows", 1)
    )
    if chunk <= rows:
        return rows - rows % max(chunk, 1)
    return -(-chunk // -(-chunk // (LARGEST_BLOCK * rows)))


def block_bytes(values: Any) -> int:
    """About the memory that work on one block holds: as read, as logged, and a result."""
    if isinstance(values, np.ndarray):
        return 0
    return 3 * block_rows(values) * values.shape[1] * float_type(values.dtype).itemsize


def dense_rows(values: Any, rows: slice) -> NDArray[Any]:
    """Some samples as an array, which may be a view: do not change it."""
    block = read_rows(values, rows)
    return block.toarray() if sparse.issparse(block) else block


@dataclass(frozen=True)
class LogValues:
    """The ``kept`` rows of a matrix, logged as they are read. It can be sent to a worker."""

    stored: Any
    kept: NDArray[np.intp]
    scale: str
    base: float
    dtype: np.dtype
    # The stored rows' and columns' names, for messages.
    names: tuple[Any, Any] = ((), ())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.kept), self.stored.shape[1]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        wanted, step = self.kept[rows], block_rows(self.stored)
        parts = []
        # A thin subset is spread over far more rows than fit in memory.
        while len(wanted):
            near, wanted = np.split(wanted, [np.searchsorted(wanted, wanted[0] + step)])
            block = dense_rows(self.stored, slice(int(near[0]), int(near[-1]) + 1))
            block = block if len(block) == len(near) else block[near - near[0]]
            if self.scale != "log" and np.fmin.reduce(block, axis=None) < 0:
                row, column = np.argwhere(block < 0)[0]
                raise InputError(
                    f"The gene {self.names[1][column]!r} is {block[row, column]:.4g} in the sample "
                    f"{self.names[0][near[row]]!r}, and negative values cannot be logged. Correct "
                    "it, or pass --scale log if the values are logs already."
                )
            parts.append(to_log(block.astype(self.dtype, copy=False), self.scale, base=self.base))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def select_rows(values: Any, kept: NDArray[np.intp]) -> LogValues:
    """A view of some rows, in their stored order, with the values as they are."""
    return LogValues(values, kept, "log", 2.0, float_type(values.dtype))


def in_memory(values: Any, *, genes: Any = slice(None)) -> NDArray[Any]:
    """Read all samples, with all genes or some, into a new array."""
    width = len(np.arange(values.shape[1])[genes])
    whole = np.empty((values.shape[0], width), float_type(values.dtype))

    def fill(rows: slice) -> None:
        whole[rows] = dense_rows(values, rows)[:, genes]

    blocks = spans(len(whole), block_rows(values))
    run_blocks(fill, blocks, label="Reading values", block_bytes=block_bytes(values))
    return whole
