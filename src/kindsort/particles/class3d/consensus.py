"""The consensus that states are sought in: one map, without misfits, from calibrated images."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.calibration import (
    calibrated,
    measure_calibration,
    micrographs_of,
)
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.comparison import compare
from kindsort.particles.class3d.copies import is_subtracted
from kindsort.particles.class3d.misfits import Aside, Misfits, find_misfits
from kindsort.particles.class3d.noise import noise_excess
from kindsort.particles.class3d.nuisance import Nuisances
from kindsort.particles.class3d.outline import find_outline
from kindsort.particles.class3d.screening import Screened, require_enough
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.updates import fit_consensus

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Consensus:
    kept: PreparedSet
    state: ModelState
    """Of the kept particles, without components."""
    misfits: Misfits
    """Of all the screened ones."""


def find_consensus(
    screened: Screened, *, symmetry: str, diameter: float | None, max_shell: int | None
) -> Consensus:
    """`diameter`, in box widths, is measured unless given, and so is the starting `max_shell`."""

    def fitted(prepared: PreparedSet, excess: float = 1) -> ModelState:
        outline = replace(find_outline(prepared, diameter, symmetry), noise_excess=excess)
        start = max_shell or min(outline.shell(tuning.STARTING_CYCLES), prepared.max_shell)
        return fit_consensus(prepared.data, ModelState.blank(outline, len(prepared), start))

    usable, state = screened.usable, fitted(screened.usable)
    excess = noise_excess(usable, state)
    mean_excess = float(1 / np.mean(1 / excess))
    if mean_excess != 1:
        state = fitted(usable, mean_excess)

    micrographs, trusted = micrographs_of(usable.particles), np.ones(len(usable), bool)
    may_be_part = is_subtracted(screened.particles) or state.outline.diameter < tuning.PART_BELOW
    for _ in range(tuning.MOST_CLEANINGS):
        comparison = compare(usable, state, trusted, excess)
        misfits = find_misfits(comparison, micrographs, may_be_part=may_be_part)
        before, trusted = trusted, misfits.reasons == Aside.NO
        require_enough(usable.particles.source, int(trusted.sum()), "unlike their own mean map")
        if np.mean(before != trusted) < tuning.FEW_MISFITS:
            break
    misfits = _with_distant_state_kept(usable, state, misfits, excess)
    trusted = misfits.reasons == Aside.NO
    log.info("Set aside: %s", {r.name.lower(): int((misfits.reasons == r).sum()) for r in Aside})

    kept, comparison, state = usable.subset(trusted), comparison[trusted], state[trusted]
    if trusted.mean() < 1 - tuning.FEW_MISFITS:
        state = fitted(kept, mean_excess)
    calibration = measure_calibration(kept, state, comparison)
    if not calibration.negligible:
        kept = calibrated(kept, calibration)
    if misfits.contrast_variance is not None:
        nuisances = replace(Nuisances.none(len(kept)), contrast_variance=misfits.contrast_variance)
        state = replace(state, nuisances=nuisances)
    if not calibration.negligible or misfits.contrast_variance is not None:
        state = fit_consensus(kept.data, state)
    state = replace(state, support=state.outline.support(state.grid, state.mean))
    log.info("Angle error in degrees: %s", state.nuisances.angle_error_degrees or "refined")
    return Consensus(kept, state, misfits)


def _with_distant_state_kept(
    prepared: PreparedSet, state: ModelState, misfits: Misfits, excess: np.ndarray
) -> Misfits:
    """A state that lacks half of the molecule fits the mean little better than junk does. But its
    images share their own detail."""
    candidates = (misfits.reasons != Aside.NO) & (misfits.fit > tuning.LEAST_STATE_DETAIL)
    if candidates.sum() < 2 * tuning.SMALLEST_CLASS:
        return misfits
    others = prepared.subset(candidates)
    own = find_misfits(
        compare(others, state[candidates], np.ones(len(others), bool), excess[candidates]),
        np.zeros(len(others), int),
    )
    log.info("The misfits share %.2f as much detail as the rest", own.detail / misfits.detail)
    if own.detail < tuning.LEAST_STATE_DETAIL * misfits.detail:
        return misfits
    reasons = misfits.reasons.copy()
    reasons[np.flatnonzero(candidates)[own.reasons == Aside.NO]] = Aside.NO
    return replace(misfits, reasons=reasons)
