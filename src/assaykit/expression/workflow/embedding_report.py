"""The reports of ``expression embed`` and ``expression run``."""

import pandas as pd

from assaykit.errors import listing
from assaykit.expression.workflow.correcting_report import COMBAT_CITATION
from assaykit.expression.workflow.embedded import Embedding
from assaykit.expression.workflow.fitting import AUTOENCODER, PCA
from assaykit.expression.workflow.prepared import Prepared
from assaykit.expression.workflow.recipe import Recipe
from assaykit.report import figures
from assaykit.report.figure import GREY, Figure
from assaykit.report.page import Page, Section, Table
from assaykit.validation import SCORE_CITATIONS, score_cautions, score_methods, score_sections
from assaykit.validation.projections import VIEWS

_MEASURES = {
    "neighbor_recall": ("Neighbour recall", "higher", "Nearest neighbours that stay nearest"),
    "trustworthiness": ("Trustworthiness", "higher", "1 when no far sample becomes a neighbour"),
    "distance_correlation": ("Distance correlation", "higher", "Spearman's, over all pairs"),
    "h0_distance": ("H0 distance", "lower", "Change in the scales at which clusters merge"),
    "reconstruction_mse": ("Reconstruction error", "lower", "Mean squared error over all genes"),
}
_METRICS = {"euclidean": "Euclidean", "cosine": "cosine", "pearson": "Pearson"}
_LOSSES = {
    "neighbors": "the KL divergence between soft neighbourhoods",
    "distance": "the squared difference of normalised distances",
    "topoae": "the squared difference of spanning-tree edges (Moor et al. 2020)",
    "coast": "a debiased Sinkhorn divergence between neighbourhoods (COAST; Feydy et al. 2019)",
}
# Each is listed if the methods paragraph names its first author.
_CITATIONS = (
    COMBAT_CITATION,
    "Moor M, Horn M, Rieck B, Borgwardt K (2020). Topological autoencoders. ICML.",
    "Feydy J et al. (2019). Interpolating between optimal transport and MMD using Sinkhorn "
    "divergences. AISTATS.",
    "Kendall A, Gal Y, Cipolla R (2018). Multi-task learning using uncertainty to weigh losses "
    "for scene geometry and semantics. CVPR.",
    "Han H, Wang WY, Mao BH (2005). Borderline-SMOTE: a new over-sampling method in imbalanced "
    "data sets learning. ICIC.",
    "McInnes L, Healy J, Melville J (2018). UMAP: uniform manifold approximation and projection "
    "for dimension reduction. arXiv:1802.03426.",
    *SCORE_CITATIONS,
)


def embedding_page(result: Embedding, data: Prepared) -> Page:
    """Quality first, then the view, the training and any probe."""
    sections = _embedding_sections(result, of_folds=False)
    sections += score_sections(result.assessment) if result.assessment else []
    held = int((result.projection["split"] == "held out").sum())
    design = f"{held:,} samples were held out{_by(data)}, and every step was fitted on the rest."
    if not held:
        design = "The models were fitted earlier, and applied unchanged."
    return _page("Expression embedding", sections, design, result, data)


def prediction_page(result: Embedding, data: Prepared, by_fold: pd.DataFrame) -> Page:
    """Scores first, then the embedding that they rest on."""
    caption = "Synthetic points only train a classifier." * (result.recipe.balance == "smote")
    sections = [
        *score_sections(result.assessment),
        *_embedding_sections(result, of_folds=True),
        Section("Folds", [Table("Each fold", _fold_table(by_fold), caption, "folds.tsv")]),
    ]
    design = (
        f"Samples were divided{_by(data)} into {len(by_fold.index.unique('fold'))} stratified "
        "folds, and every step was fitted on each fold's training samples alone."
    )
    return _page("How well the classes separate", sections, design, result, data)


def _by(data: Prepared) -> str:
    return "" if data.groups is None else f" by {data.groups.name!r}"


def _fold_table(by_fold: pd.DataFrame) -> pd.DataFrame:
    table = by_fold.xs(AUTOENCODER, level="embedding")
    shown = ["training", "held_out", "best_epoch", "neighbor_recall"]
    shown += ["synthetic"] * bool(table["synthetic"].any())
    names = {name: name.replace("_", " ").replace("neighbor", "neighbour") for name in shown}
    return table.filter(shown).rename(columns=names)


def _page(
    title: str, sections: list[Section], design: str, result: Embedding, data: Prepared
) -> Page:
    methods = [data.scale_note, design]
    if data.corrects:
        methods.append(
            f"ComBat (Johnson et al. 2007) removed the effects of {data.batch.name!r}, "  # type: ignore[union-attr]
            "without the label."
        )
    if data.covariates is not None:
        methods.append(
            f"It kept the effects of {listing(data.covariates)} in the genes that showed them "
            "(F-test, FDR 0.05)."
        )
    if data.within is not None:
        methods.append(f"Each {data.within.name!r} was corrected separately.")
    methods.append(_network_methods(result.recipe))
    cautions = list(data.cautions)
    if result.assessment:
        methods += [_classifier_methods(result.recipe), score_methods(result.assessment)]
        cautions += score_cautions(result.assessment)
        if result.recipe.balance != "none":
            cautions.append(
                "The classes were balanced for training, so each probability is for a study in "
                "which they are equally common. It overstates a rare class."
            )
    elif data.groups is None and PCA in result.quality.index:
        cautions.append(
            "Samples were treated as independent. If several come from one patient, the held-out "
            "quality is too high: name that column with --group-by."
        )
    if result.best_epoch == 0:
        cautions.append("Training did not improve on its start, so this embedding is a PCA.")
    if result.recipe.view == "umap":
        methods.append("The view is a UMAP (McInnes et al. 2018) of the real samples.")
    text = " ".join(methods)
    cited = [citation for citation in _CITATIONS if f"{citation.split()[0]} " in text]
    return Page(title, sections, text, cautions, cited)


def _network_methods(recipe: Recipe) -> str:
    network = recipe.network
    inputs = "all genes"
    if network.architecture == "fast":
        inputs = f"up to {network.n_axes} principal components, starting as PCA"
    text = (
        f"An autoencoder with hidden layers of {' and '.join(map(str, network.hidden))} units and "
        f"{network.latent_dim} latent dimensions was trained on {inputs}, with Adam, for at most "
        f"{network.epochs} epochs. Its loss was the mean squared error over genes"
    )
    if network.loss == "none":
        return f"{text}."
    weights = (
        "learned weights (Kendall et al. 2018)"
        if network.adaptive
        else f"weight {network.topo_weight:g}"
    )
    metric = _METRICS[network.metric]
    return f"{text} plus {_LOSSES[network.loss]}, on {metric} distances, with {weights}."


def _classifier_methods(recipe: Recipe) -> str:
    balance = {
        "weights": "with balanced class weights",
        "smote": "after Borderline-SMOTE (Han et al. 2005) of the training samples, with class "
        "weights for any imbalance that it left",
        "none": "without balancing the classes",
    }[recipe.balance]
    return f"Logistic regression (C = 1) was fitted to the standardised coordinates, {balance}."


def _embedding_sections(result: Embedding, *, of_folds: bool) -> list[Section]:
    where = " in the first fold" * of_folds
    rows = {}
    for column, (name, better, meaning) in _MEASURES.items():
        if column in result.quality:
            rows[name] = {**result.quality[column], "better": better, "meaning": meaning}
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("measure")
    caption = (
        f"{'Means over folds, on' if of_folds else 'On'} {result.judged_on}, with "
        f"{_METRICS[result.recipe.network.metric]} distances and up to 10 "
        "neighbours."
        + " PCA has as many dimensions, and the same training samples."
        * (PCA in table)
    )
    note = (
        f"A {VIEWS[result.recipe.view]} view of the latent space{where}, made without labels. "
        "Classes that overlap here may still separate in other directions."
    )
    return [
        Section("What the embedding keeps", [Table("Quality", table, caption, "quality.tsv")]),
        Section("The samples in two dimensions", [note, *view_figures(result)]),
        Section(f"Training{where}", loss_figures(result)),
    ]


def view_figures(result: Embedding) -> list[Figure]:
    """The 2-D view, coloured by label and by batch, and by split where there is room."""
    table, axis = result.projection, VIEWS[result.recipe.view].replace("PCA", "PC")
    colourings = [name for name in ("label", "batch", "split") if name in table][:2]
    return [
        figures.scatter(
            f"By {name}",
            table["x"],
            table["y"],
            x_title=f"{axis} 1",
            y_title=f"{axis} 2",
            groups=table[name],
            names=table.index,
            half_width=len(colourings) > 1,
        )
        for name in colourings
    ]


def loss_figures(result: Embedding) -> list[Figure]:
    """The loss curves, and the learned weight if there is one."""
    history, network = result.history, result.recipe.network
    # Before its first step the full network's losses would dwarf the rest of the curve.
    history = history if network.architecture == "fast" else history.iloc[1:]
    curves = {"reconstruction": ("Reconstruction error", "mean squared error over genes")}
    if network.loss != "none":
        curves["structure"] = ("Structure loss", f"loss ({network.loss})")
    drawn = []
    for part, (title, y_title) in curves.items():
        series = {
            name: (history.index, history[f"{prefix}_{part}"])
            for prefix, name in (("train", "training"), ("validation", "validation"))
            if f"{prefix}_{part}" in history
        }
        caption = f"The dotted line is the epoch that was kept, {result.best_epoch}."
        figure = figures.lines(
            title, series, x_title="epoch", y_title=y_title, caption=caption, half_width=True
        )
        kept = {"x0": result.best_epoch, "x1": result.best_epoch, "y0": 0, "y1": 1}
        style = {"type": "line", "yref": "paper", "line": {"dash": "dot", "color": GREY}}
        figure.layout["shapes"] = [kept | style]
        drawn.append(figure)
    if network.adaptive:
        series = {"weight": (history.index, history["structure_weight"])}
        y_title = "structure ÷ reconstruction"
        drawn.append(
            figures.lines(
                "Learned weight", series, x_title="epoch", y_title=y_title, half_width=True
            )
        )
    return drawn
