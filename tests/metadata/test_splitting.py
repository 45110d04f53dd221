import json

import numpy as np
import pandas as pd
import pytest

from assaykit import InputError
from assaykit.metadata import run_compare, simulate_records
from assaykit.metadata.grouping import capped_groups, inferred_projects, project_names
from assaykit.metadata.splitting import extend_split

RECORDS = simulate_records(200)


def split_of(outcome):
    return pd.read_csv(outcome.folder / "split.tsv", sep="\t", index_col="accession")


def test_a_common_text_does_not_chain_all_projects():
    # Forty projects each have two texts of their own, and "blood".
    projects = np.repeat([f"P{n:02}" for n in range(40)], 3).astype(object)
    components = np.where(np.arange(120) % 3, np.arange(120), 0)
    groups = capped_groups(components, projects, cap=46)
    assert np.bincount(groups).max() == 46
    assert (groups[1::3] == groups[2::3]).all()
    assert set(projects[(groups == groups[0]) & (components > 0)]) == {"P00", "P01", "P02"}


def test_a_large_project_stays_whole_but_an_umbrella_or_a_guess_does_not():
    def groups(names):
        return capped_groups(np.arange(6), np.array(names, object), cap=2).tolist()

    assert groups(["A"] * 5 + [""]) == [0, 0, 0, 0, 0, 1]
    assert groups(["A;U", "A;U", "B;U", "B;U", "C;U", "C;U"]) == [0, 0, 1, 1, 2, 2]
    assert groups(["~run"] * 4 + ["~short"] * 2) == [0, 1, 2, 3, 4, 4]


def test_projects_are_tidied_or_inferred():
    cells = pd.Series(["prjna2, uid:1", "missing", "2"])
    assert project_names(cells, bioproject=True).tolist() == ["PRJNA1;PRJNA2", "", "PRJNA2"]
    records = pd.DataFrame(
        {
            "accession": ["SAMN0100", "SAMN0200", "SAMN0301", "x", "7"],
            "center_name": ["", "", "C", "C", ""],
        }
    )
    assert inferred_projects(records).tolist() == [
        "~UIDs from 100",
        "~UIDs from 100",
        "~UIDs from 301",
        "~C",
        "",
    ]


def test_new_rows_inherit_or_are_quarantined():
    columns = ["accession", "text_hash", "component", "project", "split"]
    old = pd.DataFrame(
        [
            ("a", "ta", 0, "P", "train"),
            ("b", "tb", 1, "Q", "test"),
            ("c", "tc", 2, "", "train"),
            ("d", "td", 2, "", "test"),
            ("gone", "tg", 9, "", "validation"),
        ],
        columns=columns,
    )
    new = pd.DataFrame(
        [
            ("same text", "tb", 1, "", "test"),
            ("near text", "t1", 0, "R", "train"),
            ("its project", "t2", 3, "R", "train"),
            ("same project", "t3", 4, "Q", "test"),
            ("text and project differ", "ta", 0, "Q", "quarantined"),
            ("two projects", "t4", 5, "P;Q", "quarantined"),
            ("between two texts", "t5", 2, "", "quarantined"),
            ("text of a sample that left", "tg", 6, "", "validation"),
            ("unrelated", "t6", 7, "S", ""),
        ],
        columns=columns,
    )
    rows = pd.concat([old[:4], new], ignore_index=True).assign(label="x")
    result = extend_split(
        rows.drop(columns="split"),
        old.assign(group=range(5)),
        lambda part: np.arange(len(part)),
        cap=9,
    )
    assert (
        result.set_index("accession")["split"].to_dict()
        == rows.set_index("accession")["split"].to_dict()
    )

    # If another model finds old texts alike, the training side gives way.
    joined = extend_split(
        rows.drop(columns="split"),
        old.assign(group=range(5)),
        lambda part: np.zeros(len(part), int),
        cap=9,
    )
    assert joined["split"][2:4].tolist() == ["quarantined", "test"]


def test_the_split_survives_added_and_removed_rows_and_another_seed(train):
    first = split_of(train(RECORDS[100:700], self_training=False))
    assert first["split"].value_counts(normalize=True).to_dict() == pytest.approx(
        {"train": 0.7, "validation": 0.15, "test": 0.15}, abs=0.04
    )
    outcome = train(
        RECORDS[200:].sample(frac=1, random_state=0), overwrite=True, seed=5, self_training=False
    )
    second = split_of(outcome)
    assert len(second) > len(first)
    assert second.loc[first.index, "split"].equals(first["split"])
    used = second[second["split"] != "quarantined"]
    assert (
        used.groupby("text_hash")["split"].nunique().max()
        == used.groupby("group")["split"].nunique().max()
        == 1
    )
    assert json.loads((outcome.folder / "leakage.json").read_text())["L6"]["reused"]

    elsewhere = train(
        RECORDS[200:], "other", split=outcome.folder / "split.tsv", self_training=False
    )
    assert split_of(elsewhere)["split"].equals(second["split"])
    with pytest.raises(InputError, match="--new-split"):
        train(RECORDS, overwrite=True, group_by="organism")
    fresh = split_of(
        train(RECORDS[100:700], overwrite=True, new_split=True, seed=5, self_training=False)
    )
    assert not fresh["split"].equals(first["split"])


def test_a_typed_split_needs_only_accessions_and_sets(train, tmp_path):
    first = split_of(train(RECORDS, self_training=False))["split"]
    typed = first.replace("validation", "val").str.upper().rename("Set").rename_axis("BioSample")
    typed.to_csv(tmp_path / "mine.csv")
    again = train(RECORDS, "again", split=tmp_path / "mine.csv", self_training=False, seed=1)
    assert split_of(again)["split"].equals(first)
    typed.rename(lambda name: f"other-{name}").to_csv(tmp_path / "mine.csv")
    with pytest.raises(InputError, match="names none of the labelled samples"):
        train(RECORDS, "wrong", split=tmp_path / "mine.csv")


def test_a_split_typed_by_project_keeps_its_test_set_out_of_training(train, tmp_path):
    projects = pd.factorize(RECORDS["bioproject"])[0]
    given = pd.Series(np.array(["test", "validation", *["train"] * 4])[projects % 6], name="split")
    given.index = RECORDS["accession"]
    given.rename({given.index[-1]: "misspelt"}).to_csv(tmp_path / "mine.csv")
    withheld = RECORDS.assign(host=RECORDS["host"].mask(projects % 12 == 0, ""))
    withheld.loc[withheld.index[-1], ["host", "comments"]] = "pig", "the last"
    outcome = train(withheld, split=tmp_path / "mine.csv", prepare_only=True)
    assert "and lacks 1, such as" in " ".join(outcome.warnings)
    samples = pd.read_parquet(outcome.folder / "samples.parquet")
    held = samples[samples["accession"].map(given) == "test"]
    assert set(held["split"]) == {"test", ""} and "quarantined" in set(samples["split"])
    learned = samples.query("fold >= 0 or pool_status == 'usable'")
    assert not set(learned["accession"]) & set(held["accession"])
    assert not set(learned["cluster"]) & set(held.query("split == 'test'")["cluster"])


def test_a_leak_in_the_frozen_split_stops_the_run(train):
    outcome = train(RECORDS)
    table = split_of(outcome)
    table.loc[
        table.index[table.duplicated("text_hash") & (table["split"] == "train")][0], "split"
    ] = "test"
    table.to_csv(outcome.folder / "split.tsv", sep="\t")
    for again in (lambda: train(RECORDS), lambda: run_compare(outcome.folder)):
        with pytest.raises(InputError, match="L3 failed"):
            again()
    assert not (outcome.folder / "test_uses.tsv").exists()


def test_the_sets_the_pool_and_the_taxa_are_apart(trained):
    samples = pd.read_parquet(trained[1] / "samples.parquet")
    held, pool = (
        samples.query("split in ('validation', 'test')"),
        samples.query("pool_status == 'usable'"),
    )
    for column in ("accession", "text_hash", "cluster", "project"):
        assert not set(pool[column]) & set(held[column])
    assert not set(samples.query("fold >= 0")["text_hash"]) & set(held["text_hash"])
    by_taxon = [samples[samples["split_taxon"] == part] for part in ("train", "test")]
    for column in ("taxon", "component"):
        assert len(by_taxon[1]) and not set(by_taxon[0][column]) & set(by_taxon[1][column])
    checks = json.loads((trained[1] / "leakage.json").read_text())
    assert list(checks) == [f"L{number}" for number in range(1, 10)]
    assert checks["L8"]["usable_texts"] == pool["text_hash"].nunique()


@pytest.mark.parametrize("projects", [15, 400])
def test_labels_drawn_per_project_score_at_chance(train, projects):
    """With 15 projects, each is larger than the cap on a group."""
    records = simulate_records(400, unlabelled=0, noise=True)
    if projects == 15:
        project = pd.factorize(records["bioproject"])[0] % 15
        records = records.assign(bioproject=project, host=np.where(project % 2, "pig", "human"))
        records["comments"] += " site " + pd.Series(
            np.array([f"{n}x{n}y" for n in "abcdefghijklmno"])[project]
        )
    outcome = train(records, report=True)
    assert "not clearly better" in (outcome.folder / "report.html").read_text(encoding="utf-8")
    first = json.loads((outcome.folder / "stage1.json").read_text())
    assert first["random_split"]["auc"] > 0.85
    assert first["out_of_fold"]["auc"] < 0.6
    assert run_compare(outcome.folder, report=False).result.scores().loc["auc", "low"] <= 0.5
