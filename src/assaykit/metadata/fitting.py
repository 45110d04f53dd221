"""Fit text models: the grid of settings, many refits at one setting, and the final model."""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.compute.blocks import run_blocks, spans
from assaykit.errors import InputError, UsageError, check_choice
from assaykit.metadata.embedding import Embedder
from assaykit.metadata.model import FEATURE_SETS, Features, Setting, TextModel
from assaykit.metadata.ngrams import Ngrams
from assaykit.metadata.tfidf import GAP_TOLERANCE, fit_sparse, inverse_frequency, weighted
from assaykit.validation.fits import fit_logistic
from assaykit.validation.metrics import score
from assaykit.validation.paths import (
    UNSEEN_LOGIT,
    class_weighted,
    logistic_path,
    probabilities,
    within_one_se,
)

TFIDF_CS = (1.0, 3.0, 10.0, 30.0)
CLASS_WEIGHTS = (None, "balanced")
# Fits that only score a setting may stop earlier than one that is kept.
SCORING_TOLERANCE = 1e-3
TERMS_PER_BATCH = 32


def feature_set(model: Any, features: str | None) -> str:
    """Settle which features to use, given the model's name."""
    has_model = model is not None and str(model).casefold() != "none"
    features = features or ("both" if has_model else "tfidf")
    check_choice("features", features, FEATURE_SETS)
    if features == "embedding" and not has_model:
        raise UsageError("Embedding features need a model, and the model is 'none'.")
    return features if has_model else "tfidf"


@dataclass(frozen=True)
class Examples:
    """Rows to learn from: features, class numbers and weights. Weight 0 leaves a row out."""

    features: Features
    codes: np.ndarray
    weights: np.ndarray
    n_classes: int

    @property
    def signs(self) -> np.ndarray:
        """Outputs × rows of ±1: one output for two classes, else each class against the rest."""
        return np.where(
            np.arange(self.n_classes == 2, self.n_classes)[:, None] == self.codes, 1, -1
        )


@dataclass
class Refitter:
    """Fits one setting under many row weightings, and scores every row with each fit."""

    examples: Examples
    setting: Setting
    _starts: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)

    def logits(self, weights: np.ndarray) -> np.ndarray:
        """From weights shaped (subsets, variants, rows) to logits with a last axis of outputs.

        The variants of a subset must use the same rows. A subset starts from its last solution.
        """
        words = self.word_logits(weights) if self.setting.features != "embedding" else None
        embedding = None
        if self.setting.features != "tfidf":
            flat = _embedding_fits(
                self.examples, weights.reshape(-1, weights.shape[2]), self.setting
            )
            embedding = flat.logits[0].reshape(*weights.shape, -1)
        return self.setting.blend(words, embedding)

    def word_logits(self, weights: np.ndarray) -> np.ndarray:
        ngrams, signs = self.examples.features.ngrams, self.examples.signs

        def fit_subset(subset: int) -> np.ndarray:
            idf = inverse_frequency(ngrams, np.flatnonzero(weights[subset, 0]))
            matrix = weighted(ngrams, idf)
            logits = np.empty((*weights.shape[1:], len(signs)), np.float32)
            by_variant = _word_costs(self.examples, weights[subset], self.setting)
            for variant, costs in enumerate(by_variant):
                # A row's share changes little with C, but inversely with its own weight.
                own = np.where(costs > 0, costs / self.setting.tfidf_C, 1)
                for output, sign in enumerate(signs):
                    start = self._starts.get((subset, output))
                    start = None if start is None else np.minimum(start / own, 1)
                    fit = fit_sparse(matrix, costs * sign, start, tolerance=SCORING_TOLERANCE)
                    self._starts[subset, output] = fit.shares * own
                    logits[variant, :, output] = fit.logits(matrix)
            return logits

        return np.array(run_blocks(fit_subset, range(len(weights)), label="Fitting TF-IDF models"))


def _word_costs(examples: Examples, weights: np.ndarray, setting: Setting) -> np.ndarray:
    # Beside embeddings, the grid's class weighting was chosen for those alone.
    weighting = setting.class_weight if setting.features == "tfidf" else None
    return setting.tfidf_C * class_weighted(weights, examples.codes, weighting)


def _embedding_fits(examples: Examples, weights: np.ndarray, setting: Setting) -> Any:
    return logistic_path(
        examples.features.vectors,
        examples.codes,
        class_weighted(weights, examples.codes, setting.class_weight),
        Cs=np.array([setting.embedding_C]),
        standardize=True,
        scaling_weights=weights,
        n_classes=examples.n_classes,
    )


def fold_weights(weights: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Shape (folds, 1, rows): the weights with each fold left out."""
    return (weights * (folds != np.arange(folds.max() + 1)[:, None]))[:, None]


def word_model(
    ngrams: Ngrams, costs: np.ndarray, setting: Setting
) -> tuple[TextModel, list[float]]:
    """The TF-IDF part from signed costs (outputs, rows), with its objective at each sweep."""
    idf = inverse_frequency(ngrams, np.flatnonzero(costs.any(axis=0)))
    known = np.flatnonzero(idf)
    if not len(known):
        raise InputError("The training texts are all empty.")
    known = known[np.argsort(ngrams.keys[known])]
    matrix = weighted(ngrams, idf)

    def fit(output: np.ndarray) -> tuple[np.ndarray, list[float]]:
        solved = fit_sparse(matrix, output, tolerance=GAP_TOLERANCE)
        return solved.weights[np.append(known, -1)], solved.trace

    coefs, traces = zip(*run_blocks(fit, costs, label="Fitting TF-IDF models"), strict=True)
    no_embedding = np.zeros((1, len(costs)))
    model = TextModel(setting, ngrams.keys[known], idf[known], np.column_stack(coefs), no_embedding)
    return model, [
        sum(trace[min(step, len(trace) - 1)] for trace in traces)
        for step in range(max(map(len, traces)))
    ]


def with_embedding(model: TextModel, coef: np.ndarray, intercept: np.ndarray) -> TextModel:
    return replace(model, vector_coef=np.vstack([coef.T, intercept]).astype(np.float32))


def with_encoder(model: TextModel, embedder: Embedder | None) -> TextModel:
    """Record which embedding model the features came from."""
    if embedder is None:
        return model
    version = embedder.version
    return replace(
        model, encoder=str(version), revision=version.revision, max_tokens=embedder.max_tokens
    )


def _fitted_words(examples: Examples, setting: Setting) -> tuple[TextModel, list[float]]:
    costs = _word_costs(examples, examples.weights[None], setting) * examples.signs
    return word_model(examples.features.ngrams, costs, setting)


def side_by_side(*jobs: Callable[[], Any], label: str = "Fitting the model") -> list[Any]:
    """Run jobs at once, for when one of them, such as a two-class TF-IDF fit, uses one thread."""
    return run_blocks(operator.call, jobs, label=label)


def fit_model(examples: Examples, setting: Setting) -> TextModel:
    """Fit one model at a known setting."""
    if setting.features == "tfidf":
        return _fitted_words(examples, setting)[0]
    model, fits = side_by_side(
        lambda: _fitted_words(examples, setting)[0],
        lambda: _embedding_fits(examples, examples.weights[None], setting),
    )
    return with_embedding(model, fits.coef[0, 0], fits.intercept[0, 0])


def fit_terms(
    features: Features, labels: np.ndarray, weights: np.ndarray, *, setting: Setting
) -> TextModel:
    """Fit each column of labels on its known rows. All share one vocabulary."""
    model = word_model(features.ngrams, setting.tfidf_C * weights * labels.T, setting)[0]
    if features.vectors is not None:
        has_positive, has_negative = (labels == 1).any(axis=0), (labels == -1).any(axis=0)
        coef = np.zeros((labels.shape[1], features.vectors.shape[1]))
        intercept = UNSEEN_LOGIT * (has_negative.astype(float) - has_positive)
        learnable = np.flatnonzero(has_positive & has_negative)
        for terms in (learnable[part] for part in spans(len(learnable), TERMS_PER_BATCH)):
            known = labels[:, terms].T
            fits = fit_logistic(
                features.vectors, known, weights * (known != 0), Cs=setting.embedding_C
            )
            coef[terms], intercept[terms] = fits.coef[0], fits.intercept[0]
        model = with_embedding(model, coef, intercept)
    return replace(model, many_labels=True)


@dataclass(frozen=True)
class GridResult:
    """The model at the chosen setting, every setting's scores, and its out-of-fold logits."""

    model: TextModel
    grid: pd.DataFrame
    out_of_fold: np.ndarray
    parts: dict[str, np.ndarray]
    traces: dict[str, Sequence[float]]


def _word_grid(
    examples: Examples, folds: np.ndarray, settings: list[Setting], scoring: str
) -> tuple[pd.DataFrame, np.ndarray]:
    """Out-of-fold scores of TF-IDF settings, and the logits of the best."""
    refitter, rows = Refitter(examples, settings[0]), np.arange(len(folds))
    names = list(dict.fromkeys(["log_loss", "f1", "auc", scoring]))
    logits, scores = [], []
    for refitter.setting in settings:
        logits.append(refitter.word_logits(fold_weights(examples.weights, folds))[folds, 0, rows])
        by_fold = [
            score(
                examples.codes[held],
                probabilities(logits[-1][held]),
                classes=range(examples.n_classes),
                weights=examples.weights[held],
                metrics=names,
            )
            for held in (folds == fold for fold in range(folds.max() + 1))
        ]
        scores.append(pd.DataFrame(by_fold))
    grid = pd.DataFrame([table.mean() for table in scores])
    grid.insert(0, "C", [setting.tfidf_C for setting in settings])
    grid.insert(1, "class_weight", pd.Series([s.class_weight for s in settings], dtype=object))
    grid[f"{scoring}_se"] = [table[scoring].sem() for table in scores]
    if scoring == "log_loss":
        near = grid[within_one_se([table[scoring] for table in scores])]
        chosen = near.sort_values(["C", "log_loss"]).index[0]
    else:
        chosen = grid[scoring].idxmax()
    return grid.assign(chosen=grid.index == chosen), logits[chosen]


@contextmanager
def held_notices() -> Iterator[notices.Notices]:
    """Collect the block's notices without showing or recording them."""
    quiet = warnings.catch_warnings(action="ignore", category=notices.AssaykitWarning)
    with notices.collect(privately=True) as raised, quiet:
        yield raised


def _embedding_grid(examples: Examples, Cs: Sequence[float] | None, options: dict[str, Any]) -> Any:
    from assaykit.validation.logistic import DEFAULT_CS, LogisticPathCV

    path = LogisticPathCV(DEFAULT_CS if Cs is None else Cs, **options)
    with held_notices() as raised:
        path.fit(examples.features.vectors, examples.codes, sample_weight=examples.weights)
    for message in raised.warnings:
        # Making the folds has already warned of thin classes, by name and not by number.
        if not message.startswith("Class "):
            notices.warn(message)
    return path


def fit_grid(
    examples: Examples,
    folds: np.ndarray,
    features: str,
    *,
    Cs: Sequence[float] | None = None,
    class_weights: Sequence[str | None] = CLASS_WEIGHTS,
    scoring: str = "log_loss",
) -> GridResult:
    """Choose C and the class weighting on the folds, and fit all rows with them."""
    parts: dict[str, np.ndarray] = {}
    traces: dict[str, Sequence[float]] = {}
    if features == "tfidf":
        # In this order each setting differs in one way from the last, whose fits it starts from.
        settings = [
            Setting(features, tfidf_C=C, class_weight=weighting)
            for step, C in enumerate(TFIDF_CS if Cs is None else sorted(Cs))
            for weighting in class_weights[:: (-1) ** step]
        ]
        grid, parts["TF-IDF"] = _word_grid(examples, folds, settings, scoring)
        setting = settings[grid["chosen"].idxmax()]
        model, traces["TF-IDF"] = _fitted_words(examples, setting)
    else:
        options = {"class_weights": class_weights, "cv": folds, "scoring": scoring}
        path = _embedding_grid(examples, Cs, options)
        grid, setting = path.results_, Setting(features, path.C_, class_weight=path.class_weight_)
        parts["embedding"] = path.oof_decision_.reshape(len(folds), -1)
        traces["embedding"] = path.loss_trace_.tolist()
        (model, trace), *by_fold = side_by_side(
            partial(_fitted_words, examples, setting),
            *(
                partial(Refitter(examples, setting).word_logits, weights[None])
                for weights in (fold_weights(examples.weights, folds) if features == "both" else ())
            ),
        )
        model = with_embedding(model, path.coef_, path.intercept_)
        if by_fold:
            logits = np.concatenate(by_fold)
            parts["TF-IDF"], traces["TF-IDF"] = logits[folds, 0, np.arange(len(folds))], trace
    out_of_fold = setting.blend(parts.get("TF-IDF"), parts.get("embedding")).astype(np.float64)
    return GridResult(model, grid, out_of_fold, parts, traces)


def threshold_curve(codes: np.ndarray, logits: np.ndarray) -> pd.DataFrame:
    """Precision, recall and F1 of the positive class at thresholds from 0.01 to 0.99."""
    chance, thresholds = probabilities(logits)[:, 1], np.arange(1, 100) / 100
    called = len(chance) - np.searchsorted(np.sort(chance), thresholds)
    positives = np.sort(chance[codes == 1])
    hits = len(positives) - np.searchsorted(positives, thresholds)
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "precision": hits / np.where(called > 0, called, np.nan),
            "recall": hits / len(positives),
            "f1": 2 * hits / (called + len(positives)),
        }
    )


def best_threshold(codes: np.ndarray, logits: np.ndarray) -> float:
    """The threshold with the highest F1, nearest to 0.5 among equals; 0.5 for many classes."""
    if logits.shape[1] > 1:
        return 0.5
    curve = threshold_curve(codes, logits)
    best = curve["threshold"][curve["f1"] == curve["f1"].max()].to_numpy()
    return float(best[np.abs(best - 0.5).argmin()])
