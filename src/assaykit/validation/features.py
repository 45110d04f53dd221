"""Feature sets, and their preparation for one fold from its training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from assaykit import notices
from assaykit.compute.blocks import spans
from assaykit.errors import InputError, listing
from assaykit.io.matrix import as_matrix
from assaykit.stats.axes import principal_axes
from assaykit.validation.columns import FLOAT64_VALUES, moments

SCALES = ("columns", "block", "none")
# A column is used if it has this share of the values that the fullest column has.
PRESENT = 0.8


@dataclass(frozen=True)
class Prepared:
    """Finite, scaled features of every sample, and their total variance in the training rows."""

    values: Any
    variance: float


@dataclass(frozen=True)
class FeatureSet:
    """A table, or data with the transformer that turns it into one."""

    name: str
    data: Any
    transformer: Any
    scale: str
    components: int | None = None

    def note_gaps(self) -> None:
        """Say which columns of a table are too empty to use. Each fold decides for itself."""
        if self.transformer is None:
            matrix = as_matrix(self.data)
            if isinstance(matrix.values, np.ndarray) and pd.isna(matrix.values.min(initial=0)):
                names = matrix.var.index[~mostly_present(matrix.values)]
                what = f"features of {self.name!r} with under {PRESENT:.0%} of their values"
                notices.dropped(what, len(names), listing(names, 3))

    def take(self, rows: np.ndarray) -> "FeatureSet":
        return replace(self, data=_rows(self.data, rows))

    def prepare(self, training: np.ndarray, labels: np.ndarray | None) -> Prepared:
        """Transform, impute and scale all rows, learning only from those marked ``training``."""
        if self.transformer is None:
            values, blocks = self._numbers(self.data)
        else:
            from sklearn.base import clone

            fitted, rows = clone(self.transformer), np.flatnonzero(training)
            seen = fitted.fit_transform(
                _rows(self.data, rows), None if labels is None else labels[rows]
            )
            values, blocks = self._numbers(seen)
            if not training.all():
                others = np.flatnonzero(~training)
                unseen = self._numbers(fitted.transform(_rows(self.data, others)))[0]
                stack = sparse.vstack if sparse.issparse(values) else np.vstack
                values = stack([values, unseen])[np.argsort(np.append(rows, others))]
        if not sparse.issparse(values) and np.isnan(values.min()):
            kept = mostly_present(values, training)
            values, blocks = values.compress(kept, axis=1), blocks[kept]
            _impute(values, training)
        scaled = _scaled(values, training, blocks, self.scale)
        if self.components is None or self.components >= values.shape[1]:
            return scaled
        axes = principal_axes(scaled.values[training], self.components)
        return Prepared(
            axes.project(scaled.values), float(axes.explained.sum()) * scaled.variance or 1.0
        )

    def _numbers(self, table: Any) -> tuple[Any, np.ndarray]:
        """A float copy, and each column's block."""
        matrix = as_matrix(table)
        values = matrix.rows()
        if not values.shape[1]:
            raise InputError(f"The feature set {self.name!r} has no columns.")
        stored = values.data if sparse.issparse(values) else values
        if np.isinf(stored).any():
            column = matrix.var.index[_first_infinite(values)]
            raise InputError(
                f"The feature {column!r} of {self.name!r} has infinite values. Replace them with "
                "finite or missing ones."
            )
        dtype = np.float32 if values.size > FLOAT64_VALUES else float
        columns: Any = getattr(table, "columns", None)
        nested = isinstance(columns, pd.MultiIndex)
        blocks = (
            pd.factorize(columns.get_level_values(0))[0]
            if nested
            else np.zeros(values.shape[1], int)
        )
        if sparse.issparse(values):
            return sparse.csr_array(values, dtype=dtype, copy=True), blocks
        return np.array(values, dtype=dtype, order="C"), blocks


def _first_infinite(values: Any) -> int:
    if sparse.issparse(values):
        return int(values.indices[np.isinf(values.data).argmax()])
    return int(np.isinf(values).any(axis=0).argmax())


def _rows(data: Any, rows: np.ndarray) -> Any:
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    return (data.tocsr() if sparse.issparse(data) else data)[rows]


def mostly_present(values: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
    """The columns worth imputing. In the others, the gaps would say more than the values."""
    counts = np.count_nonzero(~np.isnan(values)[rows], axis=0)
    return counts >= PRESENT * counts.max()


def _impute(values: Any, training: np.ndarray) -> None:
    """Fill gaps in place with the training rows' median, or 0 where they have no value at all."""
    for columns in spans(values.shape[1], 512):
        block = values[:, columns]
        gaps = np.isnan(block)
        if gaps.any():
            ordered = np.sort(block[training].T.copy(), axis=1)
            known = np.count_nonzero(~gaps[training], axis=0)
            middle = np.take_along_axis(ordered, np.column_stack([known - 1, known]) // 2, axis=1)
            np.copyto(block, np.nan_to_num(middle.mean(axis=1)), where=gaps)


def _scaled(values: Any, training: np.ndarray, blocks: np.ndarray, scale: str) -> Prepared:
    """Centre (unless sparse) and scale in place. Columns constant in training become 0."""
    (mean,), (variance,) = moments(values, training[None].astype(float))
    varies = variance > 0
    if scale == "columns":
        factor = 1 / np.sqrt(np.where(varies, variance, np.inf))
    elif scale == "block":
        totals = np.bincount(blocks, variance)
        share = varies.sum() / max(np.count_nonzero(totals), 1)
        factor = varies * np.sqrt(share / np.where(totals > 0, totals, np.inf))[blocks]
    else:
        factor = varies * 1.0
    if sparse.issparse(values):
        values.data *= factor[values.indices]
    else:
        values -= mean.astype(values.dtype)
        values *= factor.astype(values.dtype)
        if scale == "columns":
            # No training value can exceed √n deviations; a held-out one would drown the others.
            reach = np.sqrt(training.sum())
            np.clip(values, -reach, reach, out=values)
    return Prepared(values, float(variance @ factor**2) or 1.0)


def concatenated(parts: Sequence[Prepared]) -> Prepared:
    """Sets side by side, each with the same total variance, so that the widest does not rule."""
    total = sum(part.variance for part in parts)
    scaled = [part.values * (total / len(parts) / part.variance) ** 0.5 for part in parts]
    if any(map(sparse.issparse, scaled)):
        return Prepared(sparse.hstack(list(map(sparse.csr_array, scaled)), format="csr"), total)
    return Prepared(np.hstack(scaled), total)
