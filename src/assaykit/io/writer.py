"""Write an h5ad file or a Zarr store block by block, from threads or workers, and resume it."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit.compute.blocks import spans
from assaykit.errors import InputError, UsageError
from assaykit.io.files import PathLike, atomic, is_zarr
from assaykit.io.provenance import UNS_KEY, Record, to_json
from assaykit.io.stored import open_store

_ARRAY = {"encoding-type": "array", "encoding-version": "0.2.0"}


@dataclass(frozen=True)
class BlockWriter:
    """Writes blocks of rows and remembers which are done. It is small, and can go to workers."""

    store: Path
    dtypes: dict[str, np.dtype]
    width: int
    # Where each HDF5 array starts. Writing bytes there leaves nothing for a kill to corrupt.
    offsets: dict[str, int] | None

    def _mark(self, rows: slice) -> Path:
        return self.store.parent / "done" / f"{rows.start}-{rows.stop}"

    def is_done(self, rows: slice) -> bool:
        """Whether an earlier, interrupted run finished these rows."""
        return self._mark(rows).exists()

    def summary(self, rows: slice) -> Any:
        """What was passed to :meth:`write` along with these rows, perhaps by an earlier run."""
        return json.loads(self._mark(rows).read_text())

    def write(self, rows: slice, arrays: Mapping[str, np.ndarray], summary: Any = None) -> None:
        """Write rows of ``X`` and of the layers, by name."""
        self.store.stat()  # On a worker that cannot see the folder, fail as a missing file.
        blocks = {name: np.ascontiguousarray(arrays[name], self.dtypes[name]) for name in arrays}
        if self.offsets is None:
            import zarr

            for name, block in blocks.items():
                zarr.open_array(self.store / _element(name), mode="r+")[rows] = block
        else:
            with self.store.open("r+b") as file:
                for name, block in blocks.items():
                    file.seek(self.offsets[name] + rows.start * self.width * block.itemsize)
                    file.write(block.data)
        with atomic(self._mark(rows)) as mark:
            mark.write_text(to_json(summary))


def _element(name: str) -> str:
    return name if name == "X" else f"layers/{name}"


def work_folder(path: Path) -> Path:
    """Where a store is built, and where an interrupted write leaves its blocks."""
    return path.resolve().with_name(f".{path.name}.unfinished")


def check_space(path: Path, needed: int) -> None:
    """Refuse, before the work starts, an output that the disk cannot hold."""
    free = shutil.disk_usage(next(p for p in path.resolve().parents if p.exists())).free
    if needed > free:
        raise InputError(
            f"{path.name} needs {needed / 1e9:,.1f} GB, but its disk has {free / 1e9:,.1f} GB "
            "free. Free some space, or write to another disk."
        )


@contextmanager
def write_blocks(
    path: PathLike,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    *,
    block_rows: int,
    layers: Mapping[str, Any] | None = None,
    dtype: Any = np.float64,
    obsm: Mapping[str, Any] | None = None,
    provenance: Record | None = None,
    resume_key: str | None = None,
    extras: Callable[[Any], None] | None = None,
) -> Iterator[BlockWriter]:
    """Yield a writer for a dense AnnData store, which appears at ``path`` once the block ends.

    ``layers`` gives each layer's type. The extension chooses ``.h5ad`` or ``.zarr``.
    Dask workers need Zarr, and blocks that are
    ``spans(len(obs), block_rows)``, since those are its chunks. With a ``resume_key``, such as
    ``run.fingerprint``, an interrupted write keeps its blocks for the next one with that key.
    ``extras`` is called with the new store's root, to add further elements.
    """
    path = Path(path)
    if path.suffix.lower() not in (".h5ad", ".zarr"):
        raise UsageError(f"The output {path} must end in .h5ad or .zarr.")
    if path.is_dir() and not is_zarr(path):
        raise InputError(f"{path} is a folder that holds no Zarr store. Choose another name.")
    work = work_folder(path)
    store = work / path.name
    dtypes = {name: np.dtype(kind) for name, kind in {"X": dtype, **(layers or {})}.items()}
    key = f"{resume_key} {block_rows}"
    try:
        if not (resume_key and (work / "key").is_file() and (work / "key").read_text() == key):
            shutil.rmtree(work, ignore_errors=True)
            check_space(path, len(obs) * len(var) * sum(kind.itemsize for kind in dtypes.values()))
            (work / "done").mkdir(parents=True)
            with open_store(store, "w") as root:
                _write_labels(root, obs, var, obsm or {}, provenance)
                for name, kind in dtypes.items():
                    allocate(root, _element(name), (len(obs), len(var)), kind, block_rows)
                if extras:
                    extras(root)
            (work / "key").write_text(key)
        offsets = None
        if store.is_file():
            with open_store(store) as root:
                offsets = {name: root[_element(name)].id.get_offset() for name in dtypes}
        yield BlockWriter(store, dtypes, len(var), offsets)
        if path.is_dir():
            path.replace(work / "replaced")
        store.replace(path)
        resume_key = None
    finally:
        if not resume_key:
            shutil.rmtree(work, ignore_errors=True)


def _write_labels(
    root: Any, obs: pd.DataFrame, var: pd.DataFrame, obsm: Mapping[str, Any], record: Record | None
) -> None:
    from anndata.io import write_elem

    root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    elements = {
        "obs": storable(obs),
        "var": storable(var),
        "obsm": {k: storable(v) if isinstance(v, pd.DataFrame) else v for k, v in obsm.items()},
        "layers": {},
        "uns": {UNS_KEY: to_json(record)} if record else {},
    }
    for name, value in elements.items():
        write_elem(root, name, value)


def storable(frame: pd.DataFrame) -> pd.DataFrame:
    """Text as categories and names without slashes, which every anndata version can store."""
    columns = {}
    for name, column in frame.items():
        if column.dtype.kind not in "fiub" and not isinstance(column.dtype, pd.CategoricalDtype):
            codes, values = pd.factorize(column.astype("string"), sort=True)
            column = pd.Series(pd.Categorical.from_codes(codes, pd.Index(values, dtype=object)))
        elif column.dtype.kind == "f" and not isinstance(column.dtype, np.dtype):
            column = column.astype(float)
        columns[str(name).replace("/", "|")] = column.array
    index_name = None if frame.index.name in columns else frame.index.name
    index = pd.Index(frame.index.astype(str), dtype=object, name=index_name)
    return pd.DataFrame(columns, index=index)


def allocate(root: Any, name: str, shape: tuple[int, int], dtype: np.dtype, rows: int) -> None:
    """Add an empty dense array to a store, to be filled so many rows at a time."""
    if hasattr(root, "create_array"):
        chunks = (max(min(rows, shape[0]), 1), shape[1])
        array = root.create_array(name, shape=shape, dtype=dtype, chunks=chunks)
    else:
        from h5py import h5d, h5p

        settings = h5p.create(h5p.DATASET_CREATE)
        settings.set_alloc_time(h5d.ALLOC_TIME_EARLY)
        array = root.create_dataset(name, shape, dtype, dcpl=settings, fill_time="never")
    array.attrs.update(_ARRAY)


def write_matrix(matrix: Any, path: PathLike, *, provenance: Record | None = None) -> None:
    """Write a whole :class:`~assaykit.io.matrix.Matrix` in the format that its extension names."""
    from assaykit.io.matrix_tables import write_matrix_table

    if Path(path).suffix.lower() not in (".h5ad", ".zarr"):
        write_matrix_table(matrix, Path(path))
        return
    rows = max(2**22 // matrix.shape[1], 1)
    labels = {"obsm": matrix.obsm, "provenance": provenance, "dtype": matrix.values.dtype}
    with write_blocks(path, matrix.obs, matrix.var, block_rows=rows, **labels) as writer:
        for span in spans(matrix.shape[0], rows):
            writer.write(span, {"X": matrix.dense(span)})
