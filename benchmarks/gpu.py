"""Every GPU path, beside a peer on the same GPU and beside our own CPU path."""

import os
import sys
import warnings
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from scipy import sparse

from assaykit import AssaykitWarning, activity, expression, metadata
from assaykit.expression.simulate import simulate_study
from assaykit.metadata.encoder import DEFAULT_MODEL
from benchmarks.embedding import median_epoch
from benchmarks.harness import Row, best_time, peer_python, run_peer
from benchmarks.metadata import blended_vectors, components, reference
from benchmarks.peers import plain_gpu

warnings.simplefilter("ignore", AssaykitWarning)
SECACT_SHAPE = 7919, 657


def ridge_beside_peer(label, Y, target, scratch):
    X = np.random.default_rng(0).standard_t(8, SECACT_SHAPE)
    np.save(scratch / "X.npy", X)
    sparse.save_npz(scratch / "Y.npz", Y, False) if sparse.issparse(Y) else np.save(
        scratch / "Y.npy", Y
    )
    python = os.environ.get("SECACTPY_PYTHON") or peer_python(
        "secactpy==0.3.1", "anndata", "cupy-cuda13x[ctk]"
    )
    theirs = run_peer(Path(python), "secactpy_ridge.py", scratch, "cupy")["seconds"]
    ours = partial(activity.ridge, X, Y, row_center=sparse.issparse(Y), backend="cupy")
    note = f"CPU {best_time(partial(ours, backend='numpy'), 2):.3g} s"
    yield Row(f"Ridge, {label}", best_time(ours, 6), "SecActPy", theirs, target, note=note)
    gap = np.abs(ours(n_rand=1000).zscore - np.load(scratch / "zscore.npy")).max()
    seconds, note = best_time(partial(ours, n_rand=1000), 1), f"z differs by {gap:.0e}"
    yield Row(f"Seeded ridge, {label}", seconds, "SecActPy", theirs, "2x", note=note)


def ridge(scratch):
    rng, genes = np.random.default_rng(1), SECACT_SHAPE[0]
    for samples, target in ((1_000, "100x"), (10_000, "50x")):
        Y = rng.laplace(size=(genes, samples))
        Y = (Y - Y.mean(axis=0)) / Y.std(axis=0, ddof=1)
        yield from ridge_beside_peer(f"{samples:,} samples", Y, target, scratch)
    Y = sparse.random_array((genes, 5000), density=0.08, format="csc", rng=rng)
    yield from ridge_beside_peer("5,000 sparse cells", sparse.csc_matrix(Y), "2x", scratch)


def combat(scratch):
    for samples, batches in ((2000, 30), (10_000, 450)):
        study = simulate_study(samples, 20_000, n_batches=batches)
        values, codes = study.expression.to_numpy(), study.samples["batch"].factorize()[0]
        ours = partial(expression.combat, values, codes, backend="cupy")
        peer = partial(plain_gpu.combat, values, codes)
        gap = np.abs(ours(match_sva=True)[:50] - peer()[:50]).max()
        note = f"CPU {best_time(partial(ours, backend='numpy')):.3g} s; differs by {gap:.0e}"
        job = f"ComBat, {samples:,} × 20,000, {batches} batches"
        yield Row(job, best_time(ours), "plain CuPy", best_time(peer, 2), "2x", note=note)
    study = simulate_study(200, 20_000, n_batches=10)
    ours = partial(expression.combat, study.expression, study.samples["batch"], parametric=False)
    on_gpu, on_cpu = (best_time(partial(ours, backend=name), 2) for name in ("cupy", "numpy"))
    yield Row("Non-parametric ComBat, 200 × 20,000, 10 batches", on_gpu, "our CPU path", on_cpu)


def autoencoder(scratch):
    values = simulate_study(2560, 20_000, n_factors=12).expression.to_numpy()
    np.savez(scratch / "study.npz", known=values, test=values[:8])
    model = partial(expression.TopologicalAutoencoder, device="cuda")
    for loss, target in (("distance", "3x"), ("coast", "2x")):
        arguments = "train", scratch / "study.npz", 6, "cuda", 8, loss
        theirs = run_peer(Path(sys.executable), "plain_autoencoder.py", *arguments)["epoch"]
        for precision in ("auto", "float32"):
            full = model(16, loss, architecture="full", epochs=10, precision=precision)
            job = f"Full-width epoch, 2,560 × 20,000, {loss} loss, precision {precision}"
            yield Row(job, median_epoch(full, values), "plain loop", theirs, target)
    on_gpu, on_cpu = (
        best_time(partial(model(device=device).fit, values), 1) for device in ("cuda", "cpu")
    )
    yield Row("Default autoencoder, whole fit, 2,560 × 20,000", on_gpu, "our CPU path", on_cpu)


def embedding(scratch):
    from sentence_transformers import SentenceTransformer

    name, real = os.environ.get("TEXT_MODEL", DEFAULT_MODEL), reference()["text"].unique().tolist()
    peer, runs = SentenceTransformer(name, device="cuda"), count()
    tuned = SentenceTransformer(name, device="cuda").half()
    peer.max_seq_length = tuned.max_seq_length = 256

    def ours(texts):
        os.environ["ASSAYKIT_CACHE"] = str(scratch / str(next(runs)))
        return metadata.embed(texts, model=name, device="cuda")

    ours(["warm up"])
    for copies in (1, 10):
        texts = [f"{text} strain {number}" for number in range(copies) for text in real]
        # The first call for each size, so that nothing is gained from shapes seen before.
        seconds = best_time(partial(ours, texts), 1)
        peers = {
            "sentence-transformers, defaults": partial(peer.encode, texts),
            "the same in float16, batches of 256": partial(tuned.encode, texts, batch_size=256),
        }
        note = f"lowest cosine {np.vecdot(ours(real), peer.encode(real)).min():.5f}"
        for label, encode in peers.items():
            theirs = best_time(encode, 2 if copies == 1 else 1)
            yield Row(f"Embed {len(texts):,} texts", seconds, label, theirs, "2x", note=note)


def near_duplicates(scratch):
    rng = np.random.default_rng(1)
    everything = blended_vectors(280_000, rng)[0]
    for rows in (70_000, 280_000):
        vectors = everything[rng.permutation(rows)]
        ours = partial(metadata.near_duplicates, vectors, backend="cupy")

        def peer(vectors=vectors):
            return components(plain_gpu.close_pairs(vectors), len(vectors))

        on_cpu = best_time(partial(ours, backend="numpy"), 1)
        note = f"CPU {on_cpu:.3g} s; {ours().max() + 1:,} components, theirs {peer().max() + 1:,}"
        job = f"Near-duplicates, {rows:,} × 768"
        yield Row(job, best_time(ours), "blocked products", best_time(peer, 2), "2x", note=note)


JOBS = {job.__name__: job for job in (ridge, combat, autoencoder, embedding, near_duplicates)}
