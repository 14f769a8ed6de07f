"""Orientations in RELION's convention."""

import numpy as np


def rotation_matrices(angles_degrees: np.ndarray) -> np.ndarray:
    """(n, 3) rot, tilt, psi -> (n, 3, 3) matrices A = Z(psi) Y(tilt) Z(rot).

    An image's transform at (kx, ky) is the map's at kx * A[0] + ky * A[1]; A[2] is the view.
    SciPy's `Rotation.from_euler` takes nearly three times as long.
    """
    rot, tilt, psi = np.radians(angles_degrees).T
    return _turn(psi, 0, 1) @ _turn(tilt, 2, 0) @ _turn(rot, 0, 1)


def rotated(rotations: np.ndarray, vectors_radians: np.ndarray) -> np.ndarray:
    """(n, 3, 3) rotations whose rows are turned by (n, 3) rotation vectors in the map's frame.

    Unlike SciPy's `Rotation`, it also takes a GPU's arrays.
    """
    angle = np.linalg.norm(vectors_radians, axis=1)[:, None, None]
    once = np.cross(vectors_radians[:, None], rotations)
    twice = np.cross(vectors_radians[:, None], once)
    return rotations + np.sinc(angle / np.pi) * once + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * twice


def euler_angles(rotations: np.ndarray) -> np.ndarray:
    """(n, 3, 3) matrices -> (n, 3) rot, tilt, psi in degrees."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(rotations).inv().as_euler("ZYZ", degrees=True)


def distance_from_centre(box: int, dimensions: int) -> np.ndarray:
    """Each pixel's or voxel's distance from index box // 2."""
    squares = (np.arange(box, dtype=np.float32) - box // 2) ** 2
    return np.sqrt(sum(np.meshgrid(*[squares] * dimensions, sparse=True)))


def soft_edge(distance: np.ndarray, edge: float, width: float) -> np.ndarray:
    """One up to `edge`, then a raised cosine that reaches zero `width` further out."""
    return 0.5 + 0.5 * np.cos(np.pi * np.clip((distance - edge) / width, 0, 1))


def _turn(angle: np.ndarray, first: int, second: int) -> np.ndarray:
    matrices = np.tile(np.eye(3), (len(angle), 1, 1))
    matrices[:, first, first] = matrices[:, second, second] = np.cos(angle)
    matrices[:, first, second] = np.sin(angle)
    matrices[:, second, first] = -np.sin(angle)
    return matrices
