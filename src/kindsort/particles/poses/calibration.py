"""Bringing a map from elsewhere to the images' sign, scale and fall-off."""

import numpy as np

from kindsort.engine.held import HeldChunks
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import interleaved, projectable
from kindsort.particles.poses.images import Images, Whitening, predicted

PADDING = 1.5


def on_grid(grid: Grid, centred: np.ndarray, diameter: float) -> np.ndarray:
    """A centred map as a volume of unit deviation, within the particle's sphere."""
    volume = grid.from_map(centred.astype(np.float32)) * grid.sphere(0.55 * diameter)
    return (volume / max(volume.std(), 1e-30)).astype(np.float32)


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


def peak_signal(grid: Grid, volume: np.ndarray, whitening: Whitening, max_shell: int) -> float:
    """The largest share of any shell's power that the volume's slices would account for."""
    disc, shells = half_disc(grid.box, whitening.max_shell), slice(max_shell + 1)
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
    model = predicted(slices, grid, volumes, members)
    return (slices.values * model.conj()).real.sum(0, float), (np.abs(model) ** 2).sum(0, float)
