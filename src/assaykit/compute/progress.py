"""Progress of long work. Library code reports it; only the command line shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def show_progress(display: Display | None) -> Iterator[None]:
    """Send the progress of the block to ``display``, or nowhere."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def progress(label: str | None, total: int | None) -> AbstractContextManager[Advance]:
    """Track one task: ``with progress("Fitting", 50) as advance: ...; advance(1)``."""
    display = _display.get()
    return display(label, total) if display and label else nullcontext(lambda steps: None)
