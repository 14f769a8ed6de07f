"""The kinds of chromosome that a karyotype can name, and how ISCN writes a cell of them.

Kinds 0 to 23 are the normal classes. The rest are derivatives: Robertsonian fusions and
isochromosomes, which stand in for the classes that they are made of, and last the marker.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from kindsort.chromosomes.classes import CLASSES, LABELS, X, Y

ACROCENTRICS = (12, 13, 14, 20, 21)


@dataclass(frozen=True)
class Kind:
    """A normal class or a derivative."""

    name: str
    classes: tuple[int, ...]
    """Those that it stands in for."""
    arm: str = ""
    """The arm, p or q, of which a fusion or an isochromosome has two."""


KINDS = (
    *(Kind(label, (index,)) for index, label in enumerate(LABELS)),
    *(
        Kind(f"der({LABELS[a]};{LABELS[b]})(q10;q10)", (a, b), "q")
        for a, b in combinations_with_replacement(ACROCENTRICS, 2)
    ),
    *(
        Kind(f"i({label})({arm}10)", (index,), arm)
        for index, label in enumerate(LABELS)
        for arm in "pq"
        if index not in ACROCENTRICS
    ),
    Kind("mar", ()),
)
MARKER = len(KINDS) - 1
KIND_OF = {kind.name: index for index, kind in enumerate(KINDS)}
NORMAL = ("46,XX", "46,XY")


def class_counts(kinds: Iterable[int]) -> np.ndarray:
    """(24,) the copies of each class, with derivatives counted as what they stand in for."""
    return np.bincount([index for kind in kinds for index in KINDS[kind].classes], None, CLASSES)


def iscn(kinds: Iterable[int]) -> str:
    """The karyotype of a whole cell of these kinds, such as "47,XY,+21".

    A cell with no sex chromosome has U, for a sex that is not known.
    """
    kinds = sorted(kinds)
    counts, markers = class_counts(kinds), kinds.count(MARKER)
    sex = "X" * kinds.count(X) + "Y" * kinds.count(Y) if counts[X:].any() else "U"
    terms = []
    for index in (X, Y, *range(X)):
        excess = (counts[X:].sum() if index >= X else counts[index]) - 2
        derivatives = []
        for kind in (KINDS[k] for k in kinds if CLASSES <= k < MARKER):
            if kind.classes[0] == index:
                extra = len(kind.classes) == 1 and excess > 0
                derivatives.append("+" * int(extra) + kind.name)
                excess -= extra
        if index < X:
            terms += [("+" if excess > 0 else "-") + LABELS[index]] * abs(excess)
        terms += derivatives
    if markers:
        terms.append(f"+{markers if markers > 1 else ''}mar")
    return ",".join(filter(None, [str(len(kinds)), sex, *terms]))
