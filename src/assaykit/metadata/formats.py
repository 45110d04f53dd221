"""Parsers of the archive formats that are not tables. Each yields one dictionary per sample."""

import csv
import functools
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from assaykit.errors import InputError
from assaykit.io.files import text_chunks

Record = dict[str, str]

MAX_RECORD_BYTES = 8 * 2**20
MAX_XML_DEPTH = 64
MAX_GEO_BYTES = 512 * 2**20
XML_STEP = 2**16

_XML_PROLOG = re.compile(rb"<\?xml[^<>]*\?>|<!DOCTYPE[^<>\[]*>")
_TEXT_START = re.compile(r"\d+: ?(.*)")
_TEXT_ATTRIBUTE = re.compile(r'\s+/([^=]+)=(?:"(.*?)"?|(.*))')
_TEXT_END = re.compile(r"Accession: ?(\S*)\s+ID: ?(\d+)")
_PROJECT = re.compile(r"PRJ[DEN][A-Z]\d+")


@functools.lru_cache(maxsize=2**16)
def column_name(name: str) -> str:
    """A name in lower case with underscores.

    >>> column_name("#Isolation Source ")
    'isolation_source'
    """
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def column_names(given: str | Iterable[str]) -> list[str]:
    """Names from an option that may be repeated, or hold several with commas between."""
    names = ",".join([given] if isinstance(given, str) else given).split(",")
    return [column_name(name) for name in names if name.strip()]


def add_value(record: Record, name: Any, value: Any) -> None:
    """Store an attribute. A repeated name keeps every value, joined by semicolons."""
    key, text = column_name(str(name or "")), "" if value is None else str(value).strip()
    known = record.get(key)
    if key and not known:
        record[key] = text
    elif known and text and text != known and len(known) < 2**16:
        record[key] = f"{known}; {text}"


def _finished(record: Record, projects: Iterable[Any] = (), **facts: Any) -> Record:
    """Add what the archive states itself, which outranks an attribute of the same name."""
    facts["bioproject"] = ";".join(dict.fromkeys(str(name) for name in projects if name))
    record.update({name: str(value).strip() for name, value in facts.items() if value})
    return record


def _too_large(path: Path, where: str) -> InputError:
    return InputError(
        f"{path}, {where} is over the limit of {MAX_RECORD_BYTES >> 20} MB for one record. "
        "The file may be damaged; download it again."
    )


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    number = 0
    for chunk in text_chunks(path):
        for line in io.BytesIO(chunk):
            number += 1
            if len(line) > MAX_RECORD_BYTES:
                raise _too_large(path, f"line {number}")
            yield number, line.decode(errors="replace").rstrip()


def _xml_pieces(path: Path) -> Iterator[bytes]:
    """The documents in a file, under one root: batched downloads put several end to end."""
    yield b"<file>"
    unfinished = b""
    for chunk in text_chunks(path, whole_lines=False):
        for start in range(0, len(chunk), XML_STEP):
            piece = unfinished + chunk[start : start + XML_STEP]
            cut = piece.rfind(b"<", -1024)
            piece, unfinished = (piece, b"") if cut < 0 else (piece[:cut], piece[cut:])
            if b"<!ENTITY" in piece:
                raise InputError(
                    f"{path} declares XML entities, which BioSample files never do and which are "
                    "not read. Download the records again, or remove the DOCTYPE."
                )
            yield _XML_PROLOG.sub(b"", piece) if b"<?" in piece or b"<!" in piece else piece
    yield unfinished + b"</file>"


def _biosample(element: ElementTree.Element) -> Record:
    record: Record = {}
    for attribute in element.iter("Attribute"):
        name = attribute.get("harmonized_name") or attribute.get("attribute_name")
        add_value(record, name, attribute.text)
    for paragraph in element.iterfind("Description/Comment/Paragraph"):
        add_value(record, "comments", "".join(paragraph.itertext()))
    links = (link for link in element.iter("Link") if link.get("target") == "bioproject")
    organism = element.find("Description/Organism")
    taxon = {} if organism is None else organism.attrib
    return _finished(
        record,
        (link.get("label") or (link.text or "").strip() for link in links),
        accession=element.get("accession") or element.findtext("Ids/Id[@db='BioSample']"),
        uid=element.get("id"),
        title=element.findtext("Description/Title"),
        taxon_id=taxon.get("taxonomy_id"),
        organism=taxon.get("taxonomy_name"),
        center_name=element.findtext("Owner/Name"),
    )


def biosample_xml(path: Path) -> Iterator[Record]:
    """Stream ``BioSample`` elements, holding one at a time."""
    parser: Any = ElementTree.XMLPullParser(("start", "end"))
    open_elements: list[ElementTree.Element] = []
    count = unread = 0
    try:
        for piece in _xml_pieces(path):
            parser.feed(piece)
            unread += len(piece)
            for event, element in parser.read_events():
                if event == "start":
                    open_elements.append(element)
                    if len(open_elements) > MAX_XML_DEPTH + 1:
                        raise InputError(
                            f"{path} nests XML elements over the limit of {MAX_XML_DEPTH} deep, "
                            "so it is not a BioSample download."
                        )
                elif open_elements.pop().tag == "BioSample":
                    count, unread = count + 1, 0
                    yield _biosample(element)
                    for parent in open_elements:
                        del parent[:]
            if unread > MAX_RECORD_BYTES:
                raise _too_large(path, f"the XML after record {count:,}")
        parser.close()
    except ElementTree.ParseError as error:
        raise InputError(
            f"{path} is damaged or cut short after record {count:,} ({error}). Download it again."
        ) from error
    if not count:
        raise InputError(f"{path} is XML with no BioSample element. Download 'Full XML (text)'.")


def _get(node: Any, *names: str) -> Any:
    """Follow snake_case keys, or their camelCase spellings; None where the way ends."""
    for name in names:
        if not isinstance(node, dict):
            return None
        first, *rest = name.split("_")
        node = node.get(name, node.get(first + "".join(map(str.title, rest))))
    return node


def _items(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []


def _assembly(report: dict[str, Any]) -> Record:
    record: Record = {}
    sample = _get(report, "assembly_info", "biosample") or report.get("biosample")
    if sample is None and not _get(report, "assembly_info"):
        for name, value in report.items():
            if not isinstance(value, dict | list):
                add_value(record, name, value)
        sample = report
    for attribute in _items(_get(sample, "attributes")):
        add_value(record, _get(attribute, "name"), _get(attribute, "value"))
    for name in ("host", "isolation_source"):
        if not record.get(name) and _get(sample, name):
            add_value(record, name, _get(sample, name))
    if comment := _get(sample, "description", "comment"):
        add_value(record, "comments", comment)
    projects = [_get(project, "accession") for project in _items(_get(sample, "bioprojects"))]
    organism = _get(sample, "description", "organism") or report.get("organism")
    return _finished(
        record,
        [*projects, _get(report, "assembly_info", "bioproject_accession")],
        accession=_get(sample, "accession") or report.get("accession"),
        assembly_accession=sample is not report and report.get("accession"),
        title=_get(sample, "description", "title"),
        taxon_id=_get(organism, "tax_id"),
        organism=_get(organism, "organism_name"),
        center_name=_get(report, "assembly_info", "submitter"),
    )


def json_lines(path: Path) -> Iterator[Record]:
    """NCBI Datasets reports, or flat objects, one per line."""
    for number, line in _lines(path):
        if not line:
            continue
        try:
            # Numbers stay as they were written, since 562.10 is an identifier.
            document = json.loads(line, parse_float=str, parse_int=str)
            if "\\ud" in line or "\\uD" in line:  # Half a surrogate pair cannot be stored.
                document = json.loads(
                    json.dumps(document, ensure_ascii=False).encode(errors="replace")
                )
            reports = _items(_get(document, "reports")) or [document]
            if not all(isinstance(report, dict) for report in reports):
                raise ValueError("not an object")
            records = [_assembly(report) for report in reports]
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {number} is not one whole JSON record ({str(error)[:100]}). Use "
                "the .jsonl report, or run datasets summary with --as-json-lines."
            ) from error
        yield from records


def biosample_text(path: Path) -> Iterator[Record]:
    """BioSample's "Full (text)" download."""
    record: Record | None = None
    description: list[str] | None = None
    facts: Record = {}
    size = 0
    for number, line in _lines(path):
        size += len(line) + 1
        if record is None:
            if start := _TEXT_START.fullmatch(line):
                record, description, facts, size = {}, None, {"title": start[1]}, 0
            elif line:
                raise InputError(f"{path}, line {number} starts no record: {line[:60]!r}.")
        elif size > MAX_RECORD_BYTES:
            raise _too_large(path, f"the record at line {number}")
        elif end := _TEXT_END.match(line):
            if description:
                add_value(record, "comments", " ".join(description))
            yield _finished(record, accession=end[1], uid=end[2], **facts)
            record = None
        elif description is not None:
            if not line.startswith("Keywords:"):
                description.append(line)
        elif attribute := _TEXT_ATTRIBUTE.fullmatch(line):
            add_value(record, attribute[1], attribute[2] or attribute[3])
        elif line.startswith("Description:"):
            description = [line.partition(":")[2]]
        elif line.startswith("Organism:"):
            facts["organism"] = line.partition(":")[2]
    if record is not None:
        raise InputError(f"{path} ends inside a record, before its accession. Download it again.")


def geo_series(path: Path) -> Iterator[Record]:
    """The samples of a GEO series matrix; the expression table under them is never read."""
    samples: list[Record] = []
    series, projects, size = "", [], 0
    for number, line in _lines(path):
        size += len(line)
        if size > MAX_GEO_BYTES:
            raise InputError(f"{path} has over {MAX_GEO_BYTES >> 20} MB of sample descriptions.")
        try:
            key, *cells = next(csv.reader([line], delimiter="\t"), None) or [""]
        except csv.Error as error:
            raise InputError(f"{path}, line {number} is damaged ({error}).") from error
        if key == "!series_matrix_table_begin":
            break
        if key == "!Series_geo_accession" and cells:
            series = cells[0]
        elif key == "!Series_relation":
            projects += _PROJECT.findall(line)
        elif key.startswith("!Sample_"):
            samples = samples or [{} for _ in cells]
            if len(cells) > len(samples):
                raise InputError(
                    f"{path}, line {number} has {len(cells)} values for {len(samples)} samples. "
                    "Download the series matrix again."
                )
            name = key.removeprefix("!Sample_").removesuffix("_ch1")
            for sample, cell in zip(samples, cells, strict=False):
                own_name, colon, value = cell.partition(":")
                if name.startswith("characteristics") and colon:
                    add_value(sample, own_name + name.removeprefix("characteristics"), value)
                else:
                    add_value(sample, name, cell)
    else:
        raise InputError(f"{path} is cut short before its table. Download the series matrix again.")
    for sample in samples:
        yield _finished(sample, projects, accession=sample.get("geo_accession"), series=series)
