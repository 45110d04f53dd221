"""Simulated signatures and studies, in which the active proteins are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True)
class Study:
    """Counts as an AnnData, the signatures that shaped them, and the proteins made active."""

    data: Any
    signatures: pd.DataFrame
    active: list[str]


def signatures(*, genes: int = 1500, proteins: int = 30, seed: int = 0) -> pd.DataFrame:
    """Genes × proteins, heavy-tailed like real responses. The last two are nearly identical."""
    rng = np.random.default_rng(seed)
    values = rng.standard_t(5, (genes, proteins)) * 0.25
    values[:, -1] = values[:, -2] + rng.normal(0, 0.05, genes)
    names = [f"GENE{number}" for number in range(1, genes + 1)]
    # As in SecAct, a signature is named after the gene of its protein.
    names[:proteins] = [f"PROTEIN{number}" for number in range(1, proteins + 1)]
    return pd.DataFrame(values, names, names[:proteins])


def counts(
    table: pd.DataFrame, activity: pd.DataFrame, obs: pd.DataFrame, *, depth: float, seed: int = 0
) -> Any:
    """Poisson counts whose log rates move along the signatures by ``activity``, with noise."""
    from anndata import AnnData

    rng = np.random.default_rng(seed + 1)
    logs = rng.normal(0, 1, len(table)) + activity.to_numpy() @ table[activity.columns].to_numpy().T
    rates = np.exp(logs + rng.normal(0, 0.3, logs.shape))
    rates *= depth * rng.lognormal(0, 0.3, (len(obs), 1)) / rates.sum(axis=1, keepdims=True)
    values = rng.poisson(rates).astype(np.float32)
    values = sparse.csr_matrix(values) if depth < 10 * len(table) else values
    return AnnData(values, obs, pd.DataFrame(index=table.index))


def bulk_study(*, patients: int = 12, seed: int = 0) -> Study:
    """A control and a treated sample of each patient; treatment activates three proteins."""
    table = signatures(seed=seed)
    names = [f"P{number:02}" for number in range(1, patients + 1)]
    obs = pd.MultiIndex.from_product([names, ["control", "treated"]]).to_frame(
        name=["patient", "condition"]
    )
    obs.index = pd.Index([f"{patient}_{condition}" for patient, condition in obs.index])
    active = list(table.columns[:3])
    activity = pd.DataFrame(
        np.outer(obs["condition"] == "treated", [0.9, 0.7, 0.5]), columns=active
    )
    return Study(counts(table, activity, obs, depth=2e6, seed=seed), table, active)


def cell_study(*, cells: int = 600, seed: int = 0) -> Study:
    """Six patients and two cell types; in the treated patients, T cells respond to one protein."""
    table = signatures(seed=seed)
    patient = np.arange(cells) % 6
    obs = pd.DataFrame(
        {
            "patient": [f"P{number + 1}" for number in patient],
            "condition": np.where(patient < 3, "control", "treated"),
            "cell_type": np.where(np.arange(cells) // 6 % 2, "T cell", "Monocyte"),
        },
        index=[f"cell{number}" for number in range(cells)],
    )
    responds = (obs["condition"] == "treated") & (obs["cell_type"] == "T cell")
    activity = pd.DataFrame({table.columns[0]: 1.2 * responds})
    return Study(counts(table, activity, obs, depth=1500, seed=seed), table, [table.columns[0]])


def tissue_study(*, side: int = 28, seed: int = 0) -> Study:
    """Spots 100 µm apart, with one protein active in a niche and another along a gradient."""
    table = signatures(seed=seed)
    row, column = np.divmod(np.arange(side * side), side)
    points = 100 * np.column_stack([column + row % 2 / 2, row * np.sqrt(3) / 2])
    across = points / points.max(axis=0)
    niche = np.exp(-((across - [0.35, 0.6]) ** 2).sum(axis=1) / (2 * 0.14**2))
    obs = pd.DataFrame(
        {
            "x_um": points[:, 0],
            "y_um": points[:, 1],
            "region": np.where(niche > 0.4, "niche", "rest"),
        },
        index=[f"spot{number}" for number in range(len(points))],
    )
    active = list(table.columns[:2])
    activity = pd.DataFrame({active[0]: 1.6 * niche, active[1]: 1.2 * across[:, 0]})
    data = counts(table, activity, obs, depth=3000, seed=seed)
    data.obsm["spatial"] = points
    return Study(data, table, active)
