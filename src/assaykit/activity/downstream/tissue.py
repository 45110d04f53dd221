"""Activity and expression over the same spots, and which proteins' two fields go together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from assaykit import notices
from assaykit.activity.downstream.ligands import Reading, ligand_expression, ligand_names
from assaykit.activity.downstream.scores import (
    Sheet,
    find_proteins,
    finite_rows,
    read_scores,
    recorded_counts,
    recorded_reading,
    signature_groups,
)
from assaykit.activity.downstream.shifts import DRAWS, MIN_POINTS, Lattice, shift_test
from assaykit.activity.downstream.slides import Geometry, Layout, lay_out
from assaykit.activity.inference import oriented
from assaykit.activity.inputs import joint_obs, joint_obsm, named_inputs
from assaykit.activity.positions import with_positions
from assaykit.activity.single_cells import CELL_TARGET
from assaykit.compute.blocks import map_blocks, spans
from assaykit.errors import InputError, UsageError, check_keywords, listing
from assaykit.io.matrix import Matrix
from assaykit.io.reading import read_matrix
from assaykit.stats.groups import fdr

MIN_CORRELATION = 0.05
DEFAULT_FDR = 0.01
_BLOCK_VALUES = 2**16


class TissueOptions(Geometry, Reading, total=False):
    """Keywords that all tissue analyses take; the reference explains each."""

    samples: Sheet
    seed: int


@dataclass(frozen=True)
class Tissue:
    """``activity`` is max(z, 0) and ``expression`` log-normalised counts, proteins × spots.
    ``depth`` has each spot's total and its number of detected genes.
    """

    activity: np.ndarray
    expression: sparse.csr_matrix
    depth: np.ndarray
    groups: pd.Series
    obs: pd.DataFrame
    layout: Layout
    seed: int

    @property
    def proteins(self) -> pd.Index:
        return self.groups.index

    def blocks(self, crowding: int = 1) -> list[slice]:
        """Proteins whose fields on a slide fit in a core's cache; fewer if each has many tests."""
        spots = max(len(self.obs) // 32, *(len(slide.rows) for slide in self.layout.slides))
        return spans(len(self.proteins), _BLOCK_VALUES // max(spots, crowding * DRAWS))


def check_fdr(level: float) -> None:
    if not 0 < level <= 1:
        raise UsageError(f"--fdr must be above 0 and at most 1, not {level}.")


def read_tissue(
    scores: Any, expression: Any, options: TissueOptions, only: list[str] | None = None
) -> Tissue:
    """Join scores to counts by spot, for the proteins (or ``only`` some) whose gene is measured."""
    check_keywords(options, TissueOptions.__annotations__)
    if isinstance(scores, list | tuple | dict):
        raise UsageError("Give one run. `activity spots` scores several slides together.")
    matrix = read_scores(scores, options.get("samples"))
    record = matrix.provenance or {}
    if record.get("unit") == "groups" or record.get("command") == "activity bulk":
        raise InputError(
            f"{matrix.source} holds scores of samples or groups. This analysis needs one for each "
            "spot or cell: run `assaykit activity spots` without --average-by."
        )
    reading = recorded_reading(record, options)
    wanted = pd.Index(find_proteins(only, matrix.var.index)) if only else matrix.var.index
    names = ligand_names(matrix.var.index, reading["gene_map"])[0]
    inputs = named_inputs(recorded_counts(record) if expression is None else expression)
    counts = {
        name: oriented(read_matrix(item, layer=reading["layer"]), names)
        for name, item in inputs.items()
    }
    matrix, rows = _joined(matrix, counts)
    layout = lay_out(with_positions(matrix), options)
    target = record.get("scale_factor", CELL_TARGET)
    proteins, logs, depth = ligand_expression(
        [*counts.values()], wanted, reading["gene_map"], target=target
    )
    unmeasured = wanted.difference(proteins, sort=False)
    if only and len(unmeasured):
        raise InputError(f"The gene of {listing(unmeasured)} is not measured. Choose another.")
    notices.dropped("proteins whose gene is not measured", len(unmeasured), listing(unmeasured, 3))
    columns = matrix.var.index.get_indexer(proteins)
    activity = np.empty((len(proteins), len(rows)), np.float32)

    def fill(span: slice) -> None:
        activity[:, span] = np.maximum(finite_rows(matrix, span)[:, columns].T, 0)

    list(map_blocks(fill, spans(len(rows), 2**19 // matrix.shape[1])))
    groups = signature_groups(matrix.var)[proteins]
    logs, seed = logs[rows].T.tocsr(), options.get("seed", 0)
    return Tissue(activity, logs, depth[rows], groups, matrix.obs, layout, seed)


def _joined(scores: Matrix, counts: dict[str, Matrix]) -> tuple[Matrix, np.ndarray]:
    """The scores with the counts' annotations, and the row of the counts for each."""
    if any(matrix.provenance == scores.provenance for matrix in counts.values()):
        raise InputError("The expression holds the scores again. Give the counts that were scored.")
    obs = joint_obs(counts, prefix=True)
    if obs.index.equals(scores.obs.index):
        rows = np.arange(len(obs))
    elif obs.index.has_duplicates:
        repeats = listing(obs.index[obs.index.duplicated()].unique(), 3)
        raise InputError(f"The expression repeats {repeats}. Give each spot its own name.")
    elif ((rows := obs.index.get_indexer(scores.obs.index)) < 0).any():
        raise InputError(
            f"The expression has no counts for {listing(scores.obs.index[rows < 0], 3)}; it has "
            f"{listing(obs.index, 3)}. Give the files that were scored, under the same names."
        )
    joined = scores.obs.copy()
    for name in obs.columns.difference(joined.columns, sort=False):
        joined[name] = obs[name].array[rows]
    obsm = joint_obsm([*counts.values()], rows) | scores.obsm
    return replace(scores, obs=joined, obsm=obsm), rows


def neighbour_correlations(tissue: Tissue, level: float = DEFAULT_FDR) -> pd.DataFrame:
    """Test each protein's activity against its expression in the neighbours, given depth."""
    radius, rng = tissue.layout.radius, np.random.default_rng(tissue.seed)
    slides = [
        (
            slide.rows,
            slide.weights(radius),
            Lattice(slide.points, tissue.depth[slide.rows], radius, rng),
        )
        for slide in tissue.layout.slides
        if len(slide.rows) >= MIN_POINTS
    ]
    if not slides:
        raise InputError(f"No slide has {MIN_POINTS} spots, the fewest that can be tested.")

    def add_up(span: slice) -> np.ndarray:
        activity, expression = tissue.activity[span], tissue.expression[span].toarray()
        own = np.arange(len(activity))
        return sum(
            lattice.sums(activity[:, rows], (weights @ expression[:, rows].T).T, own)
            for rows, weights, lattice in slides
        )  # type: ignore[return-value]

    sums = np.hstack(list(map_blocks(add_up, tissue.blocks(), label="Correlating")))
    r, size, pvalue = shift_test(sums)
    table = pd.DataFrame({"r": r, "effective_n": size, "pvalue": pvalue, "padj": fdr(pvalue)})
    table["significant"] = (table["r"] > MIN_CORRELATION) & (table["padj"] < level)
    table.insert(0, "protein", tissue.proteins)
    return table.assign(group=tissue.groups.to_numpy())
