"""Areas under the ROC and precision-recall curves, for many reweightings after one sort."""

from typing import Any

import numpy as np
from scipy import sparse

RUN = 16


class Ranking:
    """The weight that each group puts on each step down the ranking.

    The steps are the distinct scores of the positives, best first, and one for all below them.
    """

    def __init__(
        self, scores: np.ndarray, positive: np.ndarray, weights: np.ndarray, *, members: np.ndarray
    ) -> None:
        distinct, ranks = np.unique(-scores, return_inverse=True)
        is_level = np.bincount(ranks[positive], minlength=len(distinct)) > 0
        steps, tied = (is_level.cumsum() - is_level)[ranks], is_level[ranks]
        shape = ((is_level.sum() // RUN + 1) * RUN, members.max() + 1)
        self.tables = {
            np.dtype(np.float64): [
                sparse.csr_array((weights[rows], (steps[rows], members[rows])), shape=shape)
                for rows in (positive, ~positive, ~positive & tied)
            ]
        }

    def areas(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """AUC and average precision for each column of counts, in the precision of the counts."""
        if counts.dtype not in self.tables:
            exact = self.tables[np.dtype(np.float64)]
            self.tables[counts.dtype] = [table.astype(counts.dtype) for table in exact]
        positives, negatives, tied = self.tables[counts.dtype]
        gained = positives @ counts
        hits, false_alarms = _running_sums(gained), _running_sums(negatives @ counts)
        outranked = _dots(gained, false_alarms)
        if tied.nnz:
            outranked -= _dots(gained, tied @ counts) / 2
        n_positive, n_negative = hits[-1].copy(), false_alarms[-1].copy()
        called = np.add(false_alarms, hits, out=false_alarms)
        called += np.finfo(counts.dtype).tiny
        precision = np.divide(hits, called, out=hits)
        return 1 - outranked / (n_positive * n_negative), _dots(gained, precision) / n_positive


def _running_sums(values: np.ndarray) -> np.ndarray:
    """``cumsum`` down the rows, as small triangular products, which is several times faster."""
    runs = np.tri(RUN, dtype=values.dtype) @ values.reshape(-1, RUN, values.shape[1])
    runs[1:] += runs[:-1, -1].cumsum(axis=0)[:, None]
    return runs.reshape(values.shape)


def _dots(first: np.ndarray, second: np.ndarray) -> Any:
    return np.einsum("sd,sd->d", first, second)
