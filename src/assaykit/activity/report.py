"""The findings, figures and page of an activity run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.grouping import GROUP_CAUTION, group_label, with_short_groups
from assaykit.activity.inputs import INPUT_COLUMN
from assaykit.activity.maps import tissue_map
from assaykit.activity.positions import SPATIAL
from assaykit.activity.signature_cache import PUBLISHED
from assaykit.activity.summary import (
    MAX_GROUPS_SHOWN,
    SIGNIFICANT,
    Summary,
    grouping_column,
    summarise,
    value_name,
)
from assaykit.errors import InputError, listing
from assaykit.io.columns import find_column, labels
from assaykit.io.matrix import Matrix
from assaykit.io.provenance import Record
from assaykit.io.reading import read_matrix
from assaykit.report.figure import Figure
from assaykit.report.figures import bars, heatmap, thinned
from assaykit.report.page import FDR_CITATION, Page, Section, Table

PROTEINS_SHOWN = 25
MAPS_SHOWN = 6
# Shuffled genes give z a spread of 1.
CLEAR_SPREAD = 1.5
SAMPLES_SHOWN = 80
NAMES_SHOWN = 40
ALIKE_MAPS = 0.8

NULL_CAUTIONS = (
    "Each p-value asks whether a sample resembles a signature more than it would with its genes "
    "shuffled. Genes move together, so this is optimistic: random halves of the same cells give "
    "p < 0.05 far more than 5% of the time.",
    "The test is no substitute for replicates. To claim that conditions differ, test z across "
    "patients with the command activity compare.",
)
_BASELINES = {
    "none": "The input was taken as log fold changes, and used as given.",
    "paired": "Each sample's own control was subtracted.",
    "control": "Each gene's mean over the controls was subtracted.",
    "cohort": "Each gene's mean over all samples was subtracted.",
}
_SCALES = {"counts": "counts", "linear": "linear values", "log": "logs", "ratio": "ratios"}


@dataclass(frozen=True)
class View:
    """A scored result, with its summary."""

    scores: Matrix
    summary: Summary
    record: Record

    @classmethod
    def of(cls, result: Any, color_by: str | None = None) -> "View":
        scores = read_matrix(result)
        scores.obs.attrs["source"] = "The samples' annotations"
        record = scores.provenance or {}
        column = find_column(scores.obs, color_by) if color_by else grouping_column(scores.obs)
        groups = None
        if column:
            values = (
                labels(scores.obs, column, allow_missing=True) if color_by else scores.obs[column]
            )
            groups = (
                pd.Series(values, name=column).astype("string").replace("", None).fillna("(none)")
            )
            if color_by and groups.nunique() > MAX_GROUPS_SHOWN:
                raise InputError(
                    f"Colour by a column with up to {MAX_GROUPS_SHOWN} values, not {column!r}."
                )
        is_centred = record.get("centring", "cohort") == "cohort"
        is_file = isinstance(result, Path)
        padj = scores.layer("padj") if is_file else read_matrix(result, layer="padj")
        return cls(scores, summarise(scores, padj, is_centred=is_centred, groups=groups), record)

    @property
    def is_centred(self) -> bool:
        return self.record.get("centring", "cohort") == "cohort"

    @property
    def unit(self) -> str:
        return self.record.get("unit", "samples")

    def label(self, signatures: pd.Index) -> list[str]:
        """Names that show how many other signatures stand behind each."""
        sizes = self.scores.var.loc[signatures, "group_size"]
        return [group_label(name, size) for name, size in sizes.items()]

    def top(self, values: pd.Series, count: int) -> pd.Series:
        """The highest values, one for each group of signatures."""
        top = values[self.summary.distinct.index].nlargest(count)
        return top.set_axis(self.label(top.index))


def findings(view: View) -> list[str]:
    """What a run found, and what it was computed from."""
    summary, record, (count, width) = view.summary, view.record, view.scores.shape

    def listed(values: pd.Series, sign: int = 1) -> str:
        top = view.top(sign * values, 3)
        return "; ".join(
            f"{name} {sign * z:+.1f}" for name, z in top[top >= min(1, top.max())].items()
        )

    if not view.is_centred:
        mean, what = summary.ranking["mean_z"], "z" if count == 1 else "mean z"
        found = [f"Most active ({what}): {listed(mean)}. Least active: {listed(mean, -1)}."]
    else:
        spread = view.top(summary.ranking["sd_z"], 3)
        names = ", ".join(spread.index[spread >= min(CLEAR_SPREAD, spread.max())])
        found = [f"Activity varies most between {view.unit} for {names}."]
    table = summary.by_group if summary.by_group is not None or count > 4 else summary.shown.T
    if table is not None and 1 < table.shape[1] <= 4:
        found += [
            f"Highest in {value_name(summary.column, name)}: {listed(z)}."
            for name, z in table.items()
            if z.max() >= 1
        ]
    scale = _SCALES[record["scale"]]
    unit = view.unit if count > 1 else "sample"
    found.append(
        f"Scored {count:,} {unit} against {width:,} signatures, on {record['shared_genes']:,} of "
        f"their {record['signature_genes']:,} genes. The input was read as "
        f"{'log fold changes' if record['centring'] == 'none' and scale == 'logs' else scale}."
    )
    return found


def figures(result: Any, *, color_by: str | None = None) -> dict[str, Figure]:
    """The report's figures, by title, for a result of ``bulk``, ``cells`` or ``spots``."""
    view = View.of(result, color_by)
    return {figure.title: figure for figure in (*_ranked(view), *_heatmaps(view), *_maps(view))}


def _ranked(view: View) -> list[Figure]:
    ranking = view.summary.ranking
    if view.is_centred:
        spread = view.top(ranking["sd_z"], PROTEINS_SHOWN)
        caption = "Shuffled genes would give about 1."
        return [
            bars(
                "Proteins whose activity varies most",
                spread,
                value_title=f"standard deviation of z over {view.unit}",
                caption=caption,
            )
        ]
    up, down = view.top(ranking["mean_z"], 15), -view.top(-ranking["mean_z"], 10)
    both = pd.concat([up, down.iloc[::-1]])
    title = "z" if len(view.scores.obs) == 1 else f"mean z over {view.unit}"
    return [
        bars(
            "Most and least active proteins",
            both[~both.index.duplicated()],
            value_title=title,
        )
    ]


def _heatmaps(view: View) -> list[Figure]:
    summary, obs = view.summary, view.scores.obs
    if len(obs) == 1:
        return []
    top = summary.distinct.index[:PROTEINS_SHOWN]
    rows = thinned(len(summary.shown), SAMPLES_SHOWN)
    table, caption = summary.shown.iloc[rows][top], ""
    if len(rows) < len(obs):
        caption = f"A random {len(rows)} of {len(obs):,} {view.unit}."
    if summary.column:
        groups = np.asarray(obs[summary.column], dtype=object).astype(str)[summary.positions[rows]]
        table = table.set_axis(
            [f"{g}: {name}" for g, name in zip(groups, table.index, strict=True)]
        )
        table = table.iloc[np.argsort(groups, kind="stable")]
    style: dict[str, Any] = {"value_title": "z-score", "diverging": True}
    drawn = [
        heatmap(
            f"Activity in {view.unit}", table.T.set_axis(view.label(top)), caption=caption, **style
        )
    ]
    if len(table) > NAMES_SHOWN:
        # Too many to name, so each group's name marks its middle.
        middles = (
            {
                g: table.index[int(np.median(at))]
                for g, at in table.groupby(np.sort(groups)).indices.items()
            }
            if summary.column
            else {}
        )
        drawn[0].layout["xaxis"] |= {"tickvals": list(middles.values()), "ticktext": list(middles)}
        drawn[0].layout["height"] = 150 + 17 * len(top)
    if summary.by_group is not None:
        means = summary.by_group.loc[summary.distinct.index]
        means = means.loc[(means.max(axis=1) - means.min(axis=1)).nlargest(PROTEINS_SHOWN).index]
        style |= {"value_title": "mean z", "cell_format": ".1f" if means.shape[1] <= 12 else None}
        caption = "The proteins whose means differ most. This describes the groups; it is no test."
        drawn.insert(
            0,
            heatmap(
                f"Mean activity by {summary.column}",
                means.set_axis(view.label(means.index)),
                caption=caption,
                **style,
            ),
        )
    return drawn


def _unalike(scores: pd.DataFrame) -> pd.Index:
    """The first proteins whose maps would not repeat an earlier one."""
    correlation, chosen = scores.corr().to_numpy(), list[int]()
    for at in range(len(correlation)):
        if not (correlation[at, chosen] > ALIKE_MAPS).any():
            chosen.append(at)
    return scores.columns[chosen[:MAPS_SHOWN]]


def _maps(view: View, detected: np.ndarray | None = None) -> list[Figure]:
    if SPATIAL not in view.scores.obsm:
        return []
    summary, obs = view.summary, view.scores.obs
    points = np.asarray(view.scores.obsm[SPATIAL])[summary.positions, :2]
    slides = np.asarray(obs.get(INPUT_COLUMN, np.zeros(len(obs))))[summary.positions]
    style: dict[str, Any] = {"value_title": "z-score", "diverging": True}
    if len(points) < len(obs):
        style["caption"] = f"A random {len(points):,} of {len(obs):,} {view.unit}."
    top = _unalike(summary.shown[summary.distinct.index[:50]])
    drawn = [
        tissue_map(f"{label} over the tissue", points, slides, values=summary.shown[name], **style)
        for name, label in zip(top, view.label(top), strict=True)
    ]
    if detected is not None:
        caption = "A protein's map that looks like this one may only show sequencing depth."
        style = {"values": detected[summary.positions], "value_title": "genes", "caption": caption}
        drawn.append(tissue_map("Genes detected", points, slides, **style))
    return drawn


def warn_about_depth(view: View, detected: np.ndarray) -> None:
    """Say so if the leading scores mostly follow how many genes each cell or spot shows."""
    summary = view.summary
    depth = pd.Series(detected[summary.positions]).rank()
    scores = summary.shown[summary.distinct.index[:10]].reset_index(drop=True).rank()
    if len(depth) >= 30 and depth.nunique() > 1:
        correlation = scores.loc[:, scores.nunique() > 1].corrwith(depth).abs()
        if len(following := correlation.index[correlation > 0.5]):
            notices.warn(
                f"The scores of {listing(following)} follow the number of genes detected (Spearman "
                f"|r| up to {correlation.max():.2f}), so they may reflect sequencing depth or cell "
                "density. Raise --min-genes to see whether they hold."
            )


def page(view: View, genes: pd.DataFrame, detected: np.ndarray | None) -> Page:
    """The report of a run; ``genes`` says which of the signature's genes were used."""
    record = view.record
    caption = f"Samples up and down are those with an adjusted p-value below {SIGNIFICANT}."
    ranking = with_short_groups(view.summary.ranking.dropna(axis=1, how="all"))
    sections = [
        Section(
            "Ranked proteins",
            [*_ranked(view), Table("All proteins", ranking, caption, "ranking.tsv")],
        ),
    ]
    if heatmaps := _heatmaps(view):
        sections.append(Section("Heat maps", heatmaps))
    if maps := _maps(view, detected):
        note = "The proteins that vary most, less those whose map repeats an earlier one."
        sections.insert(0, Section("Tissue", [note, *maps]))
    overlap = (
        f"{record['shared_genes']:,} of the signature's {record['signature_genes']:,} genes "
        f"({genes['used'].mean():.0%}) were found in the input and used."
    )
    unused = Table(
        "Signature genes that were not used",
        genes[~genes["used"]].drop(columns="used"),
        file="genes.tsv",
    )
    sections.append(Section("Gene overlap", [overlap, *([] if genes["used"].all() else [unused])]))
    cautions = list(NULL_CAUTIONS)
    if view.is_centred:
        cautions.append(
            f"Scores are relative to the mean of these {view.unit}: a protein that is equally "
            "active in all of them scores 0, and scores from another run cannot be compared."
        )
    if record["signature_groups"] < view.scores.shape[1]:
        cautions.append(GROUP_CAUTION)
    published = PUBLISHED.get(record["published_signature"])
    citations = [published.citation] if published else []
    citations.append(FDR_CITATION)
    return Page("Secreted-protein activity", sections, _methods(record), cautions, citations)


def _methods(record: Record) -> str:
    rounds = record["parameters"].get("n_rand")
    if rounds is None:
        test = (
            "Z-scores use the exact mean and variance of each coefficient over all permutations "
            "of the genes, and two-sided p-values a Johnson SU law with the first four "
            "moments; p-values below 0.0001 are extrapolations."
        )
    elif rounds:
        test = f"Z-scores and two-sided p-values come from {rounds:,} permutations of the genes."
    else:
        test = "Coefficients were tested with the t-test that SecActPy uses for n_rand = 0."
    target = record.get("scale_factor", 1e6)
    logged = {
        "counts": f"Counts were scaled to total {target:,.0f} and transformed as log2(x + 1). ",
        "linear": "Values were transformed as log2(x + 1). ",
        "ratio": "Ratios were transformed as log2(x). ",
    }.get(record["scale"], "")
    within = (
        f" That mean was taken within each {record['center_within']}."
        if record.get("center_within")
        else ""
    )
    return (
        f"Activity was inferred with assaykit {record['assaykit']}. {logged}"
        f"{_BASELINES[record['centring']]}{within} Each profile was regressed on "
        f"{record['signature_groups']:,} signatures by ridge regression "
        f"(λ = {record['lambda']:g}), with both standardised over {record['shared_genes']:,} "
        f"shared genes. {test} P-values were adjusted within each profile (Benjamini-Hochberg)."
    )
