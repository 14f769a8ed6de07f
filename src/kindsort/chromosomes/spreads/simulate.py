"""Scatters simulated chromosomes into a spread, for tests and benchmarks."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.simulate import simulate_cell
from kindsort.chromosomes.spreads.carving import Box

_SIDE, _NUCLEUS_RADIUS, _SPECKS = 720, 70, 25


def simulate_spread(
    classes: Sequence[int], rng: np.random.Generator, touching: int = 4, crossing: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """An unevenly lit uint8 picture with a nucleus and dirt, and the (chromosomes, y, x) masks.

    `touching` chromosomes touch another, and `crossing` lie across one; the rest lie apart.
    """
    y, x = np.ogrid[:_SIDE, :_SIDE]
    nucleus = (_NUCLEUS_RADIUS - np.hypot(y - 90, x - 100)).clip(0, 2) / 2
    stain = nucleus * (0.5 + ndimage.gaussian_filter(rng.normal(0, 0.3, nucleus.shape), 2))
    masks = np.zeros((len(classes), _SIDE, _SIDE), bool)
    crops = [1 - crop / 255 for crop in simulate_cell(classes, rng)]
    order = np.argsort(classes, kind="stable")
    for rank, index in enumerate(order):
        crop = crops[index]
        own = crop > 0.12
        if 8 <= rank < 8 + crossing:
            box = _across(own, masks[order[rank - 8]], stain > 0.12, rng)
        else:
            box = _beside(own, stain > 0.12, 20 <= rank < 20 + touching, rng)
        masks[index][box] = own
        stain[box] = np.maximum(stain[box], crop) + 0.25 * np.minimum(stain[box], crop)
    for row, column in rng.uniform(0, _SIDE, (_SPECKS, 2)):
        speck = (rng.uniform(1.5, 3) - np.hypot(y - row, x - column)).clip(0, 1)
        stain = np.maximum(stain, 0.7 * speck)
    lighting = 235 - 60 * (np.hypot(y - 250, x - 450) / _SIDE) ** 2
    picture = lighting * (1 - stain.clip(0, 1)) + rng.normal(0, 2, stain.shape)
    return picture.clip(0, 255).astype(np.uint8), masks


def _box(own: np.ndarray, middle: np.ndarray) -> Box:
    top, left = (middle - np.divide(own.shape, 2)).astype(int).clip(0, _SIDE - max(own.shape))
    return slice(top, top + own.shape[0]), slice(left, left + own.shape[1])


def _beside(own: np.ndarray, taken: np.ndarray, touch: bool, rng: np.random.Generator) -> Box:
    reach = own if touch else ndimage.binary_dilation(own, iterations=3)
    boxes = (_box(own, middle) for middle in rng.uniform(60, _SIDE - 60, (20_000, 2)))
    wanted = range(4, 12) if touch else range(1)
    return next(box for box in boxes if np.count_nonzero(taken[box] & reach) in wanted)


def _across(own: np.ndarray, other: np.ndarray, taken: np.ndarray, rng: np.random.Generator) -> Box:
    """A place for the mask `own` with its middle on `other`, away from that one's ends."""
    points = np.argwhere(other)
    inner = points[np.argsort(np.hypot(*(points - points.mean(0)).T))[: len(points) // 3]]
    boxes = [_box(own, middle) for middle in rng.choice(inner, 30)]
    return min(boxes, key=lambda box: np.count_nonzero(taken[box] & ~other[box] & own))
