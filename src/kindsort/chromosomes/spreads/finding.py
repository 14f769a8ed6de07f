"""From a picture of a spread to its chromosomes, and to the places where that is in doubt."""

from dataclasses import dataclass

import numpy as np

from kindsort.chromosomes.classifying.classifier import Model
from kindsort.chromosomes.spreads.candidates import Candidates, candidates_of, cut_among, log_odds
from kindsort.chromosomes.spreads.carving import Carver, Cutout
from kindsort.chromosomes.spreads.choosing import Choice, Puzzle, greedy
from kindsort.chromosomes.spreads.network import MAP_WIDTH, maps_of
from kindsort.chromosomes.spreads.scene import Scene
from kindsort.chromosomes.spreads.tracing import trace

_WORKING_WIDTH = 24
_ODDS_WEIGHT, _CLASS_WEIGHT, _WORTH_PER_WIDTH = 0.8, 0.7, 0.8
_NEARLY_WHOLE = 36


@dataclass(frozen=True)
class Search:
    """The possible chromosomes of a scene, and the best cell that they make."""

    carver: Carver
    candidates: Candidates
    odds: np.ndarray
    puzzle: Puzzle
    choice: Choice


def search(scene: Scene, model: Model) -> Search | None:
    """Trace, classify and choose. None if nothing in the scene is like a chromosome."""
    maps = maps_of(scene)
    working = scene if scene.width <= _WORKING_WIDTH else scene.at_width(_WORKING_WIDTH)
    candidates = candidates_of(trace(maps), maps, Carver(working, maps), model)
    if candidates is None:
        return None
    odds = log_odds("candidate", candidates.evidence)
    scores = candidates.scores.log_probabilities
    lengths = np.array([len(axis) for axis in candidates.axes]) / MAP_WIDTH
    worths = (_ODDS_WEIGHT * odds + _WORTH_PER_WIDTH * lengths)[:, None]
    worths = worths + _CLASS_WEIGHT * (scores - scores.max(1, keepdims=True))
    complete = (odds[greedy(odds, candidates.clash)] > -2).sum() >= _NEARLY_WHOLE
    puzzle = Puzzle(worths, candidates.clash, complete)
    choice = puzzle.solve()
    if choice is None or not len(choice.tracks):
        return None
    return Search(Carver(scene, maps), candidates, odds, puzzle, choice)


def cut_out(found: Search) -> list[Cutout]:
    """The chosen chromosomes, each cut from between the others."""
    chosen, candidates = found.choice.tracks, found.candidates
    return cut_among(found.carver, candidates.axes, chosen, chosen, candidates.clash)
