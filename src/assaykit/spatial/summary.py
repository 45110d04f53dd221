"""A cohort in words, tables and figures: mixing, differences between groups, and curves."""

from typing import Any

import numpy as np
import pandas as pd

from assaykit.report import figures as common
from assaykit.report.figure import GREY, PALETTE, Figure
from assaykit.report.page import Section, Table
from assaykit.spatial.cohort import Cohort
from assaykit.spatial.examples import main_pair
from assaykit.spatial.labelling import Labelling
from assaykit.spatial.options import COMPOSITION
from assaykit.spatial.samples import natural_key
from assaykit.spatial.wording import meaning

LEVEL = 0.05
N_FEATURES_DRAWN = 4
EVERYONE = "all samples"
# The family and part of each curve that is drawn, its title, axes and caption.
_CURVES = {
    ("pair_correlation", "ab"): (
        "Pair correlation of {a} with {b}",
        "distance{unit}",
        "g(r)",
        "Above 1, the sets are found this far apart more often than if they were placed at random.",
    ),
    ("radial", "unlike"): (
        "Cumulative count of unlike pairs",
        "distance{unit}",
        "pairs / N²",
        "It rises with mixing, but also depends on the number of cells and their fractions.",
    ),
    ("angular", "all"): (
        "Directions between cells",
        "degrees",
        "pairs / N²",
        "Stripes give peaks. So do the corners of an image, as every pair of cells counts.",
    ),
}
_EFFECTS = {
    "Mann-Whitney test": "the chance that the second label has the higher value",
    "paired t-test": "the mean of the second label minus the first",
    "Friedman test": "the share of the variance of ranks within groups that the labels explain",
    "Kruskal-Wallis test": "the share of the ranks' variance that the labels explain",
}


def _classes(samples: pd.Index, labels: pd.Series | None) -> np.ndarray:
    if labels is None:
        return np.full(len(samples), EVERYONE, dtype=object)
    return labels.reindex(samples).fillna("(no label)").to_numpy()


def _ratios(cohort: Cohort) -> pd.DataFrame:
    """The rows of the mixup table that the headline rests on."""
    table = cohort.mixup
    return table[(table["degree"] == 0) & table["ratio"].notna()]


def size_finding(cohort: Cohort) -> str:
    counts = cohort.survey.counts
    samples = f"{len(counts):,} sample{'s' * (len(counts) > 1)}"
    unit = "" if cohort.options.is_classic else ", which is the unit of every length"
    return (
        f"Measured {counts.to_numpy().sum():,} cells in {samples}. "
        f"The median distance to the nearest cell is {cohort.spacing:.4g}{unit}."
    )


def pair_table(cohort: Cohort, tests: pd.DataFrame | None) -> pd.DataFrame:
    """For each direction of each pair, its samples, its median ratio, and the test of that."""
    ratios = _ratios(cohort).groupby(["set", "added"])["ratio"]
    table = ratios.agg(samples="size", ratio="median")
    if tests is not None:
        features = {
            direction: f"mixup.{pair.name}.{side}.h0.ratio"
            for pair in cohort.pairs
            for side, direction in zip("ab", pair.directions, strict=True)
        }
        tested = tests.drop(columns=["n", "effect"]).loc[table.index.map(features)]
        return table.join(tested.set_axis(table.index)).sort_values("pvalue").reset_index()
    return table.sort_values("ratio").reset_index()


def _pair_findings(
    cohort: Cohort, labels: pd.Series | None, tests: pd.DataFrame | None, scale: str
) -> list[str]:
    table = pair_table(cohort, tests)
    table.index = pd.Index(map("{!r} with {!r}".format, table["set"], table["added"]))
    # Otherwise the extremes would be pairs that few samples have.
    usual = table.loc[table["samples"] >= table["samples"].max() / 2, "ratio"]
    findings = [
        f"Over {len(cohort.pairs):,} pairs of types, the median mixup ratio runs from "
        f"{usual.min():.2f} ({usual.idxmin()}) to {usual.max():.2f} ({usual.idxmax()})"
        f"{', leaving out rare pairs' * (len(usual) < len(table))}; {scale}."
    ]
    if labels is not None and tests is not None:
        differ = table.index[table["padj"] <= LEVEL]
        findings.append(
            f"{len(differ):,} of these {len(table):,} ratios, two for each pair, differ by "
            f"{labels.name!r}{': ' * bool(len(differ))}{', '.join(differ[:3])}"
            f"{' and others in pairs.tsv' * (len(differ) > 3)}."
        )
    return findings


def mixing_findings(
    cohort: Cohort, labels: pd.Series | None, tests: pd.DataFrame | None
) -> list[str]:
    """The mixup ratio, which is 1 for random mixing and 0 for complete separation."""
    ratios = _ratios(cohort)
    if ratios.empty:
        return []
    by_direction = ratios.groupby(["set", "added"], sort=False)
    scale = "1 is as mixed as shuffled labels, and 0 is fully apart"
    if len(cohort.pairs) > 1:
        return _pair_findings(cohort, labels, tests, scale)
    findings: list[str] = []
    for (one, other), rows in by_direction:
        ratio, name = rows["ratio"], f"mixup ratio of {one!r} with {other!r}"
        if len(rows) == 1:
            z, pvalue = rows[["z", "pvalue"]].iloc[0]
            text = f"The {name} is {ratio.iloc[0]:.2f} (z = {z:.1f}, p = {pvalue:.2g})"
            text += ", which shuffled labels could give too" * bool(pvalue > LEVEL)
        elif labels is not None and tests is not None and labels.nunique() <= 4:
            test = tests.loc[f"mixup.{'a' if one == cohort.pairs[0].a_name else 'b'}.h0.ratio"]
            classes = sorted(labels.unique(), key=natural_key)
            medians = " and ".join(f"{test[f'median_{c}']:.2f} in {c!r}" for c in classes)
            text = f"The median {name} is {medians} (p = {test['pvalue']:.2g})"
        else:
            spread = f"from {ratio.min():.2f} to {ratio.max():.2f}"
            text = f"The median {name} is {ratio.median():.2f} ({spread})"
        findings.append(text + ("." if findings else f"; {scale}."))
    return findings


def difference_findings(cohort: Cohort, tests: pd.DataFrame, labelling: Labelling) -> list[str]:
    """How many features differ, and whether composition does too."""
    tested, differ = tests[tests["pvalue"].notna()], tests[tests["padj"] <= LEVEL]
    label, groups = labelling.labels.name, labelling.groups
    units = "" if groups is None else f", counting each {groups.name!r} once"
    findings = [
        f"{len(differ):,} of {len(tested):,} features differ by {label!r} at {LEVEL:.0%} FDR "
        f"({tests.attrs['test']}{units})."
    ]
    if len(differ):
        findings[0] += (
            f" The clearest is {meaning(differ.index[0], cohort)} ({differ.index[0]}, adjusted "
            f"p = {differ['padj'].iloc[0]:.2g})."
        )
    if len(confounders := differ.index[differ.index.str.startswith(COMPOSITION)]):
        findings.append(
            f"Composition differs too ({confounders[0]}), and most features depend on it. The "
            "mixup ratios are the ones that allow for it."
        )
    return findings


def _boxes(title: str, values: pd.Series, labels: pd.Series | None, y_title: str) -> Figure:
    """Every sample as a point beside its class's box."""
    values = values.iloc[common.thinned(len(values))]
    classes = _classes(values.index, labels)
    traces = [
        {"type": "box", "name": name, "y": values[classes == name], "boxpoints": "all"}
        | {"text": values.index[classes == name], "pointpos": 0, "jitter": 0.5}
        | {"marker": {"size": 6 if len(values) < 200 else 3}, "line": {"width": 1}}
        for name in sorted(set(classes), key=natural_key)
    ]
    layout = common.axes("", y_title)
    layout |= {"showlegend": False, "height": 340}
    layout["xaxis"]["type"] = "category"
    return Figure(title, traces, layout, half_width=True)


def mixing_section(
    cohort: Cohort, labels: pd.Series | None, tests: pd.DataFrame | None
) -> list[Section]:
    """The ratio in both directions, or with many pairs a map of its medians."""
    ratios = _ratios(cohort)
    if ratios.empty:
        return []
    items: list = [
        "Mixup is the share of the gaps within one set that the other set's cells bridge. It grows "
        "with their number, so it is divided by its mean over "
        f"{cohort.recipe.n_shuffles} shuffles of the labels within each sample. A ratio of 1 is "
        "as mixed as chance, and below 1 is segregated. Above 1 in both directions, the sets "
        "alternate. Above 1 in only one, the first set tends to lie in clumps amid the other."
    ]
    if len(cohort.pairs) > 1:
        items += _pair_items(pair_table(cohort, tests))
    else:
        for (one, other), rows in ratios.groupby(["set", "added"], sort=False):
            ratio = rows.set_index("sample")["ratio"]
            figure = _boxes(
                f"Mixup ratio of {one} with {other}", ratio, labels, "ratio to shuffles"
            )
            line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
            figure.layout["shapes"] = [line | {"line": {"color": GREY, "dash": "dash"}}]
            figure.layout["yaxis"]["range"] = [0, 1.1 * max(ratio.max(), 1)]
            items.append(figure)
    caption = (
        "Degree 0 is gaps and degree 1 is rings. z and p compare the share with the shuffles'. "
        "The two percentages depend on how tied bars are paired, so they are not features."
    )
    return [
        Section("Mixing", [*items, Table("Mixup by sample", cohort.mixup, caption, "mixup.tsv")])
    ]


def _pair_items(table: pd.DataFrame) -> list[Figure | Table]:
    medians = table.pivot_table("ratio", "set", "added")
    figure = common.heatmap(
        "Mixup ratio of each pair",
        medians,
        x_title="added set",
        y_title="set",
        value_title="median ratio",
        diverging=True,
        cell_format=".2f" if len(medians) <= 16 else None,
    )
    reach = (table["ratio"] - 1).abs().quantile(0.98)
    figure.traces[0] |= {"zmid": 1, "zmin": 1 - reach, "zmax": 1 + reach}
    caption = "The median ratio of gaps, over the samples that have enough cells of both types."
    return [figure, Table("Mixup by pair", table, caption, "pairs.tsv")]


def differences_section(cohort: Cohort, tests: pd.DataFrame, labels: pd.Series) -> Section:
    """The best feature of each of the leading families, and the table of tests."""
    tested = tests[tests["pvalue"].notna()]
    families = tested.index.str.partition(".").get_level_values(0) if len(tested) else tested.index
    items: list = [f"The clearest feature of each leading family; {_legend(cohort)}"]
    for name, padj in tested["padj"][~families.duplicated()].head(N_FEATURES_DRAWN).items():
        items.append(_boxes(name, cohort.features[name].dropna(), labels, ""))
        items[-1].caption = f"It measures {meaning(name, cohort)}. Adjusted p = {padj:.2g}."
    caption = (
        f"{tests.attrs['test']}s, with one Benjamini-Hochberg adjustment over all features. "
        f"The effect is {_EFFECTS[tests.attrs['test']]}."
    )
    table = Table("Tests of every feature", tests, caption[0].upper() + caption[1:], "tests.tsv")
    return Section(f"Differences by {labels.name}", [*items, table])


def _legend(cohort: Cohort) -> str:
    if len(cohort.pairs) > 1:
        return "in the pair x~y, a is x and b is y."
    return f"a is {cohort.pairs[0].a_name} and b is {cohort.pairs[0].b_name}."


def mean_curves(cohort: Cohort, labels: pd.Series | None) -> pd.DataFrame:
    """The main pair's drawn curves, averaged within each class: family, part, class, at, value."""
    at, tables = cohort.pairs.index(main_pair(cohort)), []
    for key in _CURVES:
        curves = {name: found[at].values.get(key) for name, found in cohort.profiles.items()}
        rows = {name: curve for name, curve in curves.items() if curve is not None}
        if rows and key[0] in cohort.families:
            table = pd.DataFrame(np.array([*rows.values()]), rows, cohort.recipe.positions(key[0]))
            means = table.groupby(_classes(table.index, labels)).mean().rename_axis("class")
            long = means.melt(var_name="at", ignore_index=False).reset_index()
            tables.append(long.assign(family=key[0], part=key[1]))
    names = ["family", "part", "class", "at", "value"]
    return pd.concat(tables)[names] if tables else pd.DataFrame(columns=names)


def curves_section(cohort: Cohort, curves: pd.DataFrame) -> Section:
    """A figure for each of the :func:`mean_curves`."""
    pair = main_pair(cohort)
    words = {"a": pair.a_name, "b": pair.b_name, "unit": cohort.unit_suffix}
    items = []
    for key, table in curves.groupby(["family", "part"], sort=False):
        title, x_title, y_title, caption = (text.format(**words) for text in _CURVES[key])
        by_class = dict(list(table.groupby("class")))
        names = sorted(by_class, key=natural_key)[: len(PALETTE)]
        series = {name: (by_class[name]["at"], by_class[name]["value"]) for name in names}
        texts: dict[str, Any] = {
            "x_title": x_title,
            "y_title": y_title,
            "caption": f"Mean of samples. {caption}",
        }
        items.append(common.lines(title, series, half_width=True, **texts))
        items[-1].layout["legend"] = common.LEGEND_ABOVE
    return Section("Order parameters", items)
