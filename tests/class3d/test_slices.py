"""Projection, CTF, symmetry and reconstruction, against physics, RELION and real images."""

import re
import shutil

import mrcfile
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import kindsort
from kindsort.engine import Engine
from kindsort.particles.class3d.maps import reconstruct
from kindsort.particles.data.geometry import distance_from_centre, rotation_matrices
from kindsort.particles.data.symmetry import point_group
from kindsort.particles.fourier.correlation import shell_correlation
from kindsort.particles.fourier.disc import half_disc
from kindsort.particles.fourier.grid import Grid
from kindsort.particles.fourier.projector import Projector
from kindsort.particles.fourier.slices import Slices, interleaved, separated
from kindsort.particles.io.mrc import read_map, write_mrc
from kindsort.particles.io.read import read_particles
from kindsort.particles.io.star import write_star
from kindsort.particles.simulation.phantoms import phantom_maps


def correlations(first, second):
    return np.array(
        [np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(first, second, strict=True)]
    )


def projections(volume, particles, ctf):
    projector = Projector([volume], particles.pixel_size_angstrom)
    poses = particles.angles_degrees, particles.origins_pixels
    return projector.images(np.zeros(len(particles), int), *poses, ctf)


@pytest.mark.parametrize("box", [32, 33])
def test_a_bead_projects_to_its_turned_and_shifted_place(box):
    def bead(place):
        axes = [np.exp(-((np.arange(box) - box // 2 - at) ** 2) / 4.5) for at in place[::-1]]
        return np.einsum("a,b,c->abc" if len(place) == 3 else "a,b->ab", *axes)

    place, angles, origin = np.array([5.0, -3, 2]), np.array([[30.0, 70, -110]]), [[1.5, -2]]
    image = Projector([bead(place)], 1).images([0], angles, np.array(origin), None)[0]
    expected = bead((rotation_matrices(angles)[0] @ place)[:2] - origin[0]) * np.sqrt(4.5 * np.pi)
    np.testing.assert_allclose(image, expected, atol=0.02 * expected.max())


@pytest.mark.parametrize("channels", [1, 4, 7])
def test_backprojection_is_the_transpose_of_projection(channels):
    rng, disc, grid = np.random.default_rng(channels), half_disc(32, 16), Grid(32, 48, 1.5)
    values = rng.standard_normal((9, 2 * len(disc)), np.float32).view(np.complex64)
    ctf = rng.standard_normal(values.shape, np.float32)
    slices = Slices(values, ctf, rotation_matrices(rng.uniform(0, 180, (9, 3))), disc.kx, disc.ky)
    volumes = rng.standard_normal((channels, 48, 48, 48), np.float32)
    amounts, packed = rng.standard_normal((9, channels)), interleaved(grid.forward(volumes))

    products = slices.correlate(grid, packed)[:, :channels]
    back = grid.inverse(separated(slices.backproject(grid, amounts), channels)[0])
    assert np.vdot(back, volumes) * 48**3 / 2 == pytest.approx(np.vdot(products, amounts), rel=5e-3)
    gram = slices.inner_products(grid, packed)
    np.testing.assert_allclose(gram[:, 0, 4 : 4 + channels], products, rtol=1e-3, atol=0.1)
    slices.subtract(grid, packed, amounts)
    weights = np.c_[np.ones(9), np.zeros((9, 3)), -amounts]
    expected = np.einsum("na,nab,nb->n", weights, gram[:, : 4 + channels, : 4 + channels], weights)
    np.testing.assert_allclose((np.abs(slices.values) ** 2).sum(1), expected, rtol=1e-3)


@pytest.mark.parametrize("box", [32, 33])
def test_reconstruction_undoes_projection(imaged, box):
    volume = gaussian_filter(phantom_maps("one-state", box)[0], 0.8)
    particles, truth = imaged([volume], 600, snr=1e4, pose_error=0)
    with Engine() as engine:
        (found,) = reconstruct(engine, [particles], symmetry="C1", diameter=0.9, sign=1)
    gain = truth.gain(Projector([volume], 320 / box), 1e4)
    assert np.linalg.norm(found.whole / gain - volume) < 0.07 * np.linalg.norm(volume)
    assert found.fsc[1 : box // 3].min() > 0.99


@pytest.mark.parametrize("with_ctf", [False, True])
def test_projections_match_relion(relion, tmp_path, with_ctf):
    made = kindsort.simulate(tmp_path / "set", particles=40, box=64, pixel_size=3.0)
    rng, table = np.random.default_rng(0), read_particles(made.star).table
    optics = {"rlnDefocusU": (9e3, 2e4), "rlnDefocusAngle": (0, 180), "rlnPhaseShift": (0, 90)}
    optics["rlnCtfBfactor"] = (0, 200)
    columns = {label: rng.uniform(*limits, 40) for label, limits in optics.items()}
    write_star(made.star, table.with_columns(columns))
    arguments = ["--i", "state_001.mrc", "--ang", made.star, "--o", "theirs", "--angpix", 3]
    relion("project", *arguments, *["--ctf"] * with_ctf, cwd=made.star.parent)
    particles = read_particles(made.star)
    ours = projections(made.maps[0], particles, particles.ctf if with_ctf else None)
    assert correlations(ours, mrcfile.read(made.star.parent / "theirs.mrcs")).min() > 0.999


def test_real_particles_match_projections_of_their_map(shared_data, tmp_path):
    folder = shared_data / "particles"
    shutil.copy(folder / "trpv1_small_stack.mrcs", tmp_path / "stack.mrcs")
    rows = iter(range(1, 11))
    text = (folder / "trpv1_small_stack.star").read_text()
    (tmp_path / "in.star").write_text(
        re.sub(r"\d+@\S+", lambda _: f"{next(rows)}@stack.mrcs", text)
    )
    particles, volume = (
        read_particles(tmp_path / "in.star"),
        read_map(folder / "trpv1_volume.mrc")[0],
    )

    def match():
        return correlations(projections(volume, particles, particles.ctf), particles.read()).mean()

    assert match() == pytest.approx(0.19, abs=0.01)
    particles.origins_pixels[:] *= -1
    assert abs(match()) < 0.03


def test_relion_reconstructs_our_class_maps(relion, two_states, sorted_two, tmp_path):
    table = sorted_two.report.with_name("particles.star")
    for number in (1, 2):
        theirs = tmp_path / f"{number}.mrc"
        arguments = ["--i", table, "--o", theirs, "--ctf", "--class", number]
        relion("reconstruct", *arguments, cwd=two_states.star.parent)
        ours = mrcfile.read(table.with_name(f"class_{number:03d}.mrc"))
        transforms = np.fft.rfftn([ours, mrcfile.read(theirs)], axes=(1, 2, 3))
        shell = Grid(len(ours), len(ours), 1).shell()
        assert shell_correlation(*transforms, shell)[1:14].min() > 0.97
        assert correlations([ours], [mrcfile.read(theirs)])[0] > 0.98


@pytest.mark.parametrize("name", ["C5", "D3", "D7", "T", "O", "I", "I1", "I3", "I4"])
def test_point_groups_lie_on_relions_axes(relion, tmp_path, name):
    x, y, z = np.meshgrid(*[np.arange(48) - 24.0] * 3, indexing="ij")[::-1]
    beads = point_group(name) @ [5.0, 8, 13]
    volume = sum(np.exp(-((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2) / 4) for a, b, c in beads)
    write_mrc(tmp_path / "in.mrc", volume * (distance_from_centre(48, 3) < 22), 1.0)
    relion("image_handler", "--i", "in.mrc", "--o", "out.mrc", "--sym", name, cwd=tmp_path)
    assert correlations([volume], [mrcfile.read(tmp_path / "out.mrc")])[0] > 0.99
