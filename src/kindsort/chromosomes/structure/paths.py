"""Aligns a chromosome with the genome, by the Viterbi algorithm from each of its ends.

A track is one class's loci in one direction: tracks 0 to 23 run from p to q, and 24 to 47 are the
same classes from q to p. A normal chromosome follows one track from tip to tip. A rearranged one
leaves its track at a break, and goes on elsewhere.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kindsort.chromosomes.classes import CENTROMERE_INDEX, CLASSES
from kindsort.compiled import kernel

_LEAST_LOG_ODDS = -2.0  # a fold or a speck must not rule a locus out
_STRETCH_COST = 2.0  # of staying on a locus, or of skipping one


@dataclass(frozen=True)
class Paths:
    """Sums of log odds along the best paths through one chromosome's places."""

    heads: np.ndarray
    """(places, states) from a tip at the first place up to each place and state."""
    tails: np.ndarray
    """(places, states) from each place and state on to a tip at the last place."""
    starts: np.ndarray
    """(49,) each track's first state, and then the number of states."""

    @property
    def whole(self) -> np.ndarray:
        """(48,) along each track from tip to tip."""
        return self.heads[-1, self.starts[1:] - 1]

    @cached_property
    def by_track(self) -> tuple[np.ndarray, np.ndarray]:
        """`heads` and `tails` as (places, 48), at each track's best state."""
        heads, tails = (
            np.maximum.reduceat(each, self.starts[:-1], 1) for each in (self.heads, self.tails)
        )
        return heads, tails

    def whole_arms(self) -> np.ndarray:
        """(48, 48): along one track up to its centromere, then along another from its own."""
        shares = np.r_[CENTROMERE_INDEX, 1 - CENTROMERE_INDEX]
        after = self.starts[:-1] + (shares * np.diff(self.starts)).round().astype(int)
        heads = np.max([self.heads[:-1, after + shift - 1] for shift in (-1, 0, 1)], axis=0)
        tails = np.max([self.tails[1:, after + shift] for shift in (-1, 0, 1)], axis=0)
        return (heads[:, :, None] + tails[:, None]).max(0)


def align(log_odds: np.ndarray, starts: np.ndarray) -> Paths:
    """The paths through a `LocusFinder`'s log odds (places, 2, loci), given its `starts`."""
    backwards = np.concatenate(
        [np.arange(starts[k + 1] - 1, starts[k] - 1, -1) for k in range(CLASSES)]
    )
    scores = np.hstack([log_odds[:, 0], log_odds[:, 1, backwards]]).clip(_LEAST_LOG_ODDS)
    scores, tracks = scores.astype(np.float32), np.r_[starts[:-1], starts[-1] + starts]
    tails = _viterbi(scores[::-1, ::-1].copy(), tracks[-1] - tracks[::-1], _STRETCH_COST)
    return Paths(_viterbi(scores, tracks, _STRETCH_COST), tails[::-1, ::-1], tracks)


@kernel(fastmath=True)
def _viterbi(scores: np.ndarray, starts: np.ndarray, cost: float) -> np.ndarray:
    best = scores.copy()
    for track in range(len(starts) - 1):
        first, stop = starts[track], starts[track + 1]
        for state in range(first, stop):
            best[0, state] -= cost * (state - first)
        for place in range(1, len(scores)):
            two_back = one_back = -1e9
            for state in range(first, stop):
                same = best[place - 1, state]
                best[place, state] += max(one_back, max(same, two_back) - cost)
                two_back, one_back = one_back, same
    return best
