"""A Plotly figure as plain data, which is quick to build and escaped in one place."""

import base64
import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Okabe and Ito's colours, which people with colour blindness can tell apart, then Tol's.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255"),
    *("#999933", "#44AA99", "#661100", "#555555"),
)
GREY = "#B8BEC6"
DIVERGING = [[0, "#2166AC"], [0.25, "#92C5DE"], [0.5, "#F7F7F7"], [0.75, "#F4A582"], [1, "#B2182B"]]
SEQUENTIAL = [[0, "#F7FBFF"], [0.5, "#6BAED6"], [1, "#08306B"]]

_AXIS = {"gridcolor": "#EDEFF2", "zerolinecolor": "#C9CED6", "automargin": True}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#1F2933"},
        "colorway": PALETTE,
        "margin": {"l": 60, "r": 20, "t": 30, "b": 50},
        "hovermode": "closest",
        "legend": {"itemsizing": "constant"},
        "xaxis": _AXIS | {"title": {"standoff": 10}},
        "yaxis": _AXIS | {"title": {"standoff": 10}},
    }
}
CONFIG = {
    "displaylogo": False,
    "showSendToCloud": False,
    "responsive": True,
    "toImageButtonOptions": {"format": "svg"},
}


@dataclass
class Figure:
    """Traces and layout in Plotly's JSON schema, holding lists, NumPy arrays or pandas columns.

    Every string is shown as text, never as markup, except a ``hovertemplate`` or
    ``texttemplate``: keep users' text out of those, and pass it in ``text`` or ``customdata``.
    A newline becomes a line break. In a notebook the figure draws itself.
    """

    title: str
    traces: list[dict[str, Any]]
    layout: dict[str, Any] = field(default_factory=dict)
    caption: str = ""
    half_width: bool = False

    def to_dict(self) -> dict[str, Any]:
        layout = {"height": 400, "template": _TEMPLATE} | self.layout
        return {"data": _plain(self.traces), "layout": _plain(layout)}

    def to_plotly(self) -> Any:
        """The figure as a ``plotly.graph_objects.Figure``, to restyle or export."""
        from plotly.graph_objects import Figure as PlotlyFigure

        title = {"title": {"text": _plain(self.title)}, "margin": {"t": 70}}
        return PlotlyFigure(self.to_dict()).update_layout(title)

    def show(self) -> None:
        self.to_plotly().show(config=CONFIG)

    _ipython_display_ = show


def _plain(value: Any, key: str = "") -> Any:
    if isinstance(value, str):
        if key in ("hovertemplate", "texttemplate"):
            return value
        return html.escape(value, quote=False).replace("\n", "<br>")
    if isinstance(value, Mapping):
        return {name: _plain(item, name) for name, item in value.items()}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "fiu" and array.size > 32 and array.ndim <= 2:
            return _packed(array)
        value = array.tolist()
        return _plain(value, key)
    if isinstance(value, list | tuple | range):
        return [_plain(item, key) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, int) else _plain(str(value))


def _packed(array: np.ndarray) -> dict[str, str]:
    """Plotly's binary form of an array: a quarter of the size of its digits."""
    with np.errstate(over="ignore"):
        single = array.astype("<f4")
    lost = np.isfinite(array) & (array != 0) & ((single == 0) | np.isinf(single))
    packed = array.astype("<f8") if lost.any() else single
    return {
        "dtype": f"f{packed.itemsize}",
        "bdata": base64.b64encode(packed.tobytes()).decode(),
        "shape": ",".join(map(str, array.shape)),
    }
