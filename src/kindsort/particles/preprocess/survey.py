"""What a sample of the images says of their size, contrast and noise."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import ndimage

from kindsort.engine import Engine
from kindsort.engine.device_arrays import PASS_NAMESPACE, constant, namespace, vecdot
from kindsort.particles.data.geometry import distance_from_centre, soft_edge
from kindsort.particles.data.particle_set import ParticleSet, row_ranges
from kindsort.particles.fourier.disc import Disc, half_disc
from kindsort.particles.preprocess.bad_pixels import mended
from kindsort.particles.preprocess.spectra import centred_spectra

RADIUS_RANGE = 0.12, 0.47
"""Of a disc that is found in the images, as shares of the box."""
_SAMPLE = 2000
_CHUNK_PIXELS = 2**20
_COARSE_BOX = 64


@dataclass(frozen=True)
class Survey:
    radius_pixels: float
    """Of the disc that holds a centred particle."""
    sign: int
    """1 for bright particles, -1 for dark ones."""
    noise_sigma: float
    """The typical image's noise level, to which every image is scaled."""
    noise: np.ndarray
    """(shells,) the background's power."""
    transfer: np.ndarray
    """(2, radii) distances in Fourier pixels, and the mean squared CTF at each."""


def survey_of(
    engine: Engine, particles: ParticleSet, radius_pixels: float | None, usual_sign: int = 1
) -> Survey:
    """Measure a sample spread over the set. A radius that is given is kept."""
    count, box = len(particles), particles.box
    sample = particles[np.linspace(0, count - 1, min(count, _SAMPLE)).astype(int)]
    chunks = [sample[rows] for rows in row_ranges(len(sample), images_per_chunk(box))]
    total, squares, noise_sigmas = engine.sum(_moments, chunks)
    mean, noise_sigma = total / len(sample), noise_sigmas / len(sample)
    found, sign = _outline(mean, squares / len(sample) - mean**2, len(sample))
    radius = radius_pixels or found * box
    power, squared_ctf = engine.sum(_spectra, chunks, radius=radius, noise_sigma=noise_sigma)
    disc = half_disc(box, box / 2)
    power = disc.shell_means(power) / len(sample)
    power[0] = power[1]  # levelling removed it
    noise = np.maximum(power, max(power.max() * 1e-5, noise_sigma**2 * 1e-3) or 1.0)
    radii, ring = thin_rings(disc)
    transfer = np.bincount(ring, squared_ctf) / np.bincount(ring) / len(sample)
    return Survey(
        radius, sign or usual_sign, float(noise_sigma), noise, np.stack([radii, transfer + 0.002])
    )


def contrast_sign(engine: Engine, particles: ParticleSet) -> int:
    """1 for bright particles, -1 for dark ones, and 0 if these few images cannot tell."""
    # Without a pixel size the CTF cannot be evaluated, and the sign does not need it.
    sign = survey_of(engine, replace(particles, ctf=None), None, usual_sign=0).sign
    if sign or len(particles) <= 4:
        return sign
    # Too few for a radial profile may still have a clear middle.
    images, distance = particles.read(), distance_from_centre(particles.box, 2) / particles.box
    excess = images[:, distance < 0.25].mean(1) - images[:, distance > 0.4].mean(1)
    return int(
        np.sign(excess.mean()) * (abs(excess.mean()) * len(images) ** 0.5 > 6 * excess.std())
    )


def thin_rings(disc: Disc, per_shell: int = 4) -> tuple[np.ndarray, np.ndarray]:
    """The radii of rings across which the CTF hardly changes, and each sample's ring."""
    return np.unique(
        np.rint(per_shell * np.hypot(disc.kx, disc.ky)) / per_shell, return_inverse=True
    )


def images_per_chunk(box: int) -> int:
    """Few enough that a chunk of whole images stays near the processor's cache."""
    return max(8, min(256, _CHUNK_PIXELS // box**2))


def levelled(images: np.ndarray, radius: float, noise_sigma: float) -> np.ndarray:
    """(n, box, box) images less the plane that fits their background, at one noise level, faded
    to zero at the edges."""
    return _flattened(images, radius, noise_sigma) * constant(
        namespace(images), _taper(images.shape[-1])
    )


def _flattened(images: np.ndarray, radius: float, noise_sigma: float) -> np.ndarray:
    fit, planes = (constant(namespace(images), one) for one in _planes(images.shape[-1], radius))
    flat = images.reshape(len(images), -1)
    flat = flat - flat[:, :1]  # raw counts would cost float32 its precision
    flat -= flat @ fit @ planes
    flat *= (noise_sigma / np.maximum(_noise_sigmas(images), noise_sigma * 1e-3 or 1.0))[:, None]
    return flat.reshape(images.shape)


@lru_cache(maxsize=4)
def _taper(box: int) -> np.ndarray:
    """Whitening would make a strong line of any step between opposite edges of the box."""
    ramp = soft_edge(np.abs(np.arange(box) - (box - 1) / 2), 0.42 * box, 0.08 * box)
    return np.outer(ramp, ramp).astype(np.float32)


def _noise_sigmas(images: np.ndarray) -> np.ndarray:
    """(n,) noise levels from the steps between pixels, to which a particle adds little."""
    rows = images[:, :: max(1, images.shape[-1] // 64)]
    steps = np.diff(rows).reshape(len(images), -1)
    return np.sqrt(vecdot(steps, steps) / (2 * steps.shape[1]))


def _background(box: int, radius: float) -> np.ndarray:
    return 1 - soft_edge(distance_from_centre(box, 2), min(radius, 0.42 * box), 0.1 * box)


@lru_cache(maxsize=4)
def _planes(box: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    weights = _background(box, radius).ravel()
    planes = np.vstack([np.ones(box**2), np.indices((box, box)).reshape(2, -1) / box - 0.5])
    fit = np.linalg.solve(planes * weights @ planes.T, planes * weights).T
    return fit.astype(np.float32), planes.astype(np.float32)


def _moments(particles: ParticleSet) -> tuple[np.ndarray, np.ndarray, float]:
    """Sums of small blurred copies of the images, of their squares, and of the noise levels."""
    images, box, xp = mended(particles.read()), particles.box, PASS_NAMESPACE.get()
    disc = half_disc(box, min(box / 2 - 1, 16))
    spectra = disc.transform(_flattened(images, box / 2, 1.0))
    spectra *= disc.shift_phases(xp.asarray(particles.origins_pixels - box // 2))
    spectra *= xp.asarray(np.exp(-(disc.kx**2 + disc.ky**2) / 128), np.float32)
    small = half_disc(_COARSE_BOX, disc.radius).inverse(spectra)
    small = np.fft.fftshift(small, (1, 2))
    return small.sum(0, float), (small**2).sum(0, float), float(_noise_sigmas(images).sum())


def _outline(mean: np.ndarray, variance: np.ndarray, count: int) -> tuple[float, int]:
    """The particle's radius as a share of the box, and its sign, or 0 if no particle shows."""
    ring = np.rint(distance_from_centre(_COARSE_BOX, 2)).astype(int)
    rings = np.arange(_COARSE_BOX // 2 - 1)
    outside = ring > rings[-1]
    area = np.bincount(ring.ravel())[rings]
    level = ndimage.mean(mean, ring, rings) - mean[outside].mean()
    # A halo of the other sign may cancel the particle's mass, but only further out.
    mass = np.cumsum(level * area)
    edge = np.abs(mass).argmax()
    error = np.sqrt(variance.mean() / count * 25 * area[: edge + 1].sum())
    if abs(mass[edge]) <= 6 * error:
        return 0.42, 0
    sign = int(np.sign(mass[edge]))
    level = sign * level[: edge + 1]
    radius = np.flatnonzero(level >= 0.1 * level.max())[-1]
    # The ends of a long particle hardly show in the mean, but do in the variance, unless
    # neighbours make the outside vary as much.
    excess = ndimage.mean(variance, ring, rings) - variance[outside].mean()
    if (
        np.average(excess[: radius + 1], weights=area[: radius + 1])
        > 0.1 * variance[outside].mean()
    ):
        radius = max(radius, np.flatnonzero(excess >= 0.3 * excess.max())[-1] * 0.9)
    return float(np.clip(1.25 * (radius + 0.5) / _COARSE_BOX, *RADIUS_RANGE)), sign


def _spectra(
    particles: ParticleSet, radius: float, noise_sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sums of the background's power and of the squared CTF."""
    disc = half_disc(particles.box, particles.box / 2)
    weights = _background(particles.box, radius)
    images = levelled(mended(particles.read()), radius, noise_sigma)
    images *= PASS_NAMESPACE.get().asarray(weights)
    spectra, ctf = centred_spectra(particles, disc, images)
    return (np.abs(spectra) ** 2).sum(0) / np.mean((weights * _taper(particles.box)) ** 2), (
        ctf**2
    ).sum(0)
