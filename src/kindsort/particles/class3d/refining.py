"""Better poses for particles that came with some: a search for misfits, and small corrections."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from kindsort.learn.mixture import SufficientStatistics
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import Band, Chunk, PreparedSet, prepared
from kindsort.particles.class3d.consensus import Consensus
from kindsort.particles.class3d.direct import uncorrected
from kindsort.particles.class3d.misfits import Aside
from kindsort.particles.class3d.nuisance import Nuisances, eliminate
from kindsort.particles.class3d.screening import Screened
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.terms import ROTATION, SHIFT
from kindsort.particles.data.geometry import euler_angles, rotated, rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.slices import interleaved, projectable
from kindsort.particles.poses.images import spread_sample
from kindsort.particles.poses.search import search_poses

log = logging.getLogger(__name__)

_TYPICAL = 1000


def found_strays(screened: Screened, consensus: Consensus) -> tuple[np.ndarray, ParticleSet]:
    """The rows that were set aside and may be the molecule at another pose, and those particles at
    that pose. The finest detail is not searched, so that it can still tell them from junk."""
    reasons, kept, state = screened.aside.copy(), consensus.kept, consensus.state
    reasons[screened.usable.rows] = consensus.misfits.reasons
    rows = np.flatnonzero(np.isin(reasons, (Aside.UNALIGNED, Aside.EMPTY, Aside.MISFIT)))
    if consensus.misfits.one_part or len(rows) < tuning.FEW_STRAYS * len(reasons):
        return rows[:0], screened.particles[rows[:0]]
    max_shell = min(state.outline.shell(tuning.STRAY_CYCLES), state.max_shell)
    matches = search_poses(
        kept.data.engine,
        lost := screened.particles[rows],
        [state.grid.to_map(state.mean, min(state.grid.box, 2 * state.max_shell + 2))],
        symmetry=screened.symmetry,
        diameter=state.outline.diameter,
        max_shell=max_shell,
        trusted=kept.particles,
    )
    better = np.flatnonzero(matches.gains > tuning.STRAY_GAIN)
    moved = matches.applied_to(lost)[better]
    whole = np.flatnonzero(_are_whole(moved, kept, state)) if len(better) else better
    log.info("Of %d misfits, %d are the whole molecule at another pose", len(rows), len(whole))
    return rows[better[whole]], moved[whole]


def _are_whole(moved: ParticleSet, kept: PreparedSet, state: ModelState) -> np.ndarray:
    """(n,) whether each image has the usual contrast, and has it from side to side. A search finds
    the poses of fragments too."""
    grid, typical = state.grid, spread_sample(kept.particles, _TYPICAL)
    ramps = [state.mean * x for x in grid.positions()]
    volumes = interleaved([projectable(grid, volume) for volume in (state.mean, *ramps)])

    def measured(particles: ParticleSet) -> tuple[np.ndarray, np.ndarray]:
        data = prepared(kept.data.engine, particles, kept.max_shell).data
        equations = data.join(_equations, band=state.band, grid=grid, volumes=volumes).astype(float)
        left, slopes = eliminate(equations, np.zeros((1, len(particles))), np.full(1, 1e6))
        fitted = SufficientStatistics(left[:, :-1], left[:, -1])
        # The ramp along the view is hardly seen, and a ridge keeps its noise out.
        ridge = 0.05 * np.einsum("aan->", fitted.precision) / len(particles)
        return slopes[0, -1], (fitted.least_squares(ridge) * fitted.score).sum(0)

    (contrasts, unevenness), (usual_contrasts, usual_unevenness) = map(measured, (moved, typical))
    return (contrasts > np.quantile(usual_contrasts, 0.01)) & (
        unevenness < np.quantile(usual_unevenness, tuning.STRAYS_KEPT)
    )


def _equations(chunk: Chunk, *, band: Band, grid: Grid, volumes: np.ndarray) -> np.ndarray:
    """(4, 5, n) normal equations for the four volumes."""
    products = band.slices(chunk, uncorrected(len(chunk.values))).inner_products(grid, volumes)
    return products.transpose(1, 2, 0)[np.ix_([4, 5, 6, 7], [4, 5, 6, 7, 0])]


def corrected(particles: ParticleSet, nuisances: Nuisances) -> ParticleSet | None:
    """At the posterior's mean poses, unless the given ones are too good to improve on here."""
    if (nuisances.angle_error_degrees or 0) < tuning.CORRECTED_ABOVE_DEGREES:
        return None
    assert particles.angles_degrees is not None
    rotations = rotated(rotation_matrices(particles.angles_degrees), nuisances.values[ROTATION].T)
    shifts = nuisances.values[SHIFT].T * particles.box / (2 * np.pi)
    return particles.at_poses(euler_angles(rotations), particles.origins_pixels - shifts)


def with_poses(particles: ParticleSet, rows: np.ndarray, of: ParticleSet) -> ParticleSet:
    """With these rows at the poses `of` as many other particles."""
    poses: dict[str, Any] = {}
    for name in ("angles_degrees", "psi_degrees", "origins_pixels"):
        poses[name] = getattr(particles, name).astype(float)
        poses[name][rows] = getattr(of, name)
    return replace(particles, **poses)
