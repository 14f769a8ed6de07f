"""Turns what a user gives as a cell into measured chromosomes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.cell import Piece, Sample
from kindsort.chromosomes.images import (
    SMALLEST_AREA,
    are_light,
    as_grey,
    image_files,
    measure_single,
    read_grey,
)
from kindsort.chromosomes.mask import EIGHT_NEIGHBOURS, stain_and_mask
from kindsort.chromosomes.measure import measure
from kindsort.errors import InputError

MAX_OBJECTS = 300
Source = Path | np.ndarray | Sequence[np.ndarray]
"""A folder of single chromosomes, one picture of a cell, or the same as arrays."""


def read_cell(source: Source, name: str) -> Sample:
    """Find and measure a cell's chromosomes. Raises InputError if there are none."""
    if isinstance(source, np.ndarray):
        return _from_picture(as_grey(source, name), name)
    if not isinstance(source, Path):
        return _from_singles({str(index + 1): image for index, image in enumerate(source)}, name)
    if source.is_dir():
        return _from_singles({str(path): path for path in image_files(source)}, str(source))
    return _from_picture(read_grey(source), str(source))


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


def _from_picture(image: np.ndarray, name: str) -> Sample:
    light = are_light([image])
    stain, mask = stain_and_mask(image, light)
    parts, _ = ndimage.label(mask, EIGHT_NEIGHBOURS)
    areas = np.bincount(parts.ravel())[1:]
    if areas.max(initial=0) < SMALLEST_AREA:
        raise InputError(name, "it shows no chromosome", "Check that it is the right picture")
    typical = np.median(np.repeat(areas, areas))
    kept = np.flatnonzero(areas >= max(SMALLEST_AREA, 0.12 * typical))
    if len(kept) > MAX_OBJECTS:
        raise InputError(name, f"it shows {len(kept)} objects", "Give one cell's chromosomes")
    boxes, pieces = ndimage.find_objects(parts), []
    for index in kept:
        rows, columns = boxes[index]
        chromosome = measure(stain[rows, columns], parts[rows, columns] == index + 1)
        pieces.append(Piece(name, chromosome, (columns.start, rows.start, columns.stop, rows.stop)))
    return Sample(pieces, light)
