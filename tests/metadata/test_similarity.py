import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from assaykit import InputError
from assaykit.compute.threads import use_threads
from assaykit.metadata import near_duplicates, similarity, similarity_gpu


def naive_components(vectors, threshold):
    unit = vectors.astype(float)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True).clip(1e-300)
    return connected_components(unit @ unit.T >= threshold, directed=False)[1]


def clusters(rows, width, seed=0):
    """Clusters whose inner cosines straddle 0.98, at many lengths."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(rows // 4 + 1, width)) / np.arange(1, width + 1) ** rng.random()
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    noise = rng.normal(size=(rows, width)) * 0.145 / width**0.5
    return (centres[rng.integers(len(centres), size=rows)] + noise) * rng.uniform(0.1, 9, (rows, 1))


@given(
    st.integers(0, 700),
    st.integers(1, 90),
    st.sampled_from([0.5, 0.9, 0.98, 0.999]),
    st.sampled_from(["f4", "f8", "f2"]),
)
def test_components_equal_brute_force(rows, width, threshold, dtype):
    vectors = clusters(rows, width, rows).astype(dtype)
    vectors[::97] = 0
    found = near_duplicates(vectors, threshold=threshold)
    assert found.tolist() == naive_components(vectors, threshold).tolist()


def test_real_embeddings(shared):
    with gzip.open(shared / "metadata/reference_embeddings_mpnet.npy.gz") as file:
        vectors = np.load(file)
    assert (near_duplicates(vectors) == naive_components(vectors, 0.98)).all()


def test_pairs_a_hair_from_the_threshold():
    angles = np.arccos([1, 0.98 + 1e-10, 0.98 - 1e-10]) * [1, 1, -1]
    assert near_duplicates(np.column_stack([np.cos(angles), np.sin(angles)])).tolist() == [0, 0, 1]
    assert near_duplicates([[0.1, 0.7, 0.3]] * 2, threshold=1).tolist() == [0, 0]


def test_each_pair_comes_once_whatever_the_tiles_threads_and_merges(monkeypatch):
    vectors = clusters(900, 60).astype("f4")
    unit = vectors / np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    expected = np.argwhere(np.triu(unit @ unit.T >= 0.98, 1)).tolist()
    monkeypatch.setattr(similarity, "TILE", 37)
    monkeypatch.setattr(similarity, "PAIRS_PER_MERGE", 10)
    with use_threads(2):
        pairs = np.hstack(list(similarity.similar_pairs(vectors, 0.98)))
        assert (near_duplicates(vectors) == naive_components(vectors, 0.98)).all()
    assert sorted(np.sort(pairs.T).tolist()) == expected


@pytest.mark.parametrize("vectors", [["a", "b"], [[1, np.nan], [1, 2]], [1.0, 2.0]])
def test_bad_vectors(vectors):
    with pytest.raises(InputError):
        near_duplicates(vectors)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_gpu_finds_each_pair_once_across_panels(any_gpu, monkeypatch, dtype):
    vectors = clusters(500, 64).astype(dtype)
    vectors[::97], vectors[100:140] = 0, vectors[1]
    for name, value in {"PANEL_VALUES": 64 * 190, "TILE_VALUES": 9000, "MOST_PAIRS": 300}.items():
        monkeypatch.setattr(similarity_gpu, name, value)
    on_cpu, on_gpu = (
        sorted(np.sort(np.hstack([*similarity.similar_pairs(vectors, 0.98, name)]).T).tolist())
        for name in ("numpy", "cupy")
    )
    assert on_gpu == on_cpu
    vectors[444, 3] = np.nan
    with pytest.raises(InputError, match="Vector 444"):
        near_duplicates(vectors, backend="cupy")
