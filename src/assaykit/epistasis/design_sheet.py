"""Several files as one table of variants, described by their own columns or a design sheet."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.epistasis.readers import Columns, read_counts, variants_of, with_measurements
from assaykit.epistasis.variant_table import FILE, FILE_ROW, ONLY_CONDITION
from assaykit.errors import InputError, UsageError, listing
from assaykit.io.columns import find_column, labels, optional_column, place
from assaykit.io.files import PathLike
from assaykit.io.tables import read_table

PATH_COLUMNS = ("file", "pre_file", "post_file", "site_map")


@dataclass(frozen=True)
class Source:
    """A file of scores or counts, or a pair of count files, and what the sheet says of it."""

    file: Path
    post_file: Path | None = None
    site_map: Path | None = None
    condition: str | None = None
    replicate: str | None = None


def list_sources(files: PathLike | Sequence[PathLike], design: PathLike | None) -> list[Source]:
    """The design sheet's rows (those of ``files``, if any are given), or else the files."""
    given = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    if len({file.resolve() for file in given}) < len(given):
        raise UsageError("A file is given twice; give each once.")
    if design is None:
        if not given:
            raise UsageError("Give files of variants, or a sheet that lists them with --design.")
        return [Source(file) for file in given]
    sheet = read_table(design, expect=[*PATH_COLUMNS, "condition", "replicate"])
    names = {name: optional_column(sheet, name) for name in PATH_COLUMNS}
    if not names["pre_file"]:
        find_column(sheet, "file")
    described = {
        name: labels(sheet, name, allow_missing=False) if optional_column(sheet, name) else None
        for name in ("condition", "replicate")
    }

    def path(row: int, kind: str) -> Path | None:
        column = names[kind]
        if column is None or not (text := str(sheet[column].iloc[row]).replace("\\", "/")):
            return None
        beside = Path(design).parent / text
        named = [
            file for file in given if file.as_posix().endswith(f"/{text}") or str(file) == text
        ]
        if not beside.is_file() and len(named) != 1:
            raise InputError(
                f"{place(sheet, row, column)}: {beside} does not exist. Paths in the sheet start "
                "from the sheet's own folder."
            )
        return beside if beside.is_file() else named[0]

    sources = []
    for row in range(len(sheet)):
        file, pre, post, site_map = (path(row, kind) for kind in PATH_COLUMNS)
        first = file or pre
        if first is None or bool(pre) != bool(post) or (file and pre):
            raise InputError(
                f"{place(sheet, row)} must have either a 'file', or a 'pre_file' and a 'post_file'."
            )
        facts = {name: None if v is None else v[row] for name, v in described.items()}
        if (source := Source(first, post, site_map, **facts)) in sources:
            raise InputError(f"{place(sheet, row)} repeats an earlier row. Remove it.")
        sources.append(source)
    return _only(sources, given, design) if given else sources


def _only(sources: list[Source], files: list[Path], design: PathLike) -> list[Source]:
    wanted = {file.resolve() for file in files}
    own = [{path.resolve() for path in (one.file, one.post_file) if path} for one in sources]
    if unlisted := wanted.difference(*own):
        raise InputError(f"{design} has no row for {listing(sorted(unlisted))}. Add one for each.")
    kept = [source for source, paths in zip(sources, own, strict=True) if paths & wanted]
    notices.dropped("design rows whose files were not given", len(sources) - len(kept))
    return kept


def input_files(sources: Sequence[Source]) -> list[Path]:
    paths = (path for one in sources for path in (one.file, one.post_file, one.site_map) if path)
    return list(dict.fromkeys(paths))


def read_design(
    design: PathLike, *, columns: Mapping[str, str | None] | None = None, **reading: Any
) -> pd.DataFrame:
    """Read every file that a design sheet lists into one table, for ``score`` or ``fit``.

    Each row of the sheet has a ``file``, or a ``pre_file`` and a ``post_file`` of counts, and
    optionally its ``condition``, ``replicate`` and ``site_map``. Paths start from the sheet's
    folder. Other options are those of :func:`read_variants`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as name:
    ...     folder = pathlib.Path(name)
    ...     _ = (folder / "a.csv").write_text("aa_substitutions,func_score\\nA1C,-1\\n")
    ...     _ = (folder / "design.csv").write_text("file,condition\\na.csv,Delta\\n")
    ...     read_design(folder / "design.csv")["condition"].tolist()
    ['Delta']
    """
    return read_sources(list_sources([], design), Columns.of(columns), **reading)


def read_sources(sources: Sequence[Source], names: Columns, **reading: Any) -> pd.DataFrame:
    tables = []
    wildtypes: dict[str, dict[str, str]] = {}
    stems = [source.file.name.removesuffix(".gz").rsplit(".", 1)[0] for source in sources]
    if len(set(stems)) < len({source.file for source in sources}):
        stems = [str(source.file) for source in sources]
    # Files that nothing describes are different conditions; a sheet says so if it means that.
    undescribed = len(sources) > 1 and not any(one.replicate or one.post_file for one in sources)
    for number, (source, stem) in enumerate(zip(sources, stems, strict=True), 1):
        options = {"unnamed": stem if undescribed else ONLY_CONDITION, **reading}
        options |= {"site_map": source.site_map} if source.site_map else {}
        options |= {"condition": source.condition} if source.condition else {}
        if source.post_file:
            table = _paired(source.file, source.post_file, names, options)
        else:
            table = with_measurements(variants_of(names.read(source.file), names, **options))
        wildtypes |= table.attrs.pop("wildtypes", {})
        if source.replicate:
            table["replicate"] = source.replicate
        if "pre_count" in table and len(sources) > 1:  # Each file has its own depth of reads.
            within = ": " + table["selection"] if "selection" in table else ""
            table["selection"] = f"{number} ({(source.post_file or source.file).name})" + within
        tables.append(table)
    variants = pd.concat(_with_same_columns(tables), ignore_index=True)
    variants.attrs = {"wildtypes": wildtypes} if wildtypes else {}
    return variants


def _with_same_columns(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Refuse files that disagree on what they measure, and fill in what does not matter."""
    for name in ("func_score", "replicate", "weight"):
        has = [name in table for table in tables]
        if any(has) and not all(has):
            having, lacking = (tables[has.index(value)][FILE].iloc[0] for value in (True, False))
            raise InputError(
                f"{having} has a column of {name} and {lacking} has none. Give it in all files "
                "or in none."
            )
    blanks = {"library": "1", "n_codon_substitutions": 0}
    blanks = {name: value for name, value in blanks.items() if any(name in t for t in tables)}
    return [table.assign(**{k: v for k, v in blanks.items() if k not in table}) for table in tables]


def _paired(pre: Path, post: Path, names: Columns, options: Mapping[str, Any]) -> pd.DataFrame:
    """Counts before and after selection, joined by barcode, or else by variant."""
    files = names.read(pre), names.read(post)
    by_barcode = all(optional_column(table, "barcode") for table in files)
    parts = []
    for role, other, table in zip(
        ("pre_count", "post_count"), ("post_count", "pre_count"), files, strict=True
    ):
        counted = find_column(table, getattr(names, role) or "count", role)
        counts = pd.Series(read_counts(table, counted), table.index)
        if (counts < 0).any():
            at = int(np.argmax(counts < 0))
            raise InputError(f"{place(table, at, counted)} holds a negative count. Correct it.")
        own = Columns(names.substitutions, names.sequence, condition=names.condition)
        part = variants_of(table, own, **options).drop(columns="func_score", errors="ignore")
        part[role], part[other] = counts[part[FILE_ROW]].to_numpy(), 0.0
        if by_barcode:
            part["barcode"] = table[find_column(table, "barcode")][part[FILE_ROW]].to_numpy()
        parts.append(part)
    both = pd.concat(parts, ignore_index=True)
    if "n_codon_substitutions" in both:
        both["n_codon_substitutions"] = both["n_codon_substitutions"].fillna(0)
    keys = ["barcode"] if by_barcode else ["aa_substitutions", "n_codon_substitutions"]
    groups = both.groupby(
        [k for k in ("condition", "replicate", *keys) if k in both], sort=False, dropna=False
    )
    number = groups.ngroup().to_numpy()
    first = np.unique(number, return_index=True)[1]
    written = both["aa_substitutions"].to_numpy(object)
    if len(clash := np.flatnonzero(written != written[first][number])):
        rows = both.iloc[[clash[0], first[number[clash[0]]]]]
        places = [f"{r[FILE]}, row {r[FILE_ROW]}" for _, r in rows.iterrows()]
        raise InputError(
            f"{places[0]} and {places[1]} give the barcode {rows['barcode'].iloc[0]!r} different "
            "substitutions. Pair count files of the same library."
        )
    if len(first) == len(both):
        raise InputError(
            f"{pre} and {post} share no variant. Pair count files of the same library."
        )
    sums = {name: np.bincount(number, both[name]) for name in ("pre_count", "post_count")}
    return both.iloc[first].assign(**sums).reset_index(drop=True)
