"""The poses that the sorting starts from: the table's, or those of a search."""

from collections.abc import Sequence

import numpy as np

from kindsort.engine import Engine
from kindsort.errors import InputError
from kindsort.particles.class3d.noise import unfiltered_shells
from kindsort.particles.class3d.settings import Settings3D, searches
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.poses.find import PoseSearch, find_poses, mirrored


def posed(
    engine: Engine,
    particles: ParticleSet,
    settings: Settings3D,
    max_shell: int,
    references: Sequence[np.ndarray],
    *,
    masked: bool,
) -> tuple[ParticleSet, PoseSearch | None]:
    """The particles with poses of the hand asked for, and how any search for them went."""
    assert particles.pixel_size_angstrom
    search, width = None, particles.box * particles.pixel_size_angstrom
    if searches(particles, settings):
        particles, search = find_poses(
            engine,
            particles,
            symmetry=settings.symmetry,
            diameter=settings.diameter_angstrom and settings.diameter_angstrom / width,
            max_shell=unfiltered_shells(particles, max_shell),
            references=references,
            seed=settings.seed,
        )
        if masked and not search.in_reference_frame:
            cause = "the map that was found does not lie as the reference does"
            raise InputError("--mask", cause, "Run without it, then sort that run's particles.star")
    return mirrored(particles) if settings.flip_hand else particles, search
