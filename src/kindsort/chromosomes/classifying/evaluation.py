"""Compares a classifier's predictions with the labels."""

from dataclasses import dataclass

import numpy as np

from kindsort.chromosomes.classes import GROUP_OF
from kindsort.chromosomes.classifying.cell import conclude
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.classifying.examples import Columns, Examples
from kindsort.chromosomes.classifying.review import COMPLETE_COUNTS
from kindsort.chromosomes.nomenclature import iscn


@dataclass(frozen=True)
class Predictions(Columns):
    """Class indices for each chromosome, then one value for each complete cell."""

    truth: np.ndarray
    in_cell: np.ndarray
    alone: np.ndarray
    """With sizes taken within the cell, but no assignment."""
    single: np.ndarray
    """From the chromosome's own picture and nothing else."""
    measured_group: np.ndarray
    """From the three features; -1 in a cell too small to have a scale."""
    count: np.ndarray
    right: np.ndarray
    flagged: np.ndarray

    def figures(self) -> dict[str, tuple[int, int]]:
        """Each figure as a count and the number that it is out of."""
        right, flagged = self.right.astype(bool), self.flagged.astype(bool)
        grouped = self.measured_group >= 0
        hits = {
            "Wrong class, assigned within the cell": self.in_cell != self.truth,
            "Wrong class, each alone": self.alone != self.truth,
            "Wrong class, with no cell to compare sizes": self.single != self.truth,
            "Wrong Denver group, from three features": (
                self.measured_group != GROUP_OF[self.truth]
            )[grouped],
            "Right karyotype": right,
            "Right karyotype, cells with under 46": right[self.count < 46],
            "Right karyotype, cells with over 46": right[self.count > 46],
            "Cells flagged for review": flagged,
            "Cells wrong and not flagged": ~right & ~flagged,
        }
        return {name: (int(each.sum()), len(each)) for name, each in hits.items() if len(each)}


def predict_cell(cell: Examples, model: ChromosomeModel) -> Predictions:
    """Classify one labelled cell as a run does, short of the search for structural changes."""
    context = model.context(cell.strips, cell.sizes)
    scores = context.score()
    assignment, karyotype, reasons = conclude(scores)
    complete = int(len(cell) in COMPLETE_COUNTS)
    return Predictions(
        truth=cell.classes,
        in_cell=assignment.classes,
        alone=scores.log_probabilities.argmax(1),
        single=context.alone.log_probabilities.argmax(1),
        measured_group=np.where(np.isnan(scores.groups[:, 0]), -1, scores.groups.argmax(1)),
        count=np.full(complete, len(cell)),
        right=np.full(complete, karyotype == iscn(cell.classes)),
        flagged=np.full(complete, bool(reasons)),
    )


def confusion(truth: np.ndarray, answers: np.ndarray, classes: int) -> np.ndarray:
    """(classes, classes) counts, a row for each true class."""
    return np.bincount(truth * classes + answers, minlength=classes**2).reshape(classes, classes)
