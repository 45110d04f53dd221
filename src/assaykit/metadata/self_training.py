"""Stage 2: add the unlabelled texts that the model is sure of to its training rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from assaykit.metadata.fitting import Examples, Refitter, best_threshold, fit_model, fold_weights
from assaykit.metadata.model import TextModel
from assaykit.validation.metrics import score
from assaykit.validation.paths import probabilities

PSEUDO_WEIGHTS = (0.25, 0.5, 1.0)
MAX_ROUNDS = 3
MIN_GAIN = 0.002
PER_CLUSTER = 5
ERROR_RATE = 0.05
# Starting further down lets a large data set survive an error among its very first calls.
START_SHARE = 0.1
# Once the first folds hold this many rows, refitting for the others adds little to a choice.
JUDGED_ROWS = 20_000


def groups_needed(target: float) -> float:
    """The fewest error-free groups whose lower bound on precision reaches the target.

    >>> groups_needed(0.98)
    149.0
    """
    return float(np.ceil(np.log(ERROR_RATE) / np.log(target))) if target < 1 else np.inf


def pseudo_thresholds(
    chances: np.ndarray, codes: np.ndarray, target: float, *, bounded: bool
) -> np.ndarray:
    """For each class, the lowest probability at which its calls reach the target precision.

    If ``bounded``, the rows must be independent: the scan runs down from the most confident and
    stops when the one-sided 95% Clopper-Pearson bound first falls short. Otherwise the observed
    precision counts. A class that never reaches the target gets infinity.
    """
    thresholds = np.full(chances.shape[1], np.inf)
    called = chances.argmax(axis=1)
    for code in np.unique(called):
        rows = np.flatnonzero(called == code)
        rows = rows[np.argsort(-chances[rows, code], kind="stable")]
        levels = chances[rows, code]
        taken = np.flatnonzero(np.append(np.diff(levels) != 0, True)) + 1
        if bounded:
            taken = taken[taken >= max(groups_needed(target), START_SHARE * len(rows))]
        right = np.cumsum(codes[rows] == code)[taken - 1]
        if bounded:
            bound = betaincinv(np.maximum(right, 1e-9), taken - right + 1, ERROR_RATE)
            passing = taken[np.logical_and.accumulate(bound >= target)]
        else:
            passing = taken[right >= target * taken]
        if len(passing):
            thresholds[code] = levels[passing[-1] - 1]
    return thresholds


@dataclass(frozen=True)
class Round:
    """One round: its thresholds, the pool's labels (-1 for none), and the F1 of each weight."""

    thresholds: np.ndarray
    coverage: np.ndarray  # By class, the share of all judged texts that pass its threshold.
    f1_before: float
    labels: np.ndarray
    confidence: np.ndarray
    f1_by_weight: dict[float, float] = field(default_factory=dict)
    weight: float = 0.0
    kept: bool = False
    threshold: float = 0.5  # The decision threshold of its model.


@dataclass(frozen=True)
class SelfTraining:
    """Self-training on examples that hold training, validation and pool rows, in that order.

    Every choice is made on ``judged`` rows, by fits that never saw them: each fold's model labels
    the pool for itself. The classic recipe has one such fit, judged on the validation rows.
    """

    examples: Examples
    folds: np.ndarray
    groups: np.ndarray
    clusters: np.ndarray
    target: float
    classic: bool
    seed: int

    @property
    def pool(self) -> slice:
        return slice(len(self.examples.codes) - len(self.clusters), None)

    @cached_property
    def judged(self) -> np.ndarray:
        if self.classic:
            return np.arange(len(self.folds), self.pool.start)
        enough = np.searchsorted(np.cumsum(np.bincount(self.folds)), JUDGED_ROWS)
        return np.flatnonzero(self.folds <= enough)

    def _f1(self, logits: np.ndarray) -> float:
        truth, classes = self.examples.codes[self.judged], range(self.examples.n_classes)
        return score(truth, probabilities(logits), classes=classes, metrics=["f1"])["f1"]

    def _thresholds(self, logits: np.ndarray) -> np.ndarray:
        rows = np.arange(len(logits))
        if not self.classic:
            shuffled = np.random.default_rng(self.seed).permutation(rows)
            rows = shuffled[np.unique(self.groups[self.judged[shuffled]], return_index=True)[1]]
        truth = self.examples.codes[self.judged[rows]]
        chances = probabilities(logits[rows])
        return pseudo_thresholds(chances, truth, self.target, bounded=not self.classic)

    def _extended(
        self, labels: np.ndarray, logits: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        """The pool's labels, with those added that these logits are sure of and the caps allow."""
        chances = probabilities(logits)
        called, confidence = chances.argmax(axis=1), chances.max(axis=1)
        sure = np.flatnonzero((labels < 0) & (confidence >= thresholds[called]))
        order = np.concatenate(
            [np.flatnonzero(labels >= 0), sure[np.argsort(-confidence[sure], kind="stable")]]
        )
        called = np.where(labels >= 0, labels, called)
        order = order[_rank_within(self.clusters[order]) < PER_CLUSTER]
        if self.classic:
            training = slice(len(self.folds))
            shares = np.bincount(self.examples.codes[training], self.examples.weights[training])
            shares = shares / shares.sum()
            offered = np.bincount(called[order], minlength=len(shares))
            total = min((offered / shares).min(), len(self.folds))
            order = order[
                _rank_within(called[order]) < np.floor(total * shares + 1e-9)[called[order]]
            ]
        extended = labels.copy()
        extended[order] = called[order]
        return extended

    def _judging_fits(self) -> tuple[np.ndarray, np.ndarray]:
        """The row weights of each fit that judges, and for each judged row, its fit."""
        weights = self.examples.weights
        if self.classic:
            return weights[None, None], np.zeros(len(self.judged), int)
        folds = np.pad(self.folds, (0, len(weights) - len(self.folds)), constant_values=-1)
        judge = self.folds[self.judged]
        return fold_weights(weights, folds)[: judge.max() + 1], judge

    def _proposed(self, labels: np.ndarray, judged: np.ndarray, pooled: np.ndarray) -> Round:
        """A round's thresholds and labels, from the logits of the judged rows and of the pool."""
        thresholds = self._thresholds(judged)
        return Round(
            thresholds,
            (probabilities(judged) >= thresholds).mean(axis=0),
            self._f1(judged),
            self._extended(labels, pooled, thresholds),
            probabilities(pooled).max(axis=1),
        )

    def run(
        self, model: TextModel, out_of_fold: np.ndarray
    ) -> tuple[TextModel | None, list[Round]]:
        """The last kept round's model, or None if nothing was sure enough; and every round."""
        examples, pool = self.examples, self.pool
        base, judge = self._judging_fits()
        logits = model.logits(examples.features)
        judged = (logits if self.classic else out_of_fold)[self.judged]
        refitter, best = Refitter(examples, model.setting), None
        rounds: list[Round] = []
        labels = np.full(len(self.clusters), -1)
        fold_labels, fold_logits = np.tile(labels, (len(base), 1)), None
        for _ in range(MAX_ROUNDS):
            proposed = self._proposed(labels, judged, logits[pool])
            if (proposed.labels == labels).all():
                return best, rounds or [proposed]
            labels = proposed.labels
            if fold_logits is None:
                fold_logits = logits[None] if self.classic else refitter.logits(base)[:, 0]
            for fold, own in enumerate(fold_logits):
                fold_labels[fold] = self._extended(
                    fold_labels[fold], own[pool], proposed.thresholds
                )
            codes = examples.codes.copy()
            codes[pool] = np.where(labels >= 0, labels, fold_labels.max(axis=0).clip(0))
            weights = np.repeat(base, len(PSEUDO_WEIGHTS), axis=1)
            # The fits share one label per row; a fold that gave another leaves the row out.
            agrees = fold_labels == codes[pool]
            weights[:, :, pool] = agrees[:, None] * np.array(PSEUDO_WEIGHTS)[:, None]
            refitter.examples = replace(examples, codes=codes)
            tried = refitter.logits(weights)
            scores = [self._f1(tried[judge, at, self.judged]) for at in range(len(PSEUDO_WEIGHTS))]
            at = int(np.argmax(scores))
            gains = scores[at] - proposed.f1_before >= MIN_GAIN
            judged, fold_logits = tried[judge, at, self.judged], tried[:, at]
            rounds.append(
                replace(
                    proposed,
                    f1_by_weight=dict(zip(PSEUDO_WEIGHTS, scores, strict=True)),
                    weight=PSEUDO_WEIGHTS[at],
                    kept=gains or not rounds,
                    threshold=best_threshold(examples.codes[self.judged], judged),
                )
            )
            if rounds[-1].kept:
                final = examples.weights.copy()
                final[pool] = (labels >= 0) * PSEUDO_WEIGHTS[at]
                best = fit_model(replace(refitter.examples, weights=final), model.setting)
            if not gains or best is None:
                break
            logits = best.logits(examples.features)
        return best, rounds


def _rank_within(values: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same value."""
    return pd.Series(values).groupby(values).cumcount().to_numpy()
