"""Files as this field's tools write them."""

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from assaykit import AssaykitWarning, InputError
from assaykit.io.reading import matrix_files, read_matrix
from assaykit.io.scale import resolve_scale
from assaykit.io.sheets import match_samples, read_sheet
from assaykit.io.tables import read_table

GENES = ["BID", "B", "C", "D"]
COUNTS = pd.DataFrame({"s1": [10, 0, 3, 700], "s2": [20, 5, 0, 900], "s3": [1, 2, 3, 4]}, GENES)
STAR_COUNTERS = "".join(
    f"N_{kind}\t9\t9\t9\n" for kind in ("unmapped", "multimapping", "noFeature", "ambiguous")
)
# The file's name, and what comes before, for each gene, and after.
PER_SAMPLE = {
    "htseq": ("{s}.htseq.counts", "", "{g}\t{n}", "__no_feature\t9\n__ambiguous\t9\n"),
    "old htseq": ("{s}_counts.txt", "", "{g}\t{n}", "no_feature\t9\n"),
    "htseq with names": ("{s}.txt", "", "{g}\tx{g}\t{n}", "__no_feature\t\t9\n"),
    "star unstranded": ("{s}ReadsPerGene.out.tab", STAR_COUNTERS, "{g}\t{n}\t50\t51", ""),
    "star reverse": ("{s}/ReadsPerGene.out.tab", STAR_COUNTERS, "{g}\t1\t0\t{n}", ""),
    "gdc": (
        "{s}/{s}.rna_seq.augmented_star_gene_counts.tsv",
        "# gene-model: GENCODE v36\ngene_id\tgene_name\tgene_type\tunstranded\tstranded_first\t"
        "stranded_second\ttpm_unstranded\tfpkm_unstranded\tfpkm_uq_unstranded\n"
        + STAR_COUNTERS.replace("\t9\t9\t9", "\t\t\t9\t9\t9\t\t\t"),
        "{g}\tx{g}\tlncRNA\t{n}\t50\t51\t1.5\t2.5\t3.5",
        "",
    ),
    "one header for all": ("{s}.txt", "ID_REF\tVALUE\n", "{g}\t{n}", ""),
    "salmon": (
        "{s}/quant.sf",
        "Name\tLength\tEffectiveLength\tTPM\tNumReads\n",
        "{g}\t9\t8.5\t1.5\t{n}",
        "",
    ),
    "kallisto": (
        "{s}/abundance.tsv",
        "target_id\tlength\teff_length\test_counts\ttpm\n",
        "{g}\t9\t8.5\t{n}\t1.5",
        "",
    ),
    "rsem": (
        "{s}.genes.results",
        "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\tpme_TPM\n",
        "{g}\tt1,t2\t9\t8.5\t{n}\t1.5\t2.5\t1",
        "",
    ),
}


def write_samples(folder, tool):
    name, above, row, below = PER_SAMPLE[tool]
    for sample, counts in COUNTS.items():
        path = folder / name.format(s=sample)
        path.parent.mkdir(exist_ok=True)
        genes = counts[::-1] if sample == "s2" else counts
        path.write_text(
            above + "".join(row.format(g=g, n=n) + "\n" for g, n in genes.items()) + below
        )


def assert_counts(matrix):
    table = pd.DataFrame(matrix.dense().T, list(matrix.var.index), list(matrix.obs.index))
    pd.testing.assert_frame_equal(table, COUNTS, check_dtype=False)


@pytest.mark.parametrize("tool", PER_SAMPLE)
def test_a_folder_with_a_file_for_each_sample(tmp_path, tool):
    write_samples(tmp_path, tool)
    files = [str(file) for file in matrix_files(tmp_path)]
    (tmp_path / "samples.csv").write_text("file,arm\n" + "".join(f"{f},{f[-1]}\n" for f in files))
    matrix = read_matrix(tmp_path)
    assert_counts(matrix)
    assert (
        list(match_samples(read_sheet(tmp_path / "samples.csv"), matrix.obs.index)["file"]) == files
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s4.txt", "BID\t1\nE\t2\n", "list different genes .'B', 'C', 'D' and 1"),
        ("all.txt", COUNTS.to_csv(), "all.txt holds several"),
        ("s1.txt", "BID\t1\nB\t2\nC\t1\nD\t5\n", "both hold 's1'"),
        ("s1.fpkm.txt", "BID\t1\nB\t2\nC\t1\nD\t5\n", "two measures of one sample"),
        ("README.txt", "My counts", "one file for each sample"),
    ],
)
def test_a_stray_file_in_the_folder_is_named(tmp_path, name, text, message):
    write_samples(tmp_path, "old htseq")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path)


@pytest.mark.parametrize(("tool", "odd"), [("salmon", "s4/logs/log"), ("old htseq", "s4.tsv")])
def test_a_sample_that_is_not_read_is_reported(tmp_path, tool, odd):
    write_samples(tmp_path, tool)
    for name in (odd, "s1_SJ.out.tab"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("BID\t1\n")
    with pytest.warns(AssaykitWarning, match=r"unlike the samples': 1 \('s4"):
        assert_counts(read_matrix(tmp_path))


def test_names_that_resemble_special_ones_are_samples(tmp_path):
    table = COUNTS.set_axis(["End", "Start", "Total"], axis=1)[["Start", "End", "Total"]]
    table.to_csv(tmp_path / "m.csv")
    table.T.to_csv(tmp_path / "turned.csv")
    for name, genes_in_rows in (("m.csv", True), ("turned.csv", False)):
        matrix = read_matrix(tmp_path / name, features_in_rows=genes_in_rows)
        assert list(matrix.obs.index) == list(table)
    (tmp_path / "each").mkdir()
    for name in ("knock_out", "Sam", "KO_SF"):
        COUNTS["s1"].to_csv(tmp_path / "each" / f"{name}.txt", header=False)
    assert set(read_matrix(tmp_path / "each").obs.index) == {"knock_out", "Sam", "KO_SF"}


def test_a_sample_beside_its_own_tpm_is_refused(tmp_path):
    COUNTS.join((COUNTS / 7).add_suffix("_TPM")).to_csv(tmp_path / "m.csv")
    with pytest.raises(InputError, match="'s1' and 's1_TPM'"):
        read_matrix(tmp_path / "m.csv")


def test_bars_in_the_names_of_a_table_with_spaces(tmp_path):
    COUNTS.add_suffix("|7157", axis=0).to_csv(tmp_path / "m.txt", sep=" ", index_label=False)
    np.testing.assert_array_equal(read_matrix(tmp_path / "m.txt").dense(), COUNTS.T)


def test_estimated_counts_are_counts_however_few_are_whole(tmp_path):
    (tmp_path / "quant.sf").write_text("Name\tTPM\tNumReads\nA\t1\t2.5\nB\t2\t300.1\n")
    assert resolve_scale(read_matrix(tmp_path / "quant.sf"), None) == "counts"


ROWS = COUNTS.to_csv(sep="\t", header=False)
GEO = (
    '!Series_title\t"x"\n!Sample_title\t"u"\t"v"\t"w"\n'
    '!Sample_characteristics_ch1\t"age: 5"\t"arm: b"\t"age: 7"\n'
    '!Sample_characteristics_ch1\t"arm: a"\t""\t"arm: a"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"s1"\t"s2"\t"s3"\n{}!series_matrix_table_end\n'
)
ANNOTATED = {
    "gct 1.3": "#1.3\n4\t3\t2\t2\nid\tsymbol\tis_lm\ts1\ts2\ts3\nage\tna\tna\t5\t\t7\n"
    + "arm\tna\tna\ta\tb\ta\n"
    + pd.concat([pd.DataFrame({"a": "x", "b": 1}, GENES), COUNTS], axis=1).to_csv(
        sep="\t", header=False
    ),
    "geo": GEO.format(ROWS),
    "a row of groups": "gene\ts1\ts2\ts3\narm\ta\tb\ta\n" + ROWS,
}


@pytest.mark.parametrize("form", ANNOTATED)
def test_annotations_above_the_values(tmp_path, form):
    (tmp_path / "m.txt").write_text(ANNOTATED[form])
    matrix = read_matrix(tmp_path / "m.txt")
    assert_counts(matrix)
    assert list(matrix.obs["arm"]) == ["a", "b", "a"]
    (tmp_path / "m.txt").write_text(ANNOTATED[form].replace("900", "9oo"))
    row = ANNOTATED[form].partition("900")[0].count("\n") + 1
    with pytest.raises(InputError, match=f"row {row}, column 's2'"):
        read_matrix(tmp_path / "m.txt")


def test_a_series_matrix_without_values_is_a_sheet(tmp_path):
    (path := tmp_path / "GSE1_series_matrix.txt").write_text(GEO.format(""))
    assert list(match_samples(read_sheet(path), ["w", "v"])["age"]) == ["7", ""]
    with pytest.raises(InputError, match="supplementary files"):
        read_matrix(path)


@pytest.mark.parametrize(
    "text",
    [
        COUNTS.to_string(),
        COUNTS.rename_axis("gene").reset_index().to_string(index=False),
        COUNTS.rename_axis("gene name").reset_index().to_string(index=False, col_space=12),
        COUNTS.to_csv(sep=" "),
        pd.concat([(COUNTS / 7).add_suffix("_fpkm"), COUNTS.add_suffix("_count")], axis=1).to_csv(),
        pd.concat([COUNTS.add_prefix("counts."), (COUNTS / 7).add_prefix("TPM.")], axis=1).to_csv(),
        COUNTS.join((COUNTS / 1000).add_suffix(".Detection Pval")).to_csv(),
        (COUNTS * 2).add_prefix("iBAQ ").join(COUNTS.add_prefix("LFQ intensity ")).to_csv(),
        COUNTS.agg(["mean", "median", "std"], axis=1).join(COUNTS).to_csv(),
    ],
)
def test_aligned_tables_and_several_measures(tmp_path, text):
    (tmp_path / "m.txt").write_text(text)
    assert_counts(read_matrix(tmp_path / "m.txt"))


def test_blank_cells_between_spaces(tmp_path):
    (path := tmp_path / "t.txt").write_text("id a b\nx  1\ny 2 3\nz 4 5\n")
    assert list(read_table(path)["a"]) == ["", "2", "4"]
    path.write_text("id   a   b\nw    6   7\nx        1\ny    2   3\nz    4   5\n")
    with pytest.raises(InputError, match="row 3 .* Write NA"):
        read_table(path)
    path.write_text("id   site\nx    sink drain\ny    blood culture\n")
    assert list(read_table(path)["site"]) == ["sink drain", "blood culture"]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "entries",
    [
        ["sink drain", "blood culture", "urine sample"],
        ["Patient 1", "Patient 2", "Patient 3"],
        ["B cell", "T cell", "NK", "naive CD4 T cell", "DC", "mast cell"],
        ["Smith, John", "Doe, Jane", "Roe, Ann"],
        ["1,25-D3", "2,4-D", "DDT", "1,2-DCE", "PCB", "2,4,5-T", "1,3-BD"],
    ],
)
def test_a_list_stays_one_column(tmp_path, entries, header):
    (tmp_path / "t.txt").write_text("\n".join(["what", *entries]))
    table = read_table(tmp_path / "t.txt", header=header)
    assert table.shape[1] == 1 and list(table.iloc[:, 0])[not header :] == entries


@pytest.mark.parametrize(
    ("names", "write", "is_turned"),
    [
        (("counts.mtx", "gene_names.csv", "metadata.csv"), '"","x"\n"{row}","{name}"', False),
        (("matrix.mtx", "genes.txt", "barcodes.txt"), '"x"\n"{row}" "{name}"', False),
        (("count_matrix.mtx", "all_genes.csv", "cell_metadata.csv"), "id,n\n{name},{row}", True),
        (("cxg.mtx", "cxg.genes.txt", "cxg.barcodes.txt"), "\n{name}", True),
    ],
)
def test_matrix_market_exports(tmp_path, names, write, is_turned):
    io.mmwrite(tmp_path / names[0], sparse.coo_matrix(COUNTS.T if is_turned else COUNTS))
    header, line = write.split("\n")
    for file, listed in zip(names[1:], COUNTS.axes, strict=True):
        rows = [line.format(row=row, name=name) for row, name in enumerate(listed, 1)]
        (tmp_path / file).write_text("\n".join([header, *rows]))
    assert_counts(read_matrix(tmp_path))
    assert {file.name for file in matrix_files(tmp_path)} == set(names)
    (tmp_path / names[2]).write_text("day 1\nday 2\nday 3\n")
    assert list(read_matrix(tmp_path).obs.index) == ["day 1", "day 2", "day 3"]


def test_r_objects_get_a_way_out(tmp_path):
    (tmp_path / "pbmc.rds").write_bytes(np.arange(9).tobytes())
    with pytest.raises(InputError, match="write10xCounts"):
        read_matrix(tmp_path / "pbmc.rds")
