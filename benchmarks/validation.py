"""The logistic path, metrics, splits and principal axes, beside scikit-learn."""

import gzip
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from assaykit.stats.axes import principal_axes
from assaykit.validation import (
    LogisticPathCV,
    assess,
    bootstrap,
    fit_logistic,
    make_folds,
    mcnemar,
    project,
    score,
    sign_flip,
    split,
)
from benchmarks.harness import DATA, Row, best_time

CS = np.logspace(-3, 2, 11)
WEIGHTINGS = (None, "balanced")


def embeddings(n_rows: int | None, easy: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Real text embeddings, labels and folds, or ``n_rows`` noisy copies of them.

    The noise has the embeddings' own covariance. If ``easy`` it is independent in each column,
    which conditions the problem far better than real embeddings do and so favours plain L-BFGS.
    """
    with gzip.open(DATA / "metadata" / "reference_embeddings_mpnet.npy.gz") as file:
        X = np.load(file).astype(np.float32)
    table = pd.read_csv(DATA / "metadata" / "reference_oof_scores.tsv.gz", sep="\t")
    y, folds = (table["label"] > 0).to_numpy(), table["fold"].to_numpy()
    if n_rows is None:
        return X, y, folds
    rng = np.random.default_rng(1)
    first = rng.integers(len(X), size=n_rows)
    axes = principal_axes(X, X.shape[1])
    spread = np.diag(X.std(axis=0)) if easy else axes.components * np.sqrt(axes.variance)[:, None]
    noise = rng.standard_normal((n_rows, len(spread)), dtype=np.float32) @ spread.astype(np.float32)
    blends = (X[first] + 0.3 * noise) * X.any(axis=0)
    teacher = LogisticPathCV(0.03, cv=None).fit(X, y)
    return blends, rng.random(n_rows) < expit(teacher.decision_function(blends)), folds[first]


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def processor_time(function: Callable[[], Any]) -> float:
    """The best of three calls on one thread; on two, the peer's BLAS pools starve each other."""
    times = []
    with threadpool_limits(1):
        for _ in range(3):
            start = time.process_time()
            function()
            times.append(time.process_time() - start)
    return min(times)


def warm_path(X: np.ndarray, y: np.ndarray, solver: str, weighting: str | None) -> list[float]:
    """scikit-learn's objectives along the path, each fit starting from the last."""
    scaled = StandardScaler().fit_transform(X)
    model = LogisticRegression(
        solver=solver, warm_start=True, max_iter=5000, class_weight=weighting
    )
    objectives = []
    for C in CS:
        model.set_params(C=C).fit(scaled, y)
        margins = model.decision_function(scaled) * (2.0 * y - 1)
        objectives.append(np.logaddexp(0, -margins).sum() + (model.coef_**2).sum() / (2 * C))
    return objectives


def logistic_job(
    peer: str, n_rows: int | None, easy: bool = False
) -> Callable[[Path], Iterator[Row]]:
    """Our 110 fits against a peer's 22 fits of one fold, on two processes, times five."""

    def job(scratch: Path) -> Iterator[Row]:
        X, y, folds = embeddings(n_rows, easy)
        ours = best_time(lambda: LogisticPathCV(class_weights=WEIGHTINGS, cv=folds).fit(X, y), 2)
        name = f"110 logistic fits, {len(X):,} × {X.shape[1]}" + ", well conditioned" * easy
        train, test = np.flatnonzero(folds != 0), np.flatnonzero(folds == 0)
        with Parallel(2) as pool:
            pool(delayed(warm_path)(X[:50, :2], np.arange(50) % 2, "lbfgs", None) for _ in range(4))
        if peer == "GridSearchCV":
            pipeline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=5000))
            grid = {"logisticregression__C": CS, "logisticregression__class_weight": WEIGHTINGS}
            search = GridSearchCV(pipeline, grid, cv=[(train, test)], refit=False, n_jobs=2)
            yield Row(
                name, ours, peer, 5 * timed(lambda: search.fit(X, y))[0], "50x" * bool(n_rows)
            )
            return
        X, y = X[train], y[train]
        paths = (delayed(warm_path)(X, y, peer, weighting) for weighting in WEIGHTINGS)
        seconds, (objectives, _) = timed(lambda: Parallel(2)(paths))
        best = np.array([at_C[0][-1] for at_C in fit_logistic(X, y, Cs=CS).traces])
        note = f"its objective is up to {(objectives / best - 1).max():.0e} above ours"
        yield Row(name, ours, f"warm-started {peer}", 5 * seconds, "10x" * bool(n_rows), note=note)

    return job


def count_metrics(truth: np.ndarray, probability: np.ndarray) -> Any:
    return metrics.precision_recall_fscore_support(truth, probability >= 0.5)


def every_metric(truth: np.ndarray, probability: np.ndarray) -> Any:
    scorers = (
        metrics.roc_auc_score,
        metrics.average_precision_score,
        metrics.brier_score_loss,
        metrics.log_loss,
    )
    return count_metrics(truth, probability), [each(truth, probability) for each in scorers]


def bootstraps(scratch: Path) -> Iterator[Row]:
    """1,000 grouped draws; the peer's loop makes 50, and its time is multiplied by 20."""

    rng = np.random.default_rng(0)
    for n_rows, n_groups in ((3_811, 1_500), (25_000, 3_000), (25_000, 25_000)):
        groups = np.sort(
            np.append(np.arange(n_groups), rng.zipf(1.3, n_rows - n_groups) % n_groups)
        )
        truth = rng.random(n_rows) < rng.beta(0.6, 0.3, n_groups)[groups]
        probability = expit(rng.normal(4.0 * truth - 2, 2))
        for title, names, scorer in (
            ("precision, recall, F1", ["precision", "recall", "f1", "macro_f1"], count_metrics),
            ("all metrics", None, every_metric),
        ):

            def loop(groups=groups, truth=truth, probability=probability, scorer=scorer) -> None:
                for _ in range(50):
                    size = groups[-1] + 1
                    drawn = np.bincount(rng.integers(size, size=size), minlength=size)
                    rows = np.repeat(np.arange(len(groups)), drawn[groups])
                    scorer(truth[rows], probability[rows])

            ours = best_time(
                partial(bootstrap, truth, probability, groups, n_draws=1000, metrics=names)
            )
            job = f"1,000 bootstraps, {n_rows:,} rows in {n_groups:,} groups, {title}"
            yield Row(job, ours, "a loop over scikit-learn", 20 * best_time(loop, 1), "100x")


def splits_and_axes(scratch: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20_000), rng.zipf(1.9, 20_000).clip(max=2_000))
    labels = rng.random(len(groups)) < rng.beta(0.3, 0.3, 20_000)[groups]
    theirs = best_time(lambda: list(StratifiedGroupKFold(5).split(labels, labels, groups)), 1)
    job = f"five folds of {len(groups):,} rows in 20,000 groups"
    yield Row(job, best_time(lambda: make_folds(labels, groups)), "StratifiedGroupKFold", theirs)

    for shape, count in (
        ((1_000, 20_000), 128),
        ((5_000, 10_000), 128),
        ((2_500, 18_000), 16),
        ((150, 3_000), 2),
    ):
        factors = (
            rng.standard_normal((shape[0], 200), np.float32)
            / np.arange(1, 201, dtype=np.float32) ** 0.7
        )
        X = factors @ rng.standard_normal((200, shape[1]), np.float32) + rng.standard_normal(
            shape, np.float32
        )
        fitted = PCA(count, random_state=0)
        ours, theirs = map(
            processor_time, (partial(principal_axes, X, count), partial(fitted.fit, X))
        )
        share = principal_axes(X, count).variance.sum() / fitted.explained_variance_.sum()
        job = f"{count} principal axes, {shape[0]:,} × {shape[1]:,}"
        yield Row(
            job, ours, "scikit-learn's PCA", theirs, note=f"ours hold {share:.4f} of its variance"
        )


def scoring(scratch: Path) -> Iterator[Row]:
    """The remaining functions, on a small study and on a very large one."""
    for n_rows in (300, 100_000):
        yield from _scoring(n_rows)


def _scoring(n_rows: int) -> Iterator[Row]:
    rng = np.random.default_rng(2)
    truth, groups = rng.random(n_rows) < 0.3, rng.integers(n_rows // 3, size=n_rows)
    probability, X = expit(rng.normal(2.0 * truth - 1)), rng.normal(size=(n_rows, 60))
    right, other = (probability >= 0.5) == truth, rng.random(n_rows) < 0.7
    gains = np.bincount(groups, right * 1.0 - other)
    flips = {"permutation_type": "samples", "n_resamples": 100, "batch": 10, "vectorized": True}
    holdout = StratifiedGroupKFold(7).split
    jobs = {
        "score": (
            lambda: score(truth, probability),
            "scikit-learn",
            1,
            lambda: every_metric(truth, probability),
        ),
        "split": (
            lambda: split(truth, groups),
            "StratifiedGroupKFold",
            1,
            lambda: next(holdout(X, truth, groups)),
        ),
        "sign_flip": (
            lambda: sign_flip(right, other, groups),
            "SciPy",
            100,
            lambda: stats.permutation_test((gains,), np.sum, **flips),
        ),
        "mcnemar": (
            lambda: mcnemar(right, other),
            "pandas and SciPy",
            1,
            lambda: stats.binomtest(
                int(pd.crosstab(right, other).iloc[0, 1]), int((right != other).sum())
            ),
        ),
        "assess": (
            lambda: assess(truth, {("x", "model"): probability}, groups=groups),
            "a loop over scikit-learn",
            2000,
            lambda: every_metric(truth, probability),
        ),
        "project": (lambda: project(X), "PCA", 1, lambda: PCA(2).fit_transform(X)),
        "fit_logistic": (
            lambda: fit_logistic(X, truth),
            "L-BFGS",
            1,
            lambda: make_pipeline(StandardScaler(), LogisticRegression()).fit(X, truth),
        ),
    }
    for name, (ours, peer, factor, theirs) in jobs.items():
        seconds = processor_time(ours)
        yield Row(f"`{name}`, {n_rows:,} rows", seconds, peer, factor * processor_time(theirs))


def views(scratch: Path) -> Iterator[Row]:
    """The neighbour views beside their libraries' defaults, once each side has compiled."""
    from phate import PHATE
    from sklearn.manifold import TSNE
    from umap import UMAP

    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 5_000))[np.arange(1_000) % 8] / 3 + rng.normal(size=(1_000, 5_000))
    peers = {"tsne": TSNE(), "umap": UMAP(n_jobs=1), "phate": PHATE(verbose=0)}
    for name, peer in peers.items():
        project(X[:150], name)
        seconds = []
        for draw in (partial(project, method=name), peer.set_params(random_state=0).fit_transform):
            start = time.process_time()
            draw(X)
            seconds.append(time.process_time() - start)
        yield Row(f"`project`, {name} of 1,000 × 5,000", seconds[0], "the library", seconds[1])


JOBS = {
    "grid_search": logistic_job("GridSearchCV", 51_406),
    "lbfgs": logistic_job("lbfgs", 51_406),
    "newton": logistic_job("newton-cholesky", 51_406),
    "easy_grid_search": logistic_job("GridSearchCV", 51_406, easy=True),
    "easy_lbfgs": logistic_job("lbfgs", 51_406, easy=True),
    "small_lbfgs": logistic_job("lbfgs", None),
    "small_newton": logistic_job("newton-cholesky", None),
    "bootstraps": bootstraps,
    "splits_and_axes": splits_and_axes,
    "scoring": scoring,
    "views": views,
}
