"""Phrases and figures that several downstream reports use."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit.activity.downstream.results import Result
from assaykit.activity.grouping import GROUP_CAUTION, group_label, with_short_groups
from assaykit.activity.signature_cache import PUBLISHED
from assaykit.report.figure import GREY, PALETTE, Figure
from assaykit.report.figures import axes, bars, heatmap, scatter
from assaykit.report.page import Table

LINKS_SHOWN = 15
SECACT_CITATION = PUBLISHED["secact"].citation
SHIFT_CITATION = "Clifford, Richardson and Hémon (1989). Biometrics 45:123."
INFERRED = (
    "Activity is inferred from the expression of a protein's target genes. Anything else that "
    "moves those genes, such as a different mix of cell types, looks the same."
)
SHARED_REGIONS = (
    "The tests allow for sequencing depth, but not for the kind of tissue. A region, such as "
    "stroma, can both express a protein and show its target genes, with no signalling between them."
)
SHIFT_METHOD = (
    "Ranks were taken within each slide and adjusted for total counts and detected genes; their "
    "correlation was tested one-sidedly against shifts of one field in space."
)


def distinct(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each group of signatures, with a ``name`` that tells rows apart."""
    within = [name for name in ("case", "stratum") if name in table and table[name].nunique() > 1]
    rows = table.drop_duplicates(["group", *within])
    sizes = rows["group"].str.count(r"\|") + 1
    names = pd.Series(list(map(group_label, rows["protein"], sizes)), rows.index, dtype=object)
    for column in within:
        names = names + ", " + rows[column]
    return rows.assign(name=names)


def listed(title: str, result: Result, name: str = "table", caption: str = "") -> Table:
    """One of a result's tables, less the columns that would say nothing."""
    rows = with_short_groups(getattr(result, name))
    if "separated" in rows and not rows["separated"].any():
        rows = rows.drop(columns="separated")
    return Table(title, rows, caption, result.files[name])


def named(rows: pd.DataFrame, column: str, form: str, count: int = 3) -> str:
    """The first rows' names, each with a value."""
    pairs = zip(rows["name"][:count], rows[column], strict=False)
    return "; ".join(f"{name} {value:{form}}" for name, value in pairs) or "none"


def group_caution(table: pd.DataFrame) -> list[str]:
    return [GROUP_CAUTION] if table["group"].str.contains("|", regex=False).any() else []


def adjusted_for(covariates: list[str]) -> str:
    return f", adjusted for {', '.join(covariates)}" if covariates else ""


def volcano(title: str, rows: pd.DataFrame, effect: Any, x_title: str, level: float) -> Figure:
    """Effects against evidence, with the best few named."""
    heights = -np.log10(np.maximum(rows["pvalue"].to_numpy(dtype=float), 1e-300))
    effect, names = np.asarray(effect, dtype=float), rows["name"].to_numpy()
    is_called = rows.get("significant", rows["padj"] < level).to_numpy()
    traces = []
    for chosen, colour in ((~is_called, GREY), (is_called, PALETTE[1])):
        (trace,) = scatter(title, effect[chosen], heights[chosen], names=names[chosen]).traces
        trace["marker"] = {"size": 7, "color": colour, "opacity": 0.8}
        traces.append(trace)
    reach = [np.ptp(np.nan_to_num([0, *values])) for values in (effect, heights)]
    labels: list[dict[str, Any]] = []
    for at in np.flatnonzero(is_called & np.isfinite(effect))[:12]:
        x, y = float(effect[at]), float(heights[at])
        if all(abs(x - a["x"]) > reach[0] / 5 or abs(y - a["y"]) > reach[1] / 16 for a in labels):
            style = {"showarrow": False, "yshift": 11, "font": {"size": 11}}
            labels.append({"x": x, "y": y, "text": names[at]} | style)
    layout = axes(x_title, "−log10 p") | {"showlegend": False, "annotations": labels}
    return Figure(title, traces, layout, f"Orange: FDR below {level:g}.", half_width=True)


def neighbourhood(geometry: dict[str, Any]) -> str:
    """A sentence on who counted as a neighbour."""
    slides = f", on each of {geometry['slides']} slides" if geometry["slides"] > 1 else ""
    return (
        f"Neighbours lie within {geometry['radius_um']:g} µm{slides} "
        f"({geometry['mean_neighbours']:.1f} on average); microns come from "
        f"{geometry['microns_from']}."
    )


def coordinates(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The points and slides of a table of spots."""
    return table[["x_um", "y_um"]].to_numpy(), table["slide"].to_numpy()


def link_names(links: pd.DataFrame) -> pd.Series:
    return links["sender"] + " → " + links["receiver"]


def link_findings(links: pd.DataFrame, level: float) -> list[str]:
    if links.empty:
        return [f"No sender and receiver are linked at FDR {level:g}."]
    best = links.head(3)
    first = "; ".join(link_names(best) + " by " + best["protein"])
    count = f"{len(links):,} link{'s' * (len(links) > 1)}"
    return [f"{count} at FDR {level:g}. The best: {first}."]


def link_maps(links: pd.DataFrame, types: Any, value: str) -> list[Figure]:
    """The sender × receiver map, and the best links."""
    counts = pd.DataFrame(0, sorted(set(types)), sorted(set(types)))
    for (sender, receiver), count in links.groupby(["sender", "receiver"]).size().items():
        counts.loc[sender, receiver] = count
    titles: dict[str, Any] = {"x_title": "receiver", "y_title": "sender", "value_title": "proteins"}
    drawn = [
        heatmap(
            "Who signals to whom",
            counts,
            cell_format=".0f",
            caption="The number of proteins that link each sender to each receiver.",
            **titles,
        )
    ]
    drawn[0].traces[0] |= {
        "zmin": 0,
        "zmax": max(int(counts.max().max()), 1),
        "xgap": 2,
        "ygap": 2,
        "showscale": False,
    }
    drawn[0].half_width = len(counts) <= 8
    if len(links):
        best = links.head(LINKS_SHOWN)
        values = best[value].set_axis(link_names(best) + ": " + best["protein"])
        style: dict[str, Any] = {"caption": "The best first.", "half_width": len(counts) <= 8}
        drawn.append(bars("The best links", values, value_title=value, **style))
    return drawn
