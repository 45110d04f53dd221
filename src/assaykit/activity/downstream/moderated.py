"""A t-test that borrows variance across proteins, as a handful of patients needs."""

import numpy as np
from scipy import special

from assaykit.stats.moderation import variance_prior
from assaykit.stats.moments import moments

# The prior is itself estimated, from as few as ten proteins, so it is never trusted far.
MAX_PRIOR_DF = 4.0
MIN_PROTEINS = 10


def moderated_pvalues(case: np.ndarray, control: np.ndarray, *, paired: bool) -> np.ndarray:
    """One-sided p-values that the case is higher, for arrays of replicates × proteins.

    The test is the paired one or Welch's, with each group's variances shrunk to a common prior
    (Smyth, Stat Appl Genet Mol Biol 3:3, 2004).
    """
    arms = [case - control] if paired else [case, -control]
    errors, dfs = zip(*(_shrunk_error(arm) for arm in arms), strict=True)
    total = np.sum(errors, axis=0)
    total = np.where(total > 0, total, np.nan)
    df = total**2 / sum(error**2 / df for error, df in zip(errors, dfs, strict=True))
    # Both priors come from the same proteins, so they count once.
    df = np.minimum(df, sum(len(arm) - 1 for arm in arms) + MAX_PRIOR_DF)
    t = sum(arm.mean(axis=0) for arm in arms) / np.sqrt(total)
    return np.maximum(special.stdtr(df, -t), np.finfo(float).tiny)


def _shrunk_error(values: np.ndarray) -> tuple[np.ndarray, float]:
    """The squared standard errors of the means, and their degrees of freedom."""
    variances, df = moments(values).variance, len(values) - 1
    positive = variances[variances > 0]
    if len(positive) < MIN_PROTEINS:
        return variances / len(values), df
    prior, prior_df = variance_prior(positive, df, least_df=0.05, most_df=MAX_PRIOR_DF)
    return (prior_df * prior + df * variances) / (prior_df + df) / len(values), prior_df + df
