import json
import shutil

import pandas as pd
import pytest

from assaykit import activity
from assaykit.activity.downstream import simulate
from assaykit.demo import write_inputs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The demo's inputs, each scored into a folder of its name, from another working folder."""
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs("activity", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        options = {"signature": "signatures.tsv", "lambda_": 1e4, "report": False}
        activity.run_bulk("cohort.tsv", out="cohort", **options)
        activity.run_cells("immune.h5ad", out="immune", **options)
        for name in ("slide", "imaged"):
            activity.run_spots(f"{name}.h5ad", out=name, **options)
    return folder


def table(path):
    return pd.read_csv(path, sep="\t")


def test_compare_and_survival_read_a_folder_or_its_table(cli, folder, tmp_path, cohort):
    sheet = ["--samples", folder / "clinical.csv", "--covariate", "age"]
    printed = cli("activity", "survival", folder / "cohort", *sheet, "--out", tmp_path / "cox")
    assert "Worse with more activity (hazard ratio per SD): PROTEIN1" in printed
    expected = activity.survival(cohort.scores, covariates="age").table
    assert table(tmp_path / "cox/survival.tsv")["z"].tolist() == pytest.approx(
        expected["z"], abs=0.01
    )
    words = ["--label", "Response", "--test", "logistic", "--out", tmp_path / "odds"]
    cli("activity", "compare", folder / "cohort/zscore.tsv", *sheet, *words)
    assert table(tmp_path / "odds/comparison.tsv")["protein"][0] == "PROTEIN3"
    assert len(table(tmp_path / "odds/replicates.tsv")) == 150
    assert "logistic Wald test, adjusted for age" in (tmp_path / "odds/report.html").read_text(
        "utf-8"
    )


def test_tissue_commands_find_the_counts_again(cli, folder, tmp_path):
    cli("activity", "patterns", folder / "slide", "--out", tmp_path / "patterns")
    assert table(tmp_path / "patterns/weights.tsv").shape == (6, 3)
    record = json.loads((tmp_path / "patterns/run.json").read_text())
    assert record["radius_um"] == 200 and record["earlier"][0]["command"] == "activity spots"
    assert record["inputs"][1]["path"].endswith("slide.h5ad")
    cli("activity", "velocity", folder / "slide", "--protein", "protein2", "--out", tmp_path / "v")
    assert set(table(tmp_path / "v/velocity.tsv")["protein"]) == {"PROTEIN2"}


@pytest.mark.parametrize(
    ("source", "words", "link"),
    [
        ("imaged", [], "Fibroblast → T cell"),
        ("immune", ["--label", "condition"], "Macrophage → T cell"),
        ("immune.h5ad", ["--label", "condition", "--signature", "signatures.tsv"], "Macrophage"),
    ],
)
def test_communication_suits_its_input(cli, folder, tmp_path, monkeypatch, source, words, link):
    monkeypatch.chdir(folder)
    words = [source, *words, "--cell-type", "cell type", "--out", tmp_path]
    assert f"1 link at FDR 0.01. The best: {link}" in cli("activity", "communication", *words)
    assert table(tmp_path / "communication.tsv")["protein"].tolist() == ["PROTEIN1"]


def test_several_slides_and_moved_counts(cli, folder, tmp_path):
    slides = [tmp_path / f"{name}.h5ad" for name in "ab"]
    for slide in slides:
        shutil.copy(folder / "tissue.h5ad", slide)
    options = {"signature": folder / "signatures.tsv", "report": False}
    activity.run_spots(slides, out=tmp_path / "scores", **options)
    (tmp_path / "moved").mkdir()
    moved = [slide.rename(tmp_path / "moved" / slide.name) for slide in slides]
    words = ["activity", "velocity", tmp_path / "scores", "--out", tmp_path / "arrows"]
    assert "--expression" in cli(*words, status=1)
    cli(*words, "--expression", moved[1], "--expression", moved[0])
    first, second = (
        part["sending"] for _, part in table(words[-1] / "velocity.tsv").groupby("slide")
    )
    assert first.tolist() == second.tolist()


def test_mistakes_get_one_message(cli, folder, tmp_path):
    out = ["--out", tmp_path / "out"]
    runs = folder / "slide", folder / "imaged"
    assert "centred separately" in cli("activity", "compare", *runs, "--label", "a", *out, status=1)
    assert "activity spots" in cli("activity", "patterns", folder / "cohort", *out, status=1)
    assert "--radius" in cli("activity", "patterns", runs[0], "--radius", "-1", *out, status=2)
    into_scores = ["--out", runs[0], "--overwrite"]
    assert "holds the scores" in cli("activity", "velocity", runs[0], *into_scores, status=2)
    sheet = ["--samples", folder / "clinical.csv", *out]
    for source, cause in (("cohort.tsv", "like expression"), ("cohort/pvalue.tsv", "no scores")):
        assert cause in cli("activity", "survival", folder / source, *sheet, status=1)
    words = ["survival", folder / "cohort", *sheet, "--covariate", "event"]
    assert "cannot be a covariate" in cli("activity", *words, status=2)
    assert not (tmp_path / "out").exists()


def test_runs_on_one_control_file_are_comparable(cli, folder, tmp_path):
    counts = simulate.cohort(patients=12).counts.to_df().T.rename_axis("gene")
    for name, part in zip("abcd", range(0, 12, 3), strict=True):
        counts.iloc[:, part : part + 3].to_csv(tmp_path / f"{name}.csv")
    options = {"signature": folder / "signatures.tsv", "per_sample": True, "report": False}
    for name, control in ("ac", "bc", "bd"):
        files = tmp_path / f"{name}.csv", tmp_path / f"{control}.csv"
        activity.run_bulk(files[0], control=files[1], out=tmp_path / (name + control), **options)
    sheet = pd.DataFrame({"arm": list("xxxyyy")}, counts.columns[:6])
    assert (
        len(activity.compare([tmp_path / "ac", tmp_path / "bc"], "arm", samples=sheet).table) == 30
    )
    with pytest.raises(ValueError, match="centred separately"):
        activity.compare([tmp_path / "ac", tmp_path / "bd"], "arm", samples=sheet)


def test_hostile_names_stay_text(browse, cohort, contacts, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    values = cohort.scores.to_df().add_prefix(f"={markup}").rename(index=lambda n: f"={n}{markup}")
    sheet = cohort.counts.obs.set_axis(values.index)
    sheet[markup] = "=" + sheet["response"] + markup
    tissue = contacts.scores.copy()
    tissue.obs[markup] = "=" + tissue.obs["cell_type"].astype(str) + markup
    folders = [tmp_path / name for name in ("compare", "survival", "communication")]
    activity.run_compare(values, label=markup, samples=sheet, out=folders[0])
    activity.run_survival(values, samples=sheet, by=markup, out=folders[1])
    activity.run_communication(tissue, expression=contacts.counts, cell_type=markup, out=folders[2])
    for folder in folders:
        assert markup in browse(folder / "report.html").inner_text("main")
        for file in folder.glob("*.tsv"):
            cells = pd.read_csv(file, sep="\t", header=None, dtype=str).stack().dropna()
            assert not cells.str.startswith("=").any()
