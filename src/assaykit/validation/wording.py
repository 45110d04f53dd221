"""What an assessment says in words: its findings, cautions and methods."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import listing
from assaykit.validation.assessment import (
    BASELINE,
    BATCH_ALONE,
    MAJORITY,
    SELECTED,
    SOFT_GUESS,
    Assessment,
    Key,
)
from assaykit.validation.metrics import POOLED_AUC

# With fewer comparisons, one run in 32 or more gets them all right by luck.
FEWEST_COMPARED = 6
_METRIC_TITLES = {
    "auc": "AUC",
    "pooled_auc": "pooled AUC",
    "brier": "Brier score",
    "f1": "F1",
    "macro_f1": "macro F1",
    "weighted_f1": "weighted F1",
}


_WITHIN_BATCHES = (
    ". AUC counted only pairs of samples from one batch and fold, and the other metrics weighted "
    "the samples to give each such stratum the same mix of classes"
)


def metric_title(metric: str) -> str:
    """A metric's name in a sentence."""
    return _METRIC_TITLES.get(metric, metric.replace("_", " "))


def key_title(key: Key) -> str:
    """A feature set and model in a sentence or on an axis."""
    if key == SELECTED:
        return "selected within each fold"
    return key[0] if key[1] == BASELINE else f"{key[1]} on {key[0]}"


def with_interval(row: Any, sign: str = "") -> str:
    """A ``value`` with its ``low`` and ``high``; ``sign`` is "+" for a difference."""
    value, low, high = (f"{row[name]:{sign}.3f}" for name in ("value", "low", "high"))
    return f"{value} (95% interval {low} to {high})"


def findings(result: Assessment) -> list[str]:
    """The headline score, how it stands against each baseline, and how it was chosen."""
    lead, scores, guess = result.lead_metric, result.scores(), result.scores(MAJORITY)["value"]
    classes = [repr(str(name)) for name in result.classes]
    task = f"{classes[1]} against {classes[0]}" if len(classes) == 2 else f"{len(classes)} classes"
    size, compared = f"{len(result.samples):,} held-out samples", _compared(result)
    if result.batches is not None and compared.sum() < len(result.samples):
        size = f"{compared.sum():,} of the {size}"
    elif result.groups is not None:
        size += f" from {len(pd.unique(result.groups)):,} groups"
    if result.batches is not None and not compared.all():
        task = f"{np.count_nonzero(compared)} of the {task}"
    within = " within batches" * (result.batches is not None)
    sentences = [
        f"For {task}, {metric_title(lead)}{within} is {with_interval(scores.loc[lead])} on "
        f"{size}; guessing scores {guess[lead]:.3f}."
    ]
    # Calling every sample the commonest class cannot move these two from chance.
    fair = "auc" if lead == "auc" else "balanced_accuracy"
    if within and (fewest := compared.sum() - compared.max()) < FEWEST_COMPARED:
        sentences.append(
            f"Only {fewest} of those {'is' if fewest == 1 else 'are'} outside the commonest class, "
            "so that cannot be told from chance."
        )
    elif scores.loc[fair, "low"] <= guess[fair]:
        sentences.append("That cannot be told from chance.")
    others = ["balanced_accuracy", "accuracy" if len(classes) == 2 else "weighted_f1"]
    listed = (
        f"{metric_title(m)} is {scores['value'][m]:.3f} (guessing: {guess[m]:.3f})" for m in others
    )
    sentences.append("B" + " and ".join(listed)[1:] + ".")
    if "soft_accuracy" in scores.index:
        sentences.append(
            f"Accepting adjacent classes gives {scores['value']['soft_accuracy']:.3f}; always "
            f"naming one class gives {result.value('soft_accuracy', SOFT_GUESS):.3f}."
        )
    return sentences + _against_baselines(result) + _about_selection(result)


def _compared(result: Assessment) -> np.ndarray:
    """How many samples of each class count towards the scores."""
    truth = result.truths[0]
    return np.bincount(truth.codes[truth.weights > 0], minlength=len(truth.classes))


def _best(result: Assessment, keys: list[Key]) -> Key:
    table = result.metrics[result.metrics["metric"] == result.lead_metric]
    values = table.set_index(["features", "model"])["value"]
    return max(keys, key=lambda key: values[key])


def _against_baselines(result: Assessment) -> list[str]:
    lead, sentences = result.lead_metric, []
    fitted = [key for key in result.baselines if key in result.fitted]
    if result.batches is not None:
        fitted, alone = [key for key in fitted if key != BATCH_ALONE], ""
        if BATCH_ALONE in result.calls:
            alone = f" (the batch alone scores {result.value(POOLED_AUC, BATCH_ALONE):.3f})"
        right = np.trace(counts := result.confusion().to_numpy()) / counts.sum()
        sentences.append(
            f"Over all samples, where batch effects can help or harm, AUC is "
            f"{result.value(POOLED_AUC):.3f}{alone} and accuracy is {right:.3f}."
        )
    for name in dict.fromkeys(features for features, _ in fitted):
        best = _best(result, [key for key in fitted if key[0] == name])
        gain = result.difference(result.headline, best, metrics=[lead]).loc[lead]
        sentences.append(
            f"The baseline {name!r} has {metric_title(lead)} {result.value(lead, best):.3f}. The "
            f"gain over it is {with_interval(gain, '+')}"
            + ("." if gain.low > 0 else ", so it may explain the whole result.")
        )
    return sentences


def _about_selection(result: Assessment) -> list[str]:
    if result.selection is None:
        return []
    chosen = result.selection.value_counts(["features", "model"])
    pairs = [key for key in result.calls if key != SELECTED and key not in result.baselines]
    best = _best(result, pairs)
    return [
        f"Each fold chose among {len(pairs)} candidates on its training samples alone, most often "
        f"{key_title(chosen.index[0])} ({chosen.iloc[0]} of {chosen.sum()}). The best in "
        f"hindsight is {key_title(best)}, at {result.value(result.lead_metric, best):.3f}; "
        "picking it afterwards flatters."
    ]


def score_cautions(result: Assessment) -> list[str]:
    """What could make the scores wrong, for the top of a report."""
    cautions = [
        "The intervals show the luck of which samples were drawn. They say nothing about another "
        "cohort, laboratory or platform."
    ]
    if result.groups is None:
        cautions.append(
            "Samples were treated as independent. If several come from one patient, animal or "
            "project, the scores are too high: name that column with --group-by."
        )
    if result.batches is None and len(result.classes) == 2:
        if result.scores().loc["auc", "high"] < 0.5:
            cautions.append(
                "The AUC is well below 0.5, which is no evidence of a signal. It happens when "
                "folds or batches differ in their mix of classes; name any batch with --batch."
            )
    counts, names = _compared(result), np.array(list(map(str, result.classes)))
    if result.batches is not None and counts.sum() < len(result.samples):
        cautions.append(
            f"{len(result.samples) - counts.sum():,} of the {len(result.samples):,} samples were "
            "held out with no sample of another class from their batch, so they count only "
            "towards the pooled AUC."
            + f" That leaves {listing(names[counts == 0].tolist())} unscored."
            * (not counts.all())
        )
    if (fewest := counts[counts > 0].min()) < 20:
        rarest = str(names[counts == fewest][0])
        cautions.append(f"The rarest class, {rarest!r}, has only {fewest} scored samples.")
    return cautions


def score_methods(result: Assessment) -> str:
    """A paragraph for a paper's methods."""
    unit = "samples" if result.groups is None else "whole groups"
    pooled = "pooled over folds" if result.is_cross_validated else "of the test set"
    repeats = len(result.calls[result.headline])
    return (
        f"{result.procedure} Metrics were computed on the held-out predictions {pooled}"
        + (f", and averaged over {repeats} shuffles" if repeats > 1 else "")
        + _WITHIN_BATCHES * (result.batches is not None)
        + f". 95% intervals span the central {result.share_of_draws:.1%} of {result.n_draws:,} "
        f"bootstrap draws of {unit}, the same draws for every model (Field and Welsh 2007)"
        + ", which allows for the training samples that folds share" * result.is_cross_validated
        + ". The trivial baseline calls every sample the commonest class."
    ).strip()
