"""Measures one chromosome along its medial axis, so that rotation and magnification drop out."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from kindsort.chromosomes.measuring.axis import medial_axis, straighten
from kindsort.chromosomes.measuring.mask import bounding_box, framed, rough_width

ROWS, LANES = 64, 12
_REACH_IN_WIDTHS = 0.66
_MAX_WIDTH_IN_PIXELS = 24


@dataclass(frozen=True)
class Chromosome:
    """Sizes are in pixels of the image given. Which end is the p arm is not yet known."""

    stain: np.ndarray
    """(height, width) float32: the chromosome alone, zero around it."""
    axis: np.ndarray
    """(points, 2): evenly spaced (y, x) from tip to tip, in the image given."""
    length: float
    width: float
    area: float
    density: float
    """The mean stain along the axis."""
    bands: np.ndarray
    """(ROWS, LANES + 1): the straightened stain over `density`; last, the width over `width`."""


def measure(
    stain: np.ndarray,
    mask: np.ndarray,
    hidden: np.ndarray | None = None,
    guide: np.ndarray | None = None,
) -> Chromosome:
    """Measure the one connected object of a mask, as `main_object` gives it.

    `stain` is zero on the background and rises with the stain. `hidden` marks pixels that belong
    to the shape but say nothing of its bands, such as a crossing; the bands are bridged there.
    `guide` (points, 2) is a line that the axis is known to follow roughly.
    """
    box = bounding_box(mask)
    layers = [stain * mask, mask] if hidden is None else [stain * mask, mask, hidden & mask]
    zoom = max(1.0, 1.2 * rough_width(mask[box]) / _MAX_WIDTH_IN_PIXELS)
    small = [framed(_shrunk(layer[box], zoom), 2, np.float32) for layer in layers]
    corner = np.array([box[0].start, box[1].start]) - 0.5
    guide = None if guide is None else (guide - corner) / zoom + 1.5
    line, width = medial_axis(small[1] >= min(0.5, small[1].max()), guide)
    length = float(np.hypot(*(line[1:] - line[:-1]).T).sum())

    strips = [straighten(layer, line, _REACH_IN_WIDTHS * width, ROWS, LANES) for layer in small]
    strip, cover = strips[:2]
    if hidden is not None:
        strip = _bridge(strip, strips[2] > 0.03)
    density = max(float(strip[:, LANES // 4 : -LANES // 4].mean()), 1e-12)
    widths = cover.sum(1, keepdims=True) * (2 * _REACH_IN_WIDTHS / LANES)
    return Chromosome(
        stain=np.asarray(layers[0], np.float32),
        axis=(line - 1.5) * zoom + corner,
        length=length * zoom,
        width=width * zoom,
        area=float(np.count_nonzero(mask)),
        density=density,
        bands=np.hstack([strip / density, widths]),
    )


def _shrunk(layer: np.ndarray, zoom: float) -> np.ndarray:
    if zoom == 1:
        return layer
    height, width = np.ceil(np.divide(layer.shape, zoom)).astype(int).tolist()
    picture = Image.fromarray(np.pad(layer.astype(np.float32), (0, int(zoom) + 1)))
    box = (0, 0, width * zoom, height * zoom)
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR, box))


def _bridge(strip: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Hidden stretches of each lane take the lane's typical stain, which favours no class."""
    shown = np.maximum((~hidden).sum(0), 1)
    typical = np.where(hidden.all(0), strip.mean(0), (strip * ~hidden).sum(0) / shown)
    return np.where(hidden, typical, strip).astype(np.float32)
