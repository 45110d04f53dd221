"""A folder with one file of counts for each sample, as one matrix."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.compute.blocks import map_blocks
from assaykit.errors import InputError, listing
from assaykit.io.files import suffix
from assaykit.io.matrix import FileLayout, Matrix, names_frame
from assaykit.io.provenance import RUN_FILE
from assaykit.io.quantifiers import check_one_measure, sample_of
from assaykit.io.runs import STAGING

# Gene tables come before the transcript tables that lie beside them.
_TOOLS = (
    *("quant.genes.sf", "quant.sf", "abundance.tsv", ".genes.results", ".isoforms.results"),
    *("readspergene.out.tab", "star_gene_counts.tsv"),
)
_EXTENSIONS = (".counts", ".count", ".htseq", ".txt", ".tsv", ".tab", ".tabular", ".csv", ".out")


def sample_files(folder: Path) -> list[Path]:
    """A known tool's files in a folder or its subfolders, or else its commonest kind of table."""
    found = (file for depth in ("[!.]*", "[!.]*/[!.]*") for file in sorted(folder.glob(depth)))
    files = [file for file in found if file.is_file() and not _is_output(file.parent)]
    if any("barcodes." in file.name for file in files):
        files = []  # Single cells, whose matrix is missing or lies deeper.
    for ending in _TOOLS:
        if alike := [f for f in files if f.name.lower().removesuffix(".gz").endswith(ending)]:
            return alike
    kinds = [(suffix(file), len(file.parts)) for file in files]
    for usual, _ in Counter(kind for kind in kinds if kind[0] in _EXTENSIONS).most_common(1):
        return [file for file, kind in zip(files, kinds, strict=True) if kind == usual]
    raise InputError(
        f"{folder} holds no matrix.mtx, 10x .h5, CosMx exprMat_file.csv, or files of counts for "
        "each sample. Give the path of the matrix."
    )


def _is_output(folder: Path) -> bool:
    return (folder / RUN_FILE).exists() or (folder / STAGING).exists()


def read_samples(folder: Path, read: Callable[[Path], Matrix]) -> Matrix:
    """A folder's samples as one matrix, in the first one's order of genes."""
    files, rows, labels, first = sample_files(folder), [], [], None
    for sample in map_blocks(partial(_one_sample, read), files, label="Reading"):
        first = first or sample
        rows.append(_in_order_of(first, sample))
        labels.append(sample.obs)
    assert first is not None
    obs = pd.concat(labels)
    # A column that every file calls "count" or "VALUE" names no sample.
    if obs.index.has_duplicates:
        obs.index = names_frame(sample_of(file.absolute()) for file in files).index
    for name in obs.index[obs.index.duplicated()]:
        one, other, *_ = compress(files, obs.index == name)
        raise InputError(f"{one} and {other} both hold {name!r}. Rename one.")
    check_one_measure(obs.index, folder)
    _report_unread(folder, files)
    obs.attrs["source"] = str(folder)
    layout = FileLayout(".tsv", True, corner=first.layout.corner)
    return replace(first, values=np.array(rows), obs=obs, source=str(folder), layout=layout)


def _one_sample(read: Callable[[Path], Matrix], file: Path) -> Matrix:
    rule = "Its folder is read as one file for each sample"
    try:
        sample = read(file)
    except InputError as error:
        raise InputError(f"{error} {rule}; if this is none, move it out.") from error
    if len(sample.obs) > 1:
        raise InputError(
            f"{file} holds several samples ({listing(sample.obs.index, 3)}). {rule}; give that "
            "file's path, or move it out."
        )
    return sample


def _in_order_of(first: Matrix, sample: Matrix) -> np.ndarray:
    genes = sample.var.index
    if genes.equals(first.var.index):
        return sample.values[0]
    odd = genes.symmetric_difference(first.var.index)
    if len(odd) or genes.has_duplicates or first.var.index.has_duplicates:
        raise InputError(
            f"{first.source} and {sample.source} list different genes ({listing(odd, 3)}). "
            "Count all samples against one annotation, and keep other files elsewhere."
        )
    return sample.values[0][genes.get_indexer(first.var.index)]


def _report_unread(folder: Path, files: list[Path]) -> None:
    """A sample whose job failed, or whose file is named unlike the rest, must not vanish."""
    read = {file.relative_to(folder).parts[0] for file in files}
    # Tools leave logs and other tables under a sample's name.
    of_a_sample = re.compile("|".join(rf"{re.escape(sample_of(f))}(?![a-z\d])" for f in files))
    unread = [
        entry.name
        for entry in sorted(folder.glob("[!.]*"))
        if (suffix(entry) in _EXTENSIONS or (entry.is_dir() and not _is_output(entry)))
        and not (entry.name in read or of_a_sample.match(entry.name))
    ]
    notices.dropped("files and folders unlike the samples'", len(unread), listing(unread))
