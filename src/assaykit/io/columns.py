"""Find a table's columns by name, and turn their text into numbers or labels."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import polars as pl

from assaykit import notices
from assaykit.errors import InputError, listing, suggestion
from assaykit.io.layout import name_key

MISSING = ("", "na", "nan", "n/a", "#n/a", "null", "none")

# With the prefixes and suffixes of TCGA, GTEx and GEO sheets. Plain "case" is usually a class.
_INDIVIDUAL = re.compile(
    r"((bcr|submitted)?(patient|subject|subj|donor|individual|participant|mouse|animal)"
    r"(s|id|identifier|name|number|num|no|nr|code|barcode)?|case(submitter)?id)(ch1)?"
)
_DECIMAL_COMMA = r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"
_DOTTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


def source_of(table: pd.DataFrame) -> str:
    """What to call a table in a message."""
    return str(table.attrs.get("source", "The table"))


def place(table: pd.DataFrame, position: int, column: object = None) -> str:
    """Name a row or cell for a message, as in "samples.csv, row 4, column 'batch'"."""
    where = f"{source_of(table)}, row {table.index[position]}"
    return where if column is None else f"{where}, column {column!r}"


def optional_column(table: pd.DataFrame, *names: str) -> str | None:
    """The table's spelling of the first of ``names`` that it has, whatever its case or spacing."""
    for name in names:
        if name in table.columns:
            return name
        alike = [column for column in table.columns if name_key(column) == name_key(name)]
        if len(alike) > 1:
            raise InputError(
                f"{source_of(table)} has the columns {listing(alike)}; name one of them exactly."
            )
        if alike:
            return alike[0]
    return None


def find_column(table: pd.DataFrame, *names: str) -> str:
    """Like :func:`optional_column`, but a missing column is an error that suggests another."""
    found = optional_column(table, *names)
    if found is None:
        raise InputError(
            f"{source_of(table)} has no column {names[0]!r}; {suggestion(names[0], table.columns)}"
        )
    return found


def names_individuals(column: object) -> bool:
    """Whether a column is called patient, Donor.ID, subject number or the like."""
    return bool(_INDIVIDUAL.fullmatch(re.sub(r"\W", "", name_key(column))))


def numbers(table: pd.DataFrame, column: str, *, allow_missing: bool = False) -> np.ndarray:
    """A column as finite float64, with NaN for blanks and ``NA`` if those are allowed."""
    column = find_column(table, column)
    cells = table[column]
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(dtype=float, na_value=np.nan)
    else:
        text = pl.Series(pl.from_pandas(cells.astype("string")))
        separator = table.attrs.get("separator")
        values = parse_numbers(text, lambda at: place(table, at, column), separator)
        some = text.gather_every(len(text) // 500 + 1).drop_nulls().to_list()
        check_thousands([some], separator, source_of(table))
    bad = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if bad.any():
        at = int(bad.argmax())
        raise InputError(
            f"{place(table, at, column)} holds {str(cells.iloc[at])!r}, not a finite number. "
            "Correct it or remove the row."
        )
    return values


def parse_numbers(
    text: pl.Series, name_cell: Callable[[int], str], separator: str | None
) -> np.ndarray:
    """Floats from text, with NaN where missing. Decimal commas are read where they are certain."""
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() > text.null_count():
        text = text.str.strip_chars().str.replace("−", "-", literal=True)
        commas = text.filter(text.str.contains(_DECIMAL_COMMA))
        if len(commas) and not text.str.contains(".", literal=True).any():
            if separator == ";" or not commas.str.contains(_MAYBE_THOUSANDS).all():
                text = text.str.replace(",", ".", literal=True)
        values = text.cast(pl.Float64, strict=False)
        failed = (values.is_null() & text.is_not_null()).arg_true()
        bad = failed.filter(~text.gather(failed).str.to_lowercase().is_in(MISSING))
        if len(bad):
            cell = text[bad[0]]
            remedy = (
                "Save numbers with a decimal point and without thousands separators."
                if re.fullmatch(r"[-+]?\d[\d.,\s']+", cell)
                else "Correct it, or remove the row."
            )
            raise InputError(f"{name_cell(bad[0])} holds {cell[:80]!r}, not a number. {remedy}")
    return values.to_numpy(writable=True)


def check_thousands(columns: list[list[str]], separator: str | None, source: object) -> None:
    """If every point has three digits after it, 1.500 above 37 is likely to be fifteen hundred."""
    dotted = [cell for cells in columns for cell in cells if "." in cell]
    if len(dotted) < (3 if separator == ";" else 12):
        return
    if all(map(_DOTTED_THOUSANDS.fullmatch, dotted)) and any(
        any("." in cell for cell in cells) and any(cell.strip("0").isdigit() for cell in cells)
        for cells in columns
    ):
        raise InputError(
            f"{source} holds numbers such as {dotted[0]!r}, whose point may separate thousands. "
            "Save it without thousands separators or, if they are decimals, with four places."
        )


def is_numeric(table: pd.DataFrame, column: str) -> bool:
    """Whether every cell of a column is a number or missing."""
    try:
        return not np.isnan(numbers(table, column, allow_missing=True)).all()
    except InputError:
        return False


def labels(table: pd.DataFrame, column: str, *, allow_missing: bool = False) -> np.ndarray:
    """A column of categories as text, with "" for blanks if those are allowed.

    ``Tumor``, ``tumor`` and ``Tumor.`` become the commonest spelling, as do ``1`` and ``1.0``.
    Codes as short as ``a`` and ``A`` may really differ, so they are refused.
    """
    column = find_column(table, column)
    codes, distinct = pd.factorize(table[column])
    # Missing values have the code -1, which picks the last name.
    names = np.array([*(str(value).strip() for value in distinct), ""], dtype=object)
    if not allow_missing and (blank := (names == "")[codes]).any():
        raise InputError(
            f"{place(table, int(blank.argmax()), column)} is blank. Fill it in or remove the row."
        )
    commonest: dict[str, str] = {}
    counts = np.bincount(codes[codes >= 0])

    def preference(code: int) -> tuple:
        return -counts[code], not names[code].isascii(), len(names[code]), names[code].isupper()

    for code in sorted(range(len(counts)), key=preference):
        name = names[code]
        key = _label_key(name)
        names[code] = usual = commonest.setdefault(key, name)
        if usual != name:
            where = place(table, int((codes == code).argmax()), column)
            if len(key) < 3 and usual.casefold() == name.casefold():
                raise InputError(
                    f"{where} holds {name!r}, and other rows hold {usual!r}. Use one spelling, "
                    "or names that differ by more than letter case."
                )
            notices.warn(f"{where}: read {name!r} as {usual!r}.")
    return names[codes]


def _label_key(name: str) -> str:
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(\d+)\.0$|\.$", r"\1", key) or key


def find_label(values: Sequence[str] | np.ndarray, name: str, what: str) -> str:
    """The data's spelling of a label that the user typed, such as a class or a cell type."""
    distinct = [str(value) for value in pd.unique(np.asarray(values, dtype=object))]
    alike = [value for value in distinct if _label_key(value) == _label_key(name)]
    if name in distinct:
        return name
    if len(alike) != 1:
        raise InputError(f"There is no {what} {name!r}; {suggestion(name, distinct)}")
    return alike[0]
