"""Figures of a fitted model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from assaykit.epistasis.model import CALL_LEVEL, Model
from assaykit.epistasis.notation import LETTERS
from assaykit.epistasis.tables import pearson
from assaykit.report.figure import GREY, PALETTE, Figure
from assaykit.report.figures import LEGEND_ABOVE, axes, heatmap, lines, scatter

WINDOW_SITES = 70
MOST_CONDITIONS = 8
TRACES_DRAWN = 10
POINTS = 4_000


def leading_conditions(model: Model, q: float) -> list[str]:
    """The conditions to draw: those with the most calls, when there are too many for all."""
    names = list(model.encoding.conditions[1:])
    calls = model.calls(q)["condition"].value_counts()
    most = sorted(names, key=lambda name: -calls.get(name, 0))[:MOST_CONDITIONS]
    return [name for name in names if name in most]


def _called(model: Model, condition: str | None, q: float) -> np.ndarray:
    return model.mutations.reindex(columns=[f"q_{condition}"]).to_numpy(float)[:, 0] < q


def mutation_map(model: Model, condition: str | None = None, *, q: float = CALL_LEVEL) -> Figure:
    """Sites × amino acids: the shared effects, or one condition's shifts."""
    encoding, table = model.encoding, model.mutations
    values = table["beta" if condition is None else f"shift_{condition}"].to_numpy()
    used, position = np.unique(encoding.site, return_inverse=True)
    sites, letters = np.array(encoding.sites)[used], np.array(list(LETTERS))
    grid = np.full((len(LETTERS), len(sites)), np.nan)
    grid[encoding.mutant, position] = values
    figure = heatmap(
        "Effects of mutations" if condition is None else f"Shifts in {condition}",
        pd.DataFrame(grid, letters, sites),
        value_title="effect" if condition is None else "shift (lasso)",
        x_title="site",
        diverging=True,
    )
    figure.traces[0] |= {"reversescale": True, "xgap": 1, "ygap": 1}
    if condition is not None:  # One scale for all conditions, which their zeros do not shrink.
        sizes = table[[f"shift_{name}" for name in encoding.conditions[1:]]].abs().to_numpy()
        reach = max(np.quantile(np.append(sizes[sizes > 0], 0), 0.99), 0.5)
        figure.traces[0] |= {"zmin": -reach, "zmax": reach}

    def mark(name: str, site: np.ndarray, letter: np.ndarray, **marker: Any) -> None:
        trace: dict[str, Any] = {"type": "scatter", "mode": "markers", "name": name}
        trace |= {"x": sites[site], "y": letter, "yaxis": "y2", "showlegend": True}
        trace |= {"hoverinfo": "skip"}
        figure.traces.append(trace | {"marker": {"color": "#1F2933", "size": 6, **marker}})

    wildtypes = encoding.wildtypes[:, used]
    known = np.flatnonzero(wildtypes[0] >= 0)
    mark(f"{model.reference} wildtype", known, wildtypes[0, known], symbol="x-thin-open")
    interest = np.abs(np.nan_to_num(grid)).sum(axis=0)
    if condition is not None:
        own = wildtypes[list(encoding.conditions).index(condition)]
        differs = np.flatnonzero((own >= 0) & (own != wildtypes[0]))
        mark(f"{condition} wildtype", differs, own[differs], symbol="square-open", size=10)
        called = _called(model, condition, q)
        mark(f"q < {q:g}", position[called], encoding.mutant[called], size=4)
    figure.layout |= {
        "height": 460,
        "plot_bgcolor": "#D5D9DE",
        "legend": LEGEND_ABOVE,
    }
    figure.layout["yaxis"] |= {
        "autorange": False,
        "range": [len(LETTERS) - 0.5, -0.5],
        "dtick": 1,
        "fixedrange": True,
    }
    figure.layout["xaxis"] |= {"range": [-0.5, len(sites) - 0.5]}
    # Marks have an axis of their own, so that the slider can leave them out.
    figure.layout["yaxis2"] = {"overlaying": "y", "visible": False, "fixedrange": True}
    figure.layout["yaxis2"]["range"] = figure.layout["yaxis"]["range"]
    figure.caption = "Red lowers the score and blue raises it. Grey cells have no data to show."
    if len(sites) > 1.5 * WINDOW_SITES:
        start = int(np.convolve(interest, np.ones(WINDOW_SITES), "valid").argmax())
        slider = {"visible": True, "thickness": 0.05, "range": [-0.5, len(sites) - 0.5]}
        slider["yaxis2"] = {"rangemode": "fixed", "range": [100, 101]}
        figure.layout["xaxis"] |= {
            "range": [start - 0.5, start + WINDOW_SITES - 0.5],
            "rangeslider": slider,
        }
        figure.layout["height"] = 520
        figure.caption += f" Drag the slider to move along all {len(sites):,} sites."
    return figure


def site_profiles(model: Model, q: float = CALL_LEVEL) -> Iterator[Figure]:
    table = model.sites(q).dropna(subset="mean_beta")
    shifts = {name: table[f"mean_shift_{name}"] for name in leading_conditions(model, q)}
    panels = (
        ("Mean effect by site", "effect", {"all conditions": table["mean_beta"]}),
        ("Mean shift by site", "shift", shifts),
    )
    for title, quantity, series in panels:
        if series:
            trace: dict[str, Any] = {"type": "scatter", "x": table.index, "line": {"width": 1.2}}
            trace["mode"] = "lines" if len(table) > WINDOW_SITES else "lines+markers"
            layout = axes("site", f"mean {quantity}")
            layout |= {"height": 300, "hovermode": "x unified"}
            layout["xaxis"] |= {"type": "category", "nticks": 20, "showgrid": False}
            layout["legend"] = LEGEND_ABOVE
            traces = [trace | {"y": values, "name": name} for name, values in series.items()]
            yield Figure(
                title,
                traces,
                layout | {"showlegend": quantity == "shift"},
                "Over missense mutations.",
            )


def observed_against_predicted(variants: pd.DataFrame, caption: str) -> Figure:
    known = variants.dropna(subset=["predicted_score", "func_score"])
    predicted, observed = known["predicted_score"].to_numpy(), known["func_score"].to_numpy()
    figure = scatter(
        "Observed against predicted",
        predicted,
        observed,
        x_title="predicted score",
        y_title="observed score",
        groups=known["condition"],
        limit=POINTS,
        caption=f"Pearson r = {pearson(predicted, observed):.3f}. {caption}",
        half_width=True,
    )
    ends = [predicted.min(), predicted.max()] if len(known) else []
    line = {"mode": "lines", "line": {"color": "#1F2933", "width": 1, "dash": "dash"}}
    figure.traces.append({"type": "scatter", "x": ends, "y": ends, "showlegend": False} | line)
    figure.layout["legend"] = LEGEND_ABOVE
    return figure


def epistasis_curve(model: Model) -> Figure:
    """The first replicate's variants around its curve, with each wildtype marked."""
    name, replicate = next(iter(model.replicates.items()))
    variants = model.variants[model.variants["replicate"] == name]
    figure = scatter(
        "Global epistasis",
        variants["latent"],
        variants["func_score"],
        x_title="latent phenotype",
        y_title="observed score",
        groups=variants["condition"],
        limit=POINTS,
        caption="Lines are the fitted curves, and diamonds the wildtypes."
        + (f" Replicate {name}." if len(model.replicates) > 1 else ""),
        half_width=True,
    )
    colours = {trace["name"]: trace["marker"]["color"] for trace in figure.traces}
    for trace in figure.traces:
        trace["marker"]["opacity"] = 0.3
    low, high = np.quantile(variants["latent"], [0.01, 0.9995])
    latent = np.linspace(low, high + 0.1 * (high - low), 120)
    for number in np.flatnonzero(replicate.has_condition).tolist():
        condition, at = model.encoding.conditions[number], np.array(number)
        wildtype = replicate.parameters.wildtype_latent[[number]]
        common = {"type": "scatter", "name": condition, "showlegend": False}
        marker = {"symbol": "diamond", "size": 12, "line": {"color": "black", "width": 1.5}}
        figure.traces += [
            common
            | {
                "x": latent,
                "y": model.curve(replicate, latent, at),
                "mode": "lines",
                "line": {"color": "#1F2933", "width": 1.2},
            },
            common
            | {
                "x": wildtype,
                "y": model.curve(replicate, wildtype, at),
                "zorder": 1,
                "marker": marker | {"color": colours.get(condition, GREY)},
            },
        ]
    figure.layout["xaxis"]["range"] = [latent[0], latent[-1]]
    figure.layout["legend"] = LEGEND_ABOVE
    return figure


def lasso_figures(model: Model) -> Iterator[Figure]:
    if not len(model.traces):
        return
    path = model.selection[model.selection["setting"] == "lasso"]
    common: dict[str, Any] = {"x_title": "lasso weight", "log_x": True, "markers": True}
    loss = lines(
        "Held-out loss",
        {"held out": (path["value"], path["held_out_loss"])},
        y_title="held-out loss ± standard error",
        caption="The dashed line is the chosen weight: the largest within one error of the best.",
        half_width=True,
        **common,
    )
    loss.traces[0]["error_y"] = {"array": path["held_out_se"], "thickness": 1}
    sparsity = lines(
        "Share of shifts that are not zero",
        {kind: (path["value"], path[f"nonzero_{kind}_shifts"]) for kind in ("missense", "stop")},
        y_title="share",
        caption="Stops sit on the curve's flat floor, so they understate false shifts.",
        half_width=True,
        **common,
    )
    groups = list(model.traces.groupby(["mutation", "condition"], sort=False))[:TRACES_DRAWN]
    traces = lines(
        "Lasso traces",
        {f"{mutation} in {name}": (t["lasso"], t["shift"]) for (mutation, name), t in groups},
        y_title="shift",
        caption="The leading shifts, fitted without the held-out fifth of the variants.",
        **common,
    )
    chosen = {
        "type": "line",
        "x0": model.lasso,
        "x1": model.lasso,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
    }
    for figure in (loss, sparsity, traces):
        figure.layout["shapes"] = [chosen | {"line": {"dash": "dash", "width": 1}}]
        yield figure


def replicate_figures(model: Model, q: float = CALL_LEVEL) -> Iterator[Figure]:
    """The first two replicates against each other."""
    if len(model.replicates) < 2:
        return
    names, table = list(model.replicates)[:2], model.replicate_mutations
    first, second = (table[table["replicate"] == name] for name in names)
    for condition in [None, *leading_conditions(model, q)[:3]]:
        key = "beta" if condition is None else f"shift_{condition}"
        both = (first[key].notna() & second[key].notna()).to_numpy()
        x, y = first[key].to_numpy()[both], second[key].to_numpy()[both]
        called = _called(model, condition, q)[both]
        figure = scatter(
            "Effects in two replicates"
            if condition is None
            else f"Shifts in {condition} in two replicates",
            x,
            y,
            x_title=f"replicate {names[0]}",
            y_title=f"replicate {names[1]}",
            groups=None if condition is None else np.where(called, f"q < {q:g}", "not called"),
            names=first.index[both],
            limit=POINTS,
            caption=f"Pearson r (not r²) = {pearson(x, y):.3f}.",
            half_width=True,
        )
        for trace in figure.traces if condition else ():
            trace["marker"]["color"] = GREY if trace["name"] == "not called" else PALETTE[1]
        yield figure


def shift_maps(model: Model, q: float = CALL_LEVEL) -> list[Figure]:
    return [mutation_map(model, name, q=q) for name in leading_conditions(model, q)]


def fit_figures(model: Model) -> list[Figure]:
    if not len(model.variants):
        return []
    caption = "These variants were fitted, so new ones will agree less."
    return [epistasis_curve(model), observed_against_predicted(model.variants, caption)]


def all_figures(model: Model) -> list[Figure]:
    maps = [mutation_map(model), *shift_maps(model), *site_profiles(model)]
    return [*maps, *fit_figures(model), *lasso_figures(model), *replicate_figures(model)]
