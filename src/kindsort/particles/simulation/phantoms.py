"""Made-up molecules: clumps of Gaussian beads."""

import numpy as np

from kindsort.particles.data.geometry import rotated

# For each state: the head's turn in degrees, and whether the ligand is bound.
PHANTOMS = {
    "one-state": [(0, False)],
    "two-state": [(0, False), (10, True)],
    "three-state": [(0, False), (10, True), (0, True)],
    "motion": [(degrees, False) for degrees in range(-15, 16, 2)],
}
_BEAD = 0.016  # deviation, in box widths, like every length here


def phantom_maps(name: str, box: int) -> list[np.ndarray]:
    """The (box, box, box) states of a molecule with a body, a head that turns, and a ligand."""
    rng = np.random.default_rng(0)  # the molecule is always the same one
    body = _clump(rng, 420, (0.09, 0.0, -0.02), (0.19, 0.27, 0.23))
    head = _clump(rng, 200, (-0.18, 0.02, 0.03), (0.1, 0.25, 0.16))
    ligand = _clump(rng, 26, (-0.05, -0.08, 0.25), (0.06, 0.08, 0.06))
    maps = []
    for degrees, bound in PHANTOMS[name]:
        turn = rotated(np.eye(3)[None], np.radians([[degrees, 0, 0]]))[0]
        maps.append(_draw(np.vstack([body, head @ turn, ligand[: bound * len(ligand)]]), box))
    return maps


def _clump(rng: np.random.Generator, beads: int, centre: tuple, radii: tuple) -> np.ndarray:
    """(beads, 3) x, y, z within an ellipsoid."""
    directions = rng.standard_normal((beads, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return centre + radii * directions * rng.random((beads, 1)) ** (1 / 3)


def _draw(beads: np.ndarray, box: int) -> np.ndarray:
    places = (np.arange(box) - box // 2) / box
    x, y, z = np.exp(-0.5 * ((places - beads.T[..., None]) / max(_BEAD, 0.7 / box)) ** 2)
    return np.stack([(y.T * layer) @ x for layer in z.T]).astype(np.float32)
