"""Sample sheets, joined to data by identifier and never by row order."""

import re
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.columns import place, source_of
from assaykit.io.files import PathLike
from assaykit.io.layout import name_key
from assaykit.io.tables import read_table

ID_COLUMNS = ("sample", "sample_id", "sample_name", "barcode", "cell", "cell_id", "spot", "id")


def read_sheet(sheet: PathLike | pd.DataFrame, *, expect: Collection[str] = ()) -> pd.DataFrame:
    """Read a sample sheet. A DataFrame passes through, with a labelled index as a column."""
    if not isinstance(sheet, pd.DataFrame):
        return read_table(sheet, expect=[*ID_COLUMNS, *expect])
    sheet = sheet.copy()
    name = sheet.index.name or "sample"
    if not isinstance(sheet.index, pd.RangeIndex) and name not in sheet.columns:
        if sheet.index.name or not pd.api.types.is_integer_dtype(sheet.index):
            sheet.insert(0, name, sheet.index.astype(str))
    sheet.attrs.setdefault("source", "The sample sheet")
    return sheet


def _as_r_writes(name: str) -> str:
    """A name without what R and letter case change: punctuation, and an X before a digit."""
    return re.sub(r"^x(?=[\d.])", "", re.sub(r"[^\w.]", ".", name.casefold()))


def id_column(sheet: pd.DataFrame, ids: Iterable[object]) -> tuple[str, int]:
    """The sheet's column that names the most of ``ids``, and how many it names."""
    wanted = {_as_r_writes(str(name)) for name in ids}
    usual = [name_key(name) for name in ID_COLUMNS]
    found = {
        column: len(wanted.intersection(map(_as_r_writes, map(str, sheet[column].unique()))))
        for column in sorted(sheet.columns, key=lambda column: name_key(column) not in usual)
    }
    return max(found.items(), key=lambda item: item[1])


def match_samples(
    sheet: pd.DataFrame, ids: Sequence[object] | pd.Index, *, what: str = "samples"
) -> pd.DataFrame:
    """Return the sheet's rows for ``ids``, in that order and indexed by them.

    Names that R rewrote (dots for dashes, a leading X) match. Extra rows are left out and counted;
    an identifier that has no row, or two rows that disagree, is an error.
    """
    names = pd.Index(ids).astype(str)
    column, _ = id_column(sheet, names)
    sheet = sheet[~sheet.astype(str).duplicated()]
    listed = pd.Index(sheet[column].astype(str))
    keys = names
    if not names.isin(listed).all():
        listed, keys = listed.map(_as_r_writes), names.map(_as_r_writes)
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
