"""From a matrix, a sample sheet and a command's options to a study on the log scale."""

import math
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from assaykit import notices
from assaykit.errors import InputError, UsageError, check_choice, listing, suggestion
from assaykit.expression.values import LogValues, float_type, in_memory
from assaykit.io.annotations import sample_annotations
from assaykit.io.barcodes import parse_barcodes as parse_barcodes
from assaykit.io.columns import (
    MISSING,
    find_column,
    find_label,
    labels,
    numbers,
    optional_column,
    source_of,
)
from assaykit.io.matrix import Matrix
from assaykit.io.provenance import Record
from assaykit.io.reading import read_matrix
from assaykit.io.scale import resolve_scale
from assaykit.io.sheets import read_sheet
from assaykit.io.stored import read_element
from assaykit.stats.design import require_filled
from assaykit.validation.tables import BATCH_COLUMNS, NO_VALUE, repeated_individuals

UNKNOWN_BATCH = "unknown"
LOG_BASES = {"2": 2.0, "e": math.e, "10": 10.0}
# The columns that stand in for an option that was not given: a sheet's, then a barcode's.
USUAL_COLUMNS = {"batch": BATCH_COLUMNS, "label": ("label", "class"), "patient": ("patient",)}


@dataclass(frozen=True)
class Study:
    """Log expression of samples × genes, with a row of annotations for each sample.

    ``scale`` is the input's. ``log_base`` is a key of ``LOG_BASES``, or None for logs that came
    with no record of their base. The values of an h5ad file or Zarr store stay on disk.
    """

    matrix: Matrix
    scale: str
    log_base: str | None

    @property
    def samples(self) -> pd.DataFrame:
        return self.matrix.obs

    @property
    def genes(self) -> pd.Index:
        return self.matrix.var.index

    @property
    def provenance(self) -> Record | None:
        return self.matrix.provenance

    def values(self) -> NDArray[Any]:
        """All values in memory. The array is read-only if it is the caller's own."""
        values = self.matrix.values
        return values if isinstance(values, np.ndarray) else in_memory(values)

    def usual(self, role: str) -> str | None:
        """The column that plainly holds the ``batch``, ``label`` or ``patient``, if one does."""
        name = optional_column(self.samples, *USUAL_COLUMNS[role])
        return repeated_individuals(self.samples) if name is None and role == "patient" else name

    def required(self, role: str, name: str | None) -> str:
        """The column that was named for a role, or else the usual one."""
        if name := name or self.usual(role):
            return name
        if not self.samples.shape[1]:
            raise UsageError(f"Give a sample sheet with --samples, and its column with --{role}.")
        raise UsageError(f"Name the {role} with --{role}; {suggestion('', self.samples.columns)}")

    def optional(
        self, role: str, name: str | None, *, allow_missing: bool = False
    ) -> pd.Series | None:
        """The column that was named for a role, or else the usual one if it has no blanks."""
        if name is not None:
            return self.column(name, allow_missing=allow_missing)
        if (name := self.usual(role)) is None:
            return None
        column = self.column(name, allow_missing=True)
        return column if column.notna().all() or (allow_missing and column.notna().any()) else None

    def column(self, name: str, *, allow_missing: bool = False) -> pd.Series:
        """A column as text. Blanks are refused; if allowed, they and R's NA become None."""
        name = find_column(self.samples, name)
        text = labels(self.samples, name, allow_missing=True)
        if allow_missing and name.casefold() != "tss":
            text = np.where(pd.Index(text).str.casefold().isin(NO_VALUE), "", text)
        column = pd.Series([cell or None for cell in text], self.samples.index, object, name)
        if not allow_missing:
            require_filled(column, f"{source_of(self.samples)}: the column {name!r}")
        for word in sorted(set(column.dropna().unique())):
            # NA is a real TCGA site.
            if word.casefold() in NO_VALUE and name.casefold() != "tss":
                notices.warn(
                    f"The column {name!r} holds {word!r}, which is read as a name, not as a "
                    "missing value. Leave those samples out with --subset if it is missing."
                )
        return column

    def covariates(
        self, names: Sequence[str], *, categorical: Collection[str] = ()
    ) -> pd.DataFrame | None:
        """Columns of numbers as floats, unless named in ``categorical``, and others as text."""
        as_levels = {find_column(self.samples, name) for name in categorical}
        columns = {}
        for name in (find_column(self.samples, name) for name in names):
            cells = self.samples[name]
            # A slip in a column of numbers must not make every age a category.
            digits = cells.astype(str).str.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
            blank = cells.astype(str).str.casefold().isin(MISSING)
            is_coded = name in as_levels or isinstance(cells.dtype, pd.CategoricalDtype)
            if not is_coded and digits.sum() > 0.8 * (~blank).sum():
                columns[name] = pd.Series(
                    numbers(self.samples, name, allow_missing=True), cells.index
                )
                require_filled(columns[name], f"{source_of(self.samples)}: the column {name!r}")
            else:
                columns[name] = self.column(name)
        return pd.DataFrame(columns) if columns else None

    def describe_scale(self) -> str:
        """One sentence on what was done to the values."""
        name = {"2": "log2", "e": "ln", "10": "log10", None: "log"}[self.log_base]
        return {
            "counts": f"The values were read as counts, and became {name}(CPM + 1).",
            "linear": f"The values were read as linear, and became {name}(x + 1).",
            "log": f"The values were read as {name} values, and were not logged again.",
        }[self.scale]


def load_study(
    matrix: Any,
    samples: Any = None,
    *,
    columns: Iterable[str | None] = (),
    scale: str | None = None,
    log_base: str | None = None,
    subset: Sequence[str] = (),
    layer: str | None = None,
    dtype: DTypeLike | None = None,
) -> Study:
    """Read a matrix, join its sample sheet by identifier, and put it on the log scale.

    Parameters
    ----------
    matrix, samples
        Paths, or data in memory. An AnnData's ``obs`` and TCGA barcodes supply the columns that
        the sheet lacks.
    columns
        The columns that will be used, so that a wrong name is refused early. None is skipped.
    scale
        ``counts``, ``linear`` or ``log``; inferred if None.
    log_base
        ``2``, ``e`` or ``10``: the base to take logs in (``e`` if None), or that logs are in.
    subset
        Conditions that samples must all meet, such as ``cohort=lung,liver`` or ``site!=A8``.
    dtype
        The float type of the result; by default the input's.

    Examples
    --------
    >>> counts = pd.DataFrame([[10, 990], [500, 500]], ["TCGA-A8-A07B-01", "TCGA-A8-A07B-11"])
    >>> study = load_study(counts, subset=["class=normal"])
    >>> study.scale, study.values().round(1)
    ('counts', array([[13.1, 13.1]]))
    """
    if log_base is not None:
        check_choice("log_base", log_base := str(log_base), LOG_BASES)
    wanted = [name for name in columns if name]
    sheet = None if samples is None else read_sheet(samples, expect=wanted)
    found = read_matrix(matrix, layer=layer, sheet=sheet, dtype=dtype)
    obs = sample_annotations(found, sheet)
    for name in wanted:
        if sheet is None and not obs.shape[1]:
            raise InputError(f"There is no sample sheet to hold {name!r}. Pass one with --samples.")
        find_column(obs, name)
    kept = _subset(obs, subset)

    recorded = found.provenance or {}
    is_ours = recorded.get("command") == "expression correct" and layer is None
    scale = resolve_scale(found, scale or ("log" if is_ours else None))
    if log_base is None:
        log_base = (
            "e"
            if scale != "log"
            else (is_ours and recorded.get("log_base")) or _scanpy_base(matrix, found)
        )
    dtype = np.dtype(dtype or float_type(found.values.dtype))
    names = obs.index, found.var.index
    values: Any = LogValues(found.values, kept, scale, LOG_BASES[log_base or "2"], dtype, names)
    if isinstance(found.values, np.ndarray):
        if scale != "log" or len(kept) < len(obs) or dtype != found.values.dtype:
            values = in_memory(values)
        else:
            values = found.values.view()
            values.flags.writeable &= isinstance(matrix, str | os.PathLike)
    obsm = {
        name: each.iloc[kept] if isinstance(each, pd.DataFrame) else each[kept]
        for name, each in found.obsm.items()
    }
    return Study(replace(found, values=values, obs=obs.iloc[kept], obsm=obsm), scale, log_base)


def _scanpy_base(source: Any, matrix: Matrix) -> str | None:
    """The base that ``scanpy.pp.log1p`` notes in ``uns``, where None stands for e."""
    if isinstance(source, str | os.PathLike) and hasattr(matrix.values, "path"):
        noted = read_element(Path(source), "uns/log1p")
    else:
        noted = getattr(source, "uns", {}).get("log1p")
    return None if noted is None else {2: "2", 10: "10"}.get(noted.get("base"), "e")


def _subset(obs: pd.DataFrame, conditions: Sequence[str]) -> NDArray[np.intp]:
    chosen = np.ones(len(obs), bool)
    conditions = [conditions] if isinstance(conditions, str) else conditions
    for condition in conditions:
        name, equals, values = condition.partition("=")
        if not equals or not name.strip("! "):
            raise UsageError(f"A subset is written COLUMN=A,B or COLUMN!=A, not {condition!r}.")
        column = find_column(obs, name.removesuffix("!").strip())
        cells = labels(obs, column, allow_missing=True)
        typed = [values] if values in cells else values.split(",")
        levels = [find_label(cells, value.strip(), column) for value in typed]
        chosen &= pd.Series(cells).isin(levels).to_numpy() != name.endswith("!")
    if not chosen.any():
        raise InputError(f"No sample meets all of {listing(conditions)}. Loosen the subset.")
    return np.flatnonzero(chosen)
