import json

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from assaykit import InputError
from assaykit.io.provenance import UNS_KEY, new_record
from assaykit.io.runs import open_run
from assaykit.validation import evaluate, models, tables

QUICK = ("--model", "logistic", "--no-report")


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Forty patients with two samples each; the first gene follows the response."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    patients = np.arange(80) // 2
    responds = patients % 2
    sheet = pd.DataFrame(
        {
            "patient": [f"p{number}" for number in patients],
            "response": np.array(["no", "yes"])[responds],
            "arm": responds + 1,
            "subtype": patients % 4,
            "shrinkage": responds + rng.random(80),
            "batch": patients // 10,
            "first": (disguise := np.random.default_rng(1).normal(0, 30, 80)) + responds,
            "second": disguise,
            "age": rng.normal(60, 9, 80),
        },
        pd.Index([f"s{number}" for number in range(80)], name="sample"),
    )
    features = pd.DataFrame(rng.normal(size=(80, 5)).round(3), sheet.index).add_prefix("gene")
    features["gene0"] += 3 * responds
    sheet.sample(frac=1, random_state=0).to_csv("samples.csv")
    features.T.to_csv("features.tsv", sep="\t")
    return features, sheet


def run(cli, *words, out="out", status=0):
    return cli("evaluate", *words, "--label", "response", "--out", out, status=status)


def read(name):
    return pd.read_csv(name, sep="\t")


def test_the_default_command_writes_everything(study, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "TREES", 12)
    printed = run(cli, "features.tsv", "--samples", "samples.csv", "--baseline", "batch")
    assert "'yes' against 'no'" in printed and "the batch alone scores" in printed
    predictions, metrics = read("out/predictions.tsv"), read("out/metrics.tsv")
    assert predictions["truth"].tolist() == study[1]["response"].tolist()
    assert predictions.groupby(study[1]["patient"].to_numpy())["fold"].nunique().max() == 1
    auc = metrics[metrics["metric"] == "auc"].set_index(["features", "model"])["value"]
    assert auc.index[0] == ("selected", "selected") and auc.iloc[0] > 0.9
    assert set(auc["features"].index) == set(models.MODELS)
    assert auc["majority class", "baseline"] == 0.5
    assert "no record of how it was made" in (tmp_path / "out/report.html").read_text()
    assert json.loads((tmp_path / "out/run.json").read_text())["grouped_by"] == "patient"


def test_every_layout_gives_the_same_predictions(study, cli):
    features, sheet = study
    features.to_csv("tall.csv")
    features.join(sheet[["patient", "response", "batch"]]).to_csv("together.csv")
    stored = {"obs": sheet.copy(), "obsm": {"genes": features.to_numpy()}}
    anndata.AnnData(sparse.csr_matrix(np.eye(80)), **stored).write_h5ad("cells.h5ad")
    results = []
    for words in (
        ["features.tsv", "--samples", "samples.csv"],
        ["tall.csv", "--samples", "samples.csv"],
        ["together.csv"],
        ["cells.h5ad", "--obsm", "genes"],
    ):
        run(cli, *words, *QUICK, "--overwrite")
        results.append(read("out/predictions.tsv"))
        pd.testing.assert_frame_equal(results[-1], results[0])


def test_pure_noise_scores_at_chance(tmp_path):
    aucs = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        patients = np.arange(160) // 2
        barcodes = [f"TCGA-AB-{patient:04}-0{row % 2 + 1}" for row, patient in enumerate(patients)]
        noise = rng.normal(size=(80, 300))[patients] + 0.3 * rng.normal(size=(160, 300))
        table = pd.DataFrame(noise, barcodes).assign(outcome=patients % 2)
        options = {"models": ["logistic", "linear_svm", "rbf_svm_1"], "report": False}
        aucs.append(
            evaluate(table, label="outcome", out=tmp_path / str(seed), **options).result.value(
                "auc"
            )
        )
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.08)


def corrected(features, **parameters):
    """Activity scores of a corrected matrix, as a table beside its run's record."""
    matrix = anndata.AnnData(features)
    matrix.uns[UNS_KEY] = json.dumps(new_record("expression correct", parameters))
    with open_run("activity bulk", inputs=[matrix], parameters={}, out="activity") as earlier:
        earlier.write_table("zscore.tsv", features)
    return "activity/zscore.tsv", "--samples", "samples.csv"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"covariates": ["age", "Response"]}, "'Response', which is the label"),
        ({"within": "response"}, "--within 'response', which is the label"),
        ({"covariates": ["arm"]}, "'arm', which gives away the label"),
        ({"covariates": ["subtype"]}, "'subtype', which gives away the label"),
        ({"covariates": ["shrinkage"]}, "'shrinkage', which gives away the label"),
        ({"covariates": ["first", "second"]}, "which together give away the label"),
        ({"covariates": ["status"]}, "Add that column to samples.csv"),
    ],
)
def test_features_corrected_with_the_label_are_refused(study, cli, tmp_path, parameters, message):
    assert message in " ".join(run(cli, *corrected(study[0], **parameters), status=1).split())
    assert not (tmp_path / "out").exists()


def test_a_step_without_the_label_is_allowed_and_reported(study, cli, tmp_path):
    run(cli, *corrected(study[0], batch="Batch", covariates=["age"]), "--model", "logistic")
    assert {"batch alone", "age alone"} < set(read("out/metrics.tsv")["features"])
    assert "saw all rows" in (tmp_path / "out/report.html").read_text()


def test_several_tables_are_compared_and_unlabelled_samples_left_out(study, cli):
    features, sheet = study
    features.iloc[::-1, 1:].to_csv("rest.csv")
    sheet.assign(response=["", "NA", *sheet["response"][2:]]).to_csv("samples.csv")
    printed = run(cli, "features.tsv", "rest.csv", "--samples", "samples.csv", *QUICK)
    assert "samples without a label: 2" in printed
    assert {"features", "rest", "combined"} < set(read("out/metrics.tsv")["features"])
    assert len(read("out/predictions.tsv")) == 78


def test_a_copy_of_the_label_is_no_feature_but_a_gene_of_that_name_is(study, cli):
    features, sheet = study
    features.rename(columns={"gene0": "response"}).to_csv("gene.csv")
    features.assign(gene0=0, response=sheet["arm"]).to_csv("copy.csv")
    sheet.assign(patient=sheet["patient"].where(sheet["batch"] > 0)).to_csv("samples.csv")
    gene, copy = (
        evaluate(f"{name}.csv", "samples.csv", label="response", models="logistic", out=name).result
        for name in ("gene", "copy")
    )
    assert gene.value("auc") > 0.9 > 0.7 > copy.value("auc")
    assert len(set(gene.groups)) == 20 + 30


def test_unusable_requests_are_explained(study, monkeypatch):
    def refusal(message, samples="samples.csv", **options):
        with pytest.raises(InputError, match=message):
            evaluate("features.tsv", samples, out="out", **{"label": "response"} | options)

    refusal("80 different values", label="age")
    refusal("did you mean 'response'", label="respons")
    refusal("Pass one with --samples", samples=None)
    refusal("in only one group", group_by="arm")
    refusal("no class 'maybe'", positive="maybe")
    refusal("no values in the column 'response'", study[1].assign(response=""))
    monkeypatch.setattr(tables, "MAX_VALUES", 99)
    refusal("the limit is 99")


def test_markup_and_formulas_in_names_stay_text(study, browse, tmp_path):
    features, sheet = study
    markup, names = "<img src=x onerror=alert(1)>", [f"=1+{row}<img src=x>" for row in range(80)]
    sheet = sheet.assign(**{markup: sheet["response"].map({"no": "=cmd()", "yes": markup})})
    sheet = sheet.rename(columns={"batch": "=<img src=y>"}).set_axis(names)
    options = {"label": markup, "baselines": ["=<img src=y>"], "models": ["logistic"]}
    evaluate(features.set_axis(names), sheet, out="out", **options)
    assert markup in browse(tmp_path / "out/report.html").inner_text("body")
    for table in (tmp_path / "out").glob("*.tsv"):
        cells = table.read_text().replace("\n", "\t").split("\t")
        assert not any(cell.lstrip('"').startswith("=") for cell in cells), table
