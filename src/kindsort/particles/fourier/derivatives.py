"""How a volume's spectrum changes as it is rotated or magnified."""

import numpy as np

from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import projectable


def rotation_derivatives(grid: Grid, mean: np.ndarray) -> list[np.ndarray]:
    """Rotating about an axis changes the spectrum by k x its gradient."""
    (kx, ky, kz), (gx, gy, gz) = _gradient(grid, mean)
    return [ky * gz - kz * gy, kz * gx - kx * gz, kx * gy - ky * gx]


def magnification_derivative(grid: Grid, mean: np.ndarray) -> np.ndarray:
    """Magnifying changes the spectrum by k . its gradient."""
    (kx, ky, kz), (gx, gy, gz) = _gradient(grid, mean)
    return kx * gx + ky * gy + kz * gz


def _gradient(grid: Grid, mean: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The frequencies, and the spectrum's gradient; the first carry the second's factor."""
    frequencies = [-2j * np.pi * k for k in grid.frequencies()]
    return frequencies, [projectable(grid, mean * x) for x in grid.positions()]
