"""Bringing a map from elsewhere to the images' sign, scale and fall-off."""

import numpy as np

from kindsort.engine.device_arrays import namespace
from kindsort.engine.held import HeldChunks
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices, interleaved, projectable
from kindsort.particles.poses.images import Images, Whitening

PADDING = 2.0


def shell_gains(
    data: HeldChunks,
    grid: Grid,
    volumes: list[np.ndarray],
    max_shell: int,
    poses: tuple[np.ndarray, np.ndarray],
    members: np.ndarray,
) -> np.ndarray:
    """(shells,) the factors by which the slices best predict the images: a Wiener filter.

    `poses` are rotations and shifts, and (n, k) `members` each image's share of each volume.
    """
    spectra = interleaved([projectable(grid, volume) for volume in volumes])
    each = [[part[rows] for rows in data.rows] for part in (*poses, members)]
    cross, norm = data.sum(_products, *each, grid=grid, volumes=spectra, max_shell=max_shell)
    shell = half_disc(grid.box, max_shell).shell
    cross, norm = np.bincount(shell, cross), np.bincount(shell, norm) + 1e-300
    # A shell that the map lacks would get a huge gain by chance.
    gains = cross / norm * np.maximum(1 - 9 * norm / (cross**2 + 1e-300), 0)
    gains *= np.sign(gains) == np.sign(cross.sum())
    gains[0] = gains[1]
    return gains


def filtered(grid: Grid, volume: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """A volume under (shells,) gains, which fall to zero beyond the last."""
    weights = np.interp(grid.frequency(), np.arange(len(gains) + 2), [*gains, gains[-1], 0])
    return grid.inverse(grid.forward(volume) * weights.astype(np.float32))


def peak_signal(grid: Grid, volume: np.ndarray, whitening: Whitening) -> float:
    """The largest share of any shell's power that the volume's slices would account for."""
    disc, shells = half_disc(grid.box, whitening.max_shell), slice(whitening.max_shell + 1)
    power = grid.shell_sums(np.abs(grid.forward(volume)) ** 2) / np.maximum(grid.shell_sizes(), 1)
    return float((power[shells] * disc.shell_means(whitening.transfer**2)[shells])[2:].max() / 2)


def _products(
    images: Images,
    rotations: np.ndarray,
    shifts_pixels: np.ndarray,
    members: np.ndarray,
    *,
    grid: Grid,
    volumes: np.ndarray,
    max_shell: int,
) -> tuple[np.ndarray, np.ndarray]:
    """(m,) sums of image times slice, and of the slice squared."""
    slices = images.slices(half_disc(grid.box, max_shell), rotations, shifts_pixels)
    model = namespace(volumes).zeros(slices.values.shape, np.complex64)
    Slices(model, slices.ctf, slices.rotations, slices.kx, slices.ky).subtract(
        grid, volumes, -members
    )
    return (slices.values * model.conj()).real.sum(0, float), (np.abs(model) ** 2).sum(0, float)
