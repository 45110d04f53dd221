import json

import anndata
import numpy as np
import pandas as pd
import pytest

from assaykit.spatial import (
    checkpoints,
    cohort,
    demo,
    features,
    read_cells,
    run_classify,
    run_simulate,
    simulate,
    sweeps,
)

SETS = ("--a", "tumour", "--b", "immune", "--shuffles", "3")


def table(path):
    return pd.read_csv(path, sep="\t", index_col=0)


@pytest.fixture
def study(tmp_path, monkeypatch):
    cells, sheet = simulate.planted_tissues(n_patients=12, n_cells=80)
    monkeypatch.chdir(tmp_path)
    cells.to_csv("cells.csv", index=False)
    sheet.to_csv("images.csv")
    return cells, sheet


def test_features_writes_its_tables_and_groups_by_patient_unasked(study, cli, tmp_path):
    cells, _ = study
    sheet = ("--samples", "images.csv", "--label", "pattern")
    printed = cli(
        "spatial", "features", "cells.csv", *SETS, *sheet, "--show", "P03_2", "--out", "o"
    )
    assert printed.startswith("The median mixup ratio of 'tumour' with 'immune'")
    expected = features(cells, a="tumour", b="immune", n_shuffles=3)
    np.testing.assert_allclose(table("o/features.tsv")[expected.columns], expected)
    assert table("o/tests.tsv")["n"].max() == 12
    assert set(table("o/diagrams.tsv").index) == set(table("o/images.tsv").index) == {"P03_2"}
    record = json.loads((tmp_path / "o/run.json").read_text())
    assert record["spacing"] == expected.attrs["spacing"]
    assert record["grouped_by"] == "patient"
    assert "Mixup barcode of immune, adding tumour" in (tmp_path / "o/report.html").read_text()


def test_labels_may_stand_in_the_cell_table(study, cli):
    cells, sheet = study
    cells.join(sheet, on="sample").to_csv("joined.csv", index=False)
    words = "spatial", "features", "joined.csv", "--pairs", "all", "--shuffles", "2", "--out", "o"
    assert "one value for each sample" in cli(*words, "--label", "type", status=1)
    assert "Over 3 pairs" in cli(*words, "--label", "pattern", "--all-diagrams")
    assert table("o/tests.tsv")["n"].max() == 12
    assert len(table("o/diagrams.tsv").groupby(["sample", "pair"])) == 24 * 3
    ratio = table("o/pairs.tsv").query("added == 'immune'").loc["tumour"]
    name = "mixup.immune~tumour.b.h0.ratio"
    assert ratio["ratio"] == pytest.approx(table("o/features.tsv")[name].median())
    assert ratio["padj"] == table("o/tests.tsv")["padj"][name]


def test_classify_scores_every_family_beside_composition(study, cli, tmp_path):
    _, sheet = study
    sheet.assign(grade=np.repeat([1, 2, 3], 8)).to_csv("images.csv")
    (tmp_path / "adjacent.csv").write_text("a,b\n1,2\n2,3\n")
    options = (
        "--family scalars,mixup_images --model linear_svm --resolution 8 --folds 2 --view tsne"
    )
    labels = "--samples images.csv --label grade --adjacency adjacent.csv --components 3"
    cli("spatial", "classify", "cells.csv", *SETS, *f"{options} {labels}".split(), "--out", "o")
    metrics = table("o/metrics.tsv").query("model == 'linear_svm'")
    assert set(metrics.index) == {"composition", "scalars", "mixup_images", "combined"}
    assert {"accuracy", "soft_accuracy"} <= set(metrics["metric"])
    assert metrics.query("metric == 'weighted_f1'")["fold_sd"].notna().all()
    assert set(table("o/confusions.tsv").index) == set(metrics.index)
    assert set(table("o/projections.tsv")["method"]) == {"tsne"}
    assert len(table("o/predictions.tsv")) == 24


def test_classic_features_say_when_their_fixed_ranges_miss_the_data(study, cli):
    printed = cli("spatial", "features", "cells.csv", *SETS, "--preset", "classic", "--out", "o")
    assert "classic images end at a distance of 10" in printed
    assert anndata.read_h5ad("o/classic_images.h5ad").shape == (24, 30_300)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("features cells.csv", 1, "--pairs all"),
        ("features cells.csv --value x", 2, "--threshold"),
        ("features cells.csv --a tumour --family rips_images", 2, "family of classify"),
        ("features cells.csv --a tumour --samples images.csv", 2, "--label"),
        ("features cells.csv --a tumour --show P99", 1, "no sample 'P99'"),
        ("features cells.csv --a tumour --window 0 0 9 9", 1, "outside the window [0.0, 0.0, 9.0"),
        ("classify cells.csv --a tumour --samples images.csv --label patern", 1, "mean 'pattern'"),
        ("classify cells.csv --a tumour --samples images.csv --label sample", 1, "24 values"),
        ("simulate --j11 0.1", 2, "--sweep"),
        ("simulate --sweep --j11 a", 2, "takes numbers"),
    ],
)
def test_mistakes_get_one_message_and_leave_nothing(study, cli, tmp_path, words, status, message):
    assert message in cli("spatial", *words.split(), "--out", "o", status=status)
    assert not (tmp_path / "o").exists()


def test_hostile_names_stay_text(study, cli, tmp_path, browse):
    cells, sheet = study
    hostile = "=1+</script><img src=x><a href='x'>{0}</a>"
    renamed = dict.fromkeys(["P01_1", "immune", "mixed", "pattern"], hostile)
    cells = cells.join(sheet, on="sample").replace(renamed).rename(columns=renamed)
    cells.to_csv("cells.csv", index=False)
    words = [word for flag in ("--a", "--show", "--label") for word in (flag, hostile)]
    options = "--family mixup,radial --shuffles 2 --model linear_svm --folds 2 --out o"
    cli("spatial", "classify", "cells.csv", *words, *options.split())
    assert f"'{hostile}" in table("o/features.tsv").index
    for path in (tmp_path / "o").glob("*.tsv"):
        assert not any(cell.lstrip('"').startswith("=") for cell in path.read_text().split())
    assert f"Sample {hostile}" in browse("o/report.html").inner_text("body")


def test_an_interrupted_cohort_goes_on_from_its_finished_samples(study, tmp_path, monkeypatch):
    options = {"a": "tumour", "b": "immune", "samples": "images.csv", "label": "pattern"}
    options |= {"families": ["scalars", "mixup_images"], "models": "linear_svm", "resolution": 4}
    options |= {"folds": 2, "views": (), "report": False}
    run_classify("cells.csv", out="whole", **options)
    measured, profile_block = [], cohort.profile_block

    def interrupted_once(recipe, block):
        measured.append(block[0].name)
        if len(measured) == 3:
            raise KeyboardInterrupt
        return profile_block(recipe, block)

    monkeypatch.setattr(cohort, "profile_block", interrupted_once)
    monkeypatch.setattr("assaykit.spatial.samples.CELLS_PER_BLOCK", 400)
    monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run_classify("cells.csv", out="o", **options)
    assert not (tmp_path / "o/run.json").exists()
    run_classify("cells.csv", out="o", **options)
    assert [name for name in set(measured) if measured.count(name) > 1] == [measured[2]]
    assert {p.name for p in (tmp_path / "o").iterdir()} == {
        p.name for p in (tmp_path / "whole").iterdir()
    }
    for name in ("features.tsv", "predictions.tsv", "diagrams.tsv"):
        assert (tmp_path / "o" / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_spots_above_a_threshold_of_activity_are_a_set(cli, tmp_path):
    xy = np.tile(np.indices((12, 12)).reshape(2, -1).T * 100.0, (2, 1))
    z = np.random.default_rng(0).normal(size=(288, 2))
    z[:144, 1] += 4 * (xy[:144, 0] < 600) - 2
    obs = pd.DataFrame({"sample": pd.Categorical(np.repeat(["patch", "salt"], 144).astype(object))})
    obs.index = pd.Index(map(str, obs.index), dtype=object)
    var = pd.DataFrame(index=pd.Index(["IL6", "TGFB1"], dtype=object))
    anndata.AnnData(z, obs, var, obsm={"spatial": xy}).write_h5ad(tmp_path / "activity.h5ad")
    words = "--value", "TGFB1", "--threshold", "0", "--shuffles", "19", "--out", str(tmp_path / "o")
    cli("spatial", "features", str(tmp_path / "activity.h5ad"), *words)
    found = table(tmp_path / "o/features.tsv")
    assert found["scalars.a.n_clusters"]["patch"] < found["scalars.a.n_clusters"]["salt"] / 2
    assert found["composition.count.high"].sum() == (z[:, 1] > 0).sum()


def test_a_sweep_is_the_same_from_the_command_python_and_a_cluster(cli, cluster, tmp_path):
    words = "--j11 0.25 --j12 0.01,0.25 --j22 0.05 --steps 3000 --cells 30 --replicates 2 --out"
    cli("spatial", "simulate", "--scheduler", cluster, *words.split(), str(tmp_path / "o"))
    written = read_cells(tmp_path / "o")
    cells, sheet = simulate.adhesion(0.25, [0.01, 0.25], 0.05, steps=3000, n_cells=30, replicates=2)
    pd.testing.assert_frame_equal(written, cells, atol=1e-6, check_dtype=False)
    assert table(tmp_path / "o/samples.tsv")["parameter_set"].tolist() == [*sheet["parameter_set"]]
    assert cells.groupby("sample")["x"].first().is_unique
    assert (
        simulate.sweep_sheet([simulate.LEVELS] * 3).loc["400", "parameter_set"] == "0.21_0.01_0.25"
    )


def test_an_interrupted_sweep_keeps_its_finished_runs(tmp_path, monkeypatch):
    options = {"j11": 0.1, "j12": [0, 0.1, 0.2], "j22": 0.1, "steps": 10, "n_cells": 20}
    written, write = [], sweeps.write_positions

    def interrupted_once(folder, *content):
        written.append(folder.name.split("_")[1])
        if len(written) == 2:
            raise KeyboardInterrupt
        write(folder, *content)

    monkeypatch.setattr(sweeps, "write_positions", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run_simulate(out=tmp_path / "o", **options)
    assert not (tmp_path / "o/run.json").exists()
    run_simulate(out=tmp_path / "o", report=False, **options)
    assert written == ["1", "2", "2", "3"]


def test_adhesion_sorts_or_mixes_the_types():
    cells, _ = simulate.adhesion(0.25, [0.01, 0.25], [0.25, 0.05], steps=300_000, n_cells=80)
    unlike = features(cells, families=["radial"], spacing=1, min_cells=1)["radial.unlike.r1"]
    assert unlike["4"] > 2 * unlike["1"]


def test_the_demo_recovers_its_planted_patterns(tmp_path):
    demo.write_inputs(tmp_path)
    outcome = demo.run_demo(tmp_path, out=tmp_path / "o")
    assert outcome.result.value("auc") > 0.95
    assert outcome.result.value("auc", ("composition", "logistic")) < 0.7
    assert "planted" in outcome.findings[0]


def test_a_lone_sample_is_drawn_as_it_is_in_a_cohort(study, cli):
    cells, _ = study
    cells.query("sample == 'P02_1'").to_csv("one.csv", index=False)
    words = *SETS, "--spacing", "9", "--family", "mixup", "--show", "P02_1", "--no-report", "--out"
    assert "(z = " in cli("spatial", "features", "one.csv", *words, "one")
    cli("spatial", "features", "cells.csv", *words, "all")
    pd.testing.assert_frame_equal(table("one/diagrams.tsv"), table("all/diagrams.tsv"))
