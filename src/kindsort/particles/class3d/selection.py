"""Model selection: one state, several, or a continuum."""

import logging
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kindsort.learn.mixture import SufficientStatistics
from kindsort.learn.mixture_search import Candidate, best_mixture, candidates, one_gaussian
from kindsort.particles.class3d import tuning

Kind = Literal["one", "discrete", "continuous", "undecided"]

log = logging.getLogger(__name__)

_TOO_WEAK = (
    "something varies, and does so in both halves of the data, but too faintly to tell separate"
    " states from a motion. Look at eigenvolume_001.mrc, and try more particles, or a --mask"
    " around what it shows"
)


@dataclass(frozen=True)
class ModelSelection:
    """What the data say of their own number of classes."""

    kind: Kind
    classes: int
    candidates: list[Candidate]
    """The mixtures that were compared, if anything varied beyond the noise."""
    doubt: str | None = None
    """Why the kind is undecided, and what to try."""

    @property
    def separate_states(self) -> int:
        return self.classes if self.kind == "discrete" else 1


def select_model(
    statistics: SufficientStatistics, real_components: int, most_states: int | None = None
) -> ModelSelection:
    if not real_components:
        return ModelSelection("one", 1, [])
    statistics = _with_model_error(statistics)
    options = candidates(statistics)
    best = max(options, key=lambda option: option.bic)
    for option in options:
        log.info(
            "%s of %d: BIC %.4f a particle short of the best",
            "Path" if option.mixture.path is not None else "Mixture",
            *(len(option.mixture.means), best.bic - option.bic),
        )
    if best.continuous:
        continuum, pair = (
            mixture.fit(statistics, 1).log_likelihood
            for mixture in (best.mixture, best_mixture(statistics, 2))
        )
        log.info("The continuum's log-likelihood is %.1f above two states'", continuum - pair)
        if continuum - pair > tuning.CONTINUOUS_ABOVE:
            stretches = min(tuning.STRETCHES, max(len(statistics) // 100, 2))
            return ModelSelection("continuous", stretches, options)
    else:
        for states in range(min(len(best.mixture.means), most_states or len(options)), 1, -1):
            if are_distinct(options[states - 1].mixture.posterior(statistics).probabilities):
                return ModelSelection("discrete", states, options)
    return ModelSelection("undecided", 1, options, _TOO_WEAK)


def are_distinct(probabilities: np.ndarray) -> bool:
    """Whether each class of (k, n) probabilities has particles that are clearly its own."""
    labels, k = probabilities.argmax(0), len(probabilities)
    sizes = np.bincount(labels, minlength=k)
    sureness = np.bincount(labels, probabilities.max(0), k) / np.maximum(sizes, 1)
    return bool(sizes.min() >= tuning.SMALLEST_CLASS and sureness.min() > tuning.DISTINCT_ABOVE)


def strong_components(statistics: SufficientStatistics) -> int:
    """How many directions tell particles apart, both by the volumes' own strength and by the
    variance that the particles show along them."""
    precision = statistics.precision.mean(2)
    shown = np.sort(np.linalg.eigvals(precision @ one_gaussian(statistics).covariance).real)
    return int((np.minimum(np.linalg.eigvalsh(precision), shown) > tuning.LEAST_STRENGTH).sum())


def _with_model_error(statistics: SufficientStatistics) -> SufficientStatistics:
    """With a little of each particle's distance from the mean added to its noise."""
    errors = tuning.MODEL_ERROR * one_gaussian(statistics).posterior(statistics).coordinates
    trust = 1 / (1 + np.einsum("an,abn,bn->n", errors, statistics.precision, errors))
    return statistics.scaled(trust)
