"""What Python callers naturally pass works, or raises InputError."""

import shutil
from dataclasses import replace
from pathlib import Path

import mrcfile
import numpy as np
import pytest

import kindsort
from kindsort import InputError

STORED = Path(__file__).parent / "stored"
STAR, RUN = STORED / "set" / "particles.star", STORED / "run_3d"


@pytest.fixture(scope="module")
def given():
    return kindsort.read_particles(STAR)


def test_a_list_of_images_a_float_count_and_no_progress(given):
    wanted = kindsort.classify2d(given.read(), classes=2, align="none").classes
    found = kindsort.classify2d(list(given.read()), classes=2.0, align="none", progress=None)
    assert np.array_equal(found.classes, wanted)


@pytest.mark.parametrize("classes", [2, 2.0, np.int64(2), "2", [2], np.array([2.0]), {2}])
def test_select_takes_one_class_in_any_form(classes):
    wanted = np.load(RUN / "for_select" / "results.npz")["class"] == 2
    assert np.array_equal(kindsort.select(RUN, classes=classes).rows, np.flatnonzero(wanted))


def test_home_folder_and_one_map(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(shutil.copytree(STAR.parent, tmp_path / "set"))
    volume = np.random.default_rng(0).random((16, 16, 16), "f4")
    mrcfile.write(tmp_path / "a.mrc", volume, voxel_size=4)
    for name, maps in (("file", "~/a.mrc"), ("array", volume)):
        made = kindsort.simulate(f"~/{name}", maps, particles=5, pixel_size=4)
        assert made.star == tmp_path / name / "particles.star"
        assert np.array_equal(made.maps, [volume])
    kindsort.select(Path("~/set/particles.star"), "~/subset.star")
    assert kindsort.describe("~/subset.star").particles == 120
    assert not Path("~").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"angles_degrees": np.ones((1000, 3))}, r"\(1000, 3\), for 120 images"),
        ({"angles_degrees": np.ones((120, 2))}, r"shape \(120, 3\)"),
        ({"angles_degrees": [[1, 2, 3]] * 119 + [[1, np.nan, 3]]}, "particle 120 has a NaN"),
        ({"origins_pixels": None}, "origins_pixels"),
        ({"images": np.ones((300, 16, 16))}, "for 300 images"),
        ({"images": np.full((120, 16, 16), np.inf)}, "image 1 has NaN"),
    ],
)
def test_arrays_must_fit_the_images(given, change, message):
    with pytest.raises(InputError, match=message):
        kindsort.classify3d(replace(given, **change))


def test_the_ctf_must_fit_the_images(given):
    with pytest.raises(InputError, match=r"ctf\..* for 120 images"):
        kindsort.classify2d(replace(given, ctf=given.ctf[:60]))


@pytest.mark.parametrize(
    ("function", "arguments", "keywords"),
    [
        ("classify3d", [STAR], {"classes": 2.5}),
        ("classify3d", [STAR], {"classes": "two"}),
        ("classify3d", [STAR], {"diameter": np.nan}),
        ("classify3d", [STAR], {"symmetry": 4}),
        ("classify3d", [STAR], {"seed": -1}),
        ("classify3d", [STAR], {"mask": [[1, 0], [1]]}),
        ("classify2d", [STAR], {"map_shape": "5x5"}),
        ("classify2d", [STAR], {"map_shape": (2, 2, 2)}),
        ("classify2d", [STAR], {"progress": True}),
        ("classify2d", [STAR], {"threads": 1.5}),
        ("classify2d", [STAR], {"output": 3}),
        ("classify2d", [[np.ones((16, 16)), np.ones((17, 17))]], {}),
        ("classify2d", [["a.mrc", "b.mrc"]], {}),
        ("classify2d", [None], {}),
        ("train_lvq", [STAR], {"labels": 3}),
        ("train_lvq", [STAR], {"labels": np.ones((120, 2))}),
        ("apply_lvq", [STAR, None], {}),
        ("select", [RUN], {"ranges": {"z1": 0.5}}),
        ("select", [RUN], {"ranges": "z1=0:1"}),
        ("select", [RUN], {"classes": [1.5]}),
        ("simulate", ["never"], {"shares": "3,1"}),
        ("simulate", ["never"], {"maps": 7}),
    ],
)
def test_other_arguments_are_refused(function, arguments, keywords):
    with pytest.raises(InputError):
        getattr(kindsort, function)(*arguments, **keywords)
