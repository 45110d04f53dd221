"""The two stages of learning, each from the split samples to facts, tables and a model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from assaykit.metadata import diagnostics
from assaykit.metadata.fitting import (
    Examples,
    GridResult,
    best_threshold,
    fit_grid,
    side_by_side,
    threshold_curve,
    with_encoder,
)
from assaykit.metadata.leakage import USABLE
from assaykit.metadata.model import TextModel
from assaykit.metadata.plan import Plan
from assaykit.metadata.preparation import Corpus, class_codes, distinct_pairs, held_out
from assaykit.metadata.run_files import StageResult
from assaykit.metadata.self_training import Round, SelfTraining, groups_needed
from assaykit.validation.curves import class_curves
from assaykit.validation.intervals import bootstrap
from assaykit.validation.metrics import Truth
from assaykit.validation.paths import probabilities

SAMPLE_PER_CLASS = 100
VALIDATION_METRICS = ["precision", "recall", "f1", "macro_f1", "average_precision"]


def call_table(pairs: pd.DataFrame, logits: np.ndarray, classes: list[str]) -> pd.DataFrame:
    """Each distinct text and label with the model's call and logits."""
    chances = probabilities(logits)
    table = pairs[["accession", "text_hash", "label", "samples", "group", "fold"]].assign(
        predicted=np.array(classes, object)[chances.argmax(axis=1)], confidence=chances.max(axis=1)
    )
    names = [f"logit:{name}" for name in classes[len(classes) == 2 :]]
    return pd.concat([table, pd.DataFrame(logits, columns=names)], axis=1)


def _training_facts(
    pairs: pd.DataFrame, examples: Examples, result: GridResult, classes: list[str], seed: int
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Out-of-fold scores beside what could flatter them, and the learning curve."""
    setting, out_of_fold = result.model.setting, result.out_of_fold
    folds, groups, counts = (pairs[name].to_numpy() for name in ("fold", "group", "samples"))
    random_split, learning = side_by_side(
        lambda: diagnostics.random_split_scores(
            examples, setting, folds=folds, counts=counts, seed=seed
        ),
        lambda: diagnostics.learning_curve(
            examples, setting, folds=folds, groups=groups, out_of_fold=out_of_fold, seed=seed
        ),
        label="Checking the fit",
    )
    return {
        "setting": vars(setting),
        "out_of_fold": diagnostics.summary(examples, out_of_fold),
        "parts": {name: diagnostics.summary(examples, each) for name, each in result.parts.items()},
        "per_sample": diagnostics.summary(examples, out_of_fold, weights=counts),
        "random_split": random_split,
        "field_presence": diagnostics.presence_scores(pairs, classes),
    }, learning


def first_stage(
    samples: pd.DataFrame, corpus: Corpus, plan: Plan, *, classes: list[str], fields: Any, seed: int
) -> StageResult:
    """Choose a setting and fit the labelled training rows. The test rows are never touched."""
    pairs = distinct_pairs(samples[samples["fold"] >= 0])
    examples = corpus.examples(pairs, classes, plan.weights)
    scoring = "f1" if plan.is_classic else "log_loss"
    result = fit_grid(
        examples, pairs["fold"].to_numpy(), str(plan.features), Cs=plan.Cs, scoring=scoring
    )
    validation = distinct_pairs(held_out(samples, "validation", plan.strict))
    logits = result.model.logits(corpus.features(validation))
    judged = (examples.codes, result.out_of_fold)
    if plan.is_classic:
        judged = (class_codes(validation, classes), logits)
    model = replace(
        with_encoder(result.model, corpus.embedder),
        classes=classes,
        threshold=best_threshold(*judged),
        text_fields={tag: list(columns) for tag, columns in fields.items()},
    )

    facts, learning = _training_facts(pairs, examples, result, classes, seed)
    is_pool = samples["label"] == ""
    pool = np.setdiff1d(corpus.rows(samples[is_pool]), corpus.rows(samples[~is_pool]))
    facts |= {
        "threshold": model.threshold,
        "pool_auc": diagnostics.pool_auc(corpus.ngrams, corpus.rows(pairs), pool, seed),
        "validation": _intervals(validation, classes, logits, seed=seed),
        "guessing": diagnostics.guessing_f1(validation["label"], classes),
    }
    truth = Truth.of(pairs["label"].to_numpy(), classes)
    curves = class_curves(truth, [truth.calls(probabilities(result.out_of_fold))])
    calls = call_table(pairs, result.out_of_fold, classes), call_table(validation, logits, classes)
    files = {
        "stage1.model": model,
        "grid.tsv": result.grid.assign(
            class_weight=[weighting or "none" for weighting in result.grid["class_weight"]]
        ),
        "out_of_fold.tsv": calls[0],
        "out_of_fold_calibration.tsv": curves["calibration"],
        "validation_predictions.tsv": calls[1].drop(columns="fold"),
        "training_suspects.tsv": diagnostics.suspect_labels(samples, calls),
        "learning_curve.tsv": learning,
        "loss_trace.tsv": pd.concat(
            pd.DataFrame({"part": name, "step": range(len(trace)), "objective": trace})
            for name, trace in result.traces.items()
        ),
        "words.tsv": diagnostics.telling_words(model, examples.features),
    }
    if len(classes) == 2:
        files["thresholds.tsv"] = threshold_curve(*judged)
        facts["validation_tuned"] = _intervals(
            validation, classes, logits, threshold=model.threshold, seed=seed
        )
    return facts, files


def _intervals(
    pairs: pd.DataFrame, classes: list[str], logits: np.ndarray, **options: Any
) -> dict[str, dict[str, float]]:
    table = bootstrap(
        pairs["label"],
        probabilities(logits),
        pairs["group"],
        classes=classes,
        metrics=VALIDATION_METRICS,
        **options,
    )
    return table.to_dict("index")


def _round_tables(
    rounds: list[Round], pool: pd.DataFrame, classes: list[str], seed: int
) -> dict[str, pd.DataFrame]:
    files, history = {}, []
    given = pool[["accession", "text_hash", "text", "samples"]].assign(
        pseudo_label="", probability=np.nan, round=0
    )
    for number, each in enumerate(rounds, 1):
        new = (each.labels >= 0) & (given["round"] == 0)
        given.loc[new, "pseudo_label"] = np.array(classes, object)[each.labels[new]]
        given.loc[new, "probability"], given.loc[new, "round"] = each.confidence[new], number
        table = given[given["round"] > 0].assign(weight=each.weight)
        files[f"pseudo_labels_round_{number}.tsv"] = table
        if each.kept or number == 1:
            shuffled = table.sample(frac=1, random_state=seed)
            # The classes take turns, so that the first screen shows them all.
            turn = shuffled.groupby("pseudo_label").cumcount()
            sample = shuffled.loc[turn[turn < SAMPLE_PER_CLASS].sort_values(kind="stable").index]
            files["pseudo_sample.tsv"] = sample[
                ["pseudo_label", "probability", "text", "accession"]
            ]
        for code, name in enumerate(classes):
            threshold = each.thresholds[code]
            history.append(
                {
                    "round": number,
                    "class": name,
                    "threshold": threshold if np.isfinite(threshold) else np.nan,
                    "coverage": each.coverage[code],
                    "pseudo_labels": int((each.labels == code).sum()),
                    "weight": each.weight or np.nan,
                    "f1_before": each.f1_before,
                    **{f"f1_at_{weight:g}": f1 for weight, f1 in each.f1_by_weight.items()},
                    "kept": each.kept,
                }
            )
    return files | {"rounds.tsv": pd.DataFrame(history)}


def second_stage(
    samples: pd.DataFrame,
    corpus: Corpus,
    plan: Plan,
    *,
    first: TextModel,
    out_of_fold: np.ndarray,
    seed: int,
) -> StageResult:
    """Self-train, and let the validation set decide once whether that helped."""
    pool = distinct_pairs(samples[samples["pool_status"] == USABLE])
    if not plan.self_training or pool.empty:
        reason = "no unlabelled text is usable" if plan.self_training else "it was switched off"
        return {"ran": False, "accepted": False, "reason": reason}, {}
    classes, pairs = first.classes, distinct_pairs(samples[samples["fold"] >= 0])
    validation = distinct_pairs(held_out(samples, "validation", plan.strict))
    rows = pd.concat([pairs, validation, pool], ignore_index=True)
    examples = corpus.examples(rows, classes, plan.weights)
    weights = examples.weights * (rows["fold"] >= 0).to_numpy()
    examples = replace(
        examples, codes=examples.codes.clip(0), weights=weights * len(pairs) / weights.sum()
    )
    fitted, rounds = SelfTraining(
        examples,
        pairs["fold"].to_numpy(),
        pairs["group"].to_numpy(),
        pool["cluster"].to_numpy(),
        plan.target_precision,
        plan.is_classic,
        seed,
    ).run(first, out_of_fold)
    files: dict[str, Any] = _round_tables(rounds, pool, classes, seed)
    if fitted is None:
        fewest = groups_needed(plan.target_precision)
        needs = f"; showing that takes at least {fewest:.0f} groups of a class called without error"
        reason = f"no unlabelled text could be labelled with a precision of {plan.target_precision}"
        unproven = not plan.is_classic and np.isinf(rounds[0].thresholds).all()
        return {"ran": False, "accepted": False, "reason": reason + needs * bool(unproven)}, files

    learned = {name: getattr(fitted, name) for name in ("keys", "idf", "word_coef", "vector_coef")}
    model, last = replace(first, **learned), [each for each in rounds if each.kept][-1]
    model = replace(model, threshold=last.threshold)
    features = corpus.features(validation)
    logits, before = model.logits(features), probabilities(first.logits(features))
    gain = _intervals(validation, classes, logits, versus=before, seed=seed)["f1"]
    facts = {
        "ran": True,
        "accepted": bool(gain["value" if plan.is_classic else "low"] > 0),
        "gain": gain,
        "validation": _intervals(validation, classes, logits, seed=seed),
        "rounds": sum(each.kept for each in rounds),
        "pseudo_labels": int((last.labels >= 0).sum()),
        "weight": last.weight,
    }
    return facts, files | {"stage2.model": model}
