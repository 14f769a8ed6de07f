"""The particles' whitened transforms, held for many passes."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from kindsort.engine import Engine
from kindsort.engine.device_arrays import namespace
from kindsort.engine.held import HeldChunks
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.disc import Disc, half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices, kernels_for
from kindsort.particles.preprocess.scaling import scaled_spectra

_SAMPLE_FOR_NOISE = 1000
_LEAST_SHELLS_FOR_LEVEL = 16  # each image is scaled by its outer shells, which must be mostly noise


class Images(NamedTuple):
    """n particles, centred by their given origins. Each part of a sample has about unit noise."""

    values: np.ndarray
    """(n, m) complex64."""
    ctf: np.ndarray
    """(n, m) float32, times the whitening."""
    magnifications: np.ndarray
    """(n, 2, 2)."""

    def rows(self, rows: slice | np.ndarray, disc: Disc) -> Self:
        """Some of the particles, within a smaller disc."""
        samples = slice(len(disc))
        return type(self)(
            self.values[rows, samples], self.ctf[rows, samples], self.magnifications[rows]
        )

    def slices(self, disc: Disc, rotations: np.ndarray, shifts_pixels: np.ndarray) -> Slices:
        """A copy at (n, 3, 3) rotations, moved by (n, 2) additions to the origins."""
        xp, shape = namespace(self.values), (len(rotations), len(disc))
        values, ctf = xp.empty(shape, np.complex64), xp.empty(shape, np.float32)
        kernels_for(values).align(
            xp.ascontiguousarray(self.values),
            xp.ascontiguousarray(self.ctf),
            np.ones(len(disc), np.float32),
            disc.kx,
            disc.ky,
            (shifts_pixels * (2 * np.pi / disc.box)).astype(np.float32, order="C"),
            np.ones(len(rotations), np.float32),
            values,
            ctf,
        )
        axes = rotations.copy()
        axes[:, :2] = self.magnifications.transpose(0, 2, 1) @ axes[:, :2]
        return Slices(values, ctf, axes, disc.kx, disc.ky)


def predicted(slices: Slices, grid: Grid, volumes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(n, m) what interleaved volumes, in (n, k) shares, would give in place of these images."""
    values = namespace(volumes).zeros(slices.values.shape, np.complex64)
    replace(slices, values=values).subtract(grid, volumes, -shares)
    return values


@dataclass(frozen=True)
class Whitening:
    """All the images' power is taken for noise, so that no misfit can count for much."""

    box: int
    max_shell: int
    weights: np.ndarray
    """(m,) for the samples of the disc."""
    transfer: np.ndarray
    """(m,) the root mean square of the whitened CTF."""
    sign: int = 1
    """-1 makes dark particles bright."""

    @classmethod
    def of(cls, engine: Engine, particles: ParticleSet, max_shell: int) -> Self:
        """Measured on a sample spread over the set."""
        sample = spread_sample(particles, _SAMPLE_FOR_NOISE)
        power, squared_ctf = engine.sum(_powers, _chunks(sample), max_shell=max_shell)
        disc = half_disc(particles.box, max_shell)
        noise = disc.shell_means(power) / (2 * len(sample))
        # What a filter has emptied is not raised again, and normalisation has changed the mean.
        weights = (disc.shell > 0) / np.sqrt(noise + 1e-3 * np.median(noise) + 1e-30)[disc.shell]
        transfer = weights * np.sqrt(squared_ctf / len(sample) + 1e-4)
        return cls(particles.box, max_shell, weights, transfer)

    def held(self, engine: Engine, particles: ParticleSet) -> HeldChunks:
        """The particles as chunks of `Images`."""
        return HeldChunks.of(engine, _whitened, _chunks(particles), whitening=self)

    def gathered(self, engine: Engine, particles: ParticleSet, max_shell: int) -> Images:
        """A small set in one piece, on the host, out to a coarser limit."""
        parts = engine.map(_coarse, _chunks(particles), whitening=self, max_shell=max_shell)
        return Images(*map(np.concatenate, zip(*parts, strict=True)))


def spread_sample(particles: ParticleSet, count: int) -> ParticleSet:
    """At most `count` particles, evenly spaced through the set."""
    return particles[np.linspace(0, len(particles) - 1, min(count, len(particles))).astype(int)]


def _chunks(particles: ParticleSet) -> list[ParticleSet]:
    """Large enough to outweigh the volumes that come with each, whatever the thread count."""
    size = int(np.clip(len(particles) // 8, 250, 2000))
    return [particles[rows] for rows in row_ranges(len(particles), size)]


def _spectra(particles: ParticleSet, max_shell: int) -> tuple[np.ndarray, np.ndarray]:
    box = particles.box
    wider = half_disc(box, max(max_shell, min(_LEAST_SHELLS_FOR_LEVEL, box // 2)))
    values, ctf = scaled_spectra(particles, wider)
    samples = slice(len(half_disc(box, max_shell)))
    return values[:, samples], ctf[:, samples]


def _powers(particles: ParticleSet, *, max_shell: int) -> tuple[np.ndarray, np.ndarray]:
    values, ctf = _spectra(particles, max_shell)
    return (np.abs(values) ** 2).sum(0, float), (ctf**2).sum(0, float)


def _whitened(particles: ParticleSet, *, whitening: Whitening) -> Images:
    values, ctf = _spectra(particles, whitening.max_shell)
    weights = namespace(values).asarray(whitening.weights.astype(np.float32))
    magnifications = particles.magnifications
    if magnifications is None:
        magnifications = np.tile(np.eye(2), (len(particles), 1, 1))
    return Images(values * (weights * whitening.sign), ctf * weights, magnifications.astype(float))


def _coarse(particles: ParticleSet, *, whitening: Whitening, max_shell: int) -> Images:
    images = _whitened(particles, whitening=whitening)
    return Images(
        *(p.copy() for p in images.rows(slice(None), half_disc(whitening.box, max_shell)))
    )
