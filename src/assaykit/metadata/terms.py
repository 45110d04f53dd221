"""Score many labels at once, such as ontology terms, each of them 1, -1 or 0 for unknown."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.metadata.classifier import TextClassifier, term_matrix
from assaykit.metadata.diagnostics import precision_over_prevalence
from assaykit.metadata.encoder import DEFAULT_MODEL
from assaykit.validation.labels import group_codes
from assaykit.validation.splits import balanced_folds

MIN_POSITIVE_GROUPS = 3


def study_weights(groups: np.ndarray) -> np.ndarray:
    """1 / the size of each sample's study."""
    return 1 / np.bincount(groups)[groups]


def study_folds(labels: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """Folds of whole studies, stratified by each sample's rarest positive label."""
    commonness = np.where(labels == 1, (labels == 1).sum(axis=0), len(labels) + 1)
    return balanced_folds(commonness.argmin(axis=1), groups, n_folds=n_folds, seed=seed)


def score_terms(
    texts: Any,
    labels: pd.DataFrame,
    groups: Any,
    *,
    model: str | None = DEFAULT_MODEL,
    folds: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """Cross-validate many labels at once, on folds of whole studies.

    Samples are weighted by 1 / the size of their study, in training and in scoring. A label needs
    positives in three studies to be scored.

    Parameters
    ----------
    texts, groups
        Each sample's text and study.
    labels
        Samples × labels, holding 1, -1, or 0 for unknown.
    model, folds, seed
        The embedding model or ``"none"``, the number of folds, and their seed.

    Returns
    -------
    A row per label: ``studies`` with a positive, ``prevalence``, out-of-fold
    ``average_precision``, and ``log2_ratio``, log₂(average precision / prevalence).

    References
    ----------
    Hawkins et al. (2022), Nature Communications 13:6736.

    Examples
    --------
    >>> texts = [f"{organ} biopsy {n}" for n in range(9) for organ in ("liver", "lung")]
    >>> labels = pd.DataFrame({"liver": [1, -1] * 9})
    >>> score_terms(texts, labels, np.arange(18) // 2, model="none")["log2_ratio"].round(2).tolist()
    [1.0]
    """
    texts = texts if isinstance(texts, pd.Series) else pd.Series(list(texts), labels.index)
    matrix, members = term_matrix(labels, texts), group_codes(groups, texts)
    studies = np.array([len(np.unique(members[column == 1])) for column in matrix.T])
    enough = (studies >= MIN_POSITIVE_GROUPS) & (matrix == -1).any(axis=0)
    if not enough.any():
        raise InputError(f"No label has negatives, and positives in {MIN_POSITIVE_GROUPS} studies.")
    left_out = labels.columns[~enough]
    notices.dropped("labels with too few studies", len(left_out), listing(left_out))
    matrix, weights = matrix[:, enough], study_weights(members)
    fold_of, chances = study_folds(matrix, members, folds, seed), np.empty(matrix.shape)
    for held in (fold_of == fold for fold in np.unique(fold_of)):
        classifier = TextClassifier(model, weights="counts")
        classifier.fit(texts[~held].tolist(), matrix[~held], sample_weight=weights[~held])
        chances[held] = classifier.predict_proba(texts[held])
    scores = [
        precision_over_prevalence(column[known] == 1, chance[known], weights[known])
        for column, chance, known in zip(matrix.T, chances.T, matrix.T != 0, strict=True)
    ]
    table = pd.DataFrame(scores, pd.Index(labels.columns[enough], name="label"))
    table.insert(0, "studies", studies[enough])
    return table
