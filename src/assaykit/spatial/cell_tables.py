"""Find the coordinates, type and sample of each cell in a table or an AnnData."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.compute.blocks import spans
from assaykit.errors import InputError, UsageError, listing, suggestion
from assaykit.io import columns
from assaykit.io.files import suffix
from assaykit.io.layout import name_key
from assaykit.spatial.overlaps import image_column

HIGH, LOW = "high", "low"
ONE_SAMPLE = "none"
BLANKS = ("", "NA", "nan", "NaN", "#N/A", "N/A", "n/a")

_AXIS_NAMES = (
    "{}", "centroid_{}", "{}_centroid", "centroid {} µm", "centroid {} px", "center_{}",
    "cell {} position", "{}_position", "position_{}", "pos_{}", "{}_coord", "{}_um", "{}_px",
    "center{}_global_px", "location_center_{}",
)  # fmt: skip
X_NAMES, Y_NAMES, Z_NAMES = ([name.format(axis) for name in _AXIS_NAMES] for axis in "xyz")
TYPE_NAMES = ("type", "cell_type", "cell.type", "phenotype", "classification", "class", "cluster")
SAMPLE_NAMES = tuple(
    stem + end
    for stem in ("sample", "image", "slide", "library", "roi", "section", "patient", "donor")
    for end in ("", "_id", "_name", "_number")
)

Finder = Callable[[pd.DataFrame], list[str]]


def group_columns(table: pd.DataFrame) -> list[str]:
    """Samples that share a value here are not independent, so they are grouped unasked."""
    return [n for n in table if columns.names_individuals(n) or name_key(n) == "parameterset"]


def batch_columns(table: pd.DataFrame) -> list[str]:
    """Classifiers are scored within these unasked."""
    return [name for name in table if name_key(name) == "batch"]


def usual_columns(*, groups: bool, batch: bool) -> tuple[Finder, ...]:
    """What finds the columns that the user has not named."""
    return (group_columns,) * groups + (batch_columns,) * batch


@dataclass(frozen=True)
class Columns:
    """Which columns to read; see :func:`read_cells`. None finds one by its usual names."""

    x_column: str | None = None
    y_column: str | None = None
    type_column: str | None = None
    sample_column: tuple[str, ...] = ()
    value: str | None = None
    threshold: float | None = None
    keep: tuple[str, ...] = ()
    keep_usual: tuple[Finder, ...] = ()

    def kept_of(self, table: pd.DataFrame) -> list[str]:
        """The columns that describe a whole sample."""
        return [*self.keep, *(name for find in self.keep_usual for name in find(table))]

    def __post_init__(self) -> None:
        if (self.value is None) != (self.threshold is None):
            raise UsageError("Two sets by a threshold need both --value NAME and --threshold T.")
        if self.value is not None and self.type_column is not None:
            raise UsageError("Make the sets either from --type-column or from --value, not both.")

    @property
    def named(self) -> list[str]:
        given = self.x_column, self.y_column, self.type_column, self.value
        return [name for name in (*given, *self.sample_column, *self.keep) if name]


def read_cell_table(path: Path, wanted: Columns) -> pd.DataFrame:
    """Read a text, spreadsheet or Parquet table, or an h5ad or Zarr store."""
    if path.is_dir() or suffix(path) == ".h5ad":
        return _from_store(path, wanted)
    from assaykit.io.grid import Grid
    from assaykit.io.tables import read_table

    expected = [*wanted.named, *X_NAMES, *Y_NAMES, *Z_NAMES, *TYPE_NAMES, *SAMPLE_NAMES]
    keys = set(map(name_key, expected))
    # Marker columns can be most of a file. Judge them by their first rows, and skip them.
    head = Grid(path, expected)
    markers = {
        name
        for name, *cells in zip(head.names, *head.first_rows, strict=False)
        if name_key(name) not in keys and len({cell for cell in cells if _is_decimal(cell)}) > 3
    }
    table = read_table(path, expect=expected, keep=lambda name: name not in markers)
    table.attrs["names"] = [name for name in head.names if name]
    return from_table(table, wanted, default_name(path))


def _is_decimal(cell: str) -> bool:
    return bool(
        re.fullmatch(r"-?\d*[.,]\d+(e[-+]?\d+)?", cell) and float(cell.replace(",", ".")) % 1
    )


def default_name(path: Path) -> str:
    """What to call the one sample in a file: its name without extensions."""
    return Path(path.name.removesuffix(".gz")).stem


def _from_store(path: Path, wanted: Columns) -> pd.DataFrame:
    from assaykit.io.stored import read_element

    obs = read_element(path, "obs")
    if not isinstance(obs, pd.DataFrame):
        raise InputError(f"{path} is not an AnnData store: it has no obs.")
    obs.attrs["source"] = str(path)
    return _annotated(obs, read_element(path, "obsm/spatial"), path, wanted, default_name(path))


def from_anndata(adata: Any, wanted: Columns, name: str) -> pd.DataFrame:
    """Cells from ``obsm["spatial"]`` and ``obs``, with a value from ``obs`` or from ``X``."""
    obs = adata.obs.copy()
    obs.attrs["source"] = "The AnnData"
    return _annotated(obs, adata.obsm.get("spatial"), adata, wanted, name)


def _annotated(
    obs: pd.DataFrame, spatial: Any, data: Any, wanted: Columns, name: str
) -> pd.DataFrame:
    if spatial is not None and wanted.x_column is None and wanted.y_column is None:
        for axis, values in zip("xyz", np.asarray(spatial).T, strict=False):
            obs[axis] = values
    elif columns.optional_column(obs, wanted.x_column or "", *X_NAMES) is None:
        raise InputError(
            f"{columns.source_of(obs)} has no coordinates. Put them in obsm['spatial'], or name "
            "two columns of obs with --x-column and --y-column."
        )
    if wanted.value is not None and wanted.value not in obs.columns:
        obs[wanted.value] = _variable(data, wanted.value, obs)
    return from_table(obs, wanted, name)


def _variable(data: Any, name: str, obs: pd.DataFrame) -> np.ndarray:
    """One gene or protein of an AnnData, read a block of rows at a time."""
    from assaykit.io.reading import read_matrix

    matrix = read_matrix(data)
    names = matrix.var.index.astype(str)
    found = np.flatnonzero(names == name if name in names else names.str.lower() == name.lower())
    if len(found) != 1:
        problem = "it is there twice." if len(found) else suggestion(name, [*names, *obs.columns])
        raise InputError(f"{columns.source_of(obs)} has no one variable named {name!r}; {problem}")
    blocks = (matrix.rows(span)[:, found] for span in spans(len(obs), 2**23 // len(names)))
    return np.concatenate([b.toarray() if hasattr(b, "toarray") else b for b in blocks])[:, 0]


def from_table(table: pd.DataFrame, wanted: Columns, name: str) -> pd.DataFrame:
    """The columns x, y, type and sample, then those to keep. ``name`` is for a lone sample."""
    x = _column(table, wanted.x_column, X_NAMES, "x coordinates", "--x-column")
    y = _column(table, wanted.y_column, Y_NAMES, "y coordinates", "--y-column")
    cells = pd.DataFrame({"x": columns.numbers(table, x), "y": columns.numbers(table, y)})
    z = columns.optional_column(table, *Z_NAMES)
    if z is not None and table[z].nunique() > 1:
        notices.warn(f"The column {z!r} is ignored: patterns are measured in the x-y plane.")
    if wanted.value is not None:
        kind = _column(table, wanted.value, (), "values", "--value")
        values = columns.numbers(table, kind, allow_missing=True)
        cells["type"] = np.array([LOW, HIGH], dtype=object)[(values > wanted.threshold) * 1]
        untyped = np.isnan(values)
    else:
        remedy = "--type-column, or make two sets with --value and --threshold"
        kind = _column(table, wanted.type_column, TYPE_NAMES, "cell types", remedy)
        cells["type"] = columns.labels(table, kind, allow_missing=True)
        untyped = cells["type"].isin(BLANKS).to_numpy()
    cells["sample"] = _samples(table, cells, wanted, name, used={x, y, kind, z})
    for kept in wanted.kept_of(table):
        if kept not in cells:
            found = _column(table, kept, (), "", "")
            cells[kept] = columns.labels(table, found, allow_missing=True)
    if untyped.any():
        first = columns.place(table, int(untyped.argmax()), kind)
        notices.dropped("cells without a type or value", int(untyped.sum()), f"the first: {first}")
        cells = cells[~untyped].reset_index(drop=True)
    return cells


def _column(table: pd.DataFrame, given: str | None, usual: Any, what: str, option: str) -> str:
    found = columns.optional_column(table, *([given] if given else usual))
    if found is not None:
        return found
    source, names = columns.source_of(table), table.attrs.get("names", table.columns)
    if given:
        raise InputError(f"{source} has no column {given!r}; {suggestion(given, names)}")
    raise InputError(
        f"{source} has no column of {what} under a usual name; its columns are "
        f"{listing(names, 12)}. Name the right one with {option}."
    )


def _samples(
    table: pd.DataFrame, cells: pd.DataFrame, wanted: Columns, name: str, used: set[str | None]
) -> np.ndarray | str:
    if wanted.sample_column == (ONE_SAMPLE,):
        return name
    if wanted.sample_column:
        chosen = [_column(table, given, (), "", "") for given in wanted.sample_column]
    else:
        chosen = [found] if (found := columns.optional_column(table, *SAMPLE_NAMES)) else []
    samples = columns.labels(table, chosen[0]) if chosen else np.full(len(table), name, object)
    for further in chosen[1:]:
        samples = samples + "/" + columns.labels(table, further)
    others = table[[other for other in table.columns if other not in {*used, *chosen}]]
    if other := image_column(others, cells, samples):
        *keep, add = (f"--sample-column {shlex.quote(column)}" for column in (*chosen, other))
        message = (
            f"{columns.source_of(table)}: cells with different {other!r} lie on top of each "
            f"other, so they look like separate images. If they are, pass {' '.join([*keep, add])}."
        )
        if not wanted.sample_column:
            otherwise = keep[0] if keep else f"--sample-column {ONE_SAMPLE}"
            raise InputError(f"{message} If not, pass {otherwise}.")
        notices.warn(message)
    return samples
