"""Made-up molecules: clumps of Gaussian beads."""

from collections.abc import Callable

import numpy as np

from kindsort.particles.data.geometry import rotated
from kindsort.particles.data.symmetry import point_group

_BEAD = 0.016  # deviation, in box widths, like every length here


def _with_head(degrees: float, bound: bool) -> np.ndarray:
    """(beads, 3) of a body, a head rotated by this much, and perhaps a ligand."""
    rng = np.random.default_rng(0)  # the molecule is always the same one
    body = _clump(rng, 420, (0.09, 0.0, -0.02), (0.19, 0.27, 0.23))
    head = _clump(rng, 200, (-0.18, 0.02, 0.03), (0.1, 0.25, 0.16))
    ligand = _clump(rng, 26, (-0.05, -0.08, 0.25), (0.06, 0.08, 0.06))
    rotation = rotated(np.eye(3)[None], np.radians([[degrees, 0, 0]]))[0]
    return np.vstack([body, head @ rotation, ligand[: bound * len(ligand)]])


def _double_ring(opened: bool) -> np.ndarray:
    """(beads, 3) of two rings of seven subunits, like GroEL, whose apical domains may open."""
    rng = np.random.default_rng(0)
    equatorial = _clump(rng, 26, (0.17, 0.0, 0.06), (0.07, 0.06, 0.05))
    hinge = _clump(rng, 8, (0.2, 0.035, 0.135), (0.03, 0.03, 0.04))
    apical = _clump(rng, 18, (0.15, 0.05, 0.2), (0.06, 0.05, 0.045))
    subunit = np.vstack([equatorial, hinge, apical + opened * np.array([0.012, 0.012, 0.015])])
    return np.vstack(list(subunit @ point_group("D7")))


# What draws the molecule, and its arguments for each state.
PHANTOMS: dict[str, tuple[Callable[..., np.ndarray], list[tuple]]] = {
    "one-state": (_with_head, [(0, False)]),
    "two-state": (_with_head, [(0, False), (10, True)]),
    "three-state": (_with_head, [(0, False), (10, True), (0, True)]),
    "motion": (_with_head, [(degrees, False) for degrees in range(-15, 16, 2)]),
    "d7-one-state": (_double_ring, [(False,)]),
    "d7-two-state": (_double_ring, [(False,), (True,)]),
}
WIDTH_ANGSTROM = 320
"""Of a phantom's box, unless a pixel size is given."""


def phantom_maps(name: str, box: int) -> list[np.ndarray]:
    """The (box, box, box) states of one of the `PHANTOMS`."""
    beads, states = PHANTOMS[name]
    return [_draw(beads(*state), box) for state in states]


def _clump(rng: np.random.Generator, beads: int, centre: tuple, radii: tuple) -> np.ndarray:
    """(beads, 3) x, y, z within an ellipsoid."""
    directions = rng.standard_normal((beads, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return centre + radii * directions * rng.random((beads, 1)) ** (1 / 3)


def _draw(beads: np.ndarray, box: int) -> np.ndarray:
    places = (np.arange(box) - box // 2) / box
    x, y, z = np.exp(-0.5 * ((places - beads.T[..., None]) / max(_BEAD, 0.7 / box)) ** 2)
    return np.stack([(y.T * layer) @ x for layer in z.T]).astype(np.float32)
