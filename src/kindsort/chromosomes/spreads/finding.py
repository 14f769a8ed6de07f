"""Segments a spread: traces possible chromosomes, classifies them, and selects a cell."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from kindsort.chromosomes.classes import CLASSES
from kindsort.chromosomes.classifying.assign import LOSS_PRICE
from kindsort.chromosomes.classifying.cell import reading_of
from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.nomenclature import MARKER
from kindsort.chromosomes.spreads.candidates import Candidates, candidates_of, cut_among, log_odds
from kindsort.chromosomes.spreads.carving import Carver, Cutout
from kindsort.chromosomes.spreads.choosing import TrackProgram, TrackSelection, greedy
from kindsort.chromosomes.spreads.network import MAP_WIDTH, Weights, maps_of
from kindsort.chromosomes.spreads.scene import Scene
from kindsort.chromosomes.spreads.tracing import trace

_WORKING_WIDTH = 24
_ODDS_WEIGHT, _CLASS_WEIGHT, _GAIN_PER_WIDTH = 0.8, 0.7, 0.8
_NEARLY_WHOLE = 36
_OTHER_CUTTINGS = 10
# Worths are made to rank cuttings, and favour taking a track. Summed over a case's cells they must
# be fair odds, so these were fitted to tell normal spreads' counts from one more or one less.
_POOLED_WEIGHT, _POOLED_OFFSET, _POOLED_CLASS_WEIGHT = 0.6, -1.0, 0.8


@dataclass(frozen=True)
class SpreadModel:
    """The trained parts of the segmentation."""

    network: Weights
    scorers: Weights
    """Two perceptrons, `track` and `candidate`, that give the odds of a whole chromosome."""


@dataclass(frozen=True)
class Segmentation:
    """The possible chromosomes of a scene, and the best cell that they make."""

    carver: Carver
    candidates: Candidates
    odds: np.ndarray
    program: TrackProgram
    choice: TrackSelection


def segment(scene: Scene, model: ChromosomeModel, spread_model: SpreadModel) -> Segmentation | None:
    """Trace, classify and choose. None if nothing in the scene is like a chromosome."""
    maps = maps_of(scene, spread_model.network)
    working = scene if scene.width <= _WORKING_WIDTH else scene.at_width(_WORKING_WIDTH)
    candidates = candidates_of(
        trace(maps), maps, Carver(working, maps), model, spread_model.scorers
    )
    if candidates is None:
        return None
    odds = log_odds(spread_model.scorers, "candidate", candidates.features)
    scores = candidates.scores.log_probabilities
    log_gains = _worths(candidates, odds)[:, None]
    log_gains = log_gains + _CLASS_WEIGHT * (scores - scores.max(1, keepdims=True))
    complete = (odds[greedy(odds, candidates.clash)] > -2).sum() >= _NEARLY_WHOLE
    program = TrackProgram(log_gains, candidates.clash, complete)
    choice = program.solve()
    if choice is None or not len(choice.tracks):
        return None
    return Segmentation(Carver(scene, maps), candidates, odds, program, choice)


def cut_out(found: Segmentation) -> list[Cutout]:
    """The chosen chromosomes, each cut from between the others."""
    chosen, candidates = found.choice.tracks, found.candidates
    return cut_among(found.carver, candidates.axes, chosen, chosen, candidates.clash)


def readings_of(found: Segmentation, chosen: np.ndarray) -> list[np.ndarray]:
    """The `Cell.readings` of the chosen cutting, and of the best that differ from it in one place.

    `chosen` is the reading of the chosen chromosomes as they were finally cut. A cutting holds
    every track that fits in, however unlikely, since other cells may show that one is missing here.
    """
    clash, tracks = found.candidates.clash, found.choice.tracks
    worths = _worths(found.candidates, found.odds)
    table = reading_of(found.candidates.scores.log_probabilities)
    table[tracks] = chosen
    table *= _POOLED_CLASS_WEIGHT
    table -= logsumexp(table[:, [*range(CLASSES), MARKER]], axis=1, keepdims=True)
    table += (_POOLED_WEIGHT * worths + _POOLED_OFFSET)[:, None].astype(np.float32)
    ranks = worths.copy()
    ranks[tracks] += np.ptp(worths) + 1
    first = greedy(ranks, clash)
    others = set()
    for track in np.setdiff1d(np.arange(len(worths)), first):
        forced = np.where(np.arange(len(worths)) == track, np.inf, ranks)
        others.add(tuple(sorted(greedy(forced, clash))))

    def worth(cutting: tuple[int, ...]) -> float:
        return worths[list(cutting)].clip(-LOSS_PRICE).sum()

    # Those with as many tracks as the first mostly move a tip, and so change no count.
    recut = sorted((each for each in others if len(each) != len(first)), key=worth, reverse=True)
    return [table[list(cutting)] for cutting in [tuple(first), *recut[:_OTHER_CUTTINGS]]]


def _worths(candidates: Candidates, odds: np.ndarray) -> np.ndarray:
    """(tracks,) the log probability gained by taking each as its likeliest class."""
    lengths = np.array([len(axis) for axis in candidates.axes]) / MAP_WIDTH
    return _ODDS_WEIGHT * odds + _GAIN_PER_WIDTH * lengths
