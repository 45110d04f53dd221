"""The few samples that a report shows in full, with the tables behind their figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assaykit.compute.blocks import run_blocks
from assaykit.errors import UsageError
from assaykit.io.columns import find_label
from assaykit.report.figure import Figure
from assaykit.spatial import figures
from assaykit.spatial.cohort import Cohort, Plan
from assaykit.spatial.image_grids import Grid, fit_grid, weigh
from assaykit.spatial.profiles import DRAWN, Diagrams, Recipe, drawn_diagrams
from assaykit.spatial.samples import Block, Sample, load_again
from assaykit.spatial.sets import Pair

MAX_CHOSEN, MAX_SHOWN = 3, 12
MAX_BARS = 1_000

_IMAGES = {
    ("rips", "a.h1"): (
        "Persistence image of the rings of {a}",
        "Each H1 bar is a blur at its birth and length, weighted by its length.",
    ),
    ("mixup", "a.h1"): (
        "Mixup image of the rings of {a}",
        "The same bars, weighted by how much of each is filled in by {b}.",
    ),
}


@dataclass(frozen=True)
class Example:
    """One sample's figures, and its diagrams and image pixels as tables."""

    name: str
    figures: list[Figure]
    diagrams: pd.DataFrame
    images: pd.DataFrame


def main_pair(cohort: Cohort) -> Pair:
    """The pair to draw: the one whose rarer set is the most numerous."""
    return max(cohort.pairs, key=lambda pair: np.minimum(*cohort.set_sizes(pair)).sum())


def typical_samples(cohort: Cohort, labels: pd.Series | None) -> list[str]:
    """The median sample of each of the largest classes, or without labels the two extremes."""
    pair = main_pair(cohort)
    ranking = np.minimum(*cohort.set_sizes(pair))
    ratios = cohort.mixup.query("degree == 0 and set == @pair.a_name and added == @pair.b_name")
    if len(ratios := ratios.set_index("sample")["ratio"].dropna()):
        ranking = ratios
    ranked = ranking.sort_values(kind="stable").index
    if labels is None or not ranked.isin(labels.index).any():
        return list(dict.fromkeys([ranked[0], ranked[-1]] if len(ratios) else [ranked[-1]]))
    classes = labels.reindex(ranked).dropna()
    members = (classes.index[classes == name] for name in classes.value_counts().index[:MAX_CHOSEN])
    return [names[len(names) // 2] for names in members]


def chosen_samples(plan: Plan, names: Sequence[str]) -> list[str]:
    """The samples that a user asked to see, as the data spells them."""
    if len(names) > MAX_SHOWN:
        raise UsageError(f"A report can show {MAX_SHOWN} samples in full, not {len(names)}.")
    return [find_label(plan.samples, name, "sample") for name in names]


def show_samples(cohort: Cohort, names: Sequence[str]) -> list[Example]:
    """Draw the named samples. Their images share a grid."""
    pair = main_pair(cohort)
    samples = [cohort.sample(name) for name in names]

    def diagrams(sample: Sample) -> Diagrams:
        kept = cohort.profiles[sample.name][cohort.pairs.index(pair)].diagrams
        is_whole = ("rips", "a.h1") in kept and {family for family, _ in kept}.issuperset(DRAWN)
        return kept if is_whole else drawn_diagrams(sample, pair, cohort.recipe)

    found = run_blocks(diagrams, samples)
    grids = {key: fit_grid(weigh([one[key] for one in found])) for key in _IMAGES}
    unit = cohort.unit_suffix
    return [_example(s, pair, one, grids, unit) for s, one in zip(samples, found, strict=True)]


def _example(
    sample: Sample,
    pair: Pair,
    every_bar: Diagrams,
    grids: Mapping[tuple[str, str], Grid],
    unit: str,
) -> Example:
    a, b = pair.a_name, pair.b_name
    diagrams = {key: figures.longest(bars, MAX_BARS) for key, bars in every_bar.items()}
    in_a, in_b = sample.members(pair.a), sample.members(pair.b)
    sets = {a: sample.points[in_a], b: sample.points[in_b]}
    rips = {
        f"{name} H{k}": diagrams["rips", f"{side}.h{k}"]
        for side, name in (("a", a), ("b", b))
        for k in (0, 1)
    }
    drawn = [
        figures.cells("Cells", sets, sample.points[~in_a & ~in_b]),
        figures.diagram("Rips diagrams", rips, unit=unit),
    ]
    for side, (one, other) in zip("ab", pair.directions, strict=True):
        barcodes = [diagrams["mixup", f"{side}.h{degree}"] for degree in (0, 1)]
        drawn.append(
            figures.barcode(f"Mixup barcode of {one}, adding {other}", barcodes, unit=unit)
        )
    pixel_tables = []
    for key, grid in grids.items():
        (pixels,) = grid.images(weigh([every_bar[key]]))
        title, caption = (text.format(a=a, b=b) for text in _IMAGES[key])
        drawn.append(figures.image(title, pixels, grid, unit=unit, caption=caption))
        birth, persistence = np.meshgrid(
            grid.birth.centres, grid.persistence.centres, indexing="ij"
        )
        columns = {"birth": birth.ravel(), "persistence": persistence.ravel(), "value": pixels}
        pixel_tables.append(pd.DataFrame({"sample": sample.name, "image": ".".join(key)} | columns))
    pack: dict[str, dict[int, np.ndarray]] = {}
    for (family, part), bars in diagrams.items():
        if family == "chromatic" and part.startswith("a."):
            pack.setdefault(part.split(".")[1], {})[int(part[-1])] = bars
    drawn.append(figures.sixpack(f"Chromatic six-pack of {a}, adding {b}", pack))
    return Example(
        sample.name, drawn, diagram_table(sample.name, pair, diagrams), pd.concat(pixel_tables)
    )


def diagram_table(sample: str, pair: Pair, diagrams: Diagrams) -> pd.DataFrame:
    """A row per bar; only mixup bars have an ``image_death``."""
    bars = [
        one if one.shape[1] == 3 else np.insert(one, 1, np.nan, axis=1) for one in diagrams.values()
    ]
    table = pd.DataFrame(np.concatenate(bars), columns=["birth", "image_death", "death"])
    codes = np.repeat(np.arange(len(bars)), list(map(len, bars)))
    table.insert(
        0, "diagram", pd.Categorical.from_codes(codes, [".".join(key) for key in diagrams])
    )
    table.insert(0, "pair", pair.name)
    table.insert(0, "sample", sample)
    return table


def all_diagram_tables(plan: Plan, scheduler: Any) -> Iterator[pd.DataFrame]:
    """The bars of every sample and pair, a block of samples at a time."""
    return plan.map(_block_table, "Writing diagrams", scheduler)


def _block_table(recipe: Recipe, block: Block) -> pd.DataFrame:
    tables = [
        diagram_table(sample.name, pair, drawn_diagrams(sample, pair, recipe))
        for sample in load_again(block)
        for pair in recipe.pairs
    ]
    return pd.concat(tables) if tables else pd.DataFrame()
