"""Matrix readers and writers, on a small and a large input, beside the bare library call."""

import shutil
import warnings
from functools import partial

import anndata
import h5py
import numpy as np
import pandas as pd
import polars as pl
from python_calamine import CalamineWorkbook
from scipy import io, sparse

from assaykit import AssaykitWarning
from assaykit.io.matrix import FileLayout, Matrix, names_frame
from assaykit.io.reading import read_matrix
from assaykit.io.writer import write_matrix
from benchmarks.harness import Row, best_time

warnings.simplefilter("ignore", AssaykitWarning)
warnings.filterwarnings("ignore", "Writing zarr v2")


def labelled(values):
    samples, genes = values.shape
    obs, var = (f"S{n}" for n in range(samples)), (f"ENSG{n:011}" for n in range(genes))
    layout = FileLayout(features_in_rows=True, corner="gene")
    return Matrix(values, names_frame(obs), names_frame(var), layout=layout)


def bulk_counts(samples, genes):
    rng = np.random.default_rng(0)
    return labelled(rng.poisson(rng.lognormal(1, 2.5, genes), (samples, genes)))


def cell_counts(cells, genes=30_000):
    block = sparse.random(1000, genes, 0.04, "csr", np.float32, 0)
    block.data = np.ceil(-2 * np.log(block.data)) + 1
    return labelled(block[np.arange(cells) % 1000])


def beside(job, ours, name, floor, repeats):
    return Row(job, best_time(ours, repeats), name, best_time(floor, repeats))


def tables(scratch):
    read_tsv = partial(pl.read_csv, separator="\t")
    kinds = {
        "tsv": (read_tsv, partial(pl.DataFrame.write_csv, separator="\t")),
        "tsv.gz": (read_tsv, partial(pl.DataFrame.write_csv, separator="\t", compression="gzip")),
        "parquet": (pl.read_parquet, pl.DataFrame.write_parquet),
    }
    for samples, genes in ((12, 60_000), (600, 60_000), (20_000, 1_500)):
        matrix, repeats = bulk_counts(samples, genes), 3 if samples < 100 else 1
        for kind, (read, write) in kinds.items():
            path, size = scratch / f"counts.{kind}", f"{samples:,} × {genes:,}, {kind}"
            write_matrix(matrix, path)
            yield beside(
                f"Read {size}",
                partial(read_matrix, path),
                "polars, to an array",
                lambda read=read, path=path: read(path).drop("gene").to_numpy(),
                repeats,
            )
            ours, floor = partial(write_matrix, matrix, path), partial(write, read(path), path)
            yield beside(f"Write {size}", ours, "polars", floor, repeats)
    write_matrix(bulk_counts(12, 20_000), path := scratch / "counts.xlsx")
    yield beside(
        "Read 12 × 20,000, xlsx",
        partial(read_matrix, path),
        "calamine",
        lambda: CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python(),
        2,
    )


def folders(scratch):
    for samples in (12, 300):
        counts, folder = bulk_counts(samples, 60_000), scratch / str(samples)
        folder.mkdir()
        genes = pl.Series(list(counts.var.index))
        for name, row in zip(counts.obs.index, counts.values, strict=True):
            frame = pl.DataFrame({"gene": genes, "count": row})
            frame.write_csv(folder / f"{name}.counts", separator="\t", include_header=False)

        def floor(folder=folder):
            return [pl.read_csv(f, separator="\t", has_header=False) for f in folder.iterdir()]

        job = f"Read {samples} HTSeq files of 60,000 genes"
        yield beside(job, partial(read_matrix, folder), "polars, unjoined", floor, 1)


def write_10x(folder, matrix):
    """The counts as Cell Ranger's ``matrix.mtx`` with its lists, and as its ``counts.h5``."""
    folder.mkdir()
    counts, genes = matrix.values.astype(np.int32), matrix.var.index
    io.mmwrite(folder / "matrix.mtx", counts.T)
    features = pd.DataFrame({"id": genes, "name": genes, "feature_type": "Gene Expression"})
    features.to_csv(folder / "features.tsv", sep="\t", header=False, index=False)
    matrix.obs.to_csv(folder / "barcodes.tsv", header=False)
    with h5py.File(folder / "counts.h5", "w") as file:
        group = file.create_group("matrix")
        group.update(data=counts.data, indices=counts.indices, indptr=counts.indptr)
        group.update(shape=counts.shape[::-1], barcodes=matrix.obs.index.to_numpy("S"))
        group.update({f"features/{name}": features[name].to_numpy("S") for name in features})


def read_arrays(path):
    with h5py.File(path) as file:
        return [file["matrix"][name][:] for name in ("data", "indices", "indptr", "barcodes")]


def cells(scratch):
    for count in (1_000, 30_000):
        matrix, folder = cell_counts(count), scratch / "cells"
        write_10x(folder, matrix)
        for form in ("csr", "csc"):
            data = anndata.AnnData(matrix.values.asformat(form), matrix.obs, matrix.var)
            data.write_h5ad(folder / f"{form}.h5ad")
        floors = {
            "matrix.mtx": ("SciPy, to CSR", lambda path: io.mmread(path).T.tocsr()),
            "counts.h5": ("h5py", read_arrays),
            "csr.h5ad": ("anndata", anndata.read_h5ad),
            "csc.h5ad": ("anndata, to CSR", lambda path: anndata.read_h5ad(path).X.tocsr()),
        }
        for file, (name, floor) in floors.items():
            path, job = folder / file, f"Read {count:,} cells, {file}"
            ours = partial(lambda path: read_matrix(path).rows(), path)
            yield beside(job, ours, name, partial(floor, path), 2 if count < 5_000 else 1)
        shutil.rmtree(folder)


def stores(scratch):
    for samples in (20, 3_000):
        matrix = labelled(np.random.default_rng(0).random((samples, 20_000), np.float32))
        data = anndata.AnnData(matrix.values, matrix.obs, matrix.var)
        for kind, write in (("h5ad", data.write_h5ad), ("zarr", data.write_zarr)):
            ours = partial(write_matrix, matrix, scratch / f"ours.{kind}")
            floor = partial(write, scratch / f"floor.{kind}")
            yield beside(f"Write {samples:,} × 20,000, {kind}", ours, "anndata", floor, 2)


JOBS = {job.__name__: job for job in (tables, folders, cells, stores)}
