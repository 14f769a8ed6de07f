"""The G-banded chromosomes of both laboratories, as `Examples` that lie p arm first."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.spreads_truth import passau_parts
from kindsort.chromosomes.classifying.examples import Examples
from kindsort.chromosomes.io.labelled import read_examples
from kindsort.engine import Engine

MOST_IN_STRIP = 4.0
"""A strip is divided by its core's stain, which a false track may all but lack."""


def crop_examples(passau: Path, part: str) -> Examples:
    """One part of Passau's crops, each measured at a random angle."""
    with Engine() as engine:
        examples = read_examples(passau, engine, rotation_seed=0)
    parts = passau_parts(passau)
    examples = examples.take(np.array([parts[case] == part for case in examples.cases]))
    return replace(examples, strips=examples.upright(), descent=np.ones(len(examples)))


def track_examples(work: Path) -> Examples:
    """The true and false tracks that `spread_examples` saved. Their cells count down from -1."""
    cells = []
    for number, path in enumerate(sorted(work.glob("*-*.npz")), 1):
        with np.load(path) as saved:
            strips, sizes, classes = np.float32(saved["strips"]), saved["sizes"], saved["classes"]
        strips = strips.clip(0, MOST_IN_STRIP)
        same = (np.full(len(classes), each) for each in (-number, path.name.split("-")[1]))
        cells.append(Examples(strips, sizes, np.ones(len(classes)), classes, *same))
    return Examples.join(cells)
