"""The report of ``communication`` over tissue."""

import numpy as np
import pandas as pd

from assaykit import __version__
from assaykit.activity.downstream.reports import shared
from assaykit.activity.downstream.spatial_communication import SpatialCommunication
from assaykit.activity.maps import side_by_side, tissue_map
from assaykit.report.figure import GREY, PALETTE, Figure
from assaykit.report.page import FDR_CITATION, Page, Section


def findings(result: SpatialCommunication) -> list[str]:
    tested = (
        f"Tested {len(result.tests):,} combinations of sender, receiver and protein, among "
        f"{result.cells['cell_type'].nunique()} types."
    )
    links = shared.link_findings(result.table, result.fdr)
    if result.table.empty and len(best := result.tests.head(3)):
        best = best.assign(name=shared.link_names(best) + " by " + best["protein"])
        links.append(f"Closest (FDR): {shared.named(best, 'padj', '.2g')}.")
    return [*links, tested, shared.neighbourhood(result.geometry)]


def _edge_map(cells: pd.DataFrame, link: tuple[str, str, str], edges: pd.DataFrame) -> Figure:
    sender, receiver, protein = link
    points, slides = shared.coordinates(cells)
    types = cells["cell_type"].where(cells["cell_type"].isin([sender, receiver]), "other types")
    title = f"{protein}: {sender} → {receiver}"
    figure = tissue_map(
        title, points, slides, groups=types, caption="Lines are the strongest edges."
    )
    for trace in figure.traces:
        colour = {receiver: PALETTE[0], sender: PALETTE[1]}.get(trace["name"], GREY)
        trace["marker"]["color"] = colour
    points, drawn, _ = side_by_side(points, slides)
    first, second = (cells.index.get_indexer_for(edges[end]) for end in ("from", "to"))
    first, second = first[drawn[first]], second[drawn[first]]
    x, y = (
        np.stack([points[first], points[second], points[first] * np.nan], axis=1).reshape(-1, 2).T
    )
    style = {"line": {"color": "#1F2933", "width": 1}, "hoverinfo": "skip", "showlegend": False}
    figure.traces.append({"type": "scatter", "mode": "lines", "x": x, "y": y} | style)
    figure.layout |= {
        "height": 480,
        "legend": {"orientation": "h", "y": 0},
        "plot_bgcolor": "white",
    }
    return figure


def page(result: SpatialCommunication) -> Page:
    overview = shared.link_maps(result.table, result.cells["cell_type"].unique(), "score")
    sections = [Section("Links", overview)]
    by_link = result.edges.groupby(["sender", "receiver", "protein"], sort=False)
    if len(result.edges):
        maps = [_edge_map(result.cells, link, edges) for link, edges in by_link]
        sections.append(Section("Tissue", maps))
    caption = "score is the mean over edges of expression (sender) × activity (receiver)."
    sections.append(Section("All tests", [shared.listed("Tests", result, "tests", caption)]))
    cautions = [
        "The tests describe these slides. Other patients need not have the same links.",
        "Transcripts that segmentation gives to the wrong cell make neighbours look alike, and so "
        "can look like signalling.",
        shared.SHARED_REGIONS,
        shared.INFERRED,
    ]
    methods = (
        f"Communication was tested with assaykit {__version__}, for each protein and ordered pair "
        "of cell types in which over 20% of edges join an expressing sender to an active receiver. "
        f"{shared.neighbourhood(result.geometry)} Among receivers, activity was correlated with "
        f"the expression of neighbouring senders. {shared.SHIFT_METHOD} The mean of expression × "
        "activity over edges was also tested against shuffled cell types, and the larger p-value "
        f"was adjusted by the Benjamini-Hochberg method (FDR < {result.fdr:g})."
    )
    citations = [shared.SECACT_CITATION, shared.SHIFT_CITATION, FDR_CITATION]
    return Page("Communication between neighbours", sections, methods, cautions, citations)
