"""The epistasis commands as Python calls: from files to an output folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import pandas as pd

from assaykit.epistasis import pages
from assaykit.epistasis.conversion import convert
from assaykit.epistasis.design_sheet import Source, input_files, list_sources, read_sources
from assaykit.epistasis.model import CALL_LEVEL, Model
from assaykit.epistasis.parameter_files import BETA, MODEL_FILE, model_files, open_model
from assaykit.epistasis.readers import Columns, variants_of
from assaykit.epistasis.scoring import MIN_COUNT, Clip, score
from assaykit.epistasis.site_tables import read_wildtypes
from assaykit.epistasis.tables import pearson
from assaykit.epistasis.variant_table import FILE, FILE_ROW
from assaykit.errors import InputError, UsageError
from assaykit.io.columns import find_label
from assaykit.io.files import PathLike
from assaykit.io.runs import Outcome, Run, RunOptions, open_run, take_options
from assaykit.report.page import write_report

Files = PathLike | Sequence[PathLike]
Names = Mapping[str, str | None] | None


@dataclass(frozen=True)
class _Inputs:
    """Where variants come from, and how to read them."""

    sources: Sequence[Source]
    design: PathLike | None
    columns: Names
    wildtypes: PathLike | None
    first_site: int

    def files(self) -> list[Any]:
        return [self.design, *input_files(self.sources), self.wildtypes]

    def parameters(self) -> dict[str, Any]:
        named = {role: name for role, name in (self.columns or {}).items() if name}
        return {"columns": named, "first_site": self.first_site}

    def given_wildtypes(self) -> dict[str, dict[str, str]]:
        return read_wildtypes(self.wildtypes, first_site=self.first_site) if self.wildtypes else {}

    def read(self, **reading: Any) -> tuple[pd.DataFrame, dict[str, dict[str, str]]]:
        """The variants, and the wildtypes that were given or that full sequences showed."""
        given = self.given_wildtypes()
        reading |= {"wildtypes": given, "first_site": self.first_site}
        variants = read_sources(self.sources, Columns.of(self.columns), **reading)
        return variants, variants.attrs.pop("wildtypes", {}) | given


def run_score(
    counts: Files = (),
    *,
    design: PathLike | None = None,
    columns: Names = None,
    wildtypes: PathLike | None = None,
    first_site: int = 1,
    min_count: float = MIN_COUNT,
    clip: Clip = "auto",
    **options: Unpack[RunOptions],
) -> Outcome:
    """Run ``assaykit epistasis score``. The outcome's result is the :class:`Scores`."""
    inputs = _Inputs(list_sources(counts, design), design, columns, wildtypes, first_site)
    parameters = inputs.parameters() | {"min_count": min_count, "clip": clip}
    with open_run(
        "epistasis score", inputs=inputs.files(), parameters=parameters, **options
    ) as run:
        scores = run.outcome.result = score(inputs.read()[0], min_count=min_count, clip=clip)
        run.write_table("scores.tsv", scores.variants)
        run.write_table("selections.tsv", scores.selections)
        rows, kept, clipped = scores.selections[["rows", "kept", "clipped"]].sum()
        run.found(
            f"Scored {len(scores.variants):,} distinct variants from {kept:,} of {rows:,} rows, "
            f"in {len(scores.selections):,} selections."
        )
        if scores.limits:
            run.found(f"{clipped / kept:.1%} of rows were {pages.clipping(scores)}.")
        write_report(run, lambda: pages.score_page(scores, min_count))
    return run.outcome


def run_fit(
    variants: Files = (),
    *,
    design: PathLike | None = None,
    columns: Names = None,
    wildtypes: PathLike | None = None,
    first_site: int = 1,
    min_count: float = MIN_COUNT,
    clip: Clip = "auto",
    init: PathLike | None = None,
    q: float = CALL_LEVEL,
    truth: pd.DataFrame | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Outcome:
    """Run ``assaykit epistasis fit``. The outcome's result is the :class:`Model`.

    Other options are those of :func:`fit` and of every run, such as ``out``. Counts without
    scores are scored first. With a simulation's ``truth``, the findings say how much was found.
    """
    from assaykit.epistasis.fitting import fit

    if not 0 < q < 1:
        raise UsageError(f"q must be between 0 and 1, not {q}.")
    method = dict(options)
    of_run = take_options(method)
    inputs = _Inputs(list_sources(variants, design), design, columns, wildtypes, first_site)
    files = [*inputs.files(), *(model_files(init) if init else [])]
    parameters = inputs.parameters() | method | {"min_count": min_count, "clip": clip, "q": q}
    with open_run("epistasis fit", inputs=files, parameters=parameters, **of_run) as run:
        start = open_model(init) if init else None
        table, letters = inputs.read()
        is_counts = "func_score" not in table and method.get("loss") != "counts"
        if is_counts:
            scores = score(table, min_count=min_count, clip=clip)
            table = scores.variants
            run.write_table("scores.tsv", table)
        if method.get("reference"):
            names = table["condition"].unique()
            method["reference"] = find_label(names, method["reference"], "condition")
        elif start and table["condition"].nunique() > 1:
            method["reference"] = start.reference
        model = fit(
            table, wildtypes=letters, init=start, seed=run.seed, scheduler=scheduler, **method
        )
        run.outcome.result = model
        _write_model(run, model, q)
        if truth is not None:
            run.found(_recovery(model, truth, q))
        run.found(*pages.fit_findings(model, q))
        if is_counts:
            run.found(f"Scores were computed from the counts, and {pages.clipping(scores)}.")
        write_report(run, lambda: pages.fit_page(model, q))
    return run.outcome


def _write_model(run: Run, model: Model, q: float) -> None:
    model.save(run.path(MODEL_FILE))
    tables = {
        "mutations": model.mutations,
        "sites": model.sites(q),
        "conditions": model.conditions,
        "variants": model.variants,
        "replicates": model.replicate_mutations,
        "agreement": model.agreement,
        "selection": model.selection,
        "traces": model.traces,
    }
    for name, table in tables.items():
        if len(table):
            run.write_table(f"{name}.tsv", table)
    if len(model.encoding.conditions) > 1:
        run.write_table("shifts.tsv", model.calls(q))
    names = "lasso ridge alpha alpha_bound unit objective kkt_residual converged sweeps withheld"
    run.note(
        fit={name: getattr(model, name) for name in names.split()} | {"link": model.settings.link}
    )


def _recovery(model: Model, truth: pd.DataFrame, q: float) -> str:
    calls = model.calls(q)
    r = model.mutations["beta"].corr(truth["beta"])
    planted = truth.filter(like="shift_") != 0
    real = sum(planted.loc[name, f"shift_{c}"] for name, c in calls["condition"].items())
    return (
        f"Found {real:,} of {planted.sum().sum():,} planted shifts, with {len(calls) - real:,} "
        f"false calls; effects match the truth with r = {r:.3f}."
    )


def run_predict(
    model: PathLike,
    variants: Files,
    *,
    columns: Names = None,
    condition: str | None = None,
    site_map: PathLike | None = None,
    **options: Unpack[RunOptions],
) -> Outcome:
    """Run ``assaykit epistasis predict``. The outcome's result is the table of predictions.

    ``model`` is a saved model, a fit's folder, or a folder of ``main_params_*.csv`` files.
    """
    files, names = input_files(list_sources(variants, None)), Columns.of(columns)
    inputs = [*model_files(model), *files, site_map]
    parameters = {"columns": vars(names), "condition": condition}
    with open_run("epistasis predict", inputs=inputs, parameters=parameters, **options) as run:
        fitted, tables = open_model(model), []
        reading: dict[str, Any] = {"condition": condition, "site_map": site_map}
        for file in files:
            given = names.read(file)
            table = variants_of(given, names, wildtypes=fitted.wildtypes(), **reading)
            table.attrs = {}
            used = {names.find(given, role) for role in ("score", "condition")} | set(table)
            others = given.loc[table[FILE_ROW], [name for name in given if name not in used]]
            table = pd.concat([table, others.reset_index(drop=True)], axis=1)
            tables.append(fitted.predictions(table))
        predictions = pd.concat(tables, ignore_index=True)
        predictions = predictions.drop(columns=[FILE, FILE_ROW] if len(files) == 1 else [])
        run.outcome.result, predicted = predictions, predictions["predicted_score"]
        run.write_table("predictions.tsv", predictions)
        run.found(f"Predicted {predicted.count():,} of {len(predicted):,} variants.")
        if "func_score" in predictions and predicted.count() > 2:
            r = pearson(predicted.to_numpy(), predictions["func_score"].to_numpy())
            run.found(f"They match the observed scores with Pearson r = {r:.3f}.")
        write_report(run, lambda: pages.predict_page(predictions))
    return run.outcome


def run_convert(
    mutations: PathLike,
    *,
    variants: Files = (),
    columns: Names = None,
    condition: str | None = None,
    replicate: str | None = None,
    wildtypes: PathLike | None = None,
    **options: Any,
) -> Outcome:
    """Run ``assaykit epistasis convert``. The outcome's result is the :class:`Conversion`.

    Other options are those of :func:`convert` and of every run. ``replicate`` picks the rows of
    ``variants`` that the fit was made from.
    """
    method = dict(options)
    of_run = take_options(method)
    inputs = _Inputs(list_sources(variants, None) if variants else [], None, columns, wildtypes, 1)
    parameters = inputs.parameters() | method | {"condition": condition, "replicate": replicate}
    files = [mutations, *inputs.files()]
    with open_run("epistasis convert", inputs=files, parameters=parameters, **of_run) as run:
        table, letters = (
            inputs.read(condition=condition) if variants else (None, inputs.given_wildtypes())
        )
        if table is not None and replicate is not None:
            if "replicate" not in table:
                raise InputError("The variants have no replicate column; leave --replicate out.")
            table = table[
                table["replicate"] == find_label(table["replicate"], replicate, "replicate")
            ]
        done = run.outcome.result = convert(mutations, variants=table, wildtypes=letters, **method)
        gap = done.save(run.path(BETA).parent)
        run.write_table("conditions.tsv", done.conditions)
        run.found(
            f"Converted {len(done.model.mutations):,} mutations in {len(done.conditions)} "
            "conditions.",
            "Read back, the three files give the same model" + (f", to {gap:.2g}." if gap else "."),
        )
        if len(done.variants):
            run.write_table("variants.tsv", done.variants)
            run.write_table("example.tsv", done.example)
            run.found(
                f"On {len(done.variants):,} variants, the Huber losses of the two forms differ by "
                f"at most {done.conditions['gap'].max():.2g}."
            )
        offsets = done.conditions["D_d_raw_bias"]
        fate = (
            f"θ_bias was calibrated to {done.theta_bias:.6g}"
            if method.get("calibrate")
            else "it is kept as an offset"
        )
        run.found(
            f"With the given θ_bias, D_d reaches {offsets[offsets.abs().idxmax()]:.4g}; {fate}."
        )
        write_report(run, lambda: pages.convert_page(done))
    return run.outcome
