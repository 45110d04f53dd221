"""The three CSV files that hold a model in multidms's current form."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from assaykit.epistasis.encoding import (
    Encoding,
    Wildtypes,
    known_wildtypes,
    observed_wildtypes,
)
from assaykit.epistasis.model import Model, Replicate
from assaykit.epistasis.notation import LETTERS, Where, parse
from assaykit.epistasis.problem import Parameters, Settings
from assaykit.epistasis.tables import curve_table, mutation_table
from assaykit.errors import InputError, listing, suggestion
from assaykit.io.columns import find_column, labels, numbers, optional_column, place
from assaykit.io.files import PathLike, atomic, existing
from assaykit.io.saved import read_model
from assaykit.io.tables import as_spreadsheet_text, read_table, write_table

BETA, LATENT, GLOBAL = FILES = tuple(f"main_params_{n}.csv" for n in ("beta", "latent", "global"))
MODEL_FILE = "model"


def encoding_of_names(
    names: pd.Series, conditions: list[str], where: Where, *, wildtypes: Wildtypes
) -> tuple[Encoding, np.ndarray]:
    """The encoding of a list of mutations, and the number that each row's has in it."""
    parsed = parse(names, where)
    sizes = np.bincount(parsed.row, minlength=len(names))
    if len(odd := np.flatnonzero(sizes != 1)):
        raise InputError(
            f"{where(odd[0])}: {names.iloc[odd[0]]!r} is not one mutation, such as D614G."
        )
    observed = observed_wildtypes(parsed, np.zeros(len(names), int), conditions, where=where)
    sites, letters = known_wildtypes(parsed, observed, conditions, given=wildtypes)
    site = pd.Index(sites).get_indexer(list(parsed.sites))[parsed.site]
    if len(wrong := np.flatnonzero(letters[0, site] != parsed.wildtype)):
        raise InputError(
            f"{where(wrong[0])}: {parsed.name(wrong[0])} does not start from the wildtype of "
            f"{conditions[0]!r}, which has {LETTERS[letters[0, site[wrong[0]]]]} there. Check "
            "the reference and the site numbering."
        )
    codes, number = np.unique(site * len(LETTERS) + parsed.mutant, return_inverse=True)
    origin = letters[np.argmax(letters >= 0, axis=0), np.arange(len(sites))]
    return Encoding(conditions, sites, letters, origin, *np.divmod(codes, len(LETTERS))), number


def model_at(encoding: Encoding, point: Parameters, settings: Settings) -> Model:
    """A model with given parameters, which were not fitted here."""
    everything = np.zeros(len(encoding.site) + 1, int), np.ones(len(encoding.conditions), bool)
    return Model(
        encoding,
        {"1": Replicate(point, *everything)},
        settings,
        mutation_table(encoding, point.effects[:, 0], {"shift": point.shifts}),
        curve_table(encoding, point, 1.0),
    )


def write_parameters(model: Model, folder: Path, *, raw_offsets: np.ndarray) -> None:
    """Write a converted model. Its offsets are either ``raw_offsets`` or 0."""
    encoding, point = model.encoding, model.replicates["1"].parameters
    names = np.array(encoding.conditions, object)
    effects = {
        "condition": np.repeat(names, len(encoding.site)),
        "mutation": np.tile(encoding.mutations.index, len(names)),
        "beta": point.effects.T.ravel(),
    }
    write_table(pd.DataFrame(effects), folder / BETA)
    latents = {
        "condition": names,
        "beta0": point.intercepts(encoding.bundles),
        "logtheta": point.logtheta,
        "is_reference": [str(name == model.reference) for name in names],
        "phi_wt": point.wildtype_latent,
        "D_d_raw_bias": raw_offsets,
    }
    write_table(pd.DataFrame(latents), folder / LATENT)
    values = {
        "alpha": model.alpha,
        "reference_condition": as_spreadsheet_text(pl.Series([model.reference])).item(),
        "global_epistasis": "Sigmoid",
        "output_activation": "IdentityOutput",
        "huber_delta": model.settings.huber_delta,
        "theta_scale_source": model.alpha,
        "theta_bias_calibrated": float(point.level("sigmoid")[0] - point.offset[0]),
        "offset_kept": bool(point.offset.any()),
    }
    # The column mixes words and numbers, and a negative number must not be marked as text.
    with atomic(folder / GLOBAL) as draft:
        pd.Series(values, name="value").to_csv(draft, index_label="parameter", lineterminator="\n")


def _read_global(path: Path) -> tuple[pd.DataFrame, dict[str, int]]:
    table = read_table(path, expect=["parameter", "value"])
    rows = {name: row for row, name in enumerate(table[find_column(table, "parameter")])}
    for name in ("alpha", "reference_condition", "global_epistasis"):
        if name not in rows:
            raise InputError(f"{path} has no row {name!r}; {suggestion(name, rows)}")
    return table, rows


def read_parameters(folder: PathLike) -> Model:
    """Read the three ``main_params_*.csv`` files in a folder as a model.

    ``D_d_raw_bias`` is added to predictions only if the global file has ``offset_kept,True``.
    """
    table, rows = _read_global(Path(folder) / GLOBAL)
    text = {name: str(table[find_column(table, "value")].iloc[row]) for name, row in rows.items()}
    alpha, delta = (
        float(numbers(table.iloc[[rows[name]]], "value")[0]) if name in rows else 1.0
        for name in ("alpha", "huber_delta")
    )
    link, output = text["global_epistasis"].lower(), text.get("output_activation", "IdentityOutput")
    if link not in ("sigmoid", "identity") or output.lower() != "identityoutput":
        raise InputError(
            f"{table.attrs['source']} has {listing([text['global_epistasis'], output])}; these "
            "files are read only with Sigmoid or Identity, and IdentityOutput."
        )
    latent = read_table(Path(folder) / LATENT, expect=["condition", "beta0"])
    listed, reference = labels(latent, "condition").tolist(), text["reference_condition"]
    if listed.count(reference) != 1 or len(set(listed)) < len(listed):
        raise InputError(
            f"{latent.attrs['source']} must have one row for each condition, the reference "
            f"{reference!r} among them; it has {listing(listed)}."
        )
    conditions = [reference, *(name for name in listed if name != reference)]
    latent = latent.iloc[[listed.index(name) for name in conditions]]
    encoding, effects = _read_effects(Path(folder) / BETA, conditions)
    zeros, kept = np.zeros(len(conditions)), text.get("offset_kept", "").lower() == "true"
    point = Parameters(
        effects,
        numbers(latent, "phi_wt"),
        zeros + alpha,
        numbers(latent, "D_d_raw_bias") if kept else zeros,
        numbers(latent, "logtheta") if optional_column(latent, "logtheta") else zeros,
    )
    model = model_at(encoding, point, Settings(link=link, huber_delta=delta))
    model.conditions["beta0"] = numbers(latent, "beta0")
    model.conditions.pop("wildtype_differences")  # The files do not list the wildtypes.
    return model


def _read_effects(path: Path, conditions: list[str]) -> tuple[Encoding, np.ndarray]:
    table = read_table(path, expect=["condition", "mutation", "beta"])
    names = table[find_column(table, "mutation")]
    encoding, mutation = encoding_of_names(
        names, conditions, lambda row: place(table, row), wildtypes={}
    )
    condition = pd.Index(conditions).get_indexer(labels(table, "condition"))
    if len(odd := np.flatnonzero(condition < 0)):
        raise InputError(f"{place(table, odd[0])} has a condition that {LATENT} lacks. Add it.")
    counts, effects = np.zeros((2, len(encoding.site), len(conditions)))
    np.add.at(counts, (mutation, condition), 1)
    for row, column in np.argwhere(counts != 1)[:1]:
        raise InputError(
            f"{path} has {counts[row, column]:g} rows for {encoding.mutations.index[row]} in "
            f"{conditions[column]!r}. It needs one for each mutation and condition."
        )
    effects[mutation, condition] = numbers(table, "beta")
    return encoding, effects


def model_files(path: PathLike) -> list[Path]:
    """The files of a model that is given as a file, an output folder, or one of the three CSVs."""
    path = existing(path)
    if path.is_dir() and (path / MODEL_FILE).is_file():
        return [path / MODEL_FILE]
    if path.is_dir() or path.name in FILES:
        return [existing((path if path.is_dir() else path.parent) / name) for name in FILES]
    return [path]


def open_model(path: PathLike) -> Model:
    first, *others = model_files(path)
    return (
        read_parameters(first.parent)
        if others
        else Model.from_saved(read_model(first, "epistasis"))
    )
