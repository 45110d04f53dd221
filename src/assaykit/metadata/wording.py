"""The phrases and tables that the training and comparison pages share."""

from typing import Any

import pandas as pd

from assaykit.metadata.diagnostics import SUSPECT_CONFIDENCE
from assaykit.metadata.leakage import Checks
from assaykit.report.page import Section, Table
from assaykit.validation.wording import metric_title

EMBEDDING_CITATION = (
    "Reimers N, Gurevych I (2019). Sentence-BERT: sentence embeddings using Siamese "
    "BERT-networks. EMNLP. doi:10.18653/v1/D19-1410"
)
TASK_CITATION = (
    "Hawkins NT, Maldaver M, Yannakopoulos A, Guare LA, Krishnan A (2022). Systematic tissue "
    "annotations of genomics samples by modeling unstructured metadata. Nat Commun 13:6736."
)
TERMS = (
    "Precision is the share of calls that are right, recall the share of a class that is found, "
    "and F1 combines them; 1 is perfect. Macro F1 averages over the classes. A group is a project "
    "together with any samples that have nearly the same text. Stage 1 learns from the labelled "
    "records alone; stage 2, self-training, adds unlabelled texts that stage 1 is sure of."
)


def citations(features: str) -> list[str]:
    return [TASK_CITATION] if features == "tfidf" else [TASK_CITATION, EMBEDDING_CITATION]


def f1_name(classes: list[str]) -> str:
    return (
        f"F1 for {classes[1]!r}" if len(classes) == 2 else f"macro F1 over {len(classes)} classes"
    )


def interval_table(
    scores: pd.DataFrame, index: list[str], metrics: list[str], sign: str = ""
) -> pd.DataFrame:
    """A row per key and a column per metric, each cell a value with its interval."""
    scores = scores[scores["metric"].isin(metrics) & scores["value"].notna()]
    # Word joiners and no-break spaces keep an interval on one line.
    interval = (
        "{:+.3f} ({:+.3f}\u00a0to\u00a0{:+.3f})" if sign else "{:.3f} ({:.2f}\u2060–\u2060{:.2f})"
    )
    cells = [interval.format(row.value, row.low, row.high) for row in scores.itertuples()]
    wide = scores.assign(cell=cells).pivot(index=index, columns="metric", values="cell")
    order = scores[index].drop_duplicates().set_index(index).index
    shown = [name for name in metrics if name in wide]
    return in_words(wide.reindex(order)[shown].reset_index())


def in_words(table: pd.DataFrame) -> pd.DataFrame:
    """A result table with headings for reading, and three decimals."""
    return table.round(3).rename(columns=lambda name: metric_title(name).replace("f1", "F1"))


def training_cautions(first: dict[str, Any], classes: list[str]) -> list[str]:
    """What the first stage found that should qualify any score of the model."""
    cautions = []
    if first["validation"]["f1"]["low"] <= first["guessing"]:
        cautions.append(
            "On the validation set, stage 1 is not clearly better than always giving one answer. "
            "If a class is rare, add records of it from more projects."
        )
    if (presence := first["field_presence"]["auc"]) > 0.6:
        cautions.append(
            f"Before any word is read, the label can be guessed from which fields are filled (AUC "
            f"{presence:.2f}; 0.5 is chance). That habit of submitters may not hold elsewhere."
        )
    if (first["pool_auc"] or 0) > 0.65:
        advice = ", and add records that have no host with --negatives" * (classes[-1] == "human")
        cautions.append(
            f"The unlabelled texts differ from the labelled ones (AUC {first['pool_auc']:.2f}, "
            "where 0.5 is alike), so no score here carries over to them. Read some "
            f"predictions{advice}."
        )
    return cautions


def suspects_section(suspects: pd.DataFrame, file: str) -> Section:
    if suspects.empty:
        return Section("Suspect labels", ["The model made no confident error."])
    names = {"split": "set", "example_value": "its label as written", "example_text": "its text"}
    caption = (
        f"Each was called wrongly, with probability {SUSPECT_CONFIDENCE} or more, by a fit that "
        "never saw it. Either the label is wrong, or the text misleads; all remain in every "
        "score. A name starting with ~ stands in for a project that the records do not give."
    )
    rows = in_words(suspects.drop(columns=["texts", "confidence"]).rename(columns=names))
    return Section("Suspect labels", [Table("Confident errors by project", rows, caption, file)])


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
