"""Cell patterns with a known cause: the adhesion model, and tissues with planted mixing."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import UsageError

LEVELS = (0.0, 0.01, 0.05, 0.09, 0.13, 0.17, 0.21, 0.25)
ADHESIONS = ("J11", "J12", "J22")
MAX_RUNS = 100_000
# How strongly a smooth field, beside each cell's own noise, decides which cells are immune.
SEGREGATION = {"mixed": (0.0, 0.5), "compartmentalised": (0.9, 3.0)}


def sweep_sheet(levels: Sequence[Any], replicates: int = 1) -> pd.DataFrame:
    """A row for each replicate of each combination of the levels of J11, J12 and J22.

    Samples are numbered from 1, with J22 changing fastest.
    """
    distinct = [dict.fromkeys(np.atleast_1d(values).astype(float).tolist()) for values in levels]
    n_runs = replicates * np.prod([len(values) for values in distinct])
    if not 1 <= n_runs <= MAX_RUNS:
        raise UsageError(f"A sweep must have 1 to {MAX_RUNS:,} simulations, not {n_runs:,}.")
    rows = [
        (*triple, replicate + 1, "_".join(map(str, triple)))
        for replicate in range(replicates)
        for triple in itertools.product(*distinct)
    ]
    samples = pd.Index([str(k + 1) for k in range(len(rows))], name="sample")
    return pd.DataFrame(rows, samples, [*ADHESIONS, "replicate", "parameter_set"])


def run_sweep(
    sheet: pd.DataFrame, *, seed: int, scheduler: Any, **settings: Any
) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """Yield the final positions and types of each row of a :func:`sweep_sheet`."""
    from assaykit.compute.blocks import map_blocks
    from assaykit.spatial.adhesion import Run, evolve

    triples = sheet[list(ADHESIONS)].itertuples(index=False, name=None)
    runs = [
        Run(triple, seed=seed, replicate=replicate, **settings)
        for triple, replicate in zip(triples, sheet["replicate"], strict=True)
    ]
    return map_blocks(evolve, runs, label="Simulating", scheduler=scheduler)


def adhesion(
    j11: float | Sequence[float] = LEVELS,
    j12: float | Sequence[float] = LEVELS,
    j22: float | Sequence[float] = LEVELS,
    *,
    steps: int = 5_000_000,
    n_cells: int = 200,
    division: bool = False,
    replicates: int = 1,
    seed: int = 0,
    scheduler: Any = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Let two types of motile cells sort themselves by adhesion, in a periodic box.

    With time steps of 0.02, dx_i/dt = p_i + Σ J(type_i, type_j)·[e^(−r/14)/14 − e^(−2r)/2]·u_ij
    over the cells j within r < 1.5. u_ij is the unit vector to j, and p_i has length 0.005 and
    a new direction every 2,500 steps. A cell is of type 1 with probability 0.4.

    Parameters
    ----------
    j11, j12, j22
        Adhesion within type 1, across types and within type 2. Lists make a sweep over every
        combination; the defaults are the 512 of the published one.
    steps
        Patterns take about 1,500,000 steps to form.
    n_cells
        At the start. The box is [−10, 10]² for 200, and grows with the number.
    division
        Let each cell with fewer than four neighbours divide every 80,000 steps.
    replicates, seed
        A simulation depends only on its adhesions, its replicate number and the seed.
    scheduler
        A Dask scheduler's address or a ``distributed.Client``; by default threads are used.

    Returns
    -------
    cells, sheet
        As from :func:`read_cells`, and a row of parameters for each sample.

    References
    ----------
    Bhaskar, Zhang, Volkening, Sandstede and Wong, npj Syst Biol Appl 9:43 (2023).

    Examples
    --------
    >>> cells, sheet = adhesion(0.25, [0.01, 0.25], 0.25, steps=1_000)
    >>> len(cells), sheet["parameter_set"].tolist()
    (400, ['0.25_0.01_0.25', '0.25_0.25_0.25'])
    """
    sheet = sweep_sheet([j11, j12, j22], replicates)
    settings = {"steps": steps, "n_cells": n_cells, "division": division}
    finals = run_sweep(sheet, seed=seed, scheduler=scheduler, **settings)
    tables = [_table(*final, name) for name, final in zip(sheet.index, finals, strict=True)]
    return pd.concat(tables, ignore_index=True), sheet


def _table(points: np.ndarray, types: np.ndarray, name: str) -> pd.DataFrame:
    x, y = points.T
    return pd.DataFrame({"x": x, "y": y, "type": types.astype(str).astype(object), "sample": name})


def planted_tissues(
    *, n_patients: int = 24, images_each: int = 2, n_cells: int = 500, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tumour, immune and stromal cells, mixed in half of the patients and kept apart in the rest.

    Counts and type fractions vary between patients, but not with the pattern, so only the
    arrangement tells the two apart. Coordinates are in microns.

    Returns
    -------
    cells, sheet
        As from :func:`read_cells`, and each sample's ``patient`` and ``pattern``.

    Examples
    --------
    >>> cells, sheet = planted_tissues(n_patients=2, n_cells=100)
    >>> sheet["pattern"].tolist()
    ['mixed', 'mixed', 'compartmentalised', 'compartmentalised']
    """
    rng = np.random.default_rng(seed)
    tables, rows = [], {}
    for patient, pattern in zip(range(1, n_patients + 1), itertools.cycle(SEGREGATION)):
        segregation, immune_share = rng.uniform(*SEGREGATION[pattern]), rng.uniform(0.2, 0.5)
        for image in range(1, images_each + 1):
            name = f"P{patient:02}_{image}"
            size = round(n_cells * rng.uniform(0.8, 1.2))
            tables.append(_table(*_tissue(size, segregation, immune_share, rng), name))
            rows[name] = {"patient": f"P{patient:02}", "pattern": pattern}
    sheet = pd.DataFrame.from_dict(rows, orient="index").rename_axis("sample")
    return pd.concat(tables, ignore_index=True), sheet


def _tissue(
    n_cells: int, segregation: float, immune_share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    across = int(np.ceil(np.sqrt(1.1 * n_cells)))
    sites = np.column_stack(np.divmod(rng.choice(across**2, n_cells, replace=False), across))
    points = sites + rng.uniform(0.15, 0.85, (n_cells, 2))
    waves = np.cos(points @ rng.normal(0, 0.25, (2, 12)) + rng.uniform(0, 2 * np.pi, 12))
    field = waves.sum(axis=1)
    leaning = segregation * field / field.std() + rng.normal(size=n_cells)
    types = np.where(leaning > np.quantile(leaning, 1 - immune_share), "immune", "tumour")
    types[rng.random(n_cells) < 0.1] = "stroma"
    return (12 * points).round(2), types
