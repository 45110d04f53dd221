"""The first pass over cells or spots: which are usable, and sums of each gene over sets of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from assaykit.activity.genes import GeneNames
from assaykit.activity.inference import shared_rows
from assaykit.activity.normalise import Counts, Normaliser, as_counts
from assaykit.compute.blocks import map_blocks, spans
from assaykit.errors import InputError
from assaykit.io.matrix import Matrix, first_cell

_BLOCK_VALUES = 2**21


@dataclass
class Survey:
    """Per cell: ``detected`` genes and whether it is ``usable``. Per set of usable cells: the
    ``sums`` of each shared gene, and the ``totals`` of all genes. ``seen`` marks non-zero genes.
    """

    detected: np.ndarray
    usable: np.ndarray
    sums: np.ndarray
    totals: np.ndarray
    seen: np.ndarray


def blocks_of(values: Any) -> list[slice]:
    cells, genes = values.shape
    per_cell = getattr(values, "nnz", cells * genes) / max(cells, 1)
    return spans(cells, int(_BLOCK_VALUES / max(per_cell, 1)))


def normalisers(
    matrices: Sequence[Matrix], names: GeneNames, *, target: float, scheduler: Any = None
) -> list[Normaliser]:
    """One normaliser for each input, all on the same genes."""
    sources = [as_counts(matrix) for matrix in matrices]
    if len({source.stays_logged for source in sources}) > 1:
        raise InputError("Some inputs hold counts and others only logs. Give counts for all.")

    def totals(number: int) -> np.ndarray:
        job, blocks = _GeneTotals(sources[number]), blocks_of(matrices[number].values)
        return np.asarray(sum(map_blocks(job, blocks, label="Summing genes", scheduler=scheduler)))

    matches = names.match_all(matrices, totals)
    rows = shared_rows(matches)
    return [
        Normaliser(s, match.on(rows), target) for s, match in zip(sources, matches, strict=True)
    ]


@dataclass(frozen=True)
class _GeneTotals:
    counts: Counts

    def __call__(self, span: slice) -> np.ndarray:
        block = self.counts.read(span)
        return np.bincount(block.indices, block.data, block.shape[1])


@dataclass(frozen=True)
class _SurveyBlock:
    inputs: Sequence[Normaliser]
    min_genes: int
    sum_logs: bool

    def __call__(self, task: tuple[int, slice, np.ndarray]) -> tuple[np.ndarray, Survey] | int:
        number, span, sets = task
        source = self.inputs[number]
        block = source.counts.read(span)
        if block.nnz and not 0 <= block.data.min() <= block.data.max() < np.inf:
            return number
        totals = source.totals(block)
        detected = np.diff(block.indptr) if block.data.all() else np.diff((block > 0).indptr)
        usable = (totals > 0) & (detected >= self.min_genes)
        values = source.logs(block) if self.sum_logs else source.shared(block)
        cells = np.flatnonzero(usable)
        present, codes = np.unique(sets[cells], return_inverse=True)
        belongs = sparse.csr_matrix(
            (np.ones(len(cells)), (codes, cells)), (len(present), len(sets))
        )
        sums = (belongs @ values).toarray()
        return present, Survey(detected, usable, sums, belongs @ totals, sums.any(axis=0))


def survey(
    matrices: Sequence[Matrix],
    inputs: Sequence[Normaliser],
    sets: np.ndarray,
    *,
    min_genes: int,
    sum_logs: bool,
    scheduler: Any = None,
) -> Survey:
    """Sum counts, or their normalised logs, over the sets that ``sets`` numbers from 0."""

    def tasks() -> Iterator[tuple[int, slice, np.ndarray]]:
        remaining = sets
        for number, matrix in enumerate(matrices):
            yield from ((number, span, remaining[span]) for span in blocks_of(matrix.values))
            remaining = remaining[matrix.shape[0] :]

    sums = np.zeros((sets.max() + 1, len(inputs[0].match.rows)))
    totals, cells = np.zeros(len(sums)), []
    job = _SurveyBlock(inputs, min_genes, sum_logs)
    for result in map_blocks(
        job, list(tasks()), label="Reading", scheduler=scheduler, block_bytes=48 * _BLOCK_VALUES
    ):
        if isinstance(result, int):
            where = first_cell(matrices[result], lambda cells: ~np.isfinite(cells) | (cells < 0))
            raise InputError(
                f"{where}. Counts cannot be missing or negative; replace it, or drop that gene."
            )
        present, part = result
        sums[present] += part.sums
        totals[present] += part.totals
        cells.append((part.detected, part.usable))
    detected, usable = map(np.concatenate, zip(*cells, strict=True))
    return Survey(detected, usable, sums, totals, np.count_nonzero(sums, axis=0) > 0)
