"""Bootstrap intervals and paired tests that treat groups, not samples, as independent."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from assaykit.compute.blocks import run_blocks, spans
from assaykit.errors import InputError, UsageError, listing
from assaykit.notices import warn
from assaykit.validation.labels import group_codes, per_row, row_weights
from assaykit.validation.metrics import Pairs, Prediction, Scorer, Truth

FEW_GROUPS = 30
BLOCK_VALUES = 2**19
# One multinomial cell costs about as much to draw as this many single groups.
POOLING_GAIN = 8


def resample(models: Sequence[Sequence[Scorer]], n_draws: int, seed: int) -> np.ndarray:
    """Models × metrics × draws: the mean of each model's scorers, all on the same draws."""
    scorers = [scorer for model in models for scorer in model]

    def means(values: Callable[[Scorer], np.ndarray]) -> np.ndarray:
        return np.array([sum(map(values, model)) / len(model) for model in models])

    if n_draws < 1:
        raise UsageError(f"n_draws must be at least 1, not {n_draws}.")
    n_groups = scorers[0].n_groups
    if n_groups < FEW_GROUPS:
        warn(
            f"The intervals rest on only {n_groups} independent groups or samples, so they are "
            "probably too narrow."
        )
    if not (scorers[0].rankings or scorers[0].pooled or scorers[0].losses):
        # Groups with the same tallies are interchangeable, so only their total count is drawn.
        tallies = pd.DataFrame(np.hstack([scorer.tallies for scorer in scorers]))
        kinds = pd.util.hash_pandas_object(tallies, index=False).to_numpy()
        _, firsts, sizes = np.unique(kinds, return_index=True, return_counts=True)
        if len(sizes) * POOLING_GAIN < n_groups:
            counts = np.random.default_rng(seed).multinomial(n_groups, sizes / n_groups, n_draws).T
            return means(lambda scorer: scorer.from_totals(scorer.tallies[firsts].T @ counts))

    def score_block(draws: slice) -> np.ndarray:
        rng = np.random.default_rng([seed, draws.start])
        by_draw = np.empty((draws.stop - draws.start, n_groups), np.float32)
        picks: Any = rng.integers(n_groups, size=by_draw.shape, dtype=np.int32)
        for row, picked in zip(by_draw, picks, strict=True):
            row[:] = np.bincount(picked, minlength=n_groups)
        counts = np.ascontiguousarray(by_draw.T)
        return means(lambda scorer: scorer(counts))

    width = 16 * max(BLOCK_VALUES // len(scorers[0].members) // 16, 1)
    return np.concatenate(run_blocks(score_block, spans(n_draws, width)), axis=2)


def summarise(
    names: list[str], values: np.ndarray, draws: np.ndarray, level: float
) -> pd.DataFrame:
    """Values beside percentile intervals. Draws in which a metric is undefined are left out."""
    if not 0 < level < 1:
        raise UsageError(f"level must be between 0 and 1, not {level}.")
    ordered = np.sort(draws, axis=1)
    last = (np.count_nonzero(~np.isnan(draws), axis=1) - 1).clip(0)
    tail = np.floor(last * (1 - level) / 2).astype(int)
    rows = np.arange(len(names))
    columns = {"value": values, "low": ordered[rows, tail], "high": ordered[rows, last - tail]}
    return pd.DataFrame(columns, index=pd.Index(names, name="metric"))


def bootstrap(
    truth: Any,
    probability: Any,
    groups: Any = None,
    *,
    versus: Any = None,
    n_draws: int = 2000,
    level: float = 0.95,
    seed: int = 0,
    classes: Sequence[Any] | None = None,
    predicted: Any = None,
    threshold: float = 0.5,
    weights: Any = None,
    adjacent: Pairs | None = None,
    metrics: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Score predictions, with percentile intervals from redrawing whole groups.

    Parameters
    ----------
    truth, probability, classes, predicted, threshold, weights, adjacent, metrics
        As in :func:`score`.
    groups
        Each sample's patient, project or other independent unit. A warning is given below 30.
    versus
        A second model's probabilities or :class:`Prediction`. The result is then the first
        model's metrics minus this one's, both taken on the same draws.
    n_draws, level, seed
        The number of draws, the intervals' coverage and the seed.

    Returns
    -------
    Columns ``value``, ``low`` and ``high``, indexed by metric.

    References
    ----------
    Field and Welsh (2007), doi:10.1111/j.1467-9868.2007.00593.x.

    Examples
    --------
    >>> truth, probability = [0, 1] * 50, [0.2, 0.8] * 40 + [0.7, 0.3] * 10
    >>> bootstrap(truth, probability, np.arange(100) // 2, metrics=["accuracy"]).round(1)
              value  low  high
    metric
    accuracy    0.8  0.7   0.9
    """
    target = Truth.of(truth, classes, weights=weights, adjacent=adjacent)
    names, members = target.metric_names(metrics), group_codes(groups, truth)
    models = [(probability, predicted)] + [(versus, None)] * (versus is not None)
    scorers = []
    for model, calls in models:
        model = model if isinstance(model, Prediction) else Prediction(model, calls, threshold)
        scorers.append(Scorer(target, target.calls(model, truth), members, names))
    values = np.array([scorer(np.ones((scorer.n_groups, 1)))[:, 0] for scorer in scorers])
    draws = resample([[scorer] for scorer in scorers], n_draws, seed)
    if versus is None:
        return summarise(names, values[0], draws[0], level)
    return summarise(names, values[0] - values[1], draws[0] - draws[1], level)


def sign_flip(
    correct_a: Any,
    correct_b: Any,
    groups: Any = None,
    *,
    weights: Any = None,
    n_draws: int = 10_000,
    seed: int = 0,
) -> float:
    """Test whether two models are right equally often, swapping them within whole groups.

    The statistic is the absolute difference in correct calls. The two-sided p-value is
    (1 + draws at least as extreme) / (1 + draws), so it is never below 1 / (1 + ``n_draws``).

    Parameters
    ----------
    correct_a, correct_b
        Whether each model called each sample correctly.
    groups, weights
        As in :func:`bootstrap`.

    Examples
    --------
    Twenty gains in one project are one piece of evidence.

    >>> sign_flip([True] * 20, [False] * 20, ["project"] * 20)
    1.0
    """
    gains = _gains(correct_a, correct_b) * row_weights(weights, correct_a)
    gains = np.bincount(group_codes(groups, correct_a), gains)
    sizes, counts = np.unique(np.abs(gains[gains != 0]), return_counts=True)
    rng, hits = np.random.default_rng(seed), 0
    for draws in spans(n_draws, BLOCK_VALUES // max(len(sizes), 1)):
        kept = rng.binomial(counts, 0.5, (draws.stop - draws.start, len(sizes)))
        hits += int((np.abs((2 * kept - counts) @ sizes) >= abs(gains.sum()) * (1 - 1e-9)).sum())
    return (1 + hits) / (1 + n_draws)


class McNemar(NamedTuple):
    """How many samples only one model called correctly, and the two-sided p-value."""

    only_a: int
    only_b: int
    pvalue: float


def mcnemar(correct_a: Any, correct_b: Any) -> McNemar:
    """McNemar's exact test. It needs independent samples; for grouped ones use :func:`sign_flip`.

    Examples
    --------
    >>> round(mcnemar([True] * 6, [False] * 5 + [True]).pvalue, 4)
    0.0625
    """
    from scipy.special import bdtr

    gains = _gains(correct_a, correct_b)
    only_a, only_b = int((gains > 0).sum()), int((gains < 0).sum())
    return McNemar(
        only_a, only_b, min(2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5)), 1)
    )


def _gains(correct_a: Any, correct_b: Any) -> np.ndarray:
    first, second = (per_row(each, correct_a, "calls") for each in (correct_a, correct_b))
    unchecked = (each for each in (first, second) if each.dtype != bool)
    if others := [value for each in unchecked for value in set(each.tolist()) - {0, 1}]:
        raise InputError(
            f"The test needs True or False for each sample, not {listing(others, 3)}. Pass "
            "predicted == truth for each model."
        )
    return first.astype(np.float64) - second.astype(np.float64)
