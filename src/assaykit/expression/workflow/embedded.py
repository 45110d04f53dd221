"""The result that ``embed`` and ``run`` share: coordinates, their quality, and the losses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assaykit.expression.workflow.fitting import AUTOENCODER, PCA, Fitted
from assaykit.expression.workflow.prepared import Prepared
from assaykit.expression.workflow.recipe import Recipe
from assaykit.io.runs import Run
from assaykit.report.figure import Figure


@dataclass(frozen=True, repr=False)
class Embedding:
    """An embedding of all samples, from models that never saw the held-out ones.

    Attributes
    ----------
    latent
        Samples × latent dimensions.
    projection
        Per sample: ``x`` and ``y`` of the 2-D view, its ``split``, and any label and batch.
    quality
        The measures of ``embedding_quality`` and ``reconstruction_mse`` on held-out samples, for
        the autoencoder and for PCA.
    history, best_epoch
        The losses by epoch, and the epoch that was kept.
    assessment
        The classifier's scores, if there were classes to score.
    model
        The ``TopologicalAutoencoder``, from ``embed``.
    """

    latent: pd.DataFrame
    projection: pd.DataFrame
    quality: pd.DataFrame
    history: pd.DataFrame
    best_epoch: int
    recipe: Recipe
    assessment: Any = None
    model: Any = None

    def __repr__(self) -> str:
        return self.finding()

    @classmethod
    def of(
        cls, data: Prepared, recipe: Recipe, fitted: Fitted, test: NDArray[np.bool_]
    ) -> "Embedding":
        coordinates = fitted.latents[AUTOENCODER]
        names = [f"latent_{number + 1}" for number in range(coordinates.shape[1])]
        projection = pd.DataFrame(recipe.project(coordinates), data.samples, ["x", "y"])
        projection["split"] = "applied" if test.all() else np.where(test, "held out", "training")
        for role, column in (("label", data.labels), ("batch", data.batch)):
            if column is not None:
                projection[role] = column.fillna("unknown").to_numpy()
        latent = pd.DataFrame(coordinates, data.samples, names)
        return cls(latent, projection, fitted.quality, fitted.history, fitted.best_epoch, recipe)

    @property
    def judged_on(self) -> str:
        """The samples that ``quality`` describes."""
        return "held-out samples" if PCA in self.quality.index else "these samples"

    def finding(self) -> str:
        """The held-out quality in one sentence."""
        measures = {
            "neighbor_recall": "neighbour recall",
            "distance_correlation": "distance correlation",
            "reconstruction_mse": "reconstruction error",
        }
        parts = []
        for column, words in measures.items():
            if column in self.quality:
                values = self.quality[column]
                beside = f" (PCA: {values[PCA]:.3f})" if PCA in values else ""
                parts.append(f"{words} {values[AUTOENCODER]:.3f}{beside}")
        return (
            f"On {self.judged_on}, the "
            f"{self.latent.shape[1]}-dimensional embedding has "
            f"{', '.join(parts)}."
        )

    def figures(self) -> list[Figure]:
        """The report's figures, which draw themselves in a notebook."""
        from assaykit.expression.workflow.embedding_report import loss_figures, view_figures

        scores = self.assessment.figures() if self.assessment else []
        return [*view_figures(self), *loss_figures(self), *scores]

    def write(self, run: Run) -> None:
        """Write a table for each part."""
        for name in ("latent", "projection", "quality", "history"):
            run.write_table(f"{name}.tsv", getattr(self, name))
