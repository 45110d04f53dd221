"""Which proteins' activity differs between conditions, across patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.downstream import regression
from assaykit.activity.downstream.centring import (
    check_joined_runs,
    check_one_baseline,
    check_recorded_centring,
)
from assaykit.activity.downstream.replicates import (
    arrange,
    average_replicates,
    contrasts,
    design_matrix,
    per_stratum,
    ranked_tests,
)
from assaykit.activity.downstream.results import Result
from assaykit.activity.downstream.scores import Sheet, read_scores
from assaykit.activity.inputs import as_list
from assaykit.errors import UsageError, check_choice
from assaykit.io.columns import find_column
from assaykit.io.layout import name_key
from assaykit.io.matrix import Matrix
from assaykit.io.provenance import history
from assaykit.stats.design import check_rank
from assaykit.stats.groups import GroupTest, mann_whitney, paired_t, welch

TESTS = ("t", "wilcoxon", "logistic")


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """``table`` has one row for each test, best first; ``replicates`` has the values tested."""

    replicates: pd.DataFrame
    label: str
    by: str | None
    test: str
    covariates: list[str]
    group_by: str | None
    unit: str
    files: ClassVar = {"table": "comparison.tsv", "replicates": "replicates.tsv"}


def compare(
    scores: Any,
    label: str,
    *,
    samples: Sheet = None,
    case: str | None = None,
    control: str | None = None,
    group_by: str | None = None,
    paired: bool | None = None,
    by: str | None = None,
    covariates: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    test: str = "t",
) -> Comparison:
    """Test each protein's z between conditions, with one value for each patient and condition.

    Parameters
    ----------
    scores
        A result of ``bulk``, ``cells`` or ``spots``, or its folder; a DataFrame of samples ×
        proteins; or a list of runs, which must not have been centred separately.
    label
        The column of conditions, in the scores' ``obs`` or in the sheet ``samples``.
    case, control
        Its values to compare. Without ``case``, every other value is compared with ``control``.
    group_by
        The column of patients, whose rows are averaged. None takes a column named like
        ``patient`` or ``donor``. Cells and spots need one.
    paired
        None pairs the conditions when patients have both.
    by
        Test apart within each value of this column, such as the cell type.
    covariates, categorical
        Columns to adjust for. Those in ``categorical`` are categories even if they are numbered.
    test
        ``"t"`` (Welch's, paired, or a linear model), ``"wilcoxon"``, or ``"logistic"``: a Wald
        test of activity as a predictor of being a case, conditional on the patient if paired.

    Examples
    --------
    >>> from assaykit.activity import bulk, simulate
    >>> study = simulate.bulk_study()
    >>> result = compare(bulk(study.data, signature=study.signatures), "condition")
    >>> result.table.nlargest(3, "difference")["protein"].tolist() == study.active
    True
    """
    check_choice("test", test, TESTS)
    if not isinstance(label, str):
        raise UsageError("label is the name of a column. Give the table that has it as samples.")
    covariates, categorical = as_list(covariates), as_list(categorical)
    if test == "wilcoxon" and (covariates or categorical):
        raise UsageError("The Wilcoxon test takes no covariates. Use --test t or logistic.")
    matrix = read_scores(scores, samples, expect=[label])
    label, by = find_column(matrix.obs, label), by and find_column(matrix.obs, by)
    replicates = average_replicates(matrix, group_by, label=label, stratum=by)
    keys, adjusted = replicates.keys, replicates.covariates(covariates, categorical)
    cases, control = contrasts(keys["label"].to_numpy(), label, case, control)
    check_recorded_centring(matrix, label)
    check_one_baseline(replicates, adjusted)
    check_joined_runs(matrix, replicates, control)
    _warn_about_correction(matrix, label)

    def compare_within(rows: pd.DataFrame) -> pd.DataFrame:
        tables = []
        for name in cases:
            groups = (rows["replicate"][rows["label"] == g].rename(g) for g in (name, control))
            first, second, is_paired = arrange(next(groups), next(groups), paired)
            values = replicates.scores[first], replicates.scores[second]
            means = [group.mean(axis=0) for group in values]
            facts = {"case": name, "control": control, "paired": is_paired}
            facts |= {"n_case": len(first), "n_control": len(second)}
            facts |= {"mean_case": means[0], "mean_control": means[1]}
            found = _test(values, adjusted.loc[[*first, *second]], test, is_paired, label)
            columns = {"difference": means[0] - means[1]} | found | facts
            tables.append(pd.DataFrame(columns, matrix.var.index))
        return pd.concat(tables)

    table = ranked_tests(per_stratum(compare_within, keys, by), matrix.var)
    index = pd.MultiIndex.from_frame(keys if by else keys.drop(columns="stratum"))
    values = pd.DataFrame(replicates.scores, index, matrix.var.index)
    return Comparison(
        table, values, label, by, test, list(adjusted), replicates.group_by, replicates.unit
    )


def _test(
    values: tuple[np.ndarray, np.ndarray],
    covariates: pd.DataFrame,
    test: str,
    paired: bool,
    label: str,
) -> dict[str, Any]:
    if test == "wilcoxon":
        found = _signed_ranks(values[0] - values[1]) if paired else mann_whitney(*values)
        return {"statistic": found.statistic, "pvalue": found.pvalue}
    if test == "t" and not covariates.shape[1]:
        found = (paired_t if paired else welch)(*values)
        return {"statistic": found.statistic, "pvalue": found.pvalue}
    scores, is_case, design = _model(values, covariates, paired, label)
    if test == "t":
        fits = regression.linear(scores, is_case.astype(float), design)
        columns = {"difference": fits.coef, "se": fits.se}
    else:
        fits = regression.logistic(scores, is_case, design)
        columns = {"coef": fits.coef, "se": fits.se, "odds_ratio": fits.ratio}
        columns |= {"separated": fits.separated}
    return columns | {"statistic": fits.statistic, "pvalue": fits.pvalue}


def _model(
    values: tuple[np.ndarray, np.ndarray], covariates: pd.DataFrame, paired: bool, label: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores, which rows are cases, and the other terms. Pairs become their differences."""
    count = len(values[0])
    design, is_case = design_matrix(covariates, spare=3), np.arange(len(covariates)) < count
    if not paired:
        check_rank(design.assign(**{f"{label} (the label)": is_case.astype(float)}))
        return np.concatenate(values), is_case, np.column_stack([np.ones(len(design)), design])
    changes = design.iloc[:count] - design.iloc[count:].to_numpy()
    # What is constant within a patient cancels in the pair.
    changes = design_matrix(changes.loc[:, changes.any()], spare=2)
    return values[0] - values[1], is_case[:count], changes.to_numpy()


def _signed_ranks(differences: np.ndarray) -> GroupTest:
    from scipy import stats

    found = np.full((2, differences.shape[1]), np.nan)
    ordered = np.sort(abs(differences), axis=0)
    is_untied = np.diff(ordered, axis=0, prepend=0).all(axis=0)
    # SciPy picks one method for all columns, and a single tie would change it.
    for chosen, method in ((is_untied, "auto"), (~is_untied & ordered.any(axis=0), "approx")):
        if chosen.any():
            found[:, chosen] = stats.wilcoxon(differences[:, chosen], method=method)
    return GroupTest(found[0], found[1], effect=None)


def _warn_about_correction(scores: Matrix, label: str) -> None:
    for step in history(scores.provenance):
        if name_key(label) in map(name_key, step.get("parameters", {}).get("covariates") or ()):
            notices.warn(
                f"`{step['command']}` was given {label!r} as a covariate. Where batches are "
                "unbalanced, that makes these p-values too small; adjust for the batch here "
                "instead (--categorical)."
            )
