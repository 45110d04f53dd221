"""Activity in bulk samples: expression against the cohort or controls, or fold changes as given."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.fold_changes import RATIO, change_scale, expression_scale, without_statistics
from assaykit.activity.genes import GeneMatch
from assaykit.activity.inference import (
    OWN_CONTROL,
    Options,
    Prepared,
    baseline_name,
    check_options,
    choose_signatures,
    finish,
    oriented,
    shared_rows,
)
from assaykit.activity.inputs import control_rows, joint_obs, joint_obsm, named_inputs, with_sheet
from assaykit.activity.signatures import SignatureSource
from assaykit.compute.blocks import run_blocks, spans
from assaykit.errors import InputError, UsageError, listing
from assaykit.io.matrix import Matrix, check_sample_names, first_cell, names_frame
from assaykit.io.reading import read_matrix
from assaykit.io.scale import to_log
from assaykit.io.sheets import read_sheet


def bulk(
    data: Any,
    *,
    signature: SignatureSource = "secact",
    scale: str | None = None,
    differential: bool = False,
    control: Any = None,
    paired: bool = False,
    per_sample: bool = False,
    drop_missing: bool = False,
    **options: Unpack[Options],
) -> Any:
    """Infer activity in bulk samples.

    Parameters
    ----------
    data
        Samples × genes (DataFrame or AnnData), a file with genes in rows, or a list of these.
    scale
        ``"counts"`` become log2(CPM + 1), ``"linear"`` values log2(x + 1), and ``"log"`` values
        stay. None infers it.
    differential
        The values are log fold changes, and are used as they are. Otherwise each gene's mean over
        the samples, or over the controls, is subtracted.
    control
        Control samples in the same form as ``data``, or ``{column: value}`` to pick them from it.
    paired
        Subtract from each sample the control of the same name.
    per_sample
        With controls, score each sample and not their mean, ``Change``.
    drop_missing
        Leave out genes with missing values, which are otherwise an error.
    **options
        See :class:`~assaykit.activity.inference.Options`.

    Returns
    -------
    AnnData of samples × signatures, with z in ``X`` and the layers ``beta``, ``se``, ``pvalue``
    and ``padj``; or, with ``output_path``, the path of that file.

    Examples
    --------
    >>> from assaykit.activity import simulate
    >>> study = simulate.bulk_study()
    >>> treated = bulk(study.data, signature=study.signatures, control={"condition": "control"})
    >>> treated.to_df().loc["Change"].idxmax() in study.active
    True
    """
    check_options(options, data)
    design = {"scale": scale, "differential": differential, "control": control, "paired": paired}
    prepared = prepare_bulk(
        data, signature, options, per_sample=per_sample, drop_missing=drop_missing, **design
    )
    return finish("activity bulk", data, prepared, options)


def prepare_bulk(
    data: Any,
    signature: SignatureSource,
    options: Options,
    *,
    scale: str | None = None,
    differential: bool = False,
    control: Any = None,
    paired: bool = False,
    per_sample: bool = False,
    drop_missing: bool = False,
) -> Prepared:
    """Read, log, match and centre bulk samples."""
    has_control_data = control is not None and not isinstance(control, Mapping)
    if differential and control is not None:
        raise UsageError("Fold changes have their control subtracted already; leave --control out.")
    if isinstance(control, list | tuple):
        raise UsageError("Give the controls as one matrix, or pick them with {column: value}.")
    if paired and not has_control_data:
        raise UsageError("--paired needs --control FILE, whose samples have the same names.")
    inputs, samples = named_inputs(data), options.get("samples")
    sheet = None if samples is None else read_sheet(samples)
    sources = [*inputs.values(), *([control] if has_control_data else [])]
    matrices = [read_matrix(item, layer=options.get("layer"), sheet=sheet) for item in sources]
    signatures, names = choose_signatures(signature, options, matrices[0].var)
    matrices = [without_statistics(oriented(matrix, names), differential) for matrix in matrices]
    for matrix in matrices:
        check_sample_names(matrix)
    matches = names.match_all(matrices, lambda at: _gene_totals(matrices[at]))
    rows, scale = shared_rows(matches), _joint_scale(matrices, scale, differential)
    logs = [
        _logged(matrix, match.on(rows), scale, drop_missing)
        for matrix, match in zip(matrices, matches, strict=True)
    ]
    complete = np.all([np.isfinite(part).all(axis=0) for part in logs], axis=0)
    notices.dropped("signature genes with missing values", int((~complete).sum()))
    logs = logs if complete.all() else [part[:, complete] for part in logs]
    cases = matrices[: len(inputs)]
    obs = joint_obs(dict(zip(inputs, cases, strict=True)), prefix=False)
    obs = with_sheet(obs, sheet, inputs, [len(matrix.obs) for matrix in cases])
    values = np.concatenate(logs[: len(inputs)]) if len(inputs) > 1 else logs[0]
    positions = np.arange(len(obs))
    # A sample with one value throughout has failed: it joins no mean, and keeps z = 0.
    is_flat = _is_flat(values)
    if differential:
        centring, baseline = "none", np.zeros(values.shape[1])
    elif paired:
        centring, baseline = "paired", logs[-1][_partners(obs.index, matrices[-1])]
        is_flat |= _is_flat(baseline)
    elif control is not None:
        is_control = np.zeros(len(obs), bool) if has_control_data else control_rows(obs, control)
        controls = logs[-1] if has_control_data else values[is_control]
        centring, baseline = "control", _mean_of_working(controls, "control samples")
        positions = positions if per_sample else positions[~is_control]
    elif (~is_flat).sum() < 2:
        raise InputError(
            f"{matrices[0].source} has one usable sample, and nothing to compare it against. Add "
            "samples or --control, or pass --differential if the values are log fold changes."
        )
    else:
        centring, baseline = "cohort", values.mean(axis=0, where=~is_flat[:, None])
    values -= baseline
    values[is_flat] = 0
    facts = {"scale": scale, "centring": centring, "earlier": [m.provenance for m in matrices]}
    facts["baseline"] = OWN_CONTROL if differential or paired else baseline_name(centring, baseline)
    common = {"signatures": signatures, "rows": rows[complete], "facts": facts}
    zeros = np.zeros(values.shape[1])
    if control is not None and not per_sample:
        change = _mean_of_working(values[positions], "samples")[None]
        return Prepared(change, zeros, names_frame(["Change"]), **common)
    obsm = joint_obsm(cases, positions)
    return Prepared(values, zeros, obs, obsm=obsm, positions=positions, **common)


def _is_flat(samples: np.ndarray) -> np.ndarray:
    return (samples == samples[:, :1]).all(axis=1)


def _mean_of_working(samples: np.ndarray, what: str) -> np.ndarray:
    is_flat = _is_flat(samples)
    if is_flat.all():
        raise InputError(f"All {what} are constant, or equal to their controls: nothing to score.")
    notices.dropped(f"constant {what}", int(is_flat.sum()))
    return samples[~is_flat].mean(axis=0)


def _partners(samples: pd.Index, controls: Matrix) -> np.ndarray:
    found = controls.obs.index.get_indexer(samples)
    if (found < 0).any():
        raise InputError(
            f"{controls.source} has no control named {listing(samples[found < 0])}. Paired "
            "controls must have their samples' names."
        )
    unpaired = controls.obs.index.difference(samples)
    notices.dropped("controls without a sample", len(unpaired), listing(unpaired, 3))
    return found


def _blocks(matrix: Matrix) -> list[slice]:
    return spans(matrix.shape[0], 2**20 // matrix.shape[1])


def _gene_totals(matrix: Matrix) -> np.ndarray:
    """Sizes, not signs: of two fold changes for one gene, the one that says more is kept."""
    blocks = map(matrix.dense, _blocks(matrix))
    return np.sum([np.nansum(np.abs(block), axis=0, dtype=float) for block in blocks], axis=0)


def _joint_scale(matrices: list[Matrix], scale: str | None, differential: bool) -> str:
    scales = [(change_scale if differential else expression_scale)(m, scale) for m in matrices]
    if len(set(scales)) > 1:
        seen = ", ".join(f"{m.source} as {s}" for m, s in zip(matrices, scales, strict=True))
        raise InputError(
            f"The inputs are on different scales ({seen}). Put them on one, or set --scale."
        )
    return scales[0]


def _check_missing(matrix: Matrix, span: slice, is_missing: np.ndarray, drop: bool) -> None:
    """A sample that lacks most values would take those genes from all the others."""
    measured = ~is_missing.all(axis=0)
    if measured.any() and (lacking := is_missing[:, measured].mean(axis=1) > 0.5).any():
        raise InputError(
            f"In {matrix.source}, most values of {listing(matrix.obs.index[span][lacking])} are "
            "missing. Remove such samples or, if a blank means zero, fill it in."
        )
    if not drop:
        raise InputError(
            f"{first_cell(matrix, lambda cells: ~np.isfinite(cells))}: a missing value. Fill "
            "such values in, or leave their genes out with --drop-missing."
        )


def _logged(matrix: Matrix, match: GeneMatch, scale: str, drop_missing: bool) -> np.ndarray:
    """Samples × shared genes, on the log2 scale."""
    logs = np.empty((matrix.shape[0], len(match.rows)))
    merging = match.averaging if scale in ("log", RATIO) else match.selection

    def fill(span: slice) -> None:
        block = present = np.asarray(matrix.dense(span), dtype=float)
        if (is_missing := ~np.isfinite(block)).any():
            _check_missing(matrix, span, is_missing, drop_missing)
            block, present = (np.where(is_missing, value, block) for value in (np.nan, 0))
        if scale == RATIO:
            if (block <= 0).any():
                raise InputError(
                    f"{first_cell(matrix, lambda c: c <= 0)}; a ratio must be positive."
                )
            block = np.log2(block)
        shared = block @ merging
        if scale == "counts":
            totals = (present @ match.counted)[:, None]
            shared *= 1e6 / np.where(totals > 0, totals, 1)
        logs[span] = shared if scale in ("log", RATIO) else to_log(shared, "linear")

    run_blocks(fill, _blocks(matrix))
    return logs
