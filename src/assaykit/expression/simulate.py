"""Expression studies with planted batch and label effects, for the demo, tests and benchmarks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from assaykit.compute.blocks import spans
from assaykit.errors import UsageError

ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Simulated:
    """A study and its truth.

    ``expression`` is samples × genes on the log scale. ``samples`` has the columns batch, label,
    patient, age and sex. ``effects`` is the planted tumour − normal difference. Each batch adds
    ``shifts`` and multiplies deviations from the gene's ``levels`` by ``scales``.
    """

    expression: pd.DataFrame
    samples: pd.DataFrame
    effects: pd.Series
    levels: pd.Series
    shifts: pd.DataFrame
    scales: pd.DataFrame

    def clean(self) -> pd.DataFrame:
        """The expression as it would be without batch effects."""
        batch = self.samples["batch"]
        expected = self.levels.to_numpy() + np.outer(
            self.samples["label"] == "tumour", self.effects
        )
        noise = self.expression - expected - self.shifts.loc[batch].to_numpy()
        return expected + noise / self.scales.loc[batch].to_numpy()


def simulate_study(
    n_samples: int = 240,
    n_genes: int = 1000,
    *,
    n_batches: int = 6,
    batch_shift: float = 0.6,
    batch_scale: float = 0.25,
    label_effect: float = 1.5,
    affected: float = 0.1,
    case_share: float = 0.7,
    imbalance: float = 0.0,
    n_factors: int = 5,
    uneven: bool = False,
    dtype: DTypeLike = "float32",
    seed: int = 0,
) -> Simulated:
    """Simulate log expression of tumour and normal samples from several batches.

    Parameters
    ----------
    batch_shift, batch_scale
        Standard deviations of each batch's shift in each gene, and of the log of its scale.
    label_effect, affected
        The typical tumour − normal difference, and the share of genes that have one.
    case_share, imbalance
        The share of tumours is ``case_share`` plus ``imbalance`` in every other batch, and minus
        it in the rest.
    n_factors
        Hidden biological programmes, which make genes correlate.
    uneven
        Give batches very different sizes, down to one sample, as TCGA's sites have.

    Examples
    --------
    >>> simulate_study(30, 100, n_batches=3).samples["batch"].value_counts().tolist()
    [10, 10, 10]
    """
    if not 1 <= n_batches <= n_samples:
        raise UsageError(f"n_batches must be between 1 and n_samples, not {n_batches}.")
    rng = np.random.default_rng(seed)
    batch = np.arange(n_samples) % n_batches
    if uneven:
        weights = rng.lognormal(0, 1.5, n_batches) * (np.arange(n_batches) < max(n_batches - 1, 1))
        batch[n_batches:] = rng.choice(n_batches, n_samples - n_batches, p=weights / weights.sum())
    batch = rng.permutation(batch)
    tumour = rng.random(n_samples) < case_share + imbalance * (-1.0) ** batch

    levels = rng.uniform(5, 11, n_genes)
    noise = rng.uniform(0.3, 0.7, n_genes)
    effects = label_effect * rng.choice([-1, 1], n_genes) * rng.uniform(0.5, 1.5, n_genes)
    effects[rng.random(n_genes) >= affected] = 0
    loadings = rng.normal(0, 0.2, (n_factors, n_genes))
    factors = rng.normal(size=(n_samples, n_factors))
    shifts = rng.normal(0, batch_shift, (n_batches, n_genes))
    scales = rng.lognormal(0, batch_scale, (n_batches, n_genes))
    values = np.empty((n_samples, n_genes), dtype)
    for rows in spans(n_samples, ROWS_AT_ONCE):
        block = rng.standard_normal(values[rows].shape) * noise + factors[rows] @ loadings
        block *= scales[batch[rows]]
        values[rows] = block + shifts[batch[rows]] + levels + np.outer(tumour[rows], effects)

    genes, batches = _names("gene", "G", n_genes), _names("batch", "site", n_batches)
    samples = _sample_sheet(batches[batch], tumour, rng)
    return Simulated(
        expression=pd.DataFrame(values, samples.index, genes, copy=False),
        samples=samples,
        effects=pd.Series(effects, genes),
        levels=pd.Series(levels, genes),
        shifts=pd.DataFrame(shifts, batches, genes, copy=False),
        scales=pd.DataFrame(scales, batches, genes, copy=False),
    )


def simulate_noise(
    n_samples: int = 400, n_genes: int = 10_000, *, n_batches: int = 10, seed: int = 0
) -> Simulated:
    """Noise and batch shifts, with 80% or 20% tumours in each batch and no tumour effect.

    Correcting it with the label as a covariate makes the label predictable from nothing.

    >>> float(simulate_noise(40, 50).effects.abs().max())
    0.0
    """
    return simulate_study(
        n_samples,
        n_genes,
        n_batches=n_batches,
        batch_scale=0,
        affected=0,
        case_share=0.5,
        imbalance=0.3,
        n_factors=0,
        seed=seed,
    )


def _names(kind: str, prefix: str, count: int) -> pd.Index:
    digits = len(str(count))
    return pd.Index([f"{prefix}{number + 1:0{digits}}" for number in range(count)], name=kind)


def _sample_sheet(
    batch: pd.Index, tumour: NDArray[np.bool_], rng: np.random.Generator
) -> pd.DataFrame:
    """In each batch, the first tumour and the first normal sample share a patient, and so on."""
    n = len(batch)
    sheet = pd.DataFrame(
        {"batch": batch, "label": np.where(tumour, "tumour", "normal")}, _names("sample", "S", n)
    )
    turn = sheet.groupby(["batch", "label"]).cumcount()
    patient = sheet.groupby(["batch", turn], sort=False).ngroup().to_numpy()
    return sheet.assign(
        patient=_names("patient", "P", n)[patient],
        age=rng.integers(30, 85, n)[patient],
        sex=rng.choice(["F", "M"], n)[patient],
    )
