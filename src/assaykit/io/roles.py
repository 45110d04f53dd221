"""What each column of a matrix table is for: names, annotations or values."""

import re
from itertools import pairwise

from assaykit.errors import InputError, listing
from assaykit.io.columns import MISSING, check_thousands
from assaykit.io.grid import Grid
from assaykit.io.layout import NUMBER, name_key

ROW_NAMES = (
    *("geneid", "gene", "genes", "hugosymbol", "symbol", "genesymbol", "genename", "name"),
    *("idref", "probe", "probeid", "feature", "signature", "sample", "sampleid", "id"),
    *("targetid", "transcriptid", "hybridizationref"),
)

# Columns that describe a gene in numbers, and so would pass for samples.
_GENE_ANNOTATION = re.compile(
    r"(entrez|ncbi|hgnc)(gene)?(id)?|geneid|chr(om(osome)?)?(name)?|seqnames|(gene)?(strand|chr)"
    r"|gweight|copies|tffamily"
    r"|(gene|effective|eff|transcript|exon)?length|gccontent|description"
    r"|(gene|chrom|tx)(start|end)|(start|end)pos(ition)?"
)
# Samples can have these names too, so they count only beside a span.
_COORDINATES = ("start", "end", "stop", "width", "gc")
_LOCUS = re.compile(r"chr(om(osome)?)?(name)?|seqnames|strand")
_UNNAMED = ("", "unnamed:0", "x", "1", "v1")
_HEADER_WORD = re.compile(
    r"\D*(id|gene|name|symbol|sample|probe|ensembl|entrez|feature|protein|transcript|patient)\D*"
)
_NUMBER_LIKE = re.compile(r"[-+−(]?[\d.,\s]+([eE].*)?[-)%]?")
# What stands in for a number, and so says nothing about whether its column is text.
_PLACEHOLDER = re.compile(r"[-–—?]+|n\.?[da]\.?|[-+]?inf(inity)?|#.+[!?]|<.{1,8}|missing|filtered")


def describes_genes(name: object) -> bool:
    """Whether a column of this name may be an annotation, where the rows are genes."""
    return bool(_GENE_ANNOTATION.fullmatch(_key(name))) or _key(name) in _COORDINATES


def _key(name: object) -> str:
    return name_key(name).replace(".", "")


def column_roles(
    grid: Grid, genes_in_rows: bool, declared: int
) -> tuple[int, list[int], list[int]]:
    """Which column names the rows, which annotate them, and which hold the values.

    The file may have ``declared`` that so many columns after the first are annotations.
    """
    if not grid.first_rows:
        geo = (
            " GEO keeps RNA-seq counts in the supplementary files; this one can be their --samples."
        )
        raise InputError(
            f"{grid.path} has a header but no rows of data.{geo * bool(grid.geo_lines)}"
        )
    keys = [_key(name) for name in grid.names]
    sample = grid.first_rows[: max(10, 20_000 // len(keys))]
    columns = [
        [row[at] for row in sample if at < len(row) and row[at].casefold() not in MISSING]
        for at in range(len(keys))
    ]
    has_span = _has_span(keys, columns)
    words, described, numeric = [], [], []
    for at, (key, cells) in enumerate(zip(keys, columns, strict=True)):
        if is_text(cells):
            words.append(at)
        elif 0 < at <= declared or (
            genes_in_rows and describes_genes(key) and (has_span or key not in _COORDINATES)
        ):
            described.append(at)
        elif key or cells:
            numeric.append(at)
    label = _label(keys, columns, words)
    if numeric and numeric[0] == 0:
        is_named = keys[0] in ("", *ROW_NAMES)
        is_identifier = _HEADER_WORD.fullmatch(keys[0]) and _are_identifiers(columns[0])
        if label == 0 and not is_named and not is_identifier:
            raise InputError(
                f"{grid.path} has no column of names. Put them in the first column or, if "
                f"{grid.names[0]!r} holds them, call that column 'id'."
            )
        # Row numbers or numeric identifiers before the names are not a sample.
        if label == 0 or is_named or (label == 1 and counts_rows(columns[0])):
            del numeric[0]
            described += [0] if keys[0] in ROW_NAMES else []
    _check_header(grid, label, numeric)
    check_thousands([columns[at] for at in numeric], grid.separator, grid.path)
    return label, [at for at in sorted(words + described) if at != label], numeric


def _has_span(keys: list[str], columns: list[list[str]]) -> bool:
    """Whether a start and an end are coordinates, and not the samples of a time course."""
    for at, pair in enumerate(pairwise(keys)):
        if pair in (("start", "end"), ("start", "stop")):
            ends = zip(columns[at], columns[at + 1], strict=False)
            return any(map(_LOCUS.fullmatch, keys)) or all(
                start.isdigit() and (len(start), start) <= (len(end), end) for start, end in ends
            )
    return False


def is_text(cells: list[str]) -> bool:
    """Whether there are more words than numbers among these cells."""
    others = [cell.casefold() for cell in cells if not _NUMBER_LIKE.fullmatch(cell)]
    words = sum(cell not in MISSING and not _PLACEHOLDER.fullmatch(cell) for cell in others)
    return words > len(cells) - len(others)


def _are_identifiers(cells: list[str]) -> bool:
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)


def counts_rows(cells: list[str]) -> bool:
    """Whether a column holds the row numbers that R and pandas write."""
    return (
        len(cells) > 2
        and cells[0] in ("0", "1")
        and any(cells == [str(first + row) for row in range(len(cells))] for first in (0, 1))
    )


def _label(keys: list[str], columns: list[list[str]], words: list[int]) -> int:
    """The first column, unless it repeats or holds numbers and a column of text names the rows."""
    distinct = [at for at in words if 2 * len(set(columns[at])) > len(columns[at])]
    named = [at for at in distinct if keys[at] in ("", *ROW_NAMES)]
    if 0 in distinct or not distinct:
        return 0
    if named:
        return named[0]
    is_row_number = keys[0] in _UNNAMED and counts_rows(columns[0]) and distinct[0] == 1
    return 0 if keys[0] in ("", *ROW_NAMES) and not is_row_number else distinct[0]


def _check_header(grid: Grid, label: int, numeric: list[int]) -> None:
    headers, corner = [grid.names[at] for at in numeric], _key(grid.names[label])
    if not numeric:
        raise InputError(
            f"{grid.path} has no columns of numbers; its header reads {listing(grid.names)}."
        )
    if "" in headers:
        raise InputError(
            f"{grid.path} has no name for column {numeric[headers.index('')] + 1}. Name every "
            "column in one header row."
        )
    # Samples may be numbered, but then only the corner tells the header from a row of data.
    is_header_word = corner in ("", "unnamed:0", "x", *ROW_NAMES) or _HEADER_WORD.fullmatch(corner)
    if not is_header_word and all(NUMBER.fullmatch(h) or h.casefold() in MISSING for h in headers):
        raise InputError(
            f"{grid.path} seems to have no header: its first row reads {listing(grid.names)}. "
            "Add a row of names or, if these are the names, call the first column 'id'."
        )
