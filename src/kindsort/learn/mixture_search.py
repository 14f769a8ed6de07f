"""Finding the best mixture of a given size, and telling how many classes there are, if any."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from kindsort.learn.mixture import Mixture, SufficientStatistics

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
    bic: float
    """The Bayesian information criterion, as log-likelihood per point: higher is better."""


def one_gaussian(statistics: SufficientStatistics) -> Mixture:
    """The mixture of one class, with its covariance."""
    return _single(statistics).fit(statistics, 1, covariance_steps=3)


def best_mixture(statistics: SufficientStatistics, classes: int) -> Mixture:
    """Classes without covariance. A rare one often shows only with one too many, merged again."""
    sample = _sample(statistics)
    mixture = _single(sample)
    while len(mixture.means) < classes:
        mixture = _split(sample, mixture)
    if classes <= MOST_FOUND_CLASSES:
        options = [mixture, _merge(sample, _split(sample, mixture))]
        mixture = max(options, key=lambda option: option.log_likelihood)
    return mixture.fit(statistics, 20)


def candidates(statistics: SufficientStatistics) -> list[Candidate]:
    """Mixtures of 1, 2, ... classes until two more bring no gain, then continuous paths.

    The single class counts as continuous: the points are taken to vary beyond their noise.
    """
    sample = _sample(statistics)
    n, q = len(sample), len(sample.score)
    price = max((q + 1) * np.log(n) / (2 * n), _LEAST_GAIN_PER_POINT)

    def bic(mixture: Mixture, paid_for: int | None = None) -> float:
        return mixture.log_likelihood / n - price * (paid_for or len(mixture.means))

    grown, fitted = [_single(sample)], [one_gaussian(sample)]
    while len(grown) < MOST_FOUND_CLASSES and max(fitted, key=bic) in fitted[-2:]:
        grown.append(_split(sample, grown[-1]))
        starts = [grown[-1], *_splits_under_covariance(sample, fitted[-1])]
        fitted.append(max((_with_covariance(sample, start) for start in starts), key=bic))
    for k in range(len(fitted) - 2, 0, -1):
        fitted[k] = max(fitted[k], _with_covariance(sample, _merge(sample, fitted[k + 1])), key=bic)
    found = [Candidate(mixture, len(mixture.means) == 1, bic(mixture)) for mixture in fitted]
    # Enough classes imitate any path, so they must clearly beat the path through their own centres.
    # A path with one more corner can imitate them in turn, and pays in full.
    best = len(max(fitted, key=bic).means)
    for mixture in fitted[max(best - 1, 1) : best + 1]:
        path = _with_covariance(sample, _path_through(sample, mixture))
        found.append(Candidate(path, True, bic(path, 2 if len(path.means) == best else None)))
    return found


def _sample(statistics: SufficientStatistics) -> SufficientStatistics:
    return statistics[
        np.linspace(0, len(statistics) - 1, min(len(statistics), _SEARCH_POINTS), dtype=int)
    ]


def _single(statistics: SufficientStatistics) -> Mixture:
    return Mixture.of_classes(statistics, np.ones((1, len(statistics))))


def _with_covariance(statistics: SufficientStatistics, mixture: Mixture) -> Mixture:
    return mixture.fit(statistics, 4, covariance_steps=8)


def _best_of(statistics: SufficientStatistics, starts: list[Mixture]) -> Mixture:
    tried = [start.fit(statistics, 6) for start in starts]
    return max(tried, key=lambda mixture: mixture.log_likelihood).fit(statistics, 30)


def _split(statistics: SufficientStatistics, mixture: Mixture) -> Mixture:
    """The best way to cut one class in two, across the axis of its largest excess scatter."""
    options = []
    for k, members in enumerate(mixture.posterior(statistics).probabilities):
        misfit = statistics.score - mixture.means[k] @ statistics.precision
        total = statistics.precision @ members + 1e-6 * np.eye(len(misfit))
        whiten = np.linalg.inv(np.linalg.cholesky(total))
        ratios, axes = np.linalg.eigh(whiten @ (misfit * members) @ misfit.T @ whiten.T)
        excess = max(ratios[-1] - 1, 0.1)
        step = whiten.T @ axes[:, -1] * np.sqrt(excess * members.sum())
        means = np.vstack([mixture.means, mixture.means[k] + step])
        means[k] -= step
        weights = np.append(mixture.weights, mixture.weights[k] / 2)
        weights[k] /= 2
        options.append((excess**2 * members.sum(), replace(mixture, means=means, weights=weights)))
    options.sort(key=lambda option: -option[0])
    return _best_of(statistics, [start for _, start in options[:3]])


def _splits_under_covariance(statistics: SufficientStatistics, mixture: Mixture) -> list[Mixture]:
    """Starts with one more class that keep a wide covariance, under which states may lie hidden."""
    strengths, axes = np.linalg.eig(mixture.covariance @ statistics.precision.mean(2))
    wide = axes.real.T[strengths.real > 1]
    if len(mixture.means) > 1 and len(wide):
        centres = replace(mixture, covariance=0 * mixture.covariance)
        return [
            replace(
                _split(statistics.marginalised(mixture.covariance)[0], centres),
                covariance=mixture.covariance,
            )
        ]
    inverse = np.linalg.pinv(mixture.covariance)
    steps = [axis * np.sqrt(0.8 / (axis @ inverse @ axis)) for axis in wide]
    return [
        Mixture(
            mixture.means + np.stack([step, -step]),
            np.full(2, 0.5),
            mixture.covariance - np.outer(step, step),
        )
        for step in steps * (len(axes) > 1)
    ]


def _merge(statistics: SufficientStatistics, mixture: Mixture) -> Mixture:
    """The best way to join two classes, among the pairs that Ward's criterion finds cheapest."""
    metric, options = statistics.precision.mean(2), []
    for a, b in combinations(range(len(mixture.means)), 2):
        means, weights = mixture.means.copy(), mixture.weights.copy()
        gap, part = means[b] - means[a], weights[b] / (weights[a] + weights[b])
        cost = weights[a] * part * gap @ metric @ gap
        means[a] += part * gap
        weights[a] += weights[b]
        joined = replace(mixture, means=np.delete(means, b, 0), weights=np.delete(weights, b))
        options.append((cost, joined))
    options.sort(key=lambda option: option[0])
    return _best_of(statistics, [start for _, start in options[:3]])


def _path_through(statistics: SufficientStatistics, mixture: Mixture) -> Mixture:
    """Points along a short line through the centres, each segment with an equal share."""
    gaps = mixture.means[:, None] - mixture.means
    distances = np.sqrt(np.einsum("ija,ab,ijb->ij", gaps, statistics.precision.mean(2), gaps))
    count, tours = len(gaps), []
    for start in range(count):
        tour = [start]
        while len(tour) < count:
            tour.append(min(set(range(count)) - set(tour), key=distances[tour[-1]].__getitem__))
        tours.append(tour)
    order = min(tours, key=lambda tour: distances[tour[:-1], tour[1:]].sum())
    # Each centre stands for the stretch of the path that holds its share.
    means, weights = mixture.means[order], mixture.weights[order]
    middles = np.concatenate([[0], np.cumsum(weights) - weights / 2, [1]])
    ends = [means[0] + (means[0] - means[1]) / 3], [means[-1] + (means[-1] - means[-2]) / 3]
    line = np.concatenate([ends[0], means, ends[1]])
    corners = np.stack([np.interp(np.linspace(0, 1, count), middles, axis) for axis in line.T], 1)
    places = (np.arange((count - 1) * _STEPS_PER_SEGMENT) + 0.5) / _STEPS_PER_SEGMENT
    path = np.maximum(1 - np.abs(places[:, None] - np.arange(count)), 0)
    return Mixture(corners, np.full(len(path), 1 / len(path)), mixture.covariance / 2, path)
