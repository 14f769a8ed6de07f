"""Segments a spread: traces possible chromosomes, classifies them, and selects a cell."""

from dataclasses import dataclass

import numpy as np

from kindsort.chromosomes.classifying.classifier import ChromosomeModel
from kindsort.chromosomes.spreads.candidates import Candidates, candidates_of, cut_among, log_odds
from kindsort.chromosomes.spreads.carving import Carver, Cutout
from kindsort.chromosomes.spreads.choosing import TrackProgram, TrackSelection, greedy
from kindsort.chromosomes.spreads.network import MAP_WIDTH, Weights, maps_of
from kindsort.chromosomes.spreads.scene import Scene
from kindsort.chromosomes.spreads.tracing import trace

_WORKING_WIDTH = 24
_ODDS_WEIGHT, _CLASS_WEIGHT, _GAIN_PER_WIDTH = 0.8, 0.7, 0.8
_NEARLY_WHOLE = 36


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
    lengths = np.array([len(axis) for axis in candidates.axes]) / MAP_WIDTH
    log_gains = (_ODDS_WEIGHT * odds + _GAIN_PER_WIDTH * lengths)[:, None]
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
