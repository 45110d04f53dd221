"""ComBat as one call, on arrays, DataFrames and AnnData, in memory or not."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit.compute.backend import Backend
from assaykit.errors import InputError, UsageError
from assaykit.expression.batch.adjusting import (
    Lines,
    corrected_array,
    corrected_block,
    write_corrected,
)
from assaykit.expression.batch.design import Annotations, Design
from assaykit.expression.batch.model import Correction, fit_correction
from assaykit.expression.batch.shrinkage import Method
from assaykit.expression.batch.tiling import Job, combat_backend
from assaykit.expression.companions import copy_companions, set_aside
from assaykit.expression.labelled import Labelled
from assaykit.expression.values import block_rows, dense_rows, float_type
from assaykit.io.files import PathLike
from assaykit.io.matrix import Matrix
from assaykit.io.provenance import Record, new_record
from assaykit.io.writer import check_space, write_blocks
from assaykit.stats.design import as_text


def combat(
    X: Any,
    batch: Any,
    *,
    covariates: Any = None,
    within: Any = None,
    reference: Any = None,
    mean_only: bool = False,
    parametric: bool = True,
    match_sva: bool = False,
    min_batch_size: int | None = None,
    backend: str = "auto",
    scheduler: Any = None,
    output_path: PathLike | None = None,
) -> Any:
    """Remove batch effects from log expression with ComBat.

    Each gene is modelled as x = α + cβ + √v (γ + √δ ε), with covariates c, and a shift γ and a
    variance δ for each batch. Those two are shrunk towards the batch's other genes by empirical
    Bayes, and removed. Nothing is logged here.

    Never give as a covariate an outcome that will be predicted from the result: that writes each
    sample's outcome into its values. To predict, fit :class:`ComBat` on training samples.

    Parameters
    ----------
    X
        Samples × genes: an array, sparse matrix, DataFrame or AnnData (in memory, backed or
        Dask-backed). NaN is missing, and stays so.
    batch
        Each sample's batch, or the name of a column of X or of its ``obs``. A Series is joined to
        the samples by its index.
    covariates
        Effects to keep: a table or column names. Numbers are continuous; text, booleans and
        categories are categorical.
    within
        Each sample's cohort, given like ``batch``. Cohorts are corrected separately, which keeps
        their differences when batches are nested in them.
    reference
        A batch that is left unchanged, and that the others are moved to.
    mean_only
        Correct shifts, and leave variances.
    parametric
        False weights the other genes' estimates by likelihood, in time quadratic in genes.
    match_sva
        Reproduce ``sva::ComBat`` in its handling of one-sample batches, constant genes and
        ``mean_only``, where the default is more accurate.
    min_batch_size
        Smaller batches are only shifted, under a prior from the larger ones. By default this is
        10 if there are enough larger batches (five; two if some batch has one sample), or else 2.
    backend
        ``auto``, ``numpy`` or ``cupy``.
    scheduler
        A Dask scheduler's address or a ``distributed.Client``, for values that are not in memory.
    output_path
        Stream the result to this ``.h5ad`` or ``.zarr`` path, and return the path.

    Returns
    -------
    X's kind and float type, dense. Dask-backed input gives a lazy result. An AnnData shares the
    input's layers and embeddings, and records the options in ``uns["assaykit"]``.

    References
    ----------
    Johnson, Li and Rabinovic (2007), https://doi.org/10.1093/biostatistics/kxj037

    Examples
    --------
    >>> from assaykit.expression.simulate import simulate_study
    >>> study = simulate_study(60, 200, n_batches=3, batch_shift=2)
    >>> corrected = combat(study.expression, study.samples["batch"])
    >>> bool(corrected.var().mean() < study.expression.var().mean() / 3)
    True
    """
    data, samples = annotated(X, batch, covariates, within)
    method = Method(level_name(reference), mean_only, parametric, match_sva, min_batch_size)
    arrays = combat_backend(backend, data.matrix.shape[1], parametric=parametric)
    job = Job(data.matrix.values, arrays, scheduler)
    if output_path is not None:
        check_output(Path(output_path), job)
    model = fit_correction(job, samples, method, data.genes)
    return apply_correction(model, data, samples, job, output_path=output_path)


def level_name(level: Any) -> str | None:
    return None if level is None else as_text(pd.Series([level])).iloc[0]


def annotated(X: Any, batch: Any, covariates: Any, within: Any) -> tuple[Labelled, Annotations]:
    """Wrap a matrix, and line its samples' annotations up with it."""
    if batch is None:
        raise UsageError("ComBat needs each sample's batch: pass batch=, or set batch_key.")
    if isinstance(covariates, list | tuple) and not covariates:
        covariates = None
    keys = (key for key in (batch, within) if isinstance(key, str))
    data = Labelled.of(X, *keys, covariates)
    if not min(data.matrix.shape):
        raise InputError(f"X is empty: its shape is {data.matrix.shape}.")
    return data, Annotations.checked(
        data.series(batch, "batch"),
        None if covariates is None else data.frame(covariates, "covariates"),
        None if within is None else data.series(within, "within"),
    )


def check_output(path: Path, job: Job) -> None:
    """Refuse an output that cannot be written, before the first pass."""
    allowed = (".h5ad", ".zarr") if job.scheduler is None else (".zarr",)
    if path.suffix.lower() not in allowed:
        raise UsageError(f"The output {path} must end in {' or '.join(allowed)}.")
    source = getattr(job.values, "path", None)
    if source is not None and source == path.resolve():
        raise UsageError(f"The output {path} is the input. Choose another name.")
    check_space(path, job.shape[0] * job.shape[1] * float_type(job.values.dtype).itemsize)


def apply_correction(
    model: Correction,
    data: Labelled,
    samples: Annotations,
    job: Job,
    *,
    unseen: str = "keep",
    out: Any = None,
    output_path: PathLike | None = None,
) -> Any:
    """Correct a matrix with a fitted model, into the form that the caller gave or asked for."""
    design, lines = model.for_genes(data.genes, job.shape[1]).plan(job, samples, unseen)
    parameters = asdict(model.method) | {
        "batch": samples.batch.name,
        "covariates": model.layout.covariate_names,
        "within": samples.cohort.name,
    }
    record = new_record("expression correct", parameters, [data.matrix.provenance])
    if output_path is not None:
        stream_corrected(
            Path(output_path), data.matrix, job, (design, lines), record, source=data.original
        )
        return Path(output_path)
    if out is not None:
        if not isinstance(out, np.ndarray) or out.shape != job.shape or out.dtype.kind != "f":
            raise UsageError(f"out must be an array of floats with the shape {job.shape}.")
    elif hasattr(job.values, "map_blocks"):
        return data.like(_lazily_corrected(job, design, lines), record, samples.batch)
    return data.like(corrected_array(job, design, lines, out), record, samples.batch)


def stream_corrected(
    path: Path,
    matrix: Matrix,
    job: Job,
    plan: tuple[Design, Lines],
    provenance: Record,
    *,
    source: Any,
    resume_key: str | None = None,
) -> int:
    """Write corrected values to an h5ad file or Zarr store. Returns how many blocks were reused."""
    rows = block_rows(job.values)
    with write_blocks(
        path,
        matrix.obs,
        matrix.var,
        block_rows=rows,
        dtype=float_type(job.values.dtype),
        obsm=set_aside(matrix.obsm),
        provenance=provenance,
        resume_key=resume_key,
        extras=partial(copy_companions, source=source, matrix=matrix),
    ) as writer:
        return write_corrected(job, *plan, writer, rows)


def _lazily_corrected(job: Job, design: Design, lines: Lines) -> Any:
    dtype = float_type(job.values.dtype)
    function: Callable[..., Any] = partial(_correct_chunk, design, lines, job.backend)
    return job.values.map_blocks(function, dtype=dtype, meta=np.empty((0, 0), dtype))


def _correct_chunk(
    design: Design, lines: Lines, backend: Backend, chunk: Any, block_info: Any = None
) -> Any:
    rows, genes = (slice(*edges) for edges in block_info[0]["array-location"])
    values = dense_rows(chunk, slice(None))
    return corrected_block(values, design[rows], lines.of_genes(genes), backend)
