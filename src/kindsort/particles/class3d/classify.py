"""From a particle set to its states: check, prepare, sort, reconstruct."""

from dataclasses import dataclass, replace

import numpy as np

from kindsort.engine import Engine
from kindsort.errors import InputError, require_choice, require_range
from kindsort.particles.class3d import default
from kindsort.particles.class3d.chunks import prepared
from kindsort.particles.class3d.maps import reconstruct
from kindsort.particles.class3d.noise import survey_noise
from kindsort.particles.class3d.outline import find_outline
from kindsort.particles.class3d.result import States
from kindsort.particles.class3d.sorting import Sorting
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.data.symmetry import point_group

METHODS = ("default", "bootstrap")
FEWEST_PARTICLES, FEWEST_PER_CLASS, MOST_CLASSES = 100, 50, 100
MOST_DRAWS, MOST_EIGENVOLUMES = 100_000, 20
# Bands in Fourier pixels: what is prepared unless asked otherwise, and what may be asked for.
_RADIUS, _NARROWEST, _WIDEST, _WIDEST_BOOTSTRAP = 32, 4, 96, 16
_SAME_POSE_DEGREES, _MOST_COPIES = 3, 240


@dataclass(frozen=True)
class Settings:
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


def check(particles: ParticleSet, settings: Settings) -> None:
    """Refuse what cannot be done, before any image is read."""
    n, source, classes = len(particles), particles.source, settings.classes
    if particles.angles_degrees is None:
        cause = "it has no poses (rlnAngleRot, rlnAngleTilt, rlnAnglePsi)"
        raise InputError(source, cause, "Give the output of a 3D refinement, or use classify2d")
    if not np.ptp(particles.angles_degrees[:, :2], axis=0).any():
        cause = "all its particles have the same view, so it has no 3D poses"
        raise InputError(source, cause, "Give the output of a 3D refinement")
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


def classify(
    engine: Engine, particles: ParticleSet, settings: Settings, mask: np.ndarray | None
) -> States:
    """Sort particles that passed `check`. `mask` is a map of their box, from 0 to 1."""
    assert particles.pixel_size_angstrom
    box, width = particles.box, particles.box * particles.pixel_size_angstrom
    asked = settings.resolution_angstrom and width / settings.resolution_angstrom
    radius = min(max(round(asked or 0), _RADIUS), box // 2)
    with engine.stage("Reading the particles", 2):
        # A row that is listed twice would find its own noise in its twin, and make a class of it.
        distinct, twins = np.unique(_originals(particles), return_inverse=True)
        if len(distinct) < len(particles):
            check(particles[distinct], settings)
        radius, excess = survey_noise(particles, radius)
        data = prepared(engine, particles[distinct], radius)
        diameter = settings.diameter_angstrom and settings.diameter_angstrom / width
        outline = find_outline(data, box, radius, diameter, settings.symmetry, particles.source)
        outline = replace(outline, noise_excess=excess)
    published = settings.method == "bootstrap"
    sorting = default.sort_particles(
        data,
        outline,
        radius=radius if published else min(round(asked or radius), radius),
        whole_band=bool(asked) and not published,
        classes=None if published else settings.classes,
        mask=mask,
        seed=settings.seed,
    )
    if published:  # it has no way of its own to count the states
        from kindsort.particles.class3d import bootstrap

        sorting = bootstrap.sort_particles(
            data,
            outline,
            sorting.judgement,
            cutoff=asked,
            widest=radius,
            draws=settings.volumes,
            components=settings.eigenvolumes,
            classes=settings.classes,
            mask=mask,
            seed=settings.seed,
        )
    del data
    sorting = _in_order(sorting).for_rows(twins)
    with engine.stage("Making the class maps", len(sorting.probabilities)):
        labels = range(len(sorting.probabilities))
        maps = reconstruct(
            engine,
            [particles[np.flatnonzero(sorting.labels == label)] for label in labels],
            symmetry=settings.symmetry,
            diameter=outline.diameter,
            sign=-1 if outline.dark else 1,
        )
    diameter = outline.diameter * width
    return States(particles, settings.method, sorting, maps, diameter, outline.dark, engine.seconds)


def _in_order(sorting: Sorting) -> Sorting:
    """States from the largest down, and stretches of a motion along its first coordinate."""
    k = len(sorting.probabilities)
    sizes = np.bincount(sorting.labels, minlength=k)
    places = np.bincount(sorting.labels, sorting.coordinates[0], k) / np.maximum(sizes, 1)
    order = np.argsort(places if sorting.judgement.kind == "continuous" else -sizes, kind="stable")
    labels = order.argsort()[sorting.labels]
    return replace(sorting, labels=labels, probabilities=sorting.probabilities[order])


def _originals(particles: ParticleSet) -> np.ndarray:
    """(n,) for each row, the first that has the same image at nearly the same pose."""
    assert particles.angles_degrees is not None
    first, copies = np.arange(len(particles)), np.bincount(particles.image_ids).max()
    if copies > 1:
        rows = np.argsort(particles.image_ids, kind="stable")
        ids, rotations = (
            particles.image_ids[rows],
            rotation_matrices(particles.angles_degrees[rows]),
        )
        for lag in range(1, min(copies, _MOST_COPIES)):
            cosines = (np.einsum("nab,nab->n", rotations[lag:], rotations[:-lag]) - 1) / 2
            same = (ids[lag:] == ids[:-lag]) & (cosines > np.cos(np.radians(_SAME_POSE_DEGREES)))
            first[rows[lag:][same]] = rows[:-lag][same]
    return first
