"""Gives each chromosome of a spread a model-labelled axis, and tells true tracks from false.

Passau's axes come from its registered crops. Taichung has only boxes, so each box gets the track
that fills it, if there is one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from benchmarks.spreads_truth import SURE_MATCH, Truth, box_overlaps
from kindsort.chromosomes.classes import CLASSES
from kindsort.chromosomes.measuring.axis import resampled
from kindsort.chromosomes.measuring.mask import bounding_box, main_object
from kindsort.chromosomes.measuring.measure import measure
from kindsort.chromosomes.spreads.candidates import Candidates
from kindsort.chromosomes.spreads.carving import Carver, Cutout, corners_of
from kindsort.chromosomes.spreads.scene import Scene
from recipes.spread_patches import AXIS_POINTS, inset

FALSE, UNKNOWN = -2, -1
_BOX_SIGMA, _BOX_LIMIT = 0.2, 0.62  # in widths, after the cell's usual margin
_SAME, _OTHER = 0.6, 1.0  # the most that a true track strays, and the least that a false one does


@dataclass(frozen=True)
class Labels:
    """In a scene's pixels."""

    lines: np.ndarray
    """(chromosomes, AXIS_POINTS, 2), between the inset tips."""
    classes: np.ndarray
    missed: np.ndarray
    """(boxes, 4) around the chromosomes that have no line."""
    counts: np.ndarray
    """(24,) of each class, with those."""

    def cutouts(self, scene: Scene) -> list[Cutout]:
        """Each chromosome, cut from between the others."""
        carver, lines = Carver(scene), self.lines[:, ::3]
        lows, highs = lines.min(1) - scene.width, lines.max(1) + scene.width
        near = (lows[:, None] < highs).all(2)
        near &= near.T & ~np.eye(len(lines), dtype=bool)
        return [carver.cut_along(line, lines[own]) for line, own in zip(lines, near, strict=True)]

    def judge(self, lines: list[np.ndarray], width: float) -> np.ndarray:
        """(tracks,) the index of each track's chromosome, or FALSE, or UNKNOWN."""
        tracks = np.array([resampled(line, 14) for line in lines])[:, None]
        true = self.lines[:, ::3]
        apart = np.minimum(
            *(np.linalg.norm(way - true, axis=3).max(2) for way in (tracks, tracks[:, :, ::-1]))
        )
        nearest, apart = apart.argmin(1), apart.min(1) / width
        boxes = np.hstack(
            [tracks.min(2)[:, 0, ::-1] - width / 2, tracks.max(2)[:, 0, ::-1] + width / 2]
        )
        unlabelled = box_overlaps(boxes, self.missed).max(1, initial=0) > 0.3
        false = np.where((apart > _OTHER) & ~unlabelled, FALSE, UNKNOWN)
        return np.where(apart < _SAME, nearest, false)


def from_masks(scene: Scene, truth: Truth) -> Labels:
    """From each chromosome's pixels."""
    sure, lines = truth.matches >= SURE_MATCH, []
    for mask in truth.masks[sure]:
        box = bounding_box(mask)
        axis = measure(scene.stain[box], main_object(mask[box])).axis
        lines.append(inset(np.add(axis, (box[0].start, box[1].start)), scene.width))
    missed = [corners_of(bounding_box(mask)) for mask in truth.masks[~sure] if mask.any()]
    return Labels(
        np.array(lines), truth.classes[sure], np.reshape(missed, (-1, 4)), _counts(truth.classes)
    )


def from_boxes(
    carver: Carver, found: Candidates, odds: np.ndarray, classes: np.ndarray, boxes: np.ndarray
) -> Labels:
    """The tracks that best fill the boxes and do not clash. `odds` are the tracks' log odds."""
    width, corners = carver.scene.width, np.array([cutout.corners for cutout in found.cutouts])
    overlaps = box_overlaps(corners, boxes)
    clear = (overlaps.max(1) > 0.5) & (odds > np.sort(odds)[-40:][0])
    margin = np.median((boxes[overlaps.argmax(1)] - corners)[clear], 0)
    off = abs(corners[:, None] + margin - boxes) / width
    gains = 20 - ((off / _BOX_SIGMA) ** 2).sum(2) / 2 + 0.6 * odds.clip(-8, 4)[:, None]
    gains += 0.3 * found.scores.log_probabilities[:, classes].clip(-8)
    tracks, owners = np.nonzero((off.max(2) < _BOX_LIMIT) & (gains > 6))
    pairs = np.argwhere(
        np.triu(found.clash[np.ix_(tracks, tracks)] | (owners == owners[:, None]), 1)
    )
    rows = np.repeat(np.arange(len(pairs)), 2)
    table = sparse.csr_array((np.ones(len(rows)), (rows, pairs.ravel())), (len(pairs), len(tracks)))
    best = milp(
        -gains[tracks, owners],
        integrality=1,
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(table, ub=1),
    )
    tracks, owners = tracks[best.x > 0.5], owners[best.x > 0.5]
    lines = [_centred(carver, found.axes[track], found.cutouts[track]) for track in tracks]
    return Labels(np.array(lines), classes[owners], np.delete(boxes, owners, 0), _counts(classes))


def layers_of(scene: Scene, cutouts: list[Cutout]) -> np.ndarray:
    """How many chromosomes cover each pixel."""
    layers = np.zeros(scene.mask.shape, np.float32)
    for cutout in cutouts:
        layers[cutout.box] += cutout.mask
    # Those that only touch share a sliver, which is no crossing.
    return (layers > 0) + np.float32(ndimage.binary_opening(layers > 1, iterations=2))


def _counts(classes: np.ndarray) -> np.ndarray:
    return np.bincount(classes, minlength=CLASSES)


def _centred(carver: Carver, axis: np.ndarray, cutout: Cutout) -> np.ndarray:
    """A track, or the medial axis of a chromosome that nothing crosses, which is more exact."""
    track, width = resampled(carver.in_scene(axis), AXIS_POINTS), carver.scene.width
    if cutout.shared.any():
        return track
    corner = cutout.box[0].start, cutout.box[1].start
    line = inset(measure(carver.scene.stain[cutout.box], cutout.mask).axis + corner, width)
    apart = min(np.linalg.norm(way - track, axis=1).max() for way in (line, line[::-1]))
    return line if apart < 0.45 * width else track
