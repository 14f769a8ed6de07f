"""Small corrections to poses that came with the particles, where the images call for them."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import Band
from kindsort.particles.class3d.consensus import Consensus
from kindsort.particles.class3d.direct import direct_maps
from kindsort.particles.class3d.nuisance import Nuisances
from kindsort.particles.class3d.terms import ROTATION, SHIFT
from kindsort.particles.class3d.updates import fit_consensus
from kindsort.particles.data.geometry import euler_angles, rotated, rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet

log = logging.getLogger(__name__)

_SAMPLE = 5000
_LITTLE_BEYOND = 0.15  # of what the images say of their orientations


def with_coarse_poses_freed(consensus: Consensus, fixed_shell: int | None) -> Consensus:
    """Refined poses may move if the images hold next to nothing beyond the sorting's band.

    Their refinement then saw no more than the sorting does, and against a map of mixed states.
    """
    kept, state = consensus.kept, consensus.state
    working = fixed_shell or state.outline.shell(tuning.WORKING_CYCLES)
    if not state.nuisances.refined or kept.max_shell < 1.25 * working:
        return consensus
    grid, sample = state.grid.with_band(kept.max_shell), kept.subset(kept.sampled(_SAMPLE))
    band = Band.flat(grid.box, kept.max_shell)
    maps = direct_maps(sample.data, grid, band, np.ones((1, len(sample))))
    signal = grid.forward(maps.filtered(0, state.outline.sphere(grid)))
    power = (signal * maps.spectra[0].conj()).real
    information = grid.shell_sums(power * maps.precisions[0] * grid.frequency() ** 2)
    beyond = information[working + 1 :].sum() / information.sum()
    log.info("Of the images' information on their angles, %.2f lies beyond the band", beyond)
    if beyond > _LITTLE_BEYOND:
        return consensus
    state = replace(state, nuisances=replace(state.nuisances, coarse=True))
    return replace(consensus, state=fit_consensus(kept.data, state.with_max_shell(working)))


def corrected(particles: ParticleSet, nuisances: Nuisances) -> ParticleSet | None:
    """At the posterior's mean poses, unless the given ones are too good to improve on here."""
    good = (nuisances.angle_error_degrees or 0) < tuning.CORRECTED_ABOVE_DEGREES
    if good and not nuisances.coarse:
        return None
    return at_fitted_poses(particles, nuisances)


def at_fitted_poses(particles: ParticleSet, nuisances: Nuisances) -> ParticleSet:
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
