"""Sample records from any archive download or table, under one set of column names."""

import functools
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import InputError, listing
from assaykit.io.files import PathLike, existing
from assaykit.io.layout import name_key
from assaykit.io.tables import iter_table
from assaykit.metadata import formats
from assaykit.metadata.downloads import format_of, unpacked
from assaykit.metadata.formats import Record, add_value, column_name
from assaykit.metadata.text import PLACEHOLDERS, joined

Paths = PathLike | Sequence[PathLike]

RECORDS_PER_BATCH = 20_000
MAX_COLUMNS = 5_000

# Each standard column takes, row by row, the first of these that is filled.
SOURCES = {
    name: (name, *others.split())
    for name, others in {
        "accession": "biosample biosample_accession biosample_acc sample_accession "
        "assembly_biosample_accession geo_accession gsm genome_id assembly_accession run "
        "run_accession",
        "bioproject": "bioproject_accession bioproject_acc study_accession "
        "assembly_biosample_bioproject_accession assembly_bioproject_accession series gse "
        "project project_id study study_id sra_study secondary_study_accession",
        "uid": "biosample_uid",
        "center_name": "sequencing_center insdc_center_name assembly_submitter",
        "taxon_id": "ncbi_taxon_id tax_id organism_taxonomic_id",
        "organism": "scientific_name taxonomy_name organism_name species genome_name",
        "host": "host_name host_scientific_name assembly_biosample_host specific_host "
        "host_common_name",
        "host_taxid": "host_taxonomy_id host_taxon_id",
        "host_comments": "",
        "isolation_source": "assembly_biosample_isolation_source",
        "isolation_comments": "",
        "comments": "comment assembly_biosample_description_comment",
    }.items()
}
HOST_COMMENTS = ("host_description", "host_tissue_sampled", "host_body_habitat")
# These identify rows only if they never repeat: "sample" may as well hold "blood".
LOOSE_IDENTIFIERS = ("sample_id", "id", "sample_name", "sample", "isolate")
UNNAMED_ROW = re.compile(r":row\d+$")

_PARSERS = {"json": formats.json_records, "text": formats.biosample_text, "geo": formats.geo_series}
_ATTRIBUTE_PAIR = ("assembly_biosample_attribute_name", "assembly_biosample_attribute_value")
# With one of these columns, a table has several rows per sample.
_REPEATING = ("run", "run_accession", "antibiotic", "assembly_accession")
_LIKELY_TEXT = (
    *("title", "sample_title", "description", "source_name", "env_medium", "env_material"),
    *("body_site", "sample_type"),
)
_SPELLINGS = (str.lower, str.upper, str.title, str.capitalize)
_UNSTATED = {spell(word) for word in PLACEHOLDERS for spell in _SPELLINGS}


def as_paths(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _first_filled(columns: Sequence[np.ndarray]) -> np.ndarray:
    values = columns[0]
    for other in columns[1:]:
        values = np.where(values.astype(bool), values, other)
    return values


def _first_stated(columns: Sequence[np.ndarray], otherwise: Any) -> np.ndarray:
    """Row by row, the first cell that is not a placeholder."""
    for column in reversed(columns):
        otherwise = np.where(pd.Index(column, object).isin(_UNSTATED), otherwise, column)
    return otherwise


def merge_repeats(records: pd.DataFrame) -> pd.DataFrame:
    """One row per accession, with each column's first filled cell and all of its projects."""
    sample, accessions = pd.factorize(records["accession"])
    if len(accessions) == len(records):
        return records
    firsts, merged = np.unique(sample, return_index=True)[1], {}
    for name, column in records.items():
        values = column.to_numpy(object)
        filled = np.flatnonzero(values.astype(bool))
        samples, first_filled = np.unique(sample[filled], return_index=True)
        merged[name] = cells = np.full(len(accessions), "", object)
        cells[samples] = values[filled[first_filled]]
        if name == "bioproject":
            others = filled[values[filled] != cells[sample[filled]]]
            for at, project in dict.fromkeys(zip(sample[others], values[others], strict=True)):
                cells[at] += f";{project}"
    return pd.DataFrame(merged, records.index[firsts], dtype=object)


class RecordStream:
    """Batches of records from files, with runs collapsed to samples.

    ``columns`` limits what is kept beside ``accession``. While it is read, ``available`` gathers
    the names of all the columns met, and ``local_file`` is the last batch's file if its
    identifiers, such as row numbers, may mean other samples in another file.
    """

    def __init__(
        self, paths: Paths, columns: Collection[str] | None = None, identifier: str | None = None
    ) -> None:
        self.paths = [existing(path) for path in as_paths(paths)]
        if not self.paths:
            raise InputError("Give at least one file of records.")
        self.identifier = identifier and column_name(identifier)
        self.columns = None if columns is None else list(dict.fromkeys(["accession", *columns]))
        self.available: dict[str, None] = {}
        self.local_file: Path | None = None
        self._wanted: dict[str, bool] = {}
        self._spellings: dict[str, str] = {}
        self._needed = {
            name_key(source)
            for name in (*(self.columns or ()), self.identifier or "")
            for source in SOURCES.get(name, (name,))
        } | set(map(name_key, (*HOST_COMMENTS, *LOOSE_IDENTIFIERS, *_ATTRIBUTE_PAIR)))

    def __iter__(self) -> Iterator[pd.DataFrame]:
        for path in self.paths:
            for file in unpacked(path):
                self._file = path.resolve() / file.name
                try:
                    yield from self._batches(file)
                except InputError as error:
                    if file == path:
                        raise
                    raise InputError(str(error).replace(str(file), f"{path}/{file.name}")) from None

    def has(self, column: str) -> bool:
        """Whether a column has been met so far."""
        return name_key(column) in map(name_key, self.available)

    def _keeps(self, name: str) -> bool:
        name = column_name(name)
        if name not in self._wanted:
            self.available[name] = None
            self._wanted[name] = self.columns is None or name_key(name) in self._needed
            if self.columns is None and len(self._wanted) > MAX_COLUMNS:
                raise InputError(
                    f"{listing(self.paths, 3)} has over the limit of {MAX_COLUMNS:,} attribute "
                    "names. Name those that you need, with columns=[...]."
                )
        return self._wanted[name]

    def _framed(self, records: Iterable[Record]) -> Iterator[pd.DataFrame]:
        records, start = iter(records), 1
        while batch := list(itertools.islice(records, RECORDS_PER_BATCH)):
            names = filter(self._keeps, dict.fromkeys(itertools.chain.from_iterable(batch)))
            blank = dict.fromkeys(names, "")
            rows = [list(map(record.get, blank, itertools.repeat(""))) for record in batch]
            yield pd.DataFrame(
                np.array(rows, object), pd.RangeIndex(len(batch)) + start, list(blank), dtype=object
            )
            start += len(batch)

    def _batches(self, path: Path) -> Iterator[pd.DataFrame]:
        header: set[str] = set()

        def keeps(name: str) -> bool:
            header.add(column_name(name))
            return self._keeps(re.sub(r"\.\d+$", "", name)) or self._keeps(name)

        kind = format_of(path)
        repeating = kind == "json"
        if kind == "xml":
            from assaykit.metadata.biosample_xml import read_xml

            tables = read_xml(path, self._keeps)
        elif kind in _PARSERS:
            tables = self._framed(_PARSERS[kind](path))
        else:
            expected = [*(self.columns or ()), *itertools.chain.from_iterable(SOURCES.values())]
            tables = iter_table(path, expect=expected, keep=keeps)
            tables = itertools.chain([next(tables)], tables)
            repeating = not header.isdisjoint(_REPEATING) and "genome_id" not in header
            if header.issuperset(_ATTRIBUTE_PAIR):
                tables, repeating = self._framed(_pivoted(tables, path)), True
        escaped = header.issuperset(("run", "assay_type"))
        loose: list[str] | None = None
        seen = np.empty(0, np.uint64)
        for table in tables:
            cells = _cells_by_key(table, escaped)
            if loose is None:
                loose = [
                    name
                    for name in map(name_key, LOOSE_IDENTIFIERS)
                    if name in cells and pd.Index(cells[name][1]).is_unique
                ]
            batch = self._standard(cells, table.index, loose[:1], path)
            if repeating:
                batch = merge_repeats(batch)
                hashes = pd.util.hash_array(batch["accession"].to_numpy(object))
                batch = batch[seen.searchsorted(hashes) == seen.searchsorted(hashes, "right")]
                seen = np.sort(np.concatenate([seen, np.sort(hashes)]), kind="stable")
            yield batch
        if loose is None:
            raise InputError(f"{path} holds no records.")

    def _standard(
        self, cells: dict[str, tuple[str, np.ndarray]], rows: pd.Index, loose: list[str], path: Path
    ) -> pd.DataFrame:
        def present(names: Iterable[str]) -> list[np.ndarray]:
            return [cells[key][1] for key in map(name_key, names) if key in cells]

        columns = {name: present(names) for name, names in SOURCES.items()}
        # "NA" in an archive's column would make one sample of all the rows that have it.
        archived = columns["accession"]
        self.local_file = None if archived or self.identifier else self._file
        columns["accession"] = ([_first_stated(archived, "")] if archived else []) + present(loose)
        for name in ("bioproject", "host"):
            if len(columns[name]) > 1:
                columns[name] = [_first_stated(columns[name], _first_filled(columns[name]))]
        if self.identifier:
            columns["accession"] = present([self.identifier])
            if not columns["accession"]:
                raise InputError(f"{path} has no column {self.identifier!r} to identify rows by.")
        if described := present(HOST_COMMENTS):
            columns["host_comments"].append(functools.reduce(joined, described))
        accessions = _first_filled(columns.pop("accession") or [np.full(len(rows), "", object)])
        if (unnamed := accessions == "").any():
            accessions = accessions.copy()
            accessions[unnamed] = [f"{path.name}:row{row}" for row in rows[unnamed]]
        standard = {"accession": accessions}
        standard |= {name: _first_filled(found) for name, found in columns.items() if found}
        self.available |= dict.fromkeys(standard)
        cells = cells | {name_key(name): (name, values) for name, values in standard.items()}
        # A column keeps its first spelling, so that batches and files line up.
        spelled = (self._spellings.setdefault(key, name) for key, (name, _) in cells.items())
        names = self.columns or dict.fromkeys([*standard, *spelled])
        kept = {name: cells[name_key(name)][1] for name in names if name_key(name) in cells}
        return pd.DataFrame(kept, rows, dtype=object, copy=False)


def _cells_by_key(table: pd.DataFrame, escaped: bool) -> dict[str, tuple[str, np.ndarray]]:
    """Each column's name and text. Columns that differ only in spelling fill each other's gaps."""
    cells: dict[str, tuple[str, np.ndarray]] = {}
    for header, column in table.items():
        stem = re.sub(r"\.\d+$", "", str(header))
        name = column_name(stem if stem in table else str(header))
        if column.dtype.kind == "f":
            column = column.astype("string").fillna("").str.removesuffix(".0")
        if escaped:
            column = column.str.replace("\\,", ",", regex=False)
        first_name, earlier = cells.get(name_key(name), (name, None))
        values = column.to_numpy(object)
        values = values if earlier is None else _first_filled([earlier, values])
        cells[name_key(name)] = first_name, values
    return cells


def _pivoted(tables: Iterable[pd.DataFrame], path: Path) -> Iterator[Record]:
    """Records from the Datasets table, which has a row per attribute."""
    record: Record = {}
    current = None
    for table in tables:
        cells = dict(_cells_by_key(table, False).values())
        names, values = (cells.pop(name) for name in _ATTRIBUTE_PAIR)
        keys = [cells[name] for name in SOURCES["accession"] if name in cells]
        if not keys:
            raise InputError(f"{path} lists attributes but no accession; export that field too.")
        for row, key in enumerate(_first_filled(keys)):
            if key != current:
                if current is not None:
                    yield record
                record, current = {name: column[row] for name, column in cells.items()}, key
            add_value(record, names[row], values[row])
    yield record


def no_text_error(stream: RecordStream, columns: list[str], remedy: str) -> InputError:
    """Say why the records have no usable text."""
    source = listing(stream.paths, 3)
    if {"runhash", "download_path"} & set(stream.available) and "spots" in stream.available:
        return InputError(
            f"{source} is an SRA RunInfo table, which has neither the host nor the isolation "
            "source. Download the Run Selector's Metadata table, or the BioSample XML, instead."
        )
    likely = [name for name in _LIKELY_TEXT if name in stream.available] or stream.available
    return InputError(
        f"{source} has no usable text: {listing(columns)} are absent, empty or only placeholders. "
        f"{remedy} Its columns include {listing(likely, 12)}."
    )


def joined_batches(batches: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Stack batches; a column that one lacks is empty there."""
    frames = list(batches)
    names = list(dict.fromkeys(itertools.chain.from_iterable(frames)))
    cells = np.full((len(names), sum(map(len, frames))), "", object)
    places, start = {name: at for at, name in enumerate(names)}, 0
    for frame in frames:
        for name, column in frame.items():
            cells[places[name], start : start + len(frame)] = column.to_numpy()
        start += len(frame)
    return pd.DataFrame(cells.T, columns=names, dtype=object, copy=False)


def read_records(path: Paths, *, columns: Collection[str] | None = None) -> pd.DataFrame:
    """Read sample records from archive downloads or tables.

    The format is recognised by content, also inside gzip and zip: BioSample XML and text, NCBI
    Datasets JSONL and TSV, SRA Run Selector and RunInfo, ENA, BV-BRC, Pathogen Detection, GEO
    series matrices, and any table. Runs are collapsed to samples.

    Parameters
    ----------
    path
        One file or several.
    columns
        Keep only these beside ``accession``. A large XML file has thousands of attribute names.

    Returns
    -------
    A row per sample; every cell is text, and "" where absent. Names are in lower case with
    underscores. ``accession``, ``bioproject``, ``organism``, ``taxon_id``, ``host``,
    ``host_comments``, ``isolation_source`` and ``comments`` are filled from whatever the format
    calls them.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "samples.csv"
    >>> _ = path.write_text("BioSample,Host Name,Isolation Source\\nSAMN1,NA,blood\\n")
    >>> read_records(path, columns=["host", "isolation_source"])
      accession host isolation_source
    0     SAMN1   NA            blood
    """
    return joined_batches(RecordStream(path, columns and [column_name(name) for name in columns]))
