"""Rips, mixup and six-packs beside their peers, on a million cells, and their compile time.

chalc 18 needs a newer Python than 3.11. There, set ``CHALC_PYTHON`` to an interpreter that has it.
"""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd

from assaykit.spatial.topology import mixup, mixup_against_shuffles, rips, sixpack
from benchmarks.harness import DATA, ROOT, Row, best_time, peer_python, run_peer, run_process

PEERS = ("gudhi==3.13.0", "giotto-ph==0.2.4", "ripser==0.7.1", "oineus==0.9.39")
NAMES = {"giotto": "giotto-ph", "gudhi": "GUDHI"}


def simulation(sample=400):
    cells = pd.read_parquet(DATA / "spatial" / "adhesion_cells.parquet")
    cells = cells[cells["sample"] == sample]
    return cells[["x", "y"]].to_numpy(), cells["cell_type"].to_numpy() == 1


def tumour(count=1000):
    """The cells nearest the middle of one image, in the file's order."""
    cells = pd.read_parquet(DATA / "spatial" / "tnbc_cells.parquet").query("sample == 1")
    points = cells[["x", "y"]].to_numpy()
    rows = np.sort(np.linalg.norm(points - points.mean(axis=0), axis=1).argsort()[:count])
    return points[rows], cells["compartment"].to_numpy()[rows] == "tumor"


def beside(scratch, job, ours, a, b, *, peers, target="", repeats=3, python=None):
    """Our time and the fastest peer's. Every peer must agree on the summed bar lengths."""
    np.savez(scratch / "points.npz", a=a, b=b)
    python = python or peer_python(*PEERS)
    lengths = np.diff(ours(), axis=1).sum()
    seconds = {}
    for peer in peers:
        result = run_peer(python, "topology_peers.py", peer, scratch / "points.npz", repeats)
        np.testing.assert_allclose(lengths, result["sum"], rtol=1e-5, err_msg=peer)
        name = peer.split("_")[1]
        seconds[NAMES.get(name, name)] = result["seconds"]
    fastest = min(seconds, key=seconds.get)
    others = ", ".join(f"{name} {time:.3g} s" for name, time in seconds.items() if name != fastest)
    return Row(job, best_time(ours, 10 + repeats), fastest, seconds[fastest], target, note=others)


def holes(points, **options):
    return np.concatenate(rips(points, **options)[1:])


def planar_rips(scratch):
    rng = np.random.default_rng(0)
    peers = ("rips_gudhi", "rips_giotto", "rips_ripser")
    for job, points, target, repeats in (
        ("200 simulated cells", simulation()[0], "12x", 20),
        ("1,000 tumour cells", tumour()[0], "200x", 3),
        ("1,000 tumour cells, rows shuffled", rng.permutation(tumour()[0]), "200x", 3),
        ("1,000 uniform points", rng.random((1000, 2)), "200x", 3),
    ):
        ours, options = partial(holes, points), {"target": target, "repeats": repeats}
        yield beside(scratch, f"Rips H0 and H1, {job}", ours, points, [], peers=peers, **options)


def general_rips(scratch):
    rng = np.random.default_rng(0)
    cells, cube, square = tumour()[0], rng.random((1000, 3)), rng.random((1000, 2))
    for job, points, options, peers, target in (
        ("Rips to H2, 1,000 tumour cells", cells, {"max_dim": 2}, ["h2_giotto"], "8x"),
        ("Rips to H2, 1,000 tumour cells", cells, {"max_dim": 2}, ["h2_gudhi"], ""),
        ("Rips to H2, 1,000 points in 3-D", cube, {"max_dim": 2}, ["h2_giotto", "h2_gudhi"], ""),
        ("Rips H0 and H1, 1,000 points in 3-D", cube, {}, ["rips_giotto", "rips_gudhi"], ""),
        ("Periodic H0 and H1, 1,000 points", square, {"box": 1}, ["rips_ripser_periodic"], ""),
    ):
        ours = partial(holes, points, **options)
        yield beside(scratch, job, ours, points, [], peers=peers, target=target, repeats=1)


def two_types(scratch):
    points, first = simulation()
    a, b = points[first], points[~first]
    for job, ours, peer in (
        ("Mixup", lambda: mixup(a, b)[1][:, 1:], "mixup_oineus"),
        ("Rips six-pack", lambda: sixpack(a, b, filtration="rips")["kernel"][1], "sixpack_oineus"),
    ):
        yield beside(
            scratch, f"{job}, 200 cells", ours, a, b, peers=[peer], target="1,000x", repeats=1
        )
    seconds = best_time(lambda: mixup_against_shuffles(a, b))
    yield Row("Mixup against 99 shuffles, both directions, 200 cells", seconds)


def chromatic(scratch):
    points, first = tumour()
    a, b = points[first], points[~first]
    python = os.environ.get("CHALC_PYTHON") or peer_python("chalc==18.0.1")
    options = {"peers": ["sixpack_chalc"], "target": "15x", "python": python}
    job = "Chromatic six-pack, 1,000 cells"
    yield beside(scratch, job, lambda: sixpack(a, b)["kernel"][1], a, b, **options)


def annulus(rng, count, inner, gap=0.0, ragged=0.0):
    radius = np.sqrt(rng.uniform(inner**2, 1, count))
    angle = rng.uniform(gap, 2 * np.pi, count)
    radius += ragged * (np.sin(37 * angle) + np.sin(211 * angle) / 2)
    return np.column_stack((radius * np.cos(angle), radius * np.sin(angle)))


SLIDES = {
    "uniform": lambda rng, count: rng.random((count, 2)),
    "full lattice": lambda rng, count: np.indices((round(count**0.5),) * 2).reshape(2, -1).T * 0.1,
    "large hole": partial(annulus, inner=0.6),
    "ragged C": partial(annulus, inner=0.6, gap=0.4, ragged=0.02),
    "thin ring": partial(annulus, inner=0.99),
    "exact circle": partial(annulus, inner=1.0),
}


def slide_seconds(shape, analysis, count):
    rng = np.random.default_rng(0)
    points = rng.permutation(SLIDES[shape](rng, count))
    a, b = np.split(points, [len(points) * 2 // 5])
    call = partial(rips, points) if analysis == "rips" else partial(mixup, a, b)
    return best_time(call, 3 if count < 10**6 else 1)


def million(scratch):
    path = scratch / "seconds"
    for shape in SLIDES:
        for analysis in ("rips", "mixup"):
            _, peak = run_process([sys.executable, "-m", __name__, shape, analysis, path])
            small, large = np.loadtxt(path)
            note = f"{large / small:.1f} times 100,000 cells; peak {peak:.2f} GB"
            yield Row(f"{analysis}, a million cells, {shape}", large, target="20 times", note=note)


def compiling(scratch):
    script = (
        "import numpy as np; from assaykit.spatial.topology import *;"
        "p = np.random.default_rng(0).random((50, 2));"
        "rips(p); rips(p, box=1); mixup_against_shuffles(p[:25], p[25:]); sixpack(p[:25], p[25:])"
    )
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(scratch)}
    call = partial(subprocess.check_call, [sys.executable, "-c", script], env=environment, cwd=ROOT)
    yield Row("First use of every route, compiling", best_time(call, 1), target="30 s")
    yield Row("The same in a later process, imports included", best_time(call, 1))


JOBS = {
    "rips": planar_rips,
    "general": general_rips,
    "two-types": two_types,
    "chromatic": chromatic,
    "million": million,
    "compiling": compiling,
}

if __name__ == "__main__":  # One large slide in a process of its own, for its peak memory.
    shape, analysis, path = sys.argv[1:]
    np.savetxt(path, [slide_seconds(shape, analysis, count) for count in (10**5, 10**6)])
