"""The poses that a consensus refinement would give noisy images."""

import numpy as np

from kindsort.particles.data.geometry import euler_angles, rotated, rotation_matrices
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import Slices, interleaved, projectable
from kindsort.particles.simulation.experiment import Experiment, even_angles

_HIGHEST_SHELL, _SEARCH_SHELL = 16, 9
_TRIALS = 1500
_BARRED_SHARE = 0.03  # more than the surroundings of all 14 copies of a D7 pose
_ITERATIONS = 6
_STEP_RADIANS, _LONGEST_STEP_RADIANS = 0.01, 0.1


class SimulatedRefinement:
    """Fits poses against one (box, box, box) map, with the CTFs that the table gives."""

    def __init__(self, volume: np.ndarray, pixel_size_angstrom: float, seed: int) -> None:
        box = len(volume)
        self._disc = disc = half_disc(box, min(_HIGHEST_SHELL, (box - 1) // 2))
        self._grid = grid = Grid.for_band(box, disc.radius, 2.0)
        self._volumes = interleaved([projectable(grid, grid.from_map(volume))])
        self._frequencies = np.stack([disc.kx, disc.ky]) / (box * pixel_size_angstrom)
        self._trials = rotation_matrices(even_angles(np.random.default_rng([seed, 5]), _TRIALS))
        self._coarse = np.count_nonzero(np.hypot(disc.kx, disc.ky) <= _SEARCH_SHELL)
        self._references = self._project(self._trials)[:, : self._coarse].copy()

    def poses(
        self, images: np.ndarray, truth: Experiment, *, local: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """(n, 3) angles in degrees and (n, 2) origins in pixels for (n, box, box) images.

        Junk gets the best of a global search, and a stray the best that is wrong. The others keep
        their given poses. With `local`, all then climb
        to the nearest maximum of the likelihood.
        """
        disc, origins = self._disc, truth.given_origins_pixels
        values = disc.transform(images) * disc.shift_phases(origins - disc.box // 2)
        ctf = truth.ctf.evaluate(*self._frequencies)
        rotations = rotation_matrices(truth.given_angles_degrees)
        weights = self._whitening(values, ctf * self._project(rotations))
        values, ctf = values * weights, ctf * weights
        lost = np.flatnonzero((truth.junk > 0) | truth.strays)
        # Judged by looks and not by angle, the true pose's symmetry mates are barred as well.
        true = ctf[lost] * self._project(rotation_matrices(truth.angles_degrees[lost]))
        likeness = self._trial_scores(true, ctf[lost])
        barred = likeness > np.quantile(likeness, 1 - _BARRED_SHARE, axis=1, keepdims=True)
        barred &= truth.strays[lost, None]
        scores = np.where(barred, -np.inf, self._trial_scores(values[lost], ctf[lost]))
        rotations[lost] = self._trials[scores.argmax(1)]
        if not local:
            angles = truth.given_angles_degrees.copy()
            angles[lost] = euler_angles(rotations)[lost]
            return angles, origins
        climbed, shifts = self._climbed(values, ctf, rotations)
        # A stray that found its way back would be none.
        nearest = (climbed[lost].reshape(-1, 9) @ self._trials.reshape(-1, 9).T).argmax(1)
        back = lost[barred[np.arange(len(lost)), nearest]]
        climbed[back], shifts[back] = rotations[back], 0
        return euler_angles(climbed), origins + shifts

    def _project(self, rotations: np.ndarray) -> np.ndarray:
        """(n, 3, 3) -> (n, m) central slices."""
        shape = len(rotations), len(self._disc)
        values, ctf = np.zeros(shape, np.complex64), np.ones(shape, np.float32)
        slices = Slices(values, ctf, rotations, self._disc.kx, self._disc.ky)
        if len(rotations):
            slices.subtract(self._grid, self._volumes, -np.ones((len(rotations), 1)))
        return values

    def _whitening(self, values: np.ndarray, models: np.ndarray) -> np.ndarray:
        """(m,) weights from the residuals' power; none for the mean level and the gradients."""
        disc, used = self._disc, self._disc.shell > 1
        scale = np.vdot(models * used, values).real / np.vdot(models * used, models).real
        power = disc.shell_means((np.abs(values - scale * models) ** 2).mean(0))
        return (used / np.sqrt(power[disc.shell] + 1e-12)).astype(np.float32)

    def _trial_scores(self, values: np.ndarray, ctf: np.ndarray) -> np.ndarray:
        """(n, trials) `_matches` with the trial orientations, at low resolution."""
        values, ctf, references = (
            values[:, : self._coarse],
            ctf[:, : self._coarse],
            self._references,
        )
        norms = np.sqrt(ctf**2 @ np.abs(references.T) ** 2)
        return (values * ctf @ references.conj().T).real / norms

    def _climbed(
        self, values: np.ndarray, ctf: np.ndarray, rotations: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton steps in rotation, shift and contrast; one that fits worse is halved."""
        disc, n = self._disc, len(values)
        ramps = (2j * np.pi / disc.box * np.stack([disc.kx, disc.ky])).astype(np.complex64)
        shifts, lengths = np.zeros((n, 2)), np.ones((n, 1))
        models = ctf * self._project(rotations)
        for _ in range(_ITERATIONS):
            nudges = [rotated(rotations, axis[None]) for axis in _STEP_RADIANS * np.eye(3)]
            slopes = [(ctf * self._project(one) - models) / _STEP_RADIANS for one in nudges]
            basis = np.stack([models, *slopes, *(models * ramp for ramp in ramps)], 1)
            basis = basis.view(np.float32)
            products = basis @ values.view(np.float32)[..., None]
            normal = basis @ basis.transpose(0, 2, 1)
            normal += 1e-6 * normal[:, :1, :1] * np.eye(6)  # a round map leaves rotations free
            fit = np.linalg.solve(normal, products)[..., 0]
            steps = fit[:, 1:] / np.maximum(fit[:, :1], 1e-12)
            # A shift counts as the rotation that moves the molecule's rim as far.
            sizes = np.linalg.norm(steps / (1, 1, 1, disc.box / 4, disc.box / 4), axis=1)
            steps = steps * lengths / np.maximum(sizes / _LONGEST_STEP_RADIANS, 1)[:, None]
            tried = rotated(rotations, steps[:, :3])
            new = values * disc.shift_phases(steps[:, 3:]), ctf * self._project(tried)
            better = _matches(*new) > _matches(values, models)
            rotations = np.where(better[:, None, None], tried, rotations)
            values = np.where(better[:, None], new[0], values)
            models = np.where(better[:, None], new[1], models)
            shifts[better] += steps[better, 3:]
            lengths[~better] /= 2
        return rotations, shifts


def _matches(values: np.ndarray, models: np.ndarray) -> np.ndarray:
    """(n,) what rises with the likelihood, if each image has its best contrast."""
    return np.vecdot(models, values).real / np.sqrt(np.vecdot(models, models).real)
