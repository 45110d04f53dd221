"""The tables of read counters: one file for each sample, or several measures of each sample."""

import re
from collections.abc import Iterable

import numpy as np

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.io.files import PathLike
from assaykit.io.grid import Grid
from assaykit.io.layout import NUMBER, name_key
from assaykit.io.roles import ROW_NAMES

STRANDS = ["unstranded", "stranded_first", "stranded_second"]
# Reads that HTSeq and STAR could give to no gene.
COUNTERS = (
    r"^((__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous))$"
)

# Best first: Salmon's, kallisto's and RSEM's counts, any other counts, then normalised values.
_COUNTS = ("numreads", "est_counts", "expected_count", "read_?counts?", "raw_?counts?", "counts?")
_DETECTION = "detection.?p.?val(?:ue)?"
_MEASURES = (
    *(*_COUNTS, "tpm", "cpm", "fpkm", "rpkm", "norm(?:ali[sz]ed)?_?counts?"),
    *("(?:max)?lfq.intensity", "intensity", "ibaq", "avg_signal", _DETECTION),
)
_MEASURE = "|".join(f"(?P<rank{rank}>{measure})" for rank, measure in enumerate(_MEASURES))
_MEASURE_LAST = re.compile(rf"(?P<sample>.*?)(^|[._: -])(?:{_MEASURE})", re.IGNORECASE)
_MEASURE_FIRST = re.compile(rf"(?:{_MEASURE})[._: -](?P<sample>.+)", re.IGNORECASE)
# What tools add to the name of a sample's file. Extensions need their dot: knock_out is a name.
_FILE_ENDING = re.compile(
    r"(\.(gz|bz2|xz|zip|txt|tsv|csv|tab|tabular|out|sf|rnk|bam|sam|cel)"
    r"|(^|[._-]+)(sorted|sortedbycoord|markdup|dedup|results|genes?|isoforms|rsem|htseq|star"
    r"|featurecounts|counts?|quant|abundance|rna_seq|augmented)|[._-]*(readspergene|aligned))$",
    re.IGNORECASE,
)
_STRANDED_SHARE = 0.8


def sample_of(file: PathLike) -> str:
    """The sample that a file of reads or counts is named after.

    >>> sample_of("star/A1_ReadsPerGene.out.tab"), sample_of("salmon/A2/quant.sf")
    ('A1', 'A2')
    """
    parts = re.split(r"[/\\]", str(file))
    for name in reversed(parts):
        while ending := _FILE_ENDING.search(name):
            name = name[: ending.start()]
        if name:
            # GEO puts its accession before the name of each file.
            return re.sub(r"(?i)^(gsm\d+)_.*", r"\1", name)
    return parts[-1]


def with_header(grid: Grid) -> Grid:
    """The grid, with column names if it is HTSeq's or STAR's, or any list of one number a gene."""
    first, *middle, last = grid.names if len(grid.names) > 1 else ("", "")
    if first == "N_unmapped" and len(middle) == 2:
        names = STRANDS
    elif (
        NUMBER.fullmatch(last)
        and name_key(first) not in ("", *ROW_NAMES)
        and not any(NUMBER.fullmatch(cell) for row in grid.first_rows[:9] for cell in row[1:-1])
    ):
        attributes = ["gene_name", *(f"attribute_{at}" for at in range(2, len(grid.names)))]
        names = [*attributes[: len(middle)], sample_of(grid.path.absolute())]
    else:
        return grid
    headless = Grid(grid.path, header=False)
    headless.take_rows(len(grid.titles))
    headless.names = ["gene", *names]
    return headless


def one_measure(grid: Grid, names: dict[int, str]) -> tuple[dict[int, str], bool]:
    """The columns to read, each with its sample's name, and whether they are known to be counts.

    Of a sample's counts, TPM and FPKM, which would pass for three samples, the counts are kept.
    """
    if set(STRANDS) <= set(names.values()):
        return {grid.names.index(strand): strand for strand in STRANDS}, True
    measures: dict[int, dict[int, str]] = {}
    for at, name in names.items():
        if found := _measure_in(name):
            rank = next(n for n in range(len(_MEASURES)) if found[f"rank{n}"])
            measures.setdefault(rank, {})[at] = found["sample"]
    for best, kept in sorted(measures.items()):
        later = (measures[rank] for rank in measures if rank > max(best, len(_COUNTS) - 1))
        if any(set(kept.values()) & set(other.values()) for other in later):
            if not any(kept.values()):
                return {min(kept): sample_of(grid.path.absolute())}, best < len(_COUNTS)
            kept, holds_counts = (
                {at: name for at, name in kept.items() if name},
                best < len(_COUNTS),
            )
            break
    else:
        detection = measures.get(_MEASURES.index(_DETECTION), {})
        kept, holds_counts = {at: names[at] for at in names if at not in detection} or names, False
        check_one_measure(kept.values() if measures else (), grid.path)
    others = [name for at, name in names.items() if at not in kept]
    notices.dropped("columns with other measures of the samples", len(others), listing(others, 3))
    return kept, holds_counts


def _measure_in(name: str) -> re.Match[str] | None:
    return _MEASURE_LAST.fullmatch(name) or _MEASURE_FIRST.fullmatch(name)


def check_one_measure(names: Iterable[str], source: PathLike) -> None:
    """Refuse samples such as ``A`` and ``A_tpm``, which may be one sample or two."""
    seen: dict[str, str] = {}
    for name in names:
        found = _measure_in(name)
        if (twin := seen.setdefault((found and found["sample"]) or name, name)) != name:
            raise InputError(
                f"{source} holds {twin!r} and {name!r}, which look like two measures of one "
                "sample. Keep one measure or, if they are different samples, rename them."
            )


def strand_of(counts: np.ndarray) -> int:
    """Which of STAR's three columns fits the library: a strand that has most reads, or neither."""
    _, first, second = np.nansum(counts, axis=0)
    is_stranded = max(first, second) > _STRANDED_SHARE * (first + second)
    return 1 + int(second > first) if is_stranded else 0
