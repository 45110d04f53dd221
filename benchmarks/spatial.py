"""Spatial features beside their peers, whole commands, and the slow checks of accuracy.

The persistence algorithms themselves are in ``topology.py``.
"""

import json
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.distance import pdist
from scipy.stats import false_discovery_control, mannwhitneyu

from assaykit import AssaykitWarning, spatial
from assaykit.io.tables import write_table
from assaykit.spatial import order, simulate
from assaykit.spatial.adhesion import Run, evolve
from benchmarks.harness import ASSAYKIT, DATA, Row, best_time, peer_python, run_peer, run_process

FOLDER = DATA / "spatial"
TUMOURS = {"type_column": "compartment", "a": "tumor", "b": "immune"}
TUMOUR_FLAGS = ["--type-column", "compartment", "--a", "tumor", "--b", "immune"]
warnings.simplefilter("ignore", AssaykitWarning)


def clouds(name, count):
    cells = pd.read_parquet(FOLDER / f"{name}_cells.parquet")
    parts = [part[["x", "y"]].to_numpy() for _, part in cells.groupby("sample")]
    return parts[:: len(parts) // count][:count]


def random_sets(n):
    points = np.random.default_rng(0).random((n, 2)) * n**0.5
    return points[: 2 * n // 5], points[2 * n // 5 :]


def images(scratch):
    simulated = [spatial.rips(points) for points in clouds("adhesion", 128)]
    tissue = [spatial.rips(points / 18.3)[1] for points in clouds("tnbc", 8)]
    h0, h1 = [bars[0][np.isfinite(bars[0][:, 1])] for bars in simulated], [b[1] for b in simulated]
    python = peer_python("persim==0.4.3")
    for job, diagrams, sigma, births, lengths in [
        ("H0 of 128 simulations", h0, 0.05, (0, 1), (0, 10)),
        ("H1 of 128 simulations", h1, 0.05, (0, 10), (0, 5)),
        ("H1 of 128 simulations, σ = 0.22", h1, 0.05**0.5, (0, 10), (0, 5)),
        ("H1 of 8 tumour images", tissue, 0.1, (0, 5), (0, 5)),
        ("one H1 diagram", h1[:1], 0.05, (0, 10), (0, 5)),
    ]:
        grid = {
            "pixel_size": 0.1,
            "sigma": sigma,
            "birth_range": births,
            "persistence_range": lengths,
        }
        np.savez(path := scratch / "diagrams.npz", *diagrams)
        theirs = run_peer(python, "persim_images.py", path, json.dumps(grid))
        imager = spatial.PersistenceImage(**grid).fit(diagrams)
        error = np.abs(imager.transform(diagrams) - np.load(f"{path}.npy")).max()
        ours = best_time(partial(imager.transform, diagrams), 5)
        yield Row(f"Persistence images, {job}", ours, "persim", theirs, "10x", note=f"±{error:.0e}")


def tree_counts(a, b, radii):
    first, second = KDTree(a), KDTree(b)
    pairs = (first, first), (first, second), (second, second)
    return [one.count_neighbors(other, radii, cumulative=False) for one, other in pairs]


def all_pair_counts(a, b, radii):
    return [np.histogram(pdist(x), len(radii), (0, radii[-1])) for x in (a, b, np.vstack([a, b]))]


def numpy_directions(a, b):
    points = np.vstack([a, b]) @ [1, 1j]
    return [
        np.histogram(np.angle(x @ [1, 1j] - points[:, None]), 100, (-np.pi, np.pi)) for x in (a, b)
    ]


def radial_row(n, peer, count):
    (a, b), radii = random_sets(n), np.linspace(0, 11, 100)
    options = {"r_max": 11, "n_radii": 100, "window": None, "box": None}
    ours = best_time(lambda: order.radial_curves(a, b, **options))
    theirs = best_time(lambda: count(a, b, radii), 3 if n < 10_000 else 1)
    return Row(f"Radial counts and g(r), {n:,} cells", ours, peer, theirs)


def angular_row(n):
    a, b = random_sets(n)
    ours = best_time(lambda: order.angular_curves(a, b, n_angles=100, box=None, seed=0))
    return Row(
        f"Angular counts, {n:,} cells", ours, "NumPy", best_time(lambda: numpy_directions(a, b))
    )


def polygon_scalars(a, b, radius):
    """Area, clusters and interface alone, with 64-sided discs."""
    cells = shapely.multipoints(np.vstack([a, b]))
    voronoi = shapely.get_parts(shapely.voronoi_polygons(cells, ordered=True))[: len(a)]
    held = shapely.intersection(voronoi, shapely.buffer(shapely.points(a), radius, quad_segs=16))
    region = shapely.union_all(held) & cells.envelope
    return region.area, shapely.get_num_geometries(region), region.length


def scalars_row(n):
    a, b = random_sets(n)
    ours = best_time(lambda: spatial.pattern_scalars(a, b, radius=0.7))
    theirs = best_time(lambda: polygon_scalars(a, b, 0.7), 2)
    return Row(f"Six scalars, {n:,} cells", ours, "Shapely", theirs)


def descriptors(scratch):
    yield radial_row(200, "SciPy pdist", all_pair_counts)
    yield from (radial_row(n, "SciPy KDTree", tree_counts) for n in (5_000, 100_000))
    yield from (angular_row(n) for n in (200, 5_000))
    yield from (scalars_row(n) for n in (200, 5_000))


def numpy_steps(positions, n_steps):
    for _ in range(n_steps):
        delta = positions[:, None] - positions[:, :, None]
        delta -= 20 * np.rint(delta / 20)
        r = np.sqrt(delta[0] ** 2 + delta[1] ** 2)
        i, j = np.nonzero((r > 0) & (r < 1.5))
        r = r[i, j]
        pull = 0.1 * (np.exp(-r / 14) / 14 - 0.5 * np.exp(-2 * r)) / r
        positions = positions + 0.02 * np.array(
            [np.bincount(i, pull * d[i, j], 200) for d in delta]
        )


def simulator(scratch):
    evolve(Run((0.1, 0.1, 0.1), steps=1))
    for adhesion in ((0.21, 0.01, 0.25), (0.01, 0.25, 0.01)):
        start = time.perf_counter()
        positions, _ = evolve(Run(adhesion, steps=1_500_000))
        ours = time.perf_counter() - start
        theirs = 1_500 * best_time(partial(numpy_steps, positions.T.copy(), 1_000), 1)
        note = "NumPy's time is 1,500 times that of 1,000 steps"
        yield Row(f"1,500,000 steps at J = {adhesion}", ours, "NumPy", theirs, note=note)


def command_row(job, scratch, *words):
    out = ["--out", scratch / "out", "--overwrite"]
    seconds, peak = run_process([*ASSAYKIT, "spatial", *words, *out])
    return Row(job, seconds, note=f"{peak:.2f} GB")


def commands(scratch):
    tumours, phases = FOLDER / "tnbc_cells.parquet", FOLDER / "adhesion_cells.parquet"
    outcome = [*TUMOUR_FLAGS, "--label", "outcome"]
    yield command_row("features, 2 simulations", scratch, "features", FOLDER / "raw")
    yield command_row("features, 512 simulations", scratch, "features", phases)
    yield command_row("features, 33 tumour images", scratch, "features", tumours, *outcome)
    yield command_row("classify, 33 tumour images", scratch, "classify", tumours, *outcome)
    every_pair = "--pairs", "all", "--label", "outcome"
    yield command_row("features, their 120 pairs", scratch, "features", tumours, *every_pair)


def slides(scratch):
    for n in (100_000, 1_000_000):
        cells, _ = simulate.planted_tissues(n_patients=1, images_each=1, n_cells=n)
        cells.to_parquet(path := scratch / "slide.parquet")
        words = "features", path, "--a", "tumour", "--b", "immune", "--shuffles", "19"
        yield command_row(
            f"features, a slide of {len(cells):,} cells, 19 shuffles", scratch, *words
        )


def plain_tests(features, labels):
    groups = features.groupby(labels)
    with warnings.catch_warnings(action="ignore"):
        pvalues = mannwhitneyu(*(part for _, part in groups), nan_policy="omit").pvalue
    return groups.median(), false_discovery_control(pvalues[np.isfinite(pvalues)])


def _sizes(scratch, n_patients, n_cells):
    """Every function and command, on a cohort and on one image that nothing was tuned on."""
    cells, sheet = simulate.planted_tissues(n_patients=n_patients, n_cells=n_cells, seed=11)
    markers = np.random.default_rng(0).gamma(2, 20, (len(cells), 10))
    wide = pd.concat([cells, pd.DataFrame(markers.round(3)).add_prefix("marker")], axis=1)
    write_table(wide.assign(area=markers[:, 0].astype(int)), table := scratch / "cells.csv")
    write_table(sheet, samples := scratch / "samples.csv")
    repeats, size = 1 if len(cells) > 10**5 else 3, f"{len(sheet)} × {n_cells:,} cells"
    read = best_time(partial(pd.read_csv, table), repeats)
    ours = best_time(partial(spatial.read_cells, table), repeats)
    yield Row(f"read_cells, {size}", ours, "pandas read_csv", read)
    a, b = random_sets(10 * n_cells)
    points, bars = np.vstack([a, b]), spatial.mixup(a, b)[1]
    floor = best_time(partial(Delaunay, points))
    for name, call in {
        "rips": partial(spatial.rips, points),
        "mixup": partial(spatial.mixup, a, b),
        "sixpack": partial(spatial.sixpack, a, b),
        "sixpack, Rips": partial(spatial.sixpack, a, b, filtration="rips"),
        "mixup_against_shuffles": partial(spatial.mixup_against_shuffles, a, b),
        "pattern_scalars": partial(spatial.pattern_scalars, a, b),
        "order_parameters": partial(spatial.order_parameters, a, b),
        "PersistenceImage": partial(spatial.PersistenceImage().fit_transform, [bars]),
        "diagram_statistics": partial(spatial.diagram_statistics, bars),
        "mixup_totals": partial(spatial.mixup_totals, bars),
    }.items():
        yield Row(f"{name}, {len(points):,} cells", best_time(call, 2), "SciPy Delaunay", floor)
    words = table, "--samples", samples, "--label", "pattern", "--a", "tumour", "--b", "immune"
    for command in ("classify", "features"):
        yield command_row(f"{command}, {size}", scratch, command, *words)
    features = pd.read_csv(scratch / "out" / "features.tsv", sep="\t", index_col=0)
    ours = best_time(partial(spatial.compare_features, features, sheet["pattern"]))
    theirs = best_time(partial(plain_tests, features, sheet["pattern"]))
    yield Row(f"compare_features, {size}", ours, "pandas and SciPy", theirs)
    words = "--j11", "0.2", "--j12", "0.03", "--j22", "0.1", "--steps", "100000", "--cells"
    n = min(n_cells // 2, 2_000)
    yield command_row(f"simulate, 100,000 steps of {n:,} cells", scratch, "simulate", *words, n)


def tenth(scratch):
    return _sizes(scratch, 10, 400)


def tenfold(scratch):
    return _sizes(scratch, 165, 5_000)


def cluster(scratch):
    from distributed import Client, LocalCluster

    cells, _ = simulate.planted_tissues(n_patients=8, n_cells=5_000)
    (folder := scratch / "slides").mkdir()
    for name, part in cells.groupby("sample"):
        part.to_parquet(folder / f"{name}.parquet")
    jobs = {
        "features of 16 files": lambda client, small: spatial.features(
            folder, a="tumour", b="immune", n_shuffles=1 if small else 99, scheduler=client
        ),
        "8 simulations": lambda client, small: simulate.adhesion(
            0.1, 0.1, 0.1, steps=1 if small else 400_000, replicates=8, scheduler=client
        ),
    }
    times = {}
    for workers in (1, 2):
        local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=workers, **local) as started, Client(started) as client:
            for name, job in jobs.items():
                job(client, True)
                times[name, workers] = best_time(partial(job, client, False), 1)
    for name in jobs:
        yield Row(f"Two Dask workers, {name}", times[name, 2], "one worker", times[name, 1], "1.7x")


def score_rows(data, result, target):
    lead = result.lead_metric
    scores = result.metrics[result.metrics["metric"] == lead]
    best = scores.loc[scores.groupby("features")["value"].idxmax()]
    yield Row(
        f"{data}: headline", result.value(lead), target=target, unit=lead, note=str(result.headline)
    )
    for row in best.sort_values("value", ascending=False).itertuples():
        yield Row(f"{data}: {row.features}", row.value, unit=lead, note=row.model)


def phase_scores(**options):
    phases = pd.read_csv(FOLDER / "adhesion_samples.csv.gz", index_col="sample")["phase"]
    return spatial.classify(FOLDER / "adhesion_cells.parquet", phases, views=(), **options)


def tumour_scores(unit=1.0, **options):
    cells = pd.read_parquet(FOLDER / "tnbc_cells.parquet")
    cells[["x", "y"]] *= unit
    outcomes = cells.groupby("sample")["outcome"].first()
    return spatial.classify(cells, outcomes, views=(), **TUMOURS, **options)


def phases(scratch):
    yield from score_rows("512 simulations", phase_scores(repeats=5), "best family 0.85")


def tumours(scratch):
    yield from score_rows("33 tumours", tumour_scores(repeats=5), "0.95")


def classic(scratch):
    yield from score_rows("512 simulations, classic", phase_scores(preset="classic"), "")
    for name, unit in (("pixels", 1.0), ("microns", 0.39)):
        yield from score_rows(
            f"33 tumours in {name}, classic", tumour_scores(unit, preset="classic"), ""
        )


def calibration(scratch):
    """The share of p-values at or below 0.05 where there is nothing to find."""
    rng = np.random.default_rng(0)
    cells, sheet = simulate.planted_tissues(n_patients=200, n_cells=150)
    cells["type"] = cells.groupby("sample")["type"].transform(rng.permutation)
    cohort = spatial.describe(cells, a="tumour", b="immune", n_shuffles=19)
    rate = (cohort.mixup["pvalue"].dropna() <= 0.05).mean()
    yield Row("Mixup tests on shuffled types", rate, target="0.05", unit="of tests")
    rates = []
    for _ in range(20):
        labels = sheet["patient"].map({name: rng.integers(2) for name in sheet["patient"].unique()})
        tests = spatial.compare_features(cohort.features, labels, groups=sheet["patient"])
        rates.append((tests["pvalue"].dropna() <= 0.05).mean())
    yield Row("Group tests on random labels", np.mean(rates), target="0.05", unit="of tests")


JOBS = {
    job.__name__: job
    for job in (
        *(images, descriptors, simulator, commands, slides, tenth, tenfold, cluster),
        *(phases, tumours, classic, calibration),
    )
}
