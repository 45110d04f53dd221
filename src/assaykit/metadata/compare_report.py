"""The result of scoring the test set, in sentences and on its page."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from assaykit.errors import listing
from assaykit.metadata.leakage import Checks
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
from assaykit.report.page import Page, Section, Table
from assaykit.validation import figures as score_figures
from assaykit.validation.assessment import ALL_POSITIVE, BASELINE, MAJORITY, Assessment
from assaykit.validation.reporting import SCORE_CITATIONS, class_table
from assaykit.validation.wording import metric_title, score_cautions, score_methods, with_interval

_SHOWN = ["precision", "recall", "f1", "macro_f1", "average_precision", "auc", "brier"]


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
    first: dict[str, Any]  # What the first stage of training found.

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
        f"{with_interval(scores.loc['f1'])}; always giving one answer scores {guess:.3f}.",
        f"Precision is {scores['value']['precision']:.3f}, recall {scores['value']['recall']:.3f} "
        f"and AUC {scores['value']['auc']:.3f}.",
    ]
    if scores["low"]["auc"] <= 0.5:
        findings[1] += " That cannot be told from chance."
    per_sample, ceiling = (
        result.slice_score("all samples", "f1", model) for model in (None, "ceiling")
    )
    assert per_sample is not None and ceiling is not None
    findings.append(
        f"Counting each of the {per_sample['n']:,} samples, F1 is {with_interval(per_sample)}; "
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
            f"p = {result.tests['sign_flip_p'][0]:.2g}. The saved model is {main.headline[1]}, "
            f"{'without' if main.headline[1] == 'stage 1' else 'with'} it."
        )
    else:
        findings.append("There was no self-training, so only stage 1 is scored.")
    findings.append(f"This is use {len(result.uses)} of the test set.")
    return findings


def _scores_section(result: Comparison, shown: list[str]) -> Section:
    main = result.scored["0.5"]
    two, scores = len(main.classes) == 2, result.metrics
    names = scores["model"].where(scores["model"] != BASELINE, "baseline: " + scores["features"])
    is_tuned = names.str.endswith("threshold")
    names = names.mask(is_tuned, names + " " + scores["threshold"].map("{:g}".format))
    items: list[Any] = [
        TERMS,
        Table(
            "Scores per distinct text",
            interval_table(scores.assign(model=names), ["model"], shown),
            "Each with its 95% interval, from redrawing whole groups. A lower Brier score is "
            "better.",
            "metrics.tsv",
        ),
        _class_table(result),
        score_figures.precision_recall(main),
        score_figures.calibration(main),
    ]
    for threshold, each in result.scored.items():
        for key in (key for key in each.fitted if key[1] != BASELINE):
            figure = score_figures.confusion(each, key)
            level = 0.5 if threshold == "0.5" else result.thresholds[key[1]]
            figure.title = f"Confusion matrix: {key[1]}" + f", threshold {level:g}" * two
            items.append(figure)
    return Section("Scores", items)


def _class_table(result: Comparison) -> Table:
    table = class_table(result.scored["0.5"])
    extra = result.by_class.set_index("class").drop(columns="prevalence")
    extra = in_words(extra.rename(columns={"log2_ratio": "doublings over guessing"}))
    table.rows = table.rows.rename(columns={"samples": "texts"}).join(extra)
    table.caption += " Doublings are log₂(average precision / the class's share); guessing has 0."
    return table


def _paired_section(differences: pd.DataFrame, tests: pd.DataFrame, shown: list[str]) -> Section:
    names = {"sign_flip_p": "p, sign-flip", "mcnemar_p": "p, McNemar"}
    return Section(
        "Did self-training help?",
        [
            Table(
                "Stage 2 minus stage 1",
                interval_table(differences, ["threshold"], shown, "+"),
                "Both stages are scored on the same draws of groups.",
                "differences.tsv",
            ),
            Table(
                "Texts that only one stage calls right",
                tests.rename(columns=names).rename(columns=metric_title),
                "The sign-flip test swaps the stages within whole groups. McNemar's treats "
                "distinct texts as independent, which they are not quite.",
                "paired_tests.tsv",
            ),
        ],
    )


def _slices_section(slices: pd.DataFrame, saved: str) -> Section:
    drawn = slices[(slices["metric"] == "f1") & (slices["model"] == saved)].dropna(subset="value")
    names = [f"{row.slice} ({row.n:,})" for row in drawn.itertuples()]
    figure = figures.bars(
        "F1 of the saved model",
        drawn["value"].set_axis(names),
        value_title="F1",
        low=drawn["low"],
        high=drawn["high"],
        caption="Sizes are in brackets. Compare each bar with its diamond, the F1 of always giving "
        "one answer there. Cosine is the similarity of two texts; 1 is identical.",
    )
    marker = {
        "symbol": "diamond",
        "size": 9,
        "color": "white",
        "line": {"color": "black", "width": 1},
    }
    figure.traces.append(
        {
            "type": "scatter",
            "mode": "markers",
            "x": drawn["guessing_f1"].to_numpy(),
            "y": names,
            "marker": marker,
        }
    )
    figure.layout["showlegend"] = False
    table = Table(
        "Every slice",
        interval_table(slices, ["slice", "model", "n", "groups"], _SHOWN[:4]),
        "Intervals from fewer than 30 groups are too narrow. The ceiling gives each text its "
        "commonest label.",
        "slices.tsv",
    )
    return Section("Slices of the test set", [figure, table])


def _thin_classes(pairs: pd.DataFrame) -> list[str]:
    groups = pairs.groupby("label")["group"].nunique()
    thin = groups.index[groups < 3]
    return [
        f"The test texts of {listing(thin, 3)} come from only one or two groups each, so the "
        "scores and intervals of single classes say little there."
    ] * bool(len(thin))


def compare_page(result: Comparison) -> Page:
    main = result.scored["0.5"]
    shown = [name for name in _SHOWN if len(main.classes) == 2 or name != "f1"]
    sections = [_scores_section(result, shown)]
    if result.differences is not None and result.tests is not None:
        sections.append(_paired_section(result.differences, result.tests, shown))
    uses = Table("Uses of the test set", in_words(result.uses), file="test_uses.tsv")
    sections += [
        _slices_section(result.slices, main.headline[1]),
        suspects_section(result.suspects, "suspect_labels.tsv"),
        Section("Leakage", [leakage_table(result.checks), uses]),
    ]
    return Page(
        "Text classifier: the test set",
        sections,
        f"The model reads {main.headline[0]} features. Each distinct pair of text and label counts "
        f"once, unless a row says samples. {score_methods(main)}",
        training_cautions(result.first, main.classes)
        + _thin_classes(result.pairs)
        + score_cautions(main),
        [SCORE_CITATIONS[0], *citations(result.first["setting"]["features"])],
    )
