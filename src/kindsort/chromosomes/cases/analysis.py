"""From a cell's images to its classified chromosomes, by the route that the images call for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.classifying.cell import Cell, MeasuredCell, Piece, classify_cell
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.classifying.review import COMPLETE_COUNTS
from kindsort.chromosomes.measuring.mask import EIGHT_NEIGHBOURS, main_object, stain_and_mask
from kindsort.chromosomes.measuring.measure import measure
from kindsort.chromosomes.measuring.single import SMALLEST_AREA, are_light, measure_single
from kindsort.chromosomes.spreads.carving import Corners, corners_of
from kindsort.chromosomes.spreads.doubts import doubts_of
from kindsort.chromosomes.spreads.finding import SpreadModel, cut_out, segment
from kindsort.chromosomes.spreads.scene import scene_of, stands_out_light
from kindsort.errors import InputError

MAX_FIELD_IN_WIDTHS = 300
_LEAST_WIDTH = 4.0
_FEW = 10


@dataclass(frozen=True)
class AnalysedCell:
    """A classified cell and, if it came as one picture, that picture and the boxes in doubt."""

    cell: Cell
    picture: np.ndarray | None = None
    doubtful_boxes: list[Corners] = field(default_factory=list)


def analyse_singles(
    images: Mapping[str, np.ndarray],
    name: str,
    model: ChromosomeModel,
    unread: Sequence[InputError] = (),
) -> AnalysedCell:
    """Classify a cell given as one grey image a chromosome, by the images' names.

    `unread` has the error of each further image that could not be read. Raises the first error if
    no image shows a chromosome.
    """
    pieces, errors = [], list(unread)
    light = are_light(list(images.values()))
    for key, image in images.items():
        try:
            pieces.append(Piece(key, measure_single(image, light, key)))
        except InputError as error:
            errors.append(error)
    if not pieces:
        raise errors[0]
    sample = MeasuredCell(
        pieces, light, [str(error).rstrip(".") for error in errors], whole=not errors
    )
    return AnalysedCell(classify_cell(name, sample, model))


def analyse_picture(
    image: np.ndarray, name: str, source: str, model: ChromosomeModel, spread_model: SpreadModel
) -> AnalysedCell:
    """Segment and classify a cell given as one grey image, which `source` names in messages."""
    if cell := _lying_apart(image, name, source, model):
        return AnalysedCell(cell, image)
    light = stands_out_light(image)
    scene = scene_of(image, light)
    if scene and (
        scene.width < _LEAST_WIDTH or image.size > (MAX_FIELD_IN_WIDTHS * scene.width) ** 2
    ):
        cause = (
            f"its objects, {scene.width:.0f} pixels wide, are too small for one cell's chromosomes"
        )
        raise InputError(source, cause, "Give a picture of one cell, at a higher magnification")
    if not scene or not (found := segment(scene, model, spread_model)):
        raise InputError(source, "it does not show one cell's chromosomes", "Check the picture")
    cutouts = cut_out(found)
    pieces = [Piece(source, found.carver.measure(each), each.corners) for each in cutouts]
    cell = classify_cell(name, MeasuredCell(pieces, light), model)
    doubts = doubts_of(found, cutouts, cell)
    cell = replace(cell, reasons=[*cell.reasons, *(doubt.reason for doubt in doubts)])
    return AnalysedCell(cell, image, [place for doubt in doubts for place in doubt.places])


def _lying_apart(image: np.ndarray, name: str, source: str, model: ChromosomeModel) -> Cell | None:
    """The cell from connected components alone; None unless each is plainly one chromosome."""
    light = are_light([image])
    stain, mask = stain_and_mask(image, light)
    parts, _ = ndimage.label(mask, EIGHT_NEIGHBOURS)
    areas = np.bincount(parts.ravel())[1:]
    if areas.max(initial=0) < SMALLEST_AREA:
        return None
    typical = np.median(np.repeat(areas, areas))
    kept = np.flatnonzero(areas >= max(SMALLEST_AREA, 0.12 * typical))
    few = len(kept) < _FEW and areas[kept].sum() > 0.9 * areas.sum()
    if len(kept) not in COMPLETE_COUNTS and not few:
        return None
    boxes, pieces = ndimage.find_objects(parts), []
    for index in kept:
        chromosome = measure(stain[boxes[index]], main_object(parts[boxes[index]] == index + 1))
        pieces.append(Piece(source, chromosome, corners_of(boxes[index])))
    cell = classify_cell(name, MeasuredCell(pieces, light), model)
    single = all(call.unlikeness < 1 and (few or not call.doubtful) for call in cell.calls)
    return cell if single or not cell.needs_review else None
