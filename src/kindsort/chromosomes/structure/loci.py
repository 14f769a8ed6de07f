"""Tells, for each short stretch of a chromosome, where in the genome its bands belong.

A locus is about 4 megabases of one class. A perceptron sees the bands around one place, at the
cell's scale, and gives the odds of every locus, read either way up.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_softmax

from kindsort.chromosomes.measuring.bands import mirror
from kindsort.chromosomes.measuring.measure import LANES, ROWS
from kindsort.learn.perceptron import Perceptron

LOCI_PER_LENGTH = 32
"""In a chromosome of the cell's average length."""
_WINDOW_SAMPLES = 17  # two to a locus
_MOST_LOCI = 160


@dataclass(frozen=True)
class LocusFinder:
    """A perceptron from a window of bands to the loci of all 24 classes, p arm first."""

    lengths: np.ndarray
    """(24,) each class's usual log length, less the cell's scale."""
    network: Perceptron

    @property
    def starts(self) -> np.ndarray:
        """(25,) each class's first locus, and then the number of loci."""
        return np.r_[0, loci_in(self.lengths).cumsum()]

    def log_odds(self, strip: np.ndarray, length: float) -> np.ndarray:
        """(places, 2, loci) against chance, for a strip of this log length within its cell.

        Along the second axis, the strip runs from p to q, then from q to p.
        """
        seen = locus_windows(strip, length)
        scores = self.network(both_ways(seen)).reshape(len(seen), -1)
        return (log_softmax(scores, axis=1) + np.log(scores.shape[1])).reshape(len(seen), 2, -1)


def loci_in(length: np.ndarray | float) -> np.ndarray:
    """How many loci fit in a log length within the cell."""
    return np.clip(LOCI_PER_LENGTH * np.exp(length), 4, _MOST_LOCI).round().astype(int)


def locus_windows(strip: np.ndarray, length: float) -> np.ndarray:
    """(places, samples, channels): the stain from the rim to the axis, and the width."""
    folded = (strip + mirror(strip))[:, LANES // 2 :] / 2
    core = folded[ROWS // 16 : -ROWS // 16, :2].mean(1)
    # Contrast differs between slides, so the axis's bands are also given at a standard one.
    standard = (folded[:, :2].mean(1) - core.mean()) / (3 * core.std() + 0.1)
    channels = np.column_stack([standard, folded[:, [0, 2, 3, 4]] - 0.75, 2 * folded[:, -1] - 2])
    count = 2 * loci_in(length) + 1
    rows = np.linspace(-0.5, ROWS - 0.5, count).clip(0, ROWS - 1.001)
    above, share = rows.astype(int), rows[:, None] % 1
    reach = _WINDOW_SAMPLES // 2
    padded = np.empty((count + 2 * reach, channels.shape[1]), np.float32)
    padded[:] = 0, -0.75, -0.75, -0.75, -0.75, -2
    padded[reach:-reach] = channels[above] * (1 - share) + channels[above + 1] * share
    return sliding_window_view(padded, _WINDOW_SAMPLES, axis=0)[1::2].transpose(0, 2, 1)


def both_ways(windows: np.ndarray) -> np.ndarray:
    """(2 * windows, features): each window as it lies, then end for end."""
    return np.stack([windows, windows[:, ::-1]], 1).reshape(2 * len(windows), -1)
