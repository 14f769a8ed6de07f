"""Trains the classifier for one kind of banding on labelled, measured chromosomes."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from kindsort.chromosomes.classes import CLASSES, GROUP_OF, GROUPS
from kindsort.chromosomes.classifying.classifier import (
    Banding,
    Committee,
    band_features,
    cell_measures,
    inputs,
    own_measures,
    three_features,
)
from kindsort.chromosomes.classifying.denver import DENVER_SETTINGS, cell_scales
from kindsort.chromosomes.classifying.distort import distort
from kindsort.chromosomes.classifying.examples import Examples, folds
from kindsort.chromosomes.measuring.bands import VIEWS, Patterns, learn_patterns
from kindsort.chromosomes.measuring.centromere import learn_finder
from kindsort.learn import rbf_training
from kindsort.learn.convnet import ConvNet
from kindsort.learn.lvq_rules import fit_temperature
from kindsort.learn.rbf_network import Network

_SETTINGS = rbf_training.RbfSettings(metric="discriminant", ridge=1e-3)
_WANTED_CHROMOSOMES = 12_000  # fewer are made up with distorted copies
_MOST_COPIES = 8
_LEAST_OUTLIER_RANGE = 0.4


def train_banding(
    examples: Examples,
    encoder: ConvNet | None,
    rng: np.random.Generator,
    base: Banding | None = None,
    each: Callable[..., Iterable] = map,
) -> Banding:
    """A new classifier, or `base` after it has learned these examples too.

    The `encoder` is not trained here, and `base` keeps its own. `each` maps a function over the
    views of the bands, and may do so in threads.
    """
    upright = examples.upright(base)
    finder = base.finder if base else learn_finder(upright, examples.classes, rng)
    scales, usual_sizes = cell_scales(
        examples.sizes, examples.classes, examples.cells, base.usual_sizes if base else None
    )

    copies = int(np.clip(_WANTED_CHROMOSOMES // len(examples), 1, _MOST_COPIES))
    versions = [(upright, examples.sizes)]
    versions += [distort(upright, examples.sizes, rng) for _ in range(copies)]
    strips, sizes = map(np.concatenate, zip(*versions, strict=True))
    scales, classes = np.tile(scales, (len(versions), 1)), np.tile(examples.classes, len(versions))
    patterns = base.patterns if base else _learn_views(strips, rng)
    encoder = base.encoder if base else encoder
    features, _ = band_features(patterns, encoder, strips, sizes, each)

    three = three_features(sizes - scales, finder.locate(strips)).astype(np.float32)
    groups, old = GROUP_OF[classes], base.denver if base else None
    denver = _network(three, groups, len(GROUPS), DENVER_SETTINGS, old, rng)
    denver = rbf_training.calibrate(denver, three[: len(examples)], groups[: len(examples)])

    apart = examples.cases if len(set(examples.cases)) > 1 else np.arange(len(examples))
    train_stage = partial(
        _committee, features, classes, folds(apart, 4, rng) == 0, rng=rng, each=each
    )
    within_cell = cell_measures(sizes, scales, denver.probabilities(three))
    alone = train_stage(own_measures(sizes), base.alone if base else None, most_centres=12)
    in_cell = train_stage(within_cell, base.in_cell if base else None, most_centres=28)
    return Banding(patterns, finder, alone, denver, in_cell, usual_sizes, encoder)


def _learn_views(strips: np.ndarray, rng: np.random.Generator) -> tuple[Patterns, ...]:
    sample = strips[rng.permutation(len(strips))[:1000]]
    return tuple(learn_patterns(view(sample)[0], height, rng) for view, height in VIEWS)


def _committee(
    features: list[np.ndarray],
    classes: np.ndarray,
    held: np.ndarray,
    measures: np.ndarray,
    base: Committee | None,
    most_centres: int,
    rng: np.random.Generator,
    each: Callable[..., Iterable],
) -> Committee:
    """Train on all rows: the examples, then each round of their copies.

    Probabilities and outlier scores are calibrated on the `held` examples, by a trial without them.
    """
    # With few examples and many copies, more centres would be one example each.
    settings = replace(_SETTINGS, centres_per_class=min(most_centres, 1 + len(held) // 200))
    olds = base.networks if base else [None] * len(features)

    def fit(rows: np.ndarray | slice) -> Committee:
        labels = (classes[rows, None] + (0, CLASSES)).ravel()
        rngs = rng.spawn(len(features))

        def fit_view(view: int) -> Network:
            table = inputs(features[view][rows], measures[rows])
            return _network(table, labels, 2 * CLASSES, settings, olds[view], rngs[view])

        return Committee(tuple(each(fit_view, range(len(features)))))

    held_rows = np.flatnonzero(held)
    trial = fit(~np.resize(held, len(classes)))
    by_polarity, outlier_scores = trial.predict(
        [own[held_rows] for own in features], measures[held_rows]
    )
    temperature = fit_temperature(-by_polarity.max(1).astype(float), classes[held_rows])
    usual, rare = np.percentile(outlier_scores, (50, 99))
    rare = max(rare, usual + _LEAST_OUTLIER_RANGE)
    if base:  # a few easy examples must not make the whole model bolder
        temperature = max(temperature, base.temperature)
    return Committee(fit(slice(None)).networks, temperature, usual, rare)


def _network(
    table: np.ndarray,
    labels: np.ndarray,
    outputs: int,
    settings: rbf_training.RbfSettings,
    old: Network | None,
    rng: np.random.Generator,
) -> Network:
    if old is None:
        return rbf_training.train(table, labels, outputs, settings, rng)[0]
    count = min(4, settings.centres_per_class or 4)
    return rbf_training.extend(old, table, labels, replace(settings, centres_per_class=count), rng)
