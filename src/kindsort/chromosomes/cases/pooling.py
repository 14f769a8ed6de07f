"""Weighs each karyotype that a case may have against each of its cells."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from kindsort.chromosomes.classes import CLASSES, X, Y
from kindsort.chromosomes.classifying.assign import (
    GAIN_PRICE,
    LOSS_PRICE,
    VIABLE_TRISOMIES,
    count_price,
)
from kindsort.chromosomes.classifying.cell import Cell
from kindsort.chromosomes.nomenclature import KINDS, class_counts
from kindsort.chromosomes.structure.calling import KIND_PRICES

Kinds = tuple[int, ...]
"""A karyotype, as the sorted kinds of its chromosomes."""
FEMALE, MALE = ((*sorted([*range(X)] * 2), X, second) for second in (X, Y))
_STRAY_PRICES = np.maximum(GAIN_PRICE, KIND_PRICES)
_UNVIABLE_PRICE = 3.0
_PROMISING, _WITHIN = 2, 4.0


def karyotypes_to_weigh(cells: Sequence[Cell]) -> list[Kinds]:
    """Each cell's own, the normal ones, and those with one gain, loss or derivative.

    Derivatives are tried only if some cell hints at them.
    """
    found = {FEMALE, MALE, *(tuple(sorted(call.kind for call in cell.calls)) for cell in cells)}
    hinted: set[int] = set()
    for cell in cells:
        first = cell.readings[0]
        leads = (first[:, CLASSES:] - first[:, :CLASSES].max(1, keepdims=True)).max(0)
        best = np.argsort(-leads)[:_PROMISING]
        hinted.update((CLASSES + best[leads[best] > -_WITHIN]).tolist())
    for normal in (FEMALE, MALE):
        for index in range(CLASSES):
            found |= {_changed(normal, (), index), _changed(normal, (index,))}
        found |= {_changed(normal, KINDS[kind].classes, kind) for kind in hinted}
    return sorted(found)


def log_likelihoods(cell: Cell, karyotypes: Sequence[Kinds]) -> np.ndarray:
    """Of a cell's pictures if its case has each karyotype, up to a constant for the cell.

    The cell may have lost chromosomes in preparation, or hold strays, each at the usual price. So
    no single cell can speak more strongly for a gain or a loss than that price.
    """
    places, totals = [np.array(karyotype) for karyotype in karyotypes], []
    for reading in cell.readings:
        unplaced = (reading.astype(float) - _STRAY_PRICES).max(1).clip(0)
        gains = (reading.T + LOSS_PRICE - unplaced).clip(0)
        tables = (gains[own] for own in places)
        placed = [table[linear_sum_assignment(table, maximize=True)].sum() for table in tables]
        totals.append(unplaced.sum() + np.array(placed))
    return np.max(totals, axis=0) - LOSS_PRICE * np.array([len(own) for own in places])


def price(karyotype: Kinds) -> float:
    """Minus the log prior odds of a karyotype against a normal one."""
    return float(count_price(class_counts(karyotype)) + KIND_PRICES[list(karyotype)].sum())


def price_in_every_cell(karyotype: Kinds) -> float:
    """The same for a case's first clone. Few whole autosomes can be gained or lost throughout."""
    excess = class_counts(karyotype)[:X] - 2
    unviable = (excess < 0).any() or np.delete(excess, VIABLE_TRISOMIES).any()
    return price(karyotype) + _UNVIABLE_PRICE * unviable


def _changed(karyotype: Kinds, lost: Sequence[int], *gained: int) -> Kinds:
    kinds = [*karyotype, *gained]
    for kind in lost:
        if kind in kinds:
            kinds.remove(kind)
    return tuple(sorted(kinds))
