"""Per-gene statistics between two groups of samples."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit import notices
from assaykit.compute.blocks import run_blocks
from assaykit.errors import InputError, listing
from assaykit.expression.bands import BAND_VALUES, Band, gene_bands, remembered
from assaykit.expression.contrasts import Contrast, choose_contrast, pair_up
from assaykit.expression.labelled import Labelled
from assaykit.stats.design import as_text, require_filled
from assaykit.stats.groups import (
    adjusted_paired_t,
    fdr,
    mann_whitney,
    paired_t,
    point_biserial,
    stratified_t,
    welch,
)
from assaykit.stats.moments import group_moments, membership, moments


def compare_groups(
    X: Any,
    labels: Any,
    *,
    contrast: Sequence[Any] | None = None,
    pairs: Any = None,
    batch: Any = None,
    ranks: bool = True,
    log_base: float = 2.0,
    scratch: Path | None = None,
    resume: bool = False,
) -> pd.DataFrame:
    """Test every gene for a difference between cases and controls.

    Parameters
    ----------
    X
        Log expression of samples × genes: an array, sparse matrix, DataFrame or AnnData (in
        memory, backed or Dask-backed). NaN is missing. Nothing is logged here.
    labels
        Each sample's class, or the name of a column of X or of its ``obs``. A Series is joined
        to the samples by its index. ``pairs`` and ``batch`` are given likewise.
    contrast
        (case, control); needed with more than two classes. Of two, a name such as normal,
        control or 0 is the control, or else the first in alphabetical order.
    pairs
        Each sample's patient. The t-test becomes paired, and only complete pairs are used.
    batch
        Adds a t-test with each batch's mean, and any pairs, in the model. That is the valid way to
        test under batch effects; testing corrected values gives too many false positives.
    ranks
        False skips Mann-Whitney, which takes most of the time.
    log_base
        The base of X's logs. Means and fold changes are converted to log2.
    scratch
        The folder for a temporary copy of a matrix too large for memory.
    resume
        ``scratch`` serves this one comparison: keep finished blocks there, and use those it holds.

    Returns
    -------
    A row per gene, with ``n_case``, ``n_control``, ``mean_case``, ``mean_control``,
    ``log2_fold_change``, Welch's ``t``, ``df``, ``pvalue`` and Benjamini-Hochberg ``padj``;
    ``point_biserial_r``; ``mann_whitney_u``, ``auc``; ``with_batch_log2_fold_change`` and
    ``with_batch_t``; each test's ``_pvalue`` and ``_padj``; and a ``note`` on why a gene has no
    test. ``attrs["contrast"]`` holds (case, control).

    Examples
    --------
    >>> X = pd.DataFrame({"MKI67": [7.0, 8, 9, 2, 3, 4], "ACTB": [12.0] * 6})
    >>> compare_groups(X, ["tumour"] * 3 + ["normal"] * 3)[["log2_fold_change", "auc", "note"]]
           log2_fold_change  auc      note
    gene
    MKI67               5.0  1.0
    ACTB                0.0  0.5  constant
    """
    data = Labelled.of(X, *(key for key in (labels, pairs, batch) if isinstance(key, str)))
    groups = choose_contrast(data.series(labels, "labels"), contrast)
    members = strata = None
    if pairs is not None:
        groups, members = pair_up(groups, data.series(pairs, "pairs"))
    if batch is not None:
        strata = _strata(groups, as_text(data.series(batch, "batch")))
    genes = pd.RangeIndex(data.matrix.shape[1]) if data.genes is None else data.genes.astype(object)
    if not len(genes):
        raise InputError("X has no genes. Samples go in rows, and genes in columns.")
    with gene_bands(data.matrix.values, scratch, resume=resume and scratch is not None) as (
        bands,
        read,
    ):
        test = partial(_test_band, read, genes, groups, members, strata, ranks)
        test = partial(remembered, test, scratch) if resume and scratch else test
        parts = run_blocks(test, bands, label="Testing genes", block_bytes=32 * BAND_VALUES)

    columns = {}
    for name in parts[0]:
        columns[name] = np.concatenate([part[name] for part in parts])
        if name.endswith("pvalue"):
            columns[name.replace("pvalue", "padj")] = fdr(columns[name])
        elif name.startswith("mean") or name.endswith("fold_change"):
            columns[name] *= math.log2(log_base)
    table = pd.DataFrame(columns, index=genes.rename("gene"))
    too_few = (table[["n_case", "n_control"]].min(axis=1) < 2) | (table["df"] < 1)
    reason = np.where(table["log2_fold_change"].abs() > 1e-9, "constant in each group", "constant")
    reason = np.where(too_few, "too few values", reason)
    table["note"] = np.where(table["pvalue"].isna(), reason, "").astype(object)
    table.attrs["contrast"] = (groups.case, groups.control)
    return table


def _strata(groups: Contrast, batch: pd.Series) -> list[Any] | None:
    """Each class's 0/1 batches × samples, or None if no batch holds both classes."""
    sides = [batch.iloc[rows] for rows in (groups.case_rows, groups.control_rows)]
    require_filled(pd.concat(sides), "The batch")
    if not set(sides[0]) & set(sides[1]):
        notices.warn(
            f"No batch holds both {groups.case!r} and {groups.control!r}, so their differences "
            "cannot be told from batch effects, and there is no batch-adjusted test."
        )
        return None
    levels = pd.Index(sorted({*sides[0], *sides[1]}))
    return [membership(levels.get_indexer(side), len(levels)) for side in sides]


def _batch_differences(pairs: list[Any], strata: list[Any]) -> NDArray[np.float64]:
    """Pairs × batches: the batch's share of the pair's cases, minus its share of the controls."""
    counts = [
        (members @ batches.T).toarray() for members, batches in zip(pairs, strata, strict=True)
    ]
    case, control = (each / each.sum(axis=1, keepdims=True) for each in counts)
    return (case - control)[:, (case != control).any(axis=0)]


def _test_band(
    read: Band,
    names: pd.Index,
    groups: Contrast,
    pairs: list[Any] | None,
    strata: list[Any] | None,
    ranks: bool,
    genes: slice,
) -> dict[str, NDArray[Any]]:
    band = read(genes)
    sides = [_take_rows(band, rows) for rows in (groups.case_rows, groups.control_rows)]
    with np.errstate(invalid="ignore", over="ignore"):
        case, control = map(moments, sides)
    if not (finite := np.isfinite(case.squares + control.squares)).all():
        raise InputError(
            f"Infinite values, such as the log of zero, are in {listing(names[genes][~finite])}. "
            "Take log(x + 1), or make them NaN."
        )
    if pairs is None:
        t = welch(case, control)
    else:
        means = [each.observed_mean for each in map(group_moments, sides, pairs)]
        t = paired_t(*means)
    r = point_biserial(case, control)
    columns = {
        "n_case": case.count.astype(np.int64),
        "n_control": control.count.astype(np.int64),
        "mean_case": case.observed_mean,
        "mean_control": control.observed_mean,
        "log2_fold_change": t.effect,
        "t": t.statistic,
        "df": t.df,
        "pvalue": t.pvalue,
        "point_biserial_r": r.effect,
        "point_biserial_pvalue": r.pvalue,
    }
    if ranks:
        u = mann_whitney(*sides)
        columns |= {"mann_whitney_u": u.statistic, "auc": u.effect, "mann_whitney_pvalue": u.pvalue}
    if strata is not None:
        if pairs is None:
            t = stratified_t(*map(group_moments, sides, strata))
        else:
            t = adjusted_paired_t(means[0], means[1], _batch_differences(pairs, strata))
        columns["with_batch_log2_fold_change"] = t.effect
        columns |= {"with_batch_t": t.statistic, "with_batch_pvalue": t.pvalue}
    return columns


def _take_rows(band: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
    """Gather rows along the way that the values lie in memory."""
    return band.T.take(rows, axis=1).T if band.strides[0] < band.strides[1] else band[rows]
