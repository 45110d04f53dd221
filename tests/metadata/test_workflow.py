import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import assaykit
from assaykit import InputError
from assaykit.io import files
from assaykit.io.tables import read_table, write_table
from assaykit.metadata import (
    prediction,
    run_compare,
    run_predict,
    run_train,
    simulate_records,
    stages,
)

RECORDS = simulate_records(150)


def table(folder, name):
    return pd.read_csv(folder / name, sep="\t")


def test_training_never_sees_the_test_set(train):
    folder = train(RECORDS).folder
    assert not {"metrics.tsv", "predictions.tsv", "test_uses.tsv"} & {
        p.name for p in folder.iterdir()
    }
    in_test = RECORDS["accession"].isin(
        table(folder, "split.tsv").query("split == 'test'")["accession"]
    )
    was_human = RECORDS["host"].str.contains("(?i)sapiens|^human")
    flipped = RECORDS.assign(
        host=RECORDS["host"].mask(in_test, np.where(was_human, "pig", "human"))
    )
    other = train(flipped[::-1], "flipped", split=folder / "split.tsv").folder
    chosen = ("model", "grid.tsv", "thresholds.tsv", "stage1.json", "stage2.json")
    for name in (*chosen, "validation_predictions.tsv", "training_suspects.tsv"):
        assert (other / name).read_bytes() == (folder / name).read_bytes()


def test_finished_stages_are_skipped(train, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(stages, "second_stage", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(RECORDS)
    records = []
    for _ in range(2):
        folder = train(RECORDS).folder
        records.append(json.loads((folder / "run.json").read_text()))
    assert [record["skipped_stages"] for record in records] == [
        ["prepare", "stage1"],
        ["prepare", "stage1", "stage2"],
    ]
    for key in ("files", "findings", "warnings", "dropped"):
        assert records[0][key] == records[1][key]
    assert (folder / "model").read_bytes() == (
        train(RECORDS, "straight").folder / "model"
    ).read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        train(RECORDS, Cs=[1])


def test_training_continues_from_a_prepared_folder(train, tmp_path):
    prepared = train(RECORDS, prepare_only=True, report=True)
    assert prepared.result is None and (prepared.folder / "decisions.tsv").exists()
    with pytest.raises(InputError, match="--prepare-only"):
        run_compare(prepared.folder)
    train(RECORDS)
    assert json.loads((prepared.folder / "run.json").read_text())["skipped_stages"] == ["prepare"]
    assert train(RECORDS, prepare_only=True).result is not None


def test_suspect_labels_are_listed_without_the_test_set(trained):
    suspects = table(trained[1], "training_suspects.tsv")
    assert set(suspects["split"]) <= {"train", "validation"}
    worst = trained[0].set_index("accession").loc[suspects["example"][0]]
    assert (worst["host"], worst["truth"]) == tuple(suspects.loc[0, ["example_value", "predicted"]])


def test_compare_agrees_with_scikit_learn_and_logs_each_use(trained, tmp_path, cli):
    folder = shutil.copytree(trained[1], tmp_path / "run")
    assert "use 1 of the test set" in cli("metadata", "compare", folder)
    scores = table(folder, "metrics.tsv").query("metric == 'f1'")
    rows = table(folder, "predictions.tsv")
    truth = rows["truth"] == "human"
    assert set(rows["sample"]) <= set(
        table(folder, "split.tsv").query("split == 'test'")["accession"]
    )
    np.testing.assert_allclose(
        assaykit.load(folder / "model").predict_proba(rows["text"])[:, 1],
        rows["probability"],
        atol=1e-6,
    )
    for model in ("stage 1", "stage 2", "stage 1, tuned threshold", "stage 2, tuned threshold"):
        score = scores[scores["model"] == model].iloc[0]
        called = rows[f"probability:{model[:7]}"] >= score["threshold"]
        assert score["low"] < score["value"] == pytest.approx(metrics.f1_score(truth, called))
    slices = (
        table(folder, "slices.tsv")
        .query("metric == 'f1' and model == 'stage 1'")
        .set_index("slice")
    )
    per_sample = metrics.f1_score(truth, rows["probability"] >= 0.5, sample_weight=rows["samples"])
    assert slices["value"]["all samples"] == pytest.approx(per_sample)
    always = metrics.f1_score(truth, np.ones(len(truth), bool))
    assert slices["guessing_f1"]["all distinct texts"] == pytest.approx(always)
    assert {
        "names a human outright",
        "indirect",
        "with comments",
        "taxa held out (refitted)",
    } <= set(slices.index)
    assert (
        table(folder, "confusions.tsv").groupby(["model", "threshold"])["texts"].sum().tolist()
        == [len(rows)] * 4
    )

    stated = trained[0].assign(stated=assaykit.metadata.resolve_hosts(trained[0]["host"]))
    mislabelled = stated.query("stated != 'missing' and (stated == 'human') != (truth == 'human')")
    assert set(mislabelled["bioproject"]) & set(table(folder, "suspect_labels.tsv")["project"][:3])

    strict = run_compare(folder, strict=True, report=False).result
    assert len(strict.samples) <= len(rows)
    records = trained[1].parent / "records.tsv"
    run_train(
        records, out=folder, model="none", Cs=[1], self_training=False, overwrite=True, report=False
    )
    assert not (folder / "metrics.tsv").exists()
    assert "2 different training runs" in " ".join(run_compare(folder, report=False).warnings)
    assert len(table(folder, "test_uses.tsv")) == 3


def test_any_label_text_and_group_columns(tmp_path, cli):
    site = RECORDS["isolation_source"].str.extract("(swab|lesion)")[0].fillna("<b>=other")
    site[:2] = "rare"
    mine = pd.DataFrame(
        {
            "Name": RECORDS["accession"],
            "Body Site": site,
            "Notes": RECORDS["isolation_source"] + " " + RECORDS["comments"],
            "Lab": RECORDS["bioproject"],
        }
    )
    mine.to_csv(tmp_path / "mine.csv", sep=";", index=False)
    words = [
        "metadata",
        "train",
        tmp_path / "mine.csv",
        "--model",
        "none",
        "--c",
        "10",
        "--out",
        tmp_path / "run",
    ]
    words += ["--label", "body site", "--text", "NOTES", "--group-by", "lab", "--id", "name"]
    assert "--drop-rare" in cli(*words, status=1)
    assert "macro F1 over 3 classes" in cli(*words, "--drop-rare")
    assert run_compare(tmp_path / "run").result.value("macro_f1") > 0.8
    assert "<b>=other" not in (tmp_path / "run" / "comparison.html").read_text()
    cli("metadata", "predict", tmp_path / "run", tmp_path / "mine.csv", "--out", tmp_path / "out")
    assert (
        read_table(tmp_path / "out" / "predictions.tsv")["label"].to_numpy() == site
    ).mean() > 0.9


def test_edited_decisions_are_used_and_never_overwritten_unasked(train):
    records = RECORDS.assign(host=RECORDS["host"].replace("Homo sapiens", "Hu"))
    path = train(records).folder / "decisions.tsv"
    edited = path.read_text().replace("unresolved", "human")
    path.write_text(edited)
    with pytest.raises(InputError, match="--decisions"):
        train(records, overwrite=True)
    assert path.read_text() == edited
    folder = train(records, overwrite=True, decisions=path).folder
    assert table(folder, "decisions.tsv").set_index("value")["rule"]["Hu"] == "your decision"
    named = records["accession"][(records["host"] == "Hu") & (records["comments"] != "")]
    assert set(named) <= set(table(folder, "split.tsv")["accession"])


def test_extra_negatives_teach_what_is_no_host(train, tmp_path):
    surfaces = [
        f"hospital {thing} {n}" for thing in ("sink drain", "door handle") for n in range(20)
    ]
    write_table(
        pd.DataFrame({"id": range(40), "isolation_source": surfaces}), tmp_path / "surfaces.tsv"
    )
    text = ["isolation: hospital sink drain"]
    assert train(RECORDS, "without").result.predict(text) == ["human"]
    assert train(RECORDS, negatives=[tmp_path / "surfaces.tsv"]).result.predict(text) == [
        "not_human"
    ]


RUN_INFO = pd.DataFrame({"Run": ["SRR1"], "spots": 5, "download_path": "x", "BioSample": "SAMN1"})
FEW_PIGS = np.where(RECORDS["bioproject"] < "PRJNA9000002", "pig", "human")


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        (RECORDS.assign(isolation_source="missing", comments=""), {}, "no usable text.*--text"),
        (RUN_INFO, {}, "RunInfo.*Run Selector"),
        (RECORDS.drop(columns="host"), {}, "no host column.*--label"),
        (RECORDS, {"text": ["Host"]}, "cannot also be text"),
        (RECORDS, {"text": ["host_disease_stage"]}, "gives it away"),
        (RECORDS, {"label": "truth", "text": ["comments", "truth"]}, "cannot also be text"),
        (RECORDS.assign(twin=RECORDS["truth"]), {"label": "truth", "text": ["twin"]}, "a copy"),
        (RECORDS, {"label": "truht"}, "did you mean 'truth'"),
        (RECORDS.assign(host="pig"), {}, "only the class 'not_human'"),
        (RECORDS.assign(host=FEW_PIGS), {}, "at least 4 groups.*'not_human' has [12]"),
        (RECORDS.assign(bioproject="PRJNA1"), {}, "at least 4 groups.*--group-by"),
        (RECORDS.assign(accession="SAMN1"), {}, "L1 failed"),
        (RECORDS, {"features": "embedding"}, "need a model"),
    ],
)
def test_errors_say_what_to_do_and_leave_nothing(train, tmp_path, records, options, message):
    with pytest.raises(InputError, match=message):
        train(records, **options)
    assert not (tmp_path / "run").exists()


def test_predictions_do_not_depend_on_batches_or_memory(trained, tmp_path, monkeypatch):
    records = pd.concat([RECORDS, RECORDS]).assign(
        accession=lambda t: [f"={n}" for n in range(len(t))]
    )
    write_table(records, tmp_path / "new.tsv")
    expected = assaykit.load(trained[1] / "model").explain(records)
    monkeypatch.setattr(files, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(prediction, "MEMORY_BYTES", 50_000)
    outcome = run_predict(trained[1], tmp_path / "new.tsv", out=tmp_path / "out")
    found = read_table(outcome.folder / "predictions.tsv")
    assert found["accession"].tolist() == records["accession"].tolist()
    for column in ("label", "words", "abstention"):
        assert found[column].tolist() == expected[column].tolist()
    np.testing.assert_allclose(
        table(outcome.folder, "predictions.tsv")["probability"], expected["probability"], atol=1e-4
    )
    assert outcome.result.sum() == len(records)
    assert (
        outcome.result["no label: empty text"] == (expected["abstention"] == "empty text").sum() > 0
    )


def test_predicting_without_the_text_columns_is_an_error(trained, tmp_path):
    write_table(
        RECORDS.rename(columns={"isolation_source": "from"}).drop(columns="comments"),
        tmp_path / "new.tsv",
    )
    with pytest.raises(InputError, match="--text"):
        run_predict(trained[1], tmp_path / "new.tsv", out=tmp_path / "out")
    assert (
        run_predict(trained[1], tmp_path / "new.tsv", text=["from"], out=tmp_path / "out").result[
            "human"
        ]
        > 0
    )


def test_a_cluster_gives_the_local_predictions(train, tiny_bert, cluster, tmp_path, monkeypatch):
    model = train(
        RECORDS, model=tiny_bert, Cs=[0.01], precision="float32", scheduler=cluster
    ).folder
    write_table(simulate_records(300, seed=1), tmp_path / "new.tsv")
    results = []
    for name, scheduler in (("local", None), ("cluster", cluster)):
        monkeypatch.setenv("ASSAYKIT_CACHE", str(tmp_path / f"{name}-cache"))
        run_predict(
            model,
            tmp_path / "new.tsv",
            precision="float32",
            scheduler=scheduler,
            out=tmp_path / name,
            report=False,
        )
        results.append(table(tmp_path / name, "predictions.tsv"))
    pd.testing.assert_frame_equal(*results, atol=2e-4)
