"""Where the molecule lies in each class average."""

import numpy as np

from kindsort.particles.class2d.basis import Basis
from kindsort.particles.class2d.sums import ClassSums
from kindsort.particles.fourier.disc import half_disc

_SAMPLES, _BLUR_KR, _LIMIT_KR = 32, 14.0, 24.0
_INSIDE = 0.4  # of the peak
_FROM_PICKS = 0.4  # in radii


def outline_centres(means: np.ndarray, basis: Basis) -> np.ndarray:
    """(k, 2) pixels: the middle of each outline, which uneven brightness hardly moves."""
    field = basis.field
    below_nyquist = min(field.samples, _SAMPLES) / 2 - 1
    disc = half_disc(
        _SAMPLES, min(field.disc(min(_LIMIT_KR, basis.limit_kr)).radius, below_nyquist)
    )
    spectra = basis.spectra(means * np.exp(-((basis.roots / _BLUR_KR) ** 2) / 2))
    images = disc.inverse(spectra[:, : len(disc)].astype(np.complex64))
    x = np.fft.fftfreq(_SAMPLES) * field.samples * field.step_pixels
    inside = np.clip(
        images / (_INSIDE * np.abs(images.max((1, 2), keepdims=True)) + 1e-20), 1e-9, 1
    )
    inside *= np.hypot(x, x[:, None]) < field.radius_pixels
    return np.stack([inside.sum(1) @ x, inside.sum(2) @ x], 1) / inside.sum((1, 2))[:, None]


def class_centres(sums: ClassSums, basis: Basis, by_outline: bool) -> np.ndarray:
    """(k, 2) pixels: the point of each class that training keeps in the middle of the disc.

    It stays near the members' picked centres, or a class would drift onto a neighbour. But a
    picker often marks one end of a long molecule, and such picks would form classes of their own,
    which the disc cuts. So `by_outline` draws it towards the outline's middle.
    """
    radius, picks = basis.field.radius_pixels, sums.offsets / (sums.counts[:, None] + 1)
    if not by_outline:
        return picks
    gaps = outline_centres(sums.images / (sums.weights + 1), basis) - picks
    return picks + gaps / np.maximum(np.hypot(*gaps.T) / (_FROM_PICKS * radius), 1)[:, None]
