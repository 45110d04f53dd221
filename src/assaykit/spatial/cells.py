"""Read cells from any of their sources: position files, tables, AnnData, or folders of them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, UsageError, listing
from assaykit.io.files import existing, suffix
from assaykit.spatial import positions
from assaykit.spatial.cell_tables import Columns, from_anndata, from_table, read_cell_table

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".h5ad", ".zarr")
IN_MEMORY_NAME = "sample"


@dataclass(frozen=True)
class CellFile:
    """One file of cells. It is small, so a worker can be sent it and read the cells itself."""

    path: Path
    columns: Columns
    sample: str | None = None  # Only position files, which do not name their sample, have one.

    @property
    def inputs(self) -> list[Path]:
        """The files that reading opens."""
        return [self.path] if self.sample is None else [self.path, positions.types_file(self.path)]

    def read(self) -> pd.DataFrame:
        self.path.stat()  # On a worker that cannot see the file, fail as a missing file.
        if self.sample is None:
            return read_cell_table(self.path, self.columns)
        points, types = positions.read_positions(self.path)
        notices.dropped("samples without cells", int(not types), str(self.path))
        x, y = points.T
        kinds = np.array(types, dtype=object)
        return pd.DataFrame({"x": x, "y": y, "type": kinds, "sample": self.sample})


def is_paths(source: Any) -> bool:
    """Whether cells are given as one path or several, and not in memory."""
    items = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(item, str | os.PathLike) for item in items)


def cell_files(source: Any, columns: Columns, ignore: Iterable[Any] = ()) -> list[CellFile]:
    """List the files of one or more paths. A folder's files that are in ``ignore`` are skipped."""
    ignored = {Path(path).resolve() for path in ignore if isinstance(path, str | os.PathLike)}
    files = []
    for path in map(existing, source if isinstance(source, list | tuple) else [source]):
        if path.name.lower().startswith("types_") and suffix(path) == ".dat":
            raise InputError(
                f"{path} holds types. Give its Pos_ file, or the folder, in its place."
            )
        is_folder = path.is_dir() and suffix(path) != ".zarr"
        if (is_folder or path.is_file()) and (found := positions.find_positions(path)):
            if columns.named:
                raise UsageError(
                    f"Position files have no column {columns.named[0]!r}: they hold coordinates "
                    "and types alone. Put facts about samples in a sheet, and pass it as --samples."
                )
            files += [CellFile(file, columns, name) for name, file in found]
        elif is_folder:
            files += [CellFile(table, columns) for table in _tables_in(path, ignored)]
        else:
            files.append(CellFile(path, columns))
    return files


def _tables_in(folder: Path, ignored: set[Path]) -> list[Path]:
    if (folder / "run.json").is_file() and (stores := sorted(folder.glob("activity.*"))):
        return stores[:1]
    tables = [
        path
        for path in sorted(folder.iterdir())
        if suffix(path) in TABLE_SUFFIXES
        and not path.name.startswith((".", "~$"))
        and path.resolve() not in ignored
    ]
    if not tables:
        raise InputError(
            f"{folder} holds no Pos_*.dat files and no cell tables ({', '.join(TABLE_SUFFIXES)})."
        )
    return tables


def in_memory(source: Any, columns: Columns) -> pd.DataFrame:
    """The cells of a DataFrame or an AnnData."""
    if hasattr(source, "obsm"):
        return from_anndata(source, columns, IN_MEMORY_NAME)
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"Cells cannot be read from a {type(source).__name__}. Give a path, an AnnData, or a "
            "DataFrame with the columns x, y, type and, for several images, sample."
        )
    return from_table(source, columns, IN_MEMORY_NAME)


def refuse_shared_names(names_by_file: Iterable[tuple[Path, Iterable[str]]]) -> None:
    """Stop if two files name the same sample, whose cells would otherwise be pooled."""
    homes: dict[str, Path] = {}
    for path, names in names_by_file:
        for name in names:
            if name in homes:
                raise InputError(
                    f"{homes[name]} and {path} both hold a sample named {listing([name])}. Give "
                    "each its own name, or pass --sample-column none to name tables by their file."
                )
            homes[name] = path


def read_cells(
    source: Any,
    *,
    x_column: str | None = None,
    y_column: str | None = None,
    type_column: str | None = None,
    sample_column: str | Sequence[str] | None = None,
    value: str | None = None,
    threshold: float | None = None,
    keep: Sequence[str] = (),
) -> pd.DataFrame:
    """Read cells into the columns ``x``, ``y``, ``type`` and ``sample``; the last two are text.

    Parameters
    ----------
    source
        A ``Pos_*.dat`` file, a cell table, an h5ad or Zarr store, a folder or list of those, a
        DataFrame or an AnnData.
    x_column, y_column, type_column, sample_column
        Needed only where a column has no usual name. Several sample columns are joined by "/";
        "none" takes each file as one sample, named after it.
    value, threshold
        Type each cell "high" if this column, gene or protein is above the threshold, else "low".
    keep
        Further columns to carry along as text, such as a label.

    Examples
    --------
    >>> table = pd.DataFrame({"X": [0.0, 1.5], "Y": [2.0, 2.5], "CD8": [0.1, 3.0]})
    >>> read_cells(table, value="CD8", threshold=1)
         x    y  type  sample
    0  0.0  2.0   low  sample
    1  1.5  2.5  high  sample
    """
    columns = Columns(
        x_column, y_column, type_column, as_tuple(sample_column), value, threshold, as_tuple(keep)
    )
    if not is_paths(source):
        return in_memory(source, columns)
    tables = [(file.path, file.read()) for file in cell_files(source, columns)]
    refuse_shared_names((path, table["sample"].unique()) for path, table in tables)
    return pd.concat([table for _, table in tables], ignore_index=True)


def as_tuple(names: Any) -> tuple[str, ...]:
    """None, one name or several, as a tuple of text."""
    if names is None:
        return ()
    return tuple(map(str, [names] if np.ndim(names) == 0 and not isinstance(names, set) else names))
