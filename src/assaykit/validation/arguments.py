"""The arguments of ``compare``, checked and brought into one form."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, UsageError, check_choice
from assaykit.validation.assessment import BASELINE, SELECTED
from assaykit.validation.features import SCALES, FeatureSet
from assaykit.validation.labels import (
    identifiers,
    per_row,
    realigned,
    row_count,
    row_positions,
)
from assaykit.validation.lineage import known_batches
from assaykit.validation.models import KERNEL_ROWS, MODELS, Fitted, Workbench
from assaykit.validation.splits import given_folds, make_folds
from assaykit.validation.strata import joint_names

COMBINED = "combined"


def named_sets(
    given: Mapping[str, Any],
    scale: str | Mapping[str, str],
    *,
    components: int | None,
    baselines: Collection[str],
) -> dict[str, FeatureSet]:
    """Each set with its transformer, scaling and compression."""
    if not isinstance(given, Mapping) or not given:
        raise UsageError('feature_sets must name each table, as in {"genes": table}.')
    scales = dict.fromkeys(given, scale) if isinstance(scale, str) else scale
    for name, choice in scales.items():
        check_choice("A scaled feature set", name, given)
        check_choice("scale", choice, SCALES)
    for name in baselines:
        check_choice("A baseline", name, given)
    if components is not None and components < 1:
        raise UsageError(f"components must be at least 1, not {components}.")
    sets = {}
    for name, entry in given.items():
        is_pair = isinstance(entry, tuple) and len(entry) == 2 and hasattr(entry[1], "fit")
        data, transformer = entry if is_pair else (entry, None)
        if transformer is None and isinstance(data, pd.Series):
            data = data.to_frame()
        n_axes = None if name in baselines else components
        sets[name] = FeatureSet(name, data, transformer, scales.get(name, "columns"), n_axes)
    return sets


def concatenations(
    concatenate: bool | Mapping[str, Sequence[str]], names: list[str], baselines: Collection[str]
) -> dict[str, list[str]]:
    """The name and parts of each concatenation."""
    if not isinstance(concatenate, Mapping):
        parts = [name for name in names if name not in baselines]
        concatenate = {COMBINED: parts} if concatenate and len(parts) > 1 else {}
    for name, members in concatenate.items():
        if name in names:
            raise UsageError(f"{name!r} names both a feature set and a concatenation; rename one.")
        for member in members:
            check_choice("A concatenated feature set", member, names)
    return {name: list(members) for name, members in concatenate.items()}


def joined_rows(
    sets: dict[str, FeatureSet], labels: Any, groups: Any
) -> tuple[dict[str, FeatureSet], pd.Series, np.ndarray | None, pd.Series]:
    """Put everything in the labels' order, without the samples that no table has."""
    if isinstance(labels, str) or isinstance(groups, str):
        raise UsageError('Give labels and groups as values, such as sheet["label"], not as names.')
    inputs = (labels, *(each.data for each in sets.values()))
    first = next((each for each in inputs if isinstance(each, pd.Series | pd.DataFrame)), None)
    sets = {name: replace(each, data=realigned(each.data, first)) for name, each in sets.items()}
    groups = realigned(groups, first)
    indexes = {name: identifiers(each.data) for name, each in sets.items()}
    named = [index for index in indexes.values() if index is not None]
    order = identifiers(labels)
    if order is None and named and len(named[0]) == len(labels):
        order = named[0]
    kept = pd.Series(True, pd.RangeIndex(len(labels)) if order is None else order)
    if order is not None and named and (found := order.isin(named[0].append(named[1:]))).any():
        kept &= found
        notices.dropped("labelled samples without features", int((~found).sum()))
    rows = np.flatnonzero(kept)

    joined = {}
    for name, each in sets.items():
        if indexes[name] is not None and order is not None:
            positions = row_positions(indexes[name], order[rows], f"features {name!r}")
            notices.dropped(f"rows of {name!r} without a label", row_count(each.data) - len(rows))
        elif row_count(each.data) == len(labels):
            positions = None if kept.all() else rows
        else:
            raise InputError(
                f"The feature set {name!r} has {row_count(each.data):,} rows for {len(labels):,} "
                "labels. Give samples in rows, one for each label."
            )
        joined[name] = each if positions is None else each.take(positions)
    values, title = _kept(labels, kept, "labels"), getattr(labels, "name", None)
    labels = pd.Series(values, kept.index[rows], name=title).infer_objects()
    return joined, labels, None if groups is None else _kept(groups, kept, "groups"), kept


def _kept(values: Any, kept: pd.Series, what: str) -> np.ndarray:
    if identifiers(values) is None or identifiers(kept) is None:
        # Without identifiers, the index of ``kept`` is ours and must not reorder anything.
        rows = kept.to_numpy() if identifiers(kept) is None else kept
        values = per_row(values, rows, what, allow_missing=True)[kept.to_numpy()]
    return per_row(values, kept[kept], what)


def sample_batches(batches: Any, sets: dict[str, FeatureSet], kept: pd.Series) -> np.ndarray | None:
    """Each sample's batch, as given or as a correction knew it."""
    if isinstance(batches, str):
        if batches != "auto":
            raise UsageError('Give batches as values, such as sheet["batch"], not as a name.')
        found = [known_batches(each.data, each.transformer, name) for name, each in sets.items()]
        return joint_names([column for columns in found for column in columns])
    return None if batches is None else _kept(batches, kept, "batches")


def fold_table(
    folds: Any,
    labels: pd.Series,
    groups: Any,
    *,
    batches: Any,
    kept: pd.Series,
    repeats: int,
    seed: int,
) -> np.ndarray:
    """Repeats × samples."""
    if repeats < 1:
        raise UsageError(f"repeats must be at least 1, not {repeats}.")
    if isinstance(folds, int | np.integer):
        seeds = range(seed, seed + repeats)
        return np.array(
            [
                make_folds(labels, groups, n_folds=int(folds), batches=batches, seed=each)
                for each in seeds
            ]
        )
    if hasattr(folds, "get_n_splits") or isinstance(next(iter(folds)), tuple):
        rows = [folds]
    else:
        rows = [_kept(row, kept, "folds") for row in (folds if np.ndim(folds) == 2 else [folds])]
    if repeats not in (1, len(rows)):
        raise UsageError("Given folds cannot be shuffled; give one row of folds for each repeat.")
    return np.array([given_folds(row, labels, groups) for row in rows])


def chosen_models(
    models: Sequence[str] | Mapping[str, Any] | None, n_training: int
) -> dict[str, Callable[[Workbench], Fitted]]:
    """Each model's name and the function that fits it."""
    if isinstance(models, Mapping):
        chosen: dict[str, Any] = {
            name: partial(Workbench.estimator, prototype=model) for name, model in models.items()
        }
    else:
        names = list(MODELS) if models is None else [models] if isinstance(models, str) else models
        for name in names:
            check_choice("model", name, MODELS)
        too_large = [name for name in names if name.startswith("rbf") and n_training > KERNEL_ROWS]
        limit = f"take at most {KERNEL_ROWS:,} training samples, and there are {n_training:,}"
        if too_large and models is not None:
            raise InputError(f"The RBF SVMs {limit}. Choose other models.")
        notices.dropped("RBF SVMs", len(too_large), f"they {limit}")
        chosen = {name: MODELS[name] for name in names if name not in too_large}
    if not chosen or {BASELINE, SELECTED[1]} & set(chosen):
        raise UsageError("Give at least one model, and call none 'baseline' or 'selected'.")
    return chosen
