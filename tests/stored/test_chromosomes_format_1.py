"""Chromosome models, runs and corrections that version 0.1.0 wrote still open."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kindsort
from kindsort.chromosomes.simulate import normal_classes
from kindsort.chromosomes.spreads.simulate import simulate_spread

MODEL = "chromosomes.npz"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("chromosomes"), tmp_path / "stored"))


def test_a_model_gives_the_same_classes_and_may_replace_its_run():
    released = pd.read_csv("run_karyotype/chromosomes.csv")
    (cell,) = kindsort.karyotype("cell", "run_karyotype", model=MODEL, overwrite=True).cells
    assert cell.karyotype == "47,XY,+21"
    now = pd.read_csv("run_karyotype/chromosomes.csv")
    pd.testing.assert_frame_equal(now[released.columns], released, rtol=1e-3, atol=1e-3)


def test_a_model_can_be_updated():
    pd.read_csv("run_karyotype/chromosomes.csv")[["image", "label"]].to_csv("labels.csv")
    kindsort.train_chromosomes("labels.csv", "updated.npz", update=MODEL)
    with np.load(MODEL) as old, np.load("updated.npz") as new:
        name = "0.in_cell.networks.0.units.centres"
        assert len(new[name]) > len(old[name])
    assert kindsort.karyotype("cell", model="updated.npz").cells[0].karyotype == "47,XY,+21"


def test_corrections_apply():
    (cell,) = kindsort.karyotype("cell", model=MODEL, corrections="corrections.csv").cells
    assert (cell.karyotype, cell.needs_review) == ("47,X,+21,+22", False)


def test_a_model_reads_a_spread():
    picture, _ = simulate_spread(normal_classes(male=True), np.random.default_rng(1), crossing=0)
    assert kindsort.karyotype(picture, model=MODEL).cells[0].karyotype == "46,XY"
