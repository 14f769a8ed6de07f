"""Particles prepared once, and brought into register for each pass."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from kindsort.engine import Engine
from kindsort.engine.device_arrays import namespace
from kindsort.engine.held import HeldChunks
from kindsort.particles.class3d.terms import CONTRAST, ROTATION, SHIFT
from kindsort.particles.data.geometry import rotated
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.slices import Slices, kernels_for
from kindsort.particles.preprocess.scaling import scaled_spectra
from kindsort.particles.preprocess.spectra import slice_axes

_SAMPLES_IN_CHUNK = 2**23  # 100 MB


class Chunk(NamedTuple):
    """Centred transforms of n particles within the resolution limit."""

    values: np.ndarray
    """(n, m) complex64, with any phase flipping undone."""
    ctf: np.ndarray
    """(n, m) float32; zero for a blank image."""
    rotations: np.ndarray
    """(n, 3, 3) from `slice_axes`."""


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


@dataclass(frozen=True)
class PreparedSet:
    """Some of the input's particles, with their `Chunk`s."""

    data: HeldChunks
    particles: ParticleSet
    rows: np.ndarray
    """(n,) their places in the input."""
    max_shell: int

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width_angstrom(self) -> float:
        assert self.particles.pixel_size_angstrom
        return self.particles.box * self.particles.pixel_size_angstrom

    def subset(self, chosen: np.ndarray) -> Self:
        """Those for which the (n,) booleans are true."""
        if chosen.all():
            return self
        rows = np.flatnonzero(chosen)
        data = self.data.subset(_rows_of, chosen)
        return replace(self, data=data, particles=self.particles[rows], rows=self.rows[rows])

    def image_halves(self) -> np.ndarray:
        """(2, n) ones and zeros that halve the set at random, keeping an image's rows together.

        The table's half sets may differ in a systematic way.
        """
        return np.eye(2)[:, (self._lots() * 2**20).astype(int) % 2]

    def sampled(self, count: float, from_each_group: int = 0) -> np.ndarray:
        """(n,) booleans that draw about this many rows at random, keeping an image's together."""
        groups = self.particles.optics_groups
        odds = np.maximum(count / len(self), from_each_group / np.bincount(groups)[groups])
        return self._lots() < odds

    def _lots(self) -> np.ndarray:
        # A common seed might be the very one that made a simulated set's groups or states.
        ids = self.particles.image_ids
        return np.random.default_rng(list(b"kindsort")).random(ids.max() + 1)[ids]

    def blanks(self) -> np.ndarray:
        """(n,) whether each image is of one value."""
        return self.data.join(_largest_ctf) == 0


def chunk_size(count: int) -> int:
    """Large enough to outweigh the volume that each chunk returns, whatever the thread count."""
    return int(np.clip(-(-count // 8), 250, 5000))


def prepared(engine: Engine, particles: ParticleSet, max_shell: int) -> PreparedSet:
    """The particles' transforms out to a resolution limit in Fourier pixels."""
    most = _SAMPLES_IN_CHUNK // len(half_disc(particles.box, max_shell))
    rows = row_ranges(len(particles), min(chunk_size(len(particles)), most))
    data = HeldChunks.of(engine, chunk_of, [particles[r] for r in rows], max_shell=max_shell)
    return PreparedSet(data, particles, np.arange(len(particles)), max_shell)


def chunk_of(particles: ParticleSet, *, max_shell: int) -> Chunk:
    values, ctf = scaled_spectra(particles, half_disc(particles.box, max_shell))
    return Chunk(values, ctf, slice_axes(particles))


def _rows_of(chunk: Chunk, chosen: np.ndarray) -> Chunk:
    rows = np.flatnonzero(chosen)
    return Chunk(chunk.values[rows], chunk.ctf[rows], chunk.rotations[rows])


def _largest_ctf(chunk: Chunk) -> np.ndarray:
    return np.abs(chunk.ctf[:, :32]).max(1)
