"""Tables with a row for each site: numbering maps and wildtypes."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.epistasis.notation import LETTERS, Substitutions, Where, letter_codes, site_label
from assaykit.errors import InputError
from assaykit.io.columns import MISSING, find_column, optional_column, place
from assaykit.io.files import PathLike, read_text, suffix
from assaykit.io.tables import read_table

FASTA_SUFFIXES = (".fa", ".faa", ".fas", ".fasta", ".afa", ".aln")


def _site_labels(table: pd.DataFrame, column: str) -> list[str]:
    """A column of sites; blanks stay blank."""
    sites = []
    for row, text in enumerate(table[column].fillna("")):
        try:
            sites.append("" if str(text).lower() in MISSING else site_label(text))
        except InputError as error:
            raise InputError(f"{place(table, row, column)}: {error}") from None
    if (repeated := pd.Index(sites).duplicated() & (np.array(sites) != "")).any():
        row = int(repeated.argmax())
        raise InputError(f"{place(table, row, column)} repeats site {sites[row]}. Keep one row.")
    return sites


def renumbered(
    parsed: Substitutions, path: PathLike, where: Where
) -> tuple[Substitutions, np.ndarray]:
    """Substitutions in the shared numbering, and a mask of the rows that have a place in it."""
    table = read_table(path, expect=["sequential_site", "reference_site"])
    own = _site_labels(table, find_column(table, "sequential_site", "site"))
    shared = np.array(_site_labels(table, find_column(table, "reference_site")), object)
    rows = {site: row for row, site in enumerate(own)}
    position = np.array([rows.get(site, -1) for site in parsed.sites], np.int64)

    def refuse(bad: np.ndarray, problem: Callable[[int], str]) -> None:
        if bad.any():
            entry = int(bad.argmax())
            raise InputError(
                f"{where(parsed.row[entry])}: {parsed.name(entry)} {problem(entry)}. Check that "
                "the map belongs to this file, and that the file is not renumbered already."
            )

    refuse(position[parsed.site] < 0, lambda entry: f"is at a site that {path} does not list")
    if name := optional_column(table, "sequential_wt"):
        expected = letter_codes("".join(f"{text:1.1}" for text in table[name]))[
            position[parsed.site]
        ]
        refuse(
            (expected >= 0) & (expected != parsed.wildtype),
            lambda entry: f"is at a site where {path} has the wildtype {LETTERS[expected[entry]]}",
        )
    unplaced = (shared[position] == "")[parsed.site]
    placed = ~parsed.rows_with(unplaced)
    notices.dropped("rows that touch a site with no shared number", (~placed).sum())
    return parsed.entries(~unplaced).renamed([site or "0" for site in shared[position]]), placed


def read_wildtypes(path: PathLike, *, first_site: int = 1) -> dict[str, dict[str, str]]:
    """Read each condition's wildtype letters, by site.

    The file is an aligned FASTA named by condition, whose first column is ``first_site``; or a
    table with ``site`` and a column per condition, optionally prefixed ``wildtype_``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "wildtypes.fasta")
    ...     _ = path.write_text(">Delta\\nMF\\n")
    ...     read_wildtypes(path)
    {'Delta': {'1': 'M', '2': 'F'}}
    """
    if suffix(path) in FASTA_SUFFIXES:
        before, *records = ("\n" + read_text(path)).split("\n>")
        if before.strip() or not records:
            raise InputError(f"{path} is not FASTA: it must start with a line such as '>Delta'.")
        wildtypes = {}
        for record in records:
            title, _, lines = record.partition("\n")
            letters = enumerate("".join(lines.split()).upper(), first_site)
            wildtypes[title.strip()] = {str(site): letter for site, letter in letters}
        if len(wildtypes) < len(records) or len(set(map(len, wildtypes.values()))) > 1:
            raise InputError(
                f"{path} must hold one sequence per condition, all of one length. Align them, with "
                "- for gaps, or give a table of letters by site."
            )
        return wildtypes
    table = read_table(path, expect=["site"])
    sites = _site_labels(table, site := find_column(table, "site"))
    others = [name for name in table.columns if name != site]
    prefixed = [name for name in others if name.lower().startswith("wildtype_")]
    return {
        name[len("wildtype_") * bool(prefixed) :]: {
            label: text for label, text in zip(sites, table[name], strict=True) if label and text
        }
        for name in prefixed or others
    }
