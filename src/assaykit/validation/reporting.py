"""The tables and report sections that every command with a scored classifier writes."""

import numpy as np
import pandas as pd

from assaykit.io.runs import Run
from assaykit.report.page import Section, Table
from assaykit.validation import figures
from assaykit.validation.assessment import SELECTED, Assessment
from assaykit.validation.metrics import RATES
from assaykit.validation.wording import metric_title

SCORE_CITATIONS = (
    "Field CA, Welsh AH (2007). Bootstrapping clustered data. J R Stat Soc B 69:369. "
    "doi:10.1111/j.1467-9868.2007.00593.x",
    "Pedregosa F et al. (2011). Scikit-learn: machine learning in Python. JMLR 12:2825.",
    "Varma S, Simon R (2006). Bias in error estimation when using cross-validation for model "
    "selection. BMC Bioinformatics 7:91. doi:10.1186/1471-2105-7-91",
)
_SHOWN = (
    "auc",
    "pooled_auc",
    "accuracy",
    "balanced_accuracy",
    "soft_accuracy",
    "f1",
    "weighted_f1",
    "brier",
)


def write_scores(run: Run, result: Assessment) -> None:
    """Write ``predictions.tsv``, ``metrics.tsv`` and the table behind each figure."""
    run.write_table("predictions.tsv", result.predictions)
    run.write_table("metrics.tsv", result.metrics)
    run.write_table("confusion.tsv", result.confusion())
    drawn = {key: result.curves(key) for key in figures.curve_keys(result)}
    for name in drawn[result.headline]:
        tables = {key: curves[name] for key, curves in drawn.items()}
        table = pd.concat(tables, names=["features", "model", None]).droplevel(-1)
        run.write_table(f"{name}.tsv", table)
    for name, optional in (("selection", result.selection), ("projections", result.projections)):
        if optional is not None:
            run.write_table(f"{name}.tsv", optional)


def score_sections(result: Assessment) -> list[Section]:
    """Scores beside baselines, the headline's errors and curves, and any projections."""
    scores: list = [figures.scores(result), _score_table(result)]
    if result.headline == SELECTED:
        scores.insert(
            0,
            "Quote the headline, the row called 'selected'. In each fold it uses the candidate "
            "that did best within the training samples, so the choice is tested too. The highest "
            "of the other rows owes part of its lead to luck.",
        )
    errors = [figures.confusion, figures.roc, figures.precision_recall, figures.calibration]
    sections = [
        Section("Scores", scores),
        Section("The headline's errors", [*(draw(result) for draw in errors), class_table(result)]),
    ]
    if views := figures.projections(result):
        note = (
            "These views use all samples and no labels, and play no part in the scores. Classes "
            "that overlap here may still separate in other directions."
        )
        sections.append(Section("The samples in two dimensions", [note, *views]))
    return sections


def _as_text(rows: pd.DataFrame) -> pd.Series:
    """Each value with its interval; as text, it still sorts by the value, and never wraps."""
    cells = [
        f"{row.value:.3f}\xa0({row.low:.3f}–\u2060{row.high:.3f})" for row in rows.itertuples()
    ]
    return pd.Series(cells, rows.index).where(rows["value"].notna())


def _rounded(values: pd.Series) -> pd.Series:
    return values.map("{:.3f}".format, na_action="ignore")


def _score_table(result: Assessment) -> Table:
    metrics = result.metrics.set_index(["metric", "features", "model"])
    two, lead = len(result.classes) == 2, result.lead_metric
    hidden = ("weighted_f1",) if two else ("f1", "brier")
    shown = [
        name for name in result.truths[0].metric_names() if name in _SHOWN and name not in hidden
    ]
    columns = {f"{metric_title(lead)} (95% interval)": _as_text(metrics.xs(lead))}
    columns |= {
        metric_title(name): _rounded(metrics.xs(name)["value"]) for name in shown if name != lead
    }
    spread = lead if two else "weighted_f1"
    if metrics.xs(spread)["fold_sd"].notna().any():
        columns[f"{metric_title(spread)} sd"] = _rounded(metrics.xs(spread)["fold_sd"])
    caption = (
        "The file has every metric with its interval." + " A lower Brier score is better." * two
    )
    caption += " The sd is over folds." * (f"{metric_title(spread)} sd" in columns)
    if result.batches is not None:
        caption += " Only the pooled AUC can credit the batches."
    return Table("All scores", pd.DataFrame(columns), caption, "metrics.tsv")


def class_table(result: Assessment) -> Table:
    """The headline's precision, recall and F1 in each class."""
    scores = _as_text(result.scores())
    table = pd.DataFrame(
        {
            metric_title(rate): [scores[f"{rate}:{name}"] for name in result.classes]
            for rate in RATES
        },
        pd.Index(result.classes, name="class"),
    )
    table.insert(0, "samples", np.bincount(result.truth.codes, minlength=len(table)))
    caption = (
        "Precision is the share of calls that are right, and recall the share of the class that "
        "is found; each has its 95% interval."
    ) + " Samples are weighted to give every batch the same mix." * (result.batches is not None)
    return Table("By class", table, caption, "metrics.tsv")
