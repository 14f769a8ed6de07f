"""The consensus that states are sought in: one map, without misfits, from calibrated images."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.calibration import (
    Calibration,
    calibrated,
    measure_calibration,
    micrographs_of,
)
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.comparison import compare
from kindsort.particles.class3d.copies import is_subtracted
from kindsort.particles.class3d.distant import shared_region
from kindsort.particles.class3d.misfits import Aside, Misfits, find_misfits
from kindsort.particles.class3d.noise import noise_excess
from kindsort.particles.class3d.outline import find_outline
from kindsort.particles.class3d.screening import Screened, require_enough
from kindsort.particles.class3d.state import ModelState
from kindsort.particles.class3d.updates import fit_consensus, score

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Consensus:
    kept: PreparedSet
    state: ModelState
    """Of the kept particles, without components."""
    misfits: Misfits
    """Of all the input's rows."""
    calibrations: list[Calibration]
    """What was applied to the usable rows, in turn."""


def find_consensus(
    screened: Screened, *, diameter: float | None, max_shell: int | None
) -> Consensus:
    """`diameter`, in box widths, is measured unless given, and so is the starting `max_shell`."""

    def fitted(prepared: PreparedSet, excess: float = 1) -> ModelState:
        outline = replace(find_outline(prepared, diameter, screened.symmetry), noise_excess=excess)
        start = max_shell or min(outline.shell(tuning.STARTING_CYCLES), prepared.max_shell)
        return fit_consensus(prepared.data, ModelState.blank(outline, len(prepared), start))

    usable, state = screened.usable, fitted(screened.usable)
    excess = noise_excess(usable, state)
    mean_excess = float(1 / np.mean(1 / excess))
    if mean_excess != 1:
        state = fitted(usable, mean_excess)

    # Misfits blur the maps and the calibration, and either fault hides misfits in turn.
    micrographs, trusted = micrographs_of(usable.particles), np.ones(len(usable), bool)
    may_be_part = is_subtracted(screened.particles) or state.outline.diameter < tuning.PART_BELOW
    calibrations = []
    for rounds_left in reversed(range(tuning.MOST_CLEANINGS)):
        comparison = compare(usable, state, trusted, excess)
        misfits = find_misfits(comparison, micrographs, may_be_part=may_be_part)
        before, trusted = trusted, misfits.reasons == Aside.NO
        require_enough(usable.particles.source, int(trusted.sum()), "unlike their own mean map")
        calibration = measure_calibration(usable, state, comparison, trusted)
        if calibration.change > tuning.NEGLIGIBLE_CALIBRATION:
            usable, excess = calibrated(usable, calibration), np.full(len(usable), mean_excess)
            calibrations.append(calibration)
        settled = np.mean(before != trusted) < tuning.FEW_MISFITS
        if not rounds_left or (settled and calibration.change < tuning.SETTLED_CALIBRATION):
            break
        state = _with_trusted_mean(usable, state, trusted)

    if (region := shared_region(usable, state, misfits)) is not None:
        there = find_misfits(compare(usable, state, trusted, excess, region), micrographs)
        spared = (there.probabilities < 0.5) & (misfits.reasons != Aside.CONTAMINATED)
        misfits = replace(misfits, reasons=np.where(spared, Aside.NO, misfits.reasons))
    log.info("Set aside: %s", {r.name.lower(): int((misfits.reasons == r).sum()) for r in Aside})

    trusted = misfits.reasons == Aside.NO
    kept, state = usable.subset(trusted), state[trusted]
    if trusted.mean() < 1 - tuning.FEW_MISFITS:
        state = fitted(kept, mean_excess)
    elif usable is not screened.usable:
        state = fit_consensus(kept.data, state)
    state = replace(state, support=state.outline.support(state.grid, state.mean))
    log.info("Angle error in degrees: %s", state.nuisances.angle_error_degrees or "refined")
    return Consensus(kept, state, _for_all_rows(screened, misfits), calibrations)


def _for_all_rows(screened: Screened, of_usable: Misfits) -> Misfits:
    aside = screened.aside
    unseen = np.zeros(len(aside)), (aside != Aside.NO).astype(float), aside
    whole = Misfits(*unseen, of_usable.detail, of_usable.one_part)
    return whole.with_rows(screened.usable.rows, of_usable)


def _with_trusted_mean(prepared: PreparedSet, state: ModelState, trusted: np.ndarray) -> ModelState:
    """The mean and the priors refitted to the trusted particles, and all poses to those."""
    theirs = fit_consensus(prepared.subset(trusted).data, state[trusted])
    values = state.nuisances.values.copy()
    values[:, trusted] = theirs.nuisances.values
    state = replace(
        theirs, nuisances=replace(theirs.nuisances, values=values), coordinates=state.coordinates
    )
    scored = score(prepared.data, state)
    return replace(state, nuisances=state.nuisances.updated(scored.slopes, state.coordinates))
