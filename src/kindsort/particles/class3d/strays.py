"""A global search for the misfits among given poses, which takes back the molecules it finds."""

import logging
from dataclasses import replace

import numpy as np

from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.calibration import calibrated, micrographs_of
from kindsort.particles.class3d.chunks import PreparedSet, prepared
from kindsort.particles.class3d.comparison import compare
from kindsort.particles.class3d.consensus import Consensus
from kindsort.particles.class3d.fragments import cutting_gains
from kindsort.particles.class3d.misfits import Aside, find_misfits
from kindsort.particles.class3d.refining import with_poses
from kindsort.particles.class3d.screening import Screened
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.updates import fit_consensus
from kindsort.particles.data.particle_set import ParticleSet
from kindsort.particles.poses.search import search_poses

log = logging.getLogger(__name__)

_WHOLE_BELOW = 2.5  # one molecule in 25 gains more from a cut, and nearly every fragment


def with_strays(screened: Screened, consensus: Consensus) -> Consensus:
    """With the rows that were set aside, but are the whole molecule at another pose, after the
    others. Only those rows are read again."""
    kept, state, misfits = consensus.kept, consensus.state, consensus.misfits
    rows = np.flatnonzero(np.isin(misfits.reasons, (Aside.UNALIGNED, Aside.EMPTY, Aside.MISFIT)))
    if misfits.one_part or len(rows) < tuning.FEW_STRAYS * len(misfits.reasons):
        return consensus
    # The finest detail is not searched, so that it can still tell the molecule from junk.
    matches = search_poses(
        kept.data.engine,
        lost := screened.particles[rows],
        [state.grid.to_map(state.mean, min(state.grid.box, 2 * state.max_shell + 2))],
        symmetry=screened.symmetry,
        diameter=state.outline.diameter,
        max_shell=min(state.outline.shell(tuning.STRAY_CYCLES), state.max_shell),
        trusted=kept.particles,
    )
    better = np.flatnonzero(matches.gains > tuning.STRAY_GAIN)
    if not len(better):
        return consensus
    both = _with_more(screened, consensus, rows[better], matches.applied_to(lost)[better])
    state, new = _extended(state, len(better)), np.arange(len(both)) >= len(kept)
    comparison = compare(both, state, ~new, np.full(len(both), state.outline.noise_excess))
    judged = find_misfits(comparison, micrographs_of(both.particles))
    # All the junk is among the new rows, so the odds are longer than the whole set's.
    taken = new & (judged.probabilities < new.mean())
    if taken.any():
        taken[taken] = cutting_gains(both.subset(taken), kept, state) < _WHOLE_BELOW
    log.info("Of %d misfits, %d are the whole molecule at another pose", len(rows), taken.sum())
    if not taken.any():
        return consensus
    kept = both.subset(taken | ~new)
    state = fit_consensus(kept.data, state[taken | ~new])
    misfits = misfits.with_rows(both.rows[taken], judged, taken)
    return replace(consensus, kept=kept, state=state, misfits=misfits)


def _with_more(
    screened: Screened, consensus: Consensus, rows: np.ndarray, moved: ParticleSet
) -> PreparedSet:
    """The kept particles, and then these rows of the input, `moved` and calibrated like them."""
    kept, usable = consensus.kept, screened.usable
    more = prepared(kept.data.engine, moved, kept.max_shell)
    every, sizes = np.concatenate([kept.rows, rows]), np.ones(len(kept) + len(rows))
    like = _usable_like(screened)
    for one in consensus.calibrations:
        own = {name: getattr(one, name)[..., like[rows]] for name in ("gains", "noise")}
        more = calibrated(more, replace(one, **own, magnifications=one.magnifications[like[rows]]))
        sizes *= one.magnifications[like[every]]
    particles = with_poses(screened.particles, rows, moved)[every].magnified(sizes)
    return PreparedSet(kept.data.joined(more.data), particles, every, usable.max_shell)


def _usable_like(screened: Screened) -> np.ndarray:
    """(n,) for each row of the input, the place of a usable one with its calibration: itself, or
    one of its micrograph, or else of its optics group."""
    particles, rows = screened.particles, screened.usable.rows
    like = np.zeros(len(particles), int)
    for labels in (particles.optics_groups, micrographs_of(particles), np.arange(len(particles))):
        places = np.full(labels.max() + 1, -1)
        places[labels[rows]] = np.arange(len(rows))
        like = np.where(places[labels] < 0, like, places[labels])
    return like


def _extended(state: ModelState, count: int) -> ModelState:
    """With this many more particles, which are taken as given."""
    values, coordinates = (
        np.pad(part, ((0, 0), (0, count))) for part in (state.nuisances.values, state.coordinates)
    )
    nuisances = replace(state.nuisances, values=values)
    return replace(state, nuisances=nuisances, coordinates=coordinates)
