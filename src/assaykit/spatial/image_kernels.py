"""The compiled sum of Gaussians over the pixels of a persistence image."""

import math

import numpy as np

from assaykit.compute.kernel import kernel

# A Gaussian holds 1e-15 of its mass beyond this many standard deviations.
REACH = 8.0


@kernel
def _pixel_masses(value: float, axis: np.ndarray, masses: np.ndarray) -> tuple[int, int]:
    """Integrate a Gaussian over the pixels near it. ``axis`` is (start, pixel, σ), or σ = 0 to
    put everything in the one pixel."""
    if axis[2] == 0:
        masses[0] = 1.0
        return 0, 1
    centre, sigma = (value - axis[0]) / axis[1], axis[2] / axis[1]
    first = int(min(max(centre - REACH * sigma, 0.0), len(masses)))
    stop = int(min(max(centre + REACH * sigma + 1, 0.0), len(masses)))
    scale = 1 / (sigma * math.sqrt(2))
    below = math.erf((first - centre) * scale)
    for pixel in range(first, stop):
        above = math.erf((pixel + 1 - centre) * scale)
        masses[pixel] = (above - below) / 2
        below = above
    return first, stop


@kernel
def paint(points: np.ndarray, owners: np.ndarray, axes: np.ndarray, images: np.ndarray) -> None:
    """Add each (birth, persistence, weight) row of ``points`` to its owner's image."""
    across, up = np.empty(images.shape[1]), np.empty(images.shape[2])
    previous, left, right = np.nan, 0, 0
    for bar in range(len(points)):
        if points[bar, 0] != previous:
            previous = points[bar, 0]
            left, right = _pixel_masses(previous, axes[0], across)
        low, high = _pixel_masses(points[bar, 1], axes[1], up)
        near = up[low:high]
        for column in range(left, right):
            mass = points[bar, 2] * across[column]
            pixels = images[owners[bar], column, low:high]
            for pixel in range(len(near)):
                pixels[pixel] += mass * near[pixel]
