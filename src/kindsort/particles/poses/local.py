"""The local search: Gauss-Newton steps in the three angles and two shifts."""

from typing import NamedTuple, Self

import numpy as np

from kindsort.engine.device_arrays import on_host
from kindsort.particles.data.geometry import rotated
from kindsort.particles.fourier.derivatives import rotation_derivatives
from kindsort.particles.fourier.disc import Disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import interleaved, projectable
from kindsort.particles.poses.images import Images
from kindsort.particles.poses.likelihood import Priors

# The columns of `Slices.inner_products`: the image, the slice, and its five derivatives.
_IMAGE, _SLICE, _DERIVATIVES = 0, 4, np.array([1, 2, 5, 6, 7])


class Fits(NamedTuple):
    """Poses of any leading shape, and how well they fit."""

    rotations: np.ndarray
    shifts_pixels: np.ndarray
    """To add to the given origins."""
    scores: np.ndarray
    """Log likelihood ratios against noise alone, with the shift's prior."""
    contrasts: np.ndarray
    errors_radians: np.ndarray
    """The root mean square error of the rotation that the curvature implies."""

    def at(self, index: object) -> Self:
        return type(self)(*(part[index] for part in self))  # type: ignore[call-overload]


def with_derivatives(grid: Grid, volume: np.ndarray) -> np.ndarray:
    """A volume and its three derivatives by rotation, in the kernels' layout."""
    return interleaved([projectable(grid, volume), *rotation_derivatives(grid, volume)])


def refine(
    images: Images,
    rotations: np.ndarray,
    shifts_pixels: np.ndarray,
    *,
    grid: Grid,
    volumes: np.ndarray,
    disc: Disc,
    diameter: float,
    priors: Priors,
    steps: int,
) -> Fits:
    """Climb from (n, c) poses of n images. `volumes` are `with_derivatives`."""
    shape = rotations.shape[:2]
    images = images.rows(np.arange(shape[0]).repeat(shape[1]), disc)
    rotations, shifts = rotations.reshape(-1, 3, 3), shifts_pixels.reshape(-1, 2)
    to_pixels = -disc.box / (2 * np.pi)  # from a move of the slice to one of the image
    # A step that moves the rim by over a third of the finest period leaves the linear range.
    largest = np.repeat([2, 2 / (np.pi * diameter)], [2, 3]) / disc.radius
    damping = np.diag(largest**-2 / 4)
    for _ in range(steps):
        sums = images.slices(disc, rotations, shifts).inner_products(grid, volumes)
        sums = on_host(sums).astype(float)
        cross, norm = sums[:, _IMAGE, _SLICE], sums[:, _SLICE, _SLICE]
        contrasts = priors.contrasts(cross, norm)
        scores = priors.scores(cross, norm) + priors.of_shifts(shifts)
        scale = contrasts[:, None]
        slope = scale * (sums[:, _IMAGE, _DERIVATIVES] - scale * sums[:, _SLICE, _DERIVATIVES])
        curvature = scale[..., None] ** 2 * sums[:, _DERIVATIVES[:, None], _DERIVATIVES] + damping
        step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        step /= np.maximum(np.abs(step / largest).max(1, keepdims=True), 1)
        rotations, shifts = rotated(rotations, step[:, 2:]), shifts + to_pixels * step[:, :2]
    scores += np.vecdot(step, slope) / 2
    errors = np.sqrt(np.linalg.inv(curvature).diagonal(0, 1, 2)[:, 2:].sum(1))
    parts = rotations, shifts, scores, contrasts, errors
    return Fits(*(part.reshape(*shape, *part.shape[1:]) for part in parts))
