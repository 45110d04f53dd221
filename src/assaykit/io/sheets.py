"""Sample sheets, joined to data by identifier and never by row order."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache

import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.columns import place, source_of
from assaykit.io.files import PathLike
from assaykit.io.grid import Grid
from assaykit.io.layout import name_key
from assaykit.io.matrix import with_plain_cells
from assaykit.io.preambles import geo_notes
from assaykit.io.quantifiers import sample_of
from assaykit.io.tables import read_table

ID_COLUMNS = ("sample", "sample_id", "sample_name", "barcode", "cell", "cell_id", "spot", "id")

_FILE_TYPES = (
    *(".bam", ".sam", ".cel", ".gz", ".txt", ".tsv", ".csv", ".tab", ".sf", ".results"),
    *(".counts", ".count", ".htseq"),
)
_PUNCTUATION = re.compile(r"[^\w.]")
_R_PREFIX = re.compile(r"^x(?=[\d._])")


def read_sheet(sheet: PathLike | pd.DataFrame, *, expect: Collection[str] = ()) -> pd.DataFrame:
    """Read a sample sheet, or the samples of a GEO series matrix.

    A DataFrame passes through, with a labelled index as a column.
    """
    if not isinstance(sheet, pd.DataFrame):
        if "series_matrix" in str(sheet) and (grid := Grid(sheet)).geo_lines:
            described = pd.DataFrame({"geo_accession": grid.names} | geo_notes(grid))[1:]
            described.attrs["source"] = str(sheet)
            return described
        return read_table(sheet, expect=[*ID_COLUMNS, *expect])
    sheet = with_plain_cells(sheet)
    name = sheet.index.name or ("name" if "sample" in sheet.columns else "sample")
    if not isinstance(sheet.index, pd.RangeIndex) and name not in sheet.columns:
        if sheet.index.name or not pd.api.types.is_integer_dtype(sheet.index):
            sheet.insert(0, name, sheet.index.astype(str))
    sheet.attrs.setdefault("source", "The sample sheet")
    return sheet


def _loosely(name: str) -> str:
    """A name without what tools change: letter case, punctuation, R's X before a digit, a
    spreadsheet's zeros, and the folder and ending of a sample's file.
    """
    name = name.casefold()
    if name.endswith(_FILE_TYPES):
        name = sample_of(name)
    if not name.isalnum() or name.startswith("x"):
        name = _R_PREFIX.sub("", _PUNCTUATION.sub(".", name))
    number = name[:1].isdigit() and re.fullmatch(r"0*(\d+)(\.0)?", name)
    return number[1] if number else name


def _id_columns(sheet: pd.DataFrame, ids: Iterable[object]) -> tuple[list[str], int]:
    """The columns that name ``ids`` equally well, and how many they name."""
    names, usual = set(map(str, ids)), [name_key(name) for name in ID_COLUMNS]
    cells = {column: set(map(str, sheet[column].unique().tolist())) for column in sheet.columns}
    exact = [column for column in cells if names <= cells[column]]
    loose_names = cache(lambda: Counter(map(_loosely, names)))

    def merit(column: str) -> tuple[int, bool, int]:
        key = name_key(column)
        rank = usual.index(key) if key in usual else len(usual)
        named = len(names) if column in exact else 0
        if not named and (key in usual or not exact):
            named = sum(map(loose_names().__getitem__, set(map(_loosely, cells[column]))))
        return named, key in usual or len(cells[column]) == len(sheet), -rank

    merits = {column: merit(column) for column in sheet.columns}
    best = max(merits.values())
    return [column for column in merits if merits[column] == best], best[0]


def id_column(sheet: pd.DataFrame, ids: Iterable[object]) -> tuple[str, int]:
    """The sheet's column that names the most of ``ids``, and how many it names."""
    columns, count = _id_columns(sheet, ids)
    return columns[0], count


def match_samples(
    sheet: pd.DataFrame, ids: Sequence[object] | pd.Index, *, what: str = "samples"
) -> pd.DataFrame:
    """Return the sheet's rows for ``ids``, in that order and indexed by them.

    Names that R rewrote (dots for dashes, a leading X) match. Extra rows are left out and counted;
    an identifier that has no row, or two rows that disagree, is an error.
    """
    names = pd.Index(ids).astype(str)
    sheet = sheet[~sheet.astype(str).duplicated()]
    (column, *rivals), count = _id_columns(sheet, names)
    for rival in rivals if count == names.nunique() else ():
        first, second = (sheet[name].astype(str).map(_loosely) for name in (column, rival))
        if (first != second)[first.isin(names.map(_loosely))].any():
            raise InputError(
                f"In {source_of(sheet)}, the columns {column!r} and {rival!r} both name all the "
                f"{what}, in different orders. Call the one that identifies them 'sample'."
            )
    listed = pd.Index(sheet[column].astype(str))
    keys = names
    if not names.isin(listed).all():
        listed, keys = listed.map(_loosely), names.map(_loosely)
    if not (known := keys.isin(listed)).all():
        raise InputError(
            f"{source_of(sheet)} has no row for {(~known).sum():,} of {len(names):,} {what}: "
            f"{listing(names[~known])}. Its column {column!r} holds {listing(sheet[column], 3)}. "
            f"Add the missing rows, or remove those {what} from the data."
        )
    if keys.nunique() < names.nunique():
        raise InputError(
            f"The {what} {listing(names[keys.duplicated(keep=False)])} differ only by case or "
            f"punctuation. Spell them in {source_of(sheet)} exactly as in the data."
        )
    used = listed.isin(keys)
    if (repeated := listed.duplicated() & used).any():
        at = int(repeated.argmax())
        raise InputError(
            f"{place(sheet, at)} repeats {str(sheet[column].iloc[at])!r} with other values. "
            "Keep one row for it."
        )
    notices.dropped("sample-sheet rows without data", int((~used).sum()), listing(listed[~used], 3))
    matched = sheet[used].iloc[listed[used].get_indexer(keys)]
    return matched.set_axis(names.rename(None))
