"""The report of ``compare``."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit import __version__
from assaykit.activity.downstream.comparison import Comparison
from assaykit.activity.downstream.reports import shared
from assaykit.activity.downstream.reports.shared import distinct, named
from assaykit.activity.summary import SIGNIFICANT, value_name
from assaykit.report.figure import PALETTE, Figure
from assaykit.report.figures import axes, histogram, thinned
from assaykit.report.page import FDR_CITATION, Page, Section

PROTEINS_SHOWN = 4
FEW_REPLICATES = 5


def _test_name(result: Comparison) -> str:
    pairings = set(result.table["paired"])
    unpaired, paired = {
        "t": ("a linear model" if result.covariates else "Welch's t-test", "the paired t-test"),
        "wilcoxon": ("the rank-sum test", "the signed-rank test"),
        "logistic": ("a logistic Wald test", "a conditional logistic Wald test"),
    }[result.test]
    names = " or ".join(paired if is_paired else unpaired for is_paired in sorted(pairings))
    return names + shared.adjusted_for(result.covariates)


def findings(result: Comparison) -> list[str]:
    table, rows = result.table, distinct(result.table)
    called, first = rows[rows["padj"] < SIGNIFICANT], table.iloc[0]
    cases = ", ".join(value_name(result.label, case) for case in sorted(set(table["case"])))
    control = value_name(result.label, first["control"])
    found = [
        f"{table.loc[table['padj'] < SIGNIFICANT, 'protein'].nunique():,} of "
        f"{table['protein'].nunique():,} proteins differ between {cases} and {control} "
        f"at FDR {SIGNIFICANT}."
    ]
    sign = called["statistic" if result.test == "logistic" else "difference"]
    for word, side in (("Higher", called[sign > 0]), ("Lower", called[sign < 0])):
        if len(side):
            listed = named(side, "difference", "+.1f")
            found.append(f"{word} than in {control} (difference in z): {listed}.")
    low, high = (table[["n_case", "n_control"]].agg(edge) for edge in ("min", "max"))
    sizes = [str(a) if a == b else f"{a} to {b}" for a, b in zip(low, high, strict=True)]
    within = f" within each {result.by}" if result.by else ""
    within += f", paired by {result.group_by}" if table["paired"].any() else ""
    return [
        *found,
        f"Tested {' against '.join(sizes)} {result.unit}{within}, with {_test_name(result)}.",
    ]


def _values_figure(result: Comparison, row: pd.Series) -> Figure:
    values = result.replicates[row["protein"]]
    values = values.xs(row["stratum"], level="stratum") if result.by else values
    names = [row["control"], row["case"]]
    groups = [values.xs(name, level="label") for name in names]
    traces = []
    if row["paired"]:
        tested = pd.concat(groups, axis=1, join="inner", keys=names)
        groups, pairs = [tested[name] for name in names], tested.assign(gap=np.nan).to_numpy()[:300]
        joined = {"x": np.tile([0, 1, np.nan], len(pairs)), "y": pairs.ravel(), "hoverinfo": "skip"}
        traces.append(
            {
                "type": "scatter",
                "mode": "lines",
                "line": {"color": "rgba(120,128,140,0.25)", "width": 1},
            }
            | joined
        )
    for at, (name, group) in enumerate(zip(names, groups, strict=True)):
        group = group.iloc[thinned(len(group), 2_000)]
        box = {
            "type": "box",
            "x0": at,
            "y": group,
            "text": group.index,
            "name": name,
            "width": 0.45,
        }
        points = {"boxpoints": "all", "pointpos": 0, "jitter": 0 if row["paired"] else 0.5}
        traces.append(box | points | {"marker": {"color": PALETTE[at]}, "line": {"width": 1}})
    layout: dict[str, Any] = axes("", "activity (z)") | {"showlegend": False, "height": 320}
    layout["xaxis"] |= {
        "tickvals": [0, 1],
        "ticktext": [value_name(result.label, name) for name in names],
        "zeroline": False,
    }
    caption = f"p = {row['pvalue']:.2g}, FDR = {row['padj']:.2g}."
    return Figure(row["name"], traces, layout, caption, half_width=True)


def page(result: Comparison) -> Page:
    table, rows = result.table, distinct(result.table)
    control = value_name(result.label, table["control"][0])
    effect, x_title = rows["difference"], f"difference in z from {control}"
    if result.test == "logistic":
        effect, x_title = rows["coef"], "log odds ratio for one unit of z"
    overview = [
        shared.volcano("Differences in activity", rows, effect, x_title, SIGNIFICANT),
        histogram(
            "P-values",
            {"tests": rows["pvalue"]},
            x_title="p",
            bins=20,
            caption="Flat if nothing differs; real differences pile up on the left.",
            half_width=True,
        ),
    ]
    best = [_values_figure(result, row) for _, row in rows.head(PROTEINS_SHOWN).iterrows()]
    cautions = [
        "Signatures overlap, so one strongly active protein moves other scores a little. Enough "
        "samples make that significant: read the size of each difference too.",
        shared.INFERRED,
        *shared.group_caution(table),
    ]
    if table[["n_case", "n_control"]].min().min() < FEW_REPLICATES:
        cautions.insert(
            0,
            f"A group has under {FEW_REPLICATES} replicates, so only large differences can be "
            "found, and an empty result says little.",
        )
    if not result.group_by:
        cautions.append("Samples count as independent, unless --group-by names their patients.")
    methods = (
        f"Activity z-scores were compared between values of {result.label} with assaykit "
        f"{__version__}, across {result.unit}, by {_test_name(result)}. P-values are two-sided, "
        f"and were adjusted over all {table['pvalue'].count():,} tests by the Benjamini-Hochberg "
        "method."
    )
    sections = [
        Section("Differences", overview),
        Section("The best proteins", [f"Each point is one of the {result.unit}.", *best]),
        Section("All tests", [shared.listed("Tests", result, "table")]),
    ]
    return Page("Activity between conditions", sections, methods, cautions, [FDR_CITATION])
