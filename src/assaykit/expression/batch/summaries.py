"""The first pass: each batch's moments in each gene, and the covariates' effects."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assaykit.compute.backend import Backend
from assaykit.compute.blocks import spans
from assaykit.expression.batch.design import Design
from assaykit.expression.batch.tiling import Block, Job, tile_length
from assaykit.io.saved import read_model, save_model
from assaykit.stats.moments import TILE_VALUES, Moments, membership, tile_moments

CHECKPOINT_SECONDS = 10
# A block has this many rows for each batch, so that its sums are far smaller than its values.
ROWS_PER_BATCH = 16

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

    def add(self, part: "Sums", batches: NDArray[np.intp], genes: slice) -> None:
        """Merge in the sums of other samples, which cover some batches and genes."""
        count, mean, squares = self.moments.count, self.moments.mean, self.moments.squares
        for rows in spans(len(batches), TILE_VALUES // (genes.stop - genes.start)):
            at, new = (batches[rows], genes), part.moments[rows]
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
    effects = _covariate_effects(sums, centred.T @ centred)
    return sums.moments, residual_moments(job, design, n_batches, effects), effects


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
    blocks = job.blocks(min_rows=ROWS_PER_BATCH * n_batches)
    stage = "Measuring batches" if effects is None else "Measuring residuals"
    checkpoint = None if job.is_array or job.checkpoints is None else job.checkpoints / stage
    if checkpoint is not None and checkpoint.exists():
        total, n_rows = Sums.load(checkpoint)
        blocks = [block for block in blocks if block.rows.start >= n_rows]
    else:
        n_covariates = design.covariates.shape[1] if effects is None else 0
        total = Sums.zeros(n_batches, n_covariates, job.shape[1])
    parts = job.map(partial(_sum_block, job.local(), design, effects), blocks, stage)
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
    block_effects = None if effects is None else xp.asarray(effects[:, block.genes])
    for rows, values in job.read(block):
        present, codes = np.unique(design.codes[rows], return_inverse=True)
        members = backend.sparse.csr_matrix(membership(codes, len(present)))
        values, codes, covariates = map(xp.asarray, (values, codes, design.covariates[rows]))
        positions = np.searchsorted(batches, present)
        for genes in spans(width, tile_length(len(values), backend)):
            tile = values[:, genes].astype(xp.float64, order="C")
            # Infinite values are found in the merged sums, and refused there.
            with np.errstate(invalid="ignore", over="ignore"):
                if block_effects is not None and len(block_effects):
                    tile -= covariates @ block_effects[:, genes]
                part = _sum_tile(tile, members, codes, covariates[:, :n_covariates], backend)
                total.add(part, positions, genes)
    return batches, total


def _sum_tile(tile: Any, members: Any, codes: Any, covariates: Any, backend: Backend) -> Sums:
    xp, to_host = backend.xp, backend.to_host
    cross, lost = xp.zeros((0, tile.shape[1])), None
    if covariates.shape[1]:
        cross = covariates.T @ tile
        if not xp.isfinite(cross).all():
            missing = xp.isnan(tile)
            cross = covariates.T @ xp.where(missing, 0.0, tile)
            gaps = (missing * column[:, None] for column in covariates.T)
            parts = [xp.concatenate([members @ gap, covariates.T @ gap]) for gap in gaps]
            lost = to_host(xp.stack(parts, axis=1))
    found = tile_moments(tile, members, codes, xp=xp)
    moments = Moments(to_host(found.count), to_host(found.mean), to_host(found.squares))
    return Sums(moments, to_host(cross), lost)
