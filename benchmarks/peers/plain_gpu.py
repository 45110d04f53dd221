"""The usual GPU recipes, written plainly: ComBat on CuPy, and all cosines in blocks on PyTorch."""

import numpy as np


def combat(values, codes):
    """Johnson et al. (2007) without covariates, for samples × genes."""
    import cupy as cp

    values = cp.asarray(values, dtype=cp.float64)
    design = cp.asarray(np.eye(codes.max() + 1)[codes])
    means = cp.linalg.solve(design.T @ design, design.T @ values)
    level = design.mean(axis=0) @ means
    deviation = cp.sqrt(((values - design @ means) ** 2).mean(axis=0))
    standard = (values - level) / deviation
    for batch in range(design.shape[1]):
        rows = cp.asarray(np.flatnonzero(codes == batch))
        own, n = standard[rows], len(rows)
        own_shift, variance = own.mean(axis=0), own.var(axis=0, ddof=1)
        centre, weight = own_shift.mean(), n * own_shift.var(ddof=1)
        shape = 2 + variance.mean() ** 2 / variance.var(ddof=1)
        rate, shift, change = variance.mean() * (shape - 1), own_shift, 1
        while change > 1e-4:
            new_shift = (weight * own_shift + variance * centre) / (weight + variance)
            new_variance = (((own - new_shift) ** 2).sum(axis=0) / 2 + rate) / (n / 2 + shape - 1)
            change = max(
                (abs(new_shift - shift) / shift).max(),
                (abs(new_variance - variance) / variance).max(),
            )
            shift, variance = new_shift, new_variance
        standard[rows] = (own - shift) / cp.sqrt(variance)
    return cp.asnumpy(standard * deviation + level)


def close_pairs(vectors, threshold=0.98):
    """The upper triangle of all cosines of unit vectors, in float32."""
    import torch

    vectors, pairs = torch.from_numpy(vectors).cuda(), []
    for start in range(0, len(vectors), 4096):
        cosines = vectors[start : start + 4096] @ vectors[start:].T
        pairs.append((cosines >= threshold).nonzero() + start)
    return torch.cat(pairs).T.cpu().numpy()
