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
_OWN_COLUMN = f"{INPUT_COLUMN}_in_file"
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


def as_list(names: str | Sequence[str] | None) -> list[str]:
    """An option that takes one name, several or none."""
    return [names] if isinstance(names, str) else list(names or ())


def recordable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options for a run's record, which has no room for tables."""
    return {name: "(in memory)" if hasattr(v, "shape") else v for name, v in options.items()}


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
            part = part.rename(columns={INPUT_COLUMN: _OWN_COLUMN})
            # A file may hold several samples itself, which must not be pooled as one.
            has_several = _OWN_COLUMN in part and part[_OWN_COLUMN].nunique() > 1
            samples = f"{name}:" + part[_OWN_COLUMN].astype(str) if has_several else name
            part = part.assign(**{INPUT_COLUMN: samples})
            part = part.set_axis(f"{name}:" + part.index.astype(str))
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
        parts: list[Any] = [matrix.obsm.get(key) for matrix in matrices]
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
    sheet = _with_joint_names(sheet, inputs)
    codes, names = _sheet_key(obs, sheet.astype(str).drop_duplicates(), inputs, sizes)
    rows = match_samples(sheet, names)
    identifier = id_column(sheet, names)[0]
    joined = obs.copy()
    for name in sheet.columns:
        if not (name == identifier and (name in obs or len(names) == len(obs))):
            joined[optional_column(obs, str(name)) or name] = rows[name].to_numpy()[codes]
    joined.attrs["source"] = source_of(sheet)
    return joined


def _with_joint_names(sheet: pd.DataFrame, inputs: Mapping[str, Any]) -> pd.DataFrame:
    """Where a sheet names each cell by its input and its barcode, join the two as obs does."""
    barcode = len(inputs) > 1 and optional_column(sheet, "barcode", "cell", "cell_id", "spot")
    if not barcode:
        return sheet
    column = next((name for name in sheet if set(inputs) <= set(sheet[name].astype(str))), barcode)
    if column == barcode or sheet[column].is_unique or ":" in str(sheet[barcode].iloc[0]):
        return sheet
    return sheet.assign(**{barcode: sheet[column].astype(str) + ":" + sheet[barcode].astype(str)})


def _sheet_key(
    obs: pd.DataFrame, sheet: pd.DataFrame, inputs: Mapping[str, Any], sizes: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """What the sheet's rows name: each sample's number among those names, and the names."""
    files = [np.repeat(list(inputs), sizes)]
    if all(isinstance(item, str | os.PathLike) for item in inputs.values()):
        files += [
            np.repeat([form(item) for item in inputs.values()], sizes)
            for form in (str, os.path.basename)
        ]
    own: list[Any] = [obs.index]
    columns = [obs[found] for name in sheet.columns if (found := optional_column(obs, str(name)))]
    if len(inputs) > 1:
        own += files
        barcodes = pd.Index(map(str.removeprefix, map(str, obs.index), (f"{n}:" for n in files[0])))
        own += [barcodes] if barcodes.is_unique else []
        columns += [obs[_OWN_COLUMN]] if _OWN_COLUMN in obs else []
    else:
        columns += files

    def fit(key: Any, is_own: bool) -> tuple[tuple[bool, bool, float], tuple]:
        codes, names = pd.factorize(np.asarray(key, dtype=object).astype(str))
        column, count = id_column(sheet, names)
        identifies = count > 0 and sheet[column].is_unique
        # A sheet that names some of the samples has left out the others, however well one of its
        # other columns fits. Only plain numbers can match by chance.
        is_meant = is_own and (count == len(names) or not all(map(str.isdigit, names)))
        return (identifies, identifies and is_meant, count / len(names)), (codes, names)

    fits = []
    for number, key in enumerate([*own, *columns]):
        fits.append(fit(key, number < len(own)))
        if fits[-1][0] == (True, True, 1):
            break
    return max(fits, key=lambda pair: pair[0])[1]


def control_rows(
    obs: pd.DataFrame, control: Mapping[str, str], *, allow_missing: bool = False
) -> np.ndarray:
    """Which samples have all the given values, such as ``{"condition": "untreated"}``."""
    chosen = np.ones(len(obs), dtype=bool)
    for column, value in control.items():
        values = labels(obs, column, allow_missing=allow_missing)
        chosen &= values == find_label(values, str(value), column)
    if not chosen.any() or chosen.all():
        raise InputError(
            f"{chosen.sum()} of {len(obs)} samples have {dict(control)}. A control set needs some "
            "samples, and some others to compare with it."
        )
    return chosen
