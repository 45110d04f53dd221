"""The result of scoring the test set, in sentences and on its page."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from assaykit.metadata.leakage import Checks
from assaykit.metadata.train_report import CITATIONS, f1_name, leakage_table, with_interval
from assaykit.report import figures
from assaykit.report.page import Page, Section, Table
from assaykit.validation import figures as score_figures
from assaykit.validation.assessment import ALL_POSITIVE, BASELINE, MAJORITY, Assessment
from assaykit.validation.reporting import SCORE_CITATIONS
from assaykit.validation.wording import metric_title, score_cautions, score_methods

_SHOWN = ("precision", "recall", "f1", "macro_f1", "average_precision", "auc", "brier")


@dataclass(frozen=True)
class Comparison:
    """Both stages on the test set. ``scored`` is by threshold: "0.5" and maybe "tuned"."""

    scored: dict[str, Assessment]
    thresholds: dict[str, float]
    pairs: pd.DataFrame
    slices: pd.DataFrame
    by_class: pd.DataFrame
    differences: pd.DataFrame | None
    tests: pd.DataFrame | None
    suspects: pd.DataFrame
    uses: pd.DataFrame
    checks: Checks

    @property
    def metrics(self) -> pd.DataFrame:
        """Every model at threshold 0.5, then the stages at their tuned thresholds."""
        tables = [self.scored["0.5"].metrics.assign(threshold=0.5)]
        if "tuned" in self.scored:
            tuned = self.scored["tuned"].metrics.query(f"model != {BASELINE!r}")
            thresholds = tuned["model"].map(self.thresholds)
            tables.append(
                tuned.assign(threshold=thresholds, model=tuned["model"] + ", tuned threshold")
            )
        return pd.concat(tables, ignore_index=True).drop(columns=["fold_mean", "fold_sd"])

    @property
    def confusions(self) -> pd.DataFrame:
        tables = {
            (key[1], threshold): result.confusion(key).stack()
            for threshold, result in self.scored.items()
            for key in result.fitted
            if key[1] != BASELINE
        }
        return pd.concat(tables, names=["model", "threshold"]).rename("texts").reset_index()

    def slice_score(self, name: str, metric: str, model: str | None = None) -> pd.Series | None:
        model = model or self.scored["0.5"].headline[1]
        table = self.slices
        rows = table[
            (table["slice"] == name) & (table["model"] == model) & (table["metric"] == metric)
        ]
        return rows.iloc[0] if len(rows) else None


def compare_findings(result: Comparison) -> list[str]:
    main = result.scored["0.5"]
    scores, classes = main.scores(), main.classes
    guess = main.value("f1", ALL_POSITIVE if ALL_POSITIVE in main.calls else MAJORITY)
    findings = [
        f"On {len(result.pairs):,} distinct test texts from {result.pairs['group'].nunique():,} "
        f"unseen groups, the saved model's {f1_name(classes)} is "
        f"{with_interval(scores.loc['f1'])}; always giving one answer scores {guess:.3f}. "
        f"Precision is {scores['value']['precision']:.3f}, recall {scores['value']['recall']:.3f} "
        f"and AUC {scores['value']['auc']:.3f}."
    ]
    if scores["low"]["auc"] <= 0.5:
        findings.append("That cannot be told from chance.")
    per_sample, ceiling = (
        result.slice_score("all samples", "f1", model) for model in (None, "ceiling")
    )
    assert per_sample is not None and ceiling is not None
    findings.append(
        f"Counting each of the {per_sample['n']:,} samples, it is {with_interval(per_sample)}; "
        f"giving every text its commonest label would reach {ceiling['value']:.3f}."
    )
    if (unseen := result.slice_score("project not in training", "f1")) is not None:
        left_out = len(result.pairs) - unseen["n"]
        findings.append(
            f"Without the {left_out:,} texts whose project is also in training, it is "
            f"{with_interval(unseen)}."
        )
    if result.differences is not None and result.tests is not None:
        gain = result.differences.query("threshold == '0.5' and metric == 'f1'").iloc[0]
        verdict = (
            "helped"
            if gain["low"] > 0
            else "did harm"
            if gain["high"] < 0
            else "made no clear difference"
        )
        findings.append(
            f"Self-training {verdict}: F1 changed by {with_interval(gain, '+')}, sign-flip "
            f"p = {result.tests['sign_flip_p'][0]:.2g}. The saved model is {main.headline[1]}."
        )
    else:
        findings.append("Training made no stage 2, so only stage 1 is scored.")
    findings.append(f"This is use {len(result.uses)} of the test set.")
    return findings


def _wide(
    table: pd.DataFrame, index: list[str], metrics: tuple[str, ...], sign: str = ""
) -> pd.DataFrame:
    """A row per key and a column per metric, each cell a value with its interval."""
    table = table[table["metric"].isin(metrics) & table["value"].notna()]
    interval = "{:+.3f} ({:+.3f} to {:+.3f})" if sign else "{:.3f} ({:.2f}\u2060–\u2060{:.2f})"
    cells = [interval.format(row.value, row.low, row.high) for row in table.itertuples()]
    wide = table.assign(cell=cells).pivot(index=index, columns="metric", values="cell")
    order = table[index].drop_duplicates().set_index(index).index
    shown = [name for name in metrics if name in wide]
    return wide.reindex(order)[shown].rename(columns=metric_title).reset_index()


def compare_page(result: Comparison) -> Page:
    main = result.scored["0.5"]
    two = len(main.classes) == 2
    shown = tuple(name for name in _SHOWN if two or name != "f1")
    scores: list[Any] = [
        Table(
            "Scores per distinct text",
            _wide(result.metrics, ["features", "model", "threshold"], shown).drop(
                columns=[] if two else "threshold"
            ),
            "Each with its 95% interval, from redrawing whole groups. A lower Brier score is "
            "better.",
            "metrics.tsv",
        ),
        score_figures.precision_recall(main),
        score_figures.calibration(main),
    ]
    for threshold, each in result.scored.items():
        for key in (key for key in each.fitted if key[1] != BASELINE):
            figure = score_figures.confusion(each, key)
            level = 0.5 if threshold == "0.5" else result.thresholds[key[1]]
            figure.title = f"Confusion matrix: {key[1]}" + f", threshold {level:g}" * two
            scores.append(figure)
    scores.append(
        Table(
            "By class",
            result.by_class.round(3),
            "log2_ratio is log₂(average precision / prevalence); guessing scores 0.",
            "by_class.tsv",
        )
    )
    sections = [Section("Scores", scores)]

    if result.differences is not None and result.tests is not None:
        paired: list[Any] = [
            Table(
                "Stage 2 minus stage 1",
                _wide(result.differences, ["threshold"], shown, "+"),
                "Both stages are scored on the same draws of groups.",
                "differences.tsv",
            ),
            Table(
                "Tests of the correct calls",
                result.tests,
                "The sign-flip test swaps the stages within whole groups. McNemar's treats "
                "distinct texts as independent, which they are not quite.",
                "paired_tests.tsv",
            ),
        ]
        sections.append(Section("Did self-training help?", paired))

    slices = result.slices
    drawn = slices[
        (slices["metric"] == "f1") & slices["value"].notna() & (slices["model"] == main.headline[1])
    ]
    items: list[Any] = [
        figures.bars(
            "F1 of the saved model",
            drawn.set_index("slice")["value"],
            value_title="F1",
            low=drawn["low"],
            high=drawn["high"],
            caption="F1 depends on how common the class is, which differs between slices.",
        ),
        Table(
            "Every slice",
            _wide(
                slices, ["slice", "model", "n", "groups"], ("precision", "recall", "f1", "macro_f1")
            ),
            "Intervals from fewer than 30 groups are too narrow. The ceiling gives each text its "
            "commonest label.",
            "slices.tsv",
        ),
    ]
    suspects = Table(
        "Confident errors by project",
        result.suspects.round(3),
        "Each was called wrongly, with probability 0.9 or more, by a fit that never saw it. Many "
        "from one project suggest that its labels are wrong. They remain in every score.",
        "suspect_labels.tsv",
    )
    sections += [
        Section("Slices of the test set", items),
        Section(
            "Suspect labels",
            [suspects if len(result.suspects) else "The model made no confident error."],
        ),
        Section(
            "Leakage",
            [
                leakage_table(result.checks),
                Table("Uses of the test set", result.uses, file="test_uses.tsv"),
            ],
        ),
    ]
    methods = (
        "Each distinct pair of text and label counts once, unless a row says samples. "
        + score_methods(main)
    )
    return Page(
        "Text classifier: the test set",
        sections,
        methods,
        score_cautions(main),
        (*SCORE_CITATIONS[:1], *CITATIONS),
    )
