"""The probability that a spread's karyotype is right."""

import numpy as np
from scipy.spatial import KDTree

from kindsort.chromosomes.classes import CLASSES, X, Y
from kindsort.chromosomes.spreads.choosing import TrackSelection
from kindsort.chromosomes.spreads.finding import Segmentation
from kindsort.chromosomes.spreads.network import MAP_WIDTH

_LEADS = -3, 12


def evidence_of(
    found: Segmentation, classes: np.ndarray, rival: TrackSelection | None
) -> np.ndarray:
    """The inputs of `SpreadModel.karyotype`, for the chosen tracks as these classes.

    `rival` is the best selection with other counts, if the search found one.
    """
    tracks, candidates = found.choice.tracks, found.candidates
    lead = found.choice.log_probability - rival.log_probability if rival else 0
    counts = np.bincount(classes, minlength=CLASSES)
    changes = abs(counts[:X] - 2).sum() + abs(counts[X] + counts[Y] - 2)
    axes = KDTree(np.vstack([candidates.axes[track] for track in tracks]))
    left_over = (axes.query(candidates.body)[0] > 0.8 * MAP_WIDTH).sum() / MAP_WIDTH**2
    misfit = -candidates.scores.log_probabilities[tracks, classes].clip(-8).sum()
    return np.r_[np.clip(lead, *_LEADS), min(changes, 3), np.log1p([left_over, misfit])]
