"""Maps by direct Fourier inversion of prepared particles, for the checks that precede the model."""

from dataclasses import dataclass, replace

import numpy as np

from kindsort.engine.held import HeldChunks
from kindsort.particles.class3d.chunks import Band, Chunk
from kindsort.particles.class3d.denoise import filter_by_shell
from kindsort.particles.class3d.passes import shell_power
from kindsort.particles.class3d.terms import TERM_ROWS
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import separated


@dataclass(frozen=True)
class DirectMaps:
    grid: Grid
    band: Band
    """Whitens the images, taking all their power for noise."""
    spectra: np.ndarray
    """c spectra, unfiltered."""
    precisions: np.ndarray
    """Of their noise."""

    def filtered(self, index: int, mask: np.ndarray | None = None) -> np.ndarray:
        """One map under its Wiener filter, within a mask or the box's sphere."""
        volume = filter_by_shell(self.grid, self.spectra[index], self.precisions[index])
        mask = self.grid.sphere() if mask is None else mask
        return volume * mask / self.grid.gridding_correction()


def uncorrected(count: int) -> np.ndarray:
    """The nuisances of particles that are taken as given."""
    return np.zeros((TERM_ROWS, count))


def direct_maps(
    data: HeldChunks,
    grid: Grid,
    band: Band,
    members: np.ndarray,
    nuisances: np.ndarray | None = None,
) -> DirectMaps:
    """A map for each row of (c, n) `members`, the particles' weights in it."""
    nuisances = uncorrected(members.shape[1]) if nuisances is None else nuisances
    sums, power = data.sum(_backproject, nuisances, members.astype(float), band=band, grid=grid)
    spectra, weights = separated(sums, len(members), len(members))
    noise = np.maximum(power / len(data), 1e-9).astype(np.float32)
    precisions = np.maximum(weights, 0) / (2 * noise[np.minimum(grid.shell(), band.max_shell)])
    whitening = replace(band, weights=band.weights / np.sqrt(noise))
    return DirectMaps(grid, whitening, spectra / np.maximum(weights, 1e-12), precisions)


def _backproject(
    chunk: Chunk, nuisances: np.ndarray, members: np.ndarray, *, band: Band, grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    slices = band.slices(chunk, nuisances)
    return slices.backproject(grid, members.T, members.T), shell_power(slices, band)
