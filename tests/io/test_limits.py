"""Input past a stated limit is refused by a process that has little memory and time."""

import gzip
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest

pytest.importorskip("resource")

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from assaykit import InputError
from assaykit.io.reading import read_matrix
for path in sys.argv[1:]:
    try:
        read_matrix(path)
    except InputError as error:
        print(error)
"""


def test_oversized_input_is_refused_under_a_cap(tmp_path):
    # Members of a gzip file add up, to 4 GB here.
    (tmp_path / "bomb.tsv.gz").write_bytes(gzip.compress(b"a\t1\n" * 2**22) * 256)
    (tmp_path / "line.tsv").write_bytes(b"a" * 2**27)
    (tmp_path / "wide.csv").write_bytes(b"a," * 2**24 + b"\n")
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**25))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "far"
    book.save(tmp_path / "far.xlsx")
    for name, sizes in (("rows", f"{2**31} 2 1"), ("entries", f"2 2 {2**40}")):
        (tmp_path / name).mkdir()
        for names in ("genes.tsv", "barcodes.tsv"):
            (tmp_path / name / names).write_text("a\nb\n")
        header = "%%MatrixMarket matrix coordinate integer general"
        (tmp_path / name / "matrix.mtx").write_text(f"{header}\n{sizes}\n1 1 1\n")
    os.mkfifo(tmp_path / "pipe.tsv")
    expected = {
        "bomb.tsv.gz": "500 times",
        "line.tsv": "line over the limit of 64 MB",
        "wide.csv": "limit of 500,000",
        "bomb.xlsx": "500 times",
        "far.xlsx": "limit",
        "rows": "has 2 names",
        "entries": "too short",
        "pipe.tsv": "is a pipe",
    }
    threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    printed = subprocess.check_output(
        [sys.executable, "-c", CAPPED, *expected], cwd=tmp_path, env=os.environ | threads, text=True
    )
    for line, message in zip(printed.splitlines(), expected.values(), strict=True):
        assert message in line
