"""Warnings on classes that go with the imaging, from classes that are made to."""

from dataclasses import replace

import numpy as np
import pytest

import kindsort
from kindsort.jobs.simulate import Simulation
from kindsort.particles.class3d.associations import find_associations
from kindsort.particles.class3d.selection import ModelSelection
from kindsort.particles.data.geometry import euler_angles, rotation_matrices
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.simulation.experiment import even_angles

N = 4000


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def particles(sorted_two, rng):
    some, micrographs = sorted_two.particles[np.zeros(N, int)], np.arange(N) // 20
    defocus = rng.uniform(1e4, 3e4, N // 20)[micrographs]
    return replace(
        some,
        angles_degrees=even_angles(rng, N),
        ctf=replace(some.ctf, defocus_u_angstrom=defocus, defocus_v_angstrom=defocus),
        image_ids=np.arange(N),
        micrographs=micrographs,
        optics_groups=micrographs % 3,
        optics_group_names=("first", "second", "third"),
    )


@pytest.fixture
def ties(sorted_two):
    def find(particles, labels, contrasts=None, symmetry="C1", **changes):
        sorting = replace(
            sorted_two.sorting,
            labels=labels,
            probabilities=np.eye(labels.max() + 1)[labels].T,
            contrasts=np.ones(len(labels)) if contrasts is None else contrasts,
            grid=replace(sorted_two.sorting.grid, symmetry=symmetry),
            **changes,
        )
        return find_associations(particles, sorting).ties

    return find


def named(ties):
    return [(tie.subject, tie.influence) for tie in ties]


@pytest.mark.parametrize("name", ["view", "defocus", "contrast", "optics group", "micrograph"])
def test_a_small_class_is_named_with_its_own_cause_alone(particles, ties, rng, name):
    contrasts = rng.normal(1, 0.15, N)
    where = {
        "view": particles.angles_degrees[:, 1] < 70,
        "defocus": particles.ctf.defocus_angstrom > 2.35e4,
        "contrast": contrasts < 0.93,
        "optics group": particles.optics_groups == 1,
        "micrograph": particles.micrographs % 10 == 4,
    }[name]
    labels = np.where(where & (rng.random(N) < 0.05 / where.mean()), 2, rng.integers(2, size=N))
    found = ties(particles, labels, contrasts)
    assert named(found) == [("Class 3", name)]
    if name == "optics group":
        others = (particles.optics_groups[labels < 2] == 1).mean()
        assert f"100% of its particles are in second, against {others:.0%} of" in found[0].warning


def test_chance_raises_no_alarm_even_in_an_expanded_set(particles, ties, rng):
    for images in (N, 200) * 10:
        rows = np.arange(N) % images * (N // images)
        labels = rng.choice(4, N, p=(0.6, 0.3, 0.08, 0.02))
        assert not ties(particles[rows], labels[rows], rng.normal(1, 0.15, N)[rows])


def test_a_significant_but_slight_tie_is_not_reported(particles, ties, rng):
    many = replace(particles[np.arange(10 * N) % N], image_ids=np.arange(10 * N))
    assert not ties(many, (rng.random(10 * N) < 0.4 + 0.06 * (many.optics_groups == 1)).astype(int))


def test_views_that_symmetry_makes_equal_are_one(particles, ties, rng):
    labels, group = rng.integers(2, size=N), point_group("D3")
    rotations = rotation_matrices(particles.angles_degrees)
    upper = np.where((rotations[:, 2, 2] > 0) == labels, 0, 2)  # a twofold turns a view over
    moved = replace(particles, angles_degrees=euler_angles(rotations @ group[upper]))
    assert named(ties(moved, labels)) == [("Class 2", "view")]
    assert not ties(moved, labels, symmetry="D3")


def test_a_motion_is_tested_by_its_coordinates(particles, ties, rng):
    z = rng.normal(size=(2, N))
    z[1] += particles.ctf.defocus_angstrom / 1e4
    motion = {"selection": ModelSelection("continuous", 2, []), "real_components": 2}
    found = ties(particles, (z[0] > 0).astype(int), coordinates=z, **motion)
    assert named(found) == [("Coordinate z2", "defocus")]


def test_a_state_in_one_optics_group_is_found_with_the_warning(imaged, two_states):
    def by_group(truth):
        return replace(truth, states=truth.optics_groups)

    particles, truth = imaged(two_states.maps, 800, 1, blemishes="merged", alter=by_group)
    states = kindsort.classify3d(particles)
    assert Simulation(None, truth.states + 1, []).error(states.classes) < 0.05
    assert states.warnings[-1].startswith("Class 2 goes with optics group: ")
