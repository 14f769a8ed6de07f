"""Looking for components that the model does not have yet."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kindsort.engine.held import HeldChunks
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.limit import Covariance, sampling_weights
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.updates import residuals
from kindsort.particles.data.geometry import soft_edge

log = logging.getLogger(__name__)


def threshold(particles: int) -> float:
    """An eigenvalue counts from this multiple of the largest that noise alone gave, which itself
    scatters as Tracy and Widom found."""
    return 1.08 + 6 * particles ** (-2 / 3)


@dataclass(frozen=True)
class ComponentSearch:
    """Eigenvalues of the residuals' covariance in a mask, in units of the largest from noise."""

    covariance: Covariance
    max_shell: int
    seed: int
    unit: float
    noise_eigenvalues: np.ndarray
    guesses: np.ndarray
    """(c, n) coordinates along the latest search's eigenvectors, strongest first."""
    eigenvalues: tuple[float, ...] = ()
    """Those that counted, and after them the rest of the latest search."""
    counted: int = 0
    significant: int = 0
    """How many of the guesses count."""

    @classmethod
    def first(
        cls,
        data: HeldChunks,
        image_ids: np.ndarray,
        state: ModelState,
        mask: np.ndarray,
        max_shell: int,
        seed: int,
    ) -> Self:
        """Measure the noise's eigenvalues, and search. `mask` is on the state's grid."""
        grid, left = state.grid.with_band(max_shell), residuals(data, state, max_shell)
        weights, excess = sampling_weights(left, grid), state.outline.noise_excess
        # Even out the noise, but do not raise it where the views or the CTF leave little signal.
        typical = np.median(weights[grid.frequency() < max_shell])
        gain = soft_edge(grid.frequency(), 0.7 * max_shell, 0.4 * max_shell)
        gain /= np.sqrt(weights + 0.3 * typical + 1e-9)
        root = np.sqrt(state.grid.resampled_mask(mask, grid))
        covariance = Covariance(left, grid, gain, root).without_own_noise()
        # Scrambling spreads the noise evenly over the box, even if the images were masked.
        noise = excess * covariance.scrambled(image_ids, seed).eigenvectors(seed)[0]
        covariance = replace(covariance, own=excess * covariance.own)
        unit = max(float(noise[0]), 1e-30)
        return cls(
            covariance, max_shell, seed, unit, noise / unit, np.empty((0, len(data)))
        )._searched()

    @property
    def spectra(self) -> tuple[list[float], list[float]]:
        """The particles' eigenvalues and the noise's."""
        return list(self.eigenvalues), self.noise_eigenvalues.tolist()

    def again(self, data: HeldChunks, state: ModelState) -> Self:
        """Search what a later state leaves unexplained."""
        covariance = replace(self.covariance, residuals=residuals(data, state, self.max_shell))
        return replace(self, covariance=covariance)._searched()

    def _searched(self) -> Self:
        values, guesses = self.covariance.eigenvectors(self.seed, enough=1.5 * self.unit)
        values = values / self.unit
        lift = np.clip(values[-1] / self.noise_eigenvalues[-1], 1, tuning.MOST_LIFT)
        least = max(threshold(len(guesses.T)) * lift, tuning.BESIDE_THE_FIRST * values[0])
        significant = int((values > least).sum())
        log.info(
            "Search to shell %d: eigenvalues %s of the noise's; %d exceed %.2f",
            *(self.max_shell, values.round(2), significant, least),
        )
        return replace(
            self,
            eigenvalues=(*self.eigenvalues[: self.counted], *values.tolist()),
            counted=self.counted + significant,
            guesses=guesses,
            significant=significant,
        )
