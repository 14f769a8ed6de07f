"""Users' labels for particles, from a STAR column, a CSV file or a list."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from kindsort.errors import InputError
from kindsort.output import PathArg, legible
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.tables import read_table

MOST_LABELS, FEWEST_PER_LABEL = 200, 4
_WHOLE = re.compile(r"(-?\d{1,9})([.,]0*)?").fullmatch
LabelsArg = PathArg | Sequence | np.ndarray | None


class Labels(NamedTuple):
    names: tuple[str, ...]
    indices: np.ndarray
    """(n,) each particle's place in `names`, or -1 if it is left out."""
    left_out: dict[str, int]
    """How many particles are left out, under each reason."""


def labels_of(particles: ParticleSet, source: LabelsArg, column: str) -> Labels:
    place, given = _texts(particles, source, column)
    spellings: dict[str, str] = {}
    keys = {text: _key(text) for text in dict.fromkeys(given) if text is not None}
    for text, key in keys.items():
        spellings.setdefault(key, legible(" ".join(_plain(text).split())))
    texts = [spellings[keys[text]] if text and keys[text] else "" for text in given]
    unlisted = given.count(None)
    left_out = {"not in the label file": unlisted, "with no label": texts.count("") - unlisted}
    if source is None:
        sizes = Counter(filter(None, texts))
        if column.lstrip("_") == "rlnClassNumber":
            left_out["set aside in class 0"] = sizes.pop("0", 0)
        # A program's nearly empty class is no slip of the pen.
        few = sum(size for size in sizes.values() if size < FEWEST_PER_LABEL)
        left_out[f"in classes of under {FEWEST_PER_LABEL}"] = few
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
    return Labels(tuple(names), labels, {why: count for why, count in left_out.items() if count})


def _texts(
    particles: ParticleSet, source: LabelsArg, column: str
) -> tuple[str, Sequence[str | None]]:
    """The labels' source, and each particle's label as written, or None if a file lacks it."""
    if source is None or isinstance(source, str | os.PathLike):
        if particles.table is None:
            remedy = "Give a label for each particle"
            raise InputError(particles.source, "a slice has no table", remedy)
        if source is not None:
            return os.fspath(source), _from_table(source, particles)
        if (column := column.lstrip("_")) not in particles.table.particles:
            remedy = "Give --labels FILE.csv, or --column"
            raise InputError(particles.source, f"it has no {column}", remedy)
        return particles.source, particles.table.texts(column)
    labels = np.asarray(source, object)
    if labels.shape != (len(particles),):
        cause = f"there are {labels.size}, of shape {labels.shape}, for {len(particles)} particles"
        raise InputError("labels", cause, "Give one for each, or None")
    return "labels", ["" if label is None else str(label) for label in labels]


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
    key = " ".join(normalize("NFKC", _plain(label)).casefold().split())
    return "" if key in ("nan", "<na>", "n/a", "#n/a") else key  # NA is neuraminidase, or sodium


def _from_table(path: PathArg, particles: ParticleSet) -> list[str | None]:
    assert particles.table
    table = read_table(path, ("image", "label"), {"image": "rlnimagename", "label": "class"})
    # An image may be named in full, with its stack's file name alone, or by its row's number.
    rows: dict[tuple[int, str], list[int]] = {}
    names = list(map(legible, particles.table.texts("rlnImageName")))
    for row, name in enumerate(names):
        number, stack = _split(name)
        for key in {(number, stack), (number, PurePosixPath(stack).name), (row + 1, "")}:
            rows.setdefault(key, []).append(row)
    texts: list[str | None] = [None] * len(particles)
    for line, (name, text) in enumerate(zip(table.filled("image"), table["label"], strict=True)):
        number, stack = _split(name)
        found = rows.get((number, stack)) or rows.get((number, PurePosixPath(stack).name), [])
        if len({_split(names[row]) for row in found}) != 1:
            cause = (
                f"{name} names {'several images' if found else 'no image'} of {particles.source}"
            )
            raise table.error(line, cause, "Use its rlnImageName, or its row's number from 1")
        for row in found:
            if not (earlier := _key(texts[row] or "")):
                texts[row] = text
            elif _key(text) not in ("", earlier):
                raise table.error(line, f"{name} is already {texts[row]!r}", "Keep one label")
    return texts


def _split(name: str) -> tuple[int, str]:
    number, at, stack = name.partition("@")
    return (_number(number), stack.replace("\\", "/")) if at or _number(number) else (1, name)
