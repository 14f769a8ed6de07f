"""Each class's map, half maps and Fourier shell correlation, from the full-size images."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from kindsort.engine import Engine
from kindsort.engine.device_arrays import PASS_NAMESPACE
from kindsort.particles.fourier import half_disc
from kindsort.particles.geometry import distance_from_centre, rotation_matrices, soft_edge
from kindsort.particles.particle_set import ParticleSet, row_ranges
from kindsort.particles.slices.grid import Grid
from kindsort.particles.slices.slices import Slices, empty_sums, separated
from kindsort.particles.states.chunks import batches, chunk_size

FSC_THRESHOLD = 0.143
_SAMPLES_AT_ONCE = 2**22


@dataclass(frozen=True)
class ClassMap:
    whole: np.ndarray
    """(box, box, box), unfiltered."""
    halves: tuple[np.ndarray, np.ndarray]
    fsc: np.ndarray
    """(box // 2 + 1,) between the halves, inside a sphere, by Fourier pixel."""

    @property
    def resolved_shell(self) -> int:
        """The last shell before the correlation first falls below the threshold."""
        return max(int(np.append(self.fsc[1:] < FSC_THRESHOLD, True).argmax()), 1)


def reconstruct(
    engine: Engine, particles: ParticleSet, *, size: int, symmetry: str, diameter: float, sign: int
) -> ClassMap:
    """Direct Fourier inversion at the given poses, times `sign`, for one class of a set of `size`.

    `diameter`, in box widths, is that of the sphere for the FSC.
    """
    box = particles.box
    # Padding lessens the interpolation's errors, but a large box cannot afford it.
    padded = 2 * fft.next_fast_len(-(-3 * box // 4)) if box <= 160 else box + box % 2
    grid = Grid(box, padded, padded / box, symmetry)
    pairs = max(round(len(particles) / (4 * chunk_size(size))), 1)  # an odd part would run alone
    parts = [
        particles[rows] for rows in row_ranges(len(particles), -(-len(particles) // (2 * pairs)))
    ]
    sums = empty_sums(grid, 2, 2)  # takes no memory until it is written to
    if parts:
        with engine.sparingly(sums.nbytes + 16 * _SAMPLES_AT_ONCE):
            sums = engine.sum(_backproject_halves, parts, grid=grid)
    spectra, weights = separated(sums, 2, 2)
    del sums
    radius = distance_from_centre(box, 3) / box
    # The corners hold nothing but noise, which the correction for the fading would raise.
    inside = soft_edge(radius, 0.5, 3 / box) * sign
    floor = grid.shell_sums(weights[0] + weights[1]) / np.bincount(grid.shell().ravel())
    floor = np.maximum(floor[np.minimum(np.arange(len(floor)), box // 2 - 1)] / 1000, 1e-12)
    floor = floor.astype(np.float32)[grid.shell()]
    floor[grid.frequency() >= box / 2] = np.inf  # only the fringes of samples reach there

    def invert(halves: slice) -> np.ndarray:
        volume = grid.inverse(spectra[halves].sum(0) / np.maximum(weights[halves].sum(0), floor))
        volume -= volume.mean(
            where=grid.distance() > 0.5
        )  # the solvent, whatever the images' level
        return grid.cropped(volume / grid.fading()) * inside

    whole, first, second = engine.here(invert, (slice(0, 2), slice(0, 1), slice(1, 2)))
    sphere = soft_edge(radius, diameter / 2, 0.06)
    return ClassMap(whole, (first, second), shell_correlation(first * sphere, second * sphere))


def shell_correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The FSC of two cubic maps, out to Nyquist."""
    grid = Grid(len(first), len(first), 1)
    a, b = grid.forward(first), grid.forward(second)
    cross, own, other = (grid.shell_sums((x * y.conj()).real) for x, y in ((a, b), (a, a), (b, b)))
    return (cross / np.maximum(np.sqrt(own * other), 1e-300))[: len(first) // 2 + 1]


def _backproject_halves(particles: ParticleSet, *, grid: Grid) -> np.ndarray:
    assert particles.angles_degrees is not None
    disc, xp = half_disc(grid.box, grid.box / 2), PASS_NAMESPACE.get()
    sums = empty_sums(grid, 2, 2, xp)
    for rows in row_ranges(len(particles), _SAMPLES_AT_ONCE // len(disc)):
        part = particles[rows]
        values = xp.empty((len(part), len(disc)), np.complex64)
        ctf = xp.empty(values.shape, np.float32)
        for batch in batches(part):
            values[batch], ctf[batch] = part[batch].spectra(disc)
        rotations = rotation_matrices(particles.angles_degrees[rows])
        member = np.eye(2)[part.halves]
        Slices(values, ctf, rotations, disc.kx, disc.ky).add_to(sums, grid, member, member)
    return sums
