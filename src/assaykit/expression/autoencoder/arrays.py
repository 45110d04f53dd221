"""Samples × genes as the network needs them: dense, finite float32, with genes in a set order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit.errors import InputError, listing
from assaykit.io.matrix import Matrix, as_matrix


def finite_values(
    X: Any, genes: Any = None
) -> tuple[NDArray[np.float32], pd.Index | None, pd.Index | None]:
    """The values of an array, DataFrame or AnnData, and its samples and genes if it names them.

    Given ``genes``, named columns are taken in that order.
    """
    matrix = as_matrix(X)
    if 0 in matrix.shape:
        raise InputError(f"The matrix must have samples and genes, not the shape {matrix.shape}.")
    values = matrix.dense()
    samples = names = None
    if isinstance(X, pd.DataFrame | Matrix) or hasattr(X, "obs_names"):
        samples = X.index if isinstance(X, pd.DataFrame) else matrix.obs.index
        names = matrix.var.index
        if genes is not None and not names.equals(pd.Index(genes)):
            columns = gene_positions(names, pd.Index(genes))
            values, names = values.take(columns, axis=1), names[columns]
    values = np.ascontiguousarray(values, dtype=np.float32)
    if not np.isfinite([values.min(), values.max()]).all():
        row, column = np.unravel_index(np.isfinite(values).argmin(), values.shape)
        sample = f"row {row + 1}" if samples is None else f"sample {samples[row]!r}"
        gene = f"column {column + 1}" if names is None else f"column {names[column]!r}"
        raise InputError(
            f"The value at {sample}, {gene} is {values[row, column]}. Fill or drop missing values."
        )
    return values, samples, names


def gene_positions(names: pd.Index, wanted: pd.Index) -> NDArray:
    """Where each of a model's genes is among ``names``."""
    if names.has_duplicates or wanted.has_duplicates:
        repeated = names[names.duplicated()].union(wanted[wanted.duplicated()]).unique()
        raise InputError(
            f"The gene names {listing(repeated)} repeat, so genes cannot be matched by name. "
            "Give the genes in the order that the model was fitted on."
        )
    positions = names.get_indexer(wanted)
    if (positions < 0).any():
        raise InputError(
            f"These samples lack genes that the model needs: {listing(wanted[positions < 0])}."
        )
    return positions
