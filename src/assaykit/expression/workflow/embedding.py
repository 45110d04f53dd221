"""``expression embed``: train or apply an autoencoder, and judge it on held-out samples."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError, UsageError
from assaykit.expression.autoencoder.arrays import gene_positions
from assaykit.expression.autoencoder.estimator import TopologicalAutoencoder
from assaykit.expression.autoencoder.holdout import hold_out
from assaykit.expression.estimator import ComBat
from assaykit.expression.workflow import fitting
from assaykit.expression.workflow.embedded import Embedding
from assaykit.expression.workflow.embedding_report import embedding_page
from assaykit.expression.workflow.prepared import Prepared, prepare, split_options
from assaykit.expression.workflow.recipe import Recipe
from assaykit.io.files import PathLike
from assaykit.io.provenance import Record, record_in
from assaykit.io.reading import matrix_files
from assaykit.io.runs import Outcome, Run, open_run
from assaykit.io.saved import read_model
from assaykit.report.page import write_report
from assaykit.validation import assess, write_scores
from assaykit.validation.labels import class_codes, group_codes
from assaykit.validation.strata import are_comparable, matched_groups

COMMAND = "expression embed"
MODEL_FILE, COMBAT_FILE = "model", "combat_model"
FEWEST_SAMPLES = 10
# A model that reconstructs new samples this many times worse has not seen their like.
UNFAMILIAR = 2


def embed(
    matrix: Any,
    samples: Any = None,
    *,
    preset: str | None = None,
    autoencoder: Mapping[str, Any] | None = None,
    view: str | None = None,
    test_fraction: float = 0.2,
    model: PathLike | None = None,
    **options: Any,
) -> Outcome:
    """Embed every sample, and report the quality on held-out patients beside PCA.

    Parameters
    ----------
    matrix, samples
        Paths, or samples × genes and a sample sheet in memory.
    preset
        ``classic`` corrects for batch, trains the full-width network with COAST and Kendall
        weights, and draws UMAP.
    autoencoder
        Parameters of :class:`TopologicalAutoencoder`, which override the preset's.
    view
        The 2-D view of the latent space: ``pca``, ``umap`` or ``tsne``.
    test_fraction
        The share of samples, in whole patients, that nothing is fitted on.
    model
        The output folder of an earlier ``embed``, whose models are applied instead of new ones.
    options
        ``out``, ``overwrite``, ``seed``, ``threads`` and ``report``, and those of ``StudyOptions``.
        With ``batch``, ComBat is fitted on the training samples first. With ``label``, a logistic
        probe is scored.

    Returns
    -------
    An ``Outcome`` whose ``result`` is an :class:`Embedding`.

    Examples
    --------
    >>> import tempfile
    >>> from assaykit.expression.simulate import simulate_study
    >>> study = simulate_study(60, 100, n_batches=2)
    >>> with tempfile.TemporaryDirectory() as out:
    ...     outcome = embed(study.expression, autoencoder={"epochs": 2}, out=out, report=False)
    >>> outcome.result.latent.shape
    (60, 16)
    """
    if not 0 < test_fraction <= 0.5:
        raise UsageError(f"The test fraction must be above 0 and at most 0.5, not {test_fraction}.")
    study_options, run_options = split_options(options)
    seed = run_options.get("seed", 0)
    recipe = Recipe.choose(preset, autoencoder, balance=None, view=view, seed=seed)
    inputs = [*matrix_files(matrix), samples]
    if model is not None:
        earlier = _earlier_run(Path(model))
        if preset or any(v is not None for k, v in (autoencoder or {}).items() if k != "device"):
            raise UsageError("--model is already trained; leave out the options for training.")
        trained = TopologicalAutoencoder.from_saved(read_model(Path(model) / MODEL_FILE))
        recipe = replace(recipe, network=trained.settings_)
        inputs.append(Path(model) / MODEL_FILE)
    parameters = {**study_options, **asdict(recipe), "test_fraction": test_fraction, "model": model}
    with open_run(COMMAND, inputs=inputs, parameters=parameters, **run_options) as run:
        if model is None:
            correct = "batch" in study_options or preset == "classic"
            data = prepare(run, matrix, samples, task="embed", correct=correct, **study_options)
            result = _train(run, data, recipe, test_fraction)
        else:
            data = _read_as_trained(run, matrix, samples, earlier, study_options)
            result = _apply(data, recipe, trained, Path(model) / COMBAT_FILE)
        result.write(run)
        run.found(result.finding())
        if result.assessment is not None:
            write_scores(run, result.assessment)
            run.found(*result.assessment.findings())
        run.found(data.describe())
        run.outcome.result = result
        write_report(run, lambda: embedding_page(result, data))
    return run.outcome


def _train(run: Run, data: Prepared, recipe: Recipe, test_fraction: float) -> Embedding:
    count = len(data.samples)
    if count < FEWEST_SAMPLES:
        raise InputError(f"Embedding needs {FEWEST_SAMPLES} samples or more; there are {count}.")
    strata, batches = data.labels if data.classes else None, data.scored_within
    together = data.groups
    if batches is not None:
        codes = class_codes(strata, data.classes), group_codes(together, strata)
        together = matched_groups(*codes, batches.to_numpy(), seed=run.seed)
    test = hold_out(count, test_fraction, labels=strata, groups=together, seed=run.seed)
    if not test.any():
        raise InputError("All samples are in one group, so none can be held out. Check --group-by.")
    fitted, autoencoder, combat = fitting.fit_embeddings(data, recipe, test)
    autoencoder.save(run.path(MODEL_FILE))
    if combat is not None:
        combat.save(run.path(COMBAT_FILE))
    run.note(backend=fitting.device_name(recipe), best_epoch=fitted.best_epoch)
    result = replace(Embedding.of(data, recipe, fitted, test), model=autoencoder)
    if strata is None:
        return result
    if min(strata[test].nunique(), strata[~test].nunique()) < len(data.classes):
        notices.warn("The classes could not be put on both sides of the split, so none is scored.")
        return result
    if batches is not None and not are_comparable(strata[test], batches := batches[test]):
        notices.warn("No two classes of one batch were held out, so none is scored.")
        return result
    probabilities, _ = fitting.classify(data, fitted.latents, test, recipe)
    groups = None if data.groups is None else data.groups[test]
    scores = assess(
        strata[test],
        probabilities,
        groups=groups,
        batches=batches,
        classes=data.classes,
        seed=run.seed,
    )
    return replace(result, assessment=scores)


def _earlier_run(folder: Path) -> Record:
    record = record_in(folder)
    if record is None or record["command"] != COMMAND or MODEL_FILE not in record["files"]:
        raise InputError(f"{folder} is not the output folder of an `{COMMAND}` that trained.")
    return record


def _read_as_trained(
    run: Run, matrix: Any, samples: Any, earlier: Record, options: Any
) -> Prepared:
    """Read new samples in the base, and with the batch columns, that the model was trained with."""
    inherited = {"log_base": earlier["log_base"]}
    if earlier["corrected"]:
        inherited["batch"] = earlier["columns"]["batch"]
        for name in ("covariates", "categorical", "within"):
            inherited[name] = earlier["parameters"].get(name)
    options = {name: value for name, value in inherited.items() if value} | options
    data = prepare(run, matrix, samples, task="apply", correct=earlier["corrected"], **options)
    if run.record["scale"] != earlier["scale"] or run.record["log_base"] != earlier["log_base"]:
        notices.warn(
            f"The model was trained on input of scale {earlier['scale']!r}, and this is "
            f"{run.record['scale']!r}. The embedding is wrong unless both give the same units."
        )
    return data


def _apply(
    data: Prepared, recipe: Recipe, model: TopologicalAutoencoder, combat_file: Path
) -> Embedding:
    genes = pd.Index(model.feature_names_in_)
    same = genes.equals(data.genes)
    values = data.values.copy() if same else data.values.take(gene_positions(data.genes, genes), 1)
    everyone = np.ones(len(values), dtype=bool)
    if data.corrects:
        combat = ComBat.from_saved(read_model(combat_file))
        combat.transform(values, **data.annotations(everyone), out=values)
    fitting.fill_missing(values, model.mean_)
    latents = {fitting.AUTOENCODER: model.transform(values)}
    errors = {fitting.AUTOENCODER: model.reconstruction_error(values).mean()}
    usual = model.history_.filter(like="reconstruction").loc[model.best_epoch_].max()
    if errors[fitting.AUTOENCODER] > UNFAMILIAR * usual:
        notices.warn(
            f"The reconstruction error is {errors[fitting.AUTOENCODER]:.3g}, against {usual:.3g} "
            "in training. These samples are unlike those, in tissue, units or batch, so their "
            "coordinates may mislead."
        )
    quality = fitting.judge(values, latents, errors, model.settings_)
    fitted = fitting.Fitted(latents, quality, model.history_, model.best_epoch_)
    return replace(Embedding.of(data, recipe, fitted, everyone), model=model)
