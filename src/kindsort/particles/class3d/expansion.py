"""Symmetry expansion: one row for each place that a mask's copies have in each particle."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import ndimage

from kindsort.engine.held import HeldChunks
from kindsort.errors import InputError
from kindsort.particles.class3d.chunks import Chunk, PreparedSet
from kindsort.particles.class3d.result import Screening
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.updates import fit_consensus
from kindsort.particles.data.geometry import euler_angles, rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.io.star_parser import MOST_PARTICLES
from kindsort.particles.io.values import ANGLES

_SAME_SITE_ABOVE = 0.7  # of the mask, covered by its copy
_POINTS = 2000


def site_operators(mask: np.ndarray, symmetry: str, count: int) -> np.ndarray:
    """(s, 3, 3) rotations that take a centred mask to each of its different sites, the identity
    first, for a set of `count` particles."""
    points = np.argwhere(mask > mask.max() / 2)[:, ::-1] - len(mask) // 2
    points = points[:: len(points) // _POINTS + 1]

    def covered(rotation: np.ndarray) -> float:
        places = (rotation @ points.T)[::-1] + len(mask) // 2
        return float(np.mean(ndimage.map_coordinates(mask, places, order=0) > mask.max() / 2))

    sites: list[np.ndarray] = []
    for operator in point_group(symmetry):
        if all(covered(site.T @ operator) < _SAME_SITE_ABOVE for site in sites):
            sites.append(operator)
    if count * len(sites) > MOST_PARTICLES:
        cause = f"its {len(sites)} sites in {count:,} particles are over {MOST_PARTICLES:,} rows"
        raise InputError("--mask", cause, "Sort fewer particles at a time")
    return np.array(sites)


def expanded(particles: ParticleSet, sites: np.ndarray) -> ParticleSet:
    """Each particle's s rows in turn, with a table as RELION's symmetry expansion makes it."""
    rows = np.repeat(np.arange(len(particles)), len(sites))
    copies = _at_sites(particles[rows], np.tile(sites, (len(particles), 1, 1)))
    assert copies.angles_degrees is not None
    angles = dict(zip(ANGLES, copies.angles_degrees.T, strict=True))
    return replace(copies, table=particles.table and particles.table[rows].with_columns(angles))


def expanded_screening(screening: Screening, count: int) -> Screening:
    """For `count` rows of each particle."""
    return replace(
        screening,
        aside=screening.aside.repeat(count),
        probabilities=screening.probabilities.repeat(count),
        fit=screening.fit.repeat(count),
        originals=(count * screening.originals[:, None] + np.arange(count)).ravel(),
    )


def expanded_consensus(
    kept: PreparedSet, state: ModelState, sites: np.ndarray
) -> tuple[PreparedSet, ModelState]:
    """The prepared images once for each site, and their consensus without the symmetry."""
    site, own = np.divmod(np.arange(len(sites) * len(kept)), len(kept))
    data = reduce(HeldChunks.joined, [kept.data.derive(_turned, operator=one) for one in sites])
    particles = _at_sites(kept.particles[own], sites[site])
    kept = PreparedSet(data, particles, len(sites) * kept.rows[own] + site, kept.max_shell)
    outline = replace(state.outline, grid=replace(state.outline.grid, symmetry="C1"))
    blank = ModelState.blank(outline, len(kept), state.max_shell)
    nuisances = replace(state.nuisances, values=blank.nuisances.values)
    return kept, fit_consensus(data, replace(blank, nuisances=nuisances, support=state.support))


def _at_sites(particles: ParticleSet, operators: np.ndarray) -> ParticleSet:
    assert particles.angles_degrees is not None
    angles = euler_angles(rotation_matrices(particles.angles_degrees) @ operators)
    return particles.at_poses(angles, particles.origins_pixels)


def _turned(chunk: Chunk, *, operator: np.ndarray) -> Chunk:
    return chunk._replace(rotations=chunk.rotations @ operator)
