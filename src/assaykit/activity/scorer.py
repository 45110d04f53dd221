"""Score one block of samples: beta, and its null by exact moments, Monte Carlo or the t-test."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from assaykit.activity.moments import (
    TILE_VALUES,
    PowerSums,
    centre_rows,
    null_shape,
    shape_factors,
    sparse_power_sums,
)
from assaykit.activity.projection import Projection
from assaykit.activity.tails import HEAVY_KURTOSIS, SMALLEST_PVALUE, johnson_pvalue
from assaykit.compute.backend import Backend, get_backend
from assaykit.compute.blocks import spans
from assaykit.errors import UsageError, check_choice
from assaykit.stats.groups import t_pvalue

if TYPE_CHECKING:
    from assaykit.activity.monte_carlo import MonteCarlo

STATISTICS = ("beta", "se", "zscore", "pvalue", "heavy_tailed")
_NEGLIGIBLE = 1e-12
# Densities above which a dense product, a tile at a time, beats the sparse one.
_DENSE_ABOVE = 0.03
_DENSE_ROUNDS_ABOVE = 0.3
_PRODUCTS_PER_SECOND = 2e10


@dataclass(frozen=True)
class Settings:
    """The options of :func:`~assaykit.activity.ridge` that apply to each block."""

    n_rand: int | None = None
    seed: int = 0
    rng_method: str = "srand"
    sparse_mode: bool | None = None
    col_center: bool = True
    col_scale: bool = True

    def __post_init__(self) -> None:
        check_choice("rng_method", self.rng_method, ("srand", "mt19937", "gsl"))
        if self.n_rand is not None and (self.n_rand < 0 or self.n_rand != int(self.n_rand)):
            raise UsageError(f"n_rand must be a whole number, at least 0, not {self.n_rand}.")
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"The seed must be between 0 and {2**32 - 1}, not {self.seed}.")


def ridge_backend(name: str, samples: int, shape: tuple[int, ...], n_rand: int | None) -> Backend:
    """The backend for scoring samples against signatures of this shape."""
    products = samples * shape[0] * shape[1] * (n_rand or 1)
    return get_backend(name, core_seconds=products / _PRODUCTS_PER_SECOND)


class Scores(NamedTuple):
    """Samples × signatures on the backend, and the rows of the block's constant samples."""

    beta: Any
    se: Any
    zscore: Any
    pvalue: Any
    heavy_tailed: Any
    constant: list[int]


@dataclass(frozen=True)
class Scorer:
    """A pure function of a samples × genes block, from which ``gene_means`` are subtracted."""

    projection: Projection
    gene_means: np.ndarray
    settings: Settings
    backend: Backend

    def __call__(self, block: Any) -> Scores:
        xp, genes, settings = self.backend.xp, block.shape[1], self.settings
        if sparse.issparse(block) and settings.sparse_mode is not False:
            samples = self.backend.sparse.csr_matrix(_canonical(block))
            sums = sparse_power_sums(samples, self._gene_means, self.backend)
            product = self._sparse_product(samples)
        else:
            dense = block.toarray() if sparse.issparse(block) else block
            samples, sums = self._centred(self.backend.to_device(dense))
            product = samples @ self.projection.centred.T
        deviation = xp.sqrt(sums.second / (genes - 1))
        size = xp.abs(sums.mean) + float(np.abs(self.gene_means).max())
        is_constant = deviation <= _NEGLIGIBLE * xp.maximum(size, 1)
        product[is_constant] = 0
        squares = xp.where(is_constant, 0.0, sums.second)
        scale = xp.where(is_constant, 1.0, deviation) if settings.col_scale else xp.ones(len(size))
        mean = xp.zeros(len(size)) if settings.col_center else sums.mean
        # In the samples' own units: the null's mean, and its spread over all permutations.
        centre = mean[:, None] * self.projection.row_sums
        spread = xp.sqrt(squares / (genes - 1))[:, None] * xp.sqrt(self.projection.squares)
        beta, heavy_tailed = product + centre, xp.zeros(product.shape, dtype=bool)
        if settings.n_rand is None:
            se, zscore = spread, _ratio(product, spread, xp)
            pvalue, heavy_tailed = self._exact_pvalue(zscore, sums)
        elif settings.n_rand == 0:
            se, zscore, pvalue = self._t_test(beta, squares + genes * mean**2)
        else:
            se, zscore, pvalue = self._sampled(samples, product, centre, spread)
        pvalue[se == 0] = 1
        arrays = beta / scale[:, None], se / scale[:, None], zscore, pvalue, heavy_tailed & (se > 0)
        return Scores(*arrays, xp.flatnonzero(is_constant).tolist())

    @cached_property
    def _gene_means(self) -> Any:
        return self.backend.xp.asarray(self.gene_means)

    def _centred(self, dense: Any) -> tuple[Any, PowerSums]:
        xp = self.backend.xp
        samples = xp.array(dense, dtype=xp.float64, order="C")
        samples -= self._gene_means
        return samples, centre_rows(samples, self.backend)

    def _stays_sparse(self, samples: Any, limit: float) -> bool:
        density = samples.nnz / (samples.shape[0] * samples.shape[1])
        return bool(self.settings.sparse_mode) or density < limit

    def _sparse_product(self, samples: Any) -> Any:
        weights = self.projection.centred
        # With few signatures, filling a dense tile costs more than the whole sparse product.
        if self._stays_sparse(samples, _DENSE_ABOVE + 2 / len(weights)):
            product = samples @ self.projection.by_gene
        else:
            tiles = spans(
                samples.shape[0], 2**26 // samples.shape[1] if self.backend.is_gpu else 256
            )
            product = self.backend.xp.vstack([samples[t].toarray() @ weights.T for t in tiles])
        product -= weights @ self._gene_means
        return product

    def _exact_pvalue(self, zscore: Any, sums: PowerSums) -> tuple[Any, Any]:
        xp, genes = self.backend.xp, len(self.gene_means)
        third, fourth = shape_factors(sums, genes, xp)
        pvalue, is_heavy = xp.empty_like(zscore), xp.empty(zscore.shape, dtype=bool)
        tile = 2**24 if self.backend.is_gpu else TILE_VALUES
        tail = self.backend.elementwise(johnson_pvalue)
        for rows in spans(len(zscore), tile // zscore.shape[1]):
            shape = null_shape((third[rows], fourth[rows]), self.projection.shape_factors, genes)
            pvalue[rows] = tail(zscore[rows], *shape)
            is_heavy[rows] = shape[1] > HEAVY_KURTOSIS
        return pvalue, is_heavy

    def _t_test(self, beta: Any, squares: Any) -> tuple[Any, Any, Any]:
        xp, fit = self.backend.xp, self.projection
        freedom = max(len(self.gene_means) - beta.shape[1], 1)
        explained = (beta * (beta @ fit.gram + 2 * fit.lambda_ * beta)).sum(axis=1)
        se = xp.sqrt(xp.maximum(squares - explained, 0)[:, None] / freedom * fit.inverse_diagonal)
        zscore = _ratio(beta, se, xp)
        pvalue = t_pvalue(self.backend.to_host(zscore), freedom)
        return se, zscore, xp.asarray(np.maximum(pvalue, SMALLEST_PVALUE))

    @cached_property
    def _monte_carlo(self) -> "MonteCarlo":
        # Imported here, as only this test needs Numba.
        from assaykit.activity.monte_carlo import MonteCarlo
        from assaykit.activity.shuffles import permutations

        genes, rounds = len(self.gene_means), int(self.settings.n_rand or 0)
        table = permutations(
            genes, rounds, seed=self.settings.seed, rng_method=self.settings.rng_method
        )
        return MonteCarlo(self.projection, table, self._gene_means, self.backend)

    def _sampled(
        self, samples: Any, product: Any, centre: Any, spread: Any
    ) -> tuple[Any, Any, Any]:
        xp, sampler = self.backend.xp, self._monte_carlo
        # Exact ties, common in very sparse samples, must not depend on rounding.
        reach = xp.abs(product + centre) - 1e-11 * (spread + xp.abs(centre))
        if not hasattr(samples, "nnz"):
            tally = sampler.tally_dense(samples, centre, reach)
        elif self._stays_sparse(samples, _DENSE_ROUNDS_ABOVE) and not self.backend.is_gpu:
            tally = sampler.tally_sparse(samples, centre, reach)
        else:
            tally = sampler.tally_dense(self._centred(samples.toarray())[0], centre, reach)
        rounds = len(sampler.rounds)
        null_mean = tally[0] / rounds
        se = xp.sqrt(xp.maximum(tally[1] / rounds - null_mean**2, 0))
        se[(spread == 0) | (se < 1e-7 * spread)] = 0
        return se, _ratio(product - null_mean, se, xp), (1 + tally[2]) / (rounds + 1)


def _ratio(value: Any, se: Any, xp: Any) -> Any:
    return value / xp.where(se > 0, se, xp.inf)


def _canonical(block: Any) -> sparse.csr_matrix:
    """Float64 CSR with one entry a cell, leaving the caller's matrix as it is."""
    block = sparse.csr_matrix(block, dtype=np.float64)
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block
