import pandas as pd

from assaykit.expression import parse_barcodes


def test_barcodes_equal_the_published_annotations(shared):
    sheet = pd.read_csv(shared / "expression/tcga_brca_pheno.tsv", sep="\t", index_col=0, dtype=str)
    parsed = parse_barcodes(sheet.index)
    assert (parsed[["tss", "plate", "sample_type"]].to_numpy() == sheet.iloc[:, :3]).all().all()
    assert ((parsed["class"] == "tumour") == (sheet["tumour"] == "1")).all()
    assert (parsed["patient"] == sheet.index.str[:12]).all()


def test_barcodes_may_stop_early_and_other_names_are_blank():
    names = ["TCGA-02-0001", "tcga.na.a4qv.06", "TCGA-02-0001-20A-01D", "GTEX-1", "TCGA-02-00011"]
    assert parse_barcodes(names).fillna("").to_numpy().tolist() == [
        ["02", "TCGA-02-0001", "", "", ""],
        ["NA", "TCGA-NA-A4QV", "06", "tumour", ""],
        ["02", "TCGA-02-0001", "20", "control", ""],
        *[[""] * 5] * 2,
    ]
