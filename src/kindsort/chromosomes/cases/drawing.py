"""Cuts out and measures the chromosomes that a reviewer drew as lines."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kindsort.chromosomes.cases.analysis import AnalysedCell
from kindsort.chromosomes.classifying.cell import Call, MeasuredCell, Piece, classify_cell
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.measuring.measure import measure
from kindsort.chromosomes.spreads.carving import Carver
from kindsort.chromosomes.spreads.network import TIP_INSET_IN_WIDTHS
from kindsort.errors import InputError

_POINTS = 40


def drawn_calls(
    analysed: AnalysedCell,
    lines: Sequence[tuple[str, np.ndarray, str]],
    kept: Sequence[bool],
    pieces: list[Piece],
    model: ChromosomeModel,
) -> list[Call]:
    """A call for each (image, (points, 2) x and y, row's source), cut as the program cuts its own.

    Each gives way to the other `pieces`, and to the lines that are `kept`.
    """
    others = [(piece.image, piece.axis) for piece in pieces]
    others += [(image, line) for (image, line, _), stays in zip(lines, kept, strict=True) if stays]
    drawn = []
    for image, line, source in lines:
        scene = analysed.scenes.get(image)
        if not scene or (abs(line - line.clip(0, scene.mask.shape[::-1])) > scene.width).any():
            raise InputError(source, "its axis runs outside the picture", "Draw it again")
        carver, limits = Carver(scene), np.subtract(scene.mask.shape, 1)
        beside = [axis for name, axis in others if name == image and axis is not line]
        own, *neighbours = (
            _inset(axis[:, ::-1].clip(0, limits), scene.width) for axis in (line, *beside)
        )
        cutout = carver.cut_along(own, neighbours)
        if analysed.segmented:
            chromosome = carver.measure(cutout)
        else:
            chromosome = measure(scene.stain[cutout.box].clip(1e-6), cutout.mask)
        drawn.append(replace(cutout.piece(image, chromosome), drawn=line))
    if not drawn:
        return []
    sample = MeasuredCell([*pieces, *drawn], analysed.cell.light)
    return classify_cell("", sample, sample.context(model)).calls[len(pieces) :]


def _inset(line: np.ndarray, width: float) -> np.ndarray:
    """A line from tip to tip, cut back at both ends as the traced axes are."""
    arc = np.r_[0, np.hypot(*np.diff(line, axis=0).T).cumsum()]
    inset = min(TIP_INSET_IN_WIDTHS * width, arc[-1] / 3)
    places = np.linspace(inset, arc[-1] - inset, _POINTS)
    return np.column_stack([np.interp(places, arc, side) for side in line.T])
