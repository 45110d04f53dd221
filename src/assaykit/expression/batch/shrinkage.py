"""From each batch's moments to the straight line that corrects each of its genes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assaykit.compute.backend import Backend
from assaykit.compute.blocks import run_blocks
from assaykit.errors import InputError
from assaykit.expression.batch import priors
from assaykit.stats.moments import ROUNDING, Moments

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

LARGE_BATCH = 10
# This many large batches describe the spread of batch effects better than a small batch can.
MANY_LARGE_BATCHES = 5
# A constant this many standard deviations from the gene's level elsewhere was not measured.
ABSENT_GAP = 2.0

GENE_STATUS = ("adjusted", "no variance", "absent from a batch", "constant in a batch")
ADJUSTED, NO_VARIANCE, ABSENT, CONSTANT = range(4)
BATCH_STATUS = ("shift and scale", "shift", "borrowed prior", "reference", "none")
FULL, SHIFT, BORROWED, REFERENCE, ALONE = range(5)


@dataclass(frozen=True)
class Method:
    """The choices that change the result; see :func:`assaykit.expression.combat`."""

    reference: str | None = None
    mean_only: bool = False
    parametric: bool = True
    match_sva: bool = False
    min_batch_size: int | None = None


@dataclass(frozen=True)
class Target:
    """What a cohort's batches are moved to.

    Per gene, the mean α, the standard deviation √v and a ``GENE_STATUS``; and τ², the variance of
    the batches' standardised shifts.
    """

    mean: Array
    deviation: Array
    status: NDArray[np.int8]
    spread: float


def treatments(sizes: NDArray[Any], reference: int | None, method: Method) -> NDArray[np.int8]:
    """How each batch of a cohort is estimated, as a ``BATCH_STATUS``."""
    if len(sizes) == 1 or sizes.max() == 1:
        return np.full(len(sizes), ALONE, np.int8)
    has_single, n_large = (sizes == 1).any(), (sizes >= LARGE_BATCH).sum()
    shift_only = method.mean_only or (method.match_sva and has_single)
    status = np.full(len(sizes), SHIFT if shift_only else FULL, np.int8)
    if not method.match_sva:
        borrow = n_large >= (2 if has_single else MANY_LARGE_BATCHES)
        smallest = method.min_batch_size or (LARGE_BATCH if borrow else 2)
        status[sizes < max(smallest if sizes.max() >= smallest else 0, 2)] = BORROWED
    if reference is not None:
        status[reference] = REFERENCE
    return status


def fit_target(
    raw: Moments, residual: Moments, sizes: NDArray[Any], status: NDArray[np.int8], method: Method
) -> Target:
    """Pool a cohort's (batches, genes) moments, before and after removing covariate effects."""
    pooled = np.flatnonzero(status == REFERENCE) if REFERENCE in status else slice(None)
    part, weights = residual[pooled], sizes[pooled].astype(np.float64)
    # Not a matrix product, whose idle BLAS threads would spin on a core that the next pass needs.
    mean = np.einsum("b,bg->g", weights, part.mean)
    mean /= np.maximum(np.einsum("b,bg->g", weights, part.count > 0), 1)
    # sva divides by n, or in every gene by n - 1 as soon as any value is missing.
    divisor = part.count.sum(axis=0) - (raw.count < sizes[:, None]).any()
    deviation = np.sqrt(part.squares.sum(axis=0) / np.maximum(divisor, 1))

    genes = np.zeros(len(mean), np.int8)
    if method.match_sva:
        genes[(raw.is_constant & (raw.count == sizes[:, None]))[sizes > 1].any(axis=0)] = CONSTANT
    else:
        genes[_absent_from_a_batch(raw)] = ABSENT
    genes[deviation <= ROUNDING * np.abs(mean)] = NO_VARIANCE
    target = Target(mean, deviation, genes, 0.0)
    if ALONE in status:
        return target
    if (genes == ADJUSTED).sum() < 2:
        raise InputError(
            "ComBat pools information across genes, so it needs at least two that vary within "
            f"batches; {(genes == ADJUSTED).sum()} of {len(genes):,} do. Check that genes and "
            "samples are not swapped, and that the batch column does not name single samples."
        )
    excess, adjusted = [], genes == ADJUSTED
    for batch in np.flatnonzero(status <= SHIFT):
        usable = _selection(adjusted & (residual.count[batch] > 1))
        shifts = (residual.mean[batch, usable] - mean[usable]) / deviation[usable]
        if len(shifts) > 1:
            excess.append(shifts.var(ddof=1) - np.mean(1 / residual.count[batch, usable]))
    return Target(mean, deviation, genes, max(float(np.mean(excess)), 0.0) if excess else 0.0)


def fit_lines(
    residual: Moments,
    sizes: NDArray[Any],
    status: NDArray[np.int8],
    target: Target,
    method: Method,
    backend: Backend,
    out: tuple[Array, Array],
) -> None:
    """Set A = δ^−½ and K = α − A (α + γ √v) in ``out``, for what can be adjusted."""
    slope, offset = out

    def fit_batch(batch: Any) -> None:
        genes, own = _standardise(residual[batch], target, least=min(sizes[batch], 2))
        if len(own.shift) < 2:
            return
        shift, variance = _posterior(own, status[batch], target.spread, method, backend)
        scale, mean = 1 / np.sqrt(variance), target.mean[genes]
        slope[batch, genes] = scale
        offset[batch, genes] = (1 - scale) * mean - scale * shift * target.deviation[genes]

    # Parametric estimates are too quick for threads to help.
    batches = np.flatnonzero(status <= BORROWED)
    run_blocks(fit_batch, batches, label="Shrinking estimates", serial=method.parametric)


def _posterior(
    own: priors.Observed, status: int, spread: float, method: Method, backend: Backend
) -> tuple[Array, Any]:
    if status == BORROWED:
        return priors.borrowed(own.shift, own.n, spread), 1.0
    if not method.parametric:
        variance = own.variance if status == FULL else np.ones_like(own.shift)
        return backend.call(priors.nonparametric, own, variance, backend)
    if status == SHIFT:
        return priors.shift_only(own.shift, 1 if method.match_sva else own.n), 1.0
    return priors.parametric(own)


def _selection(mask: Mask) -> Any:
    """An index that copies nothing in the usual case, where all are chosen."""
    return slice(None) if mask.all() else np.flatnonzero(mask)


def _standardise(batch: Moments, target: Target, *, least: int) -> tuple[Any, priors.Observed]:
    """The genes that can be adjusted in a batch, and its estimates for them."""
    genes = _selection((target.status == ADJUSTED) & (batch.count >= least))
    seen, deviation = batch[genes], target.deviation[genes]
    n = seen.count.astype(np.float64)
    squares = np.where(seen.is_constant, 0.0, seen.squares) / deviation**2
    shift = (seen.mean - target.mean[genes]) / deviation
    return genes, priors.Observed(n[0] if len(n) and n.min() == n.max() else n, shift, squares)


def _absent_from_a_batch(raw: Moments) -> Mask:
    """Genes that are constant in a large batch, far from their level in the other batches."""
    flat = raw.is_constant & (raw.count >= LARGE_BATCH)
    absent = flat.any(axis=0)
    flat, raw = flat[:, absent], raw[:, absent]
    elsewhere = np.where(flat, 0, raw.count)
    n = np.maximum(elsewhere.sum(axis=0), 1)
    level = (elsewhere * raw.mean).sum(axis=0) / n
    deviation = np.sqrt(raw.squares.sum(axis=0) / n)
    absent[absent] = (flat & (np.abs(raw.mean - level) > ABSENT_GAP * deviation)).any(axis=0)
    return absent
