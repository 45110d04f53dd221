"""Vectors for texts: from the cache where they are in it, and from the model where not."""

import functools
import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit.compute.backend import torch_device
from assaykit.compute.blocks import run_blocks
from assaykit.compute.cluster import connect
from assaykit.errors import InputError, UsageError, check_choice, require
from assaykit.io.cache import cache_folder
from assaykit.metadata.encoder import (
    DEFAULT_MODEL,
    PRECISIONS,
    ModelVersion,
    choose_precision,
    find_model,
    load_encoder,
)
from assaykit.metadata.text import as_texts
from assaykit.metadata.vector_cache import VectorIndex, VectorWriter, keys_of

MAX_TOKENS = 256
TEXTS_PER_BLOCK = {"cpu": 1024, "cuda": 16384}
CHARACTERS_PER_TEXT = 40

_writer = functools.cache(VectorWriter)


@dataclass(frozen=True)
class Embedder:
    """A model, its settings and its cache. It holds no weights, so it can be sent to a worker."""

    version: ModelVersion
    max_tokens: int
    precision: str
    device: str
    root: Path

    @classmethod
    def of(
        cls,
        model: str | Path,
        *,
        max_tokens: int = MAX_TOKENS,
        precision: str = "auto",
        device: str = "auto",
    ) -> "Embedder":
        check_choice("precision", precision, PRECISIONS)
        if max_tokens < 3:
            raise UsageError(f"max_tokens must be at least 3, not {max_tokens}.")
        if device not in ("auto", "cpu") and not re.fullmatch(r"cuda(:\d+)?", device):
            check_choice("device", device, ("auto", "cpu", "cuda"))
        root = cache_folder().resolve() / "embeddings"
        return cls(find_model(model), max_tokens, precision, device, root)

    @property
    def folder(self) -> Path:
        name = "local" if self.version.is_local else self.version.name.replace("/", "--")
        revision = hashlib.sha256(self.version.revision.encode()).hexdigest()[:16]
        return self.root / f"{name}-{revision}-{self.max_tokens}-{self.precision}"

    def settled(self) -> "Embedder":
        """The same, with the device and precision that this machine would choose."""
        require("sentence_transformers", "text")
        device = torch_device(self.device)
        return replace(self, device=str(device), precision=choose_precision(self.precision, device))

    def settled_on(self, client: Any) -> "Embedder":
        """Like :meth:`settled`, asking a worker if there are any; the cache folder is made."""
        if client is None:
            settled = self.settled()
        else:
            (settled,) = run_blocks(Embedder.settled, [self], scheduler=client)
        settled.folder.mkdir(parents=True, exist_ok=True)
        return settled

    def store(self, texts: Sequence[str]) -> np.ndarray:
        """Run the model, saving each batch as it finishes. Needs a settled embedder."""
        self.folder.stat()  # On a worker that cannot see the cache, fail before any work.
        encoder = load_encoder(self.version, self.max_tokens, self.precision, self.device)
        keys, vectors = keys_of(texts), None
        for rows, batch in encoder.encode(texts):
            _writer(self.folder).add(keys[rows], batch)
            if vectors is None:
                vectors = np.empty((len(texts), batch.shape[1]), np.float32)
            vectors[rows] = batch
        assert vectors is not None
        return vectors

    def blocks(self, texts: Sequence[str]) -> list[list[int]]:
        """Positions of texts in blocks of similar length and similar cost, longest first."""
        size = TEXTS_PER_BLOCK[self.device.partition(":")[0]]
        lengths = np.minimum([len(text) for text in texts], 4 * self.max_tokens)
        order = np.argsort(-lengths, kind="stable")
        cost = np.cumsum(np.maximum(lengths[order], CHARACTERS_PER_TEXT)) // CHARACTERS_PER_TEXT
        cuts = np.flatnonzero(np.diff(cost // size)) + 1
        return [block.tolist() for block in np.split(order, cuts)]

    def vectors(self, texts: Sequence[str], scheduler: Any = None) -> np.ndarray:
        """Unit vectors of distinct texts. PyTorch is not loaded when the cache holds them all."""
        vectors, absent = CacheView(self).read(texts)
        if not len(absent):
            return vectors
        missing = [texts[row] for row in absent]
        del vectors
        with connect(scheduler) as client:
            settled = self.settled_on(client)
            blocks = [[missing[row] for row in block] for block in settled.blocks(missing)]
            work = functools.partial(_store_only, settled)
            run_blocks(work, blocks, label="Embedding", scheduler=client)
        vectors, absent = CacheView(self).read(texts)
        if len(absent):
            raise InputError(
                f"Embeddings are missing from the cache, {settled.folder}. Keep it in place during "
                "a run; on a cluster, set ASSAYKIT_CACHE to a folder that all workers share."
            )
        return vectors


def _store_only(embedder: Embedder, texts: Sequence[str]) -> None:
    embedder.store(texts)


class CacheView:
    """An embedder's cache as it was at the first look, for reading block after block."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder

    @functools.cached_property
    def _indexes(self) -> list[VectorIndex]:
        precision = self.embedder.precision
        accepted = ("float32", "bfloat16", "float16") if precision == "auto" else (precision,)
        indexes = (VectorIndex(replace(self.embedder, precision=each).folder) for each in accepted)
        return [index for index in indexes if index.width]

    def read(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The cached vectors, and the positions of those that are absent or damaged."""
        keys, absent = keys_of(texts), np.arange(len(texts))
        vectors = np.empty((len(texts), 0), np.float32)
        for index in self._indexes:
            found = index.read(index.locate(keys[absent]))
            if len(absent) == len(texts):
                vectors = found
            else:
                vectors[absent] = found
            with np.errstate(all="ignore"):
                absent = absent[~(np.abs(np.vecdot(found, found) - 1) < 1e-3)]
        return vectors, absent

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors, running the model here and now on those that are absent."""
        vectors, absent = self.read(texts)
        if len(absent):
            made = self.embedder.settled_on(None).store([texts[row] for row in absent])
            if len(absent) == len(texts):
                return made
            vectors[absent] = made
        return vectors


def embed(
    texts: Iterable[object],
    *,
    model: str | Path = DEFAULT_MODEL,
    max_tokens: int = MAX_TOKENS,
    precision: str = "auto",
    device: str = "auto",
    scheduler: Any = None,
) -> np.ndarray:
    """Turn texts into unit vectors with a sentence-transformers model.

    Each distinct text is embedded once, ever: vectors are cached on disk by exact text, model
    revision, length limit and precision, a batch at a time.

    Parameters
    ----------
    texts
        One text per sample.
    model
        A Hugging Face name, ``NAME@REVISION``, ``pubmedbert``, or a folder.
    max_tokens
        Longer texts are cut.
    precision
        ``auto`` takes bfloat16 where the processor has it. Also ``float32``, ``bfloat16``,
        ``float16``, and ``int8``, which is too coarse for finding near-duplicates.
    device
        ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
    scheduler
        A Dask scheduler's address or a client. Workers write to the cache, which they must share.

    Returns
    -------
    float32, shaped (texts, dimensions).

    Examples
    --------
    >>> embed(["blood culture", "soil"]).shape  # doctest: +SKIP
    (2, 384)
    """
    if model is None or str(model).casefold() == "none":
        raise UsageError("embed needs a model; 'none' means TF-IDF alone, in TextClassifier.")
    rows, distinct = pd.factorize(np.array(as_texts(texts), object))
    embedder = Embedder.of(model, max_tokens=max_tokens, precision=precision, device=device)
    vectors = embedder.vectors(distinct.tolist() or [""], scheduler)
    return vectors if len(vectors) == len(rows) else vectors[rows]
