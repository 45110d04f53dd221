"""Several inputs and a sample sheet, as one table of samples."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import InputError, UsageError, listing
from assaykit.io.columns import find_label, labels, optional_column, source_of
from assaykit.io.matrix import Matrix
from assaykit.io.sheets import id_column, match_samples

INPUT_COLUMN = "sample"
_GENERIC = r"[._-]?((filtered|raw)_feature_bc_matrix|matrix|outs|exprMat_file)$"


def named_inputs(data: Any) -> dict[str, Any]:
    """One input, a list or a dict of them, by name. A path is named after its file or folder."""
    if isinstance(data, Mapping):
        named = {str(name): item for name, item in data.items()}
    else:
        items = list(data) if isinstance(data, list | tuple) else [data]
        names = [
            _name_of(Path(item)) if isinstance(item, str | os.PathLike) else f"input{number}"
            for number, item in enumerate(items, 1)
        ]
        if len(set(names)) < len(names):
            names = [
                f"{Path(item).resolve().parent.name}/{name}"
                if isinstance(item, str | os.PathLike)
                else name
                for name, item in zip(names, items, strict=True)
            ]
        named = dict(zip(names, items, strict=True))
        if len(named) < len(items):
            raise InputError(f"Two inputs have the same name, among {listing(names)}. Rename one.")
    if not named:
        raise UsageError("Give at least one input.")
    return named


def _name_of(path: Path) -> str:
    path = path.absolute()
    for part in (path, *path.parents):
        stem = re.sub(
            r"(\.(h5ad|h5|zarr|mtx|tsv|csv|txt|xlsx|parquet|gz))+$", "", part.name, flags=re.I
        )
        if name := re.sub(_GENERIC, "", stem, flags=re.I):
            return name
    return str(path)


def joint_obs(matrices: Mapping[str, Matrix], *, prefix: bool) -> pd.DataFrame:
    """All inputs' samples. With several, ``sample`` names the input; ``prefix`` also puts that
    name before each identifier, as barcodes repeat from slide to slide.
    """
    if len(matrices) == 1:
        (matrix,) = matrices.values()
        obs = matrix.obs.copy()
        obs.attrs["source"] = matrix.source
        return obs
    parts = []
    for name, matrix in matrices.items():
        part = matrix.obs
        if prefix:
            part = part.rename(columns={INPUT_COLUMN: f"{INPUT_COLUMN}_in_file"})
            part = part.assign(**{INPUT_COLUMN: name}).set_axis(f"{name}:" + part.index.astype(str))
        parts.append(part)
    obs = pd.concat(parts)
    if not prefix and obs.index.has_duplicates:
        repeats = listing(obs.index[obs.index.duplicated()].unique())
        raise InputError(f"More than one input has the samples {repeats}. Rename them.")
    obs.attrs["source"] = "The inputs' sample table"
    return obs


def joint_obsm(matrices: Sequence[Matrix], rows: np.ndarray) -> dict[str, Any]:
    """The ``obsm`` entries that all inputs have alike, for the given rows."""
    from scipy import sparse

    joined = {}
    for key, first in matrices[0].obsm.items():
        parts = [matrix.obsm.get(key) for matrix in matrices]
        if all(part is not None and part.shape[1:] == first.shape[1:] for part in parts):
            if isinstance(first, pd.DataFrame):
                joined[key] = pd.concat(parts).iloc[rows]
            elif sparse.issparse(first):
                joined[key] = sparse.vstack(parts, format="csr")[rows]
            else:
                joined[key] = np.concatenate(parts)[rows]
    return joined


def with_sheet(
    obs: pd.DataFrame, sheet: pd.DataFrame | None, inputs: Mapping[str, Any], sizes: Sequence[int]
) -> pd.DataFrame:
    """Add a sheet's columns. Its rows may name samples, inputs, or the values of an obs column."""
    if sheet is None:
        return obs
    keys = [obs.index, np.repeat(list(inputs), sizes)]
    if all(isinstance(item, str | os.PathLike) for item in inputs.values()):
        keys += [
            np.repeat([form(item) for item in inputs.values()], sizes)
            for form in (str, os.path.basename)
        ]
    keys += [obs[found] for name in sheet.columns if (found := optional_column(obs, str(name)))]
    factorised = [pd.factorize(np.asarray(key, dtype=object).astype(str)) for key in keys]

    def fit(names: np.ndarray) -> tuple[bool, float]:
        column, count = id_column(sheet, names)
        return count > 0 and sheet.drop_duplicates()[column].is_unique, count / len(names)

    codes, names = max(factorised, key=lambda key: fit(key[1]))
    rows = match_samples(sheet, names)
    identifier = id_column(sheet, names)[0]
    joined = obs.copy()
    for name in sheet.columns:
        if not (name == identifier and (name in obs or len(names) == len(obs))):
            joined[optional_column(obs, str(name)) or name] = rows[name].to_numpy()[codes]
    joined.attrs["source"] = source_of(sheet)
    return joined


def control_rows(obs: pd.DataFrame, control: Mapping[str, str]) -> np.ndarray:
    """Which samples have all the given values, such as ``{"condition": "untreated"}``."""
    chosen = np.ones(len(obs), dtype=bool)
    for column, value in control.items():
        values = labels(obs, column)
        chosen &= values == find_label(values, str(value), column)
    if not chosen.any() or chosen.all():
        raise InputError(
            f"{chosen.sum()} of {len(obs)} samples have {dict(control)}. A control set needs some "
            "samples, and some others to compare with it."
        )
    return chosen
