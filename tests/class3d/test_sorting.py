"""What the 3D methods find in sets with known answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

import kindsort
from kindsort.engine import Engine
from kindsort.particles.class3d.bootstrap import Bootstrap
from kindsort.particles.class3d.chunks import prepared
from kindsort.particles.class3d.search import threshold
from kindsort.particles.data.geometry import distance_from_centre, euler_angles, rotation_matrices
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.simulation.phantoms import phantom_maps

from .shapes import bead, error


def test_two_states_are_found_with_honest_probabilities(two_states, sorted_two):
    wrong = two_states.error(sorted_two.classes)
    assert (sorted_two.kind, len(sorted_two.maps)) == ("discrete", 2)
    assert 0 < wrong < 0.08
    assert sorted_two.expected_error == pytest.approx(wrong, abs=0.02)
    assert sorted_two.sorting.angle_error_degrees == pytest.approx(3, abs=0.7)


def test_the_eigenvolume_is_the_difference_between_the_states(two_states, sorted_two):
    truth, found = np.subtract(*two_states.maps), sorted_two.eigenvolume(0)
    assert abs(np.corrcoef(truth.ravel(), found.ravel())[0, 1]) > 0.8
    # Along the first coordinate, the mean map turns into each class's map.
    step = np.subtract(*[sorted_two.coordinates[sorted_two.classes == k, 0].mean() for k in (1, 2)])
    change = sorted_two.maps[0].whole - sorted_two.maps[1].whole
    assert np.vdot(change, found) / np.vdot(found, found) == pytest.approx(step, rel=0.35)
    assert np.corrcoef(sorted_two.variance_map().ravel(), found.ravel() ** 2)[0, 1] > 0.9


@pytest.mark.parametrize(("snr", "pose_error"), [(0.2, 3), (3, 6)])
def test_pose_errors_and_contrast_do_not_pass_for_states(imaged, snr, pose_error):
    particles, _ = imaged(phantom_maps("one-state", 32), 1000, snr, pose_error=pose_error)
    states = kindsort.classify3d(particles)
    assert (states.kind, set(states.classes)) == ("one", {1})


def test_a_motion_is_called_continuous_and_put_in_order(imaged):
    particles, truth = imaged(phantom_maps("motion", 32), 2000, 0.8)
    states = kindsort.classify3d(particles)
    assert states.kind == "continuous"
    assert abs(spearmanr(states.coordinates[:, 0], truth.states).statistic) > 0.9


def test_three_states_in_an_odd_box_of_dark_unnormalised_images(imaged):
    particles, truth = imaged(phantom_maps("three-state", 33), 1500, 1.0)
    scales = np.random.default_rng(0).lognormal(0, 0.3, (1500, 1, 1)).astype(np.float32)
    images = 50 - scales * particles.images
    images[7] = 50
    states = kindsort.classify3d(replace(particles, images=images))
    assert (states.dark, len(states.maps)) == (True, 3)
    assert error(states, truth.states) < 0.06
    assert states.mean_map.max() > -3 * states.mean_map.min()


def test_threads_change_nothing_and_seeds_next_to_nothing(two_states, sorted_two):
    for threads in (1, 3):
        again = kindsort.classify3d(two_states.star, threads=threads, cache="none")
        np.testing.assert_array_equal(again.probabilities, sorted_two.probabilities)
    assert (kindsort.classify3d(two_states.star, seed=5).classes == again.classes).mean() > 0.98


def test_states_that_prefer_different_views_are_still_sorted_by_structure(imaged):
    def by_view(truth):
        odds = np.where(np.abs(truth.angles_degrees[:, 1] - 90) < 30, 0.8, 0.15)
        return replace(truth, states=(np.random.default_rng(0).random(len(odds)) < odds) * 1)

    particles, truth = imaged(phantom_maps("two-state", 32), 1500, 0.6, alter=by_view)
    assert error(kindsort.classify3d(particles), truth.states) < 0.05


def test_a_mask_picks_its_own_region_over_a_stronger_one(imaged):
    body = phantom_maps("one-state", 32)[0]
    strong, weak = bead(32, (7, 5, 4), 2) * body.max(), bead(32, (-6, -5, -6)) * body.max()
    particles, truth = imaged([body, body + strong, body + weak, body + strong + weak], 1500, 1.0)
    states = kindsort.classify3d(
        particles, mask=bead(32, (-6, -5, -6)) > 0.003 * weak.max() / body.max()
    )
    assert len(states.maps) == 2
    assert error(states, truth.states // 2) < 0.1


def test_classes_asked_for_beyond_the_states_are_filled_and_called_so(two_states):
    states = kindsort.classify3d(two_states.star, classes=6)
    assert len(states.sizes) == 6
    assert states.sizes.min() >= 10
    assert "show 2 states" in states.verdict


@pytest.fixture(scope="module")
def ring():
    """A C4 molecule, and the beads that bind to its four sites."""
    places = np.random.default_rng(0).uniform((2, 2, -6), (8, 8, 6), (8, 3))
    body = sum(bead(32, turn @ place) for place in places for turn in point_group("C4"))
    return body, [1.5 * bead(32, turn @ (9, 0, 5)) for turn in point_group("C4")]


def test_symmetry_is_imposed_and_a_wrong_one_refused(imaged, ring):
    body, sites = ring
    particles, truth = imaged([body, body + 0.6 * sum(sites)], 600, 0.4)
    states = kindsort.classify3d(particles, symmetry="c4")
    assert error(states, truth.states) < 0.08
    whole = states.maps[0].whole[1:, 1:, 1:]
    assert np.corrcoef(whole.ravel(), np.rot90(whole, axes=(1, 2)).ravel())[0, 1] > 0.999
    with pytest.raises(kindsort.InputError, match="does not have C3 symmetry"):
        kindsort.classify3d(particles, symmetry="C3")


def test_symmetry_expansion_sorts_one_site_and_invents_nothing(imaged, ring):
    body, sites = ring

    def expanded(particles):
        copies = particles[np.repeat(np.arange(len(particles)), 4)]
        turns = np.tile(point_group("C4"), (len(particles), 1, 1))
        angles = euler_angles(rotation_matrices(copies.angles_degrees) @ turns)
        return replace(copies, angles_degrees=angles)

    assert kindsort.classify3d(expanded(imaged([body], 400, 0.5)[0])).kind == "one"
    particles, _ = imaged([body + sites[0]], 400, 1.5)
    states = kindsort.classify3d(expanded(particles), mask=bead(32, (9, 0, 5)) > 0.003, classes=2)
    assert error(states, np.tile([1, 0, 0, 0], 400)) < 0.05


def test_the_published_method_sorts_clear_states(imaged):
    particles, truth = imaged(phantom_maps("two-state", 32), 1000, 2.0, pose_error=1)
    states = kindsort.classify3d(particles, method="bootstrap", volumes=200, resolution=45)
    assert len(states.maps) == 2
    assert error(states, truth.states) < 0.05


def test_bootstrap_eigenvolumes_approach_the_limit(imaged):
    particles, _ = imaged(phantom_maps("two-state", 24), 300, 3.0, pose_error=0)
    grid = Grid.for_band(24, 6, 1.5)
    mask = np.fft.ifftshift(distance_from_centre(grid.size, 3) < 0.3 * grid.size).astype("f4")
    with Engine() as engine:
        bootstrap = Bootstrap(prepared(engine, particles, 6).data, grid, 4, mask)
        covariance = bootstrap.limit()
        limit = covariance.volumes(covariance.eigenvectors(0)[1][:1])[0]
        drawn = [bootstrap.eigenvolumes(draws, 1, seed=0)[0][0] for draws in (16, 160, 1600)]
    sines = [np.sqrt(1 - np.corrcoef(limit.ravel(), volume.ravel())[0, 1] ** 2) for volume in drawn]
    assert sines[2] < 0.6 * sines[1] < 0.36 * sines[0]
    assert sines[2] < 0.15
    assert np.linalg.norm(drawn[2]) == pytest.approx(np.linalg.norm(limit), rel=0.1)


def test_a_few_contaminated_images_make_no_classes(imaged):
    particles, truth = imaged(phantom_maps("two-state", 32), 1500, 0.5)
    for index, place in enumerate(np.random.default_rng(0).uniform(-10, 10, (15, 2))):
        particles.images[100 * index] += 5 * bead(32, (*place, 0), 4)[16]
    states = kindsort.classify3d(particles)
    assert len(states.maps) == 2
    assert error(states, truth.states) < 0.06


def test_rows_listed_twice_make_no_classes(imaged):
    particles, _ = imaged(phantom_maps("one-state", 32), 800, 0.3)
    states = kindsort.classify3d(particles[np.r_[:800, :200]])
    assert states.kind == "one"
    np.testing.assert_array_equal(states.coordinates[800:], states.coordinates[:200])


def test_what_cannot_be_sorted_or_written_is_refused(imaged, tmp_path):
    particles, _ = imaged(phantom_maps("one-state", 32), 200, 0.3)
    for given, output, message in (
        (replace(particles, ctf=None), None, "--no-ctf"),
        (replace(particles, images=0 * particles.images), None, "blank"),
        (particles[:150], tmp_path / "out", "no table"),
    ):
        with pytest.raises(kindsort.InputError, match=message):
            kindsort.classify3d(given, output)


@pytest.mark.parametrize("phantom", ["one-state", "two-state"])
@pytest.mark.parametrize("processing", ["masked", "low-passed"])
def test_earlier_processing_of_the_images_changes_no_verdict(imaged, phantom, processing):
    maps = phantom_maps(phantom, 32)
    particles, _ = imaged(maps, 1200, 0.6)
    if processing == "masked":
        images = particles.images * (distance_from_centre(32, 2) < 13)
    else:
        disc = half_disc(32, 11)
        images = disc.inverse(disc.transform(particles.images))
    assert len(kindsort.classify3d(replace(particles, images=images)).maps) == len(maps)


def with_share(share):
    return lambda truth: replace(
        truth, states=(np.arange(len(truth.states)) * share % 1 < share) * 1
    )


def test_a_state_far_from_the_mean_is_not_split(imaged):
    body = phantom_maps("one-state", 32)[0]
    particles, truth = imaged([body, body * (np.arange(32) > 14)], 1500, 2.0, alter=with_share(0.2))
    states = kindsort.classify3d(particles)
    assert (len(states.maps), error(states, truth.states)) == (2, 0)


def test_a_rare_state_is_found_below_the_searchs_threshold(imaged):
    particles, truth = imaged(phantom_maps("two-state", 32), 3000, 0.3, alter=with_share(0.04))
    states = kindsort.classify3d(particles)
    assert states.sorting.eigenvalues[0] < threshold(3000)
    assert len(states.maps) == 2
    assert error(states, truth.states) < 0.015
