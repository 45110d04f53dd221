"""``spatial features`` and ``spatial classify``, from files to an output folder."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import pandas as pd

from assaykit import notices
from assaykit.compute.cluster import connect
from assaykit.errors import InputError
from assaykit.io.columns import find_label
from assaykit.io.files import PathLike
from assaykit.io.runs import Outcome, Run, open_run, take_options
from assaykit.io.tables import write_table_blocks
from assaykit.report.page import Page, Section, write_report
from assaykit.spatial import summary, wording
from assaykit.spatial.cells import as_tuple, cell_files, is_paths
from assaykit.spatial.cohort import Cohort, measure
from assaykit.spatial.differences import compare_features
from assaykit.spatial.examples import (
    all_diagram_tables,
    chosen_samples,
    show_samples,
    typical_samples,
)
from assaykit.spatial.labelling import Labelling, labelled_plan
from assaykit.spatial.options import IMAGE_FAMILIES, Options
from assaykit.spatial.profiles import DRAWN


def run_features(
    cells: Any,
    *,
    samples: Any = None,
    label: str | None = None,
    group_by: str | None = None,
    show: Sequence[str] = (),
    all_diagrams: bool = False,
    scheduler: Any = None,
    **options: Any,
) -> Outcome:
    """Run ``assaykit spatial features``; the outcome's ``result`` is the :class:`Cohort`.

    ``options`` are those of :func:`features`, and ``out``, ``overwrite``, ``threads`` and
    ``report``. The others are as the command's flags.
    """
    run_options = _run_options(options)
    settings = Options.of(options)
    design = {"samples": samples, "label": label, "group_by": group_by}
    parameters = design | {"show": show, "all_diagrams": all_diagrams}
    with (
        _open("features", cells, settings, parameters, run_options) as run,
        connect(scheduler) as client,
    ):
        plan, labelling = labelled_plan(cells, settings, fitted=False, scheduler=client, **design)
        show = chosen_samples(plan, as_tuple(show))
        if len(plan.samples) == len(plan.pairs) == 1:  # It will be drawn, and may be a whole slide.
            plan = plan.keeping(DRAWN)
        cohort = run.outcome.result = measure(plan, client, progress_in=run.scratch("samples"))
        sections = _write_cohort(run, cohort, labelling, show)
        if all_diagrams:
            write_table_blocks(all_diagram_tables(cohort, client), run.path("diagrams.tsv"))
        write_report(run, lambda: _page(cohort, labelling, sections, scored=False))
    return run.outcome


def run_classify(
    cells: Any,
    *,
    label: str,
    samples: Any = None,
    group_by: str | None = None,
    batch: str | None = None,
    adjacency: PathLike | None = None,
    positive: str | None = None,
    show: Sequence[str] = (),
    scheduler: Any = None,
    **options: Any,
) -> Outcome:
    """Run ``assaykit spatial classify``; the outcome's ``result`` is the ``Assessment``.

    ``options`` are those of :func:`classify`, and ``out``, ``overwrite``, ``threads`` and
    ``report``. The others are as the command's flags.
    """
    from assaykit.spatial import classification, scoring
    from assaykit.spatial.adjacency import read_adjacent

    run_options = _run_options(options)
    settings, protocol = classification.split_options(options)
    design = {"samples": samples, "label": label, "group_by": group_by, "batch": batch}
    parameters = (
        design | vars(protocol) | {"adjacency": adjacency, "positive": positive, "show": show}
    )
    with (
        _open("classify", cells, settings, parameters, run_options) as run,
        connect(scheduler) as client,
    ):
        plan, labelling = labelled_plan(cells, settings, fitted=True, scheduler=client, **design)
        assert labelling is not None
        labelling = classification.with_scored_batches(labelling)
        labels = labelling.labels
        checked: dict[str, Any] = {
            "folds": classification.fold_numbers(labelling, settings, protocol),
            "adjacent": adjacency and read_adjacent(adjacency, labels.unique()),
            "positive": positive and find_label(labels, positive, "class"),
        }
        show = chosen_samples(plan, as_tuple(show))
        cohort = measure(plan, client, progress_in=run.scratch("samples"))
        scores = run.outcome.result = classification.compare_families(
            cohort, labelling, protocol, scheduler=client, **checked
        )
        run.note(scored_within=[] if labelling.batches is None else [labelling.batches.name])
        scoring.write_comparison(run, scores)
        sections = _write_cohort(run, cohort, labelling, show)
        write_report(
            run,
            lambda: scoring.comparison_page(
                scores, _page(cohort, labelling, sections, scored=True)
            ),
        )
    return run.outcome


def _run_options(options: dict[str, Any]) -> Any:
    """Take the output folder's options out of ``options``; both need the seed."""
    taken = take_options(options)
    if "seed" in taken:
        options["seed"] = taken["seed"]
    return taken


def _open(
    command: str, cells: Any, settings: Options, parameters: dict[str, Any], run_options: Any
) -> AbstractContextManager[Run]:
    inputs = [cells]
    if is_paths(cells):
        files = cell_files(cells, settings.columns(), ignore=[parameters["samples"]])
        inputs = [path for file in files for path in file.inputs]
    sheet = parameters.pop("samples")
    inputs += [sheet, parameters.get("adjacency")]
    recorded = vars(settings) | parameters
    return open_run(f"spatial {command}", inputs=inputs, parameters=recorded, **run_options)


def _write_cohort(
    run: Run, cohort: Cohort, labelling: Labelling | None, show: Sequence[str]
) -> list[Section]:
    """Write the features and what is found in them, and return the sections that show it."""
    labels = None if labelling is None else labelling.labels
    pairs = [{"a": pair.a, "b": pair.b} for pair in cohort.pairs]
    run.note(
        spacing=cohort.spacing, length_unit=cohort.recipe.unit, sets=pairs, families=cohort.families
    )
    scalar = [table for family, table in cohort.tables.items() if family not in IMAGE_FAMILIES]
    features = pd.concat(scalar, axis=1)
    run.write_table("features.tsv", features)
    if (pixels := cohort.tables.get("rips_images")) is not None:
        from assaykit.io.matrix import as_matrix
        from assaykit.io.writer import write_matrix

        write_matrix(
            as_matrix(pixels.astype("float32")),
            run.path("classic_images.h5ad"),
            provenance=run.record,
        )
    if len(cohort.mixup):
        run.write_table("mixup.tsv", cohort.mixup)
    tests = labelling and _tests(features, labelling)
    run.found(*summary.mixing_findings(cohort, labels, tests))
    sections = summary.mixing_section(cohort, labels, tests)
    if sections and len(cohort.pairs) > 1:
        run.write_table("pairs.tsv", summary.pair_table(cohort, tests))
    if labelling is not None and tests is not None:
        run.write_table("tests.tsv", tests)
        run.found(*summary.difference_findings(cohort, tests, labelling))
        run.note(grouped_by=None if labelling.groups is None else labelling.groups.name)
        sections.append(summary.differences_section(cohort, tests, labelling.labels))
    run.found(summary.size_finding(cohort))
    if len(curves := summary.mean_curves(cohort, labels)):
        run.write_table("curves.tsv", curves)
        sections.append(summary.curves_section(cohort, curves))
    examples = show_samples(cohort, show or typical_samples(cohort, labels))
    run.write_table("diagrams.tsv", pd.concat([example.diagrams for example in examples]))
    run.write_table("images.tsv", pd.concat([example.images for example in examples]))
    for example in examples:
        label = (
            f" ({labels[example.name]})" if labels is not None and example.name in labels else ""
        )
        sections.append(Section(f"Sample {example.name}{label}", example.figures))
    return sections


def _tests(features: pd.DataFrame, labelling: Labelling) -> pd.DataFrame | None:
    try:
        return compare_features(features, labelling.labels, groups=labelling.groups)
    except InputError as error:  # The features are sound, and took long to measure.
        notices.warn(f"No feature was tested. {error}")
        return None


def _page(
    cohort: Cohort, labelling: Labelling | None, sections: list[Section], *, scored: bool
) -> Page:
    cautions = wording.cautions(cohort, labelling, scored=scored)
    return Page("Spatial features", sections, wording.methods(cohort), cautions, wording.CITATIONS)
