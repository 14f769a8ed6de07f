"""Finds the centromere from the shape and stain around each row, knowing nothing of the class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from kindsort.chromosomes.classes import CENTROMERE_INDEX
from kindsort.chromosomes.measuring.bands import mirror, windows
from kindsort.chromosomes.measuring.measure import LANES, ROWS
from kindsort.learn.adam import Adam

ROW_PLACES = (np.arange(ROWS) + 0.5) / ROWS
_WINDOW_ROWS = 17
_HIDDEN = 32
_STEPS, _BATCH = 1000, 32


@dataclass(frozen=True)
class CentromereFinder:
    """One layer of filters that scores each row."""

    filters: np.ndarray
    """(window rows * channels, hidden)"""
    biases: np.ndarray
    """(ROWS, hidden)"""
    votes: np.ndarray
    """(hidden,)"""

    def locate(self, strips: np.ndarray) -> np.ndarray:
        """(chromosomes, ROWS): each row's log probability of holding the centromere."""
        scores = np.empty((len(strips), ROWS), np.float32)
        for start in range(0, len(strips), 128):
            cues = _cues(strips[start : start + 128])
            forth, back = (self._hidden(way)[1] @ self.votes for way in (cues, cues[:, ::-1]))
            scores[start : start + 128] = (forth + back[:, ::-1]) / 2
        return log_softmax(scores, axis=1)

    def _hidden(self, cues: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = windows(cues, _WINDOW_ROWS)
        sums = (inputs @ self.filters).reshape(len(cues), ROWS, -1) + self.biases
        return inputs, np.maximum(sums, 0)


def short_arm_share(located: np.ndarray) -> np.ndarray:
    """(chromosomes,) the centromere index, up to 0.5, with no regard to which end is which."""
    return np.exp(located) @ np.minimum(ROW_PLACES, 1 - ROW_PLACES)


def near_usual_place(classes: np.ndarray) -> np.ndarray:
    """(chromosomes, ROWS) log weights around each class's usual centromere, p arm first."""
    return -0.5 * ((ROW_PLACES - CENTROMERE_INDEX[classes, None]) / 0.05) ** 2


def waist(strips: np.ndarray) -> np.ndarray:
    """(chromosomes, ROWS): how much narrower a row is than the widest on both sides of it."""
    widths = np.pad(strips[..., -1], ((0, 0), (1, 1)), mode="edge")
    widths = (widths[:, :-2] + 2 * widths[:, 1:-1] + widths[:, 2:]) / 4
    above = np.maximum.accumulate(widths, axis=1)
    below = np.maximum.accumulate(widths[:, ::-1], axis=1)[:, ::-1]
    return np.minimum(above, below) - widths


def learn_finder(
    strips: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> CentromereFinder:
    """Learn from strips that lie p arm first. No one need mark a centromere: the target is the
    deepest waist near the place that is usual for the class."""
    rows = (waist(strips) / 0.04 + near_usual_place(classes)).argmax(1)
    targets = softmax(-0.5 * (np.arange(ROWS) - rows[:, None]) ** 2, axis=1).astype(np.float32)
    cues = _cues(strips)
    values = [
        0.1 * rng.standard_normal((_WINDOW_ROWS * cues.shape[2], _HIDDEN), np.float32),
        np.zeros((ROWS, _HIDDEN), np.float32),
        0.1 * rng.standard_normal(_HIDDEN, np.float32),
    ]
    finder, adam = CentromereFinder(*values), Adam(values)
    for step in range(1, _STEPS + 1):
        batch = rng.integers(len(strips), size=_BATCH)
        way = 1 if step % 2 else -1
        inputs, hidden = finder._hidden(cues[batch, ::way])
        errors = softmax(hidden @ finder.votes, axis=1) - targets[batch, ::way]
        deltas = errors[..., None] * finder.votes * (hidden > 0)
        gradients = (
            inputs.T @ deltas.reshape(-1, _HIDDEN),
            deltas.sum(0),
            np.tensordot(errors, hidden),
        )
        adam.step(gradients, 0.007 * min(step / 20, 1 - step / _STEPS))
    return finder


def _cues(strips: np.ndarray) -> np.ndarray:
    folded = (strips + mirror(strips))[..., LANES // 2 :] / 2
    return 3 * np.concatenate([folded - 0.75, 3 * waist(strips)[..., None]], axis=-1)
