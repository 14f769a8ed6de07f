"""Reading and writing STAR files."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import numpy as np

from kindsort.particles.data.star import Columns, Star
from kindsort.particles.io.star_parser import PROJECT_COMMENT, StarParser


def read_blocks(path: Path, labels: Iterable[str] = (), preamble: bytes = b"") -> Star:
    """Any STAR file, with its first block as the particles. `labels` may be in any letter case."""
    parser = StarParser(path, preamble)
    spellings = {label.lower(): label for label in labels}
    blocks, lists = {}, set()
    for name, block in parser.blocks.items():
        name = name.lower() if name.lower() in ("optics", "particles") else name
        columns: Columns = {}
        for label in list(block.parts):  # each column's parts are freed as it is joined
            parts = block.parts.pop(label) or [np.zeros(0, "S1")]
            columns[spellings.get(label.lower(), label)] = np.concatenate(parts)
        blocks[name] = columns
        lists |= {name} if columns and not block.is_loop else set()
    first = next(iter(blocks), "")
    return Star(str(path), blocks, first, frozenset(lists), parser.version, parser.project_folder)


def write_star(path: Path, table: Star) -> None:
    # RELION takes a file without this line for the layout that has no optics table.
    version = f"# version {table.version}\n\n" if "optics" in table.blocks else ""
    with path.open("wb") as file:
        if "image" in table.particles:
            file.write(b"# XMIPP_STAR_1 *\n#\n")
        if table.project_folder:  # RELION takes "data_" for a block even in a comment
            folder = quote(bytes(table.project_folder), "/:\\").replace("data_", "data%5F")
            file.write(f"{PROJECT_COMMENT}{folder}\n".encode())
        for name, columns in table.blocks.items():
            file.write(f"\n{version}data_{name}\n\n".encode())
            if name in table.lists:
                file.writelines(b"_%b %b\n" % (k.encode(), v[0]) for k, v in columns.items())
            elif columns:
                file.write(b"loop_\n")
                file.writelines(f"_{label} #{n}\n".encode() for n, label in enumerate(columns, 1))
                _write_rows(file, [np.asarray(values, bytes) for values in columns.values()])


def _write_rows(file: BinaryIO, columns: list[np.ndarray]) -> None:
    """Lay the padded values out side by side, then drop the padding."""
    ends = np.cumsum([column.itemsize + 1 for column in columns])
    step = max(1, 2**20 // int(ends[-1]))
    for first in range(0, len(columns[0]), step):
        parts = [column[first : first + step] for column in columns]
        lines = np.full((len(parts[0]), ends[-1]), ord(" "), np.uint8)
        lines[:, -1] = ord("\n")
        for part, end in zip(parts, ends, strict=True):
            lines[:, end - 1 - part.itemsize : end - 1].view(part.dtype)[:, 0] = part
        file.write(lines.tobytes().translate(None, b"\0"))
