"""Means of many small groups, each drawn towards zero by empirical Bayes."""

import numpy as np

_SIGNIFICANT = 4  # deviations of the largest eigenvalue that noise gives


def shrunk_means(values: np.ndarray, precisions: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(d, n) for each point, its group's posterior mean under a Gaussian prior about zero.

    The (d, n) `values` have independent noise with these `precisions`. The prior's covariance is
    what the groups' means show beyond their noise; it is zero where chance explains them.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    totals = np.array([np.bincount(groups, row) for row in precisions]) + 1e-30
    means = np.array([np.bincount(groups, row) for row in values * precisions]) / totals
    d = len(means)
    # In units of a typical group's noise, and with the poorly measured groups counting less.
    units = np.sqrt((totals**2).sum(1) / totals.sum(1))[:, None]
    means, totals = means * units, totals / units**2
    weights = np.minimum(totals.mean(0), 1) ** 2
    noise = np.diag((weights / totals).sum(1))
    excess = ((means * weights) @ means.T - noise) / weights.sum()
    variances, axes = np.linalg.eigh(excess)
    effective = weights.sum() ** 2 / (weights**2).sum()
    chance = (1 + np.sqrt(d / effective)) ** 2 - 1 + _SIGNIFICANT * np.sqrt(2 / effective)
    prior = axes * np.where(variances > chance, variances, 0) @ axes.T
    systems = np.eye(d) + prior * totals.T[:, None]
    posterior = np.linalg.solve(systems, (prior @ (totals * means)).T[..., None])[..., 0].T
    return (posterior / units)[:, groups]
