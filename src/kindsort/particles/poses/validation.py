"""Whether the poses predict what they were not fitted to.

Noise that is aligned to a map reproduces that map in both half sets, so their agreement proves
nothing within the shells that were searched. Here each image's pose is sought afresh with rings of
its transform hidden, against the other half's map, which must then predict those rings.
"""

from dataclasses import replace

import numpy as np

from kindsort.engine.device_arrays import constant, namespace, on_host, vecdot
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.poses.halves import Refinement
from kindsort.particles.poses.images import Images, predicted
from kindsort.particles.poses.matching import Matcher, match_images

_RINGS_CYCLES = (5.75, 1.5, 5.0)  # the first hidden ring, its width, and the distance to the next
_SAMPLE = 300


def prediction_significance(refinement: Refinement, scan_cycles: float) -> float:
    """By how many deviations the hidden rings match their own views better than each other's.

    Each other's views share whatever is round, which tells nothing of poses.
    """
    maps, gains = refinement.maps, []
    disc = half_disc(maps.grid.box, maps.max_shell)
    first, width, period = np.array(_RINGS_CYCLES) * min(1 / maps.diameter, maps.max_shell / 8)
    # From the middle of the nearest ring. Neighbouring samples are correlated in a masked image.
    beyond = np.hypot(disc.kx, disc.ky) - first
    apart = np.abs(beyond - period * np.maximum(np.rint(beyond / period), 0))
    hidden, shown = (
        part.astype(np.float32) for part in (apart < width / 2, apart > (width + 1) / 2)
    )
    for half, data in enumerate(refinement.data):
        matcher = maps.matcher(1 - half, refinement.whitening, scan_cycles)
        gains += data.sample(_SAMPLE).map(_gains, matcher=matcher, hidden=hidden, shown=shown)
    each = np.concatenate(gains)
    return float(each.sum() / (np.linalg.norm(each) + 1e-30))


def _gains(
    images: Images, *, matcher: Matcher, hidden: np.ndarray, shown: np.ndarray
) -> np.ndarray:
    grid, disc = matcher.grid, half_disc(matcher.grid.box, matcher.max_shell)
    images = images.rows(slice(_SAMPLE), disc)
    matches = match_images(images._replace(ctf=images.ctf * shown), None, matcher=matcher)
    own = images._replace(ctf=images.ctf * hidden)
    slices = own.slices(disc, matches.rotations, matches.shifts_pixels)
    volumes = constant(namespace(images.values), matcher.volumes[0])
    ones = np.ones((len(matches.rotations), 1))
    others = replace(slices, rotations=np.roll(slices.rotations, 1, 0))
    change = predicted(slices, grid, volumes, ones) - predicted(others, grid, volumes, ones)
    return on_host(vecdot(slices.values.view(np.float32), change.view(np.float32))).astype(float)
