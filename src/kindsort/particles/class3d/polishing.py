"""The last rounds, in which the selected states or path place the particles."""

import logging
from dataclasses import replace

import numpy as np

from kindsort.engine.held import HeldChunks
from kindsort.learn.mixture import Mixture, SufficientStatistics
from kindsort.learn.mixture_paths import arc_lengths
from kindsort.learn.mixture_search import best_mixture
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.components import FoundComponents
from kindsort.particles.class3d.motions import stretches
from kindsort.particles.class3d.selection import TOO_WEAK, Explanation, ModelSelection, distinct
from kindsort.particles.class3d.state import Scored
from kindsort.particles.class3d.updates import refine, update_coordinates

log = logging.getLogger(__name__)


def classified(
    data: HeldChunks, found: FoundComponents, classes: int | None, finest_shell: int
) -> tuple[Scored, ModelSelection, np.ndarray]:
    """With (k, n) probabilities of this many classes, or else of the states or the stretches."""
    scored, selection = found.scored, found.selection
    if classes in (None, selection.separate_states):
        scored, selection = polished(data, scored, selection, finest_shell)
    if classes not in (None, selection.separate_states):
        scored, probabilities = in_so_many_classes(data, scored, selection, classes, finest_shell)
        return scored, replace(selection, explanation=None), probabilities
    if not selection.explanation or classes == 1:
        return scored, selection, np.ones((1, len(data)))
    if selection.kind == "continuous":
        return scored, selection, stretches(selection.explanation)
    return scored, selection, selection.explanation.probabilities


def polished(
    data: HeldChunks, scored: Scored, selection: ModelSelection, finest_shell: int
) -> tuple[Scored, ModelSelection]:
    """With the volumes refitted under the selection's mixture, which then explains the result."""
    if not (found := selection.explanation):
        return scored, selection
    if selection.kind == "continuous":
        scored, path = _along_path(data, scored, found, finest_shell)
        found = Explanation(scored.statistics, path, np.zeros(len(path.weights), int))
        return scored, replace(selection, explanation=found)
    scored, found = _in_classes(data, scored, found, finest_shell)
    # A class that the last rounds have dissolved was no state.
    if not (found := distinct(found)).states.any():
        return scored, ModelSelection("undecided", 1, selection.candidates, TOO_WEAK)
    return scored, replace(selection, classes=int(found.states.max()) + 1, explanation=found)


def in_so_many_classes(
    data: HeldChunks, scored: Scored, selection: ModelSelection, classes: int, finest_shell: int
) -> tuple[Scored, np.ndarray]:
    """(k, n) probabilities of this many classes, whatever the selection's own count."""
    found = selection.explanation if selection.kind == "discrete" else None
    statistics = found.statistics if found else scored.statistics
    # A covariance within classes would swallow a continuum that is to be cut into stretches.
    if found and 1 < classes <= selection.classes + 1:
        fitted = {len(c.mixture.means): c.mixture for c in selection.candidates if not c.continuous}
        mixture = fitted.get(classes) or best_mixture(found.statistics, classes)
        found = Explanation(found.statistics, mixture, np.arange(classes))
        scored, found = _in_classes(data, scored, found, finest_shell)
        return scored, found.probabilities
    return scored, best_mixture(statistics, classes).probabilities(statistics).astype(float)


def _in_classes(
    data: HeldChunks, scored: Scored, found: Explanation, finest_shell: int
) -> tuple[Scored, Explanation]:
    """Rounds go on until the expected error stops falling."""
    statistics, mixture = _refitted(
        scored.statistics, found.mixture.probabilities(found.statistics)
    )
    posterior = mixture.posterior(statistics)
    for _ in range(tuning.MOST_POLISHES):
        before = posterior.probabilities
        state = update_coordinates(scored, posterior, least_variance=0.02)
        if finest_shell > state.max_shell and 1 - before.max(0).mean() > tuning.SETTLED:
            state = state.with_max_shell(finest_shell)
        scored = refine(data, state)
        statistics, mixture = _refitted(scored.statistics, before)
        posterior = mixture.posterior(statistics)
        confidence = posterior.probabilities.max(0).mean()
        log.info("Polished to shell %d: expected error %.4f", state.max_shell, 1 - confidence)
        learning = len(data) < tuning.SMALL_SET and 1 - confidence > 10 * tuning.SETTLED
        settled = not learning and confidence - before.max(0).mean() < tuning.SETTLED
        if settled or before.sum(1).min() > tuning.LARGE_CLASS:
            break
    return scored, Explanation(statistics, mixture, found.states)


def _along_path(
    data: HeldChunks, scored: Scored, found: Explanation, finest_shell: int
) -> tuple[Scored, Mixture]:
    """Rounds go on while the path grows, as it does with each component that follows its bends."""
    path, statistics, before = found.mixture, found.statistics, 0.0
    for rounds_left in reversed(range(tuning.MOST_POLISHES)):
        memberships = path.probabilities(statistics)
        statistics, path = _refitted(scored.statistics, memberships, path)
        length = arc_lengths(path, statistics.metric)[1]
        log.info("To shell %d, the path is %.1f long", scored.state.max_shell, length)
        if not rounds_left or not before * (1 + tuning.PATH_SETTLED) < length < tuning.LONG_PATH:
            break
        state = update_coordinates(scored, path.posterior(statistics), least_variance=0.02)
        if finest_shell > state.max_shell:
            state = state.with_max_shell(finest_shell)
        scored, before = refine(data, state), length
    return scored, path


def _refitted(
    statistics: SufficientStatistics, memberships: np.ndarray, like: Mixture | None = None
) -> tuple[SufficientStatistics, Mixture]:
    """The mixture that starts from (k, n) memberships, perhaps on a path `like` another. Its
    covariance takes up any scatter beyond the modelled noise; with less, the noise is lowered."""
    mixture = Mixture.of_classes(statistics, memberships, like.path if like else None)
    if like:
        mixture = replace(mixture, weights=like.weights)
    # The covariance comes first, or the classes would slide along a motion within them.
    mixture = mixture.fit(statistics, 0, covariance_steps=1).fit(statistics, 4, covariance_steps=4)
    for _ in range(4):
        if (scale := mixture.noise_scale(statistics)) > tuning.NOISE_AS_MODELLED:
            break
        statistics = statistics.scaled(1 / max(scale, 0.8))
        mixture = mixture.fit(statistics, 4)
    return statistics, mixture
