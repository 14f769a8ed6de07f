"""The report of a karyotype run, in which a person can correct each cell."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from kindsort.chromosomes.cases.analysis import AnalysedCell
from kindsort.chromosomes.cases.corrections import DISCARD, UNCHECKED, CorrectedCell, landmarks
from kindsort.chromosomes.classifying.cell import Call, Cell
from kindsort.chromosomes.classifying.review import COMPLETE_COUNTS
from kindsort.chromosomes.io.corrections import COLUMNS
from kindsort.report.karyogram import ROWS, karyogram_png, uprights
from kindsort.report.page import write_page

_MOST_SIDE = 1100


@dataclass(frozen=True)
class Tile:
    """One chromosome in the review view."""

    call: Call
    label: str
    left: int
    """Where its picture starts in the cell's sheet."""
    width: int
    height: int
    centromere: int
    landmarks: list[list[int]]
    """x and y of the middle, the p tip and the q tip."""
    outline: str
    """An SVG path in the spread."""


@dataclass(frozen=True)
class View:
    """One cell's karyogram as a PNG, and what the page shows, with pictures as data URLs."""

    karyogram: bytes
    tiles: list[Tile]
    sheet: str
    spread: str
    size: tuple[int, ...]
    doubtful_boxes: list[tuple[int, int, int, int]]


def view_of(analysed: AnalysedCell) -> View:
    """Draw a cell, so that its full picture need not be kept."""
    cell = analysed.cell
    discarded = cell.discarded if isinstance(cell, CorrectedCell) else []
    calls = [*cell.calls, *discarded]
    drawn = uprights(calls)
    png = karyogram_png(cell, drawn[: len(cell.calls)]) if cell.calls else b""
    lefts = np.cumsum([0] + [stain.shape[1] + 4 for stain, _ in drawn]).tolist()
    sheet = np.zeros((max(len(stain) for stain, _ in drawn), lefts[-1]), np.float32)
    tiles = []
    for index, (call, (stain, centromere)) in enumerate(zip(calls, drawn, strict=True)):
        (height, width), left = stain.shape, lefts[index]
        sheet[:height, left : left + width] = stain
        marks = landmarks(call.piece)[[0, 2, 1] if call.flipped else [0, 1, 2]]
        label = call.label if index < len(cell.calls) else DISCARD
        places = marks.round().astype(int).tolist()
        tiles.append(Tile(call, label, left, width, height, centromere, places, _outline(call)))
    sheet_url = _data_url(sheet if cell.light else 1 - sheet, max(sheet.shape))
    if (picture := analysed.picture) is None:
        return View(png, tiles, sheet_url, "", (), [])
    low, high = np.percentile(picture[::3, ::3], (0.05, 99.95))
    spread = _data_url((picture - low) / max(high - low, 1e-12), _MOST_SIDE)
    return View(png, tiles, sheet_url, spread, picture.shape[::-1], analysed.doubtful_boxes)


def write_report(path: Path, cells: Sequence[Cell], views: Sequence[View | None]) -> None:
    """One page with every cell's verdict, spread and karyogram."""
    settings = {
        "columns": COLUMNS,
        "discard": DISCARD,
        "complete": list(COMPLETE_COUNTS),
        "unchecked": UNCHECKED,
    }
    write_page(path, "karyotype.html", cells=cells, views=views, rows=ROWS, settings=settings)


def _outline(call: Call) -> str:
    if call.piece.box is None:
        return ""
    from skimage.measure import find_contours

    line = max(find_contours(np.pad(call.piece.chromosome.stain != 0, 1), 0.5), key=len)
    points = line[:: max(1, len(line) // 60), ::-1] + call.piece.box[:2] - 0.5
    return "M" + " ".join(f"{x:g},{y:g}" for x, y in points.tolist()) + "Z"


def _data_url(grey: np.ndarray, most_side: int) -> str:
    picture, buffer = Image.fromarray((255 * grey.clip(0, 1)).astype(np.uint8)), io.BytesIO()
    picture.thumbnail((most_side, most_side))
    picture.save(buffer, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
