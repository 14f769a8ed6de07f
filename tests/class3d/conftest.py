from dataclasses import replace

import numpy as np
import pytest

import kindsort
from kindsort.particles.fourier.projector import Projector
from kindsort.particles.io.read import read_particles
from kindsort.particles.simulation.experiment import Experiment


@pytest.fixture(scope="session")
def two_states(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_states") / "set"
    return kindsort.simulate(folder, particles=1500, box=32, snr=0.4, shares=(3, 2), seed=1)


@pytest.fixture(scope="session")
def sorted_two(two_states, tmp_path_factory):
    return kindsort.classify3d(two_states.star, tmp_path_factory.mktemp("run") / "states")


@pytest.fixture(scope="session")
def imaged():
    """Particles of these maps in memory, and the truth; `alter` may change the experiment first."""

    def make(maps, count, snr, *, pose_error=3.0, alter=lambda experiment: experiment):
        box = len(maps[0])
        truth = alter(Experiment.drawn(count, np.ones(len(maps)), box, pose_error, seed=2))
        projector = Projector(maps, 320 / box)
        gain = truth.gain(projector, snr)
        images = truth.noisy(slice(0, count), projector=projector, gain=gain, seed=2)
        particles = replace(
            read_particles(images, pixel_size=320 / box),
            angles_degrees=truth.given_angles_degrees,
            origins_pixels=truth.given_origins_pixels,
            ctf=truth.ctf,
        )
        return particles, truth

    return make
