"""Central power sums of vectors over genes: all that the permutation null depends on."""

from dataclasses import dataclass
from typing import Any

from assaykit.compute.backend import Backend
from assaykit.compute.blocks import spans

TILE_VALUES = 2**15


@dataclass(frozen=True)
class PowerSums:
    """Per vector: its mean, and the sums of the 2nd, 3rd and 4th powers about that mean."""

    mean: Any
    second: Any
    third: Any
    fourth: Any


def centre_rows(vectors: Any, backend: Backend) -> PowerSums:
    """Centre each row of a float64 array in place, and return its power sums."""
    xp = backend.xp
    sums = xp.empty((4, len(vectors)))
    rows_per_tile = len(vectors) if backend.is_gpu else 2 * TILE_VALUES // vectors.shape[1]
    for rows in spans(len(vectors), rows_per_tile):
        tile = vectors[rows]
        sums[0, rows] = tile.mean(axis=1)
        tile -= sums[0, rows, None]
        squares = tile * tile
        sums[1, rows] = squares.sum(axis=1)
        sums[2, rows] = xp.einsum("ij,ij->i", squares, tile)
        sums[3, rows] = xp.einsum("ij,ij->i", squares, squares)
    return PowerSums(*sums)


def sparse_power_sums(block: Any, gene_means: Any, backend: Backend) -> PowerSums:
    """Power sums of the rows of a float64 CSR matrix less ``gene_means``, from its non-zeros.

    An all-zero row is minus the gene means, whose sums are known. Each non-zero then replaces
    one term of those sums.
    """
    xp, genes = backend.xp, block.shape[1]

    def row_sums(values: Any) -> Any:
        return backend.sparse.csr_matrix((values, block.indices, block.indptr), block.shape) @ ones

    ones = xp.ones(genes)
    baseline = gene_means.mean() - gene_means
    base2, base3, base4 = ((baseline**power).sum() for power in (2, 3, 4))
    was = baseline[block.indices]
    now = was + block.data
    was2, now2 = was * was, now * now
    shift = row_sums(block.data) / genes
    raw2 = base2 + row_sums(now2 - was2)
    raw3 = base3 + row_sums(now2 * now - was2 * was)
    raw4 = base4 + row_sums(now2 * now2 - was2 * was2)
    sums = PowerSums(
        shift - gene_means.mean(),
        raw2 - genes * shift**2,
        raw3 - 3 * shift * raw2 + 2 * genes * shift**3,
        raw4 - 4 * shift * raw3 + 6 * shift**2 * raw2 - 3 * genes * shift**4,
    )
    # Where most of a sum has cancelled, as in a nearly constant row, take it from the full row.
    cancelled = xp.flatnonzero(sums.second < 1e-2 * (base2 + raw2))
    for part in spans(len(cancelled), 128):
        rows = cancelled[part]
        exact = centre_rows(block[rows].toarray() - gene_means, backend)
        for name, values in vars(exact).items():
            getattr(sums, name)[rows] = values
    return sums


def shape_factors(sums: PowerSums, genes: int, xp: Any) -> tuple[Any, Any]:
    """One side's factors in the null's skewness and kurtosis; see :func:`null_shape`."""
    second = xp.where(sums.second > 0, sums.second, 1.0)
    flat = 3 * (genes - 1) / (genes * (genes + 1))
    return sums.third / second / xp.sqrt(second), sums.fourth / second / second - flat


def null_shape(
    samples: tuple[Any, Any], signatures: tuple[Any, Any], genes: int
) -> tuple[Any, Any]:
    """Skewness and excess kurtosis, samples × signatures, over all permutations of the genes."""
    n = float(genes)
    skewness = samples[0][:, None] * (signatures[0] * ((n - 1) ** 0.5 * n / (n - 2)))
    kurtosis = samples[1][:, None] * (signatures[1] * (n * (n * n - 1) / ((n - 2) * (n - 3))))
    kurtosis -= 6 / (n + 1)
    return skewness, kurtosis
