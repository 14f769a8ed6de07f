"""Trains the RBF networks on the encoder in WORK, and replaces the package's shipped_model.npz.

python -m recipes.classifier DATA WORK
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from kindsort.chromosomes.classifying.classifier import Banding, ChromosomeModel
from kindsort.chromosomes.classifying.examples import Examples
from kindsort.chromosomes.classifying.training import train_banding
from kindsort.chromosomes.io.labelled import read_examples
from kindsort.chromosomes.io.model_file import SHIPPED, save_model
from kindsort.engine import Engine
from kindsort.learn.convnet import ConvNet
from kindsort.learn.lvq_rules import fit_temperature
from recipes.banded_examples import crop_examples, track_examples
from recipes.spread_examples import NOT_WHOLE


def recalibrated(banding: Banding, unseen: Examples) -> Banding:
    """Training calibrates on cases that the encoder has seen, which makes it too bold."""
    model = ChromosomeModel({"": banding})
    cells = unseen.by_cell()
    scores = [model.context(cell.strips, cell.sizes).score().log_probabilities for cell in cells]
    factor = fit_temperature(-np.vstack(scores, dtype=float), Examples.join(cells).classes)
    temperature = factor * banding.in_cell.temperature
    return replace(banding, in_cell=replace(banding.in_cell, temperature=temperature))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "work"):
        parser.add_argument(name, type=Path)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    encoder = ConvNet((given.work / "encoder.onnx").read_bytes())
    crops, tracks = crop_examples(given.data / "passau", "train"), track_examples(given.work)
    with Engine() as engine:
        sets = {
            "G": crops.join([crops, tracks.take(tracks.classes != NOT_WHOLE)]),
            "Q": read_examples(given.data / "bioimlab", engine),
        }
    bandings = {name: train_banding(examples, encoder, rng) for name, examples in sets.items()}
    bandings["G"] = recalibrated(bandings["G"], crop_examples(given.data / "passau", "tune"))
    save_model(SHIPPED, ChromosomeModel(bandings))


if __name__ == "__main__":
    main()
