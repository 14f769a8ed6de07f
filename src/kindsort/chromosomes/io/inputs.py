"""Works out which of a user's paths and arrays are cells and which are cases, and names them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from kindsort.chromosomes.cases.analysis import shows_whole_cell
from kindsort.chromosomes.io.cells import Source
from kindsort.chromosomes.io.images import image_files, read_grey
from kindsort.errors import InputError
from kindsort.output import legible

_SAMPLE = 3
_DEEPEST = 3


@dataclass(frozen=True)
class CellInput:
    """One cell's images. `case` is empty for a cell that was given alone."""

    name: str
    source: Source
    case: str = ""


def cell_inputs(given: Any) -> list[CellInput]:
    """The cells in the order given, a case's in natural order, with names that differ."""
    if isinstance(given, str | os.PathLike | np.ndarray | Image.Image):
        given = [given]
    if not isinstance(given, Iterable) or not (given := _named(given)):
        raise InputError("cells", "there are none", "Give a folder or a picture for each cell")
    groups = [group for name, source in given for group in _groups(name, source)]
    cases = iter(_distinct([case for case, _ in groups if case]))
    cells = []
    for case, members in groups:
        case = case and next(cases)
        cells += [CellInput(name, source, case) for name, source in members]
    # Laboratories number the cells of each case from 1.
    repeats = Counter(cell.name.casefold() for cell in cells)
    names = [
        f"{cell.case}/{cell.name}" if cell.case and repeats[cell.name.casefold()] > 1 else cell.name
        for cell in cells
    ]
    return [replace(cell, name=name) for cell, name in zip(cells, _distinct(names), strict=True)]


def _named(given: Iterable) -> list[tuple[str, Any]]:
    pairs = given.items() if isinstance(given, Mapping) else ((None, each) for each in given)
    named = []
    for number, (name, each) in enumerate(pairs, 1):
        source = _source(each, f"cell {name or number}")
        default = _name_of(source) if isinstance(source, Path) else f"cell_{number}"
        named.append((legible(default if name in (None, "") else str(name)), source))
    return named


def _source(given: Any, name: str) -> Any:
    if isinstance(given, str | os.PathLike):
        return Path(os.path.expanduser(given))  # noqa: PTH111 (an unknown ~name stays as it is)
    if isinstance(given, Image.Image):
        return np.asarray(given.convert("F"))
    if isinstance(given, np.ndarray | Mapping):
        return given
    if isinstance(given, Sequence) and all(isinstance(x, np.ndarray | Image.Image) for x in given):
        return [_source(each, name) for each in given]
    raise InputError(name, "it is no path, array or list of arrays", "Give one of these")


def _groups(
    name: str, source: Any, depth: int = 0
) -> Iterator[tuple[str, list[tuple[str, Source]]]]:
    """Each case in a source with its cells, or an empty name with the one cell that it is."""
    if isinstance(source, Mapping):
        members = _named(source)
        if not members or any(isinstance(each, Mapping) for _, each in members):
            raise InputError(name, "it is not a mapping of names to cells", "Give one for a case")
        yield name, members
        return
    if not isinstance(source, Path) or not source.is_dir() or depth == _DEEPEST:
        yield "", [(name, source)]
        return
    pictures = image_files(source)
    if pictures and not _are_whole_cells(pictures):
        yield "", [(name, source)]
        return
    # An earlier run's karyograms must not be taken for cells.
    folders = [
        path
        for path in source.iterdir()
        if path.is_dir() and not path.name.startswith(".") and not (path / "run.json").exists()
    ]
    members, inner = [], []
    for path in sorted([*pictures, *folders], key=lambda path: _natural(path.name)):
        for case, cells in _groups(_name_of(path), path, depth + 1):
            if case:  # a folder of cases: its people are never pooled
                inner.append((case, cells))
            elif path in pictures or image_files(path):
                members += cells
    if members:
        yield name, members
    elif not inner:
        yield "", [(name, source)]
    yield from inner


def _are_whole_cells(pictures: list[Path]) -> bool:
    """By a vote of a few, so that a spread saved beside its chromosomes does not decide."""
    votes = []
    for path in pictures[:: max(1, len(pictures) // _SAMPLE)]:
        with suppress(InputError):
            votes.append(shows_whole_cell(read_grey(path)))
        if len(votes) == 2 and votes[0] == votes[1]:
            break
    return 2 * sum(votes) >= len(votes) > 0


def _name_of(path: Path) -> str:
    return legible(Path(os.path.abspath(path)).name if path.is_dir() else path.stem)  # noqa: PTH100


def _natural(name: str) -> tuple[list[str | int], str]:
    """A key that puts cell_2 before cell_10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _distinct(names: list[str]) -> list[str]:
    """A repeated name gets -2, -3 and so on. Case is ignored, as some file systems do."""
    taken: dict[str, str] = {}
    for stem in names:
        name, copy = stem, 1
        while name.casefold() in taken:
            copy += 1
            name = f"{stem}-{copy}"
        taken[name.casefold()] = name
    return list(taken.values())
