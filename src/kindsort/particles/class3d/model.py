"""The mean map and its components, refitted in rounds of approximate message passing.

An image is its CTF times the projection of mean + sum(position * component), plus noise. A round
refits the volumes to the particles' positions, then gives each particle's evidence on its position.
Each half of a round removes the echo of its own earlier answer (the Onsager terms of Rangan and
Fletcher, IEEE ISIT 2012), so every particle is scored as if it had been held out, and a component
that only fits noise fades away.
"""

from dataclasses import replace

import numpy as np

from kindsort.learn.mixture import Evidence, Posterior
from kindsort.particles.class3d import passes
from kindsort.particles.class3d.chunks import Band, Held
from kindsort.particles.class3d.denoise import filter_by_shell, filter_locally
from kindsort.particles.class3d.nuisance import Nuisances
from kindsort.particles.class3d.outline import Outline
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import interleaved, projectable, separated

MOST_COMPONENTS = 8
_PARTICLES_FOR_SPREADS = 3000
# What one linear step leaves of a large pose error would pass for variation.
_MOST_ALIGNMENTS, _ALIGNED = 8, 2.0


class Model:
    """Volumes are stacks on `grid`; positions are (q, n), uncorrelated and of unit variance."""

    def __init__(self, data: Held, outline: Outline, radius: int) -> None:
        """Fit the mean, the noise and the nuisances out to `radius` Fourier pixels."""
        self.data, self.diameter, box = data, outline.diameter, outline.grid.box
        # Interpolation errors grow with the share of the padded grid that the particle fills.
        padding = float(np.clip(round(1.85 * self.diameter, 1), 1.2, 1.8))
        self.grid = Grid.for_band(box, radius, padding, outline.grid.symmetry)
        self.band, self.noise_excess = Band.flat(box, radius), outline.noise_excess
        self.nuisances = Nuisances.none(len(data))
        self.mean = np.zeros((self.grid.size,) * 3, np.float32)
        self.background = self.components = self._echoes = self.mean[None][:0]
        self.positions = np.zeros((0, len(data)))
        self._responses: np.ndarray | None = None
        self.align()
        self.support = outline.support(self.grid, self.mean)

    def align(self) -> None:
        """Fit the mean and the nuisances in turn, while there are no components."""
        self.refit_volumes()
        # The first look only learns the nuisances' spreads, for which a few particles are enough.
        self._look(self.data.some(_PARTICLES_FOR_SPREADS))
        for _ in range(_MOST_ALIGNMENTS):
            self._look(self.data)
            before = self.nuisances
            self.nuisances = before.moved(self._slopes, self.positions)
            self.refit_volumes()
            if self.nuisances.distance(before) < _ALIGNED:
                break

    def round(self) -> Evidence:
        self.refit_volumes()
        return self._look(self.data)

    def residuals(self, radius: int) -> Held:
        """`Slices` of what the model leaves unexplained, out to `radius`."""
        band = replace(self.band, radius=radius)
        return self.data.derive(passes.residuals, *self._fit(), band=band, **self._volumes())

    def refit_volumes(self) -> None:
        """One Newton step for each volume, then its Wiener filter; the noise is measured anew."""
        grid, n, count = self.grid, len(self.data), 1 + len(self.components)
        sums, power = self.data.sum(
            passes.gradient, *self._fit(), band=self.band, **self._volumes()
        )
        steps, weights = separated(sums, count, count)
        noise = np.where(power > 0, self.noise_excess * power / n, 1).astype(np.float32)
        self.band = replace(self.band, weights=self.band.weights / np.sqrt(noise))
        noise = noise[np.minimum(grid.shell(), self.band.radius)]

        def refit(index: int) -> tuple[np.ndarray, np.ndarray | None]:
            weight = np.maximum(weights[index], 0)
            precision, divisor = weight / (2 * noise), np.maximum(weight, 1e-6 * weight.max())
            if not index:
                spectrum = grid.forward(self.mean * grid.gridding_correction()) + steps[0] / divisor
                volume = filter_by_shell(grid, spectrum, precision)
                return volume * grid.sphere() / grid.gridding_correction(), None
            old, echo = self.components[index - 1], self._echoes[index - 1]
            step = steps[index] - weights[0] * grid.forward(echo * grid.gridding_correction())
            spectrum = grid.forward(old * grid.gridding_correction()) + step / divisor
            volume, response = filter_locally(
                grid, spectrum, precision, self.support, self.diameter
            )
            return volume / grid.gridding_correction(), np.sqrt(response)

        volumes, responses = zip(*self.data.engine.map_threads(refit, range(count)), strict=True)
        self.mean, self.components = volumes[0], np.stack(volumes)[1:]
        self._responses = interleaved(responses[1:]) if count > 1 else None

    def move(self, evidence: Evidence, posterior: Posterior, *, least_variance: float) -> None:
        """Take the posterior's positions for the next round, in a fresh basis.

        Directions in which they vary by less than `least_variance`, in units of a particle's
        noise, go; the strongest always stays. k classes get k - 1 directions to differ in.
        """
        n = len(evidence)
        self.nuisances = self.nuisances.moved(self._slopes, posterior.positions)
        centre = posterior.positions.mean(1)
        self.mean = self.mean + _combined(centre, self.components)
        centred = posterior.positions - centre[:, None]
        root = np.linalg.cholesky(evidence.precision.mean(2) + 1e-9 * np.eye(len(centre)))
        reading = _leading(root.T @ centred, least_variance, 1, MOST_COMPONENTS) @ root.T
        positions, covariance = reading @ centred, reading @ posterior.uncertainty
        missing = min(len(posterior.probabilities) - 1, MOST_COMPONENTS) - len(positions)
        if missing > 0:
            members = posterior.probabilities - posterior.probabilities.mean(1, keepdims=True)
            explained = members @ positions.T / n
            members -= explained @ positions
            reading = _leading(members, 1e-4, 0, missing)
            further = reading @ (posterior.class_uncertainty.T - explained @ covariance)
            positions = np.vstack([positions, reading @ members])
            covariance = np.vstack([covariance, further])
        self._echoes = _combined(covariance / n, self.components)
        self.components = _combined(positions @ centred.T / n, self.components)
        self.positions = positions

    def add(self, guesses: np.ndarray) -> None:
        """Start new components from (c, n) guesses at the particles' positions."""
        n, q = len(self.data), len(self.positions)
        basis = np.linalg.qr(np.vstack([np.ones(n), self.positions, guesses]).T)[0]
        self.positions = np.vstack([self.positions, basis.T[1 + q :] * np.sqrt(n)])
        blank = np.zeros((len(guesses), *self.mean.shape), np.float32)
        self.components = np.concatenate([self.components, blank])
        self._echoes = np.concatenate([self._echoes, blank])

    def focus(self, mask: np.ndarray) -> None:
        """Keep the components outside the mask as background, and start again inside it."""
        self.background, self.support = self.components * (1 - mask), mask
        self.nuisances = self.nuisances.with_background(self.positions)
        self.components = self._echoes = self.components[:0]
        self.positions = self.positions[:0]

    def widen(self, radius: int) -> None:
        """Go on in a wider band."""
        old, self.grid = self.grid, self.grid.with_band(radius)

        def resampled(volumes: np.ndarray) -> np.ndarray:
            stack = [old.resampled(volume, self.grid) for volume in volumes]
            return np.array(stack, np.float32).reshape(-1, *(self.grid.size,) * 3)

        self.mean = old.resampled(self.mean, self.grid)
        self.support = old.resampled_mask(self.support, self.grid)
        self.components, self._echoes = resampled(self.components), resampled(self._echoes)
        self.background = resampled(self.background)
        weights = np.pad(self.band.weights, (0, radius - self.band.radius), "edge")
        self.band = replace(self.band, radius=radius, weights=weights)

    def _fit(self) -> tuple[np.ndarray, np.ndarray]:
        return self.nuisances.values, np.vstack([np.ones(len(self.data)), self.positions])

    def _volumes(self) -> dict:
        stack = [self.mean, *self.components, *self.background]
        spectra = self.data.engine.map_threads(lambda volume: projectable(self.grid, volume), stack)
        return {"grid": self.grid, "volumes": interleaved(spectra) if self.mean.any() else None}

    def _look(self, data: Held) -> Evidence:
        """The evidence of these particles; also relearns the nuisances' spreads."""
        grid = self.grid
        moments = [self.mean * x for x in grid.positions()]
        stack = [self.mean, *moments, *self.background, *self.components]
        spectra = data.engine.map_threads(lambda volume: projectable(grid, volume), stack)
        # Turning about an axis changes the spectrum by k x its gradient.
        (gx, gy, gz), (kx, ky, kz) = spectra[1:4], (-2j * np.pi * k for k in grid.frequencies())
        spectra[1:4] = ky * gz - kz * gy, kz * gx - kx * gz, kx * gy - ky * gx
        parts = data.map(
            passes.evidence,
            self.nuisances.values,
            self.positions,
            band=self.band,
            grid=grid,
            volumes=interleaved(spectra),
            responses=self._responses,
            variances=self.nuisances.variances,
            stride=max(len(data) // _PARTICLES_FOR_SPREADS, 1),
        )
        reduced, self._slopes, sample = (np.concatenate(p, -1) for p in zip(*parts, strict=True))
        self.nuisances = self.nuisances.learned(sample)
        return Evidence(reduced[:, :-1].copy(), reduced[:, -1].copy())


def _combined(amounts: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    return np.tensordot(amounts.astype(np.float32), volumes, 1)


def _leading(rows: np.ndarray, least_variance: float, fewest: int, most: int) -> np.ndarray:
    """The matrix that takes centred (d, n) rows to their leading scores, at unit variance."""
    variances, axes = np.linalg.eigh(rows @ rows.T / rows.shape[1])
    kept = int(np.clip((variances > least_variance).sum(), fewest, most))
    return (axes / np.sqrt(np.maximum(variances, 1e-30))).T[::-1][:kept]
