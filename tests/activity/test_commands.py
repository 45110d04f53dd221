import hashlib
import json
import re
import subprocess
import zipfile

import anndata
import numpy as np
import pandas as pd
import pytest

from assaykit import InputError
from assaykit.activity import batches, bulk, cells, load_signature, signature_cache
from assaykit.activity.demo import write_inputs
from assaykit.io.files import checksum


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    return tmp_path


def test_bulk_writes_what_the_function_returns(cli, here):
    words = ["activity", "bulk", "counts.tsv", "--signature", "signatures.tsv", "--out", "out"]
    printed = cli(*words, "--samples", "samples.csv")
    assert "Highest in treated: PROTEIN1" in printed and "read as counts" in printed
    expected = bulk("counts.tsv", signature="signatures.tsv")
    np.testing.assert_allclose(anndata.read_h5ad("out/activity.h5ad").X, expected.X)
    text = pd.read_csv("out/zscore.tsv", sep="\t", index_col=0)
    np.testing.assert_allclose(text.loc[expected.var_names, expected.obs_names].T, expected.X)
    record = json.loads((here / "out/run.json").read_text())
    assert record["scale"] == "counts" and record["inputs"][0]["sha256"] == checksum("counts.tsv")
    assert "--overwrite" in cli(*words, status=1)


def test_an_interrupted_run_resumes_from_its_blocks(cli, here, monkeypatch):
    words = ["activity", "cells", "cells.h5ad", "--signature", "signatures.tsv", "--out", "out"]
    words += ["--batch-size", "100", "--threads", "1"]
    scored, score = [], batches.Job.score

    def failing_once(job, rows):
        scored.append(rows.start)
        if len(scored) == 4:
            raise KeyboardInterrupt
        return score(job, rows)

    with monkeypatch.context() as patch:
        patch.setattr(batches.Job, "score", failing_once)
        cli(*words, status=130)
        assert [path.name for path in (here / "out").iterdir()] == [".unfinished"]
        cli(*words)
    assert scored == [0, 100, 200, 300, 300, 400, 500]
    expected = cells("cells.h5ad", signature="signatures.tsv")
    np.testing.assert_allclose(anndata.read_h5ad("out/activity.h5ad").X, expected.X, atol=1e-12)


def test_hostile_names_stay_text(cli, here, browse):
    markup = "<img src=x onerror=alert(1)>"
    counts = pd.read_csv("counts.tsv", sep="\t", index_col=0).iloc[:, :4]
    names = ["=1+1", markup, "</script>", "@sum"]
    counts.set_axis(names, axis=1).to_csv("odd.tsv", sep="\t")
    pd.DataFrame({"sample": names, markup: ["=a", markup] * 2}).to_csv("odd.csv", index=False)
    load_signature("signatures.tsv").rename(columns={"PROTEIN1": f"={markup}"}).to_csv("sig.csv")
    cli(
        "activity",
        "bulk",
        "odd.tsv",
        "--samples",
        "odd.csv",
        "--signature",
        "sig.csv",
        "--out",
        "o",
    )
    assert f"Mean activity by {markup}" in browse(here / "o/report.html").inner_text("body")
    for path in (here / "o").glob("*.tsv"):
        assert not re.search(r'(^|[\t\n])"?[=@]', path.read_text()), path.name


def test_the_demo_recovers_its_proteins(cli, tmp_path):
    printed = cli("demo", "activity", "--out", tmp_path / "demo")
    assert "rank 1 and 2 of" in printed or "rank 2 and 1 of" in printed
    assert 'href="activity/report.html"' in (tmp_path / "demo/index.html").read_text()


@pytest.fixture
def wheel(here, monkeypatch):
    """A stand-in for the pinned wheel, and an empty cache."""
    monkeypatch.setenv("ASSAYKIT_CACHE", str(here / "cache"))
    names = hashlib.sha256("\n".join(sorted(load_signature("signatures.tsv"))).encode()).hexdigest()
    known = signature_cache.Published("data/table.tsv", 1e4, True, names, "")
    monkeypatch.setitem(signature_cache.PUBLISHED, "secact", known)
    monkeypatch.delitem(signature_cache.PUBLISHED, "cytosig")
    with zipfile.ZipFile(here / "peer.whl", "w") as archive:
        archive.write("signatures.tsv", known.member)
    return here / "peer.whl"


def test_a_wheel_is_checked_and_then_imported(cli, wheel, monkeypatch):
    assert "not cached yet" in cli("activity", "signatures")
    assert "its SHA-256 is" in cli("activity", "signatures", "--import", wheel, status=1)
    monkeypatch.setattr(signature_cache, "WHEEL_SHA256", checksum(wheel))
    assert "30 signatures on 1,500 genes" in cli("activity", "signatures", "--import", wheel)
    by_name, by_path = (bulk("counts.tsv", signature=s) for s in ("SecAct", "signatures.tsv"))
    np.testing.assert_allclose(by_name.X, by_path.X)
    assert json.loads(by_path.uns["assaykit"])["lambda"] == 1e4


def test_a_failed_download_says_what_to_do(wheel, monkeypatch):
    failed = subprocess.CompletedProcess([], 1, "", "ERROR: no network")
    monkeypatch.setattr(subprocess, "run", lambda *words, **options: failed)
    with pytest.raises(InputError, match="no network.*--import WHEEL"):
        load_signature("secact")
