"""Fold changes as people have them: in a test's table of results, as logs or as ratios."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, check_choice, listing
from assaykit.io.matrix import Matrix
from assaykit.io.scale import (
    CENTRED,
    SCALES,
    SMALL_CHANGE,
    examined_values,
    infer_scale,
    resolve_scale,
    value_range,
)

RATIO = "ratio"

# The columns of DESeq2, edgeR, limma, Cuffdiff, Seurat and scanpy, without their punctuation.
_CHANGE = re.compile(r"log2?(fc|foldchange)|^lfc$")
_OF_A_CHANGE = re.compile(r"^abs(olute)?log|(fc|change)(se|stderr)$")
_STATISTIC = re.compile(r"basemean|[pq]val(ue)?|padj|adjpval|fdr")
_CONTRAST = ("cluster", "contrast", "comparison", "celltype")
_EXAMINED_SAMPLES = 30
# Median correlations between samples: what expression at least has, and what contrasts never have.
_LEAST_AGREEMENT, _CLOSE_AGREEMENT = 0.4, 0.8
# Changes of 16-fold are never typical.
_LEAST_LEVEL = 4


def _keys(names: pd.Index) -> list[str]:
    return [re.sub(r"[\W_]", "", str(name).casefold()) for name in names]


def without_statistics(matrix: Matrix, differential: bool) -> Matrix:
    """Of a table of differential expression, only the log fold changes: the rest are no samples."""
    keys = _keys(matrix.obs.index)
    is_change = np.array([bool(_CHANGE.search(k)) and not _OF_A_CHANGE.search(k) for k in keys])
    if not is_change.any():
        if any(map(_STATISTIC.fullmatch, keys)):
            raise InputError(
                f"{matrix.source} holds test results ({listing(matrix.obs.index)}) but no column "
                "named logFC or log2FoldChange. Keep only the column to score, or give it such a "
                "name."
            )
        return matrix
    changes, others = matrix.obs.index[is_change], matrix.obs.index[~is_change]
    if not differential:
        raise InputError(
            f"{matrix.source} is a table of differential expression. Pass --differential to score "
            f"its column {listing(changes)}, or remove the test's columns to score samples."
        )
    values = matrix.dense()
    _check_not_stacked(matrix, dict(zip(_keys(others), values[~is_change], strict=True)))
    notices.dropped("columns that are not log fold changes", len(others), listing(others))
    # Tests leave blank the genes that no sample expresses.
    is_tested = ~np.isnan(values[is_change]).all(axis=0)
    notices.dropped("genes without a fold change", int((~is_tested).sum()))
    values, var = values[is_change][:, is_tested], matrix.var[is_tested]
    return replace(matrix, values=values, obs=matrix.obs[is_change], var=var, obsm={})


def _check_not_stacked(matrix: Matrix, numbers: dict[str, np.ndarray]) -> None:
    """Refuse a column that names comparisons, or that lists the genes once for each label."""
    genes = matrix.var.index
    texts = dict(zip(_keys(matrix.var.columns), matrix.var.to_numpy().T, strict=True))
    genes_repeat = genes.duplicated().mean() > 0.25
    for name, column in (numbers | texts).items():
        if 1 < len(pd.unique(column)) <= len(genes) / 5 and (
            name in _CONTRAST
            or (genes_repeat and pd.MultiIndex.from_arrays([genes, column]).is_unique)
        ):
            raise InputError(
                f"{matrix.source} stacks several comparisons, one for each {name}. Give each its "
                "own column of log fold changes, for all genes and not only the markers."
            )


def expression_scale(matrix: Matrix, scale: str | None) -> str:
    """The scale of values that are given as expression, unless they look like changes."""
    values = examined_values(matrix)
    if scale in (None, "log") and infer_scale(values) == CENTRED:
        # Logs of expression straddle zero too, if widely spread or centred sample by sample.
        may_be_logs = (
            SMALL_CHANGE <= np.median(np.abs(values)) < 2 * _LEAST_LEVEL
            or _agreement(_first_samples(matrix)) > _CLOSE_AGREEMENT
        )
        if scale is None or not may_be_logs:
            raise InputError(
                f"{value_range(matrix, values)}, centred on zero. If they are log fold changes or "
                "z-scores, pass --differential."
                + " If they are log expression, pass --scale log."
                * bool(may_be_logs)
            )
    found = resolve_scale(matrix, scale)
    if scale is not None or found == "counts":
        return found
    block = _first_samples(matrix)
    low, middle, high = np.quantile(values[:: len(values) // 50_000 + 1], [0.25, 0.5, 0.75])
    # Genes that were not detected pile up at zero, as no kind of change does.
    if block.size and block.min() == 0 and block.max() > 1 and np.mean(block == 0) > 0.01:
        return found
    if values.min() > 0 and 0.5 < low < 1 < high < 2 and 0.8 < middle < 1.25:
        raise InputError(
            f"{value_range(matrix, values)}, close around 1, like ratios rather than expression. "
            f"For ratios, pass --differential --scale linear; for expression, pass --scale {found}."
        )
    if found == "log" and middle < _LEAST_LEVEL and not _has_profile(block):
        raise InputError(
            f"{value_range(matrix, values)}, but its genes lack the high and low levels that "
            "expression has in every sample. For log fold changes, pass --differential --scale "
            "log; for ratios, --differential --scale linear; for log expression, --scale log."
        )
    return found


def _first_samples(matrix: Matrix) -> np.ndarray:
    """A few samples that vary, on the genes that they all have."""
    block = matrix.dense(slice(0, _EXAMINED_SAMPLES))
    block = block[:, np.isfinite(block).all(axis=0)].astype(float)
    return block[(block != block[:, :1]).any(axis=1)]


def _agreement(block: np.ndarray) -> float:
    """The median correlation between samples; NaN for fewer than two."""
    if len(block) < 2:
        return np.nan
    return float(np.median(np.corrcoef(block)[np.triu_indices(len(block), 1)]))


def _has_profile(block: np.ndarray) -> bool:
    """Whether genes differ widely, and alike in all samples, wherever the values are centred."""
    if not block.size:
        return True
    # Few genes of a contrast change, so replicates may agree, but the bulk of them is narrow.
    low, high = np.quantile(block.mean(axis=0), [0.1, 0.9])
    has_negative_tail = np.mean(block < 0) > 0.01 and np.mean(block == block.min()) < 0.01
    is_narrow = high - low < (2 if has_negative_tail else 1)
    return not (is_narrow or _agreement(block) <= _LEAST_AGREEMENT)


def change_scale(matrix: Matrix, scale: str | None) -> str:
    """Log fold changes lie near zero; plain ratios, declared as linear, straddle one."""
    check_choice("scale", scale, (None, *SCALES))
    values = examined_values(matrix)
    if not len(values):
        return "log"
    middle, negative = float(np.median(values)), float(np.mean(values < 0))
    if scale == "linear" and not negative and 0.25 < middle < 4:
        return RATIO
    if scale is None and negative > 0.05 and middle < SMALL_CHANGE:
        return "log"
    if scale == "log" and (negative > 0.05 or middle < 3):
        return "log"
    raise InputError(
        f"{value_range(matrix, values)}, which do not "
        f"look like {'ratios' if scale == 'linear' else 'log fold changes'}. For expression, leave "
        "--differential out; for ratios, add --scale linear; for log fold changes that are mostly "
        "positive, add --scale log."
    )
