"""Each blemish is measured in the images that the simulator draws."""

from dataclasses import replace

import mrcfile
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import kindsort
from kindsort.engine import Engine
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.projector import Projector
from kindsort.particles.preprocess.duplicates import find_duplicates
from kindsort.particles.simulation.phantoms import phantom_maps
from kindsort.particles.simulation.simulator import simulated_particles

BOX = 32
MAPS = phantom_maps("one-state", BOX)
DISC = half_disc(BOX, 15)
RADIUS = np.hypot(*np.indices((BOX, BOX)) - BOX // 2)


def made(blemishes, count=400, snr=1.0, **options):
    return simulated_particles(MAPS, count, snr, blemishes=blemishes, seed=5, **options)


def expected(particles, maps=MAPS):
    """What the table and the map predict of each image."""
    poses = particles.angles_degrees, particles.origins_pixels
    return Projector(maps, 10.0).images(np.zeros(len(particles), int), *poses, particles.ctf)


def fits(particles, maps=MAPS):
    ours, theirs = (
        x[:, RADIUS < 13] - x[:, RADIUS < 13].mean(1, keepdims=True)
        for x in (particles.images, expected(particles, maps))
    )
    return (ours * theirs).sum(1) / np.sqrt((ours**2).sum(1) * (theirs**2).sum(1))


def pose_errors(truth, group="C1"):
    true, given = (
        Rotation.from_euler("ZYZ", angles, degrees=True)
        for angles in (truth.angles_degrees, truth.given_angles_degrees)
    )
    mates = Rotation.create_group(group)
    return np.degrees(np.min([(true.inv() * mate * given).magnitude() for mate in mates], axis=0))


def power(images):
    return np.abs(DISC.transform(images)) ** 2


def test_fields_show_the_molecule_at_the_given_pose_and_strength():
    particles, truth = made("views", snr=0.5, pose_error_degrees=0)
    assert fits(particles).mean() == pytest.approx(np.sqrt(0.5 / 1.5), abs=0.03)
    assert pose_errors(truth).max() < 1e-3
    # An even spread would put 17% of the tilts there.
    assert (np.abs(truth.angles_degrees[:, 1] - 80) < 10).mean() > 0.4


def test_neighbours_reach_into_the_rim_and_leave_the_middle():
    particles, _ = made("neighbours", snr=1e3, pose_error_degrees=0)
    model = expected(particles)
    middle = [x[:, RADIUS < 6] for x in (particles.images, model)]
    assert np.median([np.corrcoef(*pair)[0, 1] for pair in zip(*middle, strict=True)]) > 0.99
    rim, model_rim = (
        x[:, RADIUS > 14].var(1) / x[:, RADIUS < 6].var(1) for x in (particles.images, model)
    )
    assert np.median(rim) > 10 * np.median(model_rim)


def test_ice_shows_thon_rings_and_gradients():
    particles, _ = made("ice", snr=1e-6, pixel_size_angstrom=7.0)
    squared = particles.ctf.evaluate(DISC.kx / 224, DISC.ky / 224) ** 2
    noise, outer = power(particles.images), DISC.shell > 5
    assert noise[outer & (squared > 0.8)].mean() > 1.4 * noise[outer & (squared < 0.2)].mean()
    assert noise[:, DISC.shell == 1].mean() > 3 * noise[:, outer].mean()


def test_uneven_optics_go_by_micrograph_and_stay_out_of_the_table():
    spreads = []
    for blemishes in ("optics", "none"):
        particles, _ = made(blemishes, 1600, 0.3, pose_error_degrees=0)
        model = expected(particles)
        contrasts = (particles.images * model).sum((1, 2)) / (model**2).sum((1, 2))
        spreads.append(np.log(ndimage.mean(contrasts, particles.micrographs, range(8))).std())
        assert not particles.ctf.b_factor_angstrom2.any()
    assert spreads[0] > 0.08 > 0.03 > spreads[1]


def test_the_merged_collection_is_larger_and_has_other_noise():
    particles, _ = made("merged", snr=1e3, pose_error_degrees=0)
    grid = np.indices((BOX,) * 3) - BOX // 2
    larger = [ndimage.map_coordinates(MAPS[0], grid / 1.015 + BOX // 2, order=5)]
    gains = fits(particles, larger) > fits(particles)
    assert (gains == particles.optics_groups).mean() > 0.9
    assert particles.ctf.voltage_kv[[0, -1]].tolist() == [300, 200]
    assert particles.magnifications is None
    noise = power(made("merged", snr=1e-6)[0].images)
    slopes = [
        h[:, DISC.shell > 12].mean() / h[:, DISC.shell == 4].mean() for h in np.split(noise, 2)
    ]
    assert slopes == pytest.approx([1, 0.4], abs=0.1)


def test_junk_and_strays_fit_worse_than_molecules_but_better_than_chance():
    particles, truth = made("junk,strays", 600)
    fit, lost = fits(particles), (truth.classes == 0) | truth.strays
    assert (truth.classes == 0).mean() == pytest.approx(0.15, abs=0.04)
    assert set(truth.junk) == {0, 1, 2, 3, 4}
    assert np.quantile(fit[lost], 0.9) < np.median(fit[~lost])
    anyhow = replace(particles, angles_degrees=particles.angles_degrees[::-1])
    assert (fit > fits(anyhow))[lost].mean() > 0.8
    assert pose_errors(truth)[truth.strays].min() > 15


def test_hot_pixels_and_second_picks_are_where_the_truth_says():
    particles, truth = made("hot,twice", snr=0.1)
    assert ((particles.images.max((1, 2)) > 8) == truth.hot).mean() > 0.99
    assert truth.hot.mean() == pytest.approx(0.05, abs=0.03)
    assert (truth.originals != np.arange(400)).sum() == 20
    with Engine(1) as engine:
        np.testing.assert_array_equal(find_duplicates(engine, particles), truth.originals)
    assert fits(particles)[-20:].mean() > 0.8 * fits(particles).mean()


def test_refined_poses_forget_their_start_and_follow_the_noise():
    runs = [made("none", 200, 0.3, refine_poses=True, pose_error_degrees=e) for e in (0, 5)]
    (particles, exact), (_, rough) = runs
    between = pose_errors(replace(exact, angles_degrees=rough.given_angles_degrees))
    assert np.median(between) < 0.2 * np.median(pose_errors(exact)) < 1
    true = replace(
        particles, angles_degrees=exact.angles_degrees, origins_pixels=exact.origins_pixels
    )
    assert (fits(particles) > fits(true)).mean() > 0.8


def test_the_double_ring_has_its_symmetry_and_strays_are_not_its_mates():
    maps = phantom_maps("d7-two-state", 41)
    for volume in (ndimage.gaussian_filter(one, 1) for one in maps):
        seventh = ndimage.rotate(volume, 360 / 7, (1, 2), reshape=False, order=5)
        for mate in (seventh, volume[::-1, ::-1]):
            assert np.linalg.norm(mate - volume) < 0.02 * np.linalg.norm(volume)
    assert np.linalg.norm(maps[1] - maps[0]) > 0.1 * np.linalg.norm(maps[0])
    _, truth = simulated_particles(maps, 400, 0.3, blemishes="strays", refine_poses=True)
    errors = pose_errors(truth, "D7")
    assert errors[truth.strays].min() > 8 > errors[~truth.strays].max()


def test_the_command_writes_the_blemishes_and_their_truth(command, tmp_path):
    mrcfile.write(tmp_path / "map.mrc", MAPS[0], voxel_size=10.0)
    line = "simulate map.mrc -o set --particles 400 --snr 1 --seed 5 --blemishes all --refine-poses"
    assert command(*line.split(), cwd=tmp_path).returncode == 0
    read = kindsort.read_particles(tmp_path / "set" / "particles.star")
    particles, truth = made("all", refine_poses=True)
    np.testing.assert_allclose(read.read(), particles.images, atol=1e-4)
    np.testing.assert_allclose(read.origins_pixels, particles.origins_pixels, atol=5e-3)
    np.testing.assert_array_equal(read.ctf.voltage_kv, truth.ctf.voltage_kv)
    table = pd.read_csv(tmp_path / "set" / "truth.csv")
    assert ((table.state == 0) == table.junk.notna()).all() and (table.state == 0).any()
    np.testing.assert_array_equal(table.stray, truth.strays)
    np.testing.assert_array_equal(table.copy_of.fillna(table.image), table.image[truth.originals])


def test_class_0_is_right_only_for_junk(tmp_path):
    made = kindsort.simulate(tmp_path / "set", particles=100, box=16, blemishes=["junk"])
    assert made.error(np.array([0, 2, 1])[made.states]) == 0
    junk_as_a_state = np.array([3, 1, 2])[made.states]
    assert made.error(junk_as_a_state) == pytest.approx((made.states == 0).mean())


@pytest.mark.parametrize(
    "options, message",
    [({"blemishes": "ice,frost"}, "frost"), ({"views": 3, "refine_poses": True}, "no poses")],
)
def test_bad_options_are_refused(options, message, tmp_path):
    with pytest.raises(kindsort.InputError, match=message):
        kindsort.simulate(tmp_path / "set", **options)
