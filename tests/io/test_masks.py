"""A mask on any grid lands where its header puts it."""

import gzip
import tracemalloc

import mrcfile
import numpy as np
import pytest
from scipy.ndimage import center_of_mass

from kindsort import InputError, read_particles
from kindsort.particles.io.mask import read_mask

CENTRE, RADIUS = np.array([20.0, -30, 10]), 25  # z, y, x from the box's centre, in Angstrom


@pytest.fixture
def particles():
    return read_particles(np.ones((1, 32, 32)), pixel_size=5)


def write_ball(path, shape, voxel, first, origin=(0, 0, 0), axes=(0, 1, 2), starts=False):
    """`first` is the true place of the first voxel, and `origin` what the header says."""
    places = np.indices(shape).T * voxel + first
    ball = (np.linalg.norm(places - CENTRE, axis=-1).T < RADIUS).astype("f4")
    with mrcfile.new(path, ball.transpose(axes).copy()) as file:
        header = file.header
        header.maps, header.mapr, header.mapc = (3 - axis for axis in axes)
        header.mz, header.my, header.mx = shape
        file.voxel_size = voxel
        if starts:
            header.nzstart, header.nystart, header.nxstart = (origin[n] / voxel for n in axes)
        else:
            header.origin = tuple(origin[::-1])
    return path


PART = (36, 40, 32), 2, (-16, -70, -20)
GRIDS = {
    "unbinned": ((80,) * 3, 2, -80),
    "coarser": ((20,) * 3, 8, -80),
    "cropped": ((48,) * 3, 2.5, -60),
    "padded, odd": ((49,) * 3, 5, -120),
    "the same box at another pixel size": ((32,) * 3, 4, -64),
    "a part, with the origin at the corner": (*PART, (64, 10, 60)),
    "a part, with the origin at the centre": (*PART, PART[2]),
    "a part, with other axes and start indices": (*PART, (64, 10, 60), (1, 2, 0), True),
}


@pytest.mark.parametrize("grid", GRIDS)
def test_a_ball_keeps_its_place_and_volume(tmp_path, particles, grid):
    mask = read_mask(write_ball(tmp_path / "a.mrc", *GRIDS[grid]), particles)
    assert mask.shape == (32, 32, 32) and mask[20, 10, 18] == pytest.approx(1)
    assert np.allclose((np.array(center_of_mass(mask)) - 16) * 5, CENTRE, atol=0.6)
    assert mask.sum() * 5**3 == pytest.approx(4 / 3 * np.pi * RADIUS**3, rel=0.08)


def test_a_mask_on_the_grid_is_untouched(tmp_path, particles):
    path = write_ball(tmp_path / "a.mrc", (32,) * 3, 5.05, -80, origin=(3, 3, 3))
    assert np.array_equal(read_mask(path, particles), mrcfile.read(path))


def test_a_mask_that_cannot_be_placed_is_refused(tmp_path, particles):
    with pytest.raises(InputError, match="100% of it lies outside"):
        read_mask(write_ball(tmp_path / "a.mrc", *PART, (400, 0, 0)), particles)
    mrcfile.write(tmp_path / "b.mrc", np.ones((20, 20, 20), "f4"))
    with pytest.raises(InputError, match="no stated size"):
        read_mask(tmp_path / "b.mrc", particles)


def test_a_large_gzipped_mask_is_never_held_whole(tmp_path, particles):
    mrcfile.write(path := tmp_path / "a.mrc", np.ones((256,) * 3, "i1"), voxel_size=160 / 256)
    (packed := tmp_path / "a.mrc.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    read_mask(write_ball(tmp_path / "b.mrc", *GRIDS["coarser"]), particles)  # for its imports
    tracemalloc.start()
    mask = read_mask(packed, particles)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.allclose(mask[1:, 1:, 1:], 1) and peak < 256**3 / 4
