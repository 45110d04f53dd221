"""Cross-validate classifiers over feature sets, with a headline that the choice cannot flatter."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.compute.blocks import map_blocks
from assaykit.errors import UsageError, check_choice
from assaykit.validation import arguments
from assaykit.validation.assessment import BATCH_ALONE, SELECTED, Assessment, Key, scored
from assaykit.validation.features import FeatureSet, Prepared, concatenated
from assaykit.validation.labels import class_order, group_codes
from assaykit.validation.lineage import refuse_leaked_set
from assaykit.validation.metrics import LOSS_METRICS, Pairs, Truth, score_calls
from assaykit.validation.models import INNER_FOLDS, KERNEL_ROWS, Fitted, Fold, Workbench
from assaykit.validation.projections import check_view, project
from assaykit.validation.strata import (
    are_comparable,
    batch_shares,
    batches_and_groups,
    combined,
)

# Beyond this many values in a fold's features and kernel, folds run in turn, each on all threads.
PARALLEL_VALUES = 2**26


@dataclass(frozen=True)
class _Plan:
    """Everything that scoring a fold needs; it is sent once to each worker."""

    sets: dict[str, FeatureSet]
    unions: dict[str, list[str]]
    models: dict[str, Callable[[Workbench], Fitted]]
    candidates: list[Key]  # What a fold chooses among; empty if the headline is fixed.
    truth: Truth
    members: np.ndarray
    batches: np.ndarray | None
    folds: np.ndarray
    class_weight: str | None
    select_by: str
    seed: int

    def prepared(self, training: np.ndarray, labels: Any) -> Iterator[tuple[str, Prepared]]:
        needed = {name for parts in self.unions.values() for name in parts}
        kept: dict[str, Prepared] = {}
        for name, feature_set in self.sets.items():
            features = feature_set.prepare(training, labels)
            kept |= {name: features} if name in needed else {}
            yield name, features
        for name, parts in self.unions.items():
            yield name, concatenated([kept[part] for part in parts])

    def score_fold(self, place: tuple[int, int]) -> tuple[dict[Key, np.ndarray], Key | None]:
        """Each pair's probabilities for the held-out rows, and the pair that training favours."""
        training, codes = self.folds[place[0]] != place[1], self.truth.codes
        train, test = np.flatnonzero(training), np.flatnonzero(~training)
        inner = Fold.inner_folds(
            codes, self.members, train, batches=self.batches, seed=self.seed + place[0]
        )
        fold = Fold(
            codes=codes,
            n_classes=len(self.truth.classes),
            train=train,
            test=test,
            inner=inner,
            batches=self.batches,
            class_weight=self.class_weight,
            seed=self.seed,
        )
        fitted: dict[Key, Fitted] = {}
        for name, features in self.prepared(training, np.array(self.truth.classes)[codes]):
            bench = Workbench(
                features, fold, compared=any(name == key[0] for key in self.candidates)
            )
            fitted |= {(name, model): fit(bench) for model, fit in self.models.items()}
        tested = {key: each.test for key, each in fitted.items()}
        if self.batches is not None:
            shares = batch_shares(codes, self.batches, training, n_classes=fold.n_classes)
            tested[BATCH_ALONE] = shares[self.batches[test]]
        if not self.candidates or not inner:
            return tested, next(iter(self.candidates), None)

        rows = fold.tuning
        truth = Truth(self.truth.classes, codes[rows], np.ones(len(rows)), self.truth.accepted)
        if self.batches is not None:
            if are_comparable(truth.codes, strata := combined(self.batches[rows], fold.held_by)):
                truth = truth.within(strata)
        sign = 1 if self.select_by in LOSS_METRICS else -1

        def badness(key: Key) -> tuple[float, float]:
            scores = score_calls(truth, truth.calls(fitted[key].tuning), [self.select_by, "brier"])
            return round(np.nan_to_num(sign * scores[self.select_by], nan=1), 9), scores["brier"]

        return tested, min(self.candidates, key=badness)


def compare(
    feature_sets: Mapping[str, Any],
    labels: Any,
    *,
    groups: Any = None,
    batches: Any = "auto",
    models: Sequence[str] | Mapping[str, Any] | None = None,
    scale: str | Mapping[str, str] = "columns",
    components: int | None = None,
    concatenate: bool | Mapping[str, Sequence[str]] = True,
    folds: Any = 5,
    repeats: int = 1,
    class_weight: str | None = None,
    positive: Any = None,
    adjacent: Pairs | None = None,
    baselines: Collection[str] = (),
    headline: Key | None = None,
    select_by: str | None = None,
    views: Sequence[str] = ("pca",),
    n_draws: int = 2000,
    seed: int = 0,
    scheduler: Any = None,
) -> Assessment:
    """Learn how well each feature set predicts the labels in groups that a model has not seen.

    Transformers, imputation, scaling, penalties and calibration are all fitted inside each
    training fold. The best of many scores is too high, so each fold also chooses one feature set
    and model on inner folds of its training rows. That choice's score, under the key
    ``("selected", "selected")``, is the headline.

    Parameters
    ----------
    feature_sets
        Names of tables (DataFrame, array, sparse matrix or AnnData; samples × features), or of
        ``(data, transformer)``, whose transformer is cloned and fitted per fold. Columns with
        under 80% of their values are left out, and other gaps become the training rows' median.
        A table whose record shows that it was corrected with the label as a covariate is refused.
    labels, groups
        One per sample. Series and tables are joined by identifier, and arrays by position.
    batches
        One per sample. Samples are then compared only within a batch, so recognising the batch
        earns nothing; if classes seldom share one, each batch is held out whole instead. ``"auto"``
        takes those that ComBat was given, earlier or as the transformer; None pools all samples.
    models
        Any of ``logistic``, ``linear_svm``, ``rbf_svm_0.5``, ``rbf_svm_1``, ``rbf_svm_2`` and
        ``forest``; all by default. Or names of scikit-learn classifiers of your own.
    scale
        ``"columns"`` standardises each feature. ``"block"`` centres and divides by one number, as
        images need; two-level columns make several blocks. ``"none"`` only centres. A mapping
        sets it per feature set.
    components
        Reduce each scaled set, except the baselines, to this many principal components.
    concatenate
        True adds ``"combined"``, made of every set but the baselines; or name lists of sets.
    folds
        A number; a fold per sample, or a row of those per repeat; or a scikit-learn splitter.
    repeats
        Shuffles of the folds, over which every metric is averaged.
    class_weight
        ``"balanced"`` gives each class the same total weight in the built-in models.
    positive, adjacent, n_draws
        As in :func:`class_order` and :func:`bootstrap`.
    baselines
        Feature sets to beat, such as age alone. They are never the headline.
    headline
        A ``(features, model)`` decided beforehand, in place of the choice within folds.
    select_by
        The metric of that choice: ``auc``, or ``balanced_accuracy`` for many classes in one batch.
    views
        Methods of :func:`project` to apply to each set.
    scheduler
        A Dask scheduler's address or client, to run the folds there.

    References
    ----------
    Varma and Simon (2006), doi:10.1186/1471-2105-7-91.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> labels = np.arange(80) % 2
    >>> sets = {"signal": rng.normal(4 * labels[:, None], 1, (80, 3)), "noise": rng.random((80, 3))}
    >>> result = compare(sets, labels, groups=np.arange(80) // 2, models=["logistic"])
    >>> result.value("auc"), result.value("auc", ("noise", "logistic")) < 0.7
    (1.0, True)
    """
    check_choice("class_weight", class_weight, (None, "balanced"))
    views = [views] if isinstance(views, str) else list(views)
    for view in views:
        check_view(view)
    sets = arguments.named_sets(feature_sets, scale, components=components, baselines=baselines)
    unions = arguments.concatenations(concatenate, list(sets), baselines)
    sets, labels, groups, kept = arguments.joined_rows(sets, labels, groups)
    for name, each in sets.items():
        refuse_leaked_set(each.data, labels, source=f"The feature set {name!r}")
        each.note_gaps()
    classes = class_order(labels, positive=positive)
    batches, groups = batches_and_groups(
        labels,
        arguments.sample_batches(batches, sets, kept),
        groups,
        regroup=isinstance(folds, int | np.integer),
        remedy="pass batches=None",
    )
    assigned = arguments.fold_table(
        folds, labels, groups, batches=batches, kept=kept, repeats=repeats, seed=seed
    )
    truth = Truth.of(labels, classes, adjacent=adjacent)
    chosen = arguments.chosen_models(
        models, max(len(row) - np.bincount(row).min() for row in assigned)
    )

    keys = [(name, model) for name in (*sets, *unions) for model in chosen]
    candidates = [key for key in keys if key[0] not in baselines]
    if not candidates:
        raise UsageError("Every feature set is a baseline; give one that is not.")
    if headline is not None:
        check_choice("headline", headline, candidates)
    headline = headline or (candidates[0] if len(candidates) == 1 else SELECTED)
    criterion = select_by or (
        "auc" if len(classes) == 2 or batches is not None else "balanced_accuracy"
    )
    plan = _Plan(
        sets=sets,
        unions=unions,
        models=chosen,
        candidates=candidates if headline == SELECTED else [],
        truth=truth,
        members=group_codes(groups, labels),
        batches=None if batches is None else group_codes(batches, labels),
        folds=assigned,
        class_weight=class_weight,
        select_by=truth.metric_names([criterion])[0],
        seed=seed,
    )
    held_out, selection = _cross_validate(plan, scheduler)
    return scored(
        Assessment(
            truth=truth,
            samples=labels.index,
            groups=groups,
            batches=batches,
            folds=assigned,
            calls={key: list(map(truth.calls, each)) for key, each in held_out.items()},
            headline=headline,
            baselines=tuple(key for key in held_out if key not in (*candidates, SELECTED)),
            n_draws=n_draws,
            seed=seed,
            selection=selection,
            projections=_projections(plan, labels, views),
            procedure=_procedure(plan, grouped=groups is not None),
        )
    )


def _cross_validate(plan: _Plan, scheduler: Any) -> tuple[dict[Key, np.ndarray], Any]:
    """Each key's probabilities, repeats × samples × classes, and the table of choices."""
    places = [
        (repeat, fold) for repeat, row in enumerate(plan.folds) for fold in range(row.max() + 1)
    ]
    n_rows = plan.folds.shape[1]
    size = sum(getattr(each.data, "size", 0) for each in plan.sets.values())
    serial = (
        size + min(n_rows, KERNEL_ROWS) ** 2 * any("svm" in m for m in plan.models)
        > PARALLEL_VALUES
    )
    results = map_blocks(
        plan.score_fold, places, label="Cross-validating", scheduler=scheduler, serial=serial
    )
    held_out: dict[Key, np.ndarray] = {}
    choices = []
    for (repeat, fold), (tested, choice) in zip(places, results, strict=True):
        if choice is not None:
            tested[SELECTED] = tested[choice]
            choices.append((repeat, fold, *choice))
        for key, probability in tested.items():
            table = held_out.setdefault(key, np.empty((*plan.folds.shape, probability.shape[1])))
            table[repeat, plan.folds[repeat] == fold] = probability
    selection = pd.DataFrame(choices, columns=["repeat", "fold", "features", "model"])
    return held_out, selection if choices else None


def _projections(plan: _Plan, labels: pd.Series, views: list[str]) -> pd.DataFrame | None:
    """Views of all rows. Transformers get no labels here: those would draw the classes apart."""
    everyone, prepared = np.ones(len(labels), bool), {}
    for name, feature_set in plan.sets.items() if views else ():
        try:
            prepared[name] = feature_set.prepare(everyone, None)
        except (TypeError, ValueError) as error:
            notices.warn(f"{name!r} is not drawn, as it cannot be made without labels: {error}")
    for name, parts in plan.unions.items():
        if all(part in prepared for part in parts):
            prepared[name] = concatenated([prepared[part] for part in parts])
    tables = []
    for name, features in prepared.items():
        for view in views:
            x, y = project(features.values, view, seed=plan.seed).T
            columns = {"sample": labels.index, "features": name, "method": view, "x": x, "y": y}
            tables.append(pd.DataFrame(columns | {"label": labels.to_numpy()}))
    return pd.concat(tables, ignore_index=True) if tables else None


def _procedure(plan: _Plan, *, grouped: bool) -> str:
    text = (
        f"Classifiers ({', '.join(plan.models)}) were scored by {plan.folds.max() + 1}-fold "
        f"cross-validation{' with each group kept in one fold' if grouped else ''}. Imputation, "
        "scaling and any transformation were fitted on each fold's training samples, and "
        f"penalties and probability calibration on {INNER_FOLDS} inner folds of those samples."
    )
    if plan.batches is not None:
        text += " Training samples were weighted to give each batch the same mix of classes."
    if plan.candidates:
        text += (
            f" For the headline, the inner folds also chose the feature set and model, by "
            f"{plan.select_by.replace('_', ' ').replace('auc', 'AUC')} (Varma and Simon 2006)."
        )
    return text
