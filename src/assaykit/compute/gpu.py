"""Work on a GPU through CuPy: one thread drives it, and several carry its data."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

import numpy as np

from assaykit.compute.blocks import spans
from assaykit.compute.threads import thread_count

Result = TypeVar("Result")

PIECE_BYTES = 2**22
# This many threads copy about as fast as the bus.
MOST_CARRIERS = 8

_DRIVER = "assaykit-gpu"
# CuPy makes its library handles again for every new thread, so these threads stay.
_driver = ThreadPoolExecutor(1, _DRIVER)
_carriers = ThreadPoolExecutor(MOST_CARRIERS, "assaykit-copy")


def drive(function: Callable[..., Result], *arguments: Any) -> Result:
    """Make a call on the GPU's own thread, so that the device holds one block at a time."""
    if threading.current_thread().name.startswith(_DRIVER):
        return function(*arguments)
    return _driver.submit(copy_context().run, function, *arguments).result()


def upload(array: np.ndarray) -> Any:
    """A copy on the GPU, in the array's own type and order: converting is quicker there."""
    import cupy

    if array.ndim == 2 and array.strides[0] < array.strides[1]:
        return upload(array.T).T
    target = cupy.empty(array.shape, array.dtype.newbyteorder("="))

    def send(rows: slice, pinned: np.ndarray) -> None:
        pinned[...] = array[rows]
        target[rows].set(pinned)
        cupy.cuda.get_current_stream().synchronize()

    _in_pieces(send, target)
    return target


def download(array: Any, out: np.ndarray) -> None:
    """Copy an array from the GPU into ``out``, which need not be contiguous."""

    def fetch(rows: slice, pinned: np.ndarray) -> None:
        out[rows] = array[rows].get(out=pinned)

    _in_pieces(fetch, array)


def _in_pieces(move: Callable[[slice, np.ndarray], None], array: Any) -> None:
    """The bus reads only pinned memory, and one thread fills that at a fraction of its speed."""
    import cupyx

    pieces = spans(len(array), PIECE_BYTES * len(array) // max(array.nbytes, 1))
    count = min(thread_count(), MOST_CARRIERS, len(pieces))

    def carry(first: int) -> None:
        pinned = cupyx.empty_pinned(array[pieces[0]].shape, array.dtype)
        for rows in pieces[first::count]:
            move(rows, pinned[: rows.stop - rows.start])

    list((_carriers.map if count > 1 else map)(carry, range(count)))
