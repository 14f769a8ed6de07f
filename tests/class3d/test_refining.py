"""Poses that came with the particles: mended where they are wrong, and else left alone."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import kindsort
from kindsort.engine import Engine
from kindsort.particles.class3d.comparison import RingComparison
from kindsort.particles.class3d.consensus import find_consensus
from kindsort.particles.class3d.fragments import cutting_gains
from kindsort.particles.class3d.misfits import find_misfits
from kindsort.particles.class3d.refining import corrected, with_coarse_poses_freed
from kindsort.particles.class3d.screening import screen
from kindsort.particles.data.geometry import rotation_matrices
from kindsort.particles.simulation.phantoms import phantom_maps


def errors_degrees(particles, truth):
    first, second = (rotation_matrices(one.angles_degrees) for one in (particles, truth))
    return np.degrees(np.arccos(np.clip((np.einsum("nab,nab->n", first, second) - 1) / 2, -1, 1)))


def test_strays_are_found_and_loose_poses_tightened(imaged):
    particles, truth = imaged(phantom_maps("one-state", 32), 1000, 2.0, blemishes="strays")
    unaligned = np.arange(1000) % 25 == 0
    particles.angles_degrees[unaligned] = particles.origins_pixels[unaligned] = 0
    states = kindsort.classify3d(particles)
    before, after = (errors_degrees(one, truth) for one in (particles, states.particles))
    assert (after[truth.strays] < 10).mean() > 0.7
    assert (states.kept & (after < 10))[unaligned].mean() > 0.7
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


@pytest.mark.parametrize(("fixed_shell", "moves"), [(12, True), (4, False)])
def test_refined_poses_move_only_if_the_band_holds_all_the_detail(imaged, fixed_shell, moves):
    particles, truth = imaged(
        [gaussian_filter(phantom_maps("one-state", 32)[0], 0.8)], 500, 0.5, refined=True
    )
    # As a refinement on a grid leaves them.
    particles = replace(particles, angles_degrees=np.round(particles.angles_degrees / 4) * 4)
    with Engine() as engine:
        consensus = find_consensus(screen(engine, particles, "C1", 16), diameter=None, max_shell=5)
        consensus = with_coarse_poses_freed(consensus, fixed_shell)
    assert consensus.state.nuisances.refined
    better = corrected(consensus.kept.particles, consensus.state.nuisances)
    assert (better is not None) == moves
    if moves:
        errors = [
            errors_degrees(one, truth[consensus.kept.rows])
            for one in (better, consensus.kept.particles)
        ]
        assert np.median(errors[0]) < np.median(errors[1])


def test_a_fragment_at_its_true_pose_gains_by_a_cut(imaged):
    particles, _ = imaged(phantom_maps("one-state", 32), 400, 4.0, pose_error=0)
    cut = np.arange(400) % 10 == 0
    particles.images[cut, :, 19:] = np.random.default_rng(0).standard_normal((40, 32, 13))
    with Engine() as engine:
        screened = screen(engine, particles, "C1", 16)
        state = find_consensus(screened, diameter=None, max_shell=None).state
        gains = cutting_gains(screened.usable, screened.usable, state)
    assert (gains[cut] > 2.5).mean() > 0.85 and (gains[~cut] > 2.5).mean() < 0.05


def test_a_strong_lump_that_matches_the_coarser_detail_is_a_misfit():
    rng, lumps = np.random.default_rng(0), np.arange(1000) < 80
    contrasts = np.where(lumps, np.array([[2, 2, 1.7, 1.4, 1, 0.5, 0.3, 0.2]]).T, 1)
    norm = np.outer([5, 30, 40, 70, 100, 50, 20, 5], np.ones(1000))
    cross = contrasts * norm + np.sqrt(norm) * rng.standard_normal(norm.shape)
    sizes, knots = np.full(8, 100), np.array([0, 1.5, 3, 5, 8, 12, 16, 20])
    power = cross**2 / norm + sizes[:, None]
    rings = RingComparison(cross, norm, power, sizes, knots, knots >= 5, np.ones(1000))
    aside = find_misfits(rings, np.zeros(1000, int)).reasons > 0
    assert aside[lumps].mean() > 0.95 and aside[~lumps].mean() < 0.01
