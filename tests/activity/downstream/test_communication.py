import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from assaykit import InputError
from assaykit.activity import cells, communication, patterns
from assaykit.activity.downstream import simulate
from assaykit.notices import AssaykitWarning
from tests.activity.downstream.tissues import at_most_chance, independent_tissue, logs, tissue


def links(result):
    return result.table[["sender", "receiver", "protein"]].to_numpy().tolist()


def scattered(count, shares, seed=0):
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(rng.uniform(0, 13 * count**0.5, (count, 2)), columns=["x_um", "y_um"])
    return obs.assign(type=rng.choice(list("ABC"), count, p=shares)).rename(index=str)


def neighbours(obs):
    distances = cdist(obs[["x_um", "y_um"]], obs[["x_um", "y_um"]])
    return (distances > 0) & (distances <= 20)


def test_planted_neighbours_are_recovered(contacts):
    result = communication(contacts.scores, contacts.counts, cell_type="cell_type")
    assert links(result) == contacts.planted
    types = contacts.counts.obs["cell_type"]
    assert set(types[result.edges["from"]]) == {"Fibroblast"}
    assert set(types[result.edges["to"]]) == {"T cell"}


def test_scores_and_the_test_of_types_match_brute_force():
    obs, rng = scattered(500, [0.3, 0.3, 0.4]), np.random.default_rng(1)
    scores, counts = independent_tissue(obs, proteins=2, length=30)
    tests = communication(scores, counts, cell_type="type").tests
    assert len(tests) == 18
    senders, receivers = np.nonzero(neighbours(obs))
    shuffles = rng.permuted(np.tile(obs["type"].to_numpy("U1"), (600, 1)), axis=1)
    for test in tests.itertuples():
        sent, felt = logs(counts)[:, int(test.protein[1])], scores[test.protein].clip(0).to_numpy()
        weights, ends = sent[senders] * felt[receivers], (test.sender, test.receiver)
        sends, feels = (np.vstack([obs["type"].to_numpy("U1"), shuffles]) == end for end in ends)
        joined = sends[:, senders] & feels[:, receivers]
        found = test.edges, test.score, test.positive_share, test.random_pair_score
        own, random = weights[joined[0]], sent[sends[0]].mean() * felt[feels[0]].mean()
        np.testing.assert_allclose(found, [len(own), own.mean(), np.mean(own > 0), random], 1e-5)
        excess = joined @ (weights - weights.mean())
        assert test.type_pvalue == pytest.approx(np.mean(excess[1:] >= excess[0]), abs=0.07)


@pytest.mark.parametrize("length", [20, 100])
def test_independent_fields_are_calibrated_where_types_cluster(length):
    obs = scattered(1500, [0.3, 0.3, 0.4])
    fields = simulate.smooth_fields(obs[["x_um", "y_um"]].to_numpy(), 3, length=60, seed=9)
    obs["type"] = np.take(list("ABC"), fields.argmax(axis=0))
    result = communication(*independent_tissue(obs, proteins=100, length=length), cell_type="type")
    assert at_most_chance(result.tests["pvalue"]) and result.table.empty
    assert result.figures()


def test_shuffled_types_are_calibrated_where_every_protein_signals():
    obs, rng = scattered(1000, [0.3, 0.3, 0.4]), np.random.default_rng(0)
    fields = simulate.smooth_fields(obs[["x_um", "y_um"]].to_numpy(), 100, length=25)
    data = tissue(obs, fields, rng.poisson(np.exp(fields)))
    tests = communication(*data, cell_type="type").tests
    assert np.mean(tests["shift_pvalue"] < 0.05) > 0.9
    assert at_most_chance(tests["pvalue"])


def test_rare_types_are_found_though_the_whole_tissue_shows_nothing():
    obs, rng = scattered(3000, [0.04, 0.06, 0.9]), np.random.default_rng(0)
    is_sender, is_receiver = (obs["type"].to_numpy() == name for name in "AB")
    zscores, rates = rng.normal(size=(5, len(obs))), np.full((5, len(obs)), 0.5)
    zscores[0] += 5 * is_receiver * neighbours(obs)[:, is_sender].any(axis=1)
    rates[0, is_sender] = 10
    data = tissue(obs, zscores, rng.poisson(rates))
    assert links(communication(*data, cell_type="type")) == [["A", "B", "P0"]]
    assert not patterns(*data).table["significant"].any()


def between_conditions(study, counts=None, **options):
    options = {"label": "condition", "signature": study.signatures} | options
    return communication(
        study.counts if counts is None else counts, cell_type="cell_type", **options
    )


def test_planted_single_cell_link_and_its_statistics(crosstalk):
    result = between_conditions(crosstalk)
    assert links(result) == crosstalk.planted and result.group_by == "patient"
    link, obs = result.table.iloc[0], crosstalk.counts.obs
    pooled = cells(
        crosstalk.counts,
        signature=crosstalk.signatures,
        pseudobulk_by=["cell_type", "condition"],
        center_within="cell_type",
        control={"condition": "control"},
    )
    assert link["z"] == pytest.approx(pooled.to_df().loc["T cell|treated", "PROTEIN1"])
    counts = crosstalk.counts.to_df()
    values = np.log2(1e5 * counts["PROTEIN1"] / counts.sum(axis=1) + 1)
    means = values.groupby([obs["cell_type"], obs["condition"]]).mean()["Macrophage"]
    assert link["strength"] == pytest.approx(
        (means["treated"] - means["control"]) * link["z"], 1e-5
    )
    both = [result.senders["pvalue"][0], result.receivers["pvalue"][0]]
    assert np.log(link["pvalue"]) == pytest.approx(np.log(stats.combine_pvalues(both).pvalue))


def test_patients_not_cells_set_the_evidence():
    studies = [simulate.crosstalk(effect=0, cells=800, seed=seed) for seed in range(3)]
    results = [between_conditions(study) for study in studies]
    for table in ("senders", "receivers"):
        assert at_most_chance(pd.concat(getattr(result, table) for result in results)["pvalue"])
    assert all(result.table.empty for result in results)


def test_without_patients_the_result_is_descriptive(crosstalk):
    counts, rng = crosstalk.counts.copy(), np.random.default_rng(0)
    del counts.obs["patient"]
    with pytest.warns(AssaykitWarning, match="descriptive"):
        result = between_conditions(crosstalk, counts)
    assert links(result) == crosstalk.planted and "descriptive" in result.findings()[-1]
    counts.obs["condition"] = rng.choice(["control", "treated"], len(counts), p=[0.85, 0.15])
    shuffled = between_conditions(crosstalk, counts)
    assert at_most_chance(shuffled.senders["pvalue"]) and at_most_chance(
        shuffled.receivers["pvalue"]
    )


def test_without_conditions_each_type_meets_the_rest(crosstalk):
    treated = crosstalk.counts[crosstalk.counts.obs["condition"] == "treated"]
    assert links(between_conditions(crosstalk, treated, label=None)) == crosstalk.planted


def test_small_types_and_single_patients_are_named(crosstalk):
    counts = crosstalk.counts.copy()
    counts.obs.loc[counts.obs_names[:16], "cell_type"] = "Mast cell"
    with pytest.warns(AssaykitWarning, match="'Mast cell': 'treated' has 8 cells"):
        assert links(between_conditions(crosstalk, counts)) == crosstalk.planted
    with pytest.raises(InputError, match=r"'treated' has a single sample or patient \('P5'\)"):
        between_conditions(crosstalk, counts[counts.obs["patient"] <= "P5"])


def test_options_of_the_other_kind_are_refused(contacts):
    with pytest.raises(InputError, match="--label is for dissociated cells"):
        communication(contacts.scores, contacts.counts, cell_type="cell_type", label="x")
    with pytest.raises(InputError, match="--radius needs scores over tissue"):
        communication(contacts.counts, cell_type="cell_type", radius=20)
