import pandas as pd
import pytest

from assaykit import InputError
from assaykit.metadata import build_text, resolve_hosts
from assaykit.metadata.decisions import read_decisions
from assaykit.metadata.labels import column_labels, host_labels
from assaykit.metadata.text import text_hash
from assaykit.notices import collect

CASES = {
    "human": [
        "Homo sapiens",
        "Homo_sapiens",
        "HOMO",
        "omo sapiens",
        "Human, Homo sapiens",
        "two patients",
        "9606",
        "NCBITaxon:9606",
        "inpatient",
        "missing; child",
    ],
    "other_host": [
        "Homoptera",
        "Gigantidas childressi",
        "Pediculus humanus",
        "non-human primate",
        "humanized mouse",
        "Homo erectus",
        "mango",
        "ox",
        "sow feces",
    ],
    "not_a_host": ["patient environment", "contaminated by Homo sapiens", "activated sludge"],
    "missing": [
        "",
        None,
        float("nan"),
        "NA",
        "Not_Collected",
        "missing: human-identifiable",
        "mssing",
    ],
    "unresolved": [
        "Hu",
        "1009",
        "adult female",
        "infant mouse",
        "human and pig",
        "blood",
        "nasal swab",
        "clinical",
        "not known",
        "Homo sapiens; Bos taurus",
    ],
}


@pytest.mark.parametrize("decision", CASES)
def test_rules(decision):
    assert dict.fromkeys(map(str, CASES[decision]), decision) == dict(
        zip(map(str, CASES[decision]), resolve_hosts(CASES[decision]), strict=True)
    )


def test_real_host_values(shared):
    table = pd.read_csv(shared / "metadata/host_values.tsv.gz", sep="\t", keep_default_na=False)
    called = resolve_hosts(table["value"]) == "human"
    assert called[table["class"] == "human"].sum() >= 60
    assert not called[table["class"] != "human"].any()


def test_the_taxon_outranks_the_name_and_the_disagreement_is_reported():
    hosts, taxa = (
        pd.Series(["aphid", "missing", "", "Hu"]),
        pd.Series(["9606", "9606", "9606", "9913"]),
    )
    with collect() as raised:
        labels = host_labels(hosts, taxa, {})
    assert labels.values.tolist() == ["human", "", "human", "not_human"]
    assert "aphid" in raised.warnings[0]


def test_overrides():
    resolved = resolve_hosts(pd.Series(["Hu", "pig"], ["a", "b"]), overrides={"hu": "human"})
    assert resolved.to_dict() == {"a": "human", "b": "other_host"}
    with pytest.raises(InputError, match="other_host"):
        resolve_hosts(["Hu"], overrides={"Hu": "yes"})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-1", "0", "1.0", "NA"], ["positive", "negative", "", "positive", ""]),
        (["1", "0", ""], ["1", "0", ""]),
        (["none", "mild", "NA", "-"], ["none", "mild", "", ""]),
        (["+", "-", ""], ["+", "-", ""]),
        (["Liver", "Liver", "liver", "not collected", "lung"], ["Liver"] * 3 + ["", "lung"]),
    ],
)
def test_any_column_as_label(cells, expected):
    assert column_labels(pd.Series(cells), {}, "file").values.tolist() == expected


def test_text_is_tagged_and_loses_its_placeholders():
    records = pd.DataFrame(
        {
            "host": ["Homo sapiens", "pig", "cow"],
            "host_comments": ["ICU ;  missing", "", None],
            "isolation_source": ["blood", "N/A", "missing: lab stock"],
            "isolation_comments": ["day  3", "rinse", "-"],
            "comments": ["missing tooth", "", ""],
        }
    )
    assert build_text(records).tolist() == [
        "host: ICU | isolation: blood; day 3 | comments: missing tooth",
        "isolation: rinse",
        "",
    ]
    assert build_text(records, ["host"]).tolist() == records["host"].tolist()


def test_the_hash_ignores_case_spacing_and_width():
    assert text_hash("Ｂlood  culture ") == text_hash("blood culture") != text_hash("blood")


def test_decisions_hold_however_a_spreadsheet_saved_them(tmp_path):
    (tmp_path / "d.csv").write_text(
        'Value,Taxon,Decision\nPIG,"9,823",Not a host\nhu,,Human\nhen,,other_host\ncwo,,human\n'
    )
    hosts, taxa = pd.Series(["pig", "pig", "Hu"]), pd.Series(["9823.0", "", "1"])
    with collect() as raised:
        labels = host_labels(hosts, taxa, read_decisions(tmp_path / "d.csv"))
    assert labels.decisions["decision"].tolist() == ["not_a_host", "other_host", "human"]
    assert raised.warnings == ["No record has the value of your decision on 'cwo'."]
    (tmp_path / "d.csv").write_text("value,decision\npig,human\npig,missing\n")
    with pytest.raises(InputError, match=r"row 3.*Keep one"):
        read_decisions(tmp_path / "d.csv")


def test_a_typed_class_joins_the_one_spelled_alike():
    typed = {("hepatic", ""): "liver", ("?", ""): "Missing"}
    labels = column_labels(pd.Series(["Liver", "Hepatic", "?"]), typed, "file")
    assert labels.values.tolist() == ["Liver", "Liver", ""]


def test_a_slip_among_signed_labels_does_not_make_zero_a_class():
    cells = pd.Series(["1", "(1)", "0"] * 40 + ["#REF!"])
    with pytest.raises(InputError, match="#REF!"):
        column_labels(cells, {}, "file")
    labels = column_labels(cells, {("#REF!", ""): "missing"}, "file")
    assert labels.values[[0, 1, 2, -1]].tolist() == ["positive", "negative", "", ""]
