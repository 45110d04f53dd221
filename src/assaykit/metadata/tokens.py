"""A sentence-transformers model's tokens, without the Python that it runs for every text.

That Python takes four times as long as the tokeniser itself, and longer than a GPU takes to embed.
"""

import copy
import threading
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

_PROBES = ("", " Swab of the NOSE ", "Café, 5 µl [SEP] <s>\n土", "soil and water " * 400)


class Tokeniser:
    """Gives what ``model.preprocess`` gives, with arrays for tensors, on any number of threads."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._lock = threading.Lock()
        self._probed = self._by_library(_PROBES)
        # Copied after a call, which sets its truncation.
        self._bare = copy.deepcopy(getattr(model.tokenizer, "backend_tokenizer", None))
        if self._bare is not None:
            self._bare.no_padding()
            found = self._directly(_PROBES)
            # A model may do more to its texts, such as put a prompt before them.
            if not all(np.array_equal(found[name], self._probed[name]) for name in found):
                self._bare = None

    def __call__(self, texts: Sequence[str]) -> dict[str, Any]:
        return self._by_library(texts) if self._bare is None else self._directly(texts)

    def _by_library(self, texts: Sequence[str]) -> dict[str, Any]:
        prompt = self.model.prompts.get(self.model.default_prompt_name)
        with self._lock:
            inputs = self.model.preprocess(list(texts), prompt=prompt)
        return {name: v.numpy() if hasattr(v, "numpy") else v for name, v in inputs.items()}

    def _directly(self, texts: Sequence[str]) -> dict[str, Any]:
        assert self._bare is not None
        tokens = [encoding.ids for encoding in self._bare.encode_batch_fast(list(texts))]
        lengths = np.fromiter(map(len, tokens), np.int64)
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(mask.shape, self.model.tokenizer.pad_token_id, np.int64)
        ids[mask] = np.fromiter(chain.from_iterable(tokens), np.int64)
        inputs = {
            name: np.zeros_like(ids) if isinstance(value, np.ndarray) else value
            for name, value in self._probed.items()
        }
        return inputs | {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
