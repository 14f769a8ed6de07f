"""Particle runs and LVQ models that version 0.1.0 wrote still open, and give the same values."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import starfile

import kindsort


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent, tmp_path / "stored"))


def particles_in(path):
    return starfile.read(path)["particles"]


def test_select_gives_the_input_rows_of_a_3d_class():
    chosen = kindsort.select("run_3d", "subset.star", classes=[2], ranges={"z1": (0.5, None)})
    wanted = pd.read_csv("run_3d/particles.csv").query("`class` == 2 and z1 >= 0.5").index
    assert chosen.rows.tolist() == wanted.tolist() and (len(chosen), chosen.total) == (46, 120)
    assert (pd.read_csv("set/truth.csv")["state"][wanted] == 2).all()
    given = particles_in("set/particles.star").loc[wanted].reset_index(drop=True)
    pd.testing.assert_frame_equal(particles_in("subset.star"), given)


def test_a_map_is_made_at_a_coordinate_of_a_3d_run():
    made, z1 = kindsort.map_at("run_3d", {"z1": 1}), pd.read_csv("run_3d/particles.csv").z1
    assert made.rows.tolist() == sorted((z1 - 1).abs().nsmallest(50).index)
    assert made.map.whole.shape == (16, 16, 16)


def test_select_gives_the_alignments_of_2d_classes():
    kindsort.select("run_2d", "subset.star", classes=[1, 3], min_probability=0.9, with_results=True)
    wanted = pd.read_csv("run_2d/particles.csv").query("`class` in (1, 3) and probability >= 0.9")
    rows = particles_in("subset.star")
    assert len(rows) == 55 and rows["rlnImageName"].tolist() == wanted["image"].tolist()
    assert rows["rlnClassNumber"].tolist() == wanted["class"].tolist()
    assert np.allclose(rows["rlnAnglePsi"], wanted["psi_degrees"], atol=0.01)
    assert not rows["rlnAngleTilt"].any()


@pytest.mark.parametrize("run", ["run_3d", "run_2d"])
def test_describe_finds_the_stack_through_the_run(run):
    found = kindsort.describe(f"{run}/particles.star")
    assert (found.particles, found.box, found.pixel_size_angstrom) == (120, 16, 20)
    assert found.contrast == "bright" and not found.missing_stacks


def test_a_2d_alignment_is_still_not_taken_for_3d_poses():
    kindsort.apply_lvq("run_2d/particles.star", "lvq_with_ctf", "labelled")
    for run in ("run_2d", "labelled"):
        with pytest.raises(kindsort.InputError, match="no poses"):
            kindsort.classify3d(f"{run}/particles.star", classes=2, poses="keep")


def test_an_lvq_model_gives_the_same_labels_and_may_replace_a_run():
    found = kindsort.apply_lvq("run_2d/particles.star", "lvq_with_ctf", "run_3d", overwrite=True)
    wanted = pd.read_csv("lvq_with_ctf/applied.csv")
    assert found.labels.astype(int).tolist() == wanted["label"].tolist()
    assert np.allclose(found.probabilities.max(1), wanted["probability"], atol=1e-3)
    assert pd.read_csv("run_3d/particles.csv")["class"].tolist() == wanted["class"].tolist()
