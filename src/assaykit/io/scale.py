"""Tell counts, linear values, logs and fold changes apart: a wrong guess is a wrong answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from assaykit.errors import InputError, check_choice, listing
from assaykit.io.matrix import Matrix, first_cell

SCALES = ("counts", "linear", "log")
CENTRED = "centred"

_LARGEST_LOG, _USUAL_LOG = 40, 25
# Mass spectrometry passes 2**40, but then its typical values are high too.
_LARGEST_LOG_INTENSITY, _TYPICAL_LOG_INTENSITY = 50, 20
_VALUES_EXAMINED = 2**21
_ENOUGH = 200
_MOST_STRAYS = 30
SMALL_CHANGE = 1.5


def _examined_blocks(matrix: Matrix) -> Iterator[tuple[int, Any]]:
    samples, features = matrix.shape
    if not samples:
        raise InputError(f"{matrix.source} has no samples.")
    stretch = max(_VALUES_EXAMINED // (8 * max(features, 1)), 1)
    for start in range(0, samples, max(stretch, -(-samples // 8))):
        yield start, matrix.rows(slice(start, start + stretch))


def examined_values(matrix: Matrix) -> np.ndarray:
    """The finite non-zero values of a few stretches of samples, spread over the matrix."""
    blocks = (block for _, block in _examined_blocks(matrix))
    values = np.concatenate([b.data if sparse.issparse(b) else b.ravel() for b in blocks])
    return values[np.isfinite(values) & (values != 0)]


def infer_scale(values: np.ndarray) -> str:
    """``counts``, ``linear``, ``log`` or ``centred`` (fold changes, z-scores), from non-zeros.

    >>> infer_scale(np.array([3.0, 250, 17])), infer_scale(np.array([3.2, 11.5, 7.1]))
    ('counts', 'log')
    """
    if not len(values):
        return "counts"
    size, negative = np.abs(values), np.mean(values < 0)
    low, typical, high = np.quantile(
        size[:: len(size) // 50_000 + 1].astype(float), [0.25, 0.5, 0.75]
    )
    # Log expression is often negative too, but far from zero, or piled on its pseudocount's log.
    if negative > 0.25:
        is_peaked = 0.4 < negative < 0.6 and low < 0.3 * high
        lowest, highest = (np.sum(values == end) for end in (values.min(), values.max()))
        has_floor = lowest > max(len(values) / 100, 10 * highest)
        if size.max() > _LARGEST_LOG or ((typical < SMALL_CHANGE or is_peaked) and not has_floor):
            return CENTRED
    is_large = _too_large_for_logs(values)
    is_whole = (values == np.round(values)) & (not negative)
    # Salmon and RSEM share out some reads, and leave many genes' counts whole. The lowest value
    # says nothing, as a pseudocount or a floor makes it whole in any data.
    above = is_whole[values > values.min()]
    if is_whole.all() or (is_large and len(above) >= _ENOUGH and above.mean() > 0.4):
        return "counts"
    is_skewed = not negative and size.max() > 1000 * typical
    return "linear" if is_large or is_skewed else "log"


def _too_large_for_logs(values: np.ndarray) -> bool:
    if _LARGEST_LOG < values.max() <= _LARGEST_LOG_INTENSITY:
        return bool(np.median(values) < _TYPICAL_LOG_INTENSITY)
    return bool(values.max() > _LARGEST_LOG)


def value_range(matrix: Matrix, values: np.ndarray) -> str:
    """How a message about scale begins."""
    return f"{matrix.source} has values from {values.min():.4g} to {values.max():.4g}"


def _check_one_scale(matrix: Matrix) -> None:
    """Refuse a table that was pasted together from logged and unlogged samples."""
    logged, unlogged = [], []
    for start, block in _examined_blocks(matrix):
        if sparse.issparse(block) or block.dtype.kind != "f" or block.shape[1] < _ENOUGH:
            return
        largest = np.fmax.reduce(block, axis=1)
        small = np.flatnonzero(largest < _USUAL_LOG)
        logged += list(start + small[(block[small] % 1 > 0).mean(axis=1) > 0.25])
        unlogged += list(start + np.flatnonzero(largest > 2000))
    if logged and unlogged:
        raise InputError(
            f"In {matrix.source}, {listing(matrix.obs.index[logged], 3)} look like logs, and "
            f"{listing(matrix.obs.index[unlogged], 3)} do not. Put all samples on one scale."
        )


def check_stray_features(matrix: Matrix, remedy: str = "") -> None:
    """Refuse logs beside a few large numbers, such as ages, that would make all pass for linear."""
    _, block = next(_examined_blocks(matrix))
    if sparse.issparse(block) or block.dtype.kind != "f":
        return
    largest = np.fmax.reduce(block, axis=0)
    is_stray = largest > _LARGEST_LOG
    if not 0 < is_stray.sum() <= min(_MOST_STRAYS, len(largest) / 20):
        return
    rest = block[:, ~is_stray]
    rest = rest[np.isfinite(rest) & (rest != 0)]
    if not len(rest) or infer_scale(rest) != "log":
        return
    # Linear values trail off from a low bulk; logs stop short, not far above theirs.
    middle = np.median(rest)
    if middle >= _TYPICAL_LOG_INTENSITY or rest.max() < min(_USUAL_LOG, 10 * middle):
        raise InputError(
            f"{matrix.source} looks like logs, except for {listing(matrix.var.index[is_stray])}. "
            f"If that is no gene, move it to the sample sheet.{remedy}"
        )


def resolve_scale(matrix: Matrix, scale: str | None) -> str:
    """The scale of a matrix: the declared one, if the values agree, or else the inferred one.

    Centred values are refused unless declared ``log``.
    """
    if scale is not None:
        check_choice("scale", scale, SCALES)
    values = examined_values(matrix)
    if not len(values):
        raise InputError(f"{matrix.source} holds only zeros or missing values.")
    inferred = "counts" if matrix.holds_counts else infer_scale(values)
    seen = value_range(matrix, values)
    if inferred == "linear" and scale in (None, "log"):
        check_stray_features(matrix, " If all values are linear, pass --scale linear.")
    if scale in ("counts", "linear") or (scale is None and inferred == "linear"):
        if values.min() < 0:
            raise InputError(
                f"{first_cell(matrix, lambda cells: cells < 0)}, and negative values cannot be "
                "logged. If these are logs already, pass --scale log; otherwise give the values "
                "from before they were centred or corrected."
            )
    if inferred == CENTRED and scale is None:
        raise InputError(
            f"{seen}, centred on zero, like fold changes or z-scores rather than expression. "
            "Give expression values, or pass --scale log to use these."
        )
    if scale == "log" and inferred != CENTRED and _too_large_for_logs(values):
        raise InputError(f"{seen}, too large for logs. Pass --scale {inferred}, or leave it out.")
    if scale in ("counts", "linear") and inferred == "log" and len(values) >= _ENOUGH:
        raise InputError(
            f"{seen}, which look like logs, not {scale}; a second log would erase differences. "
            "Pass --scale log, or leave it out. If they are not logs, take their logs first."
        )
    if inferred in ("counts", "linear"):
        _check_one_scale(matrix)
    return scale or inferred


def to_log(block: np.ndarray, scale: str, *, base: float = 2.0) -> np.ndarray:
    """Whole samples on the log scale: log(CPM + 1) of counts, log(x + 1) of linear values.

    Logs are returned as they are. Floats keep their precision.
    """
    if scale == "log":
        return block
    if (block < 0).any():
        raise InputError(f"The value {np.nanmin(block):.4g} is negative, and cannot be logged.")
    block = block if block.dtype.kind == "f" else block.astype(float)
    if scale == "counts":
        totals = np.nansum(block, axis=1, keepdims=True, dtype=float)
        block = block * (1e6 / np.where(totals > 0, totals, 1)).astype(block.dtype)
    logs = np.log1p(block)
    logs *= 1 / float(np.log(base))
    return logs
