"""STAR tables that keep the text of every value."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from kindsort.errors import InputError

Columns = dict[str, np.ndarray]
"""Labels without their underscore, each with an array of its values' bytes, quotes included."""

_PLAIN = re.compile(
    r"(?!_|\.$|data_|loop_|save_|stop_|global_)[\w@/.:+-]+", re.ASCII | re.I
).fullmatch


@dataclass(frozen=True)
class Star:
    """A STAR file's blocks in order, one of which lists particles."""

    source: str
    blocks: dict[str, Columns]
    particle_block: str = "particles"
    lists: frozenset[str] = frozenset()
    """The blocks that are label-value pairs, not loops."""
    version: int = 30001
    project_folder: Path | None = None
    """Where its image names start, if the file says so."""

    def __len__(self) -> int:
        return len(next(iter(self.particles.values())))

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        """These particles, and all of the other blocks."""
        return self.with_block(
            self.particle_block, {label: values[rows] for label, values in self.particles.items()}
        )

    @property
    def particles(self) -> Columns:
        return self.blocks[self.particle_block]

    def texts(self, label: str) -> list[str]:
        """A particle column without its quotes."""
        return decoded(unquoted(self.particles[label]))

    def numbers(self, label: str, block: str | None = None) -> np.ndarray:
        """A column of finite numbers, from the particles unless another block is named."""
        values = unquoted((self.particles if block is None else self.blocks[block])[label])
        try:
            numbers = values.astype(float)
        except ValueError:
            numbers = np.array(list(map(_number_or_nan, values.tolist())))
        if (wrong := ~(np.abs(numbers) < 1e30)).any():
            text = values[wrong][0].decode(errors="replace")[:40]
            cause = f"{label} is {text!r} in row {wrong.argmax() + 1}, which is not a number"
            raise InputError(self.source, cause, "Correct or remove that row")
        return numbers

    def with_block(self, name: str, columns: Columns) -> Self:
        return replace(self, blocks=self.blocks | {name: columns})

    def with_columns(self, columns: Mapping[str, np.ndarray | Sequence]) -> Self:
        """A copy with these particle columns added, or replaced where they stand."""
        added = {label: as_texts(values) for label, values in columns.items()}
        return self.with_block(self.particle_block, self.particles | added)


def as_texts(values: np.ndarray | Sequence) -> np.ndarray:
    """Numbers or strings as STAR values. Bytes are taken to be such values already."""
    if len(values) and isinstance(values[0], str):
        return np.array([_quoted(text).encode(errors="surrogateescape") for text in values])
    array = np.asarray(values)
    if array.dtype.kind == "f":
        return np.array([b"%.6f" % value for value in array.tolist()], bytes)
    return (
        array if array.dtype.kind == "S" else np.array([b"%d" % n for n in array.tolist()], bytes)
    )


def unquoted(values: np.ndarray) -> np.ndarray:
    """A column's bytes without the quotes around them."""
    quoted = np.isin(np.asarray(values, "S1"), (b"'", b'"'))
    if not quoted.any():
        return np.asarray(values, bytes)
    values = np.array(values, bytes)
    values[quoted] = [
        text[1:-1] if text[0] == text[-1] else text for text in values[quoted].tolist()
    ]
    return values


def decoded(values: np.ndarray) -> list[str]:
    """Bytes that are not UTF-8 are kept as Python keeps them in file names."""
    return [text.decode(errors="surrogateescape") for text in values.tolist()]


def _number_or_nan(text: bytes) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def _quoted(text: str) -> str:
    if _PLAIN(text):
        return text
    for quote in sorted("\"'", key=text.count):
        if not re.search(rf"{quote}\s|[\0\n\r]", text):
            return quote + text + quote
    raise InputError(repr(text), "no STAR file can hold this name", "Rename it")
