"""Point groups, with RELION's names and axes, and on the axes of other programs."""

import re
from functools import cache

import numpy as np

from kindsort.errors import InputError
from kindsort.particles.data.geometry import rotated

_GOLDEN = (1 + 5**0.5) / 2
_X, _Y, _Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
# Each group's generators: the order of a rotation, and its axis.
_POLYHEDRA = {
    # Programs that put a threefold on Z differ in the side to which the nearest twofold leans.
    "T": [(3, _Z), (2, (0.0, 2**0.5, 1.0))],
    "T-Y": [(3, _Z), (2, (0.0, -(2**0.5), 1.0))],
    "T+X": [(3, _Z), (2, (2**0.5, 0.0, 1.0))],
    "T-X": [(3, _Z), (2, (-(2**0.5), 0.0, 1.0))],
    "T222": [(2, _Z), (3, (1.0, 1.0, 1.0))],
    "O": [(4, _Z), (3, (1.0, 1.0, 1.0))],
    "I2": [(2, _Z), (5, (1.0, 0.0, _GOLDEN)), (3, (0.0, 1.0, _GOLDEN**2))],
    "I1": [(2, _X), (5, (_GOLDEN, 0.0, -1.0)), (3, (_GOLDEN**2, 1.0, 0.0))],
    "I3": [(5, _Z), (2, (-1.0, 0.0, _GOLDEN)), (2, _Y)],
    "I4": [(5, _Z), (2, (1.0, 0.0, _GOLDEN)), (2, _Y)],
    "I3X": [(5, _Z), (2, (0.0, -1.0, _GOLDEN)), (2, _X)],
    "I4X": [(5, _Z), (2, (0.0, 1.0, _GOLDEN)), (2, _X)],
}
_AXIAL = re.compile(r"(?P<kind>C|(D))(?P<order>[1-9][0-9]?)(?(2)(?P<y>Y)?)").fullmatch


@cache
def point_group(name: str) -> np.ndarray:
    """(order, 3, 3) rotations, the identity first, of a group in any of its `settings_of`."""
    key = _spelling(name)
    if axial := _AXIAL(key):
        axes = [(int(axial["order"]), _Z)]
        axes += [(2, _Y if axial["y"] else _X)] * (axial["kind"] == "D")
    else:
        axes = _POLYHEDRA[key]
    vectors = np.array([np.array(axis) / np.linalg.norm(axis) * 2 * np.pi / n for n, axis in axes])
    generators = rotated(np.eye(3)[None], vectors)
    group = [np.eye(3)]
    for member in group:  # grows until it is closed
        for product in generators @ member:
            if np.abs(np.array(group) - product).max((1, 2)).min() > 1e-6:
                group.append(product)
    return np.array(group)


def settings_of(symmetry: str) -> list[str]:
    """The names of this group on each of the usual axes, first on those that its name means.

    RELION's Dn has a twofold on X, and cryoSPARC's on Y, which for odd n is another setting.
    """
    key = _spelling(symmetry)
    if axial := _AXIAL(key):
        differs = axial["kind"] == "D" and int(axial["order"]) % 2
        others = [f"D{axial['order']}", f"D{axial['order']}Y"] if differs else []
    else:
        others = [name for name in _POLYHEDRA if name[0] == key[0]]
    return list(dict.fromkeys([key, *others]))


def _spelling(name: str) -> str:
    key = "I2" if name.upper() == "I" else name.upper()
    if not (_AXIAL(key) or key in _POLYHEDRA):
        remedy = "Give Cn or Dn with n below 100, T, O, I, or I1 to I4"
        raise InputError("--symmetry", f"{name!r} is not a point group", remedy)
    return key
