"""The kinds of figure that several analyses draw. Each stays small whatever its input."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from assaykit.report.figure import DIVERGING, GREY, PALETTE, SEQUENTIAL, Figure

MAX_POINTS = 5_000
LEGEND_ABOVE = {"orientation": "h", "y": 1.02, "yanchor": "bottom", "x": 0}


def thinned(count: int, limit: int = MAX_POINTS) -> np.ndarray:
    """Sorted positions of at most ``limit`` of ``count`` items, the same on every run."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def axes(x_title: str, y_title: str) -> dict[str, Any]:
    """A layout with axis titles."""
    return {"xaxis": {"title": {"text": x_title}}, "yaxis": {"title": {"text": y_title}}}


def colour_scale(values: Any, title: str, *, diverging: bool, prefix: str = "c") -> dict[str, Any]:
    """Colour settings that a few extreme values cannot wash out; heat maps take prefix "z"."""
    finite = np.asarray(values, dtype=float)
    finite = finite[np.isfinite(finite)]
    low, high = np.percentile(finite, [0.5, 99.5]) if finite.size else (0.0, 1.0)
    reach = max(abs(low), abs(high))
    return {
        "colorscale": DIVERGING if diverging else SEQUENTIAL,
        f"{prefix}min": -reach if diverging else low,
        f"{prefix}max": reach if diverging else high,
        "colorbar": {"title": {"text": title, "side": "right"}, "thickness": 14},
    }


def scatter(
    title: str,
    x: Any,
    y: Any,
    *,
    x_title: str = "",
    y_title: str = "",
    groups: Any = None,
    values: Any = None,
    value_title: str = "",
    diverging: bool = False,
    names: Any = None,
    to_scale: bool = False,
    size: float | None = None,
    limit: int = MAX_POINTS,
    caption: str = "",
    half_width: bool = False,
) -> Figure:
    """Points coloured by ``groups`` (labels) or ``values`` (numbers), with ``names`` on hover.

    ``to_scale`` gives both axes one unit, as a map of tissue needs. Beyond ``limit`` points a
    random subset is drawn, and the caption says so.
    """
    x, y = np.asarray(x), np.asarray(y)
    shown = thinned(len(x), limit)
    if len(shown) < len(x):
        caption = f"{caption} A random {len(shown):,} of {len(x):,} points are drawn.".strip()
    marker = {"size": size or (8 if len(shown) < 300 else 5 if len(shown) < 3000 else 3.5)}
    hover = None if names is None else np.asarray(names, dtype=object)

    def trace(rows: np.ndarray, **style: Any) -> dict[str, Any]:
        points = {"type": "scatter", "mode": "markers", "x": x[rows], "y": y[rows]}
        text = {} if hover is None else {"text": hover[rows]}
        return points | text | {"marker": marker | style}

    if groups is not None:
        labels = np.asarray(groups, dtype=object)[shown].astype(str)
        named = sorted(pd.Series(labels).value_counts().index[: len(PALETTE)])
        others = shown[~np.isin(labels, named)]
        traces = [trace(others, color=GREY) | {"name": "others"}] if len(others) else []
        traces += [
            trace(shown[labels == label], color=colour, opacity=0.8) | {"name": label}
            for label, colour in zip(named, PALETTE, strict=False)
        ]
    elif values is not None:
        colours = np.asarray(values, dtype=float)[shown]
        scale = colour_scale(colours, value_title, diverging=diverging)
        traces = [trace(shown, color=colours, **scale)]
    else:
        traces = [trace(shown, opacity=0.7)]
    layout = axes(x_title, y_title)
    if to_scale:
        layout["yaxis"] |= {"scaleanchor": "x", "showgrid": False, "zeroline": False}
        layout["xaxis"] |= {"showgrid": False, "zeroline": False}
    return Figure(title, traces, layout, caption, half_width)


def lines(
    title: str,
    series: Mapping[str, tuple[Any, Any]],
    *,
    x_title: str = "",
    y_title: str = "",
    log_x: bool = False,
    log_y: bool = False,
    markers: bool = False,
    caption: str = "",
    half_width: bool = False,
) -> Figure:
    """One line for each named pair of x and y; a long one is drawn through 1,000 of its points."""
    traces = []
    for name, (x, y) in series.items():
        kept = np.linspace(0, len(x) - 1, min(len(x), 1000)).round().astype(int)
        points = {"x": np.asarray(x)[kept], "y": np.asarray(y)[kept], "name": str(name)}
        traces.append({"type": "scatter", "mode": "lines+markers" if markers else "lines"} | points)
    layout = axes(x_title, y_title)
    for axis, is_log in (("xaxis", log_x), ("yaxis", log_y)):
        layout[axis] |= {"type": "log", "exponentformat": "power"} if is_log else {}
    return Figure(title, traces, layout, caption, half_width)


def bars(
    title: str,
    values: pd.Series,
    *,
    value_title: str = "",
    low: Any = None,
    high: Any = None,
    caption: str = "",
    half_width: bool = False,
) -> Figure:
    """Horizontal bars in the order given, with optional intervals. Signs differ in colour."""
    lengths = values.to_numpy(dtype=float)
    trace: dict[str, Any] = {"type": "bar", "orientation": "h", "x": lengths}
    trace["y"] = [str(name) for name in values.index]
    signed = (lengths < 0).any()
    trace["marker"] = {"color": [PALETTE[bool(signed and length > 0)] for length in lengths]}
    if low is not None:
        above, below = np.asarray(high) - lengths, lengths - np.asarray(low)
        trace["error_x"] = {"array": above, "arrayminus": below, "thickness": 1.2}
    layout: dict[str, Any] = axes(value_title, "") | {"height": 110 + 20 * max(len(values), 4)}
    layout["yaxis"] |= {"type": "category", "autorange": "reversed", "dtick": 1}
    return Figure(title, [trace], layout, caption, half_width)


def heatmap(
    title: str,
    table: pd.DataFrame,
    *,
    value_title: str = "",
    x_title: str = "",
    y_title: str = "",
    diverging: bool = False,
    cell_format: str | None = None,
    caption: str = "",
    half_width: bool = False,
) -> Figure:
    """A table as colours. ``cell_format``, such as ".0f", also writes the values in the cells."""
    values = table.to_numpy(dtype=float)
    trace = {
        "type": "heatmap",
        "z": values,
        "x": [str(name) for name in table.columns],
        "y": [str(name) for name in table.index],
        "hovertemplate": "%{y}<br>%{x}<br>%{z:.3g}<extra></extra>",
        "hoverongaps": False,
    } | colour_scale(values, value_title, diverging=diverging, prefix="z")
    if cell_format:
        trace["texttemplate"] = f"%{{z:{cell_format}}}"
    longest = max(map(len, trace["x"]), default=0) if len(table.columns) > 6 else 0
    height = min(max(120 + 17 * len(table) + 8 * min(longest, 40), 340), 1100)
    layout: dict[str, Any] = axes(x_title, y_title) | {"height": height}
    layout["xaxis"] |= {"type": "category", "showgrid": False}
    layout["yaxis"] |= {"type": "category", "showgrid": False, "autorange": "reversed"}
    layout["yaxis"] |= {"dtick": 1} if len(table) <= 50 else {}
    return Figure(title, [trace], layout, caption, half_width)


def histogram(
    title: str,
    samples: Mapping[str, Any],
    *,
    x_title: str = "",
    y_title: str = "count",
    bins: int = 40,
    caption: str = "",
    half_width: bool = False,
) -> Figure:
    """Overlaid histograms of named samples, binned here so that the page holds only counts."""
    arrays = {name: np.asarray(values, dtype=float).ravel() for name, values in samples.items()}
    finite = {name: values[np.isfinite(values)] for name, values in arrays.items()}
    edges = np.histogram_bin_edges(np.concatenate(list(finite.values())), bins)
    style = {"type": "bar", "x": (edges[1:] + edges[:-1]) / 2, "opacity": 0.65}
    traces = [
        style | {"y": np.histogram(values, edges)[0], "name": str(name)}
        for name, values in finite.items()
    ]
    layout = axes(x_title, y_title) | {"barmode": "overlay", "bargap": 0.03}
    return Figure(title, traces, layout, caption, half_width)
