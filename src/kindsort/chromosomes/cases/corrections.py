"""Applies a reviewer's corrections to classified cells."""

from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

import numpy as np

from kindsort.chromosomes.classes import LABELS, iscn
from kindsort.chromosomes.classifying.cell import Call, Cell, Piece
from kindsort.chromosomes.classifying.review import COMPLETE_COUNTS
from kindsort.tables import Table

DISCARD = "discard"
UNCHECKED = "it was corrected, but not marked as checked"


@dataclass(frozen=True)
class CorrectedCell(Cell):
    """A cell after a person's corrections."""

    discarded: list[Call] = field(default_factory=list)
    checked: bool = False


@dataclass(frozen=True)
class Corrections:
    """A reviewer's labels and p arms, one row a chromosome."""

    table: Table
    labels: list[str]
    checked: np.ndarray
    middles: np.ndarray
    p_tips: np.ndarray
    """Both (rows, 2) as (x, y)."""

    def check_cells(self, names: list[str]) -> None:
        """Refuse rows for a cell that is not in the run, which would be lost unnoticed."""
        known = set(names)
        for row, name in enumerate(self.table["cell"]):
            if name not in known:
                cause = f"cell {name} is not among those given"
                raise self.table.error(row, cause, "Give that cell too, or drop its rows")

    def apply(self, cell: Cell) -> Cell:
        """The cell with its rows' labels and p arms; the same cell if it has no rows."""
        rows = [row for row, name in enumerate(self.table["cell"]) if name == cell.name]
        if not rows:
            return cell
        row_of: dict[int, int] = {}
        for row in rows:
            if row_of.setdefault(self._find(cell, row), row) != row:
                raise self.table.error(row, "its chromosome is listed twice", "Drop one row")
        kept, discarded = [], []
        for index, call in enumerate(cell.calls):
            if index not in row_of:
                kept.append(call)
            elif self.labels[row_of[index]] == DISCARD:
                discarded.append(call)
            else:
                kept.append(self._corrected(call, row_of[index]))
        checked = bool(self.checked[rows].all()) and len(rows) == len(cell.calls)
        reasons = [] if checked else [UNCHECKED, *cell.reasons]
        karyotype = ""
        if len(kept) in COMPLETE_COUNTS:
            karyotype = iscn(np.array([LABELS.index(call.label) for call in kept]))
        elif checked:
            reasons = [f"no karyotype: {len(kept)} chromosomes are not one whole cell"]
        return CorrectedCell(
            cell.name, kept, karyotype, reasons, cell.banding, cell.light, discarded, checked
        )

    def _find(self, cell: Cell, row: int) -> int:
        """The call that a row means. Chromosomes that cross may share a middle, but not a tip."""
        name, misses = PureWindowsPath(self.table["image"][row]).name, []
        for call in cell.calls:
            middle, *tips = landmarks(call.piece)
            miss = np.hypot(*(middle - self.middles[row]))
            miss += np.hypot(*(tips - self.p_tips[row]).T).min()
            if call.piece.box:
                misses.append(miss / call.piece.chromosome.width)
            else:
                misses.append(0 if PureWindowsPath(call.piece.image).name == name else np.inf)
        if min(misses) > 1:
            cause = f"cell {cell.name} has no such chromosome"
            raise self.table.error(row, cause, "Give the pictures and model of the run reviewed")
        return int(np.argmin(misses))

    def _corrected(self, call: Call, row: int) -> Call:
        _, first, last = np.hypot(*(landmarks(call.piece) - self.p_tips[row]).T)
        if (flipped := bool(last < first)) != call.flipped:
            call = replace(call, flipped=flipped, centromere_index=1 - call.centromere_index)
        if self.labels[row] != call.label:
            call = replace(call, label=self.labels[row], second_label=call.label)
        elif not self.checked[row]:
            return call
        return replace(call, probability=1.0, second_probability=0.0)


def landmarks(piece: Piece) -> np.ndarray:
    """(3, 2): x and y of the axis's middle, start and end, in the piece's image."""
    axis = piece.chromosome.axis
    return axis[[len(axis) // 2, 0, -1], ::-1] + (piece.box or (0, 0))[:2]
