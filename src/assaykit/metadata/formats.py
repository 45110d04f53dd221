"""Parsers of JSON, BioSample text and GEO series. Each yields one dictionary per sample."""

import csv
import functools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from assaykit.errors import InputError
from assaykit.io.files import text_chunks

Record = dict[str, str]

MAX_RECORD_BYTES = 8 * 2**20
MAX_GEO_BYTES = 512 * 2**20

# What may stand between records: a list's punctuation, and the wrapper of `datasets summary`.
_JSON_BETWEEN = re.compile(
    r'(?:[\s,\[\]]++|\{\s*"reports"\s*:\s*\[|"total_?[cC]ount"\s*:\s*\d+|\})++'
)
_SURROGATE = re.compile(r"\\u[dD]")
_TEXT_START = re.compile(r"\d+: ?(.*)")
_TEXT_ATTRIBUTE = re.compile(r'\s+/([^=]+)=(?:"(.*)"|"?(.*))')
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
    key = column_name(name if type(name) is str else str(name or ""))
    text = "" if value is None else str(value).strip()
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


def too_large(path: Path, where: str) -> InputError:
    return InputError(
        f"{path}, {where} is over the limit of {MAX_RECORD_BYTES >> 20} MB for one record. "
        "The file may be damaged; download it again."
    )


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    number = 0
    for chunk in text_chunks(path):
        for line in chunk.decode().split("\n")[:-1]:
            number += 1
            if len(line) > MAX_RECORD_BYTES:
                raise too_large(path, f"line {number}")
            yield number, line.rstrip()


def _get(node: Any, name: str) -> Any:
    """An object's value under a snake_case key or its camelCase spelling, or else None."""
    return node.get(name) or node.get(_camel_case(name)) if type(node) is dict else None


@functools.cache
def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def _items(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []


def _assembly(report: dict[str, Any]) -> Record:
    record: Record = {}
    assembly = _get(report, "assembly_info")
    sample = _get(assembly, "biosample") or report.get("biosample")
    if sample is None and not assembly:
        for name, value in report.items():
            if not isinstance(value, (dict, list)):
                add_value(record, name, value)
        sample = report
    for attribute in _items(_get(sample, "attributes")):
        if isinstance(attribute, dict):
            add_value(record, attribute.get("name"), attribute.get("value"))
    for name in ("host", "isolation_source"):
        if not record.get(name) and (value := _get(sample, name)):
            add_value(record, name, value)
    description = _get(sample, "description")
    if comment := _get(description, "comment"):
        add_value(record, "comments", comment)
    projects = [_get(project, "accession") for project in _items(_get(sample, "bioprojects"))]
    organism = _get(description, "organism") or report.get("organism")
    return _finished(
        record,
        [*projects, _get(assembly, "bioproject_accession")],
        accession=_get(sample, "accession") or report.get("accession"),
        assembly_accession=sample is not report and report.get("accession"),
        title=_get(description, "title"),
        taxon_id=_get(organism, "tax_id"),
        organism=_get(organism, "organism_name"),
        center_name=_get(assembly, "submitter"),
    )


def _json_objects(path: Path) -> Iterator[Any]:
    """The objects of a file, whether one to a line, indented, or in a list of any length."""
    # Numbers stay as they were written, since 562.10 is an identifier.
    decode = json.JSONDecoder(parse_float=str, parse_int=str, strict=False).raw_decode
    unread, line, unclosed, fault = "", 1, 0, 0
    for chunk in text_chunks(path, whole_lines=False):
        text, done, fault = unread + chunk.decode(), 0, 0
        has_surrogates = "\\" in text and bool(_SURROGATE.search(text))
        while text.startswith("{", start := _end_of(_JSON_BETWEEN, text, done)):
            try:
                document, end = decode(text, start)
                if has_surrogates and _SURROGATE.search(text, start, end):
                    # Half a surrogate pair cannot be stored.
                    whole = json.dumps(document, ensure_ascii=False).encode(errors="replace")
                    document = json.loads(whole)
            except (ValueError, RecursionError) as error:
                fault = getattr(error, "pos", start) - done
                break
            if end - done > MAX_RECORD_BYTES:
                break
            unclosed += text.count("[", done, start) - text.count("]", done, start)
            done = end
            yield document
        unread, line = text[done:], line + text.count("\n", 0, done)
        if len(unread) > MAX_RECORD_BYTES:
            raise too_large(path, f"the JSON after line {line:,}")
    end = _end_of(_JSON_BETWEEN, unread, 0)
    if end < len(unread) or unclosed + unread.count("[") != unread.count("]"):
        fault = max(fault, end)
        line += unread.count("\n", 0, fault)
        near = unread[max(fault - 30, end) : fault + 30]
        raise InputError(
            f"{path} has damaged or incomplete JSON in line {line:,}, near {near!r}. "
            "Correct that record, or download the file again."
        )


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    return match.end() if (match := pattern.match(text, start)) else start


def json_records(path: Path) -> Iterator[Record]:
    """NCBI Datasets reports, or flat objects."""
    for document in _json_objects(path):
        for report in _items(document.get("reports")) or [document]:
            if not isinstance(report, dict):
                raise InputError(f"{path} has {str(report)[:60]!r} in place of a record.")
            yield _assembly(report)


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
            raise too_large(path, f"the record at line {number}")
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
