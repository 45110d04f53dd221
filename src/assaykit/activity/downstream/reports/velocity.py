"""The report of ``velocity``."""

import numpy as np
import pandas as pd

from assaykit import __version__
from assaykit.activity.downstream.reports import shared
from assaykit.activity.downstream.tissue import DEFAULT_FDR
from assaykit.activity.downstream.velocity import Velocity
from assaykit.activity.maps import side_by_side, tissue_map
from assaykit.report.figure import Figure
from assaykit.report.page import Page, Section

PROTEINS_SHOWN = 8
ARROWS_DRAWN = 1_500


def findings(result: Velocity) -> list[str]:
    found = []
    if not result.tests["significant"].any():
        found.append(
            "The arrows are no evidence of signalling: no protein drawn is active where neighbours "
            f"express it (FDR {DEFAULT_FDR:g})."
        )
    for _, test in result.tests.head(PROTEINS_SHOWN).iterrows():
        spots = result.table[result.table["protein"] == test["protein"]]
        link = (
            f"activity has r = {test['r']:.2f} with neighbours' expression (FDR {test['padj']:.2g})"
            if np.isfinite(test["r"])
            else "activity or expression does not vary"
        )
        senders = (spots["sending"] > 0).sum()
        found.append(f"{test['protein']}: {senders:,} of {len(spots):,} spots send; {link}.")
    return [*found, shared.neighbourhood(result.geometry)]


def _arrow_map(spots: pd.DataFrame, protein: str, role: str, radius: float) -> Figure:
    """Sending arrows leave their spot, and receiving arrows end on it."""
    colour = "expression" if role == "sending" else "activity"
    points, slides = shared.coordinates(spots)
    figure = tissue_map(
        f"{protein}, {role}", points, slides, values=spots[colour], value_title=colour
    )
    figure.traces[0]["marker"]["colorscale"] = [[0, "#FFFFFF"], [1, "#F08A4B"]]
    points, drawn, _ = side_by_side(points, slides)
    arrows = spots[[f"{role}_dx", f"{role}_dy"]].to_numpy()[drawn]
    points, side = points[drawn], np.ptp(points[drawn], axis=0).max()
    if len(points) > ARROWS_DRAWN:
        # Too many to tell apart: each square of a grid gets the sum of its arrows.
        squares = (points // (side / np.sqrt(ARROWS_DRAWN))).T
        by_square = pd.DataFrame(np.c_[points, arrows]).groupby([*squares])
        points, arrows = by_square.mean().to_numpy()[:, :2], by_square.sum().to_numpy()[:, 2:]
        figure.caption = f"{figure.caption} Arrows are summed over small squares.".strip()
    lengths = np.hypot(*arrows.T)
    if lengths.any():
        longest = max(0.8 * radius, 1.3 * side / np.sqrt(ARROWS_DRAWN))
        arrows = (
            arrows
            * (longest / np.maximum(lengths, np.percentile(lengths[lengths > 0], 95)))[:, None]
        )
        points, arrows = points[lengths > 0], arrows[lengths > 0]
        tails = points if role == "sending" else points - arrows
        tips, across = tails + arrows, arrows[:, ::-1] * [0.15, -0.15]
        barbs = tips - 0.3 * arrows + across, tips - 0.3 * arrows - across
        x, y = (
            np.stack([tails, tips, barbs[0], tips, barbs[1], tips * np.nan], axis=1)
            .reshape(-1, 2)
            .T
        )
        style = {"line": {"color": "#1F2933", "width": 1}, "hoverinfo": "skip"}
        figure.traces.append({"type": "scatter", "mode": "lines", "x": x, "y": y} | style)
    figure.layout |= {"showlegend": False, "height": 480}
    return figure


def page(result: Velocity) -> Page:
    radius = result.geometry["radius_um"]
    maps = [
        _arrow_map(result.table[result.table["protein"] == protein], protein, role, radius)
        for protein in result.tests["protein"].head(PROTEINS_SHOWN)
        for role in ("sending", "receiving")
    ]
    note = (
        "Arrows point from expressing spots towards responding ones. A sending arrow leaves its "
        "spot, and a receiving arrow ends on it. Lengths are scaled within each map."
    )
    tests = shared.listed("Activity beside expression", result, "tests")
    cautions = [
        "Arrows describe the tissue and test nothing: any two fields give some. Read them for "
        "proteins whose activity follows their neighbours' expression.",
        "At the edge of the tissue, neighbours lie on one side only, so sending arrows point "
        "inwards and receiving arrows outwards.",
        "Spots with more RNA show more of every gene and have larger scores. The tests allow for "
        "that, but the arrows do not, and lean towards such spots.",
        shared.SHARED_REGIONS,
        shared.INFERRED,
    ]
    methods = (
        f"Signalling velocity was computed with assaykit {__version__}. The edge from spot i to "
        f"spot j weighs exp(−d² / 2σ²) × the log-normalised expression of i × max(z, 0) of j, with "
        f"σ = {radius / 2:g} µm. An arrow points along the weighted sum of its edges' unit "
        f"directions, and its length is their total weight. {shared.neighbourhood(result.geometry)}"
    )
    sections = [Section("Arrows", [note, *maps]), Section("Proteins", [tests])]
    return Page("Signalling velocity", sections, methods, cautions, [shared.SECACT_CITATION])
