"""Point groups, with RELION's names and axes."""

import re
from functools import cache

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.data.geometry import rotated

_GOLDEN = (1 + 5**0.5) / 2
_X, _Z = (1.0, 0.0, 0.0), (0.0, 0.0, 1.0)
# Each group's generators: how many turns make a full one, and about which axis.
_POLYHEDRA = {
    "T": [(3, _Z), (2, (0.0, 2**0.5, 1.0))],
    "O": [(4, _Z), (3, (1.0, 1.0, 1.0))],
    "I1": [(2, _X), (5, (_GOLDEN, 0.0, -1.0)), (3, (_GOLDEN**2, 1.0, 0.0))],
    "I2": [(2, _Z), (5, (1.0, 0.0, _GOLDEN)), (3, (0.0, 1.0, _GOLDEN**2))],
    "I3": [(5, _Z), (2, (-1.0, 0.0, _GOLDEN)), (2, (0.0, 1.0, 0.0))],
    "I4": [(5, _Z), (2, (1.0, 0.0, _GOLDEN)), (2, (0.0, 1.0, 0.0))],
}


@cache
def point_group(name: str) -> np.ndarray:
    """(order, 3, 3) rotations of Cn, Dn, T, O, I or I1 to I4, the identity first."""
    key = "I2" if name.upper() == "I" else name.upper()
    if axial := re.fullmatch(r"([CD])([1-9][0-9]?)", key):
        axes = [(int(axial[2]), _Z)] + [(2, _X)] * (axial[1] == "D")
    elif key in _POLYHEDRA:
        axes = _POLYHEDRA[key]
    else:
        remedy = "Give Cn or Dn with n below 100, T, O, I, or I1 to I4"
        raise InputError("--symmetry", f"{name!r} is not a point group", remedy)
    vectors = np.array([np.array(axis) / np.linalg.norm(axis) * 2 * np.pi / n for n, axis in axes])
    generators = rotated(np.eye(3)[None], vectors)
    group = [np.eye(3)]
    for member in group:  # grows until it is closed
        for product in generators @ member:
            if np.abs(np.array(group) - product).max((1, 2)).min() > 1e-6:
                group.append(product)
    return np.array(group)
