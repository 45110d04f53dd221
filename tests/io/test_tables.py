import bz2
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assaykit import AssaykitWarning, InputError
from assaykit.io import files
from assaykit.io.columns import find_column, labels, numbers
from assaykit.io.sheets import match_samples, read_sheet
from assaykit.io.tables import read_table, write_table, write_table_blocks

CLEAN = "sample,site,age\nNA,Zürich,1.5\n007,São Paulo,-2.25\n562.10,Zürich,30\nS-4,Zürich,4\n"
SEMICOLONS = CLEAN.replace(",", ";")
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace("1.5", "1,5").replace("2.25", "2,25"),
    "padded": CLEAN.replace(",", " , "),
    "quoted after a space": CLEAN.replace(",Zürich", ', "Zürich"'),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Cohort, 2024\n\n" + SEMICOLONS,
    "padded title": "Cohort,,\n,,\n" + CLEAN,
    "comments": "# made by hand, with care, twice\n" + CLEAN,
    "excel hint": "sep=,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n007", "\n\n  \n,,\n007") + ",,\n\n",
    "blank row under the header": CLEAN.replace("age\n", "age\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": CLEAN.replace("\n", ",\n").replace("age,", "age"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "units": CLEAN.replace("age\n", "age\n,,(years)\n"),
    "bare units": CLEAN.replace("age\n", "age\n,-,years\n"),
    "total": CLEAN + "Total,,33.25\n",
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "minus sign": CLEAN.replace("-2", "−2"),
    "header case": CLEAN.replace("sample,site,age", "Sample ,SITE,Age"),
}
ENCODED = {name: text.encode() for name, text in FORMS.items()}
ENCODED |= {encoding: CLEAN.encode(encoding) for encoding in ("cp1252", "utf-16", "utf-8-sig")}
ENCODED |= {packer.__name__: packer.compress(CLEAN.encode()) for packer in (gzip, bz2, lzma)}


def written(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def assert_clean(table):
    assert table.shape == (4, 3)
    assert list(table[find_column(table, "sample")]) == ["NA", "007", "562.10", "S-4"]
    assert list(labels(table, "site")) == ["Zürich", "São Paulo", "Zürich", "Zürich"]
    assert list(numbers(table, "age")) == [1.5, -2.25, 30, 4]


@pytest.mark.parametrize("form", ENCODED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    assert_clean(read_table(written(tmp_path, ENCODED[form])))


def test_spreadsheets_parquet_and_zip(tmp_path):
    table = read_table(written(tmp_path, CLEAN)).astype({"age": float})
    book = openpyxl.Workbook()
    book.active.append(["The next sheet has the samples."])
    sheet = book.create_sheet()
    for row in (["A title"], [], list(table), *table.to_numpy().tolist()):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    table.to_parquet(tmp_path / "t.parquet", index=False)
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    written(tmp_path, CLEAN, "text.xls")
    for name in ("t.xlsx", "t.parquet", "t.zip", "text.xls"):
        assert_clean(read_table(tmp_path / name))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("size", [2000, 2001])
def test_chunks_split_no_cell_or_character(tmp_path, monkeypatch, encoding, size):
    monkeypatch.setattr(files, "CHUNK_BYTES", size)
    notes = ["plain"] * 400 + [f'é {n},\n"two" lines' for n in range(300)]
    table = pd.DataFrame({"id": [f"r{n}" for n in range(700)], "note": notes})
    table.to_csv(tmp_path / "t.csv", index=False, encoding=encoding)
    assert list(read_table(tmp_path / "t.csv")["note"]) == notes


WORDS = "who,kind\nS1,tissue\nS2,cell\nS3,tissue\nS4,serum\n"


@pytest.mark.parametrize(
    "text",
    [
        WORDS,
        "#" + WORDS,
        "My study\n" + WORDS,
        "Sample\n\n" + WORDS,
        "Study,May\n\n" + WORDS,
        WORDS.replace("\nS2", "\n\nS2"),
        WORDS.replace("who,", ""),
    ],
)
def test_a_sheet_of_words_loses_and_gains_no_row(tmp_path, text):
    sheet = read_sheet(written(tmp_path, text))
    assert list(sheet.iloc[:, 0]) == ["S1", "S2", "S3", "S4"] and sheet.columns[1] == "kind"


def test_unnamed_notes_do_not_shift_the_header(tmp_path):
    with pytest.raises(InputError, match="row 2 .* has 3 cells"):
        read_table(written(tmp_path, "who,kind\nA,x,late\nB,y\nC,y,late\nD,y,late\n"))


def test_two_columns_that_name_the_samples_must_agree(tmp_path):
    text = "no,mouse,group\n1,3,c\n2,1,a\n3,2,b\n"
    with pytest.raises(InputError, match="'no' and 'mouse' both name"):
        match_samples(read_sheet(written(tmp_path, text)), ["1", "2", "3"])
    sheet = read_sheet(written(tmp_path, text.replace("mouse", "sample")))
    for names in (["1", "2", "3"], ["01", "02", "03"], ["star/1.bam", "star/2.bam", "star/3.bam"]):
        assert list(match_samples(sheet, names)["group"]) == ["a", "b", "c"]


def test_a_header_with_several_unnamed_columns(tmp_path):
    table = read_table(written(tmp_path, "who,,,age\nS1,a,x,1\nS2,b,x,2\nS3,a,y,3\n"))
    assert list(table["who"]) == ["S1", "S2", "S3"]


def test_one_column_of_phrases(tmp_path):
    table = read_table(written(tmp_path, "Source\nsink drain\nblood culture\n"), expect=["source"])
    assert list(table["Source"]) == ["sink drain", "blood culture"]


def test_stray_quotes_swallow_no_rows(tmp_path):
    table = read_table(written(tmp_path, 'id,note\na,5" tall\nb,"x, y"\nc,3" wide\n'))
    assert list(table["note"]) == ['5" tall', "x, y", '3" wide']
    table = read_table(written(tmp_path, 'id\tnote\na\t"Bob" said\nb\t"open\nc\tend\n'))
    assert list(table["note"]) == ['"Bob" said', '"open', "end"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        ("sample,site,age\n", "no rows of data"),
        (CLEAN.replace("30", "thirty"), "row 4, column 'age' holds 'thirty'"),
        ("\n" + CLEAN.replace("\n007", "\n\n007").replace("30", "inf"), "row 6, column 'age'"),
        (CLEAN.replace("30", ""), "row 4, column 'age' holds ''"),
        (CLEAN.replace("30", "1,030"), "row 4 .* has 4 cells"),
        ('sample,age\na,"1,234"\nb,12\n', "thousands"),
        (CLEAN.replace("São", '"São'), "unclosed quote"),
        (CLEAN.replace("age", "ages"), "did you mean 'ages'"),
        (gzip.compress(CLEAN.encode())[:-9], "truncated"),
        (b"\0\0\1\0\0" * 50, "not a text table"),
    ],
)
def test_bad_tables_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        numbers(read_table(written(tmp_path, content)), "age")


@given(st.lists(st.sampled_from([*'ab1,;\t" \n\r.#\0', "é"]), max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, characters):
    try:
        table = read_table(written(tmp_path_factory.getbasetemp(), "".join(characters)))
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert len(table) and table.columns.is_unique


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    table = pd.DataFrame(
        {"=name": ["=1+1", "@a", "-x", "+y", "a\tb"], "value": [-1.5, np.nan, 2, 3, 4]}
    )
    write_table(table, tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text().startswith("'=name\tvalue\n'=1+1\t-1.5\n'@a\t\n")
    write_table_blocks([table[:2], table[2:]], tmp_path / "t.csv.gz")
    for name in ("t.tsv", "t.csv.gz"):
        assert list(read_table(tmp_path / name)["=name"]) == list(table["=name"])


def test_spellings_of_one_label_are_merged():
    table = pd.DataFrame({"class": ["Tumor", "tumor", "Tumor.", "Tumor", "1", "1.0", "1"]})
    with pytest.warns(AssaykitWarning, match="as '(Tumor|1)'"):
        assert list(labels(table, "class")) == ["Tumor"] * 4 + ["1"] * 3
    with pytest.raises(InputError, match="letter case"):
        labels(pd.DataFrame({"batch": ["a", "a", "A"]}), "batch")


def test_a_frames_index_identifies_rows_beside_a_sample_column():
    sheet = read_sheet(pd.DataFrame({"sample": ["P1", "P2"]}, ["cell1", "cell2"]))
    assert list(match_samples(sheet, ["cell2", "cell1"])["sample"]) == ["P2", "P1"]


def test_sheets_are_joined_by_identifier(tmp_path):
    sheet = read_sheet(written(tmp_path, "group,who\nx,1-A\ny,2-B\nz,3-C\ny,2-B\n"))
    with pytest.warns(AssaykitWarning, match="without data: 1"):
        assert list(match_samples(sheet, ["X3.C", "X2.B"])["group"]) == ["z", "y"]
    with pytest.raises(InputError, match="no row for 1 of 2 samples: '4-D'"):
        match_samples(sheet, ["1-A", "4-D"])
    with pytest.raises(InputError, match="row 3 repeats 'a'"):
        match_samples(read_sheet(written(tmp_path, "sample,group\na,x\na,y\n")), ["a"])


def test_thousands_points_are_not_read_as_decimals(tmp_path):
    rows = "".join(f"c{n},{900 + 17 * n:_},{n + 1.125}\n" for n in range(30)).replace("_", ".")
    (tmp_path / "cells.csv").write_text("cell,x,y\n" + rows)
    table = read_table(tmp_path / "cells.csv")
    assert numbers(table, "y")[0] == 1.125
    with pytest.raises(InputError, match=r"cells.csv holds numbers such as '1.002'"):
        numbers(table, "x")
