"""What earlier processing has done to the images' noise: filtered it, or left it uneven."""

import logging

import numpy as np

from kindsort.engine.device_arrays import namespace
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.updates import residuals
from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.slices import Slices

log = logging.getLogger(__name__)

_SAMPLE_FOR_FILTER, _SAMPLE_FOR_EXCESS, _LEAST_FROM_GROUP = 64, 500, 50
_FILTERED_BELOW = 0.01  # of the power just before


def unfiltered_shells(particles: ParticleSet, max_shell: int) -> int:
    """`max_shell`, or less if a low-pass filter has left nothing to compare a model with."""
    images = particles[np.linspace(0, len(particles) - 1, _SAMPLE_FOR_FILTER).astype(int)].read()
    images = images - np.median(images[:, ::3, ::3], (1, 2), keepdims=True)
    disc = half_disc(particles.box, max_shell)
    power = disc.shell_means(np.median(np.abs(disc.transform(images)) ** 2, axis=0))
    # Noise falls off gently, and a filter abruptly.
    shells = range(7, max_shell + 1)
    return next(
        (k - 1 for k in shells if power[k] < _FILTERED_BELOW * power[k - 4 : k].max()), max_shell
    )


def noise_excess(prepared: PreparedSet, state: ModelState) -> np.ndarray:
    """(n,) for each optics group, the noise's variance on the molecule over its mean in the box.

    Masking or padding the images raises it, and neighbours at the rim lower it. Spectra show only
    the mean, while every score depends on the noise where the molecule is.
    """
    groups = prepared.particles.optics_groups
    chosen = prepared.sampled(_SAMPLE_FOR_EXCESS, _LEAST_FROM_GROUP)
    left = residuals(prepared.subset(chosen).data, state[chosen], state.max_shell)
    ratios = left.join(
        _inside_over_whole,
        box=state.grid.box,
        max_shell=state.max_shell,
        diameter=state.outline.diameter,
    )
    excess = np.full(groups.max() + 1, np.median(ratios))
    for group in np.unique(groups):
        if len(own := ratios[groups[chosen] == group]) > _LEAST_FROM_GROUP / 2:
            excess[group] = np.median(own)
    log.info("Noise on the molecule over that in the box, by optics group: %s", excess.round(2))
    return np.where(np.abs(np.log(excess)) > tuning.UNEVEN_ABOVE, excess, 1)[groups]


def _inside_over_whole(slices: Slices, *, box: int, max_shell: int, diameter: float) -> np.ndarray:
    small = half_disc(min(2 * max_shell + 2, box), max_shell)
    squares = small.inverse(slices.values).reshape(len(slices.values), -1) ** 2
    inside = np.fft.ifftshift(distance_from_centre(small.box, 2) < 0.4 * diameter * small.box)
    weights = namespace(squares).asarray((inside.ravel() / inside.sum()).astype(np.float32))
    return squares @ weights / (squares.mean(1) + 1e-30)
