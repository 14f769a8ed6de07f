"""A simulated spread that the tests share."""

import numpy as np
import pytest

from kindsort.chromosomes.simulate import normal_classes
from kindsort.chromosomes.spreads.simulate import simulate_spread


@pytest.fixture(scope="session")
def male():
    return normal_classes(male=True)


@pytest.fixture(scope="session")
def spread(male):
    """A 46,XY picture, and each chromosome's mask."""
    return simulate_spread(male, np.random.default_rng(0))
