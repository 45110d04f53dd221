"""The files of a training run, and the stages that a rerun finds finished among them."""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from assaykit import notices
from assaykit.io.columns import numbers
from assaykit.io.files import atomic, checksum
from assaykit.io.runs import Run
from assaykit.io.tables import read_table
from assaykit.metadata.model import TextModel

# What a stage found, and its files by name.
StageResult = tuple[dict[str, Any], dict[str, Any]]

COMMAND = "metadata train"
MODEL_FILE = "model"
SAMPLES_FILE = "samples.parquet"
SPLIT_FILE = "split.tsv"
DECISIONS_FILE = "decisions.tsv"
_TEXT_COLUMNS = {
    *("accession", "text_hash", "label", "predicted", "word", "class", "pseudo_label", "text"),
    *("value", "taxon", "decision", "rule", "project", "split", "class_weight", "part", "kept"),
    *("chosen", "example", "example_value", "example_text"),
}

log = logging.getLogger(__name__)


def read_result(path: Path) -> pd.DataFrame:
    """One of a run's tables, with its numbers as numbers; empty if it is absent or has no row."""
    if not path.exists() or path.read_bytes().count(b"\n") < 2:
        return pd.DataFrame()
    table = read_table(path).reset_index(drop=True)
    return table.assign(
        **{
            name: numbers(table, name, allow_missing=True)
            for name in table
            if name not in _TEXT_COLUMNS
        }
    )


def read_json(path: Path | None) -> dict[str, Any]:
    """One of a run's summaries; empty if it is absent or damaged."""
    try:
        return json.loads(path.read_text(encoding="utf-8")) if path else {}
    except (OSError, ValueError):
        return {}


class Stages:
    """The stages of one run. One that an identical run finished, and left intact, is reused."""

    def __init__(self, run: Run) -> None:
        self.run, self.may_reuse = run, True

    def finish(self, name: str, compute: Callable[[], StageResult]) -> dict[str, Any]:
        """Make sure that a stage's files are in the run, and return what it found."""
        if summary := self._finished(name):
            log.info("Skipping the finished stage: %s.", name)
            notices.replay(notices.Notices(summary["warnings"], summary["dropped"]))
            self.run.note(skipped_stages=[*self.run.record.get("skipped_stages", ()), name])
            return summary
        self.may_reuse = False
        with notices.collect() as raised:
            facts, files = compute()
        for file, content in files.items():
            self._write(file, content)
        checksums = {file: checksum(self.run.path(file)) for file in files}
        self.run.write_json(f"{name}.json", facts | vars(raised) | {"checksums": checksums})
        return read_json(self.run.path(f"{name}.json"))

    def _finished(self, name: str) -> dict[str, Any]:
        """What an identical run found in a stage, if its files are intact."""
        summary = read_json(self.run.earlier(f"{name}.json")) if self.may_reuse else {}
        for file, expected in summary.get("checksums", {}).items():
            path = self.run.earlier(file)
            if path is None or checksum(path) != expected:
                return {}
        return summary

    def _write(self, name: str, content: Any) -> None:
        if isinstance(content, TextModel):
            content.save(self.run.path(name))
        elif isinstance(content, dict):
            self.run.write_json(name, content)
        elif name == SAMPLES_FILE:
            with atomic(self.run.path(name)) as draft:
                content.to_parquet(draft, index=False)
        else:
            self.run.write_table(name, content)
