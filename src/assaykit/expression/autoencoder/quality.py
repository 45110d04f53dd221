"""How well an embedding of held-out samples keeps their geometry."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit.compute.blocks import run_blocks
from assaykit.errors import InputError, check_choice
from assaykit.expression.autoencoder.distances import sample_distances
from assaykit.expression.autoencoder.settings import METRICS

MOST_SAMPLES = 2000
FEWEST_SAMPLES = 5


def embedding_quality(
    X: Any,
    embeddings: Mapping[str, Any],
    *,
    metric: str = "euclidean",
    n_neighbors: int = 10,
    seed: int = 0,
) -> pd.DataFrame:
    """Compare the distances between samples in gene space with those in each embedding.

    Parameters
    ----------
    X
        Samples × genes. Give samples that the embeddings were not fitted on. Of more than 2,000,
        that many are drawn with ``seed``.
    embeddings
        Samples × dimensions, by name. DataFrames are joined to a DataFrame X by sample.
    metric
        ``euclidean``, ``cosine`` or ``pearson``, in both spaces.
    n_neighbors
        The size k of a neighbourhood. It is lowered to under half the number of samples.

    Returns
    -------
    One row per embedding, with these columns.

    ``neighbor_recall``
        The share of a sample's k nearest neighbours that stay among its k nearest.
    ``trustworthiness``
        1 less a penalty for latent neighbours that are far in gene space (Venna and Kaski 2001).
    ``distance_correlation``
        Spearman's correlation between the distances of all pairs in the two spaces.
    ``h0_distance``
        The mean gap between the sorted edges of the two minimum spanning trees, each in units of
        its space's mean distance. Lower is better.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 6))
    >>> embedding_quality(X, {"doubled": 2 * X}).round(3).iloc[0].tolist()
    [1.0, 1.0, 1.0, 0.0]
    """
    check_choice("metric", metric, METRICS)
    count = len(X)
    if count < FEWEST_SAMPLES:
        raise InputError(f"Quality needs at least {FEWEST_SAMPLES} samples, not {count}.")
    rows = np.sort(np.random.default_rng(seed).permutation(count)[:MOST_SAMPLES])
    k = min(n_neighbors, (len(rows) - 1) // 2)
    spaces = [sample_distances(np.asarray(X), metric, rows=rows)]
    for name, latent in embeddings.items():
        if isinstance(X, pd.DataFrame) and isinstance(latent, pd.DataFrame):
            latent = latent.reindex(X.index)
        latent = np.asarray(latent)
        if len(latent) != count or not np.isfinite(latent).all():
            raise InputError(f"The embedding {name!r} needs coordinates for all {count:,} samples.")
        spaces.append(sample_distances(latent, metric, rows=rows))
    truth, *others = run_blocks(_Geometry, spaces)
    scores = {name: truth.compare(other, k) for name, other in zip(embeddings, others, strict=True)}
    return pd.DataFrame.from_dict(scores, orient="index").rename_axis("embedding")


class _Geometry:
    """The summaries of one distance matrix that the measures compare."""

    def __init__(self, distances: NDArray) -> None:
        from scipy.cluster.hierarchy import linkage
        from scipy.spatial.distance import squareform

        pairs = squareform(distances, checks=False)
        ranks = _centred_ranks(pairs)
        self.pair_ranks = ranks / (np.linalg.norm(ranks) or np.nan)
        # Single linkage merges at the lengths of the spanning tree's edges, in rising order.
        self.tree_edges = linkage(pairs, "single")[:, 2] / (pairs.mean(dtype=float) or np.nan)
        np.fill_diagonal(distances, np.inf)
        self.nearest_first = _stable_order(distances)

    def compare(self, latent: "_Geometry", k: int) -> dict[str, float]:
        n = len(self.nearest_first)
        true_rank = np.empty_like(self.nearest_first)
        np.put_along_axis(true_rank, self.nearest_first, np.arange(1, n + 1)[None], axis=1)
        excess = np.take_along_axis(true_rank, latent.nearest_first[:, :k], axis=1) - k
        return {
            "neighbor_recall": float((excess <= 0).mean()),
            "trustworthiness": 1 - 2 * excess.clip(min=0).sum() / (n * k * (2 * n - 3 * k - 1)),
            "distance_correlation": float(self.pair_ranks @ latent.pair_ranks),
            "h0_distance": float(np.abs(self.tree_edges - latent.tree_edges).mean()),
        }


def _stable_order(distances: NDArray[np.float32]) -> NDArray:
    """``argsort(kind="stable")`` by a far quicker plain sort: distances order as their bits do."""
    keys = np.abs(distances).view(np.int32).astype(np.int64)
    keys <<= 32
    keys |= np.arange(keys.shape[-1])
    keys.sort()
    return keys.astype(np.int32)


def _centred_ranks(distances: NDArray[np.float32]) -> NDArray:
    order = _stable_order(distances)
    edges = np.flatnonzero(np.diff(distances[order], prepend=-1, append=-1))
    ranks = np.empty(len(order))
    ranks[order] = np.repeat((edges[:-1] + edges[1:] - len(order)) / 2, np.diff(edges))
    return ranks
