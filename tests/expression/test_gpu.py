"""ComBat's CuPy path: on a GPU where there is one, and always on a stand-in for its arrays."""

import operator
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from assaykit.compute import backend
from assaykit.expression import combat
from assaykit.expression.simulate import simulate_study


class OnDevice:
    """An array that, like CuPy's, mixes with no NumPy array and never becomes one unasked."""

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


def wrapped(value):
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


for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "matmul",
    "iadd",
    "isub",
    "imul",
    "invert",
    "getitem",
    "setitem",
]:
    setattr(OnDevice, f"__{_name}__", on_device(getattr(operator, _name)))
OnDevice.__rsub__ = on_device(lambda array, number: number - array)
OnDevice.__len__ = on_device(len)


@pytest.fixture
def stand_in(monkeypatch):
    names = [
        "concatenate",
        "empty",
        "exp",
        "isfinite",
        "isnan",
        "maximum",
        "ones",
        "stack",
        "where",
        "zeros",
    ]
    module = SimpleNamespace(
        asarray=lambda host, dtype=None: OnDevice(np.array(host, dtype)),
        asnumpy=lambda array: array.held,
        float64=np.float64,
        **{name: on_device(getattr(np, name)) for name in names},
    )
    monkeypatch.setitem(sys.modules, "cupy", module)
    monkeypatch.setattr(backend, "_gpu_problem", lambda: None)


@pytest.mark.parametrize(("parametric", "order"), [(True, "C"), (False, "F")])
@pytest.mark.parametrize("device", ["stand_in", "gpu"])
def test_gpu_equals_cpu(request, device, parametric, order):
    study = simulate_study(60, 80, n_batches=3, dtype="float64")
    values, sheet = study.expression.to_numpy().copy(order), study.samples
    values[::9, ::5] = np.nan
    options = {"batch": sheet["batch"], "covariates": sheet["age"], "parametric": parametric}
    expected = combat(values, backend="numpy", **options)
    request.getfixturevalue(device)
    np.testing.assert_allclose(combat(values, backend="cupy", **options), expected, atol=1e-10)
