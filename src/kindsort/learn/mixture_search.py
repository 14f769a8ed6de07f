"""Finding the best mixture of a given size, and telling how many classes there are, if any."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from kindsort.learn.mixture import Evidence, Mixture

MOST_FOUND_CLASSES = 12
_SEARCH_POINTS = 20_000
_STEPS_PER_SEGMENT = 6
# No model fits exactly, so with enough points any further class would be "significant".
_LEAST_GAIN_PER_POINT = 0.002


@dataclass(frozen=True)
class Candidate:
    """One explanation of the points."""

    mixture: Mixture
    continuous: bool
    merit: float
    """Log-likelihood per point, less the price of its parameters."""


def one_gaussian(evidence: Evidence) -> Mixture:
    """The mixture of one class, with its spread."""
    return _single(evidence).fit(evidence, 1, spread_steps=3)


def best_mixture(evidence: Evidence, classes: int) -> Mixture:
    """Classes without spread. A rare one often shows only with one too many, merged again."""
    sample = _sample(evidence)
    mixture = _single(sample)
    while len(mixture.knots) < classes:
        mixture = _split(sample, mixture)
    if classes <= MOST_FOUND_CLASSES:
        options = [mixture, _merge(sample, _split(sample, mixture))]
        mixture = max(options, key=lambda option: option.log_likelihood)
    return mixture.fit(evidence, 20)


def candidates(evidence: Evidence) -> list[Candidate]:
    """Mixtures of 1, 2, ... classes until two more bring no gain, then continuous paths.

    The single class counts as continuous: the evidence is taken to vary beyond its noise.
    """
    sample = _sample(evidence)
    n, q = len(sample), len(sample.score)
    price = max((q + 1) * np.log(n) / (2 * n), _LEAST_GAIN_PER_POINT)

    def merit(mixture: Mixture, paid_for: int | None = None) -> float:
        return mixture.log_likelihood / n - price * (paid_for or len(mixture.knots))

    grown, fitted = [_single(sample)], [one_gaussian(sample)]
    while len(grown) < MOST_FOUND_CLASSES and max(fitted, key=merit) in fitted[-2:]:
        grown.append(_split(sample, grown[-1]))
        starts = [grown[-1], *_splits_under_spread(sample, fitted[-1])]
        fitted.append(max((_with_spread(sample, start) for start in starts), key=merit))
    for k in range(len(fitted) - 2, 0, -1):
        fitted[k] = max(fitted[k], _with_spread(sample, _merge(sample, fitted[k + 1])), key=merit)
    found = [Candidate(mixture, len(mixture.knots) == 1, merit(mixture)) for mixture in fitted]
    # Enough classes imitate any path, so they must clearly beat the path through their own centres.
    # A path with one more corner can imitate them in turn, and pays in full.
    best = len(max(fitted, key=merit).knots)
    for mixture in fitted[max(best - 1, 1) : best + 1]:
        path = _with_spread(sample, _path_through(sample, mixture))
        found.append(Candidate(path, True, merit(path, 2 if len(path.knots) == best else None)))
    return found


def _sample(evidence: Evidence) -> Evidence:
    return evidence[
        np.linspace(0, len(evidence) - 1, min(len(evidence), _SEARCH_POINTS), dtype=int)
    ]


def _single(evidence: Evidence) -> Mixture:
    return Mixture.of_classes(evidence, np.ones((1, len(evidence))))


def _with_spread(evidence: Evidence, mixture: Mixture) -> Mixture:
    return mixture.fit(evidence, 4, spread_steps=8)


def _best_of(evidence: Evidence, starts: list[Mixture]) -> Mixture:
    tried = [start.fit(evidence, 6) for start in starts]
    return max(tried, key=lambda mixture: mixture.log_likelihood).fit(evidence, 30)


def _split(evidence: Evidence, mixture: Mixture) -> Mixture:
    """The best way to cut one class in two, across the axis of its largest excess scatter."""
    options = []
    for k, members in enumerate(mixture.posterior(evidence).probabilities):
        misfit = evidence.score - mixture.knots[k] @ evidence.precision
        total = evidence.precision @ members + 1e-6 * np.eye(len(misfit))
        whiten = np.linalg.inv(np.linalg.cholesky(total))
        ratios, axes = np.linalg.eigh(whiten @ (misfit * members) @ misfit.T @ whiten.T)
        excess = max(ratios[-1] - 1, 0.1)
        step = whiten.T @ axes[:, -1] * np.sqrt(excess * members.sum())
        knots = np.vstack([mixture.knots, mixture.knots[k] + step])
        knots[k] -= step
        shares = np.append(mixture.shares, mixture.shares[k] / 2)
        shares[k] /= 2
        options.append((excess**2 * members.sum(), replace(mixture, knots=knots, shares=shares)))
    options.sort(key=lambda option: -option[0])
    return _best_of(evidence, [start for _, start in options[:3]])


def _splits_under_spread(evidence: Evidence, mixture: Mixture) -> list[Mixture]:
    """Starts with one more class that keep a wide spread, under which states may lie hidden."""
    strengths, axes = np.linalg.eig(mixture.spread @ evidence.precision.mean(2))
    wide = axes.real.T[strengths.real > 1]
    if len(mixture.knots) > 1 and len(wide):
        centres = replace(mixture, spread=0 * mixture.spread)
        return [
            replace(_split(evidence.widened(mixture.spread)[0], centres), spread=mixture.spread)
        ]
    inverse = np.linalg.pinv(mixture.spread)
    steps = [axis * np.sqrt(0.8 / (axis @ inverse @ axis)) for axis in wide]
    return [
        Mixture(
            mixture.knots + np.stack([step, -step]),
            np.full(2, 0.5),
            mixture.spread - np.outer(step, step),
        )
        for step in steps * (len(axes) > 1)
    ]


def _merge(evidence: Evidence, mixture: Mixture) -> Mixture:
    """The best way to join two classes, among the pairs that Ward's criterion finds cheapest."""
    metric, options = evidence.precision.mean(2), []
    for a, b in combinations(range(len(mixture.knots)), 2):
        knots, shares = mixture.knots.copy(), mixture.shares.copy()
        gap, part = knots[b] - knots[a], shares[b] / (shares[a] + shares[b])
        cost = shares[a] * part * gap @ metric @ gap
        knots[a] += part * gap
        shares[a] += shares[b]
        joined = replace(mixture, knots=np.delete(knots, b, 0), shares=np.delete(shares, b))
        options.append((cost, joined))
    options.sort(key=lambda option: option[0])
    return _best_of(evidence, [start for _, start in options[:3]])


def _path_through(evidence: Evidence, mixture: Mixture) -> Mixture:
    """Points along a short line through the centres, each segment with an equal share."""
    gaps = mixture.knots[:, None] - mixture.knots
    distances = np.sqrt(np.einsum("ija,ab,ijb->ij", gaps, evidence.precision.mean(2), gaps))
    count, tours = len(gaps), []
    for start in range(count):
        tour = [start]
        while len(tour) < count:
            tour.append(min(set(range(count)) - set(tour), key=distances[tour[-1]].__getitem__))
        tours.append(tour)
    order = min(tours, key=lambda tour: distances[tour[:-1], tour[1:]].sum())
    # Each centre stands for the stretch of the path that holds its share.
    knots, shares = mixture.knots[order], mixture.shares[order]
    middles = np.concatenate([[0], np.cumsum(shares) - shares / 2, [1]])
    ends = [knots[0] + (knots[0] - knots[1]) / 3], [knots[-1] + (knots[-1] - knots[-2]) / 3]
    line = np.concatenate([ends[0], knots, ends[1]])
    corners = np.stack([np.interp(np.linspace(0, 1, count), middles, axis) for axis in line.T], 1)
    places = (np.arange((count - 1) * _STEPS_PER_SEGMENT) + 0.5) / _STEPS_PER_SEGMENT
    path = np.maximum(1 - np.abs(places[:, None] - np.arange(count)), 0)
    return Mixture(corners, np.full(len(path), 1 / len(path)), mixture.spread / 2, path)
