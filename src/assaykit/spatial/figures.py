"""Figures of one sample: cells, diagrams, mixup barcodes and images. They draw in notebooks too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from assaykit.report import figures as common
from assaykit.report.figure import GREY, PALETTE, SEQUENTIAL, Figure
from assaykit.spatial.image_grids import Grid

MAX_CELLS = 12_000
MAX_DIAGRAM_POINTS = 400
MAX_BARS = 40


def cells(title: str, sets: Mapping[str, np.ndarray], others: np.ndarray | None = None) -> Figure:
    """A map of named sets of (x, y) points, over ``others`` in grey."""
    layers = [("other cells", others, GREY)] if others is not None and len(others) else []
    layers += [
        (name, xy, colour) for (name, xy), colour in zip(sets.items(), PALETTE, strict=False)
    ]
    total = sum(len(points) for _, points, _ in layers)
    size = float(np.clip(210 / np.sqrt(min(total, MAX_CELLS) + 1), 2, 8))
    traces = []
    for name, points, colour in layers:
        limit = int(np.ceil(len(points) * MAX_CELLS / max(total, 1)))
        x, y = points[common.thinned(len(points), limit)].T
        style = {"mode": "markers", "marker": {"color": colour, "size": size}}
        traces.append({"type": "scatter", "x": x, "y": y, "name": name} | style)
    layout: dict[str, Any] = common.axes("x", "y") | {"legend": common.LEGEND_ABOVE, "height": 480}
    layout["xaxis"] |= {"showgrid": False, "zeroline": False}
    layout["yaxis"] |= {"showgrid": False, "zeroline": False, "scaleanchor": "x"}
    caption = f"A random {MAX_CELLS:,} of {total:,} cells are drawn." * (total > MAX_CELLS)
    return Figure(title, traces, layout, caption, half_width=True)


def longest(bars: np.ndarray, limit: int) -> np.ndarray:
    """The longest bars, longest first."""
    return bars[np.argsort(bars[:, 0] - bars[:, -1], kind="stable")[:limit]]


def _diagram_traces(diagrams: Mapping[str, np.ndarray], colours: Sequence[str]) -> list[dict]:
    shown = {
        name: longest(bars[bars[:, -1] < np.inf], MAX_DIAGRAM_POINTS)
        for name, bars in diagrams.items()
    }
    reach = max((bars[:, -1].max() for bars in shown.values() if len(bars)), default=1.0)
    diagonal = {"x": [0, reach], "y": [0, reach], "line": {"color": GREY, "width": 1}}
    traces = [diagonal | {"mode": "lines", "showlegend": False, "hoverinfo": "skip"}]
    for (name, bars), colour in zip(shown.items(), colours, strict=False):
        marker = {"color": colour, "size": 5, "opacity": 0.7}
        points = {"x": bars[:, 0], "y": bars[:, -1], "name": name, "legendgroup": name}
        traces.append(points | {"mode": "markers", "marker": marker})
    return [{"type": "scatter"} | trace for trace in traces]


def diagram(title: str, diagrams: Mapping[str, np.ndarray], *, unit: str = "") -> Figure:
    """Named persistence diagrams on one pair of axes."""
    layout = common.axes(f"birth{unit}", f"death{unit}") | {
        "legend": common.LEGEND_ABOVE,
        "height": 480,
    }
    caption = (
        "H0 points are gaps between clusters, and H1 points are rings of cells; the further from "
        f"the diagonal, the more pronounced. At most the {MAX_DIAGRAM_POINTS} longest are drawn."
    )
    colours = [PALETTE[at] for at in (5, 0, 4, 1, 2, 3)]
    return Figure(title, _diagram_traces(diagrams, colours), layout, caption, half_width=True)


def sixpack(title: str, pack: Mapping[str, Mapping[int, np.ndarray]], *, unit: str = "") -> Figure:
    """Six diagrams side by side; ``pack`` maps each one's name to its bars by degree."""
    grid = {"rows": 2, "columns": 3, "pattern": "independent", "ygap": 0.3}
    layout: dict[str, Any] = {"grid": grid, "height": 520, "legend": common.LEGEND_ABOVE}
    traces = []
    for panel, (name, by_degree) in enumerate(pack.items(), 1):
        number = "" if panel == 1 else str(panel)
        named = {f"H{degree}": bars for degree, bars in by_degree.items()}
        for trace in _diagram_traces(named, [PALETTE[degree] for degree in by_degree]):
            placed = {"xaxis": f"x{number}", "yaxis": f"y{number}"}
            traces.append({"showlegend": panel == 1} | trace | placed)
        layout[f"xaxis{number}"] = {"title": {"text": f"{name}: birth{unit}"}}
        layout[f"yaxis{number}"] = {"title": {"text": "death"}}
    caption = (
        "Discs grow around the cells. Domain is the first set alone, and codomain both sets. Image "
        "is what survives adding the second set, kernel what that fills in or bridges, cokernel "
        "what it creates, and relative the difference between the two."
    )
    return Figure(title, traces, layout, caption)


def barcode(title: str, by_degree: Sequence[np.ndarray], *, unit: str = "") -> Figure:
    """Mixup barcodes: each (birth, image death, death) bar, with its mixed part in orange."""
    shown = [longest(bars, MAX_BARS) for bars in by_degree]
    bars = np.concatenate(shown)
    gap = 3
    rows = np.arange(len(bars)) + np.repeat(gap * np.arange(len(shown)), list(map(len, shown)))
    traces = [
        {"type": "bar", "orientation": "h", "y": rows, "base": bars[:, at].tolist(), "name": name}
        | {"x": bars[:, at + 1] - bars[:, at], "marker": {"color": colour}, "width": 0.8}
        for at, name, colour in ((0, "survives", "#9DB4C8"), (1, "mixup", PALETTE[1]))
    ]
    ends = np.cumsum([len(part) + gap for part in shown])
    middles = [float(end - gap - len(part) / 2) for end, part in zip(ends, shown, strict=True)]
    layout = common.axes(f"distance{unit}", "")
    layout |= {"barmode": "overlay", "legend": common.LEGEND_ABOVE}
    ticks = {"tickvals": middles, "ticktext": [f"H{degree}" for degree in range(len(shown))]}
    layout["yaxis"] |= ticks | {"autorange": "reversed", "showgrid": False, "zeroline": False}
    caption = (
        f"The {MAX_BARS} longest gaps (H0) and rings (H1) of one set. The orange part of a bar is "
        "lost once the other set is added, because its cells bridge the gap or fill the ring."
    )
    return Figure(title, traces, layout, caption, half_width=True)


def image(
    title: str, pixels: np.ndarray, grid: Grid, *, unit: str = "", caption: str = ""
) -> Figure:
    """A persistence image, given flat or with the birth axis first."""
    trace = {
        "type": "heatmap",
        "z": np.reshape(pixels, grid.shape).T,
        "x": grid.birth.centres,
        "y": grid.persistence.centres,
        "zmin": 0,
        "zmax": float(np.max(pixels)) or 1.0,
        "colorscale": SEQUENTIAL,
        "colorbar": {"thickness": 14},
    }
    layout = common.axes(f"birth{unit}", f"persistence{unit}")
    return Figure(title, [trace], layout, caption, half_width=True)
