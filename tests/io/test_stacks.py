import gzip
import pickle

import mrcfile
import numpy as np
import pytest
import tifffile
from PIL import Image

from kindsort import InputError
from kindsort.particles.io import mrc
from kindsort.particles.io.read import read_particles

IMAGES = np.random.default_rng(0).integers(0, 100, (5, 18, 18))


def assert_holds(path, images=IMAGES):
    particles = read_particles(path)
    np.testing.assert_array_equal(particles.read(), images)
    np.testing.assert_array_equal(particles[np.array([3, 0])].read(), images[[3, 0]])
    assert particles.read().dtype == np.float32


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", ["i1", "i2", "f4", "u2", "f2"])
def test_mrc_modes(tmp_path, kind, order, compression):
    path = tmp_path / ("a.mrcs.gz" if compression else "a.mrcs")
    images = IMAGES - 50 * (kind != "u2")
    with mrcfile.new(path, images.astype(order + kind), compression) as file:
        file.set_extended_header(np.zeros(40, "V1"))
    assert_holds(path, images)


def test_mrc_with_a_wrong_stamp_and_unsigned_bytes(tmp_path):
    with mrcfile.new(tmp_path / "a.mrcs", (IMAGES * 2).astype("u1").view("i1")) as file:
        file.header.machst, file.header.map = [17, 17, 0, 0], b""
        file.header.dmin, file.header.dmax = 0, 198
    assert_holds(tmp_path / "a.mrcs", IMAGES * 2)


@pytest.mark.parametrize("order", "<>")
def test_spider_and_imagic(project, order):
    project.write_spider(project.folder / "a.stk", IMAGES, order)
    project.write_imagic(project.folder / "a.hed", IMAGES, order)
    for name in ("a.stk", "a.hed", "a.img"):
        assert_holds(project.folder / name)


@pytest.mark.parametrize("array", [IMAGES, IMAGES.astype(">f8"), np.asfortranarray(IMAGES)])
def test_numpy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert_holds(tmp_path / "a.npy")


def test_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", IMAGES.astype(object))
    with pytest.raises(InputError, match="plain values"):
        read_particles(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("kind", "options"),
    [("f8", {}), ("u2", {"imagej": True}), ("f4", {"compression": "zlib", "bigtiff": True})],
)
def test_tiff(tmp_path, kind, options):
    tifffile.imwrite(tmp_path / "a.TIF", IMAGES.astype(kind), **options)
    assert_holds(tmp_path / "a.TIF")


def test_lzw_tiff(tmp_path):
    first, *rest = map(Image.fromarray, IMAGES.astype("u2"))
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    assert_holds(tmp_path / "a.tif")


def test_folder_is_read_in_natural_order(tmp_path):
    Image.fromarray(IMAGES[0].astype("u1")).convert("RGB").save(tmp_path / "p1.png")
    Image.fromarray(IMAGES[1].astype("u2")).save(tmp_path / "p2.png")
    Image.fromarray(IMAGES[2].astype("f4")).save(tmp_path / "p9.spi", "SPIDER")
    mrcfile.write(tmp_path / "p10.mrc", IMAGES[3].astype("f4"))
    tifffile.imwrite(tmp_path / "p11.tif", IMAGES[4].astype("i2"))
    for name in ("notes.txt", "._p1.png"):
        (tmp_path / name).write_text("not an image")
    assert_holds(tmp_path)
    Image.new("L", (20, 20)).save(tmp_path / "p12.png")
    with pytest.raises(InputError, match=r"p12\.png: its box is 20"):
        read_particles(tmp_path)


def test_gzipped_stack_is_unpacked_once_until_it_changes(tmp_path, monkeypatch):
    path = tmp_path / "a.mrcs.gz"
    mrcfile.new(path, IMAGES.astype("f4"), "gzip").close()
    particles, openings, opener = read_particles(path), [], gzip.GzipFile
    monkeypatch.setattr(gzip, "GzipFile", lambda name: openings.append(name) or opener(name))
    for row in range(5):
        chunk = pickle.loads(pickle.dumps(particles[row : row + 1]))
        np.testing.assert_array_equal(chunk.read()[0], IMAGES[row])
    assert len(openings) == 1
    monkeypatch.undo()
    mrcfile.new(path, 0 * IMAGES.astype("f4"), "gzip", overwrite=True).close()
    assert_holds(path, 0 * IMAGES)


def test_chunk_carries_only_its_own_rows_and_stacks(project):
    names = [project.write_stack(f"{n}.mrcs", project.images[n : n + 1])[0] for n in range(300)]
    particles = read_particles(project.write_star(rows=project.rows.assign(rlnImageName=names)))
    sent = pickle.dumps(particles[7:9])
    assert len(sent) < 4000
    np.testing.assert_array_equal(pickle.loads(sent).read(), project.images[7:9])


def test_stack_written_in_batches_is_valid(tmp_path):
    mrc.write_stack(tmp_path / "a.mrcs", iter([IMAGES[:1], IMAGES[1:3], IMAGES[3:]]), 2.5)
    assert mrcfile.validate(tmp_path / "a.mrcs")
    np.testing.assert_array_equal(mrcfile.read(tmp_path / "a.mrcs"), IMAGES)


def test_map_with_permuted_axes(tmp_path):
    volume = np.random.default_rng(1).random((6, 6, 6), "f4")
    with mrcfile.new(tmp_path / "a.map", volume.transpose(1, 2, 0).copy()) as file:
        file.header.maps, file.header.mapr, file.header.mapc = 2, 1, 3
    np.testing.assert_array_equal(mrc.read_map(tmp_path / "a.map")[0], volume)
