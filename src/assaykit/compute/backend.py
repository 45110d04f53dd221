"""The choice between CPU and GPU, for arrays (NumPy or CuPy) and for networks (PyTorch)."""

import functools
import importlib
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from assaykit.compute import gpu
from assaykit.compute.threads import thread_count
from assaykit.errors import UsageError, check_choice, require

BACKENDS = ("auto", "numpy", "cupy")
# What a GPU must save to be worth using: starting CuPy, or only one call once it is started.
START_SECONDS, CALL_SECONDS = 3.0, 0.02


@dataclass(frozen=True)
class Backend:
    """Arrays, sparse matrices and special functions that work together.

    It holds only a name, so it can be sent to a worker.
    """

    name: str

    @property
    def is_gpu(self) -> bool:
        return self.name == "cupy"

    @property
    def xp(self) -> Any:
        return importlib.import_module(self.name)

    @property
    def sparse(self) -> Any:
        return importlib.import_module("cupyx.scipy.sparse" if self.is_gpu else "scipy.sparse")

    @property
    def special(self) -> Any:
        return importlib.import_module("cupyx.scipy.special" if self.is_gpu else "scipy.special")

    def call(self, function: Callable[..., gpu.Result], *arguments: Any) -> gpu.Result:
        """Run a function that computes on this backend. On a GPU, such calls take turns."""
        return gpu.drive(function, *arguments) if self.is_gpu else function(*arguments)

    def to_device(self, array: np.ndarray) -> Any:
        """Return a large NumPy array as one of this backend."""
        return gpu.upload(array) if self.is_gpu else array

    def to_host(self, array: Any, out: np.ndarray | None = None) -> Any:
        """Return a dense array of this backend as a NumPy array: ``out``, if that is given."""
        if out is None:
            return self.xp.asnumpy(array) if self.is_gpu else array
        if self.is_gpu:
            gpu.download(array, out)
        else:
            out[...] = array
        return out

    def elementwise(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Bind ``function(*arrays, backend)``. On a GPU, all its steps become one kernel."""
        return _bound(function, self)


@functools.cache
def _bound(function: Callable[..., Any], backend: Backend) -> Callable[..., Any]:
    bound = functools.partial(function, backend=backend)
    return backend.xp.fuse(kernel_name=function.__name__)(bound) if backend.is_gpu else bound


CPU = Backend("numpy")


@functools.cache
def _gpu_problem() -> str | None:
    """Why CuPy cannot compute here, or None if it can."""
    try:
        cupy = require("cupy", "gpu")
        gpu.drive(lambda: float((cupy.ones((2, 2)) @ cupy.ones((2, 2))).sum()))
    except Exception as error:  # A missing driver, library or compiler each raise their own kind.
        return str(error)
    return None


def get_backend(name: str = "auto", *, core_seconds: float = math.inf) -> Backend:
    """Resolve ``auto``, ``numpy`` or ``cupy``.

    ``auto`` picks a GPU when one works and would save time. ``core_seconds`` is about how long one
    core needs for the work that a GPU would take over.
    """
    check_choice("backend", name, BACKENDS)
    worthwhile = CALL_SECONDS if "cupy" in sys.modules else START_SECONDS
    if name == "numpy" or (name == "auto" and core_seconds < worthwhile * thread_count()):
        return CPU
    problem = _gpu_problem()
    if problem and name == "cupy":
        raise UsageError(f"The cupy backend has no working GPU; use the numpy backend. {problem}")
    return CPU if problem else Backend("cupy")


def torch_device(name: str = "auto") -> Any:
    """Resolve ``auto``, ``cpu``, ``cuda`` or ``cuda:N`` to a PyTorch device that exists."""
    torch = require("torch", "torch")
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if name == "auto":
        return torch.device("cuda" if gpus else "cpu")
    if name.startswith("cuda") and not gpus:
        raise UsageError(f"PyTorch finds no GPU for device {name!r}; use the device 'cpu'.")
    check_choice("device", name, ("auto", "cpu", "cuda", *gpus))
    return torch.device(name)


def has_fast_bfloat16(device: Any) -> bool:
    """Whether a PyTorch device computes in bfloat16 natively; emulation is slower than float32."""
    torch = require("torch", "torch")
    if device.type == "cuda":
        with torch.cuda.device(device):
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
