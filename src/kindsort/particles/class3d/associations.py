"""Whether a class or a motion goes with the imaging, and so may not be structure.

The groups in which a class is common are found in one half of the images, and its excess in them
is counted in the other. That excess is then unbiased however many groups there are, and does not
depend on the size of the class.
"""

import logging
from dataclasses import dataclass

import numpy as np

from kindsort.particles.class3d.influences import Influence, influences
from kindsort.particles.class3d.sorting import Sorting
from kindsort.particles.data.particle_set import ParticleSet

log = logging.getLogger(__name__)

LEAST_EXCESS = 0.1
"""The share of a class that lies where the other particles do not. In a large set, far less is
significant, and could not have made the class."""
SIGNIFICANT_ABOVE = 3.5
"""Standard errors: chance gives this once in 4,000 tests."""

_SHARED_BY_MICROGRAPH = ("defocus", "optics group", "micrograph")
_REMEDIES = {
    "view": "check that its map shows a real change, not streaks along those directions",
    "defocus": "check the CTF fits, and whether it shows again in a narrow range of defocus",
    "contrast": "check whether its map is more than a weaker or stronger copy of the others",
    "optics group": "unless the samples differ, check each group's pixel size and CTF, and sort"
    " each alone",
    "micrograph": "look at those micrographs for thick ice, drift or a poor CTF fit",
}


@dataclass(frozen=True)
class Tie:
    subject: str
    """The class or coordinate."""
    influence: str
    excess: float
    warning: str


@dataclass(frozen=True)
class Associations:
    influences: list[Influence]
    """What was tested against: nothing, if there is neither a second class nor a motion."""
    ties: list[Tie]


def find_associations(particles: ParticleSet, sorting: Sorting) -> Associations:
    """`particles` are those that were sorted, without the copies."""
    kind = sorting.selection.kind
    axes = sorting.real_components if kind in ("continuous", "undecided") else 0
    classes = kind != "continuous" and len(sorting.probabilities) > 1
    if not (axes or classes):
        return Associations([], [])
    tested, ties = influences(particles, sorting.contrasts, sorting.grid.symmetry), []
    for influence in tested:
        if classes:
            ties += _class_ties(sorting, influence, particles.image_ids)
        for number, values in enumerate(sorting.coordinates[:axes], 1):
            ties += _coordinate_ties(number, values, influence, particles.image_ids)
    return Associations(tested, [tie for tie in ties if not _is_explained(tie, ties)])


def excess_in_groups(
    ours: np.ndarray, others: np.ndarray, groups: np.ndarray, image_ids: np.ndarray
) -> float:
    """How much more of `ours` than of the `others` lies in the groups that ours favour, or 0 if
    chance could give it. Both are (n,) weights. The rows of one image count as one observation."""
    weights = ours / max(ours.sum(), 1e-9) - others / max(others.sum(), 1e-9)
    halves = np.random.default_rng(0).integers(2, size=image_ids.max() + 1)[image_ids]
    sums = np.bincount(2 * groups + halves, weights, 2 * groups.max() + 2)
    favoured = sums[2 * groups + 1 - halves] > 0
    terms = np.bincount(image_ids, weights * (favoured - favoured.mean()))
    # Each half both chooses and counts, which up to doubles the variance.
    excess, error = float(terms.sum()), float(np.sqrt(2 * terms @ terms))
    log.debug("Excess %.3f +- %.3f", excess, error)
    return excess if excess > max(LEAST_EXCESS, SIGNIFICANT_ABOVE * error) else 0.0


def _class_ties(sorting: Sorting, influence: Influence, image_ids: np.ndarray) -> list[Tie]:
    """A tied class leaves the rest short where it is common, so they are tested again without it.

    Probabilities are tested, not labels, since faint images all get the largest class's label.
    """
    left, ties = list(range(len(sorting.probabilities))), []
    while len(left) > 1:
        total = sorting.probabilities[left].sum(0)
        excesses = {
            label: excess_in_groups(own, total - own, influence.groups, image_ids)
            for label in (left if len(left) > 2 else left[1:])  # two are one test
            for own in [sorting.probabilities[label]]
        }
        label = max(excesses, key=excesses.__getitem__)
        if not excesses[label]:
            break
        left.remove(label)
        sides = sorting.labels == label, np.isin(sorting.labels, left)
        words = "its particles", "the others"
        ties.append(_tie(f"Class {label + 1}", influence, excesses[label], sides, words))
    return ties


def _coordinate_ties(
    number: int, values: np.ndarray, influence: Influence, image_ids: np.ndarray
) -> list[Tie]:
    """The ends are compared with each other, since faint images gather in the middle."""
    low, high = np.quantile(values, (1 / 3, 2 / 3))
    sides = values > high, values < low
    if not (excess := excess_in_groups(*sides, influence.groups, image_ids)):
        return []
    words = "the particles in its top third", "those in its bottom third"
    return [_tie(f"Coordinate z{number}", influence, excess, sides, words)]


def _tie(
    subject: str,
    influence: Influence,
    excess: float,
    sides: tuple[np.ndarray, np.ndarray],
    words: tuple[str, str],
) -> Tie:
    groups = influence.groups
    ours, others = (np.bincount(groups, side) / max(side.sum(), 1) for side in sides)
    favoured = np.flatnonzero(ours > others)
    warning = (
        f"{subject} goes with {influence.name}: {ours[favoured].sum():.0%} of {words[0]}"
        f" {influence.describe(favoured)}, against {others[favoured].sum():.0%} of {words[1]};"
        f" {_REMEDIES[influence.name]}."
    )
    return Tie(subject, influence.name, excess, warning)


def _is_explained(tie: Tie, ties: list[Tie]) -> bool:
    """A micrograph has one defocus and one optics group, so a tie to any shows in the others. The
    clearly strongest is the cause, or else the one that says more than "these micrographs"."""
    if tie.influence not in _SHARED_BY_MICROGRAPH:
        return False
    margin = -LEAST_EXCESS if tie.influence == "micrograph" else LEAST_EXCESS
    return any(
        other.excess > tie.excess + margin
        for other in ties
        if other is not tie and other.subject == tie.subject
        if other.influence in _SHARED_BY_MICROGRAPH
    )
