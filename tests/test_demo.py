import json

import pytest

from assaykit.demo import ANALYSES, run_demo
from assaykit.errors import MissingExtraError


def test_the_demo_writes_five_reports_that_work_offline(cli, browse, tmp_path):
    printed = cli("demo", "--out", tmp_path)
    assert [line.split(":")[0] for line in printed.splitlines()[-6:-1]] == list(ANALYSES)
    assert browse(tmp_path / "index.html").locator("main a").count() == len(ANALYSES)
    for analysis in ANALYSES:
        assert json.loads((tmp_path / analysis / "run.json").read_text())["files"]
    for report in tmp_path.glob("*/**/*.html"):
        assert browse(report).locator(".findings p").count(), report
    assert "--overwrite" in cli("demo", "--out", tmp_path, status=1)


def test_the_demo_names_what_it_leaves_out(tmp_path, monkeypatch):
    def needs_an_extra(inputs, **options):
        raise MissingExtraError("This needs torch.")

    monkeypatch.setattr("assaykit.activity.demo.run_demo", needs_an_extra)
    with pytest.warns(match="activity demo was left out. This needs torch"):
        assert run_demo("activity", out=tmp_path).report.exists()
