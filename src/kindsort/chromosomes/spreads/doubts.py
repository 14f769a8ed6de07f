"""What a person must look at in a spread, and where."""

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from kindsort.chromosomes.classes import LABELS
from kindsort.chromosomes.classifying.cell import Cell
from kindsort.chromosomes.classifying.review import Corners, Doubt
from kindsort.chromosomes.nomenclature import NORMAL, iscn
from kindsort.chromosomes.spreads.carving import Cutout, corners_of
from kindsort.chromosomes.spreads.finding import Segmentation

# A bad cut looks like a gain or a loss, so a changed karyotype must meet the stricter limit.
_SURE_ODDS, _SURE_ODDS_IF_CHANGED = -2.5, 2.0
# The price on a gain or loss can by itself explain a real one away; the lead must outweigh it.
_CLEAR_LEAD = 5.0
_LEFT_OVER_IN_SQUARE_WIDTHS = 0.8


def doubts_of(found: Segmentation, cutouts: list[Cutout], cell: Cell) -> list[Doubt]:
    """Unresolved clusters, doubtful cuts, and other cuttings that change the karyotype."""
    normal = cell.karyotype in NORMAL
    unsure = found.odds[found.choice.tracks] < (_SURE_ODDS if normal else _SURE_ODDS_IF_CHANGED)
    left_over = _left_over(found, cutouts)
    doubts = [Doubt("an unresolved cluster or unplaced object", box=box) for box in left_over]
    for index in np.flatnonzero(unsure).tolist():
        doubts.append(Doubt("a doubtful cut", (index,), cutouts[index].corners))
    return doubts + (_other_reading(found, cutouts, cell) if cell.karyotype else [])


def _other_reading(found: Segmentation, cutouts: list[Cutout], cell: Cell) -> list[Doubt]:
    """Where the likeliest cutting with another karyotype differs, unless it is far behind."""
    labels = [call.label if call.label in LABELS else call.second_label for call in cell.calls]
    classes = np.array([LABELS.index(label) for label in labels])
    rival = found.program.solve(unlike=classes)
    if rival is None:
        touching = [index for index, cutout in enumerate(cutouts) if cutout.touches]
        return [Doubt("a cluster too tangled to weigh", tuple(touching))]
    if found.choice.log_probability - rival.log_probability > _CLEAR_LEAD:
        return []
    own = set(zip(found.choice.tracks, classes, strict=True))
    other = set(zip(rival.tracks, rival.classes, strict=True))
    recut = set(found.choice.tracks) ^ set(rival.tracks)
    differing = sorted(recut or {track for track, _ in own ^ other})
    places = _merged([found.candidates.cutouts[track].corners for track in differing])
    what = f"another reading gives {iscn(rival.classes)}"
    return [Doubt(what, box=place, of_karyotype=True) for place in places]


def _merged(boxes: list[Corners]) -> list[Corners]:
    """One box around each set that overlaps."""
    lows, highs = np.hsplit(np.reshape(boxes, (-1, 4)), 2)
    meets = (lows[:, None] < highs).all(2)
    count, sets = connected_components(meets & meets.T)
    corners = (np.r_[lows[sets == k].min(0), highs[sets == k].max(0)] for k in range(count))
    return [tuple(each.tolist()) for each in corners]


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
