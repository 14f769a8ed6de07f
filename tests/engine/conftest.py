import pytest

import kindsort


@pytest.fixture(scope="session")
def small_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "set"
    return kindsort.simulate(folder, particles=1000, box=32, snr=0.5, seed=6)


@pytest.fixture(scope="session")
def plain_states(small_set):
    return kindsort.classify3d(small_set.star, cache="none")
