"""Poses from bare picks: symmetry axes, the whole command, and what it refuses."""

import json
from dataclasses import replace

import mrcfile
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import kindsort
from kindsort.engine import Engine
from kindsort.particles.class3d import molecules
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.io.mrc import write_mrc
from kindsort.particles.poses import start, starts
from kindsort.particles.poses.axes import on_axes
from kindsort.particles.poses.find import find_poses
from kindsort.particles.poses.sampling import distances_radians
from kindsort.particles.simulation.phantoms import phantom_maps
from kindsort.particles.simulation.simulator import simulated_particles

BOX = 20


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def share_of_true_gaps(truth, found):
    """The angle between two particles is the same in any frame and either hand."""
    rotations = (rotation_matrices(one.angles_degrees) for one in (truth, found))
    gaps = [distances_radians(one[1:], one[:-1], "C1") for one in rotations]
    return (np.degrees(np.abs(gaps[0] - gaps[1])) < 5).mean()


@pytest.fixture(scope="module", autouse=True)
def short_starts():
    """These sets are clear, and need little of the usual effort."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(start, "_STEPS", 40)
        patch.setattr(start, "_BATCH", 50)
        patch.setattr(starts, "_EFFORTS", (1,))
        patch.setattr(starts, "_STARTS_IN_ROUND", 3)
        yield


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("picks") / "set"
    options = {"particles": 300, "box": BOX, "snr": 10, "pose_error": 0, "seed": 5}
    return kindsort.simulate(folder, phantom="one-state", **options)


@pytest.fixture(scope="module")
def picks(made):
    """The same table, with the poses under labels that mean nothing."""
    path = made.star.with_name("picks.star")
    path.write_text(made.star.read_text().replace("rlnAngle", "rlnA").replace("rlnOrigin", "rlnO"))
    return path


def test_the_axes_of_a_rotated_ring_are_found():
    ring = phantom_maps("d7-one-state", 32)[0]
    matrix, middle = Rotation.random(random_state=1).as_matrix(), np.full(3, 16)
    askew = ndimage.affine_transform(ring, matrix, middle - matrix @ middle + (1, -1, 0.5))
    grid = Grid.for_band(32, 14, 1.5, "D7")
    found = grid.to_map(on_axes(grid, grid.from_map(askew), 0.7))
    # The twofolds leave a choice of 180 / 7 degrees about the sevenfold.
    turned = ndimage.rotate(np.pad(ring, (0, 1)), 180 / 7, (1, 2), reshape=False)[:-1, :-1, :-1]
    assert max(correlation(found, ring), correlation(found, turned)) > 0.97
    assert correlation(askew, ring) < 0.7


def test_bare_picks_give_the_true_poses_in_some_frame_and_hand(made, picks, tmp_path):
    states = kindsort.classify3d(picks, tmp_path / "run", classes=1)
    written = kindsort.read_particles(tmp_path / "run/particles.star")
    assert np.allclose(written.origins_pixels, states.particles.origins_pixels, atol=1e-3)
    assert share_of_true_gaps(kindsort.read_particles(made.star), written) > 0.9
    findings = json.loads((tmp_path / "run/run.json").read_text())["found"]
    assert findings["pose_search"]["agreeing_starts"] >= 2
    assert any("hand is arbitrary" in warning for warning in findings["warnings"])
    assert "Viewing directions" in states.report.read_text(encoding="utf-8")
    kindsort.select(tmp_path / "run", picks.with_name("own.star"))
    assert kindsort.read_particles(picks.with_name("own.star")).angles_degrees is None


def test_two_molecules_are_two_classes_even_if_a_collection_is_inverted(monkeypatch):
    monkeypatch.setattr(molecules, "_FEWEST_LEFT", 150)
    monkeypatch.setattr(starts, "_STARTS_IN_ROUND", 2)
    first, second = phantom_maps("one-state", 28)[0], np.zeros((28, 28, 28), np.float32)
    second[tuple(np.random.default_rng(0).integers(8, 21, (3, 25)))] = 1
    second = ndimage.gaussian_filter(second, 0.9)
    maps = [first, second * np.linalg.norm(first) / np.linalg.norm(second) / 2]
    particles, truth = simulated_particles(maps, 600, 10, shares=(2, 1), blemishes="merged", seed=1)
    particles.images[truth.optics_groups == 1] *= -1
    states = kindsort.classify3d(particles, poses="search")
    assert [len(one.maps) for one in states.molecules] == [1, 1]
    assert (states.classes == truth.classes).mean() > 0.95
    assert "2 separate molecules" in states.verdict
    assert any("inverted" in warning for warning in states.warnings)
    for number in (1, 2):
        rows = truth.classes == number
        assert share_of_true_gaps(truth[rows], states.particles[rows]) > 0.85


def test_lumps_without_a_hand_are_not_called_a_molecule():
    places = np.indices((BOX,) * 3).T / BOX - 0.5
    lump = ndimage.gaussian_filter(
        np.float32(np.linalg.norm(places / (3, 2, 1.2), axis=3) < 0.11), 0.7
    )
    particles, _ = simulated_particles([lump], 300, 10, seed=1)
    with Engine() as engine:
        assert "mirrored" in find_poses(engine, particles)[1].doubt


def test_a_reference_on_another_grid_gives_its_frame_and_the_hand_can_be_flipped(picks, tmp_path):
    width = BOX * kindsort.read_particles(picks).pixel_size_angstrom
    write_mrc(tmp_path / "map.mrc", 7 - phantom_maps("one-state", 32)[0], width / 32)
    states = kindsort.classify3d(picks, tmp_path / "run", classes=1, reference=tmp_path / "map.mrc")
    assert states.pose_search.in_reference_frame
    assert correlation(states.maps[0].whole, mrcfile.read(picks.with_name("state_001.mrc"))) > 0.9
    flipped = kindsort.classify3d(tmp_path / "run/particles.star", classes=1, flip_hand=True)
    inverted = np.roll(np.flip(states.maps[0].whole), 1, (0, 1, 2))
    assert correlation(flipped.maps[0].whole, inverted) > 0.99


def test_noise_is_no_molecule_even_with_a_reference(picks):
    noise = np.random.default_rng(0).standard_normal((300, BOX, BOX), np.float32)
    particles = replace(kindsort.read_particles(picks), images=noise)
    with pytest.raises(kindsort.InputError, match="no molecule was found"):
        kindsort.classify3d(particles, reference=phantom_maps("one-state", BOX)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"poses": "guess"}, "--poses"),
        ({"reference": np.eye(BOX)[None] * np.ones((BOX, 1, 1))}, "has its poses"),
        ({"poses": "search", "reference": np.ones((BOX,) * 3)}, "blank"),
        ({"poses": "search", "mask": np.ones((BOX,) * 3)}, "frame of its own"),
    ],
)
def test_options_that_cannot_be_met_are_refused(made, options, message):
    with pytest.raises(kindsort.InputError, match=message):
        kindsort.classify3d(made.star, **options)


@pytest.mark.parametrize(
    ("scores", "shapes", "confirmed"),
    [
        ((50, 49, 49), (0, 1, 2), False),
        ((50, 49, 30), (0, 0, 1), True),
        ((50, 35, 30), (0, 1, 2), True),
    ],
)
def test_a_references_map_must_be_found_again_or_far_outdo_the_rest(scores, shapes, confirmed):
    trials = [
        starts.Trial(None, np.full(4, score), np.eye(3)[[shape] * 4], np.zeros(4), False)
        for score, shape in zip(scores, shapes, strict=True)
    ]
    found = starts._compared(None, trials, references=1)
    assert found.from_reference and found.confirmed == confirmed
