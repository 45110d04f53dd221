"""Figures over tissue."""

from typing import Any

import numpy as np

from assaykit.report.figure import Figure
from assaykit.report.figures import scatter

SLIDES_SHOWN = 6


def side_by_side(points: np.ndarray, slides: np.ndarray) -> tuple[np.ndarray, np.ndarray, list]:
    """Points moved so that slides lie in rows of three, which of them are drawn, and captions."""
    names = list(dict.fromkeys(slides))[:SLIDES_SHOWN]
    points, members = np.array(points, dtype=float), [slides == name for name in names]
    step, captions = 1.2 * max(np.ptp(points[rows], axis=0).max() for rows in members), []
    for number, (name, rows) in enumerate(zip(names, members, strict=True)):
        corner = step * np.array(divmod(number, 3)[::-1])
        points[rows] += corner - points[rows].min(axis=0)
        place = {"x": corner[0], "y": corner[1], "xanchor": "left", "yanchor": "bottom"}
        captions.append({"text": str(name), "showarrow": False} | place)
    return points, np.any(members, axis=0), captions if len(names) > 1 else []


def tissue_map(
    title: str, points: np.ndarray, slides: np.ndarray, *, caption: str = "", **style: Any
) -> Figure:
    """Spots coloured by ``values`` or ``groups``. Slides share one figure, and so one scale."""
    points, drawn, captions = side_by_side(points, slides)
    if not drawn.all():
        caption = f"{caption} The first {SLIDES_SHOWN} slides are drawn.".strip()
    style |= {key: np.asarray(style[key])[drawn] for key in ("values", "groups") if key in style}
    size = 270 / np.sqrt(min(drawn.sum(), style.get("limit", 5_000)))
    style = {"size": float(np.clip(size, 3, 14)), "half_width": not captions} | style
    figure = scatter(title, *points[drawn].T, to_scale=True, caption=caption, **style)
    figure.layout["xaxis"]["visible"] = False
    # Image coordinates run downwards.
    figure.layout["yaxis"] |= {"visible": False, "autorange": "reversed"}
    margin = {"l": 0, "t": 10, "b": 10}
    figure.layout |= {"plot_bgcolor": "#DDE1E6", "margin": margin, "annotations": captions}
    return figure
