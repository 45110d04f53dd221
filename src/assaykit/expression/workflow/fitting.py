"""Correct, embed, balance and classify across one split. Everything learns from training rows."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit import notices
from assaykit.compute.backend import torch_device
from assaykit.compute.blocks import spans
from assaykit.expression.autoencoder.estimator import TopologicalAutoencoder
from assaykit.expression.autoencoder.quality import FEWEST_SAMPLES, embedding_quality
from assaykit.expression.autoencoder.settings import Settings
from assaykit.expression.balancing import borderline_smote
from assaykit.expression.estimator import ComBat
from assaykit.expression.workflow.prepared import Prepared
from assaykit.expression.workflow.recipe import Recipe
from assaykit.stats.axes import Axes, principal_axes
from assaykit.validation import LogisticPathCV
from assaykit.validation.labels import class_codes

AUTOENCODER, PCA = "autoencoder", "PCA"
_BLOCK_ROWS = 256


@dataclass
class Fitted:
    """What one split gave: every sample's coordinates, and their quality on the test rows."""

    latents: dict[str, NDArray]
    quality: pd.DataFrame
    history: pd.DataFrame
    best_epoch: int


def fit_embeddings(
    data: Prepared, recipe: Recipe, test: NDArray[np.bool_]
) -> tuple[Fitted, TopologicalAutoencoder, ComBat | None]:
    """Fit ComBat, the autoencoder and a PCA of the same size on the rows outside ``test``."""
    train = ~test
    training, combat, means = data.values[train], None, None
    if data.corrects:
        combat = ComBat(
            screen_covariates=True, backend="numpy" if recipe.network.device == "cpu" else "auto"
        )
        combat.fit(_named(training, data, train), **data.annotations(train))
        combat.transform(training, **data.annotations(train), out=training)
    if np.isnan(data.values.min()):
        fill_missing(training, means := _observed_means(training))

    autoencoder = TopologicalAutoencoder(**asdict(recipe.network)).fit(
        _named(training, data, train),
        data.labels if data.classes else None,
        groups=data.groups,
    )
    axes = principal_axes(training, recipe.network.latent_dim, seed=recipe.network.random_state)

    testing = data.values[test]
    if combat is not None:
        combat.transform(testing, **data.annotations(test), out=testing)
    if means is not None:
        fill_missing(testing, means)
    latents = {}
    for name, encode in ((AUTOENCODER, autoencoder.transform), (PCA, axes.project)):
        of_training = encode(training)
        latents[name] = np.empty((len(test), of_training.shape[1]), np.float32)
        latents[name][train], latents[name][test] = of_training, encode(testing)
    errors = {
        AUTOENCODER: autoencoder.reconstruction_error(testing).mean(),
        PCA: _pca_error(axes, testing, latents[PCA][test]),
    }
    held_out = {name: latent[test] for name, latent in latents.items()}
    if recipe.network.metric != "euclidean":
        # Angles between centred coordinates are not angles between samples, so PCA would lose
        # unfairly. Its reconstruction has the right ones.
        held_out[PCA] = held_out[PCA] @ axes.components.astype(np.float32)
        held_out[PCA] += axes.mean
    quality = judge(testing, held_out, errors, recipe.network)
    return (
        Fitted(latents, quality, autoencoder.history_, autoencoder.best_epoch_),
        autoencoder,
        combat,
    )


def device_name(recipe: Recipe) -> str:
    """Where the network trains, for the record of a run."""
    return f"torch:{torch_device(recipe.network.device)}"


def _named(values: NDArray, data: Prepared, rows: NDArray[np.bool_]) -> pd.DataFrame:
    """Some samples' values under their names, uncopied, so that a model remembers its genes."""
    return pd.DataFrame(values, data.samples[rows], data.genes, copy=False)


def judge(
    values: NDArray, latents: dict[str, NDArray], errors: dict[str, Any], network: Settings
) -> pd.DataFrame:
    """The quality table, in the metric that was trained on. A few samples get only their error."""
    quality = pd.DataFrame(index=pd.Index(latents, name="embedding"))
    if len(values) >= FEWEST_SAMPLES:
        quality = embedding_quality(
            values, latents, metric=network.metric, seed=network.random_state
        )
    return quality.assign(reconstruction_mse=pd.Series(errors, dtype=float))


def _observed_means(values: NDArray) -> NDArray:
    """Each gene's mean, or NaN where it was never observed."""
    totals, counts = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for rows in spans(len(values), _BLOCK_ROWS):
        totals += np.nansum(values[rows], axis=0, dtype=np.float64)
        counts += (~np.isnan(values[rows])).sum(axis=0)
    return totals / np.where(counts > 0, counts, np.nan)


def fill_missing(values: NDArray, means: NDArray) -> None:
    """Put the gene's mean in each gap, in place. A gene with no mean becomes 0 everywhere."""
    values[:, np.isnan(means)] = 0
    for rows in spans(len(values), _BLOCK_ROWS):
        np.copyto(values[rows], means, where=np.isnan(values[rows]), casting="same_kind")


def _pca_error(axes: Axes, values: NDArray, coordinates: NDArray) -> float:
    blocks = (values[rows] - axes.mean for rows in spans(len(values), _BLOCK_ROWS))
    total = sum(np.vdot(block, block) for block in blocks)
    return max(total - np.square(coordinates).sum(dtype=np.float64), 0) / values.size


def classify(
    data: Prepared, latents: dict[str, NDArray], test: NDArray[np.bool_], recipe: Recipe
) -> tuple[dict[tuple[str, str], NDArray], int]:
    """The test rows' class probabilities from each embedding and from the batch alone.

    Also returns how many synthetic points the autoencoder's classifier trained on. They exist
    only inside this function.
    """
    codes = class_codes(data.labels, data.classes)[~test]
    probabilities, n_synthetic = {}, 0

    def predict(points: NDArray, labels: NDArray, new: NDArray, *, standardize: bool) -> NDArray:
        weighting = None if recipe.balance == "none" else "balanced"
        model = LogisticPathCV(1.0, class_weights=[weighting], cv=None, standardize=standardize)
        model.fit(points, labels)
        probability = np.zeros((len(new), len(data.classes)))
        probability[:, model.classes_] = model.predict_proba(new)
        return probability

    for name, latent in latents.items():
        points, labels = latent[~test], codes
        if recipe.balance == "smote":
            with notices.collect(privately=True) as raised:
                names = np.array(data.classes)[codes]
                balanced = borderline_smote(points, names, seed=recipe.network.random_state)
            points, labels = np.asarray(balanced.points), class_codes(balanced.labels, data.classes)
            if name == AUTOENCODER:
                n_synthetic = int(balanced.synthetic.sum())
                notices.replay(raised)
        probabilities[name, "logistic"] = predict(points, labels, latent[test], standardize=True)
    if data.batch is not None:
        design = _batch_design(data, ~test)
        name = "batch alone" if data.covariates is None else "batch and covariates"
        probabilities[name, "baseline"] = predict(
            design[~test], codes, design[test], standardize=False
        )
    return probabilities, n_synthetic


def _batch_design(data: Prepared, train: NDArray[np.bool_]) -> NDArray:
    """Everything that ComBat is told about a sample, as indicators and standardised numbers."""
    table = pd.concat(list(data.annotations(np.ones_like(train)).values()), axis=1)
    table = table.set_axis(range(table.shape[1]), axis=1)
    numbers = table.select_dtypes("number")
    table[numbers.columns] = (numbers - numbers[train].mean()) / numbers[train].std().replace(0, 1)
    return pd.get_dummies(table, dtype=np.float32).to_numpy(np.float32)
