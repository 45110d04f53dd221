"""Association between two categorical variables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

SMALL_EXPECTED_COUNT = 5


@dataclass(frozen=True)
class Association:
    """A test of independence. ``sparse_share`` is the share of expected counts below 5."""

    statistic: float
    df: int
    pvalue: float
    cramers_v: float
    table: pd.DataFrame
    sparse_share: float


def chi_square(first: ArrayLike, second: ArrayLike) -> Association:
    """Pearson's χ² = Σ (O − E)² / E, and Cramér's V = √(χ² / (n · min(rows − 1, columns − 1))).

    There is no continuity correction, which would keep V below 1 for identical variables. Pairs
    with a missing label are skipped. A variable with one level gives NaN.

    >>> chi_square(list("aabb"), list("xxyy")).cramers_v
    1.0
    """
    table = pd.DataFrame({"first": np.asarray(first), "second": np.asarray(second)}).value_counts()
    table = table.unstack(fill_value=0).rename_axis(index=None, columns=None)
    table = table.sort_index().sort_index(axis=1)
    observed = table.to_numpy(np.float64)
    if min(observed.shape) < 2:
        return Association(np.nan, 0, np.nan, np.nan, table, 0.0)
    n = observed.sum()
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / n
    statistic = float(np.sum((observed - expected) ** 2 / expected))
    df = (observed.shape[0] - 1) * (observed.shape[1] - 1)
    return Association(
        statistic=statistic,
        df=df,
        pvalue=float(special.chdtrc(df, statistic)),
        cramers_v=float(np.sqrt(statistic / (n * (min(observed.shape) - 1)))),
        table=table,
        sparse_share=float(np.mean(expected < SMALL_EXPECTED_COUNT)),
    )
