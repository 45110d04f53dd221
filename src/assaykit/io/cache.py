"""The one cache on disk, safe to share between runs."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from assaykit.io.files import atomic


def cache_folder() -> Path:
    """``$ASSAYKIT_CACHE``, or the platform's cache folder. It may be deleted at any time."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("ASSAYKIT_CACHE") or user_cache_path("assaykit"))


@contextmanager
def locked(name: str) -> Iterator[Path]:
    """Yield the path of a cache entry while no other run may change it."""
    from filelock import FileLock

    path = cache_folder() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f"{path.name}.lock")):
        yield path


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The path of a cached file, which ``build(path)`` writes if no run has yet."""
    path = cache_folder() / name
    if not path.exists():
        with locked(name):
            if not path.exists():
                with atomic(path) as draft:
                    build(draft)
    return path
