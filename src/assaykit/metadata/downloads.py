"""Open a download: unpack it, and recognise its format."""

import errno
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from assaykit.errors import InputError, listing
from assaykit.io.files import check_expansion, open_binary, suffix
from assaykit.io.grid import PARQUET_SUFFIXES
from assaykit.io.workbooks import SPREADSHEET_SUFFIXES

_ACCESSION = re.compile(r"(SAM[DEN][A-Z]?|[DES]R[RSX]|GC[AF]_|GSM)\d+(\.\d+)?")
_RECORD_FILES = (".xml", ".jsonl", ".json", ".txt", ".csv", ".tsv", ".tab", ".xlsx", ".parquet")
_STARTS = {
    "web page": r"(?i)(<\?xml[^>]*>\s*)?<(!doctype )?html",
    "xml": r"<([?!]|BioSample|[\w.:-]+(\s[^<]*)?>\s*<)",
    "json": r'((```|#|//).*\s+)?[\[\s]*\{\s*"',
    "geo": r'"?!(Series|Sample)_',
    "text": r"\d+:.*\s+(Identifiers|Organism|Attributes):",
}


def format_of(path: Path) -> str:
    """Recognise "xml", "json", "geo" or "text" by how the file starts; else it is a "table"."""
    if suffix(path) in (*PARQUET_SUFFIXES, *SPREADSHEET_SUFFIXES):
        return "table"
    with open_binary(path) as stream:
        # Every mark is ASCII, so this works in any encoding.
        head = stream.read(2**14).replace(b"\0", b"").decode("ascii", "ignore").strip()
    found = next((name for name, start in _STARTS.items() if re.match(start, head)), "table")
    words = head.split()[:-1] or head.split()
    if found == "web page" or (words and all(map(_ACCESSION.fullmatch, words))):
        held = "a web page" if found == "web page" else "a list of accessions"
        raise InputError(
            f"{path} is only {held}, with no attributes. On the BioSample page, choose Send to, "
            "File, and the format 'Full XML (text)'."
        )
    return found


def unpacked(path: Path) -> Iterator[Path]:
    """The file itself, or the record files in a zip archive, each unpacked in turn."""
    if suffix(path) in SPREADSHEET_SUFFIXES or path.is_dir() or not zipfile.is_zipfile(path):
        if suffix(path) == ".zip" and path.is_file():
            raise InputError(f"{path} is a truncated or damaged zip file. Download it again.")
        yield path
        return
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
            files = [m for m in archive.infolist() if not re.search(r"(^|/)[._]|/$", m.filename)]
            members = (
                [m for m in files if m.filename.endswith("data_report.jsonl")]
                or [m for m in files if suffix(m.filename) in _RECORD_FILES]
                or files[: len(files) == 1]
            )
            if not members:
                raise InputError(f"{path} holds no file of records ({listing(_RECORD_FILES, 8)}).")
            check_expansion(path, sum(m.file_size for m in members), path.stat().st_size)
            for member in members:
                copy = Path(folder, re.sub(r"[^\w.-]", "_", member.filename)[-100:])
                with archive.open(member) as source, copy.open("wb") as target:
                    shutil.copyfileobj(source, target)
                yield copy
                copy.unlink()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, OSError) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        raise InputError(f"{path} cannot be unpacked ({error}). Download it again.") from error
