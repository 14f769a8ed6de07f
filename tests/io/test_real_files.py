"""Files as other programs wrote them."""

import mrcfile
import numpy as np
import pytest
import starfile
from PIL import Image

import kindsort
from kindsort import InputError
from kindsort.particles.io.mrc import read_map
from kindsort.particles.io.read import read_particles
from kindsort.particles.io.relion import read_star

# Particles, pixel size, the first one's defocus U and its origin in x in pixels; 0 if unknown.
TABLES = {
    "FinalRefinement-OriginalParticles-PfCRT.star": (5, 1.035, 15686, -0.14063),
    "cryosparc_J2_particles_exported.cs": (22, 1.345, 16412.178, 0),
    "cryosparc_P12_J24_001_particles.cs": (2019, 2.95, 45591.371, 11.334375),
    "empiar_10076_7.cs": (7, 1.309998, 15301.1, 0),
    "empiar_10076_7.star": (7, 1.309998, 15301.1, 0),
    "input_particles_two_sets.xmd": (2, 0, 21671.934, -1.190371),
    "newAnglesFewProjections.sel": (10, 0, 0, 0),
    "old_layout_tabs.star": (43, 12.55, 25256.199, 0),
    "relion31.6opticsgroups.star": (139, 1.25, 10352.806, 13.284554 / 1.25),
    "relion31.star": (5, 2.806, 13108.082, 0.019324 / 2.806),
    "relion31.v2.star": (5, 2.806, 13108.082, 0.019324 / 2.806),
    "relion5.star": (17, 0.89, 11949.061, -3.12578 / 0.89),
    "ribosome_4ug0_particles.star": (5, 4, 10050.970, 0),
    "run_it016_data.star": (4748, 1.244835, 10967.941, 1.66368 / 1.244835),
}
REFUSED = {
    "4k_dataset.cs": "lists 0 particles",
    "EMD-3001.map": "not square",
    "emd_3197.map.gz": "3D map",
    "singleImage.spi": "box is 3 pixels",
    "singleImage_swap.spi": "box is 3 pixels",
    "smallVolume.vol": "holds a volume",
    "sta_testing_bin8.star": "tilt series",
}


@pytest.fixture
def formats(shared_data):
    return shared_data / "formats"


@pytest.mark.parametrize("name", TABLES)
def test_table_values(formats, name):
    found = read_particles(formats / name, missing=[])
    defocus = found.ctf.defocus_u_angstrom[0] if found.ctf else 0
    values = len(found), found.pixel_size_angstrom or 0, defocus, found.origins_pixels[0, 0]
    assert values == pytest.approx(TABLES[name], rel=1e-6)
    assert kindsort.describe(formats / name).particles == len(found)


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(formats, name):
    with pytest.raises(InputError, match=REFUSED[name]):
        read_particles(formats / name)


@pytest.mark.parametrize("name", [name for name in TABLES if name.endswith(".star")])
def test_every_value_is_written_back(formats, name, tmp_path):
    def values(path):
        lines = [line.split() for line in path.read_text().partition("data_")[2].splitlines()]
        return [
            line[:1] if line[0][0] == "_" else line for line in lines if line and line[0] != "#"
        ]

    kindsort.select(formats / name, tmp_path / name)
    assert values(tmp_path / name) == values(formats / name)


def test_numbers_equal_starfiles(formats):
    path = formats / "run_it016_data.star"
    star, frame = read_star(path), starfile.read(path)["particles"].select_dtypes("number")
    for label in frame:
        np.testing.assert_allclose(star.numbers(label), frame[label], rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "stack"),
    [(f"smallStack.{ending}", "smallStack.mrcs") for ending in ("mrcs", "stk", "hed", "img")]
    + [(f"empiar_10076_7.{ending}", "empiar_10076_7.mrc") for ending in ("mrc", "cs", "star")]
    + [(f"relion31.{ending}", "relion31.mrcs") for ending in ("mrcs", "star", "v2.star")],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning:mrcfile")
def test_pixels_equal_mrcfiles(formats, name, stack):
    with mrcfile.open(formats / stack, permissive=True) as file:
        np.testing.assert_array_equal(read_particles(formats / name).read(), file.data)


def test_spider_pixels_equal_pillows(formats):
    for name, count in (("BC.spi", 30), ("test.spi", 1)):
        images = read_particles(formats / name).read()
        with Image.open(formats / name) as picture:
            np.testing.assert_array_equal(images[0], np.asarray(picture))
        assert len(images) == count


def test_gzipped_map(formats):
    volume, pixel = read_map(formats / "emd_3197.map.gz")
    np.testing.assert_array_equal(volume, mrcfile.read(formats / "emd_3197.map.gz"))
    assert pixel == pytest.approx(11.4)


def test_cs_and_star_of_one_set_agree(formats):
    one, other = (read_particles(formats / f"empiar_10076_7.{end}").ctf for end in ("cs", "star"))
    for name, values in vars(one).items():
        np.testing.assert_allclose(values, getattr(other, name), rtol=1e-6)
    assert kindsort.describe(formats / "empiar_10076_7.cs").contrast == "dark"


def test_placeholders_are_not_angles(formats):
    assert not read_particles(
        formats / "ribosome_4ug0_particles.star", missing=[]
    ).psi_degrees.any()
