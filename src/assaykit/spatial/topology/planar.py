"""A plane graph with the same H0 and H1, at every scale, as a cloud's Rips or alpha complex."""

from typing import NamedTuple

import numpy as np

from assaykit.spatial.topology.cover import rips_deaths
from assaykit.spatial.topology.delaunay import Mesh, locate, longest_sides, route, triangulate
from assaykit.spatial.topology.faces import OUTER, find_faces, kept_edges
from assaykit.spatial.topology.pairing import elder_merges


class Edges(NamedTuple):
    """Pairs of vertices or of faces, and the scale at which each edge enters."""

    ends: np.ndarray
    length: np.ndarray


class PlanarComplex:
    """Edges enter at their lengths and faces at their deaths, in grid steps.

    For alpha the scale is the discs' diameter, and the graph is the Gabriel graph. For Rips it is
    the Urquhart graph: every Delaunay triangle gives up its longest side.

    Attributes
    ----------
    edges, sides
        Every edge, longest first, and the faces on either side.
    tree
        The minimum spanning tree, shortest edge first.
    cuts, is_cut
        The other edges, longest first, as pairs of faces: each closes a hole. And which they are.
    death, centre
        By face; face 0 is the outer one. The centre stays uncovered until the death.
    """

    def __init__(self, xy: np.ndarray, filtration: str = "rips") -> None:
        self.size = len(xy)
        self._mesh: Mesh = triangulate(xy)
        triangles = self._mesh[:3]
        longest, cotangent = longest_sides(*triangles)
        self._removed = longest if filtration == "rips" else np.where(cotangent > 0, -1, longest)
        self._face_of, self.centre, radius, span, self._peak = find_faces(
            *triangles, self._removed, longest, cotangent
        )

        half_edge, ends, sides, length = kept_edges(*triangles, self._removed, self._face_of)
        order = length.argsort()[::-1]
        self._half_edge, length = half_edge[order], length[order]
        ends, self.sides = ends.take(order, axis=0), sides.take(order, axis=0)
        self.edges = Edges(ends, length)

        # In a plane graph, the edges that join no faces are those of the spanning tree.
        merges = elder_merges(self.sides, span)
        self.is_cut = merges[:, 0] >= 0
        tree, cuts = (~self.is_cut).nonzero()[0][::-1], self.is_cut.nonzero()[0]
        self.tree = Edges(ends.take(tree, axis=0), length[tree])
        self.cuts = Edges(self.sides.take(cuts, axis=0), length[cuts])
        if filtration == "rips":
            faces = self.centre, radius, span, self._peak
            self.death = rips_deaths(*self._mesh, *faces, merges, *self.edges)
        else:
            self.death = 2 * radius

    def hole_deaths(self, death: np.ndarray) -> np.ndarray:
        """When the hole closed by each cut is filled, if faces are filled at ``death``."""
        return death[elder_merges(self.cuts.ends, death)[:, 0]]

    def faces_along_curve(self) -> np.ndarray:
        """The bounded faces, ordered so that consecutive centres are close."""
        return self._mesh.origin[self._peak[OUTER + 1 :]].argsort() + OUTER + 1

    def faces_at(self, points: np.ndarray) -> np.ndarray:
        """The face that holds each grid point."""
        return self._face_of[locate(*self._mesh[:3], points)]

    def paths(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each pair of vertices a path of edges homotopic to it, as (starts, edge numbers)."""
        edge_of = np.full(len(self._mesh.twin), -1, np.int32)
        numbers = np.arange(len(self._half_edge))
        edge_of[self._half_edge] = edge_of[self._mesh.twin[self._half_edge]] = numbers
        return route(*self._mesh, self._removed, edge_of, pairs)
