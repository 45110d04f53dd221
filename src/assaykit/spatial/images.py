"""Persistence images, as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from assaykit.errors import InputError
from assaykit.notices import warn
from assaykit.spatial.image_grids import (
    ENOUGH_MASS,
    Range,
    Weight,
    WeightedBars,
    fit_grid,
    retained,
    weigh,
)


class PersistenceImage(TransformerMixin, BaseEstimator):
    """Turn each diagram into a vector of pixels.

    A bar (b, d) becomes a Gaussian at (b, p = d − b), scaled by its weight and integrated exactly
    over each pixel. Infinite bars are left out. Where every training birth is zero, as in H0, the
    image is a vector over persistence alone. A mixup bar (b, d′, d) has its weight multiplied by
    (d − d′) / p, so by default it weighs its mixup.

    A sample is one diagram, or a list of diagrams such as :func:`rips` returns, each position of
    which gets its own grid. A sample that is None gives a row of NaN.

    Parameters
    ----------
    resolution
        Pixels per axis, or (birth, persistence).
    pixel_size
        The side of a pixel, in place of ``resolution``.
    sigma
        The Gaussian's standard deviation (persim's ``sigma`` is a variance); by default one pixel.
    weight
        "persistence", "uniform", or a function of the arrays (birth, persistence).
    birth_range, persistence_range
        By default fitted: the range that holds all but 0.5% of the training weight at either end
        (from 0, for persistence), padded by 3σ.

    Attributes
    ----------
    grids_
        For each position, ``birth`` and ``persistence`` axes and the image's ``shape``.
    n_infinite_
        The number of infinite bars in the training diagrams.

    References
    ----------
    Adams et al., Persistence images, JMLR 18(8):1–35 (2017).

    Examples
    --------
    >>> diagrams = [[[1, 2], [1.5, 4]], [[2, 3]], []]
    >>> pixels = PersistenceImage(resolution=20).fit_transform(diagrams)
    >>> pixels.shape, pixels.sum(axis=1).round(1).tolist()
    ((3, 400), [3.5, 1.0, 0.0])
    """

    def __init__(
        self,
        *,
        resolution: int | tuple[int, int] = 50,
        pixel_size: float | None = None,
        sigma: float | None = None,
        weight: Weight = "persistence",
        birth_range: Range | None = None,
        persistence_range: Range | None = None,
    ) -> None:
        self.resolution = resolution
        self.pixel_size = pixel_size
        self.sigma = sigma
        self.weight = weight
        self.birth_range = birth_range
        self.persistence_range = persistence_range

    def fit(self, X: Sequence[Any], y: Any = None) -> Self:
        """Fit the ranges that were not given."""
        self._fit(self._weigh(X))
        return self

    def transform(self, X: Sequence[Any], *, n_cells: ArrayLike | None = None) -> np.ndarray:
        """Return (samples, pixels), birth axis first, divided by ``n_cells`` if that is given.

        Warns if the grids hold less than 90% of the weight.
        """
        check_is_fitted(self)
        return self._paint(X, self._weigh(X), n_cells)

    def fit_transform(
        self, X: Sequence[Any], y: Any = None, *, n_cells: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, then transform."""
        weighed = self._weigh(X)
        self._fit(weighed)
        return self._paint(X, weighed, n_cells)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names such as ``diagram0.pixel17``, by position in a sample's list of diagrams."""
        check_is_fitted(self)
        names = [
            f"diagram{at}.pixel{pixel}"
            for at, grid in enumerate(self.grids_)
            for pixel in range(int(np.prod(grid.shape)))
        ]
        return np.array(names, dtype=object)

    def retained_mass(self, X: Sequence[Any]) -> np.ndarray:
        """The share of the samples' weight that falls on each grid; 1 where there is none."""
        check_is_fitted(self)
        pairs = zip(self.grids_, self._weigh(X), strict=True)
        return np.array([retained(bars, grid.images(bars)) for grid, bars in pairs])

    def _weigh(self, X: Sequence[Any]) -> list[WeightedBars]:
        samples = [None if sample is None else _positions(sample) for sample in X]
        counts = {len(sample) for sample in samples if sample is not None}
        if len(counts) > 1:
            raise InputError("Every sample needs the same number of diagrams, in the same order.")
        return [
            weigh([sample and sample[at] for sample in samples], self.weight)
            for at in range(max(counts, default=0))
        ]

    def _fit(self, weighed: list[WeightedBars]) -> None:
        if not weighed:
            raise InputError("There are no diagrams to fit. Pass a list with one for each sample.")
        options = self.get_params()
        del options["weight"]
        self.grids_ = [fit_grid(bars, **options) for bars in weighed]
        self.n_infinite_ = sum(bars.n_infinite for bars in weighed)

    def _paint(
        self, X: Sequence[Any], weighed: list[WeightedBars], n_cells: ArrayLike | None
    ) -> np.ndarray:
        weighed = weighed or [weigh(X)] * len(self.grids_)  # Every sample is None.
        if len(weighed) != len(self.grids_):
            raise InputError(
                f"Each sample has {len(weighed)} diagrams, but had {len(self.grids_)} in fitting."
            )
        blocks = [grid.images(bars) for grid, bars in zip(self.grids_, weighed, strict=True)]
        if (least := min(map(retained, weighed, blocks))) < ENOUGH_MASS:
            warn(
                f"A persistence image holds only {least:.0%} of its bars' weight. Widen its "
                "ranges, or fit them on diagrams like these."
            )
        pixels = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
        if n_cells is not None:
            pixels /= np.maximum(np.reshape(n_cells, (len(pixels), 1)), 1)
        return pixels


def _positions(sample: Any) -> Sequence[Any]:
    """A sample's diagrams, whether it is one diagram or a list of them."""
    is_list = isinstance(sample, list | tuple) and len(sample) > 0
    return sample if is_list and (np.ndim(sample[0]) == 2 or np.size(sample[0]) == 0) else [sample]
