"""Scans of homologs with planted effects and shifts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from assaykit.epistasis.notation import LETTERS, Substitutions
from assaykit.epistasis.problem import apply_link

AMINO_ACIDS = 20
STOP = LETTERS.index("*")


@dataclass(frozen=True)
class SimulatedScan:
    """``truth`` is indexed by mutation, with ``beta`` and ``shift_<condition>``.

    ``variants`` holds the noiseless ``true_score`` beside ``func_score``.
    """

    variants: pd.DataFrame
    truth: pd.DataFrame
    wildtypes: dict[str, str]


def simulate_scan(
    *,
    n_sites: int = 40,
    n_variants: int = 8_000,
    conditions: Sequence[str] = ("reference", "homolog"),
    n_replicates: int = 1,
    n_differences: int = 3,
    wildtype_latents: float | Sequence[float] = 0.5,
    shifted_share: float = 0.08,
    mean_substitutions: float = 2.5,
    alpha: float = 6.0,
    noise: float = 0.5,
    seed: int = 0,
) -> SimulatedScan:
    """Simulate libraries of random variants, scored through a sigmoid.

    Parameters
    ----------
    n_variants
        Rows per condition and replicate, besides one for the wildtype.
    conditions
        The first is the reference. The others differ from it at ``n_differences`` sites, which
        libraries mutate more often, as real ones do.
    shifted_share
        The share of missense mutations with a shift in each homolog. Shifts cluster by site.
    noise
        The scale of the noise, which has Student's t distribution with 5 degrees of freedom.

    Examples
    --------
    >>> simulate_scan(n_sites=5, n_variants=10).variants.shape
    (22, 4)
    """
    rng = np.random.default_rng(seed)
    every_site = np.arange(n_sites)
    wildtypes = np.tile(rng.integers(AMINO_ACIDS, size=n_sites), (len(conditions), 1))
    for letters in wildtypes[1:]:
        changed = rng.choice(n_sites, n_differences, replace=False)
        letters[changed] = (letters[changed] + rng.integers(1, 20, n_differences)) % AMINO_ACIDS
    shape = n_sites, len(LETTERS)
    beta = 0.2 - rng.gamma(1.2, 0.9, (n_sites, 1)) * rng.gamma(4, 0.25, shape)
    beta += rng.normal(0, 0.2, shape)
    beta[:, STOP] = -5
    beta[every_site, wildtypes] *= 0.2  # Natural differences are mild.
    hot = rng.random((len(conditions), n_sites, 1)) < 1.25 * shifted_share
    shifted = rng.random((len(conditions), *shape)) < np.where(hot, 0.6, shifted_share / 4)
    shifts = shifted * rng.choice([-1, 1], hot.shape) * rng.uniform(0.5, 1.6, shifted.shape)
    shifts[0] = shifts[:, :, STOP] = 0
    effects = beta + shifts
    effects[:, every_site, wildtypes[0]] = 0
    latents = np.broadcast_to(wildtype_latents, len(conditions))
    tables = []
    for replicate in range(n_replicates):
        for index, name in enumerate(conditions):
            drawn = _library(wildtypes, index, n_variants, mean_substitutions, rng)
            change = effects[index, drawn.site, drawn.mutant]
            change -= effects[index, drawn.site, drawn.wildtype]
            latent = latents[index] + np.bincount(drawn.row, change, drawn.n_rows)
            score = alpha * (apply_link("sigmoid", latent) - apply_link("sigmoid", latents[index]))
            error = noise * rng.standard_t(5, len(score)) * (np.arange(len(score)) > 0)
            table = {"condition": name, "aa_substitutions": drawn.text()}
            table |= {"func_score": score + error, "true_score": score}
            tables.append(pd.DataFrame(table | {"replicate": str(replicate + 1)}))
    variants = pd.concat(tables, ignore_index=True)
    site, mutant = np.nonzero(np.arange(len(LETTERS)) != wildtypes[0][:, None])
    names = Substitutions(
        len(site), drawn.sites, np.arange(len(site)), site, wildtypes[0, site], mutant
    ).text()
    truth = {"beta": beta[site, mutant]} | {
        f"shift_{name}": shift[site, mutant] + 0.0
        for name, shift in zip(conditions[1:], shifts[1:], strict=True)
    }
    return SimulatedScan(
        variants if n_replicates > 1 else variants.drop(columns="replicate"),
        pd.DataFrame(truth, pd.Index(names, name="mutation")),
        {
            name: "".join(LETTERS[code] for code in letters)
            for name, letters in zip(conditions, wildtypes, strict=True)
        },
    )


def _library(
    wildtypes: np.ndarray, condition: int, size: int, mean: float, rng: np.random.Generator
) -> Substitutions:
    """The wildtype, then random variants."""
    n_sites = wildtypes.shape[1]
    differs = (wildtypes != wildtypes[0]).any(axis=0)
    row = np.repeat(np.arange(1, size + 1), 1 + rng.poisson(mean - 1, size))
    site = rng.choice(n_sites, len(row), p=(1 + differs) / (1 + differs).sum())
    row, site = np.divmod(np.unique(row * n_sites + site), n_sites)
    own = wildtypes[condition, site]
    mutant = (own + rng.integers(1, AMINO_ACIDS, len(row))) % AMINO_ACIDS
    mutant[rng.random(len(row)) < 0.02] = STOP
    natural = wildtypes[rng.integers(len(wildtypes), size=len(row)), site]
    mutant = np.where((natural != own) & (rng.random(len(row)) < 0.3), natural, mutant)
    sites = [str(number + 1) for number in range(n_sites)]
    return Substitutions(size + 1, sites, row, site, own, mutant)


def simulate_counts(
    variants: pd.DataFrame, *, depth: float = 300, dispersion: float = 0.05, seed: int = 0
) -> pd.DataFrame:
    """Replace a simulated scan's scores with negative binomial counts around its true scores."""
    rng = np.random.default_rng(seed)
    wildtype = (variants["aa_substitutions"] == "").to_numpy()
    pre = rng.poisson(depth * np.where(wildtype, 1000, rng.gamma(3, 1 / 3, len(variants))))
    spread = np.where(wildtype, 1, rng.gamma(1 / dispersion, dispersion, len(variants)))
    post = rng.poisson(pre * 2 ** variants["true_score"].to_numpy() * spread)
    return variants.drop(columns="func_score").assign(pre_count=pre, post_count=post)
