"""classify3d and simulate as their users meet them."""

import json
import shutil

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile

import kindsort
from kindsort.particles.io.mrc import write_mrc


def test_the_run_folder_is_complete_and_consistent(two_states, sorted_two):
    folder = sorted_two.report.parent
    names = {path.stem for path in folder.glob("*.mrc")}
    assert names >= {"class_002", "half2_class_001", "mean", "variance", "eigenvolume_001"}
    assert names >= {f"series_z1_{step}" for step in range(1, 6)}
    for path in folder.glob("*.mrc"):
        with mrcfile.open(path) as mrc:
            assert mrc.voxel_size.x * len(mrc.data) == pytest.approx(320)
    given, written = (
        starfile.read(p)["particles"] for p in (two_states.star, folder / "particles.star")
    )
    poses = given.filter(regex="rlnAngle|rlnOrigin").columns
    pd.testing.assert_frame_equal(written[given.columns.drop(poses)], given.drop(columns=poses))
    assert 0 < (written[poses] - given[poses]).abs().median().max() < 2
    assert (
        kindsort.read_particles(folder / "particles.star").files[1].parent == two_states.star.parent
    )
    table = pd.read_csv(folder / "particles.csv")
    assert list(table.columns[:4]) == ["image", "class", "probability", "z1"]
    assert table["class"].tolist() == written.rlnClassNumber.tolist() == sorted_two.classes.tolist()
    found = json.loads((folder / "run.json").read_text())["found"]
    assert found["sizes"] == table["class"].value_counts().tolist()


def test_the_report_draws_everything(sorted_two, browser):
    browser.get(sorted_two.report.as_uri())
    assert browser.find_element("css selector", ".verdict").text == sorted_two.verdict
    assert len(browser.find_elements("css selector", ".chart.js-plotly-plot")) == 10
    assert (
        browser.execute_script("return [...document.images].filter(i => i.naturalWidth).length")
        > 30
    )
    assert browser.get_log("browser") == []


def test_the_command_runs_and_replaces_nothing_unasked(command, two_states, sorted_two, tmp_path):
    line = ("classify3d", two_states.star, "-o", tmp_path / "states", "--classes", 2)
    assert sorted_two.verdict in command(*line).stdout
    again = command(*line)
    assert again.returncode == 1
    assert "--overwrite" in again.stderr


def without_poses(folder):
    text = (folder / "particles.star").read_text()
    (folder / "particles.star").write_text(text.replace("rlnAngleTilt", "rlnOther"))


def cut_stack(folder):
    (folder / "particles.mrcs").write_bytes((folder / "particles.mrcs").read_bytes()[:-5000])


def with_nan(folder):
    with mrcfile.mmap(folder / "particles.mrcs", "r+") as mrc:
        mrc.data[41, 3, 3] = np.nan


@pytest.mark.parametrize(
    ("damage", "options", "message"),
    [
        (without_poses, {"poses": "keep"}, "particles.star: it has no poses"),
        (lambda folder: (folder / "particles.mrcs").unlink(), {}, "particles.mrcs is missing"),
        (cut_stack, {}, "particles.mrcs: it is too short"),
        (with_nan, {}, "particles.mrcs: image 42 has NaN"),
        (
            lambda f: write_mrc(f / "m.mrc", np.ones((20,) * 3), None),
            {"mask": "m.mrc"},
            "m.mrc: .* 20 x",
        ),
        (
            lambda f: write_mrc(f / "m.mrc", np.zeros((32,) * 3), 10),
            {"mask": "m.mrc"},
            "unlike a mask",
        ),
        (None, {"classes": 31}, "cannot bear 31 classes"),
        (None, {"diameter": 2000}, "--diameter"),
        (None, {"method": "best"}, "--method"),
        (None, {"symmetry": "Q2"}, "--symmetry"),
        (None, {"memory": "lots"}, "--memory"),
    ],
)
def test_bad_input_is_refused_before_the_long_work(
    two_states, tmp_path, monkeypatch, damage, options, message
):
    folder = shutil.copytree(two_states.star.parent, tmp_path / "set")
    monkeypatch.chdir(folder)
    if damage:
        damage(folder)
    stages = set()
    with pytest.raises(kindsort.InputError, match=message):
        kindsort.classify3d(
            "particles.star", "out", progress=lambda s, *_: stages.add(s), **options
        )
    assert stages <= {"Reading the particles"}
    assert not (folder / "out").exists()


def test_the_simulator_keeps_its_promises(command, tmp_path):
    write_mrc(tmp_path / "a.mrc", np.pad(np.ones((8, 6, 4)), ((8, 8), (9, 9), (10, 10))), 4.0)
    options = "--particles 900 --shares 2,1 --snr 0.5 --seed 4"
    for threads in (1, 2):
        line = ("simulate", "a.mrc", "a.mrc", "-o", threads, "--threads", threads, *options.split())
        assert command(*line, cwd=tmp_path).returncode == 0
    one, two = (mrcfile.read(tmp_path / name / "particles.mrcs") for name in "12")
    np.testing.assert_array_equal(one, two)
    inside = np.hypot(*np.indices((24, 24)) - 12) < 0.4 * 24
    assert one[:, inside].var() == pytest.approx(1.5, abs=0.06)
    states = pd.read_csv(tmp_path / "1" / "truth.csv").state
    assert (states == 1).mean() == pytest.approx(2 / 3, abs=0.05)


def test_a_2d_runs_table_is_not_taken_for_3d_poses(tmp_path):
    made = kindsort.simulate(tmp_path / "set", particles=100, box=32, snr=1)
    kindsort.classify2d(made.star, tmp_path / "views", classes=1)
    with pytest.raises(kindsort.InputError, match="no poses"):
        kindsort.classify3d(
            (tmp_path / "views/particles.star").rename(tmp_path / "set/copy.star"), poses="keep"
        )
    (tmp_path / "set/copy.star").rename(tmp_path / "views/particles.star")
    kindsort.select(tmp_path / "views", tmp_path / "set" / "2d.star", with_results=True)
    with pytest.raises(kindsort.InputError, match="no poses"):
        kindsort.classify3d(tmp_path / "set" / "2d.star", poses="keep")
    kindsort.select(tmp_path / "views" / "particles.star", tmp_path / "set" / "rows.star")
    assert kindsort.read_particles(tmp_path / "set" / "rows.star").angles_degrees is None
