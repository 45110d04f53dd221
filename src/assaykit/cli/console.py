"""What a command shows: progress, notices, findings, and the one handler of errors."""

import errno
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from assaykit.compute.progress import Advance, show_progress
from assaykit.errors import InputError, MissingExtraError, UsageError
from assaykit.notices import AssaykitWarning

if TYPE_CHECKING:
    from assaykit.io.runs import Outcome

MAX_WARNINGS_PRINTED = 10


def say(text: str, *, to_stderr: bool = False) -> None:
    """Print a line in which users' text cannot steer the terminal or fail to encode."""
    stream = sys.stderr if to_stderr else sys.stdout
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding) + "\n")


def run_safely(command: Callable[[], object], *, debug: bool) -> int:
    """Run a command, and turn what it raises into one message and an exit status."""
    try:
        command()
    except SystemExit as finished:
        return finished.code if isinstance(finished.code, int) else int(finished.code is not None)
    except Exception as error:
        if debug:
            raise
        say(f"Error: {_explained(error)}", to_stderr=True)
        return 2 if isinstance(error, UsageError | MissingExtraError) else 1
    return 0


def _explained(error: Exception) -> str:
    if isinstance(error, InputError | MissingExtraError):
        return str(error)
    if type(error).__name__ == "OutOfMemoryError":  # CuPy's and PyTorch's.
        return "The GPU is out of memory. Free it, or pass --backend numpy or --device cpu."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer --threads, or give large matrices as h5ad or Zarr."
    if getattr(error, "errno", None) == errno.ENOSPC or "No space left" in str(error):
        return "The disk is full. Free some space and run the same command again to resume."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"{type(error).__name__}: {error}. This is a bug; --debug shows where it happened."


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), to_stderr=True)


@contextmanager
def terminal(*, quiet: bool) -> Iterator[None]:
    """Show progress and log lines while a command works. Warnings wait for :func:`summarise`."""
    logger = logging.getLogger("assaykit")
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", AssaykitWarning)
        if not quiet:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
            logger.addHandler(handler := _Notes())
            stack.callback(logger.removeHandler, handler)
            if sys.stderr.isatty():
                stack.enter_context(_progress_bars())
        yield


@contextmanager
def _progress_bars() -> Iterator[None]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        @contextmanager
        def bar(label: str, total: int | None) -> Iterator[Advance]:
            task: Any = bars.add_task(escape(label), total=total)
            try:
                yield lambda steps: bars.advance(task, steps)
            finally:
                bars.remove_task(task)

        with show_progress(bar):
            yield


def summarise(outcome: "Outcome", *, quiet: bool) -> None:
    """Print a run's warnings and, unless quiet, its findings and where they are."""
    for warning in outcome.warnings[:MAX_WARNINGS_PRINTED]:
        say(f"Warning: {warning}", to_stderr=True)
    if (more := len(outcome.warnings) - MAX_WARNINGS_PRINTED) > 0:
        say(f"Warning: {more:,} more are in run.json.", to_stderr=True)
    if not quiet:
        for finding in outcome.findings:
            say(finding)
        say(f"Report: {outcome.report}" if outcome.report else f"Results: {outcome.folder}")
