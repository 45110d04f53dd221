"""What the training rows say about a model: how it learns, and what could flatter it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from assaykit.metadata.fitting import Examples, Refitter
from assaykit.metadata.model import Features, Setting, TextModel
from assaykit.metadata.ngrams import Ngrams
from assaykit.metadata.tfidf import fit_sparse, inverse_frequency, weighted
from assaykit.validation.metrics import score
from assaykit.validation.paths import probabilities

LEARNING_SHARES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
# Beyond this many rows one fold gives a steady score, so the extra fits use only the first.
ONE_FOLD_ROWS = 10_000
POOL_SAMPLE = 4000
SUSPECT_CONFIDENCE = 0.9
_METRICS = ["f1", "macro_f1", "auc", "log_loss"]


def summary(
    examples: Examples, logits: np.ndarray, rows: Any = slice(None), weights: Any = None
) -> dict[str, float]:
    """The scores of some rows, from their logits."""
    return score(
        examples.codes[rows],
        probabilities(logits),
        classes=range(examples.n_classes),
        weights=weights,
        metrics=_METRICS,
    )


def guessing_f1(labels: pd.Series, classes: list[str], weights: Any = None) -> float:
    """The F1 of always giving one answer: the positive class, or the commonest of many."""
    codes = pd.Index(classes).get_indexer(labels)
    answer = 1 if len(classes) == 2 else np.bincount(codes, weights).argmax()
    chances = np.eye(len(classes))[np.full(len(codes), answer)]
    return score(codes, chances, classes=range(len(classes)), weights=weights, metrics=["f1"])["f1"]


def precision_over_prevalence(
    truth: np.ndarray, chances: np.ndarray, weights: Any = None
) -> dict[str, float]:
    """Average precision of one label, and how many doublings it is above guessing."""
    prevalence = float(np.average(truth, weights=weights))
    scores = score(
        truth, chances, classes=[False, True], weights=weights, metrics=["average_precision"]
    )
    precision = scores["average_precision"]
    ratio = np.log2(precision / prevalence) if prevalence else np.nan
    return {"prevalence": prevalence, "average_precision": precision, "log2_ratio": float(ratio)}


def _used_folds(examples: Examples, folds: np.ndarray) -> range:
    return range(1 if len(folds) * len(examples.signs) > ONE_FOLD_ROWS else folds.max() + 1)


def learning_curve(
    examples: Examples,
    setting: Setting,
    *,
    folds: np.ndarray,
    groups: np.ndarray,
    out_of_fold: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """Out-of-fold scores after training on growing shares of the groups."""
    members = pd.factorize(groups)[0]
    place = np.random.default_rng(seed).permutation(members.max() + 1)[members] / (
        members.max() + 1
    )
    used = _used_folds(examples, folds)
    scored = np.flatnonzero(folds < len(used))
    points = []
    for share in LEARNING_SHARES:
        training = np.array([(folds != fold) & (place < share) for fold in used])
        if any(len(np.unique(examples.codes[rows])) < 2 for rows in training):
            continue
        if share == 1:
            logits = out_of_fold[scored]
        else:
            rows = np.union1d(scored, np.flatnonzero(training.any(axis=0)))
            part = Examples(
                examples.features.take(rows),
                examples.codes[rows],
                examples.weights[rows],
                examples.n_classes,
            )
            fitted = Refitter(part, setting).logits((training[:, rows] * part.weights)[:, None])
            logits = fitted[folds[scored], 0, np.searchsorted(rows, scored)]
        points.append(
            {"texts": round(training.sum(axis=1).mean())} | summary(examples, logits, scored)
        )
    return pd.DataFrame(points)


def random_split_scores(
    examples: Examples, setting: Setting, *, folds: np.ndarray, counts: np.ndarray, seed: int
) -> dict[str, float] | None:
    """Scores per sample if samples were dealt to folds at random, copies and all."""
    n_folds, used = folds.max() + 1, _used_folds(examples, folds)
    dealt = (
        np.random.default_rng(seed)
        .multinomial(counts, np.full(n_folds, 1 / n_folds))
        .T[: len(used)]
    )
    training = dealt < counts
    if not dealt.any() or any(len(np.unique(examples.codes[rows])) < 2 for rows in training):
        return None
    logits = Refitter(examples, setting).logits((training * examples.weights)[:, None])[:, 0]
    fold, rows = np.nonzero(dealt)
    return summary(examples, logits[fold, rows], rows, dealt[fold, rows])


def presence_scores(pairs: pd.DataFrame, classes: list[str]) -> dict[str, float]:
    """Out-of-fold scores of :func:`presence_chances`."""
    chances = np.empty((len(pairs), len(classes)))
    for held in (pairs["fold"] == fold for fold in pairs["fold"].unique()):
        chances[held] = presence_chances(pairs[~held], pairs[held], classes)
    return score(pairs["label"], chances, classes=classes, metrics=_METRICS)


def presence_chances(training: pd.DataFrame, rows: pd.DataFrame, classes: list[str]) -> np.ndarray:
    """Class probabilities from nothing but which fields have text."""
    counts = training.groupby(["filled", "label"]).size().unstack(fill_value=0)
    counts = counts.reindex(columns=classes, fill_value=0)
    smoothed = counts.reindex(rows["filled"], fill_value=0) + counts.sum() / len(training)
    return smoothed.div(smoothed.sum(axis=1), axis=0).to_numpy()


def ceiling_chances(samples: pd.DataFrame, rows: pd.DataFrame, classes: list[str]) -> np.ndarray:
    """Each row's class shares among the samples of the same text: no model can do better."""
    counts = samples.groupby(["text_hash", "label"]).size().unstack(fill_value=0)
    counts = counts.reindex(index=rows["text_hash"], columns=classes, fill_value=0)
    return counts.div(counts.sum(axis=1), axis=0).to_numpy()


def pool_auc(ngrams: Ngrams, labelled: np.ndarray, pool: np.ndarray, seed: int) -> float | None:
    """How well words tell unlabelled texts from labelled ones; 0.5 means that they are alike."""
    rng = np.random.default_rng(seed)
    sides = [rng.permutation(rows)[:POOL_SAMPLE] for rows in (labelled, pool)]
    if min(map(len, sides)) < 20:
        return None
    in_pool = np.repeat([False, True], list(map(len, sides)))
    training = np.arange(len(in_pool)) % 2 == 0
    ngrams = ngrams.take(np.concatenate(sides))
    matrix = weighted(ngrams, inverse_frequency(ngrams, np.flatnonzero(training)))
    logits = fit_sparse(matrix, training * np.where(in_pool, 1.0, -1.0)).logits(matrix)
    return score(in_pool[~training], probabilities(logits[~training]), metrics=["auc"])["auc"]


def telling_words(model: TextModel, features: Features, limit: int = 15) -> pd.DataFrame:
    """The words that most often stand behind each label."""
    step = len(features.ngrams.text_words.indptr) // POOL_SAMPLE + 1
    calls = model.explain(features.take(np.arange(0, features.ngrams.text_words.shape[0], step)))
    calls = calls[calls["words"] != ""]
    words = calls.assign(word=[text.split(", ")[0] for text in calls["words"]])
    counts = words.value_counts(["label", "word"]).rename("texts").reset_index()
    return (
        counts.groupby("label").head(limit).sort_values(["label", "texts"], ascending=[True, False])
    )


def suspect_labels(samples: pd.DataFrame, calls: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Confident errors by project, from tables of texts with ``predicted`` and ``confidence``."""
    called = pd.concat(table[["text_hash", "predicted", "confidence"]] for table in calls)
    called = called[called["confidence"] >= SUSPECT_CONFIDENCE].drop_duplicates("text_hash")
    scored = samples[samples["label"] != ""].merge(called)
    errors = scored[scored["predicted"] != scored["label"]]
    errors = errors.sort_values("confidence", ascending=False, kind="stable")
    table = errors.groupby(["project", "split", "label", "predicted"], sort=False).agg(
        samples=("accession", "size"),
        texts=("text_hash", "nunique"),
        confidence=("confidence", "mean"),
        example=("accession", "first"),
        example_value=("value", "first"),
        example_text=("text", "first"),
    )
    return table.reset_index().sort_values("samples", ascending=False, kind="stable")
