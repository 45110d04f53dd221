"""Substitutions as people write them, parsed into arrays and written back."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from assaykit.errors import InputError

# Grouped by chemistry, which is the order of a heat map's rows.
LETTERS = "RKHDEQNSTYWFAILMVGPC-*"
_NAMES = "arg lys his asp glu gln asn ser thr tyr trp phe ala ile leu met val gly pro cys del ter"
_CODES = {name: code for code, name in enumerate(_NAMES.split())} | {
    letter.lower(): code for code, letter in enumerate(LETTERS)
}
_CODE_OF_BYTE = np.full(256, -1, np.int8)
_CODE_OF_BYTE[list((LETTERS + LETTERS.lower()).encode())] = np.tile(np.arange(len(LETTERS)), 2)

_NUMBER = r"-?[0-9]{1,9}"
_SITE = re.compile(rf"({_NUMBER})([a-z]{{0,2}})")
_DECIMAL = re.compile(r"[-+]?[0-9]+(\.[0-9]*|,0{1,2})?(e[-+]?[0-9]+)?")
_ONE_LETTER = re.compile(rf"([A-Z*-])({_NUMBER})([a-z]{{0,2}})([A-Z*=-])")
_LOWER_CASE = re.compile(rf"([a-z*-])({_NUMBER})()([a-z*=-])")
_HGVS = re.compile(rf"([a-z]{{3}}|\*)({_NUMBER})()([a-z]{{3}}|[*=-])", re.IGNORECASE)
_FROM_ZERO = re.compile(r"S([A-Z*])([0-9]{1,9})()([A-Z*])")
_NO_CHANGE = {"", "=", "wt", "_wt", "_sy", "wildtype", "wild-type", "wild_type"}

Where = Callable[[int], str]


def row_number(row: int) -> str:
    """Name a row of a table that is already in memory."""
    return f"The variants, row {row + 1}"


def site_order(site: str) -> tuple[int, str]:
    """The key that sorts sites such as ``-2``, ``214`` and ``214a``."""
    found = _SITE.fullmatch(site)
    if not found:
        raise InputError(f"{site[:40]!r} is not a site; write sites like 214, 214a or -2.")
    return int(found[1]), found[2]


def site_label(site: object) -> str:
    """The one spelling of a site, which a program may have saved as ``214.0`` or ``2.14e+02``."""
    text = str(site).strip().lower()
    if _DECIMAL.fullmatch(text) and (value := float(text.replace(",", "."))).is_integer():
        text = str(int(value))
    number, suffix = site_order(text)
    return f"{number}{suffix}"


def letter_codes(text: str) -> np.ndarray:
    """Positions in ``LETTERS``, or -1 for any other character."""
    return _CODE_OF_BYTE[np.frombuffer(text.encode("ascii", "replace"), np.uint8)]


@dataclass(frozen=True)
class Substitutions:
    """One entry per substitution, in order of row and then site. Letters index ``LETTERS``."""

    n_rows: int
    sites: Sequence[str]
    row: np.ndarray
    site: np.ndarray
    wildtype: np.ndarray
    mutant: np.ndarray

    def name(self, entry: int | np.integer) -> str:
        site = self.sites[self.site[entry]]
        return f"{LETTERS[self.wildtype[entry]]}{site}{LETTERS[self.mutant[entry]]}"

    def entries(self, which: np.ndarray) -> "Substitutions":
        """The same rows with only these entries."""
        columns = (self.row, self.site, self.wildtype, self.mutant)
        return Substitutions(self.n_rows, self.sites, *(column[which] for column in columns))

    def rows(self, keep: np.ndarray) -> "Substitutions":
        """Only the rows that a mask keeps."""
        kept = self.entries(keep[self.row])
        return replace(kept, n_rows=int(keep.sum()), row=(np.cumsum(keep) - 1)[kept.row])

    def rows_with(self, entries: np.ndarray) -> np.ndarray:
        """A mask of the rows that hold any entry of a mask."""
        return np.bincount(self.row[entries], minlength=self.n_rows) > 0

    def renamed(self, labels: Sequence[str]) -> "Substitutions":
        """Give each site a new label, and restore the order."""
        sites = sorted(set(labels), key=site_order)
        site = pd.Index(sites).get_indexer(list(labels))[self.site]
        order = np.argsort(self.row * len(sites) + site, kind="stable")
        return replace(self, sites=sites, site=site).entries(order)

    def text(self) -> np.ndarray:
        """One string per row, such as ``N501Y D614G``."""
        size = len(LETTERS)
        codes, distinct = pd.factorize((self.site * size + self.wildtype) * size + self.mutant)
        example = np.empty(len(distinct), np.int64)
        example[codes] = np.arange(len(codes))
        names = pa.array([self.name(entry) for entry in example], pa.string()).take(codes)
        starts = np.searchsorted(self.row, np.arange(self.n_rows + 1))
        joined = pc.binary_join(pa.ListArray.from_arrays(starts.astype(np.int32), names), " ")
        return joined.to_numpy(zero_copy_only=False)


@lru_cache(maxsize=2**17)  # A command parses its variants when it reads and when it encodes them.
def _read_token(token: str) -> tuple[str, int, int] | None:
    """The site and both letters of one substitution, or None if it is malformed."""
    if token.lower() in _NO_CHANGE:
        return "0", 0, 0
    for pattern in (_ONE_LETTER, _HGVS, _LOWER_CASE, _FROM_ZERO):
        if found := pattern.fullmatch(token):
            wildtype = _CODES.get(found[1].lower())
            mutant = wildtype if found[4] == "=" else _CODES.get(found[4].lower())
            if wildtype is None or mutant is None:
                return None
            return f"{int(found[2]) + (pattern is _FROM_ZERO)}{found[3]}", wildtype, mutant
    return None


def _strings(values: Iterable[object]) -> pa.Array:
    """Arrow text in which a missing value is empty."""
    series = pd.Series(values, dtype=object)
    try:
        text = pa.array(series, pa.string(), from_pandas=True)
    except (pa.ArrowException, UnicodeError):
        # Whatever is not text is left for the parser to refuse, with its row.
        text = pa.array(series.map(_as_ascii, na_action="ignore"), from_pandas=True)
    return text.fill_null("")


def _as_ascii(value: object) -> str:
    return str(value).encode("ascii", "replace").decode()


def parse(values: Iterable[object], where: Where = row_number) -> Substitutions:
    """Parse one list of substitutions per row. An empty or missing value is the wildtype.

    >>> parse(["D614G N501Y", "p.[Tyr91Leu;Lys199Ter]", "SA108D:SN144D", "wt"]).text().tolist()
    ['N501Y D614G', 'Y91L K199*', 'A109D N145D', '']
    """
    text = _strings(values)
    # Most tables need no regular expression, which would take as long as all the rest.
    characters = text.buffers()[2].to_pybytes()
    if any(mark in characters for mark in b".,;:+/|["):
        text = pc.replace_substring_regex(text, r"\b[pP]\.|[,;:+/|\[\]()]", " ")
    lists = pc.utf8_split_whitespace(text)
    tokens = lists.flatten().dictionary_encode()
    token, row = tokens.indices.to_numpy(), lists.value_parent_indices().to_numpy().astype(np.int64)
    read = []
    for code, name in enumerate(tokens.dictionary.to_pylist()):
        if (parts := _read_token(name)) is None:
            raise InputError(
                f"{where(row[np.argmax(token == code)])}: {name[:40]!r} is not a substitution. "
                "Write wildtype letter, site and mutant letter, like D614G or p.Asp614Gly, with "
                "* for a stop and - for a gap; leave the wildtype's own cell empty."
            )
        read.append(parts)
    changes = np.array([wildtype != mutant for _, wildtype, mutant in read], bool)
    kept = list(compress(read, changes))
    labels, wildtype, mutant = [p[0] for p in kept], [p[1] for p in kept], [p[2] for p in kept]
    row, token = row[changes[token]], (np.cumsum(changes) - 1)[token[changes[token]]]
    letters = (np.array(codes, np.int8)[token] for codes in (wildtype, mutant))
    parsed = Substitutions(len(text), labels, row, token, *letters).renamed(labels)
    _check_one_per_site(parsed, where)
    return parsed


def _check_one_per_site(parsed: Substitutions, where: Where) -> None:
    twice = np.flatnonzero((np.diff(parsed.row) == 0) & (np.diff(parsed.site) == 0))
    if len(twice):
        entry = twice[0]
        raise InputError(
            f"{where(parsed.row[entry])}: {parsed.name(entry)} and {parsed.name(entry + 1)} are "
            f"two substitutions at site {parsed.sites[parsed.site[entry]]}. Keep one of them."
        )


def sequence_matrix(sequences: Iterable[object], where: Where) -> np.ndarray:
    """Letter codes of aligned sequences, rows × sites."""
    text = pc.utf8_trim_whitespace(_strings(sequences))
    lengths = pc.utf8_length(text).to_numpy()
    usual = int(np.bincount(lengths, minlength=1).argmax())
    if len(odd := np.flatnonzero((lengths != usual) | (lengths == 0))):
        raise InputError(
            f"{where(odd[0])}: the sequence has {lengths[odd[0]]} letters, and most have {usual}. "
            "Align the sequences, with - for gaps, or remove the row."
        )
    codes = letter_codes("".join(text.to_pylist())).reshape(len(text), usual)
    if codes.min(initial=0) < 0:
        row, site = np.argwhere(codes < 0)[0]
        raise InputError(
            f"{where(row)}: letter {site + 1} of the sequence is {text[row].as_py()[site]!r}, "
            "which is not an amino acid, * or -. Correct or remove the row."
        )
    return codes
