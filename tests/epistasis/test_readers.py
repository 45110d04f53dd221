import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assaykit import InputError, notices
from assaykit.epistasis import read_design, read_variants, read_wildtypes, score


@pytest.fixture
def write(tmp_path):
    def file(text, name="variants.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return file


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("aa_substitutions,func_score\n,0\nA1C K3*,-1.5\n", {}),
        ("My scan\n\nAA Substitutions;Func Score\n;0\nK3* A1C;-1,5\n", {}),
        ('"hgvs_pro","score"\n"p.=",0\n"p.Gly2Ala",NA\n"p.[Ala1Cys;Lys3Ter]",-1.5\n', {}),
        ("aaMutations\tmedianBrightness\nwt\t0\nSA0C:SK2*\t-1.5\n", {}),
        ("dist,y,x\n0,0,AGK\n2,-1.5,CG*\n", {}),
        ("nt_seq aa_seq WT fitness sigma\n AGK TRUE 0 \n CG*  -1.5 0.1\n", {}),
        (
            "protein,ddg\nagk,0\ncg*,-1.5\n",
            {"columns": {"sequence": "protein", "score": "ddg"}, "wildtypes": "AGK"},
        ),
    ],
    ids=["plain", "semicolons", "mavedb", "colons", "mavenn", "dimsum", "named"],
)
def test_every_format_reads_alike(write, text, options):
    variants = read_variants(write(text), **options)
    assert variants.to_numpy().tolist() == [["all", "", 0], ["all", "A1C K3*", -1.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aa_substitutions,score\nA1C,0\nA1D,0\nG1C,0\n", r"row 4: G1C conflicts with A1C.*row 2"),
        ("aa_substitutions,score\nA1C,0\nA1,0\n", r"variants.csv, row 3: 'A1' is not"),
        ("aa_substitutions,score\nA1C,0\nA1C A1D,0\n", "row 3: .*two substitutions"),
        ("aa_substitutions,score\nA1C,0\nA1D,inf\n", "row 3, column 'score'"),
        ("aa_substitutions,other\nA1C,0\n", "--score-column"),
        ("name,score\nA1C,0\n", "--substitutions-column"),
        ("x,y\nAGK,0\nAGK,0\nAG,0\n", "row 4.*2 letters"),
        ("x,y\nAGK,0\nAXK,0\n", "row 3.*letter 2"),
        ("x,y\nAGK,0\nCGK,0\n", "--wildtypes"),
    ],
)
def test_bad_files_are_refused_with_the_row(write, text, message):
    with pytest.raises(InputError, match=message):
        read_variants(write(text))


def test_a_consensus_stands_in_for_an_unmarked_wildtype(write):
    rows = [f"{'AGK'[:i]}{letter}{'AGK'[i + 1 :]},0" for i in range(3) for letter in "CDEF"]
    variants = read_variants(write("\n".join(["x,y", *rows])), first_site=2)
    assert variants["aa_substitutions"].iloc[[0, -1]].tolist() == ["A2C", "K4F"]


def test_counts_with_thousands_points_are_refused_but_fractions_are_not(write):
    with pytest.raises(InputError, match=r"row 2, column 'pre_count' holds '30\.179'"):
        read_variants(write("mutant;pre_count;post_count\nwt;30.179;900\nA1C;412;37\n"))
    variants = read_variants(write("mutant,pre_count,post_count\nwt,30.25,900\nA1C,412,37\n"))
    assert variants["pre_count"].tolist() == [30.25, 412]


@pytest.mark.parametrize("blank", ["", "NaN", "#N/A"])
def test_a_site_map_renumbers_and_checks(write, blank):
    numbering = write(
        f"sequential_site,sequential_wt,reference_site\n1,A,214\n2,G,214a\n3,K,{blank}\n", "map.csv"
    )
    with notices.collect() as raised:
        variants = read_variants(write("mutant,score\nG2T A1C,0\nK3R,1\n"), site_map=numbering)
    assert variants["aa_substitutions"].tolist() == ["A214C G214aT"]
    assert list(raised.dropped.values()) == [1]
    for text, message in (("A4C", "does not list"), ("C1A", "has the wildtype A")):
        with pytest.raises(InputError, match=f"row 2: .*{message}"):
            read_variants(write(f"mutant,score\n{text},0\n"), site_map=numbering)


def test_wildtypes_read_from_fasta_or_a_table(write):
    expected = {"a": {"5": "M", "6": "-"}, "b": {"5": "M", "6": "K"}}
    assert read_wildtypes(write(">a\nM\n-\n>b\nmk\n", "w.fasta"), first_site=5) == expected
    assert read_wildtypes(write("site,wildtype_a,wildtype_b,note\n5,M,M,x\n6,-,K,y\n")) == expected
    with pytest.raises(InputError, match="one length"):
        read_wildtypes(write(">a\nM\n>b\nMK\n", "w.fasta"))


HEADER = "barcode,count,codon_substitutions,aa_substitutions\n"


def test_a_design_pairs_counts_by_barcode(write):
    write(
        HEADER + "w,1000,,\ns,500,GCA1GCT,\na,200,GCA1TGT,A1C\nb,400,GCA1TGC,A1C\nc,9,x,A1D\n",
        "pre.csv",
    )
    write(
        HEADER + "b,100,GCA1TGC,A1C\nw,2000,,\ns,1,GCA1GCT,\nn,5,neut_standard,neut_standard\n",
        "post.csv",
    )
    write("sequential_site,reference_site\n1,10\n", "map.csv")
    sheet = write(
        "pre_file,post_file,condition,replicate,site_map\npre.csv,post.csv,Delta,1,map.csv\n"
    )
    scores = score(read_design(sheet), clip=(-6, 6)).variants.set_index("aa_substitutions")
    second = np.log2((100.5 / 2000.5) / (400.5 / 1000.5))
    assert scores.loc["A10C"].tolist() == ["Delta", "1", pytest.approx((-6 + second) / 2), 2]
    assert scores["func_score"][""] == -3 and len(scores) == 2
    write(HEADER + "w,2000,,\na,1,x,A1D\n", "post.csv")
    with pytest.raises(
        InputError, match=r"post.csv, row 3 and .*pre.csv, row 4 give the barcode 'a'"
    ):
        read_design(sheet)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("file,condition\nabsent.csv,a\n", "row 2, column 'file'.*does not exist"),
        ("pre_file,post_file\na.csv,\n", "row 2 must have"),
        ("file,condition\na.csv,a\na.csv,a\n", "row 3 repeats"),
        ("file,condition\na.csv,a\nb.csv,\n", "row 3.*blank"),
        ("file,condition\na.csv,a\nb.csv,b\n", "b.csv has a column of weight"),
    ],
)
def test_bad_design_sheets_are_refused(write, sheet, message):
    write("mutant,score\nA1C,0\n", "a.csv")
    write("mutant,score,weight\nA1C,0,1\n", "b.csv")
    with pytest.raises(InputError, match=message):
        read_design(write(sheet))


def test_each_selection_is_normalised_by_its_own_wildtype():
    counts = pd.DataFrame(
        {"selection": [1, 1, 2, 2], "aa_substitutions": ["", "A1C"] * 2, "pre_count": 10**6}
    ).assign(post_count=[10**6, 10**6 / 2, 10**7, 10**7 / 2])
    np.testing.assert_allclose(
        score(counts, average=False).variants["func_score"], [0, -1] * 2, atol=1e-5
    )
    with pytest.raises(InputError, match=r"selection '2'.*no wildtype reads"):
        score(counts.drop(2))
    with pytest.raises(InputError, match="--min-count"):
        score(counts, min_count=10**9)


WORDS = [
    "hgvs_pro",
    "x",
    "score",
    "WT",
    "dist",
    "site",
    "A1C",
    "AG",
    "p.=",
    "1",
    "NA",
    "TRUE",
    ">",
    "",
]


@given(rows=st.lists(st.lists(st.sampled_from(WORDS), min_size=2, max_size=3), max_size=4))
def test_any_small_table_reads_or_is_an_input_error(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("fuzz")
    for header in ("hgvs_pro,score,site", "x,score,dist", "site,x,score"):
        for name, reader in (
            ("a.csv", read_variants),
            ("a.csv", read_wildtypes),
            ("a.fa", read_wildtypes),
        ):
            (folder / name).write_text("\n".join([header, *map(",".join, rows)]))
            with contextlib.suppress(InputError):
                assert len(reader(folder / name))


@pytest.mark.parametrize(
    ("name", "rows", "first"),
    [
        ("pdz3_abundance_dimsum.txt.gz", 7241, "P1K S10I"),
        ("rbd_binding_mavedb.csv.gz", 7583, "N1A"),
        ("gb1_ddg_nisthal.csv.gz", 813, "Q1A"),
    ],
)
def test_real_files_read(data, name, rows, first):
    variants = read_variants(data / name)
    assert len(variants) == rows
    assert variants["aa_substitutions"][0][1:] == first[1:]


def test_scores_equal_the_published_recipe(data):
    counts = pd.read_parquet(data / "spike_delta_barcode_counts.parquet").query(
        "library == 'Lib-2'"
    )
    ours = score(counts).variants.set_index("aa_substitutions")
    theirs = pd.read_csv(data / "spike_delta_4libs_scores.csv.gz", keep_default_na=False)
    theirs = theirs.query("condition == 'Lib-2'").set_index("aa_substitutions")
    np.testing.assert_allclose(ours["func_score"][theirs.index], theirs["func_score"], atol=1e-4)
    assert (ours["n_rows"][theirs.index] == theirs["n_rows"]).all()
    assert ours.index.difference(theirs.index).str.contains(r"\*\d|\d[a-z]").all()


@pytest.mark.parametrize(("n_dead", "lowest"), [(8, -3.5), (30, -7.0)])
def test_a_limit_that_many_scores_would_reach_moves_out(n_dead, lowest):
    names = ["", *(f"A{site}C" for site in range(1, 100))]
    after = [12_800] * (100 - n_dead) + [100] * n_dead
    counts = pd.DataFrame({"aa_substitutions": names, "pre_count": 12_800, "post_count": after})
    scores = score(counts)
    assert scores.limits == (lowest, 2.5)
    assert scores.variants["func_score"].min() == pytest.approx(lowest, abs=0.01)
