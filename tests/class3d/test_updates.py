"""The model's updates, against cases worked by hand."""

from dataclasses import replace

import numpy as np
import pytest

from kindsort.engine import Engine
from kindsort.learn.mixture import Mixture, SufficientStatistics
from kindsort.particles.class3d.chunks import prepared
from kindsort.particles.class3d.nuisance import Nuisances, eliminate
from kindsort.particles.class3d.outline import Outline
from kindsort.particles.class3d.state import ModelState, Scored
from kindsort.particles.class3d.terms import CONTRAST, ROTATION, SHIFT, TERM_ROWS
from kindsort.particles.class3d.updates import (
    fit_consensus,
    score,
    update_coordinates,
    update_volumes,
)
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.simulation.phantoms import phantom_maps


def blank_state(count, box=16, max_shell=4):
    grid = Grid.for_band(box, max_shell, 1.5)
    return ModelState.blank(Outline(grid, grid.sphere(), 0.7, False), count, max_shell)


def test_a_nuisance_is_integrated_out():
    # One reading y = 3 = a + 2 z + noise, with a ~ N(0, 1): as y = 2 z + noise of variance 2.
    equations = np.array([[1.0, 2, 3], [2, 4, 6]])[..., None]
    reduced, slopes = eliminate(equations, np.zeros((1, 1)), np.ones(1))
    np.testing.assert_allclose(reduced[0, :, 0], [2 * 2 / 2, 2 * 3 / 2])
    np.testing.assert_allclose(slopes[0, :, 0], [2 / 2, 3 / 2])  # a = (3 - 2 z) / 2


def test_prior_variances_are_the_scatter_beyond_the_noise():
    # Each nuisance is read with precision 4, as +1 or -1: a variance of 1, of which 1/4 is noise.
    matrices = np.repeat(4 * np.eye(TERM_ROWS)[..., None], 2, 2)
    sides = np.broadcast_to([4.0, -4.0], (TERM_ROWS, 1, 2))
    learned = Nuisances.none(2).with_priors_from(np.concatenate([matrices, sides], 1))
    np.testing.assert_allclose(learned.variances, 0.75)
    assert learned.angle_error_degrees == pytest.approx(np.degrees(1.5))


def test_contrasts_keep_a_mean_of_one_and_refined_poses_stay():
    slopes = np.ones((TERM_ROWS, 1, 2)) * [0, 2]
    values = replace(Nuisances.none(2), refined=True).updated(slopes, np.zeros((0, 2))).values
    np.testing.assert_allclose(values[CONTRAST], [-0.5, 0.5])  # 1 and 3, over their mean
    assert not values[SHIFT].any()
    assert not values[ROTATION].any()


def test_coordinates_are_whitened_and_the_mean_takes_their_centre():
    # With precision 1 and a prior N(0, 1), scores of 6 and -2 give z = 3 and -1, each +- 1/2.
    state = blank_state(2)
    volume = np.ones_like(state.mean)
    state = replace(state, components=volume[None], coordinates=np.array([[1.0, -1.0]]))
    statistics = SufficientStatistics(np.ones((1, 1, 2)), np.array([[6.0, -2.0]]))
    posterior = Mixture(np.zeros((1, 1)), np.ones(1), np.eye(1)).posterior(statistics)
    after = update_coordinates(Scored(state, statistics, np.zeros((TERM_ROWS, 2, 2))), posterior)
    np.testing.assert_allclose(after.coordinates, [[1, -1]])
    np.testing.assert_allclose(after.mean, 1 * volume)
    np.testing.assert_allclose(after.components[0], 2 * volume)
    # The Onsager term is the mean slope of the new coordinate by the score: (1/2) / 2.
    np.testing.assert_allclose(after.onsager[0], 0.25 * volume)
    assert not state.mean.any()


def test_the_onsager_correction_leaves_nothing_of_a_particles_own_noise(imaged):
    particles, _ = imaged(phantom_maps("one-state", 24), 600, 0.3, pose_error=0)
    with Engine() as engine:
        data = prepared(engine, particles, 8).data
        state = fit_consensus(data, blank_state(600, 24, 8))
        state = replace(state, support=state.grid.sphere(0.35))
        state = state.with_guesses(np.random.default_rng(0).standard_normal((1, 600)))
        state, responses = update_volumes(data, state)
        plain, corrected = (
            np.mean(score(data, state, given).statistics.score * state.coordinates)
            for given in (None, responses)
        )
    assert abs(corrected) < 0.25 * plain
