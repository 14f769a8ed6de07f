"""Particles prepared once, and brought into register for each pass."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kindsort.engine import Engine
from kindsort.engine.device_arrays import PASS_NAMESPACE, batch_size, namespace
from kindsort.engine.held import HeldChunks
from kindsort.particles.class3d.terms import CONTRAST, ROTATION, SHIFT
from kindsort.particles.data.geometry import rotated, rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.slices import Slices, kernels_for
from kindsort.particles.preprocess.spectra import centred_spectra

_USUAL_EXCESS = 2
_SAMPLES_IN_CHUNK = 2**23  # 100 MB
_PIXELS_AT_ONCE = 2**19


class Chunk(NamedTuple):
    """Centred transforms of n particles within the working band."""

    values: np.ndarray
    """(n, m) complex64."""
    ctf: np.ndarray
    """(n, m) float32."""
    rotations: np.ndarray
    """(n, 3, 3)."""


@dataclass(frozen=True)
class Band:
    """The samples that a pass looks at, and their weights."""

    box: int
    max_shell: int
    """The resolution limit, in Fourier pixels."""
    weights: np.ndarray
    """For each shell. Whitening gives the real and imaginary parts of the noise unit variance."""

    @classmethod
    def flat(cls, box: int, max_shell: int) -> Self:
        """Equal weights, but none for the images' mean level, which normalisation has changed."""
        return cls(box, max_shell, np.minimum(np.arange(max_shell + 1.0), 1))

    def slices(self, chunk: Chunk, nuisances: np.ndarray) -> Slices:
        """A weighted copy of a chunk, with corrected poses and its contrast in the CTF."""
        disc, n = half_disc(self.box, self.max_shell), len(chunk.values)
        kx, ky, xp = disc.kx, disc.ky, namespace(chunk.values)
        values, ctf = xp.empty((n, len(kx)), np.complex64), xp.empty((n, len(kx)), np.float32)
        kernels_for(values).align(
            chunk.values,
            chunk.ctf,
            self.weights[disc.shell].astype(np.float32),
            kx,
            ky,
            (-nuisances[SHIFT].T).astype(np.float32, order="C"),
            (1 + nuisances[CONTRAST]).astype(np.float32),
            values,
            ctf,
        )
        return Slices(values, ctf, rotated(chunk.rotations, nuisances[ROTATION].T), kx, ky)


def chunk_size(count: int) -> int:
    """Large enough to outweigh the volume that each chunk returns, whatever the thread count."""
    return int(np.clip(-(-count // 8), 250, 5000))


def prepared(engine: Engine, particles: ParticleSet, max_shell: int) -> HeldChunks:
    """The particles' transforms out to a resolution limit in Fourier pixels."""
    most = _SAMPLES_IN_CHUNK // len(half_disc(particles.box, max_shell))
    rows = row_ranges(len(particles), min(chunk_size(len(particles)), most))
    return HeldChunks.of(engine, _prepare, [particles[r] for r in rows], max_shell=max_shell)


def batches(particles: ParticleSet) -> list[slice]:
    """Runs of particles small enough to stay in cache while they are read and transformed."""
    return row_ranges(len(particles), batch_size(_PIXELS_AT_ONCE) // particles.box**2)


def _prepare(particles: ParticleSet, *, max_shell: int) -> Chunk:
    """Read, transform and crop, and scale each image to the same noise level."""
    assert particles.angles_degrees is not None
    disc, xp = half_disc(particles.box, max_shell), PASS_NAMESPACE.get()
    values = xp.empty((len(particles), len(disc)), np.complex64)
    ctf = xp.empty(values.shape, np.float32)
    for rows in batches(particles):
        part, ctf[rows] = centred_spectra(particles[rows], disc)
        # The outer samples are nearly all noise, unless a low-pass filter has emptied them.
        outer, whole = (part[:, start:].view(np.float32) for start in (len(disc) // 4, 1))
        powers = [np.einsum("nm,nm->n", parts, parts) / parts.shape[1] for parts in (outer, whole)]
        level = np.sqrt(np.maximum(powers[0], powers[1] / 30))
        blank = level <= 1e-6 * np.abs(part[:, 0])
        values[rows] = part * (1 / np.where(blank, np.inf, level))[:, None]
        ctf[rows][blank] = 0
    # Ice and edges are strong at low frequencies, and a few such images would lead every component.
    power = np.abs(values[:, 1 : max(len(disc) // 8, 20)]) ** 2
    excess = (power / (np.median(power, axis=0) + 1e-30)).mean(1)
    weights = np.minimum(_USUAL_EXCESS * np.median(excess) / (excess + 1e-30), 1)
    parts = values.view(np.float32)
    parts *= weights[:, None]
    ctf *= weights[:, None]
    return Chunk(values, ctf, rotation_matrices(particles.angles_degrees))
