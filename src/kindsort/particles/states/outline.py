"""Where the molecule is, from a first coarse mean map."""

from dataclasses import dataclass

import numpy as np

from kindsort.particles.geometry import soft_edge
from kindsort.particles.slices.grid import Grid
from kindsort.particles.slices.slices import separated
from kindsort.particles.states import passes
from kindsort.particles.states.chunks import Band, Held
from kindsort.particles.states.denoise import filter_by_shell

_RADIUS = 12  # Fourier pixels
_SURFACE = 0.2  # of the densest parts
# A partner that few particles carry is missing from the mean, so no place nearby is ruled out.
_WEIGHT_OUTSIDE = 0.1


@dataclass(frozen=True)
class Outline:
    grid: Grid
    body: np.ndarray
    """One inside the molecule, zero outside."""
    diameter: float
    """In box widths."""
    dark: bool

    def envelope(self, grid: Grid) -> np.ndarray:
        """The body, widened and with a soft edge."""
        widened = np.minimum(3 * self.grid.blurred(self.body, 0.05 * self.diameter), 1)
        return self.grid.resampled_mask(widened, grid) * self._sphere(grid)

    def support(self, grid: Grid) -> np.ndarray:
        """Prior weights of where the particles may differ."""
        return np.maximum(self.envelope(grid), _WEIGHT_OUTSIDE * self._sphere(grid))

    def _sphere(self, grid: Grid) -> np.ndarray:
        return soft_edge(grid.distance(), min(0.55 * self.diameter, 0.47), 0.06)


def find_outline(data: Held, box: int, diameter: float | None) -> Outline:
    """Reconstruct and threshold; `diameter`, in box widths, is measured unless given."""
    radius = min(_RADIUS, box // 2)
    grid, band = Grid.for_band(box, radius, 1.5), Band.flat(box, radius)
    n = len(data)
    sums, power = data.sum(
        passes.gradient, np.zeros((6, n)), np.ones((1, n)), band=band, grid=grid, volumes=None
    )
    (spectrum,), (weight,) = separated(sums, 1, 1)
    noise = np.maximum(power / n, 1e-9).astype(np.float32)[np.minimum(grid.shell(), radius)]
    mean = filter_by_shell(grid, spectrum / np.maximum(weight, 1e-12), weight / (2 * noise))
    mean = grid.blurred(mean / grid.fading(), 0.02)
    distance = grid.distance()
    mean -= np.median(mean[(distance > 0.42) & (distance < 0.5)])
    mean *= distance < (diameter or 1) / 2
    dark = bool((mean**3).sum() < 0)
    if dark:
        mean = -mean
    body = mean >= _SURFACE * np.quantile(mean[distance < 0.5], 0.998)
    body &= distance < (diameter or 1) / 2
    measured = np.clip(2 * np.quantile(distance[body], 0.995), 0.2, 1)
    return Outline(grid, body.astype(np.float32), diameter or float(measured), dark)
