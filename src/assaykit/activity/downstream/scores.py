"""Read activity scores back, from one run or from several that share a baseline."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from assaykit.activity.inference import warn_about_overlap
from assaykit.activity.inputs import joint_obs, named_inputs, with_sheet
from assaykit.errors import InputError, listing, suggestion
from assaykit.io.annotations import sample_annotations
from assaykit.io.files import PathLike
from assaykit.io.matrix import Matrix, first_cell
from assaykit.io.provenance import Record, read_provenance
from assaykit.io.reading import read_matrix
from assaykit.io.sheets import read_sheet

SCORING_COMMANDS = ("activity bulk", "activity cells", "activity spots")
_LARGEST_SCORE = 100
_MOST_PROTEINS = 5_000
Sheet: TypeAlias = PathLike | pd.DataFrame | None


def scores_file(source: Any) -> Any:
    """The scores inside an output folder; anything else as it is."""
    if isinstance(source, str | os.PathLike):
        for name in ("activity.h5ad", "activity.zarr"):
            if (Path(source) / name).exists():
                return Path(source) / name
    return source


def scoring_record(source: Any) -> Record:
    """The record of the run that made these scores; empty if they are not known to be scores."""
    record = read_provenance(scores_file(source)) or {}
    return record if record.get("command") in SCORING_COMMANDS else {}


def recorded_counts(record: Record) -> dict[str, str]:
    """The files that a scoring run read."""
    files = record.get("paths", {}).get("data")
    if not files or not all(files.values()):
        raise InputError(
            "These scores do not record the counts that they came from. Give those too, as "
            "expression (--expression)."
        )
    if moved := [path for path in files.values() if not Path(path).exists()]:
        raise InputError(
            f"The scores were made from {listing(moved)}, which is no longer there. Give its new "
            "place with --expression."
        )
    return files


def recorded_reading(record: Record, options: Any) -> dict[str, Any]:
    """How a scoring run read its counts, unless the options say otherwise."""
    earlier = record.get("parameters", {})
    given = earlier.get("gene_map")
    gene_map = given if isinstance(given, dict) else record.get("paths", {}).get("gene_map")
    return {
        "layer": options.get("layer") or earlier.get("layer"),
        "gene_map": gene_map if options.get("gene_map") is None else options["gene_map"],
    }


def read_scores(scores: Any, samples: Sheet = None, *, expect: Sequence[str] = ()) -> Matrix:
    """Samples × proteins, with a sheet's columns in ``obs``; ``provenance`` is never None."""
    inputs = named_inputs(scores)
    sheet = None if samples is None else read_sheet(samples, expect=expect)
    runs = {name: read_matrix(scores_file(item), sheet=sheet) for name, item in inputs.items()}
    first, *others = runs.values()
    for run in runs.values():
        _check_are_scores(run)
        if record := run.provenance:
            warn_about_overlap(record["shared_genes"], record["signature_genes"])
    values = first.values
    if others:
        _check_comparable(runs)
        order = first.var.index
        values = np.concatenate(
            [run.dense()[:, run.var.index.get_indexer(order)] for run in runs.values()]
        )
    obs = joint_obs(runs, prefix=False)
    if str(obs.index[0]).upper().startswith("TCGA"):
        # Barcodes tell the patient and the kind of sample.
        obs = sample_annotations(replace(first, obs=obs), None)
    obs = with_sheet(obs, sheet, inputs, [len(run.obs) for run in runs.values()])
    return replace(first, values=values, obs=obs, provenance=first.provenance or {})


def _check_are_scores(run: Matrix) -> None:
    remedy = "Score it with `assaykit activity bulk`, `cells` or `spots` first."
    if not run.provenance:
        head = run.dense(slice(0, 20))
        if head.min() >= 0 and (head.max() > _LARGEST_SCORE or head.shape[1] > _MOST_PROTEINS):
            raise InputError(
                f"{run.source} has {head.shape[1]:,} features and no negative value, so it looks "
                f"like expression and not like activity scores. {remedy}"
            )
    elif (command := run.provenance["command"]) not in SCORING_COMMANDS:
        raise InputError(f"{run.source} comes from `{command}`, and holds no scores. {remedy}")
    elif Path(run.source).name in ("se.tsv", "pvalue.tsv", "padj.tsv"):
        raise InputError(f"{run.source} holds no scores. Give its folder, or zscore.tsv.")
    if (names := run.var.index).has_duplicates:
        raise InputError(
            f"{run.source} repeats the proteins {listing(names[names.duplicated()].unique())}. "
            "Give each protein its own name."
        )


def _check_comparable(runs: dict[str, Matrix]) -> None:
    records = [run.provenance or {} for run in runs.values()]
    baselines = {record.get("baseline") for record in records}
    if None in baselines or len(baselines) > 1:
        raise InputError(
            f"The runs {listing(runs)} were centred separately, or do not record how: each score "
            "is relative to its own run, so the difference between runs is gone. Score all "
            "samples in one run (`activity bulk`, `cells` and `spots` take several inputs)."
        )
    settings = {
        (frozenset(run.var.index), record.get("lambda"))
        for run, record in zip(runs.values(), records, strict=True)
    }
    if len(settings) > 1:
        raise InputError(
            f"The runs {listing(runs)} used different signatures or penalties. Score them alike."
        )


def finite_rows(scores: Matrix, span: slice) -> np.ndarray:
    """A block of scores, none of which may be missing."""
    block = scores.dense(span)
    if not np.isfinite(block).all():
        where = first_cell(scores, lambda cells: ~np.isfinite(cells))
        raise InputError(f"{where}. Scores cannot be missing; leave that sample out.")
    return block


def find_proteins(names: Sequence[str], available: pd.Index) -> list[str]:
    """The scores' spelling of proteins that the user typed."""
    folded = dict(zip(available.str.casefold(), available, strict=True))
    for name in names:
        if name.casefold() not in folded:
            raise InputError(f"No protein {name!r} was scored; {suggestion(name, available)}")
    return list(dict.fromkeys(n if n in available else folded[n.casefold()] for n in names))


def signature_groups(var: pd.DataFrame) -> pd.Series:
    """Each protein's group of indistinguishable signatures."""
    return var["group"].astype(str) if "group" in var else var.index.to_series()
