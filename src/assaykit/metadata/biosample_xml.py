"""BioSample XML as tables of samples, a batch at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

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
    "uid": ("BioSample", SECOND),
    "title": ("Title", CONTENT),
    "taxon_id": ("Organism", FIRST),
    "organism": ("Organism", SECOND),
    "center_name": ("Name", CONTENT),
}
_REFUSALS = {
    xml_kernels.ENTITY: "declares XML entities, which BioSample files never do and which are not "
    "read. Download the records again, or remove the DOCTYPE.",
    xml_kernels.TOO_DEEP: f"nests XML elements over the limit of {MAX_DEPTH} deep, so it is not a "
    "BioSample download.",
}


class _Batch:
    """The elements found in some whole records."""

    def __init__(self, data: np.ndarray, found: np.ndarray) -> None:
        self.data, self.found = data, found
        self.size = int(found[-1, RECORD]) + 1

    def elements(self, tag: str) -> np.ndarray:
        return self.found[self.found[:, KIND] == list(_ELEMENTS).index(tag)]

    def text(self, elements: np.ndarray, span: int) -> pl.Series:
        """The trimmed text of each element's content, or of one of its attributes."""
        starts = np.ascontiguousarray(elements[:, span])
        offsets = np.append(0, np.cumsum(elements[:, span + 1] - starts))
        packed = np.empty(offsets[-1], np.uint8)
        xml_kernels.gather(self.data, starts, offsets, packed)
        buffers = pa.py_buffer(offsets), pa.py_buffer(packed)
        cells = pl.Series(pa.LargeStringArray.from_buffers(len(starts), *buffers))
        if marked := cells.filter(cells.str.contains("[<&]")).unique().to_list():
            parsed = ElementTree.fromstring(f"<a><a>{'</a><a>'.join(marked)}</a></a>")
            cells = cells.replace(marked, ["".join(cell.itertext()) for cell in parsed])
        return cells.str.strip_chars()

    def column(self, elements: np.ndarray, values: pl.Series, separator: str = "; ") -> np.ndarray:
        """A cell per record, with its distinct values joined."""
        filled = values != ""
        records, values = elements[filled.to_numpy(), RECORD], values.filter(filled)
        if (records[1:] == records[:-1]).any():
            pairs = pl.DataFrame({"record": records, "value": values}).unique(maintain_order=True)
            joined = pairs.group_by("record").agg(pl.col("value").str.join(separator))
            records, values = joined["record"].to_numpy(), joined["value"]
        cells = np.full(self.size, "", object)
        cells[records] = values.to_numpy()
        return cells

    def marked(self, tag: str, mark: str) -> np.ndarray:
        """The elements whose first attribute has this value."""
        elements = self.elements(tag)
        return elements[(self.text(elements, FIRST) == mark).to_numpy()]

    def attributes(self, keeps: Callable[[str], bool]) -> dict[str, np.ndarray]:
        elements = np.concatenate([self.elements("Attribute"), self.elements("Paragraph")])
        names = _either(self.text(elements, FIRST), self.text(elements, SECOND))
        is_comment = elements[:, KIND] == list(_ELEMENTS).index("Paragraph")
        coded = names.scatter(np.flatnonzero(is_comment), "comments").to_arrow().dictionary_encode()
        first: dict[str, str] = {}
        tidied = map(formats.column_name, coded.dictionary.to_pylist())
        spelled = [first.setdefault(name.replace("_", ""), name) for name in tidied]
        kept = pd.Index([name for name in first.values() if name and keeps(name)], object)
        codes = kept.get_indexer(pd.Index(spelled, object))[coded.indices.to_numpy()]
        order = np.flatnonzero(codes >= 0)
        order = order[np.lexsort((elements[order, RECORD], codes[order].astype(np.uint16)))]
        elements, edges = elements[order], np.searchsorted(codes[order], np.arange(len(kept) + 1))
        values = self.text(elements, CONTENT)
        return {
            name: self.column(elements[start:end], values[start:end])
            for name, start, end in zip(kept, edges.tolist(), edges[1:].tolist(), strict=False)
        }

    def columns(self, keeps: Callable[[str], bool]) -> dict[str, np.ndarray]:
        columns = self.attributes(keeps)

        def state(name: str, elements: np.ndarray, values: pl.Series, separator: str) -> None:
            if (values != "").any() and keeps(name):
                cells = self.column(elements, values, separator)
                columns[name] = (
                    np.where(cells == "", columns[name], cells) if name in columns else cells
                )

        samples, links = self.elements("BioSample"), self.marked("Link", "bioproject")
        accessions = self.text(samples, FIRST)
        if (accessions == "").any():
            identifiers = self.marked("Id", "BioSample")
            state("accession", identifiers, self.text(identifiers, CONTENT), "; ")
        state("accession", samples, accessions, "; ")
        for name, (tag, span) in _FACTS.items():
            elements = self.elements(tag)
            state(name, elements, self.text(elements, span), "; ")
        state(
            "bioproject", links, _either(self.text(links, SECOND), self.text(links, CONTENT)), ";"
        )
        return columns


def _either(first: pl.Series, second: pl.Series) -> pl.Series:
    return first.zip_with(first != "", second)


def _hashed(name: str) -> int:
    return xml_kernels.read_name(np.frombuffer(name.encode(), np.uint8), 0)[0]


def _damaged(path: Path, count: int, detail: str = "") -> InputError:
    return InputError(
        f"{path} is damaged or cut short after record {count:,}{detail}. Download it again."
    )


def read_xml(path: Path, keeps: Callable[[str], bool]) -> Iterator[pd.DataFrame]:
    """Yield the columns that ``keeps`` accepts. Several documents may follow each other."""
    wanted = np.array([[_hashed(name) for name in (tag, *rest)] for tag, rest in _ELEMENTS.items()])
    open_tags = np.zeros(MAX_DEPTH + 1, np.int64)
    found = np.empty((ELEMENTS_PER_BATCH, xml_kernels.WIDTH), np.int32)
    count, status, unread = 0, xml_kernels.CLOSED, b""
    for chunk in text_chunks(path, whole_lines=False):
        data, status = np.frombuffer(unread + chunk, np.uint8), xml_kernels.FULL
        while status == xml_kernels.FULL:
            status, rows, end = xml_kernels.scan(data, wanted, open_tags, found)
            if not rows:
                break
            batch = _Batch(data, found[:rows])
            sizes = np.diff(batch.elements("BioSample")[:, CONTENT + 1], prepend=0)
            if (over := sizes > formats.MAX_RECORD_BYTES).any():
                raise formats.too_large(path, f"record {count + over.argmax() + 1:,}")
            try:
                columns = batch.columns(keeps)
            except ElementTree.ParseError as error:
                raise _damaged(path, count, f" ({str(error).partition(':')[0]})") from error
            yield pd.DataFrame(columns, pd.RangeIndex(batch.size) + count + 1, dtype=object)
            count, data = count + batch.size, data[end:]
        if status in _REFUSALS:
            raise InputError(f"{path} {_REFUSALS[status]}")
        if status == xml_kernels.DAMAGED:
            raise _damaged(path, count)
        if status == xml_kernels.FULL or len(data) > formats.MAX_RECORD_BYTES:
            raise formats.too_large(path, f"the XML after record {count:,}")
        unread = data.tobytes()
    if status != xml_kernels.CLOSED:
        raise _damaged(path, count)
    if not count:
        raise InputError(f"{path} is XML with no BioSample element. Download 'Full XML (text)'.")
