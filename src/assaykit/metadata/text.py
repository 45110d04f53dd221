"""The text that a classifier reads: placeholders dropped, fields tagged and joined."""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from assaykit.errors import InputError, listing
from assaykit.io.layout import name_key

Fields = Mapping[str, Sequence[str]]

DEFAULT_FIELDS: Fields = {
    "host": ("host_comments",),
    "isolation": ("isolation_source", "isolation_comments"),
    "comments": ("comments",),
}

# The INSDC terms, which may be followed by ": reason".
_REASONED = (
    *("missing", "not applicable", "not available", "not collected", "not provided"),
    "restricted access",
)
PLACEHOLDERS = frozenset(
    (
        *_REASONED,
        *("", "-", "na", "n/a", "#n/a", "nan", "nil", "none", "null", "unknown", "unspecified"),
        *("not determined", "not recorded", "not reported", "not specified"),
    )
)
_PLACEHOLDER = re.compile(
    f"(?i) ?(?:(?:{'|'.join(sorted(PLACEHOLDERS))}) ?$|(?:{'|'.join(_REASONED)}) ?:)".replace(
        " ?", r"[\s_]*+"
    ).replace(" ", r"[\s_]++")
)
_NUMERIC = re.compile(r"[-+−－(]?\d[\d\s.,eE+]{0,30}[-)]?")


def is_placeholder(value: str) -> bool:
    """Whether a whole value only says that there is none.

    >>> is_placeholder("Missing: human-identifiable"), is_placeholder("missing tooth")
    (True, False)
    """
    return bool(_PLACEHOLDER.match(value))


def clean_field(value: str) -> str:
    """Drop the placeholders among a field's ``;``-separated items.

    >>> clean_field("blood ;not_collected;  ward 3")
    'blood; ward 3'
    """
    value = " ".join(unicodedata.normalize("NFC", value).split())
    if ";" not in value:
        return "" if _PLACEHOLDER.match(value) else value
    return "; ".join(
        [item for item in map(str.strip, value.split(";")) if not is_placeholder(item)]
    )


def normalise(text: str) -> str:
    """The form in which two texts count as the same."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def whole_number(text: str) -> str:
    """The plain digits of a whole number that a spreadsheet has restyled; other text as it is.

    >>> [whole_number(text) for text in ("9606.0", "9,606", "9.606E+03", "(1)", "007", "1.5")]
    ['9606', '9606', '9606', '-1', '007', '1.5']
    """
    if not _NUMERIC.fullmatch(text):
        return text
    plain = unicodedata.normalize("NFKC", text).replace("−", "-").removeprefix("+")
    plain = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", plain)
    if re.fullmatch(r"-?[1-9]\d{0,2}([,. ]\d{3})+", plain) and plain.lstrip("-") != "1.000":
        plain = re.sub("[,. ]", "", plain)
    elif re.fullmatch(r"-?\d[.,]?\d*[eE]\+?\d\d?", plain):
        plain = f"{Decimal(plain.replace(',', '.')):f}"
    whole = re.fullmatch(r"(-?\d+)([.,]0+)?", plain)
    return whole[1] if whole else text


def value_key(text: str) -> str:
    """The form in which a value typed in a table of decisions matches one in the records."""
    return whole_number(normalise(text))


def text_hash(text: str) -> str:
    """Identify a text whatever its letter case and spacing."""
    return hashlib.sha1(normalise(text).encode(errors="replace")).hexdigest()


def as_texts(texts: Iterable[object]) -> list[str]:
    """Accept a list, an array, a Series or a one-column table; missing values become empty."""
    if isinstance(texts, pd.DataFrame | np.ndarray) and texts.ndim == 2 and texts.shape[1] == 1:
        texts = np.asarray(texts)[:, 0]
    if isinstance(texts, str) or getattr(texts, "ndim", 1) != 1:
        raise InputError(
            "Pass a list of texts, one per sample. For a table of records, call build_text first."
        )
    if isinstance(texts, pd.Series | pd.Index | np.ndarray):
        texts = texts.tolist()
    return [text if type(text) is str else "" if pd.isna(text) else str(text) for text in texts]


def coded_texts(texts: Iterable[object]) -> tuple[np.ndarray, np.ndarray]:
    """Each text's position among the distinct ones, and those; see :func:`as_texts`."""
    if not isinstance(texts, pd.Series):
        return pd.factorize(np.array(as_texts(texts), object))
    codes, values = pd.factorize(texts)
    # Missing values have the code -1, which picks the last.
    places, distinct = pd.factorize(
        np.array(as_texts(values) + [""] * bool((codes < 0).any()), object)
    )
    return places[codes], distinct


def fields_for(columns: Sequence[str]) -> Fields:
    """Tag the chosen columns: default fields keep their tags, and a lone other one has none."""
    tags = {column: tag for tag, members in DEFAULT_FIELDS.items() for column in members}
    fields: dict[str, list[str]] = {}
    for column in dict.fromkeys(columns):
        fields.setdefault(tags.get(column, column if len(columns) > 1 else ""), []).append(column)
    return fields


def usual_columns(available: Collection[str]) -> list[str]:
    """The columns to read when none are named: the default fields, or else one called text."""
    defaults = columns_of(DEFAULT_FIELDS)
    return ["text"] if "text" in available and not set(defaults) & set(available) else defaults


def columns_of(fields: Fields) -> list[str]:
    return [column for members in fields.values() for column in members]


def joined(left: np.ndarray, right: np.ndarray, separator: str = "; ") -> np.ndarray:
    """Join two arrays of text cell by cell, with the separator only where both are filled."""
    has_left = left.astype(bool)
    cells, both = np.where(has_left, left, right), has_left & right.astype(bool)
    cells[both] += separator + right[both]
    return cells


def distinct_texts(records: pd.DataFrame, fields: Fields) -> tuple[np.ndarray, np.ndarray]:
    """Return each record's position among the distinct texts, and those texts."""
    present = [column for column in columns_of(fields) if column in records]
    combination = np.zeros(len(records), np.int64)
    coded = {}
    for column in present:
        codes, values = coded_texts(records[column])
        coded[column] = codes, np.array([clean_field(value) for value in values], object)
        combination = pd.factorize(combination * len(values) + codes)[0]
    example = np.zeros(combination.max(initial=-1) + 1, np.int64)
    example[combination] = np.arange(len(records))

    texts = np.full(len(example), "", object)
    for tag, members in fields.items():
        field = np.full(len(example), "", object)
        for codes, values in (coded[column] for column in members if column in coded):
            field = joined(field, values[codes[example]])
        if tag:
            field[field != ""] = f"{tag}: " + field[field != ""]
        texts = joined(texts, field, " | ")
    position, texts = pd.factorize(texts)
    return position[combination], texts


def filled_fields(texts: Sequence[str], fields: Fields) -> list[str]:
    """The tags that each built text has.

    >>> filled_fields(["isolation: blood | comments: ward 3"], DEFAULT_FIELDS)
    ['isolation;comments']
    """
    marks = [(tag, f"{tag}: ", f" | {tag}: ") for tag in fields]
    return [
        ";".join([tag for tag, first, later in marks if text.startswith(first) or later in text])
        for text in texts
    ]


def _spelled_as(records: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Those of the columns that the records have, whatever their case, spaces and underscores."""
    spellings = {name_key(str(name)): name for name in records}
    found = {
        name: name if name in records else spellings.get(name_key(str(name))) for name in columns
    }
    return pd.DataFrame({name: records[own] for name, own in found.items() if own is not None})


def build_text(records: pd.DataFrame, fields: Fields | Sequence[str] = DEFAULT_FIELDS) -> pd.Series:
    """Join each record's free-text fields into the one text that a classifier reads.

    Parameters
    ----------
    records
        A table such as :func:`read_records` returns. Fields that it lacks count as empty.
    fields
        Column names, or a mapping from a tag to the columns that it introduces.

    Returns
    -------
    A text per record; empty where every field is empty or a placeholder.

    Examples
    --------
    >>> records = pd.DataFrame({"isolation_source": ["blood; missing"], "comments": ["ward 3"]})
    >>> build_text(records)[0]
    'isolation: blood | comments: ward 3'
    """
    if not isinstance(fields, Mapping):
        fields = fields_for([fields] if isinstance(fields, str) else fields)
    records = _spelled_as(records, columns_of(fields))
    if not any(column in records for column in columns_of(fields)):
        raise InputError(
            f"The records have none of the text columns {listing(columns_of(fields))}. Pass the "
            "texts themselves, or build_text(records, your_columns)."
        )
    position, texts = distinct_texts(records, fields)
    return pd.Series(texts[position], index=records.index, name="text")
