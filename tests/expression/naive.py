"""ComBat as Johnson, Li and Rabinovic state it, with sva's conventions, one gene at a time."""

import numpy as np


def naive_combat(X, batch, covariates, *, reference=None, mean_only=False, parametric=True):
    levels = sorted(set(batch))
    members = np.stack([batch == level for level in levels], axis=1)
    design = np.c_[members, covariates].astype(float)
    pooled = members[:, levels.index(reference)] if reference else np.ones(len(X), bool)
    expected, deviation = np.empty_like(X), np.empty(X.shape[1])
    for gene, x in enumerate(X.T):
        seen = ~np.isnan(x)
        fit = np.linalg.lstsq(design[seen], x[seen], rcond=None)[0]
        level = (members @ fit[: len(levels)])[pooled].mean()
        expected[:, gene] = level + covariates @ fit[len(levels) :]
        deviation[gene] = (x - design @ fit)[seen & pooled].std(ddof=int(np.isnan(X).any()))
    standard = (X - expected) / deviation
    for level, rows in zip(levels, members.T, strict=True):
        if level != reference:
            estimate = _parametric if parametric else _nonparametric
            shift, variance = estimate(standard[rows], mean_only)
            standard[rows] = (standard[rows] - shift) / np.sqrt(variance)
    return standard * deviation + expected


def _parametric(z, mean_only):
    n, own = np.sum(~np.isnan(z), axis=0), np.nanmean(z, axis=0)
    centre, spread = own.mean(), own.var(ddof=1)
    if mean_only:
        return (spread * own + centre) / (spread + 1), 1
    shift, variance = own, np.nanvar(z, axis=0, ddof=1)
    m, s2 = variance.mean(), variance.var(ddof=1)
    a, b = (2 * s2 + m**2) / s2, (m * s2 + m**3) / s2
    change = 1
    while change > 1e-4:
        g = (n * spread * own + variance * centre) / (n * spread + variance)
        d = (np.nansum((z - g) ** 2, axis=0) / 2 + b) / (n / 2 + a - 1)
        change = max((abs(g - shift) / shift).max(), (abs(d - variance) / variance).max())
        shift, variance = g, d
    return shift, variance


def _nonparametric(z, mean_only):
    own = np.nanmean(z, axis=0)
    variance = np.ones_like(own) if mean_only else np.nanvar(z, axis=0, ddof=1)
    posterior = []
    for gene, x in enumerate(z.T):
        x = x[~np.isnan(x), None]
        g, d = np.delete(own, gene), np.delete(variance, gene)
        likelihood = np.prod(np.exp(-((x - g) ** 2) / (2 * d)) / np.sqrt(2 * np.pi * d), axis=0)
        posterior.append(np.average([g, d], axis=1, weights=likelihood))
    return np.transpose(posterior)
