"""``assaykit activity bulk``, ``cells`` and ``spots``: from files to an output folder."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit.activity import report
from assaykit.activity.bulk_samples import prepare_bulk
from assaykit.activity.inference import Options, Prepared, check_options, describe, score
from assaykit.activity.inputs import named_inputs, recordable
from assaykit.activity.positions import SPATIAL
from assaykit.activity.signatures import SignatureSource, published_name
from assaykit.activity.single_cells import prepare_cells
from assaykit.compute.cluster import connect
from assaykit.io.columns import find_column
from assaykit.io.matrix import FileLayout, Matrix, names_frame
from assaykit.io.reading import matrix_files
from assaykit.io.runs import Outcome, Run, open_run, take_options
from assaykit.io.writer import write_matrix
from assaykit.report.page import write_report

MAX_TEXT_SAMPLES = 10_000
# These change how a run is carried out, and not its result.
_HOW = ("backend", "sparse_mode", "batch_size", "scheduler")


def run_bulk(data: Any, *, signature: SignatureSource = "secact", **keywords: Any) -> Outcome:
    """Run :func:`~assaykit.activity.bulk` into the folder ``out``.

    Takes that function's keywords, those of every run, and ``color_by``, the column of labels
    that the report averages over. ``result`` is the path of the scores.
    """
    return _run("activity bulk", prepare_bulk, data, signature, keywords)


def run_cells(data: Any, *, signature: SignatureSource = "secact", **keywords: Any) -> Outcome:
    """Like :func:`run_bulk`, for :func:`~assaykit.activity.cells`."""
    keywords["pool_by"] = keywords.pop("pseudobulk_by", None)
    return _run("activity cells", prepare_cells, data, signature, keywords)


def run_spots(data: Any, *, signature: SignatureSource = "secact", **keywords: Any) -> Outcome:
    """Like :func:`run_bulk`, for :func:`~assaykit.activity.spots`."""
    keywords["pool_by"] = keywords.pop("average_by", None)
    return _run("activity spots", prepare_cells, data, signature, {"platform": "auto", **keywords})


def _run(
    command: str,
    prepare: Callable[..., Prepared],
    data: Any,
    signature: SignatureSource,
    keywords: dict[str, Any],
) -> Outcome:
    run_options, options = take_options(keywords), take_options(keywords, Options)
    color_by = keywords.pop("color_by", None)
    options["seed"] = run_options.get("seed", 0)
    check_options(options, data)
    control = keywords.get("control")
    matrices = [
        *named_inputs(data).values(),
        *([] if control is None or isinstance(control, Mapping) else [control]),
    ]
    inputs = [file for matrix in matrices for file in matrix_files(matrix)]
    inputs += [
        None if published_name(signature) else signature,
        options.get("samples"),
        options.get("gene_map"),
    ]
    given = {"signature": signature, "color_by": color_by, **keywords, **options}
    parameters = recordable({name: given[name] for name in given if name not in _HOW})
    with (
        connect(options.get("scheduler")) as options["scheduler"],
        open_run(command, inputs=inputs, parameters=parameters, **run_options) as run,
    ):
        name = "activity.h5ad" if options["scheduler"] is None else "activity.zarr"
        options["output_path"] = run.path(name)
        prepared = prepare(data, signature, options, **keywords)
        if color_by:
            find_column(prepared.obs, color_by)
        del prepared.facts["earlier"]
        run.note(**describe(prepared, options))
        # Later commands, such as `patterns`, find the counts again from any working folder.
        files = {name: _absolute(given.get(name)) for name in ("signature", "gene_map", "samples")}
        run.note(paths=files | {"data": {k: _absolute(v) for k, v in named_inputs(data).items()}})
        path = score(prepared, options, run.record, run.fingerprint)
        _write_results(run, prepared, report.View.of(path, color_by))
        run.outcome.result = run.outcome.folder / name
    return run.outcome


def _absolute(source: Any) -> Path | None:
    is_file = isinstance(source, str | os.PathLike) and not published_name(source)
    return Path(source).resolve() if is_file else None


def _write_results(run: Run, prepared: Prepared, view: report.View) -> None:
    scores, summary = view.scores, view.summary
    if scores.shape[0] <= MAX_TEXT_SAMPLES:
        layout = FileLayout(".tsv", features_in_rows=True, corner="signature")
        for layer in (None, "beta", "se", "pvalue", "padj"):
            values = (scores.layer(layer) if layer else scores).values
            table = Matrix(values, scores.obs, names_frame(scores.var.index), layout=layout)
            write_matrix(table, run.path(f"{layer or 'zscore'}.tsv"))
    run.write_table("ranking.tsv", summary.ranking)
    if summary.by_group is not None:
        run.write_table("group_means.tsv", summary.by_group)
    samples = scores.obs.rename_axis("name")
    if SPATIAL in scores.obsm:
        samples = samples.assign(
            **dict(zip("xy", np.asarray(scores.obsm[SPATIAL]).T, strict=False))
        )
    run.write_table("samples.tsv", samples)
    all_genes = prepared.signatures.genes.rename("gene")
    genes = pd.DataFrame({"used": np.isin(np.arange(len(all_genes)), prepared.rows)}, all_genes)
    run.write_table("genes.tsv", genes)
    if prepared.detected is not None:
        report.warn_about_depth(view, prepared.detected)
    run.found(*report.findings(view))
    write_report(run, lambda: report.page(view, genes, prepared.detected))
