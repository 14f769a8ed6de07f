"""The poses that the sorting starts from: the table's, or those of a search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kindsort.engine import Engine
from kindsort.errors import InputError
from kindsort.particles.class3d.noise import unfiltered_shells
from kindsort.particles.class3d.result import States
from kindsort.particles.class3d.screening import inversion_warning
from kindsort.particles.class3d.settings import Settings3D, searches
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.poses.find import PoseSearch, find_poses, mirrored
from kindsort.particles.poses.images import spread_sample
from kindsort.particles.preprocess.survey import contrast_sign

_SAMPLE_FOR_SIGN = 200


def posed(
    engine: Engine,
    particles: ParticleSet,
    settings: Settings3D,
    max_shell: int,
    references: Sequence[np.ndarray],
    known: Sequence[States],
    *,
    masked: bool,
) -> tuple[ParticleSet, PoseSearch | None]:
    """The particles with poses of the hand asked for, and how any search for them went."""
    assert particles.pixel_size_angstrom
    search, width = None, particles.box * particles.pixel_size_angstrom
    if searches(particles, settings):
        # What a molecule has left may be mostly junk, whose sign says nothing.
        groups = np.arange(0) if known else _inverted_groups(engine, particles)
        if len(groups):
            particles = replace(particles, inverted=np.isin(particles.optics_groups, groups))
        particles, search = find_poses(
            engine,
            particles,
            symmetry=settings.symmetry,
            diameter=settings.diameter_angstrom and settings.diameter_angstrom / width,
            max_shell=unfiltered_shells(particles, max_shell),
            references=references,
            known=[one.mean_map for one in known],
            sign=(-1 if known[0].dark else 1) if known else None,
            seed=settings.seed,
        )
        if len(groups):
            warnings = (inversion_warning(particles, groups), *search.warnings)
            search = replace(search, warnings=warnings)
        if masked and not search.in_reference_frame:
            cause = "the map that was found does not lie as the reference does"
            raise InputError("--mask", cause, "Run without it, then sort that run's particles.star")
    return mirrored(particles) if settings.flip_hand else particles, search


def _inverted_groups(engine: Engine, particles: ParticleSet) -> np.ndarray:
    """The optics groups whose mean image has the sign opposite to that of most images."""
    groups, sizes = np.unique(particles.optics_groups, return_counts=True)
    if len(groups) == 1:
        return groups[:0]
    members = (particles[np.flatnonzero(particles.optics_groups == group)] for group in groups)
    signs = np.array(
        [contrast_sign(engine, spread_sample(own, _SAMPLE_FOR_SIGN)) for own in members]
    )
    return groups[signs == (-1 if signs @ sizes >= 0 else 1)]
