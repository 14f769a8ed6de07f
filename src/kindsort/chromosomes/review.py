"""When a person must look at a cell."""

import numpy as np

from kindsort.chromosomes.assign import Assignment
from kindsort.chromosomes.classes import LABELS, iscn
from kindsort.chromosomes.classifier import Scores

COMPLETE_COUNTS = range(44, 51)
DOUBTFUL_BELOW = 0.9
_MOST_DOUBT = 0.02
_STRANGE_OBJECT = 1.8
_STRANGE_CELL, _ALIEN_CELL = 0.7, 1.3


def is_alien(scores: Scores) -> bool:
    """Whether these objects are too unlike the model's chromosomes to have a karyotype."""
    return bool(np.median(scores.unlikeness) > _ALIEN_CELL)


def reasons_to_review(scores: Scores, assignment: Assignment, complete: bool) -> list[str]:
    """Plain statements of all that puts the karyotype in doubt; none if it can be trusted."""
    count, classes = len(assignment.classes), assignment.classes
    if is_alien(scores):
        return ["no karyotype: the objects do not look like the chromosomes that the model knows"]
    if not complete:
        return [f"no karyotype: {count} chromosome{'s' * (count != 1)} found, not one whole cell"]
    reasons = []
    if assignment.doubt > _MOST_DOUBT:
        rival = iscn(np.repeat(np.arange(len(LABELS)), assignment.rival_counts))
        reasons.append(f"it could also be {rival}")
    if np.median(scores.unlikeness) > _STRANGE_CELL:
        reasons.append("the banding is unlike the model's training cells")
    elif len(strange := np.flatnonzero(scores.unlikeness > _STRANGE_OBJECT)):
        labels = ", ".join(LABELS[index] for index in np.unique(classes[strange]))
        reasons.append(f"an object placed as {labels} does not look like one chromosome")
    return reasons
