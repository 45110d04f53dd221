"""Logistic regression whose penalty and class weighting are chosen on grouped folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d, validate_data

from assaykit.compute.blocks import run_blocks
from assaykit.errors import InputError, UsageError, check_choice, listing
from assaykit.validation.fits import checked_path
from assaykit.validation.labels import class_codes, class_order, per_row, row_weights
from assaykit.validation.metrics import LOSS_METRICS, Scorer, Truth
from assaykit.validation.paths import class_weighted, logistic_path, probabilities, within_one_se
from assaykit.validation.splits import given_folds, make_folds

DEFAULT_CS = tuple(np.logspace(-3, 2, 11).tolist())
THREADED_ROWS = 10_000
GRID_METRICS = ["log_loss", "brier", "accuracy", "balanced_accuracy", "f1", "macro_f1", "auc"]


class LogisticPathCV(ClassifierMixin, BaseEstimator):
    """L2 logistic regression, fitted for a whole grid of penalties, weightings and folds at once.

    The objective is scikit-learn's: Σᵢ sᵢ lossᵢ + ‖w‖² / (2C), with a free intercept. The input
    may be dense or sparse; more than two classes are fitted by softmax.

    Parameters
    ----------
    Cs
        Inverse penalties; 11 from 0.001 to 100 by default.
    class_weights
        Any of None and ``"balanced"``, which gives each class the same total weight.
    cv
        A number of stratified, grouped folds; a fold for each sample; a scikit-learn splitter;
        or None to fit a single setting without folds.
    standardize
        Scale columns by their deviation in each fit's training rows. Columns whose deviation is
        below both 1e-4 and 1e-4 of the median column's get coefficient 0.
    scoring
        ``"log_loss"`` takes the strongest penalty within one standard error of the lowest loss.
        Any other metric of :func:`score` takes its best mean over folds.
    random_state
        Seeds the folds.

    Attributes
    ----------
    C_, class_weight_
        The chosen setting.
    coef_, intercept_
        The fit to all rows, on the input's scale: one row for two classes, else one per class.
    results_
        One row per setting: the mean of each metric over folds, the standard error of the one
        used, ``coef_norm`` and ``chosen``.
    folds_, oof_decision_, oof_probability_
        Each sample's fold, and its logits and probabilities from the fit that left that fold
        out. The setting was chosen on these, so they flatter it slightly.
    Cs_, coef_path_
        The penalties in ascending order, and ``coef_`` at each, with the chosen weighting.
    loss_trace_
        The final fit's objective at each step from its warm start.
    dead_columns_, converged_
        Positions of the columns left out, and whether every fit converged.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> model = LogisticPathCV().fit(X, X[:, 0] > 0, groups=np.arange(200) // 4)
    >>> model.predict([[2, 0, 0], [-2, 0, 0]])
    array([ True, False])
    """

    def __init__(
        self,
        Cs: float | Sequence[float] = DEFAULT_CS,
        *,
        class_weights: Sequence[str | None] = (None,),
        cv: Any = 5,
        standardize: bool = True,
        scoring: str = "log_loss",
        random_state: int = 0,
    ) -> None:
        self.Cs = Cs
        self.class_weights = class_weights
        self.cv = cv
        self.standardize = standardize
        self.scoring = scoring
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(
        self, X: Any, y: Any, groups: Any = None, *, sample_weight: Any = None
    ) -> "LogisticPathCV":
        """Choose a setting on folds that keep ``groups`` whole, and fit it to all rows."""
        if not isinstance(y, pd.Series):
            y = column_or_1d(y, warn=True)
        matrix = validate_data(
            self, X, accept_sparse="csr", dtype=(np.float64, np.float32), ensure_all_finite=False
        )
        rows = X if isinstance(X, pd.DataFrame) else y if len(y) == matrix.shape[0] else matrix
        labels = per_row(y, rows, "labels")
        groups = None if groups is None else per_row(groups, rows, "groups")
        weights = row_weights(sample_weight, rows)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        self.classes_ = np.sort(pd.unique(labels))
        if len(self.classes_) < 2:
            raise InputError(f"The labels have only one class, {listing(self.classes_)}; give two.")
        codes = class_codes(labels, list(self.classes_))

        self.Cs_ = np.unique(checked_path(self.Cs))
        weightings = self._weightings()
        self.folds_ = self._folds(labels, groups, rows, len(self.Cs_) * len(weightings))
        held_out = [] if self.folds_ is None else range(self.folds_.max() + 1)
        training = np.array([*(weights * (self.folds_ != fold) for fold in held_out), weights])
        path = logistic_path(
            matrix,
            codes,
            np.vstack([class_weighted(training, codes, each) for each in weightings]),
            Cs=self.Cs_,
            standardize=self.standardize,
            scaling_weights=np.tile(training, (len(weightings), 1)),
        )
        grid = (len(self.Cs_), len(weightings), len(training))
        coef = path.coef.reshape(*grid, *path.coef.shape[2:])[:, :, -1]
        self.results_ = pd.DataFrame(
            {
                "C": np.repeat(self.Cs_, len(weightings)),
                "class_weight": pd.Series(weightings * len(self.Cs_), dtype=object),
                "coef_norm": np.linalg.norm(coef, axis=(2, 3)).ravel(),
            }
        )
        chosen = 0
        if self.folds_ is not None:
            logits = path.logits.reshape(-1, grid[2], *path.logits.shape[2:])
            chosen = self._choose(logits[:, self.folds_, np.arange(len(codes))], labels, weights)
        self.results_["chosen"] = self.results_.index == chosen

        at_C, weighting = divmod(chosen, len(weightings))
        final = (weighting + 1) * len(training) - 1
        self.C_, self.class_weight_ = float(self.Cs_[at_C]), weightings[weighting]
        self.coef_, self.intercept_ = coef[at_C, weighting].copy(), path.intercept[at_C, final]
        self.coef_path_ = coef[:, weighting].copy()
        self.loss_trace_ = path.traces[at_C][final]
        self.dead_columns_ = np.flatnonzero(~path.live[final])
        self.converged_ = bool(path.converged.all())
        return self

    def _weightings(self) -> list[str | None]:
        single = self.class_weights is None or isinstance(self.class_weights, str)
        weightings: list[Any] = [self.class_weights] if single else list(self.class_weights)
        for weighting in weightings or ["nothing"]:
            check_choice("class_weights", weighting, (None, "balanced"))
        return weightings

    def _folds(self, labels: np.ndarray, groups: Any, rows: Any, n_settings: int) -> Any:
        if self.cv is None:
            if n_settings > 1:
                raise UsageError("cv=None cannot choose; give one C and one class weighting.")
            return None
        if isinstance(self.cv, int | np.integer):
            return make_folds(labels, groups, n_folds=int(self.cv), seed=self.random_state)
        return given_folds(self.cv, labels, groups, like=rows)

    def _choose(self, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> int:
        """Score each setting's out-of-fold logits in every fold, and pick a setting."""
        truth = Truth.of(labels, class_order(labels), weights=weights)
        columns = [list(self.classes_).index(name) for name in truth.classes]
        names = truth.metric_names(list(dict.fromkeys([*GRID_METRICS, self.scoring])))

        def by_fold(setting: np.ndarray) -> np.ndarray:
            calls = truth.calls(probabilities(setting)[:, columns])
            scorer = Scorer(truth, calls, self.folds_, names)
            return scorer(np.eye(scorer.n_groups))

        scores = np.array(run_blocks(by_fold, logits, serial=len(labels) < THREADED_ROWS))
        for name, values in zip(names, scores.transpose(1, 0, 2), strict=True):
            self.results_[name] = pd.DataFrame(values).mean(axis=1)
        used = scores[:, names.index(self.scoring)]
        self.results_[f"{self.scoring}_se"] = pd.DataFrame(used).sem(axis=1)
        if self.scoring == "log_loss":
            near = within_one_se(used)
            strongest = near & (self.results_["C"] == self.results_["C"][near].min())
            chosen = self.results_["log_loss"][strongest].idxmin()
        else:
            sign = 1 if self.scoring in LOSS_METRICS else -1
            chosen = (sign * self.results_[self.scoring]).fillna(np.inf).idxmin()
        self.oof_decision_ = _squeezed(logits[chosen].astype(np.float64))
        self.oof_probability_ = probabilities(self.oof_decision_)
        return int(chosen)

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits: shape (samples,) with two classes, else (samples, classes)."""
        check_is_fitted(self)
        matrix = validate_data(self, X, accept_sparse="csr", reset=False)
        return _squeezed(matrix @ self.coef_.T + self.intercept_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (samples, classes), in the order of ``classes_``."""
        return probabilities(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each sample."""
        called = self.predict_proba(X).argmax(axis=1)
        return self.classes_[called]


def _squeezed(logits: np.ndarray) -> np.ndarray:
    return logits[:, 0] if logits.shape[1] == 1 else logits
