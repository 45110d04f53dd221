"""The mathematics of persistence images: weighted points, a fitted grid, and the pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from assaykit.errors import UsageError, check_choice
from assaykit.spatial.diagrams import as_bars, finite_mask
from assaykit.spatial.geometry import positive
from assaykit.spatial.image_kernels import paint

Weight = str | Callable[[np.ndarray, np.ndarray], ArrayLike]
Range = tuple[float, float]

WEIGHTS: dict[str, Callable[[np.ndarray, np.ndarray], ArrayLike]] = {
    "persistence": lambda birth, persistence: persistence,
    "uniform": lambda birth, persistence: 1.0,
}
COVERED = 0.995
PADDING = 3  # Standard deviations.
MAX_PIXELS = 2_000
ENOUGH_MASS = 0.9


@dataclass(frozen=True)
class WeightedBars:
    """The finite bars of many diagrams, as (birth, persistence, weight) rows.

    ``owners`` numbers each bar's diagram, and ``missing`` marks the diagrams that were None.
    """

    points: np.ndarray
    owners: np.ndarray
    missing: np.ndarray
    n_infinite: int


def weigh(diagrams: Sequence[ArrayLike | None], weight: Weight = "persistence") -> WeightedBars:
    """Pool and weigh diagrams. A mixup bar's weight is multiplied by its mixed share."""
    if isinstance(weight, str):
        check_choice("weight", weight, WEIGHTS)
        weight = WEIGHTS[weight]
    checked = [as_bars([] if diagram is None else diagram) for diagram in diagrams]
    filled = [bars for bars in checked if len(bars)]
    if len({bars.shape[1] for bars in filled}) > 1:
        raise UsageError("Mixup barcodes and ordinary diagrams cannot share one image grid.")
    bars = np.concatenate(filled) if filled else np.empty((0, 2))
    finite = finite_mask(bars)
    owners = np.repeat(np.arange(len(checked)), [len(one) for one in checked])[finite]
    bars = bars.compress(finite, axis=0)
    points = np.empty((len(bars), 3))
    points[:, 0], points[:, 1] = bars[:, 0], bars[:, -1] - bars[:, 0]
    points[:, 2] = weight(points[:, 0], points[:, 1])
    if bars.shape[1] == 3:
        points[:, 2] *= (bars[:, 2] - bars[:, 1]) / np.where(points[:, 1], points[:, 1], 1)
    if not np.isfinite(points[:, 2]).all():
        raise UsageError("The weight function must return a finite number for every bar.")
    missing = np.array([diagram is None for diagram in diagrams], dtype=bool)
    return WeightedBars(points, owners, missing, int((~finite).sum()))


@dataclass(frozen=True)
class Axis:
    """Equal pixels along birth or persistence, and the Gaussian's standard deviation."""

    start: float
    pixel: float
    n_pixels: int
    sigma: float

    @property
    def centres(self) -> np.ndarray:
        return self.start + self.pixel * (np.arange(self.n_pixels) + 0.5)


# Where all births are zero, one unblurred pixel stands for the birth axis.
NO_BIRTHS = Axis(start=0.0, pixel=0.0, n_pixels=1, sigma=0.0)


@dataclass(frozen=True)
class Grid:
    """The pixels of an image, birth axis first."""

    birth: Axis
    persistence: Axis

    @property
    def shape(self) -> tuple[int, int]:
        return self.birth.n_pixels, self.persistence.n_pixels

    def images(self, bars: WeightedBars) -> np.ndarray:
        """Integrate the bars' Gaussians over each pixel; a row per diagram, NaN if missing."""
        axes = np.array([[a.start, a.pixel, a.sigma] for a in (self.birth, self.persistence)])
        images = np.zeros((len(bars.missing), *self.shape))
        paint(bars.points, bars.owners, axes, images)
        images[bars.missing] = np.nan
        return images.reshape(len(images), self.shape[0] * self.shape[1])


def retained(bars: WeightedBars, images: np.ndarray) -> float:
    """The share of the bars' weight that their images hold; 1 if they have none."""
    weight = bars.points[:, 2].sum()
    return float(images.sum(axis=1)[~bars.missing].sum() / weight) if weight else 1.0


def fit_grid(
    bars: WeightedBars,
    *,
    resolution: int | tuple[int, int] = 50,
    pixel_size: float | None = None,
    sigma: float | None = None,
    birth_range: Range | None = None,
    persistence_range: Range | None = None,
) -> Grid:
    """Lay a grid over the bars; see :class:`PersistenceImage` for the options."""
    n_birth, n_persistence = np.broadcast_to(resolution, 2).tolist()
    births, lengths, weights = bars.points.T
    longest = _bulk(lengths, weights)[1] or 1.0
    persistence = _axis((0.0, longest), persistence_range, n_persistence, pixel_size, sigma)
    if birth_range is None and not births.any():
        return Grid(NO_BIRTHS, persistence)
    low, high = _bulk(births, weights)
    # Births that are all but equal, as on a lattice, must not be spread by their rounding errors.
    margin = max(longest / 10 - (high - low), 0) / 2
    birth = _axis((low - margin, high + margin), birth_range, n_birth, pixel_size, sigma)
    return Grid(birth, persistence)


def _bulk(values: np.ndarray, weights: np.ndarray) -> Range:
    """The range that leaves out half a percent of the weight at either end."""
    if not len(values):
        return 0.0, 0.0
    shares = np.abs(weights) if weights.any() else None
    ends = np.quantile(values, [1 - COVERED, COVERED], weights=shares, method="inverted_cdf")
    return float(ends[0]), float(ends[1])


def _axis(
    fitted: Range, declared: Range | None, n_pixels: int, pixel: float | None, sigma: float | None
) -> Axis:
    low, high = declared or fitted
    width = positive("The width of an image range", high - low)
    sigma = None if sigma is None else positive("sigma", sigma)
    positive("resolution", n_pixels)
    if pixel is not None:
        sigma = sigma or positive("pixel_size", pixel)
    elif sigma is None:
        # The padding is inside the resolution, but may not take more than half of it.
        sigma = width / (n_pixels if declared else max(n_pixels - 2 * PADDING, 2 * PADDING))
    if not declared:
        low, width = low - PADDING * sigma, width + 2 * PADDING * sigma
    if pixel is not None:
        n_pixels = max(int(np.ceil(width / positive("pixel_size", pixel) - 1e-9)), 1)
    if n_pixels > MAX_PIXELS:
        raise UsageError(
            f"An image axis would have {n_pixels:,} pixels, and the limit is {MAX_PIXELS:,}. "
            "Lower the resolution, or raise pixel_size."
        )
    return Axis(float(low), float(pixel or width / n_pixels), int(n_pixels), float(sigma))
