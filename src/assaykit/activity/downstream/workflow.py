"""The downstream commands, from files to an output folder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from assaykit.activity.downstream.results import Result
from assaykit.activity.downstream.scores import recorded_counts, scores_file, scoring_record
from assaykit.activity.inputs import named_inputs, recordable
from assaykit.activity.signatures import published_name
from assaykit.errors import UsageError
from assaykit.io.reading import matrix_files
from assaykit.io.runs import Outcome, open_run, take_options
from assaykit.report.page import write_report


def run_compare(scores: Any, **keywords: Any) -> Outcome:
    """Run :func:`~assaykit.activity.compare` into the folder ``out``.

    Takes that function's keywords, and those of every run.
    """
    from assaykit.activity.downstream.comparison import compare

    return _run(compare, scores, keywords)


def run_survival(scores: Any, **keywords: Any) -> Outcome:
    """Like :func:`run_compare`, for :func:`~assaykit.activity.survival`."""
    from assaykit.activity.downstream.survival import survival

    return _run(survival, scores, keywords)


def run_patterns(scores: Any, **keywords: Any) -> Outcome:
    """Like :func:`run_compare`, for :func:`~assaykit.activity.patterns`."""
    from assaykit.activity.downstream.patterns import patterns

    return _run(patterns, scores, keywords, is_signalling=True)


def run_velocity(scores: Any, **keywords: Any) -> Outcome:
    """Like :func:`run_compare`, for :func:`~assaykit.activity.velocity`."""
    from assaykit.activity.downstream.velocity import velocity

    return _run(velocity, scores, keywords, is_signalling=True)


def run_communication(data: Any, **keywords: Any) -> Outcome:
    """Like :func:`run_compare`, for :func:`~assaykit.activity.communication`."""
    from assaykit.activity.downstream.communication import communication

    return _run(communication, data, keywords, is_signalling=True)


def _run(
    analysis: Callable[..., Result],
    data: Any,
    keywords: dict[str, Any],
    *,
    is_signalling: bool = False,
) -> Outcome:
    options = take_options(keywords)
    sources, counts = (
        [scores_file(item) for item in named_inputs(data).values()],
        keywords.get("expression"),
    )
    for source in sources:
        if scoring_record(source) and isinstance(source, str | os.PathLike):
            if Path(options["out"]).resolve() == Path(source).resolve().parent:
                raise UsageError(f"{options['out']} holds the scores. Choose another --out.")
    if is_signalling and counts is None and (record := scoring_record(sources[0])):
        counts = recorded_counts(record)
    sources += [] if counts is None else named_inputs(counts).values()
    signature = keywords.get("signature")
    inputs = [file for source in sources for file in matrix_files(source)]
    inputs += [keywords.get("samples"), keywords.get("gene_map")]
    inputs += [None if published_name(signature) else signature]
    command = f"activity {analysis.__name__}"
    with open_run(
        command, inputs=inputs, parameters=recordable(keywords), resumable=False, **options
    ) as run:
        seed = {"seed": run.seed} if is_signalling else {}
        result = run.outcome.result = analysis(data, **keywords, **seed)
        for table, file in result.files.items():
            run.write_table(file, getattr(result, table))
        run.note(**getattr(result, "geometry", {}))
        run.found(*result.findings())
        write_report(run, result.page)
    return run.outcome
