"""Arrays, DataFrames and AnnData on the way in and out of the expression functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import InputError, suggestion
from assaykit.expression.companions import set_aside
from assaykit.io.matrix import Matrix, as_matrix
from assaykit.io.provenance import UNS_KEY, Record, to_json
from assaykit.validation.labels import identifiers, row_positions
from assaykit.validation.lineage import BATCHES_KEY


@dataclass(frozen=True)
class Labelled:
    """A user's samples × genes, with the table in which column names are looked up."""

    original: Any
    matrix: Matrix
    columns: pd.DataFrame

    @classmethod
    def of(cls, X: Any, *annotations: Any) -> "Labelled":
        """Wrap X. A DataFrame's columns that ``annotations`` name are set apart from its genes."""
        if isinstance(X, pd.DataFrame):
            keys = list(dict.fromkeys(key for each in annotations for key in column_names(each)))
            _require_columns(keys, X, "X")
            columns, X = X[keys], X.drop(columns=keys) if keys else X
            matrix = as_matrix(X)
            return cls(X, matrix, columns.set_axis(matrix.obs.index))
        matrix = as_matrix(X)
        return cls(X, matrix, matrix.obs)

    @property
    def has_names(self) -> bool:
        return isinstance(self.original, pd.DataFrame | Matrix) or hasattr(self.original, "obsm")

    @property
    def genes(self) -> pd.Index | None:
        return self.matrix.var.index if self.has_names else None

    def series(self, given: Any, what: str) -> pd.Series:
        """One value per sample, from a column's name, a Series or a sequence."""
        if not isinstance(given, str) and np.ndim(given) != 1:
            raise InputError(f"{what} must hold one value for each sample, or name a column.")
        given = given if isinstance(given, str | pd.Series) else pd.Series(given).to_numpy()
        return self.frame(given, what).iloc[:, 0]

    def frame(self, given: Any, what: str) -> pd.DataFrame:
        """A row per sample, joined by identifier if both sides have them, or else by position."""
        if keys := column_names(given):
            if not self.has_names:
                raise InputError(f"An array has no column {keys[0]!r}; give {what} as values.")
            _require_columns(keys, self.columns, "obs")
            return self.columns[keys]
        table, samples = pd.DataFrame(given).infer_objects(), self.matrix.obs.index
        names, is_named = identifiers(table), isinstance(self.original, Matrix)
        if isinstance(self.original, pd.DataFrame) and isinstance(given, pd.Series | pd.DataFrame):
            # Row numbers are identifiers too, if one side is the other's shuffled.
            rows = self.original.index
            if len(rows) == len(given) and rows.is_unique and rows.isin(given.index).all():
                names, is_named = given.index, True
        if names is not None and (is_named or identifiers(self.original) is not None):
            positions = row_positions(names.astype(str), samples, f"entries of {what}")
            table = table if positions is None else table.iloc[positions]
        if len(table) != len(samples):
            raise InputError(
                f"{what} has {len(table):,} entries, but X has {len(samples):,} rows. "
                "Samples go in rows, and genes in columns."
            )
        return table.set_axis(samples)

    def like(self, values: Any, provenance: Record, batch: pd.Series) -> Any:
        """New values in the kind of container that came in."""
        X = self.original
        if isinstance(X, pd.DataFrame):
            table = pd.DataFrame(values, X.index, X.columns, copy=False)
            table.attrs[UNS_KEY] = to_json(provenance)
            table.attrs[BATCHES_KEY] = to_json(dict(zip(self.matrix.obs.index, batch, strict=True)))
            return table
        if not hasattr(X, "obsm") or isinstance(X, Matrix):
            return values
        from anndata import AnnData

        shared = {name: set_aside(getattr(X, name)) for name in ("obsm", "varm", "obsp", "varp")}
        layers = {name: layer for name, layer in X.layers.items() if name}
        uns = set_aside(X.uns) | {UNS_KEY: to_json(provenance)}
        raw = None if X.isbacked or X.raw is None else {"X": X.raw.X, "var": X.raw.var}
        return AnnData(
            values, self.matrix.obs, self.matrix.var, uns, layers=layers, raw=raw, **shared
        )


def column_names(given: Any) -> list[str]:
    """The names in an argument that names columns; none if it holds values.

    A list with repeats is taken for labels, since nobody names a column twice.
    """
    if isinstance(given, str):
        return [given]
    is_names = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    return list(given) if is_names and len(set(given)) == len(given) else []


def _require_columns(keys: list[str], table: pd.DataFrame, holder: str) -> None:
    for key in keys:
        if key not in table.columns:
            raise InputError(f"{holder} has no column {key!r}; {suggestion(key, table.columns)}")
