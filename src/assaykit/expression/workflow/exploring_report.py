"""What ``expression explore`` says and shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assaykit.expression import figures
from assaykit.expression.overview import PCA_METHOD, Sketch
from assaykit.expression.study import Study
from assaykit.report.figures import histogram
from assaykit.report.page import FDR_CITATION, Page, Section, Table
from assaykit.stats.contingency import Association

CITATIONS = (
    "Welch (1947). The generalization of Student's problem when several different population "
    "variances are involved. Biometrika 34:28.",
    FDR_CITATION,
    "Mann and Whitney (1947). On a test of whether one of two random variables is stochastically "
    "larger than the other. Annals of Mathematical Statistics 18:50.",
)
SHOWN = {
    "log2_fold_change": "log2 fold change",
    "pvalue": "p",
    "padj": "q",
    "call": "call",
    "with_batch_log2_fold_change": "change with batch",
    "with_batch_padj": "q with batch",
    "point_biserial_r": "r",
    "auc": "AUC",
    "mann_whitney_padj": "rank q",
    "listed": "listed",
}


@dataclass(frozen=True)
class Exploration:
    """Everything that a run found. ``cut`` holds the thresholds of the volcano plot."""

    study: Study
    genes: pd.DataFrame
    cut: dict[str, Any]
    paired: bool
    labels: pd.Series
    batches: pd.Series | None
    association: Association | None
    gene_list: dict[str, Any] | None
    sketch: Sketch
    components: tuple[Any, Any]

    def groupings(self) -> dict[str, pd.Series]:
        """The label and the batch of the sketch's samples."""
        named = {"label": self.labels, "batch": self.batches}
        return {key: each.iloc[self.sketch.rows] for key, each in named.items() if each is not None}

    def class_names(self) -> list[str]:
        """The case and the control. A code such as 1 says little without its column's name."""
        names = self.genes.attrs["contrast"]
        is_code = all(
            len(name) < 3 or name.casefold() in ("true", "false", "yes") for name in names
        )
        return [f"{self.labels.name}={name}" if is_code else name for name in names]

    def sample_table(self) -> pd.DataFrame:
        points = self.components[0]
        table = pd.DataFrame(self.groupings()).assign(pc1=points[:, 0], pc2=points[:, 1])
        return table.rename_axis("sample")


def findings(found: Exploration) -> list[str]:
    genes, cut = found.genes, found.cut
    case, control = found.class_names()
    up, down = ((genes["call"] == call).sum() for call in ("up", "down"))
    said = [
        f"{up + down:,} of {genes['pvalue'].count():,} genes differ between {case} "
        f"({genes['n_case'].max():,} samples) and {control} ({genes['n_control'].max():,}): "
        f"{up:,} are higher in {case} and {down:,} lower, at |log2 fold change| > "
        f"{cut['fold_change']:g} and {figures.LETTERS[cut['by']]} < {cut['alpha']:g}"
        + (", within pairs." if found.paired else ".")
    ]
    if figures.checks_batch(genes, cut["by"]):
        tested = ["log2_fold_change", "padj"]
        adjusted = genes[[f"with_batch_{name}" for name in tested]].set_axis(tested, axis=1)
        lost, masked = (
            (figures.significant(each, **cut) != "").sum() - up - down
            for each in (genes[tested], adjusted)
        )
        ruled_out = f"that ruled out {lost:,} more" if lost else "none was lost to that"
        said.append(
            f"Calls must also hold with the batch in the model; {ruled_out}."
            + f" Another {masked:,} pass only with it (see the with_batch columns)." * bool(masked)
        )
    if (association := found.association) is not None and association.df:
        said.append(
            f"Association of batch and label, over {len(association.table):,} batches: Cramér's V "
            f"= {association.cramers_v:.2f} (χ² = {association.statistic:,.1f}, p = "
            f"{association.pvalue:.2g})."
        )
    if (listed := found.gene_list) is not None:
        said.append(
            f"The {listed['n_listed']:,} listed genes have a median |r| with the label of "
            f"{listed['median_listed']:.3f}, against {listed['median_others']:.3f} for the rest "
            f"(Mann-Whitney p = {listed['pvalue']:.2g})."
        )
    unknown_base = " Fold changes take them as log2; --log-base says otherwise."
    return [*said, found.study.describe_scale() + unknown_base * (not found.study.log_base)]


def explore_page(found: Exploration) -> Page:
    genes = found.genes
    # The smallest p-values of all may be batch effects.
    order = np.lexsort([genes["pvalue"], genes["call"] == ""])
    ranked = genes.iloc[order][[name for name in SHOWN if name in genes]]
    tests = {"t-test": genes["pvalue"]}
    tests |= {"with batch": genes["with_batch_pvalue"]} if "with_batch_t" in genes else {}
    sections = [
        Section(
            "Genes",
            [
                figures.volcano(genes, classes=found.class_names(), **found.cut),
                Table(
                    "Genes by p-value, called ones first",
                    ranked.rename(columns=SHOWN),
                    "r is the point-biserial correlation; AUC and rank q are Mann-Whitney's.",
                    "genes.tsv",
                ),
                histogram(
                    "Distribution of p-values",
                    tests,
                    x_title="p",
                    y_title="genes",
                    caption="Expect a peak at zero over a flat floor. Any other shape suggests a "
                    "hidden factor, or many genes that are barely expressed.",
                ),
            ],
        ),
        Section("Samples", _sample_items(found)),
    ]
    cautions = []
    if found.gene_list is not None:
        strength = genes["point_biserial_r"].abs()
        parts = {"other genes": strength[~genes["listed"]], "listed": strength[genes["listed"]]}
        figure = histogram("Listed genes and the rest", parts, x_title="|point-biserial r|")
        figure.layout["yaxis"] = {"title": {"text": "share of genes"}, "tickformat": ".0%"}
        for trace in figure.traces:
            trace["y"] = trace["y"] / max(trace["y"].sum(), 1)
        sections.append(Section("The gene list", [figure]))
        cautions.append("Genes correlate, so the gene list's p-value is smaller than it should be.")
    if found.study.scale == "counts":
        cautions.append(
            "Counts were scaled by each sample's total over the genes in this file. With only a "
            "few samples in each class, a model of counts (DESeq2, edgeR) has more power."
        )
    if found.cut["by"] == "pvalue":
        cautions.append("Calls use raw p-values, so they do not control the false discovery rate.")
    case, control = found.class_names()
    return Page(
        f"Genes in {case} against {control}", sections, _methods(found), cautions, CITATIONS
    )


def _sample_items(found: Exploration) -> list[Any]:
    items: list[Any] = [
        figures.components(
            f"PCA by {groups.name}", *found.components, groups, caption=found.sketch.describe()
        )
        for groups in found.groupings().values()
    ]
    if found.association is not None:
        items.append(figures.composition(found.association.table))
    return items


def _methods(found: Exploration) -> str:
    test = "a paired t-test" if found.paired else "Welch's t-test"
    text = (
        f"{found.study.describe_scale()} Each gene was tested with {test}, the point-biserial "
        "correlation and the Mann-Whitney U test, all two-sided. The fold change is the difference "
        "of mean log2 values, and q-values are Benjamini and Hochberg's (padj)."
    )
    if "with_batch_t" in found.genes:
        terms = "label, pair and batch" if found.paired else "label and batch"
        text += f" The test with batch is the label's t-test in a linear model of {terms}."
    text += f" {PCA_METHOD}"
    if found.association is not None:
        text += " Batch and label were compared by Pearson's χ², without continuity correction."
    return text
