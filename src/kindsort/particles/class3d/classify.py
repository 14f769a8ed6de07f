"""From a particle set to its states: check, prepare, sort, reconstruct."""

from dataclasses import replace

import numpy as np

from kindsort.engine import Engine
from kindsort.particles.class3d import schedule
from kindsort.particles.class3d.chunks import prepared
from kindsort.particles.class3d.maps import reconstruct
from kindsort.particles.class3d.memory import reserve_memory
from kindsort.particles.class3d.noise import survey_noise
from kindsort.particles.class3d.outline import find_outline
from kindsort.particles.class3d.result import States
from kindsort.particles.class3d.settings import Settings3D, check
from kindsort.particles.class3d.sorting import Sorting
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.data.particle_set import ParticleSet

_USUAL_MAX_SHELL = 32
_SAME_POSE_DEGREES, _MOST_COPIES = 3, 240


def classify(
    engine: Engine, particles: ParticleSet, settings: Settings3D, mask: np.ndarray | None
) -> States:
    """Sort particles that passed `check`. `mask` is a map of their box, from 0 to 1."""
    assert particles.pixel_size_angstrom
    box, width = particles.box, particles.box * particles.pixel_size_angstrom
    asked = settings.resolution_angstrom and width / settings.resolution_angstrom
    max_shell = min(max(round(asked or 0), _USUAL_MAX_SHELL), box // 2)
    reserve_memory(engine, particles, max_shell)
    with engine.stage("Reading the particles", 2):
        # A row that is listed twice would find its own noise in its twin, and make a class of it.
        distinct, twins = np.unique(_originals(particles), return_inverse=True)
        if len(distinct) < len(particles):
            check(particles[distinct], settings)
        max_shell, excess = survey_noise(particles, max_shell)
        data = prepared(engine, particles[distinct], max_shell)
        diameter = settings.diameter_angstrom and settings.diameter_angstrom / width
        outline = find_outline(data, box, max_shell, diameter, settings.symmetry, particles.source)
        outline = replace(outline, noise_excess=excess)
    published = settings.method == "bootstrap"
    sorting = schedule.sort_particles(
        data,
        particles.image_ids[distinct],
        outline,
        max_shell=max_shell if published else min(round(asked or max_shell), max_shell),
        whole_band=bool(asked) and not published,
        classes=None if published else settings.classes,
        mask=mask,
        seed=settings.seed,
    )
    if published:  # it has no way of its own to count the states
        from kindsort.particles.class3d import bootstrap

        sorting = bootstrap.sort_particles(
            data,
            particles.image_ids[distinct],
            outline,
            sorting.selection,
            cutoff=asked,
            widest=max_shell,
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
    order = np.argsort(places if sorting.selection.kind == "continuous" else -sizes, kind="stable")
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
