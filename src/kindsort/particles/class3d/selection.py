"""Model selection: one state, several, or a continuum."""

import logging
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kindsort.learn.mixture import SufficientStatistics
from kindsort.learn.mixture_search import Candidate, candidates, one_gaussian
from kindsort.particles.class3d import tuning

Kind = Literal["one", "discrete", "continuous"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelSelection:
    """What the data say of their own number of classes."""

    kind: Kind
    classes: int
    candidates: list[Candidate]
    """The mixtures that were compared, if anything varied beyond the noise."""

    @property
    def separate_states(self) -> int:
        return self.classes if self.kind == "discrete" else 1


def select_model(statistics: SufficientStatistics, real_components: int) -> ModelSelection:
    if not real_components:
        return ModelSelection("one", 1, [])
    options = candidates(_with_model_error(statistics))
    best = max(options, key=lambda option: option.bic)
    for option in options:
        log.info(
            "%s of %d: BIC %.4f a particle short of the best",
            "Path" if option.mixture.path is not None else "Mixture",
            *(len(option.mixture.means), best.bic - option.bic),
        )
    if best.continuous:
        stretches = min(tuning.STRETCHES, max(len(statistics) // 100, 2))
        return ModelSelection("continuous", stretches, options)
    return ModelSelection("discrete", len(best.mixture.means), options)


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
    return SufficientStatistics(statistics.precision * trust, statistics.score * trust)
