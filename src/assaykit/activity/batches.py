"""Run a scorer over all blocks of samples, into memory or into a file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.scorer import STATISTICS, Scorer
from assaykit.compute.blocks import map_blocks, spans
from assaykit.errors import UsageError, listing
from assaykit.io.files import PathLike
from assaykit.io.matrix import read_rows
from assaykit.io.writer import BlockWriter, check_space, work_folder, write_blocks
from assaykit.stats.groups import fdr

LAYERS = {"beta": float, "se": float, "pvalue": float, "padj": float, "heavy_tailed": bool}

BLOCK_BYTES = 2**27
# Nearly every real study has a few heavy-tailed tests; they are marked, and need no warning.
NOTABLE_SHARE = 0.001

Arrays = dict[str, np.ndarray]
# A block's constant samples, and its number of heavy-tailed tests.
Summary = tuple[list[int], int]


@dataclass(frozen=True)
class Job:
    """All that a thread or worker needs to score a block. ``members`` expands signature groups."""

    samples: Any
    scorer: Scorer
    members: np.ndarray | None = None
    adjust: bool = True

    def empty(self, samples: int) -> Arrays:
        width = len(self.scorer.projection.row_sums if self.members is None else self.members)
        names = (*STATISTICS, "padj") if self.adjust else STATISTICS
        return {name: np.empty((samples, width), LAYERS.get(name, float)) for name in names}

    def score(self, rows: slice) -> tuple[Arrays, Summary]:
        arrays = self.empty(rows.stop - rows.start)
        return arrays, self.fill(rows, arrays)

    def fill(self, rows: slice, arrays: Arrays) -> Summary:
        """Score some samples into arrays that have a row for each."""
        block = read_rows(self.samples, rows)
        constant, heavy = self.scorer.backend.call(self._score_into, block, arrays)
        if self.adjust:
            arrays["padj"][...] = fdr(arrays["pvalue"], axis=1)
        return [rows.start + row for row in constant], heavy

    def _score_into(self, block: Any, arrays: Arrays) -> Summary:
        scores, backend = self.scorer(block), self.scorer.backend
        for name in STATISTICS:
            values = getattr(scores, name)
            if self.members is not None:
                values = values.take(backend.xp.asarray(self.members), axis=1)
            backend.to_host(values, arrays[name])
        return scores.constant, int(scores.heavy_tailed.sum())


@dataclass(frozen=True)
class Batches:
    """How to cut up and run a job."""

    batch_size: int | None = None
    scheduler: Any = None
    progress_callback: Callable[[int, int], None] | None = None

    def rows(self, job: Job) -> int:
        """Samples in a block: by default, as many as keep its input and results near 100 MB."""
        if self.batch_size is not None:
            if self.batch_size < 1:
                raise UsageError(f"batch_size must be at least 1, not {self.batch_size}.")
            return self.batch_size
        count, genes = job.samples.shape
        stored = getattr(job.samples, "nnz", count * genes) / max(count, 1)
        signatures = len(job.scorer.projection.row_sums)
        rows = int(min(2**21 / max(stored, genes / 8), 2**19 / signatures))
        if not job.scorer.backend.is_gpu:
            return max(rows, 64)
        # Each block costs a GPU the same launches, and one of an array takes no memory here.
        return max(rows, 64) * (16 if isinstance(job.samples, np.ndarray) else 4)

    def each(self, function: Callable[[slice], Any], job: Job) -> Iterable[tuple[slice, Any]]:
        blocks = spans(job.samples.shape[0], self.rows(job))
        results = map_blocks(
            function, blocks, label="Scoring", scheduler=self.scheduler, block_bytes=BLOCK_BYTES
        )
        for number, result in enumerate(results):
            yield blocks[number], result
            if self.progress_callback:
                self.progress_callback(number, len(blocks))


def score_in_memory(job: Job, batches: Batches, names: pd.Index) -> Arrays:
    """Samples × signatures for each statistic."""
    whole = job.empty(len(names))

    def fill(rows: slice) -> Summary:
        return job.fill(rows, {name: array[rows] for name, array in whole.items()})

    if batches.scheduler is None:
        summaries = [summary for _, summary in batches.each(fill, job)]
    else:
        summaries = []
        for rows, (arrays, summary) in batches.each(job.score, job):
            for name, array in arrays.items():
                whole[name][rows] = array
            summaries.append(summary)
    _warn(summaries, job, names)
    return whole


@dataclass(frozen=True)
class _WritingJob:
    job: Job
    writer: BlockWriter

    def __call__(self, rows: slice) -> Summary:
        if not self.writer.is_done(rows):
            arrays, summary = self.job.score(rows)
            self.writer.write(rows, {"X": arrays.pop("zscore"), **arrays}, summary)
        return self.writer.summary(rows)


def score_to_file(job: Job, batches: Batches, path: PathLike, **labels: Any) -> Path:
    """Stream an AnnData to ``path``; ``labels`` go to :func:`~assaykit.io.writer.write_blocks`."""
    if batches.scheduler is not None and Path(path).suffix.lower() != ".zarr":
        raise UsageError(f"Dask workers write Zarr chunks, so name the output .zarr, not {path}.")
    with write_blocks(path, layers=LAYERS, block_rows=batches.rows(job), **labels) as writer:
        summaries = [summary for _, summary in batches.each(_WritingJob(job, writer), job)]
    _warn(summaries, job, labels["obs"].index)
    return Path(path)


def check_room(path: PathLike | None, samples: int, signatures: int) -> None:
    """Refuse an output that cannot fit before the first pass, unless it is partly written."""
    if path is not None and not work_folder(Path(path)).exists():
        item_bytes = sum(np.dtype(kind).itemsize for kind in (float, *LAYERS.values()))
        check_space(Path(path), samples * signatures * item_bytes)


def _warn(summaries: list[Summary], job: Job, names: pd.Index) -> None:
    if constant := [row for rows, _ in summaries for row in rows]:
        notices.warn(
            f"These samples have the same value for every gene, and get z = 0 and p = 1: "
            f"{listing(names[constant])}."
        )
    heavy = sum(count for _, count in summaries)
    tests = len(names) * len(job.scorer.projection.row_sums)
    if heavy > NOTABLE_SHARE * tests:
        notices.warn(
            f"In {heavy:,} of {tests:,} scores a few genes dominate, so the null is heavy-tailed: "
            "z is exact, but p is rough. They are marked in heavy_tailed. For sampled p-values, "
            "set n_rand (--n-rand 1000)."
        )
