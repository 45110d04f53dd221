import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from assaykit import AssaykitWarning, InputError
from assaykit.expression.balancing import borderline_smote


def overlapping(sizes, gap=1.0):
    labels = np.repeat(list("abc"[: len(sizes)]), sizes)
    points = np.random.default_rng(0).normal(size=(len(labels), 2))
    return points + gap * np.repeat(np.arange(len(sizes)), sizes)[:, None], labels


def test_danger_is_at_least_half_but_not_all_other_neighbours():
    points, labels = overlapping([150, 40])
    nearest = cdist(points, points).argsort(axis=1)[:, 1:11]
    others = (labels[nearest] != labels[:, None]).sum(axis=1)
    assert {5, 10} <= set(others[labels == "b"])
    expected = np.flatnonzero((labels == "b") & (others >= 5) & (others < 10))
    np.testing.assert_array_equal(borderline_smote(points, labels).danger, expected)


def test_danger_on_breast_samples(shared):
    table = pd.read_csv(shared / "expression/tcga_brca_pca2_smote_danger.tsv.gz", sep="\t")
    balanced = borderline_smote(table[["pc1", "pc2"]], table["tumour"])
    np.testing.assert_array_equal(balanced.danger, np.flatnonzero(table["danger"]))


def test_synthetic_points_lie_between_a_danger_point_and_a_neighbour_of_its_class():
    points, labels = overlapping([90, 30])
    balanced = borderline_smote(points, labels)
    np.testing.assert_array_equal(balanced.points[~balanced.synthetic], points)
    assert set(balanced.labels[balanced.synthetic]) == {"b"}

    made, minority = np.asarray(balanced.points[balanced.synthetic]), points[labels == "b"]
    starts = np.repeat(points[balanced.danger], 5, axis=0)
    ends = minority[cdist(points[balanced.danger], minority).argsort(axis=1)[:, 1:6].ravel()]
    detour = cdist(made, starts) + cdist(made, ends) - np.linalg.norm(ends - starts, axis=1)
    assert detour.min(axis=1).max() < 1e-9


def test_every_class_reaches_the_largest():
    balanced = borderline_smote(*overlapping([80, 30, 20]))
    assert np.unique(balanced.labels, return_counts=True)[1].tolist() == [80, 80, 80]
    np.testing.assert_allclose(balanced.weights, 1)


@pytest.mark.parametrize(
    ("sizes", "gap", "reason"), [([80, 20], 50, "no sample near"), ([80, 4], 0, "too few")]
)
def test_weights_take_over_where_nothing_can_be_added(sizes, gap, reason):
    with pytest.warns(AssaykitWarning, match=reason):
        balanced = borderline_smote(*overlapping(sizes, gap))
    assert not balanced.synthetic.any()
    np.testing.assert_allclose(
        pd.Series(balanced.weights).groupby(balanced.labels).sum(), 0.5 * sum(sizes)
    )


def test_labels_are_joined_by_sample():
    points, labels = overlapping([60, 20])
    table, series = pd.DataFrame(points), pd.Series(labels)
    joined = borderline_smote(table, series[::-1])
    np.testing.assert_array_equal(joined.points, borderline_smote(points, labels).points)
    with pytest.raises(InputError, match="80 latent points but 79 labels"):
        borderline_smote(table, series[1:])
