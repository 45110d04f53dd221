"""Matrices that stay in an h5ad or Zarr store and are read a block of rows at a time."""

import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from assaykit.errors import InputError
from assaykit.io.files import existing

_PIECE_NONZEROS = 2**24


@contextmanager
def open_store(path: Path, mode: str = "r") -> Iterator[Any]:
    """Open the root group of an HDF5 file or a Zarr folder."""
    is_zarr = existing(path).is_dir() if mode == "r" else path.suffix.lower() == ".zarr"
    try:
        if is_zarr:
            import zarr

            # Format 2 is what every anndata version opens.
            root = zarr.open_group(path, mode=mode, zarr_format=2 if mode == "w" else None)
        else:
            import h5py

            root = h5py.File(path, mode, **({"locking": False} if mode == "w" else {}))
    except (OSError, ValueError) as error:
        if mode != "r":
            raise
        if path.suffix.lower() == ".gz":
            raise InputError(f"{path} is read in parts, so unpack it first: gunzip.") from error
        raise InputError(f"{path} is damaged, or not an HDF5 or Zarr store ({error}).") from error
    try:
        yield root
    except (OSError, KeyError, RuntimeError, zlib.error) as error:
        if mode != "r" or getattr(error, "errno", None):
            raise
        raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again.") from error
    finally:
        if not is_zarr:
            root.close()


def read_element(path: Path, name: str) -> Any:
    """One element of an AnnData store, such as ``obs``; None if it is absent."""
    with open_store(path) as root:
        if name not in root:
            return None
        from anndata.io import read_elem

        return read_elem(root[name])


class StoredArray:
    """A dense, CSR or CSC element of a store. It holds no open file, so workers can be sent it."""

    def __init__(self, path: Path, element: str) -> None:
        self.path, self.element = existing(path).resolve(), element
        with open_store(self.path) as root:
            node = root[element]
            self.is_sparse = not hasattr(node, "dtype")
            self.shape = tuple(map(int, node.attrs["shape"] if self.is_sparse else node.shape))
            self.dtype = (node["data"] if self.is_sparse else node).dtype
            self.nnz = int(node["data"].shape[0]) if self.is_sparse else int(np.prod(self.shape))
            self.chunk_rows = (getattr(node, "chunks", None) or (1,))[0]
            self._pieces = [element]
            if self.is_sparse and node.attrs["encoding-type"] == "csc_matrix":
                self._rewrite_by_rows(node)

    def _rewrite_by_rows(self, node: Any) -> None:
        """Rows of a CSC matrix cost a full pass each, so copy it once, as CSR strips of columns."""
        from anndata.io import write_elem

        with tempfile.NamedTemporaryFile(prefix="assaykit-", suffix=".h5", delete=False) as file:
            self.path = Path(file.name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)
        starts = np.searchsorted(node["indptr"][:], np.arange(0, self.nnz, _PIECE_NONZEROS))
        edges = np.unique([0, *starts, self.shape[1]])
        self._pieces = [str(edge) for edge in edges[:-1]]
        with open_store(self.path, "w") as copy:
            for name, start, stop in zip(self._pieces, edges, edges[1:], strict=False):
                write_elem(copy, name, _major_slice(node, start, stop, self.shape[0]).T.tocsr())

    def __getitem__(self, rows: slice) -> Any:
        start, stop, _ = rows.indices(self.shape[0])
        self.path.stat()  # On a worker that cannot see the file, fail as a missing file.
        with open_store(self.path) as root:
            if not self.is_sparse:
                return root[self.element][start:stop]
            nodes = [root[name] for name in self._pieces]
            strips = [_major_slice(node, start, stop, node.attrs["shape"][1]) for node in nodes]
        return strips[0] if len(strips) == 1 else sparse.hstack(strips, format="csr")


def _major_slice(node: Any, start: int, stop: int, width: int) -> sparse.csr_matrix:
    offsets = node["indptr"][int(start) : int(stop) + 1]
    entries = slice(int(offsets[0]), int(offsets[-1]))
    parts = node["data"][entries], node["indices"][entries], offsets - offsets[0]
    return sparse.csr_matrix(parts, shape=(stop - start, width))
