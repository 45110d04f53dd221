"""Label any number of records with a saved model, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from assaykit.compute.blocks import map_blocks, spans
from assaykit.compute.cluster import connect
from assaykit.compute.progress import progress, show_progress
from assaykit.errors import InputError, UsageError, listing, suggestion
from assaykit.io.files import PathLike
from assaykit.io.runs import Outcome, RunOptions, open_run
from assaykit.io.saved import read_model
from assaykit.io.tables import write_table_blocks
from assaykit.metadata.embedding import CacheView
from assaykit.metadata.formats import column_names
from assaykit.metadata.model import MIN_FAMILIARITY, Features, TextModel
from assaykit.metadata.ngrams import count_ngrams
from assaykit.metadata.predict_report import COLUMNS, Tally, predict_findings, predict_page
from assaykit.metadata.records import Paths, RecordStream, as_paths, no_text_error
from assaykit.metadata.run_files import MODEL_FILE
from assaykit.metadata.text import (
    DEFAULT_FIELDS,
    Fields,
    columns_of,
    distinct_texts,
    fields_for,
    usual_columns,
)
from assaykit.report.page import write_report

# Answers are remembered until their texts and overhead reach this size.
MEMORY_BYTES = 300 * 2**20
BYTES_PER_ANSWER = 450


@dataclass(frozen=True)
class _Labeller:
    """Answers for a block of texts. A Dask worker is sent one, and embeds for itself."""

    model: TextModel
    cache: CacheView | None
    limits: dict[str, float]

    def __call__(self, texts: list[str]) -> list[tuple[Any, ...]]:
        features = Features(count_ngrams(texts), self.cache.vectors(texts) if self.cache else None)
        answers = self.model.explain(features, **self.limits).round(4)
        return list(zip(*(answers[name].tolist() for name in COLUMNS), strict=True))


def _labelled_batches(
    stream: RecordStream, fields: Fields | None, labeller: _Labeller, *, tally: Tally, client: Any
) -> Iterator[pd.DataFrame]:
    known: dict[str, tuple[Any, ...]] = {}
    size, block_size = 0, 512 if labeller.cache else 4096
    with progress("Labelling records", None) as advance:
        for batch in stream:
            rows, texts = distinct_texts(batch, fields or fields_for(usual_columns(batch)))
            if size > MEMORY_BYTES:
                known, size = {}, 0
            new = sorted((text for text in texts if text not in known), key=len, reverse=True)
            size += sum(map(len, new)) + BYTES_PER_ANSWER * len(new)
            blocks = [new[part] for part in spans(len(new), block_size)]
            with show_progress(None):
                for answered, block in zip(
                    map_blocks(labeller, blocks, scheduler=client), blocks, strict=True
                ):
                    known.update(zip(block, answered, strict=True))
            if len(batch):
                answers = pd.DataFrame([known[text] for text in texts], columns=COLUMNS)
                tally.add(answers.assign(text=texts, records=np.bincount(rows)))
                yield answers.iloc[rows].set_axis(pd.Index(batch["accession"], name="accession"))
            advance(len(batch))


def _check_columns(stream: RecordStream, fields: Fields | None) -> None:
    columns = columns_of(fields) if fields else usual_columns(stream.available)
    absent = [column for column in columns if not stream.has(column)]
    if absent == columns:
        raise no_text_error(stream, columns, "Name the columns that match them with --text.")
    # No archive has all the default fields, but a column that the user chose has to be there.
    for column in absent:
        if column not in columns_of(DEFAULT_FIELDS):
            raise InputError(
                f"The model reads the column {column!r}, which {listing(stream.paths, 3)} lacks; "
                f"{suggestion(column, stream.available)} Name the columns to read with --text."
            )


def _limits(model: TextModel, threshold: float | str, **others: float) -> dict[str, float]:
    try:
        limits = {
            "threshold": model.threshold if threshold == "tuned" else float(threshold)
        } | others
    except ValueError:
        raise UsageError(
            f"threshold must be a probability or 'tuned', not {threshold!r}."
        ) from None
    for name, value in limits.items():
        if not 0 <= value <= 1:
            raise UsageError(f"{name} must be from 0 to 1, not {value}.")
    return limits


def run_predict(
    classifier: PathLike,
    records: Paths,
    *,
    text: Sequence[str] = (),
    id: str | None = None,
    threshold: float | str = 0.5,
    min_probability: float = 0.0,
    min_familiarity: float = MIN_FAMILIARITY,
    model: str | None = None,
    precision: str = "auto",
    device: str = "auto",
    scheduler: Any = None,
    **options: Unpack[RunOptions],
) -> Outcome:
    """Label records into ``predictions.tsv``, as ``assaykit metadata predict`` does.

    Memory does not grow with the number of records, and a repeated text is scored once.

    Parameters
    ----------
    classifier
        A saved model, or the folder of a training run.
    records, text, id
        The files; their text columns, if not those of training; the column that names a row.
    threshold
        With two classes, the probability from which the positive one is called, or ``"tuned"``.
    min_probability, min_familiarity
        Abstain below these; see :meth:`TextClassifier.explain`.
    model, precision, device, scheduler
        Another place to find the embedding model, and the options of :func:`embed`.
    """
    path = Path(classifier) / MODEL_FILE if Path(classifier).is_dir() else Path(classifier)
    fitted = TextModel.from_saved(read_model(path))
    limits = _limits(
        fitted, threshold, min_probability=min_probability, min_familiarity=min_familiarity
    )
    paths = as_paths(records)
    columns = column_names(text)
    fields = fields_for(columns) if columns else fitted.text_fields
    stream = RecordStream(
        paths, columns_of(fields) if fields else [*columns_of(DEFAULT_FIELDS), "text"], id
    )
    parameters = {"text": columns, "id": id, "model": model, "precision": precision, **limits}
    with open_run(
        "metadata predict", inputs=[path, *paths], parameters=parameters, **options
    ) as run:
        embedder = fitted.embedder(model, precision=precision, device=device)
        labeller = _Labeller(fitted, CacheView(embedder) if embedder else None, limits)
        tally = Tally()
        with connect(scheduler) as client:
            batches = _labelled_batches(stream, fields, labeller, tally=tally, client=client)
            write_table_blocks(batches, run.path("predictions.tsv"))
        _check_columns(stream, fields)

        run.outcome.result = tally.counts
        run.write_table("counts.tsv", tally.counts.reset_index())
        run.write_table("probabilities.tsv", tally.bins)
        run.found(*predict_findings(tally))
        write_report(run, lambda: predict_page(fitted, tally, limits))
    return run.outcome
