"""One assignment for a whole cell, under a prior that makes a gain or a loss rare.

Prices and costs are minus the logarithms of probabilities.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from kindsort.chromosomes.classes import CLASSES, X, Y

LOSS_PRICE, GAIN_PRICE = 5.5, 6.5
_LOSS = np.full(X, LOSS_PRICE)
_GAIN = np.full(X, GAIN_PRICE)
VIABLE_TRISOMIES = [12, 17, 20]
"""13, 18 and 21, with which children are born."""
_GAIN[VIABLE_TRISOMIES] = 5.0, 4.5, 4.0
_SEX = {(2, 0): 0.0, (1, 1): 0.0, (1, 0): 4.0, (2, 1): 4.0, (3, 0): 4.0, (1, 2): 4.5, (0, 1): 6.0}
_PER_ODD_SEX_CHROMOSOME = 5.0


@dataclass(frozen=True)
class Assignment:
    """The likeliest classes of a cell's chromosomes, and how probable the alternatives are."""

    classes: np.ndarray
    """(chromosomes,)"""
    probabilities: np.ndarray
    """(chromosomes, 24), given the rest of the cell."""
    doubt: float
    """The probability that the count of some class is another."""
    rival_counts: np.ndarray
    """(24,) the likeliest other counts."""


def count_price(counts: np.ndarray, complete: bool = True) -> np.ndarray:
    """The price of (..., 24) counts. An incomplete cell pays nothing for what it lacks."""
    autosomes, xs, ys = counts[..., :X], counts[..., X], counts[..., Y]
    price = (autosomes - 2).clip(0) @ _GAIN + complete * ((2 - autosomes).clip(0) @ _LOSS)
    ways = []
    for (x, y), base in _SEX.items():
        lacking = (x - xs).clip(0) + (y - ys).clip(0)
        odd = (xs - x).clip(0) + (ys - y).clip(0) + complete * lacking
        ways.append(base + _PER_ODD_SEX_CHROMOSOME * odd)
    return price + np.min(ways, axis=0)


def assign(log_probabilities: np.ndarray, complete: bool = True, priced: bool = True) -> Assignment:
    """Assign (chromosomes, 24) scores, each from a chromosome alone.

    If not `priced`, as for more chromosomes than one cell has, each keeps its own best class.
    """
    costs = -np.asarray(log_probabilities, float)
    if not priced:
        classes = costs.argmin(1)
        return Assignment(classes, np.exp(-costs), 1, np.bincount(classes, None, CLASSES))
    rows, (classes, _) = np.arange(len(costs)), cheapest(costs, complete)
    counts = np.bincount(classes, minlength=CLASSES)

    # chains[a, b]: the cheapest run of relabellings that leaves a one fewer and b one more.
    moves = costs - costs[rows, classes, None]
    chains = np.full((CLASSES, CLASSES), np.inf)
    np.minimum.at(chains, classes, moves)
    np.fill_diagonal(chains, 0)
    for via in range(CLASSES):
        chains = np.minimum(chains, chains[:, via, None] + chains[via])
    one = np.eye(CLASSES, dtype=int)
    others = counts - one[:, None] + one
    repricing = count_price(others, complete) - count_price(counts, complete)
    rivals = np.where(one, np.inf, chains + repricing)
    odds = np.exp(-rivals.clip(0)).sum()

    # After a move from a to b, a chain from b fills a's place, or the counts change.
    settling = (chains[None] + repricing[:, None]).min(2)
    settling = np.minimum(settling, (chains.T[:, :, None] + repricing).min(1))
    regrets = np.where(one[classes], 0, (moves + settling[classes]).clip(1e-6))
    return Assignment(
        classes=classes,
        probabilities=softmax(-regrets, axis=1),
        doubt=float(odds / (1 + odds)),
        rival_counts=others.reshape(-1, CLASSES)[rivals.argmin()],
    )


def cheapest(costs: np.ndarray, complete: bool = True) -> tuple[np.ndarray, float]:
    """The classes for (chromosomes, 24) costs that cost least with their price, and that sum."""
    options = [_best_with_sex(costs, sex, complete) for sex in _SEX]
    counted = np.array([np.bincount(option, minlength=CLASSES) for option in options])
    totals = costs[np.arange(len(costs)), options].sum(1) + count_price(counted, complete)
    return options[totals.argmin()], float(totals.min())


def _best_with_sex(costs: np.ndarray, sex: tuple[int, int], complete: bool) -> np.ndarray:
    """Each class offers the places of a normal cell at a reward, and more at a price."""
    places = np.repeat(np.arange(CLASSES), [2] * X + list(sex))
    rewards = complete * np.r_[_LOSS, [_PER_ODD_SEX_CHROMOSOME] * 2]
    extra = costs + np.r_[_GAIN, [_PER_ODD_SEX_CHROMOSOME] * 2]
    private = np.full((len(costs), len(costs)), np.inf)
    np.fill_diagonal(private, extra.min(1))
    _, chosen = linear_sum_assignment(np.hstack([(costs - rewards)[:, places], private]))
    return np.r_[places, extra.argmin(1)][chosen]
