"""The samples that ``embed`` and ``run`` work on, with a design checked for leaks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit import notices
from assaykit.errors import InputError, UsageError, listing
from assaykit.expression.confounding import check_label, refuse_leaks
from assaykit.expression.study import UNKNOWN_BATCH, Study, load_study
from assaykit.expression.values import in_memory, select_rows
from assaykit.io.columns import find_label
from assaykit.io.runs import Run
from assaykit.validation.labels import class_order, encode
from assaykit.validation.lineage import (
    batch_columns,
    corrected_for,
    earlier_steps,
    refuse_leaked_labels,
)
from assaykit.validation.strata import batches_and_groups, joint_names
from assaykit.validation.tables import UNGROUPED, group_column


class StudyOptions(TypedDict, total=False):
    """How to read the matrix, and which columns of the sample sheet play which part."""

    batch: str | None
    label: str | None
    group_by: str | None
    covariates: Sequence[str]
    categorical: Sequence[str]
    within: str | None
    contrast: Sequence[str] | None
    allow_confounding: bool
    subset: Sequence[str]
    scale: str | None
    log_base: str | None
    layer: str | None


@dataclass
class Prepared:
    """Log values, samples × genes, and their annotations, all in one order.

    ``classes`` is empty where there is nothing to classify. ``corrects`` says whether ComBat runs.
    ``scored_within`` joins the batch, the cohort and the batches of any earlier correction.
    """

    values: NDArray[np.float32]
    samples: pd.Index
    genes: pd.Index
    labels: pd.Series | None
    classes: list[str]
    groups: pd.Series | None
    batch: pd.Series | None
    covariates: pd.DataFrame | None
    within: pd.Series | None
    corrects: bool
    scale_note: str
    scored_within: pd.Series | None = None
    cautions: list[str] = field(default_factory=list)

    def describe(self) -> str:
        """What was read, and which columns were used."""
        parts = [f"{len(self.samples):,} samples × {len(self.genes):,} genes"]
        if self.groups is not None:
            parts.append(f"split by {self.groups.name!r}")
        if self.batch is not None:
            done = "corrected" if self.corrects else "not corrected"
            parts.append(f"{done} for {self.batch.name!r}")
        return f"{', '.join(parts)}. {self.scale_note}"

    def annotations(self, rows: NDArray[np.bool_]) -> dict[str, Any]:
        """What ComBat is told about some samples. The label is never part of it."""
        given = {"batch": self.batch, "covariates": self.covariates, "within": self.within}
        return {name: each[rows] for name, each in given.items() if each is not None}


def split_options(options: dict[str, Any]) -> tuple[StudyOptions, Any]:
    """Part a workflow's keywords into those of the study and those of the output folder."""
    names = StudyOptions.__annotations__
    study: Any = {name: value for name, value in options.items() if name in names and value}
    for name in ("covariates", "categorical", "subset"):
        if isinstance(study.get(name), str):
            study[name] = [study[name]]
    return study, {name: value for name, value in options.items() if name not in names}


def prepare(
    run: Run,
    matrix: Any,
    samples: Any,
    *,
    task: Literal["classify", "embed", "apply"],
    correct: bool,
    **options: Unpack[StudyOptions],
) -> Prepared:
    """Read a study, and find the batch, label and patient where the options name none.

    To ``classify`` needs classes, to ``embed`` scores them if it can, and to ``apply`` a trained
    model never does.
    """
    needs_label, fits = task == "classify", task != "apply"
    covariate_names = list(
        dict.fromkeys([*options.get("covariates", ()), *options.get("categorical", ())])
    )
    named = [options.get("batch"), options.get("label")]
    if (options.get("group_by") or UNGROUPED).casefold() != UNGROUPED:
        named.append(options["group_by"])
    study = load_study(
        matrix,
        samples,
        columns=[*named, options.get("within"), *covariate_names],
        scale=options.get("scale"),
        log_base=options.get("log_base"),
        subset=options.get("subset", ()),
        layer=options.get("layer"),
        dtype=np.float32,
    )
    label_name = options.get("label") or study.usual("label")
    if needs_label or "contrast" in options:
        label_name = study.required("label", label_name)
    study, positive = _contrasted(study, label_name, options.get("contrast"))

    def column(name: str | None, *, allow_missing: bool = False) -> pd.Series | None:
        return None if name is None else study.column(name, allow_missing=allow_missing)

    labels = column(label_name, allow_missing=not needs_label)
    groups = (
        _patients(study, options.get("group_by"), getattr(labels, "name", None)) if fits else None
    )
    batch = column(options.get("batch") or study.usual("batch"), allow_missing=not correct)
    if batch is not None:
        batch = batch.fillna(UNKNOWN_BATCH)
    data = Prepared(
        values=_in_row_order(study),
        samples=study.samples.index.rename("sample"),
        genes=study.genes,
        labels=labels,
        classes=_classes(labels, groups, positive, needed=needs_label) if fits else [],
        groups=groups,
        batch=batch,
        covariates=study.covariates(covariate_names, categorical=options.get("categorical", ())),
        within=column(options.get("within")),
        corrects=correct and batch is not None and (batch.nunique() > 1 or not fits),
        scale_note=study.describe_scale(),
    )
    if np.isnan(data.values.min()):
        notices.warn(
            "Missing values, filled with their gene's mean over the training samples: "
            f"{np.isnan(data.values).sum():,}."
        )
    allowed = options.get("allow_confounding", False)
    _check_design(data, study, allow_confounding=allowed)
    if data.classes:
        _choose_strata(data, study, allow_confounding=allowed, needed=needs_label)
    # Later steps look here for whatever ComBat wrote into the values.
    run.record["parameters"] |= {"covariates": covariate_names, "within": options.get("within")}
    roles = {"label": labels, "group_by": groups, "batch": batch}
    run.note(
        scale=study.scale,
        log_base=study.log_base,
        columns={role: each.name for role, each in roles.items() if each is not None},
        corrected=data.corrects,
    )
    return data


def _patients(study: Study, name: str | None, label: Any) -> pd.Series | None:
    """The named column, which must be full, or else whatever the sheet or barcodes know."""
    if name is not None:
        name = group_column(study.samples, name)
        return None if name is None else study.column(name)
    if (name := study.usual("patient")) is None or name == label:
        return None
    patients = study.column(name, allow_missing=True)
    if (blank := patients.isna()).any():
        notices.warn(
            f"Samples with no {name!r}, each taken to be a patient of its own: {blank.sum():,} "
            f"({listing(patients.index[blank], 3)}). If some share one, use --group-by."
        )
    return patients.mask(blank, "sample " + patients.index.to_series())


def _contrasted(study: Study, name: str | None, contrast: Any) -> tuple[Study, str | None]:
    """Keep only the two classes of a contrast, and name the positive one."""
    if not contrast or name is None:
        return study, None
    labels = study.column(name, allow_missing=True).fillna("").to_numpy()
    case, control = (find_label(labels, each, name) for each in contrast)
    if case == control:
        raise UsageError(f"A contrast needs two different classes, not {case!r} twice.")
    kept = np.flatnonzero((labels == case) | (labels == control))
    notices.dropped("samples outside the contrast", len(labels) - len(kept))
    values, obs = select_rows(study.matrix.values, kept), study.samples.iloc[kept]
    return replace(study, matrix=replace(study.matrix, values=values, obs=obs, obsm={})), case


def _in_row_order(study: Study) -> NDArray[np.float32]:
    """Splits and minibatches take rows, which a file with genes in rows leaves scattered."""
    values = study.values()
    values = values if values.flags.c_contiguous else in_memory(values)
    if np.isinf([np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)]).any():
        row, gene = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"{study.matrix.source}: gene {study.genes[gene]!r} is infinite in sample "
            f"{study.samples.index[row]!r}. Take logs as log(x + 1), or leave the cell blank."
        )
    return values


def _classes(
    labels: pd.Series | None, groups: pd.Series | None, positive: str | None, *, needed: bool
) -> list[str]:
    if labels is None:
        return []
    if needed:
        return encode(labels, positive=positive)[0]
    members = pd.Series(np.arange(len(labels)), labels.index) if groups is None else groups
    holders = members.groupby(labels).nunique()
    if labels.isna().any() or len(holders) < 2 or holders.min() < 2:
        notices.warn(
            f"The label {labels.name!r} only colours the figures. Scoring it needs a class for "
            "every sample, and two classes or more, each from at least two patients."
        )
        return []
    return class_order(labels, positive=positive)


def _choose_strata(data: Prepared, study: Study, *, allow_confounding: bool, needed: bool) -> None:
    """Score within batches, or hold them out whole. Failing both, only ``embed`` goes on."""
    earlier = batch_columns(
        corrected_for(study.provenance)[0], study.samples, source=study.matrix.source
    )
    known = [data.batch, data.within, *(study.column(name, allow_missing=True) for name in earlier)]
    names = joint_names([column for column in known if column is not None])
    if names is None:
        data.cautions.append(
            "No batch was named, so nothing here shows whether the classes differ by biology "
            "or by where and when they were measured. Name the column with --batch."
        )
        return
    labels: Any = data.labels
    has_company = (labels.groupby(names).transform("nunique") > 1).groupby(labels).any()
    if allow_confounding and not has_company.all():
        notices.warn(
            f"No batch holds {listing(has_company.index[~has_company])} with another class, so "
            "the scores pool all samples, and may measure only the batches."
        )
        return
    batches = pd.Series(names, data.samples).replace(UNKNOWN_BATCH, "")
    try:
        # A batch that is held out whole would go uncorrected.
        data.scored_within, groups = batches_and_groups(
            labels,
            batches,
            data.groups,
            regroup=not data.corrects,
            remedy="add --allow-confounding",
        )
    except InputError:
        if needed:
            raise
        notices.warn("No batch holds two classes, so the label only colours the figures.")
        data.classes = []
        return
    if groups is not data.groups:
        data.groups = pd.Series(groups, data.samples, name="batch")


def _check_design(data: Prepared, study: Study, *, allow_confounding: bool) -> None:
    if not data.corrects and (data.covariates is not None or data.within is not None):
        raise UsageError(
            "--covariate and --within belong to the batch correction, which needs a --batch "
            "with two batches or more."
        )
    source = study.matrix.source
    if data.classes and data.labels is not None:
        refuse_leaked_labels(study.provenance, study.samples, str(data.labels.name), source=source)
        if data.corrects and data.batch is not None:
            refuse_leaks(data.labels, data.covariates, data.within)
            annotations = {"covariates": data.covariates, "within": data.within}
            check_label(data.labels, data.batch, **annotations, allow=allow_confounding)
    if study.provenance:
        data.cautions.append(earlier_steps(study.provenance, source=source))
