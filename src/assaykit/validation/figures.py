"""Figures of a scored classifier. Each draws itself in a notebook."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit.report import figures as common
from assaykit.report.figure import GREY, PALETTE, Figure
from assaykit.validation.assessment import MAJORITY, Assessment, Key
from assaykit.validation.metrics import LOSS_METRICS
from assaykit.validation.projections import VIEWS
from assaykit.validation.wording import key_title, metric_title

MAX_VIEWS = 12
MAX_NUMBERED_CLASSES = 20
_UNIT = {"range": [-0.04, 1.04]}


def scores(result: Assessment, metric: str | None = None) -> Figure:
    """One metric of every feature set and model, with intervals, beside the baselines."""
    metric = result.truths[0].metric_names([metric or result.lead_metric])[0]
    table = result.metrics[result.metrics["metric"] == metric].set_index(["features", "model"])
    table = table.sort_values("value", ascending=metric in LOSS_METRICS, kind="stable")
    rest = [key for key in table.index if key != result.headline and key not in result.baselines]
    guess = table["value"][MAJORITY]
    # Each baseline appears once, at its best; trivial guesses that score alike share a line.
    baselines = [
        key
        for key in table.index
        if key in result.baselines
        and (key in result.fitted or key == MAJORITY or abs(table["value"][key] - guess) > 1e-9)
    ]
    baselines = list({key[0]: key for key in baselines[::-1]}.values())[::-1]
    kinds = [
        ("headline", [result.headline], PALETTE[1]),
        ("candidates" if result.selection is not None else "others", rest, PALETTE[0]),
        ("baselines", baselines, "#6B7280"),
    ]
    traces = []
    for name, keys, colour in kinds:
        value, low, high = table.loc[keys, ["value", "low", "high"]].to_numpy().T
        bars = {"array": high - value, "arrayminus": value - low, "thickness": 1.4, "width": 0}
        points = {"x": value, "y": [key_title(key) for key in keys], "error_x": bars}
        style = {"type": "scatter", "mode": "markers", "marker": {"color": colour, "size": 9}}
        traces += [style | points | {"name": name}] if keys else []
    layout = common.axes(metric_title(metric), "")
    layout["yaxis"] |= {"type": "category", "autorange": "reversed", "dtick": 1}
    layout["height"] = 130 + 22 * max(1 + len(rest) + len(baselines), 4)
    layout["shapes"] = [_guide(guess, guess, 0, 1) | {"yref": "paper"}]
    caption = "Held-out scores with 95% intervals. The dashed line is what guessing scores."
    title = metric_title(metric) + " within batches" * (result.batches is not None)
    return Figure(f"{title[0].upper()}{title[1:]} beside the baselines", traces, layout, caption)


def confusion(result: Assessment, key: Key | None = None) -> Figure:
    """Counts of true by predicted class, coloured by their share of the true class."""
    counts = result.confusion(key)
    figure = common.heatmap(
        _titled("Confusion matrix", key),
        counts.div(counts.sum(axis=1).replace(0, np.nan), axis=0),
        value_title="share of the true class",
        x_title="predicted",
        y_title="true",
        caption="Each row is a true class; the diagonal holds the correct calls."
        + " Unlike the scores, it pools the batches." * (result.batches is not None),
        half_width=len(counts) <= 6,
    )
    figure.traces[0] |= {"zmin": 0, "zmax": 1}
    if len(counts) <= MAX_NUMBERED_CLASSES:
        cells = [[f"{n:,.1f}".removesuffix(".0") for n in row] for row in counts.to_numpy()]
        figure.traces[0] |= {"text": cells, "texttemplate": "%{text}"}
    figure.layout["height"] = max(400, min(130 + 28 * len(counts), 1100))
    return figure


def roc(result: Assessment, key: Key | None = None) -> Figure:
    """Recall against the false positive rate, at every threshold."""
    figure = _curve(result, key, "roc", ("false_positive_rate", "recall"), "ROC curve")
    figure.layout["shapes"] = [_guide(0, 1, 0, 1)]
    figure.caption += " Guessing follows the diagonal."
    return figure


def precision_recall(result: Assessment, key: Key | None = None) -> Figure:
    """Precision against recall, at every threshold."""
    figure = _curve(
        result, key, "precision_recall", ("recall", "precision"), "Precision and recall"
    )
    if len(result.classes) == 2:
        share = float(result.calls[MAJORITY][0].probability[0, 1])
        figure.layout["shapes"] = [_guide(0, 1, share, share)]
        figure.caption += " Guessing follows the dashed line."
    return figure


def calibration(result: Assessment, key: Key | None = None) -> Figure:
    """How often the class is true among samples that were given each probability."""
    table = result.curves(key)["calibration"]
    two = len(result.classes) == 2
    what = repr(str(result.classes[1])) if two else "the predicted class"
    figure = common.scatter(
        _titled("Calibration", key),
        table["predicted"],
        table["observed"],
        x_title=f"probability of {what}",
        y_title="share in which it is true",
        names=[f"{count:,.0f} samples" for count in table["samples"]],
        caption="Probabilities can be taken at face value where the points lie on the diagonal. "
        "Larger points hold more samples.",
        half_width=True,
    )
    figure.traces[0]["marker"]["size"] = 6 + 16 * np.sqrt(table["samples"] / table["samples"].max())
    figure.layout["shapes"] = [_guide(0, 1, 0, 1)]
    return _on_unit_square(figure)


def projection(
    xy: Any, colour_by: Any, *, names: Any = None, title: str = "Projection", axis: str = "axis"
) -> Figure:
    """A 2-D view from :func:`project`, coloured by a label."""
    x, y = np.asarray(xy).T
    titles: dict[str, Any] = {"x_title": f"{axis} 1", "y_title": f"{axis} 2"}
    return common.scatter(title, x, y, groups=colour_by, names=names, half_width=True, **titles)


def projections(result: Assessment) -> list[Figure]:
    """The views that :func:`compare` made, best-scoring feature sets first, but no baselines."""
    if result.projections is None:
        return []
    lead = result.metrics[result.metrics["metric"] == result.lead_metric]
    best = lead.groupby("features")["value"].max()
    views = sorted(
        result.projections.groupby(["features", "method"], sort=False),
        key=lambda view: -best[view[0][0]],
    )
    baselines = {features for features, _ in result.baselines}
    views = [view for view in views if view[0][0] not in baselines]
    return [
        projection(
            table[["x", "y"]],
            table["label"],
            names=table["sample"],
            title=f"{VIEWS[method]} of {name}",
            axis="PC" if method == "pca" else VIEWS[method],
        )
        for (name, method), table in views[:MAX_VIEWS]
    ]


def curve_keys(result: Assessment) -> list[Key]:
    """The headline, and with two classes the other models too if they are few."""
    others = [key for key in result.fitted if key != result.headline]
    few = len(result.classes) == 2 and result.selection is None and len(others) <= 3
    return [result.headline, *(others if few else ())]


def all_figures(result: Assessment) -> list[Figure]:
    """Every figure of the headline."""
    drawers = (scores, confusion, roc, precision_recall, calibration)
    return [draw(result) for draw in drawers] + projections(result)


def _curve(
    result: Assessment, key: Key | None, name: str, columns: tuple[str, str], title: str
) -> Figure:
    """With two classes, a line per model; with more, a line per class."""
    if len(result.classes) == 2:
        shown = curve_keys(result) if key is None else [key]
        tables = {key_title(each): result.curves(each)[name] for each in shown}
        caption = f"For {str(result.classes[1])!r}, as the threshold falls."
    else:
        by_class = dict(list(result.curves(key)[name].groupby("class", sort=False)))
        scored = result.truth.codes[result.truths[0].weights > 0]
        commonest = pd.Series(scored).value_counts().index[: len(PALETTE)]
        classes = [result.classes[code] for code in sorted(commonest)]
        tables = {str(each): by_class[each] for each in classes}
        caption = "Each class against the rest."
        caption += f" The {len(classes)} commonest are drawn." * (
            len(classes) < len(result.classes)
        )
    if result.batches is not None:
        caption += " One threshold serves all batches, which is harder than ranking within each."
    figure = common.lines(
        _titled(title, key),
        {label: (table[columns[0]], table[columns[1]]) for label, table in tables.items()},
        x_title=columns[0].replace("_", " "),
        y_title=columns[1],
        caption=caption,
        half_width=True,
    )
    if len(result.classes) == 2:
        figure.layout["legend"] = dict(common.LEGEND_ABOVE)
    return _on_unit_square(figure)


def _titled(title: str, key: Key | None) -> str:
    return title if key is None else f"{title}: {key_title(key)}"


def _on_unit_square(figure: Figure) -> Figure:
    for axis in ("xaxis", "yaxis"):
        figure.layout[axis] |= _UNIT
    return figure


def _guide(x0: float, x1: float, y0: float, y1: float) -> dict[str, Any]:
    ends = {"x0": x0, "x1": x1, "y0": y0, "y1": y1}
    return {"type": "line", "layer": "below", "line": {"color": GREY, "dash": "dash"}} | ends
