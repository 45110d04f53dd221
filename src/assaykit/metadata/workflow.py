"""Training, from files of records to an output folder. Finished stages are not repeated."""

import json
import logging
import os
import shutil
from collections.abc import Callable
from dataclasses import fields as dataclass_fields
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from assaykit import notices
from assaykit.compute.backend import get_backend
from assaykit.errors import InputError, UsageError
from assaykit.io.files import atomic, checksum
from assaykit.io.provenance import record_in
from assaykit.io.runs import Outcome, Run, open_run
from assaykit.io.saved import read_model
from assaykit.io.tables import read_table
from assaykit.metadata import stages
from assaykit.metadata.embedding import Embedder
from assaykit.metadata.model import TextModel
from assaykit.metadata.plan import Plan
from assaykit.metadata.preparation import Corpus, prepare
from assaykit.metadata.records import Paths
from assaykit.metadata.samples import read_samples
from assaykit.metadata.splitting import frozen_table, read_frozen
from assaykit.metadata.train_report import train_findings, train_page
from assaykit.report.page import write_report

COMMAND = "metadata train"
MODEL_FILE = "model"
SAMPLES_FILE = "samples.parquet"
SPLIT_FILE = "split.tsv"
DECISIONS_FILE = "decisions.tsv"

log = logging.getLogger(__name__)


def read_result(path: Path) -> pd.DataFrame:
    """One of our own tables, with its numbers as numbers."""
    return pd.read_csv(path, sep="\t", keep_default_na=False, na_values=[""], dtype=_TEXT_COLUMNS)


_TEXT_COLUMNS = dict.fromkeys(
    ("accession", "text_hash", "label", "predicted", "word", "class"), str
)


class _Training:
    """The stages of one run. One that an identical run finished, and left intact, is reused."""

    def __init__(self, run: Run, embedder: Embedder | None, scheduler: Any) -> None:
        self.run, self.embedder, self.scheduler = run, embedder, scheduler
        self.may_reuse = True

    @cached_property
    def samples(self) -> pd.DataFrame:
        return pd.read_parquet(self.run.path(SAMPLES_FILE))

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.samples, self.embedder, self.scheduler)

    def stage(self, name: str, compute: Callable[[], stages.StageResult]) -> dict[str, Any]:
        summary = self._finished(name) if self.may_reuse else None
        if summary is not None:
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
        return json.loads(self.run.path(f"{name}.json").read_text(encoding="utf-8"))

    def _finished(self, name: str) -> dict[str, Any] | None:
        summary = _summary(self.run.earlier(f"{name}.json"))
        for file, expected in summary.get("checksums", {}).items():
            path = self.run.earlier(file)
            if path is None or checksum(path) != expected:
                return None
        return summary or None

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


def _summary(path: Path | None) -> dict[str, Any]:
    try:
        return json.loads(path.read_text(encoding="utf-8")) if path else {}
    except (OSError, ValueError):
        return {}


def _frozen_split(folder: Path, plan: Plan, new_split: bool) -> pd.DataFrame | None:
    """The split to keep: the one given, or else the folder's own."""
    if plan.split is not None:
        return read_frozen(plan.split)
    earlier = record_in(folder) or {}
    if new_split or earlier.get("command") != COMMAND or not (folder / SPLIT_FILE).exists():
        return None
    if earlier["parameters"]["group_by"] != plan.group_by:
        raise InputError(
            f"The split in {folder} was made with another --group-by, so it does not keep these "
            "groups apart. Pass --new-split, or choose another folder."
        )
    return read_frozen(folder / SPLIT_FILE)


def _protect_edits(folder: Path, plan: Plan) -> None:
    table = folder / DECISIONS_FILE
    written = _summary(folder / "prepare.json").get("checksums", {}).get(DECISIONS_FILE)
    if (
        written
        and table.exists()
        and checksum(table) not in (written, plan.decisions and checksum(plan.decisions))
    ):
        raise InputError(
            f"{table} has been edited, and this run would replace it. To use your edits, pass "
            f"--decisions {table} --overwrite; to discard them, delete the file."
        )


def run_train(
    records: Paths,
    *,
    new_split: bool = False,
    device: str = "auto",
    backend: str = "auto",
    scheduler: Any = None,
    **options: Any,
) -> Outcome:
    """Train a text classifier on records, as ``assaykit metadata train`` does.

    The test set is set aside and never scored; :func:`run_compare` scores it.

    Parameters
    ----------
    records
        One or more files that :func:`read_records` reads.
    new_split
        Discard the split that an earlier run froze in the output folder.
    device, backend, scheduler
        Where to embed (PyTorch), where to search for near-duplicates, and a Dask cluster.
    **options
        ``out`` and the other options of every run, and the command's flags by name: ``label``,
        ``text``, ``group_by``, ``model``, ``preset`` and so on.

    Returns
    -------
    An outcome whose ``result`` is the saved :class:`TextClassifier`.
    """
    from assaykit.metadata.classifier import TextClassifier

    planned = {item.name for item in dataclass_fields(Plan)} & set(options)
    plan = Plan(**{name: options.pop(name) for name in planned}).settled()
    if new_split and plan.split:
        raise UsageError("Pass --split or --new-split, not both.")
    paths = [records] if isinstance(records, str | os.PathLike) else list(records)
    embedder = None
    if plan.features != "tfidf":
        embedder = Embedder.of(
            str(plan.model), max_tokens=plan.max_tokens, precision=plan.precision, device=device
        )
    # These two may lie in the output folder and be replaced, so they count by content.
    edited = {
        name: getattr(plan, name) and checksum(getattr(plan, name))
        for name in ("decisions", "split")
    }
    parameters = vars(plan) | edited | {"negatives": len(plan.negatives), "new_split": new_split}
    parameters["revision"] = embedder and embedder.version.revision
    inputs = [*paths, *plan.negatives]
    with open_run(COMMAND, inputs=inputs, parameters=parameters, repeatable=True, **options) as run:
        run.note(backend=get_backend(backend).name, device=device)
        _protect_edits(run.outcome.folder, plan)
        training = _Training(run, embedder, scheduler)

        def split_samples() -> stages.StageResult:
            frozen = _frozen_split(run.outcome.folder, plan, new_split)
            read = read_samples(paths, plan)
            training.corpus = Corpus(read.table, embedder, scheduler)
            table, checks = prepare(
                read, training.corpus, plan, frozen=frozen, seed=run.seed, backend=backend
            )
            training.samples, labelled = table, table[table["label"] != ""]
            classes = [name for name in read.classes if name in set(labelled["label"].unique())]
            return {"classes": classes, "fields": read.fields}, {
                SAMPLES_FILE: table,
                SPLIT_FILE: frozen_table(labelled, frozen),
                DECISIONS_FILE: read.decisions,
                "leakage.json": checks,
            }

        def supervised() -> stages.StageResult:
            known = {name: prepared[name] for name in ("classes", "fields")}
            return stages.first_stage(
                training.samples, training.corpus, plan, **known, seed=run.seed
            )

        def self_trained() -> stages.StageResult:
            return stages.second_stage(
                training.samples,
                training.corpus,
                plan,
                first=TextModel.from_saved(read_model(run.path("stage1.model"))),
                out_of_fold=read_result(run.path("out_of_fold.tsv"))
                .filter(like="logit:")
                .to_numpy(),
                seed=run.seed,
            )

        prepared = training.stage("prepare", split_samples)
        first, second = training.stage("stage1", supervised), training.stage("stage2", self_trained)
        saved = "stage2" if second["accepted"] else "stage1"
        shutil.copyfile(run.path(f"{saved}.model"), run.path(MODEL_FILE))
        run.note(saved_model=saved)
        run.outcome.result = TextClassifier.from_saved(read_model(run.path(MODEL_FILE)))
        checks = _summary(run.path("leakage.json"))
        facts = {"classes": prepared["classes"], "checks": checks, "first": first, "second": second}
        run.found(*train_findings(facts))

        def table(name: str) -> pd.DataFrame | None:
            path = run.path(name)
            if not path.exists() or len(path.read_bytes().splitlines()) < 2:
                return None
            return read_table(path) if name in (DECISIONS_FILE, "words.tsv") else read_result(path)

        write_report(run, lambda: train_page(facts, plan, table))
    return run.outcome
