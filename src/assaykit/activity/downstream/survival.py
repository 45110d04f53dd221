"""Which proteins' activity predicts survival."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.downstream import regression
from assaykit.activity.downstream.centring import check_one_baseline
from assaykit.activity.downstream.replicates import (
    Replicates,
    average_replicates,
    design_matrix,
    known_labels,
    per_stratum,
    ranked_tests,
)
from assaykit.activity.downstream.results import Result
from assaykit.activity.downstream.scores import Sheet, find_proteins, read_scores
from assaykit.activity.inputs import INPUT_COLUMN, as_list
from assaykit.errors import InputError, UsageError, listing
from assaykit.io.barcodes import parse_barcodes
from assaykit.io.columns import find_column, find_label, numbers, place, source_of
from assaykit.io.matrix import Matrix

TIME_COLUMNS = ("time", "os_time", "os.time", "survival_time", "os_months", "os_days")
EVENT_COLUMNS = ("event", "status", "os_event", "os_status", "vital_status", "os")
CURVES_SHOWN = 4
EVENTS_PER_TERM = 10
_MOST_KINDS = 30
_EVENT = re.compile(r"1(\.0+)?(:.*)?|true|yes|dead|deceased|died|death|event", re.IGNORECASE)
_CENSORED = re.compile(r"0(\.0+)?(:.*)?|false|no|alive|living|censored", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Survival(Result):
    """``table`` has one Cox model in each row, best first; ``curves`` are Kaplan-Meier's."""

    curves: pd.DataFrame
    time: str
    covariates: list[str]
    unit: str
    files: ClassVar = {"table": "survival.tsv", "curves": "curves.tsv"}


def survival(
    scores: Any,
    samples: Sheet = None,
    *,
    time: str | None = None,
    event: str | None = None,
    event_value: str | None = None,
    covariates: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    group_by: str | None = None,
    by: str | None = None,
    average: bool = False,
    proteins: str | Sequence[str] | None = None,
) -> Survival:
    """Fit hazard = baseline × exp(coef × z + covariates) for each protein (Cox 1972).

    Parameters
    ----------
    scores, samples, covariates, categorical, group_by, by
        As in :func:`compare`.
    time, event
        The columns of follow-up time and of how it ended. None takes usual names.
    event_value
        The value that marks an event, if it is not one such as 1, true or dead.
    average
        Average each patient's samples. Otherwise a patient may have only one, in each stratum.
    proteins
        Whose curves to compute, for patients above and below the median. None takes the best.

    Examples
    --------
    >>> from assaykit.activity.downstream import simulate
    >>> cohort = simulate.cohort()
    >>> survival(cohort.scores, covariates="age").table["protein"][0] in cohort.planted
    True
    """
    matrix = read_scores(scores, samples, expect=[*TIME_COLUMNS, *filter(None, [time, event])])
    matrix = _tumours(matrix, by)
    obs = matrix.obs
    time = find_column(obs, *([time] if time else TIME_COLUMNS))
    event = find_column(obs, *([event] if event else EVENT_COLUMNS))
    proteins = find_proteins(as_list(proteins), matrix.var.index)
    replicates = average_replicates(matrix, group_by, stratum=by)
    if not average:
        _check_one_sample_each(replicates)
    times = replicates.shared(_times(obs, time), time)
    events = replicates.shared(_events(obs, event, event_value), event)
    adjusted = replicates.covariates(as_list(covariates), as_list(categorical))
    check_one_baseline(replicates, adjusted)
    if outcomes := {time, event} & set(adjusted):
        raise UsageError(f"The outcome, {listing(outcomes)}, cannot be a covariate. Leave it out.")

    def fit_within(keys: pd.DataFrame) -> pd.DataFrame:
        rows = keys.index.to_numpy()
        design, values = design_matrix(adjusted.iloc[rows], spare=3), replicates.scores[rows]
        count, terms = int(events[rows].sum()), design.shape[1] + 1
        if count <= terms:
            raise InputError(
                f"{event!r} marks {count} events among {len(rows)} patients, and this model needs "
                f"at least {terms + 1}. Check --event and --event-value, or drop covariates."
            )
        if count < EVENTS_PER_TERM * terms:
            notices.warn(
                f"{count} events are few for a model of {terms} terms (the usual rule is "
                f"{EVENTS_PER_TERM} for each), so its p-values are rough."
            )
        fits = regression.cox(values, times[rows], events[rows], design.to_numpy())
        columns = {"coef": fits.coef, "se": fits.se, "hazard_ratio": fits.ratio}
        columns |= {"z": fits.statistic, "pvalue": fits.pvalue, "sd": values.std(axis=0, ddof=1)}
        sizes = {"n": len(rows), "events": count, "separated": fits.separated}
        return pd.DataFrame(columns | sizes, matrix.var.index)

    table = ranked_tests(per_stratum(fit_within, replicates.keys, by), matrix.var)
    best = table.drop_duplicates(["group", "stratum"] if by else "group").head(CURVES_SHOWN)
    curves = []
    for _, row in (table[table["protein"].isin(proteins)] if proteins else best).iterrows():
        rows = np.flatnonzero(replicates.keys["stratum"] == row.get("stratum", ""))
        values = replicates.scores[rows, matrix.var.index.get_loc(row["protein"])]
        is_high = values > np.median(values)
        for level, chosen in (("high", rows[is_high]), ("low", rows[~is_high])):
            names = dict(row.filter(["protein", "stratum"])) | {"activity": level}
            curves.append(pd.DataFrame(names | kaplan_meier(times[chosen], events[chosen])))
    curves_table = pd.concat(curves, ignore_index=True)
    return Survival(table, curves_table, time, list(adjusted), replicates.unit)


def kaplan_meier(times: np.ndarray, events: np.ndarray) -> dict[str, np.ndarray]:
    """The share that survives each distinct time, with the counts behind it.

    >>> kaplan_meier(np.array([1, 2, 3, 4]), np.array([True, False, True, False]))["survival"]
    array([0.75 , 0.75 , 0.375, 0.375])
    """
    distinct, which, leaving = np.unique(times, return_inverse=True, return_counts=True)
    deaths, at_risk = (
        np.bincount(which[events], minlength=len(distinct)),
        leaving[::-1].cumsum()[::-1],
    )
    counts = {"at_risk": at_risk, "events": deaths, "censored": leaving - deaths}
    return {"time": distinct, "survival": np.cumprod(1 - deaths / at_risk)} | counts


def _tumours(scores: Matrix, by: str | None) -> Matrix:
    """By TCGA barcodes, each patient's earliest kind of tumour, unless ``by`` parts the kinds."""
    obs = scores.obs
    if not str(obs.index[0]).upper().startswith("TCGA"):
        return scores
    barcodes = parse_barcodes(obs.index).fillna("")
    strata = known_labels(obs, by) if by else np.zeros(len(obs))
    is_normal = barcodes["class"].isin(["normal", "control"])
    is_normal &= is_normal.groupby(strata).transform("nunique") > 1
    kinds = barcodes["sample_type"]
    is_later = ~is_normal & (kinds != kinds.groupby([barcodes["patient"], strata]).transform("min"))
    for what, rows in (("normal tissue", is_normal), ("a patient's later tumours", is_later)):
        notices.dropped(f"samples of {what}", rows.sum(), listing(obs.index[rows], 3))
    kept = ~(is_normal | is_later).to_numpy()
    return scores if kept.all() else replace(scores, values=scores.dense()[kept], obs=obs[kept])


def _check_one_sample_each(replicates: Replicates) -> None:
    """The mean of a tumour and a normal sample, or of two visits, describes neither."""
    obs, codes = replicates.obs, replicates.codes
    if replicates.are_cells:
        samples = obs.get(INPUT_COLUMN, pd.Series(0, obs.index))
    else:
        # A barcode's later fields only tell aliquots of one sample apart.
        samples = obs.index.to_series().str.replace(r"^(TCGA.{9}\d\d).*", r"\1", regex=True)
    several = samples.groupby(codes).nunique() > 1
    if not several.any():
        return
    varying = obs.columns[obs.groupby(codes).nunique().max() > 1]
    kinds = [name for name in varying if obs[name].nunique() <= _MOST_KINDS]
    raise InputError(
        f"In {source_of(obs)}, {several.sum():,} patients have several samples "
        f"({listing(replicates.keys['replicate'][several], 3)})"
        + (f", which differ in {listing(kinds, 3)}" if kinds else "")
        + ". Fit tissues or visits apart with --by COL or, if the samples are replicates, pass "
        "--average."
    )


def _times(obs: pd.DataFrame, column: str) -> np.ndarray:
    times = numbers(obs, column, allow_missing=True)
    if (bad := ~(times >= 0)).any():
        at = int(bad.argmax())
        raise InputError(
            f"{place(obs, at, column)} is {'missing' if np.isnan(times[at]) else 'negative'}. "
            f"Give a follow-up time for {listing(obs.index[bad])}, or leave those samples out."
        )
    return times


def _events(obs: pd.DataFrame, column: str, event_value: str | None) -> np.ndarray:
    values = known_labels(obs, column)
    if event_value is not None:
        return values == find_label(values, str(event_value), column)
    codes, names = pd.factorize(values)
    for name in names:
        if not (_EVENT.fullmatch(name) or _CENSORED.fullmatch(name)):
            raise InputError(
                f"{place(obs, int((values == name).argmax()), column)} holds {name!r}. Write 1 for "
                "an event and 0 for censoring, or name the event's value with --event-value."
            )
    return np.array([bool(_EVENT.fullmatch(name)) for name in names])[codes]
