"""A bounded view of a study: its leading principal components, and the variance of its groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit.expression.values import in_memory, select_rows
from assaykit.report.figures import MAX_POINTS, thinned
from assaykit.stats.axes import principal_axes
from assaykit.stats.moments import group_moments, membership, moments

MAX_GENES = 1_000
PCA_GENES = 500
PCA_METHOD = (
    f"PCA used up to {PCA_GENES} genes: the most variable of up to {MAX_GENES:,} random ones."
)


@dataclass(frozen=True)
class Sketch:
    """The values of at most 5,000 samples and 1,000 genes, drawn at random, and their positions."""

    rows: NDArray[np.intp]
    genes: NDArray[np.intp]
    values: NDArray[Any]
    whole_shape: tuple[int, int]

    @classmethod
    def of(cls, values: Any) -> "Sketch":
        rows, genes = thinned(values.shape[0], MAX_POINTS), thinned(values.shape[1], MAX_GENES)
        if isinstance(values, np.ndarray):
            return cls(rows, genes, values[np.ix_(rows, genes)], values.shape)
        return cls(rows, genes, in_memory(select_rows(values, rows), genes=genes), values.shape)

    def describe(self) -> str:
        """A sentence on what was drawn, or nothing if all was."""
        parts = zip(self.values.shape, self.whole_shape, ("samples", "genes"), strict=True)
        drawn = [f"{some:,} of {all_:,} {what}" for some, all_, what in parts if some < all_]
        return f"From a random {' and '.join(drawn)}." if drawn else ""

    def components(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each sample on two principal axes, and those axes' shares of the variance.

        As is usual, the axes are those of the most variable genes.
        """
        spread = moments(self.values)
        genes = np.sort(np.argsort(-spread.squares, kind="stable")[:PCA_GENES])
        centred = np.subtract(self.values[:, genes], spread.mean[genes], dtype=np.float32)
        # A missing value takes its gene's mean.
        centred[np.isnan(centred)] = 0
        axes = principal_axes(centred, 2)
        lacking = 2 - len(axes.variance)
        points = np.pad(axes.project(centred), ((0, 0), (0, lacking)))
        return points, np.pad(axes.explained, (0, lacking))

    def variance_between(
        self, groups: pd.Series, beyond: Sequence[pd.Series] = ()
    ) -> tuple[float, float]:
        """The share of all variance that lies between groups, and what chance alone would give.

        What the groupings in ``beyond`` explain is not counted. Each Series has an entry for every
        sample of the whole study; samples with a blank are skipped.
        """
        table = pd.DataFrame(dict(enumerate([groups, *beyond]))).iloc[self.rows]
        known = table.notna().all(axis=1).to_numpy()
        values, table = self.values[known], table[known]
        if not (total := moments(values).squares.sum()):
            return 0.0, 0.0

        def left_within(columns: Any) -> tuple[float, int]:
            cells = table.groupby(list(columns))
            members = membership(cells.ngroup(), cells.ngroups)
            return group_moments(values, members).squares.sum() / total, len(values) - cells.ngroups

        coarse, coarse_df = left_within(table.columns[1:]) if beyond else (1.0, len(values) - 1)
        fine, fine_df = left_within(table.columns)
        return max(coarse - fine, 0.0), coarse * (1 - fine_df / max(coarse_df, 1))
