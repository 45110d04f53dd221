"""Errors on shifts in scans of single mutants, where only replicates show the noise."""

from dataclasses import replace

import numpy as np
import pandas as pd

from assaykit.epistasis.study import Study
from assaykit.epistasis.uncertainty import Estimates, from_reference, ratio_by, score_bins
from assaykit.stats.moderation import variance_prior

# Student's t has a kurtosis only above 4 degrees of freedom.
LEAST_PRIOR_DF, MOST_PRIOR_DF = 3.5, 30
WILDTYPE_ERRORS = 4


def _shrunk(variances: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances of about 1, drawn towards their common prior, and their degrees of freedom.

    The more they really differ, the less the prior counts (Smyth 2004).
    """
    shown = (df > 0) & (variances > 0)
    limits = {"least_df": LEAST_PRIOR_DF, "most_df": MOST_PRIOR_DF}
    prior_df = variance_prior(variances[shown], df[shown], **limits)[1]
    return (prior_df - 2 + df * variances) / (prior_df + df), prior_df + df


def _wildtype_errors(shifts: Estimates) -> np.ndarray:
    """By condition, the median shift, as far as the noise of the wildtypes' scores can explain it.

    That noise moves every shift of a condition alike, and would pass for hundreds of calls.
    """
    median, se = (pd.DataFrame(part).median().fillna(0) for part in (shifts.value, shifts.se))
    return median.clip(-WILDTYPE_ERRORS * se, WILDTYPE_ERRORS * se).to_numpy()


def replicated_shifts(study: Study) -> tuple[Estimates | None, int, float]:
    """Differences of mean scores between conditions, with errors from the replicates' scatter.

    Returns them, in the scores' units, with the number of repeated measurements and their noise.
    """
    scan = study.scan
    design, shape = scan.design, scan.encoding.bundles.shape
    condition = design.condition[design.row]
    baselines = np.array([start.offset for start in study.starts]) * study.unit
    change = scan.table["func_score"].to_numpy()[design.row]
    change = change - baselines[scan.replicate[design.row], condition]
    weight = scan.table["weight"].to_numpy()[design.row]
    # In order of condition, as the bins need.
    cells, cell = np.unique(condition * shape[0] + design.measured, return_inverse=True)
    total, df = np.bincount(cell, weight), np.bincount(cell) - 1
    mean = np.bincount(cell, weight * change) / total
    squares = np.bincount(cell, weight * (change - mean[cell]) ** 2)
    condition, mutation = np.divmod(cells, shape[0])
    repeats = int(np.bincount(condition, df, shape[1]).min())
    noise = np.sqrt(squares.sum() / max(df.sum(), 1) / weight.mean())
    if not repeats or not noise:
        return None, repeats, noise
    # Scores clipped to one value in every replicate show no noise, but are not exact.
    trend = ratio_by(score_bins(condition, mean), squares, df)
    trend = np.maximum(trend, 0.05 * ratio_by(condition, squares, df) + 1e-6 * noise**2)
    relative, df = _shrunk(squares / np.maximum(df, 1) / trend, df)
    variance = trend * relative * df / (df - 2) / total
    parts = np.full((3, *shape), np.nan)
    parts[:, mutation, condition] = mean, variance, 6 / np.maximum(df - 4, 0.5) * variance**2
    parts[0] -= _wildtype_errors(from_reference(list(parts), scan.encoding))
    shown = np.any([problem.design.shows_shift(scan.encoding) for problem in study.problems], 0)
    shifts = from_reference(list(parts), scan.encoding)
    return replace(shifts, value=np.where(shown, shifts.value, np.nan)), repeats, noise
