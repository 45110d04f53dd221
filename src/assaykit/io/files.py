"""Bytes and text from a user's file, and files that appear whole or not at all."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
import re
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from encodings import utf_8
from pathlib import Path
from typing import Any, BinaryIO, cast

from assaykit.errors import InputError

PathLike = str | os.PathLike[str]

# Small enough for the allocator to reuse; each larger chunk would be paged in afresh.
CHUNK_BYTES = 24 * 2**20
MAX_LINE_BYTES = 64 * 2**20
MAX_EXPANSION = 500
ENCODINGS = ("utf_8", "utf_16", "cp1252")
_ENCODING_SAMPLE = 2**18
_COMPRESSIONS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def existing(path: PathLike) -> Path:
    """The path of an input, which must exist."""
    if not Path(path).exists():
        raise InputError(f"{path} does not exist. Check the name and the working folder.")
    if not (Path(path).is_file() or Path(path).is_dir()):
        raise InputError(f"{path} is a pipe or device, and inputs are read twice. Give a file.")
    return Path(path)


def suffix(path: PathLike) -> str:
    """The lower-case extension, looking past ``.gz``.

    >>> suffix("Counts.TSV.gz")
    '.tsv'
    """
    return Path(re.sub(r"\.(gz|bgz|bz2|xz|zip)$", "", Path(path).name.lower())).suffix


def is_zarr(path: Path) -> bool:
    """Whether a folder is the root of a Zarr store, of format 2 or 3."""
    return any((path / marker).exists() for marker in (".zgroup", "zarr.json"))


@contextmanager
def open_binary(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that may be compressed. Damage met while reading is an ``InputError``."""
    with _opened(path) as (stream, _):
        yield stream


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """A file's contents, and the file under them; the same, unless it is compressed."""
    if existing(path).is_dir():
        raise InputError(f"{path} is a folder; give the path of a file.")
    with Path(path).open("rb") as raw:
        try:
            start = raw.peek(10)
            unpack = next((f for mark, f in _COMPRESSIONS.items() if re.match(mark, start)), None)
            if unpack:
                yield unpack(_ShortReads(raw)), raw
            else:
                yield _only_member(raw, path) if str(path).lower().endswith(".zip") else raw, raw
        except (EOFError, OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(
                f"{path} is a truncated or damaged compressed file ({error}). "
                "Download or copy it again."
            ) from error


class _ShortReads:
    """Keeps a decompressor from reading ahead, which would hide how far the file has expanded."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.seek, self.seekable = file, file.seek, file.seekable

    def read(self, size: int) -> bytes:
        return self.file.read(min(size, 2**13))


def _only_member(raw: BinaryIO, path: PathLike) -> BinaryIO:
    archive = zipfile.ZipFile(raw)
    names = [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files. Unpack it and name the one to read.")
    return cast(BinaryIO, archive.open(names[0]))


def is_compressed(path: PathLike) -> bool:
    with _opened(path) as (stream, raw):
        return stream is not raw


def is_large_and_plain(path: Path) -> bool:
    """Whether a file comes in several chunks, and is cheap to go through twice."""
    return path.stat().st_size > 3 * CHUNK_BYTES and not is_compressed(path)


def check_expansion(path: PathLike, size: int, packed: int) -> None:
    """Refuse a file in which ``packed`` bytes have grown to more than any real table's would."""
    if size >= max(CHUNK_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{path} expands to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it really is a table, unpack it first."
        )


def _pieces(path: PathLike) -> Iterator[bytes]:
    """A file's contents in pieces that mostly end with a line."""
    with _opened(path) as (stream, raw):
        while stream is not raw and (piece := stream.read(CHUNK_BYTES) + stream.readline(2**20)):
            check_expansion(path, stream.tell(), raw.tell())
            yield piece
        start, size = 0, Path(path).stat().st_size
        while stream is raw and start < size:
            # Looking ahead for the line's end spares a copy of the piece.
            end = min(raw.seek(start + CHUNK_BYTES) + len(raw.readline(2**20)), size)
            raw.seek(start)
            yield raw.read(end - start)
            start = end


def text_chunks(path: PathLike, *, whole_lines: bool = True) -> Iterator[bytes]:
    """Yield a text file as UTF-8 with Unix line ends, in chunks of whole lines unless told not."""
    decoder: codecs.IncrementalDecoder | None = None
    unfinished = b""
    for chunk in _pieces(path):
        if decoder is None and not chunk.isascii():
            decoder = codecs.getincrementaldecoder(_encoding(chunk, path))()
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
        if decoder is not None:
            chunk = _decode(decoder, chunk, path)
        chunk = unfinished + chunk
        # A final CR waits, as the next chunk may start with its LF.
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)) + 1
        if not whole_lines:
            end = len(chunk) - chunk.endswith(b"\r")
        chunk, unfinished = chunk[:end], chunk[end:]
        if len(unfinished) > MAX_LINE_BYTES:
            raise InputError(f"{path} has a line over the limit of {MAX_LINE_BYTES >> 20} MB.")
        if chunk:
            yield _unix_lines(chunk)
    if unfinished:
        yield _unix_lines(unfinished + b"\n")


def read_text(path: PathLike) -> str:
    """The whole of a text file, gzipped or not."""
    return b"".join(text_chunks(path)).decode()


def _encoding(chunk: bytes, path: PathLike) -> str:
    from charset_normalizer import from_bytes

    start = 0
    try:
        chunk.decode("ascii")
    except UnicodeDecodeError as first:
        start = max(first.start - 2**10, 0) // 2 * 2
    sample = chunk[start : start + _ENCODING_SAMPLE]
    # The sample must end between characters, and UTF-16 needs an even length.
    if len(sample) == _ENCODING_SAMPLE or len(chunk) >= CHUNK_BYTES:
        sample = sample.rstrip(bytes(range(128, 256))) or sample
    sample = sample[:-1] if len(sample) % 2 and sample[-1] < 128 else sample
    matches = from_bytes(sample, cp_isolation=list(ENCODINGS), threshold=float("inf"))
    possible = {name for match in matches for name in match.could_be_from_charset}
    for encoding in ENCODINGS:
        if encoding in possible:
            return encoding
    raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


def _decode(decoder: codecs.IncrementalDecoder, chunk: bytes, path: PathLike) -> bytes:
    try:
        # Text that is UTF-8 already needs checking, and no copy.
        is_same = isinstance(decoder, utf_8.IncrementalDecoder) and not decoder.getstate()[0]
        if is_same and chunk.isascii():
            return chunk
        text = decoder.decode(chunk)
        return chunk if is_same and not decoder.getstate()[0] else text.encode()
    except UnicodeError as error:
        raise InputError(f"{path} mixes text encodings ({error}). Save it as UTF-8.") from error


def _unix_lines(chunk: bytes) -> bytes:
    return chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk


def seekable(path: PathLike) -> Path | io.BytesIO:
    """What to hand a reader of a binary format: the path, or the contents if gzipped."""
    return io.BytesIO(b"".join(_pieces(path))) if is_compressed(path) else Path(path)


def checksum(path: PathLike, *, ignore: Path | None = None) -> str:
    """SHA-256 of a file, or of the names and contents of a folder's files outside ``ignore``."""
    path = existing(path).resolve()
    if path.is_dir():
        digest = hashlib.sha256()
        for file in sorted(path.rglob("*")):
            if file.is_file() and not (ignore and ignore in file.parents):
                digest.update(os.fsencode(file.relative_to(path)) + checksum(file).encode())
        return digest.hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a hidden path to write to, which replaces ``path`` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
