"""Fourier transforms of images, as flat lists of the samples in a half disc."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy.fft

from kindsort.engine.device_arrays import is_on_gpu, namespace, on_host


@dataclass(frozen=True)
class Disc:
    """The m samples of a real image's transform that lie within a radius, one of each Friedel pair.

    They are ordered by radius from the origin on, so a smaller disc is a prefix of a larger one.
    """

    box: int
    radius: float
    kx: np.ndarray
    """(m,) int32 Fourier pixels, none negative."""
    ky: np.ndarray
    shell: np.ndarray
    """(m,) rounded distances from the origin."""

    def __len__(self) -> int:
        return len(self.kx)

    def transform(self, images: np.ndarray) -> np.ndarray:
        """(n, box, box) -> (n, m) complex64 about index 0; unit white noise keeps unit power."""
        columns, fft = int(self.kx.max()) + 1, _fft_for(images)
        spectra = fft.fft(fft.rfft(images, norm="ortho")[..., :columns], axis=1, norm="ortho")
        return spectra.reshape(len(images), -1).take(self.ky % self.box * columns + self.kx, axis=1)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        """(n, m) -> (n, box, box), undoing `transform` within the disc."""
        spectra = namespace(values).zeros((len(values), self.box, self.box // 2 + 1), np.complex64)
        axis = self.kx == 0
        spectra[:, -self.ky[axis], 0] = values[:, axis].conj()
        spectra[:, self.ky, self.kx] = values
        return _fft_for(values).irfft2(spectra, (self.box, self.box), norm="ortho")

    def shift_phases(self, shifts_pixels: np.ndarray) -> np.ndarray:
        """(n, m) factors that move images by (n, 2) shifts in x and y."""
        largest_k = int(self.radius)
        k = namespace(shifts_pixels).arange(-largest_k, largest_k + 1)
        angles = shifts_pixels[..., None] * k * (-2 * np.pi / self.box)
        angles = angles.astype(np.float32)
        along = np.cos(angles) + 1j * np.sin(angles)
        phases = along[:, 0].take(self.kx + largest_k, axis=1)
        phases *= along[:, 1].take(self.ky + largest_k, axis=1)
        return phases

    def shell_means(self, values: np.ndarray) -> np.ndarray:
        """(m,) -> the mean in each shell."""
        return np.bincount(self.shell, on_host(values)) / np.bincount(self.shell)


def _fft_for(array: np.ndarray) -> Any:
    return namespace(array).fft if is_on_gpu(array) else scipy.fft


@cache
def half_disc(box: int, radius: float) -> Disc:
    """The disc of this radius in Fourier pixels, at most box / 2."""
    largest_k = (box - 1) // 2  # an even box's Nyquist row has no phase
    ky, kx = np.mgrid[-largest_k : largest_k + 1, : largest_k + 1].reshape(2, -1).astype(np.int32)
    distance = np.hypot(kx, ky, dtype=float)
    kept = np.flatnonzero((distance <= radius) & ((kx > 0) | (ky >= 0)))
    # Round each ring in turn: neighbours in the list then lie close in memory in a volume.
    kept = kept[np.lexsort((np.arctan2(ky, kx)[kept], np.ceil(distance[kept])))]
    return Disc(box, radius, kx[kept], ky[kept], np.rint(distance[kept]).astype(np.intp))
