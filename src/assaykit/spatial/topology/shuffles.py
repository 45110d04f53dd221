"""Mixup against shuffled labels, which separates arrangement from abundance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from assaykit.compute.blocks import run_blocks
from assaykit.errors import UsageError
from assaykit.spatial.topology.cloud import as_points
from assaykit.spatial.topology.mixing import Union, reading_order

# Below this many points a shuffle is mostly Python, and threads only queue for the interpreter.
THREADS_FROM = 2_000
PROGRESS_FROM = 50_000
# Shares that differ by less than this differ by rounding alone.
TIE = 1e-9


@dataclass(frozen=True)
class MixupTest:
    """One direction's mixup beside that of shuffled labels. Arrays are by degree: H0, H1.

    Attributes
    ----------
    barcodes
        As :func:`mixup` returns them.
    total, share
        The observed Σ(d − d′), and that over Σ(d − b), which is NaN without bars.
    shuffled_total, shuffled_share
        The same for each shuffle, shape (n_shuffles, 2).
    ratio, total_ratio
        The share, and the total, over its mean in the shuffles. A ratio of 1 is as mixed as
        random labels, and one near 0 is segregated.
    z, pvalue
        Of the share among the shuffles that have one. The p-value is two-sided, and at least
        1 / (n_shuffles + 1).
    """

    barcodes: list[np.ndarray]
    total: np.ndarray
    share: np.ndarray
    shuffled_total: np.ndarray
    shuffled_share: np.ndarray
    ratio: np.ndarray
    total_ratio: np.ndarray
    z: np.ndarray
    pvalue: np.ndarray


def mixup_against_shuffles(
    a: ArrayLike, b: ArrayLike, *, n_shuffles: int = 99, seed: int = 0
) -> tuple[MixupTest, MixupTest]:
    """Compare mixup, in both directions, with that of the same points under shuffled labels.

    Raw mixup grows with the abundance of the other set. Shuffles keep every position and both
    counts, so the ratio to them measures arrangement alone. All share one complex of A ∪ B.

    Parameters
    ----------
    a, b
        Shapes (n, 2) and (m, 2).
    n_shuffles, seed
        The shuffles depend on the seed, not on row order, offset, unit or thread count.

    Returns
    -------
    tuple of MixupTest
        For ``a`` with ``b`` added, and for ``b`` with ``a`` added.

    Examples
    --------
    >>> points = np.random.default_rng(0).random((300, 2))
    >>> left = points[:, 0] < 0.5
    >>> test, _ = mixup_against_shuffles(points[left], points[~left])
    >>> bool(test.ratio[0] < 0.1), float(test.pvalue[0])
    (True, 0.01)
    """
    if not isinstance(n_shuffles, int | np.integer) or n_shuffles < 0:
        raise UsageError(f"n_shuffles must be a whole number of 0 or more, not {n_shuffles!r}.")
    first = as_points(a, "a")
    points = np.concatenate((first, as_points(b, "b")))
    union, rows = Union(points), reading_order(points)

    def shuffled_sums(number: int) -> list[np.ndarray]:
        shuffled = np.random.default_rng((seed, number)).permutation(rows)
        return [_sums(union, part) for part in (shuffled[: len(first)], shuffled[len(first) :])]

    label = "Shuffling labels" if len(points) >= PROGRESS_FROM else None
    serial = len(points) < THREADS_FROM
    sums = run_blocks(shuffled_sums, range(n_shuffles), label=label, serial=serial)
    null = np.reshape(sums, (n_shuffles, 2, 2, 2))
    in_first = rows < len(first)
    return _compare(union, rows[in_first], null[:, 0]), _compare(union, rows[~in_first], null[:, 1])


def _sums(union: Union, rows: np.ndarray) -> np.ndarray:
    """Σ(d − d′) and Σ(d − b), each by degree."""
    sums = np.empty((2, 2))
    for degree, (birth, image_death, death) in enumerate(bars.T for bars in union.mixup(rows)):
        lifetime = death - birth
        lasting = lifetime > union.cloud.tolerance
        sums[:, degree] = (death - image_death)[lasting].sum(), lifetime[lasting].sum()
    return sums * union.cloud.unit


def _compare(union: Union, rows: np.ndarray, null: np.ndarray) -> MixupTest:
    total, persistence = _sums(union, rows)
    with np.errstate(invalid="ignore", divide="ignore"):
        share, shuffled = total / persistence, null[:, 0] / null[:, 1]
        count = np.isfinite(shuffled).sum(axis=0)
        mean = np.nansum(shuffled, axis=0) / count
        deviation = np.sqrt(np.nansum((shuffled - mean) ** 2, axis=0) / (count - 1))
        # Centring on all labellings, the observed one too, keeps the test exact.
        middle = (mean * count + share) / (count + 1)
        extremes = (abs(shuffled - middle) >= abs(share - middle) - TIE).sum(axis=0)
        return MixupTest(
            barcodes=union.tidy(union.mixup(rows)),
            total=total,
            share=share,
            shuffled_total=null[:, 0],
            shuffled_share=shuffled,
            ratio=np.where(mean > TIE, share / mean, np.nan),
            total_ratio=np.where(mean > TIE, total * len(null) / null[:, 0].sum(axis=0), np.nan),
            z=np.where(deviation > TIE, (share - mean) / deviation, np.nan),
            pvalue=np.where(np.isfinite(middle), (1 + extremes) / (1 + count), np.nan),
        )
