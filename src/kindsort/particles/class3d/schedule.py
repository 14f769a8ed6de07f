"""The default method's schedule: the order of its updates, and each decision between them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kindsort.engine.held import HeldChunks
from kindsort.learn.mixture import Mixture, Posterior, SufficientStatistics
from kindsort.learn.mixture_search import MOST_FOUND_CLASSES, best_mixture
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.chunks import PreparedSet
from kindsort.particles.class3d.imaging import imaging_overlap, with_imaging_as_background
from kindsort.particles.class3d.nuisance import Nuisances
from kindsort.particles.class3d.replication import repeated_directions
from kindsort.particles.class3d.search import ComponentSearch
from kindsort.particles.class3d.selection import (
    ModelSelection,
    are_distinct,
    select_model,
    strong_components,
)
from kindsort.particles.class3d.sorting import Sorting, assigned, principal_axes
from kindsort.particles.class3d.state import ModelState, Scored
from kindsort.particles.class3d.terms import CONTRAST
from kindsort.particles.class3d.updates import fit_consensus, refine, update_coordinates

log = logging.getLogger(__name__)

_PART_ABSENT = (
    "The images look like one part of a molecule, left by signal subtraction, so its absence counts"
    " as a state. If nothing was subtracted, the class with a faint map holds empty boxes."
)
_NO_REPEAT = (
    "what the bootstrap's eigenvolumes show does not repeat in halves of the data. Try the default"
    " method, which finds fainter states"
)
_IMAGING_VARIES = (
    "The images differ in sharpness, in contrast at low frequencies or slightly in size, even"
    " within a micrograph. That was taken for imaging, and the sorting disregards it."
)


@dataclass(frozen=True)
class FoundComponents:
    """A scored state with at least one component, and what the search made of it."""

    scored: Scored
    real: int
    """How many components stand above the noise."""
    eigenvalues: tuple[Sequence[float], Sequence[float]] = (), ()
    """The search's, and those of noise alone."""
    untried: ModelState | None = None
    """An earlier, coarser state with further components, too weak for the search to count."""

    @cached_property
    def real_state(self) -> ModelState:
        """With only the real components, which are the strongest."""
        state = update_coordinates(self.scored)
        return state.within(np.eye(len(state.coordinates))[: self.real])

    @cached_property
    def selection(self) -> ModelSelection:
        return select_model(self.scored.statistics, self.real)


def sort_particles(
    prepared: PreparedSet,
    state: ModelState,
    *,
    fixed_shell: int | None,
    classes: int | None,
    mask: np.ndarray | None,
    seed: int,
    one_part: bool = False,
) -> Sorting:
    """Sort particles, given their consensus. `mask` is a centred map.

    Unless there is a `fixed_shell`, the resolution limit is as coarse as loses nothing. The images
    may be of `one_part` of a molecule, as after signal subtraction.
    """
    data, outline, max_shell = prepared.data, state.outline, fixed_shell or prepared.max_shell
    stage = data.engine.stage
    warnings: tuple[str, ...] = ()
    working = fixed_shell or min(outline.shell(tuning.WORKING_CYCLES), max_shell)

    with stage("Finding how the particles vary", 50 if mask is None else 100):
        if one_part and (found := _presence(prepared, state, working, seed)):
            warnings = (_PART_ABSENT,)
        else:
            found = _find_components(prepared, state, None, working, seed)
        if mask is None:
            found = _with_weak_component(data, found, classes)
        if _may_be_imaging(prepared, found):
            state, warnings = with_imaging_as_background(prepared, state), (_IMAGING_VARIES,)
            found = _find_components(prepared, state, None, working, seed)
            if mask is None:
                found = _with_weak_component(data, found, classes)
        if mask is not None:
            state = update_coordinates(found.scored)
            state = state.with_mask(state.grid.mask_from_map(mask))
            found = _find_components(prepared, state, lambda s: s.support, working, seed)
            found = _with_weak_component(data, found, classes)
        found = _replicated(prepared, found)
        if found.real and working < max_shell and _signal_goes_on(found.scored.state):
            found = replace(found, scored=_widened(data, found.scored, max_shell))

    with stage("Sorting", 4):
        selection = found.selection
        finest = min(outline.shell(tuning.POLISHING_CYCLES), max_shell)
        scored, posterior = _classified(data, found.scored, selection, classes, finest)
        # A class that the last rounds have dissolved was no state.
        while (
            not classes
            and selection.kind == "discrete"
            and not are_distinct(posterior.probabilities)
        ):
            selection = select_model(found.scored.statistics, found.real, selection.classes - 1)
            scored, posterior = _classified(data, found.scored, selection, classes, finest)

    state = scored.state
    eigenvolumes, coordinates = principal_axes(scored)
    labels, probabilities = assigned(posterior.probabilities, coordinates)
    return Sorting(
        selection=selection,
        labels=labels,
        probabilities=probabilities,
        coordinates=coordinates,
        grid=state.grid,
        mean=state.mean,
        eigenvolumes=eigenvolumes,
        variance=(eigenvolumes**2).sum(0),
        real_components=found.real and max(strong_components(scored.statistics), 1),
        eigenvalues=np.array(found.eigenvalues[0]),
        noise_eigenvalues=np.array(found.eigenvalues[1]),
        max_shell=state.max_shell,
        contrasts=state.nuisances.contrasts,
        angle_error_degrees=state.nuisances.angle_error_degrees,
        warnings=warnings,
        nuisances=state.nuisances,
    )


def verify_coordinates(
    prepared: PreparedSet,
    state: ModelState,
    guesses: np.ndarray,
    classes: int,
    mask: np.ndarray | None,
) -> tuple[ModelSelection, np.ndarray]:
    """What another method's (c, n) coordinates hold once their own noise is taken off: the states
    that repeat, and (k, n) calibrated probabilities of this many classes. There is no search."""
    data = prepared.data
    if mask is not None:
        state = replace(state, support=state.grid.mask_from_map(mask))
    scored = refine(data, state.with_guesses(guesses[: tuning.MOST_COMPONENTS]))
    for _ in range(tuning.VERIFYING_ROUNDS - 1):
        scored = refine(data, update_coordinates(scored, least_variance=0.02))
    scored = _widened(
        data, scored, min(state.outline.shell(tuning.WORKING_CYCLES), prepared.max_shell)
    )
    found = _replicated(prepared, FoundComponents(scored, strong_components(scored.statistics)))
    selection = found.selection if found.real else ModelSelection("undecided", 1, [], _NO_REPEAT)
    if not found.real:
        return selection, np.full((classes, len(data)), 1 / classes)
    return selection, _classified(data, found.scored, selection, classes, 0)[1].probabilities


def _find_components(
    prepared: PreparedSet,
    state: ModelState,
    region: Callable[[ModelState], np.ndarray] | None,
    working: int,
    seed: int,
) -> FoundComponents:
    """Search and refine in turn, since strong components hide weak ones, and end at the `working`
    shell. If none counts, what is left of the best guesses is kept, whether or not one holds up."""
    data, image_ids = prepared.data, prepared.particles.image_ids
    coarse = min(state.outline.shell(tuning.SEARCH_CYCLES), state.max_shell)
    for max_shell in sorted({coarse, working}):
        if max_shell > state.max_shell:
            state = fit_consensus(data, state.with_max_shell(max_shell))
        mask = region(state) if region else state.outline.envelope(state.grid)
        search = ComponentSearch.first(data, image_ids, state, mask, max_shell, seed)
        if search.significant:
            break
    else:
        scored, held_up = _trial(data, state.with_guesses(search.guesses), 0)
        return FoundComponents(
            scored, int(held_up and strong_components(scored.statistics) > 0), search.spectra
        )
    untried = None
    for searches_left in reversed(range(tuning.MOST_SEARCHES)):
        room = tuning.MOST_COMPONENTS - len(state.components)
        state = state.with_guesses(search.guesses[: min(search.significant, room)])
        state = update_coordinates(refine(data, state))
        room = tuning.MOST_COMPONENTS - len(state.components)
        if not (room and searches_left):
            break
        search = search.again(data, state)
        if not search.significant:
            untried = state.with_guesses(search.guesses[:room])
            break
    scored = refine(data, state.with_max_shell(working) if working > state.max_shell else state)
    real = min(strong_components(scored.statistics), search.counted)
    log.info("Components' strengths: %s; %d are real", scored.strengths.round(2), real)
    return FoundComponents(scored, real, search.spectra, untried)


def _presence(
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
        found = _find_components(prepared, held, None, working, seed)
        states = found.selection.separate_states
        log.info("With contrast held to within %.2f, there are %d states", deviation, states)
        present = found if states > 1 else present
        if states <= 2:  # more may be contrast that was held too tightly
            break
    return present


def _with_weak_component(
    data: HeldChunks, found: FoundComponents, classes: int | None
) -> FoundComponents:
    """With one more component if an untried one holds up, unless enough classes show already."""
    if found.untried and (not classes or classes > found.selection.separate_states):
        scored, held_up = _trial(data, found.untried, found.real)
        if held_up:
            scored = _widened(data, scored, found.scored.state.max_shell)
            return FoundComponents(scored, found.real + 1, found.eigenvalues)
    return found


def _may_be_imaging(prepared: PreparedSet, found: FoundComponents) -> bool:
    # A lone part's absence is a change of the whole map too.
    if not found.real or found.scored.state.nuisances.fixed_contrast_variance:
        return False
    return imaging_overlap(prepared, found.real_state) > tuning.IMAGING_ABOVE


def _trial(data: HeldChunks, state: ModelState, real: int) -> tuple[Scored, bool]:
    """Refine unconfirmed components, and tell whether one holds up beside the `real` ones.

    The filter learns where to look. So a real one dips, once its own noise is taken off, and then
    grows to a steady strength, while noise goes on fading.
    """
    strengths: list[float] = []
    least = max(tuning.LEAST_STRENGTH, tuning.LEAST_TOTAL_STRENGTH / len(data))
    while True:
        scored = refine(data, state)
        strengths.append(strength := scored.strengths[real:].max(initial=0))
        log.info("Trial round %d: strength %.3f, against %.3f", len(strengths), strength, least)
        if strength < tuning.FADED * least:
            return scored, False
        if len(strengths) > 2:
            change, last = strength / strengths[-2], len(strengths) == tuning.MOST_TRIAL_ROUNDS
            held_up = bool(strength > least and change > tuning.STEADY)
            if last or change < tuning.FADING or (held_up and change < 1 / tuning.STEADY):
                return scored, held_up
        state = update_coordinates(scored)


def _replicated(prepared: PreparedSet, found: FoundComponents) -> FoundComponents:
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


def _widened(data: HeldChunks, scored: Scored, max_shell: int) -> Scored:
    return refine(data, update_coordinates(scored).with_max_shell(max_shell))


def _signal_goes_on(state: ModelState) -> bool:
    """Whether the components still have much signal at the resolution limit."""
    grid, limit = state.grid, state.max_shell
    power = grid.shell_sums((np.abs(grid.forward(state.components)) ** 2).sum(0))[1 : limit + 1]
    signal = power * state.band.weights[1:] ** 2 / np.arange(1, limit + 1)  # as a slice sees it
    share = signal[round(0.8 * limit) :].sum() / signal.sum()
    log.info("The outer fifth of the band holds %.2f of the components' signal", share)
    return bool(share > tuning.WIDEN_ABOVE)


def _classified(
    data: HeldChunks, scored: Scored, selection: ModelSelection, classes: int | None, finest: int
) -> tuple[Scored, Posterior]:
    """The posterior under a mixture of this many classes, or else of the selected number."""
    classes = classes or selection.classes
    # A covariance within classes would swallow a continuum that is to be cut into stretches.
    if selection.kind == "discrete" and 1 < classes <= min(
        selection.classes + 1, MOST_FOUND_CLASSES
    ):
        posterior = selection.candidates[classes - 1].mixture.posterior(scored.statistics)
        return _polished(data, scored, posterior, finest)
    return scored, best_mixture(scored.statistics, classes).posterior(scored.statistics)


def _polished(
    data: HeldChunks, scored: Scored, posterior: Posterior, finest_shell: int
) -> tuple[Scored, Posterior]:
    """Refit the volumes under the mixture, which places the particles better than one Gaussian."""
    for _ in range(tuning.MOST_POLISHES):
        before = posterior.probabilities
        state = update_coordinates(scored, posterior, least_variance=0.02)
        if finest_shell > state.max_shell and 1 - before.max(0).mean() > tuning.SETTLED:
            state = state.with_max_shell(finest_shell)
        scored = refine(data, state)
        posterior = _calibrated_posterior(scored.statistics, before)
        confidence = posterior.probabilities.max(0).mean()
        log.info("Polished to shell %d: expected error %.4f", state.max_shell, 1 - confidence)
        learning = len(data) < tuning.SMALL_SET and 1 - confidence > 10 * tuning.SETTLED
        if not learning and confidence - before.max(0).mean() < tuning.SETTLED:
            break
    return scored, posterior


def _calibrated_posterior(statistics: SufficientStatistics, classes: np.ndarray) -> Posterior:
    """Under the mixture that starts from (k, n) memberships. Its covariance takes up any scatter
    beyond the modelled noise; if there is less, the noise is lowered."""
    mixture = Mixture.of_classes(statistics, classes).fit(statistics, 4, covariance_steps=5)
    for _ in range(4):
        if (scale := mixture.noise_scale(statistics)) > tuning.NOISE_AS_MODELLED:
            break
        statistics = statistics.scaled(1 / max(scale, 0.8))
        mixture = mixture.fit(statistics, 4)
    return mixture.posterior(statistics)
