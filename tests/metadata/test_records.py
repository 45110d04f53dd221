import gzip
import json
import os
import random
import re
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest

from assaykit import InputError
from assaykit.io import files
from assaykit.metadata import biosample_xml, formats, read_records, records

SAMPLE = """<BioSample id="7" accession="SAMN7"><Description><Title>T</Title>
<Organism taxonomy_id="562" taxonomy_name="Escherichia coli"/>
<Comment><Paragraph>café &amp; more</Paragraph><Table><Cell>oxacillin</Cell></Table></Comment>
</Description><Attributes>
<Attribute attribute_name="Host name" harmonized_name="host">NA</Attribute>
<Attribute attribute_name="isolation source">blood</Attribute>
<Attribute attribute_name="isolation-source">vein</Attribute><Attribute attribute_name="empty"/>
</Attributes><Links><Link target="bioproject" label="PRJEB1">9</Link>
<Link target="bioproject">22</Link><Link target="pubmed">5</Link></Links></BioSample>"""
XML = f'<?xml version="1.0" encoding="UTF-8"?>\n<BioSampleSet>{SAMPLE}</BioSampleSet>\n'
ATTRIBUTES = [{"name": "host", "value": "NA"}, {"name": "isolation_source", "value": "blood"}]
BIOSAMPLE = {"accession": "SAMN7", "attributes": [*ATTRIBUTES, {"name": "empty"}]}
DATASETS = "Assembly Accession\tAssembly BioSample Accession\tAssembly BioSample Attribute Name\t"
EXAMPLES = {
    "xml": XML,
    "jsonl": json.dumps({"accession": "GCF_1.1", "assemblyInfo": {"biosample": BIOSAMPLE}}) + "\n",
    "summary": json.dumps({"reports": [{"assembly_info": {"biosample": BIOSAMPLE}}] * 2}) + "\n",
    "datasets": f"{DATASETS}Assembly BioSample Attribute Value\n"
    "GCF_1.1\tSAMN7\thost\tNA\nGCF_1.1\tSAMN7\tisolation_source\tblood\n",
    "text": '1: T\nOrganism: E. coli\nAttributes:\n    /host="NA"\n    /isolation source="blood"\n'
    "Description:\nfirst\nsecond\nAccession: SAMN7\tID: 7\n",
    "selector": "Run,Assay Type,BioSample,Host,HOST,Isolation_source\n"
    'SRR1,WGS,SAMN7,,NA,\nSRR2,WGS,SAMN7,,NA,"blood\\, vein"\n',
    "ena": "run_accession\tsample_accession\thost\tisolation_source\n"
    + "ERR1\tSAMN7\tNA\tblood\n" * 2,
    "bvbrc": "Genome ID,BioSample Accession,Host Name,Isolation Source,Isolation Source\n"
    "562.10,SAMN7,NA,,blood\n",
    "pathogens": "#BioSample\tHost\tIsolation "
    "source\tAntibiotic\nSAMN7\tNA\tblood\ta\nSAMN7\tNA\tblood\tb\n",
    "geo": '!Series_geo_accession\t"GSE1"\n!Sample_geo_accession\t"SAMN7"\n'
    '!Sample_characteristics_ch1\t"host: NA"\n'
    '!Sample_characteristics_ch1\t"isolation source: blood"\n!series_matrix_table_begin\n',
}


def read(tmp_path, content, name="download", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_records(tmp_path / name, **options)


def zipped(tmp_path, members):
    with zipfile.ZipFile(tmp_path / "made.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return (tmp_path / "made.zip").read_bytes()


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_format_gives_the_same_sample_however_it_is_packed(tmp_path, name):
    text = EXAMPLES[name]
    plain = read(tmp_path, text)
    assert plain[["accession", "host"]].to_numpy().tolist() == [["SAMN7", "NA"]]
    assert plain["isolation_source"][0] in ("blood", "blood; vein", "blood, vein")
    windows = text.replace("\n", "\r\n")
    for content in (
        gzip.compress(text.encode()),
        zipped(tmp_path, {"a": text}),
        windows.encode("utf-16"),
        windows.encode("utf-8-sig"),
    ):
        assert read(tmp_path, content).equals(plain)
    wanted = ["accession", "isolation_source"]
    assert read(tmp_path, text, columns=["Isolation Source"]).equals(plain[wanted])


def test_xml_details(tmp_path):
    record = read(tmp_path, XML + XML.replace("SAMN7", "SAMN8")).iloc[1]
    assert (record.accession, record.bioproject, record.taxon_id) == ("SAMN8", "PRJEB1;22", "562")
    assert (record.comments, record["empty"]) == ("café & more", "")


NAMESPACED = XML.replace("<BioSampleSet>", '<BioSampleSet xmlns="urn:a" xmlns:b="urn:b">')
XML_FORMS = {
    "Latin-1": XML.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "another encoding, unused": XML.replace("UTF-8", "KOI8-R").replace("é", "&#xE9;"),
    "default namespace": NAMESPACED,
    "prefixes": ElementTree.tostring(ElementTree.fromstring(NAMESPACED)),
    "prefixed markup": NAMESPACED.replace("café", "<b:i>caf</b:i>é"),
    "prefixed attribute": NAMESPACED.replace('"SAMN7"', '"SAMN7" b:id="9" id:b="9"'),
    "another root": f"<Results>{SAMPLE}</Results>",
    "single quotes": re.sub('="(.*?)"', r" = '\1'", XML),
    "wrapped attribute": XML.replace("Escherichia ", "Escherichia\r\n"),
    "asides": XML.replace(">blood<", " a='/>'><?ENV >?><![CDATA[blo]]><!--<a>-->od<"),
    "doctype": XML.replace("\n", "<!DOCTYPE a SYSTEM 'a.dtd' [<!ELEMENT a ANY>]>", 1),
    "empty responses": f"{XML}\ufeff{XML.replace(SAMPLE, '')}<BioSampleSet/>",
}


@pytest.mark.parametrize("form", XML_FORMS)
def test_xml_reads_the_same_however_it_was_written(tmp_path, monkeypatch, form):
    expected = read(tmp_path, XML)
    assert read(tmp_path, XML_FORMS[form]).equals(expected)
    in_pieces(monkeypatch, biosample_xml, 1)
    assert read(tmp_path, XML_FORMS[form]).equals(expected)


def test_xml_that_is_cut_anywhere_is_refused(tmp_path):
    second = XML.strip().replace(SAMPLE, "<BioSample id='8'><!--a--><Link b:c='d'/></BioSample>")
    for end in range(1, len(second)):
        with pytest.raises(InputError, match="cut short"):
            read(tmp_path, XML + second[:end], columns=["host"])


def test_xml_on_one_line_may_exceed_the_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 2**16)
    monkeypatch.setattr(files, "CHUNK_BYTES", 2**20)
    line = "<BioSampleSet>" + SAMPLE.replace("\n", "") * 4000 + "</BioSampleSet>"
    table = read(tmp_path, line)
    assert len(table) == 4000
    assert set(table["comments"]) == {"café & more"}


def test_identifiers_stay_text(tmp_path):
    assert read(tmp_path, "genome_id,host_name\n562.10,pig\n007,cow\n")["accession"].tolist() == [
        "562.10",
        "007",
    ]
    assert read(tmp_path, '{"id": 562.10, "host": "pig"}\n')["accession"][0] == "562.10"
    assert read(tmp_path, "sample,host\nblood,pig\nblood,cow\n")["accession"].is_unique


def test_geo_keys_come_from_each_cell(tmp_path):
    table = read(
        tmp_path,
        '!Series_geo_accession\t"GSE1"\n!Sample_geo_accession\t"GSM1"\t"GSM2"\n'
        '!Sample_characteristics_ch1\t"tissue: liver"\t"age: 3"\n'
        '!Sample_characteristics_ch1\t""\t"tissue: lung: left"\n!series_matrix_table_begin\n',
    )
    assert table[["tissue", "age", "bioproject"]].to_numpy().tolist() == [
        ["liver", "", "GSE1"],
        ["lung: left", "3", "GSE1"],
    ]


def test_a_datasets_package_is_read_by_its_report(tmp_path):
    members = {
        "README.md": "x",
        "md5sum.txt": "x",
        "data/assembly_data_report.jsonl": EXAMPLES["jsonl"],
    }
    assert read(tmp_path, zipped(tmp_path, members), "d.zip")["accession"].tolist() == ["SAMN7"]


def test_runs_collapse_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "RECORDS_PER_BATCH", 2)
    assert len(read(tmp_path, EXAMPLES["jsonl"] * 5)) == 1


REFUSED = {
    "a web page": "<!DOCTYPE html><html><p>Server error",
    "list of accessions": "SAMN1\nSAMN2\n",
    "entities": '<?xml version="1.0"?><!DOCTYPE a [<!ENTITY a "a"><!ENTITY b "&a;&a;">]><a/>',
    "64 deep": "<BioSampleSet>" + "<a>" * 100_000,
    "attribute lists": "<!DOCTYPE a [<!ATTLIST Link target CDATA 'bioproject'>]><a/>",
    "cut short": XML[:-30],
    "damaged": XML.replace("<Links>", f"{SAMPLE}<Links>"),
    "zero bytes": XML.replace("blood", "\0" * 9),
    "encoding KOI8-R": XML.replace("UTF-8", "KOI8-R").replace("é", "ж").encode("koi8-r"),
    "other than BioSample XML after record 1": XML + '{"error":"API rate limit exceeded"}' + XML,
    "error message": XML + "<eFetchResult><ERROR>No such query</ERROR></eFetchResult>" + XML,
    "no BioSample": "<?xml version='1.0'?><EXPERIMENT_SET/>",
    "incomplete JSON in line 1": '{"a":' + "[" * 100_000,
    "ends inside a record": EXAMPLES["text"][:-30],
    "before its table": EXAMPLES["geo"][:-30],
    "truncated": gzip.compress(XML.encode())[:-20],
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_files_are_refused_by_name(tmp_path, message):
    with pytest.raises(InputError, match=f"download.*{message}"):
        read(tmp_path, REFUSED[message])


# Each is a start, then a piece repeated for 200 MB.
BOMBS = {
    "limit of 8 MB": ("<BioSampleSet><BioSample>", "a"),
    "XML after record 0": ("<BioSampleSet><BioSample>", "<Link/>"),
    "64 deep": ("<BioSampleSet>", "<a>"),
    "entities": ('<!DOCTYPE a [<!ENTITY a "a">', '<!ENTITY b "&a;&a;">'),
    "JSON after line 1": ('{"a": ', "["),
    "line over the limit": ("1: T\nOrganism: ", "a"),
    "the record at line": ("1: T\nOrganism: E\nDescription:\n", "a few words\n"),
    "500 times": ("<BioSampleSet>", "<BioSample>" + " " * 2**18 + "</BioSample>"),
}
UNDER_CAPS = """
import resource, sys
from assaykit import InputError
from assaykit.metadata import read_records
resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        read_records(path)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_files_past_a_limit_are_refused_under_caps_on_memory_and_time(tmp_path):
    paths = [tmp_path / f"{number}.gz" for number in range(len(BOMBS))]
    for path, (message, (start, piece)) in zip(paths, BOMBS.items(), strict=True):
        # The weakest compression stays within the limit on expansion.
        level = 9 if message == "500 times" else 1
        megabyte = gzip.compress(piece.encode() * (2**20 // len(piece)), level)
        path.write_bytes(gzip.compress(start.encode()) + megabyte * 200)
    # Every thread's stack and buffers count towards the cap.
    threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    command = [sys.executable, "-c", UNDER_CAPS, *paths]
    printed = subprocess.check_output(command, text=True, env=os.environ | threads)
    for expected, message in zip(BOMBS, printed.splitlines(), strict=True):
        assert expected in message


def test_a_zip_bomb_is_refused_before_it_is_unpacked(tmp_path):
    with pytest.raises(InputError, match="500 times"):
        read(tmp_path, zipped(tmp_path, {"a.xml": b" " * 2**25}))


def test_too_many_attribute_names_are_refused_unless_some_are_chosen(tmp_path):
    lines = "".join(f'{{"id": {n}, "host": "pig", "name {n}": 1}}\n' for n in range(5001))
    with pytest.raises(InputError, match="5,000 attribute names"):
        read(tmp_path, lines)
    assert read(tmp_path, lines, columns=["host"]).shape == (5001, 2)


def in_pieces(monkeypatch, module, size):
    """Make a parser get its text a few characters at a time."""

    def pieces(path, whole_lines):
        text = files.read_text(path)
        return (text[at : at + size].encode() for at in range(0, len(text), size))

    monkeypatch.setattr(module, "text_chunks", pieces)


@pytest.mark.parametrize("size", [7, 10**6])
def test_json_in_any_layout(tmp_path, monkeypatch, size):
    in_pieces(monkeypatch, formats, size)
    reports = [{"accession": f"SAMN{n}", "attributes": ATTRIBUTES} for n in range(3)]
    expected = read(tmp_path, "\n".join(map(json.dumps, reports)))
    assert expected["isolation_source"].tolist() == ["blood"] * 3
    for layout in (reports, {"reports": reports, "total_count": 3}):
        text = json.dumps(layout, indent=2)
        assert read(tmp_path, text).equals(expected)
        with pytest.raises(InputError, match="incomplete"):
            read(tmp_path, text[: text.rindex("]")])


def test_a_column_spelled_two_ways_is_one_column(tmp_path):
    (tmp_path / "a.csv").write_text("accession,body site\nSAMN1,gut\n")
    (tmp_path / "b.csv").write_text("accession,BodySite\nSAMN2,skin\n")
    table = read_records([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert table["body_site"].tolist() == ["gut", "skin"]


PIECES = [
    *(bytes([code]) for code in b"<>/=\"'\n\t,;\0\xff{}[]1:& "),
    *(b"null", b"\\ud800", b"<!-- <Title>no</Title> -->", b"<![CDATA[<b>&]]>", b"<?pi > ?>"),
    *(b"&#233;", b"&lt;", b"<i>x</i>", b" note='a > b'", b"<Attribute/>", b"NA", b"-1", b"1e99"),
]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        if rng.random() < 0.3:
            at = content.find(b">", at) + 1
        new = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), content[other : other + 30]])
        content[at : at + rng.choice([0, 0, 1, 8, 40])] = new
    return bytes(content)


def naive_xml(content):
    """Some of each record's cells, by way of the standard library's tree."""

    def joined(elements):
        texts = ("".join(element.itertext()).strip() for element in elements)
        return "; ".join(dict.fromkeys(filter(None, texts)))

    def name(element):
        given = element.get("harmonized_name", "").strip() or element.get("attribute_name", "")
        return formats.column_name(given).replace("_", "")

    return [
        [
            joined(each for each in sample.iter("Attribute") if name(each) == "isolationsource"),
            joined(sample.iterfind(".//Comment/Paragraph")),
            joined(sample.iterfind(".//Description/Title")),
        ]
        for sample in ElementTree.fromstring(content).iter("BioSample")
    ]


def test_xml_agrees_with_the_standard_library(tmp_path, monkeypatch, rounds=150, seed=0):
    rng, compared = random.Random(seed), 0
    monkeypatch.setattr(biosample_xml, "ELEMENTS_PER_BATCH", 21)
    columns = ["isolation_source", "comments", "title"]
    for _ in range(rounds):
        in_pieces(monkeypatch, biosample_xml, rng.choice([3, 100, 10**6]))
        content = b"<BioSampleSet>%b</BioSampleSet>" % damaged(SAMPLE.encode() * 2, rng)
        try:
            expected = naive_xml(content)
        except ElementTree.ParseError as error:
            if "mismatched tag" in str(error):
                with pytest.raises(InputError):
                    read(tmp_path, content)
            continue
        table = read(tmp_path, content, columns=columns).reindex(columns=columns, fill_value="")
        assert table.to_numpy().tolist() == expected, content
        compared += 1
    assert compared > rounds / 10


@pytest.mark.parametrize("name", [*EXAMPLES, "zip"])
def test_damage_gives_records_or_an_input_error(tmp_path, name, rounds=30, seed=0):
    rng = random.Random(seed)
    content = zipped(tmp_path, {"a.xml": XML}) if name == "zip" else EXAMPLES[name].encode()
    for _ in range(rounds):
        try:
            table = read(tmp_path, damaged(content, rng))
        except InputError as error:
            assert "download" in str(error)
        else:
            assert all(cell.encode().decode() == cell for cell in table.to_numpy().ravel())


@pytest.mark.parametrize(
    ("name", "samples", "first"),
    [
        ("biosample_result.xml", 123, {"host": "Homo sapiens", "bioproject": "PRJNA938510"}),
        ("assembly_data_report.jsonl", 4, {"accession": "SAMN10739543", "host": "missing"}),
        ("biosample_summary.txt", 5, {"uid": "11020638", "tissue": "neoplasm"}),
        ("GSE60450_series_matrix.txt", 12, {"tissue": "mouse mammary gland", "series": "GSE60450"}),
        ("BVBRC_genome.csv", 60, {"genome_id": "1038927.31", "host": "Human, Homo sapiens"}),
        ("sra_run_selector.csv", None, {"geo_loc_name": "USA: Michigan, Ann Arbor"}),
        ("sra_runinfo.csv", 1, {"accession": "SAMEA9310024"}),
        ("ena_read_run.tsv", None, {"bioproject": "PRJEB2655", "isolation_source": "Nasal"}),
        ("pathogen_detection_ast.tsv", None, {"accession": "SAMN50215339"}),
    ],
)
def test_real_downloads(shared, name, samples, first):
    table = read_records(shared / "metadata" / "formats" / f"{name}.gz")
    assert len(table) == (samples or table["accession"].nunique())
    assert table.iloc[0][list(first)].to_dict() == first
