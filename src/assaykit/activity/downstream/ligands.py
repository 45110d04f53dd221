"""The expression of the genes that encode the scored proteins."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from scipy import sparse

from assaykit.activity.cohort import blocks_of, normalisers
from assaykit.activity.genes import GeneMap, GeneNames
from assaykit.activity.normalise import Normaliser
from assaykit.compute.blocks import map_blocks
from assaykit.errors import InputError, listing
from assaykit.io.matrix import Matrix, first_cell

# CytoSig's names that are not the symbol of the protein's one gene. SecAct uses symbols.
GENE_OF = {
    "Activin A": "INHBA",
    "CD40L": "CD40LG",
    "GCSF": "CSF3",
    "GMCSF": "CSF2",
    "MCSF": "CSF1",
    "TNFA": "TNF",
    "TRAIL": "TNFSF10",
    "TWEAK": "TNFSF12",
}


class Reading(TypedDict, total=False):
    """Keywords that say how to read counts, as for ``cells`` and ``spots``."""

    layer: str | None
    gene_map: GeneMap | None


def ligand_names(proteins: pd.Index, gene_map: GeneMap | None) -> tuple[GeneNames, np.ndarray]:
    """The rule that finds the proteins' genes, and each protein's position among those genes."""
    positions, genes = pd.factorize(proteins.map(lambda name: GENE_OF.get(name, name)))
    return GeneNames(genes, gene_map, "match", min_shared=1), positions


def ligand_expression(
    matrices: Sequence[Matrix], proteins: pd.Index, gene_map: GeneMap | None, *, target: float
) -> tuple[pd.Index, sparse.csr_matrix, np.ndarray]:
    """The proteins whose gene is measured; its log2(target × share + 1), cells × proteins; and
    each cell's depth, as its total and its number of detected genes.
    """
    names, positions = ligand_names(proteins, gene_map)
    for matrix in matrices:
        if not names.is_recognised(matrix.var):
            raise InputError(
                f"{matrix.source} does not measure the gene of {listing(proteins, 3)}; it has "
                f"{listing(matrix.var.index, 3)}. A signature must be named after its protein's "
                "gene. For other identifiers, pass --gene-map."
            )
    sources = normalisers(matrices, names, target=target)

    def read(task: tuple[Matrix, Normaliser, slice]) -> Any:
        matrix, source, span = task
        block = source.counts.read(span)
        if block.nnz and not 0 <= block.data.min() <= block.data.max() < np.inf:
            where = first_cell(matrix, lambda cells: ~np.isfinite(cells) | (cells < 0))
            raise InputError(f"{where}. Counts cannot be missing or negative.")
        depth = np.column_stack([source.totals(block), np.diff((block > 0).indptr)])
        return source.logs(block).astype(np.float32), depth

    tasks = [
        (matrix, source, span)
        for matrix, source in zip(matrices, sources, strict=True)
        for span in blocks_of(matrix.values)
    ]
    blocks, depths = zip(*map_blocks(read, tasks, label="Reading"), strict=True)
    logs = sparse.vstack(blocks, format="csr")
    columns = pd.Index(sources[0].match.rows).get_indexer(positions)
    return proteins[columns >= 0], logs[:, columns[columns >= 0]], np.vstack(depths)
