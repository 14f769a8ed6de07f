"""Where in the molecule the components lie, and which of them can be told apart by place."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

from kindsort.learn.mixture import SufficientStatistics
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.state import Scored, combined
from kindsort.particles.class3d.updates import deviations, gaussian_prior

_ROTATIONS = 30
_BLUR = 0.025  # particle diameters


@dataclass(frozen=True)
class Place:
    """d combinations of a model's q components that lie together."""

    basis: np.ndarray
    """(q, d) the model's coordinates for a unit of each."""
    covariance: np.ndarray
    """(d, d) of the particles along them."""


@dataclass(frozen=True)
class Places:
    places: list[Place]
    """Strongest first."""
    marginal: SufficientStatistics
    """With every place's variation integrated out, as if they were independent."""

    def statistics(self, chosen: list[Place]) -> SufficientStatistics:
        """Of these places' coordinates, whatever the others' are."""
        own = self.marginal.along(np.hstack([place.basis for place in chosen]))
        return own.marginalised(-block_diag(*(place.covariance for place in chosen)))[0]


def find_places(scored: Scored, statistics: SufficientStatistics, real: int) -> Places:
    """Group the `real` strongest directions of the scored components, which have `statistics`."""
    state, axes = scored.state, deviations(gaussian_prior(statistics), statistics)
    strong, weak = axes[:, :real], axes[:, real:]
    mixing = _most_local(combined(strong.T, state.components).reshape(real, -1))
    basis, unmixing = strong @ mixing.T, np.linalg.inv(mixing)
    width = _BLUR * state.outline.diameter
    pieces = combined(basis.T, state.components)
    energies = np.array([state.grid.blurred(piece**2, width).ravel() for piece in pieces])
    energies /= np.linalg.norm(energies, axis=1, keepdims=True)
    count, groups = connected_components(energies @ energies.T > tuning.SAME_PLACE_ABOVE)
    places = [
        Place(basis[:, own], unmixing[:, own].T @ unmixing[:, own])
        for own in (groups == group for group in range(count))
    ]
    places.sort(key=lambda p: -np.trace(p.basis.T @ statistics.metric @ p.basis @ p.covariance))
    independent = weak @ weak.T + sum(p.basis @ p.covariance @ p.basis.T for p in places)
    return Places(places, statistics.marginalised(independent)[0])


def _most_local(volumes: np.ndarray) -> np.ndarray:
    """The matrix that takes (r, voxels) volumes to orthonormal ones that are each as compact as can
    be, by the quartimax rotation of factor analysis."""
    powers, axes = np.linalg.eigh(volumes @ volumes.T)
    whitening = (axes / np.sqrt(np.maximum(powers, 1e-9 * powers.max()))).T
    white = whitening @ volumes
    power = (white**2).sum(0)
    white, rotation = white[:, power > 0.01 * power.max()], np.eye(len(volumes))
    for _ in range(_ROTATIONS):
        rotated = rotation @ white
        left, _, right = np.linalg.svd((rotated * rotated * rotated) @ white.T)
        rotation = left @ right
    return (rotation @ whitening).astype(float)
