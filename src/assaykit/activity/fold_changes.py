"""Fold changes as people have them: in a test's table of results, as logs or as ratios."""

import re
from dataclasses import replace

import numpy as np

from assaykit import notices
from assaykit.errors import InputError, check_choice, listing
from assaykit.io.layout import name_key
from assaykit.io.matrix import Matrix
from assaykit.io.scale import SCALES, examined_values

RATIO = "ratio"

# The columns of DESeq2, edgeR, limma, Seurat and scanpy.
_CHANGE = re.compile(r"log2?(fc|foldchange)")
_STATISTIC = re.compile(r"basemean|pval(ue)?|padj|adjpval|fdr")


def without_statistics(matrix: Matrix, differential: bool) -> Matrix:
    """Of a table of differential expression, only the log fold changes: the rest are no samples."""
    keys = [name_key(name).replace(".", "") for name in matrix.obs.index]
    is_change = np.array([bool(_CHANGE.search(key)) for key in keys], dtype=bool)
    if not (is_change.any() and any(map(_STATISTIC.search, keys))):
        return matrix
    changes, others = matrix.obs.index[is_change], matrix.obs.index[~is_change]
    if not differential:
        raise InputError(
            f"{matrix.source} is a table of differential expression. Pass --differential to score "
            f"its column {listing(changes)}."
        )
    notices.dropped("columns that are not log fold changes", len(others), listing(others))
    return replace(matrix, values=matrix.dense()[is_change], obs=matrix.obs[is_change], obsm={})


def change_scale(matrix: Matrix, scale: str | None) -> str:
    """Log fold changes straddle zero; plain ratios, declared as linear, straddle one."""
    check_choice("scale", scale, (None, *SCALES))
    values = examined_values(matrix)
    if not len(values):
        return "log"
    middle, negative = float(np.median(values)), float(np.mean(values < 0))
    if scale == "linear" and not negative and 0.25 < middle < 4:
        return RATIO
    if scale in (None, "log") and (negative > 0.05 or (scale == "log" and middle < 3)):
        return "log"
    raise InputError(
        f"{matrix.source} has values from {values.min():.4g} to {values.max():.4g}, which do not "
        f"look like {'ratios' if scale == 'linear' else 'log fold changes'}. For expression, leave "
        "--differential out; for log fold changes, leave --scale out; for ratios, pass "
        "--differential --scale linear."
    )
