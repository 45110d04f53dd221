"""The tables of any model, fitted or converted. Nothing here loads the solver."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from assaykit.epistasis.encoding import Encoding
from assaykit.epistasis.problem import Parameters

Columns = Mapping[str, np.ndarray]


def pearson(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's r over the pairs that are both known; NaN if it is undefined."""
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < 3 or not (np.ptp(first[both]) and np.ptp(second[both])):
        return np.nan
    return float(np.corrcoef(first[both], second[both])[0, 1])


def mutation_table(encoding: Encoding, beta: np.ndarray, by_condition: Columns) -> pd.DataFrame:
    """Spread arrays of mutations × conditions into columns. The reference has no shifts."""
    columns = {"beta": beta}
    for number, condition in enumerate(encoding.conditions):
        for name, values in by_condition.items():
            if number or name in ("predicted_score", "times_seen"):
                columns[f"{name}_{condition}"] = values[:, number]
    return pd.concat([encoding.mutations, pd.DataFrame(columns, encoding.mutations.index)], axis=1)


def curve_table(encoding: Encoding, point: Parameters, unit: float) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "condition": encoding.conditions,
            "wildtype_differences": encoding.bundles.sum(axis=0),
            "alpha": point.alpha * unit,
            "wildtype_latent": point.wildtype_latent,
            "beta0": point.intercepts(encoding.bundles),
            "wildtype_score": point.offset * unit,
        }
    )
