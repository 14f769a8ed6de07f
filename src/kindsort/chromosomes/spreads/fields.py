"""Tells apart the metaphases of a field that holds several."""

import numpy as np
from scipy import ndimage

from kindsort.chromosomes.measuring.mask import bounding_box
from kindsort.chromosomes.spreads.carving import Box
from kindsort.chromosomes.spreads.network import MAP_WIDTH, Maps
from kindsort.chromosomes.spreads.scene import Scene, zoomed
from kindsort.chromosomes.spreads.tracing import sure_tips

_FEWEST_TIPS, _MOST_TIPS = 55, 120  # a cell has 92, some of them hidden
_GAPS_IN_WIDTHS = (16, 12, 9, 7, 5, 4, 3)
_MARGIN_IN_WIDTHS = 2


def metaphases(scene: Scene, maps: Maps) -> list[tuple[Box, Scene]]:
    """Each cell's place and its own scene, from left to right; none unless there are several.

    Cells are groups of about one cell's tips, with a clear gap between them. A polyploid cell has
    no such gap, and stays one.
    """
    tips = tuple(sure_tips(maps).T // MAP_WIDTH)
    if len(tips[0]) <= _MOST_TIPS:
        return []
    # From here on, a pixel is one width.
    body = zoomed(maps.body, 1 / MAP_WIDTH) > 0.15
    body[tips] = True
    distances = ndimage.distance_transform_edt(~body)
    for gap in _GAPS_IN_WIDTHS:
        groups = ndimage.label(distances <= gap / 2)[0]
        counts = np.bincount(groups[tips])
        if counts.max() <= _MOST_TIPS:
            break
    cells = np.flatnonzero(counts >= _FEWEST_TIPS)
    if len(cells) < 2:
        return []
    away, at = ndimage.distance_transform_edt(~np.isin(groups, cells), return_indices=True)
    nearest = groups[tuple(at)]
    # A stray chromosome goes, whole, to the nearest cell.
    closest = ndimage.minimum_position(away, groups, range(1, groups.max() + 1))
    owners = np.r_[0, nearest[tuple(np.transpose(closest))]][groups]
    regions = sorted((owners == cell for cell in cells), key=lambda own: np.nonzero(own)[1].mean())
    parts = []
    for region in regions:
        own = ndimage.binary_dilation(region & body, iterations=_MARGIN_IN_WIDTHS, mask=region)
        keep = zoomed(own, scene.width, scene.mask.shape) > 0.5
        parts.append((box := bounding_box(keep), scene.part(box, keep[box])))
    return parts
