"""Model selection: one state, several, or a continuum."""

import logging
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse.csgraph import connected_components

from kindsort.learn.mixture import Mixture, SufficientStatistics
from kindsort.learn.mixture_paths import UNMISTAKABLE_GAP, is_closed, principal_line
from kindsort.learn.mixture_search import (
    Candidate,
    best_mixture,
    candidates,
    one_gaussian,
    path_beats,
    with_covariance,
)
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.places import find_places
from kindsort.particles.class3d.state import Scored

Kind = Literal["one", "discrete", "continuous", "undecided"]

log = logging.getLogger(__name__)

TOO_WEAK = (
    "something varies, and does so in both halves of the data, but too faintly to tell separate"
    " states from a motion. Look at eigenvolume_001.mrc, and try more particles, or a --mask"
    " around what it shows"
)


@dataclass(frozen=True)
class Explanation:
    """The mixture that was selected, with the statistics that it is for."""

    statistics: SufficientStatistics
    mixture: Mixture
    states: np.ndarray
    """(k,) the state that each of its classes belongs to. One that moves may have several."""

    @property
    def probabilities(self) -> np.ndarray:
        """(states, n)."""
        members = np.eye(self.states.max() + 1)[:, self.states]
        return members @ self.mixture.probabilities(self.statistics)


@dataclass(frozen=True)
class ModelSelection:
    """What the data say of their own number of states."""

    kind: Kind
    classes: int
    candidates: list[Candidate]
    """The mixtures that were compared, if anything varied beyond the noise."""
    doubt: str | None = None
    """Why the kind is undecided, and what to try."""
    explanation: Explanation | None = None
    """Of separate states or a continuum, whose mixture is a path."""

    @property
    def separate_states(self) -> int:
        return self.classes if self.kind == "discrete" else 1


def select_model(scored: Scored, real_components: int) -> ModelSelection:
    """States are sought outside the places that only move, since a motion would be cut into as many
    classes for each state."""
    if not real_components:
        return ModelSelection("one", 1, [])
    statistics = with_model_error(scored.statistics)
    if real_components > 1:
        found = find_places(scored, statistics, real_components)
        own = [found.statistics([place]) for place in found.places if len(found.places) > 1]
        verdicts = [judged(one) if strength(one) > tuning.MOVES_ABOVE else None for one in own]
        moving = {at: v for at, v in enumerate(verdicts) if v and v.kind == "continuous"}
        log.info("Of %d places, %d move", len(found.places), len(moving))
        if moving:
            rest = [place for at, place in enumerate(found.places) if at not in moving]
            states = judged(found.statistics(rest), final=False) if rest else None
            return states if states and states.kind == "discrete" else moving[min(moving)]
    return judged(statistics, final=False)


def judged(statistics: SufficientStatistics, *, final: bool = True) -> ModelSelection:
    """The verdict on statistics that vary beyond their noise, and that may not be `final`."""
    options = candidates(statistics)
    best = max(options, key=lambda option: option.bic)
    gaps = (f"{_named(option.mixture)} {best.bic - option.bic:.4f}" for option in options)
    log.info("BIC a particle short of the best: %s", ", ".join(gaps))
    mixture, undecided = best.mixture, ModelSelection("undecided", 1, options, TOO_WEAK)
    if not best.continuous:
        found = distinct(
            Explanation(statistics, mixture, np.arange(len(mixture.means))), final=final
        )
        found = replace(found, states=_joined(statistics, mixture := found.mixture))
        if found.states.any():
            return ModelSelection("discrete", found.states.max() + 1, options, None, found)
        if len(mixture.means) == 1 and strength(statistics) < tuning.MOVES_ABOVE:
            return undecided
    continuum, pair = (m.fit(statistics, 1) for m in (mixture, best_mixture(statistics, 2)))
    lead = continuum.log_likelihood - pair.log_likelihood
    log.info("The continuum's log-likelihood is %.1f above two states'", lead)
    if lead < tuning.CONTINUOUS_ABOVE:
        return undecided
    path = continuum if continuum.path is not None else principal_line(continuum, statistics)
    found = Explanation(statistics, path, np.zeros(len(path.weights), int))
    return ModelSelection("continuous", 1, options, None, found)


def distinct(found: Explanation, *, final: bool = True) -> Explanation:
    """With each class that has no particles clearly its own merged into its likeliest rival.

    A rare state is blurred until the volumes are refitted to it, so it is spared before the `final`
    statistics.
    """
    statistics, mixture, states = found.statistics, found.mixture, found.states
    while (k := len(mixture.means)) > 1:
        probabilities = mixture.probabilities(statistics)
        labels = probabilities.argmax(0)
        sizes = np.bincount(labels, minlength=k)
        sureness = np.bincount(labels, probabilities.max(0), k) / np.maximum(sizes, 1)
        rare = final & (mixture.weights < tuning.RARE_BELOW)
        margins = sureness - np.where(rare, tuning.RARE_DISTINCT_ABOVE, tuning.DISTINCT_ABOVE)
        for label in np.flatnonzero(mixture.weights < tuning.RARE_BELOW).tolist():
            if (
                sizes[label]
                and _scatter(statistics[labels == label], mixture, label) > tuning.LOOSE
            ):
                margins[label] = -1
        margins[sizes < tuning.SMALLEST_CLASS] = -1
        if margins[worst := int(margins.argmin())] > 0:
            break
        log.info("A class of %d has a mean probability of %.2f", sizes[worst], sureness[worst])
        rivals = np.where(np.arange(k) == worst, -1, probabilities @ probabilities[worst])
        mixture = with_covariance(statistics, mixture.merged(int(rivals.argmax()), worst))
        states = np.delete(states, worst)
    return Explanation(statistics, mixture, np.unique(states, return_inverse=True)[1])


def strength(statistics: SufficientStatistics) -> float:
    """The points' variance along their widest axis, beyond their noise and in units of it."""
    return float(
        np.linalg.eigvals(statistics.metric @ one_gaussian(statistics).covariance).real.max()
    )


def least_strength(count: int) -> float:
    """Of a component in this many particles."""
    return min(tuning.LEAST_STRENGTH, tuning.RARE_TOTAL_STRENGTH / count)


def strong_components(statistics: SufficientStatistics) -> int:
    """How many directions tell particles apart, both by the volumes' own strength and by the
    variance that the particles show along them."""
    precision = statistics.metric
    shown = np.sort(np.linalg.eigvals(precision @ one_gaussian(statistics).covariance).real)
    return int(
        (np.minimum(np.linalg.eigvalsh(precision), shown) > least_strength(len(statistics))).sum()
    )


def with_model_error(statistics: SufficientStatistics) -> SufficientStatistics:
    """With a little of each particle's distance from the mean added to its noise."""
    marginal, _ = statistics.marginalised(covariance := one_gaussian(statistics).covariance)
    errors = tuning.MODEL_ERROR * covariance @ marginal.score
    trust = 1 / (1 + np.einsum("an,abn,bn->n", errors, statistics.precision, errors))
    return statistics.scaled(trust)


def _scatter(members: SufficientStatistics, mixture: Mixture, label: int) -> float:
    """Their median squared distance from a class's mean, over what the mixture expects."""
    offsets = members.marginalised(mixture.covariance)[0].about(mixture.means[label])
    return float(np.median((offsets.least_squares(1e-6) * offsets.score).mean(0)))


def _joined(statistics: SufficientStatistics, mixture: Mixture) -> np.ndarray:
    """(k,) states. Classes are one state if their own scatter fills the gap between them, or if
    they lie along a path that is far from the other classes."""
    scatter = mixture.covariance + 0.01 * np.linalg.pinv(statistics.metric)
    links = mixture.distances(np.linalg.pinv(scatter)) < tuning.GAP_ABOVE
    count, groups = connected_components(mixture.distances(statistics.metric) < UNMISTAKABLE_GAP)
    labels = groups[mixture.probabilities(statistics).argmax(0)] if count > 1 else groups[:0]
    for group in np.unique(labels):
        if (own := groups == group).sum() > 2:
            weights = mixture.weights[own] / mixture.weights[own].sum()
            part = replace(mixture, means=mixture.means[own], weights=weights)
            links[np.ix_(own, own)] |= path_beats(statistics[labels == group], part)
    return connected_components(links)[1]


def _named(mixture: Mixture) -> str:
    shape = "" if mixture.path is None else "loop of " if is_closed(mixture) else "path of "
    return f"{shape}{len(mixture.means)}:"
