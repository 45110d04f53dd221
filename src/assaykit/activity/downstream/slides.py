"""Slides: their coordinates in microns, and the sparse graph of neighbours on each."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import cKDTree

from assaykit import notices
from assaykit.activity.inputs import INPUT_COLUMN
from assaykit.activity.positions import COLUMN_PAIRS, SPATIAL
from assaykit.errors import InputError, UsageError
from assaykit.io.columns import find_column, labels, numbers, optional_column
from assaykit.io.matrix import Matrix
from assaykit.report.figures import thinned

CELL_RADIUS = 20.0
SPOT_RADIUS = 200.0
VISIUM_PITCH = 100.0
MAX_EDGES = 60_000_000
SLIDE_COLUMNS = (
    *(INPUT_COLUMN, f"{INPUT_COLUMN}_in_file", "sample_id"),
    *("slide", "slide_id", "library_id", "section"),
)
_WIDEST_CELL_SPACING = 40.0
# Spots lie at whole pixels, which must not decide whether a ring of them is within the radius.
_PIXEL_SLACK = 1.01


class Geometry(TypedDict, total=False):
    """Keywords that say what a neighbour is; the reference explains each."""

    radius: float | None
    microns_per_pixel: float | None
    spot_pitch: float | None
    slide: str | None


@dataclass(frozen=True)
class Slide:
    """The ``rows`` on one slide, their ``points`` in microns, and neighbours' ``distances``."""

    name: str
    rows: np.ndarray
    points: np.ndarray
    distances: sparse.csr_matrix

    def graph(self, weights: np.ndarray) -> sparse.csr_matrix:
        """The graph with other values on its edges."""
        edges = self.distances
        return sparse.csr_matrix((weights, edges.indices, edges.indptr), edges.shape)

    def weights(self, radius: float) -> sparse.csr_matrix:
        """exp(−d² / 2σ²), with σ half the radius."""
        return self.graph(np.exp(-2 * (self.distances.data / np.float32(radius)) ** 2))


@dataclass(frozen=True)
class Layout:
    """All slides, with the radius that joined neighbours and how microns were found."""

    slides: list[Slide]
    radius: float
    scale_source: str

    def positions(self, names: pd.Index) -> pd.DataFrame:
        """The slide and coordinates of each row."""
        points, slide = np.empty((len(names), 2)), np.empty(len(names), dtype=object)
        for one in self.slides:
            points[one.rows], slide[one.rows] = one.points, one.name
        columns = {"slide": slide, "x_um": points[:, 0], "y_um": points[:, 1]}
        return pd.DataFrame(columns, names.rename("name"))

    @property
    def facts(self) -> dict[str, float | str]:
        edges = sum(slide.distances.nnz for slide in self.slides)
        return {
            "radius_um": self.radius,
            "microns_from": self.scale_source,
            "slides": len(self.slides),
            "mean_neighbours": edges / sum(len(slide.rows) for slide in self.slides),
        }


def spacing(points: np.ndarray, neighbour: int = 1) -> float:
    """The median distance from a point to its nearest neighbour, or to a later one."""
    return _spacing(_tree(points), neighbour)


def _tree(points: np.ndarray) -> cKDTree:
    return cKDTree(points, balanced_tree=False, compact_nodes=False)


def _spacing(tree: cKDTree, neighbour: int = 1) -> float:
    return float(np.median(tree.query(tree.data[thinned(tree.n, 2000)], [neighbour + 1])[0]))


def lay_out(matrix: Matrix, geometry: Geometry) -> Layout:
    """Split rows into slides, convert to microns, and join the neighbours on each slide."""
    for name in ("radius", "microns_per_pixel", "spot_pitch"):
        if (value := geometry.get(name)) is not None and not 0 < value < np.inf:  # type: ignore[operator]
            raise UsageError(f"--{name.replace('_', '-')} must be positive, not {value}.")
    if geometry.get("microns_per_pixel") and geometry.get("spot_pitch"):
        raise UsageError("Give --microns-per-pixel or --spot-pitch, not both.")
    pixels = np.asarray(matrix.obsm[SPATIAL], dtype=float)[:, :2]
    if not (known := np.isfinite(pixels).all(axis=1)).all():
        raise InputError(
            f"{matrix.source} has no coordinates for {matrix.obs.index[known.argmin()]!r}. "
            "Leave out the spots without a position."
        )
    members = _slide_rows(matrix.obs, geometry.get("slide"))
    found = [_microns(matrix, rows, pixels[rows], geometry) for rows in members.values()]
    trees = [_tree(points) for points, _ in found]
    gaps = [_spacing(tree) for tree in trees if tree.n > 1]
    gap = float(np.median(gaps)) if gaps else np.inf
    are_spots = gap >= _WIDEST_CELL_SPACING
    usual = max(SPOT_RADIUS, gap) if are_spots else CELL_RADIUS if gap <= CELL_RADIUS else 1.5 * gap
    radius = geometry.get("radius") or float(f"{usual:.3g}")
    reach = radius * (_PIXEL_SLACK if are_spots and _is_regular(trees[0], gap) else 1 + 1e-9)
    _check_size(trees, reach)
    slides = [
        Slide(name, rows, tree.data, _distances(tree, reach))
        for (name, rows), tree in zip(members.items(), trees, strict=True)
    ]
    alone = sum(int((np.diff(slide.distances.indptr) == 0).sum()) for slide in slides)
    remedy = (
        f"The usual distance to the nearest is {gap:.3g} µm; raise --radius, or check the unit."
    )
    if alone == len(pixels):
        raise InputError(f"No spot or cell has a neighbour within {radius:g} µm. {remedy}")
    if alone > len(pixels) / 4:
        notices.warn(
            f"{alone:,} of {len(pixels):,} have no neighbour within {radius:g} µm. {remedy}"
        )
    return Layout(slides, float(radius), found[0][1])


def _is_regular(tree: cKDTree, gap: float) -> bool:
    """Whether points lie on an array, where the second neighbour is as near as the first."""
    return _spacing(tree, 2) < 1.05 * gap


def _slide_rows(obs: pd.DataFrame, slide: str | None) -> dict[str, np.ndarray]:
    found = [column for name in SLIDE_COLUMNS if (column := optional_column(obs, name))]
    columns = [column for column in found if 1 < obs[column].nunique() <= len(obs) / 2]
    columns = list(dict.fromkeys([*columns, *([find_column(obs, slide)] if slide else [])]))
    if not columns:
        return {"all": np.arange(len(obs))}
    keys = pd.DataFrame({name: labels(obs, name, allow_missing=True) for name in columns})
    groups = keys.groupby(columns, sort=False).indices
    return {
        "|".join(dict.fromkeys(key)) if isinstance(key, tuple) else str(key): rows
        for key, rows in groups.items()
    }


def _microns(
    matrix: Matrix, rows: np.ndarray, pixels: np.ndarray, geometry: Geometry
) -> tuple[np.ndarray, str]:
    """One slide's coordinates in microns, and where the unit came from."""
    obs = matrix.obs.iloc[rows]

    def columns(*names: str) -> np.ndarray | None:
        if not all(optional_column(obs, name) for name in names):
            return None
        values = np.column_stack([numbers(obs, name, allow_missing=True) for name in names])
        return None if np.isnan(values).any() else values

    grid = columns("array_col", "array_row")
    places = pixels if grid is None else grid
    if pd.Index(places[:, 0] + 1j * places[:, 1]).duplicated().mean() > 0.1:
        raise InputError(
            f"Many spots of {matrix.source} lie at the same place, so it seems to hold several "
            "slides. Name the column that tells them apart with --slide."
        )
    if scale := geometry.get("microns_per_pixel"):
        return pixels * scale, "the given microns per pixel"
    if (pitch := geometry.get("spot_pitch")) and len(rows) > 1:
        return pixels * (pitch / spacing(pixels)), "the given spot pitch"
    for pair in COLUMN_PAIRS:
        if pair[0].endswith("_um") and (points := columns(*pair)) is not None:
            return points, f"the columns {pair[0]} and {pair[1]}"
    if (scales := columns("microns_per_pixel")) is not None:
        return pixels * scales, "the recorded microns per pixel"
    if grid is not None and (scale := _visium_scale(grid, pixels)):
        return pixels * scale, "Visium's 100 µm spot pitch"
    raise InputError(
        f"The unit of the coordinates in {matrix.source} is unknown, and distances need microns. "
        "Pass --microns-per-pixel (1 if they are microns already), or --spot-pitch, the microns "
        "between adjacent spots."
    )


def _visium_scale(grid: np.ndarray, pixels: np.ndarray) -> float | None:
    """Microns per pixel, if the array is Visium's: hexagonal, with spots in every other column."""
    steps = np.linalg.lstsq(grid - grid.mean(axis=0), pixels - pixels.mean(axis=0))[0]
    column, row = np.linalg.norm(steps, axis=1)
    is_hexagonal = len(np.unique(grid.sum(axis=1) % 2)) == 1 and 1.65 * column < row < 1.82 * column
    return VISIUM_PITCH / (2 * column) if is_hexagonal else None


def _check_size(trees: list[cKDTree], reach: float) -> None:
    edges = sum(
        tree.n
        * tree.query_ball_point(tree.data[thinned(tree.n, 200)], reach, return_length=True).mean()
        for tree in trees
    )
    if edges > MAX_EDGES:
        raise InputError(
            f"A radius of {reach:.3g} µm joins about {edges:,.0f} pairs, over the limit of "
            f"{MAX_EDGES:,}. Lower --radius, or check the unit of the coordinates."
        )


def _distances(tree: cKDTree, reach: float) -> sparse.csr_matrix:
    first, second = tree.query_pairs(reach, output_type="ndarray").astype(np.int32).T
    lengths = np.hypot(*(axis[first] - axis[second] for axis in tree.data.T)).astype(np.float32)
    half = sparse.csr_matrix((lengths, (first, second)), (tree.n, tree.n))
    # The sum drops zeros, so points at one place are not neighbours.
    return sparse.csr_matrix(half + half.T)
