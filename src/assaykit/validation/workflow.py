"""``assaykit evaluate``: from feature tables and a sample sheet to an output folder."""

from collections.abc import Sequence
from typing import Any, Unpack

from assaykit.errors import listing
from assaykit.io import columns
from assaykit.io.annotations import sample_annotations
from assaykit.io.reading import matrix_files
from assaykit.io.runs import Outcome, RunOptions, open_run
from assaykit.io.sheets import read_sheet
from assaykit.report.page import Page, write_report
from assaykit.validation import tables
from assaykit.validation.comparison import compare
from assaykit.validation.lineage import corrected_for, earlier_steps, refuse_leaked_labels
from assaykit.validation.reporting import SCORE_CITATIONS, score_sections, write_scores
from assaykit.validation.strata import batches_and_groups, joint_names
from assaykit.validation.wording import score_cautions, score_methods


def evaluate(
    features: Any,
    samples: Any = None,
    *,
    label: str,
    group_by: str | None = None,
    batch: str | None = None,
    positive: str | None = None,
    baselines: Sequence[str] = (),
    models: Sequence[str] | None = None,
    folds: int = 5,
    repeats: int = 1,
    class_weight: str | None = None,
    scaling: str = "columns",
    components: int | None = None,
    select_by: str | None = None,
    views: Sequence[str] = ("pca",),
    layer: str | None = None,
    obsm: str | None = None,
    scheduler: Any = None,
    **options: Unpack[RunOptions],
) -> Outcome:
    """Run :func:`compare` on files, and write its tables and report to ``out``.

    Features that an earlier step corrected with the label as a covariate are refused.

    Parameters
    ----------
    features
        A table, h5ad file, Zarr store, DataFrame or AnnData, or a list of them to compare.
    samples
        The sample sheet, which also settles a table's orientation. Without it, the columns come
        from ``obs`` or from the table itself, which must then have samples in rows.
    label
        The column to predict. Samples without a value are left out.
    group_by
        The column whose groups stay within one fold, or ``"none"``. By default, a column such as
        ``patient`` or ``donor``, or the patient of TCGA barcodes, if any value repeats.
    batch
        The column within whose values samples are compared, or ``"none"``. By default, what an
        earlier correction used, or else a column ``batch``, or the site of TCGA barcodes.
    baselines
        Columns, such as age, that are each scored alone beside the features. The covariates
        of an earlier correction are added.
    layer, obsm
        Where an AnnData holds the features, if not in ``X``.
    positive, models, folds, repeats, class_weight, scaling, components, select_by, views, scheduler
        As in :func:`compare`, where ``scaling`` is called ``scale``.

    Returns
    -------
    The folder and findings, with the :class:`Assessment` as ``result``.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> table = pd.DataFrame({"size": [*range(20), *range(40, 60)], "ill": [0] * 20 + [1] * 20})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     evaluate(table, label="ill", models=["logistic"], out=folder).result.value("auc")
    1.0
    """
    sources = list(features) if isinstance(features, list | tuple) else [features]
    baselines = [baselines] if isinstance(baselines, str) else list(baselines)
    settings: dict[str, Any] = {
        "models": models,
        "folds": folds,
        "repeats": repeats,
        "views": views,
    }
    settings |= {"class_weight": class_weight, "select_by": select_by, "components": components}
    parameters = {"label": label, "group_by": group_by, "positive": positive, "scaling": scaling}
    parameters |= {"batch": batch}
    inputs = [*(file for source in sources for file in matrix_files(source)), samples]
    with open_run(
        "evaluate",
        inputs=inputs,
        parameters=settings | parameters | {"baselines": baselines, "layer": layer, "obsm": obsm},
        **options,
    ) as run:
        roles = [name for name in (label, group_by, batch or "batch", *baselines) if name]
        sheet = None if samples is None else read_sheet(samples, expect=roles)
        matrices = {
            name: tables.read_features(source, sheet, roles=roles, layer=layer, obsm=obsm)
            for name, source in zip(tables.set_names(sources), sources, strict=True)
        }
        everyone = sample_annotations(next(iter(matrices.values())), sheet)
        table = tables.labelled_rows(everyone, label)
        label = columns.find_column(table, label)
        for matrix in matrices.values():
            refuse_leaked_labels(matrix.provenance, table, label, source=matrix.source)
        grouped_by, groups = tables.group_column(table, group_by, label), None
        if grouped_by is not None:
            groups = tables.group_names(table, grouped_by, chosen_by_user=group_by is not None)
        within = tables.batches_of(table, batch, matrices.values(), label=label)
        batches = joint_names([columns.labels(table, name, allow_missing=True) for name in within])
        remedy = f"overrule {listing(within)} with --batch none"
        batches, held_out = batches_and_groups(table[label], batches, groups, remedy=remedy)
        whole, within = within * (held_out is not groups), within * (batches is not None)
        run.note(grouped_by=grouped_by, scored_within=within, held_out_whole=whole)

        sets = {name: tables.in_order(each, table, everyone) for name, each in matrices.items()}
        covariates = [
            name for each in matrices.values() for name in corrected_for(each.provenance)[1]
        ]
        baselines = [columns.find_column(table, name) for name in (*baselines, *covariates)]
        alone = {
            f"{name} alone": tables.baseline_features(table, name)
            for name in baselines
            if [name] not in (within, whole)
        }
        result = run.outcome.result = compare(
            sets | alone,
            table[label],
            groups=held_out,
            batches=batches,
            positive=None
            if positive is None
            else columns.find_label(table[label], positive, "class"),
            scale=dict.fromkeys(sets, scaling),
            baselines=list(alone),
            seed=run.seed,
            scheduler=scheduler,
            **settings,
        )
        write_scores(run, result)
        run.found(*result.findings())
        if used := within or whole:
            run.found(f"The batches are the values of {listing(used)}; --batch names others.")
        cautions = [
            earlier_steps(each.provenance, source=each.source) for each in matrices.values()
        ]
        write_report(
            run,
            lambda: Page(
                f"How well the features predict {label}",
                score_sections(result),
                score_methods(result),
                [*cautions, *score_cautions(result)],
                SCORE_CITATIONS,
            ),
        )
    return run.outcome
