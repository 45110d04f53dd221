"""A fitted or converted model: its tables, its predictions, and its file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.epistasis.encoding import Design, Encoding
from assaykit.epistasis.notation import LETTERS, parse
from assaykit.epistasis.problem import Parameters, Settings
from assaykit.epistasis.variant_table import ONLY_CONDITION, column, labels, locator
from assaykit.errors import InputError, listing, suggestion
from assaykit.io.files import PathLike
from assaykit.io.saved import Saved, save_model

if TYPE_CHECKING:
    from assaykit.report.figure import Figure

CALL_LEVEL = 0.05
_TABLES = ("mutations", "replicate_mutations", "conditions", "selection", "traces", "agreement")
_FACTS = ("unit", "loss", "objective", "kkt_residual", "converged", "sweeps", "withheld")
_ENCODING = ("wildtypes", "origin", "site", "mutant")


@dataclass(frozen=True)
class Replicate:
    """One replicate's parameters, and which mutations and conditions its data show."""

    parameters: Parameters
    linked: np.ndarray
    has_condition: np.ndarray

    def latent(self, design: Design) -> np.ndarray:
        known = design.explained_by(self.linked) & self.has_condition[design.condition]
        return np.where(known, self.parameters.latent(design), np.nan)


def mean_of_known(values: Sequence[np.ndarray]) -> np.ndarray:
    """The mean over the first axis of whatever is not missing."""
    known = np.isfinite(values)
    counts = known.sum(axis=0)
    return np.where(known, values, 0).sum(axis=0) / np.where(counts, counts, np.nan)


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """Shared mutation effects, shifts by condition, and the curve from latent to score.

    Attributes
    ----------
    mutations
        Indexed by mutation: ``beta``, and per condition ``shift_<c>`` (the lasso's value),
        ``debiased_shift_<c>``, ``se_<c>``, ``p_<c>``, ``q_<c>``, ``predicted_score_<c>`` and
        ``times_seen_<c>``, with replicates combined. What the data cannot show is missing.
    replicate_mutations
        The same for each replicate, where there are several; ``agreement`` compares them.
    conditions
        Per replicate and condition: the curve's parameters, the loss and Pearson's r.
    variants
        The distinct variants that were fitted, with ``latent`` and ``predicted_score``. Not saved.
    selection, traces
        Held-out losses along the paths of settings, and the largest shifts along the lasso's.
    objective, kkt_residual, converged
        Summed, and the worst, over replicates. The objective's scores are divided by ``unit``.
    withheld
        Why shifts have no errors or q-values, if they have none.
    """

    encoding: Encoding
    replicates: Mapping[str, Replicate]
    settings: Settings
    mutations: pd.DataFrame
    conditions: pd.DataFrame
    unit: float = 1.0
    loss: str = "huber"
    objective: float = np.nan
    kkt_residual: float = np.nan
    converged: bool = False
    sweeps: int = 0
    withheld: str | None = None
    replicate_mutations: pd.DataFrame = field(default_factory=pd.DataFrame)
    variants: pd.DataFrame = field(default_factory=pd.DataFrame)
    selection: pd.DataFrame = field(default_factory=pd.DataFrame)
    traces: pd.DataFrame = field(default_factory=pd.DataFrame)
    agreement: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        return (
            f"<epistasis.Model: {len(self.mutations):,} mutations, conditions "
            f"{listing(self.encoding.conditions)}, lasso={self.lasso:g}, alpha={self.alpha:.3g}, "
            f"converged={self.converged}>"
        )

    @property
    def reference(self) -> str:
        return self.encoding.conditions[0]

    @property
    def lasso(self) -> float:
        return self.settings.lasso

    @property
    def ridge(self) -> float:
        return self.settings.ridge

    @property
    def alpha(self) -> float:
        """The height of the curve, in the scores' units."""
        return float(self.conditions["alpha"].iloc[0])

    @property
    def alpha_bound(self) -> float | None:
        """The bound on ``alpha``, or None if that was fixed."""
        return self.settings.alpha_bound and self.settings.alpha_bound * self.unit

    @property
    def alpha_at_bound(self) -> bool:
        return self.alpha_bound is not None and self.alpha >= self.alpha_bound * (1 - 1e-9)

    def wildtypes(self) -> dict[str, pd.Series]:
        """Each condition's known wildtype letters, by site."""
        table = self.encoding.site_table().set_axis(self.encoding.conditions, axis=1)
        return {name: table[name].dropna() for name in self.encoding.conditions}

    def curve(self, replicate: Replicate, latent: np.ndarray, condition: np.ndarray) -> np.ndarray:
        """The scores that one replicate gives to latents."""
        shape: dict[str, Any] = {"link": self.settings.link, "floor": self.settings.floor}
        with np.errstate(invalid="ignore"):
            return self.unit * replicate.parameters.score(latent, condition, **shape)

    def encode(self, variants: pd.DataFrame) -> Design:
        names, where = self.encoding.conditions, locator(variants)
        parsed = parse(column(variants, "aa_substitutions"), where)
        codes, given = labels(variants, "condition", default=ONLY_CONDITION)
        if given == [ONLY_CONDITION] and ONLY_CONDITION not in names:
            if len(names) > 1:
                raise InputError(
                    "Say which condition the variants are in, with a 'condition' column or "
                    f"--condition; choose from {listing(names, 12)}."
                )
            given = list(names)
        condition = pd.Index(names).get_indexer(given)[codes]
        if len(unknown := np.flatnonzero(condition < 0)):
            name = given[codes[unknown[0]]]
            raise InputError(
                f"{where(unknown[0])}: the model has no condition {name!r}; "
                + suggestion(name, names)
            )
        return self.encoding.encode(parsed, condition, where)

    def predict(
        self, variants: pd.DataFrame | Iterable[str], *, condition: str | None = None
    ) -> np.ndarray:
        """One score per row, averaged over replicates; NaN if a mutation's effect is unknown.

        ``variants`` is a table with ``aa_substitutions`` and ``condition``, or a list of
        substitutions. A mutation seen only in other conditions gets the shared effect.
        """
        return self.predictions(variants, condition=condition)["predicted_score"].to_numpy()

    def predictions(
        self, variants: pd.DataFrame | Iterable[str], *, condition: str | None = None
    ) -> pd.DataFrame:
        """Like :meth:`predict`, but a copy of the table with ``latent`` and ``predicted_score``."""
        if not isinstance(variants, pd.DataFrame):
            listed = [variants] if isinstance(variants, str) else list(variants)
            variants = pd.DataFrame({"aa_substitutions": pd.Series(listed, dtype=object)})
        if condition is not None:
            variants = variants.assign(condition=condition)
        design, replicates = self.encode(variants), self.replicates.values()
        latents = [replicate.latent(design) for replicate in replicates]
        pairs = zip(replicates, latents, strict=True)
        scores = mean_of_known([self.curve(*pair, design.condition) for pair in pairs])
        if len(unknown := np.flatnonzero(np.isnan(scores))):
            examples = listing(variants["aa_substitutions"].iloc[unknown[:3]])
            notices.warn(
                f"{len(unknown):,} of {len(scores):,} variants have no prediction, as the model "
                f"does not know the effect of one of their mutations, such as {examples}."
            )
        return variants.assign(latent=mean_of_known(latents), predicted_score=scores)

    def shifts(self, *, min_times_seen: int = 1) -> pd.DataFrame:
        """A row per mutation and condition whose shift the data show, most significant first."""
        table, parts = self.mutations, []
        for name in self.encoding.conditions[1:]:
            wanted = ("shift", "debiased_shift", "se", "p", "q", "times_seen")
            columns = {f"{key}_{name}": key for key in wanted}
            columns[f"times_seen_{self.reference}"] = "times_seen_reference"
            own = table.reindex(columns=list(columns)).rename(columns=columns)
            rare = (own[["times_seen", "times_seen_reference"]] < min_times_seen).any(axis=1)
            own = pd.concat([table[["site", "mutant", "beta"]].assign(condition=name), own], axis=1)
            parts.append(own[own["shift"].notna() & ~rare])
        if not parts:
            return pd.DataFrame(columns=["site", "mutant", "condition", "shift", "p", "q"])
        shifts = pd.concat(parts)
        return shifts.iloc[np.lexsort([-shifts["shift"].abs(), shifts["p"].fillna(1)])]

    def calls(self, q: float = CALL_LEVEL) -> pd.DataFrame:
        """The rows of :meth:`shifts` whose q-value is below ``q``."""
        shifts = self.shifts()
        return shifts[shifts["q"] < q]

    def sites(self, q: float = CALL_LEVEL) -> pd.DataFrame:
        """By site: wildtype letters, the mean missense effect and shifts, and counts of calls."""
        table, everything = self.encoding.site_table(), self.mutations
        missense = everything[~everything["mutant"].isin(list(LETTERS[-2:]))].groupby("site")
        columns = {"mean_beta": missense["beta"].mean()}
        for name in self.encoding.conditions[1:]:
            columns[f"mean_shift_{name}"] = missense[f"shift_{name}"].mean()
            if f"q_{name}" in everything:
                called = everything[f"q_{name}"] < q
                columns[f"calls_{name}"] = called.groupby(everything["site"]).sum()
        return table.join(pd.DataFrame(columns))

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures, by title."""
        from assaykit.epistasis.figures import all_figures

        return {figure.title: figure for figure in all_figures(self)}

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which ``assaykit.load`` reads."""
        arrays = {name: getattr(self.encoding, name) for name in _ENCODING}
        for number, one in enumerate(self.replicates.values()):
            parts = vars(one.parameters) | {"linked": one.linked, "has": one.has_condition}
            arrays |= {f"{number}_{name}": array for name, array in parts.items()}
        tables = {}
        for name in _TABLES:
            table: pd.DataFrame = getattr(self, name)
            columns: dict[str, list[str] | None] = {}
            for at, (key, values) in enumerate(table.reset_index().items()):
                is_text = not pd.api.types.is_numeric_dtype(values)
                codes, names = pd.factorize(values) if is_text else (values, None)
                arrays[f"{name}_{at}"] = np.asarray(codes)
                columns[str(key)] = None if names is None else list(names)
            tables[name] = {"index": table.index.name, "columns": columns}
        document = {
            "conditions": self.encoding.conditions,
            "sites": self.encoding.sites,
            "replicates": list(self.replicates),
            "settings": asdict(self.settings),
            "facts": {name: getattr(self, name) for name in _FACTS},
            "tables": tables,
        }
        save_model(path, "epistasis", arrays=arrays, settings=document)

    @classmethod
    def from_saved(cls, saved: Saved) -> "Model":
        arrays, document = saved.arrays, saved.settings
        try:
            encoding = Encoding(
                document["conditions"], document["sites"], *(arrays[name] for name in _ENCODING)
            )
            replicates = {
                name: Replicate(
                    Parameters(*(arrays[f"{number}_{part.name}"] for part in fields(Parameters))),
                    arrays[f"{number}_linked"],
                    arrays[f"{number}_has"],
                )
                for number, name in enumerate(document["replicates"])
            }
            tables = {name: _table(name, document["tables"][name], arrays) for name in _TABLES}
            settings = Settings(**document["settings"])
            return cls(encoding, replicates, settings, **tables, **document["facts"])
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"The epistasis model is damaged ({error!r}). Copy or fit it again."
            ) from error


def _table(name: str, layout: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    columns = {}
    for at, (key, names) in enumerate(layout["columns"].items()):
        values = arrays[f"{name}_{at}"]
        columns[key] = values if names is None else np.array([*names, None], object)[values]
    table = pd.DataFrame(columns)
    return table.set_index(layout["index"]) if layout["index"] else table.drop(columns="index")
