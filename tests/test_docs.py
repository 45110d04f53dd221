import re
import shlex
from pathlib import Path

import pytest

from assaykit.demo import write_inputs

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
INPUTS = re.compile(r"<!-- inputs: (.*?) ?-->")
GUIDES = [page for page in PAGES if re.search(f"(?m)^{INPUTS.pattern}", page.read_text("utf-8"))]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch, cli):
    text = page.read_text("utf-8")
    for analysis in set(INPUTS.search(text)[1].split()) - {"none"}:
        write_inputs(analysis, tmp_path)
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(bash|python)\n(.*?)^```", text, re.M | re.S)
    assert blocks
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                assert words[0] == "assaykit"
                cli(*words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
