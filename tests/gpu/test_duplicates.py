"""The search for second picks gives on a GPU what it gives on the CPU."""

import numpy as np

from kindsort.engine import Engine
from kindsort.particles.io.read import read_particles
from kindsort.particles.preprocess.duplicates import find_duplicates


def test_a_second_cut_of_the_same_noise_is_found():
    fields = np.random.default_rng(0).standard_normal((30, 44, 44), np.float32)
    particles = read_particles(np.concatenate([fields[:, :40, :40], fields[:2, 3:43, 2:42]]))
    with Engine(1, device="cuda") as engine:
        assert find_duplicates(engine, particles).tolist() == [*range(30), 0, 1]
