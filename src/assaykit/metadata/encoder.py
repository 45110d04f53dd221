"""A sentence-transformers model, run on batches that hold almost no padding."""

import functools
import hashlib
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from assaykit.compute.backend import has_fast_bfloat16, torch_device
from assaykit.compute.threads import thread_count
from assaykit.errors import InputError, require
from assaykit.metadata.tokens import Tokeniser

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
NICKNAMES = {
    "pubmedbert": "NeuML/pubmedbert-base-embeddings@b79526d6ef3645e0df4530322e266f24c829f5ef"
}
PRECISIONS = ("auto", "float32", "bfloat16", "float16", "int8")
# A batch's tokens, and its longest text over its shortest. Padding costs a GPU less than a batch.
BATCHES = {"cpu": (1024, 1.15), "cuda": (65536, 2.0)}


@dataclass(frozen=True)
class ModelVersion:
    """One exact model: a hub name with its commit, or a folder with the hash of its files."""

    name: str
    revision: str
    is_local: bool

    def __str__(self) -> str:
        return self.name if self.is_local else f"{self.name}@{self.revision}"


def _unavailable(name: str, error: BaseException) -> InputError:
    reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
    return InputError(
        f"The model {name!r} could not be downloaded or loaded ({reason}). Check its name and "
        "your connection to huggingface.co, or pass the folder of a downloaded model, or use "
        "--model none, which needs no download."
    )


def _folder_hash(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") for part in name.parts):
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
            digest.update(name.as_posix().encode() + content)
    return digest.hexdigest()[:40]


def find_model(model: str | Path) -> ModelVersion:
    """Pin ``NAME``, ``NAME@REVISION`` or a folder. A downloaded model needs no network."""
    model = NICKNAMES.get(str(model).casefold(), str(model))
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not any((folder / name).exists() for name in ("config.json", "modules.json")):
            raise _unavailable(model, FileNotFoundError("the folder has no config.json"))
        return ModelVersion(str(folder.resolve()), _folder_hash(folder), True)
    if folder.is_absolute() or model.startswith("."):
        raise _unavailable(model, FileNotFoundError("there is no such folder"))
    hub = require("huggingface_hub", "text")
    name, _, revision = model.partition("@")
    names = [name] if "/" in name else [f"sentence-transformers/{name}", name]
    problem: Exception = FileNotFoundError()
    for offline in (True, False):
        for name in names:
            try:
                config = hub.hf_hub_download(
                    name, "config.json", revision=revision or None, local_files_only=offline
                )
                return ModelVersion(name, Path(config).parent.name, False)
            except Exception as error:  # The hub's errors share no narrower base class.
                problem = error
    raise _unavailable(name, problem) from problem


def choose_precision(precision: str, device: Any) -> str:
    """Resolve ``auto`` to the fastest precision that keeps a cosine of 0.999 to float32."""
    if precision == "int8" and device.type != "cpu":
        raise InputError("The precision int8 runs only on a CPU; use the device 'cpu'.")
    if precision != "auto":
        return precision
    if has_fast_bfloat16(device):
        return "bfloat16"
    return "float16" if device.type == "cuda" else "float32"


def token_batches(lengths: np.ndarray, budget: int, spread: float) -> Iterator[np.ndarray]:
    """Yield rows of similar length whose padded size stays within ``budget`` tokens.

    >>> [rows.tolist() for rows in token_batches(np.array([10, 30, 11, 10]), 25, 1.15)]
    [[0, 3], [2], [1]]
    """
    order = np.argsort(lengths, kind="stable")
    ordered = np.maximum(lengths[order], 1)
    start = 0
    while start < len(order):
        similar = ordered[start : np.searchsorted(ordered, ordered[start] * spread, "right")]
        fitting = np.count_nonzero(similar * np.arange(1, len(similar) + 1) <= budget)
        yield order[start : (start := start + max(int(fitting), 1))]


class Encoder:
    """A loaded model, which several threads may use at once."""

    def __init__(self, version: ModelVersion, max_tokens: int, precision: str, device: str) -> None:
        # By default oneDNN keeps compiled code for 1,024 batch shapes, which few batches share.
        for setting in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(setting, "64")
        library = require("sentence_transformers", "text")
        self.torch = require("torch", "text")
        self.device = torch_device(device)
        self.model = self._load(library, version).eval()
        capacity = getattr(self.model.config, "max_position_embeddings", None) or max_tokens + 2
        # RoBERTa and MPNet reserve two positions.
        self.model.max_seq_length = min(max_tokens, capacity - 2)
        self.tokenise = Tokeniser(self.model)
        if precision == "int8":
            with warnings.catch_warnings(action="ignore"):  # PyTorch announces a move to torchao.
                quantization = self.torch.ao.quantization
                layers = {self.torch.nn.Linear: quantization.per_channel_dynamic_qconfig}
                quantization.quantize_dynamic(self.model.float(), layers, inplace=True)
        else:
            self.model.to(getattr(self.torch, precision))
        # A GPU has memory for one batch; meanwhile other threads tokenise and save.
        self._turn = threading.Lock() if self.device.type == "cuda" else nullcontext()

    def _load(self, library: Any, version: ModelVersion) -> Any:
        require("transformers", "text").logging.disable_progress_bar()
        revision = None if version.is_local else version.revision
        load = functools.partial(
            library.SentenceTransformer, version.name, revision=revision, device=str(self.device)
        )
        try:
            return load()
        except Exception as error:  # A missing or damaged file can raise nearly anything.
            raise _unavailable(version.name, error) from error

    def encode(self, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, batch by batch, positions in ``texts`` and their unit vectors in float32."""
        torch = self.torch
        inputs = self.tokenise(texts)
        mask = inputs["attention_mask"]
        threads = torch.get_num_threads()
        torch.set_num_threads(thread_count())
        try:
            for rows in token_batches(mask.sum(1), *BATCHES[self.device.type]):
                used = mask[rows].any(0)
                batch = {
                    name: torch.from_numpy(value[rows].compress(used, axis=1)).to(self.device)
                    if getattr(value, "shape", None) == mask.shape
                    else value
                    for name, value in inputs.items()
                }
                with self._turn, torch.inference_mode():
                    pooled = self.model(batch)["sentence_embedding"].float()
                    vectors = torch.nn.functional.normalize(pooled).cpu().numpy()
                if not np.isfinite(vectors).all():
                    raise InputError("The model gave infinite values; use the precision float32.")
                yield rows, vectors
        finally:
            torch.set_num_threads(threads)


_loading = threading.Lock()
_cached_encoder = functools.lru_cache(maxsize=1)(Encoder)


def load_encoder(version: ModelVersion, max_tokens: int, precision: str, device: str) -> Encoder:
    """Load a model once per process."""
    with _loading:
        return _cached_encoder(version, max_tokens, precision, device)
