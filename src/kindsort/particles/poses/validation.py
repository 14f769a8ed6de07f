"""Whether the poses predict what they were not fitted to.

Noise that is aligned to a map reproduces that map in both half sets, so their agreement proves
nothing within the shells that were searched. Here each image's pose is sought afresh with a ring of
its transform hidden, against the other half's map, which must then predict that ring.
"""

from dataclasses import replace

import numpy as np

from kindsort.engine.device_arrays import constant, namespace, on_host, vecdot
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.poses.halves import Refinement
from kindsort.particles.poses.images import Images, predicted
from kindsort.particles.poses.matching import Matcher, match_images

_HIDDEN_CYCLES = (5.0, 7.0)
_SAMPLE, _SCAN_CYCLES = 300, 8


def prediction_significance(refinement: Refinement) -> float:
    """By how many deviations the hidden rings match their own views better than each other's.

    Each other's views share whatever is round, which tells nothing of poses.
    """
    maps, gains = refinement.maps, []
    disc = half_disc(maps.grid.box, maps.max_shell)
    low, high = np.array(_HIDDEN_CYCLES) * min(1 / maps.diameter, maps.max_shell / 8)
    distance = np.hypot(disc.kx, disc.ky)
    hidden = ((distance > low) & (distance <= high)).astype(np.float32)
    # Neighbouring samples are correlated if the images were masked or tapered.
    shown = ((distance <= low - 0.5) | (distance > high + 0.5)).astype(np.float32)
    for half, data in enumerate(refinement.data):
        matcher = maps.matcher(1 - half, refinement.whitening, _SCAN_CYCLES)
        gains += data.sample(_SAMPLE).map(_gains, matcher=matcher, hidden=hidden, shown=shown)
    each = np.concatenate(gains)
    return float(each.sum() / (np.linalg.norm(each) + 1e-30))


def _gains(images: Images, *, matcher: Matcher, hidden: np.ndarray, shown: np.ndarray) -> np.ndarray:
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
