"""Places where the residuals have more power than their surroundings, from one pass.

A small difference in fine detail is lost among the eigenvectors of the whole molecule's noise. Its
power, back-projected, is as plain as in a search within a mask, and shows for all places at once.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kindsort.engine.device_arrays import namespace
from kindsort.engine.held import HeldChunks
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.focus import band_images, image_size
from kindsort.particles.class3d.outline import Outline
from kindsort.particles.class3d.regions import Mask
from kindsort.particles.data.particle_set import row_ranges
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices, separated

log = logging.getLogger(__name__)

_CYCLES = 8
_SPOT, _SURROUND = 0.04, 0.12  # deviations of two Gaussians, in particle diameters
_PIXELS_AT_ONCE = 2**19


def find_hotspots(
    residuals: HeldChunks, shells: range, outline: Outline, known: Sequence[Mask]
) -> list[np.ndarray]:
    """The x, y and z in box widths of each place that stands out in these Fourier shells, strongest
    first. Places in and near the `known` masks are passed over."""
    grid = outline.grid.with_band(limit := min(outline.shell(_CYCLES), shells[-1]))
    sums = residuals.sum(_power, grid=grid, shells=(shells[0], shells[-1]), limit=limit)
    (spectrum,), (weights,) = separated(sums, 1, 1)
    spot, surround = (
        np.exp(-2 * (np.pi * width * outline.diameter * grid.frequency()) ** 2)
        for width in (_SPOT, _SURROUND)
    )
    # Directions that few images show would otherwise bring much noise.
    typical = (grid.shell_sums(weights) / grid.shell_sizes())[grid.shell()]
    power = grid.inverse(spectrum * (spot - surround) / (weights + 0.3 * typical + 1e-9))
    allowed = outline.envelope(grid) > 0.3
    for mask in known:
        allowed &= (
            grid.blurred(grid.mask_from_map(mask.on(grid.size)), _SPOT * outline.diameter) < 0.1
        )
    if not allowed.any():
        return []
    # Errors of pose and of the map leave power all over the molecule, so that is the yardstick.
    power -= np.median(power[allowed])
    power /= 1.48 * np.median(np.abs(power[allowed])) + 1e-30
    heights, places = power[allowed], grid.positions_of(allowed)
    found: list[np.ndarray] = []
    log.info(
        "In shells %d to %d, the highest spot is at %.1f", shells[0], shells[-1], heights.max()
    )
    while len(found) < tuning.MOST_HOTSPOTS and heights.max() > tuning.HOTSPOT_ABOVE:
        found.append(peak := places[:, heights.argmax()])
        for copy in point_group(grid.symmetry) @ peak:
            distances = np.linalg.norm(places.T - copy, axis=1)
            heights[distances < tuning.FOCUS_DIAMETERS * outline.diameter * 0.7] = 0
    return found


def _power(slices: Slices, *, grid: Grid, shells: tuple[int, int], limit: int) -> np.ndarray:
    """The squares of the images under a matched filter, back-projected out to shell `limit`."""
    size = image_size(grid.box, shells[1])
    coarse, xp = half_disc(size, limit), namespace(slices.values)
    values = xp.empty((len(slices.values), len(coarse)), np.complex64)
    for rows in row_ranges(len(values), _PIXELS_AT_ONCE // size**2):
        images = band_images(slices.values[rows] * slices.ctf[rows], grid.box, shells)
        values[rows] = coarse.transform(images * images)
    # The noise of the squares grows as the filter's power does, and their signal as its square.
    power = np.einsum("nm,nm->n", slices.ctf, slices.ctf)[:, None] + 1e-30
    ctf = xp.ones(values.shape, np.float32) * power
    squares = replace(slices, values=values / power, ctf=ctf, kx=coarse.kx, ky=coarse.ky)
    ones = np.ones((len(values), 1))
    return squares.backproject(grid, ones, ones)
