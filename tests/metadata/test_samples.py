import pandas as pd
import pytest

from assaykit import InputError
from assaykit.metadata import read_records, run_compare, run_predict, simulate_records
from assaykit.metadata.plan import Plan
from assaykit.metadata.samples import read_samples


@pytest.mark.parametrize("numbered", [False, True])
def test_files_that_number_their_rows_alike_hold_different_samples(tmp_path, numbered):
    paths = [tmp_path / name / "records.csv" for name in ("a", "b", "negatives")]
    for path in paths:
        path.parent.mkdir()
        sources = [f"{path.parent.name} {kind}" for kind in ("blood", "caecum")]
        table = pd.DataFrame({"id": [1, 2], "host": ["human", "pig"], "isolation_source": sources})
        table.iloc[:, 1 - numbered :].to_csv(path, index=False)
    samples = read_samples(paths[:2], Plan(negatives=paths[2:]).settled()).table
    assert samples["accession"].nunique() == samples["text"].nunique() == 6


def test_negatives_without_text_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("host,isolation_source\nhuman,blood\npig,caecum\n")
    (tmp_path / "b.csv").write_text("id,place\n1,soil\n2,sink\n")
    with pytest.raises(InputError, match="adds no negatives"):
        read_samples(tmp_path / "a.csv", Plan(negatives=[tmp_path / "b.csv"]).settled())


def test_a_placeholder_neither_names_a_sample_nor_hides_a_value(tmp_path):
    (tmp_path / "runs.csv").write_text(
        "Run,BioSample,BioProject,SRA Study,Host,host_scientific_name\n"
        "SRR1,NA,NA,SRP1,missing,Homo sapiens\n"
        "SRR2,NA,PRJNA2,SRP2,missing,\n"
    )
    records = read_records(tmp_path / "runs.csv", columns=["bioproject", "host"])
    assert records.to_numpy().tolist() == [
        ["SRR1", "SRP1", "Homo sapiens"],
        ["SRR2", "PRJNA2", "missing"],
    ]


def test_markup_and_formulas_stay_text(train, tmp_path, browse):
    markup, records = "<img src=x onerror=alert(1)>", simulate_records(60, unlabelled=0)
    records["accession"] = "=" + records["accession"]
    records["kind"] = records["truth"].map({"human": markup, "not_human": "=1+1"})
    records["<b>note</b>"] = "=" + records["isolation_source"] + markup
    folder = train(records, label="kind", text=["<b>note</b>"], report=True).folder
    run_compare(folder)
    labelled = run_predict(folder, tmp_path / "records.tsv", out=tmp_path / "labelled").folder
    for report in (folder / "report.html", folder / "comparison.html", labelled / "report.html"):
        assert markup in browse(report).inner_text("body")
    for path in (*folder.glob("*.tsv"), *labelled.glob("*.tsv")):
        cells = pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)
        assert not any(cell.startswith("=") for cell in cells.to_numpy().ravel()), path.name
