"""A fitted batch correction: how it is fitted, applied to any samples, described and saved."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit import notices
from assaykit.errors import InputError, UsageError, check_choice, listing, suggestion
from assaykit.expression.batch import shrinkage
from assaykit.expression.batch.adjusting import Lines
from assaykit.expression.batch.design import Annotations, Design, Layout, batch_names
from assaykit.expression.batch.shrinkage import BATCH_STATUS, GENE_STATUS, Method, Target
from assaykit.expression.batch.summaries import residual_moments, screen_effects, summarise
from assaykit.expression.batch.tiling import Job
from assaykit.expression.values import select_rows
from assaykit.io.files import PathLike
from assaykit.io.saved import Saved, save_model
from assaykit.stats.moments import Moments

KIND = "combat"
UNSEEN = ("keep", "estimate", "error")


@dataclass(frozen=True)
class Correction:
    """What ComBat learned. Its arrays grow with batches × genes, and not with samples.

    ``genes`` is None if they had no names. ``context`` says which columns and scale it expects.
    """

    layout: Layout
    method: Method
    lines: Lines
    targets: list[Target]
    sizes: NDArray[np.intp]
    status: NDArray[np.int8]
    genes: pd.Index | None
    context: dict[str, Any] = field(default_factory=dict)

    def batches(self) -> pd.DataFrame:
        """Per batch: its size, how it was estimated, and the typical correction of its genes."""
        table = self.layout.batches.to_frame(index=False)
        shifts, scales = [], []
        cohorts = self.layout.batches.codes[0]
        for slope, offset, cohort in zip(self.lines.slope, self.lines.offset, cohorts, strict=True):
            moved = (slope - 1) * self.targets[cohort].mean + offset
            shifts.append(np.sqrt(np.mean((moved / slope) ** 2)))
            scales.append(np.exp(np.log(slope).mean()))
        table = table.assign(
            samples=self.sizes,
            estimate=np.take(BATCH_STATUS, self.status),
            rms_shift=shifts,
            mean_scale=scales,
        )
        return table if self.layout.has_cohorts else table.drop(columns="cohort")

    def unadjusted(self) -> pd.DataFrame:
        """The genes that are returned as they came, with the reason."""
        status = np.stack([target.status for target in self.targets])
        status[self.layout.batches.codes[0][self.status == shrinkage.ALONE]] = shrinkage.ADJUSTED
        cohorts, genes = np.nonzero(status)
        table = pd.DataFrame(
            {
                "gene": genes if self.genes is None else self.genes[genes],
                "cohort": self.layout.batches.levels[0][cohorts],
                "reason": np.take(GENE_STATUS, status[cohorts, genes]),
            }
        )
        return table if self.layout.has_cohorts else table.drop(columns="cohort")

    def for_genes(self, names: pd.Index | None, count: int) -> "Correction":
        """The model for a matrix that holds its genes, or some of them, in any order."""
        if names is None or self.genes is None:
            if count != self.lines.slope.shape[1]:
                raise InputError(
                    f"The model was fitted on {self.lines.slope.shape[1]:,} genes, but this matrix "
                    f"has {count:,}. Give the same genes, in columns."
                )
            if names is not None:
                notices.warn("The model has no gene names, so genes are taken to be in its order.")
            return self
        if names.equals(self.genes):
            return self
        if len(unknown := names[~names.isin(self.genes)]):
            raise InputError(
                f"The model lacks {len(unknown):,} of these {count:,} genes: {listing(unknown)}. "
                f"It knows names such as {listing(self.genes[:3])}. Remove them, or fit again."
            )
        repeated = self.genes.duplicated(keep=False)
        if len(unclear := names[names.isin(self.genes[repeated])]):
            raise InputError(
                f"The model has several genes named {listing(unclear.unique())}, so it needs all "
                "genes in their original order."
            )
        at = np.flatnonzero(~repeated)[self.genes[~repeated].get_indexer(names)]
        targets = [
            Target(t.mean[at], t.deviation[at], t.status[at], t.spread) for t in self.targets
        ]
        return replace(self, lines=self.lines.of_genes(at), targets=targets, genes=names)

    def plan(self, job: Job, samples: Annotations, unseen: str = "keep") -> tuple[Design, Lines]:
        """What the second pass needs for these samples, with lines for batches that are new."""
        check_choice("unseen", unseen, UNSEEN)
        design = self.layout.encode(samples)
        rows = np.flatnonzero(design.codes < 0)
        if not len(rows):
            return design, self.lines
        codes, new = samples.pairs()[rows].factorize(sort=True)
        described = f"{len(rows):,} samples are in batches that the model has not seen"
        described += f" ({listing(batch_names(new))})"
        if unseen == "error":
            raise InputError(f"{described}. Fit the model on them too, or leave them out.")
        if unseen == "keep":
            notices.warn(f"{described}, and are left uncorrected.")
            shape = (1, job.shape[1])
            slope, offset, codes = np.ones(shape), np.zeros(shape), np.zeros_like(codes)
        else:
            notices.warn(f"{described}; their effects are estimated from those samples.")
            values = job.values[rows] if job.is_array else select_rows(job.values, rows)
            of_new = replace(job, values=values)
            slope, offset = self._estimate(of_new, Design(codes, design.covariates[rows]), new)
        design.codes[rows] = len(self.sizes) + codes
        lines = self.lines
        return design, Lines(np.r_[lines.slope, slope], np.r_[lines.offset, offset], lines.effects)

    def _estimate(self, job: Job, design: Design, new: pd.MultiIndex) -> tuple[Any, Any]:
        """Lines for new batches, with each cohort's mean, variance and covariate effects fixed."""
        residual = residual_moments(job, design, len(new), self.lines.effects)
        _require_finite(residual, self.genes)
        sizes = np.bincount(design.codes)
        slope, offset = np.ones(residual.mean.shape), np.zeros(residual.mean.shape)
        cohorts = self.layout.batches.levels[0].get_indexer(new.get_level_values(0))
        if (cohorts < 0).any():
            raise InputError(
                f"The model has no cohort for {listing(batch_names(new[cohorts < 0]))}, so there "
                "is nothing to move those batches to."
            )
        for cohort in np.unique(cohorts):
            at = cohorts == cohort
            known = self.sizes[self.layout.batches.codes[0] == cohort]
            status = shrinkage.treatments(np.r_[sizes[at], known], None, self.method)[: at.sum()]
            target, method = self.targets[cohort], self.method
            out = slope[at], offset[at]
            shrinkage.fit_lines(residual[at], sizes[at], status, target, method, job.backend, out)
            slope[at], offset[at] = out
        return slope, offset

    def save(self, path: PathLike) -> None:
        arrays = vars(self.lines) | {"sizes": self.sizes, "batch_status": self.status}
        for name in ("mean", "deviation", "status", "spread"):
            arrays[name] = np.stack([getattr(target, name) for target in self.targets])
        settings = {
            "layout": self.layout.to_json(),
            "method": asdict(self.method),
            "genes": None if self.genes is None else list(self.genes),
            "context": self.context,
        }
        save_model(path, KIND, arrays=arrays, settings=settings)

    @classmethod
    def from_saved(cls, saved: Saved) -> "Correction":
        if saved.kind != KIND:
            raise InputError(f"This is a model of the kind {saved.kind!r}, not a ComBat model.")
        arrays, settings = saved.arrays, saved.settings
        targets = map(Target, *(arrays[name] for name in ("mean", "deviation", "status", "spread")))
        return cls(
            Layout.from_json(settings["layout"]),
            Method(**settings["method"]),
            Lines(arrays["slope"], arrays["offset"], arrays["effects"]),
            list(targets),
            arrays["sizes"],
            arrays["batch_status"],
            None if settings["genes"] is None else pd.Index(settings["genes"], dtype=object),
            settings["context"],
        )


def fit_correction(
    job: Job,
    samples: Annotations,
    method: Method,
    genes: pd.Index | None = None,
    *,
    screen: bool = False,
) -> Correction:
    """Run the first pass, and shrink each batch's estimates, one cohort at a time."""
    if method.min_batch_size is not None and (method.match_sva or method.min_batch_size < 2):
        raise UsageError("min_batch_size must be at least 2, and cannot go with match_sva.")
    layout = Layout.fit(samples)
    design = layout.encode(samples)
    sizes = np.bincount(design.codes)
    edges = np.searchsorted(layout.batches.codes[0], np.arange(len(layout.cohorts) + 1))
    cohorts = list(map(slice, edges[:-1], edges[1:]))
    status = np.concatenate([_treatments(layout.batches[at], sizes[at], method) for at in cohorts])

    raw, residual, effects = summarise(job, design, len(sizes))
    _require_finite(raw, genes)
    if screen and len(effects):
        residual, effects = screen_effects(raw, residual, effects)
    lines = Lines(np.ones(raw.mean.shape), np.zeros(raw.mean.shape), effects)
    targets = []
    for at in cohorts:
        target = shrinkage.fit_target(raw[at], residual[at], sizes[at], status[at], method)
        out = lines.slope[at], lines.offset[at]
        shrinkage.fit_lines(residual[at], sizes[at], status[at], target, method, job.backend, out)
        targets.append(target)
    model = Correction(layout, method, lines, targets, sizes, status, genes)
    _announce(model, raw)
    return model


def _treatments(batches: pd.MultiIndex, sizes: NDArray[Any], method: Method) -> NDArray[np.int8]:
    """Check one cohort's batches, and choose how each is estimated."""
    cohort, names = batches[0][0], list(batches.get_level_values(1))
    where = f" in the cohort {cohort!r}" if cohort else ""
    reference = None
    if method.reference is not None and len(names) > 1:
        if method.reference not in names:
            hint = suggestion(method.reference, names)
            raise InputError(f"There is no reference batch {method.reference!r}{where}; {hint}")
        reference = names.index(method.reference)
        if sizes[reference] < 2:
            raise InputError(
                f"The reference batch {method.reference!r}{where} has one sample, and so no "
                "variance to match. Choose a larger one."
            )
    if sizes.max() < 2 and not cohort:
        raise InputError(
            f"Every batch has one sample ({listing(names, 3)}), so batch effects cannot be told "
            "from differences between samples. Is the right column named as the batch?"
        )
    return shrinkage.treatments(sizes, reference, method)


def _require_finite(moments: Moments, genes: pd.Index | None) -> None:
    bad = np.flatnonzero(~np.isfinite(moments.squares.sum(axis=0)))
    if len(bad):
        raise InputError(
            f"Infinite values, such as the log of zero, are in {len(bad):,} genes: "
            f"{listing(bad if genes is None else genes[bad])}. Take log(x + 1), or make them NaN."
        )


def _announce(model: Correction, raw: Moments) -> None:
    """Say what was not given the full correction."""

    def named(chosen: NDArray[np.bool_]) -> str:
        return listing(batch_names(model.layout.batches[chosen]))

    if (small := model.status == shrinkage.BORROWED).any():
        notices.warn(
            f"Batches too small for estimates of their own: {small.sum():,} ({named(small)}). "
            "They are only shifted, part of the way, under a prior from the larger ones."
        )
    if (alone := model.status == shrinkage.ALONE).any():
        notices.warn(f"Left as they are, with no batch to compare them with: {named(alone)}.")
    if model.method.match_sva and not model.method.mean_only and (model.sizes == 1).any():
        notices.warn(
            f"A batch has one sample ({named(model.sizes == 1)}), so, as in sva, only means are "
            "corrected, in every batch."
        )
    for reason, genes in model.unadjusted().groupby("reason")["gene"].unique().items():
        notices.warn(f"Genes left unadjusted ({reason}): {len(genes):,} ({listing(genes, 3)}).")
    sparse = (raw.count == 1) & (model.sizes > 1)[:, None]
    if sparse.any():
        notices.warn(
            f"Values left unadjusted, as their gene's only value in a batch: {sparse.sum():,}."
        )
