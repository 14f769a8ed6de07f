"""What differs between optics groups and between micrographs, measured and taken out.

Each is a way in which whole sets of images differ, and so would pass for states: the envelope, the
contrast at low frequencies, the magnification, and the noise.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from kindsort.engine.device_arrays import namespace
from kindsort.learn.shrinkage import shrunk_means
from kindsort.particles.class3d import passes, tuning
from kindsort.particles.class3d.chunks import Band, Chunk, PreparedSet
from kindsort.particles.class3d.comparison import RingComparison, rings
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.derivatives import magnification_derivative
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import interleaved, projectable

log = logging.getLogger(__name__)

_PARTICLES_FOR_NOISE = 2000


@dataclass(frozen=True)
class Calibration:
    """For n particles and the b rings of a `RingComparison`."""

    knots: tuple[float, ...]
    gains: np.ndarray
    """(b, n) of the signal."""
    noise: np.ndarray
    """(b, n) the noise's power, relative to the set's."""
    floor: np.ndarray
    """(b,) a sample's relative noise is floor + slope * CTF^2."""
    slope: np.ndarray
    magnifications: np.ndarray
    """(n,)."""

    @property
    def change(self) -> float:
        """About the largest relative change that it makes to the whitened images or their model."""
        changes = [self.gains - 1, (self.noise - 1) / 2, (self.floor - 1) / 5]
        changes.append((self.magnifications - 1) * tuning.STARTING_CYCLES)
        return max(float(np.sqrt(np.mean(change**2))) for change in changes)


def micrographs_of(particles: ParticleSet) -> np.ndarray:
    """(n,) labels of the images that are calibrated together."""
    if (within := particles.likely_micrographs()) is None:
        return particles.optics_groups
    labels = np.unique(particles.optics_groups * len(within) + within, return_inverse=True)[1]
    # The mean of a few particles would follow their states.
    images = np.unique(particles.image_ids, return_index=True)[1]
    large = np.bincount(labels[images])[labels] >= tuning.FEWEST_IN_MICROGRAPH
    return np.where(large, labels, labels.max() + 1 + particles.optics_groups)


def measure_calibration(
    prepared: PreparedSet, state: ModelState, comparison: RingComparison, trusted: np.ndarray
) -> Calibration:
    """From the (n,) `trusted` particles, for all."""
    particles, knots = prepared.particles, tuple(comparison.knots)
    levels = particles.optics_groups, micrographs_of(particles)

    def effects(values: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """(d, n) the groups' offsets from the mean, and then the micrographs' from those."""
        precisions = precisions * trusted
        mean = np.average(values, 1, precisions + 1e-30)[:, None]
        total = np.zeros_like(values)
        for labels in levels:
            total += shrunk_means(values - mean - total, precisions, labels)
        return total

    norm = comparison.norm + 1e-9
    scale = np.maximum((comparison.cross @ trusted) / (norm @ trusted), 0.1)[:, None]
    by_ring, precisions = comparison.cross / (scale * norm), scale**2 * norm
    contrasts = np.average(by_ring, 0, precisions)
    # Particles differ by more than their noise, in state and in contrast.
    scatter = _variance_within(contrasts[trusted], levels[1][trusted]) + 1 / precisions.sum(0) / 10
    gains = 1 + effects(contrasts[None], 1 / scatter[None])
    gains = gains + effects(by_ring - contrasts, 1 / (1 / precisions + 0.01))
    sizes = np.broadcast_to(comparison.sizes[:, None], norm.shape)
    logs = np.log(np.maximum(comparison.residuals, 1e-3))
    noise = np.exp(effects(logs, 1 / (2 / sizes + 0.01)))
    noise *= comparison.excess * np.mean(1 / comparison.excess)
    magnifications = np.ones(len(prepared))
    if np.ptp(levels[1]):
        changes, information = _magnification_changes(prepared, state)
        magnifications += np.clip(effects(changes[None], information[None])[0], -0.05, 0.05)
    floor, slope = _noise_through_ctf(prepared, state, knots, trusted)
    log.info(
        "By group and micrograph, gains vary by %s, noise by %s and magnification by %.2f%%",
        *(gains.std(1).round(2), noise.std(1).round(2), 100 * magnifications.std()),
    )
    log.info("Shares of the noise that do not pass through the CTF: %s", floor.round(2))
    return Calibration(knots, np.clip(gains, 0.1, 4), noise, floor, slope, magnifications)


def calibrated(prepared: PreparedSet, calibration: Calibration) -> PreparedSet:
    """With like noise in every sample of a shell, and with the gains in the CTFs."""
    particles, c = prepared.particles, calibration
    weights = rings(particles.box, prepared.max_shell, c.knots)[::2].T.copy()
    weights[0, 0] = 1
    per_particle = c.gains, c.noise, c.magnifications
    shared = {"weights": weights, "floor": c.floor @ weights, "slope": c.slope @ weights}
    data = prepared.data.derive(_calibrate, *per_particle, **shared)
    return replace(prepared, data=data, particles=particles.magnified(c.magnifications))


def _variance_within(values: np.ndarray, labels: np.ndarray) -> float:
    means = np.bincount(labels, values) / np.maximum(np.bincount(labels), 1)
    return float(np.sum((values - means[labels]) ** 2) / (len(values) - len(np.unique(labels))))


def _magnification_changes(prepared: PreparedSet, state: ModelState) -> np.ndarray:
    """(2, n) each image's size relative to the map's, less one, and the precision of that."""
    grid = state.grid
    volumes = [projectable(grid, state.mean), magnification_derivative(grid, state.mean)]
    shared = {"band": state.band, "grid": grid, "volumes": interleaved(volumes)}
    y_mean, y_size, mean, both, size = prepared.data.join(
        _size_products, state.nuisances.values, **shared
    ).astype(float)
    information = np.maximum(size - both**2 / (mean + 1e-30), 1e-9)
    return np.stack([(y_size - y_mean * both / (mean + 1e-30)) / information, information])


def _noise_through_ctf(
    prepared: PreparedSet, state: ModelState, knots: tuple[float, ...], trusted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress the residuals' power on the squared CTF within each shell, pooled by ring."""
    band = replace(state.band, weights=np.ones(state.max_shell + 1))
    shared = {"grid": state.grid, "volumes": interleaved([projectable(state.grid, state.mean)])}
    chosen = trusted & prepared.sampled(_PARTICLES_FOR_NOISE)
    count, x, y, xx, xy = prepared.subset(chosen).data.sum(
        _noise_moments, state[chosen].nuisances.values, band=band, **shared
    )
    shells = np.arange(state.max_shell + 1)
    mean = x / count + 1e-12
    variance = np.maximum(xx / count / mean**2 - 1, 0)
    covariance = xy / (mean * y + 1e-30) - 1
    weights = [np.interp(shells, knots, only) * count * (shells > 0) for only in np.eye(len(knots))]
    information = weights @ variance
    # The share of the noise that follows the CTF, drawn towards none where that is ill measured.
    share = np.clip((weights @ (covariance * (variance > 0))) / (information + 100), 0, 0.9)
    known = np.flatnonzero(np.sum(weights, 1) > 0)
    nearest = known[np.minimum(np.arange(len(knots)), len(known) - 1)]
    typical = (weights @ mean)[nearest] / np.sum(weights, 1)[nearest]
    return 1 - share[nearest], share[nearest] / typical


def _size_products(
    chunk: Chunk, nuisances: np.ndarray, *, band: Band, grid: Grid, volumes: np.ndarray
) -> np.ndarray:
    products = band.slices(chunk, nuisances).inner_products(grid, volumes)
    return products[:, [0, 0, 4, 4, 5], [4, 5, 4, 5, 5]].T


def _noise_moments(
    chunk: Chunk,
    nuisances: np.ndarray,
    *,
    band: Band,
    grid: Grid,
    volumes: np.ndarray,
) -> np.ndarray:
    """(5, shells) sums of 1, x, y, x x and x y, for squared CTFs x and residuals' powers y."""
    ones, disc = np.ones((1, len(chunk.values))), half_disc(band.box, band.max_shell)
    slices = passes.residuals(chunk, nuisances, ones, band=band, grid=grid, volumes=volumes)
    x, y = chunk.ctf[:, : len(disc)] ** 2, slices.values.real**2 + slices.values.imag**2
    means = [disc.shell_means(term.sum(0)) for term in (x, y, x * x, x * y)]
    return np.array([np.full(len(means[0]), len(x)), *means]) * np.bincount(disc.shell)


def _calibrate(
    chunk: Chunk,
    gains: np.ndarray,
    noise: np.ndarray,
    magnifications: np.ndarray,
    *,
    weights: np.ndarray,
    floor: np.ndarray,
    slope: np.ndarray,
) -> Chunk:
    xp = namespace(chunk.values)
    gains, noise, weights, floor, slope = (
        xp.asarray(a.astype(np.float32)) for a in (gains, noise, weights, floor, slope)
    )
    whitening = 1 / np.sqrt((floor + slope * chunk.ctf**2) * (noise.T @ weights))
    rotations = chunk.rotations.copy()
    rotations[:, :2] *= magnifications[:, None, None]
    return Chunk(chunk.values * whitening, chunk.ctf * whitening * (gains.T @ weights), rotations)
