"""Scores measured chromosomes against the 24 classes, either end up.

Three networks serve each kind of banding. `alone` sees only a chromosome's bands and shape; its
guesses tell how large and dense this cell's chromosomes run, even in an incomplete cell. `denver`
is the paper's network, on length, centromere index and density within the cell. `in_cell` sees the
bands, the sizes within the cell and the Denver outputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kindsort.chromosomes.bands import Patterns
from kindsort.chromosomes.centromere import CentromereFinder, short_arm_share
from kindsort.chromosomes.classes import LABELS
from kindsort.chromosomes.measure import Chromosome
from kindsort.learn.rbf_network import Network, log_softmax

CLASSES = len(LABELS)
LENGTH, WIDTH, AREA, DENSITY = range(4)
_FEWEST_FOR_SCALE = 5


@dataclass(frozen=True)
class Scores:
    """What the networks make of each chromosome, without regard to the others' classes."""

    log_probabilities: np.ndarray
    """(chromosomes, 24)"""
    flipped: np.ndarray
    """(chromosomes, 24): whether, as that class, its axis starts at the q arm."""
    unlikeness: np.ndarray
    """(chromosomes,) about 0 for a typical chromosome; 1 in 100 real ones is above 1."""
    groups: np.ndarray
    """(chromosomes, 7) Denver probabilities from the three features; NaN without a scale."""
    centromeres: np.ndarray
    """(chromosomes, ROWS) log probabilities along the axis."""


@dataclass(frozen=True)
class Banding:
    """The classifier for one kind of staining. Outputs 24 to 47 are the classes upside down."""

    patterns: Patterns
    finder: CentromereFinder
    alone: Network
    denver: Network
    in_cell: Network
    usual_sizes: np.ndarray
    """(24, 4) each class's log length, width, area and density, less the cell's scale."""
    usual_distances: np.ndarray
    """(2, 2) for `alone` and `in_cell`, the median and 99th percentile of `log_distance`."""

    def score(
        self, strips: np.ndarray, sizes: np.ndarray, scale: np.ndarray | None = None
    ) -> Scores:
        """Score a `stack` of chromosomes from a cell with this `cell_scale`."""
        features = self.patterns.describe_both_ways(strips)
        return self.score_features(features, self.finder.locate(strips), sizes, scale)

    def score_features(
        self, features: np.ndarray, located: np.ndarray, sizes: np.ndarray, scale: np.ndarray | None
    ) -> Scores:
        """As `score`. `scale` may also have a row for each chromosome."""
        if scale is None:
            network, table = self.alone, alone_inputs(features, sizes)
            groups = np.full((len(sizes), len(self.denver.biases)), np.nan)
        else:
            groups = self.denver.probabilities(three_features(sizes - scale, located))
            network, table = self.in_cell, in_cell_inputs(features, sizes, scale, groups)
        ways = either_way_up(network, table)
        median, rare = self.usual_distances[int(scale is not None)]
        return Scores(
            log_probabilities=log_softmax(ways.max(1) / network.temperature),
            flipped=ways[:, 1] > ways[:, 0],
            unlikeness=(log_distance(network, table) - median) / (rare - median),
            groups=groups,
            centromeres=located,
        )

    def cell_scale(self, sizes: np.ndarray, alone: Scores) -> np.ndarray | None:
        """(4,) the log sizes of this cell's average chromosome, or None if too few are sure.

        Each chromosome is compared with its likely class, so missing ones and debris do no harm.
        """
        probabilities = np.exp(alone.log_probabilities)
        trusted = (probabilities.max(1) > 0.5) & (alone.unlikeness < 1)
        if trusted.sum() < _FEWEST_FOR_SCALE:
            trusted[:] = True
        if trusted.sum() < _FEWEST_FOR_SCALE:
            return None
        return middle_mean((sizes - self.usual_sizes[probabilities.argmax(1)])[trusted])


@dataclass(frozen=True)
class Context:
    """What a cell's chromosomes have in common, and are judged against."""

    name: str
    banding: Banding
    scale: np.ndarray | None

    def score(self, chromosomes: Sequence[Chromosome]) -> Scores:
        """Score one or more chromosomes, or candidate pieces, of this cell."""
        return self.banding.score(*stack(chromosomes), self.scale)


@dataclass(frozen=True)
class Model:
    """Classifiers by the name of their banding."""

    bandings: dict[str, Banding]

    def context(self, chromosomes: Sequence[Chromosome]) -> Context:
        """The banding that fits these chromosomes of one cell best, and the cell's scale."""
        return self.context_of(*stack(chromosomes))

    def context_of(self, strips: np.ndarray, sizes: np.ndarray) -> Context:
        """As `context`, from a `stack`."""
        alone = {name: banding.score(strips, sizes) for name, banding in self.bandings.items()}
        name = min(alone, key=lambda name: _misfit(alone[name]))
        banding = self.bandings[name]
        return Context(name, banding, banding.cell_scale(sizes, alone[name]))


def stack(chromosomes: Sequence[Chromosome]) -> tuple[np.ndarray, np.ndarray]:
    """The strips (chromosomes, ROWS, LANES + 1) and the log sizes (chromosomes, 4)."""
    sizes = [(each.length, each.width, each.area, each.density) for each in chromosomes]
    return np.stack([each.bands for each in chromosomes]), np.log(sizes)


def middle_mean(values: np.ndarray) -> np.ndarray:
    """Each column's mean without its highest and lowest fifth."""
    cut = len(values) // 5
    return np.sort(values, axis=0)[cut : len(values) - cut].mean(0)


def three_features(relative: np.ndarray, located: np.ndarray) -> np.ndarray:
    """(chromosomes, 3): log length and log density within the cell, around the centromere index."""
    return np.column_stack([relative[:, LENGTH], short_arm_share(located), relative[:, DENSITY]])


def alone_inputs(features: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(chromosomes, 2, inputs), from features both ways up."""
    slimness = sizes[:, LENGTH] - sizes[:, WIDTH]
    return _joined(features, slimness, slimness**2)


def in_cell_inputs(
    features: np.ndarray, sizes: np.ndarray, scale: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """(chromosomes, 2, inputs), from features both ways up."""
    relative, slimness = sizes - scale, sizes[:, LENGTH] - sizes[:, WIDTH]
    linear = np.exp(relative[:, [LENGTH, AREA]].clip(max=3))
    # The Denver outputs are nearly always 0 or 1. At full size their rare errors would be huge
    # outliers; this small, the metric's shrinkage tempers them.
    return _joined(features, slimness, slimness**2, relative, linear, 0.002 * groups)


def either_way_up(network: Network, table: np.ndarray) -> np.ndarray:
    """(chromosomes, 2, 24) outputs for lying p arm first, and q arm first, from both readings."""
    outputs = network.outputs(table.reshape(2 * len(table), -1)).reshape(len(table), 2, 2, CLASSES)
    return (outputs[:, 0] + outputs[:, 1, ::-1]) / 2


def log_distance(network: Network, table: np.ndarray) -> np.ndarray:
    """(chromosomes,) how far each lies from its nearest hidden unit."""
    points, centres = network.project(table[:, 0]), network.units.centres
    squares = (points * points).sum(1) + ((centres * centres).sum(1) - 2 * points @ centres.T).min(
        1
    )
    return 0.5 * np.log(squares.clip(1e-9))


def _joined(features: np.ndarray, *measures: np.ndarray) -> np.ndarray:
    columns = np.column_stack(measures).astype(np.float32)
    return np.concatenate([features, np.stack([columns, columns], 1)], axis=2)


def _misfit(scores: Scores) -> float:
    return float(np.mean(scores.unlikeness.clip(max=3) - scores.log_probabilities.max(1)))
