"""The one decorator for Numba kernels."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])
log = logging.getLogger(__name__)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Function | None = None, /, **options: Any) -> Any:
    """Compile a function on first use, release the GIL while it runs, and cache it on disk.

    Kernels that call each other must share a file: Numba's cache watches only the caller's.
    Extra options, such as ``fastmath`` or ``inline``, go to ``numba.njit``.
    """

    def compile_lazily(plain: Function) -> Function:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return cast(Function, numba.njit(cache=True, **settings)(plain))
        except RuntimeError:  # Neither the install nor the user's cache folder is writable.
            return cast(Function, numba.njit(**settings)(plain))

    return compile_lazily(function) if function else compile_lazily


class _CompileNotice(event.Listener):
    """Explain the pause when a kernel is not in the cache yet."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        ours = str(started.data["dispatcher"].py_func.__module__).startswith("assaykit.")
        if ours and not self.announced:
            self.announced = True
            log.info("Compiling fast routines. This happens once per install.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
