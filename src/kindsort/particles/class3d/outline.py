"""Where the molecule is, from a first coarse mean map."""

from dataclasses import dataclass, replace

import numpy as np

from kindsort.engine.held import HeldChunks
from kindsort.errors import InputError
from kindsort.particles.class3d import passes
from kindsort.particles.class3d.chunks import Band
from kindsort.particles.class3d.denoise import TRILINEAR_NOISE, filter_by_shell
from kindsort.particles.class3d.terms import TERM_ROWS
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import separated

_MAX_SHELL = 12  # Fourier pixels
_SURFACE = 0.2  # of the densest parts
# A partner that few particles carry is missing from the mean, so no place nearby is ruled out.
_WEIGHT_OUTSIDE = 0.05
_SYMMETRIC_ABOVE = 0.75  # share of the signal that must survive the symmetry


@dataclass(frozen=True)
class Outline:
    grid: Grid
    body: np.ndarray
    """One inside the molecule, zero outside."""
    diameter: float
    """In box widths."""
    dark: bool
    noise_excess: float = 1.0
    """See `noise.EarlierProcessing`."""

    def shell(self, cycles: float) -> int:
        """The Fourier shell with this many cycles across the particle."""
        return round(cycles / self.diameter)

    def envelope(self, grid: Grid) -> np.ndarray:
        """The body, widened and with a soft edge."""
        widened = np.minimum(3 * self.grid.blurred(self.body, 0.05 * self.diameter), 1)
        return self.grid.resampled_mask(widened, grid) * self.sphere(grid)

    def support(self, grid: Grid, mean: np.ndarray) -> np.ndarray:
        """Prior weights of where the particles may differ: where the mean has some density."""
        density = _above_solvent(grid, grid.blurred(-mean if self.dark else mean, 0.006))
        full = 0.3 * np.quantile(density[grid.distance() < self.diameter / 2], 0.98)
        weights = np.clip(density / max(full, 1e-30), 0, 1)
        return (_WEIGHT_OUTSIDE + (1 - _WEIGHT_OUTSIDE) * weights) * self.sphere(grid)

    def sphere(self, grid: Grid) -> np.ndarray:
        return grid.sphere(0.55 * self.diameter)


def find_outline(
    data: HeldChunks, box: int, widest: int, diameter: float | None, symmetry: str, source: str
) -> Outline:
    """Reconstruct and threshold; `diameter`, in box widths, is measured unless given.

    The data reach out to `widest` Fourier pixels.
    """
    max_shell = min(_MAX_SHELL, widest)
    grid = Grid.for_band(box, max_shell, 1.5, symmetry)
    spectrum, precision = _reconstruction(data, grid, max_shell)
    if not precision.any():
        raise InputError(source, "its images are blank", "Check the extraction")
    if (order := len(point_group(symmetry))) > 1:
        plain = _signal(grid, *_reconstruction(data, replace(grid, symmetry="C1"), max_shell))
        if _signal(grid, spectrum, precision) / order < _SYMMETRIC_ABOVE * plain:
            cause = f"the particles' map does not have {symmetry} symmetry on RELION's axes"
            raise InputError("--symmetry", cause, "Check the group, or leave the option out")
    mean = filter_by_shell(grid, spectrum, precision)
    mean = _above_solvent(grid, grid.blurred(mean / grid.gridding_correction(), 0.02))
    distance = grid.distance()
    mean *= distance < (diameter or 1) / 2
    dark = bool((mean**3).sum() < 0)
    if dark:
        mean = -mean
    body = mean >= _SURFACE * np.quantile(mean[distance < 0.5], 0.998)
    body &= distance < (diameter or 1) / 2
    measured = np.clip(2 * np.quantile(distance[body], 0.995), 0.2, 1)
    return Outline(grid, body.astype(np.float32), diameter or float(measured), dark)


def _above_solvent(grid: Grid, volume: np.ndarray) -> np.ndarray:
    return volume - np.median(volume[(grid.distance() > 0.42) & (grid.distance() < 0.48)])


def _reconstruction(data: HeldChunks, grid: Grid, max_shell: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean's spectrum, and the precision of its noise."""
    n, band = len(data), Band.flat(grid.box, max_shell)
    sums, power = data.sum(
        passes.gradient,
        np.zeros((TERM_ROWS, n)),
        np.ones((1, n)),
        band=band,
        grid=grid,
        volumes=None,
    )
    (spectrum,), (weight,) = separated(sums, 1, 1)
    noise = np.maximum(power / n, 1e-9).astype(np.float32)[np.minimum(grid.shell(), max_shell)]
    return spectrum / np.maximum(weight, 1e-12), weight / (2 * noise)


def _signal(grid: Grid, spectrum: np.ndarray, precision: np.ndarray) -> float:
    """How much of the images a map explains, beyond the coarsest shells, which any blob does."""
    excess = precision * np.abs(spectrum) ** 2 - TRILINEAR_NOISE * (precision > 0)
    return float(excess[grid.frequency() > 4].sum())
