"""ComBat as a scikit-learn transformer, which is fitted once and then corrects new samples."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from assaykit.errors import check_choice
from assaykit.expression.batch.design import Annotations
from assaykit.expression.batch.model import UNSEEN, Correction, fit_correction
from assaykit.expression.batch.shrinkage import Method
from assaykit.expression.batch.tiling import Job, combat_backend
from assaykit.expression.confounding import refuse_leaks
from assaykit.expression.correction import annotated, apply_correction, check_output, level_name
from assaykit.expression.labelled import Labelled
from assaykit.io.files import PathLike
from assaykit.io.saved import Saved

_SAVED = ("batch_key", "covariate_keys", "within_key", "screen_covariates", "unseen")


class ComBat(TransformerMixin, BaseEstimator):
    """Learn batch effects from some samples, and remove them from any.

    ``y`` never enters the model, and covariates or cohorts that give ``y`` away are refused. The
    options that are not listed here are those of :func:`combat`.

    Parameters
    ----------
    batch_key, covariate_keys, within_key
        Columns of X, or of its ``obs``, that hold the annotations; a pipeline needs these. They
        are removed from a DataFrame's output.
    screen_covariates
        Fit the covariates' effects only in genes that show them, at an FDR of 0.05. Effects fitted
        to noise let a classifier read the covariates, so None does this whenever ``fit`` gets a
        ``y``, unless ``match_sva`` is set.
    unseen
        What becomes of a batch that ``fit`` did not see. ``keep`` passes it through with a
        warning, ``estimate`` learns its effects from the new samples, and ``error`` refuses it.

    Attributes
    ----------
    batches_
        Per batch: its size, how it was estimated, and its typical shift and scale.
    unadjusted_
        The genes that are returned as they came, with the reason.

    Examples
    --------
    >>> from assaykit.expression.simulate import simulate_study
    >>> study = simulate_study(60, 200, n_batches=3)
    >>> table = study.expression.join(study.samples["batch"])
    >>> ComBat(batch_key="batch").fit(table[:40]).transform(table[40:]).shape
    (20, 200)
    """

    def __init__(
        self,
        *,
        batch_key: str | None = None,
        covariate_keys: Sequence[str] | None = None,
        within_key: str | None = None,
        reference: Any = None,
        mean_only: bool = False,
        parametric: bool = True,
        match_sva: bool = False,
        min_batch_size: int | None = None,
        screen_covariates: bool | None = None,
        unseen: str = "keep",
        backend: str = "auto",
        scheduler: Any = None,
    ) -> None:
        self.batch_key = batch_key
        self.covariate_keys = covariate_keys
        self.within_key = within_key
        self.reference = reference
        self.mean_only = mean_only
        self.parametric = parametric
        self.match_sva = match_sva
        self.min_batch_size = min_batch_size
        self.screen_covariates = screen_covariates
        self.unseen = unseen
        self.backend = backend
        self.scheduler = scheduler

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        batch: Any = None,
        covariates: Any = None,
        within: Any = None,
    ) -> "ComBat":
        """Estimate each batch's effects from samples × genes."""
        check_choice("unseen", self.unseen, UNSEEN)
        data, samples, job = self._prepare(X, batch, covariates, within)
        if y is not None:
            outcomes = data.frame(np.asarray(y, object) if isinstance(y, list) else y, "y")
            for name, labels in outcomes.items():
                labels = labels.rename(name or "y")
                refuse_leaks(labels, samples.covariates, samples.cohort)
        screen = self.screen_covariates
        if screen is None:
            screen = y is not None and not self.match_sva
        options = self.mean_only, self.parametric, self.match_sva, self.min_batch_size
        self.model_ = fit_correction(
            job, samples, Method(level_name(self.reference), *options), data.genes, screen=screen
        )
        return self

    def transform(
        self,
        X: Any,
        *,
        batch: Any = None,
        covariates: Any = None,
        within: Any = None,
        out: Any = None,
        output_path: PathLike | None = None,
    ) -> Any:
        """Correct samples × genes; named genes may be fewer, or in another order.

        ``out`` is an array to write into, which may be X itself. With ``output_path`` the result
        is streamed to an h5ad file or Zarr store, and the path is returned.
        """
        check_is_fitted(self)
        data, samples, job = self._prepare(X, batch, covariates, within)
        if output_path is not None:
            check_output(Path(output_path), job)
        corrected = apply_correction(
            self.model_, data, samples, job, unseen=self.unseen, out=out, output_path=output_path
        )
        if hasattr(corrected, "obsm"):
            from assaykit.expression.pipeline_data import PipelineData

            return PipelineData(corrected)
        return corrected

    def fit_transform(self, X: Any, y: Any = None, **annotations: Any) -> Any:
        """Fit, and correct the same samples."""
        return self.fit(X, y, **annotations).transform(X, **annotations)

    @property
    def batches_(self) -> pd.DataFrame:
        return self.model_.batches()

    @property
    def unadjusted_(self) -> pd.DataFrame:
        return self.model_.unadjusted()

    @property
    def n_features_in_(self) -> int:
        return self.model_.lines.slope.shape[1]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        names = self.model_.genes if self.model_.genes is not None else input_features
        numbered = [f"x{at}" for at in range(self.n_features_in_)]
        return np.asarray(numbered if names is None else names, dtype=object)

    def save(self, path: PathLike) -> None:
        """Write the model, for :func:`assaykit.load` or ``expression correct --model``."""
        check_is_fitted(self)
        context = self.model_.context | {key: getattr(self, key) for key in _SAVED}
        replace(self.model_, context=context).save(path)

    @classmethod
    def from_saved(cls, saved: Saved) -> "ComBat":
        model = Correction.from_saved(saved)
        kept = {key: value for key, value in model.context.items() if key in _SAVED}
        estimator = cls(**kept, **asdict(model.method))
        estimator.model_ = model
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _prepare(
        self, X: Any, batch: Any, covariates: Any, within: Any
    ) -> tuple[Labelled, Annotations, Job]:
        data, samples = annotated(
            X,
            self.batch_key if batch is None else batch,
            self.covariate_keys if covariates is None else covariates,
            self.within_key if within is None else within,
        )
        arrays = combat_backend(self.backend, data.matrix.shape[1], parametric=self.parametric)
        return data, samples, Job(data.matrix.values, arrays, self.scheduler)
