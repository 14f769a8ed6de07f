"""Each class's map, half maps and Fourier shell correlation, from the full-size images."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import call

import numpy as np
from scipy import fft

from kindsort.engine import Engine
from kindsort.engine.device_arrays import PASS_NAMESPACE
from kindsort.particles.class3d.chunks import batches, chunk_size
from kindsort.particles.data.geometry import distance_from_centre, rotation_matrices, soft_edge
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.correlation import shell_correlation
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices, empty_sums, separated
from kindsort.particles.preprocess.spectra import centred_spectra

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
    engine: Engine, classes: Sequence[ParticleSet], *, symmetry: str, diameter: float, sign: int
) -> list[ClassMap]:
    """Direct Fourier inversion of each class at its given poses, times `sign`.

    `diameter`, in box widths, is that of the sphere for the FSC.
    """
    box, chunk = classes[0].box, chunk_size(sum(map(len, classes)))
    # Padding lessens the interpolation's errors, but a large box cannot afford it.
    padded = 2 * fft.next_fast_len(-(-3 * box // 4)) if box <= 160 else box + box % 2
    grid = Grid(box, padded, padded / box, symmetry)
    # The corners hold nothing but noise, which the gridding correction would amplify.
    edges = [(box / 2, 3), (diameter * box / 2, 0.06 * box)]
    inside, sphere = engine.map_threads(
        lambda edge: soft_edge(distance_from_centre(box, 3), *edge), edges
    )
    inside *= sign * grid.density / grid.cropped(grid.gridding_correction())
    return [
        _class_map(engine, grid, *_half_sums(engine, particles, grid, chunk), inside, sphere)
        for particles in classes
    ]


def _half_sums(
    engine: Engine, particles: ParticleSet, grid: Grid, chunk: int
) -> tuple[np.ndarray, np.ndarray]:
    """The two half sets' spectra and weights."""
    pairs = max(round(len(particles) / (4 * chunk)), 1)  # an odd part would run alone
    parts = [
        particles[rows] for rows in row_ranges(len(particles), -(-len(particles) // (2 * pairs)))
    ]
    sums = empty_sums(grid, 2, 2)  # takes no memory until it is written to
    if parts:
        with engine.using(bytes_per_call=sums.nbytes + 16 * _SAMPLES_AT_ONCE):
            sums = engine.sum(_backproject_halves, parts, grid=grid)
    return separated(sums, 2, 2)


def _class_map(
    engine: Engine,
    grid: Grid,
    spectra: np.ndarray,
    weights: np.ndarray,
    inside: np.ndarray,
    sphere: np.ndarray,
) -> ClassMap:
    box, some = grid.box, (slice(None, None, max(grid.size // 64, 1)),) * 3
    floor = grid.shell_sums(weights[0] + weights[1]) / grid.shell_sizes()
    floor = np.maximum(floor[np.minimum(np.arange(len(floor)), box // 2 - 1)] / 1000, 1e-12)
    floor = floor.astype(np.float32)[grid.shell()]
    floor[grid.frequency() >= box / 2] = np.inf  # beyond Nyquist, only interpolation tails fall
    solvent = sum(x**2 for x in np.ix_(*[grid.positions()[0][some[0]]] * 3)) > 0.25

    def invert(spectrum: np.ndarray, weight: np.ndarray) -> np.ndarray:
        volume = grid.inverse(spectrum * (1 / np.maximum(weight, floor)))
        volume -= volume[some][solvent].mean()  # set the solvent to zero
        return grid.cropped(volume) * inside

    def half(index: int) -> tuple[np.ndarray, np.ndarray]:
        volume = invert(spectra[index], weights[index])
        return volume, grid.forward(volume * sphere)

    halves, (first, second) = zip(*engine.map_threads(half, (0, 1)), strict=True)
    whole, fsc = engine.map_threads(
        call,
        [
            lambda: invert(spectra.sum(0), weights.sum(0)),
            lambda: shell_correlation(first, second, Grid(box, box, 1).shell()),
        ],
    )
    return ClassMap(whole, halves, fsc[: box // 2 + 1])


def _backproject_halves(particles: ParticleSet, *, grid: Grid) -> np.ndarray:
    assert particles.angles_degrees is not None
    disc, xp = half_disc(grid.box, grid.box / 2), PASS_NAMESPACE.get()
    sums = empty_sums(grid, 2, 2, xp)
    for rows in row_ranges(len(particles), _SAMPLES_AT_ONCE // len(disc)):
        part = particles[rows]
        values = xp.empty((len(part), len(disc)), np.complex64)
        ctf = xp.empty(values.shape, np.float32)
        for batch in batches(part):
            values[batch], ctf[batch] = centred_spectra(part[batch], disc)
        rotations = rotation_matrices(particles.angles_degrees[rows])
        member = np.eye(2)[part.halves]
        Slices(values, ctf, rotations, disc.kx, disc.ky).add_to(sums, grid, member, member)
    return sums
