"""A cohort as blocks of samples, and the first pass over them, which counts and measures."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.compute.blocks import run_blocks
from assaykit.errors import InputError, listing
from assaykit.spatial import geometry
from assaykit.spatial.cell_tables import Columns
from assaykit.spatial.cells import CellFile, cell_files, in_memory, is_paths, refuse_shared_names

CELLS_PER_BLOCK = 2_000
# A larger sample's nearest-neighbour distances are summarised by this many of their quantiles.
SKETCH_SIZE = 10_000
# Spots lie on a grid if their distances agree within this factor; pixels are rounded.
SAME_PITCH, FEWEST_SPOTS = 1.03, 20


@dataclass(frozen=True)
class Sample:
    """One image or simulation. ``codes`` index ``types``; ``facts`` are its kept columns."""

    name: str
    points: np.ndarray
    codes: np.ndarray
    types: tuple[str, ...]
    facts: dict[str, str]

    def members(self, types: Iterable[str]) -> np.ndarray:
        """Which cells have one of these types."""
        wanted = set(types)
        return np.array([name in wanted for name in self.types], dtype=bool)[self.codes]


Block = CellFile | list[Sample]


def natural_key(name: str) -> tuple[list[Any], str]:
    """Sort "s2" before "s10"."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def split(cells: pd.DataFrame, columns: Columns) -> Iterator[Sample]:
    """The samples of a table that :func:`read_cells` made."""
    points = cells[["x", "y"]].to_numpy()
    codes, types = pd.factorize(cells["type"])
    kept = {name: cells[name].to_numpy() for name in columns.kept_of(cells) if name in cells}
    for name, rows in cells.groupby("sample", sort=False).indices.items():
        facts = {}
        for column, values in kept.items():
            facts[column], *others = [v for v in pd.unique(values[rows]) if v != ""] or [""]
            if others:
                raise InputError(
                    f"The column {column!r} must hold one value for each sample, but {name!r} has "
                    f"{listing([facts[column], *others])}. Name another, or split samples by it "
                    "with --sample-column."
                )
        yield Sample(str(name), points[rows], codes[rows], tuple(types), facts)


def load(block: Block) -> list[Sample]:
    """A block's samples, read from its file if it is one."""
    return list(split(block.read(), block.columns)) if isinstance(block, CellFile) else block


def load_again(block: Block) -> list[Sample]:
    """Like :func:`load`, without counting what the reader drops a second time."""
    with notices.collect(privately=True):
        return load(block)


def as_blocks(source: Any, columns: Columns, ignore: Iterable[Any] = ()) -> list[Block]:
    """Several files stay on disk, a block each. One table is cut into blocks of whole samples."""
    if is_paths(source):
        files = cell_files(source, columns, ignore)
        if len(files) != 1:
            # Workers have working folders of their own.
            return [replace(file, path=file.path.absolute()) for file in files]
        samples = load(files[0])
    else:
        samples = list(split(in_memory(source, columns), columns))
    blocks: list[list[Sample]] = []
    filled = CELLS_PER_BLOCK
    for sample in samples:
        if filled >= CELLS_PER_BLOCK:
            blocks.append([])
            filled = 0
        blocks[-1].append(sample)
        filled += len(sample.points)
    return [*blocks]


@dataclass(frozen=True)
class Survey:
    """What one pass learns of a cohort. Samples and types are in natural order.

    ``pitches`` holds each sample's own spacing if all are regular grids of spots, and else nothing.
    """

    counts: pd.DataFrame
    facts: pd.DataFrame
    block_of: dict[str, int]
    spacing: float
    shorter_side: float
    pitches: dict[str, float]


def _survey_block(block: Block) -> list[dict[str, Any]]:
    surveyed = []
    for sample in load(block):
        distances = np.sort(geometry.nearest_distances(geometry.distinct(sample.points)[0]))
        size = min(len(distances), SKETCH_SIZE)
        counts = np.bincount(sample.codes, minlength=len(sample.types))
        surveyed.append(
            {
                "name": sample.name,
                "counts": {name: n for name, n in zip(sample.types, counts, strict=True) if n},
                "facts": sample.facts,
                "sketch": distances[((np.arange(size) + 0.5) * len(distances) / size).astype(int)],
                "weight": len(distances) / max(size, 1),
                "side": np.ptp(sample.points, axis=0).min(),
            }
        )
    return surveyed


def survey(blocks: list[Block], scheduler: Any = None) -> Survey:
    """Count each sample's types, and find the cohort's median cell spacing and window size."""
    by_block = run_blocks(_survey_block, blocks, label="Reading cells", scheduler=scheduler)
    refuse_shared_names(
        (block.path, [sample["name"] for sample in found])
        for block, found in zip(blocks, by_block, strict=True)
        if isinstance(block, CellFile)
    )
    block_of = {sample["name"]: at for at, found in enumerate(by_block) for sample in found}
    samples = sorted((s for found in by_block for s in found), key=lambda s: natural_key(s["name"]))
    if not samples:
        raise InputError("There are no cells with a type in the input.")
    names = pd.Index([sample["name"] for sample in samples], name="sample")
    counts = pd.DataFrame([sample["counts"] for sample in samples], names).fillna(0).astype(int)
    sketches = [sample["sketch"] for sample in samples]
    weights = np.repeat([sample["weight"] for sample in samples], list(map(len, sketches)))
    spacing = 1.0
    if len(weights):
        spacing = np.quantile(np.concatenate(sketches), 0.5, weights=weights, method="inverted_cdf")
    return Survey(
        counts[sorted(counts.columns, key=natural_key)],
        pd.DataFrame([sample["facts"] for sample in samples], names),
        block_of,
        float(spacing),
        float(np.median([sample["side"] for sample in samples])),
        _pitches(names, sketches),
    )


def _pitches(names: Iterable[str], sketches: list[np.ndarray]) -> dict[str, float]:
    pitches = {}
    for name, distances in zip(names, sketches, strict=True):
        if len(distances) < FEWEST_SPOTS:
            return {}
        low, pitches[name], high = np.quantile(distances, [0.1, 0.5, 0.9])
        if high > SAME_PITCH * low:
            return {}
    return pitches
