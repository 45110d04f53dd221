"""Activity in single cells and tissue spots, one by one or pooled into groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.batches import check_room
from assaykit.activity.cohort import Survey, normalisers, survey
from assaykit.activity.inference import (
    Options,
    Prepared,
    baseline_name,
    check_options,
    choose_signatures,
    finish,
    oriented,
)
from assaykit.activity.inputs import (
    as_list,
    control_rows,
    joint_obs,
    joint_obsm,
    named_inputs,
    with_sheet,
)
from assaykit.activity.normalise import NormalisedCells
from assaykit.activity.pooling import centre_groups, group_codes, group_table
from assaykit.activity.positions import with_positions
from assaykit.activity.signatures import SignatureSource
from assaykit.errors import InputError, UsageError, check_choice, listing
from assaykit.io.reading import read_matrix
from assaykit.io.sheets import read_sheet

CELL_TARGET = 1e5
COSMX_TARGET = 1e3
PSEUDOBULK_TARGET = 1e6


def cells(
    adata: Any,
    *,
    signature: SignatureSource = "secact",
    pseudobulk_by: str | Sequence[str] | None = None,
    center_within: str | None = None,
    control: Mapping[str, str] | None = None,
    min_genes: int = 0,
    scale_factor: float | None = None,
    **options: Unpack[Options],
) -> Any:
    """Infer activity in single cells, or in pseudobulk samples.

    Each cell's counts become log2(1e5 × count / total + 1), less each gene's mean over all cells.
    Logs are recognised and not taken twice. Empty cells are left out.

    Parameters
    ----------
    adata
        Cells × genes: an AnnData (in memory, backed or on Dask), a path, or a list or dict of
        these, which are centred jointly. Files on disk are streamed.
    pseudobulk_by
        ``obs`` columns. Counts are summed for each combination, and scaled to a million.
    center_within
        One of those columns, such as the cell type: gene means are taken within each value.
    control
        ``{column: value}``: take gene means over these cells or groups alone.
    min_genes
        Leave out cells with fewer detected genes.
    scale_factor
        The total that counts are scaled to.
    **options
        See :class:`~assaykit.activity.inference.Options`.

    Returns
    -------
    AnnData of cells or groups × signatures, with z in ``X`` and the layers ``beta``, ``se``,
    ``pvalue`` and ``padj``; or, with ``output_path``, the path of that file.

    Examples
    --------
    >>> from assaykit.activity import simulate
    >>> study = simulate.cell_study()
    >>> cells(study.data, signature=study.signatures, pseudobulk_by="condition").obs_names.tolist()
    ['control', 'treated']
    """
    check_options(options, adata)
    design: dict[str, Any] = {
        "pool_by": pseudobulk_by,
        "center_within": center_within,
        "control": control,
    }
    prepared = prepare_cells(
        adata, signature, options, min_genes=min_genes, scale_factor=scale_factor, **design
    )
    return finish("activity cells", adata, prepared, options)


def spots(
    adata: Any,
    *,
    signature: SignatureSource = "secact",
    platform: str = "auto",
    average_by: str | Sequence[str] | None = None,
    control: Mapping[str, str] | None = None,
    min_genes: int = 0,
    scale_factor: float | None = None,
    **options: Unpack[Options],
) -> Any:
    """Infer activity over tissue: as :func:`cells`, less the genes that are zero everywhere.

    Parameters
    ----------
    adata
        A Space Ranger or CosMx folder, anything that :func:`cells` takes that has coordinates, or
        a list or dict of slides, which are centred jointly and named in ``obs["sample"]``.
    platform
        ``"cosmx"`` scales counts to 1,000 and scores only proteins whose own gene is on the
        panel. ``"auto"`` takes it for CosMx files, and ``"visium"`` otherwise.
    average_by
        ``obs`` columns, such as a region. Log values are averaged for each combination.

    Returns
    -------
    As :func:`cells`, with coordinates in ``obsm["spatial"]``.
    """
    check_options(options, adata)
    design: dict[str, Any] = {"platform": platform, "pool_by": average_by, "control": control}
    prepared = prepare_cells(
        adata, signature, options, min_genes=min_genes, scale_factor=scale_factor, **design
    )
    return finish("activity spots", adata, prepared, options)


def prepare_cells(
    data: Any,
    signature: SignatureSource,
    options: Options,
    *,
    platform: str | None = None,
    pool_by: Any = None,
    center_within: Any = None,
    control: Any = None,
    min_genes: int = 0,
    scale_factor: float | None = None,
) -> Prepared:
    """Read, match and centre cells or, given a ``platform``, spots."""
    check_choice("platform", platform or "auto", ("auto", "visium", "cosmx"))
    pool_by = as_list(pool_by)
    if center_within and not pool_by:
        raise UsageError("--center-within needs --pseudobulk-by.")
    if scale_factor is not None and not 0 < scale_factor < np.inf:
        raise UsageError(f"The scale factor must be a positive number, not {scale_factor}.")
    unit = "spots" if platform else "cells"
    inputs, samples, scheduler = (
        named_inputs(data),
        options.get("samples"),
        options.get("scheduler"),
    )
    matrices = [read_matrix(item, layer=options.get("layer")) for item in inputs.values()]
    if platform == "auto":
        named = {str(name).lower() for m in matrices for name in m.obs.get("platform", ())[:1]}
        platform = "cosmx" if "cosmx" in named else "visium"
    if platform == "cosmx" and options.get("measured_only") is None:
        options = {**options, "measured_only": True}
    signatures, names = choose_signatures(signature, options, matrices[0].var)
    matrices = [oriented(matrix, names) for matrix in matrices]
    matrices = [with_positions(matrix) for matrix in matrices] if platform else matrices
    sizes = [matrix.shape[0] for matrix in matrices]
    obs = joint_obs(dict(zip(inputs, matrices, strict=True)), prefix=True)
    obs = with_sheet(obs, None if samples is None else read_sheet(samples), inputs, sizes)

    if not pool_by and not min_genes:
        check_room(options.get("output_path"), len(obs), len(signatures.var))

    sums_counts = bool(pool_by) and not platform
    usual = (
        PSEUDOBULK_TARGET if sums_counts else COSMX_TARGET if platform == "cosmx" else CELL_TARGET
    )
    target = scale_factor or usual
    sources = normalisers(matrices, names, target=target, scheduler=scheduler)
    sums_counts &= not sources[0].counts.stays_logged
    if pool_by:
        # Set 0 collects the cells that belong to no group.
        sets = group_codes(obs, pool_by) + 1
    elif control:
        sets = (~control_rows(obs, control, allow_missing=True)).astype(int)
    else:
        sets = np.zeros(len(obs), int)
    passes = {"min_genes": min_genes, "sum_logs": not sums_counts, "scheduler": scheduler}
    found = survey(matrices, sources, sets, **passes)  # type: ignore[arg-type]
    positions = _usable_rows(found, obs.index, unit, min_genes)
    if pool_by:
        unlabelled = sets[positions] == 0
        notices.dropped(f"{unit} without a value for {listing(pool_by)}", int(unlabelled.sum()))
        positions = positions[~unlabelled]
    elif obs.index.has_duplicates:
        notices.warn(
            f"Several {unit} share a name ({listing(obs.index[obs.index.duplicated()], 3)}). They "
            "are scored apart, in the input's order, but tables cannot be joined to them by name."
        )
    genes = found.seen if platform else np.ones_like(found.seen)
    rows, members = (
        sources[0].match.rows[genes],
        np.bincount(sets[positions], minlength=len(found.sums)),
    )
    centring = "control" if control else "cohort"
    facts = {
        "scale": sources[0].counts.scale,
        "scale_factor": target,
        "platform": platform,
        "centring": centring,
        "center_within": center_within,
        "unit": "groups" if pool_by else unit,
        "earlier": [matrix.provenance for matrix in matrices],
    }
    if pool_by:
        sums, filled = found.sums[members > 0][:, genes], members > 0
        logs = (
            np.log2(sums * (target / found.totals[filled, None]) + 1)
            if sums_counts
            else sums / members[filled, None]
        )
        groups = group_table(obs.iloc[positions], sets[positions], pool_by)
        facts["baseline"] = baseline_name(centring, logs.mean(axis=0))
        logs, groups = centre_groups(logs, groups, center_within, control)
        return Prepared(logs, np.zeros(len(rows)), groups, signatures, rows, facts)
    if not members[0]:
        raise InputError(f"All the control {unit} are empty.")
    kept = [np.flatnonzero(part) for part in np.split(found.usable, np.cumsum(sizes)[:-1])]
    sources = [replace(source, match=source.match.on(rows)) for source in sources]
    stored = sum(getattr(m.values, "nnz", m.shape[0] * m.shape[1]) for m in matrices)
    obsm, obs = joint_obsm(matrices, positions), obs.iloc[positions].copy()
    obsm = {k: v.set_axis(obs.index) if isinstance(v, pd.DataFrame) else v for k, v in obsm.items()}
    values, gene_means = NormalisedCells(sources, kept, stored), found.sums[0, genes] / members[0]
    facts["baseline"] = baseline_name(centring, gene_means)
    return Prepared(
        values, gene_means, obs, signatures, rows, facts, obsm, positions, found.detected[positions]
    )


def _usable_rows(found: Survey, names: pd.Index, unit: str, min_genes: int) -> np.ndarray:
    shallow = (found.detected > 0) & (found.detected < min_genes)
    empty = ~found.usable & ~shallow
    notices.dropped(f"empty {unit}", int(empty.sum()), listing(names[empty], 3))
    notices.dropped(f"{unit} with under {min_genes} genes", int(shallow.sum()))
    if found.usable.sum() < 2:
        raise InputError(
            f"Only {found.usable.sum()} of {len(names):,} {unit} can be used, and there is nothing "
            f"to compare one against. Add {unit}, or lower --min-genes."
        )
    return np.flatnonzero(found.usable)
