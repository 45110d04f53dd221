"""The report of ``communication`` in dissociated cells."""

from assaykit import __version__
from assaykit.activity.downstream.cell_communication import CellCommunication
from assaykit.activity.downstream.reports import shared
from assaykit.report.page import FDR_CITATION, Page, Section


def findings(result: CellCommunication) -> list[str]:
    senders, receivers = (int(t["significant"].sum()) for t in (result.senders, result.receivers))
    across = (
        f"across values of {result.group_by}"
        if result.group_by
        else "across cells, so the result is descriptive"
    )
    return [
        *shared.link_findings(result.table, result.fdr),
        f"Proteins that rise, counted in each cell type: {senders:,} in expression and "
        f"{receivers:,} in activity.",
        f"Tested {result.contrast}, {across}.",
    ]


def page(result: CellCommunication) -> Page:
    links = [*shared.link_maps(result.table, result.receivers["receiver"].unique(), "strength")]
    caption = "strength is the sender's log2 fold change × the receiver's z."
    listed = [shared.listed("Links", result, "table", caption)] * bool(len(result.table))
    ends = [
        shared.listed("Senders", result, "senders"),
        shared.listed("Receivers", result, "receivers"),
    ]
    cautions = [
        "A protein that a stimulus induces, as interferon does CXCL10, can look like the cause of "
        "the response that it is part of.",
        "A link joins two separate findings: one type expresses more of a protein, and another "
        "shows more of its activity. Dissociated cells cannot show that the two types meet.",
        shared.INFERRED,
    ]
    tests = (
        f"Both were tested across values of {result.group_by} with moderated t-tests"
        if result.group_by
        else "Senders were tested across cells with the Wilcoxon test, and receivers across random "
        "pools of cells with a moderated t-test"
    )
    methods = (
        f"Communication was inferred with assaykit {__version__}, comparing {result.contrast}. "
        "Senders have a log2 fold change above 0.2, a mean log expression above 2, and the gene in "
        f"over 10% of cells. Receivers have z > 2 for the change in their pseudobulk. {tests}, "
        f"one-sidedly, at a Benjamini-Hochberg FDR below {result.fdr:g}. A link's p-value "
        "combines the two by Fisher's method."
    )
    citations = [shared.SECACT_CITATION, "Smyth (2004). Stat Appl Genet Mol Biol 3:3."]
    sections = [Section("Links", [*links, *listed]), Section("Senders and receivers", ends)]
    return Page(
        "Communication between cell types",
        sections,
        methods,
        cautions,
        [*citations, FDR_CITATION],
    )
