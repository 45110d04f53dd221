"""A labelled samples × features matrix, in memory or on disk, read by blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from assaykit.compute.blocks import spans
from assaykit.errors import InputError, listing, suggestion
from assaykit.io.provenance import Record, read_provenance
from assaykit.io.stored import StoredArray, open_store, read_element

RAW = "raw"


@dataclass(frozen=True)
class FileLayout:
    """How a matrix was saved, so that a result can be saved alike."""

    extension: str = ".h5ad"
    features_in_rows: bool = False
    separator: str = "\t"
    corner: str = ""


@dataclass(frozen=True)
class Matrix:
    """Values with AnnData's ``obs``, ``var`` and ``obsm``.

    ``values`` is an array, a CSR matrix, a :class:`StoredArray` or a Dask array. ``holds_counts``
    is true if the file says so, as Salmon's does of its fractions of reads.
    """

    values: Any
    obs: pd.DataFrame
    var: pd.DataFrame
    obsm: dict[str, Any] = field(default_factory=dict)
    source: str = "The matrix"
    provenance: Record | None = None
    layout: FileLayout = FileLayout()
    holds_counts: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.obs), len(self.var)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.values, np.ndarray) or sparse.issparse(self.values)

    def rows(self, span: slice = slice(None)) -> Any:
        """A block of samples, as an array or a CSR matrix. It may be a view: do not change it."""
        return read_rows(self.values, span)

    def dense(self, span: slice = slice(None)) -> np.ndarray:
        block = self.rows(span)
        return block.toarray() if sparse.issparse(block) else block

    def layer(self, name: str) -> "Matrix":
        """Another layer of the same store, without reading its labels again."""
        return replace(self, values=StoredArray(Path(self.source), f"layers/{name}"))

    def transposed(self) -> "Matrix":
        layout = replace(self.layout, features_in_rows=not self.layout.features_in_rows)
        values = self.rows().T
        values = values.tocsr() if sparse.issparse(values) else values
        return replace(self, values=values, obs=self.var, var=self.obs, obsm={}, layout=layout)


def read_rows(values: Any, span: slice) -> Any:
    """Read rows of a matrix's ``values``. Send those to workers, and leave the labels behind."""
    whole = sparse.issparse(values) and span.indices(values.shape[0])[:2] == (0, values.shape[0])
    block = values if whole else values[span]
    if hasattr(block, "compute"):
        block = block.compute(scheduler="synchronous")
    return block.tocsr() if sparse.issparse(block) else np.asarray(block)


def check_sample_names(matrix: Matrix) -> None:
    """Refuse a matrix whose samples cannot be told apart by name."""
    names = matrix.obs.index
    if names.has_duplicates:
        raise InputError(
            f"{matrix.source} has more than one sample named "
            f"{listing(names[names.duplicated()].unique())}. Give each sample its own name."
        )


def first_cell(matrix: Matrix, is_bad: Callable[[np.ndarray], np.ndarray]) -> str:
    """Name the first value that fails a test, for a message."""
    for span in spans(matrix.shape[0], 2**22 // matrix.shape[1]):
        block = matrix.dense(span)
        for row, column in np.argwhere(is_bad(block))[:1]:
            sample, feature = matrix.obs.index[span][row], matrix.var.index[column]
            return f"{matrix.source} holds {block[row, column]:.4g} for {feature!r} in {sample!r}"
    return matrix.source


def as_matrix(data: Any, *, layer: str | None = None) -> Matrix:
    """Wrap an AnnData (in memory, backed or Dask-backed), a DataFrame or an array, uncopied.

    ``layer`` names one of an AnnData's layers, or ``"raw"``.
    """
    if isinstance(data, Matrix):
        return data
    if hasattr(data, "obsm"):
        return _from_anndata(data, layer)
    if layer is not None:
        raise InputError(f"Only an AnnData has layers, so there is no layer {layer!r}.")
    data = data.to_frame().T if isinstance(data, pd.Series) else data
    if isinstance(data, pd.DataFrame):
        words = [name for name, kind in data.dtypes.items() if kind.kind not in "fiub"]
        if words:
            raise InputError(
                f"The column {words[0]!r} does not hold numbers. Make it the index, or drop it."
            )
        plain = all(isinstance(kind, np.dtype) for kind in set(data.dtypes))
        values = data.to_numpy() if plain else data.to_numpy(dtype=float, na_value=np.nan)
        names = names_frame(data.index), names_frame(data.columns)
        return Matrix(values, *names, provenance=read_provenance(data))
    values = data.tocsr() if sparse.issparse(data) else data
    values = values if hasattr(values, "shape") else np.asarray(values)
    if len(values.shape) != 2 or values.dtype.kind not in "fiub":
        raise InputError(f"Expected a 2-D matrix of numbers, not {values.dtype} {values.shape}.")
    return Matrix(values, *(names_frame(range(size)) for size in values.shape))


def names_frame(names: Any) -> pd.DataFrame:
    """An ``obs`` or ``var`` that holds only names."""
    is_text = str(getattr(names, "dtype", "")) == "String"  # A polars column converts in bulk.
    texts = names.to_numpy() if is_text else [str(name) for name in names]
    return pd.DataFrame(index=pd.Index(texts, dtype=object))


def with_plain_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy in which lists, arrays and the like are text, so that cells can be compared."""
    frame = frame.copy()
    for at, (_, column) in enumerate(frame.items()):
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
            frame.isetitem(at, column.map(lambda c: c if pd.api.types.is_scalar(c) else str(c)))
    return frame


def _element(layer: str | None, available: list[str], source: str) -> str:
    if layer is None:
        return "X"
    if layer not in available:
        raise InputError(f"{source} has no layer {layer!r}; {suggestion(layer, available)}")
    return "raw/X" if layer == RAW and available[-1] == RAW else f"layers/{layer}"


def _from_anndata(adata: Any, layer: str | None) -> Matrix:
    layers = [name for name in adata.layers if name] + [RAW] * (adata.raw is not None)
    element = _element(layer, layers, "The AnnData")
    holder = adata.raw if element == "raw/X" else adata
    values: Any
    if adata.isbacked and not adata.is_view and not element.startswith("layers"):
        values = StoredArray(Path(adata.filename), element)
    else:
        values = adata.layers[layer] if element.startswith("layers") else holder.X
    if values is None:
        raise InputError(f"The AnnData has no X; name a layer: {suggestion('', layers)}")
    values = values.tocsr() if sparse.issparse(values) else values
    obs, var = (
        frame.to_memory() if hasattr(frame, "to_memory") else with_plain_cells(frame)
        for frame in (adata.obs, holder.var)
    )
    return Matrix(values, obs, var, dict(adata.obsm), "The AnnData", read_provenance(adata))


def open_anndata(path: Path, layer: str | None = None) -> Matrix:
    """Open an h5ad file or a Zarr store, leaving its values on disk."""
    with open_store(path) as root:
        if "obs" not in root or "var" not in root:
            raise InputError(f"{path} is not an AnnData store: it has no obs or no var.")
        if hasattr(root["obs"], "dtype"):
            raise InputError(
                f"{path} has the layout of anndata 0.6. Save it again: "
                "anndata.read_h5ad(OLD).write_h5ad(NEW)."
            )
        layers = list(root["layers"]) if "layers" in root else []
        layers += [RAW] * ("raw/X" in root)
        element = _element(layer, layers, str(path))
        if element not in root:
            raise InputError(f"{path} has no X; name a layer: {suggestion('', layers)}")
    return Matrix(
        StoredArray(path, element),
        read_element(path, "obs"),
        read_element(path, "raw/var" if element == "raw/X" else "var"),
        read_element(path, "obsm") or {},
        str(path),
        read_provenance(path),
        FileLayout(".zarr" if path.is_dir() else ".h5ad"),
    )
