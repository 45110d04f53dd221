"""The report of ``survival``."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit import __version__
from assaykit.activity.downstream.reports import shared
from assaykit.activity.downstream.reports.shared import distinct, named
from assaykit.activity.downstream.survival import Survival
from assaykit.activity.summary import SIGNIFICANT
from assaykit.report.figure import PALETTE, Figure
from assaykit.report.figures import axes
from assaykit.report.page import FDR_CITATION, Page, Section

PROTEINS_SHOWN = 15
CURVES_DRAWN = 24


def _rows(result: Survival) -> pd.DataFrame:
    rows = distinct(result.table)
    return rows.assign(per_sd=np.exp((rows["coef"] * rows["sd"]).clip(-50, 50)))


def findings(result: Survival) -> list[str]:
    table, rows = result.table, _rows(result)
    called = rows[rows["padj"] < SIGNIFICANT]
    found = [
        f"{table.loc[table['padj'] < SIGNIFICANT, 'protein'].nunique():,} of "
        f"{table['protein'].nunique():,} proteins are associated with survival "
        f"at FDR {SIGNIFICANT}."
    ]
    for word, side in (("Worse", called[called["z"] > 0]), ("Better", called[called["z"] < 0])):
        if len(side):
            listed = named(side, "per_sd", ".2f")
            found.append(f"{word} with more activity (hazard ratio per SD): {listed}.")
    most = "up to " * (table["n"].nunique() > 1)
    return [
        *found,
        f"Fitted to {most}{table['n'].max():,} {result.unit} with {table['events'].max():,} "
        f"events{shared.adjusted_for(result.covariates)}.",
    ]


def _forest(rows: pd.DataFrame) -> Figure:
    rows = rows.dropna(subset="coef").head(PROTEINS_SHOWN).sort_values("per_sd")
    ratio, factor = rows["per_sd"], np.exp((1.96 * rows["se"] * rows["sd"]).clip(0, 50))
    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": ratio,
        "y": rows["name"],
        "marker": {"color": [PALETTE[int(value > 1)] for value in ratio], "size": 8},
        "error_x": {"array": ratio * factor - ratio, "arrayminus": ratio - ratio / factor}
        | {"width": 0, "thickness": 1.2, "color": "#555555"},
    }
    line = {"type": "line", "x0": 1, "x1": 1, "yref": "paper", "y0": 0, "y1": 1}
    layout: dict[str, Any] = axes("hazard ratio per SD of activity", "") | {
        "shapes": [line | {"opacity": 0.3}]
    }
    layout["xaxis"] |= {"type": "log", "minorloglabels": "complete"}
    layout["yaxis"] |= {"type": "category", "dtick": 1}
    caption = "The lowest p-values, with 95% intervals."
    return Figure("Hazard ratios", [trace], layout, caption, half_width=True)


def _curves(title: str, curves: pd.DataFrame, time: str) -> Figure:
    traces = []
    for level, curve in curves.groupby("activity"):
        colour, name = PALETTE[level == "high"], f"{level} (n = {curve['at_risk'].iloc[0]})"
        curve = curve.iloc[
            np.linspace(0, len(curve) - 1, min(len(curve), 1_000)).round().astype(int)
        ]
        steps = {"x": np.r_[0, curve["time"]], "y": np.r_[1, curve["survival"]], "name": name}
        traces.append(
            {"type": "scatter", "mode": "lines", "line": {"shape": "hv", "color": colour}} | steps
        )
        ticks = curve[curve["censored"] > 0]
        marker = {"symbol": "line-ns-open", "color": colour, "size": 7}
        marks = {"x": ticks["time"], "y": ticks["survival"], "marker": marker, "showlegend": False}
        traces.append({"type": "scatter", "mode": "markers", "name": "censored"} | marks)
    layout: dict[str, Any] = axes(time, "share without an event") | {"height": 340}
    layout["yaxis"]["range"] = [0, 1.03]
    layout["legend"] = {"x": 1, "xanchor": "right", "y": 1}
    return Figure(title, traces, layout, half_width=True)


def page(result: Survival) -> Page:
    rows = _rows(result)
    keys = [name for name in ("protein", "stratum") if name in result.curves]
    curves = [
        _curves(", ".join(key), part, result.time)
        for key, part in list(result.curves.groupby(keys, sort=False))[:CURVES_DRAWN]
    ]
    x_title = "log hazard ratio per SD of activity"
    volcano = shared.volcano("All proteins", rows, np.log(rows["per_sd"]), x_title, SIGNIFICANT)
    split = (
        "Patients are split at the median activity; ticks mark censoring. The curves are not "
        "adjusted for covariates, and those of the best of many proteins part even by chance."
    )
    caption = "coef and hazard_ratio are for one unit of activity; z is the Wald statistic."
    sections = [
        Section("Hazards", [_forest(rows), volcano]),
        Section("Kaplan-Meier curves", [split, *curves]),
        Section("All models", [shared.listed("Models", result, "table", caption)]),
    ]
    cautions = [
        "Each model assumes one hazard ratio throughout follow-up. Curves that cross speak "
        "against that.",
        "An association is not a cause. Adjust for what is known to matter, such as age, stage "
        "and tumour purity, with --covariate.",
        *shared.group_caution(result.table),
    ]
    methods = (
        f"One Cox proportional-hazards model was fitted for each protein's activity z-score with "
        f"assaykit {__version__}{shared.adjusted_for(result.covariates)}, with Efron's treatment "
        "of ties. Two-sided Wald p-values were adjusted by the Benjamini-Hochberg method."
    )
    citations = ["Cox (1972). J R Stat Soc B 34:187.", "Efron (1977). JASA 72:557."]
    return Page("Activity and survival", sections, methods, cautions, [*citations, FDR_CITATION])
