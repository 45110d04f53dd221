"""Everything that is measured on one sample: its diagrams and its features, family by family."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from assaykit.errors import InputError
from assaykit.spatial import geometry, order, topology
from assaykit.spatial.diagrams import STATISTICS, statistic_values
from assaykit.spatial.samples import Block, Sample, load_again
from assaykit.spatial.scalars import SCALARS, scalar_values
from assaykit.spatial.sets import Pair

DIAGRAM_FAMILIES = ("mixup", "rips", "chromatic", "rips_sixpack")
DRAWN = ("mixup", "rips", "chromatic")
MIXUP_FEATURES = ("ratio", "z", "total_ratio", "total", "share")
MIXUP_DETAILS = (*MIXUP_FEATURES, "pvalue", "total_percentage", "mean_percentage")
FILTRATIONS = {"chromatic": "alpha", "rips_sixpack": "rips"}
CURVE_PREFIXES = {"radial": "r", "pair_correlation": "r", "angular": "deg"}
N_ANGLES = 100
# On a grid, a set with most of the spots has almost no gaps for shuffled labels to bridge.
LEAST_SHUFFLED_SHARE = 0.01

Diagrams = dict[tuple[str, str], np.ndarray]
ScalarsOfSets = dict[tuple[str, ...], np.ndarray]


@dataclass(frozen=True)
class Recipe:
    """What to measure.

    Coordinates are divided by ``unit``, or by a sample's entry in ``own_units``. The lengths here,
    but for ``window``, are in that unit.
    """

    pairs: tuple[Pair, ...]
    families: tuple[str, ...]
    keep_diagrams: tuple[str, ...]
    unit: float
    own_units: dict[str, float]
    on_grid: bool
    r_max: float
    n_radii: int
    radius: float
    correlation_range: float | None
    rips_threshold: float
    max_dim: int
    n_shuffles: int
    min_cells: int
    window: tuple[float, ...] | None
    box: tuple[float, ...] | None
    seed: int

    @property
    def scaled_window(self) -> np.ndarray | None:
        return None if self.window is None else np.divide(self.window, self.unit)

    def needs(self, family: str) -> bool:
        return family in self.families or family in self.keep_diagrams

    def positions(self, family: str) -> np.ndarray:
        """The radii or the angles of a family of curves."""
        if family == "angular":
            return np.arange(N_ANGLES) * 360 / N_ANGLES
        return np.linspace(0, self.r_max, self.n_radii)[family == "pair_correlation" :]

    def suffixes(self, family: str) -> Sequence[str]:
        """The names of the features in each of a family's parts."""
        if family in CURVE_PREFIXES:
            return [f"{CURVE_PREFIXES[family]}{at:.4g}" for at in self.positions(family)]
        return {"mixup": MIXUP_FEATURES, "scalars": SCALARS}.get(family, STATISTICS)


@dataclass
class Profile:
    """One pair of sets in one sample. Keys are (family, part), such as ("rips", "a.h1")."""

    values: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    diagrams: Diagrams = field(default_factory=dict)


def profile_block(recipe: Recipe, block: Block) -> dict[str, list[Profile]]:
    """Each sample's profiles, one per pair."""
    profiles = {}
    for sample in load_again(block):
        scalars: ScalarsOfSets = {}
        profiles[sample.name] = [profile(sample, pair, recipe, scalars) for pair in recipe.pairs]
    return profiles


def drawn_diagrams(sample: Sample, pair: Pair, recipe: Recipe) -> Diagrams:
    """A sample's mixup barcodes, its Rips and chromatic diagrams, and any others in the recipe."""
    families = (*DRAWN, *recipe.families)
    kept = tuple(name for name in DIAGRAM_FAMILIES if name in families)
    recipe = replace(recipe, families=(), keep_diagrams=kept, max_dim=max(recipe.max_dim, 1))
    return profile(sample, pair, replace(recipe, min_cells=0), {}).diagrams


def profile(sample: Sample, pair: Pair, recipe: Recipe, scalars: ScalarsOfSets) -> Profile:
    """Measure one pair of sets. The profile is empty where either set is too rare.

    A set's scalars are the same in all its pairs, so they are kept in ``scalars``.
    """
    in_a, in_b = sample.members(pair.a), sample.members(pair.b)
    found = Profile()
    if min(in_a.sum(), in_b.sum()) < recipe.min_cells:
        return found
    if sample.name in recipe.own_units:
        recipe = replace(recipe, unit=recipe.own_units[sample.name])
    points = sample.points / recipe.unit
    a, b = points[in_a], points[in_b]
    try:
        geometry.window_of(sample.points, recipe.window)
        for key, bars in _diagrams(a, b, recipe):
            if key[0] in recipe.families:
                # On a lattice, bars differ by rounding alone, which ranks would magnify.
                found.values[key] = statistic_values(bars).round(9)
            if key[0] in recipe.keep_diagrams:
                found.diagrams[key] = bars
        if recipe.needs("mixup"):
            _add_mixup(found, a, b, recipe)
        if recipe.needs("scalars"):
            for side, types, inside in ("a", pair.a, in_a), ("b", pair.b, in_b):
                if types not in scalars:
                    scalars[types] = _scalars(points[inside], points[~inside], recipe)
                found.values["scalars", side] = scalars[types]
        found.values.update(_curves(a, b, points, recipe))
    except InputError as error:
        raise type(error)(f"Sample {sample.name!r}: {error}") from None
    return found


def _add_mixup(found: Profile, a: np.ndarray, b: np.ndarray, recipe: Recipe) -> None:
    n_shuffles = recipe.n_shuffles if "mixup" in recipe.families else 0
    tests = topology.mixup_against_shuffles(a, b, n_shuffles=n_shuffles, seed=recipe.seed)
    for side, test in zip("ab", tests, strict=True):
        if recipe.on_grid:
            undefined = np.nansum(test.shuffled_share, axis=0) < LEAST_SHUFFLED_SHARE * n_shuffles
            test.ratio[undefined] = test.total_ratio[undefined] = np.nan
        for degree, bars in enumerate(test.barcodes):
            key, totals = ("mixup", f"{side}.h{degree}"), topology.mixup_totals(bars)
            found.values[key] = np.array(
                [
                    *(getattr(test, name)[degree] for name in MIXUP_DETAILS[:-2]),
                    totals.total_percentage,
                    totals.mean_percentage,
                ]
            )
            if "mixup" in recipe.keep_diagrams:
                found.diagrams[key] = bars


def _diagrams(a: np.ndarray, b: np.ndarray, recipe: Recipe) -> Iterator[tuple[Any, np.ndarray]]:
    if recipe.needs("rips"):
        for name, points in ("a", a), ("b", b), ("all", np.concatenate([a, b])):
            by_degree = topology.rips(
                points, max_dim=recipe.max_dim, threshold=recipe.rips_threshold, box=recipe.box
            )
            yield from ((("rips", f"{name}.h{k}"), bars) for k, bars in enumerate(by_degree))
    for family, filtration in FILTRATIONS.items():
        for side, sets in (("a", (a, b)), ("b", (b, a))) if recipe.needs(family) else ():
            for name, by_degree in topology.sixpack(*sets, filtration=filtration).items():
                for degree, bars in enumerate(by_degree):
                    # Relative H0 is cokernel H0, relative H2 is kernel H1, and a + b is b + a.
                    repeats = (
                        degree != 1 if name == "relative" else (side, name) == ("b", "codomain")
                    )
                    if not repeats:
                        yield (family, f"{side}.{name}.h{degree}"), bars


def _scalars(active: np.ndarray, passive: np.ndarray, recipe: Recipe) -> np.ndarray:
    return scalar_values(
        active,
        passive,
        radius=recipe.radius,
        r_max=recipe.correlation_range,
        window=recipe.scaled_window,
    )


def _curves(
    a: np.ndarray, b: np.ndarray, every_cell: np.ndarray, recipe: Recipe
) -> Iterator[tuple[Any, np.ndarray]]:
    curves: list[tuple[str, Sequence[str], np.ndarray]] = []
    if recipe.needs("radial") or recipe.needs("pair_correlation"):
        window = recipe.scaled_window
        if window is None and np.ptp(every_cell, axis=0).all():
            # The image is as large as all its cells, though the two sets may keep to a corner.
            window = np.append(every_cell.min(axis=0), every_cell.max(axis=0))
        cumulative, correlation = order.radial_curves(
            a,
            b,
            r_max=recipe.r_max,
            n_radii=recipe.n_radii,
            window=window,
            box=recipe.box,
        )
        curves.append(("radial", order.RADIAL_CURVES, cumulative))
        curves.append(("pair_correlation", order.CORRELATION_CURVES, correlation))
    if recipe.needs("angular"):
        directions = order.angular_curves(a, b, n_angles=N_ANGLES, box=recipe.box, seed=recipe.seed)
        curves.append(("angular", order.ANGULAR_CURVES, directions))
    for family, names, rows in curves:
        yield from (((family, name), row) for name, row in zip(names, rows, strict=True))
