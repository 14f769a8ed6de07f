"""The transforms of centred particles, with their CTFs."""

import numpy as np

from kindsort.engine.device_arrays import namespace
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.disc import Disc


def centred_spectra(particles: ParticleSet, disc: Disc) -> tuple[np.ndarray, np.ndarray]:
    """(n, m) transforms of the centred particles, and the (n, m) CTF that they carry."""
    values = disc.transform(particles.read())
    xp = namespace(values)
    values *= disc.shift_phases(xp.asarray(particles.origins_pixels - particles.box // 2))
    if particles.ctf is None:
        return values, xp.ones(values.shape, np.float32)
    assert particles.pixel_size_angstrom
    width = particles.box * particles.pixel_size_angstrom
    ctf = particles.ctf.evaluate(disc.kx / width, disc.ky / width, xp)
    if (twice := particles.ctf.premultiplied).any():
        # Dividing makes the noise smooth again; near the zeros nothing is left to recover.
        inverse = ctf[twice] / (ctf[twice] ** 2 + 1e-4)
        values[twice] *= inverse
        ctf[twice] *= ctf[twice] * inverse
    return values, ctf
