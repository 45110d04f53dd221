"""Classification metrics, computed for many reweightings of the groups at once.

A score, a bootstrap draw and a fold are all the same thing: the metric with each group counted
some number of times. So every metric is written once, on a matrix of such counts.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import InputError, UsageError, suggestion
from assaykit.validation.labels import (
    class_codes,
    identifiers,
    realigned,
    row_positions,
    row_weights,
    sorted_classes,
)
from assaykit.validation.ranking import Ranking
from assaykit.validation.strata import Strata, class_totals, even_weights

RANK_METRICS = ("auc", "average_precision")
POOLED_AUC = "pooled_auc"
LOSS_METRICS = ("brier", "log_loss")
RATES = ("precision", "recall", "f1")
SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)

Pairs = Iterable[tuple[Any, Any]]


@dataclass(frozen=True)
class Prediction:
    """A model's probabilities, with the rule that turns them into calls.

    Attributes
    ----------
    probability
        Shape (samples,) for the positive class, or (samples, classes).
    predicted
        The called class of each sample, if it does not follow from the probability.
    threshold
        With two classes, the positive one is called at this probability or above.
    """

    probability: Any
    predicted: Any = None
    threshold: float = 0.5


@dataclass(frozen=True)
class Calls:
    """Checked predictions: probabilities of shape (samples, classes) and called class codes."""

    probability: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True)
class Truth:
    """What predictions are scored against, as codes."""

    classes: list[Any]
    codes: np.ndarray
    weights: np.ndarray
    accepted: np.ndarray | None  # Classes × classes: the calls that soft accuracy accepts.
    strata: Strata | None = None

    @classmethod
    def of(
        cls,
        truth: Any,
        classes: Sequence[Any] | None = None,
        *,
        weights: Any = None,
        adjacent: Pairs | None = None,
    ) -> "Truth":
        names = sorted_classes(truth) if classes is None else list(classes)
        if len(names) < 2 or not len(truth):
            raise InputError("Scoring needs samples and two classes; name both with classes=.")
        accepted = None
        if adjacent is not None:
            code = {str(name): position for position, name in enumerate(names)}
            pairs = [(code.get(str(a)), code.get(str(b))) for a, b in adjacent]
            known = [pair for pair in pairs if None not in pair]
            if not known:
                raise InputError(f"No adjacent pair names two of the classes, {', '.join(code)}.")
            accepted = np.eye(len(names), dtype=bool)
            for a, b in known:
                accepted[a, b] = accepted[b, a] = True
        return cls(names, class_codes(truth, names), row_weights(weights, truth), accepted)

    def within(self, strata: np.ndarray) -> "Truth":
        """The same rows, scored so that knowing a row's stratum is worth nothing."""
        even = even_weights(self.codes, strata, self.weights)
        return replace(self, weights=even, strata=Strata(strata, self.weights))

    def calls(self, prediction: Any, like: Any = None) -> Calls:
        """Check a probability array or Prediction, joining it to the rows of ``like``."""
        given = prediction if isinstance(prediction, Prediction) else Prediction(prediction)

        def joined(values: Any) -> np.ndarray:
            values = realigned(values, like)
            rows = row_positions(identifiers(values), identifiers(like), "predictions")
            return np.asarray(values) if rows is None else np.asarray(values)[rows]

        probability = joined(self._by_class(given.probability))
        try:
            probability = probability.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Probabilities must be numbers ({error}). Pass called classes as predicted=."
            ) from error
        if probability.ndim == 1:
            probability = np.column_stack([1 - probability, probability])
        if probability.shape != (len(self.codes), len(self.classes)):
            raise InputError(
                f"Probabilities of shape {np.shape(given.probability)} do not fit "
                f"{len(self.codes):,} samples of {len(self.classes)} classes."
            )
        if not (np.abs(probability - 0.5) <= 0.5 + 1e-6).all():
            raise InputError("Probabilities must lie from 0 to 1; pass logits through expit first.")
        if given.predicted is not None:
            predicted = class_codes(joined(given.predicted), self.classes, "predicted classes")
        elif len(self.classes) == 2:
            predicted = (probability[:, 1] >= given.threshold).astype(np.intp)
        else:
            predicted = probability.argmax(axis=1)
        return Calls(probability.clip(0, 1), predicted)

    def _by_class(self, probability: Any) -> Any:
        """Order a table's columns by name, if they are named after the classes."""
        if isinstance(probability, pd.DataFrame) and not isinstance(
            probability.columns, pd.RangeIndex
        ):
            wanted = [str(name) for name in self.classes]
            if sorted(map(str, probability.columns)) == sorted(wanted):
                return probability.rename(columns=str)[wanted]
        return probability

    def metric_names(self, wanted: Sequence[str] | None = None) -> list[str]:
        """Every metric that applies, or the wanted ones once checked."""
        names = ["accuracy", "balanced_accuracy", *["soft_accuracy"] * (self.accepted is not None)]
        names += [*RATES, *RANK_METRICS, *[POOLED_AUC] * (self.strata is not None), *LOSS_METRICS]
        names += [f"{mean}_{rate}" for mean in ("macro", "weighted") for rate in RATES]
        names += [f"{rate}:{name}" for name in self.classes for rate in RATES]
        wanted = [wanted] if isinstance(wanted, str) else wanted
        for name in wanted or ():
            if name not in names:
                raise UsageError(f"There is no metric {name!r}; {suggestion(name, names)}")
        return list(wanted or names)

    def confusion(self, calls: Calls) -> np.ndarray:
        """Weighted counts, true classes × called classes."""
        size = len(self.classes)
        cells = self.codes * size + calls.predicted
        return np.bincount(cells, self.weights, size * size).reshape(size, size)


class Scorer:
    """One model's metrics as a function of how many times each group is counted."""

    def __init__(
        self,
        truth: Truth,
        calls: Calls,
        members: np.ndarray,
        names: list[str],
        *,
        for_draws: bool = False,
    ) -> None:
        self.truth, self.calls, self.members, self.names = truth, calls, members, names
        self.n_groups = int(members.max()) + 1
        size = len(truth.classes)
        ranked = [(calls.probability[:, k], truth.codes == k) for k in range(size == 2, size)]

        def rankings(weights: np.ndarray, *metrics: str) -> list[Ranking]:
            wanted = ranked if set(metrics) & set(names) else ()
            return [Ranking(*each, weights, members=members) for each in wanted]

        self.pooled = []
        placements: list[np.ndarray] = []
        if truth.strata is None:
            self.rankings = rankings(truth.weights, *RANK_METRICS)
        else:
            self.rankings = rankings(truth.weights, "average_precision")
            self.pooled = rankings(truth.strata.weights, POOLED_AUC)
            for each in ranked:
                placements += truth.strata.placements(*each, for_draws=for_draws)
        self.losses = [name for name in LOSS_METRICS if name in names]
        self.tallies = np.column_stack(
            [self._tallies(), *(np.bincount(members, column) for column in placements)]
        )

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        """Metrics × draws, from counts of shape (groups, draws)."""
        return self.from_totals(self.tallies.T @ counts, counts)

    def _tallies(self) -> np.ndarray:
        """Per group: true, called and correct weight of each class, accepted weight, losses."""
        truth, predicted, size = self.truth, self.calls.predicted, len(self.truth.classes)
        by_class = [
            class_totals(codes, self.members, weights, n_classes=size)
            for codes, weights in (
                (truth.codes, truth.weights),
                (predicted, truth.weights),
                (predicted, truth.weights * (predicted == truth.codes)),
            )
        ]
        accepted = np.eye(size) if truth.accepted is None else truth.accepted
        per_row = [accepted[truth.codes, predicted]]
        given = self.calls.probability[np.arange(len(predicted)), truth.codes]
        if "brier" in self.losses:
            squares = (self.calls.probability**2).sum(axis=1) - 2 * given + 1
            per_row.append(squares / 2 if size == 2 else squares)
        if "log_loss" in self.losses:
            per_row.append(-np.log(given.clip(SMALLEST_PROBABILITY)))
        sums = [np.bincount(self.members, truth.weights * values) for values in per_row]
        return np.column_stack([*by_class, *sums])

    def from_totals(self, totals: np.ndarray, counts: Any = None) -> np.ndarray:
        """Metrics × draws, from summed tallies. Only the rank metrics need the counts."""
        size = len(self.truth.classes)
        true, called, correct = totals[: 3 * size].reshape(3, size, -1)
        losses, placements = np.split(totals[3 * size + 1 :], [len(self.losses)])
        weight = true.sum(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            values = {
                "accuracy": correct.sum(axis=0) / weight,
                "balanced_accuracy": _mean_of_defined(correct / true),
                "soft_accuracy": totals[3 * size] / weight,
                **dict(zip(self.losses, losses / weight, strict=True)),
            }
            # As in scikit-learn, a class that is never called has precision 0.
            unseen = true + called == 0
            rates = np.nan_to_num([correct / called, correct / true, 2 * correct / (true + called)])
            for rate, by_class in zip(RATES, rates, strict=True):
                values[f"weighted_{rate}"] = (by_class * true).sum(axis=0) / weight
                by_class[unseen] = np.nan
                values[f"macro_{rate}"] = _mean_of_defined(by_class)
                if rate == "recall":
                    by_class[true == 0] = np.nan
                values[rate] = by_class[1] if size == 2 else values[f"macro_{rate}"]
                for name, value in zip(self.truth.classes, by_class, strict=True):
                    values[f"{rate}:{name}"] = value
            if self.rankings:
                values |= dict(zip(RANK_METRICS, _mean_areas(self.rankings, counts), strict=True))
            if self.pooled:
                values[POOLED_AUC] = _mean_areas(self.pooled, counts)[0]
            if len(placements):
                values["auc"] = _mean_of_defined(placements[::2] / placements[1::2]).clip(0, 1)
        return np.array([values[name] for name in self.names])


def _mean_areas(rankings: list[Ranking], counts: np.ndarray) -> np.ndarray:
    return _mean_of_defined(np.array([ranking.areas(counts) for ranking in rankings], np.float64))


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0) / np.count_nonzero(~np.isnan(values), axis=0)


def score_calls(truth: Truth, calls: Calls, names: list[str]) -> dict[str, float]:
    """The named metrics over all rows."""
    scorer = Scorer(truth, calls, np.zeros(len(truth.codes), dtype=np.intp), names)
    return dict(zip(names, scorer(np.ones((1, 1)))[:, 0].tolist(), strict=True))


def score(
    truth: Any,
    probability: Any,
    *,
    classes: Sequence[Any] | None = None,
    predicted: Any = None,
    threshold: float = 0.5,
    weights: Any = None,
    adjacent: Pairs | None = None,
    metrics: Sequence[str] | None = None,
) -> dict[str, float]:
    """Score predictions, by scikit-learn's definitions.

    ``precision``, ``recall`` and ``f1`` describe the positive class when there are two, and are
    macro averages otherwise. With more than two classes, ``auc`` and ``average_precision`` are
    the means of each class against the rest. A metric that is undefined, such as AUC with one
    class present, is NaN.

    Parameters
    ----------
    truth
        Each sample's class.
    probability
        Shape (samples,) for the positive class or (samples, classes), or a :class:`Prediction`.
        A DataFrame's columns are matched by name if they are the classes.
    classes
        The classes in the order of the columns, the positive one last. By default they are
        sorted, as in scikit-learn's ``predict_proba``.
    predicted, threshold
        As in :class:`Prediction`.
    weights
        How many times each sample counts.
    adjacent
        Pairs of classes that ``soft_accuracy`` accepts for one another.
    metrics
        The names wanted; all by default.

    Examples
    --------
    >>> score([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], metrics=["accuracy", "auc"])
    {'accuracy': 0.5, 'auc': 0.75}
    """
    target = Truth.of(truth, classes, weights=weights, adjacent=adjacent)
    if not isinstance(probability, Prediction):
        probability = Prediction(probability, predicted, threshold)
    return score_calls(target, target.calls(probability, truth), target.metric_names(metrics))
