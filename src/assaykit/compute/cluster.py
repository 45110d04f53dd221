"""Blocks on a Dask cluster. Dask does the scheduling, and reruns the blocks of a lost worker."""

import logging
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from assaykit import notices
from assaykit.compute.threads import use_threads
from assaykit.errors import InputError, UsageError, require

Block = TypeVar("Block")
Result = TypeVar("Result")

CONNECT_SECONDS = 5
BLOCKS_AHEAD_PER_THREAD = 4
log = logging.getLogger(__name__)


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """Yield a client for an address, closed afterwards. A client or None passes through."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    if sys.modules.get("dask", ...) is None:  # The command hides it until it is needed.
        del sys.modules["dask"]
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {scheduler!r}. Start one with `dask scheduler` and "
            "pass the address that it prints, or leave the scheduler out to run on this machine."
        ) from error
    with client:
        yield client


class _Job:
    """A block function in a wrapper that Dask sends as it is, once per worker."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function


def _run(job: _Job, block: tuple[Any]) -> tuple[Any, notices.Notices]:
    # A worker's other threads have blocks of their own.
    with use_threads(1), notices.collect() as raised:
        try:
            return job.function(block[0]), raised
        except FileNotFoundError as error:
            raise InputError(
                f"A Dask worker cannot see a file that it needs ({error}). Put inputs and the "
                "output folder on a file system that all workers share, under the same path."
            ) from None


def map_on_cluster(
    function: Callable[[Block], Result], blocks: Iterable[Block], scheduler: Any
) -> Iterator[Result]:
    """Yield results in order, keeping every worker busy but few results in memory."""

    def collected(future: Any) -> Result:
        result, raised = future.result()
        notices.replay(raised)
        return result

    with connect(scheduler) as client:
        threads = sum(client.nthreads().values())
        if not threads:
            log.info("The Dask scheduler has no workers yet; waiting for one.")
            client.wait_for_workers(1)
            threads = sum(client.nthreads().values())
        # A task, unlike scattered data, is made again if the worker that held it dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            job = client.submit(_Job, function, pure=False)
        pending: deque[Any] = deque()
        try:
            for block in blocks:
                pending.append(client.submit(_run, job, (block,), pure=False))
                if len(pending) > BLOCKS_AHEAD_PER_THREAD * threads:
                    yield collected(pending.popleft())
                    threads = max(sum(client.nthreads().values()), 1)
            while pending:
                yield collected(pending.popleft())
        finally:
            client.cancel(list(pending))
