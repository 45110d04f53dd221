"""Tissues made from given fields, without scoring."""

import numpy as np
import pandas as pd
from anndata import AnnData

from assaykit.activity.downstream.simulate import smooth_fields


def tissue(obs, zscores, counts):
    """Scores, and counts with one total, for fields of proteins × spots."""
    names = [f"P{number}" for number in range(len(zscores))]
    values = np.column_stack([counts.T, 1000 - counts.sum(axis=0) % 1000 + 20_000])
    data = AnnData(values.astype(np.float32), obs.copy(), pd.DataFrame(index=[*names, "REST"]))
    return pd.DataFrame(zscores.T, obs.index, names), data


def independent_tissue(obs, *, proteins, length, seed=0):
    fields = smooth_fields(obs[["x_um", "y_um"]].to_numpy(), 2 * proteins, length=length, seed=seed)
    rng = np.random.default_rng(seed)
    zscores = fields[:proteins] + rng.normal(0, 0.3, (proteins, len(obs)))
    return tissue(obs, zscores, rng.poisson(np.exp(1 + 0.7 * fields[proteins:])))


def logs(data):
    return np.log2(1e5 * data.X / data.X.sum(axis=1, keepdims=True, dtype=float) + 1)


def at_most_chance(pvalues):
    """Whether 5% or fewer are below 0.05, give or take three standard errors."""
    pvalues = np.asarray(pvalues)
    return np.mean(pvalues < 0.05) <= 0.05 + 3 * np.sqrt(0.05 * 0.95 / len(pvalues))
