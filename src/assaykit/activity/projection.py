"""The ridge projection T = (XᵀX + λI)⁻¹Xᵀ, with what the tests need to know about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from assaykit.activity.moments import centre_rows, shape_factors
from assaykit.compute.backend import Backend
from assaykit.errors import InputError, UsageError

MIN_GENES = 4
_LARGEST_CONDITION = 1e12


@dataclass(frozen=True)
class Projection:
    """Arrays on one backend; ``centred`` is T less its row means, signatures × genes."""

    centred: Any
    row_sums: Any
    squares: Any
    shape_factors: tuple[Any, Any]
    gram: Any
    inverse_diagonal: Any
    lambda_: float

    @cached_property
    def by_gene(self) -> Any:
        """``centred`` transposed and contiguous, as products with sparse matrices want it."""
        return self.centred.T.copy()


def project(signatures: np.ndarray, lambda_: float, backend: Backend) -> Projection:
    """Build the projection of a finite genes × signatures matrix."""
    genes, count = signatures.shape
    if not 0 <= lambda_ < np.inf:
        raise UsageError(f"lambda must be a finite number, at least 0, not {lambda_}.")
    if genes < MIN_GENES or not count:
        raise InputError(
            f"Ridge needs at least {MIN_GENES} genes and one signature, not {genes} and {count}."
        )
    return backend.call(_solved, signatures, lambda_, backend)


def _solved(signatures: np.ndarray, lambda_: float, backend: Backend) -> Projection:
    xp, (genes, count) = backend.xp, signatures.shape
    signatures = backend.to_device(signatures).astype(xp.float64, copy=False)
    gram = signatures.T @ signatures
    penalised = gram + lambda_ * xp.eye(count)
    try:
        inverse = xp.linalg.inv(penalised)
        inflation = inverse.diagonal() * penalised.diagonal()
        is_solvable = bool(((inflation > 0) & (inflation < _LARGEST_CONDITION)).all())
    except np.linalg.LinAlgError:
        is_solvable = False
    if not is_solvable:
        raise InputError(
            f"The signatures are collinear, so with lambda = {lambda_:g} they cannot be told "
            "apart. Use a larger lambda, or remove the redundant signatures."
        )
    centred = inverse @ signatures.T
    sums = centre_rows(centred, backend)
    # An intercept's row is constant up to rounding, and no shuffle changes its coefficient.
    squares = xp.where(sums.second > 1e-24 * genes * sums.mean**2, sums.second, 0.0)
    factors = shape_factors(sums, genes, xp)
    return Projection(
        centred, genes * sums.mean, squares, factors, gram, inverse.diagonal(), lambda_
    )
