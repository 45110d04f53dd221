"""Borderline-SMOTE: synthetic minority points near the class boundary, for training alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assaykit.errors import InputError
from assaykit.notices import warn


class TrainingPoints(np.ndarray):
    """Latent points of which some are synthetic. The autoencoder refuses to decode them."""


@dataclass(frozen=True)
class Balanced:
    """The real rows in their order, then the synthetic ones."""

    points: NDArray
    labels: NDArray
    synthetic: NDArray[np.bool_]
    #: Per row, what gives every class the same total. All 1 where oversampling was enough.
    weights: NDArray[np.float64]
    #: The real rows that synthetic points may start from.
    danger: NDArray[np.intp]


def borderline_smote(
    latent: Any, labels: Any, *, k_neighbors: int = 5, m_neighbors: int = 10, seed: int = 0
) -> Balanced:
    """Oversample each smaller class to the size of the largest (Han et al. 2005).

    A point is in danger when at least half, but not all, of its ``m_neighbors`` nearest points
    are of other classes. Each synthetic point lies between a point in danger and one of its
    ``k_neighbors`` nearest in its own class. A class with no point in danger, or too few points,
    gets a warning and is balanced by ``weights`` alone.

    Parameters
    ----------
    latent
        Training samples × dimensions. Never include samples that you will test on.
    labels
        The class of each row. A Series is joined to a DataFrame by sample.

    Examples
    --------
    >>> latent = np.random.default_rng(0).normal(size=(100, 2))
    >>> balanced = borderline_smote(latent, ["tumour"] * 70 + ["normal"] * 30)
    >>> balanced.points.shape, int(balanced.synthetic.sum())
    ((140, 2), 40)
    """
    from imblearn.over_sampling import BorderlineSMOTE
    from sklearn.utils.class_weight import compute_sample_weight

    if hasattr(latent, "reindex") and hasattr(labels, "reindex"):
        labels = labels.reindex(latent.index).dropna()
    points, labels = np.asarray(latent, dtype=np.float64), np.asarray(labels)
    if len(points) != len(labels):
        raise InputError(f"There are {len(points):,} latent points but {len(labels):,} labels.")
    n_real = len(points)
    classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    largest = int(sizes.max())
    smaller = np.flatnonzero(sizes < largest)
    targets = {code: largest for code in smaller if sizes[code] > k_neighbors}
    danger = [np.empty(0, np.intp)]
    if targets and n_real > m_neighbors:
        sampler = BorderlineSMOTE(
            sampling_strategy=targets,
            k_neighbors=k_neighbors,
            m_neighbors=m_neighbors,
            random_state=seed,
        )
        points, codes = sampler.fit_resample(points, codes)
        danger += sampler.in_danger_indices.values()
    for code in np.flatnonzero(np.bincount(codes) < largest):
        reason = "no sample near the class boundary" if code in targets else "too few samples"
        warn(
            f"Borderline-SMOTE added nothing to class {str(classes[code])!r}, which has {reason}. "
            "Class weights balance it instead."
        )
    return Balanced(
        points=points.view(TrainingPoints),
        labels=classes[codes],
        synthetic=np.arange(len(points)) >= n_real,
        weights=compute_sample_weight("balanced", codes),
        danger=np.sort(np.concatenate(danger)),
    )
