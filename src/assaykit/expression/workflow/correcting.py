"""``expression correct``: remove batch effects from a file, with a new model or a saved one."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Unpack

import numpy as np

from assaykit import notices
from assaykit.compute.backend import get_backend
from assaykit.compute.cluster import connect
from assaykit.errors import InputError, UsageError, check_choice
from assaykit.expression.batch.adjusting import Lines, corrected_array
from assaykit.expression.batch.design import Annotations, Design
from assaykit.expression.batch.model import UNSEEN, Correction, fit_correction
from assaykit.expression.batch.shrinkage import Method
from assaykit.expression.batch.tiling import Job, combat_backend
from assaykit.expression.confounding import check_label
from assaykit.expression.correction import level_name, stream_corrected
from assaykit.expression.overview import Sketch
from assaykit.expression.study import Study, load_study
from assaykit.expression.workflow.correcting_report import correct_page, findings, measure_effect
from assaykit.io.files import PathLike
from assaykit.io.reading import matrix_files
from assaykit.io.runs import Outcome, Run, RunOptions, open_run
from assaykit.io.saved import read_model
from assaykit.io.writer import check_space, write_matrix
from assaykit.report.page import write_report

MODEL_FILE = "model"
STORES = (".h5ad", ".zarr")
# Further decimals of a log value are noise, and would make the file half as large again.
TEXT_DECIMALS = 9
TEXT_BYTES_PER_VALUE = 13


def correct(
    matrix: Any,
    samples: Any = None,
    *,
    batch: str | None = None,
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    within: str | None = None,
    label: str | None = None,
    allow_confounding: bool = False,
    reference: str | None = None,
    mean_only: bool = False,
    parametric: bool = True,
    match_sva: bool = False,
    min_batch_size: int | None = None,
    model: PathLike | None = None,
    unseen: str = "keep",
    subset: Sequence[str] = (),
    scale: str | None = None,
    log_base: str | None = None,
    layer: str | None = None,
    preset: str | None = None,
    backend: str = "auto",
    scheduler: Any = None,
    **options: Unpack[RunOptions],
) -> Outcome:
    """Correct a matrix with ComBat, and write it, the model and the report to ``out``.

    The options are the command's; see :func:`combat` for those of the method. Only
    ``covariates`` enter the model, and ``label`` serves the checks and figures. With ``model``,
    a saved correction is applied and nothing is fitted. The outcome's ``result`` is the path of
    the corrected matrix.

    >>> import tempfile
    >>> from assaykit.expression.simulate import simulate_study
    >>> study = simulate_study(60, 100)
    >>> with tempfile.TemporaryDirectory() as out:
    ...     correct(study.expression, study.samples, batch="batch", out=out).result.name
    'corrected.h5ad'
    """
    check_choice("preset", preset or "classic", ("classic",))
    check_choice("unseen", unseen, UNSEEN)
    method = Method(
        level_name(reference), mean_only, parametric, match_sva or bool(preset), min_batch_size
    )
    covariates = list(dict.fromkeys([*_names(covariates), *_names(categorical)]))
    saved = None if model is None else Correction.from_saved(read_model(model))
    if saved is not None:
        if method != Method() or covariates:
            raise UsageError(
                "A saved model fixes the method and covariates; leave those flags out."
            )
        method, context = saved.method, saved.context
        batch, within = batch or context["batch_key"], within or context["within_key"]
        covariates, categorical = saved.layout.covariate_names, saved.layout.categorical_names
        log_base = log_base or context.get("log_base")
    reading: dict[str, Any] = {"scale": scale, "log_base": log_base}
    reading |= {"subset": subset, "layer": layer}
    columns = {"batch": batch, "within": within, "label": label}
    parameters = reading | columns | asdict(method)
    parameters |= {"covariates": covariates, "categorical": categorical, "unseen": unseen}
    inputs = [*matrix_files(matrix), samples, model]
    get_backend(backend, core_seconds=0)
    with (
        connect(scheduler) as client,
        open_run("expression correct", inputs=inputs, parameters=parameters, **options) as run,
    ):
        study = load_study(matrix, samples, columns=[*columns.values(), *covariates], **reading)
        annotations = Annotations.checked(
            study.column(study.required("batch", batch)),
            study.covariates(covariates, categorical=_names(categorical)),
            None if within is None else study.column(within),
        )
        keys = _record_columns(run, study, annotations)
        device = combat_backend(backend, study.matrix.shape[1], parametric=method.parametric)
        run.note(backend=device.name)
        labels = study.optional("label", label, allow_missing=True)
        job = Job(study.matrix.values, device, client, run.scratch("sums"))
        name = _output_name(run, study, job)

        retained = None
        if saved is None:
            if labels is not None:
                retained = check_label(
                    labels,
                    annotations.batch,
                    covariates=annotations.covariates,
                    within=annotations.cohort if within else None,
                    allow=allow_confounding or label is None,
                )
            fitted = fit_correction(job, annotations, method, study.genes)
            replace(fitted, context=keys | {"unseen": unseen}).save(run.path(MODEL_FILE))
        else:
            _check_scale(saved, study, log_base)
            fitted = saved.for_genes(study.genes, len(study.genes))
        if labels is not None and labels.name in (*annotations.covariates, annotations.cohort.name):
            notices.warn(
                f"The label {labels.name!r} is in the model, so each sample's label is written "
                "into its values. Never use them to predict it; expression run does that safely."
            )
        plan = fitted.plan(replace(job, checkpoints=None), annotations, unseen)
        effect = measure_effect(Sketch.of(job.values), plan, annotations, labels)
        _write_corrected(run, name, study, job, plan, source=matrix)

        run.outcome.result = run.outcome.folder / name
        run.write_table("batches.tsv", fitted.batches())
        run.write_table("variance.tsv", effect.variance)
        if len(unadjusted := fitted.unadjusted()):
            run.write_table("unadjusted_genes.tsv", unadjusted)
        run.found(*findings(study, fitted, effect, name, is_saved=saved is not None))
        write_report(run, lambda: correct_page(run, study, fitted, effect, retained))
    return run.outcome


def _names(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _record_columns(run: Run, study: Study, annotations: Annotations) -> dict[str, Any]:
    """Record the columns as the sheet spells them, and return what a saved model must remember."""
    batch, within = annotations.batch.name, annotations.cohort.name
    covariates = list(annotations.covariates)
    run.record["parameters"] |= {"batch": batch, "covariates": covariates, "within": within}
    scale = {"scale": study.scale, "log_base": study.log_base}
    run.note(**scale)
    return scale | {"batch_key": batch, "covariate_keys": covariates, "within_key": within}


def _output_name(run: Run, study: Study, job: Job) -> str:
    """The input's format, or Zarr for a cluster. Refuses an output that the disk cannot hold."""
    extension = study.matrix.layout.extension
    if job.scheduler is not None and job.is_array:
        notices.warn("The matrix is in memory, so it was corrected here and not on the cluster.")
    elif job.scheduler is not None:
        extension = ".zarr"
    name = f"corrected{extension}"
    each = job.values.dtype.itemsize if extension in STORES else TEXT_BYTES_PER_VALUE
    # A resumed run has been checked, and its finished blocks would count twice.
    if not (mark := run.scratch("space checked")).exists():
        check_space(run.path(name), math.prod(job.shape) * each)
        mark.touch()
    return name


def _check_scale(saved: Correction, study: Study, log_base: str | None) -> None:
    """A model's lines are only right on the scale that it was fitted on."""
    scale, base = saved.context.get("scale", "log"), saved.context.get("log_base")
    if base and log_base != base:
        raise UsageError(f"The model was fitted on logs in base {base}; leave out --log-base.")
    if scale == "log" and study.scale != "log" and not log_base:
        raise InputError(
            f"The model was fitted on logs of unknown base, and {study.matrix.source} holds "
            f"{study.scale} values. Log them in the same way, or give the base with --log-base."
        )
    if scale != study.scale:
        notices.warn(
            f"The model's matrix was read as {scale}, and this one as {study.scale}. The "
            "correction holds only if both end up in the same units."
        )
    if study.scale == "counts" and len(study.genes) < saved.lines.slope.shape[1]:
        raise InputError(
            f"{study.matrix.source} has {len(study.genes):,} of the model's genes, so its counts "
            "per million would be on another scale. Give the counts of all of them."
        )


def _write_corrected(
    run: Run, name: str, study: Study, job: Job, plan: tuple[Design, Lines], *, source: Any
) -> None:
    if run.earlier(name):
        return
    path = run.path(name)
    if path.suffix in STORES:
        record, key = run.record, run.fingerprint
        reused = stream_corrected(
            path, study.matrix, job, plan, record, source=source, resume_key=key
        )
        run.note(resumed_blocks=reused)
        return
    # A table was read for this run alone, so its values can be overwritten.
    is_ours = job.is_array and job.values.flags.writeable
    values = corrected_array(job, *plan, out=job.values if is_ours else None)
    if values.dtype == np.float64 and path.suffix != ".parquet":
        values.round(TEXT_DECIMALS, out=values)
    write_matrix(replace(study.matrix, values=values), path)
