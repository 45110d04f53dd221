"""What a batch correction would do to a label: erase it, or write it into the values."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.expression.batch.design import Annotations, Layout
from assaykit.expression.batch.shrinkage import LARGE_BATCH
from assaykit.expression.batch.summaries import summarise
from assaykit.expression.batch.tiling import Job
from assaykit.expression.labelled import Labelled
from assaykit.stats.contingency import Association, chi_square
from assaykit.stats.design import as_text
from assaykit.stats.moments import membership
from assaykit.stats.predictability import predictability

ERASED = 0.1
WEAKENED = 0.8
NOTABLE_ASSOCIATION = 0.2
# Columns that predict a label this well, as 2 AUC − 1, are the label under another name.
GIVEN_AWAY = 0.9


def label_retention(
    labels: Any, batch: Any, *, covariates: Any = None, within: Any = None
) -> pd.Series:
    """For each class, the share of its difference from the rest that correction leaves.

    This is what removing the batches' means does to a gene that marks the class perfectly.
    Shrinkage spares small batches, so ComBat keeps somewhat more. Blank labels are skipped.

    >>> label_retention(list("aabb"), list("xyxy")).tolist()
    [1.0, 1.0]
    >>> label_retention(list("aabb"), list("xxyy")).tolist()
    [0.0, 0.0]
    """
    labels = as_text(pd.Series(labels))
    data = Labelled.of(labels.to_frame()[[]])
    samples = Annotations.checked(
        data.series(batch, "batch"),
        None if covariates is None else data.frame(covariates, "covariates"),
        None if within is None else data.series(within, "within"),
    )
    layout = Layout.fit(samples)
    design = layout.encode(samples)
    codes, classes = pd.factorize(labels, sort=True)
    markers = membership(codes + 1, len(classes) + 1)[1:].T.tocsr()
    raw, residual, _ = summarise(Job(markers), design, len(layout.batches))
    cohorts = layout.batches.codes[0]

    def by_cohort(values: Any) -> Any:
        return pd.DataFrame(values).groupby(cohorts).transform("sum").to_numpy()

    shifts = residual.mean - by_cohort(raw.count * residual.mean) / by_cohort(raw.count)
    members = (raw.count * raw.mean).sum(axis=0)
    spread = members * (1 - members / len(codes))
    removed = (raw.count * raw.mean * shifts).sum(axis=0)
    kept = 1 - removed / np.where(spread > 0, spread, np.inf)
    return pd.Series(kept.round(9) + 0.0, pd.Index(classes, name="class"), name="retained")


def batch_association(batch: pd.Series, labels: pd.Series) -> Association:
    """Test batch against label on the samples of ``labels``, and warn about what it shows."""
    found = chi_square(batch[labels.index], labels)
    if found.sparse_share:
        notices.warn(
            f"{found.sparse_share:.0%} of the expected counts of batch by label are below 5, so "
            "the χ² test's p-value is approximate."
        )
    if found.pvalue < 0.05 and found.cramers_v > NOTABLE_ASSOCIATION:
        notices.warn(
            f"The classes are uneven across batches (Cramér's V = {found.cramers_v:.2f}), so batch "
            "effects can pass for differences between them. The with_batch columns allow for it."
        )
    return found


def refuse_leaks(labels: pd.Series, covariates: pd.DataFrame | None, within: Any) -> None:
    """Refuse covariates or cohorts that would carry a label to be predicted into the values."""
    cohorts = None if within is None else within.to_frame()
    for role, table in (("covariates", covariates), ("cohorts", cohorts)):
        if table is None or (strength := predictability(table, labels)) < GIVEN_AWAY:
            continue
        alone = [name for name in table if predictability(table[[name]], labels) >= GIVEN_AWAY]
        names = alone or list(table)
        raise InputError(
            f"{listing(names)} {'gives' if len(names) == 1 else 'give'} the label "
            f"{labels.name!r} away (AUC near {(1 + strength) / 2:.2f} from the {role}). "
            f"ComBat writes its {role} into each sample's values, so they would predict the label "
            f"whatever the genes say. Correct without {'it' if len(names) == 1 else 'them'}."
        )


def check_label(
    labels: pd.Series,
    batch: pd.Series,
    *,
    covariates: pd.DataFrame | None = None,
    within: pd.Series | None = None,
    allow: bool = False,
) -> pd.Series:
    """Refuse a design in which correction would erase a class, and warn if it would weaken one.

    Returns :func:`label_retention`. ``allow`` turns the refusal into a warning.
    """
    kept = label_retention(labels, batch, covariates=covariates, within=within)
    sizes = as_text(labels).value_counts()[kept.index]
    erased = kept[(kept < ERASED) & (sizes >= min(LARGE_BATCH, sizes.max()))]
    if len(erased) and not allow:
        raise InputError(
            f"The batch {batch.name!r} all but determines the label {labels.name!r}: correction "
            f"would erase {1 - max(erased.min(), 0):.0%} of what sets {listing(erased.index)} "
            f"apart. If batches are nested in cohorts, correct --within the cohort's column. "
            "Otherwise these data cannot tell batch from label; --allow-confounding goes on anyway."
        )
    if len(weak := kept[kept < WEAKENED].sort_values()):
        notices.warn(
            f"The label {labels.name!r} is uneven across batches, so correction also removes up "
            f"to {1 - max(weak.min(), 0):.0%} of what sets {listing(weak.index)} apart."
        )
    return kept
