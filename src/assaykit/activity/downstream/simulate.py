"""Simulated cohorts, tissues and cells, in which hazards and signalling are known."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import cKDTree

from assaykit.activity import simulate as studies

CELL_TYPES = ("Fibroblast", "Macrophage", "T cell", "Tumour")


@dataclass(frozen=True)
class Simulation:
    """Counts as an AnnData, the signatures that shaped them, and what was planted."""

    counts: Any
    signatures: pd.DataFrame
    planted: Any

    @cached_property
    def scores(self) -> Any:
        """The counts, scored as suits them."""
        from assaykit.activity import bulk, cells, spots

        is_tissue, is_bulk = "spatial" in self.counts.obsm, not sparse.issparse(self.counts.X)
        score = spots if is_tissue else bulk if is_bulk else cells
        return score(self.counts, signature=self.signatures, lambda_=1e4)


def _counts(
    table: pd.DataFrame,
    obs: pd.DataFrame,
    activity: dict[str, Any],
    secretion: dict[str, Any],
    *,
    depth: float,
    seed: int,
) -> Any:
    """Counts that respond to ``activity``, with each protein's own gene raised by ``secretion``."""
    # Secretion is a response of one gene. Proteins' genes are otherwise left alone, so that
    # activity and expression are linked only where that is planted.
    own = pd.DataFrame(np.eye(*table.shape), table.index, [f"own {name}" for name in table])
    responses = table.mul(~table.index.isin(table.columns), axis=0)
    effects = activity | {f"own {name}": values for name, values in secretion.items()}
    effects = {name: np.asarray(values, dtype=float) for name, values in effects.items()}
    data = studies.counts(responses.join(own), pd.DataFrame(effects), obs, depth=depth, seed=seed)
    if "x_um" in obs:
        data.obsm["spatial"] = obs[["x_um", "y_um"]].to_numpy()
    return data


def cohort(*, patients: int = 150, effect: float = 0.7, seed: int = 0) -> Simulation:
    """Tumours in which one protein raises the hazard, one lowers it, and one predicts response.

    ``effect`` is the log hazard or odds ratio for a standard deviation of activity. ``planted``
    gives the sign of each hazard. Age raises the hazard too.
    """
    table, rng = studies.signatures(seed=seed), np.random.default_rng([seed, 1])
    levels, age = rng.normal(size=(3, patients)), rng.integers(40, 85, patients)
    hazard = np.exp(effect * (levels[0] - levels[1]) + 0.03 * (age - 60)) / 40
    death, last_seen = rng.exponential(1 / hazard), rng.uniform(12, 96, patients)
    responds = rng.logistic(size=patients) < 2 * effect * levels[2]
    columns = {"time": np.ceil(np.minimum(death, last_seen)), "event": (death <= last_seen) * 1}
    columns |= {"age": age, "sex": rng.choice(["F", "M"], patients)}
    columns |= {"response": np.where(responds, "yes", "no")}
    obs = pd.DataFrame(columns, [f"T{number:03}" for number in range(1, patients + 1)])
    activity = dict(zip(table.columns, 0.15 * levels, strict=False))
    data = _counts(table, obs, activity, {}, depth=2e6, seed=seed)
    return Simulation(data, table, {table.columns[0]: 1, table.columns[1]: -1})


def trial(*, patients: int = 36, seed: int = 0) -> Simulation:
    """Two biopsies of each patient, in three batches. One protein is active in the responders."""
    table, rng = studies.signatures(seed=seed), np.random.default_rng([seed, 6])
    patient = np.repeat(np.arange(patients), 2)
    batch, responds = patient % 3, patient % 2 == 0
    obs = pd.DataFrame(
        {
            "patient": [f"P{number + 1:02}" for number in patient],
            "batch": [f"run{number + 1}" for number in batch],
            "sex": rng.choice(["F", "M"], patients)[patient],
            "response": np.where(responds, "yes", "no"),
        },
        [f"B{number:02}" for number in range(1, len(patient) + 1)],
    )
    # Patients and batches differ in every protein, so that either could be memorised.
    own, shifts = rng.normal(size=(patients, table.shape[1])), rng.normal(size=(3, table.shape[1]))
    activity = dict(zip(table.columns, 0.05 * own[patient].T + 0.2 * shifts[batch].T, strict=True))
    activity[table.columns[0]] += 0.4 * responds
    return Simulation(
        _counts(table, obs, activity, {}, depth=2e6, seed=seed), table, table.columns[0]
    )


def smooth_fields(points: np.ndarray, count: int, *, length: float, seed: int = 0) -> np.ndarray:
    """Independent standard Gaussian fields, count × points, correlated over ``length``."""
    rng, waves = np.random.default_rng([seed, 2]), 256
    phases = points @ rng.normal(0, 1 / length, (2, waves)) + rng.uniform(0, 2 * np.pi, waves)
    return rng.normal(0, np.sqrt(2 / waves), (count, waves)) @ np.cos(phases.astype(np.float32)).T


def spot_array(side: int) -> pd.DataFrame:
    """A hexagonal array of spots, 100 µm apart."""
    row, column = np.divmod(np.arange(side * side), side)
    places = {"x_um": 100 * (column + row % 2 / 2), "y_um": 50 * np.sqrt(3) * row}
    return pd.DataFrame(places, [f"spot{number}" for number in range(side * side)])


def _islands(points: np.ndarray, centres: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-(cKDTree(centres).query(points)[0] ** 2) / (2 * width**2))


def niches(*, side: int = 40, seed: int = 0) -> Simulation:
    """Spots with two kinds of niche. In each, three proteins are secreted and act around it.

    Three more proteins are active in smooth fields that have nothing to do with their expression.
    ``planted`` lists the proteins of each kind of niche.
    """
    table, obs = studies.signatures(seed=seed), spot_array(side)
    points, rng = obs.to_numpy(), np.random.default_rng([seed, 3])
    corners = np.mgrid[400 : points[:, 0].max() : 800, 350 : points[:, 1].max() : 700]
    centres = rng.permutation(corners.reshape(2, -1).T + rng.normal(0, 70, (corners[0].size, 2)))
    planted = [list(table.columns[:3]), list(table.columns[3:6])]
    decoys = smooth_fields(points, 6, length=300, seed=seed)
    activity = dict(zip(table.columns[6:9], 0.4 * decoys[:3], strict=True))
    secretion = dict(zip(table.columns[6:9], decoys[3:], strict=True))
    for kind, proteins in enumerate(planted):
        activity |= dict.fromkeys(proteins, _islands(points, centres[kind::2], 190))
        secretion |= dict.fromkeys(proteins, 3 * _islands(points, centres[kind::2], 130))
    return Simulation(
        _counts(table, obs, activity, secretion, depth=4000, seed=seed), table, planted
    )


def depth_only(*, side: int = 32, length: float = 150, seed: int = 0) -> Simulation:
    """Spots with one expression profile and no signalling, whose depth varies over ``length``."""
    from anndata import AnnData

    table, obs = studies.signatures(seed=seed), spot_array(side)
    rng, fields = (
        np.random.default_rng([seed, 7]),
        smooth_fields(obs.to_numpy(), 2, length=length, seed=seed),
    )
    # As in real signatures, weights are related to how much a gene is expressed.
    levels = table.to_numpy() @ rng.normal(size=table.shape[1])
    profile = np.exp(levels / levels.std())
    counts = rng.poisson(np.outer(600 * np.exp(0.8 * fields[0]), profile / profile.sum()))
    obs["region"] = np.where(fields[1] > 0, "tumour", "stroma")
    data = AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs, table[[]])
    data.obsm["spatial"] = obs[["x_um", "y_um"]].to_numpy()
    return Simulation(data, table, [])


def gradient(*, side: int = 24, seed: int = 0) -> Simulation:
    """Spots in which one protein's expression falls, and its activity rises, along x."""
    table, obs = studies.signatures(seed=seed), spot_array(side)
    across, protein = obs["x_um"] / obs["x_um"].max(), table.columns[0]
    activity, secretion = {protein: 2.5 * across}, {protein: 4 * (1 - across)}
    return Simulation(
        _counts(table, obs, activity, secretion, depth=20_000, seed=seed), table, protein
    )


def contacts(*, cells: int = 2_000, seed: int = 0) -> Simulation:
    """Four mixed cell types. Fibroblasts secrete a protein to which the T cells within 20 µm of
    them respond. ``planted`` holds that sender, receiver and protein.
    """
    table, rng = studies.signatures(seed=seed)[:600], np.random.default_rng([seed, 4])
    points = rng.uniform(0, 14 * np.sqrt(cells), (cells, 2))
    types = rng.choice(CELL_TYPES, cells, p=[0.15, 0.2, 0.3, 0.35])
    columns = {"x_um": points[:, 0], "y_um": points[:, 1], "cell_type": types}
    obs = pd.DataFrame(columns, [f"cell{number}" for number in range(cells)])
    sender, receiver, protein = CELL_TYPES[0], CELL_TYPES[2], table.columns[0]
    is_near = cKDTree(points[types == sender]).query(points)[0] <= 20
    activity = {protein: 1.5 * is_near * (types == receiver)}
    data = _counts(table, obs, activity, {protein: 4 * (types == sender)}, depth=600, seed=seed)
    return Simulation(data, table, [[sender, receiver, protein]])


def crosstalk(
    *, patients: int = 8, cells: int = 1_600, effect: float = 1, seed: int = 0
) -> Simulation:
    """Cells of control and treated patients. With treatment, macrophages secrete a protein to
    which T cells respond. Every protein also varies from patient to patient.
    """
    table, rng = studies.signatures(seed=seed)[:600], np.random.default_rng([seed, 5])
    patient, kind = np.arange(cells) % patients, rng.integers(len(CELL_TYPES), size=cells)
    types, is_treated = np.array(CELL_TYPES)[kind], patient >= patients / 2
    columns = {"patient": [f"P{number + 1}" for number in patient], "cell_type": types}
    columns["condition"] = np.where(is_treated, "treated", "control")
    obs = pd.DataFrame(columns, [f"cell{number}" for number in range(cells)])
    sender, receiver, protein = CELL_TYPES[1], CELL_TYPES[2], table.columns[0]
    chance = rng.normal(size=(2, table.shape[1], patients, len(CELL_TYPES)))[..., patient, kind]
    activity = dict(zip(table.columns, 0.05 * chance[0], strict=True))
    secretion = dict(zip(table.columns, 0.15 * chance[1], strict=True))
    activity[protein] += effect * is_treated * (types == receiver)
    secretion[protein] += 3 * effect * is_treated * (types == sender)
    data = _counts(table, obs, activity, secretion, depth=2000, seed=seed)
    return Simulation(data, table, [[sender, receiver, protein]])
