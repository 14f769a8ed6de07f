"""Training rules of learning vector quantization.

Prototypes are (count, features) and sorted by class; `owners` is each one's class, from 0.
"""

import numpy as np
from scipy import optimize, sparse, special

from kindsort.compiled import kernel
from kindsort.learn.som_rules import excess_distances

_SEARCH = {"maxiter": 60, "ftol": 1e-5}


@kernel(fastmath=True)
def train_lvq1(
    table: np.ndarray,
    labels: np.ndarray,
    prototypes: np.ndarray,
    owners: np.ndarray,
    order: np.ndarray,
    rate: float,
) -> None:
    """Move the nearest prototype towards each row shown if its class is right, else away."""
    distances = np.empty(len(prototypes))
    for step, shown in enumerate(order):
        row = table[shown]
        for index in range(len(prototypes)):
            total = 0.0
            for column in range(len(row)):
                total += (row[column] - prototypes[index, column]) ** 2
            distances[index] = total
        winner = np.argmin(distances)
        pull = rate * (1 - step / len(order)) * (1 if owners[winner] == labels[shown] else -1)
        for column in range(len(row)):
            prototypes[winner, column] += pull * (row[column] - prototypes[winner, column])


def class_distances(table: np.ndarray, prototypes: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """(rows, classes) squared distance to each class's nearest prototype, less a row's constant."""
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    mean = prototypes.mean(0)
    blocks = excess_distances(table - mean, prototypes - mean)
    return np.concatenate([np.minimum.reduceat(excess, firsts, axis=1) for _, excess in blocks])


def widen_margins(
    table: np.ndarray, labels: np.ndarray, start: np.ndarray, owners: np.ndarray, stiffness: float
) -> np.ndarray:
    """Prototypes that minimise a logistic loss of each row's margin, tied to `start` by a spring.

    The margin is the squared distance to the nearest wrong prototype less that to the nearest right
    one. The spring stiffens with the number of columns, whose noise the prototypes would else fit.
    """
    mean = table.mean(0)
    unit = table.std(0).max() or 1.0
    table, start = (table - mean) / unit, (start - mean) / unit
    width = np.abs(_margins(table @ start.T, start, labels, owners)[0]).mean() / 4 or 1.0
    spring = (stiffness * len(table) + table.shape[1]) / len(start) / width

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        prototypes = flat.reshape(start.shape)
        margin, nearest = _margins(table @ prototypes.T, prototypes, labels, owners)
        pulls = np.outer(special.expit(-margin / width) / width, (1, -1))
        starts = np.arange(0, pulls.size + 1, 2)
        pulls = sparse.csc_array((pulls.ravel(), nearest.ravel(), starts), (len(start), len(table)))
        moved = prototypes - start
        slope = pulls.sum(1)[:, None] * prototypes - pulls @ table + spring * moved
        value = -special.log_expit(margin / width).sum() + spring * (moved**2).sum()
        return value, 2 * slope.ravel()

    best = optimize.minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=_SEARCH)
    return best.x.reshape(start.shape) * unit + mean


@kernel()
def _margins(
    dots: np.ndarray, prototypes: np.ndarray, labels: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's margin, and (rows, 2) its nearest right and nearest wrong prototype."""
    norms = (prototypes * prototypes).sum(1)
    margins, nearest = np.empty(len(dots)), np.zeros((len(dots), 2), np.int64)
    for row in range(len(dots)):
        own = rival = np.inf
        for index in range(len(owners)):
            excess = norms[index] - 2 * dots[row, index]
            if owners[index] == labels[row]:
                if excess < own:
                    own, nearest[row, 0] = excess, index
            elif excess < rival:
                rival, nearest[row, 1] = excess, index
        margins[row] = rival - own
    return margins, nearest


def fit_temperature(distances: np.ndarray, labels: np.ndarray) -> float:
    """The T for which softmax(-distances / T) best predicts the labels.

    Each label is given a little doubt, so that a few rows without an error claim no certainty.
    """
    gaps = distances - distances.min(1, keepdims=True)
    unit = gaps.mean() or 1.0
    rows, doubt = np.arange(len(labels)), 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = special.log_softmax(-gaps / (unit * np.exp(log_temperature)), axis=1)
        return -(1 - doubt) * logs[rows, labels].mean() - doubt * logs.mean()

    return float(unit * np.exp(optimize.minimize_scalar(loss, bounds=(-10, 5)).x))
