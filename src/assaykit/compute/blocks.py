"""Run one function over many blocks, on threads or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from assaykit.compute.progress import progress, show_progress
from assaykit.compute.threads import library_threads, thread_count, thread_limit

Block = TypeVar("Block")
Result = TypeVar("Result")

WORKING_BYTES = 2**30


def spans(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into slices of at most ``size``.

    >>> spans(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def map_blocks(
    function: Callable[[Block], Result],
    blocks: Iterable[Block],
    *,
    label: str | None = None,
    scheduler: Any = None,
    serial: bool = False,
    block_bytes: int = 0,
) -> Iterator[Result]:
    """Yield ``function(block)`` for each block, in order, holding only a few results at a time.

    Parameters
    ----------
    function
        Pure, or writing only its own part of an output. It is sent once to each Dask worker.
    blocks
        Small descriptions of work, such as slices or paths; consumed lazily.
    label
        Shown beside the progress bar; None shows none.
    scheduler
        A Dask scheduler's address or a ``distributed.Client``; None uses this process's threads.
    serial
        Run one block at a time, as a GPU needs.
    block_bytes
        The memory that one running block holds. Fewer run at once if they would exceed 1 GB.
    """
    total = len(blocks) if isinstance(blocks, Sized) else None
    workers = 1 if serial else min(thread_count(), total or thread_count())
    workers = min(workers, max(WORKING_BYTES // max(block_bytes, 1), 1))
    if scheduler is not None:
        from assaykit.compute.cluster import map_on_cluster

        results = map_on_cluster(function, blocks, scheduler)
    elif workers == 1:
        results = map(function, blocks)
    else:
        results = _map_on_threads(function, blocks, workers)
    with progress(label, total) as advance:
        for result in results:
            advance(1)
            yield result


def run_blocks(
    function: Callable[[Block], Result], blocks: Iterable[Block], **options: Any
) -> list[Result]:
    """Like :func:`map_blocks`, but finish every block and return the list of results."""
    return list(map_blocks(function, blocks, **options))


def _map_on_threads(
    function: Callable[[Block], Result], blocks: Iterable[Block], workers: int
) -> Iterator[Result]:
    share = max(thread_count() // workers, 1)

    def on_its_share(block: Block) -> Result:
        thread_limit.set(share)
        with show_progress(None):
            return function(block)

    pending: deque[Future[Result]] = deque()
    with library_threads(share), ThreadPoolExecutor(workers) as pool:
        try:
            for block in blocks:
                pending.append(pool.submit(copy_context().run, on_its_share, block))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
