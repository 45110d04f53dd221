"""ComBat, per-gene statistics, and the ``correct`` and ``explore`` commands."""

import shutil
import sys
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from assaykit import AssaykitWarning
from assaykit.compute.blocks import spans
from assaykit.expression import (
    ComBat,
    borderline_smote,
    combat,
    compare_groups,
    embedding_quality,
    label_retention,
    load_study,
    parse_barcodes,
)
from assaykit.expression.simulate import simulate_noise, simulate_study
from assaykit.io.matrix import as_matrix
from assaykit.io.reading import read_matrix
from assaykit.io.tables import write_table
from assaykit.io.writer import write_blocks, write_matrix
from benchmarks.harness import ASSAYKIT, CAPPED, Row, best_time, peer_python, run_peer, run_process

warnings.simplefilter("ignore", AssaykitWarning)

PEERS = ("inmoose==0.9.1", "scanpy==1.11.5")
BARE_COPIES = {
    "polars": "import polars as p; p.read_csv(a, separator='\\t').write_csv(b, separator='\\t')",
    "pyarrow": "from pyarrow import csv; csv.write_csv(csv.read_csv("
    "a, csv.ReadOptions(block_size=1 << 24), csv.ParseOptions(delimiter='\\t')), b)",
}


def _beside_peers(folder, job, study, *flags, target=""):
    values, sheet = study.expression.to_numpy(), study.samples
    np.save(folder / "values.npy", values)
    sheet.to_csv(folder / "sheet.csv")
    options = {"parametric": "nonparametric" not in flags}
    options["covariates"] = sheet["label"] if "covariates" in flags else None
    seconds = best_time(lambda: combat(values, sheet["batch"], **options), 5)
    ours = combat(values, sheet["batch"], **options)[:50]
    for peer in ("inmoose", "scanpy")[: 1 + options["parametric"]]:
        theirs = run_peer(peer_python(*PEERS), "combat.py", folder, peer, *flags)
        gap = np.abs(np.load(folder / "theirs.npy") - ours).max()
        yield Row(job, seconds, peer, theirs, target, note=f"largest difference {gap:.0e}")


def combat_speed(folder):
    study = simulate_study(2000, 20_000, n_batches=30, dtype="float64")
    yield from _beside_peers(folder, "ComBat, 2,000 × 20,000, 30 batches", study, target="20x")
    values = study.expression.to_numpy()
    tracemalloc.start()
    combat(values, study.samples["batch"])
    extra = tracemalloc.get_traced_memory()[1] / values.nbytes
    tracemalloc.stop()
    yield Row("its extra memory, output included", extra, target="1.2", unit="× the matrix")
    yield from _beside_peers(folder, "the same with a covariate", study, "covariates")


def combat_other_shapes(folder):
    study = simulate_study(57, 22_283, n_batches=5, dtype="float64")
    yield from _beside_peers(folder, "ComBat, 57 × 22,283, 5 batches", study)
    study = simulate_study(20_000, 1000, n_batches=2)
    yield from _beside_peers(folder, "ComBat, 20,000 × 1,000, 2 batches, float32", study)
    study = simulate_study(60, 3000, n_batches=3, dtype="float64")
    yield from _beside_peers(folder, "non-parametric, 60 × 3,000", study, "nonparametric")


def _with_scipy(values, is_case, ranks):
    case, control = values[is_case], values[~is_case]
    tests = [stats.ttest_ind(case, control, equal_var=False)]
    tests.append(stats.pearsonr(values, is_case[:, None].astype(values.dtype), axis=0))
    tests += [stats.mannwhitneyu(case, control)] if ranks else []
    return [stats.false_discovery_control(np.nan_to_num(test.pvalue, nan=1)) for test in tests]


def gene_statistics(folder):
    for n_samples, tied, ranks in (
        (2000, 0, 1),
        (2000, 1, 1),
        (2000, 0, 0),
        (60, 0, 1),
        (60, 1, 1),
    ):
        study = simulate_study(n_samples, 20_000, dtype="float64")
        values, is_case = study.expression.to_numpy(), study.samples["label"].to_numpy() == "tumour"
        values = np.log1p(np.round(2 ** (values - 3))) if tied else values
        ours = best_time(lambda v=values, c=is_case, r=ranks: compare_groups(v, c, ranks=bool(r)))
        theirs = best_time(lambda v=values, c=is_case, r=ranks: _with_scipy(v, c, r), 2)
        tests = "Welch, point-biserial" + ", Mann-Whitney" * ranks
        job = f"{tests}, {n_samples:,} × 20,000" + ", logged counts with many ties" * tied
        yield Row(job, ours, "SciPy", theirs, "3x")


def other_functions(folder):
    """The remaining functions, on a small study and on a large one, beside a peer or a floor."""
    for shape in ((45, 12_000), (9_000, 12_000)):
        yield from _other_functions(*shape)


def _other_functions(n_samples, n_genes):
    from imblearn.over_sampling import BorderlineSMOTE
    from sklearn.manifold import trustworthiness

    study = simulate_study(n_samples, n_genes, n_batches=max(n_samples // 40, 3), seed=5)
    X, sheet = study.expression, study.samples
    values, (batch, label) = X.to_numpy(), (sheet["batch"], sheet["label"])
    gaps = X.mask(np.random.default_rng(0).random(X.shape, np.float32) < 0.02)
    model, latent, held = ComBat().fit(X, batch=batch), values[:, :16], max(n_samples // 5, 45)
    barcodes = pd.Index([f"TCGA-A8-{row:04}-01A-11R-A00Z-07" for row in range(n_samples)])
    copy = "one copy of the matrix", values.copy
    jobs = {
        "ComBat.fit": (lambda: ComBat().fit(X, batch=batch), *copy),
        "ComBat.transform": (lambda: model.transform(X, batch=batch), *copy),
        "combat, 2% missing": (lambda: combat(gaps, batch), *copy),
        "combat, 2% missing, covariates": (
            lambda: combat(gaps, batch, covariates=sheet[["age", "sex"]]),
            *copy,
        ),
        "compare_groups, pairs and batch": (
            lambda: compare_groups(X, label, pairs=sheet["patient"], batch=batch, ranks=False),
            *copy,
        ),
        "load_study": (lambda: load_study(X, sheet).values(), *copy),
        "label_retention": (
            lambda: label_retention(label, batch),
            "pandas crosstab",
            lambda: pd.crosstab(label, batch),
        ),
        "parse_barcodes": (
            lambda: parse_barcodes(barcodes),
            "pandas split",
            lambda: barcodes.to_series().str.split("-", expand=True),
        ),
        "borderline_smote": (
            lambda: borderline_smote(latent, label),
            "imbalanced-learn",
            lambda: BorderlineSMOTE().fit_resample(latent, label),
        ),
        "embedding_quality": (
            lambda: embedding_quality(values[:held], {"first": latent[:held]}),
            "scikit-learn, trustworthiness alone",
            lambda: trustworthiness(values[:held], latent[:held], n_neighbors=10),
        ),
    }
    for name, (ours, peer, theirs) in jobs.items():
        job = f"{name}, {n_samples:,} × {n_genes:,}"
        yield Row(job, best_time(ours, 2), peer, best_time(theirs, 2))


def other_commands(folder):
    """Every command on a small text file and a large h5ad file, with start-up and the report."""
    for n_samples, name in ((45, "matrix.tsv"), (9_000, "matrix.h5ad")):
        study = simulate_study(n_samples, 12_000, n_batches=max(n_samples // 40, 3), seed=5)
        write_matrix(as_matrix(study.expression), folder / name)
        write_table(study.samples, folder / "sheet.tsv")
        for command in ("explore", "correct", "embed", "run")[: 4 if n_samples < 100 else 3]:
            words = [command, folder / name, "--samples", folder / "sheet.tsv", "--overwrite"]
            seconds, peak = run_process([*ASSAYKIT, "expression", *words, "--out", folder / "out"])
            yield Row(
                f"`{command}`, {n_samples:,} × 12,000, {name}", seconds, note=f"{peak:.2f} GB"
            )


def text_files(folder):
    for n_samples in (2000, 200):
        study = simulate_study(n_samples, 20_000, n_batches=n_samples // 66, dtype="float64")
        matrix, sheet = folder / "matrix.tsv", folder / "sheet.tsv"
        write_table(study.expression.T.round(6), matrix)
        write_table(study.samples.drop(columns="patient"), sheet)
        copies = {}
        for name, code in BARE_COPIES.items():
            copy = [sys.executable, "-c", f"import sys; a, b = sys.argv[1:]; {code}", matrix]
            copies[name] = min(run_process([*copy, folder / "copy.tsv"])[0] for _ in range(2))
        fastest = min(copies, key=copies.get)
        size = f"{n_samples:,} × 20,000 as text, {matrix.stat().st_size / 1e6:.0f} MB"
        for command in ("correct", "explore"):
            words = [*ASSAYKIT, "expression", command, matrix, "--samples", sheet, "--overwrite"]
            seconds, peak = min(run_process([*words, "--out", folder / command]) for _ in range(2))
            peer, target = f"{fastest}, bare read and write", "0.5x" * (command == "correct")
            note = f"with the report; peak {peak:.1f} GB"
            yield Row(f"`{command}`, {size}", seconds, peer, copies[fastest], target, note=note)


def _write_tall_store(path, n_samples):
    """A float32 store of 20,000 genes, which repeats 2,000 simulated samples."""
    study = simulate_study(2000, 20_000, n_batches=30)
    obs = pd.concat([study.samples] * (n_samples // 2000), ignore_index=True).drop(
        columns="patient"
    )
    genes, values = study.effects.to_frame()[[]], study.expression.to_numpy()
    with write_blocks(path, obs, genes, block_rows=400, dtype=np.float32) as writer:
        for rows in spans(n_samples, 400):
            writer.write(rows, {"X": values[rows.start % 2000 :][:400]})


def out_of_core(folder):
    _write_tall_store(folder / "tall.h5ad", 100_000)
    for command in ("correct", "explore"):
        words = ["expression", command, folder / "tall.h5ad", "--out", folder / command]
        seconds, peak = run_process([*CAPPED, *words])
        job = f"`{command}`, 100,000 × 20,000 in h5ad (8 GB), capped at 2 GB"
        yield Row(job, peak, target="2 GB", unit="GB", note=f"{seconds:.0f} s")
        shutil.rmtree(folder / command)


def cluster(folder):
    from distributed import Client, LocalCluster

    _write_tall_store(folder / "tall.zarr", 16_000)
    seconds = {}
    for n_workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=n_workers, **options) as local, Client(local) as client:

            def job(client=client):
                data = read_matrix(folder / "tall.zarr")
                combat(data, "batch", scheduler=client, output_path=folder / "out.zarr")

            seconds[n_workers] = best_time(job, 2)
    yield Row(
        "ComBat on Dask, 16,000 × 20,000 in Zarr, two workers",
        seconds[2],
        "one worker",
        seconds[1],
        "1.7x",
    )


def _error(corrected, study):
    """The root mean square distance from the clean values, apart from each gene's level."""
    return float(np.sqrt((corrected - study.clean()[corrected.columns]).var().mean()))


def departures(folder):
    """Each departure from sva, on planted batch effects."""

    def beside_sva(job, measure, values, batch, unit="RMS error", **options):
        ours, sva = (measure(combat(values, batch, match_sva=m, **options)) for m in (False, True))
        return Row(job, ours, "sva's rule", sva, unit=unit)

    study = simulate_study(240, 2000, batch_scale=0, affected=0)
    error = partial(_error, study=study)
    yield beside_sva("mean only", error, study.expression, study.samples["batch"], mean_only=True)
    for shift in (0.1, 0.6):
        study = simulate_study(1000, 2000, n_batches=60, batch_shift=shift, uneven=True, affected=0)
        error, batch = partial(_error, study=study), study.samples["batch"]
        yield beside_sva(f"one-sample batches, shifts of {shift}", error, study.expression, batch)
        several = batch.duplicated(keep=False)
        job = f"small batches of two or more, shifts of {shift}"
        yield beside_sva(job, error, study.expression[several], batch)

    study = simulate_study(200, 2000, n_batches=4, affected=0)
    values, batch = study.expression.copy(), study.samples["batch"].copy()
    pair = np.flatnonzero(batch == "site1")[:2]
    batch.iloc[pair], values.iloc[pair[1], :500] = "pair", values.iloc[pair[0], :500]
    job = "genes constant in a batch of two"
    yield beside_sva(job, lambda table: _error(table.iloc[:, :500], study), values, batch)

    study = simulate_study(300, 2000, batch_shift=0.1, case_share=1, dtype="float64")
    values, batch = study.expression.copy(), study.samples["batch"].copy()
    batch.iloc[0] = "alone"
    values.iloc[0] -= study.effects

    def gap(table):
        return (table.iloc[1:].mean() - table.iloc[0]) @ study.effects

    job = "a lone normal sample's gap to tumours"
    yield beside_sva(job, lambda table: gap(table) / gap(values), values, batch, unit="kept")


def false_positives(folder):
    """Genes with p < 0.05 when there is no label effect, and labels are uneven across batches."""
    noise = simulate_noise()
    values, (batch, label) = noise.expression, (noise.samples[name] for name in ("batch", "label"))
    raw = compare_groups(values, label, batch=batch)
    corrected = compare_groups(combat(values, batch, covariates=label), label)
    for job, pvalues in (
        ("uncorrected", raw["pvalue"]),
        ("corrected with the label kept", corrected["pvalue"]),
        ("batch in the model", raw["with_batch_pvalue"]),
    ):
        yield Row(job, 100 * (pvalues < 0.05).mean(), target="5", unit="%")


JOBS = {
    job.__name__: job
    for job in (
        combat_speed,
        combat_other_shapes,
        gene_statistics,
        other_functions,
        other_commands,
        text_files,
        out_of_core,
        cluster,
        departures,
        false_positives,
    )
}
