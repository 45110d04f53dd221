"""The rows that are set aside from training, for early stopping or for judging an embedding."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit.errors import InputError
from assaykit.validation import split

_MOST_STRATA = 100


def hold_out(
    count: int, fraction: float, *, labels: Any = None, groups: Any = None, seed: int = 0
) -> NDArray[np.bool_]:
    """Mark about ``fraction`` of the rows, in whole groups, or none if there is only one group.

    An autoencoder needs no labels, so they keep the classes in proportion only where they can.
    """
    if fraction == 0 or (groups is not None and len(pd.unique(groups)) < 2):
        return np.zeros(count, dtype=bool)
    fractions = (1 - fraction, fraction)
    if labels is not None and len(pd.unique(labels)) <= min(_MOST_STRATA, count * fraction):
        try:
            return (split(labels, groups, fractions=fractions, seed=seed) == "test").to_numpy()
        except InputError:
            pass  # A class lies in one group.
    return (split(np.zeros(count), groups, fractions=fractions, seed=seed) == "test").to_numpy()
