"""Continua as mixtures: many classes of equal weight along a line through a few knots."""

from dataclasses import replace

import numpy as np

from kindsort.learn.mixture import Mixture, SufficientStatistics

UNMISTAKABLE_GAP = 5.0
"""Deviations of the noise. Classes that are fitted to a continuum lie under 4 apart."""
_CLASSES_PER_SEGMENT = 5
_FEWEST_IN_LOOP, _THIRD_BEYOND = 5, 1.2


def is_chain(mixture: Mixture, metric: np.ndarray) -> bool:
    """Whether most means have a near neighbour, and a third that lies clearly beyond the second.
    A line can be led through any lattice, but it would be one of many."""
    nearest = np.sort(mixture.distances(metric))[:, 1:4]
    if np.median(nearest[:, 0]) > UNMISTAKABLE_GAP:
        return False
    return len(nearest) <= 3 or bool(np.median(nearest[:, 2] / nearest[:, 1]) > _THIRD_BEYOND)


def paths_through(mixture: Mixture, metric: np.ndarray) -> list[Mixture]:
    """Unfitted paths through the means: an open one, and a closed one if its ends lie near."""
    distances = mixture.distances(metric)
    order = _short_tour(distances)
    steps = distances[order, np.roll(order, -1)]
    order = np.roll(order, -1 - steps.argmax())
    means, weights, count = mixture.means[order], mixture.weights[order], len(order)
    # Each mean stands for the stretch of the path that holds its share.
    middles = np.cumsum(weights) - weights / 2
    ends = [means[0] + (means[0] - means[1]) / 3], [means[-1] + (means[-1] - means[-2]) / 3]
    line, along = np.concatenate([ends[0], means, ends[1]]), np.concatenate([[0], middles, [1]])
    knots = [np.interp(np.linspace(0, 1, count), along, axis) for axis in line.T]
    paths = [_path(np.transpose(knots), mixture.covariance / 2, closed=False)]
    if count >= _FEWEST_IN_LOOP and steps.max() < 2 * np.median(steps):
        knots = [np.interp(np.arange(count) / count, middles, axis, period=1) for axis in means.T]
        paths.append(_path(np.transpose(knots), mixture.covariance / 2, closed=True))
    return paths


def principal_line(mixture: Mixture, statistics: SufficientStatistics) -> Mixture:
    """A straight path along the widest axis of a mixture, with Gaussian weights."""
    centre = mixture.weights @ mixture.centres
    offsets = mixture.centres - centre
    covariance = mixture.covariance + offsets.T * mixture.weights @ offsets
    root = statistics.metric_root
    variances, axes = np.linalg.eigh(root.T @ covariance @ root)
    deviation = np.linalg.solve(root.T, axes[:, -1]) * np.sqrt(variances[-1])
    knots = centre + np.linspace(-3, 3, 5 + int(np.sqrt(variances[-1])))[:, None] * deviation
    line = _path(knots, covariance - np.outer(deviation, deviation), closed=False)
    weights = np.exp(-(np.linspace(-3, 3, len(line.weights)) ** 2) / 2)
    return replace(line, weights=weights / weights.sum())


def is_closed(path: Mixture) -> bool:
    return path.path is not None and len(path.means) > 2 and bool(path.path[-1, 0])


def arc_lengths(path: Mixture, metric: np.ndarray) -> tuple[np.ndarray, float]:
    """(k,) each class's distance along the path, and its length, in deviations of the noise."""
    gaps = np.roll(path.centres, -1, 0) - path.centres
    steps = np.sqrt(((gaps @ metric) * gaps).sum(1))
    return np.cumsum(steps) - steps, float(steps.sum() if is_closed(path) else steps[:-1].sum())


def places_along(path: Mixture, statistics: SufficientStatistics) -> np.ndarray:
    """(n,) each point's expected place, from 0 to 1 by length."""
    arcs, length = arc_lengths(path, statistics.metric)
    probabilities = path.probabilities(statistics)
    if not is_closed(path):
        return np.clip(arcs / length @ probabilities, 0, 1)
    angles = 2 * np.pi * arcs / length
    return (
        np.arctan2(np.sin(angles) @ probabilities, np.cos(angles) @ probabilities) / 2 / np.pi % 1
    )


def _path(knots: np.ndarray, covariance: np.ndarray, closed: bool) -> Mixture:
    count = (len(knots) - (not closed)) * _CLASSES_PER_SEGMENT
    places = (np.arange(count) + 0.5) / _CLASSES_PER_SEGMENT
    path = _interpolation(places, len(knots), closed)
    return Mixture(knots, np.full(count, 1 / count), covariance, path)


def _interpolation(places: np.ndarray, knots: int, closed: bool) -> np.ndarray:
    gaps = np.abs(places[:, None] - np.arange(knots))
    return np.maximum(1 - (np.minimum(gaps, knots - gaps) if closed else gaps), 0)


def _short_tour(distances: np.ndarray) -> np.ndarray:
    """The order of the shortest open line that goes on to the nearest mean from some start."""
    count = len(distances)
    tours, left = np.arange(count)[:, None], np.where(np.eye(count), np.inf, 0)
    for _ in range(count - 1):
        nearest = (distances[tours[:, -1]] + left).argmin(1)
        left[np.arange(count), nearest] = np.inf
        tours = np.column_stack([tours, nearest])
    return tours[distances[tours[:, :-1], tours[:, 1:]].sum(1).argmin()]
