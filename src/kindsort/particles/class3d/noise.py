"""What earlier processing has done to the images' noise, from a sample of them."""

from typing import NamedTuple

import numpy as np

from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.disc import half_disc

_SAMPLE = 64
_FILTERED_BELOW, _MASKED_BELOW = 0.01, 0.01  # shares of the usual power


class EarlierProcessing(NamedTuple):
    max_shell: int
    """In Fourier pixels; beyond it a low-pass filter has left nothing to compare a model with."""
    excess: float
    """The variance on the particle over its mean in the box: above one if it was masked."""


def survey_noise(particles: ParticleSet, max_shell: int) -> EarlierProcessing:
    """`max_shell` is the widest that is of interest."""
    images = particles[np.linspace(0, len(particles) - 1, _SAMPLE).astype(int)].read()
    images = images - np.median(images[:, ::3, ::3], (1, 2), keepdims=True)
    squares = (images / (images.std((1, 2), keepdims=True) + 1e-30)) ** 2
    variance, distance = squares.mean(0), distance_from_centre(particles.box, 2) / particles.box
    edge = variance[distance > 0.55].mean()
    disc = half_disc(particles.box, max_shell)
    power = disc.shell_means(np.median(np.abs(disc.transform(images)) ** 2, axis=0))
    # Noise falls off gently, and a filter abruptly.
    empty = [
        k for k in range(7, max_shell + 1) if power[k] < _FILTERED_BELOW * power[k - 4 : k].max()
    ]
    inner = np.quantile(variance[distance < 0.35], 0.25)  # little of this is signal
    masked = edge < _MASKED_BELOW * inner
    excess = inner / np.minimum(variance, inner).mean() if masked else 1.0
    return EarlierProcessing(empty[0] - 1 if empty else max_shell, float(excess))
