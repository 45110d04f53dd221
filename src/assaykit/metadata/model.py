"""A fitted text model as plain arrays: its scores, the words behind them, and its saved form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from assaykit import notices
from assaykit.compute.blocks import run_blocks
from assaykit.errors import InputError
from assaykit.io.files import PathLike
from assaykit.io.saved import Saved, save_model
from assaykit.metadata.embedding import MAX_TOKENS, Embedder
from assaykit.metadata.ngrams import Ngrams, count_ngrams
from assaykit.validation.paths import probabilities

KIND = "text_classifier"
FEATURE_SETS = ("both", "embedding", "tfidf")
MIN_FAMILIARITY = 0.5
WORDS_SHOWN = 3
_UNTELLING = "://|^(an?|and|are|as|at|by|for|from|in|is|of|on|or|that|the|this|to|was|were|with)$"
_EDGE_PUNCTUATION = re.compile(r"^\W+|\W+$")


@dataclass(frozen=True)
class Features:
    """The n-grams of some texts, and their embeddings if a model is used."""

    ngrams: Ngrams
    vectors: np.ndarray | None

    @classmethod
    def of(cls, texts: Sequence[str], embedder: Embedder | None) -> "Features":
        """The features of texts, which may repeat."""
        rows, distinct = pd.factorize(np.array(texts, object))
        vectors = embedder.vectors(distinct.tolist()) if embedder else None
        features = cls(count_ngrams(distinct.tolist()), vectors)
        return features if len(distinct) == len(rows) else features.take(rows)

    def take(self, rows: np.ndarray) -> "Features":
        if self.vectors is None:
            return Features(self.ngrams.take(rows), None)
        takers: list[Any] = [self.ngrams.take, self.vectors.__getitem__]
        return Features(*run_blocks(lambda take: take(rows), takers))


@dataclass(frozen=True)
class Setting:
    """Which features a model uses, and the penalty and class weighting of each."""

    features: str
    embedding_C: float = 0.01
    tfidf_C: float = 10.0
    class_weight: str | None = None

    def blend(self, words: Any, embedding: Any) -> np.ndarray:
        """The model's logits from those of its two parts."""
        if self.features == "both":
            return (words + embedding) / 2
        return words if self.features == "tfidf" else embedding


@dataclass(frozen=True)
class _WordPart:
    """A TF-IDF model laid over some texts' n-grams. Words and characters are its two blocks."""

    known: np.ndarray  # Which n-grams training met.
    effects: list[np.ndarray]  # By block, n-grams × outputs: IDF × coefficient.
    lengths: np.ndarray  # Texts × blocks, by which each block's sum is divided.


@dataclass(frozen=True)
class TextModel:
    """Two linear models, on TF-IDF and on embeddings. Coefficients end with the intercept.

    There is one output for two classes, and otherwise one per class. A model of embeddings alone
    still has the TF-IDF part, which then only supplies the explaining words.
    """

    setting: Setting
    keys: np.ndarray
    idf: np.ndarray
    word_coef: np.ndarray
    vector_coef: np.ndarray
    classes: list[Any] = field(default_factory=list)
    many_labels: bool = False
    threshold: float = 0.5
    text_fields: dict[str, list[str]] | None = None
    encoder: str | None = None
    revision: str | None = None
    max_tokens: int = MAX_TOKENS

    def embedder(self, model: str | None = None, **options: str) -> Embedder | None:
        """The embedding model that this was trained with; ``model`` is another place to find it."""
        if self.encoder is None or self.setting.features == "tfidf":
            return None
        embedder = Embedder.of(model or self.encoder, max_tokens=self.max_tokens, **options)
        if embedder.version.revision != self.revision:
            if model is None:
                raise InputError(
                    f"The files in {self.encoder} have changed since training. Restore them, pass "
                    "their new place as --model, or train again."
                )
            notices.warn(f"Predictions are right only if {model} is a copy of {self.encoder}.")
        return embedder

    def _word_part(self, ngrams: Ngrams) -> _WordPart:
        order = np.argsort(ngrams.keys)  # A search is far quicker for sorted keys.
        places = np.empty_like(order)
        places[order] = np.searchsorted(self.keys, ngrams.keys[order]).clip(max=len(self.keys) - 1)
        idf = self.idf[places] * (self.keys[places] == ngrams.keys)
        by_block = idf[:, None] * (ngrams.is_character[:, None] == (0, 1))
        counts = ngrams.frequency
        squares = sparse.csr_array((counts.data**2, counts.indices, counts.indptr), counts.shape)
        lengths = np.sqrt(squares @ by_block**2).clip(1e-12)
        coef = self.word_coef[places]
        return _WordPart(idf > 0, [coef * block[:, None] for block in by_block.T], lengths)

    def _logits(self, features: Features, part: _WordPart | None) -> np.ndarray:
        words = embedding = None
        if part is not None and self.setting.features != "embedding":
            words = self.word_coef[-1] + sum(
                features.ngrams.frequency @ effects / lengths[:, None]
                for effects, lengths in zip(part.effects, part.lengths.T, strict=True)
            )
        if self.setting.features != "tfidf":
            assert features.vectors is not None
            if features.vectors.shape[1] != len(self.vector_coef) - 1:
                raise InputError(
                    f"This classifier was trained with {self.encoder}; use that model."
                )
            embedding = features.vectors @ self.vector_coef[:-1] + self.vector_coef[-1]
        return self.setting.blend(words, embedding).astype(np.float64)

    def logits(self, features: Features) -> np.ndarray:
        """Texts × outputs."""
        has_words = self.setting.features != "embedding"
        return self._logits(features, self._word_part(features.ngrams) if has_words else None)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Texts × classes."""
        return expit(logits) if self.many_labels else probabilities(logits)

    def explain(
        self,
        features: Features,
        *,
        threshold: float = 0.5,
        min_probability: float = 0.0,
        min_familiarity: float = MIN_FAMILIARITY,
    ) -> pd.DataFrame:
        """A row per text; see :meth:`TextClassifier.explain`."""
        ngrams = features.ngrams.trimmed()
        part = self._word_part(ngrams)
        chances = self.probabilities(self._logits(features, part))
        binary = self.word_coef.shape[1] == 1 and not self.many_labels
        called = (chances[:, 1] >= threshold).astype(int) if binary else chances.argmax(axis=1)
        confidence = chances[np.arange(len(called)), called]
        familiarity = ngrams.familiarity(part.known)
        is_empty = np.diff(ngrams.text_words.indptr) == 0
        abstention = np.select(
            [is_empty, familiarity < min_familiarity, confidence < min_probability],
            ["empty text", "unfamiliar text", "uncertain"],
            "",
        ).astype(object)
        toward = [np.column_stack([-each, each]) if binary else each for each in part.effects]
        words = _words_behind(ngrams, toward, called, part.lengths)
        decided = abstention == ""
        return pd.DataFrame(
            {
                "label": np.where(decided, np.array(self.classes, object)[called], ""),
                "probability": np.where(is_empty, np.nan, chances[:, 1] if binary else confidence),
                "words": np.where(decided, words, ""),
                "familiarity": familiarity,
                "abstention": abstention,
            }
        )

    def save(self, path: PathLike) -> None:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        settings = {name: value for name, value in values.items() if name not in arrays}
        save_model(path, KIND, arrays=arrays, settings=settings | {"setting": vars(self.setting)})

    @classmethod
    def from_saved(cls, saved: Saved) -> "TextModel":
        if saved.kind != KIND:
            raise InputError(f"That is a saved {saved.kind} model, not a text classifier.")
        try:
            values: dict[str, Any] = {**saved.arrays, **saved.settings}
            values["setting"] = Setting(**values["setting"])
            model = cls(**values)
            outputs = len(model.classes) if model.many_labels or len(model.classes) > 2 else 1
            shapes = (model.idf.shape, model.word_coef.shape, model.vector_coef.shape[1:])
            if shapes != ((len(model.keys),), (len(model.keys) + 1, outputs), (outputs,)):
                raise ValueError("its arrays do not fit together")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The text classifier is damaged ({error}). Train it again."
            ) from error
        return model


def _words_behind(
    ngrams: Ngrams, toward: list[np.ndarray], called: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """The words of each text whose n-grams add most to the logit of its called class."""
    by_block = [ngrams.word_columns @ effects for effects in toward]
    entries = sparse.coo_array(ngrams.text_words)
    text, word = entries.row, entries.col
    push: Any = sum(
        part[word, called[text]] / lengths[text, at] for at, part in enumerate(by_block)
    )
    telling = ngrams.content_words() & ~ngrams.matching(_UNTELLING)
    helping = np.flatnonzero((push > 0) & telling[word])
    helping = helping[np.lexsort((-push[helping], text[helping]))]
    text, word = text[helping], word[helping]
    rank = np.arange(len(text)) - np.searchsorted(text, text)
    shown: list[dict[str, None]] = [{} for _ in called]
    top = rank < WORDS_SHOWN
    used, places = np.unique(word[top], return_inverse=True)
    bare = np.array([_EDGE_PUNCTUATION.sub("", name[:60]) for name in ngrams.words[used]], object)
    for row, name in zip(text[top].tolist(), bare[places], strict=True):
        shown[row][name] = None
    return np.array([", ".join(names) for names in shown], object)
