"""Merge signatures that are too alike for the regression to tell apart."""

import numpy as np
import pandas as pd

GROUP_CORRELATION = 0.9
GROUP_CAUTION = (
    'Proteins marked "and n alike" share one score with n others, whose signatures are nearly the '
    "same. The data cannot say which of them is the active one."
)


def group_label(name: object, size: int) -> str:
    """A protein's name, with how many others share its score."""
    return f"{name} (and {size - 1} alike)" if size > 1 else str(name)


def with_short_groups(table: pd.DataFrame) -> pd.DataFrame:
    """A table for a report, in which ``group`` shows only real groups, and only their start."""
    if "group" not in table:
        return table
    members = [group.split("|") for group in table["group"]]
    short = [
        ", ".join(names[:2] if names[1:] else ()) + f" and {len(names) - 2} more" * (len(names) > 2)
        for names in members
    ]
    table = table.drop(columns="group")
    return table.assign(group=short) if any(short) else table


def standardised(columns: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and standard deviation 1 (divisor n − 1); constant ones become 0."""
    centred = columns - columns.mean(axis=0)
    deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred) / (len(columns) - 1))
    centred /= np.where(deviation > 1e-12, deviation, np.inf)
    return centred


def group_signatures(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's group, and the groups' mean columns, by complete linkage on 1 − Pearson r."""
    from scipy.cluster.hierarchy import fcluster, linkage

    count = values.shape[1]
    if count < 2:
        return np.zeros(count, dtype=int), values
    scaled = standardised(values)
    distances = 1 - (scaled.T @ scaled)[np.triu_indices(count, 1)] / (len(values) - 1)
    tree = linkage(np.maximum(distances, 0), "complete")
    members = fcluster(tree, 1 - GROUP_CORRELATION, "distance") - 1
    belongs = members[:, None] == np.arange(members.max() + 1)
    return members, values @ (belongs / belongs.sum(axis=0))
