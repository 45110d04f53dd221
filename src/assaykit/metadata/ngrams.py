"""Counts of word 1-2-grams and within-word character 3-5-grams.

An n-gram is known by a 64-bit hash, so a vocabulary is one array of numbers. Character n-grams
are found once per distinct word; a sparse product then gives the counts per text.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from assaykit.compute.blocks import run_blocks, spans

MAX_CHARACTERS = 20_000
SKETCH_WIDTH = 256
_TOKEN = re.compile(r"\w\w+")
_PRIME = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Ngrams:
    """The n-grams of some texts.

    Attributes
    ----------
    keys
        Each column's hash; odd for a character n-gram and even for a word n-gram.
    frequency
        Texts × columns, holding 1 + ln(count).
    words, text_words, word_columns
        The distinct space-separated words, texts × words, and words × columns.
    """

    keys: np.ndarray
    frequency: sparse.csr_array
    words: np.ndarray
    text_words: sparse.csr_array
    word_columns: sparse.csr_array

    @property
    def is_character(self) -> np.ndarray:
        return (self.keys & 1).astype(np.uint8)

    def take(self, rows: np.ndarray) -> "Ngrams":
        return replace(self, frequency=self.frequency[rows], text_words=self.text_words[rows])

    def trimmed(self) -> "Ngrams":
        """Without the words that no text has, as is left by taking a few rows."""
        used = np.unique(self.text_words.indices)
        return replace(
            self,
            words=self.words[used],
            text_words=self.text_words[:, used],
            word_columns=self.word_columns[used],
        )

    def matching(self, pattern: str) -> np.ndarray:
        """Which words hold a match of a regular expression."""
        return self._searchable.str.contains(pattern).to_numpy()

    @cached_property
    def _searchable(self) -> pl.Series:
        storable = " ".join(self.words).encode(errors="replace").decode()
        return pl.Series(storable.split(), dtype=pl.String)

    def content_words(self) -> np.ndarray:
        """Which words say something, unlike a field's tag, a number or punctuation."""
        return self.matching(r"\p{L}") & ~self.matching(":$")

    def familiarity(self, known: np.ndarray) -> np.ndarray:
        """The mean of two shares: a text's known words, and its known character n-grams."""
        blocks = np.column_stack([self.is_character == 0, self.is_character == 1])
        per_word = self.word_columns @ np.hstack([blocks * known[:, None], blocks]).astype(
            np.float32
        )
        counts = self.text_words @ (per_word * self.content_words()[:, None])
        # A text without letters is judged by its numbers.
        untagged = ~self.matching("[:|]$")[:, None]
        counts = np.where(
            counts[:, 3:] > 0, counts, self.text_words @ (per_word * untagged)
        ).astype(float)
        shares = counts[:, :2] / counts[:, 2:].clip(1)
        return np.where(counts[:, 2] > 0, shares.mean(axis=1), shares[:, 1])

    def sketch(self) -> np.ndarray:
        """Unit vectors whose cosines follow those of the character n-gram frequencies.

        Nothing is learned from the texts, so a text's sketch is the same in any company.
        """
        columns = np.flatnonzero(self.is_character)
        signs = ((self.keys[columns] >> 1) & 1).astype(np.float32) * 2 - 1
        buckets = ((self.keys[columns] >> 2) % SKETCH_WIDTH).astype(np.int32)
        fold = _matrix(signs, columns, buckets, (len(self.keys), SKETCH_WIDTH))
        parts = spans(self.frequency.shape[0], 8192)
        vectors = np.vstack(run_blocks(lambda rows: (self.frequency[rows] @ fold).toarray(), parts))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def _mixed(hashes: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser, after which every bit depends on every other."""
    hashes = (hashes ^ (hashes >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ (hashes >> 27)) * np.uint64(0x94D049BB133111EB)
    return hashes ^ (hashes >> 31)


def _matrix(
    values: np.ndarray | None, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    values = np.ones(len(rows), np.float32) if values is None else values
    return sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)


def _flattened(lists: Iterable[list[str]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every item of every list: its list and its place among the distinct items; and those."""
    # No list is kept: the garbage collector would walk them all, again and again.
    items, lengths = [], []
    for each in lists:
        items += each
        lengths.append(len(each))
    places, distinct = pd.factorize(np.fromiter(items, object, len(items)))
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), places, distinct


def _character_grams(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The word and the hash of every 3-5-gram of each word with a space on both sides."""
    padded = "".join([f" {word} " for word in words]).encode("utf-32-le", "replace")
    letters = np.frombuffer(padded, "<u4").astype(np.uint64) + 1
    owner = np.repeat(np.arange(len(words), dtype=np.int32), [len(word) + 2 for word in words])
    owners, hashes, rolling = [], [], letters
    for length in range(2, 6):
        rolling = _mixed(rolling[:-1] * _PRIME + letters[length - 1 :])
        if length >= 3:
            inside = owner[: len(rolling)] == owner[length - 1 :]
            owners.append(owner[: len(rolling)][inside])
            hashes.append(rolling[inside])
    return np.concatenate(owners), np.concatenate(hashes) | 1


def count_ngrams(texts: Sequence[str]) -> Ngrams:
    """Count the n-grams of texts, ignoring letter case.

    >>> count_ngrams(["Blood culture", "blood"]).frequency.shape
    (2, 33)
    """
    folded = (unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold() for text in texts)
    text_of, word_at, words = _flattened(map(str.split, folded))
    word_of, token_at, tokens = _flattened(map(_TOKEN.findall, words))
    digests = [hashlib.blake2b(t.encode(errors="replace"), digest_size=8).digest() for t in tokens]
    token_hashes = (np.frombuffer(b"".join(digests), "<u8") << 1)[token_at]

    # Spell each text out as tokens, since a pair of tokens may cross from one word to the next.
    per_word = np.bincount(word_of, minlength=len(words))
    repeats = per_word[word_at]
    first = (np.cumsum(per_word) - per_word)[word_at] - (np.cumsum(repeats) - repeats)
    spelled = token_hashes[np.repeat(first, repeats) + np.arange(repeats.sum())]
    spelled_text = np.repeat(text_of, repeats)
    paired = spelled_text[:-1] == spelled_text[1:]
    pair_at, pair_keys = pd.factorize(_mixed(spelled[:-1] * _PRIME + spelled[1:])[paired] << 1)

    gram_word, gram_hashes = _character_grams(words)
    column_at, keys = pd.factorize(np.concatenate([token_hashes, gram_hashes]))
    width = len(keys) + len(pair_keys)
    word_columns = _matrix(
        None, np.concatenate([word_of, gram_word]), column_at, (len(words), width)
    )
    text_words = _matrix(None, text_of, word_at, (len(texts), len(words)))
    pairs = _matrix(None, spelled_text[1:][paired], pair_at, (len(texts), len(pair_keys)))

    parts = sparse.hstack([text_words, pairs], format="csr")
    pair_columns = sparse.eye_array(len(pair_keys), width, k=len(keys), dtype=np.float32)
    expansion = sparse.vstack([word_columns, pair_columns.tocsr()], format="csr")

    def frequencies(rows: slice) -> sparse.csr_array:
        counts = parts[rows] @ expansion
        np.log(counts.data, out=counts.data)
        counts.data += 1
        return counts

    blocks = run_blocks(frequencies, spans(len(texts), 16384) or [slice(0, 0)])
    frequency = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")
    return Ngrams(np.concatenate([keys, pair_keys]), frequency, words, text_words, word_columns)
