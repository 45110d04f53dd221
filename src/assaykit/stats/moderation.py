"""The prior that many features' variances share (Smyth, Stat Appl Genet Mol Biol 3:3, 2004)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def variance_prior(
    variances: np.ndarray, df: ArrayLike, *, least_df: float, most_df: float
) -> tuple[float, float]:
    """The prior's variance and degrees of freedom, from positive variances with ``df`` each.

    The more the variances really differ, the fewer degrees of freedom the prior has.

    >>> variances = np.random.default_rng(0).chisquare(4, 10_000) / 4
    >>> np.round(variance_prior(variances, 4, least_df=1, most_df=20), 1)
    array([ 1., 20.])
    """
    half = np.asarray(df) / 2
    logs = np.log(variances) - special.digamma(half) + np.log(half)
    excess = logs.var(ddof=1) - special.polygamma(1, half).mean()
    candidates = np.geomspace(most_df, least_df, 200) / 2
    prior_half = np.interp(excess, special.polygamma(1, candidates), candidates)
    scale = np.exp(logs.mean() + special.digamma(prior_half) - np.log(prior_half))
    return float(scale), float(2 * prior_half)
