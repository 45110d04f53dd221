"""Warnings and counts of dropped data, which reach both the caller and the record of a run."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


class AssaykitWarning(UserWarning):
    """Something that could make a result wrong or incomplete."""


@dataclass
class Notices:
    """What was warned about, and how many of each thing were left out."""

    warnings: list[str] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)


_collectors: ContextVar[tuple[Notices, ...]] = ContextVar("collectors", default=())


@contextmanager
def collect(*, privately: bool = False) -> Iterator[Notices]:
    """Keep a copy of the notices raised inside the block, ``privately`` from outer collectors."""
    notices = Notices()
    token = _collectors.set((notices,) if privately else (*_collectors.get(), notices))
    try:
        yield notices
    finally:
        _collectors.reset(token)


def warn(message: str) -> None:
    """Warn the caller. The message also goes into ``run.json`` and the report."""
    for notices in _collectors.get():
        if message not in notices.warnings:
            notices.warnings.append(message)
    warnings.warn(message, AssaykitWarning, stacklevel=2)


def dropped(what: str, count: int, detail: str = "") -> None:
    """Count and warn about things left out, such as ``dropped("empty cells", 3)``."""
    if not count:
        return
    for notices in _collectors.get():
        notices.dropped[what] = notices.dropped.get(what, 0) + int(count)
    warn(f"Left out {what}: {count:,}" + (f" ({detail})." if detail else "."))


def replay(raised: Notices) -> None:
    """Raise here the notices that were collected in another process."""
    for notices in _collectors.get():
        for what, count in raised.dropped.items():
            notices.dropped[what] = notices.dropped.get(what, 0) + count
    for message in raised.warnings:
        warn(message)
