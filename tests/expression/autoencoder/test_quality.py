import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.manifold import trustworthiness
from sklearn.neighbors import kneighbors_graph

from assaykit import InputError
from assaykit.expression.autoencoder.quality import embedding_quality

X = np.random.default_rng(0).normal(size=(60, 12))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_measures_equal_the_libraries(metric):
    spaces = [X, X[:, :4]]
    pairs = [pdist(points, metric) for points in spaces]
    graphs = [kneighbors_graph(points, 10, metric=metric) for points in spaces]
    edges = [np.sort(minimum_spanning_tree(squareform(d)).data) / d.mean() for d in pairs]
    # scikit-learn measures the embedding by Euclidean distance, which orders unit rows as cosine.
    latent = spaces[1] / (np.linalg.norm(spaces[1], axis=1)[:, None] if metric == "cosine" else 1)
    expected = {
        "neighbor_recall": graphs[0].multiply(graphs[1]).sum() / 600,
        "trustworthiness": trustworthiness(X, latent, n_neighbors=10, metric=metric),
        "distance_correlation": spearmanr(*pairs).statistic,
        "h0_distance": np.abs(edges[0] - edges[1]).mean(),
    }
    ours = embedding_quality(X, {"four": spaces[1]}, metric=metric).loc["four"]
    assert ours.to_dict() == pytest.approx(expected, rel=1e-5)


def test_embeddings_are_joined_by_sample():
    table = pd.DataFrame(X)
    assert embedding_quality(table, {"same": table[::-1]}).loc["same", "neighbor_recall"] == 1
    with pytest.raises(InputError, match="'short' needs coordinates for all 60"):
        embedding_quality(table, {"short": table[1:]})


def test_few_samples_shrink_the_neighbourhood():
    assert embedding_quality(X[:7], {"other": X[7:14]}).loc["other", "neighbor_recall"] < 1
    with pytest.raises(InputError, match="at least 5 samples"):
        embedding_quality(X[:4], {"same": X[:4]})


def test_tied_distances_share_their_rank():
    lattice = np.random.default_rng(0).integers(3, size=(32, 4)).astype(float)
    ours = embedding_quality(lattice, {"two": lattice[:, :2]}).loc["two", "distance_correlation"]
    assert ours == pytest.approx(spearmanr(pdist(lattice), pdist(lattice[:, :2])).statistic)
