"""Output folders: results are staged out of sight, then published together with ``run.json``."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Required, TypedDict, Unpack

from assaykit import notices
from assaykit.compute.blocks import run_blocks
from assaykit.compute.threads import use_threads
from assaykit.errors import InputError, MissingExtraError, UsageError, check_keywords, listing
from assaykit.io.files import PathLike, atomic, checksum, existing
from assaykit.io.provenance import RUN_FILE, Record, new_record, read_provenance, record_in, to_json

if TYPE_CHECKING:
    import pandas as pd

RUN_FORMAT = 1
STAGING = ".unfinished"
LARGEST_QUICK_HASH = 2**28
_FINGERPRINT = ".fingerprint"
_SCRATCH = ".scratch"


class RunOptions(TypedDict, total=False):
    """What every workflow takes and hands to :func:`open_run`."""

    out: Required[PathLike]
    overwrite: bool
    seed: int
    threads: int | None
    report: bool


def take_options(keywords: dict[str, Any], kind: Any = RunOptions) -> Any:
    """Remove from ``keywords``, and return, those that the TypedDict ``kind`` declares."""
    return {name: keywords.pop(name) for name in kind.__annotations__ if name in keywords}


@dataclass
class Outcome:
    """What a workflow returns: where its files are, what it found, and its result in memory."""

    folder: Path
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    report: Path | None = None
    result: Any = None


@dataclass
class Run:
    """A run in progress. Files written through it appear in the folder when it finishes."""

    outcome: Outcome
    record: Record
    seed: int
    wants_report: bool
    notices: notices.Notices
    repeats_finished_run: bool = False

    @property
    def fingerprint(self) -> str:
        """The same for runs with the same inputs and options."""
        return self.record["fingerprint"]

    def path(self, name: str) -> Path:
        """Where to write a result. After a kill, an identical run finds it there again."""
        path = self.outcome.folder / STAGING / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def scratch(self, name: str) -> Path:
        """Like :meth:`path`, for work in progress that is not published."""
        return self.path(f"{_SCRATCH}/{name}")

    def earlier(self, name: str) -> Path | None:
        """A file that an identical run left, finished or not. It is kept in this run's results."""
        staged, published = self.path(name), self.outcome.folder / name
        if self.repeats_finished_run and not staged.exists() and published.is_file():
            with atomic(staged) as draft:
                shutil.copyfile(published, draft)
        return staged if staged.exists() else None

    def write_table(self, name: str, table: "pd.DataFrame") -> None:
        from assaykit.io.tables import write_table

        write_table(table, self.path(name))

    def write_text(self, name: str, text: str) -> None:
        with atomic(self.path(name)) as draft:
            draft.write_text(text, encoding="utf-8", errors="replace")

    def write_json(self, name: str, document: Any) -> None:
        self.write_text(name, to_json(document, indent=2) + "\n")

    def note(self, **facts: Any) -> None:
        """Record what the run chose or inferred, such as ``backend`` or ``scale``."""
        self.record.update(json.loads(to_json(facts)))

    def found(self, *findings: str) -> None:
        """Add sentences for the command to print and the report to lead with."""
        self.outcome.findings.extend(findings)


@contextmanager
def open_run(
    command: str,
    *,
    inputs: Iterable[Any] = (),
    parameters: Mapping[str, Any],
    repeatable: bool = False,
    resumable: bool = True,
    manifest: str = RUN_FILE,
    **options: Unpack[RunOptions],
) -> Iterator[Run]:
    """Claim an output folder, yield a :class:`Run`, and publish its files if the block succeeds.

    Parameters
    ----------
    inputs
        Paths, which are checksummed, or objects in memory; None is skipped. Their provenance
        becomes this run's ``earlier`` steps.
    parameters
        Every option that changes the result.
    repeatable
        Accept a folder that holds a finished, identical run; see :meth:`Run.earlier`.
    resumable
        False always starts afresh. Only then is a large h5ad input left unhashed.
    manifest
        Another name than ``run.json`` adds this run's files to a finished folder.
    """
    from filelock import FileLock, Timeout

    check_keywords(options, RunOptions.__annotations__)
    folder, seed = Path(options["out"]), options.get("seed", 0)
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; the output needs a folder.")
    if not 0 <= seed < 2**32:
        raise UsageError(f"The seed must be between 0 and {2**32 - 1}, not {seed}.")
    started = time.perf_counter()
    given = [item for item in inputs if item is not None]
    record = _describe(command, given, parameters, seed, folder, resumable or repeatable)
    was_absent = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait, or choose another.") from None
    try:
        repeats, resumes = _claim(
            folder, record, manifest, options.get("overwrite", False), repeatable
        )
        if resumes and not resumable:
            _stage_afresh(folder, record)
        with notices.collect() as raised, use_threads(options.get("threads")):
            outcome = Outcome(folder, warnings=raised.warnings)
            run = Run(outcome, record, seed, options.get("report", True), raised, repeats)
            try:
                yield run
            except (InputError, MissingExtraError):
                # The next try will have other inputs or options, and must not need --overwrite.
                if not resumes:
                    shutil.rmtree(folder / STAGING)
                raise
            _seal(run, manifest, time.perf_counter() - started)
        _publish(folder)
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()
        if was_absent and not any(folder.iterdir()):
            folder.rmdir()


def _describe(
    command: str,
    inputs: list[Any],
    parameters: Mapping[str, Any],
    seed: int,
    folder: Path,
    reuses_work: bool,
) -> Record:
    paths = [existing(item) for item in inputs if isinstance(item, str | os.PathLike)]
    record = new_record(command, parameters, map(read_provenance, inputs))
    checksums = run_blocks(lambda path: _identity(path, folder, reuses_work), paths)
    # Data in memory has no checksum, so such a run is never taken for an earlier one.
    unique = os.urandom(8).hex() if len(paths) < len(inputs) else ""
    identity = [record["assaykit"], command, record["parameters"], seed, checksums, unique]
    return record | {
        "format": RUN_FORMAT,
        "seed": seed,
        "backend": "numpy",
        "inputs": [{"path": str(p)} | c for p, c in zip(paths, checksums, strict=True)],
        "fingerprint": hashlib.sha256(to_json(identity, sort_keys=True).encode()).hexdigest(),
    }


def _identity(path: Path, folder: Path, reuses_work: bool) -> dict[str, Any]:
    """An input's checksum. Size and time can outlast a change, so no reused work rests on them."""
    status = path.stat()
    if not reuses_work and path.suffix == ".h5ad" and status.st_size > LARGEST_QUICK_HASH:
        return {"sha256": "", "bytes": status.st_size, "modified_ns": status.st_mtime_ns}
    return {"sha256": checksum(path, ignore=folder.resolve())}


def _claim(
    folder: Path, record: Record, manifest: str, overwrite: bool, repeatable: bool
) -> tuple[bool, bool]:
    """Prepare the staging folder, and say whether an identical run has finished, or begun, here."""
    staging = folder / STAGING
    if (staging / ".sealed").exists():
        _publish(folder)
    finished = record_in(folder, manifest) or {}
    repeats = repeatable and finished.get("fingerprint") == record["fingerprint"]
    mark = staging / _FINGERPRINT
    if staging.is_dir() and set(staging.iterdir()) <= {mark}:
        shutil.rmtree(staging)
    resumes = mark.is_file() and mark.read_text() == record["fingerprint"]
    present = [path.name for path in folder.iterdir() if path.name not in (".lock", ".DS_Store")]
    if present and not (overwrite or resumes or repeats or manifest != RUN_FILE):
        held = (
            "an unfinished run with other inputs or options"
            if present == [STAGING]
            else ("the results of an earlier run" if finished else f"files ({listing(present, 3)})")
        )
        raise InputError(f"{folder} holds {held}. Choose another folder, or pass --overwrite.")
    if not resumes:
        _stage_afresh(folder, record)
    return repeats and not overwrite, resumes


def _stage_afresh(folder: Path, record: Record) -> None:
    shutil.rmtree(folder / STAGING, ignore_errors=True)
    (folder / STAGING).mkdir()
    (folder / STAGING / _FINGERPRINT).write_text(record["fingerprint"])


def _staged_files(folder: Path) -> list[str]:
    """Every result by its relative path, so that a user's files beside them are never touched."""

    def below(parent: Path) -> Iterator[Path]:
        for path in sorted(parent.iterdir()):
            if not path.name.startswith("."):
                yield from below(path) if path.is_dir() and path.suffix != ".zarr" else [path]

    return [path.relative_to(folder / STAGING).as_posix() for path in below(folder / STAGING)]


def _own_files(folder: Path, manifest: str) -> set[str]:
    """The files of the finished run, with those that later commands added to it."""
    names = [path.name for path in folder.glob("*.json")] if manifest == RUN_FILE else [manifest]
    records = {name: record_in(folder, name) or {} for name in names}
    listed = {
        file
        for name, record in records.items()
        if record.get("manifest") == name
        for file in (name, *record["files"])
    }
    return {name for name in listed if _is_inside(folder, name) and (folder / name).exists()}


def _is_inside(folder: Path, name: str) -> bool:
    return folder.resolve() in (folder / name).resolve().parents


def _seal(run: Run, manifest: str, seconds: float) -> None:
    """Write the record. From here on the run counts as finished, and any later run publishes it."""
    folder = run.outcome.folder
    files = [name for name in _staged_files(folder) if name != manifest]
    ours = _own_files(folder, manifest)
    inputs = {Path(item["path"]).resolve() for item in run.record["inputs"]}
    # An earlier result that this run read is kept.
    ours = {name for name in ours if (folder / name).resolve() not in inputs}
    in_the_way = [name for name in (*files, manifest) if (folder / name).exists()]
    if foreign := [name for name in in_the_way if name not in ours]:
        raise InputError(
            f"{folder} holds {listing(foreign)}, which this run would replace, but which is an "
            "input or was not written by assaykit. Move it, or choose another folder."
        )
    run.note(
        manifest=manifest,
        files=files,
        findings=run.outcome.findings,
        warnings=run.notices.warnings,
        dropped=run.notices.dropped,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(seconds, 2),
    )
    run.write_json(manifest, run.record)
    stale = [] if run.repeats_finished_run else sorted(ours - {*files, manifest})
    run.write_json(".sealed", {"manifest": manifest, "stale": stale})


def _publish(folder: Path) -> None:
    """Move sealed results into place, the record last. Safe to repeat after a kill."""
    staging = folder / STAGING
    sealed = json.loads((staging / ".sealed").read_text())
    manifest = sealed["manifest"]
    if (staging / manifest).exists():
        names = [name for name in _staged_files(folder) if name != manifest]
        for name in (manifest, *sealed["stale"], *names):
            if _is_inside(folder, name):
                path = folder / name
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        for name in (*names, manifest):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(folder / name)
    shutil.rmtree(staging)
