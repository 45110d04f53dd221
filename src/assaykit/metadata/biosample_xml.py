"""BioSample XML as tables of samples, a batch at a time."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.parsers import expat

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from assaykit.errors import InputError
from assaykit.io.files import text_chunks
from assaykit.metadata import formats, xml_kernels
from assaykit.metadata.xml_kernels import CONTENT, FIRST, KIND, RECORD, SECOND

MAX_DEPTH = 64
ELEMENTS_PER_BATCH = 2**18

# Each element that is read: its parent, if that matters, and two of its attributes.
_ELEMENTS = {
    "BioSample": ("", "accession", "id"),
    "Attribute": ("", "harmonized_name", "attribute_name"),
    "Id": ("Ids", "db", ""),
    "Link": ("", "target", "label"),
    "Name": ("Owner", "", ""),
    "Organism": ("Description", "taxonomy_id", "taxonomy_name"),
    "Paragraph": ("Comment", "", ""),
    "Title": ("Description", "", ""),
}
# What the archive states itself, which outranks an attribute of the same name.
_FACTS = {
    "accession": ("BioSample", FIRST),
    "uid": ("BioSample", SECOND),
    "title": ("Title", CONTENT),
    "taxon_id": ("Organism", FIRST),
    "organism": ("Organism", SECOND),
    "center_name": ("Name", CONTENT),
}
_REFUSALS = {
    xml_kernels.DECLARED: "declares XML entities or attribute lists, which BioSample files never "
    "do and which are not read. Download the records again, or remove the DOCTYPE.",
    xml_kernels.FOREIGN: "has something other than BioSample XML after record {count:,}, such as a "
    "server's error message, so records may be missing. Download that part again.",
    xml_kernels.TOO_DEEP: f"nests XML elements over the limit of {MAX_DEPTH} deep, so it is not a "
    "BioSample download.",
}


_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]{1,40})""")
# Those that are recognised from a file's bytes, whichever of them it declares.
_DETECTED = re.compile(rb"(?i)utf.*|ucs.*|.*ascii|iso.?8859.1|latin.?1|.*1252")


def _plain(markup: str) -> str:
    """The text of some XML, without its tags and with its references resolved."""
    pieces: list[str] = []
    parser = expat.ParserCreate()
    parser.CharacterDataHandler = pieces.append
    parser.Parse(f"<a>{markup}</a>", True)
    return "".join(pieces).strip()


class _Batch:
    """The elements found in some whole records."""

    def __init__(self, data: np.ndarray, found: np.ndarray) -> None:
        self.data, self.size = data, int(found[-1, RECORD]) + 1
        kinds = found[:, KIND].astype(np.uint8)
        ends = np.cumsum(np.bincount(kinds, minlength=len(_ELEMENTS)))
        by_kind = np.split(found.take(np.argsort(kinds, kind="stable"), axis=0), ends[:-1])
        self.elements = dict(zip(_ELEMENTS, by_kind, strict=True))

    def coded(self, elements: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
        """Each element's place among the distinct texts of a span, and those texts, trimmed."""
        starts = np.ascontiguousarray(elements[:, span])
        offsets = np.append(0, np.cumsum(elements[:, span + 1] - starts))
        packed = np.empty(offsets[-1], np.uint8)
        xml_kernels.gather(self.data, starts, offsets, packed)
        buffers = pa.py_buffer(offsets), pa.py_buffer(packed)
        cells = pa.LargeStringArray.from_buffers(len(starts), *buffers).dictionary_encode()
        distinct = pc.utf8_trim_whitespace(cells.dictionary)
        if span != CONTENT:  # In an attribute's value, XML reads these as spaces.
            distinct = pc.replace_substring_regex(distinct, "[\t\n]", " ")
        texts = distinct.to_numpy(False, writable=True)
        marked = pc.match_substring_regex(distinct, "[<&]").to_numpy(False)
        texts[marked] = [_plain(text) for text in texts[marked]]
        return cells.indices.to_numpy(), texts

    def text(self, elements: np.ndarray, *spans: int) -> np.ndarray:
        """The text of each element's first filled span."""
        places, texts = self.coded(elements, spans[0])
        values = texts[places]
        if spans[1:] and (empty := ~texts.astype(bool)[places]).any():
            values[empty] = self.text(elements[empty], *spans[1:])
        return values

    def column(self, elements: np.ndarray, values: np.ndarray, separator: str = "; ") -> np.ndarray:
        """A cell per record, with its distinct values joined. Elements are in order of record."""
        filled = values.astype(bool)
        records, values = elements[filled, RECORD], values[filled]
        cells = np.full(self.size, "", object)
        cells[records] = values
        counts = np.bincount(records)
        ends = np.cumsum(counts)
        for record in np.flatnonzero(counts > 1).tolist():
            repeats = values[ends[record] - counts[record] : ends[record]]
            cells[record] = separator.join(dict.fromkeys(repeats.tolist()))
        return cells

    def marked(self, tag: str, mark: str) -> np.ndarray:
        """The elements whose first attribute has this value."""
        return self.elements[tag][self.text(self.elements[tag], FIRST) == mark]

    def attributes(self, keeps: Callable[[str], bool]) -> dict[str, np.ndarray]:
        attributes, paragraphs = self.elements["Attribute"], self.elements["Paragraph"]
        elements = np.concatenate([attributes, paragraphs])
        names = np.full(len(elements), "comments", object)
        names[: len(attributes)] = self.text(attributes, FIRST, SECOND)
        places, distinct = pd.factorize(names)
        first: dict[str, str] = {}
        tidied = map(formats.column_name, distinct)
        spelled = [first.setdefault(name.replace("_", ""), name) for name in tidied]
        kept = pd.Index([name for name in first.values() if name and keeps(name)], object)
        codes = kept.get_indexer(pd.Index(spelled, object))[places]
        order = np.flatnonzero(codes >= 0)
        order = order[np.argsort(codes[order] * self.size + elements[order, RECORD], kind="stable")]
        elements = elements.take(order, axis=0)
        edges = np.searchsorted(codes[order], np.arange(len(kept) + 1))
        values = self.text(elements, CONTENT)
        return {
            name: self.column(elements[start:end], values[start:end])
            for name, start, end in zip(kept, edges, edges[1:], strict=False)
        }

    def columns(self, keeps: Callable[[str], bool]) -> dict[str, np.ndarray]:
        columns = self.attributes(keeps)

        def state(name: str, elements: np.ndarray, *spans: int) -> None:
            if elements[:, [span + 1 for span in spans]].any() and keeps(name):
                separator = ";" if name == "bioproject" else "; "
                cells = self.column(elements, self.text(elements, *spans), separator)
                columns[name] = np.where(cells.astype(bool), cells, columns.get(name, cells))

        if (self.elements["BioSample"][:, FIRST] == self.elements["BioSample"][:, FIRST + 1]).any():
            state("accession", self.marked("Id", "BioSample"), CONTENT)
        for name, (tag, span) in _FACTS.items():
            state(name, self.elements[tag], span)
        state("bioproject", self.marked("Link", "bioproject"), SECOND, CONTENT)
        return columns


def _hashed(name: str) -> int:
    return xml_kernels.read_name(np.frombuffer(name.encode(), np.uint8), 0)[0]


def _damaged(path: Path, count: int, detail: str = "") -> InputError:
    return InputError(
        f"{path} is damaged or cut short after record {count:,}{detail}. Download it again."
    )


def _checked_chunks(path: Path) -> Iterator[bytes]:
    """The file as UTF-8, refused where its bytes could be misread."""
    declared = None
    for number, chunk in enumerate(text_chunks(path, whole_lines=False)):
        declared = declared if number else _ENCODING.match(chunk)
        if declared and not _DETECTED.fullmatch(declared[1]) and not chunk.isascii():
            raise InputError(
                f"{path} declares the encoding {declared[1].decode()}, which is not read. "
                "Convert it with `xmllint --encode UTF-8`."
            )
        # A download that stalled leaves runs of them, which can hide whole records.
        if b"\0" in chunk:
            raise InputError(
                f"{path} has zero bytes, so it is damaged, in UTF-32, or in UTF-16 with no "
                "byte-order mark. Download it again, or save it as UTF-8."
            )
        yield chunk


def read_xml(path: Path, keeps: Callable[[str], bool]) -> Iterator[pd.DataFrame]:
    """Yield the columns that ``keeps`` accepts. Several documents may follow each other."""
    wanted = np.array([[_hashed(name) for name in (tag, *rest)] for tag, rest in _ELEMENTS.items()])
    open_tags = np.zeros(MAX_DEPTH + 1, np.int64)
    found = np.empty((ELEMENTS_PER_BATCH, xml_kernels.WIDTH), np.int32)
    count, status, unread = 0, xml_kernels.CLOSED, b""
    for chunk in _checked_chunks(path):
        data, status = np.frombuffer(unread + chunk, np.uint8), xml_kernels.FULL
        while status == xml_kernels.FULL:
            status, rows, end = xml_kernels.scan(data, wanted, open_tags, found)
            if not rows:
                break
            batch = _Batch(data, found[:rows])
            sizes = np.diff(batch.elements["BioSample"][:, CONTENT + 1], prepend=0)
            if (over := sizes > formats.MAX_RECORD_BYTES).any():
                raise formats.too_large(path, f"record {count + over.argmax() + 1:,}")
            try:
                columns = batch.columns(keeps)
            except expat.ExpatError as error:
                raise _damaged(path, count, f" ({str(error).partition(':')[0]})") from error
            yield pd.DataFrame(
                columns, pd.RangeIndex(batch.size) + count + 1, dtype=object, copy=False
            )
            count, data = count + batch.size, data[end:]
        if status in _REFUSALS:
            raise InputError(f"{path} {_REFUSALS[status].format(count=count)}")
        if status == xml_kernels.DAMAGED:
            raise _damaged(path, count)
        if status == xml_kernels.FULL or len(data) > formats.MAX_RECORD_BYTES:
            raise formats.too_large(path, f"the XML after record {count:,}")
        unread = data.tobytes()
    ends_at_declaration = count and b"<?xml " in unread.rpartition(b"</")[2]
    if status != xml_kernels.CLOSED or ends_at_declaration:
        raise _damaged(path, count)
    if not count:
        raise InputError(f"{path} is XML with no BioSample element. Download 'Full XML (text)'.")
