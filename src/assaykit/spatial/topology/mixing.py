"""Mixup barcodes: how much sooner one set's components and holes end when another is added."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from assaykit.errors import InputError, check_choice
from assaykit.spatial.topology.cloud import as_points, snap, tidy_bars
from assaykit.spatial.topology.faces import OUTER
from assaykit.spatial.topology.pairing import elder_merges
from assaykit.spatial.topology.planar import Edges, PlanarComplex


class Union:
    """The complex of both sets together, which any number of subsets can share."""

    def __init__(self, points: np.ndarray, filtration: str = "rips") -> None:
        self.cloud, self.filtration = snap(points, filtration), filtration
        self.graph = PlanarComplex(self.cloud.xy, filtration)
        self._faces = self.graph.faces_along_curve()
        self._centres = self.graph.centre.take(self._faces, axis=0)

    def subset(self, rows: np.ndarray | slice) -> tuple[PlanarComplex, np.ndarray, np.ndarray]:
        """The complex of some rows, its vertices in the union, and its face around each of ours."""
        chosen = np.zeros(self.graph.size, bool)
        chosen[self.cloud.vertex_of_row[rows]] = True
        vertices = chosen.nonzero()[0]
        part = PlanarComplex(self.cloud.xy.take(vertices, axis=0), self.filtration)
        around = np.full(len(self.graph.death), OUTER)
        around[self._faces] = part.faces_at(self._centres)
        return part, vertices, around

    def image_deaths(self, part: PlanarComplex, around: np.ndarray) -> np.ndarray:
        """When each hole of a subset is filled in the union: with the last face inside it."""
        open_until = np.zeros(len(part.death))
        np.maximum.at(open_until, around, self.graph.death)
        return part.hole_deaths(open_until)

    def mixup(self, rows: np.ndarray) -> list[np.ndarray]:
        """Unsorted triples of H0 and H1 in grid steps, empty bars too. Earlier rows are elder."""
        part, vertices, around = self.subset(rows)

        seniority = np.zeros(self.graph.size)
        np.maximum.at(seniority, self.cloud.vertex_of_row[rows], np.arange(len(rows), 0, -1.0))
        ending = vertices[_ending(part.tree, seniority[vertices])]
        absorbed_at = np.empty(self.graph.size)
        absorbed_at[_ending(self.graph.tree, seniority)] = self.graph.tree.length
        components = _triples(0.0, absorbed_at[ending], part.tree.length)

        deaths = self.image_deaths(part, around), part.hole_deaths(part.death)
        return [components, _triples(part.cuts.length, *deaths)]

    def tidy(self, barcodes: list[np.ndarray]) -> list[np.ndarray]:
        """Sorted barcodes in the caller's units."""
        return [tidy_bars(bars, self.cloud.tolerance, self.cloud.unit) for bars in barcodes]


def _ending(tree: Edges, seniority: np.ndarray) -> np.ndarray:
    return elder_merges(tree.ends, seniority)[:, 0]


def _triples(birth: np.ndarray | float, image_death: np.ndarray, death: np.ndarray) -> np.ndarray:
    bars = np.empty((len(death), 3))
    bars[:, 0], bars[:, 1], bars[:, 2] = birth, image_death.clip(birth, death), death
    return bars


def reading_order(points: np.ndarray) -> np.ndarray:
    """Row numbers sorted by x, then y."""
    return points.view(np.complex128)[:, 0].argsort()


def mixup(
    a: ArrayLike, b: ArrayLike, *, max_dim: int = 1, keep_order: bool = False
) -> list[np.ndarray]:
    """The exact mixup barcode of the points ``a`` with ``b`` added, in the plane.

    Each finite bar [b, d) of Rips(A) is matched with the bar [b, d′) that has the same birth
    simplex in the image of H(Rips(A)) → H(Rips(A ∪ B)), so b ≤ d′ ≤ d. The part d − d′ is its
    mixup: B bridged the gap, or filled the hole, that much earlier.

    Parameters
    ----------
    a, b
        Shapes (n, 2) and (m, 2); either may be empty. ``mixup(b, a)`` is the other direction.
    max_dim
        The highest degree, 0 or 1.
    keep_order
        All components are born together, so which d′ goes with which d depends on an order of
        ``a``: by x and then y, or with this option the order of its rows. Totals do not.

    Returns
    -------
    list of numpy.ndarray
        By degree, sorted (birth, image death, death) rows in the points' units.

    References
    ----------
    Wagner, Arustamyan, Wheeler and Bubenik (2024), Mixup barcodes: quantifying
    geometric-topological interactions between point clouds, arXiv:2402.15058.

    Examples
    --------
    A point in the middle fills a rectangle's hole as soon as it forms:

    >>> mixup([[0, 0], [3, 0], [3, 4], [0, 4]], [[1.5, 2]])[1].tolist()
    [[4.0, 4.0, 5.0]]
    """
    check_choice("max_dim", max_dim, (0, 1))
    first, second = as_points(a, "a"), as_points(b, "b")
    union = Union(np.concatenate((first, second)))
    rows = np.arange(len(first)) if keep_order else reading_order(first)
    return union.tidy(union.mixup(rows)[: max_dim + 1])


class MixupTotals(NamedTuple):
    """Summaries of one degree's triples (b, d′, d). Percentages are fractions from 0 to 1.

    Attributes
    ----------
    total, persistence, share
        Σ(d − d′), Σ(d − b) and their ratio. They do not depend on the order of points.
    total_percentage, mean_percentage
        The sum and the mean of (d − d′) / (d − b). Where births tie, as all do in H0, these do.
    """

    total: float
    persistence: float
    share: float
    total_percentage: float
    mean_percentage: float


def mixup_totals(bars: ArrayLike) -> MixupTotals:
    """Total mixup and percentages of one degree of :func:`mixup`; ratios are NaN without bars.

    Examples
    --------
    >>> totals = mixup_totals([[0, 1, 2], [0, 6, 6]])
    >>> totals.total, totals.share, totals.mean_percentage
    (1.0, 0.125, 0.25)
    """
    birth, image_death, death = as_points(bars, "bars", (3,)).T
    if not ((birth <= image_death) & (image_death <= death) & (birth < death)).all():
        raise InputError("Each bar needs birth ≤ image death ≤ death, and birth < death.")
    if not len(birth):
        return MixupTotals(0.0, 0.0, math.nan, 0.0, math.nan)
    lost, lifetime = death - image_death, death - birth
    total, persistence = float(lost.sum()), float(lifetime.sum())
    percentage = float((lost / lifetime).sum())
    return MixupTotals(total, persistence, total / persistence, percentage, percentage / len(birth))
