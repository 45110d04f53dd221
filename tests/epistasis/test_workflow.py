import json

import numpy as np
import pandas as pd
import pytest

import assaykit
from assaykit.epistasis import simulate_counts, simulate_scan

FIXED = ["--lasso", "1e-3", "--ridge", "1e-7", "--alpha", "6"]


@pytest.fixture(autouse=True)
def files(scan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan.variants.drop(columns="true_score").to_csv("scores.csv", index=False)


def read(path, **options):
    return pd.read_csv(path, sep="\t", **options)


def test_fit_writes_the_python_result_and_predict_uses_it(cli, scan, model, tmp_path):
    printed = cli("epistasis", "fit", "scores.csv", "--reference", "REF", *FIXED, "--out", "fit")
    assert f"{len(model.calls())} of" in printed
    table = read("fit/mutations.tsv", index_col="mutation")
    np.testing.assert_allclose(table["q_b"], model.mutations["q_b"], rtol=1e-5)
    assert len(read("fit/shifts.tsv")) == len(model.calls())
    assert json.loads((tmp_path / "fit/run.json").read_text())["fit"]["converged"]
    assert "Shifts in b" in (tmp_path / "fit/report.html").read_text("utf-8")
    own = scan.wildtypes["b"]
    (tmp_path / "new.csv").write_text(f"id,sequence\n007,{own}\n008,*{own[1:]}\n009,-{own[1:]}\n")
    cli("epistasis", "predict", "fit", "new.csv", "--condition", "b", "--out", "new")
    predictions = read("new/predictions.tsv", dtype={"id": str}).set_index("id")["predicted_score"]
    expected = assaykit.load("fit/model").predict([f"{own[0]}1*"], condition="b")[0]
    assert predictions.to_dict() == pytest.approx(
        {"007": 0, "008": expected, "009": np.nan}, nan_ok=True
    )


@pytest.mark.parametrize("lowest", [-2.5, -50])
def test_the_report_says_when_clipping_stretches_the_shifts(cli, scan, tmp_path, lowest):
    variants = scan.variants.assign(func_score=scan.variants["func_score"].clip(lower=lowest))
    variants.to_csv("scores.csv", index=False)
    cli("epistasis", "fit", "scores.csv", "--reference", "ref", *FIXED, "--out", "fit")
    assert ("sit at one limit" in (tmp_path / "fit/report.html").read_text("utf-8")) == (
        lowest > -3
    )


def test_several_conditions_need_a_reference(cli, tmp_path):
    assert "--reference" in cli("epistasis", "fit", "scores.csv", "--out", "fit", status=2)
    assert not (tmp_path / "fit").exists()


def test_files_without_a_condition_are_named_by_a_sheet_or_themselves(cli, scan, model, tmp_path):
    for name, own in scan.variants.groupby("condition"):
        own[["aa_substitutions", "func_score"]].set_axis(["m", "s"], axis=1).to_csv(
            f"{name}.csv", index=False
        )
    (tmp_path / "design.csv").write_text("file,condition\nref.csv,ref\nb.csv,b\nc.csv,c\n")
    common = ["--substitutions-column", "m", "--score-column", "s", "--reference", "ref", *FIXED]
    for inputs in (["--design", "design.csv"], ["ref.csv", "b.csv", "c.csv"]):
        cli("epistasis", "fit", *inputs, *common, "--no-report", "--overwrite", "--out", "fit")
        assert assaykit.load("fit/model").objective == pytest.approx(model.objective)


def test_a_conflict_between_files_names_both(cli, tmp_path):
    (tmp_path / "a.csv").write_text("condition,mutant,score\nx,A1C,0\nx,A1D,1\n")
    (tmp_path / "b.csv").write_text("condition,mutant,score\nx,G1C,0\n")
    printed = cli("epistasis", "fit", "a.csv", "b.csv", "--out", "fit", status=1)
    assert "b.csv, row 2" in printed and "a.csv, row 2" in printed


def test_counts_are_scored_by_score_and_by_fit_alike(cli, scan):
    simulate_counts(scan.variants).drop(columns="true_score").to_csv("counts.csv", index=False)
    cli("epistasis", "score", "counts.csv", "--clip", "-5,3", "--out", "scored")
    for name, out in (("scored/scores.tsv", "a"), ("counts.csv", "b")):
        cli("epistasis", "fit", name, "--clip", "-5,3", "--reference", "ref", *FIXED, "--out", out)
    pd.testing.assert_frame_equal(read("a/mutations.tsv"), read("b/mutations.tsv"))
    assert read("a/mutations.tsv", index_col=0)["beta"].corr(scan.truth["beta"]) > 0.97


def test_predict_and_fit_start_from_converted_files(cli, scan, model):
    scan.truth.to_csv("old.csv")
    shape = ["--theta-scale", "6", "--theta-bias", "-3.5", "--phi-wt", "ref=0.5,b=0.5,c=0.5"]
    cli(
        "epistasis",
        "convert",
        "old.csv",
        "--reference",
        "ref",
        *shape,
        "--variants",
        "scores.csv",
        "--calibrate",
        "--out",
        "new",
    )
    cli("epistasis", "predict", "new", "scores.csv", "--out", "predicted")
    predicted = read("predicted/predictions.tsv")["predicted_score"]
    np.testing.assert_allclose(predicted, scan.variants["true_score"], atol=1e-12)
    cli("epistasis", "fit", "scores.csv", "--init", "new", *FIXED, "--out", "fit")
    assert assaykit.load("fit/model").objective == pytest.approx(model.objective, rel=1e-6)


def test_hostile_names_stay_text(cli, browse, scan):
    markup = "</script><img src=x onerror=alert(1)>"
    both = pd.concat([scan.variants.assign(replicate=name) for name in ("<a href=x>1</a>", "@2")])
    both = both.replace({"condition": {"b": markup, "c": "=1+1"}}).assign(**{f"={markup}": "+x"})
    both.to_csv("scores.csv", index=False)
    cli("epistasis", "fit", "scores.csv", "--reference", "ref", *FIXED, "--out", "fit")
    cli("epistasis", "predict", "fit", "scores.csv", "--out", "predicted")
    for folder in ("fit", "predicted"):
        assert markup in browse(f"{folder}/report.html").inner_text("main")
    assert {"'=1+1", "'@2"} <= set(read("fit/conditions.tsv").to_numpy().ravel())
    assert set(read("predicted/predictions.tsv")[f"'={markup}"]) == {"'+x"}


def test_single_mutants_are_judged_by_their_replicates_not_by_their_fit(cli, tmp_path):
    rows = "1,A1C,-1\n1,A1D,-2\n1,G2T,-3\n2,A1C,-1\n2,A1D,-3\n2,G2T,-2\n"
    (tmp_path / "singles.csv").write_text("replicate,mutant,score\n" + rows)
    printed = cli("epistasis", "fit", "singles.csv", "--no-report", "--out", "fit")
    assert "r = 0.500" in printed and "r = 1.000" not in printed and "thumb" not in printed


def test_replicated_single_mutants_get_calls_and_a_report(cli, tmp_path):
    shape = {"mean_substitutions": 1, "n_replicates": 2, "noise": 0.15, "shifted_share": 0.2}
    simulate_scan(n_sites=15, n_variants=1000, **shape).variants.to_csv(tmp_path / "singles.csv")
    printed = cli("epistasis", "fit", "singles.csv", "--reference", "reference", "--out", "fit")
    assert "are called at q < 0.05" in printed
    assert "Smyth" in (tmp_path / "fit" / "report.html").read_text("utf-8")
