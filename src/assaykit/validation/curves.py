"""ROC, precision-recall and calibration curves, as tables of bounded size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from assaykit.validation.metrics import Calls, Truth

MAX_POINTS = 1000
CALIBRATION_BINS = 10


def class_curves(
    truth: Truth, repeats: Sequence[Calls], weights: Any = None
) -> dict[str, pd.DataFrame]:
    """Curves of the positive class, or of each of many classes against the rest.

    With many classes, calibration describes the predicted class's probability. ``weights``
    are the rows' in each repeat, if not those of ``truth``.
    """
    probability = np.vstack([calls.probability for calls in repeats])
    codes = np.tile(truth.codes, len(repeats))
    weights = np.concatenate(weights or [truth.weights] * len(repeats))
    two = len(truth.classes) == 2
    table = pd.concat(
        {
            truth.classes[code]: _thresholds(probability[:, code], codes == code, weights)
            for code in range(two, len(truth.classes))
        },
        names=["class"],
    ).reset_index("class")
    shown = 1 if two else np.concatenate([calls.predicted for calls in repeats])
    claimed = probability[np.arange(len(codes)), shown]
    return {
        "roc": table[["class", "threshold", "false_positive_rate", "recall"]].reset_index(
            drop=True
        ),
        "precision_recall": table[["class", "threshold", "recall", "precision"]]
        .dropna()
        .reset_index(drop=True),
        "calibration": _calibration(claimed, codes == shown, weights / len(repeats)),
    }


def _thresholds(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """Rates when samples at or above each threshold are called, from calling none."""
    levels, steps = np.unique(-scores, return_inverse=True)
    hits, false_alarms = (
        np.append(0, np.bincount(steps, weights * side).cumsum()) for side in (positive, ~positive)
    )
    with np.errstate(invalid="ignore"):
        table = pd.DataFrame(
            {
                "threshold": np.append(np.inf, -levels),
                "false_positive_rate": false_alarms / false_alarms[-1],
                "recall": hits / hits[-1],
                "precision": hits / (hits + false_alarms),
            }
        )
    if len(table) <= MAX_POINTS:
        return table
    # Even steps along the ROC curve keep its corner however rare the class is.
    length = table[["false_positive_rate", "recall"]].sum(axis=1).to_numpy()
    return table.iloc[np.unique(np.searchsorted(length, np.linspace(0, length[-1], MAX_POINTS)))]


def _calibration(claimed: np.ndarray, happened: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    bins = np.minimum(claimed * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    total, predicted, observed = (
        np.bincount(bins, weights * each) for each in (1, claimed, happened)
    )
    used = total > 0
    return pd.DataFrame(
        {
            "predicted": predicted[used] / total[used],
            "observed": observed[used] / total[used],
            "samples": total[used],
        }
    )
