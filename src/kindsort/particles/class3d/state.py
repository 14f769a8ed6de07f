"""The model of the images, as one value that no update changes in place.

An image is its CTF times a slice of mean + sum(coordinate * component), plus Gaussian noise.
docs/methods.md has the equations under these names.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kindsort.learn.mixture import SufficientStatistics
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import Band
from kindsort.particles.class3d.nuisance import Nuisances
from kindsort.particles.class3d.outline import Outline
from kindsort.particles.fourier.grid import Grid


@dataclass(frozen=True)
class ModelState:
    """n particles and q components. Volumes are on `grid`."""

    outline: Outline
    grid: Grid
    band: Band
    nuisances: Nuisances
    mean: np.ndarray
    support: np.ndarray
    """Prior weights of where the components may have density."""
    components: np.ndarray
    """q volumes."""
    coordinates: np.ndarray
    """(q, n) latent coordinates, uncorrelated and of unit variance."""
    onsager: np.ndarray
    """q volumes: the part of each component's next gradient that is its own earlier noise."""
    background: np.ndarray
    """Volumes whose coordinates are nuisances."""
    most_components: int = tuning.USUAL_COMPONENTS
    rare_axis: int | None = None
    """The principal axis, counted from the strongest, along which a rare state may lie."""

    @classmethod
    def blank(cls, outline: Outline, count: int, max_shell: int) -> Self:
        """No density and no components, out to `max_shell` Fourier pixels."""
        box = outline.grid.box
        # Interpolation errors grow with the share of the padded grid that the particle fills.
        padding = float(np.clip(round(1.85 * outline.diameter, 1), 1.2, 1.8))
        grid = Grid.for_band(box, max_shell, padding, outline.grid.symmetry)
        empty = np.zeros((grid.size,) * 3, np.float32)
        none = empty[None][:0]
        return cls(
            outline=outline,
            grid=grid,
            band=Band.flat(box, max_shell),
            nuisances=Nuisances.none(count),
            mean=empty,
            support=empty,
            components=none,
            coordinates=np.zeros((0, count)),
            onsager=none,
            background=none,
        )

    @property
    def max_shell(self) -> int:
        return self.band.max_shell

    @property
    def search_shell(self) -> int:
        """The coarse limit for searches: no less than an octave into the band."""
        octave = 2 * int(self.band.weights.nonzero()[0][0])
        return min(max(self.outline.shell(tuning.SEARCH_CYCLES), octave), self.max_shell)

    @property
    def count(self) -> int:
        return self.coordinates.shape[1]

    def __getitem__(self, rows: np.ndarray) -> Self:
        """For some of the particles."""
        nuisances = replace(self.nuisances, values=self.nuisances.values[:, rows])
        return replace(self, nuisances=nuisances, coordinates=self.coordinates[:, rows])

    def signal_by_shell(self, volumes: np.ndarray) -> np.ndarray:
        """The squared length that these volumes have together in each shell of a whitened image,
        under a CTF of half its full power."""
        grid, limit = self.grid, self.max_shell + 1
        power = grid.shell_sums((np.abs(grid.forward(volumes)) ** 2).sum(0)) / grid.shell_sizes()
        return power[:limit] * self.band.weights**2 * np.pi * np.arange(limit) / 2

    def within(self, directions: np.ndarray) -> Self:
        """With only these (r, q) orthonormal combinations of the components."""
        return replace(
            self,
            coordinates=directions @ self.coordinates,
            components=combined(directions, self.components),
            onsager=combined(directions, self.onsager),
        )

    def with_guesses(self, guesses: np.ndarray) -> Self:
        """With blank new components, whose coordinates start at (c, n) guesses."""
        n, q = self.count, len(self.coordinates)
        basis = np.linalg.qr(np.vstack([np.ones(n), self.coordinates, guesses]).T)[0]
        blank = np.zeros((len(guesses), *self.mean.shape), np.float32)
        return replace(
            self,
            coordinates=np.vstack([self.coordinates, basis.T[1 + q :] * np.sqrt(n)]),
            components=np.concatenate([self.components, blank]),
            onsager=np.concatenate([self.onsager, blank]),
        )

    def with_background(self, volumes: np.ndarray, coordinates: np.ndarray) -> Self:
        """With f more volumes whose (f, n) coordinates, of unit variance, are nuisances."""
        background = np.concatenate([self.background, volumes])
        nuisances = self.nuisances.with_background(coordinates)
        return replace(self, background=background, nuisances=nuisances)

    def with_mask(self, mask: np.ndarray) -> Self:
        """With the components' parts outside the mask as background, and none left inside it."""
        state = self.with_background(self.components * (1 - mask), self.coordinates)
        return replace(state, support=mask).within(np.zeros((0, len(self.components))))

    def with_max_shell(self, max_shell: int) -> Self:
        """Resampled for another resolution limit."""
        old, grid = self.grid, self.grid.with_band(max_shell)

        def resampled(volumes: np.ndarray) -> np.ndarray:
            stack = [old.resampled(volume, grid) for volume in volumes]
            return np.array(stack, np.float32).reshape(-1, *(grid.size,) * 3)

        weights = self.band.weights[np.minimum(np.arange(max_shell + 1), self.max_shell)]
        return replace(
            self,
            grid=grid,
            band=replace(self.band, max_shell=max_shell, weights=weights),
            mean=old.resampled(self.mean, grid),
            support=old.resampled_mask(self.support, grid),
            components=resampled(self.components),
            onsager=resampled(self.onsager),
            background=resampled(self.background),
        )


@dataclass(frozen=True)
class Scored:
    """A state, and what each image says under it, as if that image had been held out."""

    state: ModelState
    statistics: SufficientStatistics
    """Of the coordinates, with the nuisances integrated out."""
    slopes: np.ndarray
    """(u, q + 1, n) how the nuisances follow the coordinates: see `nuisance.eliminate`."""

    @property
    def strengths(self) -> np.ndarray:
        """(q,) the variance that each principal component explains, strongest first."""
        return np.linalg.eigvalsh(self.statistics.metric)[::-1]


def combined(coefficients: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Sums of c volumes with (..., c) coefficients."""
    return np.tensordot(coefficients.astype(np.float32), volumes, 1)
