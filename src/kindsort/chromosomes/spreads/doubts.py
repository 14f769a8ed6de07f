"""What a person must look at in a spread, and where."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.classes import LABELS, iscn
from kindsort.chromosomes.classifying.cell import Cell
from kindsort.chromosomes.spreads.carving import Corners, Cutout, corners_of
from kindsort.chromosomes.spreads.finding import Segmentation

_NORMAL = ("46,XX", "46,XY")
# A bad cut looks like a gain or a loss, so a changed karyotype must meet the stricter limit.
_SURE_ODDS, _SURE_ODDS_IF_CHANGED = -2.5, 2.0
# The price on a gain or loss can by itself explain a real one away; the lead must outweigh it.
_CLEAR_LEAD = 5.0
_LEFT_OVER_IN_SQUARE_WIDTHS = 0.8
_MOST_NAMED = 4


@dataclass(frozen=True)
class Doubt:
    """Something that may make the karyotype wrong."""

    what: str
    places: list[Corners]

    @property
    def reason(self) -> str:
        """In words, with the middle of each place."""
        middles = [f"({(x0 + x1) // 2}, {(y0 + y1) // 2})" for x0, y0, x1, y1 in self.places]
        more = f" and {len(middles) - _MOST_NAMED} more" if len(middles) > _MOST_NAMED else ""
        return f"{self.what} at x, y = {', '.join(middles[:_MOST_NAMED])}{more}"


def doubts_of(found: Segmentation, cutouts: list[Cutout], cell: Cell) -> list[Doubt]:
    """Unresolved clusters, doubtful cuts, and other cuttings that change the karyotype."""
    normal = cell.karyotype in _NORMAL
    unsure = found.odds[found.choice.tracks] < (_SURE_ODDS if normal else _SURE_ODDS_IF_CHANGED)
    doubts = [
        Doubt("an unresolved cluster or unplaced object", _left_over(found, cutouts)),
        Doubt("a doubtful cut", [cutouts[index].corners for index in np.flatnonzero(unsure)]),
    ]
    if cell.karyotype:
        doubts.append(_other_reading(found, cutouts, cell))
    return [doubt for doubt in doubts if doubt.places]


def _other_reading(found: Segmentation, cutouts: list[Cutout], cell: Cell) -> Doubt:
    """The likeliest cutting with another karyotype; it has no places if it is far behind."""
    classes = np.array([LABELS.index(call.label) for call in cell.calls])
    rival = found.program.solve(unlike=classes)
    if rival is None:
        return Doubt("a cluster too tangled to weigh", [c.corners for c in cutouts if c.touches])
    if found.choice.log_probability - rival.log_probability > _CLEAR_LEAD:
        return Doubt("", [])
    own = set(zip(found.choice.tracks, classes, strict=True))
    other = set(zip(rival.tracks, rival.classes, strict=True))
    recut = set(found.choice.tracks) ^ set(rival.tracks)
    differing = sorted(recut or {track for track, _ in own ^ other})
    places = [found.candidates.cutouts[track].corners for track in differing]
    return Doubt(f"another reading gives {iscn(rival.classes)}", places)


def _left_over(found: Segmentation, cutouts: list[Cutout]) -> list[Corners]:
    """Stretches that the network takes for a chromosome's, and that no chosen one covers."""
    carver = found.carver
    left = carver.body.copy()
    for cutout in cutouts:
        left[cutout.box] &= ~cutout.mask
    parts, _ = ndimage.label(left)
    large = np.bincount(parts.ravel())[1:] > _LEFT_OVER_IN_SQUARE_WIDTHS * carver.scene.width**2
    return [
        corners_of(box)
        for box, keep in zip(ndimage.find_objects(parts), large, strict=True)
        if keep
    ]
