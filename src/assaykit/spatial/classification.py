"""Compare the feature families by how well each predicts the samples' labels."""

import importlib.util
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from assaykit import notices
from assaykit.compute.cluster import connect
from assaykit.errors import InputError, UsageError, check_choice
from assaykit.spatial import classic
from assaykit.spatial.cell_tables import BLANKS, usual_columns
from assaykit.spatial.cells import as_tuple
from assaykit.spatial.cohort import Cohort, make_plan, measure
from assaykit.spatial.differences import by_sample
from assaykit.spatial.feature_sets import FamilyImages, feature_sets
from assaykit.spatial.image_grids import fit_grid, weigh
from assaykit.spatial.labelling import NO_GROUPS, Labelling, batches_of, groups_of
from assaykit.spatial.options import COMPOSITION, IMAGE_FAMILIES, Options
from assaykit.validation import Assessment, compare, make_folds
from assaykit.validation.arguments import COMBINED
from assaykit.validation.models import MODELS
from assaykit.validation.projections import MIN_ROWS, check_view
from assaykit.validation.strata import batches_and_groups

# With many classes, logistic regression would take longer than all else together.
TWO_CLASS_MODELS, MANY_CLASS_MODELS = ("logistic", "linear_svm", "forest"), ("linear_svm", "forest")
# With fewer independent samples, choosing a family on inner folds is mostly luck.
ENOUGH_TO_CHOOSE = 100
ENOUGH_TO_LEARN = 20


@dataclass(frozen=True)
class Protocol:
    """The keyword options of :func:`classify` that concern the classifiers."""

    models: Sequence[str] | None = None
    folds: int = 5
    repeats: int = 1
    views: Sequence[str] | None = None
    components: int | None = None
    resolution: int = 50
    sigma: float | None = None
    weight: Any = "persistence"
    per_cell: bool = False

    def __post_init__(self) -> None:
        for name in ("models", "views"):
            if isinstance(given := getattr(self, name), str):
                object.__setattr__(self, name, as_tuple(given))
        for model in self.models or ():
            check_choice("model", model, MODELS)
        for view in self.views or ():
            check_view(view)
        if self.folds < 2 or self.repeats < 1:
            raise UsageError("There must be at least 2 folds and 1 repeat.")
        fit_grid(weigh([], self.weight), resolution=self.resolution, sigma=self.sigma)


def split_options(given: dict[str, Any]) -> tuple[Options, Protocol]:
    """Sort keyword options into those of the features and those of the classifiers."""
    names = {field.name for field in fields(Protocol)}
    options = Options.of({name: value for name, value in given.items() if name not in names})
    return options, Protocol(**{name: value for name, value in given.items() if name in names})


def with_scored_batches(labelling: Labelling) -> Labelling:
    """With batches to score within, or to hold out whole. Refuses those that are the classes."""
    labels, given = labelling.labels, labelling.batches
    remedy = f"pass --batch {NO_GROUPS}"
    batches, groups = batches_and_groups(labels, given, labelling.groups, remedy=remedy)
    if given is not None and groups is not labelling.groups:
        groups = given.groupby(groups).transform("first")
    return Labelling(labels, groups, batches)


def fold_numbers(labelling: Labelling, options: Options, protocol: Protocol) -> np.ndarray:
    """A row of folds for each repeat. It is made first, so that bad labels stop a run early."""
    labels, groups, batches = labelling.labels, labelling.groups, labelling.batches
    if not options.is_classic or batches is not None:
        seeds = range(options.seed, options.seed + protocol.repeats)
        return np.array(
            [
                make_folds(labels, groups, n_folds=protocol.folds, batches=batches, seed=s)
                for s in seeds
            ]
        )
    rarest = (labels if groups is None else labels[~groups.duplicated()]).value_counts().tail(1)
    if rarest.iloc[0] < protocol.folds:
        raise InputError(
            f"The classic folds need {protocol.folds} independent samples of each class, but "
            f"{rarest.index[0]!r} has {rarest.iloc[0]}. Lower --folds, or leave the preset out."
        )
    folds = np.empty((protocol.repeats, len(labels)), dtype=int)
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    for repeat in range(protocol.repeats):
        shuffled = splitter(protocol.folds, shuffle=True, random_state=_seed(options) + repeat)
        for fold, (_, test) in enumerate(shuffled.split(labels, labels, groups)):
            folds[repeat, test] = fold
    return folds


def _seed(options: Options) -> int:
    return (options.seed + classic.SEED * options.is_classic) % 2**31


def _views(options: Options, protocol: Protocol, n_samples: int) -> Sequence[str]:
    if protocol.views is not None:
        return protocol.views
    if not options.is_classic or n_samples < MIN_ROWS:
        return ["pca"]
    if importlib.util.find_spec("phate"):
        return ["pca", "tsne", "phate"]
    notices.warn('The PHATE view is left out. To add it, run: pip install ".[phate]"')
    return ["pca", "tsne"]


def compare_families(
    cohort: Cohort,
    labelling: Labelling,
    protocol: Protocol,
    *,
    folds: np.ndarray,
    adjacent: Iterable[tuple[Any, Any]] | None,
    positive: Any,
    scheduler: Any,
) -> Assessment:
    """Cross-validate every family, and their concatenation, against composition alone."""
    options, labels, groups = cohort.options, labelling.labels, labelling.groups
    images = FamilyImages(protocol.resolution, protocol.sigma, protocol.weight)
    sets = feature_sets(cohort, labels.index, images, per_cell=protocol.per_cell)
    if len(sets) == 1:
        raise InputError(
            "There are no spatial features to compare with composition. Name another --family, "
            f"or sets that have {options.min_cells} cells each in some samples."
        )
    usual = TWO_CLASS_MODELS if labels.nunique() == 2 else MANY_CLASS_MODELS
    models = protocol.models or (classic.MODELS if options.is_classic else usual)
    everything = COMBINED if len(sets) > 2 else list(sets)[-1]
    n_independent = len(labels) if groups is None else groups.nunique()
    if n_independent < ENOUGH_TO_LEARN:
        notices.warn(
            f"With only {n_independent} independent samples, a real difference can score at or "
            "below chance. A low score is no evidence that the classes are alike."
        )
    return compare(
        sets,
        labels,
        groups=groups,
        batches=labelling.batches,
        models=models,
        headline=(everything, models[0]) if n_independent < ENOUGH_TO_CHOOSE else None,
        scale={name: "block" for name in sets if name in IMAGE_FAMILIES},
        folds=folds,
        baselines=[COMPOSITION],
        adjacent=adjacent,
        positive=positive,
        views=_views(options, protocol, len(labels)),
        components=protocol.components,
        seed=_seed(options),
        scheduler=scheduler,
    )


def classify(
    cells: Any,
    labels: pd.Series | str,
    *,
    groups: pd.Series | str | None = None,
    batches: pd.Series | str | None = None,
    adjacent: Iterable[tuple[Any, Any]] | None = None,
    positive: Any = None,
    scheduler: Any = None,
    **options: Any,
) -> Assessment:
    """Learn how well each family of spatial features predicts the labels of unseen samples.

    Cell counts and type fractions alone are always scored too, as the baseline ``composition``.
    Image ranges, imputation and scaling are fitted inside each training fold. From 100 groups up,
    each fold chooses the headline's family and model on its own training samples. With fewer, the
    headline is fixed: all families combined, with the first model.

    Parameters
    ----------
    cells, scheduler
        As in :func:`features`, whose options all apply. ``families`` may also name
        "rips_images" (one of the defaults), "mixup_images", "chromatic_images" and
        "rips_sixpack_images". The default number of shuffles is 19.
    labels, groups
        Indexed by sample, or the names of columns of the cells. The samples of one group stay in
        one fold. By default a column such as ``patient`` makes the groups; "none" makes none.
    batches
        Likewise, by default a column ``batch``. Samples are compared only within a batch, so that
        recognising a staining run or a site earns nothing.
    adjacent
        Pairs of classes that soft accuracy accepts for one another.
    positive
        Of two classes, the one that precision, recall and F1 describe.
    models, folds, repeats, views, components
        As in :func:`assaykit.validation.compare`. The defaults are logistic regression (for two
        classes), a linear SVM and a forest, in 5 folds, with a PCA view. ``preset="classic"`` has
        four SVMs and a forest, adds t-SNE and PHATE, and uses scikit-learn's folds and seed + 42.
    resolution, sigma, weight
        As in :class:`PersistenceImage`; ``sigma`` is in cell spacings.
    per_cell : bool
        Divide each sample's images by its number of cells.

    Examples
    --------
    >>> from assaykit.spatial.simulate import planted_tissues
    >>> cells, sheet = planted_tissues(n_patients=10, n_cells=200)
    >>> result = classify(
    ...     cells, sheet["pattern"], groups=sheet["patient"], a="tumour", b="immune",
    ...     families=["mixup"], models=["linear_svm"],
    ... )
    >>> result.value("auc") > 0.9
    True
    """
    settings, protocol = split_options(options)
    with connect(scheduler) as client:
        named = [one for one in (labels, groups, batches) if isinstance(one, str)]
        plan = make_plan(
            cells,
            settings,
            keep=[name for name in named if name != NO_GROUPS],
            keep_usual=usual_columns(groups=groups is None, batch=batches is None),
            fitted=True,
            scheduler=client,
        )
        labelling = _labelling(plan.survey.facts.fillna(""), labels, groups, batches)
        folds = fold_numbers(labelling, settings, protocol)
        shared = {"adjacent": adjacent, "positive": positive, "scheduler": client}
        return compare_families(measure(plan, client), labelling, protocol, folds=folds, **shared)


def _labelling(facts: pd.DataFrame, labels: Any, groups: Any, batches: Any) -> Labelling:
    """From Series, or from the names of the samples' ``facts``."""
    if isinstance(labels, str):
        labels = facts[labels].mask(facts[labels].isin(BLANKS))
    labels = by_sample(labels, facts.index, "label")
    notices.dropped("samples without a label", int(labels.isna().sum()))
    labels = labels.dropna()
    found = (
        find(labels, [facts], given)
        if isinstance(given, str | None)
        else by_sample(given, labels.index, what)
        for given, find, what in ((groups, groups_of, "group"), (batches, batches_of, "batch"))
    )
    return with_scored_batches(Labelling(labels, *found))
