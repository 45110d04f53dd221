import os
import socket
import time
from pathlib import Path

import pytest

from assaykit import InputError, notices
from assaykit.compute import cluster as cluster_module
from assaykit.compute.backend import get_backend
from assaykit.compute.blocks import map_blocks, run_blocks
from assaykit.compute.threads import thread_count, use_threads


@pytest.mark.parametrize("threads", [1, 3])
def test_results_come_in_order_with_their_notices(threads):
    def square(number):
        time.sleep(0.001 * (number % 3))
        notices.dropped("odd numbers", number % 2)
        return number * number

    with use_threads(threads), notices.collect() as raised:
        assert run_blocks(square, range(20)) == [number * number for number in range(20)]
    assert raised.dropped == {"odd numbers": 10}


def test_blocks_are_taken_only_as_results_are_used():
    taken = []
    with use_threads(2):
        results = map_blocks(abs, (taken.append(n) or n for n in range(1000)))
        next(results)
        results.close()
    assert len(taken) < 10


def test_nested_work_shares_the_threads():
    with use_threads(4):
        assert run_blocks(lambda _: thread_count(), range(2)) == [2, 2]


def test_a_missing_gpu_is_an_error():
    if get_backend("auto").is_gpu:
        pytest.skip("this machine has a GPU")
    with pytest.raises(InputError, match="no working GPU"):
        get_backend("cupy")


def test_a_killed_worker_loses_nothing(cluster, tmp_path):
    def die_once(number):
        if number == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), 9)
        notices.dropped("blocks", 1)
        return number, os.getpid()

    with notices.collect() as raised:
        numbers, processes = zip(*run_blocks(die_once, range(20), scheduler=cluster), strict=True)
    assert list(numbers) == list(range(20)) and os.getpid() not in processes
    assert (tmp_path / "died").exists() and raised.dropped == {"blocks": 20}


def test_workers_that_cannot_see_a_file_say_so(cluster, tmp_path):
    with pytest.raises(InputError, match="worker cannot see"):
        run_blocks(Path.read_bytes, [tmp_path / "elsewhere.h5ad"], scheduler=cluster)


def test_an_unreachable_scheduler_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            run_blocks(abs, [1], scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
