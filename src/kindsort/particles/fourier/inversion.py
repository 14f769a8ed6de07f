"""From back-projected sums to full-size maps, a slab at a time.

A map of 512 pixels takes half a gigabyte, so nothing here makes a volume that it can do without.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft

from kindsort.particles.data.geometry import soft_edge
from kindsort.particles.data.particle_set import row_ranges
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import separated

_VOXELS_AT_ONCE = 2**18


class HalfSums:
    """Two half sets' back-projections, on a grid whose voxels are the images' pixels."""

    def __init__(self, grid: Grid, sums: np.ndarray) -> None:
        """`sums` are `empty_sums(grid, 2, 2)`, filled. They are changed in place."""
        self._grid = grid
        self._spectra = [sums[0].view(np.complex64)[..., half] for half in (0, 1)]
        self._weights = [sums[0][..., 4 + half] for half in (0, 1)]
        spectra, weights = separated(sums[..., :1, :], 2, 2)  # joins the Friedel mates at x = 0
        for whole, plane in zip(self._spectra + self._weights, [*spectra, *weights], strict=True):
            whole[..., :1] = plane
        self._floors = self._weight_floors()

    def inverted(self, halves: tuple[int, ...], sign: int) -> np.ndarray:
        """(box, box, box) the centred map of these half sets, times `sign`."""
        grid, box = self._grid, self._grid.box
        spectrum = np.empty(grid.spectrum_shape, np.complex64)
        for slab, floor in _radial(self._floors, *_frequency_axes(grid.size)):
            weight = sum(self._weights[half][slab] for half in halves)
            spectrum[slab] = sum(self._spectra[half][slab] for half in halves)
            spectrum[slab] *= 1 / np.maximum(weight, floor)
        # In two steps, since `irfftn` would copy the spectrum.
        volume = fft.irfft(fft.ifftn(spectrum, axes=(0, 1), overwrite_x=True), grid.size)
        del spectrum
        step, x = max(grid.size // 64, 1), grid.positions()[0]
        solvent = sum(axis**2 for axis in np.ix_(*[x[::step]] * 3)) > 0.25
        level = volume[::step, ::step, ::step][solvent].mean()

        places = np.arange(box) - box // 2
        gridding = (np.sinc(places / grid.size) ** -2).astype(np.float32)
        across = np.outer(gridding, gridding) * np.float32(sign * grid.density)
        centred = np.empty((box,) * 3, np.float32)
        # The corners hold nothing but noise, which the gridding correction would amplify.
        for slab, inside in _radial(lambda r: soft_edge(r, box / 2, 3), places, places, places):
            part = np.roll(volume[places[slab]], box // 2, (1, 2))[:, :box, :box] - level
            centred[slab] = part * inside * across * gridding[slab, None, None]
        return centred

    def _weight_floors(self) -> Callable[[np.ndarray], np.ndarray]:
        """The least weight to divide by, as a function of the distance in the grid's voxels."""
        grid, nyquist = self._grid, self._grid.box // 2
        totals, sizes = np.zeros((2, nyquist))

        def shell_at(distance: np.ndarray) -> np.ndarray:
            return np.minimum(np.rint(distance / grid.padding).astype(np.intp), nyquist)

        for slab, shell in _radial(shell_at, *_frequency_axes(grid.size)):
            weight = self._weights[0][slab] + self._weights[1][slab]
            totals += np.bincount(shell.ravel(), weight.ravel(), nyquist)[:nyquist]
            sizes += np.bincount(shell.ravel(), minlength=nyquist)[:nyquist]
        floors = np.maximum(totals / sizes / 1000, 1e-12).astype(np.float32)
        # Beyond Nyquist, only the interpolation's tails fall.
        return lambda distance: np.where(
            distance < grid.size / 2, floors.take(shell_at(distance), mode="clip"), np.inf
        )


def masked_spectrum(centred: np.ndarray, radius_pixels: float) -> np.ndarray:
    """The real transform of a map inside a soft sphere."""
    box = len(centred)
    places = np.arange(box) - box // 2
    spectrum = np.empty((box, box, box // 2 + 1), np.complex64)
    spheres = _radial(lambda r: soft_edge(r, radius_pixels, 0.06 * box), places, places, places)
    for slab, sphere in spheres:
        spectrum[slab] = fft.rfft2(centred[slab] * sphere)
    return fft.fft(spectrum, axis=0, overwrite_x=True)


def shells_of(box: int) -> np.ndarray:
    """Each voxel's shell in a map's real transform, as int16."""
    shells = np.empty((box, box, box // 2 + 1), np.int16)
    for slab, shell in _radial(np.rint, *_frequency_axes(box)):
        shells[slab] = shell
    return shells


def _frequency_axes(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    k = fft.ifftshift(np.arange(size) - size // 2)
    return k, k, np.arange(size // 2 + 1)


def _radial(
    profile: Callable[[np.ndarray], np.ndarray], z: np.ndarray, y: np.ndarray, x: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Slabs along z, with a function of the distance from the origin at whole-number positions."""
    plane = y[:, None] ** 2 + x**2
    table = profile(np.sqrt(np.arange(plane.max() + (z**2).max() + 1, dtype=np.float32)))
    for slab in row_ranges(len(z), max(_VOXELS_AT_ONCE // plane.size, 1)):
        yield slab, table.take(plane + z[slab, None, None] ** 2)
