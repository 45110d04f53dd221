"""Score both stages on the frozen test set, and log that it was used."""

import hashlib
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.errors import InputError
from assaykit.io.files import PathLike, checksum
from assaykit.io.provenance import record_in
from assaykit.io.runs import Outcome, Run, open_run
from assaykit.io.saved import read_model
from assaykit.io.tables import read_table, write_table
from assaykit.metadata import diagnostics, leakage
from assaykit.metadata.compare_report import Comparison, compare_findings, compare_page
from assaykit.metadata.fitting import fit_model
from assaykit.metadata.model import TextModel
from assaykit.metadata.preparation import Corpus, distinct_pairs, held_out
from assaykit.metadata.run_files import (
    COMMAND,
    MODEL_FILE,
    SAMPLES_FILE,
    SPLIT_FILE,
    read_json,
    read_result,
)
from assaykit.metadata.similarity import nearest_similarity
from assaykit.metadata.slices import SLICE_METRICS, Slice, slice_scores, slices_of
from assaykit.metadata.splitting import read_frozen
from assaykit.metadata.stages import call_table
from assaykit.report.page import write_report
from assaykit.validation.assessment import BASELINE, Assessment, Key, assess
from assaykit.validation.intervals import mcnemar, sign_flip
from assaykit.validation.metrics import Prediction
from assaykit.validation.reporting import write_scores

LOG_FILE = "test_uses.tsv"
FEATURE_NAMES = {"both": "embedding + TF-IDF", "embedding": "embedding", "tfidf": "TF-IDF"}


def _trained_run(folder: Path) -> dict[str, Any]:
    """The record of the training run, once its files are known to be as it left them."""
    record = record_in(folder) or {}
    if record.get("command") != COMMAND:
        raise InputError(
            f"{folder} holds no finished training run. Run assaykit metadata train first."
        )
    for stage in ("prepare", "stage1", "stage2"):
        written = read_json(folder / f"{stage}.json").get("checksums")
        if written is None:
            raise InputError(
                f"{folder} lacks a readable {stage}.json. Train again, without --prepare-only."
            )
        for name in (SPLIT_FILE, SAMPLES_FILE, "out_of_fold.tsv", "stage1.model", "stage2.model"):
            if name in written and checksum(folder / name) != written[name]:
                if name == SPLIT_FILE:
                    leakage.assert_separate(read_frozen(folder / name), ("text_hash", "group"))
                raise InputError(
                    f"{folder / name} has changed since training. Restore it, or train again."
                )
    return record


def _log_use(folder: Path, test: pd.DataFrame, record: dict[str, Any]) -> pd.DataFrame:
    """Add this use to the log before any score exists; return the uses of these test texts."""
    path, texts = folder / LOG_FILE, "".join(sorted(set(test["text_hash"])))
    use = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "test_set": hashlib.sha256(texts.encode()).hexdigest()[:12],
        "samples": str(len(test)),
        "training_run": record["fingerprint"][:12],
        "model": record["parameters"]["model"],
        "features": record["parameters"]["features"],
    }
    uses = pd.concat([*([read_table(path)] if path.exists() else []), pd.DataFrame([use])])
    write_table(uses, path)
    if (tried := uses["training_run"].nunique()) > 1:
        notices.warn(
            f"This folder's test set has now scored {tried} different training runs. If you choose "
            "among them by that score, it is too high; choose by the validation score."
        )
    return uses.reset_index(drop=True)


def _new_taxa(samples: pd.DataFrame, corpus: Corpus, model: TextModel, weights: str) -> list[Slice]:
    """Refit stage 1's setting on the taxon split's training rows, and score its test rows."""
    training, test = (
        distinct_pairs(samples[samples["split_taxon"] == part]) for part in ("train", "test")
    )
    if test.empty:
        return []
    refitted = fit_model(corpus.examples(training, model.classes, weights), model.setting)
    chances = model.probabilities(refitted.logits(corpus.features(test)))
    return [Slice("taxa held out (refitted)", test, {"stage 1": chances})]


def _paired(
    pairs: pd.DataFrame, scored: dict[str, Assessment], features: str, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Stage 2 minus stage 1 at each threshold: intervals, and tests of the correct calls."""
    keys = [(features, "stage 2"), (features, "stage 1")]
    differences, tests = {}, []
    for threshold, result in scored.items():
        differences[threshold] = result.difference(
            *keys, metrics=[*SLICE_METRICS, "average_precision", "brier"]
        )
        second, first = (result.calls[key][0].predicted == result.truth.codes for key in keys)
        discordant = mcnemar(second, first)
        tests.append(
            {
                "threshold": threshold,
                "only_stage_2_right": discordant.only_a,
                "only_stage_1_right": discordant.only_b,
                "sign_flip_p": sign_flip(second, first, pairs["group"].to_numpy(), seed=seed),
                "mcnemar_p": discordant.pvalue,
            }
        )
    return pd.concat(differences, names=["threshold"]).reset_index(), pd.DataFrame(tests)


def _assessed(
    pairs: pd.DataFrame,
    training: pd.DataFrame,
    predictions: dict[Key, Prediction],
    shared: dict[str, Any],
) -> dict[str, Assessment]:
    """The stages at 0.5 beside the baselines and, with two classes, at their tuned thresholds."""
    shared = shared | {"groups": pairs["group"], "samples": pairs["accession"]}
    plain = {key: prediction.probability for key, prediction in predictions.items()}
    if training["filled"].nunique() > 1:
        presence = diagnostics.presence_chances(training, pairs, shared["classes"])
        plain["which fields are filled", BASELINE] = presence
    scored = {"0.5": assess(pairs["label"], plain, **shared)}
    if len(shared["classes"]) == 2:
        scored["tuned"] = assess(pairs["label"], predictions, **shared)
    return scored


def _compare(
    run: Run, record: dict[str, Any], strict: bool, *, scheduler: Any, **embedding: Any
) -> Comparison:
    folder = run.outcome.folder
    samples = pd.read_parquet(folder / SAMPLES_FILE, filters=[("label", "!=", "")])
    leakage.assert_separate(samples)
    models = {
        f"stage {stage}": TextModel.from_saved(read_model(folder / f"stage{stage}.model"))
        for stage in (1, 2)
        if f"stage{stage}.model" in record["files"]
    }
    first, saved = models["stage 1"], record["saved_model"].replace("stage", "stage ")
    classes, features = first.classes, FEATURE_NAMES[first.setting.features]
    corpus = Corpus(samples, first.embedder(**embedding), scheduler)
    test = held_out(samples, "test", strict)
    pairs, training = distinct_pairs(test), distinct_pairs(samples[samples["fold"] >= 0])
    test_features = corpus.features(pairs)
    uses = _log_use(folder, samples[samples["split"] == "test"], record)

    logits = {name: model.logits(test_features) for name, model in models.items()}
    chances = {name: first.probabilities(each) for name, each in logits.items()}
    predictions = {
        (features, name): Prediction(chances[name], threshold=model.threshold)
        for name, model in models.items()
    }
    shared = {"classes": classes, "headline": (features, saved), "seed": run.seed}
    scored = _assessed(pairs, training, predictions, shared)
    pairs = pairs.assign(
        similarity=nearest_similarity(corpus.vectors, corpus.rows(pairs), corpus.rows(training)),
        **{f"probability:{name}": _shown(each, chances[saved]) for name, each in chances.items()},
    )
    slices = [
        *slices_of(test, pairs, chances, first),
        *_new_taxa(samples, corpus, first, record["parameters"]["weights"]),
    ]
    by_class = [
        {"class": name}
        | diagnostics.precision_over_prevalence(
            (pairs["label"] == name).to_numpy(), chances[saved][:, code]
        )
        for code, name in enumerate(classes)
    ]
    differences, tests = (
        _paired(pairs, scored, features, run.seed) if len(models) == 2 else (None, None)
    )
    calls = [
        read_result(folder / name) for name in ("out_of_fold.tsv", "validation_predictions.tsv")
    ]
    return Comparison(
        scored=scored,
        thresholds={name: model.threshold for name, model in models.items()},
        pairs=pairs,
        slices=pd.concat(slice_scores(part, classes, run.seed) for part in slices),
        by_class=pd.DataFrame(by_class),
        differences=differences,
        tests=tests,
        suspects=diagnostics.suspect_labels(
            samples, [call_table(pairs, logits[saved], classes), *calls]
        ),
        uses=uses,
        checks=read_json(folder / "leakage.json"),
        first=read_json(folder / "stage1.json"),
    )


def _shown(chances: np.ndarray, headline: np.ndarray) -> np.ndarray:
    """The probability of the positive class, or of the class that the saved model calls."""
    return chances[np.arange(len(chances)), 1 if chances.shape[1] == 2 else headline.argmax(axis=1)]


def _write(run: Run, result: Comparison) -> None:
    main = result.scored["0.5"]
    write_scores(run, replace(main, metrics=result.metrics))
    extra = result.pairs.filter(regex="^(samples|project|similarity|probability:.*|text)$")
    run.write_table("predictions.tsv", pd.concat([main.predictions, extra], axis=1))
    tables = {
        "confusions.tsv": result.confusions,
        "slices.tsv": result.slices,
        "by_class.tsv": result.by_class,
        "differences.tsv": result.differences,
        "paired_tests.tsv": result.tests,
        "suspect_labels.tsv": result.suspects,
    }
    for name, table in tables.items():
        if table is not None:
            run.write_table(name, table)


def run_compare(
    folder: PathLike,
    *,
    strict: bool = False,
    model: str | None = None,
    device: str = "auto",
    scheduler: Any = None,
    **options: Any,
) -> Outcome:
    """Score a training run on its frozen test set, as ``assaykit metadata compare`` does.

    The results go into the run's own folder, and every use is added to ``test_uses.tsv``.

    Parameters
    ----------
    folder
        The output of :func:`run_train`.
    strict
        Leave out test samples whose project is also in training.
    model, device, scheduler
        Another place to find the embedding model, and where to embed texts that are not cached.

    Returns
    -------
    An outcome whose ``result`` is the :class:`~assaykit.validation.Assessment` at threshold 0.5.
    """
    folder = Path(folder)
    record = _trained_run(folder)
    strict = strict or record["parameters"]["strict"]
    described: dict[str, Any] = {
        "inputs": [folder / SAMPLES_FILE, folder / MODEL_FILE],
        "parameters": {"strict": strict},
    }
    with open_run(
        "metadata compare", manifest="compare.json", out=folder, **described, **options
    ) as run:
        embedding = {
            "model": model,
            "device": device,
            "precision": record["parameters"]["precision"],
        }
        result = _compare(run, record, strict, scheduler=scheduler, **embedding)
        _write(run, result)
        run.outcome.result = result.scored["0.5"]
        run.found(*compare_findings(result))
        write_report(run, lambda: compare_page(result), "comparison.html")
    return run.outcome
