"""Optics groups, micrographs, filaments and magnification, from each kind of table."""

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile

import kindsort
from kindsort import read_particles

ROWS = np.arange(300)


def test_optics_groups_have_their_names_and_matrices(project):
    optics = pd.concat([project.optics] * 3).assign(
        rlnOpticsGroup=[7, 3, 5],
        rlnOpticsGroupName=["Krios", "unused", "Glacios"],
        rlnMagMat00=[1.02, 1, 0.99],
        rlnMagMat01=[0.01, 0, 0],
        rlnMagMat10=[-0.03, 0, 0],
        rlnMagMat11=[1.04, 1, 0.98],
    )
    rows = project.rows.assign(rlnOpticsGroup=np.where(ROWS % 3, 7, 5))
    found = read_particles(project.write_star(rows=rows, optics=optics))[3:5]
    assert found.optics_groups.tolist() == [1, 0]
    assert found.optics_group_names == ("Krios", "Glacios")
    assert found.magnifications.tolist() == [[[0.99, 0], [0, 0.98]], [[1.02, 0.01], [-0.03, 1.04]]]


def test_a_table_without_groups_has_one_for_each_voltage(project):
    star = project.write_star30()
    star.write_text(star.read_text().replace("\t300.000000\t", "\t200.000000\t", 100))
    found = read_particles(star)
    assert np.array_equal(found.optics_groups, ROWS >= 100)
    assert [name[-6:] for name in found.optics_group_names] == ["200 kV", "300 kV"]
    assert found.magnifications is found.filaments is found.coordinates_pixels is None


@pytest.mark.parametrize("subsets", [0, ROWS % 2 + 1])
def test_a_filament_stays_in_one_half_set(project, subsets):
    rows = project.rows.assign(
        rlnMicrographName=[f"{n}.mrc" for n in ROWS // 50],
        rlnHelicalTubeID=np.where(ROWS % 50 < 40, 1, 2),
        rlnCoordinateX=ROWS + 0.5,
        rlnCoordinateY=2 * ROWS,
        rlnRandomSubset=subsets,
    )
    optics = project.optics.assign(rlnMicrographPixelSize=0.83)
    found = read_particles(project.write_star(rows=rows, optics=optics))
    assert np.array_equal(found.filaments, np.repeat(np.arange(12), [40, 10] * 6))
    assert all(np.ptp(found.halves[found.filaments == n]) == 0 for n in range(12))
    assert found.halves.sum() == 150 and found.micrograph_pixel_size_angstrom == 0.83
    some = found[np.array([299, 60])]
    assert (some.micrographs.tolist(), some.filaments.tolist()) == ([5, 1], [11, 2])
    assert some.coordinates_pixels.tolist() == [[299.5, 598], [60.5, 120]]


def test_relion_extracts_cryosparcs_particles_again(project, run_of, relion):
    table, shape = project.write_cs(), (15 * 32, 20 * 32)
    micrograph = project.images.reshape(15, 20, 32, 32).transpose(0, 2, 1, 3).reshape(shape)
    mrcfile.write(project.folder / "J7" / "mic.mrc", micrograph, voxel_size=project.pixel)
    extra = {
        "uid": np.load(table)["uid"],
        "location/micrograph_path": b"J7/mic.mrc",
        "location/micrograph_shape": np.tile(shape, (300, 1)),
        "location/center_x_frac": (ROWS % 20 + 0.5) / 20,
        "location/center_y_frac": (ROWS // 20 + 0.5) / 15,
    }
    project.save_cs(table.with_name("J7_passthrough_locations.cs"), extra)
    kindsort.select(run_of(table), project.folder / "a.star", classes=[2])
    optics = project.optics.assign(rlnMicrographPixelSize=project.pixel)
    optics = optics.drop(columns=["rlnImagePixelSize", "rlnImageSize"])
    micrographs = pd.DataFrame({"rlnMicrographName": ["J7/mic.mrc"], "rlnOpticsGroup": 1})
    starfile.write({"optics": optics, "micrographs": micrographs}, project.folder / "mics.star")
    options = "--i mics.star --reextract_data_star a.star --part_star new.star --part_dir ./new/"
    relion("preprocess", *options.split(), "--extract", "--extract_size", 32, cwd=project.folder)
    assert np.array_equal(read_particles(project.folder / "new.star").read(), project.images[1::3])


def test_cryosparc_gives_places_filaments_and_higher_order_optics(project):
    table = project.write_cs()
    extra = {
        "uid": np.load(table)["uid"],
        "location/micrograph_path": [b"J2/%d.mrc" % n for n in ROWS // 100],
        "location/micrograph_shape": np.tile([4000, 6000], (300, 1)),
        "location/micrograph_psize_A": 0.5,
        "location/center_x_frac": ROWS / 300,
        "location/center_y_frac": 0.25,
        "filament/filament_uid": 2**63 + (ROWS // 25).astype(np.uint64),
        "ctf/anisomag": np.tile([0.01, 0.002, 0.003, -0.01], (300, 1)),
        "ctf/tilt_A": np.tile([27_000.0, -13_500], (300, 1)),
    }
    project.save_cs(table.with_name("J7_passthrough_locations.cs"), extra)
    found = read_particles(table)
    assert np.array_equal(found.micrographs, ROWS // 100)
    assert np.array_equal(found.filaments, ROWS // 25)
    assert np.allclose(found.coordinates_pixels, np.c_[20 * ROWS, 0 * ROWS + 1000])
    assert found.micrograph_pixel_size_angstrom == 0.5
    assert np.allclose(found.magnifications, [[1.01, 0.002], [0.003, 0.99]])
    tilt_mrad = [found.table.numbers(f"rlnBeamTilt{axis}", "optics")[0] for axis in "XY"]
    assert tilt_mrad == [1, -0.5]


def test_xmipp_gives_micrographs_and_coordinates(project):
    found = read_particles(project.write_xmipp(micrographId=9 - ROWS // 100, xcoor=ROWS, ycoor=4))
    assert np.array_equal(found.micrographs, ROWS // 100)
    assert found.coordinates_pixels[17].tolist() == [17, 4]


def test_relion_samples_the_map_at_the_matrix_times_the_frequency(project, relion):
    matrix, spot = np.array([[1.1, 0.2], [-0.05, 0.95]]), np.array([6, -4])
    entries = {f"rlnMagMat{i}{j}": matrix[i, j] for i, j in np.ndindex(2, 2)}
    rows = project.rows[:1].assign(rlnAngleRot=0.0, rlnAngleTilt=0.0, rlnAnglePsi=0.0)
    rows = rows.assign(rlnOriginXAngst=0.0, rlnOriginYAngst=0.0)
    star = project.write_star(rows=rows, optics=project.optics.assign(**entries))
    # Sampling a transform at M k moves a spot from r to M.T r.
    seen = read_particles(star).magnifications[0].T @ spot
    y, x = np.indices((32, 32)) - 16
    image = np.exp(-((x - seen[0]) ** 2 + (y - seen[1]) ** 2) / 4).astype(np.float32)
    project.write_stack("particles.mrcs", image[None])
    relion("reconstruct", "--i", star, "--o", "map.mrc", cwd=project.folder)
    section = np.clip(mrcfile.read(project.folder / "map.mrc")[16], 0, None) ** 2
    assert np.allclose([np.average(axis, weights=section) for axis in (x, y)], spot, atol=0.1)
