"""STAR tables that keep the text of every value."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from gemmi import cif

from kindsort.errors import InputError

Columns = dict[str, list[str]]
"""Labels without their underscore, each with its values as they stand in the file."""

_PLAIN = re.compile(r"(?!_|data_|loop_|save_|stop_|global_)[\w@/.+-]+", re.ASCII | re.I).fullmatch


@dataclass(frozen=True)
class Star:
    """A STAR file's blocks in order, one of which lists particles."""

    source: str
    blocks: dict[str, Columns]
    particle_block: str = "particles"
    lists: frozenset[str] = frozenset()
    """The blocks that are label-value pairs, not loops."""

    @property
    def particles(self) -> Columns:
        return self.blocks[self.particle_block]

    def texts(self, label: str) -> list[str]:
        """A particle column without its quotes."""
        return [cif.as_string(text) if text[0] in "'\"" else text for text in self.particles[label]]

    def with_columns(self, columns: Mapping[str, np.ndarray]) -> Self:
        """A copy with these particle columns added, or replaced where they stand."""
        particles = self.particles | {label: as_texts(values) for label, values in columns.items()}
        return replace(self, blocks=self.blocks | {self.particle_block: particles})

    def write(self, path: Path) -> None:
        # RELION takes a file without this line for the layout that has no optics table.
        version = "# version 30001\n\n" if "optics" in self.blocks else ""
        with path.open("w", encoding="utf-8", newline="\n") as file:
            for name, columns in self.blocks.items():
                file.write(f"\n{version}data_{name}\n\n")
                if name in self.lists:
                    file.writelines(f"_{label} {values[0]}\n" for label, values in columns.items())
                    continue
                file.write("loop_\n")
                file.writelines(f"_{label} #{n}\n" for n, label in enumerate(columns, 1))
                file.writelines(" ".join(row) + "\n" for row in zip(*columns.values(), strict=True))


def as_texts(values: np.ndarray | Sequence) -> list[str]:
    """Numbers or strings as STAR values."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        return [f"{value:.6f}" for value in array.tolist()]
    return [text if _PLAIN(text) else cif.quote(text) for text in map(str, array.tolist())]


def read_star(path: Path) -> Star:
    """Read a STAR file in which one block has an image name for each particle."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        # Some programs put a line of their own before the first block.
        start = first.start() if (first := re.search(r"(?im)^[ \t]*data_", text)) else 0
        document = cif.read_string("\n" * text.count("\n", 0, start) + text[start:], check_level=0)
    except (ValueError, RuntimeError) as error:
        detail = re.sub(r"^\w+:(\d+)\S*", r"line \1:", str(error))
        cause = f"it is not a whole STAR file ({detail})"
        raise InputError(path, cause, "Check that it was copied whole, as UTF-8 text") from None
    blocks: dict[str, Columns] = {}
    lists = set()
    for block in document:
        name = block.name.strip()
        columns = blocks[name] = {}
        for item in block:
            if item.loop:
                values, tags = item.loop.values, item.loop.tags
                columns |= {tag[1:]: values[n :: len(tags)] for n, tag in enumerate(tags)}
            elif item.pair:
                columns[item.pair[0][1:]] = [item.pair[1]]
                lists.add(name)
    names = [name for name, columns in blocks.items() if columns.get("rlnImageName")]
    if len(names) != 1:
        cause = f"{len(names) or 'no'} tables in it list particles (rlnImageName)"
        raise InputError(path, cause, "Give a particle file, such as run_data.star")
    return Star(str(path), blocks, names[0], frozenset(lists))
