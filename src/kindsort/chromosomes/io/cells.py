"""Reads what a user gives as a cell, and hands its images to the analysis."""

from collections.abc import Sequence
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path

import numpy as np

from kindsort.chromosomes.cases.analysis import (
    AnalysedCell,
    CellModels,
    analyse_picture,
    analyse_singles,
)
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.io.images import as_grey, image_files, read_grey
from kindsort.chromosomes.io.weights import shipped_spread_model, shipped_structure_model
from kindsort.errors import InputError
from kindsort.output import legible

MAX_OBJECTS = 300
Source = Path | np.ndarray | Sequence[np.ndarray]
"""A folder of single chromosomes, one picture of a cell, or the same as arrays."""


def read_cells(source: Source, name: str, model: ChromosomeModel) -> list[AnalysedCell]:
    """Find and classify a cell's chromosomes, or each cell's in a field of several.

    Raises InputError if there are none.
    """
    models = CellModels(model, shipped_spread_model(), shipped_structure_model())
    sources = _images_of(source, name)
    if _is_one_picture(source):
        ((key, picture),) = sources.items()
        return analyse_picture(_grey(picture, key), name, key, models)
    if not 0 < len(sources) <= MAX_OBJECTS:
        cause = f"it holds {len(sources) or 'no'} pictures"
        remedy = "Give each cell as a picture, or as a folder with one picture a chromosome"
        raise InputError(source if isinstance(source, Path) else name, cause, remedy)
    images, errors = {}, []
    for key, picture in sources.items():
        try:
            images[key] = _grey(picture, key)
        except InputError as error:
            errors.append(error)
    return [analyse_singles(images, name, models, errors)]


def fingerprints_of(source: Source, name: str) -> dict[str, str]:
    """A digest of each readable image's content, by the name that its pieces have."""
    digests = {}
    for key, picture in _images_of(source, name).items():
        with suppress(OSError, InputError):
            if not isinstance(picture, Path):
                digests[key] = sha256(as_grey(picture, key).tobytes())
            elif picture.is_file():
                with picture.open("rb") as file:
                    digests[key] = file_digest(file, sha256)
    # The letter keeps a spreadsheet from reading one as a number.
    return {key: f"h{digest.hexdigest()[:20]}" for key, digest in digests.items()}


def _is_one_picture(source: Source) -> bool:
    return isinstance(source, np.ndarray) or (isinstance(source, Path) and not source.is_dir())


def _images_of(source: Source, name: str) -> dict[str, Path | np.ndarray]:
    if isinstance(source, np.ndarray):
        return {name: source}
    if isinstance(source, Path):
        paths = image_files(source) if source.is_dir() else [source]
        return {legible(str(path)): path for path in paths}
    return {str(number): image for number, image in enumerate(source, 1)}


def _grey(picture: Path | np.ndarray, key: str) -> np.ndarray:
    return read_grey(picture) if isinstance(picture, Path) else as_grey(picture, key)
