"""The first pass: each batch's moments in each gene, and the covariates' effects."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from assaykit.compute.backend import Backend
from assaykit.compute.blocks import spans
from assaykit.compute.threads import library_threads
from assaykit.expression.batch.design import Design
from assaykit.expression.batch.tiling import Block, Job, batch_tiles, by_sample
from assaykit.io.saved import read_model, save_model
from assaykit.stats.groups import fdr
from assaykit.stats.moments import TILE_VALUES, Moments, membership, tile_moments

CHECKPOINT_SECONDS = 10
# A block has this many rows for each batch, so that its sums are far smaller than its values.
ROWS_PER_BATCH = 16
SCREEN_FDR = 0.05

Array = NDArray[np.float64]


@dataclass
class Sums:
    """Moments of (batches, genes), and C'X for the covariates C, centred within each batch.

    ``lost`` is (batches + covariates, covariates, genes): what each gene's missing values take
    from the sum of C in each batch, and from C'C. It is None while no value is missing.
    """

    moments: Moments
    cross: Array
    lost: Array | None = None

    @classmethod
    def zeros(cls, n_batches: int, n_covariates: int, n_genes: int) -> "Sums":
        shape = (n_batches, n_genes)
        moments = Moments(np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape))
        return cls(moments, np.zeros((n_covariates, n_genes)))

    @classmethod
    def load(cls, path: Path) -> tuple["Sums", int]:
        saved = read_model(path)
        moments = Moments(*(saved.arrays[name] for name in ("count", "mean", "squares")))
        return cls(moments, saved.arrays["cross"], saved.arrays.get("lost")), saved.settings["rows"]

    def save(self, path: Path, n_rows: int) -> None:
        """Keep the sums of the first ``n_rows`` samples."""
        arrays = vars(self.moments) | {"cross": self.cross}
        arrays |= {} if self.lost is None else {"lost": self.lost}
        save_model(path, "sums", arrays=arrays, settings={"rows": n_rows})

    def add(self, part: "Sums", batches: Any, genes: slice) -> None:
        """Merge in the sums of other samples, which cover some batches and genes."""
        count, mean, squares = self.moments.count, self.moments.mean, self.moments.squares
        for row, batch in enumerate(batches):
            at, new = (batch, genes), part.moments[row]
            if count[at].any():
                new = self.moments[at].merge(new)
            count[at], mean[at], squares[at] = new.count, new.mean, new.squares
        self.cross[:, genes] += part.cross
        if part.lost is not None:
            if self.lost is None:
                self.lost = np.zeros((len(mean) + len(self.cross), *self.cross.shape))
            self.lost[np.r_[batches, len(mean) : len(self.lost)], :, genes] += part.lost


def summarise(job: Job, design: Design, n_batches: int) -> tuple[Moments, Moments, Array]:
    """Each batch's moments, as given and less the covariates' effects, and those effects.

    Covariates cost a second reading of the values. Doing without it would take an array of
    batches × covariates × genes for every block.
    """
    covariates, codes = design.covariates, design.codes
    sizes = np.bincount(codes, minlength=n_batches)
    centred = covariates - (membership(codes, n_batches) @ covariates / sizes[:, None])[codes]
    sums = _sum_blocks(job, Design(codes, centred), n_batches, None)
    if not covariates.shape[1] or not np.isfinite(sums.moments.squares).all():
        return sums.moments, sums.moments, sums.cross
    with library_threads(1):
        effects = _covariate_effects(sums, centred.T @ centred)
    return sums.moments, residual_moments(job, design, n_batches, effects), effects


def screen_effects(raw: Moments, residual: Moments, effects: Array) -> tuple[Moments, Array]:
    """Keep the covariates' effects only in genes that show them (F-test), and their moments.

    An effect fitted to noise is slight in one gene. Over thousands it adds up to a signature of
    the covariates, from which a classifier reads any label that they are tied to.
    """
    total, left = raw.squares.sum(axis=0), residual.squares.sum(axis=0)
    df = np.maximum(raw.count - 1, 0).sum(axis=0) - len(effects)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = (total - left) / len(effects) / (left / df)
    shown = fdr(special.fdtrc(len(effects), df, statistic)) < SCREEN_FDR
    mean = np.where(shown, residual.mean, raw.mean)
    return Moments(raw.count, mean, np.where(shown, residual.squares, raw.squares)), effects * shown


def residual_moments(job: Job, design: Design, n_batches: int, effects: Array) -> Moments:
    """Each batch's moments once known covariate effects are taken away."""
    return _sum_blocks(job, design, n_batches, effects).moments


def _covariate_effects(sums: Sums, products: Array) -> Array:
    """Least squares within batches, for each gene on the samples in which it was observed."""
    # Solve in the covariates' own units of spread, so that their units do not decide the rank.
    unit = np.sqrt(np.diag(products))[:, None]
    effects = np.linalg.solve(products / unit / unit.T, sums.cross / unit)
    if sums.lost is None:
        return effects / unit
    n_batches = len(sums.moments.mean)
    incomplete = np.flatnonzero(sums.lost[n_batches:].any(axis=(0, 1)))
    for part in spans(len(incomplete), TILE_VALUES // sums.lost[..., 0].size):
        genes = incomplete[part]
        lost, lost_products = np.split(sums.lost[..., genes], [n_batches])
        seen = sums.moments[:, genes]
        offset = np.einsum("bpg,bqg->gpq", lost / np.maximum(seen.count, 1)[:, None], lost)
        left = (products - lost_products.T - offset) / unit / unit.T
        right = (sums.cross[:, genes] + np.einsum("bpg,bg->pg", lost, seen.mean)) / unit
        strength, axes = np.linalg.eigh(left)
        # A covariate that does not vary among a gene's observed values gets no effect.
        inverse = 1 / np.where(strength > 1e-10, strength, np.inf)
        effects[:, genes] = np.einsum("gpk,gk,gqk,qg->pg", axes, inverse, axes, right)
    return effects / unit


def _sum_blocks(job: Job, design: Design, n_batches: int, effects: Array | None) -> Sums:
    """Merge the blocks' sums in order, so that a resumed run gives the same bits."""
    blocks = job.blocks(min_rows=ROWS_PER_BATCH * n_batches, tall=True)
    stage = "Measuring batches" if effects is None else "Measuring residuals"
    checkpoint = None if job.is_array or job.checkpoints is None else job.checkpoints / stage
    if checkpoint is not None and checkpoint.exists():
        total, n_rows = Sums.load(checkpoint)
        blocks = [block for block in blocks if block.rows.start >= n_rows]
    else:
        n_covariates = design.covariates.shape[1] if effects is None else 0
        total = Sums.zeros(n_batches, n_covariates, job.shape[1])
    function = partial(_sum_block, job.local(), design, effects)
    held = 0 if job.is_array else 5 * total.moments.mean.nbytes
    parts = job.map(function, blocks, stage, held=held)
    saved_at = time.monotonic()
    for block, (batches, part) in zip(blocks, parts, strict=True):
        with np.errstate(invalid="ignore"):
            total.add(part, batches, block.genes)
        is_due = block == blocks[-1] or time.monotonic() - saved_at >= CHECKPOINT_SECONDS
        if checkpoint is not None and is_due:
            total.save(checkpoint, block.rows.stop)
            saved_at = time.monotonic()
    return total


def _sum_block(
    job: Job, design: Design, effects: Array | None, block: Block
) -> tuple[NDArray[np.intp], Sums]:
    backend, xp = job.backend, job.backend.xp
    batches = np.unique(design.codes[block.rows])
    n_covariates = design.covariates.shape[1] if effects is None else 0
    width = block.genes.stop - block.genes.start
    total = Sums.zeros(len(batches), n_covariates, width)

    def add(values: Any, here: Design) -> None:
        values = backend.to_device(values) if backend.is_gpu else by_sample(values)
        known = None if effects is None or not len(effects) else xp.asarray(effects[:, block.genes])
        for batch, members, gene_spans in batch_tiles(here.codes, width, backend):
            covariates, at = xp.asarray(here.covariates[members]), xp.asarray(members)
            position = int(np.searchsorted(batches, batch))
            for genes in gene_spans:
                tile = values[at, genes].astype(xp.float64, copy=False)
                # Infinite values are found in the merged sums, and refused there.
                with np.errstate(invalid="ignore", over="ignore"):
                    if known is not None:
                        tile -= covariates @ known[:, genes]
                    part = _sum_tile(tile, covariates[:, :n_covariates], backend)
                    total.add(part, [position], genes)

    for rows, values in job.read(block):
        backend.call(add, values, design[rows])
    return batches, total


def _sum_tile(tile: Any, covariates: Any, backend: Backend) -> Sums:
    """The sums of some samples of one batch."""
    xp, to_host = backend.xp, backend.to_host
    cross, lost = np.zeros((0, tile.shape[1])), None
    if covariates.shape[1]:
        cross = to_host(covariates.T @ tile)
        if not np.isfinite(cross).all():
            missing = xp.isnan(tile)
            cross = to_host(covariates.T @ xp.where(missing, 0.0, tile))
            weights = xp.concatenate([xp.ones((1, len(tile))), covariates.T])
            lost = to_host((weights[:, None] * covariates.T) @ missing.astype(xp.float64))
    found = tile_moments(tile, xp=xp)
    return Sums(Moments(*map(to_host, vars(found).values())), cross, lost)
