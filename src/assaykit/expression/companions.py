"""Carry the rest of an AnnData (layers, raw, graphs and notes) into its corrected copy."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from assaykit.compute.blocks import spans
from assaykit.expression.values import block_rows
from assaykit.io.matrix import Matrix, read_rows
from assaykit.io.provenance import UNS_KEY
from assaykit.io.stored import StoredArray, open_store, read_element
from assaykit.io.writer import allocate, storable

_WHOLE = ("uns", "varm", "varp", "obsp", "raw/var", "raw/varm")
# What scanpy derives from X, and would go on using in place of the corrected values.
_DERIVED = {"X_pca", "X_umap", "X_tsne", "X_diffmap", "PCs", "connectivities", "distances"}
_DERIVED |= {"pca", "umap", "tsne", "diffmap_evals", "neighbors", "paga"}
_DENDROGRAM = re.compile(r"dendrogram_.*(?<!_uncorrected)")


def set_aside(elements: Mapping[str, Any]) -> dict[str, Any]:
    """Rename scanpy's embeddings and graphs, which show the batches that were just removed.

    >>> set_aside({"dendrogram_type": 1, "colours": 2})
    {'colours': 2, 'dendrogram_type_uncorrected': 1}
    """
    stale = [name for name in elements if name in _DERIVED or _DENDROGRAM.fullmatch(str(name))]
    kept = {name: each for name, each in elements.items() if name not in stale}
    return kept | {f"{name}_uncorrected": elements[name] for name in stale}


def copy_companions(root: Any, *, source: Any, matrix: Matrix) -> None:
    """Write into the open store ``root`` what ``source`` holds for the samples of ``matrix``.

    ``source`` is an AnnData or the path of one; anything else has nothing to copy.
    """
    from anndata.io import write_elem

    if isinstance(source, str | os.PathLike):
        if matrix.layout.extension not in (".h5ad", ".zarr"):
            return
        path = Path(source)
        obs, var = (read_element(path, name) for name in ("obs", "var"))
        whole = {name: read_element(path, name) for name in _WHOLE}
        with open_store(path) as old:
            names = [f"layers/{name}" for name in old.get("layers", ())]
            names += ["raw/X"] * ("raw/X" in old)
        large: dict[str, Any] = {name: StoredArray(path, name) for name in names}
    elif hasattr(source, "uns"):
        obs, var, raw = source.obs, source.var, source.raw
        whole = {name: getattr(source, name) for name in _WHOLE[:4]}
        large = {f"layers/{name}": layer for name, layer in source.layers.items() if name}
        if raw is not None:
            whole |= {"raw/var": raw.var, "raw/varm": raw.varm}
            large["raw/X"] = raw.X
    else:
        return

    kept = np.ones(len(obs), bool)
    if len(obs) > len(matrix.obs):
        kept = obs.index.astype(str).isin(matrix.obs.index)
    if len(var) != len(matrix.var):
        # The raw values were corrected, and these belong to another set of genes.
        whole |= {"varm": None, "varp": None}
        large = {"raw/X": large["raw/X"]}
    if "raw/X" in large:
        root.create_group("raw").attrs.update({"encoding-type": "raw", "encoding-version": "0.1.0"})
    for name, note in set_aside(whole.pop("uns") or {}).items():
        if name != UNS_KEY:
            write_elem(root["uns"], name, note)
    whole["obsp"] = {name: graph[kept][:, kept] for name, graph in (whole["obsp"] or {}).items()}
    for name, element in whole.items():
        if element is not None:
            write_elem(
                *_place(root, name), storable(element) if name == "raw/var" else set_aside(element)
            )
    for name, values in large.items():
        _copy_rows(root, name, values, kept)


def _place(root: Any, name: str) -> tuple[Any, str]:
    """An element's group and key, since anndata refuses a key with a slash."""
    group, _, key = name.rpartition("/")
    return root[group] if group else root, key


def _copy_rows(root: Any, name: str, values: Any, kept: np.ndarray) -> None:
    """A block at a time, since a layer is as large as the matrix."""
    from anndata.io import sparse_dataset, write_elem

    written = 0
    for rows in spans(len(kept), block_rows(values)):
        block = read_rows(values, rows)[kept[rows]]
        if not sparse.issparse(block):
            if name not in root:
                allocate(root, name, (int(kept.sum()), block.shape[1]), block.dtype, rows.stop)
            root[name][written : written + len(block)] = block
            written += len(block)
        elif name in root:
            sparse_dataset(root[name]).append(block)
        else:
            write_elem(*_place(root, name), block, dataset_kwargs={"indptr_dtype": np.int64})
