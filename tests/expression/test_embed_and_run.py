import json
import re

import numpy as np
import pandas as pd
import pytest

import assaykit
from assaykit import InputError, expression
from assaykit.errors import MissingExtraError
from assaykit.expression import demo
from assaykit.expression.simulate import simulate_noise, simulate_study
from assaykit.expression.workflow import fitting, recipe
from assaykit.io.tables import write_table
from assaykit.validation.workflow import evaluate

needs_torch = pytest.mark.usefixtures("torch")
QUICK = {"epochs": 2, "hidden": (16,), "latent_dim": 4, "device": "cpu"}
STUDY = simulate_study(120, 150, n_batches=4)
X, SHEET = STUDY.expression, STUDY.samples


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def files(tmp_path):
    write_table(X.T, tmp_path / "matrix.tsv")
    write_table(SHEET, tmp_path / "sheet.tsv")
    return tmp_path / "matrix.tsv", "--samples", tmp_path / "sheet.tsv"


@pytest.fixture
def quickly(tmp_path, torch):
    def call(workflow, matrix=X, sheet=SHEET, out="out", **options):
        options = {"autoencoder": QUICK, "report": False, "overwrite": True} | options
        options |= {"folds": options.get("folds", 2)} if workflow == "run" else {}
        return getattr(expression, workflow)(matrix, sheet, out=tmp_path / out, **options)

    return call


def table(path):
    return pd.read_csv(path, sep="\t")


@needs_torch
def test_run_writes_scores_by_patient_beside_the_batch(cli, files, tmp_path):
    out = tmp_path / "out"
    columns = "--batch", "batch", "--label", "label", "--group-by", "patient"
    printed = cli("expression", "run", *files, *columns, "--epochs", 2, "--out", out)
    assert "batch alone" in printed
    predictions = table(out / "predictions.tsv").set_index("sample").join(SHEET)
    assert len(predictions) == 120 and predictions["fold"].nunique() == 5
    assert predictions.groupby("patient")["fold"].nunique().max() == 1
    auc = table(out / "metrics.tsv").query("metric == 'auc'").set_index(["features", "model"])
    assert auc.loc[("autoencoder", "logistic"), "value"] > 0.99
    assert auc.loc[("batch alone", "baseline"), "value"] < 0.7
    assert "Neighbour recall" in (out / "report.html").read_text(encoding="utf-8")


def test_pure_noise_scores_at_chance_though_the_batch_predicts(quickly):
    scores = []
    for seed in range(3):
        noise = simulate_noise(400, 2000, seed=seed)
        options = {"folds": 5, "autoencoder": QUICK | {"latent_dim": 16, "n_axes": 32}}
        result = quickly("run", noise.expression, noise.samples, **options).result.assessment
        assert result.value("pooled_auc", ("batch alone", "baseline")) > 0.7
        scores.append(result.value("auc"))
    # One AUC of 400 samples has a standard deviation near 0.03.
    assert np.mean(scores) == pytest.approx(0.5, abs=0.05)


def test_a_covariate_tied_to_the_label_does_not_make_noise_predict_it(quickly):
    noise = simulate_noise(300, 3000)
    flipped = np.random.default_rng(0).random(300) < 0.2
    sheet = noise.samples.assign(smoker=(noise.samples["label"] == "tumour") ^ flipped)
    options = {"covariates": "smoker", "autoencoder": QUICK | {"latent_dim": 16}}
    scores = quickly("run", noise.expression, sheet, **options).result.assessment
    assert scores.value("auc", ("batch and covariates", "baseline")) > 0.8
    assert scores.value("auc") == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", ["donor", "Patient ID"])
def test_patients_are_kept_whole_under_their_other_names(quickly, name):
    sheet = SHEET.rename(columns={"patient": name})
    predictions = quickly("run", X, sheet).result.assessment.predictions.set_index("sample")
    assert predictions["fold"].groupby(sheet[name]).nunique().max() == 1
    assert "split by" not in quickly("run", X, sheet, group_by="none").findings[-1]


def test_an_embedding_records_every_covariate_for_later_steps(quickly, tmp_path):
    sheet = SHEET.rename(columns={"label": "stage"})
    trained = quickly("embed", X, sheet, batch="batch", categorical="stage").folder
    applied = quickly("embed", X, sheet, out="new", model=trained, autoencoder=None).folder
    for folder in (trained, applied):
        with pytest.raises(InputError, match="which is the label"):
            evaluate(folder / "latent.tsv", sheet, label="stage", out=tmp_path / "scores")


@pytest.mark.parametrize("options", [{"correct": False}, {"within": "cohort"}])
def test_batches_that_stay_in_the_values_earn_nothing(quickly, options):
    aucs = []
    for seed in range(3):
        noise = simulate_noise(400, 300, seed=seed)
        share = (
            (noise.samples["label"] == "tumour").groupby(noise.samples["batch"]).transform("mean")
        )
        sheet = noise.samples.assign(cohort=np.where(share > 0.5, "hospital", "screening"))
        wide = QUICK | {"latent_dim": 16}
        scores = quickly(
            "run", noise.expression, sheet, autoencoder=wide, **options
        ).result.assessment
        assert scores.value("pooled_auc") > 0.65
        aucs.append(scores.value("auc"))
    # One AUC has a standard deviation near 0.04.
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.06)


def test_classes_that_share_no_batch_are_not_scored(quickly):
    sheet = SHEET.assign(batch=SHEET["label"] + " site")
    with pytest.raises(InputError, match="No batch has samples of two classes"):
        quickly("run", X, sheet, correct=False)
    assert quickly("embed", X, sheet).result.assessment is None
    anyway = quickly("run", X, sheet, correct=False, allow_confounding=True).result.assessment
    assert anyway.batches is None


@needs_torch
def test_breast_tumours_separate_from_normals(shared, tmp_path):
    files = [shared / f"expression/tcga_brca_{name}" for name in ("rsem.tsv.gz", "pheno.tsv")]
    outcome = expression.run(*files, batch="tss", label="tumour", out=tmp_path, report=False)
    assert outcome.result.assessment.scores().loc["auc", "fold_mean"] >= 0.99
    assert "split by 'patient'" in outcome.findings[-1]


def test_held_out_samples_change_nothing_that_is_fitted(quickly):
    first = quickly("embed", batch="batch", covariates=["age"]).result
    held = first.projection["split"] == "held out"
    assert 20 <= held.sum() <= 28 and held.groupby(SHEET["patient"]).nunique().max() == 1
    second = quickly("embed", X.add(3.0 * held, axis=0), batch="batch", covariates=["age"]).result
    pd.testing.assert_frame_equal(first.latent[~held], second.latent[~held])
    assert not np.allclose(first.latent[held], second.latent[held])


@pytest.mark.parametrize("option", ["covariates", "within"])
def test_a_column_that_gives_the_label_away_is_refused(quickly, option):
    sheet = SHEET.assign(tissue=SHEET["label"].map({"tumour": "01", "normal": "11"}))
    with pytest.raises(InputError, match="'tissue' gives the label 'label' away"):
        quickly("run", X, sheet, **{option: "tissue"})


@needs_torch
def test_a_matrix_corrected_with_the_label_is_refused(cli, files, tmp_path):
    for covariate, status in (("label", 1), ("age", 0)):
        folder = tmp_path / covariate
        cli("expression", "correct", *files, "--covariate", covariate, "--out", folder)
        words = folder / "corrected.tsv", *files[1:], "--epochs", 1, "--folds", 2
        printed = cli("expression", "run", *words, "--out", folder / "run", status=status)
        assert ("even pure noise" in printed) == bool(status)
    assert "made by earlier steps" in (folder / "run/report.html").read_text("utf-8")


def test_a_batch_that_determines_the_label_is_refused(quickly):
    with pytest.raises(InputError, match="all but determines the label"):
        quickly("run", X, SHEET.assign(batch=SHEET["label"] + SHEET["sex"]))


def test_synthetic_points_only_train_the_classifier(quickly, monkeypatch):
    decoded = []
    decode = expression.TopologicalAutoencoder._decode
    monkeypatch.setattr(
        expression.TopologicalAutoencoder,
        "_decode",
        lambda model, latent: decoded.append(len(latent)) or decode(model, latent),
    )
    weak = simulate_study(120, 150, n_batches=4, label_effect=0.2)
    outcome = quickly("run", weak.expression, weak.samples, balance="smote")
    assert table(outcome.folder / "folds.tsv")["synthetic"].min() > 0
    assert list(outcome.result.assessment.predictions["sample"]) == list(X.index)
    assert len(outcome.result.projection) == sum(decoded) == 120


@needs_torch
def test_the_classic_preset(cli, files, tmp_path, monkeypatch):
    views = []
    # Compiling UMAP takes half a minute; its own test is with the projections.
    monkeypatch.setattr(recipe, "check_view", lambda view: None)
    monkeypatch.setattr(
        recipe, "project", lambda Z, *view, **seed: views.append((*view, seed)) or Z[:, :2]
    )
    out = tmp_path / "out"
    cli(
        "expression",
        "run",
        *files,
        "--preset",
        "classic",
        "--epochs",
        2,
        "--folds",
        2,
        "--out",
        out,
    )
    record = json.loads((out / "run.json").read_text())
    network = record["parameters"]["network"]
    assert network["hidden"] == [1024, 256] and network["learning_rate"] == 1e-4
    assert (network["loss"], network["metric"], network["adaptive"]) == ("coast", "cosine", True)
    assert record["corrected"] and record["parameters"]["balance"] == "smote"
    assert views == [("umap", {"seed": 42})]
    assert "Borderline-SMOTE (Han" in (out / "report.html").read_text(encoding="utf-8")


@needs_torch
def test_embed_saves_models_that_embed_new_samples(cli, files, tmp_path):
    flags = "--loss", "distance", "--distance-metric", "pearson", "--adaptive", "--epochs", 2
    trained, applied = tmp_path / "trained", tmp_path / "applied"
    cli("expression", "embed", *files, "--batch", "batch", *flags, "--out", trained)
    model = assaykit.load(trained / "model")
    assert (model.loss, model.metric, model.adaptive) == ("distance", "pearson", True)
    assert list(table(trained / "quality.tsv")["embedding"]) == ["autoencoder", "PCA"]

    one_site = X[SHEET["batch"] == "site1"]
    write_table(one_site.T[::-1], tmp_path / "new.tsv")
    cli(
        "expression",
        "embed",
        tmp_path / "new.tsv",
        *files[1:],
        "--model",
        trained,
        "--out",
        applied,
    )
    before, after = (table(out / "latent.tsv").set_index("sample") for out in (trained, applied))
    pd.testing.assert_frame_equal(after, before.loc[one_site.index], atol=1e-4)


def test_samples_unlike_the_training_ones_get_a_warning(quickly):
    trained = quickly("embed", out="trained").folder
    options = {"model": trained, "autoencoder": None, "report": True}
    assert not quickly("embed", X[:1], None, **options).warnings
    assert "unlike those" in quickly("embed", 1.5 * X, **options).warnings[0]


def test_pca_is_judged_by_the_angles_of_its_reconstruction(quickly):
    quality = quickly(
        "embed", autoencoder=QUICK | {"loss": "coast", "latent_dim": 16}
    ).result.quality
    assert quality.loc["PCA", "distance_correlation"] > 0.95


def test_embed_needs_no_sheet_and_corrects_only_when_asked(quickly):
    bare = quickly("embed", X, None, report=True)
    assert bare.result.assessment is None and len(bare.result.figures()) == 3
    assert not (quickly("embed").folder / "combat_model").exists()


def test_samples_with_no_patient_stand_alone_unless_the_column_was_named(quickly):
    sheet = SHEET.assign(patient=SHEET["patient"].mask(np.arange(120) < 30, ""))
    assert "a patient of its own: 30" in quickly("embed", X, sheet).warnings[0]
    with pytest.raises(InputError, match="'patient' is blank for 30"):
        quickly("embed", X, sheet, group_by="patient")


def test_awkward_studies_work(quickly):
    values = X.assign(flat=7.0)
    values.iloc[::7, 3] = values.iloc[1:, 5] = np.nan
    sheet = SHEET.assign(label=SHEET["label"].where(np.arange(120) % 5 > 0, "metastasis"))
    sheet.loc[sheet.index[0], "batch"] = "alone"
    sheet = pd.concat([sheet[::-1], sheet[:1].rename(index=lambda name: "extra")])
    before = values.copy()
    outcome = quickly("run", values, sheet, covariates=["age", "sex"], report=True)
    pd.testing.assert_frame_equal(values, before)
    assert outcome.result.assessment.classes == ["metastasis", "normal", "tumour"]
    assert ("batch and covariates", "baseline") in outcome.result.assessment.baselines
    assert np.isfinite(outcome.result.quality).all(axis=None)
    assert sum("Missing values, filled" in warning for warning in outcome.warnings) == 1

    two = quickly("run", values, sheet, contrast=["normal", "tumour"]).result.assessment
    assert two.classes == ["tumour", "normal"] and len(two.samples) == 96


def test_a_killed_run_resumes_from_its_finished_folds(torch, files, tmp_path, monkeypatch):
    def run(out):
        options = {"folds": 3, "autoencoder": QUICK, "report": False}
        return expression.run(files[0], files[2], out=tmp_path / out, **options).folder

    whole, fit, calls = run("whole"), fitting.fit_embeddings, []

    def interrupted_at_the_third(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(fitting, "fit_embeddings", interrupted_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        run("killed")
    resumed = run("killed")
    assert len(calls) == 4
    for name in ("predictions.tsv", "folds.tsv", "history.tsv", "latent.tsv"):
        assert (resumed / name).read_bytes() == (whole / name).read_bytes()


@needs_torch
@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "--label", "lable"], 1, "did you mean 'label'"),
        (["run", "--folds", 1], 2, "at least 2 folds"),
        (["run", "--subset", "label=tumour"], 1, "only one class"),
        (["embed", "--covariate", "age"], 2, "needs a --batch"),
        (["embed", "--distance-metric", "pearson", "--latent-dim", 2], 2, "at least 3"),
        (["embed", "--test-fraction", 0], 2, "above 0"),
        (["embed", "--model", "nowhere"], 1, "not the output folder"),
    ],
)
def test_mistakes_get_one_message(cli, files, tmp_path, words, status, message):
    out = tmp_path / "out"
    assert message in cli("expression", words[0], *files, *words[1:], "--out", out, status=status)
    assert not out.exists()


def test_the_demo_recovers_the_truth_and_names_what_it_leaves_out(tmp_path, monkeypatch):
    def without_torch(name):
        raise MissingExtraError('pip install ".[torch]"')

    monkeypatch.setattr(recipe, "torch_device", without_torch)
    demo.write_inputs(tmp_path)
    outcome = demo.run_demo(tmp_path, out=tmp_path / "out", report=False)
    found, planted, others, removed = map(int, re.findall(r"\d+", outcome.findings[0]))
    assert found == planted and others < 0.2 * planted and removed > 80
    assert "autoencoder and its classifier were left out" in outcome.warnings[0]


def test_sites_of_one_class_are_held_out_whole_unless_they_would_be_corrected(quickly):
    sites = SHEET["label"] + (np.arange(120) % 6).astype(str).astype(object)
    sheet = SHEET[["label"]].assign(batch=sites)
    with pytest.warns(assaykit.AssaykitWarning, match="held out whole"):
        scores = quickly("run", X, sheet, correct=False).result.assessment
    assert scores.predictions.groupby(sites.to_numpy())["fold"].nunique().max() == 1
    with pytest.raises(InputError, match="all but determines"):
        quickly("run", X, sheet)
