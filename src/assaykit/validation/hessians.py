"""Sampled Hessians that precondition many logistic fits for little more than the price of one.

Fits that train on the same rows form a family. Rows that the same families train on form a part,
such as a fold. Each part's Hessian is computed once, and a family's is the sum over its parts.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from assaykit.compute.blocks import map_blocks, run_blocks, spans

MAX_PARTS = 12
# Families × columns² per row and fit, beyond which factoring costs more than the passes it saves.
FACTORING_BUDGET = 100
BLOCK_ROWS = 2048
# Up to this many vectors are solved singly, which spares LAPACK's repacking of the factor.
FEW_VECTORS = 3
THREADED_VALUES = 2**17
# The parts' Hessians are used again until the rows' curvatures have moved by this share.
DRIFT = 0.07

# Applies an estimate of the inverse Hessian to the given fits' vectors, shape (fits, columns).
Preconditioner = Callable[[np.ndarray, np.ndarray], np.ndarray]
Inverse = Callable[[np.ndarray], np.ndarray]


class Hessians:
    """Preconditioners for fits on one design, where ``training`` marks each fit's rows."""

    def __init__(self, training: np.ndarray, n_columns: int) -> None:
        affordable = FACTORING_BUDGET * training.size // n_columns**2
        self.family, self.part, self.trains_on = _families(training, min(affordable, MAX_PARTS))
        self.rng = np.random.default_rng(0)
        self.curvature = np.zeros(training.shape[1])
        self.by_part: list[np.ndarray] = []

    def shared(
        self,
        design: np.ndarray,
        fits: np.ndarray,
        *,
        curvatures: np.ndarray,
        penalty: np.ndarray,
        sampled: int,
        reuse: bool,
    ) -> Preconditioner:
        """One Hessian per family, from each row's mean curvature in the fits that use it."""
        families = self.family[fits]
        curvature = curvatures.sum(axis=0) / self.trains_on[families].sum(axis=0).clip(1)[self.part]
        if not reuse or np.abs(curvature - self.curvature).sum() > DRIFT * curvature.sum():
            # A part is sampled as densely as its smallest family needs.
            trains_on = self.trains_on[families]
            totals = trains_on @ np.bincount(self.part, curvature)
            rates = (trains_on * (sampled / totals)[:, None]).max(axis=0)[self.part]
            luck = self.rng.random(len(design))
            self.by_part = _sampled(design, curvature, self.part, rates=rates, luck=luck)
            self.curvature = curvature

        def invert(family: int) -> Inverse:
            parts = [self.by_part[part] for part in np.flatnonzero(self.trains_on[family])]
            hessian = reduce(np.ndarray.__iadd__, parts[1:], parts[0].copy())
            return _inverse(hessian, penalty[fits[families == family]].mean(axis=0))

        distinct = np.unique(families)
        inverses = run_blocks(invert, distinct, serial=design.shape[1] ** 2 < THREADED_VALUES)
        return _each(dict(zip(distinct, inverses, strict=True)), self.family)

    def own(
        self,
        design: np.ndarray,
        fits: np.ndarray,
        *,
        curvatures: np.ndarray,
        penalty: np.ndarray,
        sampled: int,
    ) -> Preconditioner:
        """One Hessian per fit."""
        luck, whole = self.rng.random(len(design)), np.zeros(len(design), np.intp)

        def invert(at: int) -> Inverse:
            rate = sampled / curvatures[at].sum()
            (hessian,) = _sampled(design, curvatures[at], whole, rates=rate, luck=luck)
            return _inverse(hessian, penalty[fits[at]])

        serial = design.size < THREADED_VALUES
        inverses = run_blocks(invert, range(len(fits)), serial=serial)
        return _each(dict(zip(fits, inverses, strict=True)), np.arange(len(self.family)))


def _families(training: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each fit's family, each row's part, and families × parts; one of each if there are many."""
    seen: dict[bytes, int] = {}
    family = np.array([seen.setdefault(rows.tobytes(), len(seen)) for rows in training])
    if len(seen) <= limit:
        patterns = training[np.unique(family, return_index=True)[1]]
        codes = 2 ** np.arange(len(seen)) @ patterns
        _, first, part = np.unique(codes, return_index=True, return_inverse=True)
        if len(first) <= MAX_PARTS:
            return family, part, patterns[:, first]
    return 0 * family, np.zeros(training.shape[1], np.intp), np.ones((1, 1), bool)


def _sampled(
    design: np.ndarray, curvature: np.ndarray, part: np.ndarray, *, rates: Any, luck: np.ndarray
) -> list[np.ndarray]:
    """Each part's Hessian, from rows drawn with the chance ``rates`` × their curvature."""
    chance = (curvature * rates).clip(max=1)
    drawn = [np.flatnonzero((luck < chance) & (part == each)) for each in range(part.max() + 1)]
    blocks = [
        (each, rows[span])
        for each, rows in enumerate(drawn)
        for span in spans(len(rows), BLOCK_ROWS)
    ]

    def product(block: tuple[int, np.ndarray]) -> np.ndarray:
        rows = block[1]
        scaled = design[rows]
        scaled *= np.sqrt(curvature[rows] / chance[rows]).astype(design.dtype)[:, None]
        return scaled.T @ scaled

    hessians = list(np.zeros((len(drawn), design.shape[1], design.shape[1]), design.dtype))
    products = map_blocks(product, blocks, serial=design.size < THREADED_VALUES)
    for (each, _), values in zip(blocks, products, strict=True):
        hessians[each] += values
    return hessians


def _inverse(hessian: np.ndarray, penalty: np.ndarray) -> Inverse:
    """Add the penalty in place, and factor."""
    cholesky, solve_many = get_lapack_funcs(("potrf", "potrs"), (hessian,))
    (solve,) = get_blas_funcs(("trsv",), (hessian,))
    hessian.flat[:: len(hessian) + 1] += penalty
    # Rounding can leave the Hessian of collinear columns just short of positive definite.
    for boost in np.finfo(hessian.dtype).eps * 10.0 ** np.arange(18):
        hessian.flat[:: len(hessian) + 1] *= 1 + boost
        factor, failed = cholesky(hessian.T, lower=True, clean=False)
        if not failed:
            break

    def inverse(vectors: np.ndarray) -> Any:
        if len(vectors) > FEW_VECTORS:
            return solve_many(factor, vectors.T, lower=True)[0].T
        return [solve(factor, solve(factor, v, lower=True), lower=True, trans=1) for v in vectors]

    return inverse


def _each(inverses: dict[int, Inverse], owner: np.ndarray) -> Preconditioner:
    """Give each fit's vector to ``inverses[owner[fit]]``."""

    def precondition(vectors: np.ndarray, fits: np.ndarray) -> np.ndarray:
        solved, owners = np.empty_like(vectors), owner[fits]
        for key in set(owners.tolist()):
            solved[owners == key] = inverses[key](vectors[owners == key])
        return solved

    return precondition
