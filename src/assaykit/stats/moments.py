"""Counts, means and centred sums of squares, which can be merged across blocks of samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# Values in a tile: its float64 copy and one temporary stay in a core's own cache.
TILE_VALUES = 1 << 16
# A spread this small beside the mean is the rounding of the mean itself.
ROUNDING = 1e-13


@dataclass(frozen=True)
class Moments:
    """Per feature: the number of observed values, their mean, and Σ(x − mean)², in float64.

    The mean is 0 where nothing was observed. ``count`` may be any shape that broadcasts.
    """

    count: Any
    mean: Any
    squares: Any

    def __getitem__(self, where: Any) -> "Moments":
        return Moments(self.count[where], self.mean[where], self.squares[where])

    @property
    def variance(self) -> Any:
        """With divisor n − 1; NaN below two values, and exactly 0 for a constant feature."""
        spread = np.where(self.is_constant, 0.0, self.squares)
        return spread / np.where(self.count > 1, self.count - 1, np.nan)

    @property
    def observed_mean(self) -> Any:
        """The mean, with NaN where nothing was observed."""
        return np.where(self.count > 0, self.mean, np.nan)[()]

    @property
    def is_constant(self) -> Any:
        return self.squares <= self.count * (ROUNDING * self.mean) ** 2

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of samples together (Chan, Golub and LeVeque, 1983)."""
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        gap = other.mean - self.mean
        squares = self.squares + other.squares + gap * gap * (self.count * share)
        return Moments(count, self.mean + gap * share, squares)


def membership(codes: ArrayLike, n_groups: int) -> Any:
    """The sparse 0/1 matrix of (groups, samples), whose product sums every group at once."""
    from scipy import sparse

    codes = np.asarray(codes)
    parts = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
    return sparse.csc_matrix(parts, shape=(n_groups, len(codes))).tocsr()


def tile_moments(tile: Any, members: Any = None, codes: Any = None, *, xp: Any = np) -> Moments:
    """Moments of each group of rows, (groups, features). Overwrites ``tile``.

    ``tile`` is float64, (samples, features), with NaN for missing values. Its rows are one group,
    or else the groups of a :func:`membership`, from which ``codes`` picks each row's.
    """
    if members is None:
        members, codes = xp.ones((1, len(tile))), slice(None)
    total = members @ tile
    missing = None if xp.isfinite(total).all() else xp.isnan(tile)
    if missing is None:
        count = members @ xp.ones((len(tile), 1))
    else:
        tile[missing] = 0
        total = members @ tile
        count = members @ (~missing).astype(xp.float64)
    mean = total / xp.maximum(count, 1)
    tile -= mean[codes]
    if missing is not None:
        tile[missing] = 0
    tile *= tile
    return Moments(count, mean, members @ tile)


def group_moments(values: Any, members: Any) -> Moments:
    """Moments of (groups, features), given the groups' :func:`membership`. NaN is skipped."""
    codes = None if members is None else members.tocsc().indices
    count, mean, squares = np.empty(
        (3, 1 if members is None else members.shape[0], values.shape[1])
    )
    width = max(TILE_VALUES // max(len(values), 1), 16)
    for start in range(0, values.shape[1], width):
        at = np.s_[:, start : start + width]
        tile = values[at].astype(np.float64, order="K" if members is None else "C")
        part = tile_moments(tile, members, codes)
        count[at], mean[at], squares[at] = part.count, part.mean, part.squares
    return Moments(count, mean, squares)


def moments(values: ArrayLike) -> Moments:
    """Moments of each column of a (samples, features) array, skipping NaN.

    >>> moments([[1.0, 5.0], [3.0, np.nan]]).mean
    array([2., 5.])
    """
    values = np.asarray(values)
    table = values.reshape(len(values), int(np.prod(values.shape[1:])))
    found = group_moments(table, None)
    return Moments(*(part.reshape(values.shape[1:])[()] for part in vars(found).values()))
