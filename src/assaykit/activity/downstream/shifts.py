"""Rank correlation of two fields over tissue, tested against all shifts of one of them.

For centred fields a and b, the sum S = Σ aᵢbᵢ keeps its variance, but loses its cause, when a is
moved in space. Over all shifts h that variance is Σ Rₐ(h) R_b(h) / N(h), where R sums a field's
products over the N(h) pairs that lie h apart, and comes from a Fourier transform on a grid
(Clifford, Richardson and Hémon, Biometrics 45:123, 1989). Student's law with that variance reaches
p-values far below 1 / DRAWS, but is too light-tailed for fields with one or two hot spots. So the
p-value is never less than the share of drawn shifts that give as high a sum.

Spots with more RNA show more of every gene and have larger scores, which would link any two fields.
So both are first cleared of what the spots' depth explains.
"""

import numpy as np
from scipy import fft, special

from assaykit.activity.downstream.slides import spacing

MIN_POINTS = 10
DRAWS = 1_000
# Shifts flatter one large hot spot, which they push off the slide. Set on simulations of those.
_MARGIN = 2
_MAX_BINS_PER_POINT = 6
_WIDEST_GAP = 8
_MAX_DEGREE = 8


def centred_ranks(fields: np.ndarray) -> np.ndarray:
    """Mid-ranks along each row, scaled to lie within ±0.5. No value may be negative."""
    rows, count = fields.shape
    # Non-negative floats sort as their bits do. With positions in the low half of a word, one
    # plain sort replaces an argsort, which is several times slower on ties.
    keys = np.abs(fields, dtype=np.float32).view(np.uint32).astype(np.int64, order="C") << 32
    keys |= np.arange(rows * count).reshape(rows, count)
    keys.sort(axis=1)
    values = keys >> 32
    is_new = np.ones((rows, count), dtype=bool)
    np.not_equal(values[:, 1:], values[:, :-1], out=is_new[:, 1:])
    starts = np.flatnonzero(is_new)
    lengths = np.diff(starts, append=rows * count)
    middles = (starts % count + (lengths - count) / 2) / count
    ranks = np.empty(rows * count, np.float32)
    ranks[keys.ravel() & 0xFFFFFFFF] = np.repeat(middles.astype(np.float32), lengths)
    return ranks.reshape(rows, count)


def _depth_trends(depth: np.ndarray) -> np.ndarray:
    """Orthonormal, centred rows that span polynomials in the ranks of each measure of depth."""
    # More points can show a finer trend, and would mistake it for a link.
    degree = min(int(len(depth) ** 0.25), _MAX_DEGREE)
    ranks = 2 * centred_ranks(depth.T).astype(float)
    terms = np.vstack([np.polynomial.legendre.legvander(row, degree).T[1:] for row in ranks])
    terms -= terms.mean(axis=1, keepdims=True)
    sizes, axes = np.linalg.eigh(terms @ terms.T)
    varies = sizes > 1e-9 * len(depth)
    return ((axes[:, varies] / np.sqrt(sizes[varies])).T @ terms).astype(np.float32)


class Lattice:
    """One slide's points on a grid that is about as fine as they are dense."""

    def __init__(
        self, points: np.ndarray, depth: np.ndarray, radius: float, rng: np.random.Generator
    ) -> None:
        self.count, self.trends = len(points), _depth_trends(depth)
        # A sum over neighbours hardly changes within a third of its radius.
        width = max(spacing(points, 3), radius / 3)
        while True:
            rows, columns = (_bins(axis, width) for axis in points.T)
            self.shape = rows.max() + 1, columns.max() + 1
            if np.prod(self.shape) <= _MAX_BINS_PER_POINT * self.count + 1000:
                break
            width *= 1.25
        self.bins = rows * self.shape[1] + columns
        self.padded = [fft.next_fast_len(2 * side - 1, real=True) for side in self.shape]
        pairs = self._lagged(self._spectra(np.ones((1, self.count))))[0].round()
        # A shift carries one random point onto another, so larger overlaps are drawn more often.
        start, end = rng.integers(self.count, size=(2, 2 * DRAWS))
        moves = np.array([rows[end] - rows[start], columns[end] - columns[start]])
        self.moves = moves[:, np.argsort(~moves.any(axis=0), kind="stable")[:DRAWS]]
        overlaps = pairs[tuple(self.moves * np.where(self.moves[0] < 0, -1, 1))]
        self.gains = np.sqrt(self.count / overlaps)
        pairs[0, 0] -= self.count
        weights = np.divide(1, pairs, out=np.zeros_like(pairs), where=pairs > 0)
        # Only shifts down the grid are kept; each also stands for its opposite.
        weights[1:] *= 2
        self.weights = weights.astype(np.float32)

    def adjusted_ranks(self, fields: np.ndarray) -> np.ndarray:
        """Each row's ranks, less their trend with depth."""
        ranks = centred_ranks(fields)
        return ranks - ranks @ self.trends.T @ self.trends

    def _spectra(self, fields: np.ndarray) -> np.ndarray:
        grids = np.empty((len(fields), self.shape[0] * self.shape[1]), fields.dtype)
        for grid, field in zip(grids, fields, strict=True):
            grid[:] = np.bincount(self.bins, field, len(grid))
        by_row = fft.rfft(grids.reshape(-1, *self.shape), self.padded[1])
        return fft.fft(by_row, self.padded[0], axis=1, overwrite_x=True)

    def _lagged(self, spectra: np.ndarray) -> np.ndarray:
        power = spectra.real**2 + spectra.imag**2
        return fft.irfft(fft.ihfft(power, axis=1)[:, : self.shape[0]], self.padded[1])

    def sums(self, first: np.ndarray, second: np.ndarray, partners: np.ndarray) -> np.ndarray:
        """For ranks: Σab, Σa², Σb², the variance of Σab, and then Σab under each drawn shift.

        Each row b of ``second`` goes with the row a of ``first`` that ``partners`` names, and
        gives one column. The sums of several slides add up.
        """
        first, second = self.adjusted_ranks(first), self.adjusted_ranks(second)
        squares = _dot(first, first), _dot(second, second)
        spectra = self._spectra(first), self._spectra(second)
        lagged = [self._lagged(spectrum) for spectrum in spectra]
        for products, own in zip(lagged, squares, strict=True):
            products[:, 0, 0] -= own
        apart = _dot((lagged[0] * self.weights)[partners], lagged[1])
        # Never below the variance under a plain shuffle.
        df = self.count - 1 - len(self.trends)
        variance = squares[0][partners] * squares[1] / df + np.maximum(apart, 0)
        crossed = fft.irfft2(
            spectra[0].conj()[partners] * spectra[1], self.padded, overwrite_x=True
        )
        shifted = crossed[:, self.moves[0], self.moves[1]] * self.gains
        products = _dot(first[partners], second)
        return np.vstack([products, squares[0][partners], squares[1], variance, shifted.T])


def _bins(coordinates: np.ndarray, width: float) -> np.ndarray:
    """Bin numbers, with wide empty stretches, as between tissue cores, closed up."""
    filled, which = np.unique(
        np.rint((coordinates - coordinates.min()) / width), return_inverse=True
    )
    return np.minimum(np.diff(filled, prepend=0), _WIDEST_GAP).cumsum().astype(np.intp)[which]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).reshape(len(first), -1).sum(axis=1).astype(float)


def shift_test(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Partial Spearman's r, the number of independent points that it is worth, and P(r as high)."""
    products, first, second, variance = sums[:4]
    scale = np.where(variance > 0, first * second, np.nan)
    r, size = np.clip(products / np.sqrt(scale), -1, 1), 1 + scale / variance
    df = np.maximum(size - 2, 0.1)
    tail = special.stdtr(df, -r * np.sqrt(df / np.maximum(1 - r**2, 1e-12)))
    as_high = np.minimum(_MARGIN * (sums[4:] >= products).mean(axis=0), 1)
    return r, size, np.maximum(np.maximum(tail, as_high), np.finfo(float).tiny)
