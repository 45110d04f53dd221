"""Held-out predictions of one or more classifiers, scored with intervals beside baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import InputError, UsageError, listing
from assaykit.validation.curves import class_curves
from assaykit.validation.intervals import resample, summarise
from assaykit.validation.labels import group_codes, identifiers, per_row
from assaykit.validation.metrics import Calls, Pairs, Scorer, Truth
from assaykit.validation.strata import Strata, are_comparable, class_totals, combined, confounded

# A feature set's name and a model's name.
Key = tuple[str, str]

BASELINE = "baseline"
MAJORITY: Key = ("majority class", BASELINE)
ALL_POSITIVE: Key = ("all positive", BASELINE)
SOFT_GUESS: Key = ("best soft guess", BASELINE)
BATCH_ALONE: Key = ("batch alone", BASELINE)
SELECTED: Key = ("selected", "selected")
LEVEL = 0.95
# Folds train on each other's samples, which doubles a score's variance when the signal is weak.
# The draws cannot see that, so cross-validated intervals span ±1.96 √2 of their deviations.
CROSS_VALIDATED_LEVEL = 0.9944


@dataclass(frozen=True, repr=False)
class Assessment:
    """Scores of classifiers on the same held-out samples. A key is ``(features, model)``.

    Attributes
    ----------
    metrics
        Columns ``features``, ``model``, ``metric``, ``value``, the 95% interval ``low`` and
        ``high``, and ``fold_mean`` and ``fold_sd``. The headline's rows come first.
    headline
        The key whose score may be quoted.
    baselines
        The keys that the headline has to beat.
    batches
        Each sample's batch, if the scores are within batches.
    selection
        What each fold chose, if the headline was chosen on training rows.
    projections
        2-D views of the feature sets, if any were made.
    """

    truth: Truth
    samples: pd.Index
    groups: np.ndarray | None
    folds: np.ndarray | None  # Repeats × samples.
    calls: Mapping[Key, Sequence[Calls]]  # One per repeat.
    headline: Key
    baselines: tuple[Key, ...]
    n_draws: int
    seed: int
    batches: np.ndarray | None = None
    metrics: pd.DataFrame = None
    selection: pd.DataFrame | None = None
    projections: pd.DataFrame | None = None
    procedure: str = ""

    def __repr__(self) -> str:
        return "\n".join(self.findings())

    @property
    def classes(self) -> list[Any]:
        """The classes; of two, the positive one is last."""
        return self.truth.classes

    @cached_property
    def truths(self) -> list[Truth]:
        """What each repeat is scored against. With batches, that depends on its folds."""
        if self.batches is None:
            return [self.truth] * len(self.calls[self.headline])
        folds = [np.zeros(len(self.batches))] if self.folds is None else self.folds
        return [self.truth.within(combined(self.batches, row)) for row in folds]

    @property
    def fitted(self) -> list[Key]:
        """Every key but the trivial baselines."""
        return [key for key in self.calls if key not in (MAJORITY, ALL_POSITIVE, SOFT_GUESS)]

    @property
    def is_cross_validated(self) -> bool:
        return self.folds is not None and len(pd.unique(self.folds[0])) > 1

    @property
    def share_of_draws(self) -> float:
        """The share of the bootstrap draws that a 95% interval spans."""
        return CROSS_VALIDATED_LEVEL if self.is_cross_validated else LEVEL

    @property
    def lead_metric(self) -> str:
        """The metric that findings and figures lead with."""
        return "auc" if len(self.classes) == 2 or self.batches is not None else "accuracy"

    @property
    def predictions(self) -> pd.DataFrame:
        """The headline's predictions; see :meth:`predictions_of`."""
        return self.predictions_of(self.headline)

    def scores(self, key: Key | None = None) -> pd.DataFrame:
        """One key's rows of ``metrics``, indexed by metric. Keys default to the headline."""
        features, model = self._checked(key)
        rows = (self.metrics["features"] == features) & (self.metrics["model"] == model)
        return self.metrics[rows].set_index("metric").drop(columns=["features", "model"])

    def value(self, metric: str, key: Key | None = None) -> float:
        """One score."""
        return float(self.scores(key).loc[self.truths[0].metric_names([metric])[0], "value"])

    def predictions_of(self, key: Key | None = None) -> pd.DataFrame:
        """One row per sample and repeat: ``sample``, ``fold``, ``truth``, ``probability``, ….

        ``probability`` is that of the positive class, or with more than two classes that of the
        ``predicted`` one, and then each class also has a column.
        """
        names, repeats = np.array(self.classes, dtype=object), self.calls[self._checked(key)]
        tables = []
        for repeat, (truth, calls) in enumerate(zip(self.truths, repeats, strict=True)):
            shown = 1 if len(names) == 2 else calls.predicted
            columns = {
                "sample": self.samples,
                "fold": "test" if self.folds is None else self.folds[repeat],
                "truth": names[self.truth.codes],
                "probability": calls.probability[np.arange(len(self.samples)), shown],
                "predicted": names[calls.predicted],
            }
            columns |= {} if self.groups is None else {"group": self.groups}
            if truth.strata is not None or (truth.weights != 1).any():
                columns["weight"] = truth.weights
            columns |= {} if len(repeats) == 1 else {"repeat": repeat}
            for code, name in enumerate(names if len(names) > 2 else ()):
                columns[f"probability:{name}"] = calls.probability[:, code]
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True).infer_objects()

    def confusion(self, key: Key | None = None) -> pd.DataFrame:
        """Counts of true classes (rows) by predicted classes, averaged over repeats."""
        counts = np.mean([self.truth.confusion(each) for each in self.calls[self._checked(key)]], 0)
        counts = counts.astype(int) if (counts == counts.round()).all() else counts
        rows, columns = (pd.Index(self.classes, name=name) for name in ("truth", "predicted"))
        return pd.DataFrame(counts, rows, columns)

    def curves(self, key: Key | None = None) -> dict[str, pd.DataFrame]:
        """The tables ``roc``, ``precision_recall`` and ``calibration``, with repeats pooled."""
        weights = [truth.weights for truth in self.truths]
        return class_curves(self.truth, self.calls[self._checked(key)], weights)

    def difference(
        self, first: Key, second: Key, *, metrics: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The first key's metrics minus the second's, with paired 95% intervals."""
        names = self.truths[0].metric_names(metrics)
        values, draws = self._resampled([self._checked(first), self._checked(second)], names)
        return summarise(names, values[0] - values[1], draws[0] - draws[1], self.share_of_draws)

    def findings(self) -> list[str]:
        """The result in a few plain sentences."""
        from assaykit.validation.wording import findings

        return findings(self)

    def figures(self) -> list[Any]:
        """The report's figures, which draw themselves in a notebook."""
        from assaykit.validation.figures import all_figures

        return all_figures(self)

    def _checked(self, key: Key | None) -> Key:
        if key is not None and key not in self.calls:
            raise UsageError(f"Nothing is scored as {key}; choose from {listing(self.calls, 12)}.")
        return key or self.headline

    def _resampled(self, keys: Sequence[Key], names: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Keys × metrics, and keys × metrics × draws, each a mean over repeats."""
        members = group_codes(self.groups, self.truth.codes)
        models = [
            [
                Scorer(truth, calls, members, names, for_draws=True)
                for truth, calls in zip(self.truths, self.calls[key], strict=True)
            ]
            for key in keys
        ]
        everyone = np.ones((members.max() + 1, 1))
        values = [np.mean([scorer(everyone)[:, 0] for scorer in each], axis=0) for each in models]
        return np.array(values), resample(models, self.n_draws, self.seed)

    def _over_folds(self, key: Key, names: list[str]) -> pd.DataFrame:
        """Folds of all repeats × metrics; empty if there is only one fold."""
        columns = []
        repeats = () if self.folds is None else self.folds
        for folds, truth, calls in zip(repeats, self.truths, self.calls[key], strict=False):
            scorer = Scorer(truth, calls, pd.factorize(folds)[0], names)
            columns += [scorer(np.eye(scorer.n_groups))] * (scorer.n_groups > 1)
        return pd.DataFrame(np.hstack(columns).T if columns else None, columns=names, dtype=float)


def scored(draft: Assessment) -> Assessment:
    """Add the trivial baselines and the table of metrics."""
    for truth in draft.truths:
        if truth.strata is not None and not are_comparable(truth.codes, truth.strata.codes):
            raise confounded("leave the batches out, or use other folds")
    guesses = [_trivial_calls(draft.truth, truth.strata) for truth in draft.truths]
    trivial = {key: [each[key] for each in guesses] for key in guesses[0]}
    keys = [draft.headline, *(key for key in draft.calls if key not in draft.baselines)]
    calls = {key: draft.calls[key] for key in (*keys, *draft.baselines)} | trivial
    draft = replace(draft, calls=calls, baselines=(*draft.baselines, *trivial))

    names = draft.truths[0].metric_names()
    tables = {}
    for key, values, draws in zip(calls, *draft._resampled(list(calls), names), strict=True):
        by_fold = draft._over_folds(key, names)
        table = summarise(names, values, draws, draft.share_of_draws)
        tables[key] = table.assign(fold_mean=by_fold.mean(), fold_sd=by_fold.std())
    return replace(draft, metrics=pd.concat(tables, names=["features", "model"]).reset_index())


def _trivial_calls(truth: Truth, strata: Strata | None) -> dict[Key, Calls]:
    """Guesses from the classes' overall shares, and from which classes a stratum holds."""
    overall = np.bincount(truth.codes, truth.weights, len(truth.classes))
    shares, rows = overall[None], np.zeros(len(truth.codes), np.intp)
    if strata is not None:
        rows = strata.codes
        present = class_totals(truth.codes, rows, truth.weights, n_classes=len(overall)) > 0
        shares = overall * (present | (present.sum(axis=1, keepdims=True) < 2))
    shares = shares / shares.sum(axis=1, keepdims=True)
    guesses = {MAJORITY: shares.argmax(axis=1)}
    if len(overall) == 2 and overall.argmax() != 1:
        guesses[ALL_POSITIVE] = np.ones(len(shares), np.intp)
    if truth.accepted is not None:
        guesses[SOFT_GUESS] = (shares @ truth.accepted).argmax(axis=1)
    return {key: Calls(shares[rows], codes[rows]) for key, codes in guesses.items()}


def assess(
    truth: Any,
    predictions: Mapping[Key, Any],
    *,
    groups: Any = None,
    batches: Any = None,
    folds: Any = None,
    weights: Any = None,
    samples: Any = None,
    classes: Sequence[Any] | None = None,
    adjacent: Pairs | None = None,
    headline: Key | None = None,
    n_draws: int = 2000,
    seed: int = 0,
) -> Assessment:
    """Score held-out predictions that you made yourself, as :func:`compare` scores its own.

    Parameters
    ----------
    truth, groups, weights, classes, adjacent, n_draws, seed
        As in :func:`bootstrap`.
    predictions
        Probabilities or a :class:`Prediction` for each ``(features, model)``. The model name
        ``"baseline"`` marks a baseline of your own; the trivial ones are added.
    batches
        As in :func:`compare`, but never found by itself.
    folds
        The fold in which each sample was held out.
    samples
        The samples' names, if ``truth`` is not indexed by them.
    headline
        The key to report, decided before seeing the scores; the first by default.

    Examples
    --------
    >>> truth, probability = [0, 1] * 50, [0.2, 0.8] * 40 + [0.7, 0.3] * 10
    >>> result = assess(truth, {("genes", "my model"): probability})
    >>> result.value("accuracy"), result.value("accuracy", ("majority class", "baseline"))
    (0.8, 0.5)
    """
    if not predictions or not all(isinstance(key, tuple) and len(key) == 2 for key in predictions):
        raise UsageError("predictions must be {(features, model): probabilities}.")
    headline = headline or next(iter(predictions))
    if headline not in predictions:
        raise InputError(f"The headline {headline} is not among {listing(predictions)}.")
    target = Truth.of(truth, classes, weights=weights, adjacent=adjacent)
    names = identifiers(truth) if samples is None else pd.Index(per_row(samples, truth, "samples"))
    return scored(
        Assessment(
            truth=target,
            samples=pd.RangeIndex(len(truth)) if names is None else names,
            groups=None if groups is None else per_row(groups, truth, "groups"),
            folds=None if folds is None else per_row(folds, truth, "folds")[None],
            batches=None if batches is None else per_row(batches, truth, "batches"),
            calls={key: [target.calls(given, truth)] for key, given in predictions.items()},
            headline=headline,
            baselines=tuple(key for key in predictions if key[1] == BASELINE and key != headline),
            n_draws=n_draws,
            seed=seed,
        )
    )
