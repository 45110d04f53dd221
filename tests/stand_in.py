"""A stand-in for CuPy whose arrays, like a GPU's, refuse to mix with NumPy's."""

import operator
import sys
from types import SimpleNamespace

import numpy as np
from scipy import sparse, special

from assaykit.compute import backend

BINARY = ("add", "sub", "mul", "truediv", "matmul", "pow", "and", "or")
OTHER_OPERATORS = "gt ge lt le eq neg invert iadd isub imul getitem setitem"
FUNCTIONS = (
    "abs arcsinh clip concatenate count_nonzero divmod einsum empty empty_like exp eye flatnonzero "
    "isfinite isnan log maximum minimum ones sqrt stack vstack where zeros"
)


class OnDevice:
    __array_ufunc__ = None

    def __init__(self, held):
        self.held = held

    def __array__(self, *_, **__):
        raise TypeError("a device array was used on the host")

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self.held, name)
        return on_device(found) if callable(found) else wrapped(found)

    def __iter__(self):
        return map(wrapped, self.held)

    def __len__(self):
        return len(self.held)

    def set(self, host):
        self.held[...] = host

    def get(self, out):
        out[...] = self.held
        return out


def wrapped(value):
    if isinstance(value, tuple):
        return tuple(map(wrapped, value))
    return OnDevice(value) if isinstance(value, np.ndarray) else value


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was used on the device")
    if isinstance(value, list | tuple):
        return type(value)(map(unwrapped, value))
    return value.held if isinstance(value, OnDevice) else value


def on_device(function):
    def call(*arguments, **options):
        options = {name: unwrapped(value) for name, value in options.items()}
        return wrapped(function(*unwrapped(arguments), **options))

    return call


for _name in (*BINARY, *OTHER_OPERATORS.split()):
    _function = getattr(operator, f"__{_name}__")
    setattr(OnDevice, f"__{_name}__", on_device(_function))
    if _name in BINARY:
        _swapped = on_device(lambda array, other, function=_function: function(other, array))
        setattr(OnDevice, f"__r{_name}__", _swapped)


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


def _to_device(array, dtype=None, order="K"):
    return OnDevice(np.array(getattr(array, "held", array), dtype, order=order))


def install(monkeypatch):
    cupy = SimpleNamespace(
        asarray=_to_device,
        array=_to_device,
        asnumpy=lambda array: array.held,
        fuse=lambda kernel_name: lambda function: function,
        cuda=SimpleNamespace(get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None)),
        linalg=SimpleNamespace(inv=on_device(np.linalg.inv)),
        **{name: getattr(np, name) for name in ("float64", "int64", "inf")},
        **{name: on_device(getattr(np, name)) for name in FUNCTIONS.split()},
    )
    modules = {
        "cupy": cupy,
        "cupyx": SimpleNamespace(empty_pinned=np.empty),
        "cupyx.scipy.sparse": SimpleNamespace(csr_matrix=SparseOnDevice),
        "cupyx.scipy.special": SimpleNamespace(ndtr=on_device(special.ndtr)),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(backend, "_gpu_problem", lambda: None)
