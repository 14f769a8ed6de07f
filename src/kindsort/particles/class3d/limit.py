"""The eigenvectors of endlessly many bootstrap volumes, without any resampling.

A bootstrap volume is linear in the resampling counts, so the volumes' covariance tends to the sum
over particles of v v^T, where v is one particle's residual, back-projected and filtered. The matrix
of the v's inner products has the same eigenvalues, and one pass each way multiplies by it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kindsort.engine.device_arrays import namespace
from kindsort.engine.held import HeldChunks
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices, interleaved, separated

_BLOCK = 4  # one machine vector of complex numbers
# A larger set has weaker components within reach, which take more steps to part from the noise.
_STEPS, _MOST_STEPS, _SMALL_SET = 6, 14, 25_000


@dataclass(frozen=True)
class Covariance:
    """Each v is mask * inverse(gain * back-projection), divided by the gridding correction."""

    residuals: HeldChunks
    grid: Grid
    gain: np.ndarray
    mask: np.ndarray
    own: np.ndarray | float = 0.0
    """(n,) to take off the diagonal."""

    def without_own_noise(self) -> Self:
        """Less each v's product with itself, which is noise that varies with view and defocus."""
        gains = interleaved([self.gain])
        sums = self.residuals.join(_squared_sums, grid=self.grid, volumes=gains)
        return replace(self, own=2 * sums * np.mean(self.mask**2))

    def scrambled(self, image_ids: np.ndarray, seed: int) -> Self:
        """The same noise, CTFs and views, but with random signs that leave nothing in common."""
        scrambled = self.residuals.derive(_scramble, image_ids, seed=seed)
        return replace(self, residuals=scrambled)

    def volumes(self, coefficients: np.ndarray) -> np.ndarray:
        """The sums of the v's with (c, n) coefficients."""
        return np.stack(
            self.residuals.engine.map_threads(self._volume, self._backprojected(coefficients))
        )

    def eigenvectors(
        self, seed: int, *, enough: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The leading eigenvalues and (c, n) eigenvectors over the particles, by block Lanczos.

        Given `enough`, it takes more steps in a large set, unless the first settles above that.
        """
        n = len(self.residuals)
        block = np.random.default_rng(seed).standard_normal((_BLOCK, n), np.float32)
        basis = images = block[:0]
        before = np.inf
        steps = np.clip(_STEPS * (n / _SMALL_SET) ** 0.7, _STEPS, _MOST_STEPS) if enough else _STEPS
        for _ in range(int(steps)):
            block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
            basis, block = np.vstack([basis, block]), self._times(block)
            images = np.vstack([images, block])
            values, vectors = np.linalg.eigh(basis @ images.T)
            if enough and enough < values[-1] < 1.05 * before:
                break
            before = values[-1]
        return values[::-1][:_BLOCK], vectors.T[::-1][:_BLOCK] @ basis

    def _backprojected(self, coefficients: np.ndarray) -> np.ndarray:
        return separated(
            self.residuals.sum(_backproject, coefficients, grid=self.grid), len(coefficients)
        )[0]

    def _volume(self, spectrum: np.ndarray) -> np.ndarray:
        return self.grid.inverse(spectrum * self.gain) * (
            self.mask / self.grid.gridding_correction()
        )

    def _times(self, block: np.ndarray) -> np.ndarray:
        def there_and_back(spectrum: np.ndarray) -> np.ndarray:
            volume = self._volume(spectrum) * (self.mask / self.grid.gridding_correction())
            return self.grid.forward(volume) * self.gain

        spectra = self.residuals.engine.map_threads(there_and_back, self._backprojected(block))
        products = self.residuals.join(_correlate, grid=self.grid, volumes=interleaved(spectra))
        return products - (self.own * block).astype(np.float32)


def sampling_weights(residuals: HeldChunks, grid: Grid) -> np.ndarray:
    """The squared CTF that falls on each voxel of a spectrum."""
    return np.maximum(separated(residuals.sum(_weights, grid=grid), 0, 1)[1][0], 0)


def _weights(slices: Slices, *, grid: Grid) -> np.ndarray:
    ones = np.ones((len(slices.values), 1))
    return slices.backproject(grid, ones[:, :0], ones)


def _backproject(slices: Slices, coefficients: np.ndarray, *, grid: Grid) -> np.ndarray:
    return slices.backproject(grid, coefficients.T)


def _correlate(slices: Slices, *, grid: Grid, volumes: np.ndarray) -> np.ndarray:
    return slices.correlate(grid, volumes).T


def _squared_sums(slices: Slices, *, grid: Grid, volumes: np.ndarray) -> np.ndarray:
    """Sums of |image * CTF * first channel|^2 / 2."""
    scaled = replace(slices, ctf=slices.ctf * np.abs(slices.values))
    return scaled.inner_products(grid, volumes)[:, 4, 4] / 2


def _scramble(slices: Slices, image_ids: np.ndarray, *, seed: int) -> Slices:
    """Each image takes its own stretch of one list of signs, so that its copies stay copies."""
    stretches, m = 2**17 - 1, len(slices.kx)
    signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), stretches + m)
    chosen = sliding_window_view(signs, m)[image_ids.astype(np.int64) * 1009 % stretches]
    return replace(slices, values=slices.values * namespace(slices.values).asarray(chosen))
