"""Ridge regression with a gene-permutation test, on matrices that are used as given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from assaykit import notices
from assaykit.activity.batches import Batches, Job, score_in_memory, score_to_file
from assaykit.activity.projection import project
from assaykit.activity.scorer import STATISTICS, Scorer, Settings, ridge_backend
from assaykit.errors import InputError, listing
from assaykit.io.files import PathLike
from assaykit.io.matrix import names_frame
from assaykit.io.provenance import new_record
from assaykit.stats.groups import fdr

DEFAULT_LAMBDA = 5e5


@dataclass(frozen=True, eq=False)
class RidgeResult(Mapping[str, Any]):
    """Signatures × samples, read as ``r.zscore`` or ``r["zscore"]``.

    Each is a DataFrame if the signatures or samples have names, and otherwise an array.
    ``heavy_tailed`` marks the exact-mode tests whose p-value is rough.
    """

    beta: Any
    se: Any
    zscore: Any
    pvalue: Any
    heavy_tailed: Any

    @cached_property
    def padj(self) -> Any:
        """Benjamini-Hochberg values over the signatures of each sample."""
        return self.pvalue * 0 + fdr(np.asarray(self.pvalue), axis=0)

    def __getitem__(self, name: str) -> Any:
        if name not in (*STATISTICS, "padj"):
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter((*STATISTICS, "padj"))

    def __len__(self) -> int:
        return len(STATISTICS) + 1


def ridge(
    X: Any,
    Y: Any,
    *,
    lambda_: float = DEFAULT_LAMBDA,
    n_rand: int | None = None,
    seed: int = 0,
    rng_method: str = "srand",
    backend: str = "auto",
    sparse_mode: bool | None = None,
    row_center: bool = False,
    col_center: bool = True,
    col_scale: bool = True,
) -> RidgeResult:
    """Regress each sample on the signatures, and test the coefficients by shuffling genes.

    With T = (XᵀX + λI)⁻¹Xᵀ and y a normalised column of Y, beta = Ty. Over all orders of y's n
    genes, the coefficient from a row t of T has the mean n·mean(t)·mean(y) and the variance
    Σ(t − mean(t))²·Σ(y − mean(y))²/(n − 1); z = (beta − mean)/se. See Jiang et al. (2021),
    Nat Methods 18:1181.

    Parameters
    ----------
    X
        Genes × signatures, used as given.
    Y
        Genes × samples, dense or sparse. Two DataFrames are joined by gene name.
    n_rand
        None for the exact moments, with a Johnson SU p-value; a number of seeded permutations,
        as the peers draw them; or 0 for the peers' t-test.
    rng_method
        ``"srand"`` (SecActPy's default) or ``"mt19937"`` (R SecAct's, also called ``"gsl"``).
    backend
        ``"numpy"``, ``"cupy"``, or ``"auto"`` for a GPU if one works.
    sparse_mode
        For sparse Y: True never fills a dense block, False always does, and None picks the
        faster. The answer is the same.
    row_center, col_center, col_scale
        Subtract each gene's mean; then subtract each sample's mean, and divide by its standard
        deviation (divisor n − 1). Y itself is not changed.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 3))
    >>> ridge(X, X[:, :1] + rng.normal(size=(500, 1)), lambda_=100).zscore.argmax().item()
    0
    """
    result = ridge_batch(**locals())
    assert isinstance(result, RidgeResult)
    return result


def ridge_batch(
    X: Any,
    Y: Any,
    *,
    lambda_: float = DEFAULT_LAMBDA,
    n_rand: int | None = None,
    seed: int = 0,
    rng_method: str = "srand",
    backend: str = "auto",
    sparse_mode: bool | None = None,
    row_center: bool = False,
    col_center: bool = True,
    col_scale: bool = True,
    batch_size: int | None = None,
    output_path: PathLike | None = None,
    feature_names: Sequence[str] | None = None,
    sample_names: Sequence[str] | None = None,
    progress_callback: Callable[[int, int], None] | None = None,
) -> RidgeResult | Path:
    """:func:`ridge`, with control over batches and the option of streaming to a file.

    Parameters
    ----------
    batch_size
        Samples scored at once. It changes memory use, never the answer.
    output_path
        An ``.h5ad`` or ``.zarr`` to write and return: samples × signatures, with z in ``X`` and
        the layers ``beta``, ``se``, ``pvalue`` and ``padj``.
    feature_names, sample_names
        Names of the signatures and of the samples.
    progress_callback
        Called after each batch with its number, from 0, and the number of batches.
    """
    settings = Settings(n_rand, seed, rng_method, sparse_mode, col_center, col_scale)
    X, Y = _joined(X, Y)
    signatures, samples = _by_column(X, "X"), _by_column(Y, "Y")
    signatures = signatures.toarray() if sparse.issparse(signatures) else signatures
    if signatures.shape[1] != samples.shape[1]:
        raise InputError(
            f"X has {signatures.shape[1]:,} rows and Y has {samples.shape[1]:,}. Both need the "
            "same genes in rows, and signatures or samples in columns."
        )
    if row_center and samples.shape[0] < 2:
        raise InputError("row_center needs two samples or more: one less its own mean is all zero.")
    features = _names(feature_names, X, len(signatures), "feature_names")
    columns = _names(sample_names, Y, samples.shape[0], "sample_names")
    gene_means = np.zeros(samples.shape[1])
    if row_center:
        values = samples.astype(float, copy=False) if sparse.issparse(samples) else samples
        gene_means = np.asarray(values.sum(axis=0, dtype=float)).ravel() / samples.shape[0]
    arrays = ridge_backend(backend, samples.shape[0], signatures.shape, n_rand)
    job = Job(samples, Scorer(project(signatures.T, lambda_, arrays), gene_means, settings, arrays))
    batches = Batches(batch_size, progress_callback=progress_callback)
    if output_path is not None:
        parameters = asdict(settings) | {"lambda_": lambda_, "row_center": row_center}
        record = new_record("activity ridge", parameters) | {"backend": arrays.name}
        labels = {"obs": names_frame(columns), "var": names_frame(features), "provenance": record}
        return score_to_file(job, batches, output_path, **labels)
    scores = score_in_memory(replace(job, adjust=False), batches, columns)
    if isinstance(features, pd.RangeIndex) and isinstance(columns, pd.RangeIndex):
        return RidgeResult(*(scores[name].T for name in STATISTICS))
    return RidgeResult(*(pd.DataFrame(scores[name].T, features, columns) for name in STATISTICS))


def _joined(X: Any, Y: Any) -> tuple[Any, Any]:
    X, Y = (side.to_frame() if isinstance(side, pd.Series) else side for side in (X, Y))
    if not (isinstance(X, pd.DataFrame) and isinstance(Y, pd.DataFrame)) or X.index.equals(Y.index):
        return X, Y
    for name, genes in (("X", X.index), ("Y", Y.index)):
        if genes.has_duplicates:
            raise InputError(
                f"{name} repeats {listing(genes[genes.duplicated()])}; keep one of each."
            )
    shared = Y.index[Y.index.isin(X.index)]
    if shared.empty:
        raise InputError(
            f"X and Y share no genes: X has {listing(X.index, 3)} and Y has {listing(Y.index, 3)}."
        )
    notices.dropped("genes that are only in X or only in Y", len(X) + len(Y) - 2 * len(shared))
    return X.loc[shared], Y.loc[shared]


def _by_column(table: Any, name: str) -> Any:
    """The transpose of a finite table: an array or a CSR matrix."""
    values: Any = table.tocsc() if sparse.issparse(table) else np.asarray(table)
    if values.dtype.kind not in "fiub":
        try:
            values = pd.DataFrame(table).to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold only numbers: {error}") from error
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or not values.shape[1]:
        raise InputError(f"{name} must be genes × columns, but has the shape {values.shape}.")
    if values.dtype.kind != "f":
        return values.T
    # Any missing or infinite value spoils its column's mean, which a product finds on all cores.
    with np.errstate(invalid="ignore"):
        means = np.full(values.shape[0], 0.5 / max(values.shape[0], 1), values.dtype) @ values
    for column in np.flatnonzero(~np.isfinite(means))[:1]:
        cells: Any = values[:, [column]]
        row = int(np.argmin(np.isfinite(cells.toarray() if sparse.issparse(cells) else cells)))
        if isinstance(table, pd.DataFrame):
            row, column = table.index[row], table.columns[column]
        raise InputError(
            f"{name} has a missing or infinite value in row {row}, column {column}. "
            "Drop such genes from X and Y, or fill them in."
        )
    return values.T


def _names(given: Sequence[str] | None, table: Any, count: int, option: str) -> pd.Index:
    if given is None:
        return table.columns if isinstance(table, pd.DataFrame) else pd.RangeIndex(count)
    if len(given) != count:
        raise InputError(f"{option} has {len(given):,} names for {count:,} columns.")
    return pd.Index(given)
