"""How the states of a region that was sorted apart relate to those that are known."""

from collections.abc import Sequence

import numpy as np

from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.regions import Region


def is_new(region: Region, known: Sequence[Region]) -> bool:
    """Whether it splits each known region's states, and follows no motion."""
    return not follows_a_motion(region, known) and all(
        len(combined_states(one.probabilities, region.probabilities)) > len(one.probabilities)
        and _explained(region, one.probabilities.argmax(0)) < tuning.SAME_STATES_ABOVE
        for one in known
    )


def _explained(region: Region, groups: np.ndarray) -> float:
    """The share of its probabilities' variance that lies between (n,) groups."""
    sizes = np.maximum(np.bincount(groups), 1)
    means = np.array([np.bincount(groups, own) / sizes for own in region.probabilities])
    return float(means[:, groups].var(1).sum() / region.probabilities.var(1).sum())


def follows_a_motion(region: Region, known: Sequence[Region]) -> bool:
    """Fine detail passes in and out of a place as a domain moves, and so looks like states."""
    edges = np.linspace(0, 1, 25)
    bins = (np.digitize(one.motion.coordinates, edges) for one in known if one.motion)
    return any(_explained(region, groups) > tuning.FOLLOWS_ABOVE for groups in bins)


def combined_states(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """(k, n) probabilities of the combinations that occur, from those of two sortings that rest on
    different evidence. If both found the same states, those are all that remain."""
    ratios = [p / p.mean(1, keepdims=True) for p in (ours, theirs)]
    likelihoods = (ratios[0][:, None] * ratios[1]).reshape(-1, ours.shape[1]) + 1e-30
    weights = by_chance = np.outer(ours.mean(1), theirs.mean(1)).ravel()
    for _ in range(30):  # EM
        weights = weights * (likelihoods @ (1 / (weights @ likelihoods))) / ours.shape[1]
    occur = weights > np.maximum(
        tuning.OCCURS_ABOVE * by_chance, tuning.SMALLEST_CLASS / len(ours.T)
    )
    joint = likelihoods[occur] * weights[occur, None]
    return joint / joint.sum(0)
