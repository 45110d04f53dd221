"""Signature matrices, by name or from any table, made ready for one set of measured genes."""

import functools
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.grouping import group_signatures, standardised
from assaykit.activity.projection import Projection, project
from assaykit.activity.ridge_api import DEFAULT_LAMBDA
from assaykit.activity.signature_cache import PUBLISHED, cached_arrays, fetch, recognise
from assaykit.compute.backend import Backend
from assaykit.errors import InputError, listing
from assaykit.io.files import PathLike
from assaykit.io.matrix import first_cell, names_frame
from assaykit.io.reading import read_matrix

SignatureSource: TypeAlias = PathLike | pd.DataFrame


def published_name(signature: Any) -> str | None:
    """``secact`` or ``cytosig``, if that is what the user named."""
    return (
        signature.lower() if isinstance(signature, str) and signature.lower() in PUBLISHED else None
    )


def load_signature(name_or_path: SignatureSource) -> pd.DataFrame:
    """A genes × signatures table: ``"secact"``, ``"cytosig"``, or the path of any table.

    The two published matrices are downloaded on first use, and cached.
    """
    if name := published_name(name_or_path):
        return pd.DataFrame(*cached_arrays(name, "values", "genes", "signatures"))
    if isinstance(name_or_path, pd.DataFrame | pd.Series):
        matrix = read_matrix(pd.DataFrame(name_or_path)).transposed()
    elif not isinstance(name_or_path, str | os.PathLike):
        raise InputError("Signatures need gene names: give a DataFrame with genes as its index.")
    elif Path(name_or_path).exists():
        matrix = read_matrix(name_or_path)
    else:
        raise InputError(
            f"The signature {str(name_or_path)!r} is no file, and not one of {listing(PUBLISHED)}."
        )
    if recognise(matrix.var.index):
        matrix = matrix.transposed()
    elif matrix.shape[0] > matrix.shape[1] and not recognise(matrix.obs.index):
        # Signatures are often named after genes, so the gene overlap would not reveal this.
        notices.warn(
            f"The signature table has more signatures ({listing(matrix.obs.index, 3)}) than genes "
            f"({listing(matrix.var.index, 3)}). If it is the wrong way round, put genes in rows."
        )
    values = np.asarray(matrix.dense(), dtype=float)
    if not np.isfinite(values).all():
        where = first_cell(matrix, lambda cells: ~np.isfinite(cells))
        raise InputError(f"{where}. Signatures cannot have missing values; drop that gene.")
    for names in (matrix.var.index, matrix.obs.index):
        if names.has_duplicates:
            repeats = listing(names[names.duplicated()].unique())
            raise InputError(f"The signature table repeats {repeats}. Keep one of each.")
    return pd.DataFrame(values.T, matrix.var.index, matrix.obs.index)


@dataclass(frozen=True, eq=False)
class Signatures:
    """Genes × groups, with ``members`` giving the group of each row of ``var``."""

    values: np.ndarray
    genes: pd.Index
    var: pd.DataFrame
    members: np.ndarray
    published: str | None

    @property
    def default_lambda(self) -> float:
        return PUBLISHED[self.published].lambda_ if self.published else DEFAULT_LAMBDA

    def projection(self, rows: np.ndarray, lambda_: float, backend: Backend) -> Projection:
        """The projection on these genes, each signature standardised over them."""
        return _projection(self, tuple(rows.tolist()), lambda_, backend)


@functools.lru_cache(maxsize=1)
def _projection(of: Signatures, rows: tuple[int, ...], lambda_: float, on: Backend) -> Projection:
    return project(standardised(of.values[list(rows)]), lambda_, on)


def prepare(
    signature: SignatureSource, *, group: bool | None, measured: Collection[str] | None
) -> Signatures:
    """Keep the signatures named in ``measured``, if that is given, and then group them."""
    name = published_name(signature)
    if name and measured is None and (PUBLISHED[name].grouped if group is None else group):
        return _cached_groups(name, fetch(name).stat().st_mtime_ns)
    table = load_signature(signature)
    name = recognise(table.columns)
    if measured is not None:
        kept = table.columns.str.casefold().isin({gene.casefold() for gene in measured})
        if not kept.any():
            raise InputError(
                f"No signature ({listing(table.columns, 3)}) is named after a measured gene. "
                "Turn the filter off with --no-measured-only."
            )
        notices.dropped("signatures whose own gene is not measured", int((~kept).sum()))
        table = table.loc[:, kept]
    values = table.to_numpy()
    if (name is None or PUBLISHED[name].grouped) if group is None else group:
        members, values = group_signatures(values)
        return _grouped(values, table.index, table.columns, members, name)
    var = names_frame(table.columns).assign(group=list(table.columns), group_size=1)
    return Signatures(values, table.index, var, np.arange(len(var)), name)


@functools.lru_cache(maxsize=1)
def _cached_groups(name: str, modified: int) -> Signatures:
    values, genes, names, members = cached_arrays(name, "grouped", "genes", "signatures", "members")
    return _grouped(values, pd.Index(genes), pd.Index(names), members, name)


def _grouped(
    values: np.ndarray, genes: pd.Index, names: pd.Index, members: np.ndarray, name: str | None
) -> Signatures:
    order = names.argsort()
    var, members = names_frame(names[order]), members[order]
    together: dict[int, list[str]] = {}
    for signature, member in zip(var.index, members.tolist(), strict=True):
        together.setdefault(member, []).append(signature)
    var["group"] = ["|".join(together[member]) for member in members.tolist()]
    var["group_size"] = np.bincount(members)[members]
    return Signatures(values, genes, var, members, name)
