"""Turns what a user gives as a cell into classified chromosomes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.classifying.cell import Cell, Piece, Sample, classify_cell
from kindsort.chromosomes.classifying.classifier import Model
from kindsort.chromosomes.classifying.review import COMPLETE_COUNTS
from kindsort.chromosomes.io.images import (
    SMALLEST_AREA,
    are_light,
    as_grey,
    image_files,
    measure_single,
    read_grey,
)
from kindsort.chromosomes.measuring.mask import EIGHT_NEIGHBOURS, main_object, stain_and_mask
from kindsort.chromosomes.measuring.measure import measure
from kindsort.chromosomes.spreads.carving import Corners, corners_of
from kindsort.chromosomes.spreads.doubts import doubts_of
from kindsort.chromosomes.spreads.finding import cut_out, search
from kindsort.chromosomes.spreads.scene import scene_of, stands_out_light
from kindsort.errors import InputError

MAX_OBJECTS = 300
MAX_FIELD_IN_WIDTHS = 300
_LEAST_WIDTH = 4.0
_FEW = 10
Source = Path | np.ndarray | Sequence[np.ndarray]
"""A folder of single chromosomes, one picture of a cell, or the same as arrays."""


@dataclass(frozen=True)
class Reading:
    """A classified cell. One that came as a picture has that, and the places in doubt."""

    cell: Cell
    picture: np.ndarray | None = None
    troubles: list[Corners] = field(default_factory=list)


def read_cell(source: Source, name: str, model: Model) -> Reading:
    """Find and classify a cell's chromosomes. Raises InputError if there are none."""
    if isinstance(source, np.ndarray):
        return _from_picture(as_grey(source, name), name, name, model)
    if not isinstance(source, Path):
        sample = _from_singles({str(index + 1): image for index, image in enumerate(source)}, name)
    elif source.is_dir():
        sample = _from_singles({str(path): path for path in image_files(source)}, str(source))
    else:
        return _from_picture(read_grey(source), name, str(source), model)
    return Reading(classify_cell(name, sample, model))


def _from_singles(sources: dict[str, Path] | dict[str, np.ndarray], name: str) -> Sample:
    if not 0 < len(sources) <= MAX_OBJECTS:
        cause = f"it holds {len(sources) or 'no'} pictures"
        raise InputError(name, cause, "Give each cell as a folder with one picture a chromosome")
    images, pieces, errors = {}, [], []
    for key, source in sources.items():
        try:
            images[key] = read_grey(source) if isinstance(source, Path) else as_grey(source, key)
        except InputError as error:
            errors.append(error)
    light = are_light(list(images.values()))
    for key, image in images.items():
        try:
            pieces.append(Piece(key, measure_single(image, light, key)))
        except InputError as error:
            errors.append(error)
    if not pieces:
        raise errors[0]
    return Sample(pieces, light, [str(error).rstrip(".") for error in errors], whole=not errors)


def _from_picture(image: np.ndarray, name: str, source: str, model: Model) -> Reading:
    if cell := _lying_apart(image, name, source, model):
        return Reading(cell, image)
    light = stands_out_light(image)
    scene = scene_of(image, light)
    if scene and (
        scene.width < _LEAST_WIDTH or image.size > (MAX_FIELD_IN_WIDTHS * scene.width) ** 2
    ):
        cause = (
            f"its objects, {scene.width:.0f} pixels wide, are too small for one cell's chromosomes"
        )
        raise InputError(source, cause, "Give a picture of one cell, at a higher magnification")
    if not scene or not (found := search(scene, model)):
        raise InputError(source, "it does not show one cell's chromosomes", "Check the picture")
    cutouts = cut_out(found)
    pieces = [Piece(source, found.carver.measure(each), each.corners) for each in cutouts]
    cell = classify_cell(name, Sample(pieces, light), model)
    doubts = doubts_of(found, cutouts, cell)
    cell = replace(cell, reasons=[*cell.reasons, *(doubt.reason for doubt in doubts)])
    return Reading(cell, image, [place for doubt in doubts for place in doubt.places])


def _lying_apart(image: np.ndarray, name: str, source: str, model: Model) -> Cell | None:
    """The quick way, where plainly nothing needs cutting: in a whole cell, or among a few."""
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
    cell = classify_cell(name, Sample(pieces, light), model)
    single = all(call.unlikeness < 1 and (few or not call.doubtful) for call in cell.calls)
    return cell if single or not cell.needs_review else None
