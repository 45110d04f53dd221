"""The report of ``patterns``."""

from assaykit import __version__
from assaykit.activity.downstream.patterns import Patterns
from assaykit.activity.downstream.reports import shared
from assaykit.activity.downstream.tissue import MIN_CORRELATION
from assaykit.activity.maps import tissue_map
from assaykit.activity.summary import SIGNIFICANT
from assaykit.report.figures import heatmap
from assaykit.report.page import FDR_CITATION, Page, Section

PATTERNS_SHOWN = 12
PROTEINS_SHOWN = 8
EXPLORATORY_FDR = 0.2


def _members(result: Patterns, number: int) -> list[str]:
    names = result.table.loc[result.table["pattern"].eq(number).fillna(False), "protein"]
    return list(result.weights.loc[names].iloc[:, number - 1].nlargest(len(names)).index)


def _listed(names: list[str], count: int) -> str:
    more = f" and {len(names) - count} more" if len(names) > count else ""
    return ", ".join(names[:count]) + more if names else "no protein of its own"


def findings(result: Patterns) -> list[str]:
    (kept, count), tested = result.weights.shape, result.table.dropna(subset="pvalue")
    lead = (
        f"{kept:,} of {len(tested):,} proteins are active where neighbours express them, beyond "
        f"what sequencing depth explains (FDR {result.fdr:g})"
        + (f", in {count} pattern{'s' * (count > 1)}." if kept else ", so no pattern is shown.")
    )
    if kept and result.fdr > SIGNIFICANT:
        lead = f"Exploratory: {lead} Up to {result.fdr:.0%} of them are expected by chance."
    found = [f"Pattern {n}: {_listed(_members(result, n), 5)}." for n in range(1, count + 1)]
    found = found[:PATTERNS_SHOWN]
    weaker = ((tested["padj"] < EXPLORATORY_FDR) & (tested["r"] > MIN_CORRELATION)).sum()
    if weaker > max(2 * kept, 1):
        found.append(
            f"A few large regions are weak evidence. To explore the {weaker:,} proteins that pass "
            f"at FDR {EXPLORATORY_FDR}, use --fdr {EXPLORATORY_FDR}; more slides would test them."
        )
    return [lead, *found, shared.neighbourhood(result.geometry)]


def page(result: Patterns) -> Page:
    table, weights, sections = result.table, result.weights, []
    numbers = range(1, min(weights.shape[1], PATTERNS_SHOWN) + 1)
    if numbers:
        maps = [
            tissue_map(
                f"Pattern {number}",
                *shared.coordinates(result.spots),
                values=result.spots[weights.columns[number - 1]],
                value_title="strength",
                caption=f"{_listed(_members(result, number), PROTEINS_SHOWN)}.",
            )
            for number in numbers
        ]
        shown = [name for n in numbers for name in _members(result, n)[:PROTEINS_SHOWN]]
        others = weights.drop(index=table.loc[table["pattern"].notna(), "protein"])
        shown += list(others.max(axis=1).nlargest(PROTEINS_SHOWN).index)
        caption = "A protein belongs to a pattern if its weight there is twice any other."
        loadings = heatmap("Weights", weights.loc[shown].T, value_title="weight", caption=caption)
        sections.append(Section("Patterns", [*maps, loadings]))
    rows = table.dropna(subset="pvalue").assign(name=lambda rows: rows["protein"])
    x_title = "Spearman r of activity with neighbours' expression, given depth"
    volcano = shared.volcano("Activity beside expression", rows, rows["r"], x_title, result.fdr)
    volcano.half_width = False
    caption = "effective_n is the number of independent spots that the two fields are worth."
    sections.append(
        Section("Proteins", [volcano, shared.listed("Tests", result, "table", caption)])
    )
    cautions = [
        "Neighbouring spots are alike, so a slide holds far fewer independent observations than "
        "spots. One large region or one gradient is weak evidence however clear it looks; "
        "repeated niches and more slides are strong evidence.",
        shared.SHARED_REGIONS,
        shared.INFERRED,
    ]
    methods = (
        f"Signalling patterns were found with assaykit {__version__}. Each protein's activity, "
        "max(z, 0), was correlated with its log-normalised expression summed over neighbours with "
        f"Gaussian weights (σ = {result.geometry['radius_um'] / 2:g} µm). "
        f"{shared.neighbourhood(result.geometry)} {shared.SHIFT_METHOD} The activity of proteins "
        f"with r > {MIN_CORRELATION} and a Benjamini-Hochberg FDR below {result.fdr:g} was "
        "factorised by non-negative matrix factorisation."
    )
    citations = [shared.SECACT_CITATION, shared.SHIFT_CITATION, FDR_CITATION]
    return Page("Signalling patterns", sections, methods, cautions, citations)
