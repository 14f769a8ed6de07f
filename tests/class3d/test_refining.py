"""Poses that came with the particles: mended where they are wrong, and else left alone."""

import numpy as np

import kindsort
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.simulation.phantoms import phantom_maps


def errors_degrees(particles, truth):
    first, second = (rotation_matrices(one.angles_degrees) for one in (particles, truth))
    return np.degrees(np.arccos(np.clip((np.einsum("nab,nab->n", first, second) - 1) / 2, -1, 1)))


def test_strays_are_found_and_loose_poses_tightened(imaged):
    particles, truth = imaged(phantom_maps("one-state", 32), 1000, 2.0, blemishes="strays")
    states = kindsort.classify3d(particles)
    before, after = (errors_degrees(one, truth) for one in (particles, states.particles))
    assert (after[truth.strays] < 10).mean() > 0.6
    assert np.median(after) < 0.7 * np.median(before)
    shifts = [
        np.abs(one.origins_pixels - truth.origins_pixels) for one in (particles, states.particles)
    ]
    assert np.median(shifts[1]) < 0.8 * np.median(shifts[0])
    kept = kindsort.classify3d(particles, poses="keep")
    assert not kept.new_poses
    assert kept.kept[truth.strays].mean() < states.kept[truth.strays].mean() / 2


def test_exact_poses_stay_as_given(imaged):
    particles, _ = imaged(phantom_maps("one-state", 32), 600, 0.5, pose_error=0)
    states = kindsort.classify3d(particles)
    assert not states.new_poses
    np.testing.assert_array_equal(states.particles.angles_degrees, particles.angles_degrees)
