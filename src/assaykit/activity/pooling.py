"""Groups of cells or spots: their labels, and the baseline that each is compared with."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from assaykit import notices
from assaykit.activity.inputs import control_rows
from assaykit.errors import InputError, listing
from assaykit.io.columns import find_column, labels

MAX_GROUPS = 20_000
FEW_CELLS = 10


def group_codes(obs: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Number each combination of the columns' values from 0, in sorted order; blanks get -1."""
    keys = [labels(obs, column, allow_missing=True) for column in columns]
    is_labelled = np.all([key != "" for key in keys], axis=0)
    if not is_labelled.any():
        raise InputError(f"No cell or spot has a value for {listing(columns)}. Fill them in.")
    codes = np.full(len(obs), -1)
    codes[is_labelled] = pd.MultiIndex.from_arrays([key[is_labelled] for key in keys]).factorize(
        sort=True
    )[0]
    if codes.max() >= MAX_GROUPS:
        raise InputError(
            f"{listing(columns)} make {codes.max() + 1:,} groups, over the limit of "
            f"{MAX_GROUPS:,}. Pool by columns such as the patient and the cell type."
        )
    return codes


def group_table(obs: pd.DataFrame, codes: np.ndarray, columns: Sequence[str]) -> pd.DataFrame:
    """One row for each group: its size, and every column on which its members agree."""
    keys = {find_column(obs, column): labels(obs, column) for column in columns}
    by_group = obs.assign(**keys).groupby(codes)
    agreed = by_group.nunique(dropna=False).le(1).all()
    table = by_group.first().loc[:, agreed].assign(n_cells=by_group.size())
    table.index = pd.Index(["|".join(row) for row in table[list(keys)].to_numpy()], dtype=object)
    table.attrs["source"] = "The table of groups"
    if (small := table["n_cells"] < FEW_CELLS).any():
        notices.warn(
            f"{small.sum():,} groups have under {FEW_CELLS} cells or spots "
            f"({listing(table.index[small], 3)}), so their scores are noisy."
        )
    return table


def centre_groups(
    logs: np.ndarray, groups: pd.DataFrame, within: str | None, control: Mapping[str, str] | None
) -> tuple[np.ndarray, pd.DataFrame]:
    """Subtract gene means over the groups, or the control groups, of each stratum."""
    strata = labels(groups, within) if within else np.zeros(len(groups))
    is_baseline = control_rows(groups, control) if control else np.ones(len(groups), dtype=bool)
    compared = np.zeros(len(groups), dtype=bool)
    for stratum in pd.unique(strata):
        rows = strata == stratum
        if rows.sum() > 1 and (rows & is_baseline).any():
            logs[rows] -= logs[rows & is_baseline].mean(axis=0)
            compared |= rows
    if not compared.any():
        raise InputError(
            f"The groups ({listing(groups.index, 3)}) have nothing to be compared against. Pool by "
            "a column with several values, other than the one to centre within."
        )
    lone = groups.index[~compared]
    notices.dropped("groups with nothing to compare against", len(lone), listing(lone, 3))
    return logs[compared], groups[compared].copy()
