"""Faults that users of other programs have reported, one test for each."""

import csv
import tracemalloc

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile
from scipy import ndimage

import kindsort
from kindsort import InputError
from kindsort.learn import SelfOrganizingMap
from kindsort.particles.io.read import read_particles


@pytest.fixture(scope="module")
def runs(two_states, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    states = kindsort.classify3d(two_states.star, folder / "3d", classes=2)
    views = kindsort.classify2d(two_states.star, folder / "2d", classes=9)
    return folder, states, views


def correlation(one, other):
    return np.corrcoef(np.ravel(one), np.ravel(other))[0, 1]


def test_classes_do_not_follow_the_view(runs, project):
    folder, states, _ = runs
    assert project.simulation.error(states.classes) < 0.03
    assert abs(correlation(states.classes, np.abs(project.rows.rlnAngleTilt - 90))) < 0.2
    page = (folder / "3d" / "report.html").read_text(encoding="utf-8")
    assert all(axis in page for axis in ("Tilt (degrees)", "Defocus (", "Contrast, relative"))


def test_dark_particles_give_the_same_maps(runs, project):
    _, states, views = runs
    project.write_stack("particles.mrcs", -project.images)
    dark = kindsort.classify3d(project.star, classes=2)
    assert dark.dark and not states.dark
    assert correlation(dark.maps[0].whole, states.maps[0].whole) > 0.99
    assert correlation(dark.mean_map, sum(project.simulation.maps)) > 0.8
    averages = kindsort.classify2d(project.star, classes=9).averages
    assert correlation(averages.mean(0), views.averages.mean(0)) > 0.8


@pytest.mark.parametrize("aligned_pixel", [1.0, 20.0])
def test_cs_shifts_do_not_depend_on_binning(project, aligned_pixel):
    origins = read_particles(project.write_cs(aligned_pixel)).origins_pixels * project.pixel
    np.testing.assert_allclose(origins[:, 1], project.rows.rlnOriginYAngst, atol=1e-4)


def test_every_header_has_the_true_pixel_size(runs, project):
    paths = list(runs[0].glob("*/*.mrc*"))
    assert len(paths) > 8
    for path in paths:
        with mrcfile.open(path) as file:
            assert file.voxel_size.x * file.header.nx == pytest.approx(32 * project.pixel)


def test_optics_groups_with_other_pixel_sizes(project):
    spectra = np.fft.fftshift(np.fft.fft2(project.images[150:]), (1, 2))
    padded = np.fft.ifftshift(np.pad(spectra, ((0, 0), (8, 8), (8, 8))), (1, 2))
    names = project.write_stack("fine.mrcs", (np.fft.ifft2(padded).real * 1.5**2).astype("f4"))
    fine = project.optics.assign(
        rlnOpticsGroup=7, rlnImageSize=48, rlnImagePixelSize=project.pixel / 1.5
    )
    rows = pd.concat(
        [project.rows[:150], project.rows[150:].assign(rlnImageName=names, rlnOpticsGroup=7)]
    )
    path = project.write_star(rows=rows, optics=pd.concat([fine, project.optics]))
    particles = read_particles(path)
    assert (particles.box, particles.pixel_size_angstrom) == (32, project.pixel)
    assert correlation(particles.read()[150:], project.images[150:]) > 0.95
    assert project.simulation.error(kindsort.classify3d(path, classes=2).classes) < 0.03
    optics = pd.concat([fine.assign(rlnVoltage=200), project.optics])
    voltages = read_particles(project.write_star(rows=rows, optics=optics)).ctf.voltage_kv
    assert voltages.tolist() == [300] * 150 + [200] * 150


def test_stacks_are_sought_in_ancestors_and_the_working_folder(project, tmp_path, monkeypatch):
    (job := project.folder / "Refine3D" / "job012").mkdir(parents=True)
    assert project.stack in read_particles(project.star.rename(job / "a.star")).files
    outside = (job / "a.star").rename(tmp_path / "a.star")
    with pytest.raises(InputError, match="is missing") as error:
        read_particles(outside)
    assert str(tmp_path / "particles.mrcs") in str(error.value)
    monkeypatch.chdir(project.folder)
    assert project.stack in read_particles(outside).files


def test_float16_stacks_are_read_as_float32(project):
    project.write_stack("particles.mrcs", (project.images * 1000).astype("f2"))
    assert read_particles(project.star).read().dtype == np.float32
    assert project.simulation.error(kindsort.classify3d(project.star, classes=2).classes) < 0.03


def test_subset_has_the_original_rows(runs, project, by_gemmi):
    for run in ("2d", "3d"):
        kindsort.select(runs[0] / run, project.folder / f"{run}.star")
        assert by_gemmi(project.folder / f"{run}.star") == by_gemmi(project.star)


def test_relion_reads_the_star_files_of_both_jobs(runs, project, relion):
    for run in ("2d", "3d"):
        star = runs[0] / run / "particles.star"
        assert "optics" in starfile.read(star)
        relion(
            "reconstruct", "--i", star, "--o", "a.mrc", "--ctf", "--class", 1, cwd=project.folder
        )
    assert correlation(mrcfile.read(project.folder / "a.mrc"), runs[1].maps[0].whole) > 0.7


def test_no_class_is_empty(runs, project):
    assert runs[2].counts.min() > 0
    assert kindsort.classify3d(project.star, classes=4).sizes.min() > 0


def test_exported_table_reproduces_each_average(project):
    kindsort.classify2d(project.stack, run := project.folder / "run", classes=9)  # so with no CTF
    rows = starfile.read(run / "particles.star")["particles"]
    with (run / "particles.csv").open() as file:
        assert [int(row["class"]) for row in csv.DictReader(file)] == list(rows.rlnClassNumber)
    sums = np.zeros((9, 32, 32))
    for image, row in zip(project.images, rows.itertuples(), strict=True):
        cos, sin = np.cos(np.radians(row.rlnAnglePsi)), np.sin(np.radians(row.rlnAnglePsi))
        turn = np.array([[cos, -sin], [sin, cos]])
        centre = 16 - np.array([row.rlnOriginYAngst, row.rlnOriginXAngst]) / project.pixel
        sums[row.rlnClassNumber - 1] += ndimage.affine_transform(
            image, turn, centre - turn @ (16, 16)
        )
    averages = mrcfile.read(run / "classes.mrcs")
    # The averages are also filtered, and faded at the edge.
    inner = [images[:, 8:24, 8:24].reshape(9, -1) for images in (sums, averages)]
    likeness = np.corrcoef(*inner)[:9, 9:]
    assert likeness.argmax(1).tolist() == [*range(9)] and likeness.diagonal().min() > 0.97


def test_map_holds_no_table_of_samples_by_nodes():
    samples = np.random.default_rng(0).random((60_000, 2))
    som = SelfOrganizingMap((30, 30), rule="batch").fit(samples[:1000])
    tracemalloc.start()
    som.predict(samples), som.topographic_error(samples), som.quantization_error(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(samples) * 900 * 4 / 4


def test_topographic_error_on_a_hand_worked_hexagonal_map():
    som = SelfOrganizingMap((3, 3), topology="hexagonal", rule="batch").fit(np.eye(9))
    som.codes_ = np.eye(9)
    # The middle row is set half a step to the right, so node 4 touches all but 0 and 6.
    errors = [
        som.topographic_error(np.eye(9)[[4]] + np.eye(9)[[n]] / 2) for n in (0, 1, 2, 3, 6, 8)
    ]
    assert errors == [1, 0, 0, 0, 1, 0]
