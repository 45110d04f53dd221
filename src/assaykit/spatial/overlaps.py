"""Notice a column that tells apart images, which would otherwise be pooled into one sample.

Cells of one image keep their distance, whatever their labels, and zones meet only at their
borders. Cells of different images take no notice of each other.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import pdtr

from assaykit.spatial.geometry import search_tree

# Words in a column's name that suggest images, and words that describe cells.
IMAGE_WORDS = {
    *("sample", "image", "img", "slide", "library", "roi", "section", "patient", "donor", "core"),
    *("fov", "scene", "scan", "file", "filename", "subject", "case", "batch", "acquisition"),
    *("region", "spot", "point", "field", "tile", "well", "site", "tma", "biopsy", "frame"),
    *("time", "timepoint", "step", "replicate", "mouse", "animal", "specimen"),
}
CELL_WORDS = {
    *("cell", "type", "celltype", "class", "phenotype", "lineage", "cluster", "leiden", "louvain"),
    *("kmeans", "niche", "phase", "count", "size", "area", "density", "distance", "dist", "qc"),
    *("border", "edge", "segmentation", "object"),
}
STATES = {"", "na", "nan", "true", "false", "yes", "no", "pos", "neg", "high", "low", "+", "-"}
STATES |= {"positive", "negative"}
SAMPLES_SEARCHED, CELLS_SEARCHED, NEIGHBOURS = 3, 10_000, 12
# Tiles have a smaller share of their cells' neighbours in another, and their bounding boxes add up
# to less than this many times the whole's.
INTERLEAVED, OVERLAP = 0.3, 1.25
# The share of a neighbourhood's area that one cell keeps to itself, from sparse tissue to dense.
CLOSE = np.array([0.005, 0.01, 0.02, 0.04])
# How strongly a column is shown to name images. Its cells' arrangement counts in standard errors.
BY_VALUES, BY_NAME_OR_ORDER, BY_CELLS = 1.0, 2.0, 4.4


@dataclass(frozen=True)
class Neighbours:
    """Pairs of near cells, closest first.

    ``area`` is the squared distance over that of the cell's furthest neighbour. Between cells that
    take no notice of each other it is uniform from 0 to 1, whatever the local density.
    """

    points: np.ndarray
    cell: np.ndarray
    other: np.ndarray
    area: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> "Neighbours":
        some = np.arange(0, len(points), len(points) // CELLS_SEARCHED + 1)
        distance, other = search_tree(points).query(points[some], min(NEIGHBOURS + 1, len(points)))
        row, rank = np.nonzero(other[:, :-1] != some[:, None])
        order = np.argsort(distance[row, rank], kind="stable")
        row, rank = row[order], rank[order]
        area = (distance[row, rank] / np.maximum(distance[row, -1], 1e-300)) ** 2
        return cls(points, some[row], other[row, rank], area)


def image_column(others: pd.DataFrame, cells: pd.DataFrame, samples: np.ndarray) -> str | None:
    """The column that most clearly splits a sample into parts that lie on top of each other."""
    if others.empty:
        return None
    points = cells[["x", "y"]].to_numpy()
    members = sorted(cells.groupby(samples, sort=False).indices.values(), key=len, reverse=True)
    neighbours = cache(lambda sample: Neighbours.of(points[members[sample]]))
    best, found = 0.0, None
    for name, column in others.items():
        if not isinstance(column.iloc[0], Hashable):
            continue
        for sample, codes in islice(_splits(column, members), SAMPLES_SEARCHED):
            rows = members[sample]
            evidence = _evidence(column, rows, codes, neighbours(sample))
            if evidence > best and not _follows_types(codes, cells["type"].iloc[rows]):
                best, found = evidence, str(name)
    return found


def _splits(column: pd.Series, members: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """The samples in which a column varies, each with its values as codes."""
    for sample, rows in enumerate(members):
        codes = pd.factorize(column.values[rows], use_na_sentinel=False)[0]
        if codes.max() >= max(len(rows) / 3, 1):  # A measurement, or the cells' names.
            return
        if codes.any():
            yield sample, codes


def _evidence(column: pd.Series, rows: np.ndarray, codes: np.ndarray, near: Neighbours) -> float:
    """How clearly a column's values, as ``codes`` for these rows, name images; 0 if not at all."""
    differ, sizes = codes[near.cell] != codes[near.other], np.bincount(codes)
    chance = (sizes * (sizes - 1)).sum() / len(codes) / (len(codes) - 1)
    if _keep_apart(near.area[differ]):
        # Grids of spots, one between the other's, do so and are still several images.
        closest = differ[: len(differ) // NEIGHBOURS]
        alternate = len(closest) > 50 and 0.1 < chance < 0.7 and closest.mean() > 0.99
        return BY_CELLS if alternate else 0.0
    if not _share_ground(codes, differ, near):
        return 0.0
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(column.name))
    words = {word.lower().removesuffix(end) for word in found for end in ("id", "s")}
    of_cells = bool(words & CELL_WORDS) or str(column.name).lower().startswith("num")
    # A flag on a few fragments of cells looks like a sparse second image.
    if (avoidance := _avoidance(differ, chance)) > BY_CELLS and not (of_cells and chance > 0.7):
        return avoidance
    # Of points that may lie anywhere, only the column shows whether it names images.
    if of_cells:
        return 0.0
    if words & IMAGE_WORDS or np.count_nonzero(np.diff(codes)) < len(sizes):
        return BY_NAME_OR_ORDER
    return BY_VALUES if _may_name_images(column, rows) else 0.0


def _keep_apart(areas: np.ndarray) -> bool:
    """Whether these pairs are very close far less often than those of two images would be."""
    # Most pairs are listed from both ends.
    seen, expected = (areas[:, None] < CLOSE).sum(axis=0) // 2, CLOSE * len(areas) / 2
    return bool(((seen < 0.55 * expected) & (pdtr(seen, expected) < 0.005)).any())


def _share_ground(codes: np.ndarray, differ: np.ndarray, near: Neighbours) -> bool:
    """Whether the parts lie within each other, unlike tiles, which at most share a seam."""
    lesser = differ[codes[near.cell] != np.bincount(codes).argmax()]
    if lesser.sum() > INTERLEAVED * len(lesser):
        return True
    # Images of a few clumps may cover the same ground and seldom meet.
    parts = pd.DataFrame(near.points).groupby(codes)
    covered = (parts.max() - parts.min()).prod(axis=1).sum()
    close = np.sum(near.area[differ] < CLOSE[-1])
    return bool(close > 1 and covered > OVERLAP * np.ptp(near.points, axis=0).prod())


def _avoidance(differ: np.ndarray, chance: float) -> float:
    """By how many standard errors the closest pairs share a value under half as often as chance."""
    n_pairs = np.geomspace(10, len(differ) // 2 + 10, 20).astype(int)
    alike = np.cumsum(~differ).take(2 * n_pairs - 1, mode="clip") // 2
    expected = chance * np.minimum(n_pairs, len(differ) / 2)
    shortfall = (expected - alike) / np.sqrt(expected * (1 - chance))
    return float(shortfall.max(initial=0, where=alike < expected / 2))


def _may_name_images(column: pd.Series, rows: np.ndarray) -> bool:
    """Whether a sample's values are its own, and words or equally common numbers, not states."""
    own = column.iloc[rows]
    counts = own.value_counts().rename(lambda value: str(value).lower())
    counts = counts[(counts > 0) & ~counts.index.isin(STATES)]
    if len(counts) < 2 or counts.mean() < 30:
        return False
    is_number = pd.notna(pd.to_numeric(counts.index, errors="coerce"))
    if is_number.all() and counts.std(ddof=0) > 0.3 * counts.mean():
        return False
    return bool(column.isin(own[:1]).sum() == own.isin(own[:1]).sum())


def _follows_types(codes: np.ndarray, types: pd.Series) -> bool:
    """Whether the values group or divide the cell types, as lineages do. Images share types."""
    pairs = pd.DataFrame({"value": codes, "type": types.to_numpy()}).drop_duplicates()
    return types.nunique() > 1 and len(pairs) == max(pairs.nunique())
