"""The second pass: y = A x + K + (1 − A) c β, with one A and K for each batch and gene."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assaykit.compute.backend import Backend
from assaykit.compute.blocks import spans
from assaykit.expression.batch.design import Design
from assaykit.expression.batch.tiling import Block, Job, tile_length
from assaykit.expression.values import dense_rows, float_type
from assaykit.io.writer import BlockWriter

TILE_GENES = 1024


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
    xp = backend.xp
    on_device = partial(xp.asarray, dtype=out.dtype)
    present, codes = np.unique(design.codes, return_inverse=True)
    codes, covariates = xp.asarray(codes), on_device(design.covariates)
    # Tiles follow the output's layout in memory: a DataFrame usually keeps each gene together.
    by_gene = out.strides[0] < out.strides[1]
    width = tile_length(len(out), backend) if by_gene or backend.is_gpu else TILE_GENES

    def spread(table: Any, rows: slice) -> Any:
        return table.T.take(codes[rows], axis=1).T if by_gene else table.take(codes[rows], axis=0)

    for genes in spans(out.shape[1], width):
        slope, offset = (on_device(table[present, genes]) for table in (lines.slope, lines.offset))
        effects = on_device(lines.effects[:, genes])
        for rows in spans(len(out), tile_length(width, backend)):
            tile = spread(slope, rows)
            if len(effects):
                c = covariates[rows]
                kept = (effects.T @ c.T).T if by_gene else c @ effects
                kept *= 1 - tile
            tile *= xp.asarray(values[rows, genes])
            if len(effects):
                tile += kept
            if backend.is_gpu:
                out[rows, genes] = backend.to_host(tile + spread(offset, rows))
            else:
                np.add(tile, spread(offset, rows), out=out[rows, genes])


def corrected_array(
    job: Job, design: Design, lines: Lines, out: NDArray[Any] | None = None
) -> NDArray[Any]:
    """All corrected values, in memory, laid out as the input is."""
    job = job.local()
    if out is None:
        allocate = np.empty_like if job.is_array else lambda x, dtype: np.empty(x.shape, dtype)
        out = allocate(job.values, dtype=float_type(job.values.dtype))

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
