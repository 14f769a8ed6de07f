"""Many states, regions, motions, sites and fine detail, in sets with known answers."""

import json

import mrcfile
import numpy as np
import pandas as pd
import pytest
from scipy import fft

import kindsort
from kindsort.learn.mixture import SufficientStatistics
from kindsort.particles.class3d import tuning
from kindsort.particles.class3d.combining import combined_states
from kindsort.particles.class3d.motions import motion_of, motion_within
from kindsort.particles.class3d.selection import judged
from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.simulation.phantoms import phantom_maps

from .shapes import bead, error


def seen(points):
    """Statistics of (n, q) points under unit noise."""
    readings = points + np.random.default_rng(0).standard_normal(points.shape)
    precision = np.eye(points.shape[1])[..., None] * np.ones(len(points))
    return SufficientStatistics(precision, readings.T.copy())


def test_fifty_states_in_a_lattice_are_not_taken_for_a_path():
    labels = np.random.default_rng(1).integers(50, size=10_000)
    selection = judged(seen(4.5 * (labels[:, None] >> np.arange(6) & 1)))
    assert (selection.kind, selection.classes) == ("discrete", 50)


@pytest.mark.parametrize(("count", "states"), [(4000, 2), (100_000, 3)])
def test_more_points_show_a_rarer_state(count, states):
    labels = np.random.default_rng(1).choice(3, count, p=[0.6, 0.3995, 0.0005])
    assert judged(seen(np.array([[0.0, 0], [5, 0], [0, 5.5]])[labels])).classes == states


@pytest.mark.parametrize("degrees", [360, 290])
def test_only_a_full_circle_is_closed(degrees):
    angles = np.radians(np.random.default_rng(1).uniform(0, degrees, 4000))
    motion = motion_of(judged(seen(6 * np.c_[np.cos(angles), np.sin(angles)])).explanation)
    turns = np.exp(1j * np.radians(degrees) * motion.coordinates)
    assert motion.closed == (degrees == 360)
    assert max(abs(np.mean(one * np.exp(-1j * angles))) for one in (turns, turns.conj())) > 0.95
    assert motion.length == pytest.approx(6 * np.radians(degrees), rel=0.1)


def test_a_flat_cloud_is_not_cut_into_states():
    assert judged(seen(np.random.default_rng(1).uniform(-6, 6, (5000, 2)))).kind == "continuous"


def test_a_motion_in_one_of_two_states_is_traced_there():
    rng = np.random.default_rng(1)
    moves, along = rng.random(5000) < 0.7, rng.uniform(-8, 8, 5000)
    selection = judged(seen(np.c_[along * moves, 7.0 * moves]))
    assert (selection.kind, selection.classes) == ("discrete", 2)
    found = selection.explanation
    coordinates = motion_within(found, found.probabilities.argmax(0)).coordinates
    assert np.mean(np.isfinite(coordinates) == moves) > 0.99
    assert abs(pd.Series(coordinates).corr(pd.Series(along))) > 0.95


@pytest.mark.parametrize(("same", "count"), [(True, 2), (False, 4)])
def test_two_sortings_combine_into_the_states_that_occur(same, count):
    rng = np.random.default_rng(1)
    signs = rng.choice([-1, 1], (2, 4000))[[0, 1 - same]]
    first = 1 / (1 + np.exp(-2.6 * (1.3 * signs + rng.standard_normal(signs.shape))))
    joint = combined_states(*(np.stack([p, 1 - p]) for p in first))
    assert len(joint) == count
    if same:  # the evidence adds up: 9.7% are wrong in each, and 3.3% in both
        assert np.mean(joint.argmax(0) != (signs[0] < 0)) < 0.045


@pytest.fixture(scope="module")
def ligand_run(tmp_path_factory):
    """A head that turns, and a ligand in 30%: the run's folder, its result, and the truth."""
    folder, maps = tmp_path_factory.mktemp("ligand"), phantom_maps("motion", 32)
    maps += [one + 0.6 * maps[0].max() * bead(32, (7, -3, -7)) for one in maps]
    for number, volume in enumerate(maps):
        mrcfile.write(folder / f"{number}.mrc", volume, voxel_size=10)
    files, shares = [folder / f"{k}.mrc" for k in range(32)], [7] * 16 + [3] * 16
    made = kindsort.simulate(folder / "set", files, particles=2000, snr=1.5, shares=shares)
    return folder / "run", kindsort.classify3d(made.star, folder / "run"), made.states - 1, maps


def test_the_classes_follow_the_states_and_not_the_motion(ligand_run):
    run, states, truth, _ = ligand_run
    assert "2 states" in states.verdict
    assert "and a motion" in states.verdict
    assert error(states, truth // 16) < 0.05
    table, regions = pd.read_csv(run / "particles.csv"), pd.read_csv(run / "regions.csv")
    assert abs(table.motion1.corr(pd.Series(truth % 16))) > 0.9
    assert np.mean(table.region2 - 1 == truth // 16) > 0.95
    assert regions.occupancy[1] == pytest.approx(np.mean(truth >= 16), abs=0.02)
    # An even lump with the second and third moments of a Gaussian of 15 A has 63,400 cubic A.
    assert regions.size_kda[1] == pytest.approx(63.4 * 0.81, rel=0.25)
    mask = mrcfile.read(run / "region2_mask.mrc")
    assert mask[16 - 7, 16 - 3, 16 + 7] > 0.9
    assert mask.mean() < 0.03
    points = json.loads((run / "run.json").read_text())["found"]["regions"][0]["points"]
    assert len(list(run.glob("motion1_*.mrc"))) == len(points) >= 5


def test_the_map_at_a_coordinate_is_that_state_of_the_motion(ligand_run, command, tmp_path):
    run, _, truth, maps = ligand_run
    made = kindsort.map_at(run, {"motion1": 0.15, "region2": 1})
    step = int(np.median(truth[made.rows]))
    fits = [np.corrcoef(made.map.whole.ravel(), one.ravel())[0, 1] for one in maps]
    assert abs(np.argmax(fits) - step) <= 1
    assert made.ranges["motion1"][0] < 0.15 < made.ranges["motion1"][1]
    line = "map-at", run, "--at", "motion1=0.15", "--at", "region2=1", "-o", tmp_path / "map.mrc"
    assert command(*line).returncode == 0
    np.testing.assert_array_equal(mrcfile.read(tmp_path / "map.mrc"), made.map.whole)
    for place, output, message in (
        ({"motion1": 0.5}, tmp_path / "map.mrc", "--overwrite"),
        ({"motion7": 0.5}, None, "no column motion7"),
        ({"z1": 9}, None, "too few particles lie near z1 = 9"),
        ({"class": 5}, None, "too few particles"),
    ):
        with pytest.raises(kindsort.InputError, match=message):
            kindsort.map_at(run, place, output)


def test_a_mask_on_one_subunit_sorts_every_site(tmp_path):
    places = np.random.default_rng(0).uniform((2, 2, -6), (8, 8, 6), (8, 3))
    body = sum(bead(32, turn @ place) for place in places for turn in point_group("C4"))
    beads = np.array([1.5 * bead(32, turn @ (9, 0, 5)) for turn in point_group("C4")])
    filled = np.arange(16)[:, None] >> np.arange(4) & 1
    files = [tmp_path / f"{state}.mrc" for state in range(16)]
    for file, own in zip(files, filled, strict=True):
        mrcfile.write(file, (body + np.tensordot(own, beads, 1)).astype("f4"), voxel_size=10)
    made = kindsort.simulate(tmp_path / "set", files, particles=400, snr=1.5)
    states = kindsort.classify3d(made.star, tmp_path / "run", symmetry="C4", mask=beads[0] > 0.005)
    truth, table = filled[made.states - 1], pd.read_csv(tmp_path / "run/particles.csv")
    assert table.site.tolist() == [1, 2, 3, 4] * 400
    assert error(states, truth.ravel()) < 0.03
    assert np.mean(table.occupied_sites[::4] == truth.sum(1)) > 0.9
    # The written poses bring each occupied site into the mask.
    full = kindsort.map_at(tmp_path / "run", {"region1": 2}).map.whole
    assert np.vdot(full, beads[0]) > 1.3 * np.vdot(full, beads[1])
    assert len(kindsort.select(tmp_path / "run", tmp_path / "all.star")) == states.kept.sum()


@pytest.fixture(scope="module")
def fine_set(imaged):
    """Two states that are alike out to 30 Fourier pixels, and a mask around where they differ."""
    rng, shells = np.random.default_rng(0), fft.ifftshift(distance_from_centre(96, 3))[..., :49]

    def grain(low, high):
        noise = fft.rfftn(rng.standard_normal((96,) * 3, np.float32))
        return fft.irfftn(noise * ((low < shells) & (shells < high)))

    body, place = phantom_maps("one-state", 96)[0], bead(96, (14, -8, 6), 4)
    body *= 1 + 2 * grain(0, 48)
    change = 0.7 * body.max() * place * grain(38, 44)
    maps = [body + change, body - change]
    return *imaged(maps, 1200, 0.25, pose_error=0.3), place > 0.02


@pytest.mark.parametrize("masked", [False, True])
def test_states_that_differ_only_in_fine_detail_are_found(fine_set, masked, monkeypatch):
    monkeypatch.setattr(tuning, "PARTICLES_FOR_HOTSPOTS", 1000)  # fewer than all
    particles, truth, mask = fine_set
    states = kindsort.classify3d(particles, mask=mask if masked else None)
    assert (states.kind, states.sorting.real_components) == ("discrete", 0)
    assert error(states, truth.states) < 0.1
    assert states.regions[0].mask.on(96)[48 + 6, 48 - 8, 48 + 14] > 0.9
