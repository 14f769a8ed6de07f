"""Training rules of learning vector quantization.

Prototypes are (count, features) and sorted by class; `owners` is each one's class, from 0.
"""

import numpy as np
from numba import njit
from scipy import optimize, special

from kindsort.learn.som_rules import excess_distances


@njit(nogil=True, cache=True, fastmath=True)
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
    right, rows = labels[:, None] == owners, np.arange(len(table))

    def margins(prototypes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        excess = np.vecdot(prototypes, prototypes) - 2 * table @ prototypes.T
        own = np.where(right, excess, np.inf).argmin(1)
        rival = np.where(right, np.inf, excess).argmin(1)
        return excess[rows, rival] - excess[rows, own], own, rival

    width = np.abs(margins(start)[0]).mean() / 4 or 1.0
    spring = (stiffness * len(table) + table.shape[1]) / len(start) / width

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        prototypes = flat.reshape(start.shape)
        margin, own, rival = margins(prototypes)
        pulls = np.zeros(right.shape)
        pulls[rows, own] = special.expit(-margin / width) / width
        pulls[rows, rival] = -pulls[rows, own]
        moved = prototypes - start
        slope = pulls.sum(0)[:, None] * prototypes - pulls.T @ table + spring * moved
        value = -special.log_expit(margin / width).sum() + spring * (moved**2).sum()
        return value, 2 * slope.ravel()

    best = optimize.minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=_SEARCH)
    return best.x.reshape(start.shape) * unit + mean


_SEARCH = {"maxiter": 60, "ftol": 1e-5}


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
