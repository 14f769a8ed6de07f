"""Trains the classifier for one kind of banding on labelled, measured chromosomes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from kindsort.chromosomes import classifier
from kindsort.chromosomes.bands import Patterns, learn_patterns
from kindsort.chromosomes.centromere import CentromereFinder, learn_finder
from kindsort.chromosomes.classes import GROUP_OF, GROUPS
from kindsort.chromosomes.classifier import CLASSES, Banding
from kindsort.chromosomes.denver import DENVER_SETTINGS, cell_scales
from kindsort.chromosomes.distort import distort
from kindsort.chromosomes.polarity import upside_down
from kindsort.learn import rbf_training
from kindsort.learn.lvq_rules import fit_temperature
from kindsort.learn.rbf_network import Network

_SETTINGS = rbf_training.Settings(metric="discriminant")
_WANTED_CHROMOSOMES = 12_000  # fewer are made up with distorted copies
_MOST_COPIES = 8


@dataclass(frozen=True)
class Examples:
    """Labelled chromosomes, one row each."""

    strips: np.ndarray
    sizes: np.ndarray
    descent: np.ndarray
    """The cosine between the axis and the way down the image."""
    classes: np.ndarray
    cells: np.ndarray
    cases: np.ndarray

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, rows: np.ndarray) -> Self:
        """These rows only."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def by_cell(self) -> list[Self]:
        """One for each cell."""
        return [self.take(self.cells == cell) for cell in np.unique(self.cells)]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all the parts."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def folds(cases: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(rows,) each row's fold; a case's rows share one."""
    names, index = np.unique(cases, return_inverse=True)
    return rng.permutation(len(names))[index] % count


def train_banding(
    examples: Examples, rng: np.random.Generator, base: Banding | None = None
) -> Banding:
    """A new classifier, or `base` after it has learned these examples too."""
    if base is None:
        flipped = upside_down(examples.strips, examples.classes, examples.descent)
    else:
        flipped = _flipped_for(base, examples)
    strips = np.where(flipped[:, None, None], examples.strips[:, ::-1], examples.strips)
    examples = replace(examples, strips=strips)
    patterns = base.patterns if base else learn_patterns(strips, rng)
    finder = base.finder if base else learn_finder(strips, examples.classes, rng)
    usual = base.usual_sizes if base else None
    scales, usual = cell_scales(examples.sizes, examples.classes, examples.cells, usual)
    lessons = _Lessons.of(examples, scales, patterns, finder, rng)

    def fit(rows: np.ndarray) -> Banding:
        networks = lessons.teach(rows, base, rng)
        return Banding(patterns, finder, *networks, usual, np.zeros((2, 2)))

    # Probabilities and distances are set on cases that a trial classifier has not seen.
    apart = examples.cases if len(set(examples.cases)) > 1 else np.arange(len(examples))
    held = folds(apart, 4, rng) == 0
    return lessons.calibrate(fit(np.ones_like(held)), fit(~held), held)


def _flipped_for(base: Banding, examples: Examples) -> np.ndarray:
    features = base.patterns.describe_both_ways(examples.strips)
    ways = classifier.either_way_up(base.alone, classifier.alone_inputs(features, examples.sizes))
    return ways[np.arange(len(examples)), :, examples.classes].argmax(1) == 1


@dataclass(frozen=True)
class _Lessons:
    """The networks' inputs: first of the examples, then of each round of distorted copies."""

    features: np.ndarray
    three: np.ndarray
    sizes: np.ndarray
    scales: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(
        cls,
        examples: Examples,
        scales: np.ndarray,
        patterns: Patterns,
        finder: CentromereFinder,
        rng: np.random.Generator,
    ) -> Self:
        copies = int(np.clip(_WANTED_CHROMOSOMES // len(examples), 1, _MOST_COPIES))
        versions = [(examples.strips, examples.sizes)]
        versions += [distort(examples.strips, examples.sizes, rng) for _ in range(copies)]
        strips, sizes = map(np.concatenate, zip(*versions, strict=True))
        scales = np.tile(scales, (len(versions), 1))
        three = classifier.three_features(sizes - scales, finder.locate(strips))
        classes = np.tile(examples.classes, len(versions))
        features = patterns.describe_both_ways(strips)
        return cls(features, three.astype(np.float32), sizes, scales, classes)

    def teach(
        self, rows: np.ndarray, base: Banding | None, rng: np.random.Generator
    ) -> tuple[Network, Network, Network]:
        """The three networks from the examples marked in `rows`, with their copies."""
        rows = np.resize(rows, len(self.classes))

        def network(name: str, table: np.ndarray, labels: np.ndarray) -> Network:
            table = table.reshape(len(labels), -1)
            settings, outputs = (
                (DENVER_SETTINGS, len(GROUPS)) if name == "denver" else (_SETTINGS, 2 * CLASSES)
            )
            if base:
                settings = replace(settings, centres_per_class=4)
                return rbf_training.extend(getattr(base, name), table, labels, settings, rng)
            # Few examples and many copies must not make centres that are one example each.
            count = int(np.clip((rows.sum() / CLASSES) ** 0.5 / 1.5, 1, 24))
            settings = replace(settings, centres_per_class=count)
            return rbf_training.train(table, labels, outputs, settings, rng)[0]

        groups = GROUP_OF[self.classes[rows]]
        denver = network("denver", self.three[rows], groups)
        denver = rbf_training.calibrate(denver, self.three[rows], groups)
        both_ways = (self.classes[rows, None] + (0, CLASSES)).ravel()
        alone = network("alone", self._inputs(rows, None), both_ways)
        return alone, denver, network("in_cell", self._inputs(rows, denver), both_ways)

    def calibrate(self, banding: Banding, trial: Banding, held: np.ndarray) -> Banding:
        """`banding` with the temperatures and distances that `trial` shows on the held rows."""
        rows = np.flatnonzero(held)
        temperatures, distances = [], []
        for network, denver in ((trial.alone, None), (trial.in_cell, trial.denver)):
            table = self._inputs(rows, denver)
            outputs = classifier.either_way_up(network, table).max(1)
            temperatures.append(fit_temperature(-outputs.astype(float), self.classes[rows]))
            median, rare = np.percentile(classifier.log_distance(network, table), (50, 99))
            distances.append((median, max(rare, median + 0.3)))
        return replace(
            banding,
            alone=replace(banding.alone, temperature=temperatures[0]),
            in_cell=replace(banding.in_cell, temperature=temperatures[1]),
            usual_distances=np.array(distances),
        )

    def _inputs(self, rows: np.ndarray, denver: Network | None) -> np.ndarray:
        features, sizes = self.features[rows], self.sizes[rows]
        if denver is None:
            return classifier.alone_inputs(features, sizes)
        groups = denver.probabilities(self.three[rows])
        return classifier.in_cell_inputs(features, sizes, self.scales[rows], groups)
