"""Assigns a scene's pixels to the medial axes that run through it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.classifying.cell import Piece
from kindsort.chromosomes.classifying.review import Corners
from kindsort.chromosomes.measuring.mask import bounding_box, main_object
from kindsort.chromosomes.measuring.measure import Chromosome, measure
from kindsort.chromosomes.spreads.network import MAP_WIDTH, TIP_INSET_IN_WIDTHS, Maps
from kindsort.chromosomes.spreads.scene import Scene, zoomed
from kindsort.compiled import kernel

Box = tuple[slice, slice]
_SPINE, _SHARED, _REACH = 0.25, 0.55, 0.95
"""Distances from an axis, in widths. Pixels within `_SPINE` always belong to it, those within
`_SHARED` do so in a crossing, and those past `_REACH` never do."""
_SOFTNESS_IN_WIDTHS, _SHARPENING, _BAND_CONTRAST = 0.4, 2.0, 0.35


@dataclass(frozen=True)
class Cutout:
    """One chromosome's pixels."""

    box: Box
    mask: np.ndarray
    shared: np.ndarray
    """The part of `mask` that another chromosome covers too."""
    touches: bool
    """Whether it had to be cut from a neighbour."""
    line: np.ndarray
    """(points, 2) the y and x in the scene along which it was cut."""

    @property
    def corners(self) -> Corners:
        """xmin, ymin, xmax, ymax."""
        return corners_of(self.box)

    def piece(self, image: str, chromosome: Chromosome) -> Piece:
        """With its measurements, and the name of its picture."""
        hidden = float(self.shared.sum() / self.mask.sum())
        return Piece(image, chromosome, self.corners, self.touches, hidden)


def corners_of(box: Box) -> Corners:
    """xmin, ymin, xmax, ymax, the last two one past the end."""
    return box[1].start, box[0].start, box[1].stop, box[0].stop


class Carver:
    """Cuts out and measures the chromosomes along axes."""

    def __init__(self, scene: Scene, maps: Maps | None = None) -> None:
        """Without `maps`, all that is stained may belong to a chromosome, or to two."""
        self.scene, self.zoom = scene, scene.width / MAP_WIDTH
        self.body = self.crossing = scene.mask
        if maps:
            self.body = scene.mask & (zoomed(maps.body, self.zoom, scene.mask.shape) > 0.2)
            self.crossing = zoomed(maps.crossing, self.zoom, scene.mask.shape) > 0.4

    def cut(self, axis: np.ndarray, neighbours: Sequence[np.ndarray]) -> Cutout:
        """`cut_along`, for axes in the maps' pixels."""
        return self.cut_along(self.in_scene(axis), [self.in_scene(each) for each in neighbours])

    def cut_along(self, line: np.ndarray, neighbours: Sequence[np.ndarray]) -> Cutout:
        """The pixels nearer to this line than to its neighbours, and those that they share.

        Lines are (points, 2) as y and x in the scene, and end `TIP_INSET_IN_WIDTHS` from the tips.
        """
        width = self.scene.width
        low = (line.min(0) - width).astype(int).clip(0)
        high = np.minimum((line.max(0) + width).astype(int) + 1, self.body.shape)
        box = slice(low[0], high[0]), slice(low[1], high[1])
        own, other = np.full((2, *(high - low)), np.inf, np.float32)
        _approach(own, line - low, width)
        for neighbour in neighbours:
            _approach(other, neighbour - low, width)
        both = np.maximum(own, other) < np.where(self.crossing[box], _SHARED, _SPINE)
        mask = self.body[box] & (own < _REACH) & ((own < other) | both) | (own < _SPINE)
        mask = main_object(mask)
        touches = bool((mask & (other < own + 2 / width)).any())
        tight = bounding_box(mask)
        rows, columns = (
            slice(at + part.start, at + part.stop)
            for at, part in zip(low.tolist(), tight, strict=True)
        )
        return Cutout((rows, columns), mask[tight], (mask & both)[tight], touches, line)

    def measure(self, cutout: Cutout) -> Chromosome:
        """The chromosome, with the shared pixels left out of its bands."""
        stain, mask, shared = self.scene.stain[cutout.box], cutout.mask, cutout.shared
        seen = mask & ~shared if shared.sum() < 0.7 * mask.sum() else mask
        # Models learn from karyograms, in which each chromosome is sharpened and stretched.
        sigma = _SOFTNESS_IN_WIDTHS * self.scene.width
        layers = np.array([stain * mask, mask], np.float32)
        sums, weights = ndimage.gaussian_filter(layers, sigma, truncate=2.5, axes=(1, 2))
        sharp = stain + _SHARPENING * (stain - sums / (weights + 1e-6))
        sharp = 1 + _BAND_CONTRAST * (sharp - sharp[seen].mean()) / (sharp[seen].std() + 1e-6)
        guide = cutout.line - (cutout.box[0].start, cutout.box[1].start)
        return measure(sharp.clip(0.05, 2), mask, mask & ~seen if shared.any() else None, guide)

    def in_scene(self, axis: np.ndarray) -> np.ndarray:
        return (np.concatenate([axis[:-1:2], axis[-1:]]) + 0.5) * self.zoom - 0.5


@kernel(fastmath=True)
def _approach(distances: np.ndarray, line: np.ndarray, width: float) -> None:
    """Lower each pixel's distance to the line's, in widths. The ends count as half a width away."""
    height, breadth = distances.shape
    for i in range(len(line) - 1):
        y, x = line[i, 0], line[i, 1]
        dy, dx = line[i + 1, 0] - y, line[i + 1, 1] - x
        length = (dy * dy + dx * dx) ** 0.5 + 1e-9
        dy, dx, reach = dy / length, dx / length, width + length
        for row in range(max(0, int(y - reach)), min(height, int(y + reach) + 1)):
            for column in range(max(0, int(x - reach)), min(breadth, int(x + reach) + 1)):
                along, side = (row - y) * dy + (column - x) * dx, (row - y) * dx - (column - x) * dy
                past = max(-along, along - length, 0) * 0.5 / TIP_INSET_IN_WIDTHS
                distance = (side * side + past * past) ** 0.5 / width
                distances[row, column] = min(distances[row, column], distance)
