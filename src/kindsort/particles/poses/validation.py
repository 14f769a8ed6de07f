"""Whether the poses predict what they were not fitted to.

Noise that is aligned to a map reproduces that map in both half sets, so their agreement proves
nothing within the shells that were searched. Here each image's pose is sought afresh with rings of
its transform hidden, against the other half's map, which must then predict those rings.

Lumps of ice and edges of carbon pass that test, since they too have an orientation. But they have
no hand, and a molecule does: its view from behind, which is the mirror image, predicts less.
"""

import logging
from typing import NamedTuple

import numpy as np

from kindsort.engine.device_arrays import constant, namespace, on_host
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.poses.halves import Refinement
from kindsort.particles.poses.images import Images
from kindsort.particles.poses.local import refine
from kindsort.particles.poses.matching import Matcher, Matches, match_images

log = logging.getLogger(__name__)

_RINGS_CYCLES = (5.75, 1.5, 5.0)  # the first hidden ring, its width, and the distance to the next
_SAMPLE = 300
_LEAST_HAND = 0.1  # of the lead over another view; in strong images, less comes of any inexact fit
# The search in the plane for a view from behind: how many candidates, to how many cycles.
_MIRROR_STAGES = ((16, 4.5), (4, 10), (1, np.inf))


class Significance(NamedTuple):
    """By how many deviations the hidden rings match their own views better than others."""

    of_poses: float
    """Than each other's views, which share whatever is round."""
    of_hand: float
    """Than the mirror images of their own."""


def prediction_significance(refinement: Refinement, scan_cycles: float) -> Significance:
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
    each = np.concatenate(gains, 1)
    log.info("A view's lead is %.2f over another's, and %.2f over its mirror image", *each.mean(1))
    each[1] -= _LEAST_HAND * each[0]
    return Significance(*(each.sum(1) / (np.linalg.norm(each, axis=1) + 1e-30)).tolist())


def _gains(
    images: Images, *, matcher: Matcher, hidden: np.ndarray, shown: np.ndarray
) -> np.ndarray:
    grid, disc = matcher.grid, half_disc(matcher.grid.box, matcher.max_shell)
    images = images.rows(slice(_SAMPLE), disc)
    searched, tested = (images._replace(ctf=images.ctf * part) for part in (shown, hidden))
    matches = match_images(searched, None, matcher=matcher)
    volumes = constant(namespace(images.values), matcher.volumes[0])

    def cross(rotations: np.ndarray, shifts_pixels: np.ndarray) -> np.ndarray:
        slices = tested.slices(disc, rotations, shifts_pixels)
        return on_host(slices.correlate(grid, volumes)[:, 0]).astype(float)

    others = np.roll(matches.rotations, 1, 0), matches.shifts_pixels
    rivals = [cross(*others), cross(*_from_behind(searched, matches, matcher, volumes))]
    return cross(matches.rotations, matches.shifts_pixels) - np.array(rivals)


def _from_behind(
    images: Images, matches: Matches, matcher: Matcher, volumes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(n, 3, 3) rotations and (n, 2) shifts that best fit each view's mirror image to its image."""
    most, rows = _MIRROR_STAGES[0][0], np.arange(len(matches.rotations))[:, None]
    flips = rotation_matrices(np.outer(np.arange(most) * 360 / most, [0, 0, 1])) * [1, -1, -1]
    rotations = flips @ matches.rotations[:, None]
    shifts, scores = matches.shifts_pixels[:, None].repeat(most, 1), np.zeros((len(rows), most))
    for count, cycles in _MIRROR_STAGES:
        best = rows, np.argsort(-scores, 1)[:, :count]
        rotations, shifts, scores, *_ = refine(
            images,
            rotations[best],
            shifts[best],
            grid=matcher.grid,
            volumes=volumes,
            disc=half_disc(matcher.grid.box, min(cycles / matcher.diameter, matcher.max_shell)),
            diameter=matcher.diameter,
            priors=matcher.priors,
            steps=3,
        )
    return rotations[:, 0], shifts[:, 0]
