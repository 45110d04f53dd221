"""What counts as one independent observation, and what is known about each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.downstream.scores import finite_rows, signature_groups
from assaykit.activity.inputs import INPUT_COLUMN
from assaykit.activity.positions import SPATIAL
from assaykit.compute.blocks import map_blocks, spans
from assaykit.errors import InputError, listing
from assaykit.io.columns import (
    find_column,
    find_label,
    labels,
    names_individuals,
    numbers,
    optional_column,
    place,
)
from assaykit.io.matrix import Matrix
from assaykit.stats.design import Encoding, check_rank
from assaykit.stats.groups import fdr
from assaykit.stats.moments import membership
from assaykit.validation.labels import class_order

_UNKNOWN = ("na", "nan", "n/a", "#n/a", "null")
_EARLIER = re.compile(r"(pre|before|baseline|unstim\w*)(\b|_)", re.IGNORECASE)
_BARCODE = re.compile(r"[ACGT]{12}")
_LIKELY_CELLS = 2_000
_LIKELY_TYPED_CELLS = 500


def known_labels(obs: pd.DataFrame, column: str) -> np.ndarray:
    """A column of categories, in which NA is missing and not a category."""
    values = labels(obs, column)
    for name in pd.unique(values):
        if name.casefold() in _UNKNOWN:
            where = place(obs, int((values == name).argmax()), find_column(obs, column))
            raise InputError(f"{where} is missing ({name}). Fill it in or remove the sample.")
    return values


def patient_column(obs: pd.DataFrame, group_by: str | None, *, are_cells: bool) -> str | None:
    """The column that names replicates: the one given, or else one named like a patient."""
    if group_by == "none" and not optional_column(obs, group_by):
        return None
    if group_by:
        column: str | None = find_column(obs, group_by)
    else:
        # Of several such columns, the coarsest is the safest replicate.
        named = sorted(filter(names_individuals, obs.columns), key=lambda name: obs[name].nunique())
        named = [name for name in named if obs[name].nunique() > 1] or named
        column = optional_column(obs, *named, *[INPUT_COLUMN] * are_cells)
    if column and are_cells and obs[column].nunique() > len(obs) / 2:
        if group_by:
            raise InputError(
                f"{column!r} names single cells or spots, which are not replicates. Give the "
                "column of patients to --group-by."
            )
        return None
    return column


@dataclass(frozen=True)
class Replicates:
    """Mean ``scores`` for each row of ``keys``; ``codes`` maps the rows of ``obs`` to those."""

    scores: np.ndarray
    keys: pd.DataFrame
    codes: np.ndarray
    obs: pd.DataFrame
    group_by: str | None
    are_cells: bool

    @property
    def unit(self) -> str:
        return f"{self.group_by} means" if len(self.keys) < len(self.obs) else "samples"

    def shared(self, values: np.ndarray, column: str) -> np.ndarray:
        """Each replicate's value in a column, on which its rows must agree."""
        chosen = values[np.unique(self.codes, return_index=True)[1]]
        if (differs := chosen[self.codes] != values).any():
            at = int(differs.argmax())
            raise InputError(
                f"{place(self.obs, at, column)} holds {values[at]}, but another row of "
                f"{self.keys['replicate'].iloc[self.codes[at]]!r} holds {chosen[self.codes[at]]}. "
                f"Give each {self.group_by} one value, or change --group-by."
            )
        return chosen

    def covariates(self, names: Sequence[str], categorical: Sequence[str]) -> pd.DataFrame:
        """One row for each replicate: numbers, or labels where a column holds words."""
        columns = {}
        categories = [find_column(self.obs, name) for name in categorical]
        for name in [*(find_column(self.obs, name) for name in names), *categories]:
            # Mostly numbers: the rest are slips to be named, not levels.
            is_number = self.obs[name].astype(str).str.fullmatch(r"[-+−\d.,eE]+").mean() > 0.5
            read = numbers if is_number and name not in categories else known_labels
            columns[name] = self.shared(read(self.obs, name), name)
        return pd.DataFrame(columns, index=self.keys.index)


def _look_like_cells(obs: pd.DataFrame) -> bool:
    """Whether rows are named by droplet barcodes, or are many and sorted into cell types."""
    is_typed = optional_column(obs, "cell_type", "leiden", "louvain") is not None
    return bool(_BARCODE.search(str(obs.index[0]))) or (is_typed and len(obs) > _LIKELY_TYPED_CELLS)


def average_replicates(scores: Matrix, group_by: str | None, **columns: str | None) -> Replicates:
    """Average the rows of each patient, apart for each value of ``columns``, such as a label."""
    obs, unit = scores.obs, (scores.provenance or {}).get("unit")
    if not scores.provenance and SPATIAL in scores.obsm:
        unit = "spots"
    elif not scores.provenance and group_by != "none" and _look_like_cells(obs):
        unit = "cells"
    are_cells = unit in ("cells", "spots")
    group_by = patient_column(obs, group_by, are_cells=are_cells)
    if unit == "groups" and not group_by:
        group_by = optional_column(obs, INPUT_COLUMN)
    # Groups that were pooled by one column are the replicates that the user chose.
    if unit and not group_by and (unit != "groups" or "|" in obs.index[0]):
        raise InputError(
            f"{scores.source} holds {unit}, and those of one patient are not replicates. Name the "
            "column of patients with --group-by; add it with --samples if it is not there."
        )
    if not scores.provenance and not group_by and len(obs) > _LIKELY_CELLS:
        notices.warn(
            f"All {len(obs):,} rows of {scores.source} count as independent samples. If they are "
            "cells, the p-values are far too small: name the patients with --group-by."
        )
    keys = {"replicate": known_labels(obs, group_by) if group_by else obs.index.to_numpy()}
    keys |= {role: known_labels(obs, name) if name else "" for role, name in columns.items()}
    table = pd.DataFrame(keys)
    codes = table.groupby(list(keys), sort=False).ngroup().to_numpy()
    table = table.drop_duplicates(ignore_index=True)

    def add_up(span: slice) -> tuple[np.ndarray, np.ndarray]:
        present, local = np.unique(codes[span], return_inverse=True)
        return present, membership(local, len(present)) @ finite_rows(scores, span)

    sums = np.zeros((len(table), scores.shape[1]))
    for present, part in map_blocks(add_up, spans(len(obs), 2**21 // scores.shape[1])):
        sums[present] += part
    return Replicates(sums / np.bincount(codes)[:, None], table, codes, obs, group_by, are_cells)


def design_matrix(covariates: pd.DataFrame, spare: int) -> pd.DataFrame:
    """Covariates as numbers, with ``spare`` more replicates than terms."""
    design = Encoding.fit(covariates).transform(covariates)
    if design.shape[1] and len(design) < design.shape[1] + spare:
        raise InputError(
            f"The covariates {listing(covariates)} take {design.shape[1]} terms, too many for "
            f"{len(design)} replicates. Leave some out."
        )
    if design.shape[1]:
        check_rank(design)
    return design


def contrasts(
    values: np.ndarray, label: str, case: str | None, control: str | None
) -> tuple[list[str], str]:
    """The case groups, and the control group that each is compared with."""
    levels = list(pd.unique(values))
    if len(levels) < 2:
        raise InputError(f"Every sample has {label} {levels[0]!r}, so there is nothing to compare.")
    case, control = (
        None if name is None else find_label(levels, str(name), label) for name in (case, control)
    )
    if not control:
        others = [level for level in levels if level != case]
        if len(levels) > 2:
            raise InputError(
                f"{label!r} has the values {listing(levels)}. Name the reference with --control."
            )
        earlier = [level for level in levels if _EARLIER.match(level)]
        control = (others if case else earlier or class_order(np.array(levels)))[0]
    if case == control:
        raise InputError(f"The case and the control are both {case!r}. Name two groups.")
    return [case] if case else sorted(set(levels) - {control}), control


def arrange(
    case: pd.Series, control: pd.Series, paired: bool | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Choose the rows to test, given each group's patients (named after it, indexed by row).

    Patients who are in both groups are paired, unless that would leave out more than it keeps.
    """
    both = pd.Index(case[case.isin(control)])
    single = [group[~group.isin(both)] for group in (case, control)]
    if paired is False or (paired is None and not len(both)):
        chosen = [case, control]
    elif paired or 2 * len(both) >= sum(map(len, single)) or min(map(len, single)) < 2 <= len(both):
        if len(both) < 2:
            raise InputError(
                f"{len(both)} patients ({listing(both) or 'none'}) are in both {case.name!r} and "
                f"{control.name!r}, and a paired test needs two. Check --group-by."
            )
        left = pd.concat(single)
        notices.dropped("patients without a pair", len(left), listing(left, 3))
        first, second = (g.index[pd.Index(g).get_indexer(both)] for g in (case, control))
        return first.to_numpy(), second.to_numpy(), True
    else:
        notices.dropped("patients in both groups of an unpaired test", len(both), listing(both, 3))
        chosen = single
    for group in chosen:
        if len(group) < 2:
            held = f"a single sample or patient ({listing(group)})" if len(group) else "no sample"
            raise InputError(
                f"The group {group.name!r} has {held}. A test needs at least two in each group; "
                "add replicates, or leave the group out."
            )
    return chosen[0].index.to_numpy(), chosen[1].index.to_numpy(), False


def per_stratum(
    test: Callable[[pd.DataFrame], pd.DataFrame], keys: pd.DataFrame, by: str | None
) -> pd.DataFrame:
    """Run a test on the replicates of each stratum, leaving out strata that cannot be tested."""
    if not by:
        return test(keys)
    tables, failures = [], []
    for stratum, rows in keys.groupby("stratum"):
        try:
            tables.append(test(rows))
            tables[-1].insert(0, "stratum", stratum)
        except InputError as error:
            failures.append(f"{by} {stratum!r}: {error}")
    if not tables:
        raise InputError(f"No {by} can be tested. In {failures[0]}")
    for failure in failures:
        notices.dropped("strata that cannot be tested", 1, failure.rstrip("."))
    return pd.concat(tables)


def ranked_tests(table: pd.DataFrame, var: pd.DataFrame) -> pd.DataFrame:
    """Name the proteins, add the FDR over all tests, and put the best first."""
    untested = table.index[table["pvalue"].isna()].unique()
    if len(untested):
        notices.warn(f"No test is possible for {listing(untested)}, whose scores do not vary.")
    if "separated" in table and len(perfect := table.index[table["separated"]].unique()):
        notices.warn(
            f"The outcome is predicted perfectly with {listing(perfect)}, so the coefficient is "
            "infinite and has no Wald test. Their rows give the score test."
        )
    table.insert(table.columns.get_loc("pvalue") + 1, "padj", fdr(table["pvalue"]))
    table["group"] = signature_groups(var)[table.index].to_numpy()
    table = table.rename_axis("protein").reset_index()
    return table.sort_values("pvalue", kind="stable", ignore_index=True)
