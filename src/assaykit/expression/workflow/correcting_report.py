"""What ``expression correct`` says and shows."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from assaykit.compute.backend import CPU
from assaykit.compute.blocks import run_blocks
from assaykit.errors import listing
from assaykit.expression import figures
from assaykit.expression.batch.adjusting import Lines, corrected_block
from assaykit.expression.batch.design import Annotations, Design
from assaykit.expression.batch.model import Correction
from assaykit.expression.overview import PCA_METHOD, Sketch
from assaykit.expression.study import Study
from assaykit.io.runs import Run
from assaykit.report.page import Page, Section, Table
from assaykit.stats.contingency import chi_square

COMBAT_CITATION = (
    "Johnson WE, Li C, Rabinovic A (2007). Adjusting batch effects in microarray expression data "
    "using empirical Bayes methods. Biostatistics 8:118. doi:10.1093/biostatistics/kxj037"
)
CITATIONS = (
    COMBAT_CITATION,
    "Nygaard, Rødland and Hovig (2016). Methods that remove batch effects while retaining group "
    "differences may lead to exaggerated confidence in downstream analyses. Biostatistics 17:29.",
)


@dataclass(frozen=True)
class Effect:
    """A study's sketch ``before`` and ``after``, and the variance between each grouping's groups.

    ``groupings`` holds the batch and, where there are any, the cohort and the label.
    """

    sketches: dict[str, Sketch]
    groupings: dict[str, pd.Series]
    variance: pd.DataFrame


def measure_effect(
    before: Sketch, plan: tuple[Design, Lines], samples: Annotations, labels: pd.Series | None
) -> Effect:
    design, lines = plan
    values = corrected_block(before.values, design[before.rows], lines.of_genes(before.genes), CPU)
    after = replace(before, values=values)
    named = {"batch": samples.batch, "cohort": samples.cohort, "label": labels}
    groupings = {k: g for k, g in named.items() if g is not None and g.name is not None}
    if labels is not None and labels.name == samples.cohort.name:
        del groupings["cohort"]
    # What the model keeps on purpose still separates batches, and is not counted as theirs.
    kept = [
        groups
        for role, groups in groupings.items()
        if role != "batch" and groups.name in (samples.cohort.name, *samples.covariates)
    ]
    rows = []
    for role, groups in groupings.items():
        beyond = kept if role == "batch" else []
        was, chance = before.variance_between(groups, beyond)
        name = groups.name + (f" within {beyond[0].name}" if beyond else "")
        rows.append((role, name, was, after.variance_between(groups, beyond)[0], chance))
    variance = pd.DataFrame(rows, columns=["role", "column", "before", "after", "chance"])
    return Effect({"before": before, "after": after}, groupings, variance.set_index("role"))


def findings(
    study: Study, model: Correction, effect: Effect, name: str, *, is_saved: bool
) -> list[str]:
    shares = [
        f"by {factor} went from {row['before']:.1%} to {row['after']:.1%}"
        for factor, row in _named_shares(effect).iterrows()
        if row["chance"]
    ]
    n, n_batches = len(study.samples), effect.groupings["batch"].nunique()
    done = (
        f"{'The saved model' if is_saved else 'ComBat'} corrected {len(study.genes):,} genes in "
        f"{n:,} sample{'s' * (n > 1)} from {n_batches:,} batch{'es' * (n_batches > 1)}, "
        f"into {name}. {_covariates(model)}"
    )
    said = [f"The variance explained {', and '.join(shares)}."] if shares else []
    return [*said, done.strip(), study.describe_scale()]


def _named_shares(effect: Effect) -> pd.DataFrame:
    columns = effect.variance["column"].items()
    return effect.variance.set_axis([c if c.startswith(r) else f"{r} ({c})" for r, c in columns])


def _covariates(model: Correction) -> str:
    coded = model.layout.categorical_names
    kinds = [
        f"{name} ({'categories' if name in coded else 'a straight line'})"
        for name in model.layout.covariate_names
    ]
    return f"It kept the effects of {', '.join(kinds)}." if kinds else ""


def correct_page(
    run: Run, study: Study, model: Correction, effect: Effect, retained: pd.Series | None
) -> Page:
    """The page. The coordinates that it plots are also added to the run's files."""
    before = effect.sketches["before"]
    views = dict(
        zip(effect.sketches, run_blocks(Sketch.components, effect.sketches.values()), strict=True)
    )
    groupings = {role: groups.iloc[before.rows] for role, groups in effect.groupings.items()}
    coordinates = {
        f"pc{axis + 1}_{stage}": points[:, axis]
        for stage, (points, _) in views.items()
        for axis in (0, 1)
    }
    run.write_table("pca.tsv", pd.DataFrame(groupings).assign(**coordinates).rename_axis("sample"))
    shares = _named_shares(effect)
    caption = "Chance is the share that groups of these sizes would take if drawn at random."
    plots = [
        figures.components(f"{stage.capitalize()}, by {groups.name}", *view, groups)
        for groups in groupings.values()
        for stage, view in views.items()
    ]
    sections = [
        Section(
            "Before and after",
            [figures.variance_shares(shares, caption=f"{caption} {before.describe()}"), *plots],
        ),
        Section("Batches", _batch_items(model, effect, retained)),
    ]
    cautions = [
        "Tests on corrected values give p-values that are too small. For differential expression, "
        "run expression explore with --batch on the uncorrected matrix.",
        "Batches will look mixed after ComBat even if they differed for biological reasons.",
    ]
    if "label" not in groupings:
        cautions.append("No --label was given, so nothing checked that biology survived.")
    return Page("Batch correction", sections, _methods(study, model), cautions, CITATIONS)


def _batch_items(model: Correction, effect: Effect, retained: pd.Series | None) -> list[Any]:
    items: list[Any] = []
    if "label" in effect.groupings:
        association = chi_square(effect.groupings["batch"], effect.groupings["label"])
        if association.df:
            figure = figures.composition(association.table)
            figure.caption += f" Cramér's V between batch and label is {association.cramers_v:.2f}."
            if retained is not None:
                figure.caption += (
                    f" About {retained.min().clip(0, 1):.0%} or more of each class's "
                    "difference survives correction."
                )
            items.append(figure)
    batches = model.batches().sort_values("rms_shift", ascending=False)
    caption = (
        "rms_shift is how far a batch's genes were moved, in log units; mean_scale is the factor "
        "that its spread was multiplied by."
    )
    items.append(Table("What was done to each batch", batches, caption, "batches.tsv"))
    if len(unadjusted := model.unadjusted()):
        items.append(Table("Genes left unadjusted", unadjusted, file="unadjusted_genes.tsv"))
    return items


def _methods(study: Study, model: Correction) -> str:
    method = model.method
    text = [
        study.describe_scale(),
        f"Batch {'means' if method.mean_only else 'means and variances'} were removed by ComBat "
        f"with {'' if method.parametric else 'non-'}parametric empirical Bayes priors"
        + (", separately in each cohort." if model.layout.has_cohorts else "."),
        _covariates(model),
    ]
    if method.reference is not None:
        text.append(f"The batch {listing([method.reference])} was the reference, and is unchanged.")
    if method.match_sva:
        text.append("One-sample batches and constant genes were handled as in sva 3.46.")
    return " ".join(filter(None, [*text, PCA_METHOD]))
