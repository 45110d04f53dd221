"""Recognise groups that were centred separately, from the record or else from the values.

Centring makes a run's z-scores add up to zero, with one positive weight for each sample. That
survives ``pandas.concat``, ``anndata.concat`` and a spreadsheet, which the record does not.
"""

import numpy as np
import pandas as pd
from scipy import special

from assaykit import notices
from assaykit.activity.downstream.replicates import known_labels
from assaykit.activity.downstream.scores import finite_rows
from assaykit.compute.blocks import spans
from assaykit.errors import InputError
from assaykit.io.matrix import Matrix
from assaykit.report.figures import thinned
from assaykit.stats.moments import membership

_PROTEINS_EXAMINED = 50
_MAX_EXACT_SAMPLES = 300
_ROUNDING = 1e-4
_REFUSED, _DOUBTED = 1e-6, 1e-3


def check_recorded_centring(scores: Matrix, label: str) -> None:
    """Refuse a run whose own options removed every difference between the conditions."""
    if within := (scores.provenance or {}).get("center_within"):
        conditions = pd.Series(known_labels(scores.obs, label))
        if conditions.groupby(known_labels(scores.obs, within)).nunique().max() == 1:
            raise InputError(
                f"{scores.source} was centred separately within each {within}, which removed "
                f"every difference in {label}. Score again without --center-within {within}."
            )


def check_joined_runs(scores: Matrix, label: str, control: str, group_by: str | None) -> None:
    """Refuse a table in which the control group and the rest were each centred by themselves."""
    is_control, (count, proteins) = known_labels(scores.obs, label) == control, scores.shape
    is_exact = count <= _MAX_EXACT_SAMPLES and all(
        _adds_to_zero(scores.dense()[rows]) for rows in (is_control, ~is_control)
    )
    columns = thinned(proteins, _PROTEINS_EXAMINED)
    values = np.vstack(
        [finite_rows(scores, span)[:, columns] for span in spans(count, 2**21 // proteins)]
    )
    patients = known_labels(scores.obs, group_by) if group_by else None
    chance = _chance_of_so_little(values, is_control, patients)
    cause = "each score is relative to its own run, so the difference between runs is gone"
    remedy = "Score all samples in one run (`activity bulk`, `cells` and `spots` take several)."
    if is_exact or (chance < _REFUSED and not scores.provenance):
        pairs = "" if is_exact or group_by else " If the samples are pairs, give --group-by."
        raise InputError(
            f"In {scores.source}, {control!r} and the other samples were centred separately, to "
            f"judge by their values: {cause}. {remedy}{pairs}"
        )
    if chance < _DOUBTED:
        notices.warn(
            f"The groups of {scores.source} differ far less than by chance. If they were centred "
            f"separately, {cause}. {remedy}"
        )


def _adds_to_zero(rows: np.ndarray) -> bool:
    """Whether positive weights cancel these rows exactly, although they are too few for chance."""
    rows = rows[rows.any(axis=1)].astype(float)
    if not 2 <= len(rows) <= rows.shape[1]:
        return False
    sizes, axes = np.linalg.eigh(rows @ rows.T)
    cancelling = axes[:, sizes < _ROUNDING**2 * sizes[-1]]
    weights = cancelling @ cancelling.sum(axis=0)
    return bool(2 * cancelling.shape[1] <= len(rows) and (weights > 0.01).all())


def _chance_of_so_little(
    values: np.ndarray, is_control: np.ndarray, patients: np.ndarray | None
) -> float:
    """P(the scores explain as little of a random label), by the beta law of R².

    R² counts independent directions, so correlated proteins do not add evidence.
    """
    columns, blocks = (
        np.column_stack([is_control, values]).astype(float),
        np.zeros(len(values), int),
    )
    if patients is not None and pd.Series(is_control).groupby(patients).nunique().max() > 1:
        blocks = pd.factorize(patients)[0]
    sizes = np.bincount(blocks)
    columns -= (membership(blocks, len(sizes)) @ columns / sizes[:, None])[blocks]
    products, df = columns.T @ columns, len(values) - len(sizes)
    spreads, axes = np.linalg.eigh(products[1:, 1:])
    kept = np.flatnonzero(spreads > _ROUNDING**2 * spreads[-1])[::-1][: df - 1]
    if not len(kept):
        return 1
    share = ((products[0, 1:] @ axes[:, kept]) ** 2 / spreads[kept]).sum() / products[0, 0]
    # A design that is balanced for some strong factor also lowers R², but not this far.
    if share > len(kept) / df / 4:
        return 1
    return float(special.betainc(len(kept) / 2, (df - len(kept)) / 2, share))
