"""What each command's report says."""

from itertools import compress

import numpy as np
import pandas as pd

from assaykit.epistasis import figures
from assaykit.epistasis.conversion import Conversion
from assaykit.epistasis.model import Model
from assaykit.epistasis.scoring import Scores
from assaykit.epistasis.tables import pearson
from assaykit.report.figures import histogram
from assaykit.report.page import FDR_CITATION, Page, Section, Table

HADDOX = (
    "Haddox HK, Galloway JG, Dadonaite B, Bloom JD, Matsen FA, DeWitt WS (2023). Jointly modeling "
    "deep mutational scans identifies shifted mutational effects among SARS-CoV-2 spike homologs. "
    "bioRxiv, doi:10.1101/2023.07.31.551037."
)
DADONAITE = (
    "Dadonaite B, Crawford KHD, et al. (2023). A pseudovirus system enables deep mutational "
    "scanning of the full SARS-CoV-2 spike. Cell 186:1263."
)
SMYTH = (
    "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential "
    "expression in microarray experiments. Statistical Applications in Genetics and Molecular "
    "Biology 3:3."
)
UNSHOWN = ["site", "mutant", "p"]
CLIPPED = 0.08  # The share of scores at one limit from which shifts are measurably stretched.


def _is_single_mutants(model: Model) -> bool:
    return model.settings.link == "identity" and model.encode(model.variants).sizes.max() == 1


def _effect_findings(model: Model) -> list[str]:
    variants, effects = model.variants, model.mutations["beta"].count()
    # Each single mutant has a parameter of its own, so their r of 1 would say nothing.
    singles = _is_single_mutants(model)
    r = pearson(variants["predicted_score"].to_numpy(), variants["func_score"].to_numpy())
    findings = [
        f"The effects of {effects:,} mutations are their single mutants' differences in score."
        if singles
        else f"The effects of {effects:,} mutations explain the {len(variants):,} distinct "
        f"variants that were fitted with Pearson r = {r:.3f}."
    ]
    if len(model.agreement):
        between = model.agreement.query("quantity == 'beta'")["pearson_r"].mean()
        if np.isfinite(between):
            findings.append(f"Replicates agree on the effects with Pearson r = {between:.3f}.")
    return findings


def fit_findings(model: Model, q: float) -> list[str]:
    findings, others = [], model.encoding.conditions[1:]
    if model.withheld:
        findings.append(f"No shift can be called: {model.withheld}.")
    elif others:
        shifts = model.shifts()
        counts = shifts.loc[shifts["q"] < q, "condition"].value_counts()
        split = ", ".join(f"{n:,} in {name}" for name, n in counts.head(6).items())
        findings.append(
            f"{counts.sum():,} of {shifts['q'].count():,} testable shifts from {model.reference} "
            f"are called at q < {q:g}" + (f" ({split})." if split and len(others) > 1 else ".")
        )
        sites = shifts.loc[shifts["q"] < q, "site"].value_counts(sort=False).nlargest(5)
        if len(sites := sites[sites > 1]):
            listed = ", ".join(f"{site} ({n})" for site, n in sites.items())
            findings.append(f"The sites with the most calls are {listed}.")
    findings += _effect_findings(model)
    settings = [f"lasso {model.lasso:g}"] * bool(others) + [f"ridge {model.ridge:g}"]
    if model.settings.link != "identity":
        settings.append(f"α {model.alpha:.3g}" + " (at its bound)" * model.alpha_at_bound)
    state = "converged" if model.converged else "did not converge"
    return [*findings, f"The fit {state}, with {', '.join(settings)}."]


def _fit_cautions(model: Model) -> list[str]:
    cautions = []
    if len(model.encoding.conditions) > 1:
        cautions.append(
            "Judge a shift by its q-value. The lasso leaves many shifts above zero by chance, and "
            "shrinks the real ones."
        )
        if len(model.replicates) == 1:
            cautions.append(
                "There is one replicate, so anything that differs between the libraries, and not "
                "just between the conditions, can look like a shift."
            )
        if _is_single_mutants(model):
            cautions.append(
                "With single mutants alone, a less stable wildtype or a stronger selection in one "
                "condition makes many mutations shift together."
            )
    if model.alpha_at_bound:
        cautions.append(
            "The curve's height α is at its bound: the scores do not show the upper plateau. The "
            "order of effects and the calls hardly depend on α, but their size does, so compare "
            "beta and shift only between fits with the same α."
        )
    scores = model.variants["func_score"]
    share = max((scores == scores.min()).mean(), (scores == scores.max()).mean())
    if share > CLIPPED and len(scores) > 100 and model.settings.link != "identity":
        cautions.append(
            f"{share:.0%} of the scores sit at one limit, as clipped scores do. The curve bends to "
            "it, which stretches all effects and shifts by more than their errors. The calls hold. "
            "For true sizes, fit unclipped scores (--clip none) or the counts (--loss counts)."
        )
    if model.settings.offsets == "free":
        cautions.append(
            "The wildtypes do not score 0, so each condition's wildtype score was fitted; see "
            "the table of conditions."
        )
    if len(model.encoding.conditions) > figures.MOST_CONDITIONS + 1:
        cautions.append(
            f"Figures of shifts show the {figures.MOST_CONDITIONS} conditions with the most calls; "
            "the tables hold all."
        )
    return cautions


def _fit_methods(model: Model) -> str:
    loss = (
        "the negative binomial likelihood of the counts after selection"
        if model.loss == "counts"
        else f"each condition's mean Huber loss (δ = {model.settings.huber_delta * model.unit:.3g})"
    )
    text = (
        f"A variant's score was modelled by the {model.settings.link} link on the sum of its "
        f"mutations' effects (Haddox et al. 2023). The fit used {loss} and a ridge of "
        f"{model.ridge:g}, and ran by block coordinate descent to a KKT residual of "
        f"{model.kkt_residual:.1e}."
    )
    if model.settings.centred:
        text += " As the data are sparse, the ridge pulled each effect towards its kind's mean."
    if model.unit != 1:
        text += f" Scores were divided by {model.unit:.4g} for the fit."
    if len(model.selection):
        names = (
            name.replace("alpha_bound", "bound on α")
            for name in model.selection["setting"].unique()
        )
        text += f" Chosen on held-out distinct variants: the {', the '.join(names)}."
    if len(model.encoding.conditions) > 1:
        text += f" Shifts from {model.reference} had a lasso weight of {model.lasso:g}."
        if not model.withheld:
            text += (
                " Differences of mean scores were tested against the scatter between replicates, "
                "moderated across mutations (Smyth 2004)"
                if _is_single_mutants(model)
                else " The penalties' bias was taken out of the curve and then out of each shift, "
                "by one Newton step each, and shifts were tested against their standard errors"
            )
            text += ", with Benjamini-Hochberg q-values over all conditions."
    if len(model.replicates) > 1:
        text += " Replicates were fitted apart with the same settings, then combined."
    return text


def _shift_table(model: Model, q: float) -> list[Table]:
    if model.withheld:
        return []
    caption = (
        "debiased_shift ± se is the estimate, and shift the lasso's shrunk value; beta is the "
        "effect in the reference. times_seen counts the variants with the mutation."
    )
    if len(calls := model.calls(q)):
        return [Table("Called shifts", calls.drop(columns=UNSHOWN), caption, "shifts.tsv")]
    nearest = model.shifts().head(5).drop(columns=UNSHOWN)
    return [Table("None is called; these come nearest", nearest, caption, "mutations.tsv")]


def fit_page(model: Model, q: float) -> Page:
    effect_profile, *shift_profile = figures.site_profiles(model, q)
    sections = []
    if len(model.encoding.conditions) > 1:
        items: list = [*_shift_table(model, q), *shift_profile, *figures.shift_maps(model, q)]
        note = (
            "A shift is a mutation's effect in another condition, less its effect in "
            f"{model.reference}. A negative shift means that it does more harm there."
        )
        sections.append(Section("Shifts", [note, *items]))
    note = (
        "Effects (beta) are differences in score."
        if model.settings.link == "identity"
        else "Effects (beta) are on the latent scale, where those of a variant's mutations add up. "
        "The curve under 'The fit' turns their sum into a score."
    )
    sections.append(Section("Shared effects", [note, effect_profile, figures.mutation_map(model)]))
    # Single mutants are fitted exactly, so their curve and their r would say nothing.
    conditions = Table("Conditions", model.conditions, file="conditions.tsv")
    drawn = [] if _is_single_mutants(model) else figures.fit_figures(model)
    sections.append(Section("The fit", [*drawn, conditions]))
    if len(model.replicates) > 1:
        caption = "same_sign is the share of the shifts called in either that agree in direction."
        shown = model.agreement.dropna(axis=1, how="all")
        if "same_sign" not in shown:
            shown, caption = shown.loc[:, ~shown.columns.str.startswith("called")], ""
        agreement = Table("Agreement", shown, caption, "agreement.tsv")
        sections.append(Section("Replicates", [*figures.replicate_figures(model, q), agreement]))
    if len(model.selection):
        tried = Table(
            "Settings tried", model.selection.dropna(axis=1, how="all"), file="selection.tsv"
        )
        sections.append(Section("Choice of settings", [*figures.lasso_figures(model), tried]))
    citations = [HADDOX]
    if len(model.encoding.conditions) > 1 and not model.withheld:
        citations += [FDR_CITATION, SMYTH] if _is_single_mutants(model) else [FDR_CITATION]
    return Page(
        "Mutation effects and shifts",
        sections,
        _fit_methods(model),
        _fit_cautions(model),
        citations,
    )


def clipping(scores: Scores) -> str:
    return "clipped to [{:g}, {:g}]".format(*scores.limits) if scores.limits else "not clipped"


def score_page(scores: Scores, min_count: float) -> Page:
    variants, drawn = scores.variants, []
    keys = [key for key in ("condition", "replicate") if key in variants]
    varied = [variants[key].nunique() > 1 for key in keys]
    for names, own in list(variants.groupby(keys))[: figures.MOST_CONDITIONS]:
        text = own["aa_substitutions"].astype("string[pyarrow]")
        stop = text.str.contains(r"\*(?: |$)")
        kinds = {"missense": ~stop & (text != ""), "with a stop": stop}
        drawn.append(
            histogram(
                ", ".join(compress(map(str, names), varied)) or "Scores",
                {kind: own.loc[rows, "func_score"] for kind, rows in kinds.items() if rows.any()},
                x_title="log2 enrichment relative to the wildtype",
                y_title="variants",
                caption="If the selection worked, variants with a stop score low.",
                half_width=True,
            )
        )
    methods = (
        "Within each library and selection, a row's score is the log2 ratio of its reads after and "
        "before selection, less the wildtype's, with a pseudocount of 0.5 (Dadonaite et al. 2023). "
        f"Rows needed {min_count:g} reads before selection. "
        f"Scores were {clipping(scores)}. "
        "Identical variants were averaged within each condition and replicate."
    )
    shown = scores.selections.drop(columns=[k for k, v in zip(keys, varied, strict=True) if not v])
    shown = shown.rename(
        columns=lambda name: name.removesuffix("_reads") if "wildtype" in name else name
    )
    selections = Table("Selections", shown, file="selections.tsv")
    return Page(
        "Functional scores", [Section("Scores", [*drawn, selections])], methods, (), [DADONAITE]
    )


def predict_page(predictions: pd.DataFrame) -> Page:
    groups = list(predictions.groupby("condition")["predicted_score"])[: figures.MOST_CONDITIONS]
    items = [
        histogram("Predicted scores", dict(groups), x_title="predicted score", half_width=True)
    ]
    if "func_score" in predictions:
        caption = "This is a fair test only of variants that the model was not fitted to."
        items.append(figures.observed_against_predicted(predictions, caption))
    caption = (
        "latent is the sum of the wildtype's latent and the mutations' effects, which the curve "
        "turns into predicted_score. A row without substitutions is the wildtype."
    )
    table = Table("Variants", predictions, caption, "predictions.tsv")
    methods = (
        "Each prediction applies the model's curve to the sum of the variant's mutation effects "
        "(Haddox et al. 2023). A mutation seen only in other conditions has the shared effect, and "
        "a variant with an unknown mutation has no prediction."
    )
    return Page(
        "Predicted scores", [Section("Predictions", [*items, table])], methods, (), [HADDOX]
    )


def convert_page(conversion: Conversion) -> Page:
    caption = (
        "D_d = θ_bias + θ_scale·σ(φ_wt) is the wildtype's score in the 0.4.0 form. "
        "huber_without_offset is the loss in multidms's current form, which has no D_d."
    )
    table = (
        conversion.conditions.set_index("condition").T.rename_axis("quantity").astype(np.float64)
    )
    sections = [Section("The two forms", [Table("By condition", table, caption, "conditions.tsv")])]
    if len(conversion.variants):
        figure = figures.observed_against_predicted(conversion.variants, "")
        example = Table(
            "One variant, worked through", conversion.example, file="example.tsv", half_width=True
        )
        sections.append(Section("On the variants", [example, figure]))
    methods = (
        "multidms 0.4.0 predicts θ_scale·σ(φ) + θ_bias (Haddox et al. 2023); the current form "
        "predicts α(σ(φ) − σ(φ_wt)) + D_d. The map is β_d = β + Δ_d, β0_d = φ_wt − x_wt·β_d and "
        f"α = θ_scale = {conversion.model.alpha:g}, with θ_bias = {conversion.theta_bias:.6g}. "
        "Losses are mean Huber losses (δ = 1) over distinct variants."
    )
    cautions = ["Ridge penalties differ between the forms, so their objectives are not comparable."]
    return Page("Conversion from multidms 0.4.0", sections, methods, cautions, [HADDOX])
