"""Reads what a user gives as a cell, and hands its images to the analysis."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kindsort.chromosomes.cases.analysis import AnalysedCell, analyse_picture, analyse_singles
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.io.images import as_grey, image_files, read_grey
from kindsort.chromosomes.io.spread_model import shipped_spread_model
from kindsort.errors import InputError

MAX_OBJECTS = 300
Source = Path | np.ndarray | Sequence[np.ndarray]
"""A folder of single chromosomes, one picture of a cell, or the same as arrays."""


def read_cell(source: Source, name: str, model: ChromosomeModel) -> AnalysedCell:
    """Find and classify a cell's chromosomes. Raises InputError if there are none."""
    if isinstance(source, np.ndarray):
        return analyse_picture(as_grey(source, name), name, name, model, shipped_spread_model())
    if not isinstance(source, Path):
        images, unread = _read_singles({str(n): image for n, image in enumerate(source, 1)}, name)
    elif source.is_dir():
        images, unread = _read_singles({str(path): path for path in image_files(source)}, source)
    else:
        return analyse_picture(read_grey(source), name, str(source), model, shipped_spread_model())
    return analyse_singles(images, name, model, unread)


def _read_singles(
    sources: dict[str, Path] | dict[str, np.ndarray], cell: str | Path
) -> tuple[dict[str, np.ndarray], list[InputError]]:
    """The grey images by name, and the errors of those that cannot be read."""
    if not 0 < len(sources) <= MAX_OBJECTS:
        cause = f"it holds {len(sources) or 'no'} pictures"
        raise InputError(cell, cause, "Give each cell as a folder with one picture a chromosome")
    images, errors = {}, []
    for key, source in sources.items():
        try:
            images[key] = read_grey(source) if isinstance(source, Path) else as_grey(source, key)
        except InputError as error:
            errors.append(error)
    return images, errors
