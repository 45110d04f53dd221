"""Merge signatures that are too alike for the regression to tell apart."""

import numpy as np

GROUP_CORRELATION = 0.9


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
