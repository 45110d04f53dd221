"""Survival, comparisons and signalling: speed beside lifelines and SecActPy, and calibration."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from assaykit import activity
from assaykit.activity.downstream import simulate
from assaykit.io.reading import read_matrix
from assaykit.io.writer import storable
from assaykit.notices import AssaykitWarning
from benchmarks.harness import ASSAYKIT, DATA, Row, best_time, peer_python, run_peer, run_process

warnings.simplefilter("ignore", AssaykitWarning)
LIFELINES = ("lifelines==0.30.0",)
SECACTPY = ("secactpy==0.3.1", "anndata")
PROTEINS = 1170
PDAC = DATA / "activity" / "pdac_st"


def peer(requirements, job, scratch, **arrays):
    np.savez(scratch / "arrays.npz", **arrays)
    return run_peer(peer_python(*requirements), "downstream_peers.py", job, scratch / "arrays.npz")


def cohort(patients):
    """Scores and a sheet, and the same as arrays for a peer."""
    sheet = simulate.cohort(patients=patients).counts.obs
    values = np.random.default_rng(0).normal(size=(patients, PROTEINS))
    arrays = {"scores": values, "time": sheet["time"], "event": sheet["event"]}
    arrays["covariates"] = np.column_stack([sheet["age"], sheet["sex"] == "M"])
    return pd.DataFrame(values, sheet.index).add_prefix("P"), sheet, arrays


def cox(scratch):
    scores, sheet, arrays = cohort(300)
    fit = partial(activity.survival, scores, sheet, covariates=["age", "sex"])
    ours = fit().table.set_index("protein").loc[scores.columns, ["coef", "se", "z", "pvalue"]]
    theirs = peer(LIFELINES, "cox", scratch, **arrays)
    tight, usual = (
        abs(ours.to_numpy()[: len(theirs[k])] - theirs[k]).max() for k in ("tight", "usual")
    )
    note = f"differs by {tight:.0e} from lifelines run to convergence, {usual:.0e} as it stops"
    job = "Cox, 1,170 proteins × 300 patients, 2 covariates"
    yield Row(job, best_time(fit), "lifelines loop", theirs["seconds"], "10x", note=note)
    scores, sheet, _ = cohort(5_000)
    fit = partial(activity.survival, scores, sheet, covariates=["age", "sex"])
    yield Row("Cox, 1,170 proteins × 5,000 patients", best_time(fit, 1))


def logistic(scratch):
    for patients in (300, 5_000):
        scores, sheet, arrays = cohort(patients)
        options = {"samples": sheet, "covariates": ["age", "sex"], "test": "logistic"}
        fit = partial(activity.compare, scores, "event", **options)
        ours = fit().table.set_index("protein").loc[scores.columns, "statistic"]
        theirs = peer(SECACTPY, "logistic", scratch, **arrays)
        note = f"z differs by {abs(ours - theirs['z']).max():.0e}"
        job = f"Logistic, 1,170 proteins × {patients:,} patients"
        yield Row(job, best_time(fit), "SecActPy loop", theirs["seconds"], "2x", note=note)


def scattered(count, types=8, seed=0):
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(rng.uniform(0, 11 * count**0.5, (count, 2)), columns=["x_um", "y_um"])
    return obs.assign(type=rng.integers(types, size=count).astype(str)).rename(index=str)


def as_tissue(obs, zscores, counts):
    """AnnData of scores and of counts, from spots × proteins and spots × genes."""
    genes = pd.DataFrame(index=[f"G{number}" for number in range(counts.shape[1])])
    scores = AnnData(zscores, obs, genes[: zscores.shape[1]].copy())
    return scores, AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs, genes)


def signalling_tissue(obs, proteins, genes, length):
    """A fifth of the proteins signal, in three patterns; each gene is in half the spots."""
    rng, points = np.random.default_rng(0), obs[["x_um", "y_um"]].to_numpy()
    fields = np.vstack(
        [simulate.smooth_fields(part, 3, length=length).T for part in np.array_split(points, 20)]
    ).astype(np.float32)
    zscores = rng.standard_normal((len(obs), proteins), np.float32)
    counts = rng.random((len(obs), genes), np.float32) < 0.5
    for protein in range(proteins // 5):
        zscores[:, protein] += 2 * fields[:, protein % 3]
        counts[:, protein] = rng.random(len(obs)) < 0.5 + 0.3 * fields[:, protein % 3]
    return as_tissue(obs, zscores, counts)


def peer_patterns(scratch, scores, counts, radius):
    matrix = read_matrix(counts)
    names = matrix.var.index.to_numpy(str), scores.var_names.to_numpy(str)
    points = scores.obs.filter(like="_um").to_numpy(float)
    arrays = {"scores": scores.X, "counts": matrix.dense(), "points": points, "radius": radius}
    return peer(SECACTPY, "patterns", scratch, genes=names[0], proteins=names[1], **arrays)


def patterns(scratch):
    def tissues():
        if PDAC.exists():
            yield "pdac_st, 428 spots, SecAct", activity.spots(PDAC), read_matrix(PDAC), 200
        visium = signalling_tissue(simulate.spot_array(70), PROTEINS, 10_000, 250)
        yield "4,900 spots, 1,170 proteins, 10,000 genes", *visium, 200
        yield (
            "50,000 cells, 200 proteins, 500 genes",
            *signalling_tissue(scattered(50_000), 200, 500, 60),
            20,
        )

    for name, scores, counts, radius in tissues():
        ours = best_time(partial(activity.patterns, scores, counts, k=3), 2)
        theirs = peer_patterns(scratch, scores, counts, radius)["seconds"]
        yield Row(f"Patterns, {name}", ours, "SecActPy", theirs, "2x")


def scaling(scratch):
    for count in (25_000, 100_000, 400_000):
        data = signalling_tissue(scattered(count), 50, 200, 60)
        jobs = {
            "Patterns": partial(activity.patterns, *data),
            "Velocity of 3": partial(activity.velocity, *data, proteins=["G0", "G1", "G2"]),
            "Communication, 8 types": partial(activity.communication, *data, cell_type="type"),
        }
        for name, job in jobs.items():
            seconds = best_time(job, 2 if count < 50_000 else 1)
            note = f"{1e6 * seconds / count:.1f} µs a cell"
            yield Row(f"{name}, {count:,} cells, 50 proteins", seconds, target="linear", note=note)


def commands(scratch):
    """Whole commands: start-up, reading, writing and the report."""
    scores, sheet, _ = cohort(500)
    scores.T.rename_axis("protein").to_csv(scratch / "z.tsv", sep="\t")
    sheet.rename_axis("sample").to_csv(scratch / "sheet.csv")
    large = signalling_tissue(scattered(400_000), 50, 200, 60)
    for name, data in zip(("scores", "counts"), large, strict=True):
        data.obs, data.var = storable(data.obs), storable(data.var)
        data.write_h5ad(scratch / f"{name}.h5ad")
    samples = [scratch / "z.tsv", "--samples", scratch / "sheet.csv", "--covariate", "age"]
    tissue = [scratch / "scores.h5ad", "--expression", scratch / "counts.h5ad"]
    lines = {
        "500 patients, 1,170 proteins": [
            ["compare", *samples, "--label", "event"],
            ["survival", *samples],
        ],
        "400,000 cells, 50 proteins": [
            ["patterns", *tissue],
            ["velocity", *tissue, "--protein", "G0"],
            ["communication", *tissue, "--cell-type", "type"],
        ],
    }
    for size, listed in lines.items():
        for words in listed:
            seconds, peak = run_process(
                [*ASSAYKIT, "activity", *words, "--out", scratch / words[0]]
            )
            yield Row(f"`activity {words[0]}`, {size}", seconds, note=f"{peak:.2f} GB")


def independent(obs, draw, rng):
    """Noisy activity and counts from two independent draws of fields, proteins × spots."""
    first, second = draw().T, draw().T
    zscores = (first - first.mean(axis=0)) / first.std() + rng.normal(0, 0.5, first.shape)
    return as_tissue(obs, zscores, rng.poisson(np.exp(0.5 + 0.5 * second / second.std())))


def null_row(job, pvalues, theirs=None):
    pvalues = pd.Series(pvalues).dropna()
    note = f"{len(pvalues):,} tests; {100 * np.mean(pvalues < 0.01):.1f}% below 0.01"
    share = None if theirs is None else 100 * np.mean(np.array(theirs) < 0.05)
    return Row(
        job, 100 * np.mean(pvalues < 0.05), "SecActPy" * bool(theirs), share, "5%", "%", note
    )


def tissue_nulls(scratch):
    """The share of p-values below 0.05 when nothing signals."""
    rng, obs = np.random.default_rng(1), simulate.spot_array(30)

    def smooth(points, length, count):
        seeds = rng.integers(2**31, size=count // 100)
        return np.vstack(
            [simulate.smooth_fields(points, 100, length=length, seed=s) for s in seeds]
        )

    def hot_spots(width):
        centres = rng.uniform(0, obs.max(), (2000, 1, 2))
        return np.exp(-((obs.to_numpy() - centres) ** 2).sum(axis=2) / 2 / width**2)

    draws = {
        f"smooth over {n} µm": partial(smooth, obs.to_numpy(), n, 2000) for n in (100, 300, 1000)
    }
    draws |= {f"one hot spot of σ {n} µm": partial(hot_spots, n) for n in (200, 450)}
    for name, draw in draws.items():
        data = independent(obs, draw, rng)
        theirs = peer_patterns(scratch, *data, 200)["pvalues"] if "300" in name else None
        yield null_row(f"Patterns, {name}", activity.patterns(*data).table["pvalue"], theirs)
    cells = scattered(2000)
    points = cells[["x_um", "y_um"]].to_numpy()
    cells["type"] = (smooth(points, 60, 100)[:3] + rng.normal(0, 0.5, (3, 2000))).argmax(axis=0)
    for length in (20, 100):
        data = independent(cells, partial(smooth, points, length, 400), rng)
        tests = activity.communication(*data, cell_type="type").tests
        yield null_row(f"Communication, smooth over {length} µm", tests["pvalue"])
    fields = smooth(points, 25, 400).T
    counts, pvalues = rng.poisson(np.exp(fields)), []
    for part in np.split(np.arange(400), 20):
        shuffled = cells.assign(type=rng.integers(3, size=len(cells)))
        data = as_tissue(shuffled, fields[:, part], counts[:, part])
        pvalues += list(activity.communication(*data, cell_type="type").tests["pvalue"])
    yield null_row("Communication, real signal but shuffled types", pvalues)
    for length in (150, 1000):
        tissues = [simulate.depth_only(length=length, seed=seed) for seed in range(20)]
        pvalues = pd.concat(activity.patterns(t.scores, t.counts).table["pvalue"] for t in tissues)
        yield null_row(f"Patterns, only depth varies, over {length} µm", pvalues)
    if PDAC.exists():
        real = read_matrix(PDAC)
        counts = real.dense()
        # The real spots and depths, with one expression profile everywhere.
        counts = rng.poisson(np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum()))
        alike = AnnData(sparse.csr_matrix(counts), real.obs, real.var)
        pvalues = activity.patterns(activity.spots(alike), alike).table["pvalue"]
        yield null_row("Patterns, pdac_st with only its depths", pvalues)
        scores = activity.spots(PDAC)
        # Real activity, beside the real expression of some other protein's gene.
        scores.var_names = rng.permutation(scores.var_names)
        theirs = peer_patterns(scratch, scores, PDAC, 200)["pvalues"]
        yield null_row(
            "Patterns, pdac_st with proteins renamed",
            activity.patterns(scores, PDAC).table["pvalue"],
            theirs,
        )


def label_nulls(scratch):
    rng = np.random.default_rng(0)
    study = simulate.cohort(patients=100)
    obs = study.counts.obs
    sheets = [obs.iloc[rng.permutation(len(obs))].set_axis(obs.index) for _ in range(200)]
    jobs = {
        f"Compare, {test}": partial(activity.compare, study.scores, "response", test=test)
        for test in ("t", "wilcoxon", "logistic")
    } | {"Survival": partial(activity.survival, study.scores, covariates="age")}
    for name, job in jobs.items():
        pvalues = pd.concat(job(samples=sheet).table["pvalue"] for sheet in sheets)
        yield null_row(f"{name}, shuffled labels", pvalues)
    studies = [simulate.crosstalk(effect=0, patients=6, cells=900, seed=seed) for seed in range(30)]
    options = {"cell_type": "cell_type", "label": "condition"}
    results = [activity.communication(s.counts, signature=s.signatures, **options) for s in studies]
    for end in ("senders", "receivers"):
        pvalues = pd.concat(getattr(result, end)["pvalue"] for result in results)
        yield null_row(f"Single-cell {end}, 3 against 3 patients, no effect", pvalues)


JOBS = {
    job.__name__: job
    for job in (cox, logistic, patterns, scaling, commands, tissue_nulls, label_nulls)
}
