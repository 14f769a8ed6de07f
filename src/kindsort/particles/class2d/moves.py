"""Keeping classes populated and distinct: balancing, sharpening, and split-and-merge moves."""

from math import ceil

import numpy as np

from kindsort.particles.class2d.basis import power_of
from kindsort.particles.class2d.matches import ClassMatches, References
from kindsort.particles.class2d.sums import ClassSums, scatter_of

# In log likelihood per particle.
_LEAST_MARGIN, _IDLE_MARGIN, _SPARE_MARGIN, _LARGEST_MARGIN = 1.5, 4.0, 9.0, 15.0
_CLEAR_MISFIT = 8.0


def balancing_bonus(scores: np.ndarray) -> np.ndarray:
    """(k,) what to add to (n, k) scores so that the nodes win equal shares: Sinkhorn's scaling."""
    gaps = scores - scores.max(1, keepdims=True)
    unit = max(-float(np.median(gaps)) / 20, 1.0)  # sharp scores would need too many rounds
    odds = np.exp(np.maximum(gaps / unit, -200), dtype=float)
    factors = np.ones(odds.shape[1])
    for _ in range(40):
        factors = len(odds) / len(factors) / (1 / (odds @ factors) @ odds)
    return unit * np.log(factors)


def sharpening(scores: np.ndarray) -> float:
    """A factor for (n, k) scores (an inverse temperature) to keep similar classes apart."""
    if scores.shape[1] < 2:
        return 1.0
    second, first = np.partition(scores, -2, axis=1)[:, -2:].T
    return float(np.clip(_LEAST_MARGIN / (np.mean(first - second) + 1e-9), 1, 1e3))


def merged_and_split(
    matches: ClassMatches,
    sums: ClassSums,
    references: References,
    unlike: np.ndarray,
    rng: np.random.Generator,
    prune: bool,
) -> tuple[ClassMatches, int]:
    """Dissolve redundant classes and split others into their nodes. Also the number of splits.

    A class is dissolved if it adds less likelihood than splitting one that clearly fits badly. A
    small class whose members fit nearly as well elsewhere is overfitted noise; but a faint, rare
    view looks the same while it forms, so these are dissolved only with `prune`.

    Classes that are `unlike` the molecule are never split, and keep only their share of the nodes.
    Dense junk would otherwise take most of them, since its differences are the largest.
    """
    own, rival = matches.classes[:, 0], matches.classes[:, 1]
    counts, nodes = sums.counts, len(sums.counts)
    margins = np.minimum(matches.scores[:, 0] - matches.scores[:, 1], _LARGEST_MARGIN)
    worth = np.bincount(own, margins, nodes)
    misfit = (scatter_of(sums) / references.noise_variance).sum(1) / np.maximum(counts - 1, 1)
    energy = (power_of(references.means) / references.noise_variance).sum(1)
    # Junk fits badly too, but its averages are weak and splitting it gains nothing.
    sizes = counts * np.minimum(energy / (np.median(energy[own]) + 1e-9), 1) ** 2 * ~unlike
    excess = np.maximum(misfit - np.quantile(misfit[own], 0.4), 0) / 2

    spare = worth <= _SPARE_MARGIN * counts
    idle = (worth <= _IDLE_MARGIN * counts) & (counts < counts.mean() / 2) & prune | (counts < 2)
    junk = np.flatnonzero(unlike)[np.argsort(-worth[unlike])]
    surplus = junk[max(ceil(nodes * counts[unlike].sum() / counts.sum()), 1) :]
    idle[junk], spare[junk] = np.isin(junk, surplus), False
    gains = np.where(idle | (excess < _CLEAR_MISFIT), 0, sizes * excess)
    freed, needed = idle.copy(), np.zeros(nodes, bool)
    for node in np.argsort(worth):
        if freed[node] or needed[node] or gains[node] or not spare[node]:
            continue
        if worth[node] >= gains.max():
            break
        freed[node] = needed[gains.argmax()] = True
        needed[np.bincount(rival[own == node], minlength=nodes).argmax()] = True
        gains[[node, gains.argmax()]] = 0
    freed[counts.argmax()] &= not freed.all()

    matches = matches._replace(scores=np.where(freed[matches.classes], -np.inf, matches.scores))
    matches = matches.best(1)
    classes = matches.classes[:, 0].copy()
    if len(surplus):
        classes[np.isin(own, surplus)] = junk[0]
    priority = np.where(freed, -1, sizes * (excess + 5))
    classes[freed[classes]] = priority.argmax()
    for node in np.flatnonzero(freed):
        parent = priority.argmax()
        classes[(classes == parent) & (rng.random(len(classes)) < 0.5)] = node
        priority[[node, parent]] = priority[parent] / 2
    return matches._replace(classes=classes[:, None], scores=np.zeros((len(own), 1))), freed.sum()
