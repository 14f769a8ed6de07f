"""What tells a rearranged chromosome from a normal one that is folded, crossed or badly cut.

A rearranged one follows a broken path well, and differs from its homologue in length or bands. A
spoilt one follows no path well. Each function gives features of about unit size.
"""

from dataclasses import dataclass

import numpy as np

from kindsort.chromosomes.classes import CENTROMERE_INDEX, CLASSES, Y
from kindsort.chromosomes.classifying.classifier import LENGTH, Scores
from kindsort.chromosomes.classifying.examples import Columns
from kindsort.chromosomes.measuring.measure import LANES, ROWS
from kindsort.chromosomes.nomenclature import ACROCENTRICS, KINDS, MARKER
from kindsort.chromosomes.structure.loci import LocusFinder
from kindsort.chromosomes.structure.paths import Paths, align

FIT, GAINS = 0, slice(1, 5)
"""Columns of `Alignments.by_class`: the mean log odds as a normal one, and the breaks' gains."""
_EXCESS_LENGTH = 12
_PLACE, _GAIN = 3.0, 30.0  # a usual place's log odds, and a clear gain
_SHORTEST_PIECE = 3
_DERIVATIVES = KINDS[CLASSES:MARKER]
_FIRST, _SECOND = np.array([(kind.classes[0], kind.classes[-1]) for kind in _DERIVATIVES]).T
_OF_Q = np.array([kind.arm == "q" for kind in _DERIVATIVES])
_VARIABLE = np.column_stack([np.isin(np.arange(CLASSES), each) for each in (ACROCENTRICS, Y)])
"""Classes with much heterochromatin, whose size differs between healthy people."""


@dataclass(frozen=True)
class Alignments(Columns):
    """How each chromosome aligns with the genome, with no regard to the rest of its cell."""

    by_class: np.ndarray
    """(chromosomes, 24, features)"""
    by_derivative: np.ndarray
    """(chromosomes, fusions and isochromosomes, features)"""
    overall: np.ndarray
    """(chromosomes, features), of which the first is the `FIT` to the best class."""
    exchanges: np.ndarray
    """(chromosomes, 24, 24) the gain over its best class, as one class with the end of another."""
    lengths: np.ndarray
    profiles: np.ndarray
    """(chromosomes, ROWS) the stain along the axis, standardised."""
    spans: np.ndarray
    """(chromosomes, 24, 2) the stretch that departs from each class, as shares of the axis."""
    flipped: np.ndarray
    """(chromosomes, kinds but the marker): whether the axis starts at the lower end."""


def alignments_of(
    finder: LocusFinder,
    strips: np.ndarray,
    relative: np.ndarray,
    usual: np.ndarray,
    scores: Scores,
    contacts: np.ndarray,
) -> Alignments:
    """Align strips that have these log sizes (chromosomes, 4) within their cell.

    `usual` (24, 4) has the classes' sizes. `contacts` (chromosomes, 2) says whether each was cut
    from a neighbour, and what share of it is hidden.
    """
    lengths, starts, rows = relative[:, LENGTH], finder.starts, []
    for strip, length in zip(strips, lengths, strict=True):
        paths = align(finder.log_odds(strip, length), starts)
        by_class, spans, backwards = _by_class(paths)
        by_derivative, inverted = _by_derivative(paths, length, finder.lengths)
        rows.append((by_class, by_derivative, _exchanges(paths), spans, np.r_[backwards, inverted]))
    by_class, by_derivative, exchanges, spans, flipped = map(np.array, zip(*rows, strict=True))
    excess = 5 * (relative[:, None] - usual).clip(-0.8, 0.8)
    classes = np.broadcast_to(np.c_[usual[:, LENGTH], _VARIABLE], (len(strips), CLASSES, 3))
    core = strips[..., LANES // 3 : -1 - LANES // 3].mean(2)
    overall = [
        by_class[..., FIT].max(1),
        by_class[..., -1].max(1),
        by_derivative[..., FIT].max(1),
        scores.unlikeness.clip(max=4),
        scores.log_probabilities.max(1),
        2 * relative.clip(-2, 2),
        4 * (strips[..., -1].max(1) - 1),
        3 * (core.max(1) - 1.4),
        contacts * (1, 4),
    ]
    chances = scores.log_probabilities.clip(-15) / 4
    return Alignments(
        by_class=np.dstack([by_class, excess, abs(excess[..., LENGTH]), classes, chances]),
        by_derivative=by_derivative,
        overall=np.column_stack(overall),
        exchanges=exchanges,
        lengths=lengths,
        profiles=(core - core.mean(1, keepdims=True)) / (core.std(1, keepdims=True) + 1e-6),
        spans=spans,
        flipped=flipped,
    )


def in_cell(
    own: Alignments, cell: Alignments, places: np.ndarray, partners: np.ndarray | None = None
) -> list[np.ndarray]:
    """The scorers' inputs: for each class, for each derivative, and for the marker.

    Chromosome i of `own` is, or takes the place of, chromosome `places[i]` of `cell`. Its homologue
    in a class is the other chromosome that fits that class best. In training, `partners` has the
    index in `own` of one more chromosome that the cell holds, or -1.
    """
    count, fits = len(places), cell.by_class[..., FIT] + cell.by_class[..., -1]
    best, second = np.argsort(-fits, axis=0)[:2]
    others = np.where(best == places[:, None], second, best)
    homologues = cell.by_class[others, np.arange(CLASSES)]
    theirs, ours = cell.profiles[others], own.profiles[:, None]
    opposed = cell.flipped[others, np.arange(CLASSES)] != own.flipped[:, :CLASSES]
    misfit = (ours - np.where(opposed[..., None], theirs[..., ::-1], theirs)) ** 2
    quarters = misfit.reshape(count, CLASSES, 4, ROWS // 4).mean(3)
    longer = 5 * (own.lengths[:, None] - cell.lengths[others]).clip(-0.8, 0.8)
    # In a reciprocal translocation, another chromosome has made the opposite exchange.
    first, next_best = np.argsort(-cell.exchanges, axis=0)[:2]
    rivals = np.where(first == places[:, None, None], next_best, first)
    opposite = np.take_along_axis(cell.exchanges, rivals, 0)
    if partners is not None:
        paired = partners >= 0
        opposite[paired] = np.maximum(opposite[paired], own.exchanges[partners[paired]])
    both = np.stack([own.exchanges, opposite.transpose(0, 2, 1)], 3)
    donors = (both.sum(3) + both.min(3)).argmax(2)
    compared = [
        np.take_along_axis(both, donors[..., None, None], 2)[:, :, 0],
        longer,
        abs(longer),
        quarters.mean(2),
        quarters.min(2),
        quarters[..., [0, -1]].max(2),
        homologues[..., : GAINS.stop],
        homologues[..., -1],
    ]
    # A poor slide, or another laboratory's, fits less well throughout.
    scatter = abs(cell.by_class[np.arange(len(fits)), fits.argmax(1), _EXCESS_LENGTH])
    typical = np.r_[
        np.median(cell.overall[:, :4], 0),
        cell.overall[:, -2:].mean(0),
        2 * np.quantile(scatter, 0.75),
    ]
    overall = np.hstack([own.overall, np.tile(typical, (count, 1))])
    tables = [np.dstack([own.by_class, *compared]), own.by_derivative, np.zeros((count, 1, 0))]
    return [
        np.dstack([table, np.repeat(overall[:, None], table.shape[1], 1)]).astype(np.float32)
        for table in tables
    ]


def _by_class(paths: Paths) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features (24, 12), spans (24, 2), and whether each class runs from q to p.

    A break is tried after each place. What lies beyond it is the same track (a deletion or a
    duplication), another track (a translocation), something of middling fit, or just a new tip.
    """
    heads, tails = paths.by_track
    count, tracks = len(heads), np.arange(2 * CLASSES)
    heads, tails, before = heads[:-1], tails[1:], np.arange(1, count)[:, None]
    # Rows for keeping the head, then rows for keeping the tail.
    kept, lost = np.vstack([heads, tails]), np.vstack([count - before, before])
    rest = np.vstack([tails, heads])
    second, first = np.partition(rest, -2, axis=1)[:, -2:].T[..., None]
    foreign = np.choose(rest == first, [first, second])
    allowed = np.where((lost >= min(_SHORTEST_PIECE, count // 2)) & (lost <= 0.7 * count), 0, -1e4)
    new_tip = np.where(lost <= _SHORTEST_PIECE, 0, -1e4)
    ways = np.stack(
        [
            kept + rest,
            kept + foreign + allowed,
            *(kept + _PLACE * lost + np.array([allowed, new_tip])),
        ]
    )
    rows, broken, whole = ways.argmax(1), ways.max(1), paths.whole
    exchange, best = rows[1], np.maximum(broken[0], broken[1])
    window = min(7, count - 2)
    features = np.column_stack(
        [
            whole / count / _PLACE,
            ((broken - whole) / _GAIN).clip(-2, 5).T,
            kept[exchange, tracks] / (count - lost[exchange, 0]) / _PLACE,
            foreign[exchange, tracks] / lost[exchange, 0] / _PLACE,
            lost[rows[1:3], 0].T / 10,
            (heads[window:] - heads[:-window]).min(0) / window / _PLACE,
            ((best - best.max()) / _GAIN).clip(-5),
            best / count / _PLACE,
        ]
    )
    # A jump within the class has far fewer ways to fit by chance than a jump out of it.
    way = np.array([0, 1, 3])[(broken[[0, 1, 3]] + [[0.5 * _GAIN], [0], [0.3 * _GAIN]]).argmax(0)]
    row = rows[way, tracks]
    at, lost_tail = (row % (count - 1) + 1) / count, row < count - 1
    spans = np.where(lost_tail, [at, np.ones_like(at)], [np.zeros_like(at), at])
    spans = np.where(way == 0, at + np.array([[-2], [2]]) / count, spans).clip(0, 1).T
    backwards = (best + whole)[CLASSES:] > (best + whole)[:CLASSES]
    chosen = np.arange(CLASSES) + CLASSES * backwards
    return features[chosen], spans[chosen], backwards


def _exchanges(paths: Paths) -> np.ndarray:
    """(24, 24): the first class up to a break, and a shorter end of the second beyond it."""
    heads, tails = (each.reshape(len(each), 2, CLASSES).max(1) for each in paths.by_track)
    count = len(heads)
    lost = np.arange(min(_SHORTEST_PIECE, count // 2), int(0.6 * count) + 1)
    kept = np.vstack([heads[count - lost - 1], tails[lost]])
    foreign = np.vstack([tails[count - lost], heads[lost - 1]])
    gains = ((kept[:, :, None] + foreign[:, None]).max(0) - paths.whole.max()) / _GAIN
    np.fill_diagonal(gains, -np.inf)
    return gains.clip(-3, 4)


def _by_derivative(paths: Paths, length: float, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Features (derivatives, 7), and whether the axis starts in the first class that is named."""
    arms, count = paths.whole_arms(), len(paths.heads)
    inward, outward = CLASSES * _OF_Q, CLASSES * ~_OF_Q
    either = np.array(
        [arms[a + inward, b + outward] for a, b in ((_FIRST, _SECOND), (_SECOND, _FIRST))]
    )
    fit = either.max(0)
    shares = np.where(_OF_Q, 1 - CENTROMERE_INDEX[[_FIRST, _SECOND]], CENTROMERE_INDEX[_FIRST])
    excess = 5 * (length - np.log((shares * np.exp(usual[[_FIRST, _SECOND]])).sum(0))).clip(-1, 1)
    leads = ((fit - np.array([[paths.whole.max()], [fit.max()]])) / _GAIN).clip(-5, 5)
    fused = np.isin(_FIRST, ACROCENTRICS)
    features = np.column_stack([fit / count / _PLACE, *leads, excess, abs(excess), fused, _OF_Q])
    return features, either[0] > either[1]
