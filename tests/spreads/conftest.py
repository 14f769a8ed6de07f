"""A simulated spread that the tests share."""

import tarfile

import numpy as np
import pytest
from PIL import Image

import kindsort
from kindsort.chromosomes.simulate import normal_classes, simulate_cell
from kindsort.chromosomes.spreads.simulate import simulate_spread


@pytest.fixture(scope="session")
def male():
    return normal_classes(male=True)


@pytest.fixture(scope="session")
def spread(male):
    """A 46,XY picture, and each chromosome's mask."""
    return simulate_spread(male, np.random.default_rng(0))


@pytest.fixture(scope="session")
def run(tmp_path_factory, spread, male):
    """The inputs, the result and the folder of a run on a case of a spread and a folder."""
    root = tmp_path_factory.mktemp("review")
    Image.fromarray(spread[0]).save(root / "spread.png")
    (root / "singles").mkdir()
    for index, image in enumerate(simulate_cell(male, np.random.default_rng(0))):
        Image.fromarray(image).save(root / "singles" / f"{index:02}.png")
    cells = {"</script>": {'=a "b", <i>c&d': root / "spread.png", "singles": root / "singles"}}
    return cells, kindsort.karyotype(cells, root / "out"), root / "out"


@pytest.fixture(scope="session")
def taichung(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("taichung")
    with tarfile.open(shared_data / "chromosomes" / "taichung.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "taichung"
