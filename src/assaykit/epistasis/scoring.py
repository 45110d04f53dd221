"""Functional scores from read counts before and after selection."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.epistasis.notation import Substitutions, parse
from assaykit.epistasis.variant_table import (
    COUNTS,
    ONLY_CONDITION,
    column,
    labels,
    locator,
    measured_rows,
    numbers,
)
from assaykit.errors import InputError, UsageError

SELECTION_COLUMNS = ("condition", "replicate", "library", "selection")
MIN_COUNT = 100
USUAL_LIMITS = (-3.5, 2.5)
# The curve bends to a limit that many scores reach, which stretches every effect and shift.
MOST_CLIPPED, FEW_CLIPPED = 0.1, 0.05
PSEUDOCOUNT = 0.5

Limits = tuple[float, float] | None
Clip = Limits | Literal["auto"]


@dataclass(frozen=True)
class Scores:
    """``variants`` is ready for :func:`fit`; ``selections`` has a row per normalised group.

    ``limits`` are those to which scores were clipped, if any.
    """

    variants: pd.DataFrame
    selections: pd.DataFrame
    limits: Limits


def _groups(counts: pd.DataFrame) -> pd.DataFrame:
    """Whichever of the columns that define a selection are there, as categories."""
    names = [name for name in SELECTION_COLUMNS if name in counts or name == "condition"]
    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(*labels(counts, name, default=ONLY_CONDITION))
            for name in names
        }
    )


def wildtype_counts(
    counts: pd.DataFrame, parsed: Substitutions
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Each row's selection, and the reads of that selection's wildtype before and after it."""
    groups = _groups(counts)
    selection = groups.groupby(list(groups), observed=True).ngroup().to_numpy()
    wildtype = np.bincount(parsed.row, minlength=parsed.n_rows) == 0
    if "n_codon_substitutions" in counts:
        wildtype &= numbers(counts, "n_codon_substitutions", lowest=0) == 0
    pre, post = (
        np.bincount(selection, numbers(counts, name, lowest=0) * wildtype)[selection]
        for name in COUNTS
    )
    if len(missing := np.flatnonzero((pre == 0) | (post == 0))):
        names = ", ".join(f"{key} {value!r}" for key, value in groups.iloc[missing[0]].items())
        raise InputError(
            f"{locator(counts)(missing[0])}: its selection ({names}) has no wildtype reads before "
            "or after it, and counts are compared with the wildtype's. Add the wildtype's rows, "
            "with empty substitutions."
        )
    return groups, pre, post


def _automatic_limits(scores: np.ndarray) -> tuple[float, float]:
    low, high = USUAL_LIMITS
    if np.mean(scores < low) > MOST_CLIPPED:
        low = np.floor(10 * np.quantile(scores, FEW_CLIPPED)) / 10
    if np.mean(scores > high) > MOST_CLIPPED:
        high = np.ceil(10 * np.quantile(scores, 1 - FEW_CLIPPED)) / 10
    return float(low), float(high)


def score(
    counts: pd.DataFrame,
    *,
    min_count: float = MIN_COUNT,
    clip: Clip = "auto",
    average: bool = True,
) -> Scores:
    """Score variants by their enrichment relative to the wildtype.

    The score is log2 of ((post + 0.5)/(post_wt + 0.5)) / ((pre + 0.5)/(pre_wt + 0.5)), within each
    combination of ``condition``, ``replicate``, ``library`` and ``selection`` (Dadonaite et al.
    2023, doi:10.1016/j.cell.2023.02.001).

    Parameters
    ----------
    counts
        A row per barcode or variant: ``aa_substitutions``, ``pre_count``, ``post_count``. With
        ``n_codon_substitutions``, synonymous barcodes do not count as the wildtype.
    min_count
        Rows with fewer reads before selection are left out.
    clip
        The lowest and highest score, or None. ``auto`` is −3.5 and 2.5, but a limit that would
        clip over a tenth of the rows moves out until it clips a twentieth.
    average
        Average the rows of each variant within a condition and replicate.

    Examples
    --------
    >>> counts = pd.DataFrame(
    ...     {"aa_substitutions": ["", "A1C"], "pre_count": [9000, 400], "post_count": [9000, 100]}
    ... )
    >>> score(counts).variants["func_score"].round(2).tolist()
    [0.0, -1.99]
    """
    if clip and clip != "auto" and (isinstance(clip, str) or not clip[0] < clip[1]):
        raise UsageError(f"clip needs a lower and then a higher score, not {clip}.")
    counts = measured_rows(counts, COUNTS)
    parsed = parse(column(counts, "aa_substitutions"), locator(counts))
    pre, post = (numbers(counts, name, lowest=0) for name in COUNTS)
    groups, pre_wildtype, post_wildtype = wildtype_counts(counts, parsed)
    scores = np.log2((post + PSEUDOCOUNT) / (post_wildtype + PSEUDOCOUNT))
    scores -= np.log2((pre + PSEUDOCOUNT) / (pre_wildtype + PSEUDOCOUNT))
    kept = (pre >= min_count) & (pre > 0)
    if not kept[parsed.row].any():
        raise InputError(
            f"No variant has {min_count:g} reads before selection (the median is "
            f"{np.median(pre):g}). Lower --min-count."
        )
    notices.dropped(f"rows with under {max(min_count, 1):g} reads before selection", (~kept).sum())
    limits = _automatic_limits(scores[kept]) if clip == "auto" else clip
    low, high = limits or (-np.inf, np.inf)
    facts = {"rows": 1, "kept": kept, "clipped": kept & ((scores < low) | (scores > high))}
    facts |= {"pre_reads": pre, "post_reads": post}
    facts |= {"wildtype_pre_reads": pre_wildtype, "wildtype_post_reads": post_wildtype}
    selections = (
        groups.assign(**facts)
        .groupby(list(groups), observed=True, as_index=False)
        .agg({name: "first" if name.startswith("wildtype") else "sum" for name in facts})
    )
    table = groups[kept].assign(
        aa_substitutions=parsed.rows(kept).text(), func_score=scores[kept].clip(low, high)
    )
    if average:
        keys = [name for name in ("condition", "replicate", "aa_substitutions") if name in table]
        variants = table.groupby(keys, observed=True, as_index=False, sort=False)["func_score"]
        table = variants.agg(func_score="mean", n_rows="size").sort_values(keys[:-1], kind="stable")
    names = {name: str for name in groups if name in table}
    return Scores(table.astype(names).reset_index(drop=True), selections, limits)
