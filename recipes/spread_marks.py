"""Draws what laboratories add to a picture: captions, numbers, scale bars, rules and frames."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from kindsort.chromosomes.spreads.network import INPUT_WIDTH

_SIGNS = list(string.ascii_letters + 6 * string.digits + "XXXYYY,,.:+-()?/    ")
_FINER = 2


def marked(stain: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A square patch with a few marks, which mostly keep clear of its chromosomes."""
    side, width = _FINER * len(stain), _FINER * INPUT_WIDTH
    taken = stain > 0.4
    for _ in range(5):
        sheet = Image.new("L", (side, side))
        pen, (x, y), way = ImageDraw.Draw(sheet), rng.uniform(0, side, 2), rng.random()
        if way < 0.55:
            size = round(width * np.exp(rng.uniform(-0.3, 1.2)))
            text = "".join(rng.choice(_SIGNS, rng.choice((1, 1, 2, 2, 5, 9))))
            bold = round(size * rng.choice((0, 0.03, 0.06)))
            pen.text((x, y), text, 255, ImageFont.load_default(size), "mm", stroke_width=bold)
        elif way < 0.9:
            length = width * rng.uniform(0.7, 5)
            thickness = width * rng.choice((rng.uniform(0.03, 0.2), rng.uniform(0.2, 1.1)))
            pen.rectangle((x - length, y, x + length, y + thickness), 255)
            sheet = sheet.rotate(90 * (rng.random() < 0.15))
        else:
            pen.rectangle((x, y, x + 2 * width, y + 6 * width), None, 255, rng.integers(1, 5))
        cover = np.asarray(sheet.reduce(_FINER)) / np.float32(255)
        if (cover * taken).sum() < rng.choice((0.02, 0.02, 0.4)) * cover.sum():
            stain = np.maximum(stain, cover * rng.uniform(0.7, 2.5))
    return stain
