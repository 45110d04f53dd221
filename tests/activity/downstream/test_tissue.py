import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from assaykit import InputError
from assaykit.activity import communication, patterns, spots, velocity
from assaykit.activity.downstream import simulate
from assaykit.activity.downstream.shifts import Lattice, centred_ranks
from assaykit.compute.threads import use_threads
from tests.activity.downstream.tissues import at_most_chance, independent_tissue, logs, tissue


def small(side=9, **columns):
    return independent_tissue(simulate.spot_array(side).assign(**columns), proteins=3, length=200)


def dense_weights(obs):
    distances = cdist(obs[["x_um", "y_um"]], obs[["x_um", "y_um"]])
    is_near = (distances > 0) & (distances <= 200.001)
    return np.exp(-(distances**2) / (2 * 100**2)) * is_near, distances


def members(result):
    return sorted(sorted(names) for _, names in result.table.groupby("pattern")["protein"])


def test_ranks_match_scipy():
    values = np.maximum(np.random.default_rng(0).normal(size=(5, 40)).round(1), -0.0)
    expected = (stats.rankdata(values, axis=1) - 20.5) / 40
    np.testing.assert_allclose(centred_ranks(values), expected, atol=1e-7)


def test_lattice_matches_shifting_by_hand():
    rng = np.random.default_rng(0)
    points = rng.permutation(np.mgrid[:9, :12].reshape(2, -1).T)[:90]
    fields = np.exp(simulate.smooth_fields(points, 2, length=2))
    lattice = Lattice(points * 50.0, np.ones((90, 2)), 50, rng)
    sums = lattice.sums(fields[:1], fields[1:], np.array([0]))[:, 0]
    a, b = centred_ranks(fields).astype(float)
    lags = (points[None] - points[:, None]) @ [100, 1]
    apart = sum(
        np.outer(a, a)[at].sum() * np.outer(b, b)[at].sum() / at.sum()
        for at in (lags == lag for lag in np.unique(lags[lags != 0]))
    )
    assert sums[3] == pytest.approx(a @ a * (b @ b) / 89 + apart, rel=1e-4)
    overlaps = [lags == lag for lag in [100, 1] @ lattice.moves[:, :50]]
    expected = [np.outer(a, b)[at].sum() * np.sqrt(90 / at.sum()) for at in overlaps]
    np.testing.assert_allclose(sums[4:54], expected, atol=1e-4)


def test_correlations_match_a_dense_computation():
    scores, counts = small()
    around = dense_weights(counts.obs)[0] @ logs(counts)
    depth = stats.rankdata([counts.X.sum(axis=1), (counts.X > 0).sum(axis=1)], axis=1) / 81
    trends = np.hstack([np.vander(ranks, 4) for ranks in depth])
    ranks = [stats.rankdata(field, axis=0) for field in (scores.clip(0), around[:, :3])]
    left = [field - trends @ np.linalg.lstsq(trends, field)[0] for field in ranks]
    expected = stats.pearsonr(*left, axis=0).statistic
    found = patterns(scores, counts[::-1]).table.sort_values("protein")["r"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("length", [100, 400, 1500])
def test_independent_smooth_fields_are_calibrated(length):
    result = patterns(*independent_tissue(simulate.spot_array(24), proteins=400, length=length))
    assert at_most_chance(result.table["pvalue"])
    assert result.weights.empty and "no pattern" in result.findings()[0]
    assert len(result.figures()) == 1


def test_sequencing_depth_alone_is_no_signal():
    planted = simulate.depth_only()
    result = patterns(planted.scores, planted.counts)
    assert at_most_chance(result.table["pvalue"]) and abs(result.table["r"].mean()) < 0.02
    assert result.weights.empty
    assert "no evidence" in velocity(planted.scores, planted.counts).findings()[0]
    tests = communication(planted.scores, planted.counts, cell_type="region").tests
    assert len(tests) > 30 and at_most_chance(tests["shift_pvalue"])


def test_planted_patterns_are_recovered_on_any_number_of_threads(niches):
    with use_threads(1):
        result = patterns(niches.scores, niches.counts)
    assert members(result) == niches.planted and result.fdr == 0.01
    for number, names in result.table.groupby("pattern")["protein"]:
        activity = niches.scores[:, list(names)].X.mean(axis=1)
        assert np.corrcoef(result.spots[f"pattern_{number}"], activity)[0, 1] > 0.8
    with use_threads(2):
        pd.testing.assert_frame_equal(patterns(niches.scores, niches.counts).table, result.table)
    assert patterns(niches.scores, niches.counts, k=3).weights.shape == (6, 3)


def test_single_regions_give_patterns_only_on_request():
    obs, rng = simulate.spot_array(28), np.random.default_rng(0)
    regions = np.exp(-cdist([[700, 700], [2000, 1700]], obs, "sqeuclidean") / 2 / 350**2)
    fields = np.vstack([np.repeat(regions, 4, axis=0), np.zeros((12, len(obs)))])
    data = tissue(obs, 6 * fields - 1 + rng.normal(size=fields.shape), rng.poisson(1 + 9 * fields))
    strict, result = patterns(*data), patterns(*data, k=2, fdr=0.3)
    assert strict.weights.empty and "use --fdr 0.2" in strict.findings()[1]
    assert result.findings()[0].startswith("Exploratory")
    first, second = members(result)
    assert {"P0", "P1", "P2", "P3"} <= set(first) and {"P4", "P5", "P6", "P7"} <= set(second)


def test_arrows_match_a_loop_over_edges():
    scores, counts = small()
    table = velocity(scores, counts, proteins="P1").table
    weights, distances = dense_weights(counts.obs)
    edges = weights * np.outer(logs(counts)[:, 1], scores["P1"].clip(0))
    points = counts.obs.to_numpy()
    units = (points[None] - points[:, None]) / np.maximum(distances, 1)[..., None]
    for role, axis in (("sending", 1), ("receiving", 0)):
        total, pull = edges.sum(axis), (edges[..., None] * units).sum(axis)
        arrows = pull * (total / np.maximum(np.hypot(*pull.T), 1e-30))[:, None]
        np.testing.assert_allclose(table[role], total, rtol=1e-5)
        np.testing.assert_allclose(table[[f"{role}_dx", f"{role}_dy"]], arrows, atol=5e-3)


def test_arrows_follow_a_planted_gradient():
    planted = simulate.gradient()
    table = velocity(planted.scores, planted.counts, proteins=planted.planted).table
    inner = table[table["x_um"].between(1200, 2000) & table["y_um"].between(200, 1750)]
    for role in ("sending", "receiving"):
        assert abs(np.arctan2(inner[f"{role}_dy"].sum(), inner[f"{role}_dx"].sum())) < 0.3


def test_neighbours_never_cross_slides():
    scores, counts = small(sample=np.where(np.arange(81) % 9 < 4, "left", "right"))
    together = velocity(scores, counts, proteins="P0")
    is_left = (counts.obs["sample"] == "left").to_numpy()
    alone = velocity(scores[is_left], counts[is_left], proteins="P0")
    np.testing.assert_allclose(together.table["sending"][is_left], alone.table["sending"])
    assert together.geometry["slides"] == 2 and together.figures()


def test_a_difference_between_slides_is_no_correlation():
    obs = pd.concat(
        [simulate.spot_array(10).assign(slide=name) for name in "ab"], ignore_index=True
    )
    rng, level = np.random.default_rng(0), np.tile(obs["slide"] == "b", (200, 1))
    data = tissue(obs.rename(index=str), rng.normal(1 + 3 * level), rng.poisson(2 + 8 * level))
    assert at_most_chance(patterns(*data).table["pvalue"])
    del data[1].obs["slide"]
    with pytest.raises(InputError, match="--slide"):
        patterns(*data)


def test_units_come_from_the_pitch_or_the_user():
    scores, counts = small()
    expected = velocity(scores, counts).table["sending"]
    microns = counts.obs.to_numpy()
    turn = np.array([[np.cos(0.3), np.sin(0.3)], [-np.sin(0.3), np.cos(0.3)]])
    counts.obsm["spatial"], counts.obs = (microns @ turn / 0.25).round(), counts.obs[[]]
    with pytest.raises(InputError, match="--microns-per-pixel"):
        velocity(scores, counts)
    found = [
        velocity(scores, counts, microns_per_pixel=0.25),
        velocity(scores, counts, spot_pitch=100),
    ]
    counts.obs["array_col"], counts.obs["array_row"] = (microns / [50, 86.6]).round().T
    for result in (*found, velocity(scores, counts)):
        np.testing.assert_allclose(result.table["sending"], expected, rtol=0.02)


def test_radius_suits_the_platform_and_an_empty_graph_is_refused(contacts):
    assert (
        velocity(contacts.scores, contacts.counts, proteins="PROTEIN1").geometry["radius_um"] == 20
    )
    assert velocity(*small()).geometry["radius_um"] == 200
    with pytest.raises(InputError, match="neighbour within 20 µm. .* nearest is 100 µm"):
        velocity(*small(), radius=20)


def test_a_huge_graph_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="over the limit"):
        velocity(*small(100), radius=1e6)


def test_inputs_that_do_not_fit_are_named():
    scores, counts = small()
    with pytest.raises(InputError, match="no counts for 'spot0'"):
        patterns(scores, counts[1:])
    with pytest.raises(InputError, match="does not measure the gene"):
        patterns(scores.add_prefix("other"), counts)
    with pytest.raises(InputError, match="gene of 'P2' is not measured"):
        velocity(scores, counts[:, ["P0", "REST"]], proteins=["P0", "P2"])
    with pytest.raises(InputError, match="--expression"):
        patterns(scores)


def test_real_tissues(shared):
    signature = shared / "activity/signatures/CytoSig.tsv.gz"
    for name, radius, neighbours in (("pdac_st", 200, (3, 4)), ("visium_mouse", 200, (15, 18))):
        folder = shared / "activity" / name
        result = velocity(spots(folder, signature=signature), folder)
        assert result.geometry["radius_um"] == radius
        assert neighbours[0] < result.geometry["mean_neighbours"] <= neighbours[1]
        assert result.table["sending"].max() > 0
