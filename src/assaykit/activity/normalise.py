"""Log-normalised counts of cells and spots, computed a block at a time and kept sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from assaykit import notices
from assaykit.activity.genes import GeneMatch
from assaykit.errors import InputError
from assaykit.io.matrix import Matrix, read_rows
from assaykit.io.scale import CENTRED, check_stray_features, examined_values, infer_scale

_CELLS_EXAMINED = 200
# How much totals may vary, by base. Logs are often saved with two decimals. Taken as no logs
# (None), they must fit closely, as the sums of any dense logs are fairly even.
_TOLERANCES = {np.e: 0.01, 2.0: 0.01, None: 1e-4, 10.0: 0.01}


@dataclass(frozen=True)
class Counts:
    """An input's values as counts. Logs in ``log_base`` are undone; logs that cannot be
    (``stays_logged``) are passed on as they are.
    """

    values: Any
    log_base: float | None = None
    stays_logged: bool = False

    def read(self, span: slice) -> sparse.csr_matrix:
        block = sparse.csr_matrix(read_rows(self.values, span), dtype=np.float64)
        if self.log_base is None:
            return block
        counts = np.expm1(block.data * np.log(self.log_base))
        return sparse.csr_matrix((counts, block.indices, block.indptr), block.shape)

    @property
    def scale(self) -> str:
        return "log" if self.log_base or self.stays_logged else "counts"


def as_counts(matrix: Matrix) -> Counts:
    """Recognise counts, normalised values or their logs, so that nothing is logged twice."""
    values = examined_values(matrix)
    scale = infer_scale(values)
    if scale == CENTRED or (values < 0).any():
        raise InputError(
            f"{matrix.source} has negative values (down to {values.min():.3g}), as scaled data "
            "does. Choose counts or their logs with --layer, such as 'counts' or 'raw'."
        )
    if scale == "linear":
        check_stray_features(matrix)
    if scale != "log":
        return Counts(matrix.values)
    head = slice(0, _CELLS_EXAMINED)
    misfits = {base: _misfit(Counts(matrix.values, base).read(head)) for base in _TOLERANCES}
    if fitting := [base for base in misfits if misfits[base] < _TOLERANCES[base]]:
        return Counts(matrix.values, min(fitting, key=misfits.__getitem__))
    notices.warn(
        f"{matrix.source} holds logs that could not be traced back to counts, so they are used as "
        "they are. Counts (--layer) give scores that are comparable with published ones."
    )
    return Counts(matrix.values, stays_logged=True)


def _misfit(block: sparse.csr_matrix) -> float:
    """0 if each cell is whole multiples of its smallest value, or else how much totals vary."""
    cells = [row[row > 0] for row in np.split(block.data, block.indptr[1:-1])]
    cells = [cell for cell in cells if len(cell) and cell.max() > cell.min()]
    if not cells:
        return np.inf
    totals = np.array([cell.sum() for cell in cells])
    ratios = (np.unique(cell)[1:4] / cell.min() for cell in cells)
    whole = np.mean([np.abs(ratio - ratio.round()).max() < 2e-3 for ratio in ratios])
    if whole > 0.8:
        return 0
    return totals.std() / totals.mean() if len(cells) > 2 else np.inf


@dataclass(frozen=True)
class Normaliser:
    """log2(target × count / total + 1) of one input, on the genes of ``match``."""

    counts: Counts
    match: GeneMatch
    target: float

    def totals(self, block: sparse.csr_matrix) -> np.ndarray:
        return block @ self.match.counted.astype(float)

    def shared(self, block: sparse.csr_matrix) -> sparse.csr_matrix:
        return block @ (self.match.averaging if self.counts.stays_logged else self.match.selection)

    def logs(self, block: sparse.csr_matrix) -> sparse.csr_matrix:
        shared = self.shared(block)
        if not self.counts.stays_logged:
            totals = self.totals(block)
            shared.data *= np.repeat(
                self.target / np.where(totals > 0, totals, 1), np.diff(shared.indptr)
            )
            shared.data += 1
            np.log2(shared.data, out=shared.data)
        return shared


@dataclass(frozen=True)
class NormalisedCells:
    """The kept cells of all inputs as one matrix, whose rows are computed when sliced."""

    inputs: list[Normaliser]
    kept: list[np.ndarray]
    nnz: int

    @property
    def shape(self) -> tuple[int, int]:
        return sum(map(len, self.kept)), len(self.inputs[0].match.rows)

    def __getitem__(self, span: slice) -> sparse.csr_matrix:
        start, stop, _ = span.indices(self.shape[0])
        parts = []
        for source, kept in zip(self.inputs, self.kept, strict=True):
            if len(rows := kept[max(start, 0) : max(stop, 0)]):
                block = source.counts.read(slice(int(rows[0]), int(rows[-1]) + 1))
                parts.append(
                    source.logs(block[rows - rows[0]] if block.shape[0] > len(rows) else block)
                )
            start, stop = start - len(kept), stop - len(kept)
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
