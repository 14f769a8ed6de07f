"""The transforms of centred particles, with their CTFs and the planes that they are slices on."""

from typing import Any

import numpy as np

from kindsort.engine.device_arrays import namespace
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.disc import Disc
from kindsort.particles.preprocess.bad_pixels import mended


def centred_spectra(
    particles: ParticleSet, disc: Disc, images: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """(n, m) transforms of the centred particles, and the (n, m) CTF that they carry.

    `images` are theirs, if those have been read and mended already.
    """
    values = disc.transform(mended(particles.read()) if images is None else images)
    xp = namespace(values)
    values *= disc.shift_phases(xp.asarray(particles.origins_pixels - particles.box // 2))
    if particles.inverted is not None:
        values *= xp.asarray(np.where(particles.inverted, -1, 1).astype(np.float32))[:, None]
    if particles.ctf is None:
        return values, xp.ones(values.shape, np.float32)
    ctf = ctf_on(particles, disc, xp)
    if (twice := particles.ctf.premultiplied).any():
        # Dividing makes the noise smooth again; near the zeros nothing is left to recover.
        inverse = ctf[twice] / (ctf[twice] ** 2 + 1e-4)
        values[twice] *= inverse
        ctf[twice] *= ctf[twice] * inverse
    return values, ctf


def ctf_on(particles: ParticleSet, disc: Disc, xp: Any = np) -> np.ndarray:
    """(n, m) values at the disc's samples, under each particle's magnification."""
    assert particles.ctf is not None and particles.pixel_size_angstrom
    ctf = particles.ctf
    if particles.magnifications is not None:
        ctf = ctf.magnified(particles.magnifications)
    width = particles.box * particles.pixel_size_angstrom
    return ctf.evaluate(disc.kx / width, disc.ky / width, xp)


def slice_axes(particles: ParticleSet) -> np.ndarray:
    """(n, 3, 3) `rotation_matrices` whose first two rows also carry the magnification."""
    assert particles.angles_degrees is not None
    axes = rotation_matrices(particles.angles_degrees)
    if particles.magnifications is not None:
        axes[:, :2] = particles.magnifications.transpose(0, 2, 1) @ axes[:, :2]
    return axes
