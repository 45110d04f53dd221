"""Recognise groups that were centred separately, from the record or else from the values.

Each run names its baseline in ``obs``, which survives ``anndata.concat``. Centring also makes the
z-scores of a run, or of its controls, add up to zero, with one positive weight for each sample.
That survives ``pandas.concat`` and a spreadsheet too.
"""

import numpy as np
import pandas as pd
from scipy import special

from assaykit import notices
from assaykit.activity.downstream.replicates import Replicates, known_labels
from assaykit.activity.downstream.scores import finite_rows
from assaykit.activity.inference import BASELINE
from assaykit.compute.blocks import spans
from assaykit.errors import InputError, listing
from assaykit.io.columns import source_of
from assaykit.io.matrix import Matrix
from assaykit.report.figures import thinned
from assaykit.stats.moments import membership

_PROTEINS_EXAMINED = 50
_MAX_EXACT_SAMPLES = 300
_ROUNDING = 1e-4
_LEAST_WEIGHT = 0.01
_REFUSED, _DOUBTED = 1e-6, 1e-3
_CAUSE = "each score is relative to its own run, so the difference between runs is gone"
_REMEDY = "Score all samples in one run (`activity bulk`, `cells` and `spots` take several)."


def check_recorded_centring(scores: Matrix, label: str) -> None:
    """Refuse a run whose own options removed every difference between the conditions."""
    if within := (scores.provenance or {}).get("center_within"):
        conditions = pd.Series(known_labels(scores.obs, label))
        if conditions.groupby(known_labels(scores.obs, within)).nunique().max() == 1:
            raise InputError(
                f"{scores.source} was centred separately within each {within}, which removed "
                f"every difference in {label}. Score again without --center-within {within}."
            )


def check_one_baseline(replicates: Replicates, covariates: pd.DataFrame) -> None:
    """Refuse joined runs, unless ``by`` or a covariate keeps each run to itself."""
    obs = replicates.obs
    if BASELINE not in obs or obs[BASELINE].nunique() < 2:
        return
    strata = replicates.keys["stratum"].to_numpy()
    factors = [
        column.to_numpy() for _, column in covariates.select_dtypes(exclude="number").items()
    ]
    if all(
        obs[BASELINE].groupby([strata[replicates.codes], factor[replicates.codes]]).nunique().max()
        > 1
        for factor in (strata, *factors)
    ):
        raise InputError(
            f"{source_of(obs)} joins runs that were centred separately (its {BASELINE} holds "
            f"{listing(obs[BASELINE].dropna().unique(), 3)}): {_CAUSE}. {_REMEDY} If every run has "
            f"all the groups, adjust for the run with --categorical {BASELINE}."
        )


def check_joined_runs(scores: Matrix, replicates: Replicates, control: str) -> None:
    """Refuse a table of bare numbers whose values show that it was joined from several runs."""
    if BASELINE in scores.obs and scores.obs[BASELINE].notna().all():
        return
    keys, (count, proteins) = replicates.keys.iloc[replicates.codes], scores.shape
    is_control, group_by = keys["label"].to_numpy() == control, replicates.group_by
    is_exact = False
    if count <= _MAX_EXACT_SAMPLES:
        whole, strata = scores.dense(), keys["stratum"].to_numpy()
        is_exact = all(_adds_to_zero(whole[rows]) for rows in (is_control, ~is_control))
        if not is_exact and any(_has_several_controls(whole[strata == s]) for s in set(strata)):
            raise InputError(
                f"{scores.source} joins runs that were centred separately, each on its own "
                f"controls, to judge by its values: {_CAUSE}. {_REMEDY}"
            )
    columns = thinned(proteins, _PROTEINS_EXAMINED)
    values = np.vstack(
        [finite_rows(scores, span)[:, columns] for span in spans(count, 2**21 // proteins)]
    )
    patients = keys["replicate"].to_numpy() if group_by else None
    chance = _chance_of_so_little(values, is_control, patients)
    if is_exact or (chance < _REFUSED and not scores.provenance):
        pairs = "" if is_exact or group_by else " If the samples are pairs, give --group-by."
        raise InputError(
            f"In {scores.source}, {control!r} and the other samples were centred separately, to "
            f"judge by their values: {_CAUSE}. {_REMEDY}{pairs}"
        )
    if chance < _DOUBTED:
        notices.warn(
            f"The groups of {scores.source} differ far less than by chance. If they were centred "
            f"separately, {_CAUSE}. {_REMEDY}"
        )


def _cancelling(rows: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's weight in the sums that are exactly zero, and the number of such sums.

    No sum counts where there are so many rows that some would cancel by chance.
    """
    rows = rows[rows.any(axis=1)].astype(float)
    if 2 <= len(rows) <= rows.shape[1]:
        sizes, axes = np.linalg.eigh(rows @ rows.T)
        sums = axes[:, sizes < _ROUNDING**2 * sizes[-1]]
        if 2 * sums.shape[1] <= len(rows):
            return sums @ sums.sum(axis=0), sums.shape[1]
    return np.zeros(1), 0


def _adds_to_zero(rows: np.ndarray) -> bool:
    return bool((_cancelling(rows)[0] > _LEAST_WEIGHT).all())


def _has_several_controls(rows: np.ndarray) -> bool:
    """Whether two or more sets of rows each add to zero, and other rows are in neither."""
    weights, sums = _cancelling(rows)
    inside, outside = weights > _LEAST_WEIGHT, abs(weights) <= _LEAST_WEIGHT
    return bool(
        sums > 1 and inside.sum() >= 2 * sums and outside.any() and (inside | outside).all()
    )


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
