"""The options of a cohort's features, their defaults, and the recipe that they lead to."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from assaykit import notices
from assaykit.errors import UsageError, check_choice, check_keywords
from assaykit.spatial import classic, geometry
from assaykit.spatial.cell_tables import Columns, Finder
from assaykit.spatial.cells import as_tuple
from assaykit.spatial.order import DEFAULT_REACH
from assaykit.spatial.profiles import DIAGRAM_FAMILIES, Recipe
from assaykit.spatial.samples import SAME_PITCH, Survey
from assaykit.spatial.scalars import RADIUS_IN_SPACINGS
from assaykit.spatial.sets import Pair

COMPOSITION = "composition"
IMAGE_FAMILIES = {f"{family}_images": family for family in DIAGRAM_FAMILIES}
TABLE_FAMILIES = (*DIAGRAM_FAMILIES, "scalars", "radial", "pair_correlation", "angular")
PERIODIC_FAMILIES = ("rips", "rips_images", "radial", "pair_correlation", "angular")

DEFAULT_FAMILIES = (
    "mixup",
    "scalars",
    "rips",
    "chromatic",
    "radial",
    "pair_correlation",
    "angular",
)
MANY_PAIRS_FAMILIES = ("mixup", "scalars")
# Fewer shuffles give nearly the same ratio, but no p-value below 0.05.
SHUFFLES, FEW_SHUFFLES = 99, 19


@dataclass(frozen=True)
class Options:
    """The keyword options of :func:`features`, which documents them."""

    a: Any = None
    b: Any = None
    pairs: str | None = None
    value: str | None = None
    threshold: float | None = None
    x_column: str | None = None
    y_column: str | None = None
    type_column: str | None = None
    sample_column: str | Sequence[str] | None = None
    families: Sequence[str] | None = None
    preset: str | None = None
    spacing: float | None = None
    radius: float | None = None
    window: Sequence[float] | None = None
    box: Sequence[float] | None = None
    max_dim: int | None = None
    n_shuffles: int | None = None
    min_cells: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        if self.preset is not None:
            check_choice("preset", self.preset, ["classic"])
        for family in self._families_given():
            check_choice("family", family, ["all", COMPOSITION, *TABLE_FAMILIES, *IMAGE_FAMILIES])
        for name in ("spacing", "radius", "min_cells"):
            if getattr(self, name) is not None:
                geometry.positive(name, getattr(self, name))
        if self.max_dim is not None:
            check_choice("max_dim", self.max_dim, [0, 1, 2])
        if (self.n_shuffles or 0) < 0:
            raise UsageError(f"The number of shuffles cannot be negative, as {self.n_shuffles} is.")

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """From keywords, of which an unknown one gets a suggestion."""
        check_keywords(given, [field.name for field in fields(cls)])
        return cls(**given)

    @property
    def is_classic(self) -> bool:
        return self.preset == "classic"

    def columns(self, keep: Sequence[str] = (), keep_usual: tuple[Finder, ...] = ()) -> Columns:
        named = self.x_column, self.y_column, self.type_column, as_tuple(self.sample_column)
        return Columns(*named, self.value, self.threshold, tuple(keep), keep_usual)

    def _families_given(self) -> list[str]:
        return [part.strip() for name in as_tuple(self.families) for part in name.split(",")]

    def chosen_families(self, n_pairs: int, *, fitted: bool) -> tuple[str, ...]:
        """The families beside composition. Without ``fitted``, no image may need fitted ranges."""
        given = self._families_given()
        images = tuple(IMAGE_FAMILIES) if fitted else ("rips_images",) * self.is_classic
        if "all" in given:
            return (*TABLE_FAMILIES, *images)
        if unfit := [name for name in given if name in IMAGE_FAMILIES and name not in images]:
            raise UsageError(
                f"The ranges of {unfit[0]} are fitted on training samples, so it is a family of "
                "classify. In Python, pass a cohort's diagrams to PersistenceImage."
            )
        if given:
            return tuple(name for name in dict.fromkeys(given) if name != COMPOSITION)
        if self.is_classic:
            return classic.FAMILIES
        return MANY_PAIRS_FAMILIES if n_pairs > 1 else DEFAULT_FAMILIES + ("rips_images",) * fitted

    def recipe(
        self, found: Survey, pairs: Sequence[Pair], families: Sequence[str], *, fitted: bool
    ) -> Recipe:
        """Settle every default that depends on the cohort."""
        spacing = self.spacing or found.spacing
        unit = 1.0 if self.is_classic else spacing
        side, window, box = found.shorter_side, None, None
        if self.window is not None:
            side = geometry.window_of(np.empty((0, 2)), self.window)[1].min()
            window = tuple(np.ravel(self.window))
        if self.box is not None:
            box = tuple(geometry.box_sides(self.box) / unit)
            if flat := [name for name in families if name not in PERIODIC_FAMILIES]:
                notices.warn(f"These families do not wrap around the box: {', '.join(flat)}.")
        own_units = {} if self.is_classic or self.spacing else _unequal_pitches(found)
        shuffles = FEW_SHUFFLES if len(pairs) > 1 or fitted else SHUFFLES
        return Recipe(
            pairs=tuple(pairs),
            families=tuple(name for name in families if name in TABLE_FAMILIES),
            keep_diagrams=tuple(
                IMAGE_FAMILIES[name] for name in families if name in IMAGE_FAMILIES
            ),
            unit=unit,
            own_units=own_units,
            on_grid=bool(found.pitches),
            r_max=classic.REACH if self.is_classic else DEFAULT_REACH,
            n_radii=classic.N_RADII if self.is_classic else 2 * DEFAULT_REACH + 1,
            radius=(self.radius or RADIUS_IN_SPACINGS * spacing) / unit,
            # One range for the cohort, or the integral would measure the size of each image.
            correlation_range=min(side / 4, DEFAULT_REACH * spacing) / unit or None,
            rips_threshold=classic.THRESHOLD if self.is_classic else np.inf,
            max_dim=(2 if self.is_classic else 1) if self.max_dim is None else self.max_dim,
            n_shuffles=shuffles if self.n_shuffles is None else self.n_shuffles,
            min_cells=self.min_cells,
            window=window,
            box=box,
            seed=self.seed,
        )


def _unequal_pitches(found: Survey) -> dict[str, float]:
    """Grids of spots with different pitches are slides that were scanned at different scales."""
    pitches = found.pitches.values()
    if not pitches or max(pitches) <= SAME_PITCH * min(pitches):
        return {}
    notices.warn(
        f"The samples are grids of spots whose pitch runs from {min(pitches):.4g} to "
        f"{max(pitches):.4g}, so each is measured in its own pitch. If they share a unit and "
        "really differ in pitch, pass --spacing."
    )
    return found.pitches
