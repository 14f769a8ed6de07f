"""Boxes cut from drawn micrographs, where it is known which show the same molecule."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from kindsort.engine import Engine
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.io.read import read_particles
from kindsort.particles.preprocess import fingerprints as search
from kindsort.particles.preprocess.duplicates import find_duplicates
from kindsort.particles.preprocess.spectra import centred_spectra
from kindsort.particles.simulation.experiment import Experiment
from kindsort.particles.simulation.phantoms import phantom_maps

SIDE = 8
COUNT = SIDE**2


def picked(box=48, moves=(), noise=1.0, seed=0):
    """A crowd of molecules in one view, 0.6 boxes apart; the first are picked again, so far off."""
    rng = np.random.default_rng(seed)
    view = phantom_maps("one-state", box)[0].sum(0)
    corners = np.indices((SIDE, SIDE)).reshape(2, -1).T * int(0.6 * box) + box // 2
    field = noise * rng.standard_normal((corners.max() + 2 * box,) * 2)
    field += 4 * ndimage.gaussian_filter(field, 3)
    for x, y in corners:
        field[y : y + box, x : x + box] += view / view.max() * 3
    moves = np.vstack([np.zeros((COUNT, 2)), np.reshape(moves, (-1, 2))])
    images = [field[y : y + box, x : x + box] for x, y in corners]
    for (x, y), move in zip(corners, moves[COUNT:], strict=False):
        around = np.fft.fft2(field[y - box // 2 :, x - box // 2 :][: 2 * box, : 2 * box])
        moved = np.fft.ifft2(ndimage.fourier_shift(around, -move[::-1])).real
        images.append(moved[box // 2 :, box // 2 :][:box, :box])
    return replace(read_particles(np.array(images, np.float32)), origins_pixels=moves)


def found(particles, *prints, **options):
    with Engine(1) as engine:
        return find_duplicates(engine, particles, *prints, **options).tolist()


def around(distance, count=12):
    angles = np.arange(count) * 2.4
    return distance * np.stack([np.cos(angles), np.sin(angles)], 1)


@pytest.mark.parametrize("box", [41, 64, 96])
@pytest.mark.parametrize("apart", [0, 0.05, 0.14])
def test_second_picks_are_found_and_overlapping_neighbours_are_not(box, apart):
    particles = picked(box, around(apart * box))
    expected = [*range(COUNT), *range(12)]
    assert found(particles) == expected
    assert found(replace(particles, origins_pixels=0 * particles.origins_pixels)) == expected


def test_the_refined_centres_decide_between_one_molecule_and_two():
    particles = picked(64, around(8))
    assert found(particles, radius_pixels=5)[COUNT:] == list(range(12))
    two = replace(particles, origins_pixels=0 * particles.origins_pixels)
    assert found(two, radius_pixels=5) == list(range(COUNT + 12))


def test_fingerprints_of_centred_spectra_serve_whatever_their_scale():
    particles = picked(48, around(4))
    scales = np.random.default_rng(1).uniform(0.1, 50, (len(particles), 1, 1))
    particles = replace(particles, images=(particles.images * scales + 100).astype(np.float32))
    disc = half_disc(48, 17)
    prints = search.fingerprints(centred_spectra(particles, disc)[0], disc)
    assert found(particles, prints) == [*range(COUNT), *range(12)]


def test_all_rows_of_all_copies_point_to_the_first_row():
    particles = picked(48, around(3, 2))[np.array([5, 64, 64, 1, 0, 5, 65, 0, 64])]
    particles = replace(particles, image_ids=np.array([0, 1, 1, 2, 3, 0, 4, 3, 5]))
    assert found(particles) == [0, 1, 1, 3, 1, 0, 3, 1, 1]


@pytest.mark.parametrize("clue", ["micrograph", "astigmatism", "defocus"])
def test_copies_far_down_a_long_table_are_found_by_any_clue(clue, monkeypatch):
    monkeypatch.setattr(search, "_PAIRS_FOR_FREE", 0)
    monkeypatch.setattr(search, "_DEFOCUS_WINDOW", 6)
    monkeypatch.setattr(search, "_ROWS_AT_ONCE", 40)
    particles, rng = picked(48, around(3)), np.random.default_rng(2)
    molecules = np.r_[:COUNT, :12]
    defocus = rng.uniform(1e4, 2e4, len(molecules))
    if clue == "defocus":
        defocus = defocus[molecules] + rng.normal(0, 20, len(molecules))
    ctf = replace(
        Experiment.drawn(len(molecules), np.ones(1), 48, 0, 0).ctf,
        defocus_u_angstrom=defocus,
        defocus_v_angstrom=defocus,
        defocus_angle_degrees=molecules // 4 if clue == "astigmatism" else defocus % 180,
    )
    micrographs = molecules // 4 if clue == "micrograph" else None
    assert found(replace(particles, ctf=ctf, micrographs=micrographs)) == molecules.tolist()


@pytest.mark.parametrize("shared", ["pattern", "stripes", "hot pixel", "blank", "view", "filament"])
def test_images_that_share_something_else_are_not_copies(shared):
    particles, rng = picked(48), np.random.default_rng(3)
    images = particles.images.copy()
    if shared == "pattern":
        images[:20] += rng.standard_normal((48, 48))
    elif shared == "stripes":
        images[:20] += 5 * np.sin(np.add.outer(np.arange(48) * 0.7, np.arange(48) * 1.3))
    elif shared == "hot pixel":
        images[:20, 8, 12] = 200
    elif shared == "blank":
        images[:20] = rng.choice([0, 0.1, 1000], (20, 1, 1))
    elif shared == "view":
        view = phantom_maps("one-state", 48)[0].sum(0)
        images[:20] = [np.roll(view, move, (0, 1)) for move in rng.integers(-2, 3, (20, 2))]
    else:
        particles = replace(picked(48, around(4)), filaments=np.zeros(COUNT + 12, int))
        images = particles.images
    assert found(replace(particles, images=images)) == list(range(len(images)))


def test_one_image_and_only_blanks():
    assert found(picked(48)[:1]) == [0]
    assert found(replace(picked(48)[:3], images=np.ones((3, 48, 48), np.float32))) == [0, 1, 2]
