import gzip
from collections import namedtuple
from functools import partial

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from assaykit import AssaykitWarning, InputError
from assaykit.io.matrix import as_matrix
from assaykit.io.reading import read_matrix
from assaykit.io.scale import infer_scale, resolve_scale, to_log
from assaykit.io.writer import write_matrix

ROWS = "A\t1.5\t2\t3\nB\t4\t5\t6\nC\t7\t8\t9\n"
VALUES = np.array([[1.5, 4, 7], [2, 5, 8], [3, 6, 9]])
GENES = "gene\ts1\ts2\ts3\n"


def annotated(cells):
    return "".join(line.replace("\t", f"\t{cells}\t", 1) for line in ROWS.splitlines(keepends=True))


TABLES = {
    "plain": GENES + ROWS,
    "blank corner": "\ts1\ts2\ts3\n" + ROWS,
    "r": "s1\ts2\ts3\n" + ROWS,
    "r with spaces": '"s1" "s2" "s3"\n' + ROWS.replace("\t", " "),
    "padded numbers": GENES + ROWS.replace("\t", "\t  "),
    "decimal commas": (GENES + ROWS).replace("\t", ";").replace(".", ","),
    "title and total": "Counts of May\n\n" + GENES + ROWS + "Total\t12.5\t15\t18\n",
    "featurecounts": '# Program:featureCounts; Command:"featureCounts" "-a"\n'
    + "Geneid\tChr\tStart\tEnd\tStrand\tLength\ts1\ts2\ts3\n"
    + annotated("1\t10\t90\t+\t81"),
    "gct": "#1.2\n3\t3\nName\tDescription\ts1\ts2\ts3\n" + annotated("na"),
    "entrez": "Hugo_Symbol\tEntrez_Gene_Id\ts1\ts2\ts3\n" + annotated("7157"),
    "annotation last": (GENES + ROWS).replace("\n", "\t81\n").replace("s3\t81", "s3\tLength"),
    "biomart": "gene\tstart_position\tEntrez.Gene.ID\ts1\ts2\ts3\n" + annotated("10\t7157"),
    "chromosome first": "Chr\t" + GENES + "".join(f"chr1\t{row}\n" for row in ROWS.splitlines()),
    "counted rows": "No.\t"
    + GENES
    + "".join(f"{n}\t{row}\n" for n, row in enumerate(ROWS.splitlines(), 1)),
    "htseq and star": GENES + "N_unmapped\t9\t9\t9\n" + ROWS + "__no_feature\t9\t9\t9\n",
    "totals column": "gene,s1,s2,s3,Total\nA,1.5,2,3,6.5\nB,4,5,6,15\nC,7,8,9,24\n",
    "unnamed totals and a footnote": GENES + ROWS + "\t12.5\t15\t18\nFrom the lab\t\t\t\n",
    "index name row": "\ts1\ts2\ts3\ngene\t\t\t\n" + ROWS,
    "geo": '!Series_title\t"x"\n!Sample_title\t"u"\t"v"\t"w"\n!series_matrix_table_begin\n'
    + GENES.replace("gene", '"ID_REF"')
    + ROWS
    + "!series_matrix_table_end\n",
    "row numbers": "\t"
    + GENES
    + "".join(f"{n}\t{row}\n" for n, row in enumerate(ROWS.splitlines())),
}


@pytest.mark.parametrize("form", TABLES)
def test_matrix_tables(tmp_path, form):
    (tmp_path / "m.txt").write_text(TABLES[form])
    matrix = read_matrix(tmp_path / "m.txt")
    assert (list(matrix.obs.index), list(matrix.var.index)) == (["s1", "s2", "s3"], ["A", "B", "C"])
    np.testing.assert_array_equal(matrix.dense(), VALUES)


@pytest.mark.parametrize("name", ["m.csv", "m.csv.gz"])
@pytest.mark.parametrize("line_end", ["\n", "\r", "\n\n"])
def test_blocks_are_joined_in_order_and_in_the_type_asked_for(
    tmp_path, monkeypatch, name, line_end
):
    monkeypatch.setattr("assaykit.io.files.CHUNK_BYTES", 200)
    table = pd.DataFrame(np.arange(900).reshape(300, 3) / 4).add_prefix("s").add_prefix("G", axis=0)
    table.to_csv(tmp_path / name, lineterminator=line_end)
    values = read_matrix(tmp_path / name, dtype="float32").dense()
    np.testing.assert_array_equal(values, table.T.to_numpy("float32"), strict=True)


def test_the_sheet_settles_the_orientation(tmp_path):
    (tmp_path / "m.tsv").write_text(GENES + ROWS)
    matrix = read_matrix(tmp_path / "m.tsv", sheet=pd.DataFrame({"id": ["C", "A", "B"]}))
    np.testing.assert_array_equal(matrix.dense(), VALUES.T)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GENES + ROWS.replace("5\t6", "#DIV/0!\t6"), "row 3, column 's2' holds '#DIV/0!'"),
        (GENES + ROWS.replace("5\t6", "-Inf\t6"), "row 3, column 's2' is infinite"),
        (GENES + ROWS * 3 + "D\t1", "row 11 .* has 2 cells"),
        (GENES.replace("s3", "s1") + ROWS, "more than one column named 's1'"),
        (ROWS, "no header"),
        ("s1\ts2\n15\t2\n35\t4\n", "no column of names"),
        (
            GENES + "".join(f"G{n}\t1.20{n}\t{n}.500\t2.000\n" for n in range(1, 6)) + "H\t9\t7\t1",
            "thousands",
        ),
        ("Actb\t10\t20\nXkr4\t0\t3\n", "no header"),
        ("s1\ts2\n0\t2\n0\t4\n7\t1\n", "no column of names"),
        (GENES + "A\t1\t-\t3\nB\t4\tn.d.\t6\nC\t7\t8\t9\n", "row 2, column 's2' holds '-'"),
        (GENES + "A\t1\t2\t-Inf\nB\t4\t5\t-Inf\nC\t7\t8\t9\n", "column 's3' is infinite"),
        ("gene;s1;s2\nA;1.500;37\nB;2.250;12.001\n", "thousands"),
        ("s1\ts2\n1.5\t2\n3.5\t4\n", "no column of names"),
    ],
)
def test_bad_matrices_are_named(tmp_path, text, message):
    (tmp_path / "m.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path / "m.tsv")


@pytest.mark.parametrize("names", [["GC", "Start", "Total"], ["0.5", "1", "2"]])
def test_samples_that_could_pass_for_something_else(tmp_path, names):
    (tmp_path / "m.tsv").write_text("\t".join(["Ensembl", *names]) + "\n" + ROWS)
    assert list(read_matrix(tmp_path / "m.tsv").obs.index) == names


def test_features_of_samples_in_rows_are_never_gene_annotations(tmp_path):
    (tmp_path / "m.csv").write_text("patient,length,mass,class\n7,1,2,t\n9,3,4,t\n4,5,6,t\n")
    matrix = read_matrix(tmp_path / "m.csv", sheet=pd.DataFrame({"id": ["4", "7", "9"]}))
    assert (list(matrix.obs.index), list(matrix.var.index)) == (["7", "9", "4"], ["length", "mass"])


def test_numbered_genes_do_not_turn_numbered_samples_around(tmp_path):
    (tmp_path / "m.csv").write_text("gene,1,2\n" + "".join(f"{n},5,6\n" for n in range(1, 9)))
    assert read_matrix(tmp_path / "m.csv", sheet=pd.DataFrame({"id": range(1, 5)})).shape == (2, 8)


def test_gene_names_that_became_dates_are_named(tmp_path):
    (tmp_path / "m.tsv").write_text(GENES + ROWS.replace("A", "1-Mar"))
    with pytest.warns(AssaykitWarning, match="dates where gene names should be .'1-Mar'"):
        read_matrix(tmp_path / "m.tsv")


@pytest.mark.parametrize("kind", ["tsv", "csv.gz", "parquet", "xlsx", "h5ad", "zarr"])
def test_written_matrices_read_back(tmp_path, kind):
    (tmp_path / "m.tsv").write_text(GENES + ROWS.replace("8", "NA").replace("A\t1", "=A\t1"))
    matrix = read_matrix(tmp_path / "m.tsv")
    write_matrix(matrix, tmp_path / f"out.{kind}")
    again = read_matrix(tmp_path / f"out.{kind}")
    np.testing.assert_array_equal(again.dense(), np.where(VALUES == 8, np.nan, VALUES))
    assert list(again.var.index) == ["=A", "B", "C"]


def test_an_output_too_large_for_the_disk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: namedtuple("Usage", "free")(10))
    with pytest.raises(InputError, match="Free some space"):
        write_matrix(as_matrix(VALUES), tmp_path / "m.h5ad")
    assert not list(tmp_path.iterdir())


COUNTS = np.array([[1, 0, 2], [0, 3, 4], [5, 0, 6]])
FEATURES = [
    ("E1", "A", "Gene Expression"),
    ("E2", "B", "Gene Expression"),
    ("CD3", "CD3", "Antibody Capture"),
]


def write_mtx(folder, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as stream:
        io.mmwrite(stream, sparse.coo_matrix(COUNTS.T))
    (folder / f"{prefix}features.tsv").write_text(
        "".join("\t".join(row) + "\n" for row in FEATURES)
    )
    (folder / f"{prefix}barcodes.tsv").write_text("AA-1\nCC-1\nGG-1\n")


def test_prefixed_10x_files(tmp_path):
    write_mtx(tmp_path, "GSM1_")
    matrix = read_matrix(tmp_path)
    np.testing.assert_array_equal(matrix.dense(), COUNTS[:, :2])
    assert list(matrix.var["gene_name"]) == ["A", "B"]
    write_mtx(tmp_path, "GSM2_")
    assert read_matrix(tmp_path / "GSM2_matrix.mtx.gz").shape == (3, 2)
    with pytest.raises(InputError, match="several matrices"):
        read_matrix(tmp_path)


def write_h5(folder):
    counts = sparse.csr_matrix(COUNTS)
    with h5py.File(folder / "filtered_feature_bc_matrix.h5", "w") as file:
        group = file.create_group("matrix")
        group.update(data=counts.data, indices=counts.indices, indptr=counts.indptr, shape=[3, 3])
        group["barcodes"] = np.array([b"AA-1", b"CC-1", b"GG-1"])
        for name, column in zip(
            ("id", "name", "feature_type"), zip(*FEATURES, strict=True), strict=True
        ):
            group[f"features/{name}"] = np.array(column, "S")


@pytest.mark.parametrize(
    "counts", [write_h5, lambda folder: write_mtx(folder / "filtered_feature_bc_matrix")]
)
@pytest.mark.parametrize(
    "name", ["tissue_positions_list.csv", "tissue_positions.csv", "tissue_positions.parquet"]
)
def test_visium_positions_are_joined_by_barcode(tmp_path, counts, name):
    counts(tmp_path)
    columns = [
        "barcode",
        "in_tissue",
        "array_row",
        "array_col",
        "pxl_row_in_fullres",
        "pxl_col_in_fullres",
    ]
    rows = [
        ("GG-1", 1, 0, 0, 10.5, 20),
        ("TT-1", 0, 0, 2, 1, 1),
        ("CC-1", 0, 0, 4, 2, 2),
        ("AA-1", 1, 1, 1, 30, 40),
    ]
    table, path = pd.DataFrame(rows, columns=columns), tmp_path / "spatial" / name
    path.parent.mkdir()
    table.to_parquet(path) if "parquet" in name else table.to_csv(
        path, index=False, header="list" not in name
    )
    matrix = read_matrix(tmp_path)
    assert list(matrix.obs.index) == ["AA-1", "GG-1"]
    np.testing.assert_array_equal(matrix.obsm["spatial"], [[40, 30], [20, 10.5]])
    np.testing.assert_array_equal(matrix.dense(), COUNTS[::2, :2])


def test_cosmx_flat_files(tmp_path):
    (tmp_path / "Lung_exprMat_file.csv").write_text(
        "fov,cell_ID,A,B,NegPrb1\n1,0,9,9,9\n1,1,1,0,1\n2,1,0,3,0\n"
    )
    (tmp_path / "Lung_metadata_file.csv").write_text(
        "fov,cell_ID,CenterX_global_px,CenterY_global_px\n2,1,5,6\n1,1,7,8\n"
    )
    matrix = read_matrix(tmp_path)
    np.testing.assert_array_equal(matrix.dense(), [[1, 0], [0, 3]])
    np.testing.assert_array_equal(matrix.obsm["spatial"], [[7, 8], [5, 6]])


def test_scales_are_told_apart():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(3, 3, 5000), (6, 5000)).astype(float)
    logs = to_log(counts, "counts")
    cases = [
        (counts, "counts"),
        (2**logs - 1, "linear"),
        (counts / counts.sum(), "linear"),
        (logs, "log"),
        (np.log2((counts + 0.5) / counts.sum(axis=1, keepdims=True) * 1e6), "log"),
        (logs - logs.mean(axis=0), "centred"),
        (rng.normal(0, 3, 5000), "centred"),
        (np.log10(counts / 30 + 0.01), "log"),
        (counts + (counts > 0) * rng.choice([0, 0, 0.37], counts.shape), "counts"),
    ]
    assert [infer_scale(values[values != 0]) for values, _ in cases] == [
        scale for _, scale in cases
    ]
    with pytest.raises(InputError, match="'0', '1' look like logs"):
        resolve_scale(as_matrix(np.vstack([logs[:2], counts[2:]])), None)


def test_floors_and_stray_values_do_not_decide_the_scale():
    rng = np.random.default_rng(0)
    linear = rng.lognormal(3, 2, (6, 1000)) * (rng.random(1000) < 0.4)
    assert resolve_scale(as_matrix(linear + 1), None) == "linear"
    assert resolve_scale(as_matrix(linear.clip(20)), None) == "linear"
    assert resolve_scale(as_matrix(np.linspace(20, 43, 1000)[None]), None) == "log"
    with_age = pd.DataFrame(rng.normal(7, 2, (6, 1000))).assign(age=range(50, 56))
    for scale in (None, "log"):
        with pytest.raises(InputError, match="logs, except for 'age'"):
            resolve_scale(as_matrix(with_age), scale)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_library_size_is_no_gene(tmp_path, transposed):
    table = pd.DataFrame({"NGEF": [1, 2], "lib.size": [4, 6], "TP53": [3, 4]}, index=["a", "b"])
    (table if transposed else table.T).to_csv(tmp_path / "counts.csv")
    read = partial(read_matrix, tmp_path / "counts.csv", features_in_rows=not transposed)
    assert read().dense().tolist() == [[1, 3], [2, 4]] and read().obs["lib.size"].tolist() == [4, 6]
    assert read(holds_genes=False).shape == (2, 3)
