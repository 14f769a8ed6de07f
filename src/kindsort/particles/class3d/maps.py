"""Each class's map, half maps and Fourier shell correlation, from the full-size images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from kindsort.engine import Engine
from kindsort.engine.device_arrays import PASS_NAMESPACE
from kindsort.engine.memory import DiskArray
from kindsort.particles.class3d.chunks import chunk_size
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.correlation import shell_correlation
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.inversion import HalfSums, masked_spectrum, shells_of
from kindsort.particles.fourier.simd import LANES
from kindsort.particles.fourier.slices import Slices, empty_sums
from kindsort.particles.preprocess.scaling import batches
from kindsort.particles.preprocess.spectra import centred_spectra, slice_axes

FSC_THRESHOLD = 0.143
_SAMPLES_AT_ONCE = 2**22


@dataclass(frozen=True)
class ClassMap:
    """Maps are (box, box, box) and unfiltered. Those on disk are read anew at each use."""

    volumes: Sequence[np.ndarray | DiskArray]
    """The two half maps, and the whole."""
    fsc: np.ndarray
    """(box // 2 + 1,) between the halves, inside a sphere, by Fourier pixel."""

    @property
    def whole(self) -> np.ndarray:
        return np.asarray(self.volumes[2])

    @property
    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        return np.asarray(self.volumes[0]), np.asarray(self.volumes[1])

    @property
    def resolved_shell(self) -> int:
        """The last shell before the correlation first falls below the threshold."""
        return max(int(np.append(self.fsc[1:] < FSC_THRESHOLD, True).argmax()), 1)


def full_grid(box: int, symmetry: str = "C1") -> Grid:
    """The grid of the full-size maps."""
    # Padding lessens the interpolation's errors, but a large box cannot afford it.
    padded = 2 * fft.next_fast_len(-(-3 * box // 4)) if box <= 160 else box + box % 2
    return Grid(box, padded, padded / box, symmetry)


def sums_bytes(grid: Grid) -> int:
    """Of one class's back-projection."""
    return 4 * LANES * math.prod(grid.spectrum_shape)


def inversion_bytes(grid: Grid) -> int:
    """To make one map from those sums, or to back-project into them: two volumes, and scratch."""
    return max(8 * grid.size**3 + 2**25, 20 * _SAMPLES_AT_ONCE)


def reconstruct(
    engine: Engine, classes: Sequence[ParticleSet], *, symmetry: str, diameter: float, sign: int
) -> list[ClassMap]:
    """Direct Fourier inversion of each class at its given poses, times `sign`.

    `diameter`, in box widths, is that of the sphere for the FSC. The maps lie on disk unless
    memory has plenty of room for them.
    """
    box, chunk = classes[0].box, chunk_size(sum(map(len, classes)))
    grid, maps_bytes = full_grid(box, symmetry), 3 * len(classes) * 4 * box**3
    in_memory = 2 * maps_bytes + 3 * sums_bytes(grid) < engine.free_bytes
    kept_bytes = maps_bytes if in_memory else 0

    def volumes_of(particles: ParticleSet) -> list:
        sums = HalfSums(grid, _half_sums(engine, particles, grid, chunk, kept_bytes))

        def volume_of(halves: tuple[int, ...]) -> np.ndarray | DiskArray:
            volume = sums.inverted(halves, sign)
            return volume if in_memory else engine.on_disk(volume)

        shared_bytes = kept_bytes + sums_bytes(grid)
        with engine.using(bytes_per_call=inversion_bytes(grid), shared_bytes=shared_bytes):
            return engine.map_threads(volume_of, [(0,), (1,), (0, 1)])

    def fsc_of(halves: list) -> np.ndarray:
        with engine.using(bytes_per_call=12 * box**3, shared_bytes=kept_bytes):
            first, second = engine.map_threads(
                lambda half: masked_spectrum(np.asarray(half), diameter * box / 2), halves
            )
        return shell_correlation(first, second, shells_of(box))[: box // 2 + 1]

    return [ClassMap(volumes, fsc_of(volumes[:2])) for volumes in map(volumes_of, classes)]


def _half_sums(
    engine: Engine, particles: ParticleSet, grid: Grid, chunk: int, kept_bytes: int
) -> np.ndarray:
    """The two half sets' spectra and weights, in the kernels' layout."""
    if not len(particles):
        return empty_sums(grid, 2, 2)
    call_bytes = sums_bytes(grid) + 20 * _SAMPLES_AT_ONCE
    if engine.free_bytes - kept_bytes < 2 * call_bytes:  # no room for a total beside a part
        parts = [particles]
    else:
        pairs = max(round(len(particles) / (4 * chunk)), 1)  # an odd part would run alone
        size = -(-len(particles) // (2 * pairs))
        parts = [particles[rows] for rows in row_ranges(len(particles), size)]
    with engine.using(bytes_per_call=call_bytes, shared_bytes=kept_bytes):
        return engine.sum(_backproject_halves, parts, grid=grid)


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
        rotations = slice_axes(part)
        member = np.eye(2)[part.halves]
        Slices(values, ctf, rotations, disc.kx, disc.ky).add_to(sums, grid, member, member)
    return sums
