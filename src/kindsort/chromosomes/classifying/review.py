"""When a person must look at a cell."""

import numpy as np

from kindsort.chromosomes.classes import CLASSES, LABELS, X, Y, iscn
from kindsort.chromosomes.classifying.assign import Assignment
from kindsort.chromosomes.classifying.classifier import Scores

COMPLETE_COUNTS = range(44, 51)
DOUBTFUL_BELOW = 0.9
# Debris, a broken chromosome or two that touch all look like a gain or a loss, so a change must
# meet stricter limits than a normal karyotype.
_NORMAL_DOUBT, _CHANGED_DOUBT = 0.05, 0.01
_NORMAL_UNLIKENESS, _CHANGED_UNLIKENESS = 1.8, 1.0
_SURE_GAIN, _FORCED = 0.8, 0.1
_STRANGE_UNLIKENESS, _ALIEN_UNLIKENESS = 0.6, 1.3
_STRANGE_SUPPORT, _ALIEN_SUPPORT = 0.8, 0.4


def is_alien(scores: Scores, assignment: Assignment) -> bool:
    """Whether these objects are too unlike the model's chromosomes to have a karyotype."""
    support = _support(scores, assignment).mean()
    return bool(np.median(scores.unlikeness) > _ALIEN_UNLIKENESS or support < _ALIEN_SUPPORT)


def reasons_to_review(scores: Scores, assignment: Assignment, complete: bool) -> list[str]:
    """Plain statements of all that puts the karyotype in doubt; none if it can be trusted."""
    classes, support = assignment.classes, _support(scores, assignment)
    if is_alien(scores, assignment):
        return ["no karyotype: the objects do not look like the chromosomes that the model knows"]
    if not complete:
        found = f"{len(classes)} chromosome{'s' * (len(classes) != 1)} found"
        return [f"no karyotype: {found}, which is not one whole cell"]

    counts = np.bincount(classes, minlength=CLASSES)
    excess = counts - ([2] * X + ([1, 1] if counts[Y] else [2, 0]))
    changed, reasons = excess.any(), []
    if assignment.doubt > (_CHANGED_DOUBT if changed else _NORMAL_DOUBT):
        rival = iscn(np.repeat(np.arange(CLASSES), assignment.rival_counts))
        reasons.append(f"it could also be {rival}")
    if (excess < 0).any():
        reasons.append("the missing chromosome may have been lost in preparation")
    elif abs(excess).sum() > 1:
        reasons.append("several changes in one cell are more often errors")
    if changed and (unsure := support < np.where(excess[classes] > 0, _SURE_GAIN, _FORCED)).any():
        reasons.append(f"not every copy of {_names(classes[unsure])} is clear")
    strange = scores.unlikeness > (_CHANGED_UNLIKENESS if changed else _NORMAL_UNLIKENESS)
    if np.median(scores.unlikeness) > _STRANGE_UNLIKENESS or support.mean() < _STRANGE_SUPPORT:
        reasons.append("the banding is unclear, or unlike that of the model's training cells")
    elif strange.any():
        reasons.append(f"an object placed as {_names(classes[strange])} may not be one chromosome")
    return reasons


def _support(scores: Scores, assignment: Assignment) -> np.ndarray:
    """Each chromosome's own probability of the class that it was assigned."""
    return np.exp(scores.log_probabilities[np.arange(len(assignment.classes)), assignment.classes])


def _names(classes: np.ndarray) -> str:
    return " and ".join(LABELS[index] for index in np.unique(classes))
