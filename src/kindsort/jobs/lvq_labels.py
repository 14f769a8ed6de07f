"""Users' labels for particles, from a STAR column, a CSV file or a list."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import PurePosixPath
from unicodedata import normalize

import numpy as np

from kindsort.errors import InputError
from kindsort.output import PathArg
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.tables import Table, read_table

MOST_LABELS, FEWEST_PER_LABEL = 200, 4
_WHOLE = re.compile(r"(-?\d{1,9})([.,]0*)?").fullmatch
LabelsArg = PathArg | Sequence | np.ndarray | None


def labels_of(
    particles: ParticleSet, source: LabelsArg, column: str
) -> tuple[tuple[str, ...], np.ndarray]:
    """The labels' names in order, and each particle's index among them, or -1 if it has none."""
    if particles.table is None and (source is None or isinstance(source, str | os.PathLike)):
        raise InputError(particles.source, "a slice has no table", "Give a label for each particle")
    if source is None:
        assert particles.table
        place, column = particles.source, column.lstrip("_")
        if column not in particles.table.particles:
            raise InputError(place, f"it has no {column}", "Give --labels FILE.csv, or --column")
        texts = particles.table.texts(column)
    elif isinstance(source, str | os.PathLike):
        place, texts = os.fspath(source), _from_table(source, particles)
    else:
        place, texts = "labels", ["" if label is None else str(label) for label in source]
        if len(texts) != len(particles):
            cause = f"there are {len(texts)} for {len(particles)} particles"
            raise InputError(place, cause, "Give one for each, or None")
    spellings: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        spellings.setdefault(_key(text), _plain(text))
    keys = {text: _key(text) for text in set(texts)}
    texts = [spellings[keys[text]] if keys[text] else "" for text in texts]
    if source is None:  # a program's nearly empty class is no slip of the pen
        sizes = Counter(texts)
        texts = [text if sizes[text] >= FEWEST_PER_LABEL else "" for text in texts]
    names = sorted(
        set(texts) - {""}, key=lambda name: (int(name) if _WHOLE(name) else np.inf, _key(name))
    )
    if not 2 <= len(names) <= MOST_LABELS:
        cause = f"it has {len(names)} different label{'s' * (len(names) != 1)}"
        raise InputError(place, cause, f"Give 2 to {MOST_LABELS}")
    places = {name: index for index, name in enumerate(names)}
    labels = np.array([places.get(text, -1) for text in texts])
    counts = np.bincount(labels[labels >= 0])
    if counts.min() < FEWEST_PER_LABEL:
        cause = f"the label {names[counts.argmin()]!r} is on only {counts.min()} of the particles"
        raise InputError(place, cause, f"Label at least {FEWEST_PER_LABEL}, or remove them")
    return tuple(names), labels


def class_numbers(names: Sequence[str]) -> np.ndarray:
    """The labels themselves if they are class numbers, or else their places from 1."""
    numbers = list(map(_number, names))
    usable = all(numbers) and len(set(numbers)) == len(numbers)
    return np.array(numbers if usable else range(1, len(names) + 1))


def _plain(text: str) -> str:
    """A whole number such as 02 or 2.0 as 2, and any other text as it is."""
    return str(int(whole[1])) if (whole := _WHOLE(text)) else text


def _number(text: str) -> int:
    """The positive whole number that a text spells, or else zero."""
    return max(int(_plain(text)), 0) if _WHOLE(text) else 0


def _key(label: str) -> str:
    """The same for all spellings of a label, and empty for those of a missing one."""
    key = normalize("NFKC", _plain(label)).casefold()
    return "" if key in ("na", "n/a", "nan", "<na>") else key


def _from_table(path: PathArg, particles: ParticleSet) -> list[str]:
    assert particles.table
    table, image, label = _read(path)
    # An image may be named in full, with its stack's file name alone, or by its row's number.
    rows: dict[tuple[int, str], list[int]] = {}
    names = particles.table.texts("rlnImageName")
    for row, name in enumerate(names):
        number, stack = _split(name)
        for key in {(number, stack), (number, PurePosixPath(stack).name), (row + 1, "")}:
            rows.setdefault(key, []).append(row)
    texts = [""] * len(particles)
    for line, (name, text) in enumerate(zip(table.filled(image), table[label], strict=True)):
        number, stack = _split(name)
        found = rows.get((number, stack)) or rows.get((number, PurePosixPath(stack).name), [])
        if len({_split(names[row]) for row in found}) != 1:
            cause = (
                f"{name} names {'several images' if found else 'no image'} of {particles.source}"
            )
            raise table.error(line, cause, "Use its rlnImageName, or its row's number from 1")
        for row in found if _key(text) else ():
            if _key(texts[row]) not in ("", _key(text)):
                raise table.error(line, f"{name} is already {texts[row]!r}", "Keep one label")
            texts[row] = text
    return texts


def _read(path: PathArg) -> tuple[Table, str, str]:
    errors = []
    for label, image in product(("label", "class"), ("image", "rlnimagename")):
        try:
            return read_table(path, (image, label)), image, label
        except InputError as error:
            errors.append(error)
    raise next((error for error in errors if "no column" not in error.args[1]), errors[0])


def _split(name: str) -> tuple[int, str]:
    number, at, stack = name.partition("@")
    return (_number(number), stack.replace("\\", "/")) if at or _number(number) else (1, name)
