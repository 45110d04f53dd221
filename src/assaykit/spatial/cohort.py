"""Features of every sample in a cohort, computed in parallel."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.compute.blocks import map_blocks
from assaykit.compute.cluster import connect
from assaykit.errors import InputError, check_choice, listing
from assaykit.io.columns import find_label
from assaykit.spatial import checkpoints, topology
from assaykit.spatial.cell_tables import Finder
from assaykit.spatial.cells import as_tuple
from assaykit.spatial.classic import classic_images
from assaykit.spatial.options import COMPOSITION, Options
from assaykit.spatial.profiles import (
    DIAGRAM_FAMILIES,
    MIXUP_DETAILS,
    Profile,
    Recipe,
    profile_block,
)
from assaykit.spatial.samples import Block, Sample, Survey, as_blocks, load_again, survey
from assaykit.spatial.sets import Pair, choose_pairs

if TYPE_CHECKING:
    from assaykit.report.figure import Figure

log = logging.getLogger(__name__)

# Smaller samples are mostly Python, and threads would only queue for the interpreter.
THREADS_FROM_CELLS = 1_000


@dataclass(frozen=True, repr=False)
class Plan:
    """A cohort that has been read and checked, and what will be measured on it."""

    options: Options
    blocks: list[Block]
    survey: Survey
    families: tuple[str, ...]
    recipe: Recipe

    @property
    def samples(self) -> pd.Index:
        return self.survey.counts.index

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return self.recipe.pairs

    @property
    def spacing(self) -> float:
        """The median distance to the nearest cell, in the input's unit."""
        return self.options.spacing or self.survey.spacing

    @property
    def unit_suffix(self) -> str:
        """What follows the name of a length on an axis."""
        return "" if self.options.is_classic else " (cell spacings)"

    def set_sizes(self, pair: Pair) -> tuple[pd.Series, pd.Series]:
        """Each sample's number of cells in a and in b."""
        counts = self.survey.counts
        return counts[list(pair.a)].sum(axis=1), counts[list(pair.b)].sum(axis=1)

    def keeping(self, families: Iterable[str]) -> "Plan":
        """The same plan, which also keeps every sample's diagrams of these families."""
        for family in families:
            check_choice("diagrams", family, DIAGRAM_FAMILIES)
        kept = (*self.recipe.keep_diagrams, *families)
        return replace(self, recipe=replace(self.recipe, keep_diagrams=kept))

    def map(
        self, function: Callable[[Recipe, Block], Any], label: str, scheduler: Any
    ) -> Iterator[Any]:
        """Yield a function's result for each block, from threads or from a Dask cluster."""
        small = self.survey.counts.sum(axis=1).mean() < THREADS_FROM_CELLS
        work = partial(function, self.recipe)
        return map_blocks(work, self.blocks, label=label, scheduler=scheduler, serial=small)

    def sample(self, name: str) -> Sample:
        """One sample's cells."""
        name = find_label(self.samples, str(name), "sample")
        return next(
            s for s in load_again(self.blocks[self.survey.block_of[name]]) if s.name == name
        )


@dataclass(frozen=True, repr=False)
class Cohort(Plan):
    """The measurements of every sample. Lengths are in units of ``recipe.unit``.

    Attributes
    ----------
    features
        One row per sample; columns are named ``family.part.value``.
    tables
        The same columns, by family.
    mixup
        A row per sample, pair, direction and degree, with the ratio to label shuffles, its z and
        p-value, total mixup and the percentages.
    """

    profiles: dict[str, list[Profile]]

    def __repr__(self) -> str:
        pairs = listing(pair.name for pair in self.pairs)
        return f"<Cohort of {len(self.samples):,} samples; {pairs}; spacing {self.spacing:.4g}>"

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        measured = {family: self._table(family) for family in self.recipe.families}
        if self.options.is_classic and "rips_images" in self.families:
            measured["rips_images"] = classic_images(self.diagrams("rips"), self.samples)
        return {COMPOSITION: self._composition()} | {k: t for k, t in measured.items() if t.size}

    @cached_property
    def features(self) -> pd.DataFrame:
        table = pd.concat(self.tables.values(), axis=1)
        table.attrs["spacing"] = self.spacing
        return table

    @cached_property
    def mixup(self) -> pd.DataFrame:
        rows = []
        for name, profiles in self.profiles.items():
            for pair, found in zip(self.pairs, profiles, strict=True):
                for side, (one, other) in zip("ab", pair.directions, strict=True):
                    for degree in (0, 1):
                        if (values := found.values.get(("mixup", f"{side}.h{degree}"))) is not None:
                            rows.append((name, one, other, degree, *values))
        return pd.DataFrame(rows, columns=["sample", "set", "added", "degree", *MIXUP_DETAILS])

    def diagrams(self, family: str) -> dict[str, list[np.ndarray | None]]:
        """For each part of a family whose diagrams were kept, a diagram (or None) per sample."""
        return {
            self._name(key, at): [
                profiles[at].diagrams.get(key) for profiles in self.profiles.values()
            ]
            for at in range(len(self.pairs))
            for key in self._keys(family, (found[at].diagrams for found in self.profiles.values()))
        }

    def figures(self, sample: str | None = None) -> list["Figure"]:
        """A sample's cells, diagrams, mixup barcodes and images; by default the least mixed's."""
        from assaykit.spatial.examples import show_samples, typical_samples

        return show_samples(self, typical_samples(self, None)[:1] if sample is None else [sample])[
            0
        ].figures

    @staticmethod
    def _keys(family: str, found: Iterable[dict[tuple[str, str], Any]]) -> list[tuple[str, str]]:
        return [key for key in next(filter(None, found), ()) if key[0] == family]

    def _name(self, key: tuple[str, str], at: int) -> str:
        return ".".join([key[0], *[self.pairs[at].name] * (len(self.pairs) > 1), key[1]])

    def _table(self, family: str) -> pd.DataFrame:
        suffixes = self.recipe.suffixes(family)
        missing = np.full(len(suffixes), np.nan)
        parts: dict[str, np.ndarray] = {}
        for at, pair in enumerate(self.pairs):
            found = [profiles[at].values for profiles in self.profiles.values()]
            for key in self._keys(family, found):
                name = self._name(key, at)
                if family == "scalars" and len(self.pairs) > 1:  # A type's own, in any pair.
                    name = f"{family}.{pair.a_name if key[1] == 'a' else pair.b_name}"
                values = np.array([one.get(key, missing)[: len(suffixes)] for one in found])
                parts[name] = np.fmax(values, parts.get(name, np.nan))
        names = [f"{name}.{suffix}" for name in parts for suffix in suffixes]
        none = np.empty((len(self.samples), 0))
        return pd.DataFrame(np.hstack([none, *parts.values()]), self.samples, names)

    def _composition(self) -> pd.DataFrame:
        counts = self.survey.counts
        total = counts.sum(axis=1)
        parts = [
            total.rename("n_cells"),
            counts.add_prefix("count."),
            counts.div(total, axis=0).add_prefix("fraction."),
        ]
        if len(self.pairs) == 1 and counts.shape[1] > 2:
            n_a, n_b = self.set_sizes(self.pairs[0])
            parts.append(pd.DataFrame({"n_a": n_a, "n_b": n_b, "share_a": n_a / (n_a + n_b)}))
        return pd.concat(parts, axis=1).add_prefix(f"{COMPOSITION}.").astype(float)


def make_plan(
    cells: Any,
    options: Options,
    *,
    keep: Sequence[str] = (),
    keep_usual: tuple[Finder, ...] = (),
    ignore: Iterable[Any] = (),
    fitted: bool,
    scheduler: Any = None,
) -> Plan:
    """Read and check a cohort, and choose its sets, before any long work."""
    columns = options.columns(keep, keep_usual)
    blocks = as_blocks(cells, columns, ignore)
    found = survey(blocks, scheduler)
    pairs = choose_pairs(found.counts.sum(), columns, a=options.a, b=options.b, pairs=options.pairs)
    families = options.chosen_families(len(pairs), fitted=fitted)
    plan = Plan(
        options, blocks, found, families, options.recipe(found, pairs, families, fitted=fitted)
    )
    _refuse_too_large(plan)
    _warn_of_rare_sets(plan)
    return plan


def _refuse_too_large(plan: Plan) -> None:
    if plan.recipe.box is None and plan.recipe.max_dim < 2:
        return
    sizes = pd.concat([pd.Series.add(*plan.set_sizes(pair)) for pair in plan.pairs])
    if sizes.max() > topology.GENERAL_ROUTE_LIMIT:
        raise InputError(
            f"Sample {sizes.idxmax()!r} has {sizes.max():,} cells in the two sets, and the limit "
            f"for H2 or a periodic box is {topology.GENERAL_ROUTE_LIMIT:,}. There is no limit "
            "with --max-dim 1 and no --box."
        )


def _warn_of_rare_sets(plan: Plan) -> None:
    fewest = plan.options.min_cells
    if len(plan.pairs) > 1:
        times = (plan.survey.counts < fewest).sum().sort_values(ascending=False, kind="stable")
        if times.any():
            notices.warn(
                f"The types {listing(times.index[times > 0])} have fewer than {fewest} cells in "
                f"some samples ({times.index[0]!r} in {times.iloc[0]:,} of {len(plan.samples):,}). "
                "There, their pairs' features are missing."
            )
    elif (rare := np.minimum(*plan.set_sizes(plan.pairs[0])) < fewest).any():
        notices.warn(
            f"In {rare.sum():,} of {rare.size:,} samples ({listing(plan.samples[rare])}) a set has "
            f"fewer than {fewest} cells. Their spatial features are missing."
        )


def measure(plan: Plan, scheduler: Any = None, *, progress_in: Path | None = None) -> Cohort:
    """Profile every sample that is not yet in the folder, on threads or on a Dask cluster."""
    profiles = checkpoints.finished_profiles(progress_in)
    # The largest go first: if one is past a limit, no work is wasted on the others.
    sizes = plan.survey.counts.sum(axis=1).drop(list(profiles))
    by_size = sizes.sort_values(ascending=False, kind="stable").index
    to_do = [plan.blocks[at] for at in dict.fromkeys(by_size.map(plan.survey.block_of))]
    results = replace(plan, blocks=to_do).map(profile_block, "Measuring samples", scheduler)
    profiles |= checkpoints.gather(results, progress_in)
    return Cohort(**vars(plan), profiles={name: profiles[name] for name in plan.samples})


def describe(
    cells: Any, *, diagrams: Sequence[str] = (), scheduler: Any = None, **options: Any
) -> Cohort:
    """Like :func:`features`, but return the :class:`Cohort`, with its mixup tests and figures.

    ``diagrams`` names the families whose diagrams to keep for every sample: any of "rips",
    "mixup", "chromatic" and "rips_sixpack".

    Examples
    --------
    >>> from assaykit.spatial.simulate import planted_tissues
    >>> cells, _ = planted_tissues(n_patients=2, n_cells=150)
    >>> cohort = describe(cells, a="tumour", b="immune", families=["mixup"], diagrams=["rips"])
    >>> cohort.mixup.shape, len(cohort.diagrams("rips")["rips.a.h1"])
    ((16, 12), 4)
    """
    with connect(scheduler) as client:
        plan = make_plan(cells, Options.of(options), fitted=False, scheduler=client)
        cohort = measure(plan.keeping(as_tuple(diagrams)), client)
    log.info("The median distance to the nearest cell is %.4g.", cohort.spacing)
    return cohort


def features(cells: Any, *, scheduler: Any = None, **options: Any) -> pd.DataFrame:
    """Measure how two sets of cells are arranged in each sample.

    Lengths are in units of the cohort's median distance to the nearest cell, so that features do
    not depend on the unit of the coordinates. The result's ``attrs["spacing"]`` is that distance.

    Parameters
    ----------
    cells
        Anything that :func:`read_cells` reads. Its options ``x_column``, ``y_column``,
        ``type_column`` and ``sample_column`` are accepted here too.
    a, b : str or list of str
        The types in each set. One alone is set against all other cells. Two types need neither.
    pairs : "all"
        Measure every pair of types instead.
    value, threshold
        Make the sets from a column, gene or protein: a is above the threshold, and b is not.
    families : list of str
        Any of "mixup", "scalars", "rips", "chromatic", "rips_sixpack", "radial",
        "pair_correlation" and "angular", or "all". Composition is always included. The default
        is all but "rips_sixpack", or with several pairs "mixup" and "scalars".
    preset : "classic"
        Lengths in the input's unit; cumulative counts to 20, directions, and Rips to H2 and 10.
    spacing : float
        The unit of length, in place of the cohort's; give it to compare two cohorts.
    radius, window
        As in :func:`pattern_scalars`, in the input's unit.
    box : (float, float)
        Side lengths of a periodic box, for Rips diagrams and order parameters.
    max_dim : int, default 1
        The highest degree of the Rips diagrams.
    n_shuffles : int, default 99, or 19 with several pairs
        Label shuffles per sample, for the mixup ratio; they are drawn from ``seed``.
    min_cells : int, default 5
        A sample with fewer cells in either set gets NaN in all but its composition.
    scheduler
        A Dask scheduler's address or a ``distributed.Client``; by default threads are used.

    Returns
    -------
    pandas.DataFrame
        One row per sample, with columns named ``family.part.value``. ``mixup.a.h0.ratio`` is
        near 1 where b is among a as random labels would be, and near 0 where they keep apart.

    Examples
    --------
    >>> from assaykit.spatial.simulate import planted_tissues
    >>> cells, sheet = planted_tissues(n_patients=2, n_cells=300)
    >>> ratio = features(cells, a="tumour", b="immune", families=["mixup"])["mixup.a.h0.ratio"]
    >>> ratio.groupby(sheet["pattern"]).mean().idxmax()
    'mixed'
    """
    return describe(cells, scheduler=scheduler, **options).features
