import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assaykit import AssaykitWarning, InputError
from assaykit.validation import class_order, make_folds, split
from assaykit.validation.splits import given_folds


def projects(n_groups=300, seed=0):
    """Groups of very unequal size, most of them of one class."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_groups), rng.zipf(1.8, n_groups).clip(max=60))
    return (rng.random(len(groups)) < rng.beta(0.2, 0.6, n_groups)[groups]).astype(int), groups


def test_holdout_keeps_groups_whole_and_classes_in_proportion():
    labels, groups = projects()
    parts = split(labels, groups)
    assert parts.groupby(groups).nunique().max() == 1
    shares = pd.crosstab(parts, labels, normalize="columns").loc[["train", "validation", "test"]]
    np.testing.assert_allclose(shares, [[0.7] * 2, [0.15] * 2, [0.15] * 2], atol=0.005)
    assert parts.equals(split(labels, groups))
    assert not parts.equals(split(labels, groups, seed=1))


def test_small_parts_get_large_groups_too():
    groups = np.repeat(np.arange(240), [10] * 40 + [1] * 200)
    parts = split(np.arange(600) % 2, groups, fractions=(0.75, 0.25))
    assert (parts[groups < 40] == "test").mean() == pytest.approx(0.25, abs=0.03)


def test_fixed_rows_stay_and_bring_their_groups():
    labels, groups = projects()
    before = split(labels, groups)
    old = (groups < 200) & ~pd.Series(groups).duplicated()
    after = split(labels, groups, fixed=before.where(old), seed=5)
    assert after[groups < 200].equals(before[groups < 200])
    assert (after == "test").mean() == pytest.approx(0.15, abs=0.01)
    assert split(labels, groups, fixed=before, seed=5).equals(before)


def test_a_group_fixed_twice_is_refused():
    with pytest.raises(InputError, match="fixed in another part"):
        split([0, 1] * 4, np.arange(8) // 2, fixed=["train", "test"] + [None] * 6)


def test_a_class_with_too_few_groups_is_named():
    with pytest.raises(InputError, match=r"'rare', which is in 2 groups"):
        split(["common"] * 20 + ["rare"] * 4, np.arange(24) // 2)


@given(
    st.lists(st.lists(st.integers(1, 50), min_size=5, max_size=9), min_size=2, max_size=4),
    st.integers(0, 99),
)
def test_every_part_has_every_class_when_it_can(sizes_by_class, seed):
    sizes = np.concatenate(sizes_by_class)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = np.repeat(np.arange(len(sizes_by_class)), [sum(each) for each in sizes_by_class])
    folds = make_folds(labels, groups, seed=seed)
    assert folds.max() == 4
    for parts in (folds, split(labels, groups, fractions=(0.9, 0.05, 0.05), seed=seed)):
        assert pd.crosstab(parts, labels).to_numpy().all()
        assert pd.Series(parts).groupby(groups).nunique().max() == 1


def test_folds_of_single_samples_differ_by_at_most_one():
    labels = np.repeat(list("abcd"), [11, 12, 7, 6])
    table = pd.crosstab(make_folds(labels), labels)
    assert (table.max() - table.min()).max() == 1
    assert np.ptp(table.sum(axis=1).to_numpy()) == 1


def test_folds_say_what_they_lack():
    with pytest.warns(AssaykitWarning, match="no sample of 'b'"):
        make_folds(["a"] * 20 + ["b"] * 3)
    with pytest.warns(AssaykitWarning, match="only 3 groups"):
        assert set(make_folds([0, 1] * 6, np.arange(12) // 4)) == {0, 1, 2}
    with pytest.warns(AssaykitWarning, match="'c' is all in one fold"):
        make_folds([*"ab" * 5, "c"])
    with pytest.raises(InputError, match="'b' is in only one group"):
        make_folds(list("aaabbb"), [1, 2, 3, 4, 4, 4])


def test_given_folds_may_not_cut_a_group():
    with pytest.raises(InputError, match="'q' is in more than one fold"):
        given_folds([0, 0, 0, 1, 1, 1], [0, 1] * 3, list("ppqqrr"))


def test_groups_are_joined_by_identifier():
    labels, groups = (pd.Series(each).add_prefix("s") for each in projects(40))
    assert split(labels, groups[::-1]).equals(split(labels, groups))
    with pytest.raises(InputError, match="no row for 's0'"):
        split(labels, groups[1:])
    with pytest.raises(InputError, match="groups are missing for 's0'"):
        split(labels, groups.where(groups.index != "s0"))


@pytest.mark.parametrize(
    "classes",
    [
        ["control", "case"],
        ["Normal", "Cancer"],
        ["not_human", "human"],
        [-1, 1],
        ["2", "10"],
        [False, True],
    ],
)
def test_the_positive_class_comes_last(classes):
    assert class_order(classes[::-1]) == classes
    assert class_order(classes, positive=classes[0]) == classes[::-1]
