"""A cohort's families as feature sets, with images whose ranges each fold fits for itself."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from assaykit.spatial.cohort import Cohort
from assaykit.spatial.image_grids import fit_grid, weigh
from assaykit.spatial.options import IMAGE_FAMILIES

# Pixels that stay below this share of their image's brightest hold nothing to learn from.
FAINT = 1e-4


class FamilyImages(TransformerMixin, BaseEstimator):
    """Images of a family's diagrams, a block of columns each. A sample is (diagrams, divisor)."""

    def __init__(self, resolution: int, sigma: float | None, weight: Any) -> None:
        self.resolution, self.sigma, self.weight = resolution, sigma, weight

    def fit(self, X: Sequence[Any], y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Sequence[Any], y: Any = None) -> pd.DataFrame:
        weighed = self._weigh(X)
        self.grids_ = [
            fit_grid(bars, resolution=self.resolution, sigma=self.sigma) for bars in weighed
        ]
        images = self._images(X, weighed)
        self.bright_ = [_bright(pixels) for pixels in images]
        return _blocks([pixels[:, kept] for pixels, kept in zip(images, self.bright_, strict=True)])

    def transform(self, X: Sequence[Any]) -> pd.DataFrame:
        images = self._images(X, self._weigh(X))
        return _blocks([pixels[:, kept] for pixels, kept in zip(images, self.bright_, strict=True)])

    def _weigh(self, X: Sequence[Any]) -> list[Any]:
        parts = zip(*(diagrams for diagrams, _ in X), strict=True)
        return [weigh(part, self.weight) for part in parts]

    def _images(self, X: Sequence[Any], weighed: list[Any]) -> list[np.ndarray]:
        divisors = np.array([[divisor] for _, divisor in X])
        pairs = zip(self.grids_, weighed, strict=True)
        return [grid.images(bars) / divisors for grid, bars in pairs]


def _bright(pixels: np.ndarray) -> np.ndarray:
    peaks = np.fmax.reduce(np.abs(pixels), axis=0, initial=0.0)
    return np.flatnonzero(peaks > FAINT * peaks.max()) if peaks.any() else np.arange(1)


def _blocks(blocks: Sequence[np.ndarray]) -> pd.DataFrame:
    """Blocks side by side, under two-level columns, so that each is scaled by one number."""
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    columns = pd.MultiIndex.from_arrays([owners, np.arange(len(owners))])
    return pd.DataFrame(np.hstack(blocks), columns=columns)


def feature_sets(
    cohort: Cohort, samples: pd.Index, images: FamilyImages, *, per_cell: bool
) -> dict[str, Any]:
    """Each family as ``compare`` takes it: a table, or diagrams with their transformer."""
    rows = cohort.samples.get_indexer(samples)
    counts = cohort.survey.counts.sum(axis=1).to_numpy()
    divisors = counts if per_cell else np.ones(len(counts))
    sets: dict[str, Any] = {}
    for family, table in cohort.tables.items():
        sets[family] = table.loc[samples].dropna(axis=1, how="all")
        if family in IMAGE_FAMILIES:
            parts = pd.factorize(table.columns.str.rpartition(".").get_level_values(0))[0]
            pixels = table.to_numpy()[rows] / divisors[rows, None]
            sets[family] = _blocks([pixels[:, parts == part] for part in range(parts.max() + 1)])
    for family in cohort.families:
        if family not in sets and (parts := cohort.diagrams(IMAGE_FAMILIES.get(family, ""))):
            data = [([part[row] for part in parts.values()], divisors[row]) for row in rows]
            sets[family] = data, images
    return sets
