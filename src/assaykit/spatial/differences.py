"""Tests of each feature between groups of patients."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from assaykit import notices
from assaykit.errors import InputError, listing
from assaykit.spatial.samples import natural_key
from assaykit.stats.groups import fdr, mann_whitney, paired_t


def compare_features(
    features: pd.DataFrame, labels: pd.Series, *, groups: pd.Series | None = None
) -> pd.DataFrame:
    """Test every feature for a difference between labels, with one FDR over all features.

    The samples of one group (a patient, say) are averaged first, so each counts once. Two labels
    get a Mann-Whitney test and more a Kruskal-Wallis test. If most groups have samples under every
    label, these become a paired t-test and a Friedman test. Missing values are left out feature by
    feature.

    Parameters
    ----------
    features
        One row per sample.
    labels, groups
        Indexed by sample. Samples without a label are left out.

    Returns
    -------
    pandas.DataFrame
        A row per feature, by p-value: ``median_<label>`` for each label, ``n`` (the groups with
        a value), ``effect``, ``pvalue`` and ``padj``. The effect is the AUC (the chance that the
        last label has the higher value), the mean paired difference, or with more labels the
        share of the ranks' variance that they explain. ``attrs["test"]`` names the test.

    Examples
    --------
    >>> features = pd.DataFrame({"ratio": [0.1, 0.2, 0.3, 0.9, 1.0, 1.1]}, index=list("abcdef"))
    >>> labels = pd.Series(["apart"] * 3 + ["mixed"] * 3, index=list("abcdef"))
    >>> compare_features(features, labels)[["effect", "pvalue"]].round(3)
             effect  pvalue
    feature
    ratio       1.0     0.1
    """
    labels = by_sample(labels, features.index, "label").dropna().astype(str)
    units = labels.index if groups is None else by_sample(groups, labels.index, "group")
    if (blank := np.asarray(pd.isna(units))).any():
        raise InputError(f"The samples {listing(labels.index[blank])} have no group. Fill it in.")
    if len(text := features.select_dtypes(exclude=["number", "bool"]).columns):
        raise InputError(f"The features {listing(text)} are not numbers. Leave them out.")
    keys = [labels.to_numpy(), np.asarray(units, dtype=str)]
    means = features.loc[labels.index].astype(float).set_index(keys)
    if groups is not None:
        means = means.groupby(level=[0, 1]).mean()
    classes = sorted(labels.unique(), key=natural_key)
    unit_names = means.index.get_level_values(1)
    n_labels = unit_names.map(unit_names.value_counts()).to_numpy()
    complete, single = n_labels == len(classes), n_labels == 1
    paired = bool(complete.sum() / len(classes) > single.sum())
    used = complete if paired else single
    left_out = unit_names[~used].unique()
    why = "a label missing, in a paired test" if paired else "several labels, in an unpaired test"
    notices.dropped(f"groups with {why}", len(left_out), listing(left_out))
    means = means[used]
    parts = [means[means.index.get_level_values(0) == name] for name in classes]
    if len(classes) < 2 or min(map(len, parts)) == 0:
        raise InputError(
            f"Tests need two or more labels, each with groups of its own, but {listing(classes)} "
            f"have {[len(part) for part in parts]}. Compare two labels at a time."
        )
    if len(classes) > 2 and paired:
        name, (effect, pvalue) = "Friedman test", _friedman(means, len(classes))
    elif len(classes) > 2:
        name, (effect, pvalue) = "Kruskal-Wallis test", _kruskal_wallis(means)
    else:
        name, test = ("paired t-test", paired_t) if paired else ("Mann-Whitney test", mann_whitney)
        found = test(parts[1].to_numpy(), parts[0].to_numpy())
        effect, pvalue = found.effect, found.pvalue
    medians = {f"median_{c}": _medians(part) for c, part in zip(classes, parts, strict=True)}
    table = pd.DataFrame(medians, features.columns).rename_axis("feature")
    table = table.assign(
        n=means.count() // (len(classes) if paired else 1),
        effect=effect,
        pvalue=pvalue,
        padj=fdr(pvalue),
    )
    table = table.sort_values("pvalue", kind="stable")
    table.attrs["test"] = name
    return table


def by_sample(values: pd.Series, samples: pd.Index, what: str) -> pd.Series:
    """Put a Series that is indexed by sample in the order of ``samples``."""
    if isinstance(values, Mapping):
        values = pd.Series(values)
    if not isinstance(values, pd.Series):
        raise InputError(f"Give each sample's {what} as a pandas Series indexed by sample name.")
    values, names = values.set_axis(values.index.astype(str)), samples.astype(str)
    if values.index.has_duplicates:
        repeated = values.index[values.index.duplicated()]
        raise InputError(f"The samples {listing(repeated)} have more than one {what}. Keep one.")
    if len(absent := names.difference(values.index)):
        raise InputError(f"The samples {listing(absent)} have no {what}. Index {what}s by sample.")
    return values.loc[names].set_axis(samples)


def _medians(table: pd.DataFrame) -> np.ndarray:
    """Of each column's known values; sorting is several times quicker than ``nanmedian``."""
    ordered = np.sort(table.to_numpy(), axis=0)
    known = (~np.isnan(ordered)).sum(axis=0)
    return np.take_along_axis(ordered, np.array([(known - 1) // 2, known // 2]), 0).mean(axis=0)


def _kruskal_wallis(means: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """H is (n − 1) times the share of the ranks' variance that lies between labels."""
    ranks = means.rank()
    centred = ranks - ranks.mean()
    by_label = centred.groupby(level=0)
    counts = by_label.count()
    explained = (by_label.mean() ** 2 * counts).sum() / (centred**2).sum()
    degrees = (counts > 0).sum() - 1
    statistic = ((counts.sum() - 1) * explained).where(degrees > 0)
    return explained.to_numpy(), chdtrc(degrees.to_numpy(), statistic.to_numpy())


def _friedman(means: pd.DataFrame, n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Like Kruskal-Wallis, with ranks taken within each group that has a value for every label."""
    by_group = means.groupby(level=1)
    centred = (by_group.rank() - (n_labels + 1) / 2).where(by_group.transform("count") == n_labels)
    statistic = (n_labels - 1) * (centred.groupby(level=0).sum() ** 2).sum() / (centred**2).sum()
    explained = statistic / (n_labels - 1) / (centred.count() / n_labels)
    return explained.to_numpy(), chdtrc(n_labels - 1, statistic.to_numpy())
