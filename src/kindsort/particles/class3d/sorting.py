"""What either method finds, before the full-size maps are made."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from kindsort.learn.mixture import Evidence
from kindsort.learn.mixture_search import Candidate, candidates, one_gaussian
from kindsort.particles.fourier.grid import Grid

Kind = Literal["one", "discrete", "continuous"]

_STRETCHES = 5  # classes that a continuous motion is cut into
_MODEL_ERROR = 0.1


@dataclass(frozen=True)
class Judgement:
    """What the data say of their own number of classes."""

    kind: Kind
    classes: int
    candidates: list[Candidate]
    """The explanations that were compared, if anything varied beyond the noise."""


@dataclass(frozen=True)
class Sorting:
    judgement: Judgement
    labels: np.ndarray
    """(n,) each particle's class, from 0."""
    probabilities: np.ndarray
    """(k, n)."""
    coordinates: np.ndarray
    """(q, n) a particle's map is the mean plus these amounts of the eigenvolumes."""
    grid: Grid
    mean: np.ndarray
    """On the grid, in the prepared images' units."""
    eigenvolumes: np.ndarray
    """q volumes on the grid, each scaled to its standard deviation."""
    variance: np.ndarray
    real_components: int
    """How many eigenvolumes stand above the noise."""
    eigenvalues: np.ndarray
    """In units of the largest that noise alone gives."""
    noise_eigenvalues: np.ndarray
    radius: float
    """The band that was used, in Fourier pixels."""
    contrasts: np.ndarray
    """(n,) each particle's strength relative to the mean map."""
    angle_error_degrees: float | None = None
    """Root mean square error of the given orientations, where it can be told."""

    def for_rows(self, rows: np.ndarray) -> Self:
        each = ("labels", "probabilities", "coordinates", "contrasts")
        return replace(self, **{name: getattr(self, name)[..., rows] for name in each})


def judge(evidence: Evidence, real_components: int) -> Judgement:
    """Choose among one state, several, and a continuum."""
    if not real_components:
        return Judgement("one", 1, [])
    options = candidates(_with_model_error(evidence))
    best = max(options, key=lambda option: option.merit)
    if best.continuous:
        return Judgement("continuous", min(_STRETCHES, max(len(evidence) // 100, 2)), options)
    return Judgement("discrete", len(best.mixture.knots), options)


def _with_model_error(evidence: Evidence) -> Evidence:
    """The evidence with a little of each particle's distance from the mean added to its noise.

    Poses are corrected against the mean, and so less well in a state that is far from it. The wider
    scatter of such a state would pass for several.
    """
    positions = _MODEL_ERROR * one_gaussian(evidence).posterior(evidence).positions
    trust = 1 / (1 + np.einsum("an,abn,bn->n", positions, evidence.precision, positions))
    return Evidence(evidence.precision * trust, evidence.score * trust)
