"""The second pass: y = A x + K + (1 − A) c β, with one A and K for each batch and gene."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assaykit.compute.backend import Backend
from assaykit.compute.blocks import spans
from assaykit.expression.batch.design import Design
from assaykit.expression.batch.tiling import Block, Job, batch_tiles, by_sample
from assaykit.expression.values import dense_rows, float_type
from assaykit.io.writer import BlockWriter


@dataclass(frozen=True)
class Lines:
    """A and K, each (batches, genes), and the covariates' effects β, (covariates, genes)."""

    slope: NDArray[np.float64]
    offset: NDArray[np.float64]
    effects: NDArray[np.float64]

    def of_genes(self, genes: Any) -> "Lines":
        return Lines(self.slope[:, genes], self.offset[:, genes], self.effects[:, genes])


def adjust(
    values: NDArray[Any], design: Design, lines: Lines, backend: Backend, out: NDArray[Any]
) -> None:
    """Write corrected values into ``out``, which may be ``values`` itself."""
    if not backend.is_gpu:
        _adjust_tiles(by_sample(values, out), design, lines, backend, out)
        return

    def there_and_back() -> None:
        on_gpu = backend.to_device(values).astype(out.dtype, order="C", copy=False)
        _adjust_tiles(on_gpu, design, lines, backend, on_gpu)
        backend.to_host(on_gpu, out)

    backend.call(there_and_back)


def _adjust_tiles(values: Any, design: Design, lines: Lines, backend: Backend, out: Any) -> None:
    xp = backend.xp
    on_device = partial(xp.asarray, dtype=out.dtype)
    # With a column of ones, one product gives K + (1 − A) c β.
    terms = np.column_stack([np.ones(len(out)), design.covariates])
    for batch, rows, gene_spans in batch_tiles(design.codes, out.shape[1], backend):
        at = xp.asarray(rows)
        for genes in gene_spans:
            slope, offset = lines.slope[batch, genes], lines.offset[batch, genes]
            tile = values[at, genes].astype(out.dtype, copy=False)
            tile *= on_device(slope)
            if len(lines.effects):
                table = np.vstack([offset, (1 - slope) * lines.effects[:, genes]])
                tile += on_device(terms[rows]) @ on_device(table)
            else:
                tile += on_device(offset)
            out[at, genes] = tile


def corrected_array(
    job: Job, design: Design, lines: Lines, out: NDArray[Any] | None = None
) -> NDArray[Any]:
    """All corrected values, in memory."""
    job = job.local()
    if out is None:
        out = np.empty(job.shape, float_type(job.values.dtype))

    def fill(block: Block) -> None:
        of_block = lines.of_genes(block.genes)
        for rows, values in job.read(block):
            adjust(values, design[rows], of_block, job.backend, out[rows, block.genes])

    list(job.map(fill, job.blocks(), "Correcting"))
    return out


def corrected_block(
    values: NDArray[Any], design: Design, lines: Lines, backend: Backend
) -> NDArray[Any]:
    out = np.empty(values.shape, float_type(values.dtype))
    adjust(values, design, lines, backend, out)
    return out


def write_corrected(
    job: Job, design: Design, lines: Lines, writer: BlockWriter, block_rows: int
) -> int:
    """Correct and write the blocks that are not written yet. Returns how many already were."""
    blocks = [Block(rows, slice(0, job.shape[1])) for rows in spans(job.shape[0], block_rows)]
    left = [block for block in blocks if not writer.is_done(block.rows)]
    list(job.map(partial(_write_block, job.local(), design, lines, writer), left, "Correcting"))
    return len(blocks) - len(left)


def _write_block(job: Job, design: Design, lines: Lines, writer: BlockWriter, block: Block) -> None:
    values = dense_rows(job.values, block.rows)
    writer.write(block.rows, {"X": corrected_block(values, design[block.rows], lines, job.backend)})
