"""A preconditioner for designs too wide for a Hessian: exact along the leading principal axes.

Correlated features put nearly all the curvature on a few axes, which is what slows L-BFGS.
"""

from typing import Any

import numpy as np
from scipy import sparse

from assaykit.compute.blocks import run_blocks, spans
from assaykit.stats.axes import orthonormal
from assaykit.validation.hessians import Preconditioner

MAX_AXES = 63
FIRST_ROWS = 512
BLOCK_VALUES = 2**21


class LeadingAxes:
    """The leading right singular vectors of a design, and its column of ones as a last axis."""

    def __init__(self, design: Any) -> None:
        (n_rows, n_columns), dtype = design.shape, design.dtype
        # Applying the axes should cost less than a pass over the design.
        count = max(min(MAX_AXES, n_columns - 1, design.size // n_columns // 2), 1)
        blocks = spans(n_rows, max(BLOCK_VALUES * n_rows // design.size, 256))
        parts = [design[rows] for rows in blocks]
        self.axes = np.random.default_rng(0).standard_normal((n_columns, count)).astype(dtype)

        def product(part: Any) -> np.ndarray:
            scores = part @ self.axes
            return part.T @ scores if sparse.issparse(part) else (scores.T @ part).T

        # A few rows point the search the right way, and all of them settle it.
        for used in ([design[:: max(n_rows // FIRST_ROWS, 1)]], parts):
            self.axes[-1] = 0
            self.axes[:-1] = orthonormal(sum(run_blocks(product, used))[:-1])  # type: ignore[index]
        self.axes = np.column_stack([self.axes, np.arange(n_columns) == n_columns - 1])
        self.scores = np.vstack(run_blocks(lambda part: part @ self.axes, parts))
        variances = np.linalg.eigvalsh(self.scores[:, :-1].T @ self.scores[:, :-1])
        # The other directions vary less than the weakest axis: by half, as a guess.
        self.rest = max(float(variances[0]), 0) / n_rows / 2

    def preconditioners(
        self, fits: np.ndarray, curvatures: np.ndarray, penalty: np.ndarray
    ) -> tuple[Preconditioner, Preconditioner]:
        """The likely inverse Hessian, and a bound on it in which only the penalty curves the rest.

        ``curvatures`` is fits × outputs × rows, and ``penalty`` one number for each fit.
        """
        size, dtype = self.axes.shape[1], self.axes.dtype

        def invert(job: tuple[np.ndarray, float]) -> np.ndarray:
            rows = np.flatnonzero(job[0] > 1e-4 * job[0].mean())
            scaled = self.scores[rows] * np.sqrt(job[0][rows, None])
            hessian = (scaled.T @ scaled).astype(np.float64)
            hessian.flat[:: size + 1] *= 1 + 16 * np.finfo(dtype).eps
            hessian.flat[:: size + 1] += job[1] * np.append(np.ones(size - 1), 1e-9)
            return np.linalg.inv(hessian)

        n_outputs = curvatures.shape[1]
        jobs = [(row, each) for rows, each in zip(curvatures, penalty, strict=True) for row in rows]
        inverses = run_blocks(invert, jobs, serial=self.scores.size < BLOCK_VALUES // 16)
        inverse = np.reshape(inverses, (len(fits), n_outputs, size, size))

        def with_rest(rest: np.ndarray) -> Preconditioner:
            def precondition(vectors: np.ndarray, wanted: np.ndarray) -> np.ndarray:
                at, flat = np.searchsorted(fits, wanted), vectors.reshape(-1, len(self.axes))
                along = (flat.astype(dtype) @ self.axes).reshape(len(at), n_outputs, size, 1)
                along = (inverse[at] @ along - along / rest[at, :, None, None]).reshape(-1, size)
                solved = flat / rest[at].reshape(-1, 1) + along.astype(dtype) @ self.axes.T
                return solved.reshape(vectors.shape)

            return precondition

        least = penalty[:, None] * np.ones(n_outputs)
        return with_rest(least + self.rest * curvatures.sum(axis=2)), with_rest(least)
