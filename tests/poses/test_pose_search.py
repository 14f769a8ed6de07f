"""The search against given maps, on simulated particles whose poses are withheld."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from kindsort.engine import Engine
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.poses.sampling import (
    HALF_TURN,
    distances_radians,
    orientation_grid,
    unseen_share,
)
from kindsort.particles.poses.search import search_poses
from kindsort.particles.simulation.phantoms import phantom_maps
from kindsort.particles.simulation.simulator import simulated_particles

LIMITS = {"diameter": 0.75, "max_shell": 12}


def bare(particles):
    return replace(particles, angles_degrees=None, origins_pixels=0 * particles.origins_pixels)


def errors_degrees(matches, truth, symmetry="C1"):
    true = rotation_matrices(truth.angles_degrees)
    return np.degrees(distances_radians(matches.rotations, true, symmetry))


@pytest.fixture(scope="module")
def two_states():
    maps = phantom_maps("two-state", 32)
    return maps, *simulated_particles(maps, 260, 2.0, pose_error_degrees=0, seed=1)


@pytest.mark.parametrize("symmetry", ["C1", "D2", "O"])
def test_no_orientation_is_far_from_the_grid(symmetry):
    half = orientation_grid(0.3, symmetry, np.random.default_rng(0))
    anywhere = Rotation.random(100, 0).as_matrix()[:, None]
    distances = distances_radians(anywhere, np.concatenate([half, HALF_TURN * half]), symmetry)
    assert distances.min(1).max() < 0.3


def test_poses_and_states_are_found_whatever_the_maps_scale_and_box(two_states):
    _, particles, truth = two_states
    maps = [1e4 * one for one in phantom_maps("two-state", 40)]
    with Engine(1) as engine:
        matches = search_poses(engine, bare(particles), maps, **LIMITS)
    errors = errors_degrees(matches, truth)
    assert (errors < 6).mean() > 0.97
    assert 0.5 < np.median(errors) / np.median(matches.errors_degrees) < 2
    origins = matches.applied_to(bare(particles)).origins_pixels
    assert np.median(np.abs(origins - truth.origins_pixels)) < 0.15
    assert (matches.maps == truth.states).mean() > 0.9


def test_only_wrong_poses_gain_and_threads_change_nothing(two_states):
    maps, particles, truth = two_states
    dark = replace(particles, images=-particles.images)
    angles = dark.angles_degrees.copy()
    angles[:20] += (90, 40, 0)
    results = []
    for threads in (1, 2):
        with Engine(threads) as engine:
            given = replace(dark, angles_degrees=angles)
            results.append(search_poses(engine, given, [sum(maps)], trusted=dark, **LIMITS))
    assert all(map(np.array_equal, *results))
    assert (results[0].gains[:20] > 5).mean() > 0.9
    assert (results[0].gains[20:] == 0).mean() > 0.97
    assert (errors_degrees(results[0], truth) < 8).mean() > 0.97


def test_side_views_miss_nothing_and_a_cone_of_top_views_misses_a_cone():
    rot, psi, height = np.random.default_rng(0).random((3, 2000)) * [[360], [360], [1]]
    sides = rotation_matrices(np.stack([rot, 90 + 0 * rot, psi], 1))
    tops = rotation_matrices(np.stack([rot, 30 * height**0.5, psi], 1))
    assert unseen_share(sides, "C1") == 0
    assert unseen_share(tops, "C1") == pytest.approx(1 - np.sin(np.radians(30)), abs=0.06)
    assert unseen_share(tops, "O") < 0.05  # the threefolds lie 35 degrees off the planes
