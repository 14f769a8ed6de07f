"""Keeping a state that lacks much of the molecule, and so fits the mean little better than junk.

Junk matches the map weakly everywhere. Such a state matches it fully in one region.
"""

import logging

import numpy as np

from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import Band, PreparedSet
from kindsort.particles.class3d.direct import direct_maps
from kindsort.particles.class3d.misfits import Aside, Misfits
from kindsort.particles.class3d.state import ModelState

log = logging.getLogger(__name__)

_BLUR_DIAMETERS = 0.1
_REGION_SHARE = 0.3  # of the molecule's detail


def shared_region(prepared: PreparedSet, state: ModelState, misfits: Misfits) -> np.ndarray | None:
    """A mask on the state's grid where the better misfits match the mean far more than elsewhere,
    if there is such a place."""
    candidates = (misfits.reasons == Aside.MISFIT) | (misfits.reasons == Aside.EMPTY)
    candidates &= misfits.fit > _REGION_SHARE
    if candidates.sum() < tuning.SMALLEST_CLASS:
        return None
    grid, diameter, theirs = state.grid, state.outline.diameter, state[candidates]
    band, members = Band.flat(grid.box, state.max_shell), np.ones((1, candidates.sum()))
    maps = direct_maps(
        prepared.subset(candidates).data, grid, band, members, theirs.nuisances.poses
    )
    weights = np.sqrt(maps.precisions[0]) * (grid.frequency() * diameter > tuning.DETAIL_CYCLES - 1)
    mean = grid.inverse(grid.forward(state.mean * grid.gridding_correction()) * weights)
    cross, norm = grid.inverse(maps.spectra[0] * weights) * mean, mean**2
    local_cross, local_norm = (grid.blurred(v, _BLUR_DIAMETERS * diameter) for v in (cross, norm))
    contrast = local_cross / (local_norm + 0.05 * local_norm.max())
    least = np.quantile(contrast, 1 - _REGION_SHARE, weights=norm, method="inverted_cdf")
    region = contrast >= least
    inside, outside = (cross[part].sum() / norm[part].sum() for part in (region, ~region))
    error = np.sqrt(1 / norm[region].sum() / grid.size**3)
    log.info(
        "The misfits match one region at %.2f +- %.2f, the rest at %.2f", inside, error, outside
    )
    if inside - outside < max(tuning.REGION_STANDS_OUT, 5 * error):
        return None
    return grid.blurred(region.astype(np.float32), 0.02 * diameter)
