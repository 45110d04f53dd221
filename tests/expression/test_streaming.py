"""Stores, Dask arrays, clusters and interrupted runs all give what one array in memory does."""

import os
import shutil
from types import SimpleNamespace

import anndata
import numpy as np
import pytest
from scipy import sparse

from assaykit import InputError
from assaykit.compute.cluster import connect
from assaykit.expression import ComBat, combat, compare_groups, correct, explore, values
from assaykit.expression.batch import summaries
from assaykit.expression.simulate import simulate_study
from assaykit.io.matrix import as_matrix, open_anndata
from assaykit.io.provenance import read_provenance
from assaykit.io.stored import StoredArray
from assaykit.io.writer import BlockWriter, write_matrix
from tests.expression.stores import write_h5ad

OPTIONS = {"batch": "batch", "covariates": ["age"]}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(values, "BLOCK_VALUES", 20 * 50)


@pytest.fixture(scope="module")
def adata():
    study = simulate_study(200, 50, n_batches=3, dtype="float64")
    study.expression.iloc[150::7, 3] = np.nan
    return anndata.AnnData(study.expression, obs=study.samples)


@pytest.fixture(scope="module")
def expected(adata):
    return combat(adata, **OPTIONS).X


@pytest.fixture
def store(adata, tmp_path):
    plain = anndata.AnnData(adata.X, obs=adata.obs[["batch", "age"]].copy(), var=adata.var)
    write_h5ad(plain, tmp_path / "in.h5ad")
    return tmp_path / "in.h5ad"


def stored(path):
    return open_anndata(path).dense()


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, sparse.csc_matrix, "zarr"])
def test_stores_stream_to_their_own_format(adata, expected, tmp_path, kind):
    linear = anndata.AnnData(np.expm1(adata.X), obs=adata.obs.copy(), var=adata.var)
    path = tmp_path / ("in.zarr" if kind == "zarr" else "in.h5ad")
    if kind == "zarr":
        write_matrix(as_matrix(linear), path)
    else:
        linear.X = kind(linear.X)
        write_h5ad(linear, path)
    result = correct(path, out=tmp_path / "out", report=False, **OPTIONS).result
    assert result.name == f"corrected{path.suffix}"
    np.testing.assert_allclose(stored(result), expected, atol=1e-11)
    assert open_anndata(result).provenance["parameters"]["covariates"] == ["age"]
    genes = explore(path, out=tmp_path / "explored", report=False).result
    np.testing.assert_allclose(genes["t"], compare_groups(adata, "label")["t"])


@pytest.mark.parametrize("is_sparse", [False, True])
def test_dask_backed_anndata_stays_lazy(adata, expected, tmp_path, is_sparse):
    array = pytest.importorskip("dask.array").from_array(adata.X, chunks=(64, 30 + 20 * is_sparse))
    lazy = anndata.AnnData(
        array.map_blocks(sparse.csr_matrix) if is_sparse else array, obs=adata.obs
    )
    np.testing.assert_allclose(combat(lazy, **OPTIONS).X.compute(), expected, atol=1e-11)
    path = combat(lazy, output_path=tmp_path / "out.zarr", **OPTIONS)
    np.testing.assert_allclose(stored(path), expected, atol=1e-11)
    assert read_provenance(path)["command"] == "expression correct"
    np.testing.assert_allclose(*(compare_groups(each, "label")["auc"] for each in (lazy, adata)))


def test_a_backed_anndata_is_transformed_with_new_batches(adata, store):
    model = ComBat(batch_key="batch", unseen="estimate").fit(adata[adata.obs["batch"] != "site1"])
    backed = anndata.read_h5ad(store, backed="r")
    np.testing.assert_allclose(model.transform(backed).X, model.transform(adata).X, atol=1e-11)
    with pytest.raises(InputError, match="is the input"):
        model.transform(backed, output_path=store)
    backed.file.close()


def test_an_output_too_large_for_the_disk_is_refused_before_any_pass(store, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=70_000))
    monkeypatch.setattr(summaries, "_sum_block", None)
    with pytest.raises(InputError, match=r"corrected\.h5ad needs"):
        correct(store, out=tmp_path / "out")
    with pytest.raises(InputError, match=r"out\.zarr needs"):
        combat(open_anndata(store), "batch", output_path=tmp_path / "out.zarr")


@pytest.mark.parametrize(
    ("owner", "name", "survives", "left"),
    [(summaries, "_sum_block", 6, 2), (BlockWriter, "write", 7, 3)],
)
def test_an_interrupted_run_does_only_the_blocks_that_are_left(
    store, tmp_path, monkeypatch, owner, name, survives, left
):
    options = OPTIONS | {"threads": 1, "report": False}
    whole = correct(store, out=tmp_path / "whole", **options)
    original, calls = getattr(owner, name), []

    def interrupted_once(*arguments):
        calls.append(1)
        if len(calls) == survives + 1:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupted_once)
    monkeypatch.setattr(summaries, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        correct(store, out=tmp_path / "out", **options)
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".unfinished"]
    resumed = correct(store, out=tmp_path / "out", **options)
    assert len(calls) == survives + 1 + left
    np.testing.assert_array_equal(stored(resumed.result), stored(whole.result))
    assert resumed.findings == whole.findings


def test_workers_read_and_write_their_own_blocks(
    cli, cluster, expected, store, tmp_path, monkeypatch
):
    original, read_here = StoredArray.__getitem__, []
    monkeypatch.setattr(StoredArray, "__getitem__", lambda *a: read_here.append(1) or original(*a))
    path = combat(
        open_anndata(store), scheduler=cluster, output_path=tmp_path / "a.zarr", **OPTIONS
    )
    assert not read_here
    np.testing.assert_allclose(stored(path), expected, atol=1e-11)
    words = [store, "--covariate", "age", "--scheduler", cluster, "--no-report"]
    cli("expression", "correct", *words, "--out", tmp_path / "out")
    np.testing.assert_allclose(stored(tmp_path / "out/corrected.zarr"), expected, atol=1e-11)


class DiesOnce:
    """Values whose reader is killed on its first visit to the last rows."""

    def __init__(self, stored, mark):
        self.inner, self.mark, self.shape, self.dtype = stored, mark, stored.shape, stored.dtype

    def __getitem__(self, rows):
        if rows.stop == self.shape[0] and not self.mark.exists():
            self.mark.touch()
            os._exit(1)
        return self.inner[rows]


def test_a_killed_worker_loses_nothing(cluster, adata, expected, store, tmp_path):
    fragile = DiesOnce(open_anndata(store).values, tmp_path / "died")
    options = {"covariates": adata.obs["age"], "output_path": tmp_path / "a.zarr"}
    path = combat(fragile, adata.obs["batch"], scheduler=cluster, **options)
    assert fragile.mark.exists()
    with connect(cluster) as client:
        client.wait_for_workers(2)
    np.testing.assert_allclose(stored(path), expected, atol=1e-11)
