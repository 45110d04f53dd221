"""A folder with one file of counts for each sample, as one matrix."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from assaykit.errors import InputError, listing
from assaykit.io.files import suffix
from assaykit.io.matrix import FileLayout, Matrix
from assaykit.io.provenance import RUN_FILE

# Gene tables come before the transcript tables that lie beside them.
_TOOLS = (
    *("quant.genes.sf", "quant.sf", "abundance.tsv", ".genes.results", ".isoforms.results"),
    *("readspergene.out.tab", "star_gene_counts.tsv"),
)
_EXTENSIONS = (".counts", ".count", ".htseq", ".txt", ".tsv", ".tab", ".tabular", ".csv", ".out")


def sample_files(folder: Path) -> list[Path]:
    """A known tool's files in a folder or its subfolders, or else its commonest kind of table."""
    found = (file for depth in ("[!.]*", "[!.]*/[!.]*") for file in sorted(folder.glob(depth)))
    files = [file for file in found if file.is_file() and not (file.parent / RUN_FILE).exists()]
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


def joined(samples: Iterable[Matrix], folder: Path) -> Matrix:
    """One-sample matrices as one, in the first one's order of genes."""
    sources: dict[str, str] = {}
    rows, labels, first = [], [], None
    for sample in samples:
        first = first or sample
        name, genes = sample.obs.index[0], sample.var.index
        if len(sample.obs) > 1:
            raise InputError(
                f"{folder} is read as one file for each sample, but {sample.source} holds several "
                f"({listing(sample.obs.index, 3)}). Give that file's path, or move it out."
            )
        if sources.setdefault(name, sample.source) != sample.source:
            raise InputError(f"{sources[name]} and {sample.source} both hold {name!r}. Rename one.")
        values = sample.values[0]
        if not genes.equals(first.var.index):
            odd = genes.symmetric_difference(first.var.index)
            if len(odd) or genes.has_duplicates:
                raise InputError(
                    f"{first.source} and {sample.source} list different genes ({listing(odd, 3)}). "
                    "Count all samples against one annotation, and keep other files elsewhere."
                )
            values = values[genes.get_indexer(first.var.index)]
        rows.append(values)
        labels.append(sample.obs)
    assert first is not None
    obs, layout = pd.concat(labels), FileLayout(".tsv", True, corner=first.layout.corner)
    obs.attrs["source"] = str(folder)
    return replace(first, values=np.array(rows), obs=obs, source=str(folder), layout=layout)
