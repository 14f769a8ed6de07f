"""One starting map, by stochastic expectation-maximisation from a blob or a reference.

Each step draws poses for a small batch from their posterior, on a grid that is rotated afresh, and
adds the batch to decaying sums. The noise of the draws lets the map leave wrong shapes, while its
resolution limit rises. Only the better half of each batch counts in full, which keeps junk out.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kindsort.particles.data.geometry import rotated, soft_edge
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import separated
from kindsort.particles.poses.axes import centring_phases
from kindsort.particles.poses.calibration import PADDING, peak_signal
from kindsort.particles.poses.images import Images, Whitening
from kindsort.particles.poses.likelihood import USUAL_SHIFT_SIGMA, Priors
from kindsort.particles.poses.sampling import orientation_grid, shift_grid
from kindsort.particles.poses.scan import Templates, tables

# Resolution limits, in cycles across the particle.
_FIRST_CYCLES, _REFERENCE_CYCLES, _LAST_CYCLES = 3.5, 5.0, 9.0
_STEPS, _BATCH, _DRAWS, _BLOB_IMAGES = 80, 150, 3, 30
_DECAY, _LAST_DECAY = 0.7, 0.9
_WEIGHT_OF_WORSE_HALF = 0.1
_ANGLE_STEP_PERIODS, _SHIFT_STEP_PERIODS, _SHIFT_REACH_SIGMAS = 0.85, 0.42, 2.4
_RIDGE = 0.05  # of a shell's mean weight


def last_shell(diameter: float, symmetry: str) -> float:
    """A symmetric molecule looks round for longer, and its fewer views pay for more detail."""
    return _LAST_CYCLES * len(point_group(symmetry)) ** (1 / 7) / diameter


class Start(NamedTuple):
    volume: np.ndarray
    shift_sigma_pixels: float


@dataclass(frozen=True)
class Starter:
    """A sample of bright images on the host, and what is known of the molecule."""

    images: Images
    whitening: Whitening
    diameter: float
    symmetry: str
    max_shell: int

    @property
    def grid(self) -> Grid:
        return Grid.for_band(self.whitening.box, self.max_shell, PADDING, self.symmetry)

    def run(self, rng: np.random.Generator, effort: float, given: np.ndarray | None) -> Start:
        """`effort` multiplies the batches' size. Of a `given` volume, only the shape is taken."""
        grid, count = self.grid, len(self.images.values)
        disc, width_pixels = half_disc(grid.box, self.max_shell), self.diameter * grid.box
        priors = Priors(USUAL_SHIFT_SIGMA * width_pixels)
        rows = rng.choice(count, _BLOB_IMAGES)
        anyhow = rotated(np.eye(3)[None], rng.normal(0, 2, (len(rows), 3)))[:, None]
        blob = self.images.rows(rows, disc)
        sums, weights = self._inserted(
            blob, anyhow, np.zeros((len(rows), 1, 2)), np.ones(len(rows))
        )
        first, steps = _FIRST_CYCLES, _STEPS
        if given is not None:
            first, steps = _REFERENCE_CYCLES, _STEPS // 2
            kept = soft_edge(grid.frequency(), first / self.diameter - 0.5, 2)
            sums = grid.forward(self.at_usual_scale(given)) * kept * weights
        last = min(last_shell(self.diameter, self.symmetry), self.max_shell - 1)
        shells = np.linspace(min(first / self.diameter, last), last, steps)
        for step, shell in enumerate(shells):
            volume = self._volume(sums, weights, shell)
            rows = rng.choice(count, min(round(effort * _BATCH), count), replace=False)
            batch = self.images.rows(rows, disc)
            scores, rotations, shifts = self._drawn(batch, volume, shell, priors, rng)
            power = (np.abs(batch.values[:, : len(half_disc(grid.box, shell))]) ** 2).sum(1)
            explained = scores / (power + 1e-9)
            better = explained >= np.median(explained)
            # Lumps and edges are stronger than the molecule.
            trust = np.where(better, 1, _WEIGHT_OF_WORSE_HALF) * (power > 0)
            trust *= np.minimum(np.median(power) / (power + 1e-9), 1)
            more, more_weights = self._inserted(batch, rotations, shifts, trust)
            decay = _DECAY if step < 0.85 * steps else _LAST_DECAY
            sums, weights = decay * sums + more, decay * weights + more_weights
            if given is None:  # a reference keeps its frame
                sums *= centring_phases(grid, volume)
            if step > steps / 2:
                priors = priors.learned(shifts[better].reshape(-1, 2), width_pixels)
        return Start(self._volume(sums, weights, last), priors.shift_sigma_pixels)

    def at_usual_scale(self, volume: np.ndarray) -> np.ndarray:
        """So that it would account for half the power of the images' strongest shell."""
        signal = peak_signal(self.grid, volume, self.whitening, self.max_shell)
        return volume * np.float32((2 * signal) ** -0.5)

    def without_symmetry(self) -> "Starter":
        return replace(self, symmetry="C1")

    def _volume(self, sums: np.ndarray, weights: np.ndarray, shell: float) -> np.ndarray:
        """Low-passed, and with no density below the solvent's or outside the sphere."""
        grid, radius = self.grid, self.diameter / 2
        ridge = (_RIDGE * grid.shell_sums(weights) / grid.shell_sizes()).astype(np.float32)
        kept = soft_edge(grid.frequency(), shell - 0.5, 2) / (weights + ridge[grid.shell()] + 1e-9)
        volume = grid.inverse(sums * kept) / grid.gridding_correction()
        solvent = np.abs(grid.distance() - radius - 0.06) < 0.06
        volume = np.maximum(volume - volume[solvent].mean(), 0) * grid.sphere(radius)
        return volume.astype(np.float32)

    def _drawn(
        self,
        batch: Images,
        volume: np.ndarray,
        shell: float,
        priors: Priors,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, ...]:
        """(n,) log likelihood ratios over all poses, and (n, draws) rotations and shifts."""
        step_radians = 2 * _ANGLE_STEP_PERIODS / (shell * self.diameter)
        rotations = orientation_grid(step_radians, self.symmetry, rng)
        reach = _SHIFT_REACH_SIGMAS * priors.shift_sigma_pixels
        shifts = shift_grid(_SHIFT_STEP_PERIODS * self.whitening.box / shell, reach, rng)
        templates, parts = Templates.of(self.grid, volume, rotations, self.whitening, shell), []
        for table in tables(batch, templates, shifts, priors):
            peaks = table.scores.max(1)
            running = np.exp(np.maximum(table.scores - peaks[:, None], -40)).cumsum(1)
            levels = rng.random((len(peaks), _DRAWS), np.float32) * running[:, -1:]
            chosen = np.stack(list(map(np.searchsorted, running, levels)))
            parts.append((peaks + np.log(running[:, -1] / len(rotations)), *table.poses(chosen)))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _inserted(
        self, batch: Images, rotations: np.ndarray, shifts: np.ndarray, trust: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The back-projection of n images at (n, draws) poses, and its weights."""
        (count, draws), disc = rotations.shape[:2], half_disc(self.grid.box, self.max_shell)
        copies = batch.rows(np.arange(count).repeat(draws), disc)
        slices = copies.slices(disc, rotations.reshape(-1, 3, 3), shifts.reshape(-1, 2))
        shares = trust.repeat(draws)[:, None] / draws
        (sums,), (weights,) = separated(slices.backproject(self.grid, shares, shares), 1, 1)
        return sums, weights
