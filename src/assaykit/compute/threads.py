"""How many threads work may use, ours and the numerical libraries' alike."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from threadpoolctl import ThreadpoolController

from assaykit.errors import UsageError

thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def thread_count() -> int:
    """The limit in force, or else the cores that this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return thread_limit.get() or cores or 1


@functools.lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> ThreadpoolController:
    """Scanning for BLAS libraries takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


def library_threads(count: int) -> AbstractContextManager[Any]:
    """Limit BLAS and OpenMP to ``count`` threads inside the block."""
    return _controller(len(sys.modules)).limit(limits=count)


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the block on at most ``count`` threads. None leaves the limit as it is."""
    if count is not None and count < 1:
        raise UsageError(f"threads must be at least 1, not {count}.")
    with ExitStack() as stack:
        if count is not None:
            stack.callback(thread_limit.reset, thread_limit.set(count))
            stack.enter_context(library_threads(count))
        yield
