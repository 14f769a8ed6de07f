"""Where a volume's centre, edge and symmetry axes are."""

import numpy as np
from scipy import fft, ndimage

from kindsort.particles.data.geometry import rotated
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.poses.sampling import HALF_TURN, orientation_grid
from kindsort.particles.poses.scan import slices_of

_SURFACE = 0.25  # of the densest parts
_AXES_CYCLES, _AXES_STEP_RADIANS, _PLANES, _MOST_OPERATORS = 6, 0.2, 6, 4
_ON_AXES_ABOVE = 0.9  # of the best correlation with its own copies


def centre_of(grid: Grid, volume: np.ndarray) -> np.ndarray:
    """(3,) x, y and z of the dense parts' centre of mass, in box widths."""
    mass = np.maximum(volume - _SURFACE * volume.max(), 0)
    return np.array([(mass * x).sum() for x in grid.positions()]) / (mass.sum() + 1e-30)


def centring_phases(grid: Grid, volume: np.ndarray) -> np.ndarray:
    """The factors that bring the volume's spectrum to that centre."""
    pairs = zip(grid.frequencies(), centre_of(grid, volume), strict=True)
    x, y, z = (np.exp(2j * np.pi * k * place).astype(np.complex64) for k, place in pairs)
    return x * y * z


def diameter_of(grid: Grid, volume: np.ndarray) -> float:
    """In box widths, of the sphere about the origin that holds a bright molecule."""
    blurred, distance = grid.blurred(volume, 0.025) * grid.sphere(), grid.distance()
    body = blurred >= _SURFACE * np.quantile(blurred[distance < 0.5], 0.998)
    return float(np.clip(2 * np.quantile(distance[body], 0.995), 0.2, 0.94))


def less_round_part(grid: Grid, volume: np.ndarray) -> np.ndarray:
    """A volume less its mean at each distance from the origin."""
    distance = grid.distance()
    rings = np.unique(np.rint(3 * grid.size / grid.padding * distance), return_inverse=True)[1]
    radii, means = (
        ndimage.mean(one, rings, np.arange(rings.max() + 1)) for one in (distance, volume)
    )
    return (volume - np.interp(distance, radii, means)).astype(np.float32)


def on_axes(grid: Grid, volume: np.ndarray, diameter: float) -> np.ndarray:
    """A volume, centred and rotated so that it best has the grid's symmetry.

    One that has it already is left where it is.
    """
    rng = np.random.default_rng(0)
    disc = half_disc(grid.box, min(_AXES_CYCLES / diameter, (grid.size / 2 - 1) / grid.padding))
    planes = rotated(np.eye(3)[None], rng.normal(0, 2, (_PLANES, 3)))
    copies = planes @ point_group(grid.symmetry)[:_MOST_OPERATORS, None]
    centred = grid.inverse(grid.forward(volume) * centring_phases(grid, volume))

    def correlations(volume: np.ndarray, frames: np.ndarray) -> np.ndarray:
        rotations = (copies @ frames[:, None, None]).reshape(-1, 3, 3)
        # The coarsest shells look alike from every side.
        values = slices_of(grid, volume, rotations, disc, disc.shell**2.0)
        parts = values.view(np.float32).reshape(len(frames), len(copies), -1)
        parts = parts / (np.linalg.norm(parts, axis=2, keepdims=True) + 1e-30)
        return np.vecdot(parts[:, :1], parts[:, 1:]).mean(1)

    half = orientation_grid(_AXES_STEP_RADIANS, grid.symmetry)
    frames = np.concatenate([half, HALF_TURN * half]).transpose(0, 2, 1)
    for width in _AXES_STEP_RADIANS / 2.0 ** np.arange(1, 5):
        best = frames[np.argsort(correlations(centred, frames))[-4:]]
        frames = rotated(best.repeat(40, 0), rng.normal(0, width, (160, 3)))
    found = correlations(centred, frames)
    if correlations(volume, np.eye(3)[None])[0] > _ON_AXES_ABOVE * found.max():
        return volume
    matrix, middle = frames[found.argmax()].T[::-1, ::-1], np.full(3, grid.size // 2)
    turned = ndimage.affine_transform(fft.fftshift(centred), matrix, middle - matrix @ middle)
    return fft.ifftshift(turned)
