"""Training, from files of records to an output folder. Finished stages are not repeated."""

import shutil
from dataclasses import fields as dataclass_fields
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from assaykit.compute.backend import get_backend
from assaykit.errors import InputError, UsageError
from assaykit.io.files import PathLike, checksum
from assaykit.io.provenance import record_in
from assaykit.io.runs import Outcome, Run, open_run
from assaykit.io.saved import read_model
from assaykit.metadata import stages
from assaykit.metadata.embedding import Embedder
from assaykit.metadata.model import TextModel
from assaykit.metadata.plan import Plan
from assaykit.metadata.preparation import Corpus, prepare
from assaykit.metadata.records import Paths, as_paths
from assaykit.metadata.run_files import (
    COMMAND,
    DECISIONS_FILE,
    MODEL_FILE,
    SAMPLES_FILE,
    SPLIT_FILE,
    StageResult,
    Stages,
    read_json,
    read_result,
)
from assaykit.metadata.samples import read_samples
from assaykit.metadata.similarity import search_backend
from assaykit.metadata.splitting import frozen_table, read_frozen
from assaykit.metadata.train_report import train_findings, train_page
from assaykit.report.page import write_report


class _Training:
    """What each stage of one run does. Samples and their features are loaded on first use."""

    def __init__(self, run: Run, plan: Plan, embedder: Embedder | None, scheduler: Any) -> None:
        self.run, self.plan, self.embedder, self.scheduler = run, plan, embedder, scheduler

    @cached_property
    def samples(self) -> pd.DataFrame:
        return pd.read_parquet(self.run.path(SAMPLES_FILE))

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.samples, self.embedder, self.scheduler)

    def prepare(self, paths: list[PathLike], new_split: bool, backend: str) -> StageResult:
        frozen = _frozen_split(self.run.outcome.folder, self.plan, new_split)
        read = read_samples(paths, self.plan)
        self.corpus = Corpus(read.table, self.embedder, self.scheduler)
        self.samples, checks = prepare(
            read, self.corpus, self.plan, frozen=frozen, seed=self.run.seed, backend=backend
        )
        labelled = self.samples[self.samples["label"] != ""]
        kept = set(labelled["label"].unique())
        return {
            "classes": [name for name in read.classes if name in kept],
            "fields": read.fields,
            "backend": search_backend(backend, len(self.corpus.texts)).name,
        }, {
            SAMPLES_FILE: self.samples,
            SPLIT_FILE: frozen_table(labelled, frozen),
            DECISIONS_FILE: read.decisions,
            "leakage.json": checks,
        }

    def supervised(self, prepared: dict[str, Any]) -> StageResult:
        known = {name: prepared[name] for name in ("classes", "fields")}
        return stages.first_stage(self.samples, self.corpus, self.plan, **known, seed=self.run.seed)

    def self_trained(self) -> StageResult:
        return stages.second_stage(
            self.samples,
            self.corpus,
            self.plan,
            first=TextModel.from_saved(read_model(self.run.path("stage1.model"))),
            out_of_fold=read_result(self.run.path("out_of_fold.tsv"))
            .filter(like="logit:")
            .to_numpy(),
            seed=self.run.seed,
        )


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
    written = read_json(folder / "prepare.json").get("checksums", {}).get(DECISIONS_FILE)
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
    prepare_only: bool = False,
    load_result: bool = True,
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
    prepare_only
        Stop after labelling, splitting and the leakage checks. A later run continues from there.
    load_result
        False leaves ``result`` empty, which can spare the import of scikit-learn.
    device, backend, scheduler
        Where to embed (PyTorch), where to search for near-duplicates, and a Dask cluster.
    **options
        ``out`` and the other options of every run, and the command's flags by name: ``label``,
        ``text``, ``group_by``, ``model``, ``preset`` and so on.

    Returns
    -------
    An outcome whose ``result`` is the saved :class:`TextClassifier`, if one was trained.
    """
    planned = {item.name for item in dataclass_fields(Plan)} & set(options)
    plan = Plan(**{name: options.pop(name) for name in planned}).settled()
    if new_split and plan.split:
        raise UsageError("Pass --split or --new-split, not both.")
    paths = as_paths(records)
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
        get_backend(backend, core_seconds=0)  # A missing GPU is refused before any work.
        _protect_edits(run.outcome.folder, plan)
        training, progress = _Training(run, plan, embedder, scheduler), Stages(run)
        prepared = progress.finish("prepare", lambda: training.prepare(paths, new_split, backend))
        run.note(backend=prepared["backend"], device=device)
        facts = {"classes": prepared["classes"], "checks": read_json(run.path("leakage.json"))}
        # A model that is already there stays part of the run.
        if not prepare_only or (
            run.repeats_finished_run and (run.outcome.folder / MODEL_FILE).exists()
        ):
            facts["first"] = progress.finish("stage1", lambda: training.supervised(prepared))
            facts["second"] = progress.finish("stage2", training.self_trained)
            saved = "stage2" if facts["second"]["accepted"] else "stage1"
            shutil.copyfile(run.path(f"{saved}.model"), run.path(MODEL_FILE))
            run.note(saved_model=saved)
        run.found(*train_findings(facts))
        write_report(run, lambda: train_page(facts, plan, lambda name: read_result(run.path(name))))
    if load_result and "first" in facts:
        from assaykit.metadata.classifier import TextClassifier

        run.outcome.result = TextClassifier.from_saved(read_model(run.outcome.folder / MODEL_FILE))
    return run.outcome
