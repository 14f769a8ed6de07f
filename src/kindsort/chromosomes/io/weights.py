"""Reads the shipped weights that segment spreads and find structural changes.

The scripts in recipes/ make them.
"""

from functools import cache
from pathlib import Path

import numpy as np

from kindsort.chromosomes.spreads.finding import SpreadModel
from kindsort.chromosomes.structure.loci import LocusFinder
from kindsort.chromosomes.structure.scoring import StructureModel
from kindsort.learn.perceptron import Perceptron

NETWORK = Path(__file__).parents[1] / "spreads" / "network.npz"
SCORERS = NETWORK.with_name("scorers.npz")
STRUCTURE = Path(__file__).parents[1] / "structure" / "weights.npz"
_PERCEPTRONS, _LAYERS = ("loci", "class", "derivative", "marker"), 3


@cache
def shipped_spread_model() -> SpreadModel:
    """The network, which is stored as float16, and the scorers."""
    with np.load(NETWORK) as network, np.load(SCORERS) as scorers:
        weights = {name: array.astype(np.float32) for name, array in network.items()}
        return SpreadModel(weights, dict(scorers))


@cache
def shipped_structure_model() -> StructureModel:
    """The locus finder and the scorers."""
    with np.load(STRUCTURE) as arrays:
        loci, *scorers = (
            Perceptron([arrays[f"{name}.{layer}"].astype(np.float32) for layer in range(_LAYERS)])
            for name in _PERCEPTRONS
        )
        return StructureModel(LocusFinder(arrays["lengths"], loci), tuple(scorers))


def save_structure_model(path: Path, model: StructureModel) -> None:
    """Write what `shipped_structure_model` reads, with the weights as float16."""
    arrays: dict = {
        f"{name}.{layer}": weights.astype(np.float16)
        for name, each in zip(_PERCEPTRONS, (model.finder.network, *model.scorers), strict=True)
        for layer, weights in enumerate(each.weights)
    }
    np.savez_compressed(path, lengths=model.finder.lengths, **arrays)
