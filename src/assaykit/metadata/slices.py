"""Scores on parts of the test set, which show where a model is weak."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from assaykit.metadata.diagnostics import ceiling_chances, guessing_f1
from assaykit.metadata.fitting import held_notices
from assaykit.metadata.model import TextModel
from assaykit.validation.intervals import bootstrap

SLICE_METRICS = ["precision", "recall", "f1", "macro_f1", "accuracy"]
SIMILARITY_BANDS = (0.6, 0.7, 0.8, 0.9)
_NAMES_HUMANS = re.compile(r"\b(?:humans?|patients?|homo sapiens)\b", re.IGNORECASE)


class Slice(NamedTuple):
    """Some rows with each model's probabilities, and the number of samples that each counts for."""

    name: str
    rows: pd.DataFrame
    chances: dict[str, np.ndarray]
    weights: Any = None


def _masks(pairs: pd.DataFrame, model: TextModel) -> dict[str, Any]:
    masks = {}

    def both_ways(mask: pd.Series, yes: str, no: str) -> None:
        if mask.any():
            masks.update({yes: mask, no: ~mask})

    both_ways(pairs["shares_project"], "project also in training", "project not in training")
    if model.classes[-1] in ("human", "positive"):
        both_ways(pairs["text"].str.contains(_NAMES_HUMANS), "names a human outright", "indirect")
    fields = model.text_fields or {}
    for tag in fields if len(fields) > 1 else ():
        has_field = pairs["filled"].map(lambda tags, tag=tag: tag in tags.split(";"))
        both_ways(
            has_field, f"with {' or '.join(fields[tag])}", f"without {' or '.join(fields[tag])}"
        )
    both_ways(pairs["conflicting"], "text has several labels", "text has one label")
    edges = (0, *SIMILARITY_BANDS, 1)
    band = np.digitize(pairs["similarity"], SIMILARITY_BANDS)
    for at in range(len(edges) - 1):
        masks[f"nearest training text at cosine {edges[at]:g} to {edges[at + 1]:g}"] = band == at
    return masks


def slices_of(
    samples: pd.DataFrame, pairs: pd.DataFrame, chances: dict[str, np.ndarray], model: TextModel
) -> Iterator[Slice]:
    """The whole test set with its ceilings, then its parts. ``chances`` are those of ``pairs``."""
    yield Slice(
        "all distinct texts",
        pairs,
        chances | {"ceiling": ceiling_chances(pairs, pairs, model.classes)},
    )
    ceiling = ceiling_chances(samples, pairs, model.classes)
    yield Slice("all samples", pairs, chances | {"ceiling": ceiling}, pairs["samples"].to_numpy())
    for name, mask in _masks(pairs, model).items():
        if (chosen := np.asarray(mask, bool)).any():
            yield Slice(name, pairs[chosen], {key: each[chosen] for key, each in chances.items()})


def slice_scores(part: Slice, classes: list[str], seed: int) -> pd.DataFrame:
    """A row per model and metric, beside the F1 that always giving one answer scores there."""
    labels, groups = part.rows["label"], part.rows["group"]
    options = {"classes": classes, "metrics": SLICE_METRICS, "weights": part.weights, "seed": seed}
    # Each row shows its number of groups, in place of a warning for every small slice.
    with held_notices():
        scores = {
            model: bootstrap(labels.to_numpy(), chances, groups.to_numpy(), **options)
            for model, chances in part.chances.items()
        }
    table = pd.concat(scores, names=["model"]).reset_index()
    table.insert(0, "slice", part.name)
    table.insert(2, "n", len(labels) if part.weights is None else part.weights.sum())
    table.insert(3, "groups", groups.nunique())
    return table.assign(guessing_f1=guessing_f1(labels, classes, part.weights))
