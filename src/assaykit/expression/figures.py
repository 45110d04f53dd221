"""Figures of gene statistics and batch effects, for reports and notebooks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from assaykit.errors import check_choice
from assaykit.report.figure import GREY, PALETTE, Figure
from assaykit.report.figures import axes, scatter, thinned

LETTERS = {"padj": "q", "pvalue": "p"}
NAMED_GENES = 5
POINTS_PER_TRACE = 4_000
MAX_BATCHES_DRAWN = 60


def significant(
    genes: pd.DataFrame, *, fold_change: float = 1.0, alpha: float = 0.05, by: str = "padj"
) -> pd.Series:
    """Call "up" or "down" where |log2 fold change| > ``fold_change`` and ``by`` < ``alpha``.

    If the table has a test with batch, a call by ``padj`` must also hold with the batch in the
    model: the same direction, and both limits.

    >>> table = pd.DataFrame({"log2_fold_change": [2, -2, 0.5], "padj": [0.01, 0.01, 0.01]})
    >>> significant(table).tolist()
    ['up', 'down', '']
    """
    change = genes["log2_fold_change"]
    hit = (change.abs() > fold_change) & (genes[by] < alpha)
    if checks_batch(genes, by):
        hit &= genes["with_batch_log2_fold_change"] * np.sign(change) > fold_change
        hit &= genes["with_batch_padj"] < alpha
    return pd.Series(np.where(hit, np.where(change > 0, "up", "down"), ""), genes.index, object)


def checks_batch(genes: pd.DataFrame, by: str) -> bool:
    """Whether calls need the test with batch too."""
    return by == "padj" and "with_batch_t" in genes


def volcano(
    genes: pd.DataFrame,
    *,
    classes: Sequence[str] | None = None,
    fold_change: float = 1.0,
    alpha: float = 0.05,
    by: str = "padj",
) -> Figure:
    """Plot the table of :func:`compare_groups`: fold change against ``padj`` or ``pvalue``."""
    check_choice("by", by, LETTERS)
    case, control = classes or genes.attrs.get("contrast", ("case", "control"))
    genes = genes[genes[by].notna()].sort_values(by, kind="stable")
    calls = significant(genes, fold_change=fold_change, alpha=alpha, by=by).to_numpy()
    x, names = genes["log2_fold_change"].to_numpy(), genes.index.astype(str).to_numpy()
    y = -np.log10(genes[by].to_numpy().clip(1e-300))
    traces, labels, drawn = [], [], 0
    kinds = {"": "others", "down": f"higher in {control}", "up": f"higher in {case}"}
    for (call, name), colour in zip(kinds.items(), (GREY, *PALETTE), strict=False):
        rows = np.flatnonzero(calls == call)
        # The most significant are always drawn, and the crowd below them is thinned.
        top, rest = np.split(rows, [POINTS_PER_TRACE // 2])
        shown = np.r_[top, rest[thinned(len(rest), POINTS_PER_TRACE // 2)]]
        drawn += len(shown)
        traces.append(
            {"type": "scatter", "mode": "markers", "x": x[shown], "y": y[shown]}
            | {"text": names[shown], "name": f"{name} ({len(rows):,})"}
            | {"marker": {"color": colour, "size": 5, "opacity": 0.75}}
        )
        labels += _spaced_labels(x, y, names, top) if call else []
    dashed = {"type": "line", "line": {"dash": "dot", "width": 1, "color": "#7B8794"}}
    cut = -float(np.log10(alpha))
    lines = [dashed | {"xref": "paper", "x0": 0, "x1": 1, "y0": cut, "y1": cut}] + [
        dashed | {"yref": "paper", "x0": edge, "x1": edge, "y0": 0, "y1": 1}
        for edge in (-fold_change, fold_change)
    ]
    layout = axes(f"log2 fold change, {case} / {control}", f"−log10 {LETTERS[by]}")
    caption = f"Coloured: |log2 fold change| > {fold_change:g} and {LETTERS[by]} < {alpha:g}"
    caption += ", also with the batch in the model." if checks_batch(genes, by) else "."
    caption += f" {drawn:,} of {len(x):,} genes are drawn." * (drawn < len(x))
    extras = {"shapes": lines, "annotations": labels, "height": 520}
    return Figure("Volcano plot", traces, layout | extras, caption)


def _spaced_labels(x: Any, y: Any, names: Any, rows: Any) -> list[dict[str, Any]]:
    """Name the first few genes whose labels would not overlap."""
    kept: list[int] = []
    for row in rows[: 10 * NAMED_GENES]:
        near = (abs(x[kept] - x[row]) < 0.1 * np.ptp(x)) & (abs(y[kept] - y[row]) < 0.04 * y.max())
        if len(kept) < NAMED_GENES and not near.any():
            kept.append(row)
    style = {"showarrow": False, "yshift": 10, "font": {"size": 11}}
    return [style | {"x": x[row], "y": y[row], "text": names[row]} for row in kept]


def components(
    title: str, points: Any, explained: Any, groups: pd.Series, *, caption: str = ""
) -> Figure:
    """Samples on two principal axes, coloured by a Series that is indexed by sample."""
    return scatter(
        title,
        points[:, 0],
        points[:, 1],
        x_title=f"PC1 ({explained[0]:.0%})",
        y_title=f"PC2 ({explained[1]:.0%})",
        groups=groups.fillna("(blank)"),
        names=groups.index,
        caption=caption,
        half_width=True,
    )


def _bar_layout(x_title: str, y_title: str) -> dict[str, Any]:
    layout = axes(x_title, y_title)
    layout["xaxis"] |= {"type": "category"}
    return layout | {"height": 340}


def composition(table: pd.DataFrame) -> Figure:
    """Stacked bars of a table of batches × classes, largest batches first."""
    largest = table.loc[table.sum(axis=1).sort_values(ascending=False, kind="stable").index]
    shown = largest.head(MAX_BATCHES_DRAWN)
    common = shown.sum().sort_values(ascending=False, kind="stable").index
    named, others = sorted(common[: len(PALETTE)]), common[len(PALETTE) :]
    bar = {"type": "bar", "x": shown.index}
    traces = [bar | {"y": shown[name], "name": name} for name in named]
    if len(others):
        traces += [
            bar | {"y": shown[others].sum(axis=1), "name": "others", "marker": {"color": GREY}}
        ]
    layout = _bar_layout("batch", "samples") | {"barmode": "stack"}
    caption = f"The {len(shown)} largest of {len(table):,} batches." * (len(shown) < len(table))
    return Figure("Classes in each batch", traces, layout, caption)


def variance_shares(table: pd.DataFrame, *, caption: str = "") -> Figure:
    """Grouped bars of a table of factors × (before, after, chance), as percentages."""
    colours = {"before": PALETTE[1], "after": PALETTE[0], "chance": GREY}
    traces = [
        {"type": "bar", "x": table.index, "y": 100 * table[name], "name": name}
        | {"marker": {"color": colour}, "texttemplate": "%{y:.1f}%"}
        for name, colour in colours.items()
    ]
    layout = _bar_layout("", "% of variance between groups")
    return Figure("Variance by batch and label", traces, layout, caption)
