"""One way in for every matrix, whatever its format or orientation."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.files import PathLike, existing, is_zarr, suffix
from assaykit.io.matrix import Matrix, as_matrix, open_anndata
from assaykit.io.sample_folders import read_samples, sample_files

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SAMPLE_MEASURE = (
    r"(?i)^(lib(rary)?.?size|(norm|size).?factors?|n_?(counts?|features?|genes|umis?)([._].+)?"
    r"|total.?(counts|reads|umis?)([._].+)?|(percent|pct)[._].+)$"
)
_DATE = (
    rf"(?i)^([0-9][0-9]?[- ]({_MONTHS})([- ][0-9]+)?|({_MONTHS})[- ][0-9][0-9]?"
    r"|[0-9]{4}-[0-9][0-9]-[0-9][0-9].*|[0-9][0-9]?/[0-9][0-9]?/[0-9]+)$"
)


def _matrix_file(path: PathLike) -> Path:
    from assaykit.io.tenx import find_counts

    file = existing(path)
    return (find_counts(file) if file.is_dir() and not is_zarr(file) else None) or file


def matrix_files(source: PathLike | Any) -> list[Any]:
    """What :func:`read_matrix` would read, to be given to ``open_run`` as inputs."""
    from assaykit.io.tenx import companions, is_cosmx

    if not isinstance(source, str | os.PathLike):
        return [source]
    file = _matrix_file(source)
    if file.is_dir() and not is_zarr(file):
        return list(sample_files(file))
    return [file, *(companions(file) if suffix(file) in (".mtx", ".h5") or is_cosmx(file) else ())]


def read_matrix(
    source: PathLike | Any,
    *,
    layer: str | None = None,
    sheet: pd.DataFrame | None = None,
    features_in_rows: bool = True,
    dtype: Any = None,
    holds_genes: bool = True,
) -> Matrix:
    """Read samples × features from a file, or wrap data that is in memory already.

    Takes text tables, spreadsheets, Parquet, h5ad and Zarr (left on disk), 10x MTX and HDF5,
    Space Ranger folders, CosMx flat files, and folders with a file of counts for each sample.
    ``features_in_rows`` is how a table is taken to be laid out, unless the identifiers in
    ``sheet`` say otherwise. Feature names may repeat.
    A table's values are held as ``dtype``, such as float32 to halve their memory. If it
    ``holds_genes``, features such as ``library_size`` become annotations of the samples.
    """
    if not isinstance(source, str | os.PathLike):
        return as_matrix(source, layer=layer)
    from assaykit.io import tenx

    path = _matrix_file(source)
    if is_zarr(path) or suffix(path) == ".h5ad":
        return open_anndata(path, layer)
    if layer is not None:
        raise InputError(f"{path} has no layers, so there is no layer {layer!r}.")
    if path.is_dir():
        read = partial(_read_table, sheet=None, features_in_rows=True, dtype=dtype)
        return read_samples(path, read)
    if suffix(path) == ".mtx":
        return tenx.read_mtx(path)
    if suffix(path) == ".h5":
        return tenx.read_h5(path)
    if tenx.is_cosmx(path):
        return tenx.read_cosmx(path)
    matrix = _read_table(path, sheet, features_in_rows, dtype)
    return without_sample_measures(matrix) if holds_genes else matrix


def without_sample_measures(matrix: Matrix) -> Matrix:
    """Counted as a gene, a library size would halve every other gene's share."""
    names = pl.Series(matrix.var.index.tolist(), dtype=pl.String)
    is_measure = names.str.contains(_SAMPLE_MEASURE).to_numpy()
    if not is_measure.any() or is_measure.all():
        return matrix
    columns = replace(matrix, values=matrix.values[:, is_measure]).dense().T
    measures = dict(zip(names.filter(is_measure), columns, strict=True))
    notices.dropped("features that describe samples", len(measures), listing(measures))
    return replace(
        matrix,
        values=matrix.values[:, ~is_measure],
        obs=matrix.obs.assign(**measures),
        var=matrix.var[~is_measure],
    )


def _read_table(
    path: Path, sheet: pd.DataFrame | None, features_in_rows: bool, dtype: Any
) -> Matrix:
    from assaykit.io.matrix_tables import read_matrix_table
    from assaykit.io.roles import describes_genes
    from assaykit.io.sheets import id_column

    matrix = read_matrix_table(path, genes_in_rows=features_in_rows, dtype=dtype)
    if sheet is not None:
        # Shares, as a few of many numbered genes can match numbered samples by chance.
        def share(side: pd.DataFrame) -> float:
            return id_column(sheet, side.index)[1] / side.index.nunique()

        across = share(matrix.var)
        down = 0 if features_in_rows and across == 1 else share(matrix.obs)
        if down != across and features_in_rows != (across > down):
            features_in_rows = across > down
            if any(map(describes_genes, [*matrix.obs.columns, *matrix.var.index])):
                matrix = read_matrix_table(path, genes_in_rows=features_in_rows, dtype=dtype)
    if features_in_rows:
        matrix = matrix.transposed()
    samples = matrix.obs.index
    if samples.has_duplicates:
        raise InputError(
            f"{path} has more than one {'column' if features_in_rows else 'row'} named "
            f"{listing(samples[samples.duplicated()].unique())}. Give each sample its own name."
        )
    genes = pl.Series(matrix.var.index.tolist(), dtype=pl.String)
    dates = genes.filter(genes.str.contains(_DATE)).to_list()
    # A date in a cell that is formatted as a number shows its count of days.
    numbered = genes.filter(genes.str.contains("^[0-9]+$"))
    if len(numbered) < len(matrix.var) / 2:
        dates += numbered.filter(numbered.str.contains("^[34][0-9]{4}$")).to_list()
    if dates:
        notices.warn(
            f"{path} has dates where gene names should be ({listing(dates, 4)}): a spreadsheet has "
            "rewritten names such as MARCH1 and SEPT2. They cannot be restored for certain, so "
            "they match no gene list. Export the file again with names kept as text."
        )
    # Text columns beside samples are sample annotations; messages about them name this file.
    matrix.obs.attrs["source"] = str(path)
    return matrix
