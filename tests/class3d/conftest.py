import pytest

import kindsort
from kindsort.particles.simulation.simulator import simulated_particles


@pytest.fixture(scope="session")
def two_states(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_states") / "set"
    return kindsort.simulate(folder, particles=1500, box=32, snr=0.4, shares=(3, 2), seed=1)


@pytest.fixture(scope="session")
def sorted_two(two_states, tmp_path_factory):
    return kindsort.classify3d(two_states.star, tmp_path_factory.mktemp("run") / "states")


@pytest.fixture(scope="session")
def imaged():
    """Particles of these maps in memory, and the truth; also takes `blemishes` and `alter`."""

    def make(maps, count, snr, *, pose_error=3.0, refined=False, seed=2, **options):
        options |= {"pose_error_degrees": pose_error, "refine_poses": refined, "seed": seed}
        return simulated_particles(maps, count, snr, **options)

    return make
