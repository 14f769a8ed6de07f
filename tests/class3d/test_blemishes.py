"""The verdict on sets with the faults of real ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import kindsort
from kindsort.jobs.simulate import Simulation
from kindsort.particles.class3d.misfits import Aside
from kindsort.particles.data.geometry import distance_from_centre
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.preprocess.spectra import ctf_on
from kindsort.particles.simulation.phantoms import phantom_maps

ONE, TWO = (phantom_maps(name, 32) for name in ("one-state", "two-state"))


def error(states, truth):
    """Among the molecules at their own poses; one that was set aside is wrong."""
    real = (truth.junk == 0) & ~truth.strays
    return Simulation(None, truth.states[real] + 1, []).error(states.classes[real])


def told(states, words):
    return any(words in warning for warning in states.warnings)


@pytest.mark.parametrize("refined", [False, True])
def test_one_state_with_every_blemish_is_one(imaged, refined):
    maps = phantom_maps("one-state", 48)
    particles, truth = imaged(maps, 1500, 0.5, blemishes="all", refined=refined)
    states = kindsort.classify3d(particles)
    assert states.kind == "one"
    assert (states.classes[truth.junk > 0] == 0).mean() > 0.9
    assert error(states, truth) < 0.01
    np.testing.assert_array_equal(states.screening.originals, truth.originals)


def test_two_faint_states_are_sorted_through_every_blemish(imaged):
    particles, truth = imaged(phantom_maps("two-state", 48), 3000, 0.15, blemishes="all")
    states = kindsort.classify3d(particles)
    assert (states.kind, len(states.maps)) == ("discrete", 2)
    assert error(states, truth) < 0.1
    assert (states.classes[truth.junk > 0] == 0).mean() > 0.8
    np.testing.assert_array_equal(states.classes, states.classes[truth.originals])


def test_symmetry_with_refined_poses_invents_nothing(imaged):
    particles, _ = imaged(phantom_maps("d7-one-state", 32), 600, 0.3, refined=True, blemishes="ice")
    assert kindsort.classify3d(particles, symmetry="D7").kind == "one"


def test_a_state_that_lies_wholly_in_one_optics_group_is_found(imaged):
    def by_group(truth):
        return replace(truth, states=truth.optics_groups)

    particles, truth = imaged(TWO, 1600, 1.0, blemishes="merged,optics", alter=by_group)
    assert error(kindsort.classify3d(particles), truth) < 0.05


def test_size_and_sharpness_that_vary_by_particle_are_no_states(imaged):
    def uneven(truth):
        rng, n = np.random.default_rng(0), len(truth)
        errors = np.outer(rng.uniform(0, 1500, n), (0, 1, 0))
        return replace(truth, magnifications=rng.choice([1, 1.02], n), ctf_errors=errors)

    particles, _ = imaged(ONE, 1500, 3.0, blemishes="optics", alter=uneven)
    states = kindsort.classify3d(particles)
    assert states.kind == "one"
    assert told(states, "taken for imaging")


def test_a_rare_state_without_half_the_molecule_is_not_junk(imaged):
    body = phantom_maps("one-state", 48)[0]
    maps = [body, body * (np.arange(48) > 25)]
    particles, truth = imaged(maps, 1500, 1.0, blemishes="junk", shares=(9, 1))
    states = kindsort.classify3d(particles)
    assert len(states.maps) == 2
    assert error(states, truth) < 0.02


def test_a_part_that_subtraction_left_may_be_absent(imaged):
    part = np.pad(phantom_maps("one-state", 16)[0], 8)
    particles, truth = imaged([part, 0 * part], 800, 0.1, shares=(2, 1))
    states = kindsort.classify3d(particles)
    assert (len(states.maps), states.kept.mean()) == (2, pytest.approx(1, abs=0.01))
    assert error(states, truth) < 0.03


def test_blank_and_unaligned_rows_are_set_aside_with_their_reasons(imaged):
    particles, _ = imaged(ONE, 600, 0.5)
    particles.images[:50] = 7
    particles.angles_degrees[50:200] = particles.origins_pixels[50:200] = 0
    states = kindsort.classify3d(particles, poses="keep")
    assert states.kind == "one"
    assert states.screening.aside[:200].tolist() == [Aside.BLANK] * 50 + [Aside.UNALIGNED] * 150
    assert states.kept[200:].mean() > 0.99


def test_an_inverted_group_is_corrected(imaged):
    particles, truth = imaged(TWO, 1200, 1.0, blemishes="merged")
    particles.images[truth.optics_groups == 1] *= -1
    states = kindsort.classify3d(particles)
    assert told(states, "inverted")
    assert error(states, truth) < 0.06


@pytest.mark.parametrize(("flipped", "declared"), [(True, False), (False, True), (True, True)])
def test_phase_flipping_is_told_from_the_images(imaged, flipped, declared):
    maps = phantom_maps("one-state", 48)
    particles, _ = imaged(maps, 800, 1.0, pixel_size_angstrom=4.0)
    disc = half_disc(48, 24)
    signs = np.sign(ctf_on(particles, disc)) if flipped else 1
    ctf = replace(particles.ctf, phase_flipped=np.full(800, declared))
    images = disc.inverse(disc.transform(particles.images) * signs)
    particles.angles_degrees[:20] = particles.origins_pixels[:20] = 0  # to be searched for
    states = kindsort.classify3d(replace(particles, images=images, ctf=ctf))
    assert states.kept[:20].mean() > 0.7
    assert (states.kind, told(states, "phase-flipped")) == ("one", flipped != declared)
    assert np.corrcoef(states.mean_map.ravel(), maps[0].ravel())[0, 1] > 0.9


def test_a_pixel_size_that_does_not_fit_the_ctf_is_undecided(imaged):
    particles, _ = imaged(phantom_maps("one-state", 48), 2000, 0.5, pixel_size_angstrom=4.0)
    states = kindsort.classify3d(replace(particles, pixel_size_angstrom=5.0))
    assert (states.kind, len(states.maps)) == ("undecided", 1)
    assert float(states.verdict.split("about ")[1].split()[0]) == pytest.approx(4, rel=0.04)


@pytest.mark.parametrize("fault", ["noise", "shuffled"])
def test_no_molecule_is_refused(imaged, fault):
    particles, rng = imaged(ONE, 500, 1.0)[0], np.random.default_rng(5)
    noise = rng.standard_normal(particles.images.shape, np.float32)
    images = noise if fault == "noise" else rng.permutation(particles.images)
    with pytest.raises(kindsort.InputError, match="no molecule at these poses"):
        kindsort.classify3d(replace(particles, images=images))


def test_a_filament_is_refused(imaged):
    z, y, x = np.indices((32,) * 3) - 16
    helix = np.exp(-((x - 4 * np.cos(z / 2)) ** 2 + (y - 4 * np.sin(z / 2)) ** 2) / 8)
    with pytest.raises(kindsort.InputError, match="filament"):
        kindsort.classify3d(imaged([helix.astype(np.float32)], 500, 1.0)[0])


def test_declared_magnification_is_applied_to_the_maps(imaged):
    def larger(truth):
        return replace(truth, magnifications=np.full(len(truth), 1.08))

    particles, _ = imaged(ONE, 500, 2.0, pose_error=0, blemishes="hot", alter=larger)
    declared = particles.magnified(np.full(500, 1.08))
    plain, corrected = (
        np.corrcoef(kindsort.classify3d(one).mean_map.ravel(), ONE[0].ravel())[0, 1]
        for one in (particles, declared)
    )
    assert 1 - corrected < (1 - plain) / 2


def test_contrast_that_is_inverted_within_a_group_is_undecided(imaged):
    particles, _ = imaged(ONE, 600, 1.0, pixel_size_angstrom=5.0)
    particles.images[::3] *= -1
    states = kindsort.classify3d(particles, poses="keep")
    assert states.kind == "undecided"
    assert "inverted contrast" in states.verdict


def test_a_capsid_in_a_tight_box_is_no_filament(imaged):
    distance = distance_from_centre(32, 3)
    knobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=distance.shape), 1)
    capsid = np.exp(-((distance - 13.5) ** 2) / 2) * (1 + 5 * knobs)
    assert kindsort.classify3d(imaged([capsid.astype(np.float32)], 500, 0.5)[0]).kind == "one"
