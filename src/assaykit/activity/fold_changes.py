"""Fold changes as people have them: in a test's table of results, as logs or as ratios."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, check_choice, listing
from assaykit.io.matrix import Matrix
from assaykit.io.scale import SCALES, examined_values, resolve_scale

RATIO = "ratio"

# The columns of DESeq2, edgeR, limma, Cuffdiff, Seurat and scanpy, without their punctuation.
_CHANGE = re.compile(r"log2?(fc|foldchange)")
_STATISTIC = re.compile(r"basemean|pval(ue)?|padj|adjpval|fdr")
_CONTRAST = ("cluster", "group", "contrast", "comparison", "celltype")
_LARGEST_TYPICAL_CHANGE = 1.5
_EXAMINED_SAMPLES = 30


def _keys(names: pd.Index) -> list[str]:
    return [re.sub(r"[\W_]", "", str(name).casefold()) for name in names]


def without_statistics(matrix: Matrix, differential: bool) -> Matrix:
    """Of a table of differential expression, only the log fold changes: the rest are no samples."""
    keys = _keys(matrix.obs.index)
    is_change = np.array([bool(_CHANGE.search(key)) for key in keys], dtype=bool)
    changes, others = matrix.obs.index[is_change], matrix.obs.index[~is_change]
    if is_change.any() and not differential:
        raise InputError(
            f"{matrix.source} is a table of differential expression. Pass --differential to score "
            f"its column {listing(changes)}, or remove the test's columns to score samples."
        )
    if not is_change.any() and any(map(_STATISTIC.fullmatch, keys)):
        raise InputError(
            f"{matrix.source} holds test results ({listing(others)}) but no column named logFC or "
            "log2FoldChange. Keep only the column to score, or give it such a name."
        )
    if not (is_change.any() and any(map(_STATISTIC.search, keys))):
        return matrix
    values = matrix.dense()
    columns = dict(zip(keys, values, strict=True))
    columns |= dict(zip(_keys(matrix.var.columns), matrix.var.to_numpy().T, strict=True))
    if stacked := [name for name in _CONTRAST if len(set(columns.get(name, ()))) > 1]:
        raise InputError(
            f"{matrix.source} stacks several comparisons, one for each {stacked[0]}. Give each its "
            "own column of log fold changes, for all genes and not only the markers."
        )
    notices.dropped("columns that are not log fold changes", len(others), listing(others))
    # Tests leave blank the genes that no sample expresses.
    is_tested = ~np.isnan(values[is_change]).all(axis=0)
    notices.dropped("genes without a fold change", int((~is_tested).sum()))
    values, var = values[is_change][:, is_tested], matrix.var[is_tested]
    return replace(matrix, values=values, obs=matrix.obs[is_change], var=var, obsm={})


def expression_scale(matrix: Matrix, scale: str | None) -> str:
    """The scale of values that are given as expression, unless they look like changes."""
    found = resolve_scale(
        matrix, scale, centred_remedy="If they are log fold changes, pass --differential."
    )
    if scale is None and found == "log":
        values = examined_values(matrix)
        low, middle, high = np.quantile(values[:: len(values) // 50_000 + 1], [0.25, 0.5, 0.75])
        seen = f"{matrix.source} has values from {values.min():.4g} to {values.max():.4g}"
        if values.min() > 0 and low > 0.5 and 0.8 < middle < 1.25 and high < 2:
            raise InputError(
                f"{seen}, close around 1, like ratios rather than expression. For ratios, pass "
                "--differential --scale linear; for log expression, pass --scale log."
            )
        if not _has_profile(matrix):
            raise InputError(
                f"{seen}, but its genes lack the high and low levels that expression has in every "
                "sample. For log fold changes, pass --differential --scale log; for ratios, "
                "--differential --scale linear; for log expression, --scale log."
            )
    return found


def _has_profile(matrix: Matrix) -> bool:
    """Whether genes differ widely, and alike in all samples, wherever the values are centred."""
    block = matrix.dense(slice(0, _EXAMINED_SAMPLES))
    block = block[:, np.isfinite(block).all(axis=0)].astype(float)
    if block.shape[1] < 2 or len(block := block[np.ptp(block, axis=1) > 0]) < 1:
        return True
    profile = block.mean(axis=0)
    # Few genes of a contrast change, so replicates may agree, but the bulk of them is narrow.
    low, high = np.quantile(profile, [0.1, 0.9])
    has_negative_tail = np.mean(block < 0) > 0.01 and np.mean(block == block.min()) < 0.01
    is_narrow = high - low < (2 if has_negative_tail else 1)
    is_shared = (
        len(block) < 2 or np.median(np.corrcoef(block)[np.triu_indices(len(block), 1)]) > 0.4
    )
    return is_shared and not is_narrow


def change_scale(matrix: Matrix, scale: str | None) -> str:
    """Log fold changes lie near zero; plain ratios, declared as linear, straddle one."""
    check_choice("scale", scale, (None, *SCALES))
    values = examined_values(matrix)
    if not len(values):
        return "log"
    middle, negative = float(np.median(values)), float(np.mean(values < 0))
    if scale == "linear" and not negative and 0.25 < middle < 4:
        return RATIO
    if scale is None and negative > 0.05 and middle < _LARGEST_TYPICAL_CHANGE:
        return "log"
    if scale == "log" and (negative > 0.05 or middle < 3):
        return "log"
    raise InputError(
        f"{matrix.source} has values from {values.min():.4g} to {values.max():.4g}, which do not "
        f"look like {'ratios' if scale == 'linear' else 'log fold changes'}. For expression, leave "
        "--differential out; for ratios, add --scale linear; for log fold changes that are mostly "
        "positive, add --scale log."
    )
