"""Regions of tissue in which the same proteins are secreted and felt."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.downstream.results import Result
from assaykit.activity.downstream.tissue import (
    DEFAULT_FDR,
    Tissue,
    TissueOptions,
    check_fdr,
    neighbour_correlations,
    read_tissue,
)
from assaykit.compute.threads import library_threads
from assaykit.errors import UsageError
from assaykit.report.figures import thinned

MAX_CHOSEN_PATTERNS = 8
SPOTS_FITTED = 10_000
DOMINANCE = 2
_WEAKEST_PATTERN = 0.1


@dataclass(frozen=True, repr=False)
class Patterns(Result):
    """``table`` has each protein's test and pattern; ``weights`` is kept proteins × patterns;
    ``spots`` has each spot's position and the strength of each pattern there.
    """

    weights: pd.DataFrame
    spots: pd.DataFrame
    fdr: float
    geometry: dict[str, Any]
    files: ClassVar = {"table": "proteins.tsv", "weights": "weights.tsv", "spots": "patterns.tsv"}


def patterns(
    scores: Any,
    expression: Any = None,
    *,
    k: int | None = None,
    fdr: float = DEFAULT_FDR,
    **options: Unpack[TissueOptions],
) -> Patterns:
    """Find proteins that are active where neighbours express them, and the regions they share.

    A protein is kept if max(z, 0) has Spearman's r > 0.05 with its weighted expression in the
    neighbours, given sequencing depth, and passes a test against shifts in space. The kept
    proteins' activity is factorised by NMF. A protein belongs to a pattern if its weight there is
    twice any other.

    Parameters
    ----------
    scores
        A result of ``spots``, or its folder.
    expression
        The counts that were scored. None reads the files that a folder's run recorded.
    k
        The number of patterns. None takes as many as the neighbours' covariance supports.
    fdr
        The false discovery rate below which a protein is kept.
    **options
        ``radius``, ``microns_per_pixel``, ``spot_pitch``, ``slide``, ``samples``, ``layer``,
        ``gene_map`` and ``seed``.

    Examples
    --------
    >>> from assaykit.activity.downstream import simulate
    >>> tissue = simulate.niches()
    >>> patterns(tissue.scores, tissue.counts).weights.shape
    (6, 2)
    """
    check_fdr(fdr)
    if k is not None and k < 1:
        raise UsageError(f"--k must be at least 1, not {k}.")
    tissue = read_tissue(scores, expression, options)
    table = neighbour_correlations(tissue, fdr)
    kept = np.flatnonzero(table["significant"])
    weights, strengths = np.empty((0, 0)), np.empty((len(tissue.obs), 0))
    if k and k > len(kept) > 0:
        notices.warn(f"Only {len(kept)} proteins were kept, so there are fewer patterns than {k}.")
    if len(kept):
        activity = tissue.activity[kept]
        weights, strengths = _factorise(
            activity, min(k or _count(activity, tissue), len(kept)), tissue.seed
        )
    names = [f"pattern_{number}" for number in range(1, weights.shape[1] + 1)]
    table["pattern"] = pd.array([None] * len(table), dtype="Int64")
    if len(kept):
        ordered = np.sort(np.pad(weights, ((0, 0), (1, 0))), axis=1)
        belongs = (ordered[:, -1] >= DOMINANCE * ordered[:, -2]) & (ordered[:, -1] > 0)
        table.loc[kept[belongs], "pattern"] = weights.argmax(axis=1)[belongs] + 1
    table["group"] = table.pop("group")
    spots = tissue.layout.positions(tissue.obs.index)
    return Patterns(
        table.sort_values("pvalue", kind="stable", ignore_index=True),
        pd.DataFrame(weights, tissue.proteins[kept].rename("protein"), names),
        spots.assign(**dict(zip(names, strengths.T, strict=True))),
        fdr,
        tissue.layout.facts,
    )


def _count(activity: np.ndarray, tissue: Tissue) -> int:
    """The axes that hold a tenth as much covariance between neighbours as the first.

    A spot's own noise is not shared with its neighbours, so it adds no axis.
    """
    covariance = np.zeros((len(activity), len(activity)))
    means, spreads = activity.mean(axis=1), activity.std(axis=1)
    for slide in tissue.layout.slides:
        fields = (activity.T[slide.rows] - means) / spreads
        covariance += fields.T @ (slide.weights(tissue.layout.radius) @ fields)
    sizes = np.linalg.eigvalsh(covariance)
    return int(np.clip((sizes > _WEAKEST_PATTERN * sizes[-1]).sum(), 1, MAX_CHOSEN_PATTERNS))


def _factorise(activity: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Proteins × patterns and spots × patterns, the latter with a root mean square of 1."""
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    model = NMF(min(count, activity.shape[1]), init="nndsvda", tol=1e-3, random_state=seed)
    fitted = thinned(activity.shape[1], SPOTS_FITTED)
    # The products are thin: on several threads, NumPy's and SciPy's pools only hinder each other.
    with library_threads(1), warnings.catch_warnings():
        # A spare pattern drifts for long without improving the fit.
        warnings.simplefilter("ignore", ConvergenceWarning)
        strengths = model.fit_transform(activity.T[fitted])
        if len(fitted) < activity.shape[1]:
            strengths = model.transform(activity.T)
    sizes = np.sqrt((strengths**2).mean(axis=0, dtype=float))
    weights = model.components_.T * sizes
    order = np.argsort(-(weights**2).sum(axis=0), kind="stable")
    order = order[sizes[order] > 0]
    return weights[:, order], strengths[:, order] / sizes[order]
