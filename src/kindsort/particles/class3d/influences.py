"""What about the imaging might pass for structure, with the particles grouped by each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.data.symmetry import point_group

_BINS, _VIEW_BINS = 8, 6
_CONTRAST_STEP = 0.1
"""Real states differ by a few percent in their likeness to the mean map, which is not to count."""
_ON_NO_AXIS = np.array([0.8, 0.01, 0.6])


@dataclass(frozen=True)
class Influence:
    name: str
    groups: np.ndarray
    """(n,) from 0."""
    describe: Callable[[np.ndarray], str]
    """What the particles in a list of groups share, to follow "60% of them"."""
    values: np.ndarray | None = None
    """(n,) the quantity, if the groups are its bins."""


def influences(particles: ParticleSet, contrasts: np.ndarray, symmetry: str) -> list[Influence]:
    """Those that differ among these particles."""
    rot, tilt = folded_views(particles, symmetry)
    bands = equal_bins(tilt, _VIEW_BINS)
    cells = bands * _VIEW_BINS
    for band in np.unique(bands):
        cells[bands == band] += equal_bins(rot[bands == band], _VIEW_BINS)
    found = [Influence("view", cells, partial(_views, cells))]
    if particles.ctf is not None:
        defocus = particles.ctf.defocus_angstrom / 1e4
        found.append(_binned("defocus", defocus, equal_bins(defocus), " um"))
    steps = np.rint(contrasts.clip(0.5, 1.5) / _CONTRAST_STEP).astype(int)
    found.append(_binned("contrast", contrasts, steps, " times the mean"))
    names = particles.optics_group_names
    found.append(Influence("optics group", particles.optics_groups, partial(_optics, names)))
    if (micrographs := particles.micrographs) is not None:
        found.append(Influence("micrograph", micrographs, partial(_micrographs, micrographs)))
    return [
        influence for influence in found if np.ptp(influence.groups) or influence.name == "contrast"
    ]


def folded_views(particles: ParticleSet, symmetry: str) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's rot and tilt in degrees, within one asymmetric unit."""
    assert particles.angles_degrees is not None
    views = rotation_matrices(particles.angles_degrees)[:, 2]
    folded = views.copy()
    for rotation in point_group(symmetry)[1:]:
        nearer = views @ (rotation @ _ON_NO_AXIS) > folded @ _ON_NO_AXIS
        folded[nearer] = views[nearer] @ rotation
    x, y, z = folded.T
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arccos(z.clip(-1, 1)))


def equal_bins(values: np.ndarray, count: int = _BINS) -> np.ndarray:
    """Each value's bin among ones of equal counts."""
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def _binned(name: str, values: np.ndarray, groups: np.ndarray, unit: str) -> Influence:
    return Influence(name, groups, partial(_ranges, name, unit, values, groups), values)


def _ranges(name: str, unit: str, values: np.ndarray, groups: np.ndarray, some: np.ndarray) -> str:
    runs = np.split(some, np.flatnonzero(np.diff(some) > 1) + 1)
    spans = [values[np.isin(groups, run)] for run in runs]
    return f"have a {name} of {' or '.join(f'{s.min():.2f} to {s.max():.2f}' for s in spans)}{unit}"


def _views(cells: np.ndarray, some: np.ndarray) -> str:
    return f"are seen from {len(some)} of {len(np.unique(cells))} ranges of direction"


def _optics(names: tuple[str, ...], some: np.ndarray) -> str:
    if len(some) > 3:
        return f"are in {len(some)} of the {len(names)} groups"
    return f"are in {' or '.join(names[group] for group in some)}"


def _micrographs(micrographs: np.ndarray, some: np.ndarray) -> str:
    return f"are on {len(some):,} of the {len(np.unique(micrographs)):,} micrographs"
