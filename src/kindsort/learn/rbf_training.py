"""Trains a radial basis function network. Labels are class indices from 0."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from kindsort.compiled import kernel
from kindsort.learn import rbf_units
from kindsort.learn.lvq_rules import fit_temperature
from kindsort.learn.rbf_network import BLOCK_ROWS, Network, Units, through

PLACERS = {
    "kmeans": rbf_units.kmeans,
    "exemplars": rbf_units.exemplars,
    "map": rbf_units.map_codes,
    "tuned": rbf_units.kmeans,
}
_REHEARSED_ROWS_PER_UNIT = 12


@dataclass(frozen=True)
class RbfSettings:
    """As the parameters of `RBFNetwork`."""

    centres_per_class: int | None = None
    centres: str = "kmeans"
    shape: str = "single"
    width_rule: str = "members"
    width_factor: float | None = None
    neighbours: int = 2
    metric: str = "standard"
    shrinkage: float = 0.03
    solver: str = "pinv"
    ridge: float = 3e-3
    learning_rate: float = 0.2
    epochs: int = 20


class NormalEquations:
    """The normal equations of the output layer over all rows so far."""

    def __init__(self, network: Network) -> None:
        size = len(network.weights) + len(network.biases)
        self._units, self._classes = network.units, len(network.biases)
        self._rows, self._sums, self._products = 0, np.zeros(size), np.zeros((size, size))

    def add(self, points: np.ndarray, targets: np.ndarray) -> None:
        """Add projected rows and their wanted outputs, (rows, classes)."""
        for start in range(0, len(points), BLOCK_ROWS):
            block = np.s_[start : start + BLOCK_ROWS]
            both = np.hstack(
                [self._units.respond(points[block]), targets[block]], dtype=points.dtype
            )
            if not self._rows:  # products of centred values keep their digits in float32
                self._shift = both.mean(0)
            both -= self._shift
            self._rows += len(both)
            self._sums += both.sum(0)
            self._products += both.T @ both

    def solve(self, network: Network, ridge: float) -> Network:
        """The network with the least-squares output layer: the pseudo-inverse if `ridge` is 0."""
        count, means = len(self._units.centres), self._sums / self._rows
        scatter = self._products[:count] - np.outer(self._sums[:count], means)
        gram, moments = scatter[:, :count], scatter[:, count:]
        gram[np.diag_indices(count)] += ridge * gram.diagonal().mean() + 1e-12
        if ridge < 1e-4:  # too little to outweigh rounding, as Cholesky's method needs
            weights = linalg.pinvh(gram, rtol=10 * np.finfo(self._shift.dtype).eps) @ moments
        else:
            weights = _solve(gram, 0.0, moments)
        means = means + self._shift
        biases = means[count:] - means[:count] @ weights
        kind = network.origin.dtype
        return replace(network, weights=weights.astype(kind), biases=biases.astype(kind))


def train(
    table: np.ndarray,
    labels: np.ndarray,
    classes: int,
    settings: RbfSettings,
    rng: np.random.Generator,
) -> tuple[Network, NormalEquations]:
    """A network, not yet calibrated, and the normal equations, with which to `learn` more rows."""
    origin = table.mean(0)
    points = table - origin
    metric = _metric(points, labels, settings).astype(table.dtype)
    points = through(metric, points)
    units = _place_units(points, labels, settings, rng)
    if settings.centres == "tuned":
        units = rbf_units.tune_centres(units, points, np.eye(classes)[labels], settings.ridge)
    weights = np.zeros((len(units.centres), classes), table.dtype)
    network = Network(origin, metric, units, weights, weights[0].copy())
    equations = NormalEquations(network)
    return learn(network, equations, points, labels, settings, rng), equations


def learn(
    network: Network,
    equations: NormalEquations,
    points: np.ndarray,
    labels: np.ndarray,
    settings: RbfSettings,
    rng: np.random.Generator,
) -> Network:
    """The network after its output layer has seen these projected rows too."""
    targets = np.eye(len(network.biases), dtype=points.dtype)[labels]
    if settings.solver == "pinv":
        equations.add(points, targets)
        return equations.solve(network, settings.ridge)
    responses = np.column_stack([network.units.respond(points), np.ones_like(points[:, 0])])
    weights = np.vstack([network.weights, network.biases])
    for rate in np.linspace(settings.learning_rate, 0, settings.epochs, endpoint=False):
        _least_mean_squares(weights, responses, targets, rng.permutation(len(points)), rate)
    return replace(network, weights=weights[:-1], biases=weights[-1])


def calibrate(network: Network, table: np.ndarray, labels: np.ndarray) -> Network:
    """The network with the temperature that fits rows it was not trained on."""
    temperature = fit_temperature(-network.outputs(table).astype(float), labels)
    return replace(network, temperature=temperature)


def extend(
    network: Network,
    table: np.ndarray,
    labels: np.ndarray,
    settings: RbfSettings,
    rng: np.random.Generator,
) -> Network:
    """Learn new rows with added units, when the old rows and their equations are gone.

    Points drawn around the old units, labelled by the old network, stand in for the old rows.
    """
    points, old = network.project(table), network.units
    new = _place_units(points, labels, settings, rng)
    centres = np.repeat(old.centres, _REHEARSED_ROWS_PER_UNIT, axis=0)
    widths = np.repeat(old.precisions, _REHEARSED_ROWS_PER_UNIT) ** -0.5
    spread = widths[:, None] / _width_factor(points, settings) / np.sqrt(points.shape[1])
    rehearsed = (centres + spread * rng.standard_normal(centres.shape)).astype(points.dtype)
    units = Units(np.vstack([old.centres, new.centres]), np.r_[old.precisions, new.precisions])
    grown = replace(network, units=units, weights=np.zeros((len(units.centres), 0)))
    equations = NormalEquations(grown)
    equations.add(rehearsed, old.respond(rehearsed) @ network.weights + network.biases)
    return learn(grown, equations, points, labels, settings, rng)


def discriminants(centred: np.ndarray, labels: np.ndarray, shrinkage: float) -> np.ndarray:
    """Fisher's directions (features, at most classes - 1), with unit spread within a class."""
    members = (labels == np.unique(labels)[:, None]).astype(centred.dtype)
    counts = members.sum(1, keepdims=True)
    means = members @ centred / counts
    wide = len(centred) < centred.shape[1]
    if wide:
        offsets = (centred - members.T @ means).astype(float) / np.sqrt(len(centred))
        spreads = (offsets * offsets).sum(0)
    else:
        within = (centred.T @ centred - means.T @ (counts * means)).astype(float) / len(centred)
        spreads = within.diagonal().clip(0)
    floor = 0.1 * np.median(spreads) + 1e-4 * (means * means).mean(0) + 1e-12
    ridge = max(shrinkage, 1e-3) * (spreads + floor)
    means = means - means.mean(0)
    if wide:  # Woodbury's identity: the system has a row for each row, not for each feature
        scaled = offsets / ridge
        inner = _solve(scaled @ offsets.T, 1.0, scaled @ means.T)
        solved = (means / ridge).T - scaled.T @ inner
    else:
        solved = _solve(within, ridge, means.T)
    powers, rotation = np.linalg.eigh(means @ solved)
    kept = max(1, min(len(means) - 1, centred.shape[1]))
    return solved @ rotation[:, -kept:] / np.sqrt(powers[-kept:].clip(1e-12))


def _solve(gram: np.ndarray, ridge: np.ndarray | float, right: np.ndarray) -> np.ndarray:
    """Cholesky's method, after adding `ridge` to the diagonal of `gram` in place."""
    gram[np.diag_indices_from(gram)] += ridge
    return linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), right)


def _metric(centred: np.ndarray, labels: np.ndarray, settings: RbfSettings) -> np.ndarray:
    if settings.metric == "discriminant":
        return discriminants(centred, labels, settings.shrinkage)
    if settings.metric == "euclidean":
        return np.ones(centred.shape[1])
    return 1 / np.where(np.ptp(centred, axis=0) > 0, centred.std(0), 1)


def _place_units(
    points: np.ndarray, labels: np.ndarray, settings: RbfSettings, rng: np.random.Generator
) -> Units:
    groups = [points[labels == label] for label in np.unique(labels)]
    place, centres = PLACERS[settings.centres], []
    for rows in groups:
        count = settings.centres_per_class or min(round(len(rows) ** 0.5), 40)
        centres.append(place(rows, min(count, len(rows)), rng))
    factor = _width_factor(points, settings)
    return rbf_units.size_units(
        groups, centres, settings.shape, settings.width_rule, factor, settings.neighbours
    )


def _width_factor(points: np.ndarray, settings: RbfSettings) -> float:
    if settings.width_rule == "neighbours":
        return settings.width_factor or 1.0
    # In few dimensions members lie close to their centre, and units must reach further to overlap.
    return settings.width_factor or 0.8 + 5 / points.shape[1]


@kernel()
def _least_mean_squares(
    weights: np.ndarray, responses: np.ndarray, targets: np.ndarray, order: np.ndarray, rate: float
) -> None:
    """Widrow and Hoff's step for each row, divided by the row's energy so that it is stable."""
    for row in order:
        step = rate / (responses[row] ** 2).sum()
        for output in range(weights.shape[1]):
            miss = targets[row, output]
            for unit in range(len(weights)):
                miss -= responses[row, unit] * weights[unit, output]
            for unit in range(len(weights)):
                weights[unit, output] += step * miss * responses[row, unit]
