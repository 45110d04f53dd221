import sys
import threading

import numpy as np
import pytest

from assaykit.compute import gpu
from assaykit.compute.backend import get_backend
from assaykit.compute.blocks import run_blocks
from assaykit.compute.threads import use_threads

LAYOUTS = {
    "rows": lambda array: array,
    "columns": np.asfortranarray,
    "strided": lambda array: array[::-2, 3::3],
    "big-endian": lambda array: array.astype(">f4"),
    "vector": lambda array: array[:, 0],
    "empty": lambda array: array[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_come_back_as_they_went(any_gpu, monkeypatch, layout):
    monkeypatch.setattr(gpu, "PIECE_BYTES", 4000)
    backend = get_backend("cupy")
    sent = LAYOUTS[layout](np.random.default_rng(0).normal(size=(301, 53)))
    returned = np.full(sent.shape, np.nan, order="F")
    with use_threads(3):
        backend.call(lambda: backend.to_host(backend.to_device(sent), returned))
    np.testing.assert_array_equal(returned, sent)


def test_blocks_take_turns_on_one_thread():
    with use_threads(3):
        drivers = run_blocks(lambda _: gpu.drive(gpu.drive, threading.get_ident), range(12))
    assert len(set(drivers)) == 1 and threading.get_ident() not in drivers


def test_auto_takes_a_gpu_only_for_work_that_repays_it(any_gpu, monkeypatch):
    with use_threads(2):
        assert [get_backend(core_seconds=s).is_gpu for s in (0, 1)] == [False, True]
        monkeypatch.delitem(sys.modules, "cupy")
        assert [get_backend(core_seconds=s).is_gpu for s in (1, 100)] == [False, True]
        assert get_backend("cupy", core_seconds=0).is_gpu
