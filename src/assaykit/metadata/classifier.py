"""The scikit-learn estimator for texts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from assaykit.errors import InputError, check_choice
from assaykit.io.files import PathLike
from assaykit.io.layout import name_key
from assaykit.io.saved import Saved
from assaykit.metadata import fitting
from assaykit.metadata.embedding import MAX_TOKENS, Embedder
from assaykit.metadata.encoder import DEFAULT_MODEL
from assaykit.metadata.grouping import MAX_GROUP_SHARE, capped_groups, project_names
from assaykit.metadata.model import MIN_FAMILIARITY, Features, Setting, TextModel
from assaykit.metadata.similarity import near_duplicates
from assaykit.metadata.text import (
    DEFAULT_FIELDS,
    as_texts,
    build_text,
    coded_texts,
    columns_of,
    normalise,
)
from assaykit.validation.labels import identifiers, per_row, row_positions, row_weights
from assaykit.validation.splits import make_folds


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Classify short texts by the mean logit of two L2 logistic models.

    One reads sentence embeddings, standardised on the training rows; the other reads the TF-IDF of
    word 1-2-grams and within-word character 3-5-grams. The first one's penalty and class weighting
    are chosen by out-of-fold log loss, on folds that keep groups and near-duplicates together.

    Parameters
    ----------
    model
        A sentence-transformers model as in :func:`embed`, or ``"none"`` for TF-IDF alone.
    features
        ``"both"``, ``"embedding"`` or ``"tfidf"``; by default all that the model allows.
    Cs, class_weights, cv, scoring
        The grid, as in :class:`assaykit.validation.LogisticPathCV`.
    weights
        ``"distinct"`` counts each pair of text and label once; ``"counts"`` counts its samples.
    max_tokens, precision, device
        As in :func:`embed`.
    random_state
        Seeds the folds.

    Attributes
    ----------
    classes_, C_, class_weight_
        The classes, in the order of the probabilities, and the chosen setting.
    threshold_
        With two classes, the threshold with the best out-of-fold F1. ``predict`` uses 0.5.
    results_
        Each setting's out-of-fold scores. It is not saved.

    Examples
    --------
    >>> from assaykit.metadata.simulate import simulate_records
    >>> records = simulate_records(60, unlabelled=0)
    >>> classifier = TextClassifier(model="none")
    >>> _ = classifier.fit(records["isolation_source"], records["truth"], records["bioproject"])
    >>> classifier.predict(["sputum of a hospital patient", "broiler caecum"]).tolist()
    ['human', 'not_human']
    """

    def __init__(
        self,
        model: str | None = DEFAULT_MODEL,
        *,
        features: str | None = None,
        Cs: Sequence[float] | None = None,
        class_weights: Sequence[str | None] = fitting.CLASS_WEIGHTS,
        cv: int = 5,
        scoring: str = "log_loss",
        weights: str = "distinct",
        max_tokens: int = MAX_TOKENS,
        precision: str = "auto",
        device: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.model = model
        self.features = features
        self.Cs = Cs
        self.class_weights = class_weights
        self.cv = cv
        self.scoring = scoring
        self.weights = weights
        self.max_tokens = max_tokens
        self.precision = precision
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def fit(
        self, X: Any, y: Any, groups: Any = None, *, sample_weight: Any = None
    ) -> "TextClassifier":
        """Learn from texts, or from a table of records.

        ``y`` is a class per text, or a table with a column per label that holds 1, -1 and 0 for
        unknown. Such labels are fitted without a grid, at the first of ``Cs``.
        """
        check_choice("weights", self.weights, ("distinct", "counts"))
        feature_set = fitting.feature_set(self.model, self.features)
        spelling, spellings = _texts(X, DEFAULT_FIELDS)
        texts = spellings[spelling].tolist()
        rows = (
            X if isinstance(X, pd.Series | pd.DataFrame) else y if len(y) == len(texts) else texts
        )
        if np.ndim(y) == 2 and np.shape(y)[1] == 1 and not (np.asarray(y) == -1).any():
            y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else np.ravel(y)
        is_table = np.ndim(y) == 2
        labels = term_matrix(y, rows) if is_table else per_row(y, rows, "labels")
        weights = row_weights(sample_weight, rows)
        if isinstance(groups, pd.Series):  # Many records name no project.
            groups = pd.Series(as_texts(groups), groups.index, object)
        projects = None if groups is None else per_row(groups, rows, "groups")
        embedder = None
        if feature_set != "tfidf":
            options: dict[str, Any] = {"precision": self.precision, "device": self.device}
            embedder = Embedder.of(str(self.model), max_tokens=self.max_tokens, **options)

        form_of, forms = coded_texts(map(normalise, spellings))
        text_codes = form_of[spelling]
        used = np.flatnonzero((weights > 0) & (forms != "")[text_codes])
        if not len(used):
            raise InputError("Every text is empty, so there is nothing to learn from.")
        label_codes = np.unique(labels[used], return_inverse=True, axis=0 if is_table else None)[1]
        pair_of = pd.factorize(text_codes[used] * len(used) + label_codes.ravel())[0]
        firsts, counts = used[np.unique(pair_of, return_index=True)[1]], np.bincount(pair_of)
        weights = np.bincount(pair_of, weights[used]) / (
            counts if self.weights == "distinct" else 1
        )
        weights /= weights.mean()
        features = Features.of([texts[row] for row in firsts], embedder)
        Cs = None if self.Cs is None else np.atleast_1d(self.Cs).tolist()

        if is_table:
            penalty = {"tfidf_C" if embedder is None else "embedding_C": Cs[0]} if Cs else {}
            model = fitting.fit_terms(
                features, labels[firsts], weights, setting=Setting(feature_set, **penalty)
            )
            names = list(y.columns) if isinstance(y, pd.DataFrame) else list(range(labels.shape[1]))
            return self._adopt(replace(fitting.with_encoder(model, embedder), classes=names))

        classes = np.unique(labels[used])
        if "" in classes.tolist():
            raise InputError("Some labels are blank. Fill them in or leave those samples out.")
        if len(classes) < 2:
            raise InputError(
                f"The labels have only one class, {str(classes[0])!r}; give two or more."
            )
        codes = np.searchsorted(classes, labels[firsts])
        members = self._components(features, text_codes[firsts])
        if projects is not None:
            names_of = project_names(pd.Series(as_texts(projects[used]))).to_numpy(object)
            cap, shares = MAX_GROUP_SHARE * len(firsts), 1 / counts[pair_of]
            members[pair_of] = capped_groups(members[pair_of], names_of, cap=cap, weights=shares)
        folds = make_folds(labels[firsts], members, n_folds=self.cv, seed=self.random_state)
        result = fitting.fit_grid(
            fitting.Examples(features, codes, weights, len(classes)),
            folds,
            feature_set,
            Cs=Cs,
            class_weights=self.class_weights,
            scoring=self.scoring,
        )
        self.results_ = result.grid
        threshold = fitting.best_threshold(codes, result.out_of_fold)
        model = fitting.with_encoder(result.model, embedder)
        return self._adopt(replace(model, classes=classes.tolist(), threshold=threshold))

    def _components(self, features: Features, text_codes: np.ndarray) -> np.ndarray:
        """Each row's set of near-duplicates."""
        _, one_each, places = np.unique(text_codes, return_index=True, return_inverse=True)
        exact = features.vectors is not None and self.precision != "int8"
        vectors = np.asarray(features.vectors if exact else features.ngrams.sketch())
        backend = "numpy" if self.device == "cpu" else "auto"
        return near_duplicates(vectors[one_each], backend=backend)[places]

    def _adopt(self, model: TextModel) -> "TextClassifier":
        setting = model.setting
        self.model_, self.threshold_ = model, model.threshold
        self.classes_ = pd.Series(model.classes).to_numpy()
        self.C_ = setting.tfidf_C if setting.features == "tfidf" else setting.embedding_C
        self.class_weight_ = setting.class_weight
        self._found: tuple[Any, Embedder | None] = (None, None)
        return self

    def _features(self, X: Any) -> tuple[np.ndarray, Features]:
        """Each text's position among the distinct ones, and their features."""
        check_is_fitted(self, "model_")
        rows, texts = _texts(X, self.model_.text_fields or DEFAULT_FIELDS)
        if not len(rows):
            raise InputError("There are no texts to classify.")
        # Finding a model in a folder reads all its files, so that is done once.
        wanted = (self.model, self.precision, self.device)
        if self._found[0] != wanted:
            place = None if self.model == self.model_.encoder else str(self.model)
            self._found = (
                wanted,
                self.model_.embedder(place, precision=self.precision, device=self.device),
            )
        return rows, Features.of(texts.tolist(), self._found[1])

    def _logits(self, X: Any) -> np.ndarray:
        rows, features = self._features(X)
        return self.model_.logits(features)[rows]

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits: shape (texts,) with two classes, else (texts, classes)."""
        logits = self._logits(X)
        return logits[:, 0] if logits.shape[1] == 1 and not self.model_.many_labels else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (texts, classes), in the order of ``classes_``."""
        logits = self._logits(X)
        return self.model_.probabilities(logits)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each text, or 1 and -1 for each label. It never abstains."""
        chances = self.predict_proba(X)
        if self.model_.many_labels:
            return np.where(chances >= 0.5, 1, -1)
        return self.classes_[chances.argmax(axis=1)]

    def explain(
        self,
        X: Any,
        *,
        threshold: float = 0.5,
        min_probability: float = 0.0,
        min_familiarity: float = MIN_FAMILIARITY,
    ) -> pd.DataFrame:
        """Label texts as ``assaykit metadata predict`` does.

        Returns
        -------
        A row per text: ``label``; ``probability``, of the last class if there are two and else of
        the most probable; the ``words`` that add most to that label; ``familiarity``, the share of
        its words and character n-grams seen in training; and the reason for any ``abstention``.
        """
        rows, features = self._features(X)
        limits = {"min_probability": min_probability, "min_familiarity": min_familiarity}
        table = self.model_.explain(features, threshold=threshold, **limits).iloc[rows]
        return table.set_axis(
            X.index if isinstance(X, pd.Series | pd.DataFrame) else range(len(rows))
        )

    def save(self, path: PathLike) -> None:
        """Write the classifier for :func:`assaykit.load`. It names the embedding model."""
        check_is_fitted(self, "model_")
        self.model_.save(path)

    @classmethod
    def from_saved(cls, saved: Saved) -> "TextClassifier":
        model = TextModel.from_saved(saved)
        unfitted = cls(
            model.encoder or "none", features=model.setting.features, max_tokens=model.max_tokens
        )
        return unfitted._adopt(model)


def _texts(X: Any, fields: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(X, pd.DataFrame):
        keys = {name_key(str(name)) for name in X}
        if not keys.isdisjoint(map(name_key, columns_of(fields))):
            X = build_text(X, fields)
        elif X.shape[1] > 1:
            X = build_text(X, ["text"] if "text" in keys else fields)
    return coded_texts(X)


def term_matrix(labels: Any, like: Any) -> np.ndarray:
    """Check a table of labels, and put its rows in the order of the texts."""
    rows = row_positions(identifiers(labels), identifiers(like), "labels")
    matrix = np.asarray(labels)[slice(None) if rows is None else rows]
    if len(matrix) != len(like):
        raise InputError(f"There are {len(matrix):,} rows of labels for {len(like):,} texts.")
    if not np.isin(matrix, (1, -1, 0)).all() or not (matrix == -1).any():
        raise InputError("A table of labels must hold 1 for yes, -1 for no and 0 for unknown.")
    return matrix.astype(np.int8)
