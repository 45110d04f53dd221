import numpy as np
import pytest

from assaykit.spatial.topology.cloud import snap
from assaykit.spatial.topology.delaunay import triangulate
from tests.spatial.topology.clouds import SHAPES


@pytest.mark.parametrize("shape", SHAPES)
def test_is_delaunay_in_exact_integer_arithmetic(shape):
    xy = snap(SHAPES[shape](np.random.default_rng(0), 400)).xy
    mesh = triangulate(xy)
    assert len(mesh.origin) == 3 * (2 * len(xy) + 1)
    assert set(mesh.origin) == set(range(len(xy) + 3))

    exact = mesh.xy.astype(np.int64).astype(object)
    inner = np.flatnonzero(mesh.twin >= 0)
    assert len(inner) == len(mesh.origin) - 3

    def corner(half_edges, step):
        return mesh.origin[half_edges - half_edges % 3 + (half_edges + step) % 3]

    np.testing.assert_array_equal(corner(inner, 1), corner(mesh.twin[inner], 0))
    a, b, c = (exact[corner(inner, step)] - exact[corner(mesh.twin[inner], 2)] for step in range(3))
    ab, bc, ca = (u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0] for u, v in ((a, b), (b, c), (c, a)))
    assert (ab + bc + ca > 0).all()
    assert ((a * a).sum(1) * bc + (b * b).sum(1) * ca + (c * c).sum(1) * ab <= 0).all()
