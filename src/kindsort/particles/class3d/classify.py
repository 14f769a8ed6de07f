"""From a particle set to its states: check, prepare, sort, reconstruct."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kindsort.engine import Engine
from kindsort.particles.class3d import schedule
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.consensus import Consensus, find_consensus
from kindsort.particles.class3d.expansion import (
    expanded,
    expanded_consensus,
    expanded_screening,
    site_operators,
)
from kindsort.particles.class3d.fragments import without_fragments
from kindsort.particles.class3d.maps import reconstruct
from kindsort.particles.class3d.memory import reserve_memory
from kindsort.particles.class3d.posing import posed
from kindsort.particles.class3d.refining import corrected, with_coarse_poses_freed, with_poses
from kindsort.particles.class3d.result import Screening, States
from kindsort.particles.class3d.screening import Screened, screen
from kindsort.particles.class3d.settings import Settings3D, searches
from kindsort.particles.class3d.sorting import Sorting
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.strays import with_strays
from kindsort.particles.data.particle_set import ParticleSet

_USUAL_MAX_SHELL = 32


def classify(
    engine: Engine,
    particles: ParticleSet,
    settings: Settings3D,
    mask: np.ndarray | None,
    references: Sequence[np.ndarray] = (),
    known: Sequence[States] = (),
) -> States:
    """Sort one molecule of particles that passed `check`; a search passes over those `known`.

    `mask` is a map of their box, from 0 to 1.
    """
    assert particles.pixel_size_angstrom
    box, width = particles.box, particles.box * particles.pixel_size_angstrom
    asked = settings.resolution_angstrom and width / settings.resolution_angstrom
    published = settings.method == "bootstrap"
    max_shell = min(max(round(asked or 0), _USUAL_MAX_SHELL), box // 2)
    reserve_memory(engine, particles, max_shell, searches(particles, settings))
    particles, search = posed(
        engine, particles, settings, max_shell, references, known, masked=mask is not None
    )
    refines = not search and not published and settings.poses != "keep"
    fixed_shell = round(asked) if asked and not published else None
    screened, consensus = _consensus(engine, particles, settings, max_shell, fixed_shell)
    fixed_shell = fixed_shell and min(fixed_shell, screened.usable.max_shell)
    moved, refines = False, refines and not screened.doubt
    if refines:
        with engine.stage("Searching for the misfits' poses", 4):
            count, consensus = len(consensus.kept), with_strays(screened, consensus)
            moved = len(consensus.kept) > count
            consensus = with_coarse_poses_freed(consensus, fixed_shell)
    if search:
        warnings = search.warnings + screened.warnings
        screened = replace(screened, warnings=warnings, doubt=screened.doubt or search.doubt)
    kept, state, screening = consensus.kept, consensus.state, _screening(screened, consensus)
    sites = np.eye(3)[None]
    if mask is not None and not published:
        sites = site_operators(mask, screened.rough_symmetry, len(particles))
    if len(sites) > 1:
        with engine.stage("Expanding by the symmetry", 4):
            kept, state = expanded_consensus(kept, state, sites)
        particles, screening = expanded(particles, sites), expanded_screening(screening, len(sites))
    outline, one_part = state.outline, consensus.misfits.one_part
    doubt, classes = screened.doubt, settings.classes or (1 if screened.doubt else None)
    del screened

    def sort(kept: PreparedSet, state: ModelState) -> Sorting:
        if published:
            from kindsort.particles.class3d import bootstrap

            forced = replace(settings, classes=classes)
            return bootstrap.sort_particles(kept, state, forced, asked, mask)
        return schedule.sort_particles(
            kept,
            state,
            fixed_shell=fixed_shell,
            classes=classes,
            mask=mask,
            seed=settings.seed,
            one_part=one_part,
        )

    if search and not doubt:
        kept, sorting, screening = without_fragments(kept, state, screening, sort)
    else:
        sorting = sort(kept, state)
    if doubt:
        selection = replace(sorting.selection, kind="undecided", doubt=doubt)
        sorting = replace(sorting, selection=selection)
    sorting, mapped, places = _in_order(sorting), kept.particles, np.full(len(particles), -1)
    places[kept.rows] = np.arange(len(kept))
    if refines and sorting.nuisances and (better := corrected(mapped, sorting.nuisances)):
        mapped, moved = better, True
    if moved:  # a misfit that stayed one keeps the pose that it came with
        particles = with_poses(particles, kept.rows, mapped)
    mapped_rows = kept.rows
    del consensus, kept, state
    with engine.stage("Making the class maps", len(sorting.probabilities)):
        labels = range(len(sorting.probabilities))
        maps = reconstruct(
            engine,
            [mapped[np.flatnonzero(sorting.labels == label)] for label in labels],
            symmetry=outline.grid.symmetry,
            diameter=outline.diameter,
            sign=-1 if outline.dark else 1,
        )
    return States(
        particles=particles,
        method=settings.method,
        screening=screening,
        sorting=sorting.for_rows(places[screening.originals]),
        maps=maps,
        diameter_angstrom=outline.diameter * width,
        dark=outline.dark,
        seconds=engine.seconds,
        mapped=mapped,
        mapped_rows=mapped_rows,
        sites=len(sites),
        pose_search=search,
        new_poses=bool(search) or moved or settings.flip_hand,
    )


def _consensus(
    engine: Engine,
    particles: ParticleSet,
    settings: Settings3D,
    max_shell: int,
    fixed_shell: int | None,
) -> tuple[Screened, Consensus]:
    assert particles.pixel_size_angstrom
    width = particles.box * particles.pixel_size_angstrom
    with engine.stage("Reading the particles", 8):
        screened = screen(engine, particles, settings.symmetry, max_shell)
    with engine.stage("Fitting the mean map and setting misfits aside", 12):
        diameter = settings.diameter_angstrom and settings.diameter_angstrom / width
        start = fixed_shell and min(fixed_shell, screened.usable.max_shell)
        return screened, find_consensus(screened, diameter=diameter, max_shell=start)


def _screening(screened: Screened, consensus: Consensus) -> Screening:
    """What became of each row of the input."""
    misfits, originals = consensus.misfits, screened.originals
    return Screening(
        misfits.reasons[originals],
        misfits.probabilities[originals],
        misfits.fit[originals],
        originals,
        misfits.detail,
        screened.warnings,
    )


def _in_order(sorting: Sorting) -> Sorting:
    """States from the largest down, and stretches of a motion along its coordinate."""
    k = len(sorting.probabilities)
    sizes = np.bincount(sorting.labels, minlength=k)
    motions = [region.motion.coordinates for region in sorting.regions if region.motion]
    along = np.nan_to_num(motions[0] if motions else sorting.coordinates[0])
    places = [np.median(along[sorting.labels == at]) if sizes[at] else 0 for at in range(k)]
    order = np.argsort(places if sorting.selection.kind == "continuous" else -sizes, kind="stable")
    labels = order.argsort()[sorting.labels]
    return replace(sorting, labels=labels, probabilities=sorting.probabilities[order])
