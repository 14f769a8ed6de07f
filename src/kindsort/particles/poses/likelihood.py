"""The model of one image: a contrast times the CTF times a shifted slice, in white noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

USUAL_SHIFT_SIGMA = 0.05
"""Of the diameter: how far off centre a pick usually is, along each axis."""
# The share of particles that were picked far off centre, and how much further that is.
_STRAY_SHARE, _STRAY_WIDTH = 0.05, 3.0


@dataclass(frozen=True)
class Priors:
    shift_sigma_pixels: float
    """Along each axis, about the given origin."""
    contrast_sigma: float = 0.25
    """About one."""

    def learned(self, shifts_pixels: np.ndarray, diameter_pixels: float) -> Self:
        """With the width of these (n, 2) shifts, as far as a search can afford it."""
        sigma = np.median(np.hypot(*shifts_pixels.T)) / np.sqrt(np.log(4))
        limits = np.array([0.6, 2]) * USUAL_SHIFT_SIGMA * diameter_pixels
        return replace(self, shift_sigma_pixels=float(np.clip(sigma, *limits)))

    def contrasts(self, cross: np.ndarray, norm: np.ndarray) -> np.ndarray:
        """The likeliest, from the sums of image times slice and of the slice squared."""
        precision = self.contrast_sigma**-2
        return np.maximum(cross + precision, 0) / (norm + precision)

    def scores(self, cross: np.ndarray, norm: np.ndarray) -> np.ndarray:
        """Log likelihood ratios against noise alone, at the likeliest contrasts."""
        precision = self.contrast_sigma**-2
        return (self.contrasts(cross, norm) * (cross + precision) - precision) / 2

    def of_shifts(self, shifts_pixels: np.ndarray) -> np.ndarray:
        """The log prior of (..., 2) shifts, about zero at the centre."""
        half_squares = (shifts_pixels**2).sum(-1) / (2 * self.shift_sigma_pixels**2)
        strays = np.log(_STRAY_SHARE / _STRAY_WIDTH**2) - half_squares / _STRAY_WIDTH**2
        return np.logaddexp(-half_squares, strays)
