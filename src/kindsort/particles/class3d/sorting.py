"""What either method finds, before the full-size maps are made."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.nuisance import Nuisances
from kindsort.particles.class3d.regions import Region
from kindsort.particles.class3d.selection import ModelSelection
from kindsort.particles.class3d.state import Scored
from kindsort.particles.class3d.updates import gaussian_prior
from kindsort.particles.fourier.grid import Grid


@dataclass(frozen=True)
class Sorting:
    selection: ModelSelection
    labels: np.ndarray
    """(n,) each particle's class, from 0, or -1 if it was set aside."""
    probabilities: np.ndarray
    """(k, n)."""
    coordinates: np.ndarray
    """(q, n) a particle's map is the mean plus these multiples of the eigenvolumes."""
    grid: Grid
    mean: np.ndarray
    """On the grid, in the prepared images' units."""
    eigenvolumes: np.ndarray
    """q volumes on the grid, each scaled to its standard deviation."""
    variance: np.ndarray
    real_components: int
    """How many eigenvolumes stand above the noise."""
    eigenvalues: np.ndarray
    """In units of the largest that noise alone gives."""
    noise_eigenvalues: np.ndarray
    max_shell: float
    """The resolution limit that was used, in Fourier pixels."""
    contrasts: np.ndarray
    """(n,) each particle's strength relative to the mean map."""
    angle_error_degrees: float | None = None
    """Root mean square error of the given orientations, where it can be told."""
    regions: tuple[Region, ...] = ()
    """Those of the components, strongest first, and then any that only finer detail shows."""
    detail_shell: int = 0
    """The limit that those were sorted by."""
    searched_shell: int = 0
    """The limit that they were sought to."""
    warnings: tuple[str, ...] = ()
    nuisances: Nuisances | None = None
    """Of the sorted particles, each against its own state's map."""

    def for_rows(self, rows: np.ndarray) -> Self:
        """The results of these particles; a row of -1 is in no class."""
        blanks = {"labels": -1, "probabilities": 0, "coordinates": 0, "contrasts": 0}
        taken: dict[str, Any] = {
            name: np.where(rows < 0, blank, getattr(self, name)[..., rows])
            for name, blank in blanks.items()
        }
        return replace(self, regions=tuple(r.for_rows(rows) for r in self.regions), **taken)


def principal_axes(scored: Scored) -> tuple[np.ndarray, np.ndarray]:
    """Orthogonal eigenvolumes, and the particles' expected coordinates along them."""
    gaussian, components = gaussian_prior(scored.statistics), scored.state.components
    root = np.linalg.cholesky(gaussian.covariance)
    flat = components.reshape(len(root), -1)
    axes = np.linalg.eigh(root.T @ (flat @ flat.T) @ root)[1][:, ::-1]
    centred = gaussian.posterior(scored.statistics).coordinates - gaussian.means.T
    coordinates = np.linalg.solve(root @ axes, centred)
    # An eigenvector's sign is free; fix it, so that another seed does not flip it.
    volumes = np.tensordot((root @ axes).T.astype(np.float32), components, 1)
    signs = np.where((volumes * np.abs(volumes)).sum((1, 2, 3)) < 0, -1, 1).astype(np.float32)
    return volumes * signs[:, None, None, None], coordinates * signs[:, None]


def assigned(probabilities: np.ndarray, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels and probabilities. More classes than states leave some empty, and each of those takes
    half of the largest, at even odds."""
    labels, probabilities = probabilities.argmax(0), probabilities.copy()
    for label in range(len(probabilities)):
        sizes = np.bincount(labels, minlength=len(probabilities))
        if sizes[label] < tuning.SMALLEST_CLASS:
            pair = [label, int(sizes.argmax())]
            members = np.flatnonzero(np.isin(labels, pair))
            order = coordinates[coordinates[:, members].var(1).argmax(), members].argsort()
            labels[members[order]] = np.where(
                np.arange(len(order)) < len(order) // 2, label, pair[1]
            )
            probabilities[pair] = probabilities[pair].mean(0)
    return labels, probabilities
