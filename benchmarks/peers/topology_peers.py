"""Time peers on saved points: ``topology_peers.py PEER POINTS.npz REPEATS``.

Prints the best time and the summed lengths of the finite bars that the benchmark compares.
"""

import json
import os
import sys
import time

import numpy as np

THREADS = os.cpu_count()


def rips_ripser(a, b):
    from ripser import ripser

    return lambda: ripser(a)["dgms"][1]


def rips_ripser_periodic(a, b):
    from ripser import ripser

    def run():
        steps = np.abs(a[:, None] - a[None])
        distances = np.linalg.norm(np.minimum(steps, 1 - steps), axis=-1)
        return ripser(distances, distance_matrix=True)["dgms"][1]

    return run


def rips_gudhi(a, b):
    from gudhi.sklearn.rips_persistence import RipsPersistence

    return lambda: RipsPersistence([0, 1], homology_coeff_field=2).fit_transform([a])[0][1]


def rips_giotto(a, b):
    from gph import ripser_parallel

    return lambda: ripser_parallel(a, n_threads=THREADS)["dgms"][1]


def h2_giotto(a, b):
    from gph import ripser_parallel

    options = {"maxdim": 2, "collapse_edges": True, "n_threads": THREADS}
    return lambda: np.concatenate(ripser_parallel(a, **options)["dgms"][1:])


def h2_gudhi(a, b):
    from gudhi.sklearn.rips_persistence import RipsPersistence

    rips = RipsPersistence([0, 1, 2], homology_coeff_field=2)
    return lambda: np.concatenate(rips.fit_transform([a])[0][1:])


def mixup_oineus(a, b):
    from oineus import mixup_barcodes

    return lambda: mixup_barcodes(a, b, n_threads=THREADS).in_dimension(1)[:, 1:]


def sixpack_oineus(a, b):
    import oineus

    def run():
        # Both complexes are cones past the larger enclosing radius.
        both = np.concatenate((a, b))
        longest = max(oineus.max_distance(a), oineus.max_distance(both))
        options = {"max_dim": 2, "max_diameter": longest, "packed": False, "n_threads": THREADS}
        whole, part = oineus.vr_filtration(both, **options), oineus.vr_filtration(a, **options)
        settings = oineus.KICRParams()
        settings.codomain, settings.n_threads = True, THREADS
        reduced = oineus.compute_kernel_image_cokernel_reduction(whole, part, settings)
        return reduced.kernel_diagrams().in_dimension(1)

    return run


def sixpack_chalc(a, b):
    from chalc.chromatic import alpha
    from chalc.morphisms import SubChromaticInclusion

    points, colours = np.concatenate((a, b)).T, [0] * len(a) + [1] * len(b)
    return lambda: SubChromaticInclusion(alpha(points, colours), [0]).sixpack().kernel.intervals(1)


def main():
    peer, path, repeats = sys.argv[1:]
    with np.load(path) as saved:
        run = globals()[peer](saved["a"], saved["b"])
    times = []
    for _ in range(int(repeats)):
        start = time.perf_counter()
        bars = run()
        times.append(time.perf_counter() - start)
    lengths = np.diff(np.asarray(bars, float), axis=1)
    print(json.dumps({"seconds": min(times), "sum": lengths[np.isfinite(lengths)].sum()}))


if __name__ == "__main__":
    main()
