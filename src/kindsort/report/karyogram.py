"""Draws a cell's chromosomes in the standard rows, p arm up, with their centromeres in line."""

import io
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from kindsort.chromosomes.classes import LABELS
from kindsort.chromosomes.classifying.cell import Call, Cell

ROWS = (LABELS[:5], LABELS[5:12], LABELS[12:18], (*LABELS[18:], "mar"))
_AVERAGE_LENGTH, _MOST_LENGTH = 105, 400
_WIDTH, _GAP, _MARGIN = 900, 8, 24
_NARROWEST, _ARROW = 24, 22
_GREYS, _MARK = 255, 255  # a palette picture encodes three times faster than a colour one
_MARK_COLOUR = (213, 94, 0)

Upright = tuple[np.ndarray, int]
"""A chromosome turned p arm up, as stain from 0 to 1, and its centromere's row."""


def uprights(calls: Sequence[Call], zoom: float | None = None) -> list[Upright]:
    """One cell's chromosomes at a common contrast and zoom; by default, that of a karyogram."""
    chromosomes = [call.piece.chromosome for call in calls]
    zoom = zoom or _AVERAGE_LENGTH / np.median([each.length for each in chromosomes])
    full_stain = max(np.percentile([each.stain.max() for each in chromosomes], 75), 1e-12)
    return [_upright(call, zoom, full_stain) for call in calls]


def _upright(call: Call, zoom: float, full_stain: float) -> Upright:
    chromosome = call.piece.chromosome
    axis = chromosome.axis[::-1] if call.flipped else chromosome.axis
    down = axis[-1] - axis[0] + (1e-6, 0)
    down /= np.hypot(*down)
    basis = np.array([down, (-down[1], down[0])])
    inside = basis @ np.add(np.nonzero(chromosome.stain != 0), 0.5)
    low, high = inside.min(1) - 1, inside.max(1) + 1
    zoom = min(zoom, _MOST_LENGTH / (high - low).max())
    height, width = np.ceil((high - low) * zoom).astype(int).tolist()
    reduction = max(1, int(1 / zoom))
    (yy, xy), (yx, xx) = basis / zoom / reduction
    y, x = low @ basis / reduction
    source = Image.fromarray(chromosome.stain / np.float32(full_stain)).reduce(reduction)
    picture = source.transform(
        (width, height), Image.Transform.AFFINE, (xx, xy, x, yx, yy, y), Image.Resampling.BICUBIC
    )
    centromere = axis[round(call.centromere_index * (len(axis) - 1))] + 0.5
    row = min(max((centromere @ down - low[0]) * zoom, 0), height)
    return np.asarray(picture).clip(0, 1), round(row)


def karyogram_png(cell: Cell, drawn: Sequence[Upright]) -> bytes:
    """The karyogram. Doubtful chromosomes are boxed, with their second choice below.

    An arrow points at each structural change.
    """
    tiles: dict[str, list[tuple[Call, np.ndarray, int]]] = {label: [] for label in LABELS}
    # By custom a changed chromosome stands to the right of its homologue.
    for call, upright in sorted(zip(cell.calls, drawn, strict=True), key=lambda x: x[0].change):
        tiles.setdefault(call.label, []).append((call, *upright))
    rows = [[label for label in row if label in tiles] for row in ROWS]
    spans = {key: max(sum(_room(c, tile) for c, tile, _ in own), 40) for key, own in tiles.items()}
    width = max(_WIDTH, *(sum(spans[label] + _MARGIN for label in row) + _MARGIN for row in rows))
    reaches = [
        np.max([(10, 10)] + [(at, len(tile) - at) for key in row for _, tile, at in tiles[key]], 0)
        for row in rows
    ]
    page = Image.new("L", (width, int(np.sum(reaches)) + 62 * len(ROWS) + 76))
    pen, ink, top = ImageDraw.Draw(page), _GREYS - 1, 50
    title = (
        f"{cell.name}: {cell.karyotype or 'no karyotype'}" + "  (needs review)" * cell.needs_review
    )
    _stamp(page, title, 22, width // 2, 12, _MARK if cell.needs_review else ink)
    for row, (above, below) in zip(rows, np.array(reaches).tolist(), strict=True):
        space = (width - sum(spans[label] for label in row)) // (len(row) + 1)
        left, foot = space, top + above + below + 22
        for label in row:
            pen.line((left, foot, left + spans[label] - _GAP, foot), ink // 2)
            _stamp(page, label, 18, left + (spans[label] - _GAP) // 2, foot + 4, ink)
            place = left
            for call, tile, at in tiles[label]:
                x, y = place + max(_NARROWEST - tile.shape[1], 0) // 2, top + above - at
                page.paste(Image.fromarray((tile * ink).astype(np.uint8)), (x, y))
                if call.doubtful:
                    right, bottom = x + tile.shape[1] + 1, y + len(tile) + 1
                    pen.rectangle((x - 2, y - 2, right, bottom), outline=_MARK, width=2)
                    _stamp(page, f"{call.second_label}?", 14, (x + right) // 2, bottom + 2, _MARK)
                if _has_arrow(call):
                    row_of_change = (
                        len(tile) * np.mean(call.changed_span) if call.changed_span else at
                    )
                    _arrow(pen, x + tile.shape[1] + 3, y + round(row_of_change), ink)
                place += _room(call, tile)
            left += spans[label] + space
        top = foot + 40
    _stamp(page, "For research, not for diagnosis.", 14, width // 2, top, ink // 2)
    greys = np.linspace(0, 255, _GREYS).round().astype(int)[:: 1 if cell.light else -1]
    page.putpalette([*np.repeat(greys, 3).tolist(), *_MARK_COLOUR])
    buffer = io.BytesIO()
    page.save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


def _has_arrow(call: Call) -> bool:
    return bool(call.change) or call.label not in LABELS


def _room(call: Call, tile: np.ndarray) -> int:
    return max(tile.shape[1], _NARROWEST) + _GAP + _ARROW * _has_arrow(call)


def _arrow(pen: ImageDraw.ImageDraw, x: int, y: int, ink: int) -> None:
    pen.polygon([(x, y), (x + 9, y - 5), (x + 9, y + 5)], ink)
    pen.line((x + 9, y, x + _ARROW - 2, y), ink, 2)


def _stamp(page: Image.Image, text: str, size: int, middle: int, top: int, ink: int) -> None:
    cover = _lettering(text, size)
    if ink == _MARK:  # the palette has no shades of it
        cover = cover.point(lambda value: 255 * (value > 90))
    page.paste(ink, (middle - cover.width // 2, top), cover)


@lru_cache(256)
def _lettering(text: str, size: int) -> Image.Image:
    font = ImageFont.load_default(size)
    cover = Image.new("L", (int(font.getlength(text)) + 2, size + 5))
    ImageDraw.Draw(cover).text((1, 0), text, 255, font)
    return cover
