"""The autoencoder beside a plain PyTorch loop and beside PCA, and ``run`` at full size."""

import sys
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from assaykit import AssaykitWarning, expression
from assaykit.compute.progress import show_progress
from assaykit.compute.threads import use_threads
from assaykit.expression.autoencoder.distances import sample_distances
from assaykit.expression.autoencoder.losses import coast_divergence, pair_distances
from assaykit.expression.simulate import simulate_noise, simulate_study
from assaykit.io.matrix import as_matrix
from assaykit.io.tables import write_table
from assaykit.io.writer import write_matrix
from benchmarks.harness import ASSAYKIT, DATA, Row, run_peer, run_process

warnings.simplefilter("ignore", AssaykitWarning)
BREAST = [DATA / f"expression/tcga_brca_{name}" for name in ("rsem.tsv.gz", "pheno.tsv")]
TISSUES = [DATA / f"expression/rnaseqdb_{name}" for name in ("counts.tsv.gz", "pheno.tsv")]


def plain(*arguments):
    """The peer needs only PyTorch, and gets the same build as ours."""
    return run_peer(Path(sys.executable), "plain_autoencoder.py", *arguments)


def median_epoch(model, values):
    stamps = []

    @contextmanager
    def stopwatch(label, total):
        yield lambda steps: stamps.append(time.perf_counter())

    with show_progress(stopwatch):
        model.fit(values)
    return float(np.median(np.diff(stamps)))


def one_thread_seconds(function, repeats=1):
    """Processor time on one thread, which other work on the machine does not disturb."""
    times = []
    with use_threads(1):
        for _ in range(repeats):
            start = time.process_time()
            function()
            times.append(time.process_time() - start)
    return min(times)


def wide_study(scratch):
    values = simulate_study(400, 20_000, n_factors=12).expression.to_numpy()
    np.savez(scratch / "study.npz", known=values[:320], test=values[320:])
    return values[:320], values[320:]


def to_error(scratch):
    known, test = wide_study(scratch)
    peer = plain("train", scratch / "study.npz", 100, "cpu", 1)
    model = expression.TopologicalAutoencoder(device="cpu")
    seconds = one_thread_seconds(lambda: model.fit(known))
    note = (
        f"held-out error {model.reconstruction_error(test).mean():.3f}, against {peer['error']:.3f}"
    )
    job = "Default autoencoder, whole fit, 320 × 20,000"
    yield Row(job, seconds, "plain loop to its best epoch", peer["to_best"], "100x", note=note)


def epoch(scratch):
    known, _ = wide_study(scratch)
    peer = plain("train", scratch / "study.npz", 5, "cpu", torch.get_num_threads())
    for precision in ("auto", "float32"):
        options = {"architecture": "full", "epochs": 6, "precision": precision, "device": "cpu"}
        seconds = median_epoch(expression.TopologicalAutoencoder(16, "distance", **options), known)
        job = f"Full-width epoch, 320 × 20,000, precision {precision}"
        yield Row(job, seconds, "plain loop", peer["epoch"], "2x")


def coast(scratch):
    values = simulate_study(64, 2000).expression.to_numpy()
    D, latent = sample_distances(values, "cosine"), values[:, :16] - values[:, :16].mean(axis=0)
    np.savez(scratch / "batch.npz", D=D, latent=latent)
    points = torch.tensor(latent, requires_grad=True)

    def step():
        loss = coast_divergence(torch.from_numpy(D), pair_distances(points, "cosine"))
        loss.backward()
        return loss.item()

    seconds = one_thread_seconds(step, repeats=200)
    # With as few rounds as ours stops after, the peer is at its best.
    for rounds, target in (((50, 20), "30x"), ((4, 4), "")):
        peer = plain("coast", scratch / "batch.npz", *rounds)
        name = f"per-row log-space Sinkhorn, {rounds[0]} and {rounds[1]} rounds"
        note = f"value {step():.4e}, against {peer['value']:.4e}"
        yield Row(
            "COAST loss and gradient, 64 samples", seconds, name, peer["seconds"], target, note=note
        )


def large(scratch):
    study = simulate_study(9894, 20_876, n_batches=450, case_share=0.926, uneven=True)
    write_matrix(as_matrix(study.expression), scratch / "matrix.h5ad")
    write_table(study.samples, scratch / "samples.tsv")
    del study
    files = scratch / "matrix.h5ad", "--samples", scratch / "samples.tsv"
    seconds, peak = run_process([*ASSAYKIT, "expression", "run", *files, "--out", scratch / "out"])
    job = "`expression run`, 9,894 × 20,876, 450 batches, 5 folds"
    yield Row(job, peak, target="under 4 GB", unit="GB", note=f"{seconds:.0f} s")


def noise(scratch):
    scores = []
    for seed in range(10):
        study = simulate_noise(seed=seed)
        options = {"out": scratch / str(seed), "seed": seed, "report": False}
        outcome = expression.run(study.expression, study.samples, **options)
        scores.append(outcome.result.assessment.value("auc"))
    note = f"10 studies, from {min(scores):.3f} to {max(scores):.3f}"
    yield Row(
        "Pure noise, 400 × 10,000", float(np.mean(scores)), target="0.5", unit="AUC", note=note
    )


def _quality(name, result):
    for measure, (ours, pca) in result.quality.items():
        yield Row(f"{name}: {measure}", ours, "PCA", pca, unit="")
    if scores := result.assessment:
        for metric in ("auc", "balanced_accuracy"):
            ours, pca = (
                scores.value(metric, (each, "logistic")) for each in ("autoencoder", "PCA")
            )
            yield Row(f"{name}: {metric}", ours, "PCA", pca, unit="", note=f"{ours:.4f}")


def quality(scratch):
    for name, files in (("breast", BREAST), ("tissues", TISSUES)):
        outcome = expression.embed(*files, label="tumour", out=scratch / name, report=False)
        yield from _quality(name, outcome.result)


def presets(scratch):
    for preset in ("default", "classic"):
        options = {"preset": preset, "view": "pca", "out": scratch / preset, "report": False}
        start = time.process_time()
        outcome = expression.run(*BREAST, batch="tss", label="tumour", **options)
        yield Row(f"{preset}: processor time", time.process_time() - start)
        yield from _quality(preset, outcome.result)


def losses(scratch):
    for loss in ("neighbors", "distance", "topoae", "coast", "none"):
        for name, files in (("breast", BREAST), ("tissues", TISSUES)):
            options = {"autoencoder": {"loss": loss}, "out": scratch / name / loss, "report": False}
            table = expression.embed(*files, **options).result.quality
            for measure in ("neighbor_recall", "distance_correlation", "reconstruction_mse"):
                ours, pca = table[measure]
                yield Row(f"{name}, {loss}: {measure}", ours, "PCA", pca, unit="")


JOBS = {
    job.__name__: job for job in (to_error, epoch, coast, large, noise, quality, presets, losses)
}
