"""What a 3D classification is asked to do, and whether it can."""

from dataclasses import dataclass

import numpy as np

from kindsort.errors import InputError, require_choice, require_range
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.data.symmetry import point_group

METHODS = ("default", "bootstrap")
POSES = ("auto", "keep", "refine", "search")
FEWEST_PARTICLES, FEWEST_PER_CLASS, MOST_CLASSES = 100, 50, 100
MOST_DRAWS, MOST_EIGENVOLUMES = 100_000, 20
_MOST_REFERENCES = 12
# Resolution limits that may be asked for, in Fourier pixels.
_NARROWEST, _WIDEST, _WIDEST_BOOTSTRAP = 4, 96, 16


@dataclass(frozen=True)
class Settings3D:
    """See `kindsort.classify3d`."""

    classes: int | None = None
    method: str = "default"
    symmetry: str = "C1"
    diameter_angstrom: float | None = None
    resolution_angstrom: float | None = None
    volumes: int = 1000
    eigenvolumes: int = 5
    seed: int = 0
    no_ctf: bool = False
    poses: str = "auto"
    flip_hand: bool = False


def searches(particles: ParticleSet, settings: Settings3D) -> bool:
    """Whether the poses are to be found afresh."""
    return settings.poses == "search" or (settings.poses == "auto" and not _has_poses(particles))


def _has_poses(particles: ParticleSet) -> bool:
    """A 2D alignment leaves all particles with one view."""
    angles = particles.angles_degrees
    return angles is not None and bool(np.ptp(angles[:, :2], axis=0).any())


def check(
    particles: ParticleSet, settings: Settings3D, *, masked: bool = False, references: int = 0
) -> None:
    """Refuse what cannot be done, before any image is read."""
    n, source, classes = len(particles), particles.source, settings.classes
    require_choice("--poses", settings.poses, POSES)
    if not searches(particles, settings):
        if not _has_poses(particles):
            cause = "it has no poses (rlnAngleRot, rlnAngleTilt, rlnAnglePsi), or only one view"
            raise InputError(source, cause, "Give the output of a 3D refinement, or --poses search")
        if references:
            cause = f"it starts a search, and {source} has its poses"
            raise InputError("--reference", cause, "Add --poses search, or leave it out")
    elif masked and not references:
        cause = "poses that are found from nothing put the map in a frame of its own"
        remedy = "Add the --reference that it was drawn on, or sort the run's particles.star again"
        raise InputError("--mask", cause, remedy)
    if references > _MOST_REFERENCES:
        cause = f"{references} maps are too many"
        raise InputError("--reference", cause, f"Give at most {_MOST_REFERENCES}")
    if not particles.pixel_size_angstrom:
        raise InputError(source, "it gives no pixel size", "Add --pixel-size")
    if particles.ctf is None and not settings.no_ctf:
        remedy = "Give a table that has it, or add --no-ctf if the images need no correction"
        raise InputError(
            source, "it has no CTF (rlnDefocusU), so classes would follow defocus", remedy
        )
    if n < FEWEST_PARTICLES:
        remedy = f"Give at least {FEWEST_PARTICLES}"
        raise InputError(source, f"{n} particles are too few to sort in 3D", remedy)
    most = min(n // FEWEST_PER_CLASS, MOST_CLASSES)
    if classes is not None and not 1 <= classes <= most:
        cause = f"its {n} particles cannot bear {classes} classes"
        raise InputError(source, cause, f"Give --classes from 1 to {most}, or leave it out")
    require_choice("--method", settings.method, METHODS)
    point_group(settings.symmetry)
    width = particles.box * particles.pixel_size_angstrom
    widest = _WIDEST if settings.method == "default" else _WIDEST_BOOTSTRAP
    finest = width / min(widest, particles.box // 2 - 2 * (settings.method == "bootstrap"))
    require_range("--diameter", settings.diameter_angstrom, 0.2 * width, width)
    require_range("--resolution", settings.resolution_angstrom, finest, width / _NARROWEST)
    require_range("--eigenvolumes", settings.eigenvolumes, 1, MOST_EIGENVOLUMES)
    require_range("--volumes", settings.volumes, settings.eigenvolumes + 2, MOST_DRAWS)
