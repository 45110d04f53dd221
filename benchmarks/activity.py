"""Activity beside SecActPy 0.3.1, with SecAct's 657 signature groups, and under a memory cap."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata.io import sparse_dataset, write_elem
from scipy import sparse

from assaykit import activity
from assaykit.activity.grouping import standardised
from assaykit.activity.signatures import prepare
from assaykit.activity.single_cells import prepare_cells
from assaykit.io.reading import read_matrix
from benchmarks.harness import (
    ASSAYKIT,
    CAPPED,
    DATA,
    Row,
    best_time,
    peer_python,
    run_peer,
    run_process,
)

KANG = DATA / "activity/kang_pbmc"
PEER = "SecActPy"


def secactpy(*extras: str) -> Path:
    return peer_python("secactpy==0.3.1", "anndata", *extras)


def dense_problem(samples: int, signature: str = "secact") -> tuple[np.ndarray, np.ndarray]:
    X = standardised(prepare(signature, group=None, measured=None).values)
    return X, standardised(np.random.default_rng(0).standard_t(5, (len(X), samples)))


def sparse_problem(cells: int) -> tuple[np.ndarray, sparse.csc_matrix]:
    """Real blood cells, log-normalised, and repeated to the number wanted."""
    kang = prepare_cells(KANG, "secact", {})
    Y = kang.values[:][np.arange(cells) % len(kang.obs)].T
    return standardised(kang.signatures.values[kang.rows]), Y


def beside_peer(
    label: str, problem: tuple, targets: tuple[str, str], scratch: Path
) -> Iterator[Row]:
    X, Y = problem
    np.save(scratch / "X.npy", X)
    sparse.save_npz(scratch / "Y.npz", Y) if sparse.issparse(Y) else np.save(scratch / "Y.npy", Y)
    theirs = run_peer(secactpy(), "secactpy_ridge.py", scratch, "numpy")["seconds"]
    ours = partial(activity.ridge, X, Y, row_center=sparse.issparse(Y), backend="numpy")
    yield Row(f"default, {label}", best_time(ours, 5), PEER, theirs, targets[0])
    activity.ridge(X[:50, :2], Y[:50, :2], n_rand=8, sparse_mode=True)  # Load the kernels.
    results = []
    seconds = best_time(lambda: results.append(ours(n_rand=1000)), 3 if Y.shape[1] == 1 else 1)
    gap = np.abs(results[0].zscore - np.load(scratch / "zscore.npy")).max()
    yield Row(f"seeded, {label}", seconds, PEER, theirs, targets[1], note=f"z differs by {gap:.0e}")


def command(scratch: Path) -> Iterator[Row]:
    changes = scratch / "changes.tsv"
    pd.read_csv(DATA / "activity/bulk/Ly86_logFC.txt.gz", sep=" ").to_csv(changes, sep="\t")
    for signature, target in (("secact", "5x"), ("cytosig", "")):
        common = ["--differential", "--signature", signature, "--quiet"]
        ours = [*ASSAYKIT, "activity", "bulk", changes, *common, "--out", scratch / "ours"]
        peer = [
            secactpy().with_name("secactpy"),
            "bulk",
            "-i",
            changes,
            "-o",
            scratch / "peer.h5ad",
        ]
        seconds = min(run_process([*ours, "--overwrite"])[0] for _ in range(3))
        theirs = min(run_process([*peer, *common, "--use-cache"])[0] for _ in range(2))
        yield Row(f"`activity bulk`, one sample, {signature}", seconds, PEER, theirs, target)


def write_cells(path: Path, cells: int) -> None:
    kang = read_matrix(KANG)
    block = kang.values.astype(np.float32)[np.arange(10_000) % kang.shape[0]]
    block.indptr = block.indptr.astype(np.int64)
    with h5py.File(path, "w") as file:
        write_elem(file, "obs", pd.DataFrame(index=[f"cell{n}" for n in range(cells)]))
        write_elem(file, "var", kang.var)
        write_elem(file, "X", block, dataset_kwargs={"indptr_dtype": "int64"})
        for _ in range(cells // 10_000 - 1):
            sparse_dataset(file["X"]).append(block)


def streamed(cells: int, signature: str, target: str, scratch: Path) -> Iterator[Row]:
    write_cells(scratch / "cells.h5ad", cells)
    words = ["activity", "cells", scratch / "cells.h5ad", "--signature", signature, "--quiet"]
    seconds, peak = run_process([*CAPPED, *words, "--out", scratch / "out"])
    job = f"`activity cells`, {cells:,} cells, {signature}, h5ad to h5ad"
    yield Row(job, peak, target=target, unit="GB", note=f"{seconds:.1f} s")


def workers(scratch: Path) -> Iterator[Row]:
    from distributed import Client, LocalCluster

    cells, seconds = 60_000, []
    write_cells(scratch / "cells.h5ad", cells)
    for count in (1, 2):
        options = {"n_workers": count, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
            score = partial(activity.cells, scheduler=client, output_path=scratch / "scores.zarr")
            score(KANG, batch_size=100)  # Workers import their libraries once.
            seconds.append(best_time(partial(score, scratch / "cells.h5ad"), 1))
    size = sum(file.stat().st_size for file in (scratch / "scores.zarr").rglob("*")) / cells
    note = f"{size / 1e3:.0f} kB written per cell"
    yield Row(
        f"{cells:,} cells on two Dask workers",
        seconds[1],
        "one worker",
        seconds[0],
        "1.7x",
        note=note,
    )


JOBS = {
    "one": lambda scratch: beside_peer("1 sample", dense_problem(1), ("30x", "10x"), scratch),
    "hundred": lambda scratch: beside_peer(
        "100 samples", dense_problem(100), ("100x", "2x"), scratch
    ),
    "cells": lambda scratch: beside_peer(
        "5,000 sparse cells", sparse_problem(5000), ("250x", "8x"), scratch
    ),
    "cytosig": lambda scratch: beside_peer(
        "1 sample, CytoSig", dense_problem(1, "cytosig"), ("", ""), scratch
    ),
    "command": command,
    "stream": partial(streamed, 50_000, "secact", "1.5 GB"),
    "atlas": partial(streamed, 200_000, "secact", "2 GB"),
    "million": partial(streamed, 1_000_000, "cytosig", "2 GB"),
    "workers": workers,
}
