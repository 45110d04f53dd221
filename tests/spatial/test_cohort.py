import numpy as np
import pandas as pd
import pytest

from assaykit import AssaykitWarning, InputError, notices
from assaykit.compute.threads import use_threads
from assaykit.spatial import (
    describe,
    diagram_statistics,
    features,
    mixup,
    order_parameters,
    pattern_scalars,
    rips,
    samples,
    sixpack,
)
from assaykit.spatial.simulate import planted_tissues
from assaykit.spatial.wording import meaning

SETS = {"a": "tumour", "b": "immune", "n_shuffles": 9}


@pytest.fixture(scope="module")
def cells():
    return planted_tissues(n_patients=2, n_cells=120)[0]


@pytest.fixture(scope="module")
def table(cells):
    return features(cells, families="all", **SETS)


def points(cells, sample, *types):
    return cells.query("sample == @sample and type in @types")[["x", "y"]].to_numpy()


def test_features_are_those_of_the_array_functions_in_spacings(cells, table):
    spacing, row = table.attrs["spacing"], table.loc["P02_1"]
    nearest = []
    for _, part in cells.groupby("sample"):
        xy = part["x"].to_numpy() + 1j * part["y"].to_numpy()
        nearest.extend(np.sort(abs(xy[:, None] - xy), axis=1)[:, 1])
    assert spacing == pytest.approx(np.median(nearest), rel=2e-3)
    a, b, rest = (points(cells, "P02_1", name) / spacing for name in ("tumour", "immune", "stroma"))
    for prefix, expected in {
        "rips.b.h1": diagram_statistics(rips(b)[1]),
        "chromatic.b.kernel.h0": diagram_statistics(sixpack(b, a)["kernel"][0]),
        "rips_sixpack.a.image.h1": diagram_statistics(sixpack(a, b, filtration="rips")["image"][1]),
        "scalars.a": pattern_scalars(a, np.vstack([b, rest]), radius=1.5).iloc[:5],
    }.items():
        np.testing.assert_allclose(row[f"{prefix}." + expected.index], expected, atol=1e-8)
    _, image_death, death = mixup(b, a)[0].T
    assert row["mixup.b.h0.total"] == pytest.approx((death - image_death).sum())
    order = order_parameters(a, b, r_max=3, n_radii=7)
    assert row["radial.unlike.r3"] == pytest.approx(order.radial["unlike"].iloc[-1])
    assert row["pair_correlation.ab.r2.5"] == pytest.approx(order.pair_correlation["ab"].iloc[-2])
    assert row["composition.count.stroma"] == len(rest)
    assert table.columns.is_unique
    assert not table.columns.str.contains("percentage").any()


def test_features_ignore_row_order_offset_unit_blocks_and_threads(cells, table, monkeypatch):
    moved = cells.sample(frac=1, random_state=0)
    moved[["x", "y"]] = 0.39 * moved[["x", "y"]] + [1e4, -250.5]
    monkeypatch.setattr(samples, "CELLS_PER_BLOCK", 1)
    with use_threads(2):
        found = features(moved, families="all", **SETS)
    assert found.attrs["spacing"] == pytest.approx(0.39 * table.attrs["spacing"])
    pd.testing.assert_frame_equal(found, table, rtol=1e-6, atol=1e-8)


def test_the_ratio_measures_arrangement_where_the_raw_share_measures_abundance():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 900))
    patterns = {"few": rng.random(900) < 0.15, "many": rng.random(900) < 0.85, "apart": x < 0.5}
    tables = [
        pd.DataFrame({"x": x, "y": y, "type": np.where(is_b, "b", "a"), "sample": name})
        for name, is_b in patterns.items()
    ]
    found = features(pd.concat(tables), families=["mixup"], n_shuffles=19)
    share, ratio = found["mixup.a.h0.share"], found["mixup.a.h0.ratio"]
    assert share["many"] > 5 * share["few"]
    np.testing.assert_allclose(ratio[["few", "many", "apart"]], [1, 1, 0], atol=0.25)


def test_choosing_the_sets(cells, table):
    with pytest.raises(InputError, match=r"3 cell types: 'tumour' \(\d+\), .*--pairs all"):
        features(cells)
    with pytest.raises(InputError, match="did you mean 'tumour'"):
        features(cells, a="tumor")
    with pytest.raises(InputError, match="both --a and --b"):
        features(cells, a="tumour", b="immune,tumour")
    with pytest.raises(InputError, match="No cell has x above"):
        features(cells, value="x", threshold=1e6)
    listed = features(cells, a="Tumour", b="stroma, immune", families=["rips"])
    pd.testing.assert_frame_equal(listed, features(cells, a="tumour", families=["rips"]))
    every = features(cells, pairs="all", n_shuffles=9)
    assert {name.split(".")[1] for name in every.filter(like="mixup.")} == {
        *("immune~stroma", "immune~tumour", "stroma~tumour")
    }
    np.testing.assert_allclose(every["mixup.immune~tumour.b.h0.total"], table["mixup.a.h0.total"])


def test_a_rare_type_gives_missing_features(cells):
    rare = cells.drop(cells.query("sample == 'P01_1' and type == 'immune'").index[3:])
    with pytest.warns(AssaykitWarning, match="1 of 4 samples .'P01_1'"):
        found = features(rare, families=["mixup", "rips"], **SETS)
    is_composition = found.columns.str.startswith("composition")
    assert (found.loc["P01_1"].notna() == is_composition).all()
    assert found.iloc[1:].filter(like="rips").notna().all().all()


@pytest.mark.parametrize(
    "xy",
    [
        [(0, 0), (1, 1)],
        [(3, 3)] * 4,
        [(k, 0) for k in range(12)],
        [(k // 4, k % 4) for k in range(16)],
    ],
)
def test_degenerate_samples_give_valid_features_and_figures(xy):
    cells = pd.DataFrame(xy, columns=["x", "y"]).assign(type=np.arange(len(xy)) % 2)
    cohort = describe(cells, families="all", min_cells=1, n_shuffles=3)
    assert not np.isinf(cohort.features).any().any()
    assert np.isfinite(cohort.features.filter(regex="^(rips|chromatic|radial|angular)")).all().all()
    assert len(cohort.figures()) == 7


def test_a_periodic_box_and_h2_reach_the_diagrams(cells):
    with pytest.warns(AssaykitWarning, match="do not wrap around the box: mixup"):
        found = features(cells, families="rips,mixup", box=(160, 160), max_dim=2, spacing=2, **SETS)
    expected = rips(points(cells, "P01_2", "immune") / 2, max_dim=2, box=(80, 80))
    for degree, bars in enumerate(expected):
        values = found.loc["P01_2"].filter(like=f"rips.b.h{degree}")
        np.testing.assert_allclose(values, diagram_statistics(bars), rtol=1e-5)


def test_a_cluster_reads_its_own_files_and_gives_the_same_features(cells, table, cluster, tmp_path):
    for name, part in cells.groupby("sample"):
        untyped = part.iloc[:1].assign(type="")
        pd.concat([part, untyped]).to_csv(tmp_path / f"{name}.csv", index=False)
    for source, n_dropped in ((tmp_path, 4), (cells, 0)):
        with notices.collect() as raised:
            found = features(source, families=["mixup", "scalars"], scheduler=cluster, **SETS)
        pd.testing.assert_frame_equal(found, table[found.columns])
        assert sum(raised.dropped.values()) == n_dropped


def test_slides_of_spots_scanned_at_different_scales_give_the_same_features():
    column, row = np.indices((8, 8)).reshape(2, -1)
    spots = pd.DataFrame({"x": column + row % 2 / 2, "y": row * 0.75**0.5})
    kinds = np.random.default_rng(0).integers(2, size=64)
    slides = [(pitch * spots).assign(type=kinds, sample=f"at {pitch}") for pitch in (137, 290)]
    with pytest.warns(AssaykitWarning, match="pitch runs from 137 to 290"):
        found = features(pd.concat(slides), n_shuffles=3)
    np.testing.assert_allclose(*found.to_numpy(), atol=1e-8)


def test_the_majority_on_a_grid_has_no_ratio():
    x, y = np.indices((20, 20)).reshape(2, -1)
    spots = pd.DataFrame({"x": x, "y": y, "activity": np.random.default_rng(0).normal(size=400)})
    found = features(spots, value="activity", threshold=0.7, families=["mixup"], n_shuffles=19)
    assert found["mixup.a.h0.ratio"].item() == pytest.approx(1, abs=0.2)
    assert found["mixup.b.h0.ratio"].isna().item()


def test_all_pairs_give_each_type_its_scalars_once(cells):
    rare = cells.drop(cells.query("sample == 'P01_1' and type == 'immune'").index[3:])
    with pytest.warns(AssaykitWarning, match="'immune' in 1 of 4"):
        every = features(rare, pairs="all", families=["scalars"])
    assert every.filter(like="scalars.").shape[1] == 3 * 6
    alone = features(rare, a="tumour", families=["scalars"]).filter(like="scalars.a.")
    np.testing.assert_array_equal(every.filter(like="scalars.tumour."), alone)


def test_pair_correlation_is_relative_to_the_whole_image():
    xy = np.random.default_rng(0).random((4000, 2))
    kinds = np.where(xy.max(axis=1) < 0.5, np.resize(["a", "b"], 4000), "other")
    cells = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "type": kinds})
    found = features(cells, a="a", b="b", families=["pair_correlation"])
    # The sets share a quarter of the image, so they meet four times as often as by chance.
    assert 3.5 < found.filter(like=".ab.").iloc[0, 2:8].mean() < 4.3


def test_a_sample_too_large_for_h2_is_refused_before_any_is_measured(cells, monkeypatch):
    monkeypatch.setattr("assaykit.spatial.cohort.profile_block", None)
    xy = np.random.default_rng(0).random((10_001, 2))
    slide = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "type": "tumour", "sample": "slide"})
    with pytest.raises(InputError, match=r"'slide' has 10,001 cells.*--max-dim 1"):
        features(pd.concat([cells, slide]), preset="classic", **SETS)


def test_an_unknown_option_gets_a_suggestion(cells):
    with pytest.raises(TypeError, match="mean 'n_shuffles'"):
        features(cells, shuffles=3)


@pytest.mark.parametrize("sets", [{"a": "tumour", "b": "T.reg", "max_dim": 2}, {"pairs": "all"}])
def test_every_feature_has_a_meaning_in_words(sets):
    cells = planted_tissues(n_patients=1, images_each=1, n_cells=120)[0].replace("immune", "T.reg")
    cohort = describe(cells, families="all", n_shuffles=1, **sets)
    meanings = {meaning(name, cohort) for name in cohort.features}
    assert "the greatest size of the gaps in tumour that T.reg closes" in meanings
    assert "the number of separate patches of T.reg" in meanings
