"""The classifiers that are compared, each tuned and calibrated inside one fold's training rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax

from assaykit.validation.features import Prepared
from assaykit.validation.paths import class_weighted, logistic_path, probabilities
from assaykit.validation.row_space import is_wide, row_space
from assaykit.validation.splits import balanced_folds
from assaykit.validation.strata import even_weights

INNER_FOLDS = 3
TREES = 100
# C × the total variance of the features, so that one grid suits any number of them.
LOGISTIC_GRID = np.logspace(-1, 3, 5)
# The share above its minimum at which a logistic fit stops, unless it is small enough to be exact.
LOGISTIC_EXCESS = 1e-4
EXACT_VALUES = 2**12
# A kernel matrix of this many training rows takes 800 MB.
KERNEL_ROWS = 10_000
LINEAR_KERNEL_ROWS = 2_000
# Our forest takes a byte for each value, the zeros of a sparse matrix included.
BINNED_VALUES = 2**31

Rows = np.ndarray
# Fits on the first rows, and returns scores of the second rows and the classes that it saw.
FitAndScore = Callable[[Rows, Rows], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Fold:
    """One outer fold, and the inner folds that divide its training rows."""

    codes: np.ndarray
    n_classes: int
    train: Rows
    test: Rows
    inner: list[tuple[Rows, Rows]]
    batches: np.ndarray | None
    class_weight: str | None
    seed: int

    @staticmethod
    def inner_folds(
        codes: np.ndarray, members: np.ndarray, train: Rows, *, batches: Any, seed: int
    ) -> list[tuple[Rows, Rows]]:
        """The inner folds that leave two classes to learn from; tiny data may have none."""
        batches = None if batches is None else batches[train]
        folds = balanced_folds(
            codes[train], members[train], n_folds=INNER_FOLDS, seed=seed, batches=batches
        )
        pairs = [(train[folds != fold], train[folds == fold]) for fold in range(folds.max() + 1)]
        return [pair for pair in pairs if len(np.unique(codes[pair[0]])) > 1]

    @cached_property
    def tuning(self) -> Rows:
        """The training rows that inner folds hold out, in the order of inner predictions."""
        return np.concatenate([held for _, held in self.inner] or [self.train[:0]])

    @cached_property
    def held_by(self) -> np.ndarray:
        """The inner fold that holds out each of the ``tuning`` rows."""
        return np.repeat(range(len(self.inner)), [len(held) for _, held in self.inner])

    def weights(self, *row_sets: Rows) -> np.ndarray:
        """Row sets × samples: weights that even out batches and classes, and 0 outside."""
        inside = np.array(
            [np.bincount(rows, minlength=len(self.codes)) for rows in row_sets], float
        )
        if self.batches is not None:
            inside = np.array(
                [even_weights(self.codes, self.batches, row, lone=1) for row in inside]
            )
        return class_weighted(inside, self.codes, self.class_weight)


@dataclass(frozen=True)
class Fitted:
    """Probabilities of a fold's test rows, and of its tuning rows if those were needed."""

    test: np.ndarray
    tuning: np.ndarray | None


class Workbench:
    """One feature set in one fold, holding what several models share."""

    def __init__(self, features: Prepared, fold: Fold, *, compared: bool) -> None:
        self.X, self.variance, self.fold = features.values, features.variance, fold
        self.compared = compared and bool(fold.inner)
        self.position = np.zeros(len(fold.codes), np.intp)
        self.position[fold.train] = np.arange(len(fold.train))

    @cached_property
    def gram(self) -> np.ndarray:
        """Inner products, all rows × training rows."""
        training = self.X[self.fold.train]
        gram = np.empty((self.X.shape[0], len(self.fold.train)), self.X.dtype)
        for rows, block in ((self.fold.train, training), (self.fold.test, self.X[self.fold.test])):
            product = block @ training.T
            gram[rows] = product.toarray() if sparse.issparse(product) else product
        return gram

    @cached_property
    def rbf(self) -> np.ndarray:
        """exp(−‖x − x′‖² / total variance), as scikit-learn's gamma="scale" on centred data."""
        X = self.X
        squares = X.power(2).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)
        kernel = 2 * self.gram
        kernel -= squares[:, None]
        kernel -= squares[self.fold.train]
        kernel /= self.variance
        return np.exp(kernel.clip(-60, 0, out=kernel), out=kernel)

    def logistic(self) -> Fitted:
        fold, X = self.fold, self.X
        if not sparse.issparse(X) and is_wide(len(fold.train), X.shape[1]):
            X = self.gram @ row_space(self.gram[fold.train])[1]

        Cs = LOGISTIC_GRID / self.variance
        weights = fold.weights(*(rows for rows, _ in fold.inner), fold.train)[:, fold.train]
        path = logistic_path(
            X[fold.train],
            fold.codes[fold.train],
            weights,
            Cs=Cs,
            standardize=False,
            scaling_weights=weights,
            n_classes=fold.n_classes,
            tolerance=LOGISTIC_EXCESS if X.size > EXACT_VALUES else None,
        )
        best, tuning = len(Cs) // 2, None
        if fold.inner:
            logits = path.logits[:, fold.held_by, self.position[fold.tuning]]
            by_C = np.array([probabilities(each) for each in logits])
            right = by_C[:, np.arange(len(fold.tuning)), fold.codes[fold.tuning]]
            likelihood = np.log(right.clip(1e-12)) @ fold.weights(fold.tuning)[0, fold.tuning]
            tuning = by_C[best := int(likelihood.argmax())]
        test = X[fold.test] @ path.coef[best, -1].T + path.intercept[best, -1]
        return Fitted(probabilities(test), tuning)

    def svm(self, *, kernel: str, C: float) -> Fitted:
        from sklearn import config_context
        from sklearn.svm import SVC, LinearSVC

        fold = self.fold
        limit = KERNEL_ROWS if self.X.shape[1] > len(fold.train) else LINEAR_KERNEL_ROWS
        if kernel == "linear" and len(fold.train) > limit:
            return self.estimator(LinearSVC(C=C, dual=False, class_weight=fold.class_weight))
        matrix = self.gram if kernel == "linear" else self.rbf

        def margins(train: Rows, test: Rows) -> tuple[np.ndarray, np.ndarray]:
            model, columns = SVC(C=C, kernel="precomputed"), self.position[train]
            with config_context(assume_finite=True, skip_parameter_validation=True):
                inside = matrix[train].take(columns, axis=1)
                model.fit(inside, fold.codes[train], fold.weights(train)[0, train])
            across = matrix[test].take(columns, axis=1)
            if len(model.classes_) > 2:
                return model.decision_function(across), model.classes_
            scores = across[:, model.support_] @ model.dual_coef_[0] + model.intercept_
            return scores, model.classes_

        return self._calibrated(margins)

    def forest(self) -> Fitted:
        from assaykit.validation.forest import binned, forest_votes

        fold = self.fold
        if math.prod(self.X.shape) > BINNED_VALUES:
            from sklearn.ensemble import RandomForestClassifier

            options = {"class_weight": fold.class_weight, "random_state": fold.seed}
            return self.estimator(RandomForestClassifier(TREES, **options))
        bins = binned(self.X, fold.train)

        def votes(train: Rows, test: Rows) -> tuple[np.ndarray, np.ndarray]:
            # The inner forests only rank the candidates, for which fewer trees do.
            trees = TREES if train is fold.train else TREES // INNER_FOLDS
            options = {"n_classes": fold.n_classes, "n_trees": trees, "seed": fold.seed}
            shares = forest_votes(bins, fold.codes, fold.weights(train)[0], asked=test, **options)
            return shares, np.arange(fold.n_classes)

        return self._as_given(votes)

    def estimator(self, prototype: Any) -> Fitted:
        """Any scikit-learn classifier."""
        from sklearn.base import clone

        has_probability = hasattr(prototype, "predict_proba")
        method = "predict_proba" if has_probability else "decision_function"

        def scores(train: Rows, test: Rows) -> tuple[np.ndarray, np.ndarray]:
            model = clone(prototype).fit(self.X[train], self.fold.codes[train])
            return getattr(model, method)(self.X[test]), model.classes_

        return self._as_given(scores) if has_probability else self._calibrated(scores)

    def _every_class(self, scores: np.ndarray, seen: np.ndarray, fill: float) -> np.ndarray:
        full = np.full((len(scores), self.fold.n_classes), fill)
        full[:, seen] = scores if scores.ndim == 2 else np.column_stack([-scores, scores]) / 2
        return full

    def _as_given(self, run: FitAndScore) -> Fitted:
        fold = self.fold
        inner = [self._every_class(*run(*pair), 0.0) for pair in fold.inner if self.compared]
        test = self._every_class(*run(fold.train, fold.test), 0.0)
        return Fitted(test, np.vstack(inner) if inner else None)

    def _calibrated(self, run: FitAndScore) -> Fitted:
        fold = self.fold

        def margins(train: Rows, test: Rows) -> np.ndarray:
            scores, seen = run(train, test)
            return self._every_class(scores, seen, -np.abs(scores).max() - 1)

        test = margins(fold.train, fold.test)
        if not fold.inner:
            return Fitted(softmax(test, axis=1), None)
        inner = np.vstack([margins(*pair) for pair in fold.inner])
        weights = fold.weights(fold.tuning)[0, fold.tuning]
        slope, offsets = _platt(inner, fold.codes[fold.tuning], weights)
        return Fitted(*(softmax(slope * each + offsets, axis=1) for each in (test, inner)))


def _platt(margins: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The positive slope, and with two classes the offset, that make margins into logits.

    Targets are softened as in Platt (1999), so separated classes still give a finite slope.
    """
    from scipy.optimize import minimize

    n_classes = margins.shape[1]
    targets = np.eye(n_classes)[codes] * np.bincount(codes)[codes, None] + 1 / (n_classes - 1)
    targets /= targets.sum(axis=1, keepdims=True)
    shifted = np.array([0.0, 1.0]) if n_classes == 2 else np.zeros(n_classes)
    shares = weights[:, None] / weights.sum()

    def loss(point: np.ndarray) -> tuple[float, list[float]]:
        logs = log_softmax(point[0] * margins + point[1] * shifted, axis=1)
        residual = shares * (np.exp(logs) - targets)
        return -(shares * targets * logs).sum(), [
            (residual * margins).sum(),
            (residual * shifted).sum(),
        ]

    slope, offset = minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.1, None), (None, None)]).x
    return slope, offset * shifted


MODELS: dict[str, Callable[[Workbench], Fitted]] = {
    "logistic": Workbench.logistic,
    "linear_svm": partial(Workbench.svm, kernel="linear", C=1.0),
    **{f"rbf_svm_{C:g}": partial(Workbench.svm, kernel="rbf", C=C) for C in (0.5, 1.0, 2.0)},
    "forest": Workbench.forest,
}
