"""Count matrices as 10x Genomics and NanoString instruments write them, with their positions."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.columns import find_column, numbers, optional_column
from assaykit.io.files import MAX_EXPANSION, is_compressed, open_binary, read_text
from assaykit.io.grid import Grid, clean_text
from assaykit.io.matrix import Matrix, names_frame
from assaykit.io.matrix_tables import matrix_values
from assaykit.io.roles import counts_rows
from assaykit.io.stored import open_store
from assaykit.io.tables import distinct_names, read_table, without_blank_rows

_CONTROL_PROBE = re.compile("NegPrb|Negative|SystemControl|FalseCode")
# As Cell Ranger, Parse, bustools and people who export from Seurat name them, best first.
_GENE_LISTS = ("features", "genes", "gene_names", "all_genes")
_CELL_LISTS = ("barcodes", "cells", "spots", "cell_names", "cell_metadata", "metadata")
_POSITION_COLUMNS = [
    *("barcode", "in_tissue", "array_row", "array_col"),
    *("pxl_row_in_fullres", "pxl_col_in_fullres"),
]


def _named(folder: Path, pattern: str, prefix: str | None = None) -> list[Path]:
    """Files whose names end in a pattern, optionally gzipped, after the prefix if one is given."""
    start = ".*" if prefix is None else re.escape(prefix)
    matcher = re.compile(f"{start}(?:{pattern})(\\.gz)?", re.IGNORECASE)
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [file for file in files if matcher.fullmatch(file.name) and file.name[0] != "."]


def find_counts(folder: Path) -> Path | None:
    """The one count matrix, if any, in a Cell Ranger, Space Ranger or CosMx output folder."""
    for where, pattern in (
        (folder, r"filtered_feature_bc_matrix\.h5"),
        (folder / "filtered_feature_bc_matrix", r"\.mtx"),
        (folder, r"\.mtx|(?<!abundance)\.h5|exprMat_file\.csv"),
    ):
        if len(found := _named(where, pattern)) > 1:
            raise InputError(
                f"{where} holds several matrices: {listing(file.name for file in found)}. "
                "Give the path of each one that you want."
            )
        if found:
            return found[0]
    return find_counts(folder / "outs") if (folder / "outs").is_dir() else None


def companions(path: Path) -> list[Path]:
    """The files that are read along with a matrix file."""
    lists = [*_name_lists(path, _GENE_LISTS)[:1], *_name_lists(path, _CELL_LISTS)[:1]]
    cells = _named(path.parent, r"metadata_file\.csv", _prefix(path))
    return lists + cells + _position_files(path)[:1]


def _prefix(path: Path) -> str:
    stem = r"((filtered|raw)_feature_bc_|count_)?(matrix|counts|exprMat_file)?"
    return re.sub(stem + r"\.(mtx|h5|csv)(\.gz)?$", "", path.name, flags=re.IGNORECASE)


def read_mtx(path: Path) -> Matrix:
    """Read ``matrix.mtx`` with its ``features`` or ``genes`` and ``barcodes``, under any prefix."""
    from scipy.io import mminfo, mmread

    cells, genes = (_name_table(path, kinds) for kinds in (_CELL_LISTS, _GENE_LISTS))
    try:
        with open_binary(path) as stream:
            *shape, entries = mminfo(io.BytesIO(stream.read(2**16)))[:3]
        # 10x puts genes in rows, and others cells. A list may have a header.
        spare = np.subtract([len(cells), len(genes)], [shape[::-1], shape])
        has_cells_in_rows = np.isin(spare, (0, 1)).all(axis=1).tolist() == [False, True]
        n_cells, n_genes = shape if has_cells_in_rows else shape[::-1]
        obs, var = _names(cells, n_cells, path), _names(genes, n_genes, path)
        # Memory is set aside for as many entries as the header claims.
        if entries > MAX_EXPANSION * path.stat().st_size:
            raise ValueError(f"it is too short for {entries:,} entries")
        with open_binary(path) as stream:
            counts = mmread(stream if is_compressed(path) else path, spmatrix=False)
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is not a whole Matrix Market file: {error}") from error
    counts = sparse.csr_matrix(counts if has_cells_in_rows else counts.T)
    if len(var.columns) and var.columns[0] == "column_2":
        var = var.set_axis(["gene_name", "feature_type", *var.columns[2:]][: var.shape[1]], axis=1)
    return _with_positions(_genes_only(Matrix(counts, obs, var, source=str(path))), path)


def _name_lists(matrix: Path, kinds: tuple[str, ...]) -> list[Path]:
    """Lists under the matrix's prefix or, where it is the only matrix, under none."""
    is_alone = len(_named(matrix.parent, r"\.mtx")) == 1
    return [
        file
        for prefix in (_prefix(matrix), *[""] * is_alone)
        for kind in kinds
        for file in _named(matrix.parent, rf"[._]?{kind}\.(tsv|txt|csv)", prefix)
    ]


def _name_table(matrix: Path, kinds: tuple[str, ...]) -> pd.DataFrame:
    files = _name_lists(matrix, kinds)
    if not files:
        wanted = f"{_prefix(matrix)}{kinds[0]}.tsv"
        raise InputError(f"{matrix} needs its list of names beside it, as {wanted}.")
    return read_table(files[0], header=False)


def _names(table: pd.DataFrame, count: int, matrix: Path) -> pd.DataFrame:
    """A list of ``count`` names, with what else it says of each."""
    if len(table) not in (count, count + 1):
        raise InputError(
            f"{table.attrs['source']} has {len(table):,} names, but {matrix} has {count:,} of "
            "them. Use the files of one run."
        )
    if len(table) > count:
        header = list(table.iloc[0])
        # R's header is one cell short.
        header = header if header[-1] else ["", *header[:-1]]
        table = table.iloc[1:].set_axis(distinct_names(header), axis=1)
    first, separator = table.iloc[:, 0], table.attrs["separator"]
    if table.shape[1] > 1 and counts_rows(first.tolist()):
        table = table.iloc[:, 1:]
    elif separator != "\t" and first.duplicated().mean() > 0.25:
        # Names do not repeat, so the separator lies inside them.
        table = table.agg(separator.join, axis=1).to_frame()
    return table.iloc[:, 1:].set_axis(names_frame(table.iloc[:, 0]).index)


def read_h5(path: Path) -> Matrix:
    """Read a Cell Ranger HDF5 file, of version 2 or later."""
    with open_store(path) as root:
        group = next(
            (node for node in root.values() if "barcodes" in getattr(node, "keys", tuple)()), None
        )
        if group is None:
            raise InputError(f"{path} is not a 10x HDF5 file. If it is an AnnData, name it .h5ad.")
        parts = tuple(group[name][:] for name in ("data", "indices", "indptr"))
        counts = sparse.csr_matrix(parts, shape=tuple(group["shape"][:][::-1]))
        fields = (
            {
                "id": "features/id",
                "gene_name": "features/name",
                "feature_type": "features/feature_type",
            }
            if "features" in group
            else {"id": "genes", "gene_name": "gene_names"}
        )
        var = pd.DataFrame({name: group[at].asstr()[:] for name, at in fields.items()})
        obs = names_frame(group["barcodes"].asstr()[:])
    var = var.drop(columns="id").set_axis(names_frame(var["id"]).index)
    return _with_positions(_genes_only(Matrix(counts, obs, var, source=str(path))), path)


def _genes_only(matrix: Matrix) -> Matrix:
    """Antibody and guide counts would distort each cell's total."""
    if "feature_type" not in matrix.var:
        return matrix
    genes = (matrix.var["feature_type"] == "Gene Expression").to_numpy()
    if genes.all() or not genes.any():
        return matrix
    others = listing(matrix.var["feature_type"][~genes].unique())
    notices.dropped("features that are not genes", int((~genes).sum()), others)
    return replace(matrix, values=matrix.values[:, genes], var=matrix.var[genes])


def _position_files(matrix: Path) -> list[Path]:
    pattern = r"tissue_positions(_list)?\.(csv|parquet)"
    folders = [matrix.parent, matrix.parent / "spatial"]
    if "feature_bc_matrix" in matrix.parent.name:
        folders.append(matrix.parent.parent / "spatial")
    shared = [file for folder in folders[1:] for file in _named(folder, pattern, "")]
    return [
        file for folder in folders for file in _named(folder, pattern, _prefix(matrix))
    ] + shared


def _with_positions(matrix: Matrix, path: Path) -> Matrix:
    """Join Visium positions by barcode, and keep the spots that lie on tissue."""
    files = _position_files(path)
    if not files:
        return matrix
    table = read_table(files[0], expect=_POSITION_COLUMNS)
    if optional_column(table, "barcode") is None:
        table = read_table(files[0], header=False)
        if table.shape[1] != len(_POSITION_COLUMNS):
            raise InputError(f"{files[0]} needs the columns {listing(_POSITION_COLUMNS, 6)}.")
        table.columns = pd.Index(_POSITION_COLUMNS)
    table = _rows_for(matrix.obs.index, table, pd.Index(table[find_column(table, "barcode")]))
    on_tissue = numbers(table, "in_tissue") > 0
    notices.dropped("spots outside the tissue", int((~on_tissue).sum()))
    obs = matrix.obs.assign(
        **{name: numbers(table, name).astype(int) for name in _POSITION_COLUMNS[2:4]}
    )
    pixels = np.column_stack([numbers(table, name) for name in _POSITION_COLUMNS[:3:-1]])
    for file in _named(files[0].parent, r"scalefactors_json\.json", _prefix(path))[:1]:
        # Visium HD states its scale; standard Visium leaves it to the spot pitch.
        if stated := re.search(r'"microns_per_pixel":\s*([\d.eE+-]+)', read_text(file)):
            obs["microns_per_pixel"] = float(json.loads(stated[1]))
    values = matrix.values if on_tissue.all() else matrix.values[on_tissue]
    return replace(matrix, values=values, obs=obs[on_tissue], obsm={"spatial": pixels[on_tissue]})


def _rows_for(names: pd.Index, table: pd.DataFrame, listed: pd.Index) -> pd.DataFrame:
    source = table.attrs["source"]
    if listed.has_duplicates:
        raise InputError(f"{source} repeats {listing(listed[listed.duplicated()])}.")
    rows = listed.get_indexer(names)
    if (rows < 0).any():
        raise InputError(
            f"{source} has no position for {listing(names[rows < 0])}. Use the positions file "
            "of the same run as the matrix."
        )
    return table.iloc[rows]


def is_cosmx(path: Path) -> bool:
    return "exprmat_file" in path.name.lower()


def read_cosmx(path: Path) -> Matrix:
    """Read a CosMx ``exprMat_file.csv``, with positions from its ``metadata_file.csv``."""

    def cell_names(table: pd.DataFrame) -> pd.Index:
        fov, cell = (table[find_column(table, name)] for name in ("fov", "cell_ID"))
        return pd.Index(fov + "_" + cell, dtype=object)

    grid = Grid(path, ["fov", "cell_ID"])
    header = pd.DataFrame(columns=distinct_names(grid.names))
    header.attrs["source"] = str(path)
    keys = {name: list(header).index(find_column(header, name)) for name in ("fov", "cell_ID")}
    probes = [
        at
        for at, name in enumerate(grid.names)
        if name.lower() not in ("fov", "cell_id", "cell", "")
    ]
    genes = [at for at in probes if not _CONTROL_PROBE.match(grid.names[at])]
    blocks, names = [], []
    for whole in grid.blocks(genes):
        block = without_blank_rows(whole)
        # Cell 0 of each field of view collects the transcripts outside every cell.
        block = block.filter(clean_text(block[str(keys["cell_ID"])]) != "0")
        ids = pl.DataFrame({name: clean_text(block[str(at)]) for name, at in keys.items()})
        names += list(cell_names(ids.to_pandas()))
        blocks.append(sparse.csr_matrix(matrix_values(block, genes, grid)))
    if not names:
        raise InputError(f"{path} has a header but no cells.")
    notices.dropped("control probes", len(probes) - len(genes))
    obs, obsm = names_frame(names), {}
    for file in _named(path.parent, r"metadata_file\.csv", _prefix(path))[:1]:
        cells = read_table(file, expect=["fov", "cell_ID"])
        cells = _rows_for(obs.index, cells, cell_names(cells))
        obsm["spatial"] = np.column_stack([numbers(cells, f"Center{a}_global_px") for a in "XY"])
        obs = cells.set_axis(obs.index)
    obs["platform"] = "cosmx"
    var = names_frame(grid.names[at] for at in genes)
    return Matrix(sparse.vstack(blocks, format="csr"), obs, var, obsm, str(path))
