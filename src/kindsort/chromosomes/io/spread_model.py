"""Reads the shipped weights that segment spreads. The scripts in recipes/ make them."""

from functools import cache
from pathlib import Path

import numpy as np

from kindsort.chromosomes.spreads.finding import SpreadModel

NETWORK = Path(__file__).parents[1] / "spreads" / "network.npz"
SCORERS = NETWORK.with_name("scorers.npz")


@cache
def shipped_spread_model() -> SpreadModel:
    """The network, which is stored as float16, and the scorers."""
    with np.load(NETWORK) as network, np.load(SCORERS) as scorers:
        weights = {name: array.astype(np.float32) for name, array in network.items()}
        return SpreadModel(weights, dict(scorers))
