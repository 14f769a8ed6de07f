"""Splits STAR text into columns, a megabyte at a time and with no object for each value.

As in RELION and Xmipp, a row is one line. Values are kept as the bytes that stand in the file.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote_to_bytes

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kindsort.errors import InputError

MOST_PARTICLES, MOST_COLUMNS = 20_000_000, 1000
_CHUNK = 2**20
# A quote opens only at a value's start and closes only at its end, so `it's` needs none.
_COMMENT_OR_QUOTED = re.compile(rb"""[#'"](?<!\S.)(?:(?<=#).*|(?<=(['"])).{0,4096}?\1(?=\s))""")
_VERSION = re.compile(rb"# version (\d{5})\s")
PROJECT_COMMENT = "# kindsort: image names start at "
_PROJECT = re.compile(rf"^{PROJECT_COMMENT}(\S+)", re.M)


@dataclass
class Block:
    is_loop: bool = False
    rows: int = 0
    parts: dict[str, list[np.ndarray]] = field(default_factory=dict)


class StarParser:
    """Reads a file into `blocks`. `preamble` is text to take as standing before it."""

    def __init__(self, path: Path, preamble: bytes = b"") -> None:
        self.path, self.version = path, 30001
        self.project_folder: Path | None = None
        self.blocks: dict[str, Block] = {}
        self._block: Block | None = None
        self._line, self._widths = -preamble.count(b"\n"), np.zeros(0, int)
        self._most_bytes = 16 * path.stat().st_size + 2**26
        # Latin-1 leaves every byte as it is, while Python unifies the line ends.
        with path.open(encoding="latin-1") as file:
            text = preamble.decode() + file.read(_CHUNK).removeprefix("\xef\xbb\xbf")
            if version := _VERSION.search(text[:1000].encode("latin-1")):
                self.version = int(version[1])
            if project := _PROJECT.search(text[:20_000]):
                self.project_folder = Path(os.fsdecode(unquote_to_bytes(project[1])))
            while text:
                text += (rest := file.readline(_CHUNK))
                if "\0" in text or len(rest) == _CHUNK:
                    remedy = "Copy it again, or save it as UTF-8"
                    raise InputError(path, "it is damaged, or is not UTF-8 text", remedy)
                self._feed((text if text[-1] == "\n" else text + "\n").encode("latin-1"))
                text = file.read(_CHUNK)

    def _feed(self, data: bytes) -> None:
        starts, ends = _value_edges(data)
        lengths = ends - starts
        padded = np.frombuffer(data + bytes(int(lengths.max(initial=5))), np.uint8)
        bounds = np.searchsorted(starts, np.flatnonzero(padded == ord("\n")))
        counts = np.diff(bounds, prepend=0)
        lines = np.flatnonzero(counts)
        counts = counts[lines]
        firsts, lines = bounds[lines] - counts, lines + self._line + 1
        heads = (sliding_window_view(padded, 5)[starts[firsts]] | 32).view("S5")[:, 0]
        is_label = (padded[starts[firsts]] == ord("_")) & (counts <= 2)
        opens = np.isin(heads, (b"data\x7f", b"loop\x7f")) & (counts == 1)  # "_" | 32 is 0x7f
        done = 0
        for keyword in [*np.flatnonzero(is_label | opens).tolist(), len(lines)]:
            if done < keyword and self._block:  # text before the first block is a title
                self._check_rows(counts[done:keyword], lines[done:keyword])
                values = slice(firsts[done], firsts[keyword - 1] + counts[keyword - 1])
                self._add_rows(padded, starts[values], lengths[values], lines[done])
            if keyword < len(lines):
                places = range(firsts[keyword], firsts[keyword] + counts[keyword])
                self._keyword([data[starts[n] : ends[n]] for n in places], lines[keyword])
            done = keyword + 1
        self._line += len(bounds)

    def _keyword(self, words: list[bytes], line: int) -> None:
        word, block = words[0].decode(errors="replace"), self._block
        if word[0] in "dD":
            if word[5:] in self.blocks:
                raise self._error(line, f"{word} starts a second time", "Join files with RELION")
            self._block = self.blocks[word[5:]] = Block()
        elif block is None:
            return
        elif word[0] != "_" and not block.parts:
            block.is_loop, self._widths = True, np.zeros(1, int)
        elif word[0] != "_" or block.rows or not (block.is_loop or words[1:]):
            raise self._error(line, f"{word[:40]} is out of place", "Check the lines above it")
        elif word[1:] in block.parts or len(block.parts) == MOST_COLUMNS:
            cause = f"{word[:40]} is listed twice, or after {MOST_COLUMNS} other columns"
            raise self._error(line, cause, "Remove that column")
        else:
            block.parts[word[1:]] = [] if block.is_loop else [np.array(words[1:])]

    def _check_rows(self, counts: np.ndarray, lines: np.ndarray) -> None:
        assert self._block
        columns = len(self._block.parts) * self._block.is_loop
        if (wrong := counts != columns).any():
            cause = f"the row has {counts[wrong][0]} values for {columns} columns"
            remedy = "Check that the file is whole, with spaces or tabs between its values"
            raise self._error(lines[wrong][0], cause, remedy)
        self._block.rows += len(counts)
        if self._block.rows > MOST_PARTICLES:
            raise InputError(self.path, f"it has over {MOST_PARTICLES:,} rows", "Split it")

    def _add_rows(self, text: np.ndarray, starts: np.ndarray, sizes: np.ndarray, line: int) -> None:
        assert self._block
        parts = self._block.parts.values()
        starts, sizes = starts.reshape(-1, len(parts)), sizes.reshape(-1, len(parts))
        widths = sizes.max(0)
        self._widths = np.maximum(self._widths, widths)
        if self._widths.sum() * self._block.rows > self._most_bytes:
            cause = f"a value in this table is {self._widths.max()} characters long"
            raise self._error(line, cause, "Check that the file is whole")
        for part, start, size, width in zip(parts, starts.T, sizes.T, widths, strict=True):
            cells = np.ndarray(len(text) - width + 1, f"S{width}", text, strides=(1,))[start]
            if size.min() < width:
                letters = cells.view(np.uint8).reshape(-1, width)
                letters *= np.arange(width, dtype=np.int32) < size.astype(np.int32)[:, None]
            part.append(cells)

    def _error(self, line: int, cause: str, remedy: str) -> InputError:
        return InputError(f"{self.path}, line {line}", cause, remedy)


def _value_edges(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Where each value starts and ends, in text that ends with a line break."""
    inside = np.zeros(len(data) + 1, bool)
    np.greater(np.frombuffer(data, np.uint8), ord(" "), out=inside[1:])
    if any(mark in data for mark in (b"#", b"'", b'"')):
        for match in _COMMENT_OR_QUOTED.finditer(data):
            inside[match.start() + 1 : match.end() + 1] = bool(match[1])
    edges = np.flatnonzero(inside[1:] != inside[:-1])
    return edges[::2].copy(), edges[1::2]
