"""The cautions, methods and citations of a spatial report."""

from assaykit.spatial.cohort import Cohort
from assaykit.spatial.labelling import Labelling
from assaykit.spatial.options import IMAGE_FAMILIES
from assaykit.spatial.profiles import DIAGRAM_FAMILIES

MODEL_CITATION = (
    "Bhaskar D, Zhang WY, Volkening A, Sandstede B, Wong IY (2023). Topological data analysis of "
    "spatial patterning in heterogeneous cell populations: clustering and sorting with "
    "varying cell-cell adhesion. npj Syst Biol Appl 9:43."
)
CITATIONS = (
    "Adams H et al. (2017). Persistence images: a stable vector representation of persistent "
    "homology. JMLR 18(8):1.",
    MODEL_CITATION,
    "Cultrera di Montesano S, Draganov O, Edelsbrunner H, Saghafian M (2022). Chromatic alpha "
    "complexes. arXiv:2212.03128.",
    "Wagner H, Arustamyan N, Wheeler M, Bubenik P (2024). Mixup barcodes: quantifying "
    "geometric-topological interactions between point clouds. arXiv:2402.15058.",
)
_FAMILIES = {
    "mixup": "mixup barcodes in both directions (Wagner et al. 2024), against label shuffles",
    "rips": "twelve statistics of each Vietoris-Rips diagram of either set and of both",
    "chromatic": "twelve statistics of each diagram of the chromatic alpha six-pack (Cultrera di "
    "Montesano et al. 2022)",
    "rips_sixpack": "twelve statistics of each diagram of the Rips six-pack",
    "scalars": "six scalars of the territory of each set",
    "radial": "cumulative pair counts (Bhaskar et al. 2023)",
    "pair_correlation": "the pair correlation function, with translation edge correction",
    "angular": "the distribution of directions between cells",
} | {
    name: f"persistence images of the {family.replace('_', ' ')} diagrams (Adams et al. 2017)"
    for name, family in IMAGE_FAMILIES.items()
}
FAMILY_MEANINGS = {
    "composition": "Cell counts and type fractions, without positions",
    "mixup": "How much of one set's gaps and rings the other set closes",
    "scalars": "The area, patches and border of each set's territory",
    "rips": "Sizes of the gaps between clusters, and of rings of cells",
    "chromatic": "How one set's gaps and rings change when the other is added",
    "rips_sixpack": "As chromatic, from distances between cells in place of discs",
    "radial": "Pairs of cells within each distance",
    "pair_correlation": "Pairs of cells at each distance, relative to random placement",
    "angular": "Directions between cells",
} | {name: f"The bars of {family}, as pictures" for name, family in IMAGE_FAMILIES.items()}
_SCALAR_MEANINGS = {
    "void_fraction": "the share of the image outside the territory of {one}",
    "n_clusters": "the number of separate patches of {one}",
    "interface_length": "the length of the border of the territory of {one}",
    "nnd_mean": "the mean distance between neighbouring patches of {one}",
    "nnd_var": "the variance of the distance between neighbouring patches of {one}",
    "g_integral": "the clumping of {one}: the area under its pair correlation",
}
_DIAGRAM_MEANINGS = {
    "domain": "in {one}",
    "codomain": "in both sets together",
    "image": "in {one} that survive adding {other}",
    "kernel": "in {one} that {other} closes",
    "cokernel": "that adding {other} to {one} creates",
    "relative": "in which {one} differs from both sets together",
}
_STATISTIC_WORDS = {"sd": "spread of", "max": "greatest", "min": "least", "sum": "total"}
_BAR_WORDS = {"length": "size", "birth": "scale of opening", "death": "scale of closing"}


def meaning(feature: str, cohort: Cohort) -> str:
    """What a feature measures, as a phrase that names the sets."""
    family, *parts = feature.split(".")
    if family not in ("scalars", *DIAGRAM_FAMILIES):
        return FAMILY_MEANINGS[family][0].lower() + FAMILY_MEANINGS[family][1:]
    own = (pair for pair in cohort.pairs if feature.startswith(f"{family}.{pair.name}."))
    pair = next(own, cohort.pairs[0])
    side = parts[{"scalars": -2, "mixup": -3, "rips": -3}.get(family, -4)]
    one, other = pair.directions[side == "b"]
    if family == "scalars":
        one = ".".join(parts[:-1]) if len(cohort.pairs) > 1 else one
        return _SCALAR_MEANINGS[parts[-1]].format(one=one)
    bars = {"h0": "gaps", "h1": "rings"}.get(parts[-2], "shells")
    if family == "mixup":
        return f"how much of the {bars} in {one} is closed by {other}"
    diagram = parts[-3] if family != "rips" else "codomain" if side == "all" else "domain"
    quantity, _, statistic = parts[-1].partition("_")
    statistic = _STATISTIC_WORDS.get(statistic, statistic).replace("entropy", "evenness of")
    amount = f"{statistic} {_BAR_WORDS[quantity]}" if statistic else "number"
    return f"the {amount} of the {bars} " + _DIAGRAM_MEANINGS[diagram].format(one=one, other=other)


def methods(cohort: Cohort) -> str:
    """A paragraph for a paper's methods."""
    first = cohort.pairs[0]
    sets = f"the sets {first.a_name!r} and {first.b_name!r}"
    if cohort.options.value is not None:
        sets += f" (above {cohort.options.threshold:g}, or not)"
    measured = ["cell counts and type fractions", *(_FAMILIES[name] for name in cohort.families)]
    unit = (
        "Lengths are in the unit of the coordinates."
        if cohort.options.is_classic
        else f"Lengths were divided by the cell spacing, {cohort.spacing:.4g}."
    )
    return (
        f"For {sets if len(cohort.pairs) == 1 else 'every pair of cell types'} in each sample, "
        f"assaykit computed: {'; '.join(measured)}. Persistent homology is exact, with "
        f"coefficients modulo 2. {unit} Samples with fewer than {cohort.options.min_cells} cells "
        "in either set have missing spatial features."
    )


def cautions(cohort: Cohort, labelling: Labelling | None, *, scored: bool) -> list[str]:
    """What could make the findings wrong."""
    found = [
        "Holes in the tissue, folds and the shape of an image change the diagrams and curves, as "
        "do errors in cell segmentation and typing. Look at the cells below."
    ]
    if cohort.survey.pitches:
        found.append(
            "The samples are grids of spots. A set that holds most spots has almost no gaps, so "
            "its mixup ratio is noisy or missing: read that of the rarer set."
        )
    elif len(cohort.samples) > 1:
        found.append("All samples are taken to share one unit of length.")
    if labelling is not None and labelling.groups is None and not scored:
        found.append(
            "Samples were treated as independent. If several come from one patient, the p-values "
            "are too small: name that column with --group-by."
        )
    if labelling is not None and labelling.batches is not None:
        found.append(
            f"The scores compare samples within each {labelling.batches.name!r}, but the tests of "
            "single features do not."
        )
    if scored and not cohort.options.is_classic and cohort.options.spacing is None:
        found.append(
            "The cell spacing was measured on all samples, without their labels. It sets the radii "
            "of the curves and scalars; to fix it beforehand, pass --spacing."
        )
    return found
