"""What a picker takes for a molecule."""

import numpy as np

from kindsort.particles.data.geometry import soft_edge

JUNK_KINDS = ("ice lump", "carbon edge", "fragment", "empty")


def junk_density(kind: int, molecule: np.ndarray, box: int, rng: np.random.Generator) -> np.ndarray:
    """(size, size) projected density of a kind of junk, from 1, in place of a molecule's."""
    name, size = JUNK_KINDS[kind - 1], len(molecule)
    peak = molecule.flat[np.abs(molecule).argmax()]
    y, x = (np.indices(molecule.shape) - size // 2) / box - rng.normal(0, 0.05, (2, 1, 1))
    place = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
    if name == "ice lump":  # a rounded crystal with a few faces
        faces = 1 + 0.12 * np.cos(rng.integers(2, 7) * np.angle(place))
        distance = np.abs(place) / (rng.uniform(0.1, 0.28) * faces)
        return peak * rng.uniform(0.6, 1.8) * np.sqrt(np.maximum(1 - distance**2, 0))
    if name == "carbon edge":  # the rim of a hole, far wider than the box
        film = 1 - soft_edge(np.abs(place - 4), 4, 0.06)
        return peak * film * rng.normal(rng.uniform(0.4, 0.8), 0.12, molecule.shape)
    if name == "fragment":
        return molecule * soft_edge(place.real, -0.08, 0.08)
    return np.zeros_like(molecule)
