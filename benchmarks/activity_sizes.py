"""Every activity command, whole, on a small study and on one ten times the usual size."""

import sys
import warnings

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from assaykit import AssaykitWarning
from assaykit.activity.downstream.simulate import spot_array
from assaykit.io.reading import read_matrix
from assaykit.io.tables import write_table
from assaykit.io.writer import storable
from benchmarks.harness import ASSAYKIT, DATA, Row, run_process

warnings.simplefilter("ignore", AssaykitWarning)
# The least that scoring can cost: read the counts, multiply them by SecAct's 657 rows of
# projection, and write five statistics of 1,170 proteins.
FLOOR = """
import sys, numpy as np
*paths, out = sys.argv[1:]
with open(out, "wb") as file:
    for path in paths:
        if path.endswith(".tsv"):
            import polars
            X = polars.read_csv(path, separator="\\t").drop("gene").to_numpy().T
        else:
            import anndata
            X = anndata.read_h5ad(path).X
        T = np.ones((6000, 657))
        for start in range(0, X.shape[0], 1000):
            z = (X[start : start + 1000, :6000] @ T).take(np.arange(1170) % 657, axis=1)
            for _ in range(5):
                file.write(z.data)
"""


def resampled(source, count, rng):
    """Real profiles, drawn again with new noise, so that no two rows are the same."""
    real = read_matrix(DATA / "activity" / source)
    counts = real.values[rng.integers(real.shape[0], size=count)].astype(np.float32)
    counts.data = rng.poisson(counts.data).astype(np.float32)
    counts.eliminate_zeros()
    return counts, storable(real.var)


def commands(scratch, size, inputs, scoring, *later):
    """Time scoring beside its floor, and then the commands that take its scores."""
    floor = run_process([sys.executable, "-c", FLOOR, *inputs, scratch / "floor"])[0]
    (scratch / "floor").unlink()
    for number, line in enumerate((scoring, *later)):
        command, *words = line.format(scores=scratch / "0", input=inputs[0], dir=scratch).split()
        words = words if number else [*inputs, *words]
        out = ["--out", scratch / str(number), "--overwrite", "--quiet"]
        seconds, peak = run_process([*ASSAYKIT, "activity", command, *words, *out])
        flags = " ".join(word for word in line.split() if "{" not in word and word != "--samples")
        beside = ("", None) if number else ("floor", floor)
        yield Row(f"`{flags}`, {size}", seconds, *beside, note=f"{peak:.2f} GB")


def bulk(scratch, sizes=(40, 4_000)):
    rng = np.random.default_rng(0)
    for count in sizes:
        spots, genes = resampled("pdac_st", 500, rng)
        mixtures = sparse.random(count, 500, 0.05, "csr", rng=rng) @ spots
        names = pd.Index([f"S{n}" for n in range(count)], name="sample")
        counts = pd.DataFrame(rng.poisson(50 * mixtures.toarray()).T, genes.index, names)
        write_table(counts.rename_axis("gene"), scratch / "counts.tsv")
        sheet = {"time": rng.exponential(size=count), "event": np.arange(count) % 2}
        pd.DataFrame(sheet | {"age": rng.normal(size=count)}, names).to_csv(scratch / "sheet.csv")
        yield from commands(
            scratch,
            f"{count:,} samples",
            [scratch / "counts.tsv"],
            "bulk --samples {dir}/sheet.csv",
            "compare {scores} --label event",
            "compare {scores} --label event --test wilcoxon",
            "compare {scores} --label event --test logistic --covariate age",
            "survival {scores} --covariate age",
        )


def cells(scratch, sizes=(3_000, 100_000)):
    rng = np.random.default_rng(0)
    for count in sizes:
        counts, genes = resampled("kang_pbmc", count, rng)
        patient = rng.integers(12, size=count)
        obs = {"patient": patient, "arm": patient % 2, "type": rng.integers(8, size=count)}
        obs = storable(pd.DataFrame(obs).astype(str))
        anndata.AnnData(counts, obs, genes).write_h5ad(scratch / "cells.h5ad")
        yield from commands(
            scratch,
            f"{count:,} cells",
            [scratch / "cells.h5ad"],
            "cells",
            "cells {input} --pseudobulk-by patient --pseudobulk-by type",
            "compare {scores} --label arm --by type",
            "communication {input} --cell-type type --label arm",
        )


def spots(scratch, sizes=(1, 10)):
    rng, grid = np.random.default_rng(0), spot_array(60)
    for count in sizes:
        slides = [scratch / f"slide{number}.h5ad" for number in range(count)]
        for slide in slides:
            counts, genes = resampled("pdac_st", len(grid), rng)
            obs = storable(grid.assign(type=rng.integers(6, size=len(grid)).astype(str)))
            anndata.AnnData(counts, obs, genes).write_h5ad(slide)
        yield from commands(
            scratch,
            f"{count * len(grid):,} spots",
            slides,
            "spots",
            "patterns {scores}",
            "velocity {scores} --protein TGFB1",
            "communication {scores} --cell-type type",
        )


JOBS = {job.__name__: job for job in (bulk, cells, spots)}
