"""What keeps a blemish from passing for a state, each part by itself."""

from dataclasses import replace

import numpy as np
import pytest

from kindsort.engine import Engine
from kindsort.learn.mixture import Mixture, SufficientStatistics
from kindsort.learn.shrinkage import shrunk_means
from kindsort.particles.class3d.consensus import find_consensus
from kindsort.particles.class3d.replication import repeated_directions
from kindsort.particles.class3d.screening import screen
from kindsort.particles.class3d.selection import Explanation, distinct, judged
from kindsort.particles.class3d.updates import refine, update_coordinates
from kindsort.particles.preprocess.bad_pixels import mended
from kindsort.particles.simulation.experiment import Experiment
from kindsort.particles.simulation.phantoms import phantom_maps


def test_only_a_real_component_repeats(imaged):
    particles, truth = imaged(phantom_maps("two-state", 32), 1200, 0.6)
    noise = np.random.default_rng(0).standard_normal(1200)
    with Engine() as engine:
        screened = screen(engine, particles, "C1", 16)
        consensus = find_consensus(screened, diameter=None, max_shell=None)
        kept = consensus.kept
        state = consensus.state.with_guesses(np.stack([truth.states, noise])[:, kept.rows])
        state = update_coordinates(refine(kept.data, state), least_variance=0)
        (direction,) = repeated_directions(kept, state, np.ones(2))
    assert abs(np.corrcoef(direction @ state.coordinates, truth.states[kept.rows])[0, 1]) > 0.8


@pytest.mark.parametrize(
    ("gap", "count", "kind"), [(4, 2000, "discrete"), (0.9, 2000, "undecided")]
)
def test_states_too_close_to_tell_from_a_motion_are_undecided(gap, count, kind):
    rng = np.random.default_rng(1)
    readings = gap * rng.integers(2, size=count) + rng.standard_normal(count)
    selection = judged(SufficientStatistics(np.ones((1, 1, count)), readings[None]))
    assert (selection.kind, bool(selection.doubt)) == (kind, kind == "undecided")


@pytest.mark.parametrize(
    ("gap", "share", "states"), [(3, 0.4, 2), (0.6, 0.4, 1), (6, 0.005, 2), (2.8, 0.01, 1)]
)
def test_classes_near_even_odds_or_in_a_tail_are_merged(gap, share, states):
    rng = np.random.default_rng(1)
    readings = gap * (rng.random(8000) < share) + rng.standard_normal(8000)
    statistics = SufficientStatistics(np.ones((1, 1, 8000)), readings[None])
    mixture = Mixture(np.array([[0.0], [gap]]), np.array([1 - share, share]), np.zeros((1, 1)))
    assert len(distinct(Explanation(statistics, mixture, np.arange(2))).states) == states


@pytest.mark.parametrize(("deviation", "states"), [(0, 2), (3, 1)])
def test_outliers_that_do_not_lie_together_are_no_state(deviation, states):
    rng = np.random.default_rng(1)
    readings = rng.standard_normal((4, 4000))
    readings[:, :20] += 8 + deviation * rng.standard_normal((4, 20))
    statistics = SufficientStatistics(np.eye(4)[..., None] * np.ones(4000), readings)
    mixture = Mixture(np.outer([0, 8.0], np.ones(4)), np.array([0.995, 0.005]), np.zeros((4, 4)))
    assert len(distinct(Explanation(statistics, mixture, np.arange(2))).states) == states


def test_groups_are_shrunk_by_their_share_of_noise():
    # 200 groups of 4 points of unit noise, at +1 and -1: a prior variance of 1 - 1/4.
    groups = np.arange(800) // 4
    values, ones = np.where(groups % 2, 1.0, -1.0)[None], np.ones((1, 800))
    np.testing.assert_allclose(shrunk_means(values, ones, groups), 0.75 * values)
    assert not shrunk_means(np.random.default_rng(0).standard_normal((1, 800)), ones, groups).any()


def test_a_hot_pixel_is_mended_and_a_bead_is_not():
    images = np.random.default_rng(0).standard_normal((3, 32, 32), np.float32)
    images[1, 0, 5], images[1, 9, 9], images[2, 10:13, 10:13] = 500, -40, 30
    given, result = images.copy(), mended(images)
    assert np.argwhere(result != given).tolist() == [[1, 0, 5], [1, 9, 9]]
    assert np.abs(result[1]).max() < 5
    np.testing.assert_array_equal(images, given)


def test_a_magnified_ctf_is_the_ctf_at_the_mapped_frequency():
    ctf = Experiment.drawn(1, np.ones(1), 32, 0, 0).ctf
    ctf = replace(ctf, defocus_v_angstrom=ctf.defocus_v_angstrom - 2000)
    matrix, k = (
        np.array([[1.03, 0.02], [-0.01, 0.98]]),
        np.random.default_rng(0).random((2, 50)) / 10,
    )
    np.testing.assert_allclose(
        ctf.magnified(matrix[None]).evaluate(*k), ctf.evaluate(*matrix @ k), atol=0.01
    )
