"""The commands on particles that RELION drew, with RELION reading the results."""

import json

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile

import kindsort
from kindsort.particles.io.mrc import write_mrc
from kindsort.particles.io.read import stack_table
from kindsort.particles.io.star import write_star
from kindsort.particles.simulation.phantoms import phantom_maps

COUNT, BOX, PIXEL = 240, 48, 6.0


@pytest.fixture(scope="module")
def run(tmp_path_factory, relion, command):
    """A folder with two views under a CTF, their truth, and the command's output on them."""
    folder, rng = tmp_path_factory.mktemp("views"), np.random.default_rng(0)
    write_mrc(folder / "map.mrc", phantom_maps("one-state", BOX)[0], PIXEL)
    view, defocus = rng.integers(2, size=COUNT), rng.uniform(15_000, 35_000, COUNT)
    optics = {
        "rlnDefocusU": defocus,
        "rlnDefocusV": defocus - 900,
        "rlnDefocusAngle": defocus % 180,
    }
    table = stack_table("", "particles.mrcs", COUNT, BOX, PIXEL).with_columns(optics)
    write_star(folder / "particles.star", table)
    truth = {"rlnAngleRot": 90.0 * view, "rlnAngleTilt": 70.0 * view}
    truth["rlnAnglePsi"] = rng.uniform(-180, 180, COUNT)
    truth["rlnOriginXAngst"], truth["rlnOriginYAngst"] = rng.normal(0, 8, (2, COUNT))
    write_star(folder / "truth.star", table.with_columns(truth))
    arguments = ["--i", "map.mrc", "--ang", "truth.star", "--o", "clean", "--ctf", "--angpix"]
    relion("project", *arguments, PIXEL, cwd=folder)
    images = mrcfile.read(folder / "clean.mrcs")
    write_mrc(
        folder / "particles.mrcs", images / images.std() + rng.normal(0, 2, images.shape), PIXEL
    )
    done = command("classify2d", "particles.star", "-o", "out", "--map", "1x2", cwd=folder)
    assert done.returncode == 0 and "2 of 2 classes are good" in done.stdout
    return folder, view, truth


def test_star_file_keeps_the_input_and_gains_relions_poses(run, flat):
    folder, view, truth = run
    given, found = (
        starfile.read(folder / n)["particles"] for n in ("particles.star", "out/particles.star")
    )
    assert found[given.columns].equals(given)
    classes = found.rlnClassNumber.to_numpy()
    assert flat.impurity(classes, view) == 0
    assert flat.angle_error(found.rlnAnglePsi.to_numpy(), truth["rlnAnglePsi"], classes) < 1
    table = pd.read_csv(folder / "out" / "particles.csv")
    assert table["class"].tolist() == table["column"].tolist() == classes.tolist()
    assert pd.read_csv(folder / "out" / "classes.csv")["count"].sum() == COUNT
    assert json.loads((folder / "out" / "run.json").read_text())["found"]["good_classes"] == [1, 2]


def test_average_is_the_view_without_its_ctf(run, relion):
    """RELION moves noiseless, CTF-free projections by our poses; they must lie on our averages."""
    folder = run[0]
    relion(
        "project",
        "--i",
        "map.mrc",
        "--ang",
        "truth.star",
        "--o",
        "plain",
        "--angpix",
        PIXEL,
        cwd=folder,
    )
    text = (folder / "out" / "particles.star").read_text()
    (folder / "moved.star").write_text(text.replace("@particles.mrcs", "@plain.mrcs"))
    relion(
        "stack_create", "--i", "moved.star", "--o", "upright", "--apply_transformation", cwd=folder
    )
    classes = starfile.read(folder / "moved.star")["particles"].rlnClassNumber
    with mrcfile.open(folder / "out" / "classes.mrcs") as mrc:
        assert mrc.voxel_size.x == pytest.approx(PIXEL)
        for image, number in zip(mrcfile.read(folder / "upright.mrcs"), classes, strict=True):
            assert np.corrcoef(image.ravel(), mrc.data[number - 1].ravel())[0, 1] > 0.97


def test_align_none_applies_the_tables_poses_and_leaves_them(run, flat, tmp_path):
    folder, view, _ = run
    views = kindsort.classify2d(folder / "truth.star", tmp_path / "out", classes=2, align="none")
    assert flat.impurity(views.classes, view) == 0 and views.scores.min() > 100
    given, found = (
        starfile.read(p)["particles"]
        for p in (folder / "truth.star", tmp_path / "out/particles.star")
    )
    assert found[given.columns].equals(given)


def test_report_shows_the_map_and_compares_classes(run, browser):
    from selenium.webdriver.support.select import Select

    def largest_difference():
        return browser.execute_script(
            "const box = document.getElementById('difference');"
            "const pixels = box.getContext('2d').getImageData(0, 0, box.width, box.height);"
            "return 255 - Math.min(...pixels.data);"
        )

    browser.get((run[0] / "out" / "report.html").as_uri())
    tiles = browser.find_elements("css selector", "#gallery [data-class]")
    assert sum(int(tile.get_attribute("data-count")) for tile in tiles) == COUNT
    assert len(browser.find_elements("css selector", "#eigenimages img")) == 8
    assert largest_difference() > 100
    for side in ("first", "second"):
        Select(browser.find_element("id", side)).select_by_index(0)
    assert largest_difference() == 0
    assert not browser.get_log("browser")


def test_report_chooses_the_good_classes_and_remembers_the_choice(run, browser):
    from selenium.webdriver import Keys

    def command():
        return browser.find_element("id", "selection-command").text

    browser.get((run[0] / "out" / "report.html").as_uri())
    browser.find_element("id", "selection-good").click()
    assert command().endswith("--classes 1,2 -o subset_good.star")
    tile = browser.find_element("css selector", "[data-class='1']")
    assert "good" in tile.text
    tile.send_keys(Keys.SPACE)
    follow_a_link = (
        "addEventListener('hashchange', () => arguments[0]()); location.hash = 'members'"
    )
    browser.execute_async_script(follow_a_link)
    assert browser.execute_script("return scrollY") > 0
    browser.refresh()
    assert command().endswith("--classes 2 -o subset_2.star")
    assert not browser.get_log("browser")


def test_lvq_learns_a_runs_classes_and_labels_unaligned_particles(run, command):
    folder = run[0]
    done = command("train-lvq", "out/particles.star", "-o", "lvq", cwd=folder)
    assert "100.0% of 59 held-out" in done.stdout or "100.0% of 60 held-out" in done.stdout
    done = command("apply-lvq", "particles.star", "--model", "lvq", "-o", "labelled", cwd=folder)
    assert done.returncode == 0
    first, again = (
        starfile.read(folder / name / "particles.star")["particles"] for name in ("out", "labelled")
    )
    assert again.rlnClassNumber.equals(first.rlnClassNumber)


def test_bad_map_shape_is_one_line(command, tmp_path):
    done = command("classify2d", "x.star", "-o", tmp_path / "out", "--map", "five")
    assert done.returncode == 1 and "as in 5x5" in done.stderr and not list(tmp_path.iterdir())
