"""The container of saved models: a zip of NumPy arrays and one JSON document, never a pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from assaykit import __version__
from assaykit.errors import InputError
from assaykit.io.files import PathLike, atomic, existing
from assaykit.io.provenance import to_json

FORMAT_VERSION = 1
_DOCUMENT = "model.json"


@dataclass(frozen=True)
class Saved:
    """What a model class's ``from_saved`` is given."""

    kind: str
    arrays: dict[str, np.ndarray]
    settings: dict[str, Any]


def save_model(
    path: PathLike, kind: str, *, arrays: Mapping[str, Any], settings: Mapping[str, Any]
) -> None:
    """Write a model atomically. Text belongs in ``settings``, as lists."""
    document = {"format": FORMAT_VERSION, "assaykit": __version__, "kind": kind}
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), to_json(document | {"settings": settings}))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as stream:
                np.save(stream, np.asarray(array), allow_pickle=False)


def read_model(path: PathLike, kind: str | None = None) -> Saved:
    """Read a container, refusing one that is damaged, newer, or of another ``kind``."""
    file = existing(path)
    try:
        with zipfile.ZipFile(file) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it was repacked with compression")
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} was saved by assaykit {document['assaykit']} in format "
                    f"{document['format']}; this version reads up to {FORMAT_VERSION}. "
                    "Upgrade assaykit."
                )
            if kind not in (None, document["kind"]):
                raise InputError(f"{path} holds a {document['kind']} model, not a {kind} model.")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
                if name != _DOCUMENT
            }
            return Saved(document["kind"], arrays, document["settings"])
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
    ) as e:
        raise InputError(
            f"{path} is not an assaykit model, or is damaged ({e}). Copy or train it again."
        ) from e
