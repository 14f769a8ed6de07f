"""When a person must look at a cell."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kindsort.chromosomes.classes import CLASSES, LABELS, X, Y
from kindsort.chromosomes.classifying.assign import Assignment
from kindsort.chromosomes.classifying.classifier import Scores
from kindsort.chromosomes.nomenclature import iscn

COMPLETE_COUNTS = range(44, 51)
DOUBTFUL_BELOW = 0.9
# Debris, a broken chromosome or two that touch all look like a gain or a loss, so a change must
# meet stricter limits than a normal karyotype.
_NORMAL_DOUBT, _CHANGED_DOUBT = 0.05, 0.01
NORMAL_UNLIKENESS, _CHANGED_UNLIKENESS = 1.8, 1.0
_SURE_GAIN, _FORCED = 0.8, 0.1
_STRANGE_UNLIKENESS, _ALIEN_UNLIKENESS = 0.6, 1.3
_STRANGE_SUPPORT, _ALIEN_SUPPORT = 0.8, 0.4
_MOST_NAMED = 4
Corners = tuple[int, int, int, int]
"""xmin, ymin, xmax, ymax, the last two one past the end."""


@dataclass(frozen=True)
class Doubt:
    """Something that may make a cell's result wrong, and what a person must change to settle it."""

    what: str
    calls: tuple[int, ...] = ()
    """The chromosomes concerned, by their index. Editing any of them settles it."""
    box: Corners | None = None
    """Its place in a spread. If it has no calls, drawing a chromosome there settles it."""
    of_karyotype: bool = False
    """Whether it holds only while the karyotype stays as it is."""
    hint: bool = False
    """Whether a spread's confidence already weighs it, so that it flags no spread by itself."""


def in_words(doubts: Iterable[Doubt]) -> list[str]:
    """Each kind of doubt once, with the middles of its places."""
    places: dict[str, list[str]] = {}
    for doubt in doubts:
        middles = places.setdefault(doubt.what, [])
        if box := doubt.box:
            middles.append(f"({(box[0] + box[2]) // 2}, {(box[1] + box[3]) // 2})")
    return [
        what
        + f" at x, y = {', '.join(middles[:_MOST_NAMED])}" * bool(middles)
        + f" and {len(middles) - _MOST_NAMED} more" * (len(middles) > _MOST_NAMED)
        for what, middles in places.items()
    ]


def count_doubt(count: int) -> Doubt:
    """For a cell with too few chromosomes or too many."""
    found = f"{count} chromosome{'s' * (count != 1)} found"
    return Doubt(f"no karyotype: {found}, which is not one whole cell", of_karyotype=True)


def is_alien(scores: Scores, assignment: Assignment) -> bool:
    """Whether these objects are too unlike the model's chromosomes to have a karyotype."""
    support = _support(scores, assignment).mean()
    return bool(np.median(scores.unlikeness) > _ALIEN_UNLIKENESS or support < _ALIEN_SUPPORT)


def doubts_about(scores: Scores, assignment: Assignment, complete: bool) -> list[Doubt]:
    """All that puts the karyotype in doubt; nothing if it can be trusted."""
    classes, support = assignment.classes, _support(scores, assignment)
    if is_alien(scores, assignment):
        what = "no karyotype: the objects do not look like the chromosomes that the model knows"
        return [Doubt(what, of_karyotype=True)]
    if not complete:
        return [count_doubt(len(classes))]

    counts = np.bincount(classes, minlength=CLASSES)
    excess = counts - ([2] * X + ([1, 1] if counts[Y] else [2, 0]))
    changed, doubts = excess.any(), []
    if assignment.doubt > (_CHANGED_DOUBT if changed else _NORMAL_DOUBT):
        rival = iscn(np.repeat(np.arange(CLASSES), assignment.rival_counts))
        losing = np.flatnonzero((assignment.rival_counts < counts)[classes])
        weakest = losing[np.argsort(support[losing])[:1]].tolist()
        doubts.append(
            Doubt(f"it could also be {rival}", tuple(weakest), of_karyotype=True, hint=True)
        )
    if (excess < 0).any():
        what = "the missing chromosome may have been lost in preparation"
        doubts.append(Doubt(what, of_karyotype=True))
    elif abs(excess).sum() > 1:
        doubts.append(Doubt("several changes in one cell are more often errors", of_karyotype=True))
    unsure = changed & (support < np.where(excess[classes] > 0, _SURE_GAIN, _FORCED))
    for index in np.flatnonzero(unsure).tolist():
        what = f"a copy of {LABELS[classes[index]]} is not clear"
        doubts.append(Doubt(what, (index,), of_karyotype=True, hint=True))
    if np.median(scores.unlikeness) > _STRANGE_UNLIKENESS or support.mean() < _STRANGE_SUPPORT:
        return [
            *doubts,
            Doubt("the banding is unclear, or unlike that of the model's training cells"),
        ]
    strange = scores.unlikeness > (_CHANGED_UNLIKENESS if changed else NORMAL_UNLIKENESS)
    for index in np.flatnonzero(strange).tolist():
        what = f"an object placed as {LABELS[classes[index]]} may not be one chromosome"
        doubts.append(Doubt(what, (index,), hint=True))
    return doubts


def _support(scores: Scores, assignment: Assignment) -> np.ndarray:
    """Each chromosome's own probability of the class that it was assigned."""
    return np.exp(scores.log_probabilities[np.arange(len(assignment.classes)), assignment.classes])
