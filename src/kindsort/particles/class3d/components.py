"""Finding the components: searches, trials of weak ones, and the checks that they must pass."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kindsort.engine.held import HeldChunks
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.imaging import imaging_overlap
from kindsort.particles.class3d.nuisance import Nuisances
from kindsort.particles.class3d.replication import repeated_directions
from kindsort.particles.class3d.search import ComponentSearch
from kindsort.particles.class3d.selection import (
    ModelSelection,
    least_strength,
    select_model,
    strong_components,
)
from kindsort.particles.class3d.state import ModelState, Scored
from kindsort.particles.class3d.terms import CONTRAST
from kindsort.particles.class3d.updates import (
    fit_consensus,
    refine,
    update_coordinates,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FoundComponents:
    """A scored state with at least one component, and what the search made of it."""

    scored: Scored
    real: int
    """How many components stand above the noise."""
    eigenvalues: tuple[Sequence[float], Sequence[float]] = (), ()
    """The search's, and those of noise alone."""
    untried: tuple[ModelState, ComponentSearch] | None = None
    """An earlier, coarser state, and a search of it whose guesses were too weak to count."""

    @cached_property
    def real_state(self) -> ModelState:
        """With only the real components, which are the strongest."""
        state = update_coordinates(self.scored)
        return state.within(np.eye(len(state.coordinates))[: self.real])

    @cached_property
    def selection(self) -> ModelSelection:
        return select_model(self.scored, self.real)


def find_components(
    prepared: PreparedSet,
    state: ModelState,
    region: Callable[[ModelState], np.ndarray] | None,
    working: int,
    seed: int,
) -> FoundComponents:
    """Search and refine in turn, since strong components hide weak ones, and end at the `working`
    shell. If none counts, what is left of the best guesses is kept, whether or not one holds up."""
    data, image_ids = prepared.data, prepared.particles.image_ids
    for max_shell in sorted({state.search_shell, working}):
        if max_shell > state.max_shell:
            state = fit_consensus(data, state.with_max_shell(max_shell))
        mask = region(state) if region else state.outline.envelope(state.grid)
        search = ComponentSearch.first(data, image_ids, state, mask, max_shell, seed)
        if search.significant:
            break
    else:
        return _tried(data, state, search, 0)
    untried = None
    for searches_left in reversed(range(state.most_components // 2)):
        room = state.most_components - len(state.components)
        state = state.with_guesses(search.guesses[: min(search.significant, room)])
        state = update_coordinates(refine(data, state))
        room = state.most_components - len(state.components)
        if not (room and searches_left):
            break
        search = search.again(data, state)
        if not search.significant:
            untried = state, search
            break
    scored = refine(data, state.with_max_shell(working) if working > state.max_shell else state)
    real = min(strong_components(scored.statistics), search.counted)
    log.info("Components' strengths: %s; %d are real", scored.strengths.round(2), real)
    return FoundComponents(scored, real, search.spectra, untried)


def presence(
    prepared: PreparedSet, state: ModelState, working: int, seed: int
) -> FoundComponents | None:
    """The components with contrast held near one, if they show that what seemed to be varying
    contrast is separate states."""
    present = None
    for deviation in tuning.CONTRAST_DEVIATIONS:
        if state.nuisances.variances[CONTRAST] < deviation**2 + 0.1**2:
            break
        nuisances = replace(Nuisances.none(state.count), fixed_contrast_variance=deviation**2)
        held = fit_consensus(prepared.data, replace(state, nuisances=nuisances))
        found = find_components(prepared, held, None, working, seed)
        states = found.selection.separate_states
        log.info("With contrast held to within %.2f, there are %d states", deviation, states)
        present = found if states > 1 else present
        if states <= 2:  # more may be contrast that was held too tightly
            break
    return present


def with_weak_components(
    data: HeldChunks, found: FoundComponents, classes: int | None
) -> FoundComponents:
    """With the untried components that hold up, unless enough classes show already."""
    if found.untried and (not classes or classes > found.selection.separate_states):
        more = _tried(data, *found.untried, found.real)
        if more.real > found.real:
            scored = widened(data, more.scored, found.scored.state.max_shell)
            return FoundComponents(scored, more.real, found.eigenvalues)
    return found


def may_be_imaging(prepared: PreparedSet, found: FoundComponents) -> bool:
    # A lone part's absence is a change of the whole map too.
    if not found.real or found.scored.state.nuisances.fixed_contrast_variance:
        return False
    return imaging_overlap(prepared, found.real_state) > tuning.IMAGING_ABOVE


def _tried(
    data: HeldChunks, state: ModelState, search: ComponentSearch, real: int
) -> FoundComponents:
    """With the search's guesses that hold up. Many components of like strength lift all the
    eigenvalues as noise would, so the search goes on for as long as several hold up together."""
    while True:
        guesses = search.guesses[: state.most_components - len(state.components)]
        scored, held_up = _trial(data, state.with_guesses(guesses), real)
        found = FoundComponents(scored, real := real + held_up, search.spectra)
        if held_up < 2 or real >= state.most_components:
            return found
        search = search.again(data, state := found.real_state)


def _trial(data: HeldChunks, state: ModelState, real: int) -> tuple[Scored, int]:
    """Refine unconfirmed components, and tell how many hold up beside the `real` ones.

    The filter learns where to look. So a real one dips, once its own noise is taken off, and then
    grows to a steady strength, while noise goes on fading.
    """
    strengths: list[float] = []
    least = max(least_strength(len(data)), tuning.LEAST_TOTAL_STRENGTH / len(data))
    if least < tuning.LEAST_STRENGTH:
        state = replace(state, rare_axis=real)
    while True:
        scored = refine(data, state)
        strengths.append(strength := scored.strengths[real:].max(initial=0))
        log.info("Trial round %d: strength %.3f, against %.3f", len(strengths), strength, least)
        if strength < tuning.FADED * least:
            return scored, 0
        if len(strengths) > 2:
            change, last = strength / strengths[-2], len(strengths) == tuning.MOST_TRIAL_ROUNDS
            held_up = bool(strength > least and change > tuning.STEADY)
            hopeless = change < (tuning.FADING if strength > least / 4 else 1 / tuning.STEADY)
            if last or hopeless or (held_up and change < 1 / tuning.STEADY):
                like = (scored.strengths[real:] > max(least, strength / 3)).sum() * held_up
                return scored, int(np.clip(strong_components(scored.statistics) - real, 0, like))
        state = update_coordinates(scored)


def replicated(prepared: PreparedSet, found: FoundComponents) -> FoundComponents:
    """With only the components that repeat in independent halves of the particles."""
    if not found.real:
        return found
    state = found.real_state
    directions = repeated_directions(
        prepared, state, found.scored.strengths[: len(state.components)]
    )
    if len(directions) == found.real:
        return found
    if not len(directions):
        return FoundComponents(found.scored, 0, found.eigenvalues)
    return FoundComponents(
        refine(prepared.data, state.within(directions)), len(directions), found.eigenvalues
    )


def widened(data: HeldChunks, scored: Scored, max_shell: int) -> Scored:
    return refine(data, update_coordinates(scored).with_max_shell(max_shell))


def signal_goes_on(state: ModelState) -> bool:
    """Whether the components still have much signal at the resolution limit."""
    signal = state.signal_by_shell(state.components)
    share = signal[round(0.8 * state.max_shell) + 1 :].sum() / signal.sum()
    log.info("The outer fifth of the band holds %.2f of the components' signal", share)
    return bool(share > tuning.WIDEN_ABOVE)
