"""Embeddings on disk, found by the content of their texts.

Each writer appends to a pair of files of its own, vectors before keys. So writers need no lock,
on one machine or on a cluster's shared disk, and a killed one leaves only a tail that is ignored.
"""

import hashlib
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from assaykit.compute.blocks import run_blocks, spans

KEY = np.dtype("S16")


def keys_of(texts: Sequence[str]) -> np.ndarray:
    """Hash the exact texts: letter case matters to a cased model."""
    digests = [
        hashlib.blake2b(text.encode(errors="replace"), digest_size=KEY.itemsize).digest()
        for text in texts
    ]
    return np.frombuffer(b"".join(digests), KEY)


class VectorWriter:
    """Appends batches of vectors to a cache folder, from any number of threads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._segment, self._rows = "", 0
        self._lock = threading.Lock()

    def add(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        parts = {"vectors": vectors.astype("<f4"), "keys": keys}
        with self._lock:
            # After a failed write or a deletion the two files are out of step, and are left alone.
            if not all(self._holds(kind, self._rows * a[:1].nbytes) for kind, a in parts.items()):
                self._segment, self._rows = f"{vectors.shape[1]}-{uuid.uuid4().hex}", 0
            for kind, content in parts.items():
                with (self.folder / f"{self._segment}.{kind}").open("ab") as file:
                    file.write(content.tobytes())
            self._rows += len(keys)

    def _holds(self, kind: str, size: int) -> bool:
        path = self.folder / f"{self._segment}.{kind}"
        return path.exists() and path.stat().st_size == size


class VectorIndex:
    """What a cache folder held when it was opened. Vectors stay on disk, memory-mapped."""

    def __init__(self, folder: Path) -> None:
        self.width = 0
        self._files: list[Path] = []
        found = [np.empty(0, KEY)]
        # Of equal keys the last is used, so a vector written again replaces a damaged one.
        for path in sorted(folder.glob("*-*.keys"), key=lambda path: path.stat().st_mtime_ns):
            vectors = path.with_suffix(".vectors")
            if vectors.exists():
                self.width = int(path.name.partition("-")[0])
                complete = min(
                    path.stat().st_size // KEY.itemsize, vectors.stat().st_size // (4 * self.width)
                )
                self._files.append(vectors)
                found.append(np.fromfile(path, KEY, complete))
        self._starts = np.cumsum([len(keys) for keys in found])
        self._keys = np.concatenate(found)
        self._order = np.argsort(self._keys, kind="stable")

    def locate(self, keys: np.ndarray) -> np.ndarray:
        """Each key's place in the cache, or -1."""
        if not len(self._keys):
            return np.full(len(keys), -1)
        nearest = np.searchsorted(self._keys, keys, side="right", sorter=self._order)
        places = self._order[nearest - 1]
        return np.where(self._keys[places] == keys, places, -1)

    def read(self, places: np.ndarray) -> np.ndarray:
        """The vectors at these places; zeros for -1."""
        result = np.zeros((len(places), self.width), np.float32)
        segments = np.searchsorted(self._starts, places, side="right") - 1
        # In the order of the files, and a part at a time, so that few pages are mapped at once.
        wanted = np.argsort(places)[np.count_nonzero(places < 0) :]

        def copy(part: slice) -> None:
            for segment in np.unique(segments[wanted[part]]):
                rows = wanted[part][segments[wanted[part]] == segment]
                start, stop = self._starts[segment : segment + 2]
                stored = np.memmap(
                    self._files[segment], "<f4", "r", shape=(stop - start, self.width)
                )
                result[rows] = stored[places[rows] - start]

        run_blocks(copy, spans(len(wanted), 2048))
        return result
