"""Notice a column that tells apart images, which would otherwise be pooled into one sample.

Its name or the order of its rows may show it. If neither does, the cells can: those of one image
keep their distance from each other, but not from those of another.
"""

import re
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from assaykit.spatial.geometry import nearest_distances, search_tree

# Words in the name of a column that suggest images, and names that may as well mean zones of one.
IMAGE_WORDS = {
    *("sample", "image", "img", "slide", "library", "roi", "section", "patient", "donor", "core"),
    *("fov", "scene", "scan", "file", "filename", "subject", "case", "batch", "acquisition"),
}
DOUBTFUL_NAME = re.compile(
    "(region|spot|point|field|tile|well|site|tma|biopsy|frame|time|timepoint|step|replicate|mouse"
    "|animal|specimen)[ ._]?(s|id|name|num|number)?",
    re.IGNORECASE,
)
# Parts of a sample overlap when their bounding boxes add up to this many times its own.
OVERLAP = 1.25
# Zones of one image meet only at their borders, so fewer cells than this lie nearest another's.
INTERLEAVED = 0.2
# The lowest percentile of the distance to the nearest cell, over its median: above SOLID in a
# segmented image, and about 0.12 among points that may lie anywhere.
SOLID, POINTLIKE = 0.4, 0.25
CLUMP = 8
STATES = [
    "",
    *[
        "na",
        "nan",
        "true",
        "false",
        "yes",
        "no",
        "pos",
        "neg",
        "positive",
        "negative",
        "high",
        "low",
        "+",
        "-",
    ],
]
SAMPLES_SEARCHED, CELLS_SEARCHED, CELLS_COMPARED = 3, 30_000, 3_000


def image_columns(
    others: pd.DataFrame, cells: pd.DataFrame, samples: np.ndarray, *, has_samples: bool
) -> Iterator[str]:
    """The columns that split a sample into parts that cover the same ground, as images would."""
    crowded = None
    for name, column in others.items():
        if not len(column) or not isinstance(column.iloc[0], Hashable):
            continue
        if _is_named_or_ordered(column, cells, samples, has_samples):
            yield str(name)
            continue
        crowded = _crowded_samples(cells, samples) if crowded is None else crowded
        for room, rows in crowded:
            # Of bare points, nothing shows whether a label is an image's or a cell's. So ask.
            is_suspect = room < POINTLIKE and _may_name_images(column, samples, rows)
            if _is_overlaid(column.iloc[rows], cells.iloc[rows], room, is_suspect):
                yield str(name)
                break


def _is_named_or_ordered(
    column: pd.Series, cells: pd.DataFrame, samples: np.ndarray, has_samples: bool
) -> bool:
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(column.name))
    words = {word.lower().removesuffix(end) for word in found for end in ("id", "s")}
    named = bool(words & IMAGE_WORDS or DOUBTFUL_NAME.fullmatch(str(column.name)))
    head = pd.factorize(column.iloc[:300])[0]
    if not named and np.count_nonzero(np.diff(head)) > 100:  # This spares a full pass.
        return False
    codes = pd.factorize(column)[0]
    if not 2 <= codes.max(initial=0) + 1 <= len(codes) / 3:
        return False
    changes = np.count_nonzero(np.diff(codes))
    if not named and changes > len(codes) / 3:
        return False
    parts = cells[["x", "y"]].groupby([samples, codes], sort=False)
    # Images are stored one after another.
    if not named and (changes >= parts.ngroups or _follows_types(codes, cells["type"])):
        return False
    low, high = parts.min(), parts.max()
    whole = (high.groupby(level=0).max() - low.groupby(level=0).min()).prod(axis=1)
    overlap = (high - low).prod(axis=1).groupby(level=0).sum() / whole
    if not (overlap > OVERLAP).any():
        return False
    if words & IMAGE_WORDS or not (named or has_samples):
        return True
    rows = samples == overlap.idxmax()
    return _interleaved(cells.loc[rows, ["x", "y"]].to_numpy(), codes[rows])


def _follows_types(codes: np.ndarray, types: pd.Series) -> bool:
    """Whether the values group or divide the cell types, as lineages do. Images share types."""
    pairs = pd.DataFrame({"value": codes, "type": types.to_numpy()}).drop_duplicates()
    return len(pairs) == max(pairs.nunique())


def _interleaved(points: np.ndarray, codes: np.ndarray, *, neighbours: int = 1) -> bool:
    some = slice(None, None, len(points) // 5_000 + 1)
    # Of coincident cells, either may come first.
    nearest = search_tree(points).query(points[some], k=neighbours + 1)[1]
    return bool((codes[nearest] != codes[some, None]).any(axis=1).mean() > INTERLEAVED)


def _crowded_samples(cells: pd.DataFrame, samples: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """The samples whose cells have the least room: that measure, and rows from the centre out."""
    points, found = cells[["x", "y"]].to_numpy(), []
    for rows in cells.groupby(samples, sort=False).indices.values():
        if len(rows) >= 20:
            away = np.abs(points[rows] - np.median(points[rows], axis=0)).max(axis=1)
            near = np.argpartition(away, min(len(rows), CELLS_SEARCHED) - 1)[:CELLS_SEARCHED]
            rows = rows[near[np.argsort(away[near])]]
            low, median = np.quantile(nearest_distances(points[rows[:CELLS_COMPARED]]), [0.01, 0.5])
            found.append((low / (median or 1), rows))
    found.sort(key=lambda one: one[0])
    return [one for one in found[:SAMPLES_SEARCHED] if one[0] < SOLID]


def _may_name_images(column: pd.Series, samples: np.ndarray, rows: np.ndarray) -> bool:
    """Whether a sample's values are its own, and words or equally common numbers, not states."""
    counts = column.iloc[rows].astype(str).str.lower().value_counts().drop(STATES, errors="ignore")
    if not 2 <= len(counts) <= len(rows) / 5:
        return False
    is_number = pd.notna(pd.to_numeric(counts.index, errors="coerce"))
    if is_number.all() and counts.std(ddof=0) > 0.3 * counts.mean():
        return False
    return bool((samples[column.isin(column.iloc[rows[:1]])] == samples[rows[0]]).all())


def _is_overlaid(column: pd.Series, cells: pd.DataFrame, room: float, is_suspect: bool) -> bool:
    """Whether cells that share a value are arranged as one image, unlike as many random cells."""
    codes = pd.factorize(column)[0]
    if not 2 <= codes.max() + 1 <= len(codes) / 5:
        return False
    size = max(CELLS_COMPARED, 20 * (codes.max() + 1))
    codes, cells = codes[:size], cells.iloc[:size]
    points, types = cells[["x", "y"]].to_numpy(), pd.factorize(cells["type"])[0]
    if _follows_types(codes, cells["type"]):
        return False
    shuffled, chance = codes.copy(), np.random.default_rng(0).random(len(codes))
    shuffled[np.argsort(types, kind="stable")] = codes[np.lexsort([chance, types])]
    apart = 3 * np.ptp(points) + 1
    (distance, nearest), (random_distance, random_nearest) = (
        search_tree(layers).query(layers, k=[2])
        for layers in (np.column_stack([points, apart * one]) for one in (codes, shuffled))
    )
    close = 0.999 * np.quantile(distance, 0.03)
    if (random_distance < close).sum() > 2 * (distance < close).sum() + 15:
        return True
    if room >= POINTLIKE or not _interleaved(points, codes, neighbours=CLUMP if is_suspect else 1):
        return False
    # Bare points keep no distance, but each image has its own clumps and its own zones of types.
    nearer = np.sign(random_distance - distance).sum()
    alike, by_chance = (np.sum(types[one[:, 0]] == types) for one in (nearest, random_nearest))
    return is_suspect or bool(max(nearer, alike - by_chance) > 4 * np.sqrt(len(types)))
