"""The possible chromosomes of a scene, cut out, classified and given odds of being real."""

from dataclasses import dataclass

import numpy as np

from kindsort.chromosomes.classifying.classifier import (
    AREA,
    LENGTH,
    CellContext,
    ChromosomeModel,
    Scores,
    stack,
)
from kindsort.chromosomes.measuring.measure import Chromosome
from kindsort.chromosomes.spreads.carving import Carver, Cutout
from kindsort.chromosomes.spreads.choosing import clashes, greedy
from kindsort.chromosomes.spreads.network import MAP_WIDTH, Maps, Weights
from kindsort.chromosomes.spreads.tracing import Track, fillers

_LEAST_ODDS, _MOST_CANDIDATES = -6.5, 300
_FILLER_ODDS, _MOST_FILLERS = -4.0, 30


@dataclass(frozen=True)
class Candidates:
    """Tracks that are worth classifying."""

    axes: list[np.ndarray]
    clash: np.ndarray
    cutouts: list[Cutout]
    scores: Scores
    features: np.ndarray
    """(tracks, features) from the maps and from the classifier."""


def log_odds(scorers: Weights, name: str, features: np.ndarray) -> np.ndarray:
    """(rows,) log odds of being one whole chromosome, by the perceptron `track` or `candidate`."""
    inner, inner_bias, outer, outer_bias = (scorers[f"{name}.{part}"] for part in range(4))
    return np.maximum(features @ inner + inner_bias, 0) @ outer + outer_bias


def candidates_of(
    tracks: list[Track], maps: Maps, carver: Carver, model: ChromosomeModel, scorers: Weights
) -> Candidates | None:
    """Classify the likelier tracks. None if no track is likely."""
    if not tracks:
        return None
    odds = log_odds(scorers, "track", np.array([track.features for track in tracks]))
    if odds.max() < 0:
        return None
    kept = np.argsort(-odds)[: min(_MOST_CANDIDATES, (odds > _LEAST_ODDS).sum())]
    axes, odds = [tracks[index].axis for index in kept], odds[kept]
    likely = greedy(odds, clashes(axes))
    # A chromosome whose tips the network missed has no track, but leaves its body unexplained.
    axes += fillers(maps, [axes[index] for index in likely[odds[likely] > -1]])[:_MOST_FILLERS]
    odds, clash = np.r_[odds, [_FILLER_ODDS] * (len(axes) - len(odds))], clashes(axes)
    cutouts = cut_among(carver, axes, np.arange(len(axes)), likely[odds[likely] > -1], clash)
    chromosomes = [carver.measure(cutout) for cutout in cutouts]
    surest = [chromosomes[index] for index in likely[odds[likely] >= 0][:46]]
    context = model.context(*stack(surest))
    scores = context.score(chromosomes)
    shared = [cutout.shared.sum() / cutout.mask.sum() for cutout in cutouts]
    touching = [cutout.touches for cutout in cutouts]
    features = np.column_stack([odds, shared, touching, _fit(chromosomes, context, scores)])
    return Candidates(axes, clash, cutouts, scores, features)


def cut_among(
    carver: Carver,
    axes: list[np.ndarray],
    wanted: np.ndarray,
    present: np.ndarray,
    clash: np.ndarray,
) -> list[Cutout]:
    """Cut each `wanted` axis out from between those `present` that it does not clash with."""
    lows = np.array([axis.min(0) for axis in axes]) - MAP_WIDTH
    highs = np.array([axis.max(0) for axis in axes]) + MAP_WIDTH
    cutouts = []
    for index in wanted:
        near = ((lows[present] < highs[index]) & (highs[present] > lows[index])).all(1)
        neighbours = [axes[other] for other in present[near & ~clash[index, present]]]
        cutouts.append(carver.cut(axes[index], neighbours))
    return cutouts


def _fit(chromosomes: list[Chromosome], context: CellContext, scores: Scores) -> np.ndarray:
    """How well each fits its best class: in bands, and in size."""
    sizes, best = stack(chromosomes)[1], scores.log_probabilities.argmax(1)
    excess = sizes - context.banding.usual_sizes[best]
    scale = np.median(excess, 0) if context.scale is None else context.scale
    excess = (excess - scale).clip(-1, 1)
    # Another laboratory's chromosomes are all unlike the model's; only the difference tells.
    unlikeness = scores.unlikeness - np.median(scores.unlikeness[:40])
    top = scores.log_probabilities.max(1)
    return np.column_stack([unlikeness.clip(-1, 3), top, excess, abs(excess[:, [LENGTH, AREA]])])
