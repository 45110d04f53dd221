"""``expression run``: how well the classes separate, with every step fitted inside each fold."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit import notices
from assaykit.compute.progress import progress
from assaykit.errors import InputError
from assaykit.expression.workflow import fitting
from assaykit.expression.workflow.embedded import Embedding
from assaykit.expression.workflow.embedding import FEWEST_SAMPLES
from assaykit.expression.workflow.embedding_report import prediction_page
from assaykit.expression.workflow.prepared import Prepared, prepare, split_options
from assaykit.expression.workflow.recipe import Recipe
from assaykit.io.reading import matrix_files
from assaykit.io.runs import Outcome, Run, open_run
from assaykit.io.saved import read_model, save_model
from assaykit.report.page import write_report
from assaykit.validation import assess, make_folds, write_scores


def run(
    matrix: Any,
    samples: Any = None,
    *,
    preset: str | None = None,
    autoencoder: Mapping[str, Any] | None = None,
    balance: str | None = None,
    view: str | None = None,
    folds: int = 5,
    correct: bool = True,
    **options: Any,
) -> Outcome:
    """Split by patient, then correct, embed, balance and classify inside each fold.

    The label never enters ComBat or the autoencoder. The same classifier is scored on a PCA of the
    same size, and on the batch alone. Samples are compared only within their batch.

    Parameters
    ----------
    matrix, samples
        Paths, or samples × genes and a sample sheet in memory.
    preset
        ``classic`` is the full-width network with COAST and Kendall weights, Borderline-SMOTE and
        UMAP.
    autoencoder
        Parameters of :class:`TopologicalAutoencoder`, which override the preset's.
    balance
        ``weights`` (the default) gives every class the same total weight. ``smote`` adds synthetic
        latent points to the training rows. ``none`` does neither.
    view
        The 2-D view of the first fold's latent space: ``pca``, ``umap`` or ``tsne``.
    folds
        The number of folds, which keep patients whole and classes in proportion.
    correct
        False skips ComBat; the batch is still scored as a baseline.
    options
        ``out``, ``overwrite``, ``seed``, ``threads`` and ``report``, and those of ``StudyOptions``.

    Returns
    -------
    An ``Outcome`` whose ``result`` is the first fold's :class:`Embedding`, with the scores of all
    folds in ``assessment`` and their mean ``quality``.

    Examples
    --------
    >>> import tempfile
    >>> from assaykit.expression.simulate import simulate_study
    >>> study = simulate_study(80, 100, n_batches=2)
    >>> quick = {"folds": 2, "autoencoder": {"epochs": 2}, "report": False}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     outcome = run(study.expression, study.samples, out=out, **quick)
    >>> outcome.result.assessment.value("auc")
    1.0
    """
    study_options, run_options = split_options(options)
    seed = run_options.get("seed", 0)
    recipe = Recipe.choose(preset, autoencoder, balance=balance, view=view, seed=seed)
    parameters = {**study_options, **asdict(recipe), "folds": folds, "correct": correct}
    inputs = [*matrix_files(matrix), samples]
    with open_run("expression run", inputs=inputs, parameters=parameters, **run_options) as job:
        data = prepare(job, matrix, samples, task="classify", correct=correct, **study_options)
        if len(data.samples) < FEWEST_SAMPLES:
            raise InputError(
                f"Classifying needs {FEWEST_SAMPLES} samples or more; got {len(data.samples)}."
            )
        fold_of = (
            make_folds(
                data.labels, data.groups, n_folds=folds, batches=data.scored_within, seed=seed
            )
            + 1
        )
        result, by_fold = _cross_validate(job, data, recipe, fold_of)
        job.note(backend=fitting.device_name(recipe))
        job.outcome.result = result
        result.write(job)
        job.write_table("folds.tsv", by_fold)
        write_scores(job, result.assessment)
        job.found(*result.assessment.findings(), result.finding(), data.describe())
        write_report(job, lambda: prediction_page(result, data, by_fold))
    return job.outcome


def _cross_validate(
    job: Run, data: Prepared, recipe: Recipe, fold_of: NDArray
) -> tuple[Embedding, pd.DataFrame]:
    n_folds = int(fold_of.max())
    held_out: dict[tuple[str, str], NDArray] = {}
    fits, rows, raised = {}, {}, {}
    with progress("Folds", n_folds) as advance:
        for fold in range(1, n_folds + 1):
            test = fold_of == fold
            with _inside_fold(fold) as raised[fold]:
                fitted = fits[fold] = _fit_or_resume(job, data, recipe, test, fold)
                probabilities, n_synthetic = fitting.classify(data, fitted.latents, test, recipe)
            for key, probability in probabilities.items():
                held_out.setdefault(key, np.empty((len(test), len(data.classes))))[test] = (
                    probability
                )
            counts = {"training": (~test).sum(), "held_out": test.sum(), "synthetic": n_synthetic}
            rows[fold] = fitted.quality.assign(**counts, best_epoch=fitted.best_epoch)
            advance(1)
    _warn_once_for_all_folds(raised)

    scores = assess(
        data.labels,
        held_out,
        groups=data.groups,
        batches=data.scored_within,
        folds=fold_of,
        classes=data.classes,
        seed=job.seed,
    )
    quality = pd.concat([fit.quality for fit in fits.values()]).groupby(level=0, sort=False).mean()
    first = Embedding.of(data, recipe, fits[1], fold_of == 1)
    return replace(first, quality=quality, assessment=scores), pd.concat(rows, names=["fold"])


def _fit_or_resume(
    job: Run, data: Prepared, recipe: Recipe, test: NDArray[np.bool_], fold: int
) -> fitting.Fitted:
    """A fold can take an hour, so a killed run keeps those that it finished."""
    path = job.scratch(f"fold_{fold}")
    if path.exists():
        saved = read_model(path)
        notices.replay(notices.Notices(saved.settings["warnings"]))
        quality, history = (
            pd.DataFrame.from_dict(saved.settings[name], "tight") for name in ("quality", "history")
        )
        return fitting.Fitted(saved.arrays, quality, history, saved.settings["best_epoch"])
    with notices.collect() as raised:
        fitted = fitting.fit_embeddings(data, recipe, test)[0]
    settings = {
        "quality": fitted.quality.to_dict("tight"),
        "history": fitted.history.to_dict("tight"),
        "best_epoch": fitted.best_epoch,
        "warnings": raised.warnings,
    }
    save_model(path, "fold", arrays=fitted.latents, settings=settings)
    return fitted


@contextmanager
def _inside_fold(fold: int) -> Iterator[notices.Notices]:
    """Hold back the warnings of one fold, and say which fold an error is about."""
    with notices.collect(privately=True) as raised, warnings.catch_warnings():
        warnings.simplefilter("ignore", notices.AssaykitWarning)
        try:
            yield raised
        except InputError as error:
            raise type(error)(f"In fold {fold}: {error}") from error


def _warn_once_for_all_folds(raised: Mapping[int, notices.Notices]) -> None:
    """Folds give the same warnings with other numbers and names; show the first of each kind."""
    kinds: dict[str, dict[int, str]] = {}
    for fold, each in raised.items():
        for message in each.warnings:
            kind = re.sub(r"\(['\"].*\)|[\d,.]", "", message)
            kinds.setdefault(kind, {}).setdefault(fold, message)
    for messages in kinds.values():
        fold, message = next(iter(messages.items()))
        others = f" (and likewise in {len(messages) - 1} more)" if len(messages) > 1 else ""
        notices.warn(f"Fold {fold}{others}: {message}")
