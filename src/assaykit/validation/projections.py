"""Two-dimensional views of a table, made without its labels."""

import warnings
from typing import Any

import numpy as np

from assaykit.errors import InputError, check_choice, require
from assaykit.io.matrix import as_matrix
from assaykit.notices import warn
from assaykit.stats.axes import principal_axes

VIEWS = {"pca": "PCA", "tsne": "t-SNE", "umap": "UMAP", "phate": "PHATE"}
MAX_COLUMNS = 100
MIN_ROWS = 10


def check_view(method: str) -> Any:
    """Refuse an unknown view or a missing extra before any work, and return that extra."""
    check_choice("view", method, VIEWS)
    return require(method, method) if method in ("umap", "phate") else None


def project(X: Any, method: str = "pca", *, seed: int = 0, **options: Any) -> np.ndarray:
    """Place each row in the plane.

    Parameters
    ----------
    X
        Samples × features, finite and already scaled. For the neighbour methods, more than 100
        columns are first reduced to 100 principal components.
    method
        ``"pca"``, ``"tsne"``, ``"umap"`` or ``"phate"``; the last two need the extras of those
        names.
    seed
        The same seed gives the same view.
    options
        Passed to ``sklearn.manifold.TSNE``, ``umap.UMAP`` or ``phate.PHATE``.

    Returns
    -------
    Shape (samples, 2).

    Examples
    --------
    >>> project([[0, 0], [3, 4], [6, 8]]).round(1)
    array([[-5.,  0.],
           [ 0.,  0.],
           [ 5.,  0.]])
    """
    library, values = check_view(method), X if isinstance(X, np.ndarray) else as_matrix(X).rows()
    n_rows = values.shape[0]
    if method != "pca" and n_rows < MIN_ROWS:
        raise InputError(f"{VIEWS[method]} needs {MIN_ROWS} samples, not {n_rows}; use PCA.")
    # Up to this width the axes only rotate the data, which leaves its distances as they are.
    scores = principal_axes(values, 2 if method == "pca" else MAX_COLUMNS, seed=seed).project(
        values
    )
    scores = np.pad(scores.astype(np.float64), ((0, 0), (0, max(2 - scores.shape[1], 0))))
    if method == "pca" or not scores[:, 1].any():
        return scores[:, :2]
    if method == "tsne":
        from sklearn.manifold import TSNE

        reducer, defaults = TSNE, {"perplexity": min(30, (n_rows - 1) / 3)}
    elif method == "umap":
        reducer, defaults = library.UMAP, {"n_neighbors": min(15, n_rows - 1), "n_jobs": 1}
    else:
        reducer, defaults = library.PHATE, {"verbose": 0, "n_pca": None}
    view = reducer(n_components=2, random_state=seed, **defaults | options)
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        xy = view.fit_transform(scores)
    for warning in raised:
        if issubclass(warning.category, RuntimeWarning | UserWarning):
            warn(f"{VIEWS[method]}: {warning.message}")
    return np.asarray(xy, dtype=np.float64)
