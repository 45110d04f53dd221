"""Read tables of variants from users' files."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.epistasis.encoding import Wildtypes, letters_by_site, observed_wildtypes, wildtypes_of
from assaykit.epistasis.notation import (
    LETTERS,
    Substitutions,
    parse,
    sequence_matrix,
    site_order,
)
from assaykit.epistasis.site_tables import renumbered
from assaykit.epistasis.variant_table import COUNTS, FILE, FILE_ROW, ONLY_CONDITION, measured_rows
from assaykit.errors import InputError, listing, suggestion
from assaykit.io.columns import find_column, labels, numbers, optional_column, place
from assaykit.io.files import PathLike
from assaykit.io.tables import read_table

# What each column is called by default, in order of preference.
NAMES = {
    "substitutions": (
        *("aa_substitutions", "hgvs_pro", "aaMutations", "substitutions", "mutations"),
        *("mutation", "mutant", "variant"),
    ),
    "sequence": ("aa_seq", "sequence", "mutated_sequence", "x"),
    "score": ("func_score", "score", "fitness", "DMS_score", "medianBrightness", "y"),
    "condition": ("condition", "homolog"),
    "replicate": ("replicate", "library"),
    "weight": ("weight",),
    "pre_count": ("pre_count", "input_ct"),
    "post_count": ("post_count", "selected_ct"),
}
SPIKE_IN = "neut_standard"
THOUSANDS = r"[1-9]\d{0,2}\.\d{3}"


@dataclass(frozen=True)
class Columns:
    """The names of a file's columns, where they are not the usual ones."""

    substitutions: str | None = None
    sequence: str | None = None
    score: str | None = None
    condition: str | None = None
    replicate: str | None = None
    weight: str | None = None
    pre_count: str | None = None
    post_count: str | None = None

    @classmethod
    def of(cls, names: Mapping[str, str | None] | None) -> "Columns":
        for role in (names or {}).keys() - NAMES.keys():
            raise InputError(f"There is no kind of column {role!r}; {suggestion(role, NAMES)}")
        return cls(**(names or {}))

    def find(self, table: pd.DataFrame, role: str) -> str | None:
        if given := getattr(self, role):
            return find_column(table, given)
        taken = {optional_column(table, name) for name in astuple(self) if name}
        found = (optional_column(table, name) for name in NAMES[role])
        return next((name for name in found if name and name not in taken), None)

    def read(self, path: PathLike) -> pd.DataFrame:
        usual = [name for names in NAMES.values() for name in names]
        return read_table(path, expect=[*usual, *filter(None, astuple(self))])


def read_variants(
    path: PathLike,
    *,
    columns: Mapping[str, str | None] | None = None,
    condition: str | None = None,
    wildtypes: Wildtypes | str | None = None,
    first_site: int = 1,
    site_map: PathLike | None = None,
) -> pd.DataFrame:
    """Read a table of variants with scores or counts.

    Variants may be substitutions (``D614G N501Y``), MaveDB's ``hgvs_pro``, colon lists counted
    from 0 (``SA108D:SN144D``, which becomes ``A109D N145D``), or full sequences as MAVE-NN and
    DiMSum write them. Rows without a score are left out and counted.

    Parameters
    ----------
    columns
        Names for any of ``substitutions``, ``sequence``, ``score``, ``condition``, ``replicate``,
        ``weight``, ``pre_count`` and ``post_count``, where the file's are unusual.
    condition
        The condition of every row, instead of a column.
    wildtypes, first_site
        For full sequences: the wildtype, or one by condition (by default the row marked as
        wildtype, or else the consensus), and the number of the first letter.
    site_map
        A table from ``sequential_site`` (the file's numbering) to ``reference_site``.

    Returns
    -------
    ``condition``, ``aa_substitutions`` and ``func_score``; also ``replicate``, ``weight``,
    ``pre_count``, ``post_count`` and the columns that :func:`score` uses, where the file has them.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "scores.csv")
    ...     _ = path.write_text("hgvs_pro,score\\np.=,0\\np.[Tyr91Leu;Lys199Ter],-2.5\\n")
    ...     read_variants(path).to_numpy().tolist()
    [['all', '', 0.0], ['all', 'Y91L K199*', -2.5]]
    """
    names = Columns.of(columns)
    variants = variants_of(
        names.read(path),
        names,
        condition=condition,
        wildtypes=wildtypes,
        first_site=first_site,
        site_map=site_map,
    )
    return with_measurements(variants).drop(columns=[FILE, FILE_ROW])


def with_measurements(variants: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a score, or counts where there are no scores."""
    source = variants[FILE].iloc[0]
    needed = ["func_score"] if "func_score" in variants else COUNTS
    if not set(needed) <= set(variants):
        raise InputError(
            f"{source} has no column of scores ({listing(NAMES['score'], 9)}), nor 'pre_count' "
            "and 'post_count'. Name yours with --score-column, or pair count files in a --design "
            "sheet."
        )
    return measured_rows(variants, needed).reset_index(drop=True)


def variants_of(
    table: pd.DataFrame,
    names: Columns,
    *,
    condition: str | None = None,
    unnamed: str = ONLY_CONDITION,
    wildtypes: Wildtypes | str | None = None,
    first_site: int = 1,
    site_map: PathLike | None = None,
) -> pd.DataFrame:
    """A file's table under our column names, with the file and row that each row came from."""
    source = table.attrs["source"]
    listed = None if names.sequence else names.find(table, "substitutions")
    sequences = None if listed else names.find(table, "sequence")
    if listed and (spiked := (table[listed] == SPIKE_IN).to_numpy()).any():
        notices.dropped("barcodes of the neutralisation standard", spiked.sum())
        table = table[~spiked]

    def where(row: int) -> str:
        return place(table, row)

    by_row = None if condition else names.find(table, "condition")
    condition_of = labels(table, by_row) if by_row else np.full(len(table), condition or unnamed)
    codes, conditions = pd.factorize(condition_of)
    found: dict[str, dict[str, str]] = {}
    if listed:
        parsed = parse(table[listed], where)
    elif sequences:
        parsed, found = _from_sequences(table, sequences, condition_of, wildtypes, first_site)
    else:
        raise InputError(
            f"{source} has no column of variants, such as 'aa_substitutions', 'hgvs_pro' or "
            f"'aa_seq'; it has {listing(table.columns, 8)}. Name yours with "
            "--substitutions-column or --sequence-column."
        )
    observed_wildtypes(parsed, codes, conditions.tolist(), where=where)
    placed = np.ones(len(table), bool)
    if site_map is not None:
        parsed, placed = renumbered(parsed, site_map, where)
        found = {}
    columns = {"condition": condition_of, "aa_substitutions": parsed.text()}
    columns |= _other_columns(table, names) | {FILE: source, FILE_ROW: table.index.to_numpy()}
    variants = pd.DataFrame(columns)[placed].reset_index(drop=True)
    if found:
        variants.attrs["wildtypes"] = found
    return variants


def read_counts(table: pd.DataFrame, name: str, *, allow_missing: bool = False) -> np.ndarray:
    """A column of counts, in which 1.500 above 37 would be fifteen hundred."""
    counts = numbers(table, name, allow_missing=allow_missing)
    if not (counts >= 1000).any():
        text = table[name].astype(str)
        dotted = text.str.contains(".", regex=False).to_numpy(bool)
        if dotted.any() and not dotted.all() and text[dotted].str.fullmatch(THOUSANDS).all():
            raise InputError(
                f"{place(table, int(dotted.argmax()), name)} holds {text[dotted].iloc[0]!r}, whose "
                "point may separate thousands. Save counts without thousands separators."
            )
    return counts


def _other_columns(table: pd.DataFrame, names: Columns) -> dict[str, np.ndarray]:
    columns = {}
    for role in ("score", "replicate", "weight", "pre_count", "post_count"):
        if name := names.find(table, role):
            read = read_counts if role in COUNTS else numbers
            columns["func_score" if role == "score" else role] = (
                labels(table, name)
                if role == "replicate"
                else read(table, name, allow_missing=True)
            )
    if "pre_count" in columns:
        for name in ("library", "selection"):
            if optional_column(table, name):
                columns[name] = labels(table, name)
    if "pre_count" in columns or optional_column(table, "count"):
        if name := optional_column(table, "n_codon_substitutions"):
            columns["n_codon_substitutions"] = numbers(table, name)
        elif name := optional_column(table, "codon_substitutions"):
            columns["n_codon_substitutions"] = table[name].str.count(r"\S+").to_numpy(float)
    return columns


def _from_sequences(
    table: pd.DataFrame,
    name: str,
    condition_of: np.ndarray,
    wildtypes: Wildtypes | str | None,
    first_site: int,
) -> tuple[Substitutions, dict[str, dict[str, str]]]:
    """The substitutions in aligned sequences, and each condition's wildtype by site."""
    letters = sequence_matrix(table[name], lambda row: place(table, row, name))
    sites = [str(first_site + position) for position in range(letters.shape[1])]
    codes, conditions = pd.factorize(condition_of)
    own = np.empty((len(conditions), len(sites)), np.int8)
    for number, condition in enumerate(conditions):
        given: Any = wildtypes
        if isinstance(wildtypes, Mapping):
            given = wildtypes_of(wildtypes, [condition]).get(condition)
        if given is None and wildtypes and len(wildtypes) == len(conditions) == 1:
            given = next(iter(wildtypes.values()))  # type: ignore[union-attr]
        if given is None:
            own[number] = _inferred_wildtype(table[codes == number], letters[codes == number])
            continue
        by_site = letters_by_site(condition, given)
        if len(by_site) != len(sites):
            raise InputError(
                f"The sequences in {table.attrs['source']} have {len(sites)} letters, but "
                f"{len(by_site)} of the wildtype of {condition!r} are known. Align them with the "
                "wildtype, or give variants as substitutions."
            )
        order = sorted(by_site, key=site_order)
        own[number] = [by_site[site] for site in order]
        sites = sites if isinstance(given, str) else order
    row, site = np.nonzero(letters != own[codes])
    parsed = Substitutions(len(table), sites, row, site, own[codes[row], site], letters[row, site])
    return parsed, {
        str(condition): {label: LETTERS[code] for label, code in zip(sites, row, strict=True)}
        for condition, row in zip(conditions, own, strict=True)
    }


def _inferred_wildtype(table: pd.DataFrame, letters: np.ndarray) -> np.ndarray:
    """The sequence that the file marks as the wildtype, or else a clear consensus."""
    if (mark := optional_column(table, "WT")) and (
        marked := table[mark].str.lower() == "true"
    ).any():
        return letters[marked.to_numpy(bool).argmax()]
    distance = optional_column(table, "Nham_aa", "dist")
    distances = numbers(table, distance) if distance else None
    if distances is not None and (distances == 0).any():
        return letters[distances.argmin()]
    votes = np.array([np.bincount(site, minlength=len(LETTERS)) for site in letters.T])
    consensus = votes.argmax(axis=1)
    if distances is None:
        is_clear = (votes.max(axis=1) > 0.5 * len(letters)).all() and len(letters) >= 10
    else:
        is_clear = ((letters != consensus.astype(np.int8)).sum(axis=1) == distances).all()
    if not is_clear:
        raise InputError(
            f"{table.attrs['source']} holds full sequences, but marks no wildtype and has no clear "
            "consensus. Give the wildtype with --wildtypes."
        )
    return consensus
