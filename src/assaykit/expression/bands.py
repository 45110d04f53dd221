"""All samples of a few genes at a time, from values that can only be read by samples."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assaykit.compute.blocks import run_blocks, spans
from assaykit.expression.values import block_bytes, block_rows, dense_rows, float_type, in_memory
from assaykit.io.files import atomic
from assaykit.io.writer import check_space

BAND_VALUES = 1 << 21
# More values than this are laid out by gene on disk, and not in memory.
MEMORY_VALUES = 1 << 26

Band = Callable[[slice], NDArray[Any]]
Columns = dict[str, NDArray[Any]]


@contextmanager
def gene_bands(
    values: Any, scratch: Path | None = None, *, resume: bool = False
) -> Iterator[tuple[list[slice], Band]]:
    """Yield spans of genes, and a function that reads one span's samples × genes.

    Ranks need whole genes. A matrix too large for memory is read once, and copied band by band
    to a temporary file under ``scratch``. With ``resume``, that folder belongs to these values
    alone, and what an interrupted call copied there is used.
    """
    n_samples, n_genes = values.shape
    bands = spans(n_genes, min(BAND_VALUES // n_samples, -(-n_genes // 8)))
    if isinstance(values, np.ndarray) or n_samples * n_genes <= MEMORY_VALUES:
        array = values if isinstance(values, np.ndarray) else in_memory(values)
        yield bands, lambda genes: array[:, genes]
        return
    dtype = float_type(values.dtype)
    with (
        nullcontext(str(scratch)) if resume else tempfile.TemporaryDirectory(dir=scratch) as folder
    ):
        path = Path(folder) / "A temporary copy of the matrix"
        if not path.exists():
            check_space(path, n_samples * n_genes * dtype.itemsize)
            path.touch()

        def copy(rows: slice) -> None:
            mark = path.with_name(f"copied-{rows.start}-{rows.stop}")
            if mark.exists():
                return
            block = dense_rows(values, rows)
            with path.open("r+b") as file:
                for genes in bands:
                    before = genes.start * n_samples + rows.start * (genes.stop - genes.start)
                    file.seek(before * dtype.itemsize)
                    file.write(np.ascontiguousarray(block[:, genes], dtype).data)
            mark.touch()

        def read(genes: slice) -> NDArray[Any]:
            count, start = n_samples * (genes.stop - genes.start), genes.start * n_samples
            band = np.fromfile(path, dtype, count, offset=start * dtype.itemsize)
            return band.reshape(n_samples, -1)

        blocks = spans(n_samples, block_rows(values))
        run_blocks(copy, blocks, label="Arranging by gene", block_bytes=block_bytes(values))
        yield bands, read


def remembered(test: Callable[[slice], Columns], folder: Path, genes: slice) -> Columns:
    """A band's results, from an interrupted run if it got that far."""
    path = folder / f"tested-{genes.start}-{genes.stop}.npz"
    if path.exists():
        with np.load(path) as saved:
            return dict(saved)
    columns = test(genes)
    with atomic(path) as draft:
        np.savez(draft, **columns)  # type: ignore[arg-type]
    return columns
