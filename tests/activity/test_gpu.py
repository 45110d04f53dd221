"""The CuPy path, on a stand-in whose arrays refuse to mix with NumPy's."""

import operator
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse, special

from assaykit.activity import ridge
from assaykit.compute import backend
from tests.expression.test_gpu import OnDevice, on_device, unwrapped

BINARY = ("add", "sub", "mul", "truediv", "matmul", "pow", "and", "or")
OTHERS = ("gt", "ge", "lt", "le", "eq", "neg")
FUNCTIONS = (
    "abs arcsinh clip einsum empty empty_like eye flatnonzero log maximum minimum ones sqrt "
    "vstack where zeros"
)


class SparseOnDevice:
    def __init__(self, parts, shape=None):
        self.held = sparse.csr_matrix(unwrapped(parts), shape)
        self.shape, self.nnz = self.held.shape, self.held.nnz
        for name in ("data", "indices", "indptr"):
            setattr(self, name, OnDevice(getattr(self.held, name)))
        self.toarray = on_device(self.held.toarray)

    def __getitem__(self, rows):
        return SparseOnDevice(self.held[unwrapped(rows)])

    def __matmul__(self, dense):
        return OnDevice(self.held @ unwrapped(dense))


@pytest.fixture
def stand_in(monkeypatch):
    for name in (*BINARY, *OTHERS):
        function = getattr(operator, f"__{name}__")
        monkeypatch.setattr(OnDevice, f"__{name}__", on_device(function), raising=False)
        if name in BINARY:
            swapped = on_device(lambda array, other, function=function: function(other, array))
            monkeypatch.setattr(OnDevice, f"__r{name}__", swapped, raising=False)

    def to_device(array, dtype=None, order="K"):
        return OnDevice(np.array(getattr(array, "held", array), dtype, order=order))

    cupy = SimpleNamespace(
        asarray=to_device,
        array=to_device,
        asnumpy=lambda array: array.held,
        linalg=SimpleNamespace(inv=on_device(np.linalg.inv)),
        **{name: getattr(np, name) for name in ("float64", "int64", "inf")},
        **{name: on_device(getattr(np, name)) for name in FUNCTIONS.split()},
    )
    modules = {
        "cupy": cupy,
        "cupyx.scipy.sparse": SimpleNamespace(csr_matrix=SparseOnDevice),
        "cupyx.scipy.special": SimpleNamespace(ndtr=on_device(special.ndtr)),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(backend, "_gpu_problem", lambda: None)


@pytest.mark.parametrize("n_rand", [None, 0, 20])
@pytest.mark.parametrize(
    ("form", "samples", "sparse_mode"),
    [(np.asarray, 3, None), (sparse.csc_matrix, 40, None), (sparse.csc_matrix, 40, True)],
)
def test_the_device_path_equals_the_cpu(stand_in, n_rand, form, samples, sparse_mode):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(80, 12)), rng.poisson(0.5, (80, samples)).astype(float)
    Y[:, 0] = Y[:, 1:].mean(axis=1) + 0.01 * (np.arange(80) == 0)
    options = {"n_rand": n_rand, "sparse_mode": sparse_mode, "row_center": True, "lambda_": 10}
    expected, found = (ridge(X, form(Y), backend=name, **options) for name in ("numpy", "cupy"))
    for name in ("beta", "se", "zscore", "pvalue"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-8)
