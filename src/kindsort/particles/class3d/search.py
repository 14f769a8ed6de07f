"""Looking for components that the model does not have yet."""

from dataclasses import replace

import numpy as np

from kindsort.particles.class3d.limit import Covariance, sampling_weights
from kindsort.particles.class3d.model import Model
from kindsort.particles.data.geometry import soft_edge

# One component, seen from different sides, gives further eigenvalues of up to 0.4 times its own.
_BESIDE_THE_FIRST = 0.5
_MOST_LIFT = 1.5


def threshold(particles: int) -> float:
    """An eigenvalue counts from this multiple of the largest that noise alone gave, which itself
    scatters as Tracy and Widom found."""
    return 1.08 + 6 * particles ** (-2 / 3)


class Search:
    """Eigenvalues of a model's residuals inside a mask, in units of the largest from noise."""

    def __init__(self, model: Model, mask: np.ndarray, radius: int, seed: int) -> None:
        """`mask` is on the model's grid, and `radius` in Fourier pixels."""
        self._model, self._radius, self._seed = model, radius, seed
        grid = model.grid.with_band(radius)
        residuals = model.residuals(radius)
        weights = sampling_weights(residuals, grid)
        # Even out the noise, but do not raise it where the views or the CTF leave little signal.
        typical = np.median(weights[grid.frequency() < radius])
        gain = soft_edge(grid.frequency(), 0.7 * radius, 0.4 * radius)
        gain /= np.sqrt(weights + 0.3 * typical + 1e-9)
        root = np.sqrt(model.grid.resampled_mask(mask, grid))
        covariance = Covariance(residuals, grid, gain, root).without_own_noise()
        # Scrambling spreads the noise evenly over the box, even if the images were masked.
        noise = model.noise_excess * covariance.scrambled(seed).eigenvectors(seed)[0]
        self._covariance = replace(covariance, own=model.noise_excess * covariance.own)
        self._unit = max(float(noise[0]), 1e-30)
        self.noise = noise / self._unit
        self.eigenvalues: list[float] = []
        """Those that counted, and after them the rest of the latest search."""
        self.counted = 0

    def next(self) -> tuple[np.ndarray, int]:
        """(c, n) guesses at new positions, strongest first, and how many of them count."""
        if self.eigenvalues:
            residuals = self._model.residuals(self._radius)
            self._covariance = replace(self._covariance, residuals=residuals)
        values, vectors = self._covariance.eigenvectors(self._seed, enough=1.5 * self._unit)
        values = values / self._unit
        # Noise that is not quite as modelled lifts all eigenvalues together.
        level = np.clip(values[-1] / self.noise[-1], 1, _MOST_LIFT)
        least = max(threshold(len(vectors.T)) * level, _BESIDE_THE_FIRST * values[0])
        count = int((values > least).sum())
        self.eigenvalues[self.counted :] = values.tolist()
        self.counted += count
        return vectors, count
