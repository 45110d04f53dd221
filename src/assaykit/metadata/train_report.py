"""What a training run says, in sentences and on its page."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from assaykit.metadata.leakage import Checks
from assaykit.metadata.plan import Plan
from assaykit.report import figures
from assaykit.report.figure import GREY, Figure
from assaykit.report.page import Page, Section, Table

Tables = Callable[[str], pd.DataFrame | None]

CITATIONS = (
    "Reimers N, Gurevych I (2019). Sentence-BERT: sentence embeddings using Siamese "
    "BERT-networks. EMNLP. doi:10.18653/v1/D19-1410",
    "Hawkins et al. (2022), for txt2onto.",
)


def f1_name(classes: list[str]) -> str:
    return (
        f"F1 for {classes[1]!r}" if len(classes) == 2 else f"macro F1 over {len(classes)} classes"
    )


def with_interval(row: Any, sign: str = "") -> str:
    return (
        f"{row['value']:{sign}.3f} (95% interval {row['low']:{sign}.3f} to {row['high']:{sign}.3f})"
    )


def train_findings(facts: dict[str, Any]) -> list[str]:
    first, second, classes = facts["first"], facts["second"], facts["classes"]
    sets, fitted = facts["checks"]["L6"]["sets"], facts["checks"]["L7"]
    scores = (second if second["accepted"] else first)["validation"]
    findings = [
        f"On the validation set, {f1_name(classes)} is {with_interval(scores['f1'])}; always "
        f"giving one answer scores {first['guessing']:.3f}. Training had "
        f"{fitted['distinct']:,} distinct texts from {fitted['samples']:,} samples."
    ]
    if random := first["random_split"]:
        findings.append(
            f"Per sample, macro F1 is {first['per_sample']['macro_f1']:.3f} on unseen groups; a "
            f"random split would have reported {random['macro_f1']:.3f}."
        )
    if second["ran"]:
        findings.append(
            f"Self-training on {second['pseudo_labels']:,} unlabelled texts changed validation F1 "
            f"by {with_interval(second['gain'], '+')}, so the saved model is stage "
            f"{1 + second['accepted']}."
        )
    else:
        findings.append(f"The saved model is stage 1. There is no stage 2, as {second['reason']}.")
    findings.append(
        f"The leakage checks passed. The test set ({sets['test']['samples']:,} samples) is frozen "
        "and was not scored: run assaykit metadata compare on this folder when you are done "
        "choosing."
    )
    return findings


def leakage_table(checks: Checks) -> Table:
    rows = [
        {
            "id": name,
            "check": check["check"],
            "outcome": "passed" if check["hard"] else "for information",
            "result": check["result"],
        }
        for name, check in checks.items()
    ]
    return Table(
        "The nine checks", pd.DataFrame(rows), "A failed check stops the run.", "leakage.json"
    )


def _cautions(facts: dict[str, Any]) -> list[str]:
    first, checks = facts["first"], facts["checks"]
    cautions = []
    if (presence := first["field_presence"]["auc"]) > 0.6:
        cautions.append(
            f"Which fields are filled predicts the label with AUC {presence:.2f}, before any word "
            "is read. That habit of the submitters may not hold in other sources."
        )
    if (first["pool_auc"] or 0) > 0.65:
        cautions.append(
            f"The unlabelled texts differ from the labelled ones (AUC {first['pool_auc']:.2f}, "
            "where 0.5 is alike), so no score here carries over to them. Read some predictions, "
            "and add records that have no host with --negatives."
            if facts["classes"][-1] == "human"
            else "The unlabelled texts differ from the labelled ones (AUC "
            f"{first['pool_auc']:.2f}, where 0.5 is alike), so no score here carries over to "
            "them. Read some predictions."
        )
    if sharing := checks["L5"]["test_share_with_training_project"]:
        cautions.append(
            f"{sharing:.1%} of test samples share a project with training, as common texts tie "
            "projects together. compare also scores the rest alone, and --strict leaves them out."
        )
    return cautions


def _score_table(first: dict[str, Any]) -> Table:
    rows = {"the model, per distinct text": first["out_of_fold"]}
    if len(first["parts"]) > 1:
        rows |= {f"its {name} part alone": scores for name, scores in first["parts"].items()}
    rows["which fields are filled, no words"] = first["field_presence"]
    rows["the model, per sample"] = first["per_sample"]
    if first["random_split"]:
        rows["per sample, if split at random (flatters)"] = first["random_split"]
    table = pd.DataFrame(rows).T.round(3).rename_axis("scored")
    names = {"f1": "F1", "macro_f1": "macro F1", "auc": "AUC", "log_loss": "log loss"}
    caption = (
        "Training groups, each scored by a fit that left it out. The setting was chosen on these."
    )
    return Table("Cross-validation", table.rename(columns=names), caption, "out_of_fold.tsv")


def _training_figures(
    facts: dict[str, Any], table: Callable[[str], pd.DataFrame], plan: Plan
) -> list[Figure]:
    grid, metric = table("grid.tsv"), "f1" if plan.is_classic else "log_loss"
    chosen = grid[grid["chosen"]].iloc[0]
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
    drawn = [path, learning, calibration, trace]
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
        figure.layout["legend"] = {"orientation": "h", "y": 1.02, "yanchor": "bottom"}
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
        "Samples were grouped by identical text, by near-duplicate text (cosine ≥ "
        f"{plan.similarity}) and by project, and groups were divided 70/15/15 into training, "
        f"validation and test sets. L2 logistic regression was fitted on {used}; the class "
        f"weighting was {setting['class_weight'] or 'none'}. The setting was chosen by "
        f"{'F1' if plan.is_classic else 'log loss'} in {plan.folds}-fold grouped "
        "cross-validation. Self-training used unlabelled texts that share no text, "
        "near-duplicate or project with the held-out sets. Intervals come from 2,000 bootstrap "
        "draws of whole groups."
    )


def train_page(facts: dict[str, Any], plan: Plan, table: Callable[[str], Any]) -> Page:
    first, second = facts["first"], facts["second"]
    sets = facts["checks"]["L6"]["sets"]
    order = [name for name in ("train", "validation", "test", "quarantined") if name in sets]
    sizes = pd.DataFrame({name: sets[name]["classes"] for name in order}).fillna(0).astype(int)

    def shown(title: str, file: str, caption: str, **options: Any) -> list[Table]:
        rows = table(file)
        return [] if rows is None else [Table(title, rows, caption, file, **options)]

    stage2: list[Any] = [train_findings(facts)[-2]]
    stage2 += shown(
        "Rounds",
        "rounds.tsv",
        "A class is pseudo-labelled from the threshold at which its precision is "
        f"{plan.target_precision}. F1 is shown before the round and at each weight for the new "
        "rows.",
    )
    if second["ran"]:
        stage2 += shown(
            "Pseudo-labels to read", "pseudo_sample.tsv", "Up to 100 per class, drawn at random."
        )
    sections = [
        Section(
            "How well it learned",
            [
                _score_table(first),
                *_training_figures(facts, table, plan),
                *shown(
                    "Telling words",
                    "words.tsv",
                    "How often each word was the main reason for a label.",
                    half_width=True,
                ),
            ],
        ),
        Section("Self-training", stage2),
        Section(
            "Labels and the split",
            [
                Table("Samples in each set", sizes.rename_axis("class"), file="split.tsv"),
                *shown(
                    "How each value was read",
                    "decisions.tsv",
                    "To change a decision, edit this file and train with --decisions.",
                ),
            ],
        ),
        Section("Leakage", [leakage_table(facts["checks"])]),
    ]
    return Page(
        "Text classifier: training", sections, _methods(facts, plan), _cautions(facts), CITATIONS
    )
