"""A cell's chromosomes, and what is concluded from them."""

from dataclasses import dataclass, field

import numpy as np

from kindsort.chromosomes.classes import CLASSES, GROUP_OF, GROUPS, LABELS, iscn
from kindsort.chromosomes.classifying.assign import Assignment, assign
from kindsort.chromosomes.classifying.classifier import (
    DENSITY,
    LENGTH,
    CellContext,
    ChromosomeModel,
    Scores,
    stack,
)
from kindsort.chromosomes.classifying.review import (
    COMPLETE_COUNTS,
    DOUBTFUL_BELOW,
    is_alien,
    reasons_to_review,
)
from kindsort.chromosomes.measuring.centromere import ROW_PLACES, near_usual_place
from kindsort.chromosomes.measuring.measure import Chromosome


@dataclass(frozen=True)
class Piece:
    """A measured object and where it came from."""

    image: str
    chromosome: Chromosome
    box: tuple[int, int, int, int] | None = None
    """xmin, ymin, xmax, ymax (the last two one past the end) in a picture of a whole cell."""


@dataclass(frozen=True)
class MeasuredCell:
    """One cell before it is classified."""

    pieces: list[Piece]
    light: bool
    """Whether the chromosomes are lighter than the background."""
    concerns: list[str] = field(default_factory=list)
    """Reasons for review that arose in finding the pieces."""
    whole: bool = True
    """False if chromosomes are known to be missing; the cell then gets no karyotype."""


@dataclass(frozen=True)
class Call:
    """One chromosome's class, polarity and measurements."""

    piece: Piece
    label: str
    probability: float
    second_label: str
    second_probability: float
    flipped: bool
    """Whether the chromosome's axis starts at the q arm."""
    centromere_index: float
    """The p arm's share of the length."""
    relative_length: float
    relative_density: float
    """Both as multiples of the cell's average; NaN in a cell of under five."""
    measured_group: str
    """The Denver group from length, centromere index and density alone."""
    unlikeness: float

    @property
    def group(self) -> str:
        """The Denver group of the label."""
        return GROUPS[GROUP_OF[LABELS.index(self.label)]]

    @property
    def doubtful(self) -> bool:
        """Whether a person should look at it."""
        return self.probability < DOUBTFUL_BELOW


@dataclass(frozen=True)
class Cell:
    """One cell's result. `karyotype` is empty if the cell is incomplete or could not be read."""

    name: str
    calls: list[Call]
    karyotype: str
    reasons: list[str]
    banding: str = ""
    light: bool = False

    @property
    def needs_review(self) -> bool:
        """Whether the karyotype is in doubt or missing."""
        return bool(self.reasons)


def classify_cell(name: str, sample: MeasuredCell, model: ChromosomeModel) -> Cell:
    """Classify the pieces, assign them together, and check the result."""
    context = model.context(*stack([piece.chromosome for piece in sample.pieces]))
    scores = context.score()
    assignment, karyotype, reasons = conclude(scores, sample.whole)
    calls = _calls(sample.pieces, context, scores, assignment)
    return Cell(name, calls, karyotype, sample.concerns + reasons, context.name, sample.light)


def conclude(scores: Scores, whole: bool = True) -> tuple[Assignment, str, list[str]]:
    """A cell's assignment, its karyotype if it can have one, and the reasons to review it."""
    count = len(scores.unlikeness)
    complete = whole and count in COMPLETE_COUNTS
    assignment = assign(scores.log_probabilities, complete, priced=count <= COMPLETE_COUNTS[-1])
    karyotype = iscn(assignment.classes) if complete and not is_alien(scores, assignment) else ""
    return assignment, karyotype, reasons_to_review(scores, assignment, complete)


def _calls(
    pieces: list[Piece], context: CellContext, scores: Scores, assignment: Assignment
) -> list[Call]:
    rows, classes = np.arange(len(pieces)), assignment.classes
    others = np.where(np.arange(CLASSES) == classes[:, None], -1, assignment.probabilities)
    seconds, flipped = others.argmax(1), scores.flipped[rows, classes]
    located = np.where(flipped[:, None], scores.centromeres[:, ::-1], scores.centromeres)
    # Knowing the class only settles which of several waists is the centromere.
    near = abs(ROW_PLACES - ROW_PLACES[(located + near_usual_place(classes) / 2).argmax(1), None])
    weights = np.exp(located.astype(float)) * (near < 0.04) + 1e-300
    centromeres = weights @ ROW_PLACES / weights.sum(1)
    relative = np.exp(context.own.sizes - (np.nan if context.scale is None else context.scale))
    return [
        Call(
            piece=pieces[row],
            label=LABELS[classes[row]],
            probability=float(assignment.probabilities[row, classes[row]]),
            second_label=LABELS[seconds[row]],
            second_probability=float(others[row, seconds[row]]),
            flipped=bool(flipped[row]),
            centromere_index=float(centromeres[row]),
            relative_length=float(relative[row, LENGTH]),
            relative_density=float(relative[row, DENSITY]),
            measured_group="" if context.scale is None else GROUPS[scores.groups[row].argmax()],
            unlikeness=float(scores.unlikeness[row]),
        )
        for row in rows
    ]
