"""The six persistence diagrams of the inclusion of one set of points in two.

Components are a graph filtration, and by Alexander duality so are holes, with faces as nodes and
time reversed. The inclusion maps one such graph to another, backwards for holes, and so five of
the diagrams need no matrix. Only relative H1 does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from assaykit.errors import check_choice
from assaykit.spatial.topology.cloud import as_points, tidy_bars
from assaykit.spatial.topology.faces import OUTER
from assaykit.spatial.topology.mixing import Union
from assaykit.spatial.topology.pairing import displaced_weights, elder_merges, reduce_columns
from assaykit.spatial.topology.planar import PlanarComplex

SIXPACK_NAMES = ("domain", "codomain", "image", "kernel", "cokernel", "relative")
# Reversing time reverses the map.
DUAL_NAMES = {
    "domain": "codomain",
    "codomain": "domain",
    "image": "image",
    "kernel": "cokernel",
    "cokernel": "kernel",
}


def sixpack(
    a: ArrayLike, b: ArrayLike, *, filtration: str = "alpha"
) -> dict[str, list[np.ndarray]]:
    """The exact six-pack of the inclusion of the points ``a`` in ``a`` with ``b``, in the plane.

    With L the complex of A and K that of A ∪ B, the diagrams are those of H(L) (``domain``),
    H(K) (``codomain``), the ``image``, ``kernel`` and ``cokernel`` of H(L) → H(K), and H(K, L)
    (``relative``). A kernel class has its degree in L.

    Parameters
    ----------
    a, b
        Shapes (n, 2) and (m, 2); either may be empty.
    filtration
        ``"alpha"`` grows discs, as the chromatic alpha complex does, and values are radii.
        ``"rips"`` adds edges, and values are their lengths.

    Returns
    -------
    dict of list of numpy.ndarray
        By name, then by degree (0 and 1), sorted (birth, death) rows with infinite bars kept.
        With ``"alpha"``, ``relative`` also has degree 2, which equals the kernel's degree 1.

    References
    ----------
    Cultrera di Montesano, Draganov, Edelsbrunner and Saghafian (2022), Chromatic alpha complexes,
    arXiv:2212.03128.

    Examples
    --------
    A point between two others joins their discs at half the radius:

    >>> sixpack([[0, 0], [4, 0]], [[2, 0]])["kernel"][0].tolist()
    [[1.0, 2.0]]
    """
    check_choice("filtration", filtration, ("alpha", "rips"))
    first = as_points(a, "a")
    union = Union(np.concatenate((first, as_points(b, "b"))), filtration)
    whole = union.graph
    part, vertices, around = union.subset(slice(len(first)))

    components = _map_diagrams(_components(part), _components(whole), vertices)
    holes = _map_diagrams(_holes(whole), _holes(part), around)
    # 0 - x, unlike -x, never gives a negative zero.
    pack = {name: [components[name], 0 - holes[dual][:, ::-1]] for name, dual in DUAL_NAMES.items()}
    pack["relative"] = [components["cokernel"], _relative_holes(union, part, vertices, around)]
    unit = union.cloud.unit
    if filtration == "alpha":
        pack["relative"].append(pack["kernel"][1])
        unit /= 2
    return {
        name: [tidy_bars(bars, union.cloud.tolerance, unit) for bars in diagrams]
        for name, diagrams in pack.items()
    }


class _Graph(NamedTuple):
    """A connected graph whose nodes and edges enter over time; edges are in order of time."""

    born: np.ndarray
    ends: np.ndarray
    time: np.ndarray


def _in_order(born: np.ndarray, ends: np.ndarray, time: np.ndarray) -> _Graph:
    order = time.argsort(kind="stable")
    return _Graph(born, ends.take(order, axis=0).astype(np.int32, copy=False), time[order])


def _components(graph: PlanarComplex) -> _Graph:
    return _Graph(np.zeros(graph.size), *graph.tree)


def _holes(graph: PlanarComplex) -> _Graph:
    # A Rips face can be filled before an edge inside it appears.
    ends, length = graph.cuts
    return _in_order(-graph.death, ends, -np.minimum(length, graph.death[ends[:, 0]]))


def _bars(graph: _Graph) -> np.ndarray:
    """H0 of a graph. Nodes born at either infinity make no bar."""
    ending = elder_merges(graph.ends, -graph.born)[:, 0]
    bars = np.empty((len(ending) + 1, 2))
    bars[:-1, 0], bars[:-1, 1] = np.where(ending < 0, np.inf, graph.born[ending]), graph.time
    bars[-1] = graph.born.min(initial=np.inf), np.inf
    return bars[np.isfinite(bars[:, 0])]


def _map_diagrams(source: _Graph, target: _Graph, into: np.ndarray) -> dict[str, np.ndarray]:
    """Five diagrams of the map on H0 that sends source node i to target node ``into[i]``."""
    size = len(target.born)
    first_hit = np.full(size, np.inf)
    np.minimum.at(first_hit, into, source.born)
    links = np.column_stack((into, np.arange(size, size + len(into))))
    linked_times = np.concatenate((target.time, source.born))

    # The cokernel: tie every node that is hit to a ground that was always there.
    grounded = np.concatenate((target.ends, np.minimum(links, size)))
    cokernel = _in_order(np.append(target.born, -np.inf), grounded, linked_times)

    # The kernel: an edge of the source ends the youngest class on the target's path between its
    # ends, and from then on costs nothing to cross.
    ends = np.concatenate((target.ends, links, source.ends + size), dtype=np.int32)
    weights = np.concatenate((linked_times, np.full(len(source.time), -np.inf)))
    births = displaced_weights(ends, weights, size + len(into))[len(linked_times) :]
    return {
        "domain": _bars(source),
        "codomain": _bars(target),
        "image": _bars(target._replace(born=first_hit)),
        "kernel": np.column_stack((births, source.time)),
        "cokernel": _bars(cokernel if len(into) else target),
    }


def _relative_holes(
    union: Union, part: PlanarComplex, vertices: np.ndarray, around: np.ndarray
) -> np.ndarray:
    """H1(K, L): cycles of K with L as one point, ended by faces of K and by edges of L."""
    whole = union.graph
    ends, length = whole.edges
    node = np.arange(whole.size, dtype=np.int32)
    node[vertices] = vertices[:1]
    closes_cycle = elder_merges(node[ends[::-1]], np.zeros(whole.size))[::-1, 0] < 0
    row_of_edge = np.where(closes_cycle, np.arange(len(length), dtype=np.int32), -1)

    # An edge of L whose hole K has filled already ends nothing, and is slow to reduce to zero.
    useful = ~part.is_cut
    useful[part.is_cut] = union.image_deaths(part, around) > part.cuts.length
    sides = whole.sides.ravel()
    face_starts = np.bincount(sides + 1, minlength=len(whole.death) + 1).cumsum()
    path_starts, steps = whole.paths(vertices.astype(np.int32)[part.edges.ends[useful]])
    starts = np.concatenate((face_starts, len(sides) + path_starts[1:]))
    rows = row_of_edge[np.concatenate((sides.argsort() // 2, steps))]

    value = np.concatenate((whole.death, part.edges.length[useful]))
    order = value.argsort()
    column_of = reduce_columns(starts, rows, order[order != OUTER], len(length))
    return np.column_stack((length[closes_cycle], value[column_of[closes_cycle]]))
