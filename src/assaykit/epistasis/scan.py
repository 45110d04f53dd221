"""A table of variants, checked, encoded and merged into one row per distinct variant."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.epistasis.encoding import Design, Encoding, Wildtypes, build_encoding
from assaykit.epistasis.notation import Where, parse
from assaykit.epistasis.scoring import wildtype_counts
from assaykit.epistasis.variant_table import (
    COUNTS,
    ONLY_CONDITION,
    column,
    label,
    labels,
    locator,
    measured_rows,
    numbers,
)
from assaykit.errors import InputError, UsageError, listing, suggestion

MAX_CONDITIONS = 200
# The share of scores at each end that their range leaves out.
TAIL = 0.005


@dataclass(frozen=True)
class Scan:
    """Distinct variants in order of replicate and condition; ``table`` has a row for each."""

    encoding: Encoding
    design: Design
    replicates: Sequence[str]
    replicate: np.ndarray
    table: pd.DataFrame


def reference_first(
    condition: np.ndarray, names: list[str], reference: str | None
) -> tuple[np.ndarray, list[str]]:
    if len(names) > MAX_CONDITIONS:
        raise InputError(
            f"There are {len(names):,} conditions ({listing(names, 3)}), and the limit is "
            f"{MAX_CONDITIONS}. Check which column names the condition."
        )
    if reference is None and len(names) > 1:
        raise UsageError(
            f"There are {len(names)} conditions, so name the one that shifts are measured from "
            f"with --reference (reference= in Python); choose from {listing(names, 12)}."
        )
    first = names[0] if reference is None else label(reference)
    if first not in names:
        raise UsageError(f"The reference {first!r} is not a condition; {suggestion(first, names)}")
    ordered = [first, *(name for name in names if name != first)]
    return pd.Index(ordered).get_indexer(names)[condition], ordered


def _refuse_codes(scores: np.ndarray, where: Where) -> None:
    """A code such as -999 in enough rows would set the scores' range, and so ruin every effect."""
    for extreme in scores.min(), scores.max():
        coded = scores == extreme
        if coded.mean() < TAIL or len(others := scores[~coded]) < 100:
            continue
        if np.abs(others - extreme).min() > 10 * np.ptp(others) > 0:
            raise InputError(
                f"{where(int(coded.argmax()))}: the score {extreme:g}, which {coded.sum():,} rows "
                f"have, is far from all others ({others.min():.3g} to {others.max():.3g}). If it "
                "stands for a missing score, remove those rows; if for a dead variant, give them "
                "the lowest real score."
            )


def prepare(
    variants: pd.DataFrame,
    *,
    reference: str | None = None,
    wildtypes: Wildtypes | None = None,
    multidms_sites: bool = False,
    counts: bool = False,
) -> Scan:
    """Encode variants. Identical ones have their scores averaged, or their counts summed."""
    variants = measured_rows(variants, COUNTS if counts else ["func_score"])
    parsed = parse(column(variants, "aa_substitutions"), where := locator(variants))
    if not len(parsed.row):
        raise InputError("No variant has a substitution, so there is nothing to fit.")
    condition, conditions = reference_first(
        *labels(variants, "condition", default=ONLY_CONDITION), reference
    )
    replicate, replicates = labels(variants, "replicate", default="1")
    weighted = "weight" in variants
    weight = numbers(variants, "weight", lowest=0) if weighted else np.ones(len(variants))
    if counts:
        measured = {name: numbers(variants, name, lowest=0) for name in COUNTS}
        _, pre_wildtype, post_wildtype = wildtype_counts(variants, parsed)
        measured["wildtype_count"] = measured["pre_count"] * post_wildtype / pre_wildtype
    else:
        measured = {"func_score": numbers(variants, "func_score")}
        _refuse_codes(measured["func_score"], where)
    encoding, design, kept = build_encoding(
        parsed,
        condition,
        conditions,
        wildtypes=wildtypes,
        multidms_sites=multidms_sites,
        where=where,
    )
    rows = np.flatnonzero(kept)
    usable = weight[rows] > 0
    notices.dropped("rows of weight 0", (~usable).sum())
    if counts:
        unread = usable & (measured["pre_count"][rows] == 0)
        notices.dropped("rows with no reads before selection", unread.sum())
        usable &= ~unread
    if not design.sizes[usable].any():
        raise InputError("No variant with a substitution is left to fit; see the warnings.")
    # Variants of one length lie together, which makes loops over their mutations predictable.
    group = (replicate[rows] * len(conditions) + design.condition) * 16 + design.sizes.clip(0, 15)
    first, merged = _distinct(group[usable], design.fingerprints()[usable])
    design, rows = design.take(np.flatnonzero(usable)[first]), rows[usable]
    table = pd.DataFrame(
        {
            "replicate": pd.Categorical.from_codes(replicate[rows[first]], replicates),
            "condition": pd.Categorical.from_codes(design.condition, conditions),
            "aa_substitutions": variants["aa_substitutions"].iloc[rows[first]].to_numpy(object),
            "n_rows": np.bincount(merged),
        }
    )
    table.loc[design.sizes == 0, "aa_substitutions"] = ""
    total = np.bincount(merged, weight[rows])
    if counts:
        for name, values in measured.items():
            table[name] = np.bincount(merged, values[rows])
        table["func_score"] = np.log2((table["post_count"] + 0.5) / (table["wildtype_count"] + 0.5))
        table["weight"] = total / table["n_rows"]
    else:
        table["func_score"] = np.bincount(merged, (weight * measured["func_score"])[rows]) / total
        table["weight"] = total if weighted else 1.0
    return Scan(encoding, design, replicates, replicate[rows[first]], table)


def _distinct(group: np.ndarray, prints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One row of each distinct variant, in an order that the input's does not affect, and the
    number of the distinct variant in each row."""
    by_print = np.argsort(prints)
    narrow = group.astype(np.min_scalar_type(group.max()))  # Small integers sort in linear time.
    order = by_print[np.argsort(narrow[by_print], kind="stable")]
    new = np.concatenate([[True], (np.diff(group[order]) != 0) | (np.diff(prints[order]) != 0)])
    merged = np.empty(len(order), np.int64)
    merged[order] = np.cumsum(new) - 1
    return order[new], merged
