"""Even grids of orientations and shifts, and distances between orientations."""

import numpy as np

from kindsort.particles.data.geometry import rotated, rotation_matrices
from kindsort.particles.data.symmetry import point_group

_GOLDEN_DEGREES = 180 * (3 - 5**0.5)
_GENERAL_DIRECTION = np.array([0.27, 0.16, 0.95])  # on no axis of any group
# Even views bring this share of the slices near each direction.
_NEAR_RADIANS, _HARDLY_ANY = 0.07, 0.15
HALF_TURN = np.array([[-1.0], [-1.0], [1.0]])
"""Times a rotation, adds 180 degrees to its psi."""


def orientation_grid(
    step_radians: float, symmetry: str, rng: np.random.Generator | None = None
) -> np.ndarray:
    """(N, 3, 3) rotations that, with their `HALF_TURN`s, cover the group's asymmetric unit.

    The views lie on a Fibonacci spiral, which `rng` rotates at random.
    """
    views, turns = round(4 * np.pi / step_radians**2), int(np.ceil(np.pi / step_radians))
    index = np.arange(views)
    tilt = np.degrees(np.arccos(1 - (2 * index + 1) / views))
    frames = rotation_matrices(np.stack([index * _GOLDEN_DEGREES, tilt, index * 2**0.5 * 90], 1))
    if rng is not None:
        frames = rotated(frames, np.tile(rng.normal(0, 2, 3), (views, 1)))
    heights = frames[:, 2] @ (point_group(symmetry) @ _GENERAL_DIRECTION).T
    frames = frames[heights[:, 0] >= heights.max(1) - step_radians / 8]
    in_plane = rotation_matrices(np.outer(np.arange(turns) * 180 / turns, [0, 0, 1]))
    return (in_plane @ frames[:, None]).reshape(-1, 3, 3)


def shift_grid(step: float, reach: float, rng: np.random.Generator | None = None) -> np.ndarray:
    """(S, 2) points of a hexagonal lattice within `reach` of zero, which `rng` moves at random."""
    count = int(reach / step * 1.2) + 2
    cells = np.mgrid[-count : count + 1, -count : count + 1].reshape(2, -1).T
    offset = np.zeros(2) if rng is None else rng.random(2)
    points = (cells + offset) @ np.array([[1, 0], [0.5, 0.75**0.5]]) * step
    return points[np.hypot(*points.T) <= max(reach, 0.6 * step)]


def distances_radians(first: np.ndarray, second: np.ndarray, symmetry: str) -> np.ndarray:
    """The angles between (..., 3, 3) rotations, up to the point group."""
    between = np.swapaxes(first, -1, -2) @ second
    traces = between.reshape(*between.shape[:-2], 9) @ point_group(symmetry).reshape(-1, 9).T
    return np.arccos(np.clip((traces.max(-1) - 1) / 2, -1, 1))


def nearest_equivalents(rotations: np.ndarray, targets: np.ndarray, symmetry: str) -> np.ndarray:
    """Of the orientations that the group makes equal to each of (n, 3, 3), that by its target."""
    group = point_group(symmetry)
    traces = (rotations.transpose(0, 2, 1) @ targets).reshape(-1, 9) @ group.reshape(-1, 9).T
    return rotations @ group[traces.argmax(1)]


def unseen_share(rotations: np.ndarray, symmetry: str) -> float:
    """The share of directions in Fourier space that hardly any of (n, 3, 3) slices pass near."""
    views = (rotations[:: -(-len(rotations) // 2000), 2] @ point_group(symmetry)).reshape(-1, 3)
    directions = np.unique(orientation_grid(0.2, "C1")[:, 2].round(6), axis=0)
    near = (np.abs(directions @ views.T) < _NEAR_RADIANS).mean(1)
    return float((near < _HARDLY_ANY * _NEAR_RADIANS).mean())
