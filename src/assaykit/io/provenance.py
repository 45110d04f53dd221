"""The record of how a result was made, which travels with it from one analysis to the next."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from assaykit import __version__
from assaykit.io.files import PathLike, suffix

UNS_KEY = "assaykit"
RUN_FILE = "run.json"

Record = dict[str, Any]


def to_json(document: Any, **options: Any) -> str:
    """JSON that also takes paths, sets and NumPy or pandas values."""

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, set | frozenset):
            return sorted(value)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.dumps(document, default=plain, **options)


def new_record(
    command: str, parameters: Mapping[str, Any], earlier: Iterable[Record | None] = ()
) -> Record:
    """Describe a step; ``earlier`` holds the records of its inputs."""
    return {
        "assaykit": __version__,
        "command": command,
        "parameters": json.loads(to_json(parameters)),
        "earlier": [record for record in earlier if record],
    }


def history(record: Record | None) -> Iterator[Record]:
    """A record, then those of all the steps that led to it."""
    if record:
        yield record
        for earlier in record.get("earlier", ()):
            yield from history(earlier)


def parse_record(text: Any) -> Record | None:
    """The record in a JSON text, or None if that is not one of ours."""
    try:
        record = json.loads(text)
    except (TypeError, ValueError):
        return None
    return record if isinstance(record, dict) and {"assaykit", "command"} <= set(record) else None


def record_in(folder: Path, name: str = RUN_FILE) -> Record | None:
    """The record of the finished run in a folder."""
    return parse_record((folder / name).read_bytes()) if (folder / name).is_file() else None


def read_provenance(source: PathLike | Any) -> Record | None:
    """The record of an AnnData, a DataFrame, a store, an output folder or a file inside one."""
    if not isinstance(source, str | os.PathLike):
        slot = "attrs" if hasattr(source, "columns") else "uns"
        return parse_record(getattr(source, slot, {}).get(UNS_KEY))
    path = Path(source)
    if suffix(path) in (".h5ad", ".zarr"):
        from assaykit.io.stored import read_element

        if inside := parse_record(read_element(path, f"uns/{UNS_KEY}")):
            return inside
    beside = record_in(path.parent)
    if beside and path.name in beside.get("files", ()):
        return beside
    return record_in(path) if path.is_dir() else None
