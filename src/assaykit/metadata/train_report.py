"""What a training run says, in sentences and on its page."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from assaykit.metadata.plan import Plan
from assaykit.metadata.run_files import DECISIONS_FILE, SPLIT_FILE
from assaykit.metadata.splitting import PARTS, QUARANTINED
from assaykit.metadata.wording import (
    TERMS,
    citations,
    f1_name,
    in_words,
    interval_table,
    leakage_table,
    suspects_section,
    training_cautions,
)
from assaykit.report import figures
from assaykit.report.figure import GREY, Figure
from assaykit.report.page import Page, Section, Table
from assaykit.validation.wording import with_interval

Tables = Callable[[str], pd.DataFrame]


def _self_training_finding(second: dict[str, Any]) -> str:
    if not second["ran"]:
        return f"There was no self-training (stage 2), as {second['reason']}."
    verdict = (
        "so the saved model uses them"
        if second["accepted"]
        else "which shows no gain, so the saved model leaves them out"
    )
    return (
        f"Self-training on {second['pseudo_labels']:,} unlabelled texts (stage 2) changed "
        f"validation F1 by {with_interval(second['gain'], '+')}, {verdict}."
    )


def train_findings(facts: dict[str, Any]) -> list[str]:
    sets, fitted = facts["checks"]["L6"]["sets"], facts["checks"]["L7"]
    size = f"{fitted['distinct']:,} distinct texts from {fitted['samples']:,} samples"
    if "first" not in facts:
        return [
            f"The leakage checks passed, and {size} are ready for training.",
            "Read decisions.tsv, then run the same command without --prepare-only.",
        ]
    first, second = facts["first"], facts["second"]
    scores = (second if second["accepted"] else first)["validation"]
    findings = [
        f"On the validation set, {f1_name(facts['classes'])} is {with_interval(scores['f1'])}; "
        f"always giving one answer scores {first['guessing']:.3f}.",
        f"Training had {size}.",
    ]
    if random := first["random_split"]:
        findings[1] += (
            f" Counting every sample, their cross-validated macro F1 is "
            f"{first['per_sample']['macro_f1']:.3f}; a random split, which ignores projects, "
            f"would have reported {random['macro_f1']:.3f}."
        )
    return [
        *findings,
        _self_training_finding(second),
        f"The leakage checks passed. The test set ({sets['test']['samples']:,} samples) is frozen "
        "and was not scored. Once you have settled on a model, score it with: assaykit metadata "
        "compare FOLDER",
    ]


def _validation_table(facts: dict[str, Any]) -> Table:
    first, two = facts["first"], len(facts["classes"]) == 2
    scores = {
        "stage 1": first["validation"],
        f"stage 1, tuned threshold {first['threshold']:g}": first.get("validation_tuned"),
        "stage 2": facts["second"].get("validation"),
    }
    tables = {name: pd.DataFrame(each).T for name, each in scores.items() if each}
    rows = pd.concat(tables, names=["model", "metric"]).astype(float).reset_index()
    shown = [name for name in first["validation"] if two or name != "f1"]
    caption = "Distinct texts of groups that no fit has seen, each score with its 95% interval."
    return Table("Validation set", interval_table(rows, ["model"], shown), caption)


def _cross_validation_table(first: dict[str, Any]) -> Table:
    rows = {"stage 1, each distinct text once": first["out_of_fold"]}
    if len(first["parts"]) > 1:
        rows |= {f"its {name} part alone": scores for name, scores in first["parts"].items()}
    rows["no words, only which fields are filled"] = first["field_presence"]
    rows["stage 1, every sample"] = first["per_sample"]
    if first["random_split"]:
        rows["the same if split at random, which flatters"] = first["random_split"]
    caption = (
        "Each training group is scored by a fit that left it out. The penalty was chosen on these "
        "scores. A lower log loss is better."
    )
    table = in_words(pd.DataFrame(rows).T.rename_axis("model"))
    return Table("Cross-validation", table, caption)


def _words_table(words: pd.DataFrame) -> Table:
    listed = words.groupby("label")["word"].agg(", ".join).rename("words, commonest first")
    caption = "The words that were most often the main reason for each label."
    return Table("Telling words", listed.to_frame(), caption, "words.tsv")


def _training_figures(facts: dict[str, Any], table: Tables, plan: Plan) -> list[Figure]:
    grid, metric = table("grid.tsv"), "f1" if plan.is_classic else "log_loss"
    chosen = grid[grid["chosen"] == "true"].iloc[0]
    half: dict[str, Any] = {"half_width": True}
    path = figures.lines(
        "Regularisation path",
        {
            f"class weight: {name}": (rows["C"], rows[metric])
            for name, rows in grid.groupby("class_weight")
        }
        | {"chosen": ([chosen["C"]], [chosen[metric]])},
        x_title="C (larger is a weaker penalty)",
        y_title=f"out-of-fold {metric.replace('_', ' ')}",
        log_x=True,
        markers=True,
        caption="The best F1 is chosen."
        if plan.is_classic
        else "The strongest penalty within one standard error of the lowest loss is chosen.",
        **half,
    )
    path.traces[-1] |= {
        "mode": "markers",
        "marker": {"size": 14, "symbol": "circle-open", "color": "black"},
    }
    curve = table("learning_curve.tsv")
    learning = figures.lines(
        "Learning curve",
        {
            title: (curve["texts"], curve[name])
            for name, title in (("macro_f1", "macro F1"), ("auc", "AUC"))
        },
        x_title="distinct training texts",
        y_title="score on unseen groups",
        log_x=True,
        markers=True,
        caption="If it is still rising, more labels will help.",
        **half,
    )
    learning.layout["xaxis"] |= {"tickvals": curve["texts"].tolist(), "tickformat": ",d"}
    bins = table("out_of_fold_calibration.tsv")
    calibration = figures.lines(
        "Calibration",
        {"out of fold": (bins["predicted"], bins["observed"]), "ideal": ([0, 1], [0, 1])},
        x_title="predicted probability",
        y_title="share that is right"
        if len(facts["classes"]) > 2
        else f"share that is {facts['classes'][1]}",
        markers=True,
        caption="On the diagonal, a probability can be taken at face value.",
        **half,
    )
    calibration.traces[1] |= {"mode": "lines", "line": {"color": GREY, "dash": "dot"}}
    trace = figures.lines(
        "Loss trace",
        {
            name: (rows["step"], rows["objective"] / rows["objective"].iloc[-1])
            for name, rows in table("loss_trace.tsv").groupby("part")
        },
        x_title="solver step",
        y_title="objective / its final value",
        markers=True,
        caption="A flat end means that the final fit converged.",
        **half,
    )
    drawn = [learning, calibration, path, trace]
    if len(facts["classes"]) == 2:
        rates = table("thresholds.tsv")
        drawn.append(
            figures.lines(
                "Choice of threshold",
                {
                    name: (rates["threshold"], rates[name.lower()])
                    for name in ("precision", "recall", "F1")
                },
                x_title=f"probability from which {facts['classes'][1]!r} is called",
                y_title="validation score" if plan.is_classic else "out-of-fold score",
                caption=f"F1 is highest at {facts['first']['threshold']:g}, the tuned threshold.",
                **half,
            )
        )
    for figure in drawn:
        figure.layout["legend"] = figures.LEGEND_ABOVE
    return drawn


def _methods(facts: dict[str, Any], plan: Plan) -> str:
    setting = facts["first"]["setting"]
    parts = {
        "embedding": f"standardised {plan.model} sentence embeddings (C = "
        f"{setting['embedding_C']:.3g})",
        "tfidf": f"the TF-IDF of word 1-2-grams and character 3-5-grams (C = "
        f"{setting['tfidf_C']:g})",
    }
    used = (
        parts.get(setting["features"]) or " and on ".join(parts.values()) + ", with logits averaged"
    )
    return (
        f"L2 logistic regression was fitted on {used}; the class "
        f"weighting was {setting['class_weight'] or 'none'}. The setting was chosen by "
        f"{'F1' if plan.is_classic else 'log loss'} in {plan.folds}-fold grouped "
        "cross-validation. Self-training used unlabelled texts that share no text, "
        "near-duplicate or project with the held-out sets. Intervals come from 2,000 bootstrap "
        "draws of whole groups."
    )


def _self_training_section(second: dict[str, Any], plan: Plan, table: Tables) -> Section:
    items: list[Any] = [_self_training_finding(second)]
    if len(rounds := table("rounds.tsv")):
        caption = (
            "Texts get a class from the threshold at which its precision is "
            f"{plan.target_precision}; it is blank if none is that precise. Coverage is the share "
            "of labelled texts that pass it. F1 is shown before the round, and after it for each "
            "weight given to the new texts."
        )
        rows = in_words(rounds.replace({"kept": {"true": "yes", "false": "no"}}))
        items.append(Table("Rounds", rows, caption, "rounds.tsv"))
    if second["ran"]:
        caption = (
            "The model's own labels for unlabelled texts: up to 100 per class, drawn at random."
        )
        rows = in_words(table("pseudo_sample.tsv"))
        items.append(Table("Pseudo-labels to read", rows, caption, "pseudo_sample.tsv"))
    return Section("Self-training", items)


def _labels_section(sets: dict[str, Any], decisions: pd.DataFrame) -> Section:
    order = [name for name in (*PARTS, QUARANTINED) if name in sets]
    sizes = pd.DataFrame({name: sets[name]["classes"] for name in order}).fillna(0).astype(int)
    shown = decisions.loc[:, (decisions != "").any()].replace({"value": {"": "(blank)"}})
    caption = "To change a decision, edit this file and train with --decisions."
    return Section(
        "Labels and the split",
        [
            Table("Samples in each set", sizes.rename_axis("class"), file=SPLIT_FILE),
            Table("How each value was read", shown, caption, DECISIONS_FILE),
        ],
    )


def train_page(facts: dict[str, Any], plan: Plan, table: Tables) -> Page:
    checks = facts["checks"]
    labels = _labels_section(checks["L6"]["sets"], table(DECISIONS_FILE))
    leakage = Section("Leakage", [leakage_table(checks)])
    divided = "following a given split" if checks["L6"]["reused"] else "70/15/15"
    methods = (
        "Samples were grouped by identical text, by near-duplicate text (cosine ≥ "
        f"{plan.similarity}) and by project, and divided into training, validation and test sets "
        f"({divided})."
    )
    cautions = []
    if sharing := checks["L5"]["test_share_with_training_project"]:
        cautions.append(
            f"{sharing:.1%} of test samples share a project with training, as common texts tie "
            "projects together. The comparison also scores the test set without them."
        )
    if "first" not in facts:
        return Page("Text classifier: labels and split", [labels, leakage], methods, cautions)
    first, words = facts["first"], table("words.tsv")
    scores: list[Any] = [TERMS, _validation_table(facts), _cross_validation_table(first)]
    sections = [
        Section("Scores", [*scores, _words_table(words)] if len(words) else scores),
        labels,
        suspects_section(table("training_suspects.tsv"), "training_suspects.tsv"),
        Section("How it learned", _training_figures(facts, table, plan)),
        _self_training_section(facts["second"], plan, table),
        leakage,
    ]
    return Page(
        "Text classifier: training",
        sections,
        f"{methods} {_methods(facts, plan)}",
        training_cautions(first, facts["classes"]) + cautions,
        citations(first["setting"]["features"]),
    )
