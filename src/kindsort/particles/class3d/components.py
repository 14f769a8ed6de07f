"""Finding the ways in which particles differ: search, refine, and try what the search missed."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kindsort.learn.mixture import Evidence, Mixture
from kindsort.learn.mixture_search import one_gaussian
from kindsort.particles.class3d.model import MOST_COMPONENTS, Model
from kindsort.particles.class3d.search import Search
from kindsort.particles.class3d.sorting import Judgement, judge
from kindsort.particles.fourier.grid import Grid

_SEARCH_WAVES = 10  # across the particle
_MOST_SEARCHES, _MOST_TRIAL_ROUNDS = 4, 7
# A component that explains less, in units of one particle's noise, tells no particles apart.
_LEAST_STRENGTH = 0.05
_LEAST_TOTAL_STRENGTH = 100  # over all particles: in a small set, noise lingers
_FADED = 0.12  # of the least strength
_FADING, _STEADY = 0.5, 0.85  # a component's strength over that of the round before


@dataclass(frozen=True)
class Components:
    """A model with at least one component, and its particles' latest evidence."""

    model: Model
    evidence: Evidence
    search: Search
    real: int
    """How many stand above the noise."""
    guesses: np.ndarray
    """(c, n) guesses at further positions, too weak for the search to count."""
    narrow: Model
    """The model that they were made for, in whose band they are quicker to try."""

    @cached_property
    def judgement(self) -> Judgement:
        return judge(self.evidence, self.real)

    @property
    def separate_states(self) -> int:
        return self.judgement.classes if self.judgement.kind == "discrete" else 1

    def with_guesses_tried(self) -> Self:
        """With one more component if a guess holds up, and else as it is."""
        if not len(self.guesses):
            return self
        model = copy(self.narrow)
        evidence, held_up = _tried(model, self.guesses, self.real)
        if not held_up:
            return self
        found = replace(self, model=model, evidence=evidence, real=self.real + 1)
        return found.widened(self.model.band.radius)

    def widened(self, radius: int) -> Self:
        move_freely(self.model, self.evidence)
        self.model.widen(radius)
        return replace(self, evidence=self.model.round())


def find_components(
    model: Model, mask: Callable[[Grid], np.ndarray], working: int, seed: int
) -> Components:
    """Search and refine in turn, since strong components hide weak ones.

    The model ends in a band of `working` Fourier pixels, and `mask` gives the region on any grid.
    If none counts, what is left of the best guesses is kept, whether or not one holds up.
    """
    coarse = min(round(_SEARCH_WAVES / model.diameter), model.band.radius)
    for radius in sorted({coarse, working}):
        if radius > model.band.radius:
            model.widen(radius)
            model.align()
        search = Search(model, mask(model.grid), radius, seed)
        guesses, count = search.next()
        if count:
            break
    else:
        evidence, held_up = _tried(model, guesses, 0)
        return Components(
            model, evidence, search, int(held_up and strong(evidence) > 0), guesses[:0], model
        )
    for left in range(_MOST_SEARCHES - 1, -1, -1):
        model.add(guesses[: min(count, MOST_COMPONENTS - len(model.positions))])
        move_freely(model, model.round())
        guesses, room = guesses[:0], MOST_COMPONENTS - len(model.positions)
        if not (room and left):
            break
        guesses, count = search.next()
        if not count:
            break
    narrow = copy(model)
    if working > model.band.radius:
        model.widen(working)
    evidence = model.round()
    real = min(strong(evidence), search.counted)
    return Components(model, evidence, search, real, guesses[:room], narrow)


def strong(evidence: Evidence) -> int:
    """How many directions of the components tell particles apart, both by what the volumes promise
    and by what the particles show."""
    precision = evidence.precision.mean(2)
    shown = np.sort(np.linalg.eigvals(precision @ one_gaussian(evidence).spread).real)
    return int((np.minimum(np.linalg.eigvalsh(precision), shown) > _LEAST_STRENGTH).sum())


def gaussian_of(evidence: Evidence) -> Mixture:
    fitted = one_gaussian(evidence)
    return replace(fitted, spread=fitted.spread + 1e-3 * np.eye(len(fitted.spread)))


def move_freely(model: Model, evidence: Evidence) -> None:
    """Move on with no thought of classes, so that none is built into the evidence for them."""
    model.move(evidence, gaussian_of(evidence).posterior(evidence), least_variance=1e-3)


def _tried(model: Model, guesses: np.ndarray, others: int) -> tuple[Evidence, bool]:
    """Add unconfirmed components, and tell whether one holds up beside this many real `others`.

    The rounds learn where to look. So a real one dips, once its own noise is taken off, and then
    grows to a steady strength, while noise goes on fading.
    """
    strengths = []
    least = max(_LEAST_STRENGTH, _LEAST_TOTAL_STRENGTH / len(model.data))
    model.add(guesses)
    while True:
        evidence = model.round()
        added = np.linalg.eigvalsh(evidence.precision.mean(2))[::-1][others:]
        strengths.append(strength := added.max(initial=0))
        if strength < _FADED * least:
            return evidence, False
        if len(strengths) > 2:
            change, last = strength / strengths[-2], len(strengths) == _MOST_TRIAL_ROUNDS
            held_up = bool(strength > least and change > _STEADY)
            if last or change < _FADING or (held_up and change < 1 / _STEADY):
                return evidence, held_up
        move_freely(model, evidence)
